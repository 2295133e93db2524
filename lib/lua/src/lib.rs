//! Runs users' Lua functions on JSON, within limits.
//!
//! Each call has an interpreter of its own (`interpreter`), a library with no I/O (`library`), and
//! a budget that nothing in the script can escape (`budget`). All that outlives a call is the record
//! of which scripts ran into a limit (`overruns`), which keeps them from taking more time.

mod budget;
mod clock;
mod error;
mod interpreter;
mod json;
mod library;
mod module;
mod overruns;
mod source;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{LazyLock, Mutex, PoisonError};

use serde_json::Value;

use crate::budget::Limits;
pub use crate::error::Error;
use crate::error::Failure;
use crate::interpreter::Interpreter;
pub use crate::module::{Function, Module};
use crate::overruns::{Call, Overruns};

pub struct Script<'a> {
    pub source: &'a str,
    /// The script reaches this by `require`, and as a global of the same name.
    pub module: &'a Module,
}

impl Script<'_> {
    /// Loads the source in a fresh state, and calls the global function. One `Value` for each
    /// result (nil is `Null`).
    pub fn call(&self, function: &str, arguments: &[&Value]) -> Result<Vec<Value>, Error> {
        unless_overrun(("call", self.source, self.module.name), (function, arguments), || {
            Interpreter::load(self.source, self.module, Limits::DEFAULT)?.call(function, arguments)
        })
    }

    /// Loads the source within the limits, and fails unless it defines the function.
    pub fn defines(&self, function: &str) -> Result<(), Error> {
        // This is recorded apart from calls, so that its answer does not change while they rest.
        unless_overrun(("defines", self.source, self.module.name), function, || {
            let interpreter = Interpreter::load(self.source, self.module, Limits::DEFAULT)?;
            interpreter.function(function).map(drop)
        })
    }
}

/// Does the work, unless the record of overruns refuses it, and records how it ended.
fn unless_overrun<T>(
    script: impl Hash,
    input: impl Hash,
    work: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Error> {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    static OVERRUNS: LazyLock<Mutex<Overruns>> = LazyLock::new(Mutex::default);
    let overruns = || OVERRUNS.lock().unwrap_or_else(PoisonError::into_inner);

    let script = HASHER.hash_one(script);
    let call = Call { script, input: HASHER.hash_one((script, input)) };
    overruns().admit(call, clock::now())?;

    let started = clock::thread_cpu();
    match work() {
        Ok(results) => {
            overruns().finished(call);
            Ok(results)
        }
        Err(failure) => {
            let took = clock::thread_cpu().saturating_sub(started);
            Err(overruns().failed(call, failure, took, clock::now()))
        }
    }
}
