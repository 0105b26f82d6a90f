-- Sends, over and over, the NUL-terminated requests in the file named by the first argument.
local requests, position = "", 1

function init(args)
  requests = assert(io.open(args[1], "rb")):read("*a")
end

function request()
  local stop = requests:find("\0", position, true)
  local next_request = requests:sub(position, stop - 1)
  position = stop % #requests + 1
  return next_request
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, failed, summary.bytes, summary.duration, latency:percentile(99))
end
