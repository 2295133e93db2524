//! Whether the policies of the workloads that share a dependency agree on how to treat it.

use std::collections::BTreeSet;

use towline_api::binding::BindingSpec;

use crate::application::needs::Needs;
use crate::model::{Reason, Verdict, some_of};

/// The DependentsDisagree condition. A dependency with a policy of its own goes by that.
pub(super) fn dependents_disagree(spec: &BindingSpec, needs: &Needs) -> Verdict {
    let agree = Verdict::no(Reason::DependentsAgree, "no workloads that need it disagree on it");
    if spec.has_own_rules() || spec.required_by.len() < 2 {
        return agree;
    }
    let dependents = needs.values().flat_map(|need| &need.dependents);
    let theirs: Vec<_> = dependents.filter_map(|one| Some(&one.binding.as_ref()?.spec)).collect();

    let mut differences = Vec::new();
    if theirs.iter().any(|one| one.take_over() != theirs[0].take_over()) {
        differences.push("conflictResolution or whenToTakeOver, so the boldest counts");
    }
    let preserves = |one: &BindingSpec| one.rules.preserves();
    if theirs.iter().any(|one| preserves(one) != preserves(theirs[0])) {
        differences.push("preserveResourcesOnDeletion, so it is preserved");
    }
    if differences.is_empty() {
        return agree;
    }
    let policies: BTreeSet<_> = theirs.iter().filter_map(|one| one.last_policy()).collect();
    let message = format!(
        "the policies of the workloads that need it ({}) differ in {}",
        some_of(policies, ", "),
        differences.join(", and in ")
    );
    Verdict::yes(Reason::DependencyPolicyConflict, message)
}
