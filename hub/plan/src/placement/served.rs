//! A copy stops naming a workload that has been deleted from its cluster, even while its own plan holds.
//!
//! The workload's Work is about to go. A name with no Work behind it means that the Work was lost and the
//! workload may still run, so the copy would be left on the cluster for good. If it supports another
//! workload there, it names that one, whose Work may yet be lost.

use towline_api::object::LocalReference;

use crate::model::{ClusterCopy, CopySpec, Plan, Situation, WorkChange};

pub(super) fn without_deleted_workloads(situation: &Situation, mut plan: Plan) -> Plan {
    let workloads = situation.dependents.iter().map(|dependent| &*dependent.copy);
    for workload in workloads.filter(|workload| is_deleted(workload)) {
        let (cluster, name) = (workload.cluster(), LocalReference::to(workload.key()));
        let Some(copy) = situation.kept_copy(cluster) else { continue };
        if !situation.fleet.contains_key(cluster) || copy.served().all(|served| *served != name) {
            continue;
        }
        let unchanged = || WorkChange::Write(Box::new(CopySpec::clone(&copy.spec)));
        if let WorkChange::Write(spec) = plan.works.entry(cluster.into()).or_insert_with(unchanged)
        {
            spec.required_by.retain(|served| *served != name);
            if spec.supports.as_ref() == Some(&name) {
                spec.supports.clone_from(&situation.application_on(cluster).workload);
            }
        }
    }
    plan
}

fn is_deleted(workload: &ClusterCopy) -> bool {
    workload.is_removed() && workload.spec.deletes() && !workload.left_pods_running()
}
