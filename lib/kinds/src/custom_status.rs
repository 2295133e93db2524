//! The status of a custom resource on the hub.
//!
//! The CRD's schema has to accept it, so it is the status of the worst cluster with few changes.
//! Until every cluster is done, whatever a tool could take for success is withdrawn.

use serde_json::{Map, Value, json};

use crate::aggregate::{Answer, ClusterStatus, Statuses};
use crate::conventions::is_failed_phase;
use crate::generation::stated_in;
use crate::health::{condition, condition_is};

const COUNTS: [&str; 10] = [
    "replicas",
    "readyReplicas",
    "availableReplicas",
    "unavailableReplicas",
    "currentReplicas",
    "updatedReplicas",
    "updatedReadyReplicas",
    "updatedAvailableReplicas",
    "expectedUpdatedReplicas",
    "HPAReplicas",
];
/// The conditions that claim no success by being True. Any other may.
const WARNINGS: [&str; 13] = [
    "Conflicted",
    "Degraded",
    "Error",
    "Failed",
    "FailedScale",
    "FailedUpdate",
    "Fallback",
    "FetchFailed",
    "InvalidSpec",
    "Paused",
    "Reconciling",
    "ReplicaFailure",
    "Stalled",
];
const PHASE_FIELDS: [&str; 4] = ["phase", "state", "status", "health"];
/// With the failed phases, those that claim no success. Any other may.
const UNFINISHED_PHASES: [&str; 7] =
    ["Creating", "Paused", "Pending", "Progressing", "Provisioning", "Unknown", "Updating"];
const SUCCESS_FLAGS: [&str; 5] = ["applied", "available", "healthy", "ready", "readyToUse"];
/// Times that controllers advance although nothing has happened. They alone cause no write.
const HEARTBEATS: [&str; 9] = [
    "lastActiveTime",
    "lastCheckTime",
    "lastHeartbeatTime",
    "lastProbeTime",
    "lastReconcileTime",
    "lastSyncTime",
    "lastUpdateTime",
    "lastUpdated",
    "refreshTime",
];
/// How many withdrawn conditions carry the binding's message, and how much of it.
const MAX_MESSAGES: usize = 8;
const MAX_MESSAGE_BYTES: usize = 1024;

/// A kind's one finished phase, and the phase that stands in for it until every cluster is done.
#[derive(Clone, Copy)]
pub(crate) struct Phases {
    pub(crate) finished: &'static str,
    pub(crate) unfinished: &'static str,
}

/// A merge patch, which is empty if the stored status will do.
pub(crate) fn custom_status(statuses: &Statuses, phases: Option<Phases>) -> Value {
    let is_done = statuses.is_done();
    let shown = worst_cluster(statuses);
    let mut status = match shown {
        Some(cluster) => without(&cluster.status, &[]),
        // The stored fields stay, since the schema may require them or fill them in again.
        None if !is_done && statuses.stored.is_object() => without(statuses.stored, &[]),
        None => json!({}),
    };
    set_counts(&mut status, statuses, shown);
    if !is_done {
        withdraw_success(&mut status, phases);
        // Without this field, tools would take the rest of the status for current.
        if let (None, Some(stored)) =
            (status.get("observedGeneration"), statuses.stored.get("observedGeneration"))
        {
            status["observedGeneration"] = stored.clone();
        }
    }
    let is_current = is_done || shown.is_some_and(|it| shows_present_failure(statuses, it, phases));
    let generation = if is_current { statuses.generation } else { statuses.generation - 1 };
    let mut translation = Translation { statuses, is_done, generation, messages: 0 };
    translation.set_generation(&mut status);
    translation.set_conditions(&mut status, statuses.stored);

    if without(&status, &HEARTBEATS) == without(statuses.stored, &HEARTBEATS) {
        return json!({});
    }
    remove_what_is_gone(&mut status, statuses.stored);
    status
}

/// Of the clusters that have reported a status, the one that is furthest from done.
fn worst_cluster<'a>(statuses: &'a Statuses) -> Option<&'a ClusterStatus<'a>> {
    let has_status = |cluster: &&ClusterStatus| {
        cluster.status.as_object().is_some_and(|fields| !fields.is_empty())
    };
    let reported = statuses.clusters.iter().filter(has_status);
    reported.min_by_key(|it| (it.done, !it.stalled, it.answer != Answer::Applied))
}

/// Whether the present revision has failed, in words that no tool takes for success once the
/// generation is current. A tool reports the failure only then.
fn shows_present_failure(statuses: &Statuses, shown: &ClusterStatus, own: Option<Phases>) -> bool {
    let says_so = condition_is(&shown.status, "Stalled", "True")
        || condition_is(&shown.status, "Ready", "False")
        || own.is_some() && shown.status["phase"].as_str().is_some_and(is_failed_phase);
    statuses.all_sent && shown.stalled && shown.answer == Answer::Applied && says_so
}

fn set_counts(status: &mut Value, statuses: &Statuses, shown: Option<&ClusterStatus>) {
    for field in COUNTS {
        let is_counted = |cluster: &ClusterStatus| cluster.status[field].is_i64();
        if statuses.divided && statuses.clusters.iter().any(is_counted) {
            status[field] = statuses.sums(&[field])[field].take();
        } else if status[field].is_i64() {
            status[field] = shown.map_or(0, |cluster| cluster.count(field)).into();
        }
    }
}

/// A phase of an unknown kind is removed, since the schema may list the values that it can have.
fn withdraw_success(status: &mut Value, phases: Option<Phases>) {
    let Some(fields) = status.as_object_mut() else { return };
    let may_be_finished = |phase: &str| {
        !is_failed_phase(phase) && !UNFINISHED_PHASES.iter().any(|p| p.eq_ignore_ascii_case(phase))
    };
    fields.retain(|name, value| {
        match (value.as_str(), phases) {
            (Some(phase), Some(own)) if name == "phase" && phase == own.finished => {
                *value = own.unfinished.into();
            }
            (Some(phase), None) if PHASE_FIELDS.contains(&name.as_str()) => {
                return !may_be_finished(phase);
            }
            _ if *value == true && SUCCESS_FLAGS.contains(&name.as_str()) => *value = false.into(),
            _ => {}
        }
        true
    });
}

/// Turns a member's generations and conditions into the hub's.
struct Translation<'a> {
    statuses: &'a Statuses<'a>,
    is_done: bool,
    generation: i64,
    /// How many conditions were given the binding's message.
    messages: usize,
}

impl Translation<'_> {
    fn set_generation(&self, part: &mut Value) {
        // Some CRDs default to -1, which is held back enough.
        if stated_in(part).is_some_and(|stated| stated >= 0 || self.is_done) {
            let (stated, generation) = (&mut part["observedGeneration"], self.generation.max(0));
            *stated =
                if stated.is_string() { generation.to_string().into() } else { generation.into() };
        }
    }

    /// Visits the conditions at any depth. `stored` is the same part of the stored status.
    fn set_conditions(&mut self, part: &mut Value, stored: &Value) {
        match part {
            Value::Object(fields) => {
                for (name, value) in fields {
                    match value {
                        Value::Array(conditions) if name == "conditions" => {
                            for one in conditions.iter_mut().filter(|one| one.is_object()) {
                                self.set_condition(one, stored);
                            }
                        }
                        _ => self.set_conditions(value, &stored[name]),
                    }
                }
            }
            Value::Array(entries) => {
                for (index, entry) in entries.iter_mut().enumerate() {
                    self.set_conditions(entry, &stored[index]);
                }
            }
            _ => {}
        }
    }

    fn set_condition(&mut self, new: &mut Value, stored_part: &Value) {
        self.set_generation(new);
        let name = new["type"].as_str().unwrap_or_default().to_owned();
        let is_true = new["status"].as_str().is_some_and(|it| it.eq_ignore_ascii_case("True"));
        if is_true && !self.is_done && !WARNINGS.contains(&name.as_str()) {
            // False would read as a failure, and as good news for a warning that is not listed.
            new["status"] = "Unknown".into();
            if let Some(reason) = new.get_mut("reason") {
                *reason = "Progressing".into();
            }
            let message = self.statuses.ready_message;
            let room = if self.messages < MAX_MESSAGES { MAX_MESSAGE_BYTES } else { 0 };
            new["message"] = message[..message.floor_char_boundary(room)].into();
            self.messages += 1;
        }
        if new["lastTransitionTime"].is_string() {
            let same = condition(stored_part, &name).filter(|old| old["status"] == new["status"]);
            let since = same.and_then(|old| old["lastTransitionTime"].as_str());
            new["lastTransitionTime"] = since.unwrap_or(self.statuses.now).into();
        }
    }
}

/// A copy without the named fields and those that are null, at any depth.
fn without(value: &Value, names: &[&str]) -> Value {
    match value {
        Value::Object(fields) => {
            let kept =
                fields.iter().filter(|(name, it)| !it.is_null() && !names.contains(&name.as_str()));
            kept.map(|(name, it)| (name.clone(), without(it, names))).collect::<Map<_, _>>().into()
        }
        Value::Array(entries) => entries.iter().map(|entry| without(entry, names)).collect(),
        _ => value.clone(),
    }
}

/// A merge patch removes a key only by setting it to null.
fn remove_what_is_gone(patch: &mut Value, stored: &Value) {
    if let (Value::Object(patch), Value::Object(stored)) = (patch, stored) {
        for (name, old) in stored {
            remove_what_is_gone(patch.entry(name).or_insert(Value::Null), old);
        }
    }
}
