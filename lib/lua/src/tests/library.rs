use serde_json::{Value, json};

use super::{HOST, results};
use crate::Script;

#[track_caller]
fn returns(body: &str, expected: Value) {
    assert_eq!(results(body, &[]), expected, "{body}");
}

#[test]
fn scripts_get_these_names_and_no_others() {
    let names = |table| {
        let body = format!(
            "local names = {{}} for name in pairs({table}) do names[#names + 1] = name end
            return table.concat(names, ' ')"
        );
        results(&body, &[])[0].clone()
    };
    assert_eq!(
        names("_G"),
        "F _G _VERSION assert error host ipairs math next os pairs pcall print require select \
         string table tonumber tostring type unpack xpcall"
    );
    assert_eq!(names("os"), "date time");
    assert_eq!(names("table"), "concat getn insert maxn pack remove sort unpack");
    assert_eq!(
        names("string"),
        "byte char find format gfind gmatch gsub len lower match rep reverse sub upper"
    );
    returns("return require('host') == host, require('os') == os", json!([true, true]));
}

#[test]
fn what_gopher_lua_accepts_runs() {
    returns("for i = 1, 2 do if i == 1 then goto on end do return i end ::on:: end", json!([2]));
    returns("return unpack({1, 2})", json!([1, 2]));
    returns("return table.getn({1, 2}), table.maxn({[7] = 1, x = 1})", json!([2, 7]));
    returns("return math.mod(7, 4), math.log10(1000), math.pow(2, 3)", json!([3, 3, 8]));
    returns("return tostring(2^53), tostring(0.5)", json!(["9007199254740992", "0.5"]));
    returns("return ('%v %%v %d %s'):format(true, 2.5, nil)", json!(["true %v 2 nil"]));
    returns("return table.remove({}, 3), table.remove({1}, 0)", json!([null, null]));
}

#[test]
fn an_unknown_escape_is_its_letter_but_only_in_a_quoted_string() {
    let body = r#"-- it's
        return "\.\\.\"\65", --[=[ " ]] ]=] '\-"', [[\.']], [=[]]\.]=]"#;
    returns(body, json!([".\\.\"A", "-\"", "\\.'", "]]\\."]));
}

#[test]
fn lists_are_edited_and_sorted() {
    let body = "local t = {} table.insert(t, 'b') table.insert(t, 1, 'c') table.insert(t, 2, 'a')
        table.insert(t, 'd') local before = table.concat(t)
        local first, last = table.remove(t, 1), table.remove(t)
        table.sort(t, function(x, y) return x > y end) local down = table.concat(t) table.sort(t)
        return before, first, last, down, t";
    returns(body, json!(["cabd", "c", "d", "ba", ["a", "b"]]));
}

#[test]
fn the_library_works_when_its_globals_are_overwritten() {
    let body = "error, type, select, unpack = '' local t = {} table.insert(t, 1)
        for _ in pairs(t) do return ('%d'):format(#t), pcall(pairs) end";
    returns(body, json!(["1", false, "bad argument #1 to 'pairs' (table expected, got nil)"]));
}

#[test]
fn keys_come_in_order_even_while_they_are_removed() {
    for iterator in ["pairs(t)", "next, t"] {
        let body = format!(
            "local t, seen = {{d = 1, b = 1, a = 1, c = 1, [10] = 1, [9] = 1, [true] = false}}, {{}}
            for key in {iterator} do
                seen[#seen + 1], t[key], t.c = key, nil, nil
                next(t)
            end
            return seen, next(t)"
        );
        returns(&body, json!([[9, 10, "a", "b", "d", true], null]));
    }
}

#[test]
fn a_long_walk_with_next_is_within_the_budget() {
    let body = "local t, sum = {}, 0 for i = 1, 5000 do t['k' .. i] = {1} end
        for _, item in next, t do sum = sum + next(item) end return sum";
    returns(body, json!([5000]));
}

#[test]
fn nothing_is_left_from_an_earlier_call() {
    let source = "function F()
        calls, string.calls = (calls or 0) + 1, (string.calls or 0) + 1
        return calls, string.calls, math.random(1000000), math.random(1000000), math.random(5, 5)
    end";
    let script = Script { source, module: &HOST };
    let first = script.call("F", &[]).unwrap();
    assert_eq!([&first[0], &first[1], &first[4]], [1, 1, 5]);
    assert_ne!(first[2], first[3]);
    assert_eq!(script.call("F", &[]).unwrap(), first);
}

#[test]
fn time_is_in_utc() {
    returns("return os.date('%Y-%m-%d %H:%M %z', 951827400)", json!(["2000-02-29 12:30 +0000"]));
    returns("return os.time({year = '1999', month = 14, day = 29, min = 30})", json!([951827400]));
    returns("return os.time() > 1.7e9", json!([true]));
    let body = "for seconds = 0, 5e9, 9999991 do
        if os.time(os.date('!*t', seconds)) ~= seconds then return seconds end end";
    returns(body, json!([]));
}
