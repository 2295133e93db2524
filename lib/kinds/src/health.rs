//! An object's health, and the checks from which each kind builds its rule.

use serde_json::Value;

use crate::json::items;

pub(crate) const NOT_SEEN: &str = "the member's controller has not seen this change yet";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Health {
    Healthy,
    /// Not healthy yet, as in a rollout, and why.
    Progressing(String),
    /// Not healthy and no longer trying, and why.
    Failed(String),
}

impl Health {
    /// The first of the two that is not healthy.
    pub(crate) fn and(self, next: Self) -> Self {
        if self == Self::Healthy { next } else { self }
    }
}

pub(crate) fn condition<'a>(status: &'a Value, name: &str) -> Option<&'a Value> {
    items(&status["conditions"]).find(|condition| condition["type"] == name)
}

pub(crate) fn condition_is(status: &Value, name: &str, truth: &str) -> bool {
    condition(status, name).is_some_and(|condition| condition["status"] == truth)
}

pub(crate) fn describe(condition: &Value) -> String {
    let text = |field: &str| condition[field].as_str().unwrap_or_default();
    let summary = format!("{} is {}", text("type"), text("status"));
    match [text("message"), text("reason")].into_iter().find(|detail| !detail.is_empty()) {
        Some(detail) => format!("{summary}: {detail}"),
        None => summary,
    }
}

/// A number in the object's status. The API server leaves zeros out.
pub(crate) fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or(0)
}

pub(crate) fn desired_replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

pub(crate) fn generation(object: &Value) -> i64 {
    object["metadata"]["generation"].as_i64().unwrap_or(0)
}

pub(crate) fn wait_for(is_done: bool, why: &str) -> Health {
    if is_done { Health::Healthy } else { Health::Progressing(why.into()) }
}

pub(crate) fn at_least(have: i64, want: i64, what: &str) -> Health {
    wait_for(have >= want, &format!("{have} of {want} {what}"))
}

pub(crate) fn fails_on(status: &Value, name: &str, truth: &str) -> Health {
    let found = condition(status, name).filter(|found| found["status"] == truth);
    found.map_or(Health::Healthy, |found| Health::Failed(describe(found)))
}

pub(crate) fn fail_if(object: &Value, name: &str, truth: &str) -> Health {
    fails_on(&object["status"], name, truth)
}

/// Waits until the status is about the object's present generation.
pub(crate) fn observed(object: &Value) -> Health {
    let is_observed = count(object, "observedGeneration") >= generation(object);
    wait_for(is_observed, NOT_SEEN)
}

/// The kstatus conventions. An object that follows none of them is healthy once it exists.
pub(crate) fn by_convention(object: &Value) -> Health {
    let status = &object["status"];
    let ready = condition(status, "Ready");
    let reconciling = condition(status, "Reconciling").filter(|c| c["status"] == "True");
    let not_ready = ready.filter(|c| c["status"] != "True");
    let readiness = if let Some(condition) = reconciling.or(not_ready) {
        Health::Progressing(describe(condition))
    } else {
        let ready_at = ready.and_then(|ready| ready["observedGeneration"].as_i64());
        let is_current = ready_at.is_none_or(|ready_at| ready_at >= generation(object));
        wait_for(is_current, "Ready is from before this change")
    };
    let health = fail_if(object, "Stalled", "True").and(readiness);
    if status["observedGeneration"].is_number() { observed(object).and(health) } else { health }
}
