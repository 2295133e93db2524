//! A copy takes note of the workloads that have left its cluster, even while its own plan holds.
//!
//! A removed workload's Work is about to go, and nothing else says afterwards whether its pods still run.
//! A name with no Work behind it means that the Work was lost, so the copy would stay for good.

use towline_api::object::LocalReference;

use crate::application::needs::orphans_served;
use crate::model::{CopySpec, Plan, Role, Situation, WorkChange};

pub(super) fn with_departures_noted(situation: &Situation, mut plan: Plan) -> Plan {
    for cluster in orphans_served(situation) {
        if situation.kept_copy(cluster).is_some_and(|copy| !copy.spec.serves_orphan)
            && let Some(spec) = next_spec(situation, &mut plan, cluster)
        {
            spec.serves_orphan = true;
        }
    }
    let workloads = situation.dependents.iter().map(|dependent| &*dependent.copy);
    for workload in workloads.filter(|workload| workload.is_removed()) {
        let (cluster, name) = (workload.cluster(), LocalReference::to(workload.key()));
        let Some(copy) = situation.kept_copy(cluster) else { continue };
        if copy.served().all(|served| *served != name) {
            continue;
        }
        let Some(spec) = next_spec(situation, &mut plan, cluster) else { continue };
        if workload.spec.preserve && spec.required_by.contains(&name) {
            spec.serves_unmanaged = true;
            spec.preserve = true;
        }
        spec.required_by.retain(|served| *served != name);
        if spec.supports.as_ref() == Some(&name) {
            spec.supports.clone_from(&situation.application_on(cluster).workload);
        }
    }
    plan
}

/// What the plan writes for a copy that stays. If it wrote nothing there, it now writes what is stored.
fn next_spec<'a>(
    situation: &Situation,
    plan: &'a mut Plan,
    cluster: &str,
) -> Option<&'a mut CopySpec> {
    let copy = situation.kept_copy(cluster)?;
    if copy.spec.role == Role::HandWritten || !situation.fleet.contains_key(cluster) {
        return None;
    }
    let unchanged = || WorkChange::Write(Box::new(CopySpec::clone(&copy.spec)));
    match plan.works.entry(cluster.into()).or_insert_with(unchanged) {
        WorkChange::Write(spec) if !spec.is_removal() => Some(spec),
        _ => None,
    }
}
