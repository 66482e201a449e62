-- All limit arithmetic. One call runs one batch of one replica, on Redis or in the process.
--
-- KEYS[1]    the hash that holds one partition: its roster of replicas, and a field for each counter
-- ARGV[1]    doubles: mode, replica, lease id, sequence, sharers, the position of the first step; terms; steps
--              terms are measure, action, amount, limit, period, detail; claims that are alike share them
--              a step is a count, and for each of its claims a field and the position of its terms
-- ARGV[2..]  the fields to read, the roster first; a claim's field is a position among them
-- reply      doubles: status, time, live replicas; then left, mark and wait for each claim, and for a sliding window
--              the units in one slot; after a sweep, how many counters of addresses and values it forgot;
--              after a join or a leave, the start and the end of each silence, and then how many there are
--
-- The claims of a step take all or nothing. Times are milliseconds. Stored values are doubles too,
-- and each counter's state begins with the time after which it says nothing.
--
-- A window's state is its end, the units used and the period. If it is counting for several periods, as after a change
-- of plan, it has these three for each, the latest end first, and then a "+".
--
-- A sliding window's state is the time when it is whole again, the units used and the period, negated. Then comes one
-- number for each slot that has units, the newest first: its units times RING, plus its tick modulo RING. A tick is a
-- fiftieth of the period, and a slot's units come back when its tick begins.
--
-- A claim to take from the counter of a `by` value has an owner in `detail`. A tally, in a field of its own, counts each
-- owner's values, and the state of each of them ends with that field's name.

local JOIN, SWEEP, LEAVE = 1, 2, 3
local DONE, STRANGER, REPEAT = 0, 1, 2
local SLIDING_WINDOW, WINDOW, TOKEN_BUCKET, SLOTS, BALANCE = 0, 1, 2, 3, 5
local TAKE, SHADOW, PEEK, HOLD, GIVE_BACK, PUBLISH, SEED, UNDO, RESTORE = 1, 2, 3, 4, 5, 6, 7, 8, 9
local UNKNOWN, CROWDED, DAY, WEEK = -1, -2, 86400000, 604800000
local TICKS, RING = 50, 64
-- One owner's live values. Past it, a new value is CROWDED, and its request is put to a shared counter.
local MOST_VALUES = 100000
-- A replica's holds lapse this long after its last call.
local LEASE = 12000
-- A copy of what the database holds is trusted for this long.
local COPY_LIFE = 60000
-- Snapshots can overtake each other by about this much. An older one that comes later still may mean a restored database.
local OVERTAKING = 1000
-- Replicas call twice a second, so after a silence this long the data may be an older copy.
local SILENCE = 2000
-- Past this many, the oldest two count as one.
local MOST_SILENCES = 16
-- Longer than any period.
local FOREVER = 400 * DAY

local pack, read = struct.pack, struct.unpack

-- Redis makes these functions anew for each call, so they are few and capture little. Where every request passes,
-- `x % 1` rounds, since a call of `floor` costs more.

local function month_end(now)
  -- Years here begin in March, which puts the leap day last.
  local floor = math.floor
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

-- When a token bucket will have earned these units. It has `earned` a part of the first, in units times
-- milliseconds, so that nothing is rounded away.
local function refilled(units, earned, limit, period, now)
  local time = (units * period - earned) / (limit > 0 and limit or 1)
  return now + (time + -time % 1)
end

-- While Redis is down, `sharers` replicas each get a part: at least one request's worth, if any is left.
local function share(left, least, sharers)
  if left <= 0 or sharers == 1 then return left end
  return math.max(math.floor(left / sharers), least)
end

-- The units that a replica starts an outage with as used, out of its `limit`, if all replicas had `unused` left.
local function seeded(limit, unused, amount, sharers)
  local own = unused > 0 and math.max(share(unused, amount, sharers), amount) or 0
  return limit - math.min(own, limit)
end

-- The number in a field that is no counter.
local function read_number(name)
  local state = redis.call('HMGET', KEYS[1], name)[1]
  return state and (read('<d', state, 9)) or 0
end

local last = #ARGV[1] / 8
local input = { read('<' .. string.rep('d', last), ARGV[1]) }
local mode, replica, lease_id, sequence, sharers = input[1], input[2], input[3], input[4], input[5]
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
now = now - now % 1
local states = redis.call('HMGET', KEYS[1], unpack(ARGV, 2))

-- The roster. A replica's calls are numbered, so that none runs twice and none goes missing unnoticed.
-- After any doubt it joins again with a new lease id, and states all that it holds afresh.

local roster, generation, cursor = states[1] or '', 0, 0
local live, peers, status = {}, '', mode == JOIN and DONE or STRANGER
local changed, last_lease_end = mode == JOIN, 0
if roster ~= '' then generation, cursor = read('<dd', roster) end
for at = 17, #roster, 32 do
  local member, its_lease_id, its_sequence, lease_end = read('<dddd', roster, at)
  if lease_end > last_lease_end then last_lease_end = lease_end end
  if member == replica then
    if sequence <= its_sequence then
      status = REPEAT
    elseif its_lease_id == lease_id and sequence == its_sequence + 1 and lease_end > now then
      status = DONE
    end
  elseif lease_end > now then
    live[its_lease_id], peers = true, peers .. string.sub(roster, at, at + 31)
  else
    changed = true
  end
end
if status ~= DONE then return pack('<ddd', status, now, 0) end
-- A replica that was away, or has died, may have committed what it never published.
if changed then generation = math.max(generation + 1, now) end

-- The steps. Each claim takes at once, and the rare step that is refused is run again, to put it all back.

local reply, count = { DONE, now, #peers / 32 + 1, 0, 0, 0, 0, 0, 0 }, 3
local pools, at, undoing = {}, input[6], false
-- By field, the name of its tally, and whether it is new. By name, a tally. Made only for a batch that has values.
local owners, created, tallies
while at <= last do
  local final, reported, refused = at + 2 * input[at], count, false
  for i = at + 1, final, 2 do
    local field, terms = input[i], input[i + 1]
    local measure, action, amount, limit = input[terms], input[terms + 1], input[terms + 2], input[terms + 3]
    local value, left, mark, wait, in_slot = states[field], 0, 0, 0, 0
    -- What took, with a wait of 0, is undone. The rest only look, so a step is never refused twice.
    if undoing then action = action < PEEK and reply[count + 3] == 0 and UNDO or PEEK end

    if measure <= TOKEN_BUCKET then
      if sharers > 1 then limit = share(limit, math.min(amount, limit), sharers) end
      if value and #value % 8 > 1 then
        owners = owners or {}
        owners[field], value = string.sub(value, -10), string.sub(value, 1, -11)
        states[field] = value
      elseif not value and action <= PEEK and input[terms + 5] > 0 then
        local name = 'by' .. pack('<d', input[terms + 5])
        owners, created, tallies = owners or {}, created or {}, tallies or {}
        tallies[name] = tallies[name] or read_number(name)
        if tallies[name] >= MOST_VALUES then
          wait = CROWDED
        elseif action ~= PEEK then
          owners[field], created[field], tallies[name] = name, true, tallies[name] + 1
        end
      end
    end

    if wait == CROWDED then
      left = limit
    elseif measure == SLIDING_WINDOW then
      -- First the slots whose units have come back are dropped from the end of the state.
      local period, used, newest, first, size = input[terms + 4], 0, 0, 0, 24
      local tick = period / TICKS
      local current = (now - now % tick) / tick
      if value then
        local whole_at, units, _, entry = read('<dddd', value)
        if whole_at > now then used, newest, first, size = units, whole_at / tick, entry, #value end
        while size > 32 do
          entry = read('<d', value, size - 7)
          if newest - (newest - entry) % RING > current then break end
          used, size = used - (entry - entry % RING) / RING, size - 8
        end
      end

      -- If the clock has stepped back, units join the newest slot.
      local latest = current + TICKS + 1
      if newest > latest then latest = newest end
      local slot = latest
      if action == GIVE_BACK or action == RESTORE then
        slot = input[terms + 5] / tick
      elseif action == SEED then
        slot, used, size = size > 24 and newest or latest, 0, 24
      end
      -- The slot's entry is, or belongs, at `from`. The older ones begin at `rest`.
      local from, rest = 25, 25
      while from < size do
        local entry = from == 25 and first or read('<d', value, from)
        local its_slot = newest - (newest - entry) % RING
        if its_slot == slot then in_slot, rest = (entry - entry % RING) / RING, from + 8 end
        if its_slot <= slot then break end
        from, rest = from + 8, from + 8
      end

      local change = 0
      if action <= PEEK then
        local lacking, oldest = used + amount - limit, size - 7
        if lacking > 0 then wait = period elseif action ~= PEEK then change = amount end
        while lacking > 0 and oldest > 24 do
          local entry = read('<d', value, oldest)
          lacking, oldest = lacking - (entry - entry % RING) / RING, oldest - 8
          wait = (newest - (newest - entry) % RING) * tick - now
        end
      elseif action == SEED then
        change = seeded(limit, input[terms + 3] - input[terms + 5], amount, sharers)
      elseif slot > current and slot <= latest and slot > latest - RING then
        change = action == RESTORE and math.max(amount - in_slot, 0) or -math.min(amount, in_slot)
      end

      used, in_slot = used + change, in_slot + change
      if action ~= PEEK and (change ~= 0 or action == SEED or value and size < #value) then
        local older, entry = rest < size and string.sub(value, rest, size) or '', in_slot * RING + slot % RING
        if from > 25 then
          older = string.sub(value, 33, from - 1) .. (in_slot > 0 and pack('<d', entry) or '') .. older
        elseif in_slot > 0 then
          newest, first = slot, entry
        elseif older ~= '' then
          first, older = read('<d', older), string.sub(older, 9)
          newest = newest - (newest - first) % RING
        else
          newest, first = 0, 0
        end
        states[field] = pack('<dddd', newest * tick, used, -period, first) .. older
      end
      left, mark = limit - used, used > 0 and newest * tick or now
      if action ~= GIVE_BACK and action ~= RESTORE then in_slot = (first - first % RING) / RING end
    elseif measure <= TOKEN_BUCKET then
      -- A window or a token bucket. First its state is brought up to now, and to this limit.
      local period, used, earned, mixed = input[terms + 4], 0, 0, false
      if measure == WINDOW then
        -- 1970 began on a Thursday, and weeks begin on Monday.
        mark = period == 0 and month_end(now) or now + period - (now + (period % WEEK == 0 and 3 * DAY or 0)) % period
        if value then
          local ends, units, old_period = read('<ddd', value)
          mixed = old_period ~= period or #value > 24
          for entry = 25, mixed and #value - 23 or 0, 24 do
            if old_period ~= period then ends, units, old_period = read('<ddd', value, entry) end
          end
          if old_period ~= period then ends = 0 end
          if ends > now then used = units end
          -- If the clock has stepped back, the period that had begun must not begin again.
          if ends > mark and ends - now < math.max(2 * period, 60000) then mark = ends end
        end
      elseif value then
        local _, units, part, since, old_limit, old_period = read('<dddddd', value)
        if since < now then part = part + (now - since) * old_limit end
        local whole = part / old_period
        whole = whole - whole % 1
        if units - whole > limit then
          used = limit
        elseif units > whole then
          used, earned = units - whole, part - whole * old_period
          if earned < 0 or old_period ~= period then earned = math.max(math.floor(earned * period / old_period), 0) end
        end
      end

      if action <= PEEK then
        if used + amount > limit then
          wait = (measure == WINDOW and mark or refilled(used + amount - limit, earned, limit, period, now)) - now
        elseif action ~= PEEK then
          used = used + amount
        end
      elseif action == UNDO then
        used = used - amount
      elseif action == GIVE_BACK then
        -- `detail` is when the units would have come back by themselves.
        local detail = input[terms + 5]
        local missed = measure == WINDOW and detail == mark or measure == TOKEN_BUCKET and detail > now
        if missed then used = math.max(used - amount, 0) end
        if used == 0 then earned = 0 end
      elseif action == RESTORE then
        if input[terms + 5] == mark and amount > used then used = amount end
      else
        -- Seeding: `detail` is what all replicas had used when Redis was last heard from.
        used, earned = seeded(limit, input[terms + 3] - input[terms + 5], amount, sharers), 0
      end

      left = limit - used
      if measure == TOKEN_BUCKET then mark = refilled(used, earned, limit, period, now) end
      -- Changed even on a refusal, since the wait that it reports holds only under this limit.
      if action ~= PEEK then
        local until_then = used > 0 and mark or 0
        states[field] = measure == WINDOW and pack('<ddd', until_then, used, period)
          or pack('<dddddd', mark, used, earned, now, limit, period)
        if mixed then
          local later, earlier = '', ''
          for entry = 1, #value - 23, 24 do
            local ends, _, its_period = read('<ddd', value, entry)
            if its_period ~= period and ends > now then
              local other = string.sub(value, entry, entry + 23)
              if ends > until_then then later = later .. other else earlier = earlier .. other end
            end
          end
          if later ~= '' or earlier ~= '' then states[field] = later .. states[field] .. earlier .. '+' end
        end
      end
    else
      -- A pool: slots or a balance. It has a versioned copy of the database's number, and what each replica holds.
      local pool = pools[field]
      if not pool then
        local _, trusted_until, its_generation, version, stock = 0, 0
        if value then _, trusted_until, its_generation, version, stock = read('<ddddd', value) end
        if trusted_until <= now then its_generation, version, stock = 0, 0, 0 end
        pool = {
          trusted_until = trusted_until, generation = its_generation, version = version, amount = stock,
          mine = 0, others = 0, theirs = '',
        }
        for hold = 41, value and #value or 0, 16 do
          local whose, held = read('<dd', value, hold)
          if whose == lease_id then
            pool.mine = held
          elseif live[whose] then
            pool.others, pool.theirs = pool.others + held, pool.theirs .. string.sub(value, hold, hold + 15)
          end
        end
        pools[field] = pool
      end

      if action == HOLD then
        pool.mine = math.max(pool.mine + amount, 0)
      elseif action == UNDO then
        pool.mine = pool.mine - amount
      elseif action == PUBLISH then
        -- `detail` is the version. `limit` is one that the copy had before the database was read, so if the database
        -- is behind that, it has been restored.
        local detail = input[terms + 5]
        if detail >= pool.version or limit == pool.version then
          pool.version, pool.amount, pool.trusted_until, pool.generation = detail, amount, now + COPY_LIFE, generation
        elseif now - (pool.trusted_until - COPY_LIFE) > OVERTAKING then
          pool.generation = 0
        end
      end
      mark = pool.amount
      -- A balance may go as far below zero as `limit`.
      local overdraft = action == PUBLISH and 0 or limit
      left = (measure == BALANCE and mark + overdraft or share(limit - mark, 1, sharers)) - pool.mine - pool.others
      if measure ~= SLOTS and pool.generation ~= generation then
        wait, mark = UNKNOWN, pool.version
      elseif action <= PEEK and amount > 0 and amount > left then
        wait = 1
      elseif action < PEEK then
        pool.mine, left = pool.mine + amount, left - amount
      end
    end

    if wait ~= 0 and (action == TAKE or (action == SHADOW and wait < 0)) then refused = true end
    if not undoing or action == UNDO then
      reply[count + 1] = left
      reply[count + 2] = mark
      reply[count + 3] = wait
      if measure == SLIDING_WINDOW then reply[count + 4] = in_slot end
    end
    count = count + (measure == SLIDING_WINDOW and 4 or 3)
  end
  undoing = refused
  if refused then count = reported else at = final + 1 end
end

-- A new value that took nothing gets no counter.
if owners then
  for field, name in pairs(owners) do
    local state = states[field]
    if created and created[field] and (not state or read('<d', state) <= now) then
      states[field], tallies[name] = false, tallies[name] - 1
    else
      states[field] = state .. name
    end
  end
end

-- Forgets a few counters that say nothing any more, other than those that are about to be written.
if mode == SWEEP then
  local found = redis.call('HSCAN', KEYS[1], string.format('%.0f', cursor), 'COUNT', '250')
  local fields, in_batch, stale, forgotten = found[2], {}, {}, 0
  for i = 2, #ARGV do in_batch[ARGV[i]] = true end
  for i = 1, #fields, 2 do
    local name, state = fields[i], fields[i + 1]
    if #name == 16 and not in_batch[name] then
      local expires = read('<d', state)
      -- Only a pool with holds lasts this long, and its holders may have died.
      if expires > now + FOREVER - 2 * WEEK and #state % 16 == 8 and #state > 40 and read('<d', state, 17) >= 0 then
        expires = read('<d', state, 9)
        for hold = 41, #state, 16 do
          local whose = read('<d', state, hold)
          if whose == lease_id or live[whose] then expires = now + FOREVER end
        end
      end
      if expires <= now then
        stale[#stale + 1] = name
        local is_value = #state % 8 > 1
        if is_value then
          local tally = string.sub(state, -10)
          tallies = tallies or {}
          tallies[tally] = (tallies[tally] or read_number(tally)) - 1
        end
        -- An address's counter belongs to account 0.
        if is_value or read('<d', name) == 0 then forgotten = forgotten + 1 end
      end
    end
  end
  if #stale > 0 then redis.call('HDEL', KEYS[1], unpack(stale)) end
  cursor, count = tonumber(found[1]), count + 1
  reply[count] = forgotten
end

-- One write for the whole batch, since a script that fails halfway is not rolled back. States that were only read
-- go back as they were, which is cheaper than keeping track.
roster = mode == LEAVE and pack('<dd', generation, cursor)
  or pack('<dddddd', generation, cursor, replica, lease_id, sequence, now + LEASE)
local fields, writes, size = ARGV, { ARGV[2], roster .. peers, 0, 0, 0, 0 }, 2
for field = 2, #states do
  local value, pool = states[field], pools[field]
  if pool then
    local holds = pool.mine > 0 and pool.theirs .. pack('<dd', lease_id, pool.mine) or pool.theirs
    local expires = holds == '' and pool.trusted_until or now + FOREVER
    value = pack('<ddddd', expires, pool.trusted_until, pool.generation, pool.version, pool.amount) .. holds
  end
  if value then
    writes[size + 1] = fields[field + 1]
    size = size + 2
    writes[size] = value
  end
end
if mode == JOIN or mode == LEAVE then
  -- A silence begins at the last call that this data shows, so only what was written during one can have been lost.
  -- The field has the time of the last join or leave, since the roster forgets a leave, and then the silences.
  local state, last_call, silences = redis.call('HMGET', KEYS[1], 'silences')[1], 0, ''
  if state then last_call, silences = math.max(read('<d', state, 9), last_lease_end - LEASE), string.sub(state, 17) end
  if mode == JOIN and math.abs(now - last_call) > SILENCE then
    silences = silences .. pack('<dd', last_call < now and last_call or 0, now)
    if #silences > 16 * MOST_SILENCES then silences = string.sub(silences, 1, 8) .. string.sub(silences, 25) end
  end
  writes[size + 1], writes[size + 2], size = 'silences', pack('<dd', now + FOREVER, now) .. silences, size + 2
  for from = 1, #silences, 8 do reply[count + 1], count = (read('<d', silences, from)), count + 1 end
  reply[count + 1], count = #silences / 16, count + 1
end
if tallies then
  for name, tally in pairs(tallies) do
    if tally > 0 then
      writes[size + 1], writes[size + 2], size = name, pack('<dd', now + FOREVER, tally), size + 2
    else
      redis.call('HDEL', KEYS[1], name)
    end
  end
end
redis.call('HSET', KEYS[1], unpack(writes, 1, size))
if mode == JOIN or mode == SWEEP then redis.call('PEXPIRE', KEYS[1], string.format('%.0f', FOREVER)) end

return pack('<' .. string.rep('d', count), unpack(reply, 1, count))
