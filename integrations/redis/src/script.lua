-- Applies changes to stored values. It knows nothing of quotas: the caller works out every operand,
-- and derives its decisions from the values that the script found. format.rs describes a value, and
-- script.rs the arguments and the reply. A 64-bit number is two halves, since Lua has only doubles.

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local byte, sub, pack, unpack_from = string.byte, string.sub, struct.pack, struct.unpack
local at, max_lag = unpack_from('>dd', ARGV[1])
if at ~= 0 and (now < at or now > at + max_lag) then
  return { now }
end

local HALF, WRAP, FOR_EVER = 2 ^ 32, 2 ^ 40, 2 ^ 48 - 1
-- After a tag and a stamp: the word or newest expiry, until when the value is kept at least, a
-- wrapping count of permits spent, the units refunded or the lots' total, and the body's length.
local FIELDS, FIELDS_AT, INTRICATE_AT, BODY_AT = '>I4I4I6I5dI4', 18, 17, 49
-- Lots longer than this are left out of the reply to a change that fits.
local SHORT = 256

local operands = {}

local function operand(index)
  local o, blob, next = {}, ARGV[2 + index]
  o.kind, o.is_dry, o.floor_high, o.floor_low, o.per_mark, o.mark_ms, o.since_mark, o.grace,
    o.ends_in,
    o.then_ms, o.limit, o.span, o.gap_bytes, o.count_bytes, o.high, o.low, o.amount_high,
    o.amount_low, o.cost, o.least, o.taken_out, o.guard, next =
    unpack_from('>c1BI4I4ddddddddBBI4I4I4I4dddBc0', blob)
  o.value = sub(blob, next)
  o.amount = o.amount_high * HALF + o.amount_low
  if o.span ~= 0 then
    o.entry, o.size = '>I' .. o.gap_bytes .. 'I' .. o.count_bytes, o.gap_bytes + o.count_bytes
  end
  operands[index] = o
  return o
end

local function plus(high, low, amount)
  low = low + amount % HALF
  return math.min(high + math.floor(amount / HALF) + math.floor(low / HALF), HALF - 1), low % HALF
end

-- How many milliseconds a value must last, or false for good.
local function lifetime(o, high, low, keep)
  local ahead = (high - o.floor_high) * HALF + low - o.floor_low
  local ms = math.max(math.ceil(ahead / o.per_mark) * o.mark_ms - o.since_mark, 0) + o.grace
  if ms > o.ends_in and ms < o.then_ms then
    ms = o.then_ms
  end
  return keep ~= FOR_EVER and math.min(math.ceil(math.max(ms, keep - now / 1000)), FOR_EVER)
end

-- Each change takes a value, and returns how many of `times` fit. If any did, it also returns the
-- new value and its lifetime, and perhaps a shorter form of the old value. A `forced` number of
-- permits is added whatever the ceiling.
local changes = {}

-- Bounded add: if the word is at most a ceiling, raise it to a floor and add.
local function add(value, o, times, forced)
  local high, low, keep, spent, level, body = unpack_from(FIELDS, value, FIELDS_AT)
  if (high - o.floor_high) * HALF + low - o.floor_low < 0 then
    high, low = o.floor_high, o.floor_low
  end
  local fits = 0
  if forced then
    fits, high, low = forced, plus(high, low, forced * o.amount)
  else
    while fits < times and (high - o.high) * HALF + low - o.low <= 0 do
      fits, high, low = fits + 1, high + o.amount_high, low + o.amount_low
      if low >= HALF then
        high, low = high + 1, low - HALF
      end
    end
  end
  local fields = pack(FIELDS, high, low, keep, (spent + fits * o.cost) % WRAP, level, body)
  return fits, sub(value, 1, 17) .. fields .. sub(value, BODY_AT), lifetime(o, high, low, keep)
end

-- Bounded append: drop the lots up to a mark, and if the rest sum to at most a ceiling, add one.
-- The first lot has its distance from the newest, and each other its distance from the one before.
local function append(value, o, times, forced)
  local high, low, keep, spent, total, body = unpack_from(FIELDS, value, FIELDS_AT)
  local entry, size, first = o.entry, o.size, BODY_AT + body
  local ahead, reach, count = (high - o.floor_high) * HALF + low - o.floor_low
  if total == 0 or ahead <= 0 then
    total = 0
  else
    reach, count = unpack_from(entry, value, first)
    while ahead <= reach do
      local gap, next_count = unpack_from(entry, value, first + size)
      total, first, reach, count = total - count, first + size, reach - gap, next_count
    end
  end
  local start, text = sub(value, 1, 17), sub(value, BODY_AT, BODY_AT + body - 1)
  local short = #value - first > SHORT and start .. pack(FIELDS, high, low, keep, spent, total, body) .. text

  local fits = forced or math.min(times, math.floor((o.high * HALF + o.low - total) / o.amount) + 1)
  if fits <= 0 then
    return 0, value, lifetime(o, high, low, keep)
  end
  local added, gap, lots = math.min(fits * o.amount, o.limit), o.span - ahead
  if total == 0 then
    lots, high, low = pack(entry, 0, added), plus(o.floor_high, o.floor_low, o.span)
  elseif gap > 0 then
    lots = pack(entry, reach + gap, count) .. sub(value, first + size) .. pack(entry, gap, added)
    high, low = plus(high, low, gap)
  else
    lots = pack(entry, reach, count) .. sub(value, first + size)
    local last_gap, last_count = unpack_from(entry, lots, #lots + 1 - size)
    added = math.min(added, o.limit - last_count)
    lots = sub(lots, 1, #lots - size) .. pack(entry, last_gap, last_count + added)
  end
  local fields = pack(FIELDS, high, low, keep, (spent + added) % WRAP, total + added, body)
  return fits, start .. fields .. text .. lots, lifetime(o, high, low, keep), short
end

-- Spends, if the value has the expected tag. An absent one starts as the operand's.
function changes.s(value, o, times)
  value = value or o.value
  if sub(value, 1, 8) ~= o.guard then
    return 0
  end
  return (o.span == 0 and add or append)(value, o, times)
end

-- Changes nothing, and fits if the value has the expected tag.
function changes.g(value, o, times)
  return sub(value or o.value, 1, 8) == o.guard and times or 0
end

local function lower(value, o, high, low, level, body)
  local since = level - o.taken_out
  local place = (o.high - o.floor_high) * HALF + o.low - o.floor_low - since
  local ahead = (high - o.floor_high) * HALF + low - o.floor_low
  local amount = math.max(0, math.min(math.max(o.least, place), o.amount, ahead))
  high, low = plus(high, low, -amount)
  return high, low, place == ahead and level or level + amount, sub(value, BODY_AT)
end

local function take(value, o, high, low, total, body)
  local entry, size, first, at = o.entry, o.size, BODY_AT + body, #value + 1 - o.size
  local behind = (high - o.high) * HALF + low - o.low
  while behind > 0 and at > first do
    behind, at = behind - unpack_from(entry, value, at), at - size
  end
  if behind ~= 0 or total == 0 or (o.high - o.floor_high) * HALF + o.low <= o.floor_low then
    return high, low, total, sub(value, BODY_AT)
  end
  local before, after, gap, count = sub(value, first, at - 1), sub(value, at + size), unpack_from(entry, value, at)
  local amount = math.min(count, o.amount)
  if amount < count then
    after = pack(entry, gap, count - amount) .. after
  elseif after ~= '' then
    local next_gap, next_count = unpack_from(entry, after)
    after = pack(entry, at == first and gap - next_gap or gap + next_gap, next_count) .. sub(after, size + 1)
  elseif before ~= '' then
    local reach, first_count = unpack_from(entry, before)
    before, high, low = pack(entry, reach - gap, first_count) .. sub(before, size + 1), plus(high, low, -gap)
  end
  return high, low, total - amount, sub(value, BODY_AT, first - 1) .. before .. after
end

-- Takes permits out, if the value is of the expected era and is not intricate.
function changes.t(value, o)
  if not value or sub(value, 13, INTRICATE_AT) ~= o.guard then
    return 0
  end
  local high, low, keep, spent, level, body = unpack_from(FIELDS, value, FIELDS_AT)
  local high, low, level, rest = (o.span == 0 and lower or take)(value, o, high, low, level, body)
  return 1, sub(value, 1, 17) .. pack(FIELDS, high, low, keep, spent, level, body) .. rest, lifetime(o, high, low, keep)
end

-- Replaces a value that has the expected tag and stamp. Spending changes neither, so it cannot
-- starve this. Each kind says what becomes of the permits that were spent since it was read.
local function replace(merge)
  return function(value, o)
    if sub(value or '', 1, 16) ~= o.guard then
      return 0
    end
    local new, forced = merge(value, o.value)
    if not new then
      return 0
    elseif forced == 0 then
      local high, low, keep = unpack_from(FIELDS, new, FIELDS_AT)
      return 1, new, lifetime(o, high, low, keep)
    end
    local _, new, ms = (o.span == 0 and add or append)(new, o, 1, forced)
    return 1, new, ms
  end
end

local function spent_since(old, new)
  local spent = function(value) return (select(4, unpack_from(FIELDS, value, FIELDS_AT))) end
  return (spent(old) - spent(new)) % WRAP
end

-- They are forgotten.
changes.r = replace(function(_, new) return new, 0 end)
-- They are carried over, as just spent.
changes.c = replace(function(old, new) return new, spent_since(old, new) end)
-- They make it fail. The operand's cost is what the replacement itself spends.
changes.x = function(value, o)
  local is_same = not value or spent_since(o.value, value) == o.cost % WRAP
  return changes.r(is_same and value or '?', o)
end
-- The old state stays, under the new tag and body.
changes.k = replace(function(old, new)
  local high, low, _, spent, level, old_body = unpack_from(FIELDS, old, FIELDS_AT)
  local _, _, keep, _, _, body = unpack_from(FIELDS, new, FIELDS_AT)
  local text = sub(new, BODY_AT, BODY_AT + body - 1) .. sub(old, BODY_AT + old_body)
  return sub(new, 1, 17) .. pack(FIELDS, high, low, keep, spent, level, body) .. text, 0
end)

local stored = redis.call('MGET', unpack(KEYS))
local values, lifetimes, program, reply, replies, at = {}, {}, ARGV[2], { now }, 1, 1

-- A group is applied whole or not at all. One of a single step may be repeated.
while at <= #program do
  local times, steps = byte(program, at, at + 1)
  local count_at, fitting, undo = replies + 1, times, steps > 1 and {}
  for step = 1, steps do
    local key, index = byte(program, at + 2 * step, at + 2 * step + 1)
    local o, value = operands[index] or operand(index), values[key] or stored[key]
    local fits, new, ms, short = changes[o.kind](value, o, times)
    reply[count_at + step] = fits == times and short or value or ''
    if fits < fitting then
      fitting = fits
    end
    if fits > 0 and new and o.is_dry == 0 then
      if undo then
        undo[#undo + 1] = { key, values[key], lifetimes[key] }
      end
      values[key], lifetimes[key] = new, ms
    end
  end
  if fitting == 0 and undo then
    for index = #undo, 1, -1 do
      local key = undo[index][1]
      values[key], lifetimes[key] = undo[index][2], undo[index][3]
    end
  end
  reply[count_at], replies, at = fitting, count_at + steps, at + 2 + 2 * steps
end

-- `MGET` gives nothing for a key of another type too. `NX` leaves that as it is, and the reply ends
-- with the numbers of such keys.
for key = 1, #KEYS do
  local value, ms = values[key], lifetimes[key]
  if value then
    local mode = stored[key] and 'XX' or 'NX'
    local is_set
    if ms then
      is_set = redis.call('SET', KEYS[key], value, mode, 'PX', string.format('%d', ms))
    else
      is_set = redis.call('SET', KEYS[key], value, mode)
    end
    if not is_set then
      reply[#reply + 1] = key
    end
  end
end
return reply
