-- How the apps' live servers are stored. Every change here is told to the nodes.

local APPS, DEADLINES = "{musterlist}:apps", "{musterlist}:deadlines"
local UNCHECKED = "-"
local FIELDS = "^(%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+) (%S+)$"

local fleets, opened = { UNCHECKED = UNCHECKED }, {}
local Fleet = {}
Fleet.__index = Fleet

local function fleet_of(app, is_open, checks_since)
  local prefix = "{musterlist}:" .. app
  return setmetatable({
    app = app,
    is_open = is_open,
    -- When the way of checking last changed. Older verdicts count for nothing.
    checks_since = checks_since,
    entries = prefix .. ":entries",
    listings = prefix .. ":listings",
    -- These three are kept in open apps only.
    by_address = prefix .. ":by-address",
    counts = prefix .. ":counts",
    never_passed = prefix .. ":never-passed",
  }, Fleet)
end

-- The fleet of an app, if there is such an app.
function fleets.get(app)
  if opened[app] == nil then
    local access, since = (redis.call("HGET", APPS, app) or ""):match("(%S+) (%S+)")
    opened[app] = access and fleet_of(app, access == "open", since) or false
  end
  return opened[app]
end

function Fleet:entry(id)
  local text = redis.call("HGET", self.entries, id)
  return text and self:parse(id, text)
end

function Fleet:parse(id, text)
  local entry = { id = id }
  entry.fingerprint, entry.sender, entry.site, entry.address, entry.query_port,
    entry.began, entry.lease, entry.due, entry.passed, entry.check = text:match(FIELDS)
  if tonumber(entry.began) < tonumber(self.checks_since) then
    fleets.restart_check(entry, self.checks_since)
  end
  return entry
end

function fleets.restart_check(entry, at)
  entry.began, entry.lease, entry.due, entry.passed, entry.check = at, "0", at, "0", UNCHECKED
end

function Fleet:save(entry)
  redis.call("HSET", self.entries, entry.id, table.concat({
    entry.fingerprint, entry.sender, entry.site, entry.address, entry.query_port,
    entry.began, entry.lease, entry.due, entry.passed, entry.check,
  }, " "))
end

function Fleet:count(entry, step)
  for _, network in ipairs({ entry.sender, entry.site }) do
    if network ~= "-" and redis.call("HINCRBY", self.counts, network, step) <= 0 then
      redis.call("HDEL", self.counts, network)
    end
  end
end

function Fleet:own(entry)
  if self.is_open then
    redis.call("HSET", self.by_address, entry.address, entry.id)
    self:count(entry, 1)
    if entry.passed == "0" then
      redis.call("ZADD", self.never_passed, entry.began, entry.id)
    end
  end
end

function Fleet:disown(entry)
  if self.is_open then
    redis.call("HDEL", self.by_address, entry.address)
    self:count(entry, -1)
    redis.call("ZREM", self.never_passed, entry.id)
  end
end

function Fleet:name(id)
  return self.app .. " " .. id
end

function Fleet:deadline(id)
  return tonumber(redis.call("ZSCORE", DEADLINES, self:name(id)))
end

function Fleet:renew(id, life)
  local name, heard = self:name(id), log.stamp()
  redis.call("ZADD", DEADLINES, log.digits(heard + life), name)
  return name, log.digits(heard)
end

-- All that there is to know of a server, as a line of the stream.
function Fleet:describe(entry, heard, listing)
  return table.concat({ "put", self.app, entry.id, heard, entry.due, entry.check, listing }, " ")
end

function Fleet:put(old, entry, listing, life)
  if old then
    self:disown(old)
  end
  self:own(entry)
  self:save(entry)
  redis.call("HSET", self.listings, entry.id, listing)
  local _, heard = self:renew(entry.id, life)
  log.tell(self:describe(entry, heard, listing))
end

function Fleet:save_check(entry)
  self:save(entry)
  if self.is_open and entry.passed == "1" then
    redis.call("ZREM", self.never_passed, entry.id)
  end
  log.tell(table.concat({ "check", self.app, entry.id, entry.due, entry.check }, " "))
end

function Fleet:remove(entry)
  self:disown(entry)
  redis.call("HDEL", self.entries, entry.id)
  redis.call("HDEL", self.listings, entry.id)
  redis.call("ZREM", DEADLINES, self:name(entry.id))
  log.tell("remove " .. self:name(entry.id))
end

function Fleet:forget_owners()
  redis.call("UNLINK", self.by_address, self.counts, self.never_passed)
end

function Fleet:clear()
  self:forget_owners()
  redis.call("UNLINK", self.entries, self.listings)
end

-- Of the servers at one address, which a closed app allows, the last one heard stays.
function Fleet:assign_owners()
  local stored, closed = redis.call("HGETALL", self.entries), fleet_of(self.app, false, self.checks_since)
  for i = 1, #stored, 2 do
    local entry = self:parse(stored[i], stored[i + 1])
    local rival = redis.call("HGET", self.by_address, entry.address)
    if rival and self:deadline(rival) > self:deadline(entry.id) then
      closed:remove(entry)
    else
      if rival then
        self:remove(self:entry(rival))
      end
      self:own(entry)
    end
  end
end

-- Follows an app's creation or deletion, or a change of its access or its way of checking.
function fleets.configure(app, access, checks_afresh)
  local old = fleets.get(app) or fleet_of(app, false, "0")
  if access == "deleted" then
    old:clear()
    redis.call("HDEL", APPS, app)
    return
  end
  local since = checks_afresh and log.digits(log.stamp()) or old.checks_since
  redis.call("HSET", APPS, app, access .. " " .. since)
  old:forget_owners()
  if access == "open" then
    fleet_of(app, true, since):assign_owners()
  end
end

function fleets.clear()
  for _, app in ipairs(redis.call("HKEYS", APPS)) do
    fleets.get(app):clear()
  end
  redis.call("UNLINK", DEADLINES)
end

-- Removes up to `most` servers whose life has ended, and says whether there may be more.
function fleets.expire(most)
  if log.now < log.grace then
    return false
  end
  local names = redis.call("ZRANGE", DEADLINES, "-inf", log.digits(log.now), "BYSCORE", "LIMIT", 0, most)
  for _, name in ipairs(names) do
    local app, id = name:match("(%S+) (%S+)")
    local fleet = fleets.get(app)
    local entry = fleet and fleet:entry(id)
    if entry then
      fleet:remove(entry)
    else
      redis.call("ZREM", DEADLINES, name)
    end
  end
  return #names == most
end

return fleets
