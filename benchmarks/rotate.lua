-- Sends the raw HTTP requests in the files named as arguments, in turn, and prints the outcome as JSON.
local requests, sent = {}, 0

function init(paths)
  for index, path in ipairs(paths) do
    local file = assert(io.open(path, "rb"))
    requests[index] = file:read("*a")
    file:close()
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"answers": %d, "duration_us": %d, "median_us": %d, "p99_us": %d, "errors": %d, "refusals": %d}',
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    errors.connect + errors.read + errors.write + errors.timeout, errors.status
  ))
end
