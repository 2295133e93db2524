//! The removals that a rollout orders: of what a release deletes, of what a rollback takes back, and of
//! a copy whose template was created again.

use towline_api::content::Deletion;
use towline_api::work::RemoveReason;

use super::deletion::held_for;
use super::order::{Removal, deletes_claims, holds_other_objects, must_finish_removal, reason_for};
use crate::model::{ClusterCopy, CopySpec, Releases, Situation, released};

fn preserves(situation: &Situation, copy: &ClusterCopy) -> bool {
    let policy = situation.stored_spec().and_then(|spec| situation.policy(spec.last_policy()?));
    copy.spec.preserve || policy.is_some_and(|one| one.spec.rules.preserves())
}

/// `None` while the copy stays for a workload's older pods.
pub(crate) fn deleted_by_release(
    situation: &Situation,
    copy: &ClusterCopy,
    deletion: &Deletion,
) -> Option<CopySpec> {
    let preserve = deletion.preserve || preserves(situation, copy);
    let must_wait = !deletion.orphan && !preserve && held_for(situation, copy.cluster()).is_some();
    let removal = Removal { reason: reason_for(copy, deletion), preserve, only_compares: false };
    (!must_wait).then(|| removal.of(copy))
}

/// No user ordered this, so the agent spares any claim that it would cost.
pub(crate) fn rolled_back(situation: &Situation, copy: &ClusterCopy) -> CopySpec {
    let preserve = preserves(situation, copy);
    Removal { reason: RemoveReason::NoLongerWanted, preserve, only_compares: false }.of(copy)
}

/// The order that must be carried out before the cluster gets `next`, if one must.
pub(crate) fn to_be_replaced(
    situation: &Situation,
    copy: &ClusterCopy,
    next: &CopySpec,
) -> Option<CopySpec> {
    if !copy.is_replaced_by(next) || holds_other_objects(copy.key()) {
        return None;
    }
    let has_returned = |releases: &Releases| {
        let assignment = releases.assignment(copy.cluster());
        let release = releases.release_on(copy.cluster());
        assignment.returned
            && release.is_some_and(|release| released(release, copy.key()).is_some())
    };
    let is_return = !next.content.is_empty()
        && situation.releases.values().any(|releases| has_returned(releases));
    let reason = match (&copy.spec.recreated, &next.recreated) {
        // Its pods were kept on the way here, and may be another version's by now.
        (Some(old), _) if is_return && old.orphan => RemoveReason::TemplateOrphaned,
        _ if is_return => RemoveReason::RolledBack,
        (_, Some(new)) => {
            let retains_claims = !deletes_claims(&next.manifest);
            reason_for(copy, &Deletion { orphan: new.orphan, retains_claims, preserve: false })
        }
        (_, None) => return None,
    };
    let preserve = preserves(situation, copy) || next.preserve;
    let order = Removal { reason, preserve, only_compares: false }.of(copy);
    must_finish_removal(&order).then_some(order)
}
