-- Replaces a value if it is the one expected, and the writer's time agrees with this server's.
-- It knows nothing of rate limits. A value starts with its checksum, and then a hold: the time
-- until which it is kept for writers that insist, so that a distant one gets its turn.
--
-- Returns the time if all is as expected. Otherwise returns the time, whether a hold stood
-- in the way, and the value. Times are in Unix microseconds.

local expected, flags, at, max_lag, value, lifetime = unpack(ARGV)
local key = KEYS[1]

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local header = redis.call('GETRANGE', key, 0, 15)
local insists = flags:find('i')

local is_expected = header:sub(1, 8) == expected or (header == '' and flags:find('a'))
local is_timely = at == '' or (now - at >= 0 and now - at <= tonumber(max_lag))
local is_held = value and not insists and #header == 16 and struct.unpack('>d', header, 9) > now

if is_expected and is_timely and not is_held then
  if lifetime then
    redis.call('SET', key, value, 'PX', lifetime)
  elseif value then
    redis.call('SET', key, value)
  end
  return now
end

if insists and #header == 16 then
  redis.call('SETRANGE', key, 8, struct.pack('>d', now + max_lag / 4))
end
return { now, is_held and 1 or 0, redis.call('GET', key) }
