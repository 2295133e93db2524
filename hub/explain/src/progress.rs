//! Whether the release of a policy's templates, as they are now, has ended, and how.

use std::collections::BTreeSet;

use serde::Serialize;
use towline_api::policy::Rollout;
use towline_api::release::{Release, ReleaseState};

use crate::evidence::Evidence;
use crate::release::{History, ReleaseView};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Outcome {
    Pending,
    Succeeded,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Progress {
    pub policy: String,
    pub outcome: Outcome,
    pub message: String,
    /// A newer release is about to follow this one.
    pub superseding: bool,
    /// The release that was asked for, or else the latest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<ReleaseView>,
    /// The resources that the user may not read. An edit to those shows only once the hub has seen it.
    pub unseen: BTreeSet<String>,
}

/// Whether the latest release has ended, so that [`of_latest`] needs evidence.
pub fn needs_evidence(history: &History) -> bool {
    history.latest().is_some_and(|latest| latest.status.state != ReleaseState::Progressing)
}

/// `evidence` must have been read before `history`. Without it, the outcome is Pending.
pub fn of_latest(
    history: &History,
    rollout: Option<&Rollout>,
    evidence: Option<&Evidence>,
) -> Progress {
    let Some(latest) = history.latest() else {
        return Progress {
            policy: history.title(),
            outcome: Outcome::Pending,
            message: "waiting for the hub to make the first release".into(),
            superseding: false,
            release: None,
            unseen: BTreeSet::new(),
        };
    };
    let number = latest.spec.number;
    let mut progress = of_release(history, latest, rollout);
    let unreleased = match evidence.and_then(|evidence| evidence.unreleased.as_deref()) {
        None if latest.status.outdated => Some("the templates have changed"),
        None if latest.spec.retry && has_failed(latest) => Some("it is to be tried again"),
        found => found,
    };
    progress.superseding = unreleased.is_some();
    let wait = match (unreleased, evidence, progress.outcome) {
        (Some(why), ..) => Some(format!("waiting for the release after {number}: {why}")),
        (None, _, Outcome::Pending) => None,
        (None, None, _) => Some(format!("comparing release {number} with the templates")),
        (None, Some(Evidence { not_ready: Some(why), .. }), Outcome::Succeeded) => {
            Some(format!("release {number} has passed its stages, but not all is Ready: {why}"))
        }
        _ if latest.status.state == ReleaseState::Superseded => {
            Some(format!("waiting for the release after {number}"))
        }
        _ => None,
    };
    if let Some(message) = wait {
        // A Job that is in no release, such as a Helm hook, can fail for good too.
        let is_final = unreleased.is_none()
            && progress.outcome == Outcome::Succeeded
            && evidence.is_some_and(|evidence| evidence.has_failed_job);
        progress.outcome = if is_final { Outcome::Failed } else { Outcome::Pending };
        progress.message = message;
    }
    progress.unseen = evidence.map(|evidence| evidence.unseen.clone()).unwrap_or_default();
    progress
}

fn has_failed(release: &Release) -> bool {
    matches!(release.status.state, ReleaseState::Halted | ReleaseState::RolledBack)
}

/// How one release stands, whatever the templates are now.
pub fn of_release(history: &History, release: &Release, rollout: Option<&Rollout>) -> Progress {
    let view = ReleaseView::new(history, release, rollout);
    let (outcome, verb) = match view.state {
        _ if !view.observed => (Outcome::Pending, "is waiting"),
        ReleaseState::Progressing => (Outcome::Pending, "is under way"),
        ReleaseState::Succeeded => (Outcome::Succeeded, "has succeeded"),
        ReleaseState::Halted => (Outcome::Failed, "is halted"),
        ReleaseState::RolledBack => (Outcome::Failed, "was rolled back"),
        ReleaseState::Superseded => (Outcome::Failed, "was superseded"),
    };
    // The hub's message may begin with the same words.
    let message = match view.message.strip_prefix("it ").filter(|rest| rest.starts_with(verb)) {
        Some(rest) => format!("release {} {rest}", view.number),
        None => format!("release {} {verb}: {}", view.number, view.message),
    };
    Progress {
        policy: history.title(),
        outcome,
        message,
        superseding: false,
        release: Some(view),
        unseen: BTreeSet::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::release::tests::{history, release};

    fn outcome(release: &Release, evidence: Option<&Evidence>) -> Outcome {
        of_latest(&history([release.clone()]), None, evidence).outcome
    }

    #[test]
    fn an_ended_release_counts_only_for_the_templates_that_it_holds() {
        let agrees = Evidence::default();
        let edited = Evidence { unreleased: Some("it has changed".into()), ..agrees.clone() };
        for (state, ending) in [
            (ReleaseState::Succeeded, Outcome::Succeeded),
            (ReleaseState::Halted, Outcome::Failed),
            (ReleaseState::RolledBack, Outcome::Failed),
        ] {
            let mut release = release(1, state);
            assert_eq!(outcome(&release, Some(&agrees)), ending);
            assert_eq!(outcome(&release, Some(&edited)), Outcome::Pending);
            assert_eq!(outcome(&release, None), Outcome::Pending);
            release.status.outdated = true;
            assert_eq!(outcome(&release, Some(&agrees)), Outcome::Pending);
            release.status.outdated = false;
            release.metadata.generation = Some(2);
            assert_eq!(outcome(&release, Some(&agrees)), Outcome::Pending);
        }
    }

    #[test]
    fn success_needs_the_application_ready_and_a_retry_is_waited_for() {
        let troubled = Evidence { not_ready: Some("a pod crashes".into()), ..Evidence::default() };
        let succeeded = release(1, ReleaseState::Succeeded);
        assert_eq!(outcome(&succeeded, Some(&troubled)), Outcome::Pending);
        let mut halted = release(1, ReleaseState::Halted);
        assert_eq!(outcome(&halted, Some(&troubled)), Outcome::Failed);
        halted.spec.retry = true;
        assert_eq!(outcome(&halted, Some(&troubled)), Outcome::Pending);
        assert_eq!(of_latest(&history([]), None, Some(&troubled)).outcome, Outcome::Pending);
    }
}
