-- Adds a pod's post to a log, and reads what was posted after its cursor, its own posts too.
-- A log is a sorted set of posts by turn, so every pod reads them in one order.

local PAGE_BYTES, POSTS_AT_ONCE, LEAST_LOG_BYTES = 512 * 1024, 16, 1024 * 1024

local function exchange_log(terms)
  local log, post = next_key("zset"), next_argument()
  local bytes_field = "bytes:" .. terms.name
  if is_just_founded then redis.call("DEL", log) end -- its turns would mean nothing
  if is_new and not gap and post ~= "" then -- after a gap, the lost claims must come first
    local held = redis.call("EXISTS", log) * read_number(bytes_field)
    local most = math.min(terms.most_bytes, is_full and math.max(held, LEAST_LOG_BYTES) or math.huge)
    held = held + #post * redis.call("ZADD", log, turn, post)
    while held > most do
      local oldest = redis.call("ZPOPMIN", log)[1]
      held = oldest and held - #oldest or 0
    end
    write_number(bytes_field, held)
  end

  local cursor = terms.cursor and math.min(terms.cursor, last_turn) or turn
  local posts, bytes = {}, 0
  while bytes < PAGE_BYTES do
    local after = string.format("(%.0f", cursor)
    local page = redis.call("ZRANGE", log, after, "+inf", "BYSCORE", "LIMIT", 0, POSTS_AT_ONCE, "WITHSCORES")
    if #page == 0 then return { posts, turn, 0 } end
    for at = 1, #page, 2 do
      posts[#posts + 1], bytes, cursor = page[at], bytes + #page[at], tonumber(page[at + 1])
    end
  end
  return { posts, cursor, 1 }
end
