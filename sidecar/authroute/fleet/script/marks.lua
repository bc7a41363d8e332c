-- Applies each batch once, and notices when Redis has gone back to an older copy.
--
-- The book holds a mark for each writer: its last batch. A mark has no TTL, for Redis to evict by.
--
-- What always holds:
-- * A batch with the mark's sequence number is answered again, and not added again.
-- * An earlier one is late, and changes nothing.
-- * One that skips numbers shows a gap: Redis has lost the batches between. Its writer may replay
--   them, unless a seed has been taken since, which might hold them already.
-- * While any writer replays, seeds wait.

local MARK_LASTS_S, MENDING_S = 7 * 86400, 5

local function forget_old_marks()
  local sample = redis.call("HRANDFIELD", book, 20, "WITHVALUES")
  for at = 1, #sample, 2 do
    local old = read_record(sample[at + 1])
    if old and (tonumber(old.seen) or math.huge) < clock[1] - MARK_LASTS_S then
      redis.call("HDEL", book, sample[at])
    end
  end
end

local mark_field = "writer:" .. head.writer
local last = read_record(redis.call("HGET", book, mark_field))
if not (last and tonumber(last.sequence) and tonumber(last.turn)) then
  last = { sequence = 0, turn = 0, now = 0, claims = 0 }
  forget_old_marks()
end
if head.sequence < last.sequence then return redis.error_reply("a late batch was ignored") end

local is_new = head.sequence > last.sequence
local gap = not is_new and last.gap or nil
if head.sequence > last.sequence + 1 then
  local is_held = head.founded == founded and head.oldest <= last.sequence + 1
  local is_seeded = read_number("seeded") > last.turn
  if last.sequence == 0 then is_seeded = read_number("seeded-at") >= head.joined_at end
  gap = {
    after = last.sequence,
    turn = last.turn,
    since = last.now,
    claims = last.claims,
    may_replay = is_held and not is_seeded,
  }
end

local is_replay_overtaken = head.replaying_since and read_number("seeded") > head.replaying_since
if is_new and not is_replay_overtaken and (head.replaying_since or (gap and gap.may_replay)) then
  write_number("mending", now)
end
local is_mending = math.abs(now - read_number("mending")) < MENDING_S
-- A batch that is answered again says what it said before of its seeds.
local were_seeds_refused = is_mending
if not is_new then were_seeds_refused = last.were_seeds_refused end

-- Any later turn that the writer knows of is from a history that Redis has lost.
local last_turn = gap and gap.turn or last.turn

-- Marked first: if the script fails halfway, a part is lost, and none is counted twice.
redis.call("HSET", book, mark_field, cjson.encode({
  sequence = head.sequence,
  turn = turn,
  now = now,
  seen = tonumber(clock[1]),
  claims = gap and gap.claims or head.claims,
  gap = gap,
  were_seeds_refused = were_seeds_refused,
}))
