-- GCRA on the server's clock. The key holds the time at which its burst is whole again.
-- Returns whether the request is allowed, the permits left, and the wait. Times are microseconds.

local interval, burst = tonumber(ARGV[1]), tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]

local whole_at = math.max(tonumber(redis.call('GET', KEYS[1])) or now, now) + interval
local slack = interval * burst - (whole_at - now)
if slack < 0 then
  return { 0, 0, -slack }
end

redis.call('SET', KEYS[1], whole_at, 'PX', math.ceil((whole_at - now) / 1000))
return { 1, math.floor(slack / interval), 0 }
