-- All limit arithmetic. One call runs one batch of one replica, on Redis or in the process.
--
-- KEYS[1]    the hash that holds one partition: its roster of replicas, and a cell for each counter
-- ARGV[1]    doubles: mode, replica, holder, sequence, sharers, the position of the first step; terms; steps
--              terms are measure, action, amount, limit, period, detail; claims that are alike share them
--              a step is a count, and for each of its claims a cell and the position of its terms
-- ARGV[2..]  the fields to read, the roster first; a claim's cell is a position among them
-- reply      doubles: status, time, live replicas; then left, mark and wait for each claim
--
-- The claims of a step take all or nothing. Times are milliseconds. Stored values are doubles too,
-- and each cell begins with the time after which it says nothing.

local JOIN, SWEEP, LEAVE = 1, 2, 3
local DONE, STRANGER, REPEAT = 0, 1, 2
local WINDOW, TOKEN_BUCKET, SLOTS, BALANCE = 1, 2, 3, 5
local TAKE, SHADOW, PEEK, HOLD, GIVE_BACK, PUBLISH = 1, 2, 3, 4, 5, 6
local UNKNOWN, DAY, WEEK = -1, 86400000, 604800000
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

-- Rate counters, by cell: the units `used`, and when that `ends`. A token bucket has also `earned` a part of its
-- next unit, in units times milliseconds, so that nothing is rounded away. Every request passes here, so there are
-- arrays rather than a table for each cell, and `x % 1` rounds where a call of `floor` would cost more.
local function by_cell() return { false, false, false, false } end -- room for one request, so none grows
local used, ends, earned, limits, periods, dirty = by_cell(), by_cell(), by_cell(), by_cell(), by_cell(), by_cell()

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

-- Each `open` brings a cell up to now and to this limit.

local function open_window(cell, limit, period)
  local units, old_end, old_period = used[cell], ends[cell], periods[cell]
  if not units and stored[cell] then old_end, units, old_period = read('<ddd', stored[cell]) end
  local new_end
  if period == 0 then
    new_end = month_end()
  else
    -- 1970 began on a Thursday, and weeks begin on Monday.
    new_end = now + period - (now + (period % WEEK == 0 and 3 * DAY or 0)) % period
  end
  if not units or old_end <= now then
    units = 0
  elseif old_end > new_end and old_period == period and old_end - now < max(2 * period, 60000) then
    -- The clock has stepped back. The period that had begun must not begin again.
    new_end = old_end
  end
  used[cell], ends[cell], earned[cell], limits[cell], periods[cell] = units, new_end, 0, limit, period
end

local function open_token_bucket(cell, limit, period)
  local units, part, old_period = used[cell], earned[cell], periods[cell]
  if not units and stored[cell] then
    local _, at, old_limit
    _, units, part, at, old_limit, old_period = read('<dddddd', stored[cell])
    if at < now then part = part + (now - at) * old_limit end
    local whole = part / old_period
    whole = whole - whole % 1
    units, part = units - whole, part - whole * old_period
  end
  if not units or units <= 0 then
    units, part = 0, 0
  elseif units > limit then
    units, part = limit, 0
  elseif part < 0 or old_period ~= period then
    part = max(floor(part * period / old_period), 0)
  end
  used[cell], ends[cell], earned[cell], limits[cell], periods[cell] = units, now, part, limit, period
end

-- When a token bucket will have earned this many units.
local function refilled(cell, units)
  local limit = limits[cell]
  local time = (units * periods[cell] - earned[cell]) / (limit > 0 and limit or 1)
  return now + (time + -time % 1)
end

-- Pools are slots and balances. Each has a versioned copy of the database's number, and what each replica holds.
local pools = {}

local function open_pool(cell)
  local value = stored[cell]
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
  pools[cell] = {
    trusted_until = trusted_until, generation = its_generation, version = version, amount = amount,
    mine = mine, others = others, theirs = theirs,
  }
  return pools[cell]
end

-- While Redis is down, `sharers` replicas each get a part: at least one request's worth, if any is left.
local function share(left, least)
  if left <= 0 or sharers == 1 then return left end
  return max(floor(left / sharers), least)
end

local function left_in(pool, measure, limit)
  return (measure == BALANCE and pool.amount or share(limit - pool.amount, 1)) - pool.mine - pool.others
end

-- The steps. Each claim takes at once, and the rare step that is refused puts it all back.

local reply, count, at = { DONE, now, #peers + 1, 0, 0, 0, 0, 0, 0, 0, 0, 0 }, 3, input[6]
while at <= last do
  local first, final, granted, reported = at + 1, at + 2 * input[at], true, count
  for i = first, final, 2 do
    local cell, terms = input[i], input[i + 1]
    local measure, action, amount, limit = input[terms], input[terms + 1], input[terms + 2], input[terms + 3]
    local left, mark, wait = 0, 0, 0
    if measure <= TOKEN_BUCKET then
      local period = input[terms + 4]
      if sharers > 1 then limit = share(limit, min(amount, limit)) end
      if limits[cell] ~= limit or periods[cell] ~= period then
        if measure == WINDOW then open_window(cell, limit, period) else open_token_bucket(cell, limit, period) end
      end
      local units = used[cell]
      if action <= PEEK then
        if units + amount > limit then
          wait = (measure == WINDOW and ends[cell] or refilled(cell, units + amount - limit)) - now
        elseif action ~= PEEK then
          units = units + amount
        end
      elseif action == GIVE_BACK then
        -- `detail` is when the units would have come back by themselves.
        local detail = input[terms + 5]
        local missed = measure == WINDOW and detail == ends[cell] or measure == TOKEN_BUCKET and detail > now
        if missed then units = max(units - amount, 0) end
        if units == 0 then earned[cell] = 0 end
      else
        -- Seeding: `detail` is what all replicas had used when Redis was last heard from.
        local unused = input[terms + 3] - input[terms + 5]
        units, earned[cell] = limit - min(unused > 0 and max(share(unused, amount), amount) or 0, limit), 0
      end
      if measure == TOKEN_BUCKET then ends[cell] = refilled(cell, units) end
      used[cell], left, mark = units, limit - units, ends[cell]
    else
      local pool = pools[cell] or open_pool(cell)
      if action == HOLD then
        pool.mine = max(pool.mine + amount, 0)
      elseif action == PUBLISH then
        -- `detail` is the version.
        local detail = input[terms + 5]
        if detail >= pool.version then pool.version, pool.amount, pool.trusted_until = detail, amount, now + COPY_LIFE end
        pool.generation = generation
      end
      left, mark = left_in(pool, measure, limit), pool.amount
      if measure ~= SLOTS and pool.generation ~= generation then
        wait = UNKNOWN
      elseif action <= PEEK and amount > 0 and amount > left then
        wait = 1
      elseif action < PEEK then
        pool.mine, left = pool.mine + amount, left - amount
      end
    end
    -- Saved even on a refusal, since the wait that it reports holds only under this limit.
    if action ~= PEEK then dirty[cell] = measure end
    if wait ~= 0 and (action == TAKE or (action == SHADOW and wait == UNKNOWN)) then granted = false end
    reply[count + 1] = left
    reply[count + 2] = mark
    count = count + 3
    reply[count] = wait
  end

  for i = first, granted and 0 or final, 2 do
    local cell, terms = input[i], input[i + 1]
    local measure, amount = input[terms], input[terms + 2]
    if input[terms + 1] < PEEK and reply[reported + 3] == 0 then
      reply[reported + 1] = reply[reported + 1] + amount
      if measure <= TOKEN_BUCKET then used[cell] = used[cell] - amount else pools[cell].mine = pools[cell].mine - amount end
      if measure == TOKEN_BUCKET then
        ends[cell] = refilled(cell, used[cell])
        reply[reported + 2] = ends[cell]
      end
    end
    reported = reported + 3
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
local writes, size = { ARGV[2], pack('<dd', generation, cursor) .. own .. table.concat(peers), 0, 0, 0, 0 }, 2
for cell = 2, #stored do
  local measure = dirty[cell]
  if measure then
    local value
    if measure == WINDOW then
      value = pack('<ddd', ends[cell], used[cell], periods[cell])
    elseif measure == TOKEN_BUCKET then
      value = pack('<dddddd', ends[cell], used[cell], earned[cell], now, limits[cell], periods[cell])
    else
      local pool = pools[cell]
      local holds = pool.mine > 0 and pool.theirs .. pack('<dd', holder, pool.mine) or pool.theirs
      local expires = holds == '' and pool.trusted_until or now + FOREVER
      value = pack('<ddddd', expires, pool.trusted_until, pool.generation, pool.version, pool.amount) .. holds
    end
    writes[size + 1] = ARGV[cell + 1]
    writes[size + 2] = value
    size = size + 2
  end
end
redis.call('HSET', KEYS[1], unpack(writes, 1, size))
if mode == JOIN or mode == SWEEP then redis.call('PEXPIRE', KEYS[1], string.format('%.0f', FOREVER)) end

return pack(doubles(count), unpack(reply, 1, count))
