-- The writes that nodes send, and their conditions: those of fleet/conditions.rs, across nodes.
-- Each returns an outcome, which write.rs knows by its number, and perhaps a value.

local DONE, ABSENT, SEND_ROW, NOT_OWNER, ADDRESS_CAP, APP_CAP, NOT_DUE = 0, 1, 2, 3, 4, 5, 6
local digits = log.digits
local writes = { ABSENT = ABSENT }

function writes.renew(fleet, id, life, fingerprint)
  local stored = redis.call("HGET", fleet.entries, id)
  if not stored or stored:sub(1, #fingerprint + 1) ~= fingerprint .. " " then
    return SEND_ROW
  end
  local name, heard = fleet:renew(id, life)
  log.tell("renew " .. name .. " " .. heard)
  return DONE
end

local function is_anothers(fleet, entry, sender)
  return fleet.is_open and entry.sender ~= sender
end

local function has_reached(fleet, network, cap)
  return (tonumber(redis.call("HGET", fleet.counts, network)) or -1) >= cap
end

-- The new entry, and the caps of its sender, its site and its app.
local function read_entry(id, detail)
  local entry, caps = { id = id }, {}
  entry.fingerprint, entry.sender, entry.site, entry.address, entry.query_port,
    caps.sender, caps.site, caps.app, caps.rest = detail:match("^(%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) ?(.*)")
  return entry, caps
end

-- Removes the server that has to go for `entry`, if any, or returns why there is no room.
local function make_room(fleet, old, entry, caps)
  local displaced = fleet.is_open and redis.call("HGET", fleet.by_address, entry.address)
  if not (old or displaced) then
    for _, scope in ipairs(fleet.is_open and { "sender", "site" } or {}) do
      if has_reached(fleet, entry[scope], tonumber(caps[scope])) then
        return ADDRESS_CAP, tonumber(caps[scope])
      end
    end
    if redis.call("HLEN", fleet.entries) >= tonumber(caps.app) then
      displaced = redis.call("ZRANGE", fleet.never_passed, 0, 0)[1]
      if not displaced then
        return APP_CAP, tonumber(caps.app)
      end
    end
  end
  if displaced and displaced ~= entry.id then
    fleet:remove(fleet:entry(displaced))
  end
end

function writes.put(fleet, id, life, detail, listing)
  local old, entry, caps = fleet:entry(id), read_entry(id, detail)
  if old and is_anothers(fleet, old, entry.sender) then
    return NOT_OWNER
  end
  local refusal, cap = make_room(fleet, old, entry, caps)
  if refusal then
    return refusal, cap
  end
  if old and old.address == entry.address and old.query_port == entry.query_port then
    entry.began, entry.lease, entry.due, entry.passed, entry.check =
      old.began, old.lease, old.due, old.passed, old.check
  else
    fleets.restart_check(entry, digits(log.stamp()))
  end
  fleet:put(old, entry, listing, life)
  return DONE
end

-- A server that a node held when Valkey lost the list. It gives way to whatever has come since.
function writes.restore(fleet, id, life, detail, listing)
  local entry, caps = read_entry(id, detail)
  if fleet:entry(id) or redis.call("HEXISTS", fleet.by_address, entry.address) == 1 then
    return ABSENT
  end
  fleets.restart_check(entry, digits(log.stamp()))
  local wait
  wait, entry.passed, entry.check = caps.rest:match("(%S+) (%S+) (%S+)")
  entry.due = digits(log.now + wait)
  fleet:put(nil, entry, listing, life)
  return DONE
end

function writes.delist(fleet, id, _, sender)
  local entry = fleet:entry(id)
  if not entry then
    return ABSENT
  elseif is_anothers(fleet, entry, sender) then
    return NOT_OWNER
  end
  fleet:remove(entry)
  return DONE
end

-- Removes a server that the rules forbade at the time `at`, unless it has been admitted since.
function writes.evict(fleet, id, life, at)
  local entry = fleet:entry(id)
  if not entry or fleet:deadline(id) - life > tonumber(at) then
    return ABSENT
  end
  fleet:remove(entry)
  return DONE
end

-- Takes the lease on a round of probes. If no verdict comes, the round is due again at its end.
function writes.claim(fleet, id, _, detail)
  local entry, address, query_port, length = fleet:entry(id), detail:match("(%S+) (%S+) (%S+)")
  if not entry or entry.address ~= address or entry.query_port ~= query_port then
    return ABSENT
  end
  local lease = log.stamp()
  if tonumber(entry.due) > lease then
    return NOT_DUE, entry.due - lease
  end
  entry.lease, entry.due = digits(lease), digits(lease + length)
  fleet:save_check(entry)
  return DONE, lease
end

function writes.verdict(fleet, id, _, detail)
  local entry, lease, wait, passed, check = fleet:entry(id), detail:match("(%S+) (%S+) (%S+) (%S+)")
  if not entry or entry.lease ~= lease then
    return ABSENT
  end
  entry.lease, entry.passed, entry.check = "0", passed, check
  -- With no wait, the next round is a heartbeat's, and not before the lease would have ended.
  if wait ~= "0" then
    entry.due = digits(log.now + wait)
  end
  fleet:save_check(entry)
  return DONE
end

return writes
