//! One release as users see it.

use serde::Serialize;
use towline_api::policy::{Rollout, Stage};
use towline_api::release::{Change, Release, ReleaseState, StageStatus};
use towline_api::status::Time;

use super::history::History;
use crate::overview::Outlook;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseView {
    /// The name of its Release or ClusterRelease.
    pub name: String,
    pub number: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created: Option<Time>,
    pub state: ReleaseState,
    /// False until the hub has acted on it, or on a user's request. Until then `state` and `stages` are old.
    pub observed: bool,
    pub reason: String,
    pub message: String,
    /// What to do about it. Only the latest release has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<&'static str>,
    pub stage: String,
    pub stages: Vec<StageView>,
    pub changes: Vec<Change>,
    pub paused: bool,
    pub outdated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back_to: Option<u32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub failure: String,
    pub excused: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct StageView {
    #[serde(flatten)]
    pub status: StageStatus,
    pub gates: Vec<String>,
}

impl ReleaseView {
    /// `rollout` is the policy's, if it was read. It says nothing of the gates that earlier releases had.
    pub fn new(history: &History, release: &Release, rollout: Option<&Rollout>) -> Self {
        let Release { spec, status, metadata } = release;
        let is_latest = history.is_latest(release);
        let declared = match rollout {
            Some(rollout) if is_latest => &rollout.stages[..],
            _ => &[],
        };
        let stage = |status: &StageStatus| {
            let declared = declared.iter().find(|stage| stage.name == status.name);
            StageView { status: status.clone(), gates: declared.map(gates).unwrap_or_default() }
        };
        let outlook = Outlook::of(&status.common, release.generation());
        Self {
            name: release.name().into(),
            number: spec.number,
            created: metadata.creation_timestamp.clone(),
            state: status.state,
            observed: release.is_observed(),
            reason: outlook.reason,
            message: outlook.message,
            next: outlook.next.filter(|_| is_latest),
            stage: status.stage.clone(),
            stages: status.stages.iter().map(stage).collect(),
            changes: spec.changes.clone(),
            paused: is_latest && spec.paused,
            outdated: is_latest && status.outdated,
            last_good: spec.last_good,
            retry_of: spec.retry_of,
            rolled_back_to: status.rolled_back_to,
            failure: status.failure.clone(),
            excused: status.excused.clone(),
        }
    }

    /// Oldest first.
    pub fn all(history: &History, rollout: Option<&Rollout>) -> Vec<Self> {
        history.all().iter().map(|release| Self::new(history, release, rollout)).collect()
    }
}

/// What a release waits for in this stage, in the order in which it meets them.
pub(crate) fn gates(stage: &Stage) -> Vec<String> {
    let mut gates = Vec::new();
    if stage.approval {
        gates.push("approval".into());
    }
    if let Some(window) = &stage.window {
        let zone = match (&window.time_zone_label, &window.time_zone) {
            (Some(label), _) => format!("zone by label {label}"),
            (None, Some(zone)) => zone.clone(),
            (None, None) => "UTC".into(),
        };
        gates.push(format!("window \"{}\" for {} ({zone})", window.schedule, window.duration));
    }
    if let Some(soak) = &stage.soak {
        gates.push(format!("soak {soak}"));
    }
    gates
}
