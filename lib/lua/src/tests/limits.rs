use std::time::Duration;

use serde_json::json;

use super::{HOST, Limits, error, run_within};
use crate::error::{Cause, Failure};
use crate::{Error, Script};

const NEVER: Duration = Duration::from_secs(3600);
const FEW_STEPS: Limits = Limits { steps: 200_000, cpu_time: NEVER, ..Limits::DEFAULT };
const TOO_LONG: &str = "the script ran for too long";

/// The statement on line 2: bare, and in each way that a script could try to survive it.
fn with_escapes(statement: &str) -> impl Iterator<Item = String> {
    [
        "f()",
        "pcall(f)",
        "while true do pcall(pcall, f) end",
        "xpcall(f, function() while true do end end)",
        "xpcall(error, f)",
        "pcall(string.gsub, 'x', 'x', f)",
        "pcall(table.sort, {1, 2}, f)",
    ]
    .into_iter()
    .map(move |call| format!("local function f()\n{statement}\nend {call} return 'survived'"))
}

#[test]
fn nothing_outlasts_the_steps() {
    let powers_of_two: String = (0..=29).map(|power| format!("[2^{power}] = 1,")).collect();
    let sparse = format!("local t = {{{powers_of_two}}}");
    for statement in [
        "while true do end",
        "::again:: goto again",
        "local function g() return g() end g()",
        "string.find(('a'):rep(40), ('a*'):rep(40) .. 'b')",
        "string.match(('a'):rep(40), ('a?'):rep(40) .. ('a'):rep(40) .. 'b')",
        "for _ in ('a'):rep(9999):gmatch('.-.-b') do end",
        "string.gsub(('('):rep(9999), '%b()', '')",
        "string.find(('a'):rep(9999), '[' .. ('b'):rep(9999) .. ']')",
        "local s = ('a'):rep(999):rep(999) while true do s:find('ab', 1, true) end",
        "string.rep('', 2^31 - 1)",
        "os.date(('%c'):rep(99999))",
        "local t = {('x'):rep(7000):byte(1, -1)} for i = 1, 99 do table.concat(t) end",
        "table.insert({}, -2^40, 1)",
        &format!("{sparse} assert(#t > 1e8) table.remove(t, 1)"),
        "local t = {('x'):rep(7000):byte(1, -1)} for i = 1, 9 do table.sort(t) end",
        "local s = ('x'):rep(9999) for i = 1, 99 do host.list(s) end",
    ] {
        for body in with_escapes(statement) {
            let expected = Failure::new(Cause::Limit, TOO_LONG, Some(2));
            assert_eq!(run_within(FEW_STEPS, &body, &[]), Err(expected), "{body}");
        }
    }
}

#[test]
fn slow_steps_run_out_of_cpu_time() {
    let cpu_time = Duration::from_millis(20);
    let limits = Limits { steps: usize::MAX, cpu_time, ..Limits::DEFAULT };
    for step in ["local _ = s .. 'x'", "s:lower()", "local _ = s < s", "pcall(host.fail)"] {
        for body in with_escapes(&format!("local s = ('x'):rep(99999) while true do {step} end")) {
            let failure = run_within(limits, &body, &[]).unwrap_err();
            assert_eq!((failure.cause, &*failure.error.message), (Cause::CpuTime, TOO_LONG));
        }
    }
}

#[test]
fn running_out_of_memory_cannot_be_caught() {
    let limits = Limits { memory_bytes: 1 << 20, ..Limits::DEFAULT };
    for statement in [
        "local s = 'x' while true do s = s .. s end",
        "local t while true do t = {t} end",
        "string.rep(('x'):rep(9999), 9999)",
        "local function g() g() end g()",
        "local t, s = {}, ('x'):rep(99999) while true do t[#t + 1] = s:match('.*') end",
        "local t, s = {}, ('x'):rep(99999) while true do t[#t + 1] = host.list(s) end",
    ] {
        for body in with_escapes(statement) {
            let failure = run_within(limits, &body, &[]).expect_err(&body);
            assert_eq!(
                failure.error.message, "the script needs more than 1 MiB of memory",
                "{body}"
            );
            assert_eq!(failure.cause, Cause::Limit);
        }
    }
}

#[test]
fn gradual_growth_names_its_line_and_garbage_does_not_count() {
    let limits = Limits { memory_bytes: 1 << 20, ..Limits::DEFAULT };
    let failure = run_within(limits, "local t\nwhile true do t = {t} end", &[]).unwrap_err();
    assert_eq!(failure.error.to_string(), "line 2: the script needs more than 1 MiB of memory");

    let body = "local kept for i = 1, 11000 do kept = {kept} end
        for i = 1, 50000 do local garbage = {i} end return 1";
    assert_eq!(run_within(limits, body, &[]), Ok(vec![json!(1)]));
}

#[test]
fn memory_may_run_out_at_any_point() {
    let object = json!({"list": (0..40).map(|index| json!({"n": index})).collect::<Vec<_>>()});
    let body = "local t = {} for k, v in pairs(a.list) do
        t[k] = {host.list(v), ('%d'):format(k):gsub('%d', '<%0>'), pcall(host.fail)} end return t";
    let expected = run_within(Limits::DEFAULT, body, &[&object]).unwrap();
    let mut outcomes = [0, 0];
    for memory_bytes in (24_000..110_000).step_by(331) {
        let outcome = run_within(Limits { memory_bytes, ..Limits::DEFAULT }, body, &[&object]);
        outcomes[usize::from(outcome.is_ok())] += 1;
        match outcome {
            Ok(results) => assert_eq!(results, expected, "{memory_bytes}"),
            Err(failure) => assert!(failure.error.message.ends_with("of memory"), "{failure:?}"),
        }
    }
    assert!(!outcomes.contains(&0), "{outcomes:?}");
}

#[test]
fn recursion_does_not_overflow_the_thread() {
    for (body, message) in [
        ("local function g() local a, b, c, d, e, f g() end g()", "stack overflow"),
        ("local function g() table.sort({1, 2}, g) end g()", "C stack overflow"),
        ("local function g() string.gsub('x', 'x', g) end g()", "C stack overflow"),
        ("local function g() error(select(2, pcall(g)), 0) end g()", "C stack overflow"),
        ("string.find(('a'):rep(300), ('a?'):rep(300))", "pattern too complex"),
    ] {
        assert_eq!(error(body), format!("line 1: {message}"), "{body}");
    }
}

#[test]
fn a_script_that_loops_rests_but_still_answers_for_settled_objects() {
    let script =
        Script { source: "function F(n)\nwhile n == 0 do end return n end", module: &HOST };
    let call = |number: i32| script.call("F", &[&json!(number)]);
    assert_eq!(call(1), Ok(vec![json!(1)]));

    let overrun = Error { line: Some(2), message: TOO_LONG.into(), retry_after: None };
    assert_eq!(call(0), Err(overrun.clone()));
    let refusal = call(2).unwrap_err();
    assert!(refusal.retry_after.is_some());
    assert_eq!(Error { retry_after: None, ..refusal }, overrun);

    assert_eq!(call(0), Err(overrun));
    assert_eq!(call(1), Ok(vec![json!(1)]));
    assert_eq!(script.defines("F"), Ok(()));
}

#[test]
fn a_loop_at_the_top_level_is_stopped_too() {
    let script = Script { source: "function F() end\nrepeat until false", module: &HOST };
    assert_eq!(script.defines("F").unwrap_err().to_string(), format!("line 2: {TOO_LONG}"));
}
