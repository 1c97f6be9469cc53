-- Drives wrk for load.ts. Arguments are name=value; the last line printed is the result as JSON.
local ffi = require("ffi")
ffi.cdef([[
  typedef struct { long seconds; long nanoseconds; } bench_time;
  int clock_gettime(int clock, bench_time *time);
  int getpid(void);
  int kill(int pid, int signal);
]])
local CLOCK_MONOTONIC, SIGINT, NEVER_MS = 1, 2, 1e9

local time = ffi.new("bench_time")
local function now_ms()
  ffi.C.clock_gettime(CLOCK_MONOTONIC, time)
  return tonumber(time.seconds) * 1e3 + tonumber(time.nanoseconds) / 1e6
end

local keys = {}
function keys.order(n)
  return string.format("acme:order-%d:product-promo:v3", n)
end
function keys.random(n)
  math.randomseed(n) -- the same number gives the same key, so that it can be replayed
  local function part() return math.random(0, 0xffffff) end
  return string.format("%06x%02x-%04x-%04x-%04x-%06x%06x", part(), part() % 0x100,
    part() % 0x10000, part() % 0x10000, part() % 0x10000, part(), part())
end

function init(args)
  local given, lines = {}, {}
  for _, argument in ipairs(args) do
    local name, value = argument:match("^(%w+)=(.*)$")
    given[name] = value
  end
  if given.lines then
    for line in io.lines(given.lines) do lines[#lines + 1] = line end
  end
  local first, cycle, count = tonumber(given.first), tonumber(given.cycle), tonumber(given.count)

  local function build(index)
    local n = first + index
    local values = { key = keys[given.keys](n), n = string.format("%d", n), line = lines[index + 1] }
    local body = given.body:gsub("{(%l+)}", values)
    local head = given.head:gsub("{(%l+)}", values)
    if body ~= "" then head = head .. "content-length: " .. #body .. "\r\n" end
    return head .. "\r\n" .. body
  end

  local built, sent_at = {}, 0
  for index = 0, (cycle or 0) - 1 do built[index] = build(index) end

  issued = -1 -- wrk asks for one request that it only inspects
  function request()
    local index = math.max(issued, 0)
    issued = issued + 1
    local text = cycle and built[index % cycle] or build(index)
    sent_at = now_ms()
    return text
  end

  -- wrk pads its own latencies for coordinated omission, which moves the median of a server that
  -- stalls now and then. With one connection the true ones can be taken here.
  latencies = {}
  if given.connections == "1" then
    function response() latencies[#latencies + 1] = now_ms() - sent_at end
  end

  if count then
    local allowed, answered, started_at = 0, 0, now_ms()
    function delay()
      allowed = allowed + 1
      return allowed > count and NEVER_MS or 0
    end
    function response()
      answered = answered + 1
      if answered < count then return end
      counted_ms = now_ms() - started_at
      ffi.C.kill(ffi.C.getpid(), SIGINT)
    end
  end
end

local worker
function setup(thread) worker = thread end

function done(summary)
  local sorted, errors = worker:get("latencies"), summary.errors
  table.sort(sorted)
  local function percentile(share) return sorted[math.ceil(#sorted * share)] or 0 end
  print(string.format(
    '{"issued":%d,"answered":%d,"refused":%d,"broken":%d,"ms":%f,"medianMs":%f,"p99Ms":%f}',
    worker:get("issued"), summary.requests, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    worker:get("counted_ms") or summary.duration / 1e3, percentile(0.5), percentile(0.99)))
end
