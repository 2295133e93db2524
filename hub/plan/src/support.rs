//! Where a supporting object goes when its policy chooses among clusters: to its workloads' choice.

use towline_api::binding::{BindingSpec, Placed, TargetCluster};
use towline_api::cluster::{Effect, Taint};
use towline_api::policy::Rules;

use crate::applications::can_belong;
use crate::conditions::Verdict;
use crate::schedule::filter::is_tolerated;
use crate::schedule::{Request, Schedule, chooses};
use crate::situation::Situation;
use crate::template::Template;

fn may_follow(situation: &Situation, rules: &Rules) -> bool {
    !situation.is_workload() && can_belong(&situation.key) && chooses(&rules.placement)
}

/// The clusters of its workloads. `None` if it is to be scheduled by itself.
pub(crate) fn clusters_to_follow(
    situation: &Situation,
    rules: &Rules,
) -> Option<Vec<TargetCluster>> {
    let targeted = situation.application.iter().filter(|(_, presence)| presence.targeted);
    let clusters: Vec<_> =
        targeted.map(|(name, _)| TargetCluster { name: name.clone(), replicas: None }).collect();
    (may_follow(situation, rules) && !clusters.is_empty()).then_some(clusters)
}

/// Notes how it is placed, and returns its schedule if it follows its workloads.
pub(crate) fn follow(
    situation: &Situation,
    template: &Template,
    spec: &mut BindingSpec,
    previous: &Schedule,
) -> Option<(Schedule, Verdict)> {
    let Some(mut clusters) = clusters_to_follow(situation, &spec.rules) else {
        spec.towline.placed = may_follow(situation, &spec.rules).then_some(Placed::Alone);
        spec.towline.strays.clear();
        return None;
    };
    let request = Request::new(&spec.rules.placement, template, &situation.fleet, previous);
    let extras = &mut spec.towline;
    // Nothing says why it is on those clusters, and an upgrade or a lost binding must delete nothing.
    if extras.placed.replace(Placed::WithWorkloads).is_none() {
        extras.strays = previous.clusters.iter().map(|target| target.name.clone()).collect();
    }
    let is_open = |name: &String| {
        situation.fleet.get(name).is_some_and(|member| {
            let taints = &member.traits.taints;
            !member.traits.purged && taints.iter().all(|taint| taint.effect != Effect::NoExecute)
        })
    };
    let is_ordered = request.is_edited() || spec.reschedule_triggered_at > extras.rescheduled_for;
    let has_workload =
        |name: &String| situation.application.get(name).is_some_and(|presence| presence.wanted);
    extras.strays.retain(|name| !is_ordered && is_open(name) && !has_workload(name));

    let basis = request.basis_on(&clusters[0].name);
    let strays = extras.strays.iter().cloned();
    clusters.extend(strays.map(|name| TargetCluster { name, replicas: None }));
    clusters.sort_by(|a, b| a.name.cmp(&b.name));
    extras.home = None;
    spec.graceful_eviction_tasks.retain(|task| {
        task.suppress_deletion && clusters.iter().all(|target| target.name != task.from_cluster)
    });
    let scheduled = Verdict::yes("Success", "the template goes wherever its policy's workloads do");
    Some((Schedule { clusters, basis }, scheduled))
}

/// Takes a supporting object off the drained clusters that its workloads have left. It needs no other
/// cluster to take its place there.
pub(crate) fn leave_drained(situation: &Situation, spec: &BindingSpec, next: &mut Schedule) {
    let has_workload =
        |name: &str| situation.application.get(name).is_some_and(|presence| presence.targeted);
    let evicts = |taint: &Taint| {
        taint.effect == Effect::NoExecute && !is_tolerated(&spec.rules.placement, taint)
    };
    let is_drained = |name: &str| {
        situation.fleet.get(name).is_some_and(|member| member.traits.taints.iter().any(evicts))
    };
    if next.clusters.iter().any(|target| has_workload(&target.name)) {
        next.clusters.retain(|target| has_workload(&target.name) || !is_drained(&target.name));
    }
}
