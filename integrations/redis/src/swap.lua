-- Replaces each key's value if it is the one expected, and the writer's time agrees with this
-- server's. It knows nothing of rate limits. A value starts with its checksum, and then a hold: the
-- time until which it is kept for writers that insist, so that a distant one gets its turn.
--
-- Returns the time, and for each key nothing if all was as expected. Otherwise that is whether a
-- hold stood in the way, and the value. Times are in Unix microseconds.

local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local max_lag = tonumber(ARGV[1])

local function swap(key, expected, flags, at, value, lifetime)
  local header = redis.pcall('GETRANGE', key, '0', '15')
  if type(header) == 'table' then
    -- One key of another type must not fail the rest.
    return header.err:find('WRONGTYPE') and { 0, header.err } or error(header)
  end
  local insists, writes = flags:find('i'), value ~= ''
  local lag = at == '' and 0 or now - at

  local is_expected = header:sub(1, 8) == expected or (header == '' and flags:find('a'))
  local is_held = writes and not insists and #header == 16 and struct.unpack('>d', header, 9) > now
  if is_expected and lag >= 0 and lag <= max_lag and not is_held then
    if writes and lifetime ~= '' then
      redis.call('SET', key, value, 'PX', lifetime)
    elseif writes then
      redis.call('SET', key, value)
    end
    return false
  end

  if insists and #header == 16 then
    redis.call('SETRANGE', key, '8', struct.pack('>d', now + max_lag / 4))
  end
  return { is_held and 1 or 0, redis.call('GET', key) }
end

local refusals = {}
for index, key in ipairs(KEYS) do
  refusals[index] = swap(key, unpack(ARGV, 5 * index - 3, 5 * index + 1))
end
return { now, refusals }
