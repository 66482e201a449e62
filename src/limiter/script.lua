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
local CLEAN, DUE, DIRTY = 0, 1, 2
local CLAIM, UNKNOWN, DAY, WEEK = 7, -1, 86400000, 604800000
-- A replica's holds lapse this long after its last call.
local LEASE = 12000
-- A copy of what the database holds is trusted for this long.
local COPY_LIFE = 60000
-- Longer than any period.
local FOREVER = 400 * DAY

local pack, read, floor, min, max = struct.pack, struct.unpack, math.floor, math.min, math.max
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

-- Rate counters have `used` units, and a time when all are back. Each `open` brings one up to now and
-- to its limit. It is DUE for saving if that limit is new to it, and DIRTY once it must be saved.
-- Every request passes here, so `x % 1` rounds where a call of `floor` or `ceil` would cost more.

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

local function open_window(window, value, period)
  local used, old_end, old_period = 0, now, period
  if window then
    used, old_end, old_period = window.used, window.ends, window.period
  elseif value then
    old_end, used, old_period = read('<ddd', value)
  end
  local ends
  if period == 0 then
    ends = month_end()
  else
    -- 1970 began on a Thursday, and weeks begin on Monday.
    ends = now + period - (now + (period % WEEK == 0 and 3 * DAY or 0)) % period
  end
  if old_end <= now then
    used = 0
  elseif old_end > ends and old_period == period and old_end - now < max(2 * period, 60000) then
    -- The clock has stepped back. The period that had begun must not begin again.
    ends = old_end
  end
  local state = window and window.state or CLEAN
  if state == CLEAN and used > 0 and (old_end ~= ends or old_period ~= period) then state = DUE end
  return { used = used, ends = ends, period = period, state = state }
end

-- A token bucket has also `earned` a part of its next unit, in units times milliseconds, so nothing is rounded away.
local function open_token_bucket(bucket, value, limit, period)
  local used, earned, at, old_limit, old_period = 0, 0, now, limit, period
  if bucket then
    used, earned, old_limit, old_period = bucket.used, bucket.earned, bucket.limit, bucket.period
  elseif value then
    local _
    _, used, earned, at, old_limit, old_period = read('<dddddd', value)
    if at < now then earned = earned + (now - at) * old_limit end
    local whole = earned / old_period
    whole = whole - whole % 1
    used, earned = used - whole, earned - whole * old_period
  end
  if used <= 0 then
    used, earned = 0, 0
  elseif used > limit then
    used, earned = limit, 0
  elseif earned < 0 or old_period ~= period then
    earned = max(floor(earned * period / old_period), 0)
  end
  local state = bucket and bucket.state or CLEAN
  if state == CLEAN and used > 0 and (at > now or old_limit ~= limit or old_period ~= period) then state = DUE end
  return { used = used, ends = now, period = period, state = state, earned = earned, limit = limit }
end

local function refill_time(bucket, units)
  local time = (units * bucket.period - bucket.earned) / (bucket.limit > 0 and bucket.limit or 1)
  return time + -time % 1
end

-- Pools are slots and balances. Each has a versioned copy of the database's number, and what each replica holds.
local function open_pool(value)
  local trusted_until, its_generation, version, amount, mine, others, theirs = 0, 0, 0, 0, 0, 0, ''
  if value then
    local _
    _, trusted_until, its_generation, version, amount = read('<ddddd', value)
    if trusted_until <= now then its_generation, version, amount = 0, 0, 0 end
    for at = 41, #value, 16 do
      local whose, held = read('<dd', value, at)
      if whose == holder then
        mine = held
      elseif live[whose] then
        others, theirs = others + held, theirs .. string.sub(value, at, at + 15)
      end
    end
  end
  return {
    trusted_until = trusted_until, generation = its_generation, version = version, amount = amount,
    mine = mine, others = others, theirs = theirs, state = CLEAN,
  }
end

-- While Redis is down, `sharers` replicas each get a part: at least one request's worth, if any is left.
local function share(left, least)
  if left <= 0 or sharers == 1 then return left end
  return max(floor(left / sharers), least)
end

local function left_in(pool, measure, limit)
  return (measure == BALANCE and pool.amount or share(limit - pool.amount, 1)) - pool.mine - pool.others
end

-- The steps. The first pass finds what each claim would have to wait, and keeps that in place of its
-- detail. The second takes, and reports.

local cells, reply, count, at = { false }, { DONE, now, #peers + 1 }, 3, 6
while at <= last do
  local first, final, granted = at + 1, at + input[at] * CLAIM, true
  for i = first, final, CLAIM do
    local index, measure, action, amount, limit = input[i], input[i + 1], input[i + 2], input[i + 3], input[i + 4]
    local cell, period, detail, wait = cells[index], input[i + 5], input[i + 6], 0
    if measure <= TOKEN_BUCKET then
      local whole_limit = limit
      if sharers > 1 then
        limit = share(limit, min(amount, limit))
        input[i + 4] = limit
      end
      if measure == WINDOW then
        if not cell or cell.period ~= period then cell = open_window(cell, stored[index], period) end
      elseif not cell or cell.period ~= period or cell.limit ~= limit then
        cell = open_token_bucket(cell, stored[index], limit, period)
      end
      if action <= PEEK then
        local lacking = cell.used + amount - limit
        if lacking > 0 then wait = measure == WINDOW and cell.ends - now or refill_time(cell, lacking) end
        -- Saved even on a refusal, or the wait that it reports would not hold.
        if action ~= PEEK and cell.state == DUE then cell.state = DIRTY end
      elseif action == GIVE_BACK then
        -- `detail` is the end of the period that the units came from.
        if measure == TOKEN_BUCKET or detail == cell.ends then
          cell.used, cell.state = max(cell.used - amount, 0), DIRTY
          if measure == TOKEN_BUCKET and cell.used == 0 then cell.earned = 0 end
        end
      else
        -- Seeding: `detail` is what all replicas had used when Redis was last heard from.
        local left = whole_limit - detail
        cell.used, cell.state = limit - min(left > 0 and max(share(left, amount), amount) or 0, limit), DIRTY
        if measure == TOKEN_BUCKET then cell.earned = 0 end
      end
    else
      cell = cell or open_pool(stored[index])
      if action == HOLD then
        cell.mine, cell.state = max(cell.mine + amount, 0), DIRTY
      elseif action == PUBLISH then
        -- `detail` is the version.
        if detail >= cell.version then cell.version, cell.amount, cell.trusted_until = detail, amount, now + COPY_LIFE end
        cell.generation, cell.state = generation, DIRTY
      end
      if measure ~= SLOTS and cell.generation ~= generation then
        wait = UNKNOWN
      elseif action <= PEEK and amount > 0 and amount > left_in(cell, measure, limit) then
        wait = 1
      end
    end
    if wait ~= 0 and (action == TAKE or (action == SHADOW and wait == UNKNOWN)) then granted = false end
    cells[index], input[i + 6] = cell, wait
  end

  for i = first, final, CLAIM do
    local cell, measure, amount, limit, wait = cells[input[i]], input[i + 1], input[i + 3], input[i + 4], input[i + 6]
    local takes = granted and wait == 0 and input[i + 2] <= SHADOW and amount > 0
    if measure <= TOKEN_BUCKET then
      if takes then cell.used, cell.state = cell.used + amount, DIRTY end
      if measure == TOKEN_BUCKET then cell.ends = now + refill_time(cell, cell.used) end
      reply[count + 1] = limit - cell.used
      reply[count + 2] = cell.ends
    else
      if takes then cell.mine, cell.state = cell.mine + amount, DIRTY end
      reply[count + 1] = left_in(cell, measure, limit)
      reply[count + 2] = cell.amount
    end
    count = count + 3
    reply[count] = wait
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
for index = 2, #cells do
  local cell = cells[index]
  if cell.state == DIRTY then
    local value
    if cell.earned then
      value = pack('<dddddd', cell.ends, cell.used, cell.earned, now, cell.limit, cell.period)
    elseif cell.used then
      value = pack('<ddd', cell.ends, cell.used, cell.period)
    else
      local holds = cell.mine > 0 and cell.theirs .. pack('<dd', holder, cell.mine) or cell.theirs
      local expires = holds == '' and cell.trusted_until or now + FOREVER
      value = pack('<ddddd', expires, cell.trusted_until, cell.generation, cell.version, cell.amount) .. holds
    end
    writes[size + 1] = ARGV[index + 1]
    writes[size + 2] = value
    size = size + 2
  end
end
redis.call('HSET', KEYS[1], unpack(writes))
if mode == JOIN or mode == SWEEP then redis.call('PEXPIRE', KEYS[1], string.format('%.0f', FOREVER)) end

return pack(doubles(count), unpack(reply))
