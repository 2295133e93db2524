mod conversion;
mod errors;
mod library;
mod limits;
mod patterns;

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::Module;
use crate::budget::Limits;
use crate::error::Failure;
use crate::interpreter::Interpreter;

static HOST: Module = Module {
    name: "host",
    functions: &[
        ("list", |arguments| Ok(arguments.into())),
        ("fail", |_| Err("it cannot be done".into())),
    ],
};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Runs the body of a function of `a` and `b`, which starts on line 1. No overrun is recorded.
fn run_within(limits: Limits, body: &str, arguments: &[&Value]) -> Result<Vec<Value>, Failure> {
    Interpreter::load(&format!("function F(a, b) {body}\nend"), &HOST, limits)?.call("F", arguments)
}

/// The results, as a list.
#[track_caller]
fn results(body: &str, arguments: &[&Value]) -> Value {
    run_within(Limits::DEFAULT, body, arguments).expect(body).into()
}

#[track_caller]
fn error(body: &str) -> String {
    run_within(Limits::DEFAULT, body, &[]).expect_err(body).error.to_string()
}
