//! Why a cluster's release does not have a change.
//!
//! These messages go on a binding, which its namespace's team reads. So they name no object of another namespace.

use towline_api::release::{Release, ReleaseState, StageState};

use crate::model::{Assignment, Reason, Releases, names_another_namespace};

const ELSEWHERE: &str = "the cause is in another namespace";

/// For a change that is in no release yet.
pub(super) fn not_released(releases: &Releases, change: &str, namespace: &str) -> (Reason, String) {
    let mut message = format!("{change} waits for the policy's next release");
    if let Some(obstacle) = &releases.obstacle {
        // It begins with its object, as `Kind namespace/name`.
        let subject = obstacle.split(' ').nth(1).and_then(|name| name.split_once('/'));
        let is_foreign = !namespace.is_empty() && subject.is_some_and(|(its, _)| its != namespace);
        let why = if is_foreign { ELSEWHERE } else { obstacle };
        message += &format!(", which cannot be made: {why}");
    }
    (Reason::WaitingForRelease, message)
}

/// For a change that is in the latest release.
pub(super) fn not_reached(
    latest: &Release,
    assignment: Assignment,
    change: &str,
    namespace: &str,
) -> (Reason, String) {
    let (number, status) = (latest.spec.number, &latest.status);
    if let Some(earlier) = status.rolled_back_to {
        let why = match status.failure.as_str() {
            "" => "it was undone",
            failure
                if !namespace.is_empty() && names_another_namespace(latest, failure, namespace) =>
            {
                ELSEWHERE
            }
            failure => failure,
        };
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_binding_is_not_told_of_another_namespaces_object() {
        let failure = "east: Deployment bank/vault: it is unhealthy";
        let vault = json!({"group": "apps", "version": "v1", "kind": "Deployment", "namespace": "bank", "name": "vault", "content": {"template": "id"}});
        let spec = json!({"policy": "all", "number": 2, "id": "x", "objects": [vault]});
        let status = json!({"rolledBackTo": 1, "failure": failure});
        let release = json!({"metadata": {}, "spec": spec, "status": status});
        let release = serde_json::from_value(release).unwrap();
        let releases = Releases::new([], Some("Secret bank/vault: it is refused".into()));
        for (namespace, is_told) in [("bank", true), ("", true), ("shop", false)] {
            for (_, message) in [
                not_reached(&release, Assignment::default(), "the change", namespace),
                not_released(&releases, "the change", namespace),
            ] {
                assert_eq!(message.contains("bank/vault"), is_told, "{message}");
                assert_eq!(message.ends_with(ELSEWHERE), !is_told, "{message}");
            }
        }
    }
}
