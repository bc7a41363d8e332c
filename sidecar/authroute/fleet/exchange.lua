-- One pod's exchange: apply its batch once, and return totals. See docs/fleet.md.
--
-- A row is a key, a cell (0 for the node itself), a time, and the sums. A hash maps each key to its
-- rows, node first. A sorted set orders the keys by their last change.
--
-- For each table the script takes seeds, then adds the batch, then reads the keys that changed after
-- the pod's cursor. It answers with every key that it touched or read. Last come the commands.
--
-- What always holds:
-- * Redis runs a script alone, so no pod sees half of a batch.
-- * A batch with its writer's last sequence number is answered again, and not added again.
-- * A seed replaces a lighter total, and is never added, so many pods may send the same one.
-- * Sums fade as in arrays/fading_sums.py, by Redis's clock unless the pod gives an event time.
-- * A value of the wrong type or shape is deleted and counted, and pods then seed it again.

local PREFIX, HEAD, WRITER_TTL_S = "authroute:1:", 24, 7 * 86400
local writer, sequence, seen_commands, edits = ARGV[1], tonumber(ARGV[2]), ARGV[4], ARGV[5]
local clock = redis.call("TIME")
local stamp = clock[1] * 1e6 + clock[2]
local now = tonumber(ARGV[3]) or stamp / 1e6 -- one clock for all, so pods' skew does not matter
local malformed = 0

local function own(name, kind)
  local key = PREFIX .. name
  local found = redis.call("TYPE", key).ok
  if found ~= kind and found ~= "none" then
    redis.call("DEL", key)
    malformed = malformed + 1
  end
  return key
end

-- Marked first: if the script fails halfway, a part is lost, and none is counted twice.
local writer_key = own("writer:" .. writer, "string")
local is_new = redis.call("GET", writer_key) ~= ARGV[2]
redis.call("SET", writer_key, ARGV[2], "EX", WRITER_TTL_S)

local function exchange_table(name, fade_text, cursor, newest, budget, max_keys, additions, seeds)
  local totals, changes = own("sums:" .. name, "hash"), own("changes:" .. name, "zset")
  local fade, grain_s, longest_step_s = unpack(cjson.decode(fade_text))
  local layout, size = "<" .. string.rep("d", #fade + 1), HEAD + 8 * #fade
  local nodes, order, is_changed = {}, {}, {}

  -- Pods check the numbers that they download, so only what is about to be added to is unpacked.
  local function is_sound(key, value, will_change)
    if #value == 0 or #value % size ~= 0 then return false end
    for at = 1, #value, size do
      if value:sub(at, at + 7) ~= key then return false end
      for _, number in ipairs(will_change and { struct.unpack(layout, value, at + 16) } or {}) do
        if not (number < 1e30 and number > -1e30) then return false end
      end
    end
    return true
  end

  local function load(key, will_change)
    if not nodes[key] then
      local value = redis.call("HGET", totals, key)
      if value and not is_sound(key, value, will_change) then
        redis.call("HDEL", totals, key)
        value, malformed = nil, malformed + 1
      end
      nodes[key], order[#order + 1] = value or "", key
    end
    return nodes[key]
  end

  local function faded(value, at)
    local row = { struct.unpack(layout, value, at + 16) }
    local elapsed = math.min(now - row[1], longest_step_s)
    if not (elapsed >= 0 and elapsed < grain_s) then
      local damping
      for i = 1, #fade do
        local per_s, is_damped = fade[i][1], fade[i][2]
        local factor = math.exp(-per_s * math.max(elapsed, 0))
        if is_damped and not damping then
          damping = 1 / (1 + math.max(row[i + 1], 0) * (1 - factor))
        end
        row[i + 1] = row[i + 1] * factor * (damping or 1)
      end
      row[1] = now
    end
    return row
  end

  local function merged(value, source, from)
    local address, at = source:sub(from, from + 15), 1
    while at <= #value and value:sub(at, at + 15) ~= address do at = at + size end
    local row = { struct.unpack(layout, source, from + 16) }
    row[1] = now
    if at <= #value then
      local held = faded(value, at)
      row[1] = held[1]
      for i = 2, #fade + 1 do row[i] = row[i] + held[i] end
    end
    local packed = address .. struct.pack(layout, unpack(row, 1, #fade + 1))
    return value:sub(1, at - 1) .. packed .. value:sub(at + size)
  end

  local held_before = redis.call("HLEN", totals)
  -- A seed is a pod's whole knowledge of a key. It replaces less, and is never added.
  local takes_seed = false
  for at = 1, #seeds, size do
    local key = seeds:sub(at, at + 7)
    if seeds:sub(at + 8, at + 15) == ("\0"):rep(8) then
      local value = load(key, true)
      takes_seed = value == "" or faded(value, 1)[2] < struct.unpack("<d", seeds, at + HEAD)
      if takes_seed then nodes[key], is_changed[key] = "", true end
    end
    if takes_seed then nodes[key] = merged(nodes[key], seeds, at) end
  end
  for at = 1, #additions, size do
    local key = additions:sub(at, at + 7)
    local value = load(key, true)
    if is_new then
      if value == "" then value = key .. ("\0"):rep(size - 8) end
      nodes[key], is_changed[key] = merged(value, additions, at), true
    end
  end

  -- What others changed: onward from the cursor, and the very latest for a pod far behind.
  local feed = redis.call("ZRANGE", changes, "(" .. cursor, "+inf", "BYSCORE", "LIMIT", 0, budget)
  local is_behind = #feed == tonumber(budget)
  for _, key in ipairs(feed) do load(key) end
  if is_behind then
    cursor = redis.call("ZSCORE", changes, feed[#feed])
    for _, key in ipairs(redis.call("ZRANGE", changes, -newest, -1)) do load(key) end
  end

  local latest = redis.call("ZRANGE", changes, -1, -1, "WITHSCORES")[2]
  local version, answer = math.max(tonumber(latest) or 0, stamp), {}
  for i, key in ipairs(order) do
    answer[i] = nodes[key]
    if is_changed[key] then
      version = version + 1
      redis.call("HSET", totals, key, nodes[key])
      redis.call("ZADD", changes, string.format("%.0f", version), key)
    end
  end
  for _ = 1, math.min(redis.call("ZCARD", changes) - max_keys, 10000) do
    redis.call("HDEL", totals, redis.call("ZPOPMIN", changes)[1])
  end
  cursor = is_behind and cursor or string.format("%.0f", version)
  return { table.concat(answer), tostring(cursor), is_behind and 1 or 0, held_before }
end

local tables = {}
for at = 6, #ARGV, 8 do
  tables[#tables + 1] = exchange_table(unpack(ARGV, at, at + 7))
end

local commands, version_key = own("commands", "hash"), own("commands-version", "string")
for _, edit in ipairs(cjson.decode(edits)) do
  if edit[2] == "" then
    redis.call("HDEL", commands, edit[1])
  else
    redis.call("HSET", commands, edit[1], edit[2])
  end
end
if edits ~= "[]" or redis.call("EXISTS", version_key) == 0 then
  redis.call("SET", version_key, writer .. ":" .. sequence .. ":" .. string.format("%.0f", stamp))
end
local version = redis.sha1hex(redis.call("GET", version_key) .. redis.call("HLEN", commands))
local listed = version ~= seen_commands and redis.call("HGETALL", commands) or {}
return { string.format("%.6f", now), malformed, version, listed, tables }
