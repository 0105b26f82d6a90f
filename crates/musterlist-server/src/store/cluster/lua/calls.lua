-- What a node can ask. Each call is atomic, and is answered with where the cluster stands and
-- then with its own result.

local CATALOG, EDITIONS = "{musterlist}:catalog", "{musterlist}:editions"
local EXPIRY_BATCH, PAGE = 256, 256
local name, nonce, life, grace = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local FIRST = 5
local calls = {}

-- The catalog, and whether the caller's edition of it is among those that led to it.
function calls.begin(edition, too_old, format, admin)
  local stored = redis.call("HMGET", log.STATE, "format", "admin")
  if stored[1] and stored[1] ~= format then
    error({ err = "FORMAT its data has format " .. stored[1] .. ", and this musterlist reads " .. format })
  end
  redis.call("HSET", log.STATE, "format", format, "admin", admin)
  -- Only a starting node drops an old list: one that has been serving it keeps it.
  if not log.head or too_old ~= "0" and log.silence > tonumber(too_old) then
    log.tick(grace)
    fleets.clear()
    log.begin_era(nonce)
  end
  local is_known = edition == "0" or redis.call("SISMEMBER", EDITIONS, edition) == 1
  return { log.era, is_known and 1 or 0, stored[2] or admin, redis.call("HGETALL", CATALOG) }
end

-- Some of an app's servers, as lines of the stream.
function calls.page(app, cursor)
  local fleet, lines = fleets.get(app), {}
  if not fleet then
    return { "0", "" }
  end
  local next_cursor, stored = unpack(redis.call("HSCAN", fleet.entries, cursor, "COUNT", PAGE))
  for i = 1, #stored, 2 do
    local id = stored[i]
    local heard, listing = log.digits(fleet:deadline(id) - life), redis.call("HGET", fleet.listings, id)
    lines[#lines + 1] = fleet:describe(fleet:parse(id, stored[i + 1]), heard, listing)
  end
  return { next_cursor, table.concat(lines, "\n") }
end

-- A batch of writes, five words each, and some expiry. None is made if the rules that admitted them
-- have changed, or if their senders have been told that they failed.
function calls.turn(edition, not_after)
  if not log.head then
    return { 0, {} }
  end
  log.tick(grace)
  local outcomes = {}
  if edition == log.edition and log.wall <= tonumber(not_after) then
    for i = FIRST + 2, #ARGV, 5 do
      local fleet, outcome, value = fleets.get(ARGV[i + 1]), writes.ABSENT, 0
      if fleet then
        outcome, value = writes[ARGV[i]](fleet, ARGV[i + 2], life, ARGV[i + 3], ARGV[i + 4])
      end
      outcomes[#outcomes + 1] = outcome
      outcomes[#outcomes + 1] = value or 0
    end
  end
  return { fleets.expire(EXPIRY_BATCH) and 1 or 0, outcomes }
end

-- Makes the catalog's next edition, if `edition` is still the last. The rest comes in threes.
-- `restored` is another edition that the new one takes in.
function calls.edit(edition, restored, changes)
  if not log.head or edition ~= log.edition then
    return 0
  end
  log.tick(grace)
  for i = FIRST + 3, #ARGV, 3 do
    local step, key, value = ARGV[i], ARGV[i + 1], ARGV[i + 2]
    if step == "set" then
      redis.call("HSET", CATALOG, key, value)
    elseif step == "delete" then
      redis.call("HDEL", CATALOG, key)
    else
      fleets.configure(key, step, value == "1")
    end
  end
  log.edition = nonce
  redis.call("HSET", log.STATE, "edition", nonce)
  redis.call("SADD", EDITIONS, nonce, restored)
  log.tell(table.concat({ "edit", nonce, log.digits(log.stamp()), changes }, " "))
  return 1
end

local result = calls[name](unpack(ARGV, FIRST, FIRST + 3))
log.publish(nonce)
return { log.head or "", log.edition, log.now, log.wall, result }
