-- Turns Lua 5.2's library into the one that scripts get: that of 5.1, with no I/O, with the same
-- answers in every call, and with no function that can run for long without being counted.
--
-- Scripts overwrite globals, even `error`. So the functions here use only locals.

local host, module_name, module = ...

local error, select, tonumber, type = error, select, tonumber, type
local floor, min = math.floor, math.min
local concat, pack, unpack = table.concat, table.pack, table.unpack
local sub = string.sub
local find, keeping_caller, sorted_keys = host.find, host.keeping_caller, host.sorted_keys
local spend = host.spend

-- Lua's own matcher. It is given only fixed patterns that take linear time.
local own_gsub = string.gsub
local function linear_gsub(text, pattern, replacement)
  spend(#text)
  return (own_gsub(text, pattern, replacement))
end

local function expect(kind, value, position, name)
  if kind == "string" and type(value) == "number" then return value .. "" end
  if kind == "number" and type(value) == "string" then value = tonumber(value) or value end
  if type(value) == kind then return value end
  error("bad argument #" .. position .. " to '" .. name .. "' (" .. kind .. " expected, got "
    .. type(value) .. ")", 0)
end

-- Errors. A limit cannot be caught.

local guarded_pcall

do
  local pcall, caught = pcall, host.caught

  local function settle(ok, ...)
    if ok then return true, ... end
    local may_go_on, raised = caught((...))
    if not may_go_on then error("stopped", 0) end
    return false, raised
  end

  function guarded_pcall(...) return settle(pcall(...)) end

  local function handle(handler, ok, ...)
    if ok then return true, ... end
    local _, handled = guarded_pcall(handler, ...)
    return false, handled
  end

  _G.pcall = guarded_pcall

  -- Lua's own would call the handler from inside the hook that counts steps, where none are counted.
  function xpcall(body, handler, ...) return handle(handler, guarded_pcall(body, ...)) end
end

-- Iteration, in the order of the keys.

do
  -- Returns the key after `keys[keys.done]` that still has a value, and that value.
  local function advance(t, keys)
    for index = keys.done + 1, #keys do
      local key = keys[index]
      if t[key] ~= nil then
        keys.done = index
        return key, t[key]
      end
    end
    return nil
  end

  -- `next` is told only the last key. This saves it from sorting again at each step.
  local walks = setmetatable({}, { __mode = "kv" })

  function next(t, key)
    local keys = walks[expect("table", t, 1, "next")]
    if key == nil or not keys or keys[keys.done] ~= key then
      keys = sorted_keys(t, key)
      keys.done = 0
      walks[t] = keys
    end
    return advance(t, keys)
  end

  function pairs(t)
    local keys = sorted_keys(expect("table", t, 1, "pairs"))
    keys.done = 0
    return function(_, key)
      if key == nil then keys.done = 0 end
      return advance(t, keys)
    end, t, nil
  end
end

-- Text. A table or a function is shown with a serial number in place of its address.

do
  local tostring, format, rep = tostring, string.format, string.rep
  local serials, last_serial = setmetatable({}, { __mode = "k" }), 0

  local function without_address(value)
    local kind = type(value)
    if kind ~= "table" and kind ~= "function" then return value end
    if not serials[value] then
      last_serial = last_serial + 1
      serials[value] = last_serial
    end
    return kind .. ": " .. serials[value]
  end

  function _G.tostring(value)
    -- gopher-lua writes every digit of a whole number, where Lua stops at 14.
    if type(value) == "number" and value % 1 == 0 and -2 ^ 63 < value and value < 2 ^ 63 then
      return format("%d", value)
    end
    return tostring(without_address(value))
  end

  -- gopher-lua formats with Go, which has %v.
  local go_verbs = { ["%v"] = "%s" }

  string.format = keeping_caller(function(template, ...)
    template = linear_gsub(expect("string", template, 1, "format"), "%%.", go_verbs)
    local values = pack(...)
    for index = 1, values.n do values[index] = without_address(values[index]) end
    return (format(template, unpack(values, 1, values.n)))
  end)

  string.rep = keeping_caller(function(text, count, separator)
    count = expect("number", count, 2, "rep")
    if not (count >= 1) then return "" end
    spend(count)
    return (rep(text, count, separator))
  end)
end

-- Patterns.

string.find, string.match = find, host.match

function string.gmatch(text, pattern)
  text, pattern = expect("string", text, 1, "gmatch"), expect("string", pattern, 2, "gmatch")
  if sub(pattern, 1, 1) == "^" then pattern = "%" .. pattern end
  local from = 1
  local function step(first, last, ...)
    if not first then return nil end
    from = (last < first and first or last) + 1
    if ... then return ... end
    return sub(text, first, last)
  end
  return function() return step(find(text, pattern, from)) end
end

local function replacement_for(replacement, whole, captures)
  if type(replacement) == "table" then return replacement[captures[1]] end
  if type(replacement) == "function" then
    local ok, result = guarded_pcall(replacement, unpack(captures))
    if ok then return result end
    -- Only text passes through `keeping_caller`, which would show a table by its address.
    error(type(result) == "string" and result or "the replacement function failed", 0)
  end
  return (linear_gsub(replacement, "%%(.?)", function(code)
    if code == "%" then return "%" end
    if code == "0" then return whole end
    return captures[tonumber(code)] or error("invalid use of '%' in replacement string", 0)
  end))
end

string.gsub = keeping_caller(function(text, pattern, replacement, limit)
  text, pattern = expect("string", text, 1, "gsub"), expect("string", pattern, 2, "gsub")
  if type(replacement) ~= "table" and type(replacement) ~= "function" then
    replacement = expect("string", replacement, 3, "gsub")
  end
  limit = limit == nil and #text + 1 or floor(expect("number", limit, 4, "gsub"))
  if sub(pattern, 1, 1) == "^" then limit = min(limit, 1) end

  local parts, count, from, copied = {}, 0, 1, 0
  while count < limit do
    local found = { find(text, pattern, from) }
    local first, last = found[1], found[2]
    if not first then break end
    local whole = sub(text, first, last)
    local captures = found[3] and { unpack(found, 3) } or { whole }
    local new = replacement_for(replacement, whole, captures) or whole
    if type(new) ~= "string" and type(new) ~= "number" then
      error("invalid replacement value (a " .. type(new) .. ")", 0)
    end
    parts[2 * count + 1], parts[2 * count + 2] = sub(text, copied + 1, first - 1), new
    count, copied, from = count + 1, last, (last < first and first or last) + 1
  end
  return concat(parts) .. sub(text, copied + 1), count
end)

-- Lists. Lua's own functions move and compare without being counted, and a table with thirty
-- entries can have a length of a billion. As in 5.1, a position may be outside the list.

function table.insert(t, ...)
  local length, count = #expect("table", t, 1, "insert"), select("#", ...)
  if count == 1 then
    t[length + 1] = ...
    return
  end
  if count ~= 2 then error("wrong number of arguments to 'insert'", 0) end
  local position, value = ...
  position = floor(expect("number", position, 2, "insert"))
  for index = length, position, -1 do t[index + 1] = t[index] end
  t[position] = value
end

function table.remove(t, position)
  local length = #expect("table", t, 1, "remove")
  position = position == nil and length or floor(expect("number", position, 2, "remove"))
  if position < 1 or position > length then return nil end
  local removed = t[position]
  for index = position, length - 1 do t[index] = t[index + 1] end
  t[length] = nil
  return removed
end

function table.concat(t, separator, first, last)
  local text = concat(t, separator, first, last)
  spend(#text / 4)
  return text
end

do
  local sort = table.sort

  function table.sort(t, before)
    if before == nil then
      sort(t, function(left, right) return left < right end)
    else
      expect("function", before, 2, "sort")
      sort(t, function(left, right) return before(left, right) end)
    end
  end
end

-- Random numbers. C's generator is shared by the whole process. This one starts anew in each call.

do
  local MODULUS, state = 2147483647, 20240229

  function math.randomseed(seed)
    state = floor(expect("number", seed, 1, "randomseed")) % (MODULUS - 1) + 1
  end

  function math.random(low, high)
    state = state * 48271 % MODULUS
    local fraction = state / MODULUS
    if low == nil then return fraction end
    low = floor(expect("number", low, 1, "random"))
    if high == nil then low, high = 1, low end
    high = floor(expect("number", high, 2, "random"))
    if low > high then error("bad argument to 'random' (interval is empty)", 0) end
    return low + floor(fraction * (high - low + 1))
  end
end

-- Time, always in UTC.

do
  local date, time = os.date, os.time
  os = {}

  function os.date(format, seconds)
    format = expect("string", format or "%c", 1, "date")
    spend(10 * #format)
    return (date(sub(format, 1, 1) == "!" and format or "!" .. format, seconds))
  end

  function os.time(fields)
    if fields == nil then return time() end
    expect("table", fields, 1, "time")
    local function field(name, default)
      local value = tonumber(fields[name]) or default
      return floor(value or error("field '" .. name .. "' missing in date table", 0))
    end
    -- Years are counted from March, so that a leap day is the last of its year.
    local months = field("year") * 12 + field("month") - 3
    local year, month = floor(months / 12), months % 12
    local leap_days = floor(year / 4) - floor(year / 100) + floor(year / 400)
    local days_before_1970 = 719469
    local days = year * 365 + leap_days + floor((153 * month + 2) / 5) + field("day")
    local hours = (days - days_before_1970) * 24 + field("hour", 12)
    return (hours * 60 + field("min", 0)) * 60 + field("sec", 0)
  end
end

-- What 5.1 has and 5.2 lost.

_G.unpack, math.mod, string.gfind, _VERSION = unpack, math.fmod, string.gmatch, "Lua 5.1"

do
  local log = math.log
  function math.log10(number) return (log(number, 10)) end
end

function table.getn(t) return #expect("table", t, 1, "getn") end

function table.maxn(t)
  local keys, largest = sorted_keys(expect("table", t, 1, "maxn")), 0
  for index = 1, #keys do
    if type(keys[index]) == "number" and keys[index] > 0 then largest = keys[index] end
  end
  return largest
end

-- These too are often called as `return f(x)`.

os.date, os.time = keeping_caller(os.date), keeping_caller(os.time)
table.concat, table.remove = keeping_caller(table.concat), keeping_caller(table.remove)
table.getn, table.maxn = keeping_caller(table.getn), keeping_caller(table.maxn)

-- Modules, and what scripts do not get.

do
  local modules = { math = math, os = os, string = string, table = table, [module_name] = module }
  _G[module_name] = module

  function require(name)
    name = expect("string", name, 1, "require")
    return modules[name] or error("module '" .. name .. "' not found", 0)
  end
end

function print() end

collectgarbage, dofile, load, loadfile, string.dump = nil
getmetatable, setmetatable, rawequal, rawget, rawlen, rawset = nil
