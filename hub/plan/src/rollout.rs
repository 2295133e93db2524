//! Sending a change to a few clusters at a time.
//!
//! There is no record of a rollout. Each plan sees which Works have the wanted manifest and since when
//! they have been healthy, so a restart neither skips ahead nor starts over.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use towline_api::binding::BindingSpec;
use towline_api::policy::{IntOrString, Rollout};
use towline_api::status::{DEGRADED, READY};
use towline_api::work::{CopyState, Work, WorkSpec};

use crate::conditions::some_of;
use crate::failover::APPLICATION_FAILURE;
use crate::fleet::trouble;
use crate::needs::{Need, Needs};
use crate::proof::lacks_anything;
use crate::render::{Wanted, Withheld};
use crate::situation::{Dependent, Situation};
use crate::work_status::manifest_hash;

pub(crate) fn budget(rollout: &Rollout, targets: usize) -> usize {
    let allowed = match &rollout.max_unavailable {
        IntOrString::Int(count) => usize::try_from(*count).ok(),
        IntOrString::String(percent) => percent
            .trim_end_matches('%')
            .parse::<u8>()
            .ok()
            .map(|percent| (targets * usize::from(percent)).div_ceil(100)),
    };
    allowed.unwrap_or(1).max(1)
}

/// A dependency with no policy of its own goes by its dependents'.
fn rollout_of<'a>(binding: &'a BindingSpec, needs: &Needs<'a>) -> Option<&'a Rollout> {
    let dependents = needs.values().flat_map(|need| need.dependents.iter().copied());
    let mut inherited = dependents
        .filter(|_| !binding.has_own_rules())
        .filter_map(|dependent| dependent.binding.as_ref());
    binding
        .towline
        .rules
        .rollout
        .as_ref()
        .or_else(|| inherited.find_map(|binding| binding.spec.towline.rules.rollout.as_ref()))
}

struct Gate<'a> {
    situation: &'a Situation,
    min_ready: SignedDuration,
}

fn dependents<'a>(need: Option<&'a Need>) -> impl Iterator<Item = &'a Dependent> {
    need.into_iter()
        .flat_map(|need| need.dependents.iter().copied())
        .filter(|dependent| !dependent.work.spec.towline.remove)
}

fn reports_unhealthy(work: &Work) -> bool {
    match work.current_report().map(|report| report.state) {
        Some(CopyState::Failed | CopyState::Unhealthy) => true,
        Some(CopyState::RollingOut) => {
            !work.spec.towline.resized || work.status.common.is_true(DEGRADED, work.generation())
        }
        _ => false,
    }
}

/// It was healthy with this manifest, and may be only scaling, or having its drift repaired.
fn may_be_passing(work: &Work) -> bool {
    work.current_report().is_some_and(|report| report.state == CopyState::RollingOut)
        && !work.status.common.is_true(DEGRADED, work.generation())
        && work
            .status
            .last_healthy
            .as_ref()
            .is_some_and(|last| last.manifest_hash == manifest_hash(&work.spec))
}

/// The Work, and those that depend on it there.
fn with_dependents<'a>(work: &'a Work, need: Option<&'a Need>) -> impl Iterator<Item = &'a Work> {
    [work].into_iter().chain(dependents(need).map(|dependent| &*dependent.work))
}

/// Since when the Work's manifest has been healthy.
fn healthy_since(work: &Work) -> Option<Timestamp> {
    let last = work
        .status
        .last_healthy
        .as_ref()
        .filter(|last| last.manifest_hash == manifest_hash(&work.spec))?;
    Some(last.since.as_ref()?.0)
}

impl Gate<'_> {
    fn is_out_of_touch(&self, cluster: &str) -> bool {
        trouble(&self.situation.fleet, cluster).is_some()
    }

    /// How much longer it must stay healthy to count. `None` if it is not healthy, or fell silent too soon.
    fn settling(&self, work: &Work) -> Option<Duration> {
        // The stored time is cut to a whole second.
        let rounding = SignedDuration::from_secs(self.min_ready.is_positive().into());
        let due = healthy_since(work)?.checked_add(self.min_ready + rounding).ok()?;
        if self.is_out_of_touch(work.cluster()) {
            let last_word = work.status.common.condition(READY)?.last_transition_time.0;
            return (self.min_ready.is_zero() || last_word >= due).then_some(Duration::ZERO);
        }
        Some(if self.min_ready.is_zero() {
            Duration::ZERO
        } else {
            due.duration_since(self.situation.clock.now).try_into().unwrap_or_default()
        })
    }

    /// The same for a cluster that has the wanted manifest, or is about to. What depends on it there
    /// must be healthy too.
    fn settling_on(
        &self,
        cluster: &str,
        wanted: &WorkSpec,
        need: Option<&Need>,
    ) -> Option<Duration> {
        let own = self.situation.works.get(cluster).filter(|work| {
            work.spec.manifest() == wanted.manifest()
                && !work.spec.towline.remove
                && !lacks_anything(self.situation, work)
        })?;
        dependents(need).try_fold(self.settling(own)?, |longest, dependent| {
            Some(longest.max(self.settling(&dependent.work)?))
        })
    }
}

/// Withholds the change from the clusters whose turn has not come. Returns when to look again.
pub(crate) fn gate(
    situation: &Situation,
    binding: &BindingSpec,
    needs: &Needs,
    wanted: &mut BTreeMap<String, Wanted>,
) -> Option<Duration> {
    let rollout = rollout_of(binding, needs)?;
    let gate = Gate {
        situation,
        min_ready: SignedDuration::from_secs(rollout.min_ready_seconds.max(0).into()),
    };
    // While a cluster has the change and is unhealthy with it, a hiccup elsewhere must not spread it.
    let is_in_doubt = wanted.iter().any(|(cluster, wanted)| {
        let (Wanted::Spec(spec), Some(work)) = (wanted, situation.works.get(cluster)) else {
            return false;
        };
        work.spec.manifest() == spec.manifest()
            && with_dependents(work, needs.get(cluster.as_str())).any(reports_unhealthy)
    });
    let (mut unavailable, mut queue, mut withheld, mut wake) =
        (Vec::new(), Vec::new(), Vec::new(), None::<Duration>);
    for (cluster, wanted) in wanted.iter() {
        let Wanted::Spec(spec) = wanted else { continue };
        let need = needs.get(cluster.as_str());
        let outdated = situation.works.get(cluster).filter(|work| {
            work.spec.manifest() != spec.manifest()
                && work.spec.towline.revision != spec.towline.revision
                && !work.spec.towline.remove
        });
        let is_revert = |work: &Work| {
            work.status
                .last_healthy
                .as_ref()
                .is_some_and(|last| last.manifest_hash == manifest_hash(spec))
        };
        let is_behind = |dependent: &Dependent| {
            dependent.binding.as_ref().is_some_and(|binding| {
                binding.spec.towline.revision != dependent.work.spec.towline.revision
            })
        };
        let is_failing = |work: &Work| {
            with_dependents(work, need)
                .any(|work| reports_unhealthy(work) && !(is_in_doubt && may_be_passing(work)))
        };
        match outdated
            .filter(|work| !is_revert(work) && !spec.towline.apply_strategy.only_compares())
        {
            Some(_) if spec.suspend_dispatching => {
                withheld.push((cluster.clone(), "dispatching resumes".into()))
            }
            Some(_) if gate.is_out_of_touch(cluster) => {
                withheld.push((cluster.clone(), "it is back in touch".into()))
            }
            Some(work) if is_failing(work) => unavailable.push(cluster.clone()),
            Some(_) if dependents(need).any(is_behind) => {
                withheld.push((cluster.clone(), "the workload that needs it is updated".into()))
            }
            Some(work) => queue.push((healthy_since(work).is_some(), cluster.clone())),
            None => match gate.settling_on(cluster, spec, need) {
                Some(Duration::ZERO) => {}
                // A suspended cluster that never had the object has nothing to lose.
                None if spec.suspend_dispatching
                    && situation
                        .works
                        .get(cluster)
                        .is_none_or(|work| work.status.applied_revision.is_empty()) => {}
                settling => {
                    wake = wake.into_iter().chain(settling).min();
                    unavailable.push(cluster.clone());
                }
            },
        }
    }

    // Failover must not pass a bad revision on, by taking its first victim out of the count.
    for task in &binding.graceful_eviction_tasks {
        let cluster = &task.from_cluster;
        let is_victim = situation.works.get(cluster).is_some_and(|work| {
            work.spec.towline.revision == binding.towline.revision
                && !work.spec.towline.remove
                && gate.settling(work) != Some(Duration::ZERO)
        });
        if is_victim && (task.reason == APPLICATION_FAILURE || gate.is_out_of_touch(cluster)) {
            unavailable.push(cluster.clone());
        }
    }

    // One that has not answered for its last change is unavailable as it is, so it goes first.
    queue.sort();
    let (turns, waiting) = queue
        .split_at(budget(rollout, wanted.len()).saturating_sub(unavailable.len()).min(queue.len()));
    unavailable.extend(turns.iter().map(|(_, cluster)| cluster.clone()));
    let settled = if gate.min_ready.is_zero() {
        "is Ready".into()
    } else {
        format!("has been Ready for {} s", gate.min_ready.as_secs())
    };
    let awaited = format!("{} {settled}", some_of(unavailable, ", "));
    for (cluster, until) in withheld
        .into_iter()
        .chain(waiting.iter().map(|(_, cluster)| (cluster.clone(), awaited.clone())))
    {
        // A share that another cluster has lost cannot wait for the rollout.
        let takes_over =
            binding.towline.basis.divided && binding.towline.replacements.contains(&cluster);
        let share = binding
            .clusters
            .iter()
            .find(|target| takes_over && target.name == cluster)
            .and_then(|target| target.replicas);
        wanted.insert(cluster, Wanted::Withheld(Withheld::Rollout { until, share }));
    }
    wake.filter(|_| !waiting.is_empty())
}

#[cfg(test)]
mod tests;
