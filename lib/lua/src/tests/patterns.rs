//! The library's matcher must answer as Lua's own does.

use mlua::Lua;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;

use super::seeded;
use crate::budget::{Budget, Limits};
use crate::library;

const ALL_ANSWERS: &str = "return function(text, pattern, from)
    local answers = {}
    local function note(ok, ...)
        local values = table.pack(...)
        for i = 1, values.n do values[i] = type(values[i]) .. ' ' .. tostring(values[i]) end
        answers[#answers + 1] = ok and table.concat(values, ',') or 'error'
    end
    note(pcall(string.find, text, pattern, from))
    note(pcall(string.find, text, pattern, from, true))
    note(pcall(string.match, text, pattern, from))
    -- The rest are built on find, which takes a lone ')' as text.
    if pattern:find(')', 1, true) and not pattern:find('(', 1, true) then return answers end
    note(pcall(string.gsub, text, pattern, function(...) return table.concat({...}, '|') end))
    note(pcall(function() for x, y in text:gmatch(pattern) do note(true, x, y) end end))
    -- Lua's own overlooks an unfinished capture that the replacement does not use.
    if select(2, pcall(string.match, text, pattern)) == 'unfinished capture' then return answers end
    note(pcall(string.gsub, text, pattern, '<%0%1%%>'))
    note(pcall(string.gsub, text, pattern, {a = 1, b = false}, 2))
    return answers
end";

fn joined(pieces: &'static str, most: usize) -> impl Strategy<Value = String> {
    let piece = select(pieces.split('~').collect::<Vec<_>>());
    prop::collection::vec(piece, 0..=most).prop_map(|pieces| pieces.concat())
}

/// Runs a chunk with Lua's own library, and with the one that scripts get.
fn both(source: &str) -> [(mlua::Function, Lua); 2] {
    let ours = Lua::new();
    let limits = Limits {
        steps: usize::MAX,
        cpu_time: std::time::Duration::from_secs(3600),
        ..Limits::DEFAULT
    };
    library::install(&ours, &Budget::new(limits), "host", ours.create_table().unwrap()).unwrap();
    [Lua::new(), ours].map(|lua| (lua.load(source).call(()).unwrap(), lua))
}

#[test]
fn patterns_match_as_in_lua() {
    let [(own, _own_state), (ours, _our_state)] = both(ALL_ANSWERS);
    let texts = joined("a~a~a~b~b~1~(~)~ ~-~]~^~%~\0", 8);
    let patterns = joined(
        "a~a~b~.~.~*~+~-~?~^~$~(~)~()~(a*)~(.)~(.-)~[~]~%~%a~%D~%s~%z~%1~%2~%0~%b()~%baa~%b~%f[a]~\
         %f[^%w]~%f~[ab]~[^a]~[a-b]~[%d-]~[]]~[^]a]~[a-%]]~%-",
        5,
    );
    let outcome = TestRunner::new(seeded(5000)).run(&(texts, patterns, -4..6), |case| {
        let expected: Vec<String> = own.call(case.clone()).unwrap();
        prop_assert_eq!(ours.call::<Vec<String>>(case).unwrap(), expected);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn each_class_has_the_bytes_that_it_has_in_lua() {
    let source = "return function(letter)
        local members = {}
        for byte = 0, 255 do
            if string.char(byte):find('%' .. letter) then members[#members + 1] = byte end
        end
        return members
    end";
    let [(own, _own_state), (ours, _our_state)] = both(source);
    for letter in "acdglpsuwxzACDGLPSUWXZqQ.".chars() {
        let expected: Vec<u32> = own.call(letter).unwrap();
        assert_eq!(ours.call::<Vec<u32>>(letter).unwrap(), expected, "%{letter}");
    }
}
