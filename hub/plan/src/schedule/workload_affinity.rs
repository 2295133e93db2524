//! Which clusters the other workloads of its groups close to a workload.
//!
//! A workload goes only where all of its affinity group are, and none of its anti-affinity group. A
//! cluster that it has stays open, so nothing is evicted when a peer moves. By that rule alone, a
//! group could never leave its cluster. So a peer that is about to move too leaves open every cluster
//! that it could follow to. All of this is read from the peers' bindings.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;
use towline_api::binding::{Binding, BindingSpec, Mobility, WorkloadAffinityGroups};
use towline_api::policy::Rules;
use towline_quantity::Resources;

use super::assign::static_weights;
use super::filter::filter;
use super::gate::{Permission, Trigger, has_ended, may_move};
use super::request::{Demand, Division, Request, terms};
use super::scheduler::schedule;
use super::subject::Subject;
use crate::model::{Barred, PeerConflict, Schedule, Situation, Template, affinity_groups};

/// Whether failover is about to move this peer off this cluster.
pub(crate) type IsLeaving<'a> = &'a dyn Fn(Subject, &str) -> bool;

/// Only workloads have groups. Their supporting objects go with them, whatever labels those have.
pub(crate) fn groups(
    situation: &Situation,
    template: &Template,
    rules: &Rules,
) -> WorkloadAffinityGroups {
    if !situation.is_workload() {
        return WorkloadAffinityGroups::default();
    }
    affinity_groups(&rules.placement, &template.labels)
}

fn own_groups(subject: Subject) -> WorkloadAffinityGroups {
    groups(subject.situation, subject.template, subject.rules)
}

/// The peers that are in this group, and run somewhere.
fn members(
    situation: &Situation,
    group: String,
    group_of: fn(&WorkloadAffinityGroups) -> &String,
) -> impl Iterator<Item = &Arc<Binding>> {
    situation.peers.bindings.iter().filter(move |binding| {
        let spec = &binding.spec;
        !group.is_empty()
            && *group_of(&spec.workload_affinity_groups) == group
            && !spec.clusters.is_empty()
            && (!spec.towline.remove || spec.towline.orphaned)
            && spec.towline.mobility != Some(Mobility::Ended)
    })
}

/// The peers that it must be with.
pub(crate) fn companions(subject: Subject<'_>) -> impl Iterator<Item = &Arc<Binding>> {
    members(subject.situation, own_groups(subject).affinity_group, |groups| &groups.affinity_group)
}

/// The peers that a workload of this anti-affinity group must avoid.
fn rivals(situation: &Situation, group: String) -> impl Iterator<Item = &Arc<Binding>> {
    members(situation, group, |groups| &groups.anti_affinity_group)
}

fn targets_of(spec: &BindingSpec) -> BTreeSet<&str> {
    spec.clusters.iter().map(|target| target.name.as_str()).collect()
}

/// The clusters that failover is moving it off. The move may yet be cancelled.
fn being_left(spec: &BindingSpec) -> impl Iterator<Item = &str> {
    spec.graceful_eviction_tasks.iter().map(|task| task.from_cluster.as_str())
}

/// The first of a group may have more clusters than those that came later.
pub(crate) fn is_together(schedule: &Schedule, peer: &BindingSpec) -> bool {
    let (ours, theirs) = (BTreeSet::from_iter(schedule.names()), targets_of(peer));
    ours.is_subset(&theirs) || theirs.is_subset(&ours)
}

/// The clusters that are closed to the template under these rules.
pub fn barred_under(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
    rules: &Rules,
) -> Barred {
    barred(Subject { rules, ..Subject::new(situation, template, binding) }, &|_, _| false)
}

pub(crate) fn barred(subject: Subject, is_leaving: IsLeaving) -> Barred {
    let situation = subject.situation;
    let groups = own_groups(subject);
    let mut barred = Barred::new();
    if groups.names().next().is_none() {
        return barred;
    }
    let previous = situation.previous_schedule(subject.template);
    let own: BTreeSet<_> = previous.names().chain(being_left(subject.binding)).collect();

    // Only a user's order takes it off a cluster for the sake of a peer.
    for (cluster, conflict) in taken_by(rivals(situation, groups.anti_affinity_group)) {
        if subject.reschedule_ordered || !own.contains(cluster.as_str()) {
            barred.insert(cluster, conflict);
        }
    }
    for binding in companions(subject) {
        let may_stay = !subject.reschedule_ordered || is_together(&previous, &binding.spec);
        let theirs = targets_of(&binding.spec);
        let mut lacking: Vec<_> = situation.fleet.keys().collect();
        lacking.retain(|name| {
            !(barred.contains_key(*name)
                || theirs.contains(name.as_str())
                || may_stay && own.contains(name.as_str()))
        });
        if lacking.is_empty() {
            continue;
        }
        let could_follow_to = Peer::new(situation, binding).destinations(situation, is_leaving);
        let conflict = PeerConflict::Absent(binding.key().into());
        lacking.retain(|name| !could_follow_to.contains(*name));
        barred.extend(lacking.into_iter().map(|name| (name.clone(), conflict.clone())));
    }
    if let Some(peer) = &situation.peers.unbound {
        let conflict = PeerConflict::Unknown(peer.clone().into());
        let others = situation.fleet.keys().filter(|name| !own.contains(name.as_str()));
        barred.extend(others.map(|name| (name.clone(), conflict.clone())));
    }
    barred
}

fn taken_by<'a>(rivals: impl Iterator<Item = &'a Arc<Binding>>) -> Barred {
    let mut taken = Barred::new();
    for binding in rivals {
        let conflict = PeerConflict::Present(binding.key().into());
        for cluster in targets_of(&binding.spec).into_iter().chain(being_left(&binding.spec)) {
            taken.entry(cluster.into()).or_insert_with(|| conflict.clone());
        }
    }
    taken
}

/// As much of a peer as its binding tells, which is enough to schedule it.
pub(crate) struct Peer<'a> {
    spec: &'a BindingSpec,
    situation: Situation,
    template: Template,
}

impl<'a> Peer<'a> {
    pub(crate) fn new(ours: &Situation, binding: &'a Arc<Binding>) -> Self {
        let spec = &binding.spec;
        let key = binding.key();
        let metadata = json!({"namespace": key.namespace, "name": key.name});
        let identity = json!({"apiVersion": spec.resource.api_version, "kind": key.kind, "metadata": metadata});
        let requests =
            spec.replica_requirements.as_ref().map(|each| Resources::parse(&each.resource_request));
        let template = Template {
            replicas: spec.replicas,
            requests: requests.unwrap_or_default(),
            ..Template::new(identity)
        };
        let situation = Situation {
            key,
            binding: Some(binding.clone()),
            fleet: ours.fleet.clone(),
            limits: ours.limits.clone(),
            clock: ours.clock.clone(),
            ..Situation::default()
        };
        Self { spec, situation, template }
    }

    pub(crate) fn subject(&self) -> Subject<'_> {
        Subject::new(&self.situation, &self.template, self.spec)
    }

    /// Whether the hub chooses its clusters at present.
    pub(crate) fn is_scheduled_by_hub(&self) -> bool {
        let rules = &self.spec.rules;
        self.spec.has_own_rules()
            && !self.spec.is_deleted()
            && rules.scheduler_name.is_towline()
            && !rules.suspension.scheduling
    }

    /// The clusters that it could go to. There are none unless it would go to some new one, were it not
    /// for its affinity group.
    fn destinations(&self, ours: &Situation, is_leaving: IsLeaving) -> BTreeSet<String> {
        if !self.is_scheduled_by_hub() {
            return BTreeSet::new();
        }
        let subject = self.subject();
        let present = Schedule::of(self.spec);
        let group = self.spec.workload_affinity_groups.anti_affinity_group.clone();
        let taken = taken_by(rivals(ours, group).filter(|rival| rival.key() != self.situation.key));
        let mut request = subject.request(&present).avoiding(&self.spec.graceful_eviction_tasks);
        request.barred = &taken;
        request.afresh = subject.reschedule_ordered;
        for cluster in present.names().filter(|cluster| is_leaving(subject, cluster)) {
            request.previous.remove(cluster);
            request.evicting.insert(cluster);
        }
        let Ok(wish) = schedule(&request).map(|scheduled| scheduled.schedule) else {
            return BTreeSet::new();
        };

        let is_dropped = |name: &&str| wish.target(name).is_none() && !ours.is_purged(name);
        let is_held = self.spec.towline.mobility == Some(Mobility::Pinned)
            && request.previous.keys().any(is_dropped)
            && !subject.is_change_requested(&present);
        let new = wish.clusters.iter().filter(|target| present.target(&target.name).is_none());
        match new.map(|target| target.replicas.unwrap_or(0)).max() {
            Some(share) if !is_held => able_to_take(&request, share),
            None if request.afresh => able_to_take(&request, 0),
            _ => BTreeSet::new(),
        }
    }
}

/// The clusters that any of its affinity terms allows, and that its division could give this share.
fn able_to_take(request: &Request, share: i32) -> BTreeSet<String> {
    let mut able = BTreeSet::new();
    for term in terms(request.placement) {
        let mut candidates = filter(request, &term).candidates;
        match (request.demand(), request.division()) {
            (Demand::Divided(_), Some(Division::Static(list))) => {
                let weighted = static_weights(list, &candidates).into_iter();
                able.extend(weighted.map(|(name, _)| name.to_owned()));
                continue;
            }
            (Demand::Divided(_), _) => candidates.retain(|one| one.available() >= share.into()),
            (Demand::Whole(_), _) => {}
        }
        able.extend(candidates.iter().map(|candidate| candidate.name.to_owned()));
    }
    able
}

/// What the gate says of moving it off these clusters. Its binding records that for its peers.
pub(crate) fn mobility(subject: Subject, schedule: &Schedule) -> Option<Mobility> {
    let groups = own_groups(subject);
    groups.names().next()?;
    let has_ended_on = |cluster| subject.situation.copy(cluster).is_some_and(has_ended);
    let is_blocked = |trigger| {
        let mut permissions = schedule.names().map(|cluster| may_move(subject, cluster, trigger));
        permissions.any(|permission| matches!(permission, Permission::Blocked(_)))
    };
    if !schedule.clusters.is_empty() && schedule.names().all(has_ended_on) {
        Some(Mobility::Ended)
    } else if groups.affinity_group.is_empty() || !is_blocked(Trigger::Failover) {
        None
    } else if is_blocked(Trigger::Drain) {
        Some(Mobility::Pinned)
    } else {
        Some(Mobility::DrainOnly)
    }
}

/// How this schedule fails the workload's groups.
pub(crate) fn why_unmet(subject: Subject, schedule: &Schedule) -> Option<String> {
    let apart = companions(subject).find(|peer| !is_together(schedule, &peer.spec));
    let apart = apart
        .map(|peer| format!("it is not on the clusters of {}, of its affinity group", peer.key()));
    let shared = || {
        let ours = BTreeSet::from_iter(schedule.names());
        rivals(subject.situation, own_groups(subject).anti_affinity_group).find_map(|peer| {
            let cluster = *targets_of(&peer.spec).intersection(&ours).next()?;
            Some(format!("it shares {cluster} with {}, of its anti-affinity group", peer.key()))
        })
    };
    apart.or_else(shared).filter(|_| mobility(subject, schedule) != Some(Mobility::Ended))
}
