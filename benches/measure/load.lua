-- For wrk. Its arguments: a file of tokens, the method, a file with the body, and a value for Idempotency-Key.
-- UNIQUE, in a token or a key, becomes text of the same length that is never sent twice.
local UNIQUE = "<unique-in-each-request>"
local heads, tails, turn, run = {}, {}, 0, nil

function init(args)
  local body = assert(io.open(args[3])):read("*a")
  for token in io.lines(args[1]) do
    local headers = { ["X-Api-Key"] = token, ["Content-Type"] = "application/json", ["Idempotency-Key"] = args[4] }
    local text = wrk.format(args[2], nil, headers, body ~= "" and body or nil)
    local first, last = text:find(UNIQUE, 1, true)
    heads[#heads + 1] = first and text:sub(1, first - 1) or text
    tails[#heads] = first and text:sub(last + 1)
  end
  run = os.time()
end

function request()
  turn = turn + 1
  -- A prime stride visits every account, in an order that no cache or index favours.
  local pick = turn * 6007 % #heads + 1
  return tails[pick] and heads[pick] .. ("%012d%012d"):format(run, turn) .. tails[pick] or heads[pick]
end

function done(summary, latency)
  local errors = summary.errors
  local lost = errors.connect + errors.read + errors.write + errors.timeout
  print(summary.requests, errors.status, lost, summary.duration, latency:percentile(50), latency:percentile(99))
end
