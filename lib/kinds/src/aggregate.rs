//! The statuses of a template's copies, and the steps that kinds share to merge them into one.
//!
//! kubectl, Argo CD and Flux compare a status's counts with the spec once `observedGeneration` is
//! current. So the counts reach the spec's when the members are done, and until then either the
//! counts or the generation fall short.

use serde_json::{Value, json};

use crate::health::condition;
use crate::json::items;

/// The most entries in a list that is merged from all clusters.
pub(crate) const MAX_MERGED: usize = 200;
const MAX_MESSAGE_BYTES: usize = 2048;

/// A template, and the status of its copy on each target cluster.
pub struct Statuses<'a> {
    /// Sorted by cluster name.
    pub clusters: Vec<ClusterStatus<'a>>,
    /// Parses the template. Few kinds need it.
    pub template: &'a dyn Fn() -> Value,
    pub generation: i64,
    pub replicas: Option<i32>,
    /// The status that the template has on the hub.
    pub stored: &'a Value,
    pub divided: bool,
    /// The targets were sent the template's present content, and all its replicas.
    pub all_sent: bool,
    /// A Divided Job's completions that were done on clusters which are no longer targets.
    pub done_elsewhere: i64,
    /// Some targets are out of touch and excused, and are left out of `clusters`.
    pub omits_excused: bool,
    /// The message of the binding's Ready condition.
    pub ready_message: &'a str,
    /// The time in RFC 3339, in whole seconds.
    pub now: &'a str,
}

pub struct ClusterStatus<'a> {
    pub cluster: &'a str,
    /// The last status that it reported, for any revision. Null if there is none.
    pub status: Value,
    pub reachable: bool,
    pub answer: Answer,
    /// The copy is Ready and Available at the current revision.
    pub done: bool,
    /// The copy is degraded or unhealthy.
    pub stalled: bool,
    /// What the binding says about this copy.
    pub message: &'a str,
}

/// What a cluster's agent says about the current revision.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    /// It has not answered, or it is unreachable.
    Missing,
    NotApplied,
    Applied,
}

/// A count from a member, held to what the hub's API server accepts.
pub(crate) fn number(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0).clamp(0, i32::MAX.into())
}

impl ClusterStatus<'_> {
    /// Nothing counts as updated under an older revision, nor as ready on an unreachable cluster.
    pub(crate) fn count(&self, field: &str) -> i64 {
        let is_trusted = match field {
            "updatedReplicas" | "updatedNumberScheduled" => self.answer == Answer::Applied,
            "readyReplicas" | "availableReplicas" | "numberReady" | "numberAvailable"
            | "currentHealthy" | "disruptionsAllowed" => self.reachable,
            _ => true,
        };
        if is_trusted { number(&self.status[field]) } else { 0 }
    }
}

impl Statuses<'_> {
    /// Whether there are targets, and each one passes the test.
    pub(crate) fn all(&self, test: impl Fn(&ClusterStatus) -> bool) -> bool {
        !self.clusters.is_empty() && self.clusters.iter().all(test)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.all_sent && self.all(|cluster| cluster.done)
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.clusters.iter().any(|cluster| cluster.stalled)
    }

    pub(crate) fn desired_replicas(&self) -> i64 {
        self.replicas.unwrap_or(1).into()
    }

    pub(crate) fn sums(&self, fields: &[&str]) -> Value {
        let sum = |field| self.clusters.iter().map(|cluster| cluster.count(field)).sum::<i64>();
        fields.iter().map(|field| (*field, sum(field).min(i32::MAX.into()))).collect()
    }

    /// The counts of all, ready and available replicas, and those in `more`.
    pub(crate) fn replica_counts(&self, more: &[&str]) -> Value {
        let fields = [&["replicas", "readyReplicas", "availableReplicas"], more].concat();
        // An override or an autoscaler may have given the members another count than the template's.
        if self.is_done() {
            return fields.iter().map(|field| (*field, self.desired_replicas())).collect();
        }
        // Under Duplicated each cluster should have every replica, so the least advanced one is shown.
        let least_advanced = self.clusters.iter().min_by_key(|cluster| {
            (cluster.done, cluster.count("updatedReplicas"), cluster.count("availableReplicas"))
        });
        match least_advanced {
            Some(cluster) if !self.divided => {
                fields.iter().map(|field| (*field, cluster.count(field))).collect()
            }
            _ => self.sums(&fields),
        }
    }

    /// The status of a StatefulSet or ReplicaSet, of which some tools read only the ready count.
    pub(crate) fn replica_status(&self, more: &[&str]) -> Value {
        let mut status = self.replica_counts(more);
        let looks_done = number(&status["readyReplicas"]) >= self.desired_replicas();
        status["observedGeneration"] = self.observed_generation(looks_done).into();
        status
    }

    /// `looks_done` says whether a tool would take the rest of the status for a finished rollout.
    pub(crate) fn observed_generation(&self, looks_done: bool) -> i64 {
        let stored = number(&self.stored["observedGeneration"]);
        if self.is_done() {
            self.generation
        } else if looks_done {
            stored.min(self.generation - 1).max(0)
        } else if self.all(|cluster| cluster.answer == Answer::Applied) || self.is_stalled() {
            self.generation
        } else {
            stored
        }
    }

    /// Each cluster's time in this field. Times in RFC 3339 sort as text.
    pub(crate) fn times(&self, field: &str) -> impl Iterator<Item = &str> {
        self.clusters.iter().filter_map(move |cluster| cluster.status[field].as_str())
    }

    /// The entries of one list, from all reachable clusters.
    pub(crate) fn merged(&self, pointer: &str) -> Vec<&Value> {
        let reachable = self.clusters.iter().filter(|cluster| cluster.reachable);
        let lists = reachable.filter_map(|cluster| cluster.status.pointer(pointer));
        lists.flat_map(items).take(MAX_MERGED).collect()
    }

    /// A condition, which keeps its stored transition time while its status stays the same.
    pub(crate) fn condition(&self, name: &str, truth: &str, reason: &str, message: &str) -> Value {
        let since = match condition(self.stored, name) {
            Some(stored) if stored["status"] == truth => stored["lastTransitionTime"].clone(),
            _ => self.now.into(),
        };
        let mut message = message.to_owned();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push('…');
        }
        json!({"type": name, "status": truth, "reason": reason, "message": message, "lastTransitionTime": since})
    }

    /// The first of these phases that some cluster is in. One that has not answered is Pending.
    pub(crate) fn phase(&self, order: &[&'static str]) -> &'static str {
        let is_in = |cluster: &ClusterStatus, phase: &str| match cluster.status["phase"].as_str() {
            Some(reported) if cluster.answer != Answer::Missing => phase == reported,
            _ => phase == "Pending",
        };
        let occurs = |phase: &&str| self.clusters.iter().any(|cluster| is_in(cluster, phase));
        order.iter().copied().find(occurs).unwrap_or("Pending")
    }
}
