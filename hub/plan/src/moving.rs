//! The gate that decides whether a workload may change cluster. Scheduling and failover both ask it.

use std::collections::BTreeMap;

use towline_api::binding::{Binding, BindingSpec, TargetCluster};
use towline_api::failover::FailoverMode;
use towline_api::status::EVICTION_SUPPRESSED;

use crate::activation::activate_command;
use crate::conditions::{Verdict, some_of};
use crate::fleet::trouble;
use crate::kinds::{Hazard, hazard, is_storage};
use crate::schedule::divide::divide;
use crate::schedule::{Schedule, chooses};
use crate::situation::Situation;
use crate::template::Template;

const USES_VOLUME_CLAIM: &str = "UsesVolumeClaim";
const MAY_HOLD_DATA: &str = "MayHoldData";
const MUST_NOT_RUN_TWICE: &str = "MustNotRunTwice";
const FAILOVER_DISABLED: &str = "FailoverDisabled";

/// Why the hub would move a copy. A user's edit of the placement, order or purge is not asked about.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Occasion {
    /// The replicas, the clusters' labels or the fleet have changed.
    Scheduling,
    /// The cluster or the copy has failed, or a cluster that had failed is back.
    Failover,
    Drain,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Passage {
    Free,
    /// It may go, once the old copy has stopped.
    StopFirst,
    Barred {
        reason: &'static str,
        why: String,
    },
}

/// Whether the binding says that a copy stays only for want of a user's order.
pub fn awaits_order(binding: &Binding) -> bool {
    let reasons = [USES_VOLUME_CLAIM, MAY_HOLD_DATA, MUST_NOT_RUN_TWICE, FAILOVER_DISABLED];
    let condition = binding.status.common.condition(EVICTION_SUPPRESSED);
    binding.status.common.is_true(EVICTION_SUPPRESSED, binding.generation())
        && condition.is_some_and(|condition| reasons.contains(&condition.reason.as_str()))
}

pub(crate) struct Gate<'a> {
    situation: &'a Situation,
    template: &'a Template,
    mode: FailoverMode,
}

impl<'a> Gate<'a> {
    pub(crate) fn new(
        situation: &'a Situation,
        template: &'a Template,
        spec: &BindingSpec,
    ) -> Self {
        Self { situation, template, mode: spec.towline.rules.failover.mode }
    }

    /// The copy may differ from the template, by an override or by being behind.
    fn hazard_on(&self, cluster: &str) -> Option<Hazard> {
        let copy = self.situation.works.get(cluster).map(|work| work.spec.manifest());
        let supporting = self.situation.is_declared_supporting();
        let manifests = copy.into_iter().chain([&self.template.manifest]);
        manifests.filter_map(|manifest| hazard(manifest, supporting)).max()
    }

    /// Whether the copy on this cluster may go to another.
    pub(crate) fn passage(&self, cluster: &str, occasion: Occasion) -> Passage {
        let situation = self.situation;
        let barred = |reason, why: &str| {
            let command = activate_command(&situation.key);
            Passage::Barred {
                reason,
                why: format!("{why}; to move it all the same, run: {command}"),
            }
        };
        let is_guarded = situation.is_workload() || is_storage(&situation.key);
        match self.mode {
            FailoverMode::Always => return Passage::Free,
            FailoverMode::Never if is_guarded || occasion != Occasion::Scheduling => {
                return barred(FAILOVER_DISABLED, "the policy's failover mode is Never");
            }
            FailoverMode::Never | FailoverMode::Auto => {}
        }
        let in_touch = trouble(&situation.fleet, cluster).is_none();
        match (self.hazard_on(cluster), occasion) {
            (None, _) => Passage::Free,
            (Some(Hazard::UsesVolumeClaim), _) => {
                barred(USES_VOLUME_CLAIM, "its data is in a volume claim there")
            }
            (Some(Hazard::MayHoldData), _) => barred(MAY_HOLD_DATA, "it may hold data there"),
            (Some(Hazard::MustNotRunTwice), Occasion::Scheduling) if in_touch => Passage::Free,
            (Some(Hazard::MustNotRunTwice), Occasion::Drain) if in_touch => Passage::StopFirst,
            (Some(Hazard::MustNotRunTwice), _) => {
                barred(MUST_NOT_RUN_TWICE, "it must not run twice, and the old copy would go on")
            }
        }
    }

    /// Whether some copy would be kept from moving, were it not for a user's word.
    pub(crate) fn pins(&self, schedule: &Schedule) -> bool {
        let is_barred = |target: &TargetCluster| {
            matches!(self.passage(&target.name, Occasion::Scheduling), Passage::Barred { .. })
        };
        schedule.clusters.iter().any(is_barred)
    }

    /// Turns `next`, which no user asked for, into a schedule that moves nothing that must stay.
    /// Returns the EvictionSuppressed condition if that keeps a copy where it should not be.
    pub(crate) fn restrain(
        &self,
        spec: &BindingSpec,
        previous: &Schedule,
        next: &mut Schedule,
    ) -> Option<Verdict> {
        let fleet = &self.situation.fleet;
        let is_purged = |name: &str| fleet.get(name).is_some_and(|member| member.traits.purged);
        let is_move = next_gains(previous, next);
        let shares = shares(next);
        let mut held = Vec::new();
        for target in losers(previous, next) {
            let name = target.name.as_str();
            // With no gain elsewhere, a smaller share is the user's own scaling, and a cluster that has
            // left the fleet is only forgotten.
            let is_harmless = !is_move && (shares.contains_key(name) || !fleet.contains_key(name));
            if !is_purged(name)
                && !is_harmless
                && let Passage::Barred { reason, why } = self.passage(name, Occasion::Scheduling)
                && (is_move || reason != MUST_NOT_RUN_TWICE)
            {
                held.push((name, reason, why));
            }
        }
        let (_, reason, why) = held.first()?;
        let names = some_of(held.iter().map(|(name, ..)| (*name).into()), ", ");
        let verdict = Verdict::yes(
            reason,
            format!("the placement would take it off {names}, but the copy stays: {why}"),
        );

        // A workload that was only scaled down stays on its clusters, even with no replica.
        let is_only_scaled = next.basis.divided && !is_move;
        if next.basis.divided || chooses(&spec.rules.placement) {
            let mut kept = previous.clone();
            kept.clusters.retain(|target| !is_purged(&target.name));
            *next = resized(kept, self.template.replicas);
        } else {
            let replicas = self.template.replicas;
            let staying =
                held.iter().map(|(name, ..)| TargetCluster { name: (*name).into(), replicas });
            next.clusters.extend(staying);
            next.clusters.sort_by(|a, b| a.name.cmp(&b.name));
        }
        (!is_only_scaled).then_some(verdict)
    }
}

fn shares(schedule: &Schedule) -> BTreeMap<&str, Option<i32>> {
    schedule.clusters.iter().map(|target| (target.name.as_str(), target.replicas)).collect()
}

/// The targets of `from` that `to` drops, or gives a smaller share.
pub(crate) fn losers<'a>(from: &'a Schedule, to: &Schedule) -> Vec<&'a TargetCluster> {
    let (after, divided) = (shares(to), from.basis.divided || to.basis.divided);
    let loses = |target: &&TargetCluster| {
        after.get(target.name.as_str()).is_none_or(|share| divided && *share < target.replicas)
    };
    from.clusters.iter().filter(loses).collect()
}

fn next_gains(previous: &Schedule, next: &Schedule) -> bool {
    !losers(next, previous).is_empty()
}

/// The same clusters for another count of replicas. No share moves against the change.
fn resized(mut schedule: Schedule, replicas: Option<i32>) -> Schedule {
    let Some(total) = replicas.filter(|_| schedule.basis.divided) else {
        schedule.clusters.iter_mut().for_each(|target| target.replicas = replicas);
        return schedule;
    };
    let mut weights: Vec<i64> =
        schedule.clusters.iter().map(|target| target.replicas.unwrap_or(0).into()).collect();
    if weights.iter().all(|weight| *weight <= 0) {
        weights.fill(1);
    }
    let shares = divide(total, &weights, schedule.basis.ties_go_to_last);
    for (target, share) in schedule.clusters.iter_mut().zip(shares) {
        target.replicas = Some(share);
    }
    schedule
}
