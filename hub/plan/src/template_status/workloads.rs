//! The status of the kinds that roll out.
//!
//! kubectl, Argo CD and Flux compare the counts with the spec once `observedGeneration` is current.
//! So the counts reach the spec's when the members are done, and until then either they fall short or
//! the generation does.

use serde_json::{Value, json};
use towline_api::status::{DEGRADED, Truth};
use towline_api::work::CopyState;

use super::{Seen, View, number};

const COUNTS: [&str; 3] = ["replicas", "readyReplicas", "availableReplicas"];

impl View<'_> {
    /// Under Duplicated each cluster should have them all, so the least advanced one speaks.
    fn replicas(&self, fields: &[&str]) -> Value {
        let progress = |seen: &&Seen| {
            (seen.is_done(), seen.count("updatedReplicas"), seen.count("availableReplicas"))
        };
        let mut status =
            match self.seen.iter().min_by_key(progress).filter(|_| !self.progress.divided) {
                Some(least) => fields.iter().map(|field| (*field, least.count(field))).collect(),
                None => self.sums(fields),
            };
        // An override or an autoscaler may have given the members another count than the template's.
        if self.is_done() {
            for field in fields {
                status[field] =
                    if *field == "unavailableReplicas" { 0 } else { self.wanted() }.into();
            }
        }
        status
    }

    fn wanted(&self) -> i64 {
        self.template.replicas.unwrap_or(1).into()
    }

    fn is_stalled(&self) -> bool {
        self.seen.iter().any(|seen| {
            seen.copy.says(DEGRADED) == Truth::True || seen.state() == Some(CopyState::Unhealthy)
        })
    }

    pub(super) fn observe(&self, mut status: Value, looks_done: bool) -> Value {
        let (generation, before) =
            (self.template.generation, number(&self.stored["observedGeneration"]));
        let answered = !self.seen.is_empty()
            && self.seen.iter().all(|seen| seen.state().is_some_and(CopyState::is_carried_out));
        status["observedGeneration"] = match self.is_done() {
            true => generation,
            false if looks_done => before.min(generation - 1).max(0),
            false if answered || self.is_stalled() => generation,
            false => before,
        }
        .into();
        status
    }

    pub(super) fn deployment(&self) -> Value {
        let mut status =
            self.replicas(&[&COUNTS[..], &["updatedReplicas", "unavailableReplicas"]].concat());
        let [all, updated, available] = ["replicas", "updatedReplicas", "availableReplicas"]
            .map(|field| number(&status[field]));
        let is_available = |seen: &Seen| {
            seen.in_touch() && seen.condition("Available").is_some_and(|c| c["status"] == "True")
        };
        let minimum = self.is_done() || !self.seen.is_empty() && self.seen.iter().all(is_available);
        let (progressing, reason) = match (self.is_done(), self.is_stalled()) {
            (true, _) => (true, "NewReplicaSetAvailable"),
            (false, true) => (false, "ProgressDeadlineExceeded"),
            (false, false) => (true, "ReplicaSetUpdated"),
        };
        status["conditions"] = json!([
            self.condition(
                "Available",
                minimum,
                if minimum { "MinimumReplicasAvailable" } else { "MinimumReplicasUnavailable" },
                ""
            ),
            self.condition("Progressing", progressing, reason, &self.progress.ready.message),
        ]);
        self.observe(
            status,
            progressing && updated >= self.wanted() && all <= updated && available >= updated,
        )
    }

    /// For these, some tools look at nothing but the count of ready replicas.
    pub(super) fn set(&self, more: &[&str]) -> Value {
        let status = self.replicas(&[&COUNTS, more].concat());
        let looks_done = number(&status["readyReplicas"]) >= self.wanted();
        self.observe(status, looks_done)
    }

    pub(super) fn daemon_set(&self) -> Value {
        let status = self.sums(&[
            "currentNumberScheduled",
            "desiredNumberScheduled",
            "updatedNumberScheduled",
            "numberReady",
            "numberAvailable",
            "numberUnavailable",
            "numberMisscheduled",
        ]);
        let desired = number(&status["desiredNumberScheduled"]);
        let looks_done = ["updatedNumberScheduled", "numberAvailable"]
            .iter()
            .all(|field| number(&status[field]) >= desired);
        self.observe(status, looks_done)
    }

    /// The API server lets a Job's status move only forwards, and never again once it has finished.
    pub(super) fn job(&self) -> Value {
        let has = |status: &Value, kind| {
            super::condition_in(status, kind).is_some_and(|condition| condition["status"] == "True")
        };
        if has(self.stored, "Complete") || has(self.stored, "Failed") {
            return json!({});
        }
        let mut status = self.sums(&["active", "succeeded", "failed"]);
        if !self.progress.divided {
            status["succeeded"] = self.seen.iter().map(|seen| seen.count("succeeded")).min().into();
        }
        for field in ["succeeded", "failed"] {
            status[field] = number(&status[field]).max(number(&self.stored[field])).into();
        }
        let Some(start) = self.stored["startTime"].as_str().or(self.texts("startTime").min())
        else {
            return status;
        };
        status["startTime"] = start.into();

        let failed =
            self.seen.iter().find(|seen| seen.state().is_some() && has(seen.status, "Failed"));
        if let Some(failed) = failed {
            let message = format!("{}: {}", failed.copy.cluster, failed.copy.message);
            status["conditions"] = ["FailureTarget", "Failed"]
                .map(|kind| self.condition(kind, true, "JobFailed", &message))
                .into_iter()
                .collect();
            status["active"] = 0.into();
        } else if self.is_done() && self.seen.iter().all(|seen| has(seen.status, "Complete")) {
            let complete = |kind| {
                self.condition(
                    kind,
                    true,
                    "CompletionsReached",
                    "the Job is complete on every cluster",
                )
            };
            status["conditions"] =
                ["SuccessCriteriaMet", "Complete"].map(complete).into_iter().collect();
            status["completionTime"] = self.texts("completionTime").chain([start]).max().into();
            status["active"] = 0.into();
        }
        status
    }
}
