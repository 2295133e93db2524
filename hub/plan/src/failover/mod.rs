//! Moving a copy off a cluster that has failed, but only where another can take over.
//!
//! This changes the binding's clusters and nothing else. The old copy then leaves as it would after
//! any other move: when the clusters that take its share are Ready.

mod cause;
pub(crate) mod tasks;

use std::time::Duration;

use towline_api::binding::{BindingSpec, TargetCluster};
use towline_api::failover::{EvictionTask, Home, PurgeMode};
use towline_api::status::EVICTION_SUPPRESSED;
use towline_api::work::CopyState;

use self::cause::{Cause, Kind, cause};
use crate::conditions::{Announcement, Verdict, some_of, whole_seconds};
use crate::fleet::Member;
use crate::moving::{ENDED, Gate, JOB_ENDED, Occasion, Passage, RESCHEDULED, has_ended};
use crate::names::hash_of;
use crate::schedule::filter::is_tolerated;
use crate::schedule::{Request, Schedule};
use crate::situation::Situation;
use crate::template::Template;

pub(crate) const APPLICATION_FAILURE: &str = "ApplicationFailure";
const APPLICATION_FAILOVER: &str = "ApplicationFailover";
/// How many clusters are tried one by one, when not all can be replaced together.
const MAX_TRIED_ALONE: usize = 16;

/// What failover adds to a plan.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Moves {
    /// The EvictionSuppressed condition.
    pub suppressed: Option<Verdict>,
    /// A move is possible, and waits only for the rate limit.
    pub queued: bool,
    /// For Events, once the binding is stored.
    pub announcements: Vec<Announcement>,
    pub(crate) wake_after: Option<Duration>,
}

struct Mover<'a> {
    situation: &'a Situation,
    template: &'a Template,
    spec: &'a mut BindingSpec,
    current: &'a mut Schedule,
    /// A user has ordered it scheduled afresh, so what should move does, and now.
    is_ordered: bool,
    moves: Moves,
}

/// `unmovable` is why the hub may not choose this binding's clusters, if it may not.
pub(crate) fn fail_over(
    situation: &Situation,
    template: &Template,
    spec: &mut BindingSpec,
    current: &mut Schedule,
    unmovable: Option<&str>,
    is_ordered: bool,
) -> Moves {
    let mut mover =
        Mover { situation, template, spec, current, is_ordered, moves: Moves::default() };
    if unmovable.is_none() {
        mover.take_back();
    }
    let verdict = mover.evict(unmovable);
    let moving = some_of(
        mover.spec.graceful_eviction_tasks.iter().map(|task| task.from_cluster.clone()),
        ", ",
    );
    let otherwise = match moving.as_str() {
        "" => Verdict::no("NothingToEvict", "no copy has to leave its cluster"),
        from => Verdict::no("Moving", format!("it is being moved off {from}")),
    };
    Moves { suppressed: Some(verdict.unwrap_or(otherwise)), ..mover.moves }
}

fn names(schedule: &Schedule) -> String {
    some_of(schedule.clusters.iter().map(|target| target.name.clone()), ", ")
}

fn describe(causes: &[Cause]) -> String {
    some_of(causes.iter().map(|cause| format!("{} {}", cause.cluster, cause.words)), ", ")
}

impl Mover<'_> {
    fn passage(&self, cluster: &str, occasion: Occasion) -> Passage {
        Gate::new(self.situation, self.template, self.spec).passage(cluster, occasion)
    }

    fn passage_for(&self, cause: &Cause) -> Passage {
        let occasion = if cause.kind == Kind::Taint { Occasion::Drain } else { Occasion::Failover };
        self.passage(cause.cluster, occasion)
    }

    fn wake_after(&mut self, delay: Duration) {
        self.moves.wake_after = self.moves.wake_after.into_iter().chain([delay]).min();
    }

    fn request<'r>(&'r self, previous: &'r Schedule) -> Request<'r> {
        let mut request = Request::new(
            &self.spec.rules.placement,
            self.template,
            &self.situation.fleet,
            previous,
        );
        request.barred.extend(
            self.spec.graceful_eviction_tasks.iter().map(|task| task.from_cluster.as_str()),
        );
        request
    }

    fn announce(&mut self, reason: &'static str, message: String) {
        self.moves.announcements.push(Announcement {
            reason,
            message,
            warning: reason == "EvictionStarted",
        });
    }

    fn tolerates_taints(&self, member: &Member) -> bool {
        member.traits.taints.iter().all(|taint| is_tolerated(&self.spec.rules.placement, taint))
    }

    /// Whether nothing would move the copy off this cluster again.
    fn has_recovered(&self, cluster: &str) -> bool {
        let is_ready = self
            .situation
            .fleet
            .get(cluster)
            .is_some_and(|member| member.trouble.is_none() && !member.traits.purged);
        is_ready
            && cause(self.situation, self.spec, cluster)
                .is_none_or(|cause| cause.toleration.is_none())
    }

    fn can_cancel(&self, task: &EvictionTask) -> bool {
        let Some(copy) =
            self.situation.works.get(&task.from_cluster).filter(|work| !work.spec.towline.remove)
        else {
            return false;
        };
        let is_healthy =
            copy.current_report().is_some_and(|report| report.state == CopyState::Healthy);
        task.purge_mode != PurgeMode::Never
            && task.reason != RESCHEDULED
            && self.has_recovered(&task.from_cluster)
            && (is_healthy || task.reason != APPLICATION_FAILURE)
    }

    /// How long until the copy may fail back to a cluster that it has left.
    fn until_failback(&self, home: &Home, cluster: &String) -> Option<Duration> {
        let (after, member) = (
            self.spec.towline.rules.failover.failback_after_seconds?,
            self.situation.fleet.get(cluster)?,
        );
        let is_open = self.tolerates_taints(member);
        let has_left =
            self.spec.graceful_eviction_tasks.iter().all(|task| task.from_cluster != *cluster);
        (is_open && has_left && self.has_recovered(cluster) && !home.unhealthy_on.contains(cluster))
            .then(|| {
                Duration::from_secs(after.try_into().unwrap_or(0))
                    .saturating_sub(self.situation.clock.lasted(member))
            })
    }

    /// Cancels the moves whose cluster is back in time, and fails back.
    fn take_back(&mut self) {
        let cancellable =
            self.spec.graceful_eviction_tasks.iter().filter(|task| self.can_cancel(task));
        let mut returning: Vec<_> =
            cancellable.map(|task| (task.from_cluster.clone(), "EvictionCancelled")).collect();
        let home = self.spec.towline.home.clone();
        let is_free = |target: &TargetCluster| {
            self.passage(&target.name, Occasion::Failover) == Passage::Free
        };
        let may_fail_back = home.is_some() && self.current.clusters.iter().all(is_free);
        for cluster in home.iter().filter(|_| may_fail_back).flat_map(|home| &home.away) {
            match home.as_ref().and_then(|home| self.until_failback(home, cluster)) {
                Some(Duration::ZERO) => returning.push((cluster.clone(), "FailedBack")),
                Some(left) => self.wake_after(left),
                None => {}
            }
        }
        for (cluster, reason) in returning {
            let before = self.spec.clone();
            self.spec.graceful_eviction_tasks.retain(|task| task.from_cluster != cluster);
            let back = self.back_on(&cluster);
            self.moves.queued |=
                back.is_some() && reason == "FailedBack" && !self.situation.may_move;
            match back.filter(|_| reason != "FailedBack" || self.situation.may_move) {
                Some(back) => {
                    *self.current = back;
                    self.announce(
                        reason,
                        format!("{cluster} has recovered; the targets are {}", names(self.current)),
                    );
                }
                None => *self.spec = before,
            }
        }
        self.spec.towline.home.take_if(|home| home.away.is_empty());
    }

    /// The home placement, with the present targets standing in for the clusters that are still away.
    fn back_on(&mut self, cluster: &str) -> Option<Schedule> {
        let Some(home) = self.spec.towline.home.as_mut() else {
            // The policy has changed since, and decides by itself whether it wants the cluster.
            return self.request(self.current).schedule().ok().map(|(schedule, _)| schedule);
        };
        home.away.retain(|away| away != cluster);
        home.unhealthy_on.retain(|away| away != cluster);
        let (away, home) = (
            home.away.clone(),
            Schedule { clusters: home.clusters.clone(), basis: home.basis.clone() },
        );
        let (home, _) =
            Request::new(&self.spec.rules.placement, self.template, &self.situation.fleet, &home)
                .schedule()
                .ok()?;
        let is_target = |schedule: &Schedule, name: &str| {
            schedule
                .clusters
                .iter()
                .find(|target| target.name == name)
                .map(|target| target.replicas)
        };
        let away: Vec<_> = away
            .iter()
            .map(String::as_str)
            .filter(|away| is_target(&home, away).is_some())
            .collect();
        if away.is_empty() {
            return Some(home);
        }
        let allowance = |name: &str, fits: Option<i64>| match is_target(self.current, name) {
            Some(share) => Some(share.unwrap_or(0).into()),
            None => (name == cluster).then(|| fits.unwrap_or(i32::MAX.into())),
        };
        if let Ok(back) = self.request(&home).without(&away, &allowance) {
            return Some(back);
        }
        // They could only have moved together with this one, so their moves end with its.
        let can_stay = |name: &&str| {
            self.spec.eviction(name).is_some_and(|task| task.purge_mode == PurgeMode::Gracefully)
                && self.situation.works.get(*name).is_some_and(|work| !work.spec.towline.remove)
        };
        away.iter().all(can_stay).then(|| {
            self.spec
                .graceful_eviction_tasks
                .retain(|task| !away.contains(&task.from_cluster.as_str()));
            self.spec.towline.home = None;
            home
        })
    }

    /// Why this copy may not move, whatever the alternatives.
    fn restraint(&self, cause: &Cause) -> Option<(&'static str, String)> {
        let (fleet, copy) = (&self.situation.fleet, self.situation.works.get(cause.cluster));
        let is_outage = || {
            fleet.len() >= 3
                && fleet.values().filter(|member| member.is_silent()).count() * 100
                    > fleet.len() * 55
        };
        let (reason, why) = match self.passage_for(cause) {
            _ if cause.toleration.is_none() => ("Tolerated", "the policy tolerates that for ever"),
            _ if copy.is_some_and(|copy| has_ended(copy)) && cause.kind != Kind::Application => {
                (JOB_ENDED, ENDED)
            }
            _ if self.is_ordered => return None,
            Passage::Barred { reason, why } => return Some((reason, why)),
            _ if cause.kind != Kind::Taint && is_outage() => (
                "FleetOutage",
                "more than 55% of the fleet is silent, so the fault may be the hub's",
            ),
            _ if cause.kind == Kind::Application
                && self
                    .spec
                    .graceful_eviction_tasks
                    .iter()
                    .any(|task| task.reason == APPLICATION_FAILURE) =>
            {
                (
                    "ReplacementUnhealthy",
                    "an earlier move has not ended, and the fault may be the workload's own",
                )
            }
            _ => return None,
        };
        Some((reason, why.into()))
    }

    /// Starts the moves that are due and possible. Returns why others are not, or have to wait.
    fn evict(&mut self, unmovable: Option<&str>) -> Option<Verdict> {
        let targets = self.current.clusters.clone();
        let causes: Vec<_> = targets
            .iter()
            .filter_map(|target| cause(self.situation, self.spec, &target.name))
            .collect();
        // What may never move says so at once.
        let is_waiting = |cause: &Cause| {
            cause.left().is_some_and(|left| !left.is_zero())
                && !self.is_ordered
                && self.restraint(cause).is_none_or(|(reason, _)| reason == "FleetOutage")
        };
        let (waiting, due): (Vec<_>, Vec<_>) = causes.iter().cloned().partition(is_waiting);
        waiting.iter().filter_map(Cause::left).for_each(|left| self.wake_after(left));

        let (mut movable, mut stuck) = (Vec::new(), Vec::new());
        for cause in due {
            match self
                .restraint(&cause)
                .or(unmovable.map(|why| ("NoAlternativeCluster", why.into())))
            {
                Some((reason, why)) => stuck.push((
                    reason,
                    format!("{} {}, but the copy stays: {why}", cause.cluster, cause.words),
                )),
                None => movable.push(cause),
            }
        }
        if let Some(why) = self.relocate(&movable, &causes).err() {
            let mut moved = |cause: &Cause| {
                movable.len() > 1 && self.relocate(std::slice::from_ref(cause), &causes).is_ok()
            };
            let left: Vec<_> = movable
                .iter()
                .enumerate()
                .filter(|(index, cause)| *index >= MAX_TRIED_ALONE || !moved(cause))
                .map(|(_, cause)| cause.clone())
                .collect();
            if !left.is_empty() {
                stuck.push((
                    "NoAlternativeCluster",
                    format!(
                        "{}, but the copy stays, because no cluster can take over: {}",
                        describe(&left),
                        why.message
                    ),
                ));
            }
        }
        // A restart begins the toleration again, which changes nothing about why a copy stays.
        let stored = self
            .situation
            .binding
            .as_ref()
            .and_then(|binding| binding.status.common.condition(EVICTION_SUPPRESSED));
        if let Some(stored) = stored.filter(|stored| stored.status == "True" && stuck.is_empty())
            && let Some(reason) = ["NoAlternativeCluster", "FleetOutage"]
                .into_iter()
                .find(|reason| *reason == stored.reason)
            && waiting
                .iter()
                .any(|cause| stored.message.contains(&describe(std::slice::from_ref(cause))))
        {
            return Some(Verdict::yes(reason, &stored.message));
        }
        match stuck.first() {
            Some((reason, _)) => {
                Some(Verdict::yes(reason, some_of(stuck.iter().map(|(_, why)| why.clone()), "; ")))
            }
            None if self.moves.queued => Some(Verdict::no(
                "MoveQueued",
                "a move waits for its turn under the hub's --eviction-rate",
            )),
            None => (!waiting.is_empty()).then(|| {
                Verdict::no(
                    "WithinToleration",
                    format!("{}; nothing moves before the toleration ends", describe(&waiting)),
                )
            }),
        }
    }

    /// Moves the copies off these clusters together, or not at all.
    fn relocate(&mut self, evicted: &[Cause], troubled: &[Cause]) -> Result<(), Verdict> {
        let Some(steady_for) = evicted.iter().filter_map(|cause| cause.toleration).min() else {
            return Ok(());
        };
        let steady_for = if self.is_ordered { Duration::ZERO } else { steady_for };
        let (fleet, clock) = (&self.situation.fleet, &self.situation.clock);
        let unsteady = fleet
            .values()
            .filter(|member| member.trouble.is_none())
            .map(|member| steady_for.saturating_sub(clock.lasted(member)));
        let soonest = unsteady.filter(|left| !left.is_zero()).min();
        // A Job's completions are fixed once it exists, so its copies cannot take more.
        let is_fixed = |name: &str| {
            self.template.key().is("batch", "Job") && self.situation.works.contains_key(name)
        };
        let allowance = |name: &str, fits: Option<i64>| {
            let member = fleet
                .get(name)
                .filter(|member| member.trouble.is_none() && clock.lasted(member) >= steady_for)?;
            let is_sound =
                !troubled.iter().any(|cause| cause.cluster == name && cause.toleration.is_some())
                    && !is_fixed(name);
            let is_open = self.tolerates_taints(member);
            (is_sound && is_open && !self.spec.rules.suspension.covers(name))
                .then(|| fits.unwrap_or(i32::MAX.into()))
        };
        let names_evicted: Vec<_> = evicted.iter().map(|cause| cause.cluster).collect();
        let next = self.request(self.current).without(&names_evicted, &allowance);
        let next =
            next.inspect_err(|_| soonest.into_iter().for_each(|left| self.wake_after(left)))?;
        if !self.situation.may_move && !self.is_ordered {
            self.moves.queued = true;
            return Ok(());
        }
        evicted.iter().for_each(|cause| self.open_task(cause));
        self.announce(
            "EvictionStarted",
            format!("{}; the targets are now {}", describe(evicted), names(&next)),
        );
        *self.current = next;
        Ok(())
    }

    fn open_task(&mut self, cause: &Cause) {
        let (rules, cluster) = (&self.spec.rules, cause.cluster.to_owned());
        let (reason, producer, purge_mode) = match (cause.kind, &rules.failover.application) {
            (Kind::Application, Some(rules)) => {
                (APPLICATION_FAILURE, APPLICATION_FAILOVER, rules.purge_mode)
            }
            _ => (
                "TaintUntolerated",
                "TaintManager",
                rules.failover.cluster.as_ref().map(|rules| rules.purge_mode).unwrap_or_default(),
            ),
        };
        let stop_first = self.passage_for(cause) == Passage::StopFirst;
        let home = self.spec.towline.home.get_or_insert_with(|| Home {
            clusters: self.current.clusters.clone(),
            basis: self.current.basis.clone(),
            placement_hash: hash_of(&rules.placement),
            ..Home::default()
        });
        for list in [
            Some(&mut home.away),
            (cause.kind == Kind::Application).then_some(&mut home.unhealthy_on),
        ]
        .into_iter()
        .flatten()
        {
            if !list.contains(&cluster) {
                list.push(cluster.clone());
            }
        }
        self.spec.graceful_eviction_tasks.push(EvictionTask {
            message: format!("{cluster} {}", cause.words),
            replicas: self
                .current
                .clusters
                .iter()
                .find(|target| target.name == cluster)
                .and_then(|target| target.replicas),
            from_cluster: cluster,
            reason: reason.into(),
            producer: producer.into(),
            purge_mode,
            suppress_deletion: purge_mode == PurgeMode::Never,
            stop_first,
            creation_timestamp: Some(whole_seconds(self.situation.clock.now)),
        });
    }
}

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
