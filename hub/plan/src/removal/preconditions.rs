//! What a new order to delete rests on. The hub reads these objects from the API server, past its
//! caches, before it stores the order.

use std::collections::BTreeSet;

use towline_api::binding::BindingSpec;
use towline_api::object::{NamespacedName, ObjectKey};

use super::deletion::names;
use crate::model::{Plan, Situation, WorkChange};
use crate::select::policies::governing;

#[derive(Debug, Default, PartialEq)]
pub struct Preconditions {
    pub policies: BTreeSet<NamespacedName>,
    pub templates: BTreeSet<ObjectKey>,
}

/// `None` if the plan orders nothing deleted that was not already.
pub fn preconditions(situation: &Situation, plan: &Plan) -> Option<Preconditions> {
    let is_new_deletion = |(cluster, change): (&String, &WorkChange)| {
        let WorkChange::Write(spec) = change else { return false };
        let stored = situation.copy(cluster).map(|copy| &copy.spec);
        let is_newly_held = spec.held_removal.is_some()
            && stored.is_none_or(|stored| stored.held_removal.is_none());
        let was_ordered =
            stored.is_some_and(|stored| stored.deletes() && stored.order == spec.order);
        is_newly_held || spec.deletes() && !was_ordered
    };
    let is_postponed =
        |spec: Option<&BindingSpec>| spec.and_then(BindingSpec::postponed_deletion).is_some();
    let is_newly_postponed =
        is_postponed(plan.binding.as_ref()) && !is_postponed(situation.stored_spec());
    if !is_newly_postponed && !plan.works.iter().any(is_new_deletion) {
        return None;
    }

    let key = &situation.key;
    let of_dependents =
        situation.dependents.iter().filter_map(|dependent| dependent.binding.as_ref());
    let bindings = situation.binding.iter().chain(of_dependents);
    let mut policies: BTreeSet<_> =
        bindings.filter_map(|binding| binding.spec.last_policy().cloned()).collect();
    policies.extend(governing(situation).map(|(policy, _)| policy.reference()));

    let mut templates = BTreeSet::from([key.clone()]);
    if situation.is_being_deleted() && !key.namespace.is_empty() {
        templates.insert(ObjectKey::of_namespace(&key.namespace));
    }
    if situation.is_being_deleted() && !situation.namespace_deleting {
        for workload in situation.dependents.iter().map(|dependent| &dependent.copy) {
            if !templates.contains(workload.key()) && names(workload, key) {
                templates.insert(workload.key().clone());
            }
        }
    }
    Some(Preconditions { policies, templates })
}
