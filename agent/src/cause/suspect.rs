//! One workload that is not healthy, and what its report says.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;
use towline_kinds::json::{retain, text};
use towline_proto::tidy;
use towline_proto::v1::{Health, ObjectId, Outcome, Report};

use super::evidence::{Findings, Workload};
use super::finding::Cause;
use crate::desired::StoredCause;
use crate::object::interpreter;

/// A workload that is healthy again within this time is not looked into.
pub(super) const GRACE: Duration = Duration::from_secs(2);

/// What a pass saw of an object, besides its report.
pub(crate) struct Sighting<'a> {
    pub(crate) id: &'a ObjectId,
    pub(crate) uid: &'a str,
    pub(crate) manifest: &'a str,
    /// It looks healthy, and has yet to stay so.
    pub(crate) is_settling: bool,
    pub(crate) stored: Option<&'a StoredCause>,
}

fn version(uid: &str, manifest: &str) -> String {
    format!("{uid} {manifest}")
}

/// What a workload owns directly, which says how far below it its pods are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Depth {
    Pods,
    ReplicaSets,
    Workloads,
}

pub(super) struct Suspect {
    workload: Workload,
    manifest: String,
    pub(super) depth: Depth,
    /// When its grace ends.
    pub(super) due: Instant,
    has_ended: bool,
    /// It has ended and been looked into, so there is no more to learn.
    pub(super) is_closed: bool,
    cause: Option<Cause>,
    /// The latest that it has had.
    last_cause: Option<Cause>,
    /// What was last reported under this cause.
    reported: Option<Report>,
}

/// Whether pods could explain this report. With no status, no controller has made any yet.
fn is_suspect(id: &ObjectId, report: &Report) -> bool {
    report.outcome() == Outcome::Applied
        && matches!(report.health(), Health::Progressing | Health::Failed)
        && (!report.status.is_empty() || report.status_omitted)
        && !id.namespace.is_empty()
        && interpreter(id).facts().is_workload(false)
}

impl Suspect {
    /// What is to be remembered after this report. A new object or manifest starts afresh.
    pub(super) fn after(
        before: Option<Self>,
        seen: &Sighting,
        report: &Report,
        now: Instant,
    ) -> Option<Self> {
        if !is_suspect(seen.id, report) {
            return None;
        }
        let before =
            before.filter(|old| old.workload.uid == seen.uid && old.manifest == seen.manifest);
        // A crash loop settles between its crashes, and so does every ordinary rollout at its end.
        if seen.is_settling {
            return before.filter(|old| old.cause.as_ref().is_some_and(Cause::is_restarting));
        }
        let mut suspect = before.unwrap_or_else(|| Self::new(seen, now));
        let status: Value = serde_json::from_slice(&report.status).unwrap_or_default();
        suspect.workload.revision = text(&status["updateRevision"]).into();
        suspect.has_ended = report.ended;
        suspect.is_closed &= report.ended;
        Some(suspect)
    }

    fn new(seen: &Sighting, now: Instant) -> Self {
        let facts = interpreter(seen.id).facts();
        let depth = match seen.id.kind.as_str() {
            _ if facts.is_custom => Depth::Workloads,
            "Deployment" => Depth::ReplicaSets,
            _ => Depth::Pods,
        };
        let runs_once = facts.runs_to_completion;
        let stored =
            seen.stored.filter(|stored| stored.version == version(seen.uid, seen.manifest));
        let cause = stored.map(Cause::remembered);
        Self {
            workload: Workload { uid: seen.uid.into(), runs_once, revision: String::new() },
            manifest: seen.manifest.into(),
            depth,
            due: now + GRACE,
            has_ended: false,
            is_closed: false,
            last_cause: cause.clone(),
            cause,
            reported: None,
        }
    }

    pub(super) fn to_store(&self) -> Option<StoredCause> {
        Some(self.cause.as_ref()?.to_store(version(&self.workload.uid, &self.manifest)))
    }

    /// Says whether its cause has changed.
    pub(super) fn review(&mut self, findings: &Findings) -> bool {
        let mut cause = findings.worst(&self.workload);
        self.last_cause = cause.clone().or(self.last_cause.take());
        if self.has_ended {
            // A Job that gives up deletes the pods that it still has.
            cause.clone_from(&self.last_cause);
            self.is_closed = true;
        }
        let is_news = cause != self.cause;
        if is_news {
            self.cause = cause;
            self.reported = None;
        }
        is_news
    }

    /// Puts the cause at the head of the report. A crash loop keeps the message and status that it had
    /// between its runs, or each restart would be two writes on the hub.
    pub(super) fn explain(&mut self, report: &mut Report, is_settling: bool) {
        let Some(cause) = &self.cause else { return };
        report.cause = tidy(&cause.text);
        report.message = match report.message.as_str() {
            "" => tidy(&cause.in_full()),
            message => tidy(&format!("{}; {message}", cause.in_full())),
        };
        match &self.reported {
            Some(earlier) if is_settling || says_the_same(earlier, report) => {
                report.message.clone_from(&earlier.message);
                report.status.clone_from(&earlier.status);
            }
            _ if cause.is_restarting() && !is_settling => self.reported = Some(report.clone()),
            _ => {}
        }
    }
}

/// Whether they differ only in the times of the status's conditions.
fn says_the_same(one: &Report, other: &Report) -> bool {
    let timeless = |report: &Report| {
        let mut status: Value = serde_json::from_slice(&report.status).unwrap_or_default();
        if let Some(Value::Array(conditions)) = status.get_mut("conditions") {
            for condition in conditions.iter_mut() {
                retain(condition, "", |field| !field.ends_with("Time"));
            }
            // The Deployment controller moves a condition to the end when it changes it.
            conditions.sort_by_key(|condition| condition["type"].to_string());
        }
        status
    };
    one.message == other.message && timeless(one) == timeless(other)
}
