//! The gate that decides whether a workload may change cluster. Scheduling and failover both ask it.

use std::collections::BTreeMap;

use towline_api::binding::{Binding, BindingSpec, TargetCluster};
use towline_api::failover::{EvictionTask, FailoverMode};
use towline_api::status::EVICTION_SUPPRESSED;
use towline_api::work::Work;

use crate::activation::activate_command;
use crate::conditions::{Verdict, some_of, whole_seconds};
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
pub(crate) const JOB_ENDED: &str = "JobEnded";
pub(crate) const ENDED: &str = "the Job has ended there, and would run again elsewhere";
/// The reason of the task that stops a copy which scheduling moves.
pub(crate) const RESCHEDULED: &str = "Rescheduled";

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

/// Whether it is a Job or a bare Pod that has run to its end.
pub(crate) fn has_ended(copy: &Work) -> bool {
    let has_succeeded =
        |status: &serde_json::Value| copy.key().is("", "Pod") && status["phase"] == "Succeeded";
    let mut seen = copy.status.manifest_statuses.iter();
    seen.any(|seen| seen.ended || seen.status.as_ref().is_some_and(has_succeeded))
}

/// Whether stopping it would cut a Job short.
fn runs_a_job(copy: &Work) -> bool {
    let mut statuses = copy.status.manifest_statuses.iter().filter_map(|seen| seen.status.as_ref());
    copy.key().is("batch", "Job")
        || copy.key().is("batch", "CronJob")
            && statuses.any(|status| status["active"][0].is_object())
}

pub(crate) struct Gate<'a> {
    situation: &'a Situation,
    template: &'a Template,
    mode: FailoverMode,
    /// A copy that leaves is released, and so goes on running.
    preserves: bool,
}

impl<'a> Gate<'a> {
    pub(crate) fn new(
        situation: &'a Situation,
        template: &'a Template,
        spec: &BindingSpec,
    ) -> Self {
        let (mode, preserves) =
            (spec.towline.rules.failover.mode, spec.rules.preserve_resources_on_deletion);
        Self { situation, template, mode, preserves }
    }

    /// The copy may differ from the template, by an override or by being behind.
    fn hazard_on(&self, cluster: &str) -> Option<Hazard> {
        let copy = self.situation.works.get(cluster).map(|work| work.spec.manifest());
        let supporting = self.situation.is_declared_supporting();
        let manifests = copy.into_iter().chain([&self.template.manifest]);
        manifests.filter_map(|manifest| hazard(manifest, supporting)).max()
    }

    pub(crate) fn may_run_twice(&self) -> bool {
        self.mode == FailoverMode::Always
            || !self.situation.is_workload()
            || hazard(&self.template.manifest, false).is_none()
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
            (Some(Hazard::MustNotRunTwice), _)
                if occasion == Occasion::Failover || !in_touch || self.preserves =>
            {
                barred(MUST_NOT_RUN_TWICE, "it must not run twice, and the old copy would go on")
            }
            (Some(Hazard::MustNotRunTwice), _) => match situation.works.get(cluster) {
                Some(copy) if has_ended(copy) => {
                    Passage::Barred { reason: JOB_ENDED, why: ENDED.into() }
                }
                Some(copy) if runs_a_job(copy) => Passage::Barred {
                    reason: "JobRunning",
                    why: "the Job is left to finish there".into(),
                },
                _ => Passage::StopFirst,
            },
        }
    }

    /// Whether some copy would not be moved freely, were it not for a user's word.
    pub(crate) fn pins(&self, schedule: &Schedule) -> bool {
        let is_barred = |target: &TargetCluster| {
            self.passage(&target.name, Occasion::Scheduling) != Passage::Free
        };
        schedule.clusters.iter().any(is_barred)
    }

    fn stop(&self, target: &TargetCluster) -> EvictionTask {
        EvictionTask {
            message: format!("the placement no longer takes {}", target.name),
            creation_timestamp: Some(whole_seconds(self.situation.clock.now)),
            ..stopping(&target.name, target.replicas)
        }
    }

    /// Turns `next`, which no user asked for, into a schedule that moves nothing that must stay.
    /// Returns the EvictionSuppressed condition if that keeps a copy where it should not be.
    pub(crate) fn restrain(
        &self,
        spec: &mut BindingSpec,
        previous: &Schedule,
        next: &mut Schedule,
    ) -> Option<Verdict> {
        let fleet = &self.situation.fleet;
        let is_purged = |name: &str| fleet.get(name).is_some_and(|member| member.traits.purged);
        let is_move = next_gains(previous, next);
        let shares = shares(next);
        let (mut held, mut to_stop) = (Vec::new(), Vec::new());
        for target in losers(previous, next).into_iter().filter(|target| !is_purged(&target.name)) {
            let (name, is_dropped) =
                (target.name.as_str(), !shares.contains_key(target.name.as_str()));
            match self.passage(name, Occasion::Scheduling) {
                Passage::Free => {}
                Passage::StopFirst => to_stop.extend((is_move && is_dropped).then_some(target)),
                Passage::Barred { reason, why } => {
                    // With no gain elsewhere nothing runs twice, a smaller share is the user's own
                    // scaling, and a cluster that has left the fleet is only forgotten.
                    let is_for_data =
                        [USES_VOLUME_CLAIM, MAY_HOLD_DATA, FAILOVER_DISABLED].contains(&reason);
                    if is_move || is_for_data && is_dropped && fleet.contains_key(name) {
                        held.push((name, reason, why));
                    }
                }
            }
        }
        if held.is_empty() {
            spec.graceful_eviction_tasks
                .extend(to_stop.into_iter().map(|target| self.stop(target)));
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

/// A move in which the old copy is stopped first, and that nothing calls off.
pub(crate) fn stopping(cluster: &str, replicas: Option<i32>) -> EvictionTask {
    EvictionTask {
        from_cluster: cluster.into(),
        reason: RESCHEDULED.into(),
        producer: "Scheduler".into(),
        replicas,
        stop_first: true,
        ..EvictionTask::default()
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
