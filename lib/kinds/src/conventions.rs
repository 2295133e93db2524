//! The conventions that most custom resources follow, and the checks that shipped rules are built from.
//! Each check reads a status, or an entry of one that has conditions of its own.

use serde_json::Value;

use crate::health::{Health, condition, condition_is, describe, fails_on};

/// The conditions that must be True and current, if a status has them.
pub(crate) const POSITIVE_CONDITIONS: [&str; 4] = ["Ready", "Available", "Accepted", "Programmed"];
const FAILED_PHASES: [&str; 6] = ["Failed", "Failure", "Error", "Errored", "Degraded", "Unhealthy"];

/// What the status of a kind with no rule says. One that follows no convention is healthy.
pub(crate) fn conventional(status: &Value) -> Health {
    // Some controllers keep Failed as a record, after they have recovered.
    let is_ready = condition_is(status, "Ready", "True");
    fails_on(status, "Stalled", "True")
        .and(failed_phase(status))
        .and(waits_on(status, "Reconciling", "True"))
        .and(waits_unless_true(status, "Ready"))
        .and(if is_ready { Health::Healthy } else { fails_on(status, "Failed", "True") })
        .and(worst(POSITIVE_CONDITIONS.map(|name| true_if_reported(status, name, &["Pending"]))))
}

pub(crate) fn is_failed_phase(phase: &str) -> bool {
    FAILED_PHASES.iter().any(|failed| failed.eq_ignore_ascii_case(phase))
}

fn failed_phase(status: &Value) -> Health {
    let has_failed = |field: &&str| status[field].as_str().is_some_and(is_failed_phase);
    let failed = ["phase", "state"].into_iter().find(has_failed);
    failed.map_or(Health::Healthy, |field| Health::Failed(describe_phase(status, field)))
}

/// The phase in this field, with the controller's own explanation.
pub(crate) fn describe_phase(status: &Value, field: &str) -> String {
    let Some(phase) = status[field].as_str().filter(|phase| !phase.is_empty()) else {
        return format!("its controller has reported no {field} yet");
    };
    let not_ready = condition(status, "Ready").filter(|ready| ready["status"] != "True");
    let details = ["message", "error", "phaseReason", "reason"].map(|name| &status[name]);
    let details = details.into_iter().chain(not_ready.map(|ready| &ready["message"]));
    match details.filter_map(Value::as_str).find(|detail| !detail.is_empty()) {
        Some(detail) => format!("its {field} is {phase}: {detail}"),
        None => format!("its {field} is {phase}"),
    }
}

/// Healthy in the `finished` phase, failed in those that `has_failed` accepts, and else progressing.
pub(crate) fn by_phase(status: &Value, finished: &str, has_failed: fn(&str) -> bool) -> Health {
    match status["phase"].as_str() {
        Some(phase) if phase == finished => Health::Healthy,
        Some(phase) if has_failed(phase) => Health::Failed(describe_phase(status, "phase")),
        _ => Health::Progressing(describe_phase(status, "phase")),
    }
}

pub(crate) fn waits_on(status: &Value, name: &str, truth: &str) -> Health {
    let found = condition(status, name).filter(|found| found["status"] == truth);
    found.map_or(Health::Healthy, |found| Health::Progressing(describe(found)))
}

/// Waits while the condition is there and not True.
pub(crate) fn waits_unless_true(status: &Value, name: &str) -> Health {
    let found = condition(status, name).filter(|found| found["status"] != "True");
    found.map_or(Health::Healthy, |found| Health::Progressing(describe(found)))
}

/// Waits until the condition is there and True.
pub(crate) fn becomes_true(status: &Value, name: &str) -> Health {
    match condition(status, name) {
        Some(_) => waits_unless_true(status, name),
        None => Health::Progressing(format!("its controller has not reported {name} yet")),
    }
}

/// As `becomes_true`, but False is a failure unless its reason is one of `passing`.
pub(crate) fn must_be_true(status: &Value, name: &str, passing: &[&str]) -> Health {
    let is_passing = condition(status, name)
        .is_some_and(|found| passing.iter().any(|reason| found["reason"] == *reason));
    let failure = if is_passing { Health::Healthy } else { fails_on(status, name, "False") };
    failure.and(becomes_true(status, name))
}

/// As `must_be_true`, for a condition that may be absent.
pub(crate) fn true_if_reported(status: &Value, name: &str, passing: &[&str]) -> Health {
    condition(status, name).map_or(Health::Healthy, |_| must_be_true(status, name, passing))
}

/// The first failure, or else the first wait.
pub(crate) fn worst(verdicts: impl IntoIterator<Item = Health>) -> Health {
    let rank = |health: &Health| match health {
        Health::Failed(_) => 0,
        Health::Progressing(_) => 1,
        Health::Healthy => 2,
    };
    verdicts.into_iter().min_by_key(rank).unwrap_or(Health::Healthy)
}

/// The same verdict in other words.
pub(crate) fn worded(health: Health, reword: impl FnOnce(String) -> String) -> Health {
    match health {
        Health::Healthy => Health::Healthy,
        Health::Progressing(why) => Health::Progressing(reword(why)),
        Health::Failed(why) => Health::Failed(reword(why)),
    }
}

pub(crate) fn failure(health: Health) -> Option<String> {
    match health {
        Health::Failed(why) => Some(why),
        Health::Healthy | Health::Progressing(_) => None,
    }
}
