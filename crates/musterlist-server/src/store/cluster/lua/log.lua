-- The cluster's clock, and the stream in which every change is told to the nodes.
-- Times are microseconds.

local STATE, STREAM = "{musterlist}:state", "{musterlist}:changes"
-- Nodes call ten times a second, so a longer silence is an outage or a change of the date.
local OUTAGE = 3e6
local STREAM_KEPT = 30e6

local stored = redis.call("HMGET", STATE, "head", "edition", "era", "clock", "wall", "stamp", "grace")
local time = redis.call("TIME")
local log = {
  STATE = STATE,
  -- The id of the stream's last entry, which outlives that entry.
  head = stored[1],
  edition = stored[2] or "0",
  -- New whenever the live list begins from nothing.
  era = stored[3],
  now = tonumber(stored[4]) or 1e12,
  wall = time[1] * 1e6 + time[2],
  -- Nothing expires before this.
  grace = tonumber(stored[7]) or 0,
}
log.silence = log.wall - (tonumber(stored[5]) or log.wall)
local last_stamp, lines = tonumber(stored[6]) or 0, {}

-- Lua's own conversion keeps only 14 digits.
function log.digits(number)
  return string.format("%d", number)
end

-- Now, but later than every stamp before.
function log.stamp()
  last_stamp = math.max(last_stamp + 1, log.now)
  return last_stamp
end

-- Moves the clock, which stands still through an outage. This is a script's first write, so a
-- Valkey that is full or read-only refuses it before anything has changed.
function log.tick(grace)
  if log.silence > OUTAGE then
    log.grace = log.now + grace
  elseif log.silence > 0 then
    log.now = log.now + log.silence
  end
  local digits = log.digits
  redis.call("HSET", STATE, "clock", digits(log.now), "wall", digits(log.wall), "grace", digits(log.grace))
end

function log.tell(line)
  lines[#lines + 1] = line
end

-- With the caller's random number, so that a promoted replica cannot use an id again.
local function move_head(nonce)
  local stamp = log.digits(log.stamp())
  log.head = stamp .. "-" .. nonce
  redis.call("HSET", STATE, "head", log.head, "stamp", stamp)
end

-- Appends what was told as one entry. It names the entry before it, so that a gap shows.
function log.publish(nonce)
  if #lines > 0 then
    local previous = log.head
    move_head(nonce)
    local oldest = log.digits(log.now - STREAM_KEPT)
    redis.call("XADD", STREAM, "MINID", "~", oldest, log.head, previous, table.concat(lines, "\n"))
  end
end

function log.begin_era(nonce)
  log.era = nonce
  redis.call("UNLINK", STREAM)
  redis.call("HSET", STATE, "era", nonce)
  move_head(nonce)
end

return log
