-- What a quick-join needs beside the list: free seats, an index for each set of filters, and holds.
-- No index has `free`, so that taking a seat seldom touches one.
alter table servers add free int;
update servers set free = (json::json ->> 'maxPlayers')::int - players;
create temporary table held (n int);
\copy held from 'held'
update servers set free = 0, has_slots = false where n in (table held);
create index on servers (version, mode, location, players desc, id) include (n) where has_slots;
create index on servers (version, mode, map, location, players desc, id) include (n) where has_slots;
create unlogged table holds (
  id uuid primary key default gen_random_uuid(), player int, key bigint, server int, seats int,
  expires timestamptz, unique (player, key)
);
vacuum full analyze servers;
vacuum servers;
