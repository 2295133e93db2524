//! Where a supporting object goes when its policy chooses among clusters: to its workloads' choice.

use towline_api::binding::TargetCluster;
use towline_api::cluster::Effect;
use towline_api::policy::Rules;

use super::request::chooses;
use super::subject::Subject;
use crate::application::groups::can_belong;
use crate::model::{Schedule, Situation, target};
use crate::select::clusters::untolerated;

/// Whether it is a supporting object under a placement that chooses among clusters.
pub(crate) fn may_follow(situation: &Situation, rules: &Rules) -> bool {
    !situation.is_workload() && can_belong(&situation.key) && chooses(&rules.placement)
}

/// The clusters of its workloads. `None` if it is to be scheduled by itself.
pub(crate) fn clusters_to_follow(
    situation: &Situation,
    rules: &Rules,
) -> Option<Vec<TargetCluster>> {
    let targeted = situation.application.iter().filter(|(_, presence)| presence.targeted);
    let clusters: Vec<_> = targeted.map(|(name, _)| target(name, None)).collect();
    (may_follow(situation, rules) && !clusters.is_empty()).then_some(clusters)
}

pub(crate) struct Following {
    pub(crate) schedule: Schedule,
    /// The targets that have none of its workloads.
    pub(crate) strays: Vec<String>,
}

/// Its schedule, if it follows its workloads.
pub(crate) fn follow(subject: Subject, previous: &Schedule) -> Option<Following> {
    let situation = subject.situation;
    let stored = &subject.binding.towline;
    let mut clusters = clusters_to_follow(situation, subject.rules)?;
    let basis = subject.request(previous).basis_on(&clusters[0].name);

    // If nothing says how it got its clusters, it keeps them: an upgrade or a lost binding must
    // delete nothing.
    let mut strays = match stored.placed {
        Some(_) => stored.strays.clone(),
        None => previous.names().map(Into::into).collect(),
    };
    if subject.is_change_requested(previous) {
        strays.clear();
    }
    strays.retain(|name| is_open(situation, name) && !situation.application_on(name).wanted);

    clusters.extend(strays.iter().map(|name| target(name, None)));
    clusters.sort_by(|a, b| a.name.cmp(&b.name));
    Some(Following { schedule: Schedule { clusters, basis }, strays })
}

/// Whether the cluster is in the fleet, and is neither drained nor purged.
fn is_open(situation: &Situation, cluster: &str) -> bool {
    situation.fleet.get(cluster).is_some_and(|member| {
        let mut taints = member.traits.taints.iter();
        !member.traits.purged && taints.all(|taint| taint.effect != Effect::NoExecute)
    })
}

/// Takes a supporting object off the drained clusters that its workloads have left. It needs no other
/// cluster to take its place there.
pub(crate) fn drop_drained(subject: Subject, schedule: &mut Schedule) {
    let situation = subject.situation;
    let has_workload = |name: &str| situation.application_on(name).targeted;
    let is_drained = |name: &str| {
        situation.fleet.get(name).is_some_and(|member| {
            let all = member.traits.taints.iter();
            let void = all.filter(|taint| subject.limits().void_toleration(name, taint));
            let mut taints = untolerated(&subject.rules.placement, &member.traits).chain(void);
            taints.any(|taint| taint.effect == Effect::NoExecute)
        })
    };
    if schedule.names().any(has_workload) {
        schedule.clusters.retain(|target| has_workload(&target.name) || !is_drained(&target.name));
    }
}
