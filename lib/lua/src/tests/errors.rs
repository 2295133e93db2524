use serde_json::json;

use super::{HOST, error, results};
use crate::Script;

#[test]
fn a_source_that_does_not_compile_is_refused() {
    let refusal = |source: &str| {
        let script = Script { source, module: &HOST };
        script.defines("F").unwrap_err().to_string()
    };
    assert_eq!(refusal("x = 1\nx = = 2"), "line 2: unexpected symbol near '='");
    assert_eq!(refusal("\x1bLuaR"), "attempt to load a binary chunk (mode is 't')");
    assert_eq!(refusal(&" ".repeat(200_000)), "the script is longer than 64 KiB");
    assert!(refusal(&format!("x = {}", "(".repeat(1000))).contains("too many C levels"));
}

#[test]
fn a_script_must_define_the_function() {
    let script = Script { source: "function F() error('ran') end G = 1", module: &HOST };
    assert_eq!(script.defines("F"), Ok(()));
    assert_eq!(script.defines("G").unwrap_err().message, "the script defines no function G");
    assert_eq!(script.call("H", &[]).unwrap_err().message, "the script defines no function H");

    let script = Script { source: "function F() end\nerror('at the top')", module: &HOST };
    assert_eq!(script.defines("F").unwrap_err().to_string(), "line 2: at the top");
}

#[test]
fn an_error_has_its_line_and_a_plain_message() {
    for (statement, message) in [
        ("return a.spec", "attempt to index local 'a' (a nil value)"),
        ("error('x')", "x"),
        ("error('x', 0)", "x"),
        ("error(7, 0)", "7"),
        ("error({})", "the script raised a table as an error"),
        ("error()", "the script raised an error with no message"),
        (r"error('two\nlines\255')", "two lines\u{fffd}"),
        ("error(tostring({}) .. ('%s'):format(print))", "table: 1function: 2"),
        ("assert(false, 'no')", "no"),
        ("return host.fail()", "host.fail: it cannot be done"),
        ("for _ in pairs(a) do end", "bad argument #1 to 'pairs' (table expected, got nil)"),
        ("table.insert(a, 1)", "bad argument #1 to 'insert' (table expected, got nil)"),
        ("return string.match(a, 'x')", "bad argument #1 to 'match' (string expected, got nil)"),
        ("return ('%d'):format(a)", "bad argument #2 to 'format' (number expected, got nil)"),
        ("return ('x'):find('[')", "malformed pattern (missing ']')"),
        ("table.sort({1, 'x'})", "attempt to compare string with number"),
        ("return table.getn(a)", "bad argument #1 to 'getn' (table expected, got nil)"),
        ("return table.concat(a)", "bad argument #1 to 'concat' (table expected, got nil)"),
        ("string.gsub('x', 'x', function() error({}) end)", "the replacement function failed"),
        ("require('io')", "module 'io' not found"),
    ] {
        assert_eq!(error(&format!("\n\n{statement}")), format!("line 3: {message}"));
    }
}

#[test]
fn an_error_that_is_raised_again_keeps_its_first_line() {
    let body = "local _, raised = pcall(function() error('x') end)\nerror(raised)";
    assert_eq!(error(body), "line 1: x");
}

#[test]
fn a_message_is_bounded() {
    assert_eq!(error("error(('é'):rep(9999))"), format!("line 1: {}...", "é".repeat(148)));
}

#[test]
fn ordinary_errors_can_be_caught() {
    assert_eq!(results("return pcall(host.list, 1, nil)", &[]), json!([true, [1, null]]));
    assert_eq!(results("return pcall(error, {1})", &[]), json!([false, [1]]));
    let failed = json!([false, "host.fail: it cannot be done"]);
    assert_eq!(results("return pcall(host.fail)", &[]), failed);
    let body = "return xpcall(function() error('x', 0) end, string.upper)";
    assert_eq!(results(body, &[]), json!([false, "X"]));
}
