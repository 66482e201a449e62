-- For wrk. Its arguments: a file of tokens, the method, a file with the body, and further headers.
-- UNIQUE becomes text of the same length that is never sent twice, and ADDRESS an IPv6 address in a new /64.
local UNIQUE, ADDRESS = "<unique-in-each-request>", "<new-address>"
local heads, tails, turn, run, has_address = {}, {}, 0, nil, false

function init(args)
  local body = assert(io.open(args[3])):read("*a")
  for token in io.lines(args[1]) do
    local headers = { ["X-Api-Key"] = token, ["Content-Type"] = "application/json" }
    for i = 4, #args do
      local name, value = args[i]:match("(.-): (.*)")
      headers[name] = value
    end
    local text = wrk.format(args[2], nil, headers, body ~= "" and body or nil)
    has_address = text:find(ADDRESS, 1, true)
    local first, last = text:find(has_address and ADDRESS or UNIQUE, 1, true)
    heads[#heads + 1] = first and text:sub(1, first - 1) or text
    tails[#heads] = first and text:sub(last + 1)
  end
  run = os.time()
end

function request()
  turn = turn + 1
  -- A prime stride visits every account, in an order that no cache or index favours.
  local pick = turn * 6007 % #heads + 1
  if has_address then
    return heads[pick] .. ("fd00:%x:%x:%x::1"):format(run % 65536, math.floor(turn / 65536), turn % 65536) .. tails[pick]
  end
  return tails[pick] and heads[pick] .. ("%012d%012d"):format(run, turn) .. tails[pick] or heads[pick]
end

function done(summary, latency)
  local errors = summary.errors
  local lost = errors.connect + errors.read + errors.write + errors.timeout
  print(summary.requests, errors.status, lost, summary.duration, latency:percentile(50), latency:percentile(99))
end
