-- All limit arithmetic. One call runs one batch of one replica, on Redis or in the process.
--
-- KEYS[1]    the hash that holds one partition: its roster of replicas, and a cell for each counter
-- ARGV[1]    doubles: mode, replica, holder, sequence, sharers; then each step as a count and its claims,
--            a claim being cell, measure, action, amount, limit, period, detail
-- ARGV[2..]  the fields to read, the roster first; a claim's cell is a position among them
-- reply      doubles: status, time, live replicas; then left, mark and wait for each claim
--
-- The claims of a step take all or nothing. Times are milliseconds. Stored values are doubles too,
-- and each cell begins with the time after which it says nothing.

local JOIN, SWEEP, LEAVE = 1, 2, 3
local DONE, STRANGER, REPEAT = 0, 1, 2
local WINDOW, TOKEN_BUCKET, SLOTS, BALANCE = 1, 2, 3, 5
local TAKE, SHADOW, PEEK, HOLD, GIVE_BACK, PUBLISH = 1, 2, 3, 4, 5, 6
local CLAIM, UNKNOWN, DAY = 7, -1, 86400000
-- A replica's holds lapse this long after its last call.
local LEASE = 12000
-- A copy of what the database holds is trusted for this long.
local COPY_LIFE = 60000
-- Longer than any period.
local FOREVER = 400 * DAY

local pack, read, floor, ceil, min, max = struct.pack, struct.unpack, math.floor, math.ceil, math.min, math.max
local function doubles(count) return '<' .. string.rep('d', count) end

local last = #ARGV[1] / 8
local input = { read(doubles(last), ARGV[1]) }
local mode, replica, holder, sequence, sharers = input[1], input[2], input[3], input[4], input[5]
local time = redis.call('TIME')
local now = time[1] * 1000 + floor(time[2] / 1000)
local stored = redis.call('HMGET', KEYS[1], unpack(ARGV, 2))

-- The roster. A replica's calls are numbered, so that none runs twice and none goes missing unnoticed.
-- After any doubt it joins again as a new holder, and states all that it holds afresh.

local roster, generation, cursor = stored[1] or '', 0, 0
local live, peers, status = {}, {}, mode == JOIN and DONE or STRANGER
local changed = mode == JOIN
if roster ~= '' then generation, cursor = read('<dd', roster) end
for at = 17, #roster, 32 do
  local member, its_holder, its_sequence, lease = read('<dddd', roster, at)
  if member == replica then
    if sequence <= its_sequence then
      status = REPEAT
    elseif its_holder == holder and sequence == its_sequence + 1 and lease > now then
      status = DONE
    end
  elseif lease > now then
    live[its_holder], peers[#peers + 1] = true, string.sub(roster, at, at + 31)
  else
    changed = true
  end
end
if status ~= DONE then return pack('<ddd', status, now, 0) end
-- A replica that was away, or has died, may have committed what it never published.
if changed then generation = max(generation + 1, now) end

-- Rate counters: `used` units, and the time when all are back. A token bucket has also earned
-- `part` of its next unit, in units times milliseconds, so that nothing is lost to rounding.

local used, ends, part, limits, periods, renewed, dirty = {}, {}, {}, {}, {}, {}, {}

local function month_end()
  -- Years here begin in March, which puts the leap day last.
  local today = floor(now / DAY)
  local day = (today + 719468) % 146097
  local year = floor((day - floor(day / 1460) + floor(day / 36524) - floor(day / 146096)) / 365)
  day = day - (365 * year + floor(year / 4) - floor(year / 100))
  local month = floor((5 * day + 2) / 153)
  local following = floor((153 * (month + 1) + 2) / 5)
  if month == 11 then
    year = year + 1
    following = (year % 4 == 0 and (year % 100 ~= 0 or year == 400)) and 366 or 365
  end
  return (today - day + following) * DAY
end

-- Each `open` brings a cell up to now and to this limit, and notes if the limit is new to it.

local function open_window(cell, period)
  local count, old_end, old_period = used[cell], ends[cell], periods[cell]
  if not count and stored[cell] then old_end, count, old_period = read('<ddd', stored[cell]) end
  local new_end
  if period == 0 then
    new_end = month_end()
  else
    -- 1970 began on a Thursday, and weeks begin on Monday.
    new_end = now + period - (now + (period % (7 * DAY) == 0 and 3 * DAY or 0)) % period
  end
  if not count or old_end <= now then
    count = 0
  elseif old_period == period and old_end > new_end and old_end - now < max(2 * period, 60000) then
    -- The clock has stepped back. The period that had begun must not begin again.
    new_end = old_end
  end
  used[cell], ends[cell], periods[cell] = count, new_end, period
  if count > 0 and (old_end ~= new_end or old_period ~= period) then renewed[cell] = true end
end

local function open_token_bucket(cell, limit, period)
  local count, earned, old_limit, old_period = used[cell], part[cell], limits[cell], periods[cell]
  local stepped_back = false
  if not count and stored[cell] then
    local _, at
    _, count, earned, at, old_limit, old_period = read('<dddddd', stored[cell])
    stepped_back = at > now
    if not stepped_back then earned = earned + (now - at) * old_limit end
    local whole = floor(earned / old_period)
    count, earned = count - whole, max(earned - whole * old_period, 0)
  end
  if not count or count <= 0 then
    count, earned = 0, 0
  elseif count > limit then
    count, earned = limit, 0
  elseif old_period ~= period then
    earned = floor(earned * period / old_period)
  end
  used[cell], part[cell], limits[cell], periods[cell] = count, earned, limit, period
  if count > 0 and (stepped_back or old_limit ~= limit or old_period ~= period) then renewed[cell] = true end
end

local function refill_time(cell, units)
  return ceil((units * periods[cell] - part[cell]) / max(limits[cell], 1))
end

-- Pools: slots and balances. Each has a versioned copy of the database's number, and what each replica holds.

local pools = {}

local function open_pool(cell)
  local pool = { trusted_until = 0, generation = 0, version = 0, amount = 0, mine = 0, others = 0, their_holds = '' }
  local value = stored[cell]
  if value then
    local _
    _, pool.trusted_until, pool.generation, pool.version, pool.amount = read('<ddddd', value)
    for at = 41, #value, 16 do
      local whose, amount = read('<dd', value, at)
      if whose == holder then
        pool.mine = amount
      elseif live[whose] then
        pool.others, pool.their_holds = pool.others + amount, pool.their_holds .. string.sub(value, at, at + 15)
      end
    end
    if pool.trusted_until <= now then pool.generation, pool.version, pool.amount = 0, 0, 0 end
  end
  pools[cell] = pool
  return pool
end

-- While Redis is down, `sharers` replicas each get a part: at least one request's worth, if any is left.
local function share(left, least)
  if left <= 0 then return left end
  return max(floor(left / sharers), least)
end

local function left_in(pool, measure, limit)
  if measure == BALANCE then return pool.amount - pool.mine - pool.others end
  return share(limit - pool.amount, 1) - pool.mine - pool.others
end

-- The steps. The first pass finds what each claim would have to wait, and the second takes and reports.

local reply, count, at = { DONE, now, #peers + 1 }, 3, 6
while at <= last do
  local first, final, granted = at + 1, at + input[at] * CLAIM, true
  local waits = count
  for i = first, final, CLAIM do
    local cell, measure, action, amount, limit = input[i], input[i + 1], input[i + 2], input[i + 3], input[i + 4]
    local wait = 0
    if measure <= TOKEN_BUCKET then
      local whole_limit, period, detail = limit, input[i + 5], input[i + 6]
      if sharers > 1 then
        limit = share(limit, min(amount, limit))
        input[i + 4] = limit
      end
      if measure == WINDOW then
        open_window(cell, period)
      else
        open_token_bucket(cell, limit, period)
      end
      if action <= PEEK then
        local lacking = used[cell] + amount - limit
        if lacking > 0 then wait = measure == WINDOW and ends[cell] - now or refill_time(cell, lacking) end
        -- Saved even on a refusal, or the wait that it reports would not hold.
        if renewed[cell] and action ~= PEEK then dirty[cell] = measure end
      elseif action == GIVE_BACK then
        -- `detail` is the end of the period that the units came from.
        if measure == TOKEN_BUCKET or detail == ends[cell] then
          used[cell], dirty[cell] = max(used[cell] - amount, 0), measure
          if used[cell] == 0 then part[cell] = 0 end
        end
      else
        -- Seeding: `detail` is what all replicas had used when Redis was last heard from.
        used[cell], part[cell], dirty[cell] = limit - min(max(share(whole_limit - detail, amount), 0), limit), 0, measure
      end
    else
      local pool = pools[cell] or open_pool(cell)
      if action == HOLD then
        pool.mine, dirty[cell] = max(pool.mine + amount, 0), measure
      elseif action == PUBLISH then
        -- `detail` is the version.
        if input[i + 6] >= pool.version then
          pool.version, pool.amount, pool.trusted_until = input[i + 6], amount, now + COPY_LIFE
        end
        pool.generation, dirty[cell] = generation, measure
      end
      if measure ~= SLOTS and pool.generation ~= generation then
        wait = UNKNOWN
      elseif action <= PEEK and amount > 0 and amount > left_in(pool, measure, limit) then
        wait = 1
      end
    end
    if wait ~= 0 and (action == TAKE or (action == SHADOW and wait == UNKNOWN)) then granted = false end
    reply[waits + 1], reply[waits + 2], reply[waits + 3] = 0, 0, wait
    waits = waits + 3
  end

  for i = first, final, CLAIM do
    local cell, measure, amount, limit = input[i], input[i + 1], input[i + 3], input[i + 4]
    local takes = granted and input[i + 2] <= SHADOW and reply[count + 3] == 0 and amount > 0
    if takes then dirty[cell] = measure end
    if measure <= TOKEN_BUCKET then
      if takes then used[cell] = used[cell] + amount end
      if measure == TOKEN_BUCKET then ends[cell] = now + refill_time(cell, used[cell]) end
      reply[count + 1], reply[count + 2] = limit - used[cell], ends[cell]
    else
      local pool = pools[cell]
      if takes then pool.mine = pool.mine + amount end
      reply[count + 1], reply[count + 2] = left_in(pool, measure, limit), pool.amount
    end
    count = count + 3
  end
  at = final + 1
end

-- Forgets a few cells that say nothing any more. Before the writes, which may renew one of them.
if mode == SWEEP then
  local found = redis.call('HSCAN', KEYS[1], string.format('%.0f', cursor), 'COUNT', '250')
  local fields, stale = found[2], {}
  for i = 1, #fields, 2 do
    if fields[i] ~= ARGV[2] and read('<d', fields[i + 1]) <= now then stale[#stale + 1] = fields[i] end
  end
  if #stale > 0 then redis.call('HDEL', KEYS[1], unpack(stale)) end
  cursor = tonumber(found[1])
end

-- One write for the whole batch, since a script that fails halfway is not rolled back.
local own = mode == LEAVE and '' or pack('<dddd', replica, holder, sequence, now + LEASE)
local writes, size = { ARGV[2], pack('<dd', generation, cursor) .. own .. table.concat(peers) }, 2
for cell = 2, #stored do
  local measure, value = dirty[cell], nil
  if measure == WINDOW then
    value = pack('<ddd', ends[cell], used[cell], periods[cell])
  elseif measure == TOKEN_BUCKET then
    value = pack('<dddddd', ends[cell], used[cell], part[cell], now, limits[cell], periods[cell])
  elseif measure then
    local pool = pools[cell]
    local holds = pool.mine > 0 and pool.their_holds .. pack('<dd', holder, pool.mine) or pool.their_holds
    local expires = holds == '' and pool.trusted_until or now + FOREVER
    value = pack('<ddddd', expires, pool.trusted_until, pool.generation, pool.version, pool.amount) .. holds
  end
  if value then
    writes[size + 1], writes[size + 2] = ARGV[cell + 1], value
    size = size + 2
  end
end
redis.call('HSET', KEYS[1], unpack(writes))
if mode == JOIN or mode == SWEEP then redis.call('PEXPIRE', KEYS[1], string.format('%.0f', FOREVER)) end

return pack(doubles(count), unpack(reply))
