//! Which of the targets that are out of touch `maxSilent` excuses.
//!
//! An excuse only keeps a cluster from spoiling a status. It is no evidence that anything runs there,
//! so nothing that gives up a copy may ask for it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use towline_api::binding::BindingSpec;
use towline_api::work::Doubt;

use super::doubt::doubt;
use crate::application::needs::needs;
use crate::model::{ClusterCopy, Plan, Situation, Wait, allowed_silent, some_of};

#[derive(Debug, Default)]
pub struct Excuses<'a> {
    pub excused: BTreeSet<&'a str>,
    /// The other targets that are out of touch. It is empty if the policy excuses none at all.
    pub refused: BTreeMap<&'a str, Objection>,
}

/// Why a target is not excused. It is shown after the word "because".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Objection {
    TooMany { silent: usize, allowed: usize },
    Doubt(Doubt),
    MidRelease,
    Awaited,
    Unsendable,
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooMany { silent, allowed } => {
                write!(f, "{silent} targets are out of touch, and maxSilent allows {allowed}")
            }
            Self::Doubt(Doubt::NewManifest) => {
                f.write_str("it fell out of touch before it was healthy with a change")
            }
            Self::Doubt(Doubt::Failing) => f.write_str("its copy was not well when last heard of"),
            Self::MidRelease => f.write_str("it was given a release, and has not passed"),
            Self::Awaited => f.write_str("another cluster's copy waits for it to take over"),
            Self::Unsendable => f.write_str("the hub cannot prepare its copy"),
        }
    }
}

/// `binding` is the planned spec. `write_error` is why the plan could not be stored.
pub fn excuses<'a>(
    situation: &Situation,
    plan: &Plan,
    binding: &BindingSpec,
    targets: &BTreeSet<&'a str>,
    write_error: Option<&str>,
) -> Excuses<'a> {
    let mut excuses = Excuses::default();
    // A cluster that has left the fleet will not catch up.
    let is_silent =
        |name: &&str| situation.fleet.get(*name).is_some_and(|member| !member.is_ready());
    let silent: Vec<_> = targets.iter().copied().filter(is_silent).collect();
    let allowed = if silent.is_empty() { 0 } else { allowed(situation, binding, targets.len()) };
    if allowed == 0 {
        return excuses;
    }
    let too_many =
        (silent.len() > allowed).then_some(Objection::TooMany { silent: silent.len(), allowed });
    for cluster in silent {
        match too_many.or_else(|| objection(situation, plan, binding, cluster, write_error)) {
            Some(objection) => drop(excuses.refused.insert(cluster, objection)),
            None => drop(excuses.excused.insert(cluster)),
        }
    }
    excuses
}

/// Every reason not to excuse one cluster is here.
fn objection(
    situation: &Situation,
    plan: &Plan,
    binding: &BindingSpec,
    cluster: &str,
    write_error: Option<&str>,
) -> Option<Objection> {
    if let Some(doubt) = situation.copy(cluster).and_then(|copy| doubt(copy, &copy.status, false)) {
        return Some(Objection::Doubt(doubt));
    }
    if situation.is_mid_release(cluster) {
        return Some(Objection::MidRelease);
    }
    if is_awaited(situation, binding, cluster) {
        return Some(Objection::Awaited);
    }
    let waits_its_turn = |wait: &Wait| {
        matches!(
            wait,
            Wait::Rollout(_)
                | Wait::Release(_)
                | Wait::Config(_)
                | Wait::Arrival(_)
                | Wait::Removal(_)
                | Wait::RemovalOn(_)
        )
    };
    let is_unsendable = plan.waits.get(cluster).is_some_and(|wait| !waits_its_turn(wait))
        || write_error.is_some() && plan.works.contains_key(cluster);
    is_unsendable.then_some(Objection::Unsendable)
}

/// Whether it is to take over from a copy that could otherwise go. Ready must not call that move done.
fn is_awaited(situation: &Situation, binding: &BindingSpec, cluster: &str) -> bool {
    let waits = |copy: &ClusterCopy| {
        let target = binding.clusters.iter().find(|target| target.name == copy.cluster());
        let has_surplus = |share| binding.towline.basis.divided && copy.spec.replicas > share;
        situation.is_in_touch(copy.cluster())
            && target.is_none_or(|target| has_surplus(target.replicas))
    };
    binding.towline.replacements.iter().any(|name| name == cluster)
        && situation.placed_copies().any(waits)
}

/// A dependency with no policy of its own goes by the strictest of its workloads' policies.
fn allowed(situation: &Situation, binding: &BindingSpec, targets: usize) -> usize {
    let by = |spec: &BindingSpec| allowed_silent(spec.towline.rules.max_silent.as_ref(), targets);
    if binding.towline.policy.is_some() {
        return by(binding);
    }
    let needs = needs(situation);
    let dependents = needs.values().flat_map(|need| &need.dependents);
    let staying = dependents.filter(|dependent| !dependent.copy.spec.is_removal());
    let limits =
        staying.map(|dependent| dependent.binding.as_ref().map_or(0, |theirs| by(&theirs.spec)));
    limits.min().unwrap_or_else(|| by(binding))
}

/// How a message names excused clusters. `None` if there are none.
pub fn excused_remark(clusters: impl IntoIterator<Item: fmt::Display>) -> Option<String> {
    let named = some_of(clusters, ", ");
    (!named.is_empty()).then(|| format!("out of touch, and excused: {named}"))
}

#[cfg(test)]
mod tests;
