//! Make before break: which targets must run before another cluster gives up its copy or its share.

use std::collections::{BTreeMap, BTreeSet};

use towline_api::binding::{BindingSpec, TargetCluster};
use towline_api::work::RemoveReason;

use crate::application::needs::Needs;
use crate::application::proof::has_taken_over;
use crate::model::{ClusterCopy, Order, Role, Schedule, Situation, deleted_in};

/// Whether this copy, should it stop being a target, stays until a replacement is Ready.
pub(crate) fn awaits_replacement(copy: &ClusterCopy) -> bool {
    let stays = matches!(copy.spec.order, Order::Keep | Order::Retain);
    let is_replaced = copy.spec.remove_reason() == Some(RemoveReason::Replaced);
    copy.spec.role != Role::NamespaceOfContents && (stays || is_replaced)
}

/// The replicas that a target has, if those are more than its share.
pub(crate) fn surplus(situation: &Situation, target: &TargetCluster) -> Option<i32> {
    let replicas = situation.kept_copy(&target.name)?.spec.replicas?;
    (Some(replicas) > target.replicas).then_some(replicas)
}

/// Whether the targets that gain replicas run them, so that others may give theirs up.
pub(crate) fn may_shrink(situation: &Situation, binding: &BindingSpec) -> bool {
    let gains = |target: &&TargetCluster| {
        binding.towline.replacements.contains(&target.name)
            && target.replicas > Some(0)
            && surplus(situation, target).is_none()
    };
    let runs_them = |target: &TargetCluster| {
        let sent = situation.copy(&target.name).map(|copy| copy.spec.replicas);
        sent == Some(target.replicas) && has_taken_over(situation, binding, target)
    };
    !binding.towline.basis.divided || binding.clusters.iter().filter(gains).all(runs_them)
}

/// The targets of `next` that must be Ready before a leaving copy may go, or a share may shrink.
pub(super) fn replacements(
    situation: &Situation,
    previous: &Schedule,
    next: &Schedule,
    needs: &Needs,
) -> Vec<String> {
    let targets: BTreeSet<_> = next.names().collect();
    let is_leaving = |copy: &ClusterCopy| {
        let cluster = copy.cluster();
        !targets.contains(cluster)
            && !needs.contains_key(cluster)
            && situation.fleet.contains_key(cluster)
            && awaits_replacement(copy)
    };
    let shrinks = |target| next.basis.divided && surplus(situation, target).is_some();
    if !situation.own_copies().any(is_leaving) && !next.clusters.iter().any(shrinks) {
        return Vec::new();
    }
    // A lost binding no longer says who was taking over, so all may be.
    let Some(stored) = situation.live_spec() else {
        return targets.into_iter().map(Into::into).collect();
    };

    let listed: BTreeSet<_> = stored.towline.replacements.iter().collect();
    let shares: BTreeMap<_, _> =
        previous.clusters.iter().map(|target| (&target.name, target.replicas)).collect();
    let is_divided = previous.basis.divided || next.basis.divided;
    let takes_over = |target: &&TargetCluster| {
        // It will never run the object. A share would be lost, though, so that does wait.
        if !is_divided && is_deleted_by_release(situation, &target.name) {
            return false;
        }
        // A cluster that has never applied the object is no place to leave it, however long it has
        // been a target.
        let copy = situation.copy(&target.name).filter(|copy| copy.was_applied());
        let (Some(copy), Some(share)) = (copy, shares.get(&target.name)) else { return true };
        let grows = is_divided && target.replicas > copy.spec.replicas.min(*share);
        grows || listed.contains(&target.name)
    };
    next.clusters.iter().filter(takes_over).map(|target| target.name.clone()).collect()
}

/// Whether the template is deleted, and the cluster's release has that deletion.
fn is_deleted_by_release(situation: &Situation, cluster: &str) -> bool {
    let mut assigned = situation.releases.values().filter_map(|all| all.release_on(cluster));
    situation.stands_in_for.is_some()
        && assigned.any(|release| deleted_in(release, &situation.key).is_some())
}
