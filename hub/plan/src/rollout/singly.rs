//! Sending one object's change to a few clusters at a time, where there are no stages.
//!
//! Each plan sees which copies have the desired manifest and since when they have been healthy, so a
//! restart neither skips ahead nor starts over. The record speaks only for clusters that have no copy.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;
use towline_api::binding::BindingSpec;
use towline_api::failover::EvictionTask;
use towline_api::policy::Rollout;
use towline_api::status::{DEGRADED, READY, Truth};
use towline_api::work::CopyState;

use super::record::{Outcome, Record};
use crate::application::needs::{Need, Needs};
use crate::application::proof::has_all_it_needs;
use crate::model::{
    APPLICATION_FAILURE, ClusterCopy, CopySpec, Dependent, Reader, Revision, RolloutWait,
    Situation, allowed_unavailable, earliest,
};
use crate::render::copies::{Desired, DesiredCopies};

/// The clusters whose turn has not come.
#[derive(Default)]
pub(super) struct HeldBack {
    pub(super) clusters: BTreeMap<String, RolloutWait>,
    pub(super) outcome: Outcome,
    /// When `minReadySeconds` will have passed on the next cluster that is awaited.
    pub(super) wake_after: Option<Duration>,
}

/// How one cluster stands in the rollout.
enum Position {
    /// It has the change and is available with it, or has nothing to lose.
    Done,
    /// It counts against `maxUnavailable`. It is sent the change, if it does not have it.
    Unavailable { available_in: Option<Duration> },
    /// It cannot take the change now, and so takes no turn.
    Blocked(RolloutWait),
    /// It is ready for its turn.
    Queued { is_healthy: bool },
    /// It has no copy yet, or one that is starting. It takes no turn while the change is in doubt.
    New,
}

pub(super) fn hold_back(
    situation: &Situation,
    binding: &BindingSpec,
    needs: &Needs,
    desired: &DesiredCopies,
    record: Option<&Record>,
) -> HeldBack {
    let mut held = HeldBack::default();
    let Some(rollout) = rollout_of(binding, needs) else { return held };
    let specs = desired.iter().filter_map(|(cluster, desired)| match desired {
        Desired::Spec(spec) => Some((cluster, spec, needs.get(cluster.as_str()))),
        _ => None,
    });
    let is_in_doubt = specs.clone().any(|(cluster, spec, need)| {
        let Some(copy) = situation.copy(cluster) else {
            return record.is_some_and(|record| record.was_given_the_change(cluster));
        };
        // A Work that was lost and made again has yet to say that it is unhealthy.
        let is_unheard = |copy: &ClusterCopy| {
            record.is_some_and(|record| record.was_given_the_change(cluster))
                && copy.status.manifest_statuses.is_empty()
        };
        copy.spec.manifest == spec.manifest
            && with_dependents(situation, copy, need)
                .any(|copy| reports_unhealthy(copy) || is_unheard(copy))
    });
    let is_under_way = specs.clone().any(|(cluster, spec, _)| {
        situation.kept_copy(cluster).is_some_and(|copy| needs_a_turn(copy, spec))
    });
    let min_ready = SignedDuration::from_secs(rollout.min_ready_seconds.max(0).into());
    let progress = Progress { situation, record, min_ready, is_in_doubt, is_under_way };

    // A dependency stays as it is where its workload's Work is lost, and may be what broke that.
    let lacks_work = |name: &&String| {
        record.is_some_and(|record| record.was_given_the_change(name))
            || situation.readers_on(name).iter().any(|one| one.copy.is_none())
    };
    let unchanged = desired.iter().filter(|(_, desired)| matches!(desired, Desired::AsItIs));
    let mut unavailable: Vec<_> =
        unchanged.map(|(name, _)| name).filter(lacks_work).cloned().collect();
    let mut queue = Vec::new();
    let mut passed_over = Vec::new();
    let mut wake_after = None;
    for (cluster, spec, need) in specs {
        match progress.position(cluster, spec, need) {
            Position::Done if spec.suspended => {}
            Position::Done => held.outcome = Outcome::RunsSomewhere,
            Position::New if is_in_doubt => passed_over.push(cluster.clone()),
            Position::New => queue.push((false, cluster.clone())),
            Position::Unavailable { available_in } => {
                wake_after = earliest(wake_after, available_in);
                unavailable.push(cluster.clone());
            }
            Position::Blocked(wait) => drop(held.clusters.insert(cluster.clone(), wait)),
            Position::Queued { is_healthy } => queue.push((is_healthy, cluster.clone())),
        }
    }
    let mut failed_over = progress.failed_over(binding);
    unavailable.extend_from_slice(&failed_over);

    let is_finished = unavailable.is_empty()
        && queue.is_empty()
        && passed_over.is_empty()
        && !held.clusters.values().any(|wait| *wait == RolloutWait::DependentBehind);
    if is_finished && held.outcome == Outcome::RunsSomewhere {
        held.outcome = Outcome::Finished;
    }

    // One that has not answered for its last change is unavailable as it is, so it goes first.
    queue.sort();
    let budget = allowed_unavailable(&rollout.max_unavailable, desired.len());
    let turns = budget.saturating_sub(unavailable.len());
    let mut queue = queue.into_iter().map(|(_, cluster)| cluster);
    unavailable.extend(queue.by_ref().take(turns));
    failed_over.retain(|cluster| situation.kept_copy(cluster).is_none());
    let wait = if failed_over.len() >= budget {
        RolloutWait::FailedOn(failed_over.into())
    } else {
        RolloutWait::Turn {
            unavailable: unavailable.into(),
            min_ready_seconds: min_ready.as_secs(),
        }
    };
    held.clusters.extend(queue.chain(passed_over).map(|cluster| (cluster, wait.clone())));
    held.wake_after = wake_after;
    held
}

/// A dependency with no policy of its own goes by its dependents'.
pub(super) fn rollout_of<'a>(binding: &'a BindingSpec, needs: &Needs<'a>) -> Option<&'a Rollout> {
    let own = binding.towline.rules.rollout.as_ref();
    if own.is_some() || binding.has_own_rules() {
        return own;
    }
    let mut dependents = needs.values().flat_map(|need| need.dependents.iter().copied());
    dependents.find_map(|dependent| dependent.binding.as_ref()?.spec.towline.rules.rollout.as_ref())
}

struct Progress<'a> {
    situation: &'a Situation,
    record: Option<&'a Record<'a>>,
    min_ready: SignedDuration,
    /// Some cluster has an older revision.
    is_under_way: bool,
    /// Some cluster has the change and is unhealthy with it, so a hiccup elsewhere must not spread it.
    is_in_doubt: bool,
}

impl Progress<'_> {
    fn position(&self, cluster: &str, desired: &CopySpec, need: Option<&Need>) -> Position {
        let outdated = self.situation.kept_copy(cluster).filter(|copy| needs_a_turn(copy, desired));
        let is_new = self.situation.copy(cluster).is_none()
            && !desired.apply_strategy.only_compares()
            && self.record.is_some_and(|record| record.needs_a_turn(cluster, self.is_under_way));
        if outdated.is_none() && !is_new {
            let was_applied = self.situation.copy(cluster).is_some_and(ClusterCopy::was_applied);
            return match self.all_available_in(cluster, desired, need) {
                Some(Duration::ZERO) => Position::Done,
                None if desired.suspended && !was_applied => Position::Done,
                available_in => Position::Unavailable { available_in },
            };
        }
        // What was healthy elsewhere gets the progress deadline to start here.
        let is_starting = |copy: &&ClusterCopy| {
            copy.status.last_healthy.is_none()
                && copy.truth(DEGRADED) != Truth::True
                && self.record.is_some_and(|record| record.has_an_earlier_revision(cluster))
        };
        let running = outdated.filter(|copy| !is_starting(copy));
        let is_failing = |copy| {
            reports_unhealthy(copy)
                && !(is_starting(&copy)
                    || may_be_restarting(copy)
                    || self.is_in_doubt && may_be_passing(copy))
        };
        let readers = self.situation.readers_on(cluster);
        // A workload that restarts on change waits for a config's first copy.
        let is_behind = |dependent: &Dependent| {
            dependent.is_behind_binding()
                && (outdated.is_some() || dependent.copy.spec.configs.is_empty())
        };
        if desired.suspended || readers.iter().any(|reader| reader.is_suspended) {
            Position::Blocked(RolloutWait::Suspended)
        } else if !self.situation.is_in_touch(cluster) {
            Position::Blocked(RolloutWait::OutOfTouch)
        } else if running
            .is_some_and(|copy| with_dependents(self.situation, copy, need).any(is_failing))
        {
            // It has nothing to lose, and the change may be its cure.
            Position::Unavailable { available_in: None }
        } else if dependents(need).any(is_behind) {
            Position::Blocked(RolloutWait::DependentBehind)
        } else if let Some(copy) = running {
            let is_healthy =
                copy.healthy_since().is_some() && readers.iter().all(Reader::is_proven);
            Position::Queued { is_healthy }
        } else {
            Position::New
        }
    }

    /// How much longer it must stay healthy to count. `None` if it is not healthy, or fell silent too soon.
    fn available_in(&self, copy: &ClusterCopy) -> Option<Duration> {
        // The stored time is cut to a whole second.
        let rounding = SignedDuration::from_secs(self.min_ready.is_positive().into());
        let due = copy.healthy_since()?.checked_add(self.min_ready + rounding).ok()?;
        if !self.situation.is_in_touch(copy.cluster()) {
            let silent_since = copy.status.common.condition(READY)?.last_transition_time.0;
            return (self.min_ready.is_zero() || silent_since >= due).then_some(Duration::ZERO);
        }
        if self.min_ready.is_zero() {
            return Some(Duration::ZERO);
        }
        Some(due.duration_since(self.situation.clock.now).try_into().unwrap_or_default())
    }

    /// The same for the desired manifest on this cluster, together with what depends on it there.
    fn all_available_in(
        &self,
        cluster: &str,
        desired: &CopySpec,
        need: Option<&Need>,
    ) -> Option<Duration> {
        let own = self.situation.kept_copy(cluster)?;
        let has_it = own.spec.manifest == desired.manifest && !own.is_replaced_by(desired);
        let is_read = self.situation.readers_on(cluster).iter().all(|reader| reader.has_data);
        if !has_it || !is_read || !has_all_it_needs(self.situation, own) {
            return None;
        }
        let mut longest = Duration::ZERO;
        for copy in with_dependents(self.situation, own, need) {
            longest = longest.max(self.available_in(copy)?);
        }
        Some(longest)
    }

    /// The clusters that got the change, failed, and are being moved off. They still count as
    /// unavailable, or failover or a drain would pass a bad revision on.
    fn failed_over(&self, binding: &BindingSpec) -> Vec<String> {
        let has_failed = |task: &&EvictionTask| {
            let Some(copy) = self.situation.kept_copy(&task.from_cluster) else {
                // Under `purgeMode: Directly`, only the task remembers.
                return task.failed_revision == binding.towline.revision;
            };
            let is_in_trouble = task.reason == APPLICATION_FAILURE
                || !self.situation.is_in_touch(copy.cluster())
                || reports_unhealthy(copy);
            is_in_trouble
                && copy.spec.revision == Revision::of(binding)
                && self.available_in(copy) != Some(Duration::ZERO)
        };
        let tasks = binding.graceful_eviction_tasks.iter();
        tasks.filter(has_failed).map(|task| task.from_cluster.clone()).collect()
    }
}

/// A new share, a return to the last healthy manifest and a mere comparison all go out at once.
fn needs_a_turn(copy: &ClusterCopy, desired: &CopySpec) -> bool {
    let is_changed = copy.spec.manifest != desired.manifest
        && copy.spec.revision != desired.revision
        && !copy.was_last_healthy_with(&desired.manifest)
        && !desired.apply_strategy.only_compares()
        && !copy.is_unstarted_job();
    is_changed || copy.is_replaced_by(desired) && desired.recreated.is_some()
}

/// The workloads that need the object on one cluster, and are to stay there.
fn dependents<'a>(need: Option<&'a Need>) -> impl Iterator<Item = &'a Dependent> {
    let all = need.into_iter().flat_map(|need| need.dependents.iter().copied());
    all.filter(|dependent| !dependent.copy.spec.is_removal())
}

fn with_dependents<'a>(
    situation: &'a Situation,
    copy: &'a ClusterCopy,
    need: Option<&'a Need>,
) -> impl Iterator<Item = &'a ClusterCopy> {
    let readers = situation.readers_on(copy.cluster()).iter().filter_map(|one| one.copy.as_deref());
    [copy].into_iter().chain(dependents(need).map(|dependent| &*dependent.copy)).chain(readers)
}

fn reports_unhealthy(copy: &ClusterCopy) -> bool {
    match copy.state() {
        Some(CopyState::Failed | CopyState::Unhealthy) => true,
        Some(CopyState::RollingOut) => !copy.spec.resized || copy.truth(DEGRADED) == Truth::True,
        _ => false,
    }
}

/// A changed config restarts it at any revision, which must not let another change skip its turn.
fn may_be_restarting(copy: &ClusterCopy) -> bool {
    !copy.spec.configs.is_empty()
        && copy.state() == Some(CopyState::RollingOut)
        && copy.truth(DEGRADED) != Truth::True
}

/// It was healthy with this manifest, and may be only scaling, or having its drift repaired.
fn may_be_passing(copy: &ClusterCopy) -> bool {
    copy.state() == Some(CopyState::RollingOut)
        && copy.truth(DEGRADED) != Truth::True
        && copy.was_last_healthy_with(&copy.spec.manifest)
}
