//! One policy's releases: when the next one is made, and which clusters are given the latest.
//!
//! A release's status assigns each cluster one release, and every object's own plan follows that. So a
//! cluster gets all of a release or none, and no Work or binding holds any progress.

mod approvals;
mod draft;
mod failure;
mod progress;
mod situation;
mod stages;
mod standing;
mod starting;
mod walk;

use std::sync::Arc;
use std::time::Duration;

use towline_api::release::{Approval, ApprovalStatus, Release, ReleaseState, ReleaseStatus};

use self::approvals::approval_status;
pub use self::draft::Draft;
use self::draft::{Gathered, draft, gather, obstacle};
use self::progress::advance;
pub use self::situation::{Part, PolicySituation};
pub use self::walk::stage_of;
use crate::model::{Reason, StoredManifest, Verdict};
use crate::status::conditions::Conditions;

const HISTORY_LIMIT: u8 = 10;

/// The writes that are due, in the order in which they must be made.
#[derive(Debug, Default)]
pub struct ReleasePlan {
    /// Newest first. The assignments pass to a new release before the one before it drops them.
    pub statuses: Vec<(Arc<Release>, ReleaseStatus)>,
    pub approval_statuses: Vec<(Arc<Approval>, ApprovalStatus)>,
    /// Those of them that are not stored must be, before the draft.
    pub manifests: Vec<Arc<StoredManifest>>,
    pub draft: Option<Draft>,
    /// What keeps the next release from being made, if that is more than a moment's wait.
    pub obstacle: Option<String>,
    pub expired_approvals: Vec<Arc<Approval>>,
    pub expired: Vec<Arc<Release>>,
    pub wake_after: Option<Duration>,
}

pub fn plan(situation: &PolicySituation) -> ReleasePlan {
    let mut plan = ReleasePlan::default();
    let staged = situation.policy.as_deref().and_then(|one| Some((one, one.staged_rollout()?)));
    let Some((policy, rollout)) = staged else {
        // A policy that is gone may be created again. Releases that outlived their stages would be stale.
        if situation.policy.is_some() || !situation.has_bound_templates {
            plan.expired.extend(situation.releases.iter().cloned());
            plan.expired_approvals.clone_from(&situation.approvals);
        }
        return plan;
    };

    let mut latest = situation.releases.latest().map(|latest| Release::clone(latest));
    let gathered =
        gather(situation).inspect_err(|key| plan.obstacle = obstacle(situation, key)).ok();
    if let (Some(latest), Some(gathered)) = (&mut latest, &gathered) {
        latest.status.outdated = gathered.differs_from(latest);
    }
    if let Some(latest) = latest.as_mut().filter(|latest| !situation.is_retired(latest)) {
        (latest.status, plan.wake_after) = advance(situation, policy, rollout, latest);
    }
    if let Some(Gathered { objects, deleted, manifests }) = gathered {
        plan.draft = draft(situation, latest.as_ref(), objects, deleted);
        plan.manifests = manifests;
        if let Some(latest) = &mut latest {
            latest.status.outdated |= plan.draft.is_some();
        }
    }

    let limit = rollout.history_limit.unwrap_or(HISTORY_LIMIT).into();
    let mut newest_first = situation.releases.iter().rev().enumerate();
    if let (Some((_, stored)), Some(latest)) = (newest_first.next(), &latest) {
        plan.statuses.push((stored.clone(), latest.status.clone()));
    }
    for (age, release) in newest_first {
        if age >= limit && !is_needed(situation, latest.as_ref(), release) {
            plan.expired.push(release.clone());
        } else {
            plan.statuses.push((release.clone(), superseded(situation, release)));
        }
    }
    for approval in &situation.approvals {
        match plan.statuses.iter().find(|(release, _)| release.name() == approval.spec.release) {
            Some((release, status)) => {
                let status = approval_status(approval, release, status, situation.clock.now);
                plan.approval_statuses.push((approval.clone(), status));
            }
            None => plan.expired_approvals.push(approval.clone()),
        }
    }
    plan.statuses.retain(|(release, status)| release.status != *status);
    plan.approval_statuses.retain(|(approval, status)| approval.status != *status);
    plan
}

/// Whether some cluster has the release, or could be returned to it.
fn is_needed(situation: &PolicySituation, latest: Option<&Release>, release: &Release) -> bool {
    let number = Some(release.spec.number);
    situation.releases.in_use().any(|used| used.spec.number == release.spec.number)
        || release.status.assignments.is_some()
        || latest.is_some_and(|latest| {
            latest.spec.last_good == number || latest.status.rolled_back_to == number
        })
}

fn superseded(situation: &PolicySituation, release: &Release) -> ReleaseStatus {
    let mut status = ReleaseStatus { assignments: None, outdated: false, ..release.status.clone() };
    let conditions = Conditions::new(&status.common, release.generation(), situation.clock.now);
    if status.state == ReleaseState::Progressing {
        status.state = ReleaseState::Superseded;
        let message = "a newer release came before this one had ended";
        status.common = conditions.finish(Verdict::no(Reason::Superseded, message), false);
    } else {
        status.common = conditions.renewed();
    }
    status
}
