//! Making, withdrawing and reading an order to remove a copy.

use serde_json::json;
use towline_api::content::Deletion;
use towline_api::drift::ApplyType;
use towline_api::manifest::Manifest;
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_api::work::RemoveReason;
use towline_kinds::Dependents;

use crate::model::{
    Action, Cascade, ClusterCopy, CopySpec, Order, Role, Situation, WorkChange, default_spec,
    facts, interpreter,
};

#[derive(Clone, Copy)]
pub(crate) struct Removal {
    pub(crate) reason: RemoveReason,
    /// Release the object, and do not delete it.
    pub(crate) preserve: bool,
    /// Its policy is ReportDiff by now, so the order writes nothing, whatever the copy's strategy.
    pub(crate) only_compares: bool,
}

impl Removal {
    /// Leaves the object running, unmanaged.
    pub(crate) const RELEASE: Self =
        Self { reason: RemoveReason::NoLongerWanted, preserve: true, only_compares: false };

    /// The copy's spec, with this order.
    pub(crate) fn of(self, copy: &ClusterCopy) -> CopySpec {
        let mut spec = CopySpec::clone(&copy.spec);
        spec.order = Order::Remove(Some(self.reason));
        spec.preserve = self.preserve;
        if self.only_compares {
            spec.apply_strategy.r#type = ApplyType::ReportDiff;
        }
        spec
    }
}

/// Whether deleting the object, as this manifest has it, would delete its volume claims.
pub(super) fn deletes_claims(manifest: &Manifest) -> bool {
    facts(manifest.key()).has_claims_per_replica
        && interpreter(manifest.key())
            .deletion_cost(&manifest.to_value(), Dependents::Deleted)
            .is_some()
}

/// The reason for removing a copy that a rollout may have held at an earlier revision.
pub(super) fn reason_for(copy: &ClusterCopy, deletion: &Deletion) -> RemoveReason {
    if deletion.orphan {
        RemoveReason::TemplateOrphaned
    } else if deletion.retains_claims && deletes_claims(&copy.spec.manifest) {
        RemoveReason::TemplateDeletedRetainingClaims
    } else {
        RemoveReason::TemplateDeleted
    }
}

/// The copy with the manifest that it has, and with any order to remove it withdrawn.
pub(crate) fn staying(copy: &ClusterCopy) -> CopySpec {
    CopySpec { order: Order::Keep, ..CopySpec::clone(&copy.spec) }
}

/// The change that brings a copy which is no target's to `next`, if one is due.
pub(crate) fn change_to(
    situation: &Situation,
    copy: &ClusterCopy,
    next: Option<CopySpec>,
) -> Option<(String, WorkChange)> {
    let change = if situation.fleet.contains_key(copy.cluster()) {
        WorkChange::Write(Box::new(next.filter(|next| *next != *copy.spec)?))
    } else {
        // A cluster that left the fleet keeps its workloads. If it joins again they are orphans, and
        // no Work is left to be ordered removed.
        WorkChange::Delete
    };
    Some((copy.cluster().into(), change))
}

/// Deleting one of these takes other objects with it.
pub(super) fn holds_other_objects(key: &ObjectKey) -> bool {
    key.is_namespace() || key.is_crd()
}

/// Deleting one of these takes data or other objects with it, so scheduling only releases it.
pub(super) fn outlives_scheduling(key: &ObjectKey) -> bool {
    holds_other_objects(key) || facts(key).is_storage
}

/// The order with which `towline prune` removes an orphan.
pub fn pruning(orphan: &ResourceIdentifier) -> CopySpec {
    let key = orphan.key();
    let metadata = json!({"name": key.name, "namespace": key.namespace});
    let stub = json!({"apiVersion": orphan.api_version(), "kind": key.kind, "metadata": metadata});
    CopySpec {
        order: Order::Remove(Some(RemoveReason::Pruned)),
        preserve: holds_other_objects(&key),
        ..default_spec(Manifest::new(stub), Role::HandWritten)
    }
}

/// A template that is deleted and made again reaches a member as just that, however late: it may differ
/// in what cannot be changed in place. A Job or Pod is meant to run again, even if it was only released.
pub(crate) fn must_finish_removal(spec: &CopySpec) -> bool {
    spec.remove_reason().is_some_and(RemoveReason::ends_template)
        && (spec.deletes() || facts(spec.manifest.key()).runs_to_completion)
}

/// Whether an agent that knows no cascades, and does not look for volume claims before it deletes,
/// would do harm with this order.
pub fn needs_careful_agent(spec: &CopySpec) -> bool {
    let Action::Delete { cascade, spare_data, .. } = spec.action() else { return false };
    cascade != Cascade::Background || spare_data && facts(spec.manifest.key()).may_own_claims()
}
