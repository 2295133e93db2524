//! What a rebalance would do to one template, by the hub's own planning.

use towline_api::binding::{Binding, BindingSpec};
use towline_api::object::ObjectKey;
use towline_api::rebalancer::Rebalance;
use towline_plan::placement::plan;

use crate::snapshot::Snapshot;

/// The binding as the hub would store it on a request, with the answer. An error says why that is unknown.
pub fn rebalanced(mut snapshot: Snapshot, key: &ObjectKey) -> Result<BindingSpec, String> {
    if !snapshot.can_plan(key) {
        return Err("you may not read all that its placement depends on".into());
    }
    let mut binding = Binding::clone(snapshot.binding(key).ok_or("it has no binding any more")?);
    binding.spec.towline.rebalance = Some(Rebalance::default().into());
    snapshot.index.set_binding(binding.into());
    let plan = plan(&snapshot.situation(key));
    plan.binding.filter(|spec| !spec.awaits_rebalance()).ok_or(plan.scheduled.message)
}
