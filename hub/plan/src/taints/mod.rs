//! Which taints the ClusterTaintPolicies add to a cluster and remove, and what each policy says of that.
//!
//! All policies are weighed at once, and not one after another. So their order does not matter, and
//! deciding again after the write changes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use towline_api::cluster::{Cluster, Effect, MAX_TAINTS, Taint};
use towline_api::selectors::FieldOperator;
use towline_api::status::{API_SERVER_HEALTHY, CONNECTED, READY};
use towline_api::taint_policy::{MatchCondition, PolicyTaint, TaintPolicy, TaintPolicyStatus};

use crate::model::{
    AddedTaint, Clock, EventReason, Fleet, Member, PlannedEvent, Reason, Verdict, added_taints,
    count, is_health_taint, is_mostly_silent, record_added_taints, some_of, stored_reason,
    whole_seconds,
};
use crate::select::clusters::takes;
use crate::status::conditions::Conditions;

/// The conditions that say as much about the hub as about the cluster.
const LINK_CONDITIONS: [&str; 3] = [READY, CONNECTED, API_SERVER_HEALTHY];

#[derive(Debug, Default)]
pub struct TaintPlan {
    pub writes: Vec<ClusterWrite>,
    /// When a taint that is held back could be added, though nothing else has changed.
    pub wake_after: Option<Duration>,
    /// By policy.
    findings: BTreeMap<String, Findings>,
}

#[derive(Debug)]
pub struct ClusterWrite {
    /// With its new taints, and the record of them.
    pub cluster: Cluster,
    pub events: Vec<PlannedEvent>,
}

/// How one policy stands on the clusters.
#[derive(Debug, Clone, Default)]
struct Findings {
    targets: BTreeSet<String>,
    tainted: BTreeSet<String>,
    overlapping: BTreeSet<String>,
    /// By cluster: why a taint is not added.
    held: BTreeMap<String, &'static str>,
}

/// What one policy makes of a cluster that it targets.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Vote {
    Add,
    /// It would add, but for this reason.
    Hold(&'static str),
    Remove,
    Both,
    Neither,
}

/// `policies` are in order of name.
pub fn plan_taints(
    policies: &[Arc<TaintPolicy>],
    clusters: &[Arc<Cluster>],
    clock: &Clock,
) -> TaintPlan {
    let mut plan = TaintPlan::default();
    if policies.is_empty() && clusters.iter().all(|cluster| added_taints(cluster).is_empty()) {
        return plan;
    }
    let policies: Vec<&TaintPolicy> =
        policies.iter().map(AsRef::as_ref).filter(|policy| !policy.is_deleting()).collect();
    let member = |cluster: &Arc<Cluster>| Some((cluster.name().to_owned(), Member::of(cluster)?));
    let fleet: Fleet = clusters.iter().filter_map(member).collect();
    let grace_left = clock.grace.saturating_sub(clock.awake_for);
    let doubt = if !grace_left.is_zero() {
        plan.wake_after = Some(grace_left);
        Some("the hub has just started, and gives its agents a grace period")
    } else if is_mostly_silent(&fleet) {
        Some("more than 55% of the fleet is silent, so the fault may be the hub's")
    } else {
        None
    };
    for cluster in clusters {
        let Some(member) = fleet.get(cluster.name()) else { continue };
        let targets = |policy: &&TaintPolicy| {
            let mut affinity = policy.spec.target_clusters.iter();
            affinity.all(|affinity| takes(affinity, cluster.name(), &member.traits))
        };
        let voters = policies.iter().copied().filter(targets);
        let votes = voters.map(|policy| (policy, vote(policy, cluster, doubt))).collect();
        let mut edit = Edit {
            policies: &policies,
            votes,
            taints: cluster.spec.taints.clone(),
            added: Vec::new(),
            events: Vec::new(),
        };
        for added in added_taints(cluster) {
            edit.keep_or_remove(added);
        }
        edit.add_missing(clock);
        plan.note(cluster, edit);
    }
    plan
}

fn vote(policy: &TaintPolicy, cluster: &Cluster, doubt: Option<&'static str>) -> Vote {
    let all_hold = |wanted: &[MatchCondition]| {
        !wanted.is_empty() && wanted.iter().all(|wanted| holds(wanted, cluster))
    };
    let spec = &policy.spec;
    let mut types = spec.add_on_conditions.iter().map(|wanted| wanted.condition_type.as_str());
    let reads_link = types.any(|kind| LINK_CONDITIONS.contains(&kind));
    match (all_hold(&spec.add_on_conditions), all_hold(&spec.remove_on_conditions)) {
        (true, true) => Vote::Both,
        (true, false) => doubt.filter(|_| reads_link).map_or(Vote::Add, Vote::Hold),
        (false, true) => Vote::Remove,
        (false, false) => Vote::Neither,
    }
}

fn holds(wanted: &MatchCondition, cluster: &Cluster) -> bool {
    let status = &cluster.status.common;
    // Every cluster passes through these as it joins, and again after a restore. They tell of no fault.
    let is_arriving = wanted.condition_type == READY
        && matches!(
            stored_reason(status, READY),
            Some(Reason::ClusterStatusNeverUpdated | Reason::ClusterNotReady)
        );
    let is_met =
        |status| wanted.status_values.contains(status) == (wanted.operator == FieldOperator::In);
    !is_arriving && status.condition(&wanted.condition_type).is_some_and(|has| is_met(&has.status))
}

/// The policy's entry with this taint's key and effect.
fn entry<'a>(policy: &'a TaintPolicy, taint: &Taint) -> Option<&'a PolicyTaint> {
    policy.spec.taints.iter().find(|own| own.key == taint.key && own.effect == taint.effect)
}

/// One cluster's taints, as they are being changed.
struct Edit<'a> {
    policies: &'a [&'a TaintPolicy],
    /// Of the policies that target the cluster.
    votes: Vec<(&'a TaintPolicy, Vote)>,
    taints: Vec<Taint>,
    added: Vec<AddedTaint>,
    events: Vec<PlannedEvent>,
}

impl Edit<'_> {
    /// Decides on a taint that a policy has added.
    fn keep_or_remove(&mut self, AddedTaint { policy: owner, taint }: AddedTaint) {
        let is_owner = |policy: &TaintPolicy| Some(policy.name()) == owner.as_deref();
        let mut votes = self.votes.clone();
        votes.retain(|(policy, _)| entry(policy, &taint).is_some());
        votes.sort_by_key(|(policy, _)| !is_owner(policy));

        // While any policy wants it, it stays, with that policy's value.
        let wanting = votes.iter().find(|(_, vote)| matches!(vote, Vote::Add | Vote::Hold(_)));
        if let Some((policy, _)) = wanting {
            let value = entry(policy, &taint).map(|own| own.value.clone()).unwrap_or_default();
            let corrected = Taint { value, ..taint.clone() };
            for stored in self.taints.iter_mut().filter(|stored| **stored == taint) {
                stored.clone_from(&corrected);
            }
            self.added.push(AddedTaint { policy: Some(policy.name().into()), taint: corrected });
            return;
        }

        // Another policy that adds the same taint for a fault of its own has no say in this one's.
        let owner_exists = self.policies.iter().any(|policy| is_owner(policy));
        let has_a_say = |policy: &TaintPolicy| {
            is_owner(policy) || !owner_exists || policy.spec.add_on_conditions.is_empty()
        };
        let remover =
            votes.iter().find(|(policy, vote)| *vote == Vote::Remove && has_a_say(policy));
        let name = owner.as_deref().unwrap_or_default();
        let why = if let Some((policy, _)) = remover {
            format!("the removeOnConditions of {} hold", policy.name())
        } else if owner_exists && !votes.iter().any(|(policy, _)| is_owner(policy)) {
            format!("{name} no longer targets the cluster with it")
        } else {
            // Absence is no order: the policy may only be lost, or about to be made again.
            if owner.is_some() && !owner_exists {
                let why = format!("its ClusterTaintPolicy {name} is gone; remove it by hand");
                self.tell(EventReason::TaintLeft, &taint, &format!("stays, though {why}"));
            }
            self.added.push(AddedTaint { policy: owner.filter(|_| owner_exists), taint });
            return;
        };
        self.taints.retain(|stored| *stored != taint);
        self.tell(EventReason::TaintRemoved, &taint, &format!("is removed, because {why}"));
    }

    fn add_missing(&mut self, clock: &Clock) {
        for index in 0..self.votes.len() {
            let (policy, Vote::Add) = self.votes[index] else { continue };
            for taint in missing(policy, &self.taints) {
                if self.taints.len() >= MAX_TAINTS - 1 {
                    // The last place is for the hub's own taint.
                    self.votes[index].1 = Vote::Hold("it has too many taints");
                    break;
                }
                let taint = Taint { time_added: Some(whole_seconds(clock.now)), ..taint };
                let why =
                    format!("is added, because the addOnConditions of {} hold", policy.name());
                self.tell(EventReason::TaintAdded, &taint, &why);
                self.taints.push(taint.clone());
                self.added.push(AddedTaint { policy: Some(policy.name().into()), taint });
            }
        }
    }

    fn tell(&mut self, reason: EventReason, taint: &Taint, what: &str) {
        let message = format!("the taint {}:{:?} {what}", taint.key, taint.effect);
        let warning = reason == EventReason::TaintLeft
            || reason == EventReason::TaintAdded && taint.effect == Effect::NoExecute;
        self.events.push(PlannedEvent { reason, message, warning });
    }
}

/// The policy's taints that are not among these. It leaves out the hub's own, which the hub would undo.
fn missing(policy: &TaintPolicy, present: &[Taint]) -> Vec<Taint> {
    let is_present = |own: &&PolicyTaint| {
        present.iter().any(|has| has.key == own.key && has.effect == own.effect)
    };
    let absent = policy.spec.taints.iter().filter(|own| !is_present(own));
    absent
        .map(|own| Taint { value: own.value.clone(), ..Taint::new(&own.key, own.effect) })
        .filter(|taint| !is_health_taint(taint))
        .collect()
}

impl TaintPlan {
    fn note(&mut self, cluster: &Cluster, edit: Edit) {
        let name = || cluster.name().to_owned();
        for (policy, vote) in &edit.votes {
            let findings = self.findings.entry(policy.name().into()).or_default();
            findings.targets.insert(name());
            if edit.added.iter().any(|added| entry(policy, &added.taint).is_some()) {
                findings.tainted.insert(name());
            }
            match vote {
                Vote::Both => findings.overlapping.extend([name()]),
                Vote::Hold(why) if !missing(policy, &edit.taints).is_empty() => {
                    findings.held.insert(name(), why);
                }
                _ => {}
            }
        }
        let mut metadata = cluster.metadata.clone();
        record_added_taints(&mut metadata, &edit.added);
        if metadata != cluster.metadata || edit.taints != cluster.spec.taints {
            let mut spec = cluster.whole_spec().into_owned();
            spec.taints = edit.taints;
            let cluster = Cluster { metadata, spec, status: cluster.status.clone() };
            self.writes.push(ClusterWrite { cluster, events: edit.events });
        }
    }

    /// The policy's status once the writes are done. `refused` has the errors of those that failed, by cluster.
    pub fn status(
        &self,
        policy: &TaintPolicy,
        refused: &BTreeMap<String, String>,
        clock: &Clock,
    ) -> TaintPolicyStatus {
        let none = Findings::default();
        let Findings { targets, tainted, overlapping, held } =
            self.findings.get(policy.name()).unwrap_or(&none);
        let refused = refused.iter().filter(|(cluster, _)| targets.contains(*cluster));
        let refused =
            refused.map(|(cluster, error)| format!("{cluster} cannot be written: {error}"));
        let held = held.iter().map(|(cluster, why)| format!("{cluster} is not tainted: {why}"));
        let pending = some_of(refused.chain(held), "; ");
        let ready = if targets.is_empty() {
            Verdict::no(Reason::NoClusterTargeted, "it targets no cluster")
        } else if !pending.is_empty() {
            Verdict::no(Reason::TaintsPending, pending)
        } else if !overlapping.is_empty() {
            let names = some_of(overlapping, ", ");
            let message =
                format!("both lists of conditions hold on {names}, so nothing changes there");
            Verdict::no(Reason::ConditionsOverlap, message)
        } else if tainted.is_empty() {
            Verdict::yes(Reason::TaintPolicyInEffect, "it has tainted no cluster")
        } else {
            let message = format!("it has tainted {}", some_of(tainted, ", "));
            Verdict::yes(Reason::TaintPolicyInEffect, message)
        };
        let conditions = Conditions::new(&policy.status.common, policy.generation(), clock.now);
        TaintPolicyStatus {
            common: conditions.finish(ready, policy.is_deleting()),
            matched: count(targets.len()),
            tainted: count(tainted.len()),
        }
    }
}

#[cfg(test)]
mod tests;
