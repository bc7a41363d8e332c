-- The files here are one script, in the order that script/__init__.py gives. Redis runs it alone,
-- so no pod sees half of a batch. docs/fleet.md has the whole exchange.
--
-- This part opens the fleet's book: a hash of the few things that hold for the fleet as a whole.

local head = cjson.decode(ARGV[1])
local clock = redis.call("TIME")
local stamp = clock[1] * 1e6 + clock[2]
local now = head.now or stamp / 1e6 -- one clock for all, so pods' skew does not matter
local malformed = 0

-- The keys and arguments are taken in order. A value of the wrong type is deleted and counted.
local keys_taken, arguments_taken = 0, 1

local function next_key(kind)
  keys_taken = keys_taken + 1
  local key = KEYS[keys_taken]
  local found = redis.call("TYPE", key).ok
  if found ~= kind and found ~= "none" then
    redis.call("DEL", key)
    malformed = malformed + 1
  end
  return key
end

local function next_argument()
  arguments_taken = arguments_taken + 1
  return ARGV[arguments_taken]
end

local book = next_key("hash")

local function read_number(field)
  return tonumber(redis.call("HGET", book, field)) or 0
end

local function write_number(field, number)
  redis.call("HSET", book, field, string.format("%.17g", number))
end

local function read_record(text)
  local is_json, record = pcall(cjson.decode, text or "")
  return is_json and type(record) == "table" and record or nil
end

local is_just_founded = read_number("founded") < 1 or read_number("turn") < 1
if is_just_founded then malformed = malformed + redis.call("DEL", book) end
local founded = is_just_founded and math.floor(stamp / 1000) or read_number("founded")
local turn = read_number("turn") + 1 -- numbers every exchange

-- A full Redis refuses a script's first write, unless that deletes. The script then goes on, and
-- lets nothing grow, so that commands and learning do not stop.
local first_write = redis.pcall("HSET", book, "founded", founded)
local is_full = type(first_write) == "table"
if is_full then
  if not first_write.err:find("OOM") then return first_write end
  redis.call("HDEL", book, "")
end
write_number("turn", turn)
