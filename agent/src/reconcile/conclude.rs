//! Turns the end of a pass into a report, and into when to look again.

use std::time::Duration;

use serde_json::Value;
use towline_diff::secret::{is_secret, scrub};
use towline_kube::queue::Next;
use towline_proto::tidy;
use towline_proto::v1::{Health, Intent, Outcome, Report};

use super::decide::{Failure, Verdict, saying};
use super::ordering::PREREQUISITE_WAIT;
use super::refusals::describe;
use crate::desired::{ObjectState, Task};
use crate::object::interpreter;

/// This many passes in a row may end in a conflict before that is reported.
const MAX_CONFLICTS: u32 = 8;

/// There is no report for a failure that is expected to pass. `object` is what was read of the
/// member's object.
pub(super) fn conclude(
    task: &Task,
    state: &mut ObjectState,
    outcome: Result<Verdict, Failure>,
    object: Option<&Value>,
) -> (Option<Report>, Next) {
    let is_conflict = matches!(outcome, Err(Failure::Conflict));
    state.conflicts = if is_conflict { state.conflicts.saturating_add(1) } else { 0 };
    let (mut report, next) = match outcome {
        Ok(verdict) => (verdict.report, verdict.next),
        Err(Failure::Conflict) if state.conflicts < MAX_CONFLICTS => return (None, Next::Retry),
        Err(Failure::Missing(_)) if task.age < PREREQUISITE_WAIT => return (None, Next::Retry),
        Err(Failure::AwaitingHub) => return (None, Next::Done),
        Err(Failure::AwaitingAutoscaler(wait)) => return (None, Next::After(wait)),
        Err(failure) => (failed(task, state, &failure), Next::Retry),
    };
    if is_secret(&task.id.group, &task.id.kind) && !report.message.is_empty() {
        let manifest = serde_json::from_slice(&task.order.manifest).unwrap_or_default();
        report.message = scrub(&report.message, &[&manifest, object.unwrap_or(&Value::Null)]);
    }
    report.message = tidy(&report.message);
    report.repaired.clone_from(&state.stored.repaired);
    report.repairs = state.stored.repairs;
    (Some(report), next)
}

fn failed(task: &Task, state: &ObjectState, failure: &Failure) -> Report {
    // A finding is drift only if this very manifest has been applied.
    let is_applied = task.order.intent() == Intent::Apply
        && state.stored.manifest_id() == task.order.manifest_id();
    let drift = if is_applied { state.stored.finding.clone() } else { None };
    let why = match failure {
        Failure::Api(error) => describe(error),
        other => other.to_string(),
    };
    // A broken script is no failure of the object, which the hub might answer by moving it.
    let outcome = match failure {
        Failure::Rule(_) if is_applied => Outcome::Applied,
        _ => Outcome::Failed,
    };
    Report { drift, ..saying(outcome, &why) }
}

/// Turns a report of health into one of a wait, which ends after `left`.
pub(super) fn hold_back(
    report: Option<&mut Report>,
    next: Next,
    left: Duration,
    why: &str,
) -> Next {
    if let Some(report) = report.filter(|report| report.health() == Health::Healthy) {
        report.health = Health::Progressing.into();
        report.message = why.into();
    }
    no_later_than(next, left)
}

pub(super) fn no_later_than(next: Next, delay: Duration) -> Next {
    match next {
        Next::Done => Next::After(delay),
        Next::After(other) => Next::After(other.min(delay)),
        Next::Retry => Next::Retry,
    }
}

/// Whether the state must be in the local store before the report is sent. An agent that is killed
/// must not run a Job again, nor forget what a removal left.
pub(super) fn must_save_first(task: &Task, state: &ObjectState) -> bool {
    let before = &task.state.stored;
    let runs_once = interpreter(&task.id).facts().runs_to_completion;
    let started_job = runs_once && state.stored.uid != before.uid;
    started_job || state.stored.outlasts_removal() && state.stored != *before
}
