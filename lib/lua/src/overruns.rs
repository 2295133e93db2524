//! Keeps a script that runs into a limit from taking its callers' time again and again.
//!
//! The input that overran fails at once from then on. And the script rests, so that a thousand
//! different inputs take no more than a small share of one thread. Inputs that are known to end
//! within the limits still run during a rest, so one bad object does not disturb the settled ones.

use std::collections::HashMap;
use std::time::Duration;

use crate::error::{Cause, Error, Failure};

/// A script rests for this many times what its overrun took.
const REST_FACTOR: u32 = 20;
const MAX_REST: Duration = Duration::from_secs(60);

/// Running out of CPU time may have been the machine's fault, so that input is tried again.
const RETRY_CPU_TIME_AFTER: Duration = Duration::from_secs(60);

/// Hashes. That of the input covers the script too.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Call {
    pub(crate) script: u64,
    pub(crate) input: u64,
}

#[derive(Default)]
pub(crate) struct Overruns {
    finished_inputs: Recent<(), 14_000>,
    overrun_inputs: Recent<Overrun, 1_700>,
    resting_scripts: Recent<Rest, 200>,
}

struct Overrun {
    error: Error,
    retry_at: Option<Duration>,
}

struct Rest {
    error: Error,
    until: Duration,
}

impl Overruns {
    pub(crate) fn admit(&mut self, call: Call, now: Duration) -> Result<(), Error> {
        let rest = self.resting_scripts.get(call.script).filter(|rest| now < rest.until);
        if let Some(overrun) = self.overrun_inputs.get(call.input) {
            let Some(retry_at) = overrun.retry_at else {
                return Err(overrun.error.clone());
            };
            let retry_at = rest.map_or(retry_at, |rest| rest.until.max(retry_at));
            if now < retry_at {
                return Err(Error { retry_after: Some(retry_at - now), ..overrun.error.clone() });
            }
        }
        match rest {
            Some(rest) if self.finished_inputs.get(call.input).is_none() => {
                Err(Error { retry_after: Some(rest.until - now), ..rest.error.clone() })
            }
            _ => Ok(()),
        }
    }

    /// The call ended within the limits.
    pub(crate) fn finished(&mut self, call: Call) {
        self.overrun_inputs.remove(call.input);
        self.finished_inputs.insert(call.input, ());
    }

    /// Returns what to tell the caller.
    pub(crate) fn failed(
        &mut self,
        call: Call,
        failure: Failure,
        took: Duration,
        now: Duration,
    ) -> Error {
        let retry_after = match failure.cause {
            Cause::Mistake => {
                self.finished(call);
                return failure.error;
            }
            Cause::Limit => None,
            Cause::CpuTime => Some(RETRY_CPU_TIME_AFTER),
        };
        // CPU time runs out on a different line each time. Keep the first, for a steady status.
        let error = match self.overrun_inputs.remove(call.input) {
            Some(earlier) if failure.cause == Cause::CpuTime => earlier.error,
            _ => failure.error,
        };
        self.finished_inputs.remove(call.input);
        let retry_at = retry_after.map(|wait| now + wait);
        self.overrun_inputs.insert(call.input, Overrun { error: error.clone(), retry_at });

        // Calls that overran side by side add their rests up.
        let from = self.resting_scripts.get(call.script).map_or(now, |rest| rest.until.max(now));
        let until = (from + took * REST_FACTOR).min(now + MAX_REST);
        self.resting_scripts.insert(call.script, Rest { error: error.clone(), until });
        Error { retry_after, ..error }
    }
}

/// A map that holds at least the `KEPT` entries that were used last, and at most twice as many.
struct Recent<T, const KEPT: usize> {
    newer: HashMap<u64, T>,
    older: HashMap<u64, T>,
}

impl<T, const KEPT: usize> Default for Recent<T, KEPT> {
    fn default() -> Self {
        Self { newer: HashMap::new(), older: HashMap::new() }
    }
}

impl<T, const KEPT: usize> Recent<T, KEPT> {
    fn get(&mut self, key: u64) -> Option<&T> {
        if let Some(value) = self.older.remove(&key) {
            self.insert(key, value);
        }
        self.newer.get(&key)
    }

    fn insert(&mut self, key: u64, value: T) {
        self.remove(key);
        if self.newer.len() >= KEPT {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, value);
    }

    fn remove(&mut self, key: u64) -> Option<T> {
        self.newer.remove(&key).or_else(|| self.older.remove(&key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOOK: Duration = Duration::from_millis(100);

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn input(input: u64) -> Call {
        Call { script: 1, input }
    }

    fn failure(cause: Cause, line: u32) -> Failure {
        Failure::new(cause, "too long", Some(line))
    }

    fn error(line: u32, retry_after: Option<u64>) -> Error {
        Error { line: Some(line), message: "too long".into(), retry_after: retry_after.map(at) }
    }

    #[test]
    fn an_input_that_overran_is_not_run_again() {
        let mut overruns = Overruns::default();
        let told = overruns.failed(input(1), failure(Cause::Limit, 3), TOOK, at(0));
        assert_eq!(told, error(3, None));
        assert_eq!(overruns.admit(input(1), at(0)), Err(told.clone()));
        assert_eq!(overruns.admit(input(1), at(100_000)), Err(told));
    }

    #[test]
    fn a_rest_holds_back_only_the_new_inputs_of_that_script() {
        let mut overruns = Overruns::default();
        overruns.finished(input(1));
        overruns.failed(input(2), failure(Cause::Mistake, 9), TOOK, at(0));
        assert_eq!(overruns.admit(input(4), at(0)), Ok(()));

        overruns.failed(input(3), failure(Cause::Limit, 3), TOOK, at(10));
        assert_eq!(overruns.admit(input(1), at(11)), Ok(()));
        assert_eq!(overruns.admit(input(2), at(11)), Ok(()));
        assert_eq!(overruns.admit(Call { script: 2, input: 5 }, at(11)), Ok(()));
        assert_eq!(overruns.admit(input(4), at(11)), Err(error(3, Some(1))));
        assert_eq!(overruns.admit(input(4), at(12)), Ok(()));
    }

    #[test]
    fn rests_add_up_to_a_limit() {
        let mut overruns = Overruns::default();
        for number in 1..=100 {
            overruns.failed(input(number), failure(Cause::Limit, 3), TOOK, at(0));
            assert_eq!(overruns.admit(input(0), at(0)), Err(error(3, Some(60.min(2 * number)))));
        }
    }

    #[test]
    fn running_out_of_cpu_time_is_tried_again_and_keeps_its_line() {
        let mut overruns = Overruns::default();
        overruns.finished(input(1));
        let told = overruns.failed(input(1), failure(Cause::CpuTime, 3), TOOK, at(0));
        assert_eq!(told, error(3, Some(60)));
        assert_eq!(overruns.admit(input(1), at(50)), Err(error(3, Some(10))));
        assert_eq!(overruns.admit(input(1), at(60)), Ok(()));
        assert_eq!(overruns.failed(input(1), failure(Cause::CpuTime, 4), TOOK, at(60)), told);

        overruns.failed(input(2), failure(Cause::Limit, 7), TOOK, at(119));
        assert_eq!(overruns.admit(input(1), at(120)), Err(error(3, Some(1))));
        overruns.finished(input(1));
        assert_eq!(overruns.admit(input(1), at(120)), Ok(()));
    }

    #[test]
    fn the_record_is_bounded_and_keeps_what_is_used() {
        let mut recent = Recent::<(), 10>::default();
        for key in 0..1000 {
            recent.insert(key, ());
            assert!(recent.get(0).is_some());
            assert!(recent.newer.len() + recent.older.len() <= 20);
        }
        assert!(recent.get(1).is_none());
        assert!(recent.get(992).is_some());
    }
}
