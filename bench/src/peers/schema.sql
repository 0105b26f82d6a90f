-- Typed columns, a rendered row, no log, and an index for each query that is measured.
create extension pg_trgm;
create unlogged table servers (
  n int primary key, id text collate "C", name text, players int, has_slots bool, version text,
  map text, mode text, location text, rating float8, level float8, json text,
  seen timestamptz default now()
) with (fillfactor = 80);
\copy servers (n, id, name, players, has_slots, version, map, mode, location, rating, level, json) from 'rows'
create index on servers (players desc, id) include (n);
create index on servers (version, map, mode, players desc, id) include (n) where has_slots;
create index on servers (rating);
create index on servers (level desc, id) include (rating, n);
create index on servers (location, players desc, id) include (n);
create index on servers (location);
create index on servers using gin (name gin_trgm_ops);
-- Counting every row is slow, so the total is kept, as triggers would keep it.
create table total as select count(*) from servers;
vacuum analyze;
