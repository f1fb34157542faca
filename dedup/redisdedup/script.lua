-- This script makes one step on one key, so it also runs on a cluster.
--
-- The key is a hash that expires with the last of its entries. It has an entry for each group, and the empty name
-- stands for all groups. An entry is "claim" or "mark", its expiry in the server's Unix milliseconds, and the token of
-- the call that made it. The token makes it harmless that a client repeats a step whose answer it has missed.
local key, step, group, token, lifetime = KEYS[1], ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local expiries = {} -- of all entries, by group
local marks = {} -- the groups of the marks that concern the caller
local own -- the kind of the caller's entry
local busy = false -- whether another call's claim concerns the caller
local fields = redis.call('HGETALL', key)
for i = 1, #fields, 2 do
  local name = fields[i]
  local kind, expiry, owner = string.match(fields[i + 1], '^(%a+) (%d+) (%w+)$')
  if not kind then
    return redis.error_reply('ERR the key holds something other than claims and marks')
  end
  expiries[name] = tonumber(expiry)
  if expiries[name] > now and (name == group or name == '' or group == '') then
    if owner == token then
      own = kind
    elseif kind == 'mark' then
      table.insert(marks, name)
    else
      busy = true
    end
  end
end

local function put(kind)
  expiries[group] = now + lifetime
  redis.call('HSET', key, group, string.format('%s %.0f %s', kind, expiries[group], token))
end

-- tidy follows each change. It removes the entries that have expired, and gives the key the expiry of the others.
local function tidy()
  local last = now
  for name, expiry in pairs(expiries) do
    if expiry <= now then
      redis.call('HDEL', key, name)
    end
    last = math.max(last, expiry)
  end
  redis.call('PEXPIREAT', key, string.format('%.0f', last))
end

if step == 'seen' then
  return #marks > 0 and 'marked' or 'ok'
elseif step == 'claim' then
  if #marks > 0 then
    return 'marked'
  elseif busy then
    return 'busy'
  end
  put('claim')
elseif step == 'forget' then
  if busy then
    return 'busy'
  end
  for _, name in ipairs(marks) do
    expiries[name] = now
  end
elseif step == 'mark' then
  if own then
    put('mark')
  elseif busy or #marks > 0 then
    return 'lost'
  else
    -- The effect has succeeded all the same. The mark is nobody's, so that a repeat of this step gets the same answer.
    token = 'nobody'
    put('mark')
    tidy()
    return 'lost'
  end
elseif own ~= 'claim' then
  return 'lost'
elseif step == 'renew' then
  put('claim')
elseif step == 'release' then
  expiries[group] = now
end
tidy()
return 'ok'
