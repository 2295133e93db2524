//! Why a cluster's release does not have a change.

use towline_api::release::{Release, ReleaseState, StageState};

use crate::model::{Assignment, Reason, Releases};

/// For a change that is in no release yet.
pub(super) fn not_released(releases: &Releases, change: &str) -> (Reason, String) {
    let mut message = format!("{change} waits for the policy's next release");
    if let Some(obstacle) = &releases.obstacle {
        message += &format!(", which cannot be made: {obstacle}");
    }
    (Reason::WaitingForRelease, message)
}

/// For a change that is in the latest release.
pub(super) fn not_reached(
    latest: &Release,
    assignment: Assignment,
    change: &str,
) -> (Reason, String) {
    let (number, status) = (latest.spec.number, &latest.status);
    if let Some(earlier) = status.rolled_back_to {
        let why = if status.failure.is_empty() { "it was undone" } else { &status.failure };
        let message = format!("release {number} was rolled back to release {earlier}: {why}");
        return (Reason::RolledBack, message);
    }
    if assignment.release == Some(number) {
        return (Reason::WaitingForRelease, format!("it is getting release {number}"));
    }
    let stage = status.stages.iter().find(|stage| stage.name == status.stage);
    let (reason, state) = match (status.state, stage.map(|stage| stage.state)) {
        (ReleaseState::Halted, _) => (Reason::ReleaseHalted, "is halted"),
        _ if latest.spec.paused => (Reason::ReleasePaused, "is paused"),
        (ReleaseState::Succeeded, _) | (_, None) => {
            let message = format!("{change} is in release {number}, which has yet to reach it");
            return (Reason::WaitingForRelease, message);
        }
        (_, Some(StageState::WaitingForApproval)) => {
            (Reason::WaitingForApproval, "waits for approval")
        }
        (_, Some(StageState::WaitingForWindow)) => (Reason::WaitingForWindow, "waits for a window"),
        _ => (Reason::WaitingForRelease, "is"),
    };
    (reason, format!("{change} is in release {number}, which {state} at stage {}", status.stage))
}
