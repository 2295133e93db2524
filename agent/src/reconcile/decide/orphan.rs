//! Decides on an orphan: an object of the agent's for which the hub has no Work. It is counted, and
//! otherwise left alone.

use std::time::Duration;

use super::input::Input;
use super::remove::{release_if_own, removed};
use super::step::{Failure, Step};
use crate::desired::{ObjectState, Task};
use crate::object::LiveObject;

/// How long a vanished object is remembered in case its order comes again: the end of a Job, so that
/// it does not run again, or the pods that a deletion waits for.
const REMEMBER: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, PartialEq)]
pub(crate) enum Orphan {
    Count,
    /// Kubernetes makes this object, and an earlier release took it over.
    Release,
    /// It is gone. Look again after this long.
    Remember(Duration),
    Forget,
}

pub(crate) fn decide(task: &Task, live: Option<&LiveObject>) -> Orphan {
    let stored = &task.state.stored;
    match live.filter(|live| task.state.owns(live)) {
        Some(own) if own.made_by_kubernetes => Orphan::Release,
        Some(_) => Orphan::Count,
        None if stored.ending.is_some() || !stored.stopping.is_empty() => {
            REMEMBER.checked_sub(task.age).map_or(Orphan::Forget, Orphan::Remember)
        }
        None => Orphan::Forget,
    }
}

/// The steps of `Orphan::Release`.
pub(crate) fn release(input: &Input, state: &mut ObjectState) -> Result<Step, Failure> {
    Ok(release_if_own(input, state).unwrap_or_else(|| Step::done(removed())))
}
