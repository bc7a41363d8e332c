-- The exchange itself: commands, the pod's report on itself, and then the tables and the logs.

local REPORT_LASTS_S = 600

local function exchange_commands()
  local commands, version_key = next_key("hash"), next_key("string")
  for _, edit in ipairs(head.edits) do
    if edit[2] == "" then
      redis.call("HDEL", commands, edit[1])
    else
      redis.call("HSET", commands, edit[1], edit[2])
    end
  end
  if #head.edits > 0 or redis.call("EXISTS", version_key) == 0 then
    redis.call("SET", version_key, string.format("%s:%d:%.0f", head.writer, head.sequence, stamp))
  end
  local version = redis.sha1hex(redis.call("GET", version_key) .. redis.call("HLEN", commands))
  return version, version ~= head.commands_version and redis.call("HGETALL", commands) or {}
end

-- A report is led by when it came, and by the last turn whose answer its pod has taken in.
local function file_report()
  local pods, report = next_key("hash"), next_argument()
  local other = redis.call("HRANDFIELD", pods, 1, "WITHVALUES")
  if other[1] and (#other[2] < 16 or struct.unpack("<d", other[2]) < clock[1] - REPORT_LASTS_S) then
    redis.call("HDEL", pods, other[1])
  end
  if report == "" then
    redis.call("HDEL", pods, head.pod)
  else
    local heard = math.min(head.heard, last_turn)
    redis.call("HSET", pods, head.pod, struct.pack("<dd", stamp / 1e6, heard) .. report)
  end
  return redis.call("HLEN", pods)
end

local commands_version, commands = exchange_commands()
local pods = file_report()
local tables, logs = {}, {}
for i, terms in ipairs(head.tables) do tables[i] = exchange_sums(terms) end
for i, terms in ipairs(head.logs) do logs[i] = exchange_log(terms) end

local news = cjson.encode({
  now = now,
  turn = turn,
  founded = founded,
  gap = gap,
  pods = pods,
  malformed = malformed,
  is_full = is_full,
  is_mending = is_mending or were_seeds_refused,
  commands_version = commands_version,
})
return { news, commands, tables, logs }
