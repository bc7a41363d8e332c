-- A script of its own. Pods of an earlier format go on adding to their table during an upgrade.
-- This gives each key that they have changed, once in the fleet: as it is, and as it was last given.
-- The first key always comes first. It answers nothing once there is no copy to compare with.

local totals, changes, copy = KEYS[1], KEYS[2], KEYS[3]
local first_key, most, quiet_s = ARGV[1], ARGV[2], tonumber(ARGV[3])

local cursor = redis.call("HGET", copy, "cursor")
if not cursor then return nil end
local changed = redis.call("ZRANGE", changes, "(" .. cursor, "+inf", "BYSCORE", "LIMIT", 0, most)
if #changed == 0 then
  if cursor / 1e6 < redis.call("TIME")[1] - quiet_s then redis.call("UNLINK", copy) end
  return {}
end

redis.call("HSET", copy, "cursor", redis.call("ZSCORE", changes, changed[#changed]))
table.insert(changed, 1, first_key)
local answer = {}
for i, key in ipairs(changed) do
  local value = redis.call("HGET", totals, key) or ""
  answer[i] = { value, redis.call("HGET", copy, key) or "" }
  redis.call("HSET", copy, key, value)
end
return answer
