-- The same durable work as append.sql. KEYS: claims, heads, events, audit. The events' bodies are the last of ARGV.
local claims, heads, events, audit = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local conversation, key, expected = ARGV[1], ARGV[2], ARGV[3]

local fingerprint = redis.sha1hex(#ARGV == 4 and ARGV[4] or table.concat(ARGV, ',', 4))
local first = redis.call('HGET', claims, key)
if first then
  if first:sub(1, 40) ~= fingerprint then return redis.error_reply('another payload') end
  return tonumber(first:sub(41))
end
if expected ~= '' and expected ~= (redis.call('HGET', heads, conversation) or '0') then
  return redis.error_reply('stale version')
end
local seq = redis.call('HINCRBY', heads, conversation, #ARGV - 3)
for index = 4, #ARGV do
  redis.call('XADD', events, (seq - #ARGV + index) .. '-0', 'body', ARGV[index])
end
redis.call('HSET', claims, key, fingerprint .. seq)
redis.call('XADD', audit, '*', 'action', 'append', 'resource', events, 'outcome', 'allow')
return seq
