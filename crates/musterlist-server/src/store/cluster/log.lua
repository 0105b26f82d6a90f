-- The store of log.rs, in Valkey. It orders and keeps what it is given, and reads none of it.
-- ARGV[1] names the call, and the rest are its arguments. Times are in microseconds.
--
-- A Valkey that is full or read-only refuses only a script's first write. So each call starts
-- with one that takes memory, and is then either refused whole or made whole.

local STATE, LOG = "{musterlist}:state", "{musterlist}:log"
local CATALOG, DRAFT_CATALOG = "{musterlist}:catalog", "{musterlist}:draft-catalog"
local SNAPSHOT = "{musterlist}:snapshot:"
local EMPTY_REVISION = "0-0"
-- After a longer silence the clock goes on from where it stood.
local OUTAGE = 3e6
-- A node that was away for less than this need not load again.
local LOG_KEPT = 30e6
-- Another node may take over a draft that has not grown for this long.
local DRAFT_LEASE = 5e6
-- Replaying an entry costs about as much as this many bytes of one do.
local ENTRY_BYTES = 200

local FIELDS = {
  "format", "epoch", "last", "clock", "wall", "revision", "backlog", "snapshot", "snapshot_time",
  "snapshot_bytes", "retired", "draft", "draft_date", "draft_parts", "draft_bytes",
}
local state = {}
for index, value in ipairs(redis.call("HMGET", STATE, unpack(FIELDS))) do
  state[FIELDS[index]] = value
end
local time = redis.call("TIME")
local date = time[1] * 1e6 + time[2]

local function number(field)
  return tonumber(state[field]) or 0
end

local function silence()
  return state.wall and math.max(0, date - state.wall) or 0
end

-- Lua's own conversion keeps only 14 digits.
local function text(value)
  return type(value) == "number" and string.format("%d", value) or value
end

local function set(fields)
  local words = {}
  for field, value in pairs(fields) do
    state[field] = text(value)
    words[#words + 1] = field
    words[#words + 1] = state[field]
  end
  redis.call("HSET", STATE, unpack(words))
end

local function unset(field)
  state[field] = false
  redis.call("HDEL", STATE, field)
end

local function delete_snapshot(field)
  if state[field] then
    redis.call("UNLINK", SNAPSHOT .. state[field])
    unset(field)
  end
end

-- Stores the pairs of ARGV from `first` on in a hash. An empty value deletes its field.
local function store_records(key, first)
  for index = first, #ARGV, 2 do
    if ARGV[index + 1] == "" then
      redis.call("HDEL", key, ARGV[index])
    else
      redis.call("HSET", key, ARGV[index], ARGV[index + 1])
    end
  end
end

local function has(epoch, revision)
  return (state.epoch or "") == epoch and (state.revision or EMPTY_REVISION) == revision
end

local function is_draft(id, parts)
  return state.draft == id and state.draft_parts == parts
end

local calls = {}

function calls.status()
  return redis.call("HGET", STATE, "version")
end

function calls.append(epoch, revision, not_after, nonce, is_optional, batch, next_revision, next_version)
  if not has(epoch, revision) or date > tonumber(not_after) then
    return 0
  end
  local clock = number("clock") + (silence() > OUTAGE and 1 or math.max(1, silence()))
  if is_optional == "1" and silence() <= OUTAGE then
    set({ clock = clock, wall = date })
    return 1
  end
  local position = text(clock) .. "-" .. nonce
  redis.call("XADD", LOG, position, "previous", state.last, "silence", text(silence()), "batch", batch)
  set({ last = position, clock = clock, wall = date, backlog = number("backlog") + #batch + ENTRY_BYTES })
  if next_revision then
    store_records(CATALOG, 10)
    set({ revision = next_revision, version = next_version })
  end
  return 1
end

function calls.open_draft(id)
  -- The lease also ends if the date is set back by more than its length.
  if state.draft and math.abs(date - number("draft_date")) < DRAFT_LEASE then
    return 0
  end
  set({ draft_date = date, draft_parts = 0, draft_bytes = 0, backlog = 0 })
  delete_snapshot("draft")
  delete_snapshot("retired")
  redis.call("UNLINK", DRAFT_CATALOG)
  set({ draft = id })
  local oldest = math.min(number("clock") - LOG_KEPT, state.snapshot and number("snapshot_time") or math.huge)
  if oldest > 0 then
    redis.call("XTRIM", LOG, "MINID", "~", text(oldest), "LIMIT", 0)
  end
  return 1
end

function calls.write_draft(id, parts, kind, chunk)
  if not is_draft(id, parts) then
    return 0
  end
  set({ draft_date = date, draft_parts = parts + 1 })
  if kind == "chunk" then
    redis.call("RPUSH", SNAPSHOT .. id, chunk)
    set({ draft_bytes = number("draft_bytes") + #chunk })
  else
    store_records(DRAFT_CATALOG, 5)
  end
  return 1
end

-- The snapshot before stays until the next draft, for the nodes that are loading it.
local function finish_draft(snapshot_time)
  set({ retired = state.snapshot or nil, snapshot = state.draft, snapshot_time = snapshot_time,
    snapshot_bytes = state.draft_bytes })
  unset("draft")
end

function calls.commit_snapshot(id, parts, epoch, snapshot_time)
  if not is_draft(id, parts) or state.epoch ~= epoch then
    return 0
  end
  finish_draft(snapshot_time)
  return 1
end

function calls.commit_epoch(id, parts, old_epoch, old_revision, layout, epoch, position, clock, revision, version)
  if not is_draft(id, parts) or not has(old_epoch, old_revision) then
    return 0
  end
  set({ format = layout, epoch = epoch, last = position, clock = clock, wall = date, backlog = 0,
    revision = revision, version = version })
  redis.call("UNLINK", LOG, CATALOG)
  if redis.call("EXISTS", DRAFT_CATALOG) == 1 then
    redis.call("RENAME", DRAFT_CATALOG, CATALOG)
  end
  finish_draft(clock)
  return 1
end

function calls.discard_snapshot(id)
  if state.snapshot == id then
    delete_snapshot("snapshot")
  end
  return 1
end

-- A node of layout 1 writes nothing without a `head`, and then finds the format that it cannot read.
function calls.lock_out_layout_1(layout, revision, version)
  if state.format == "1" then
    set({ format = layout, revision = revision, version = version })
    unset("head")
  end
  return 1
end

local result = calls[ARGV[1]](unpack(ARGV, 2, math.min(#ARGV, 11)))
return {
  state.format, state.epoch, state.last, number("clock"), date, silence(),
  state.snapshot, number("snapshot_bytes"), number("backlog"), result,
}
