//! Which approvals count for a release.

use jiff::Timestamp;
use towline_api::release::{Approval, ApprovalStatus, Release, ReleaseStatus, StageStatus};

use super::situation::PolicySituation;
use crate::model::{Reason, Verdict, whole_seconds};
use crate::status::conditions::Conditions;

fn is_for(approval: &Approval, release: &Release, stage: &str) -> bool {
    let spec = &approval.spec;
    spec.release == release.name() && spec.release_id == release.spec.id && spec.stage == stage
}

/// Copies the first approval into the stage's status, where it outlives its own object.
pub(super) fn record_approval(
    situation: &PolicySituation,
    release: &Release,
    stage: &mut StageStatus,
) {
    let given = situation.approvals.iter().filter(|one| is_for(one, release, &stage.name));
    if let Some(first) = given.min_by_key(|approval| &approval.metadata.creation_timestamp)
        && stage.approved_by.is_empty()
    {
        stage.approved_by.clone_from(&first.spec.approver);
        let created = first.metadata.creation_timestamp.clone();
        stage.approved_at = created.or(Some(whole_seconds(situation.clock.now)));
    }
}

/// `status` is the release's.
pub(super) fn approval_status(
    approval: &Approval,
    release: &Release,
    status: &ReleaseStatus,
    now: Timestamp,
) -> ApprovalStatus {
    let stage = status.stages.iter().find(|stage| is_for(approval, release, &stage.name));
    let ready = match stage.filter(|stage| !stage.approved_by.is_empty()) {
        Some(StageStatus { name, approved_by, .. }) => {
            Verdict::yes(Reason::ApprovalCounted, format!("{approved_by} approved stage {name}"))
        }
        None if approval.spec.release_id != release.spec.id => {
            Verdict::no(Reason::ApprovalUnused, "it is for another release of that name")
        }
        None => Verdict::no(Reason::ApprovalUnused, "no stage of that name needs an approval"),
    };
    let conditions = Conditions::new(&approval.status.common, approval.generation(), now);
    ApprovalStatus { common: conditions.finish(ready, false) }
}
