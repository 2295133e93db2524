//! The copies on clusters that should no longer have one. Each stays until its replacement is shown
//! to run, unless its eviction task says otherwise.

use std::collections::{BTreeMap, BTreeSet};

use towline_api::binding::{BindingSpec, TargetCluster};
use towline_api::failover::PurgeMode;
use towline_api::object::LocalReference;
use towline_api::work::RemoveReason;

use super::order::{Removal, change_to, outlives_scheduling, staying};
use crate::application::needs::orphans_served;
use crate::application::proof::{has_taken_over, is_idle, is_shown_to_run, obstacle};
use crate::binding::replacements::awaits_replacement;
use crate::binding::spec::Bound;
use crate::model::{
    ClusterCopy, CopySpec, Order, Role, Situation, Template, Wait, WorkChange, WorkChanges, facts,
};
use crate::render::copies::update_for_unhealthy;
use crate::render::scripts::with_scripts;
use crate::render::switches::with_switches;
use crate::select::limits::of_kind;

/// What decides whether the old copies of a template that has a binding may go.
pub(crate) struct Departure<'a> {
    situation: &'a Situation,
    template: &'a Template,
    bound: &'a Bound,
    /// The clusters where pods that the object served were left running.
    orphans: BTreeSet<&'a str>,
    /// Every target that takes over runs the current revision.
    is_replaced: bool,
    /// At least one target does.
    runs_elsewhere: bool,
    /// At least one target is Ready, if only as an idle copy.
    is_ready_elsewhere: bool,
    /// Every target has all that it needs to start, and those that take over have said that they can.
    can_start: bool,
    is_withheld: bool,
}

impl<'a> Departure<'a> {
    /// `sent` and `waits` are what this same plan has for the targets.
    pub(crate) fn new(
        situation: &'a Situation,
        template: &'a Template,
        bound: &'a Bound,
        sent: &WorkChanges,
        waits: &BTreeMap<String, Wait>,
    ) -> Self {
        let binding = &bound.spec;
        let is_current = |target: &&TargetCluster| {
            !sent.contains_key(&target.name)
                && waits.get(&target.name).is_none_or(Wait::has_its_release)
        };
        let current = binding.clusters.iter().filter(is_current);
        let replacements = &binding.towline.replacements;
        let proven = current.clone().filter(|target| {
            replacements.contains(&target.name) && has_taken_over(situation, binding, target)
        });
        let current_copies = current.filter_map(|target| situation.copy(&target.name));
        let ready: Vec<_> =
            current_copies.filter(|copy| is_shown_to_run(situation, copy)).collect();
        let can_start = |target: &TargetCluster| {
            waits
                .get(&target.name)
                .is_none_or(|wait| matches!(wait, Wait::RemovalOn(_)) || wait.has_its_release())
                && obstacle(situation, binding, &target.name).is_none()
        };
        Self {
            situation,
            template,
            bound,
            orphans: orphans_served(situation),
            is_replaced: proven.count() == replacements.len(),
            runs_elsewhere: ready.iter().any(|copy| !is_idle(copy)),
            is_ready_elsewhere: !ready.is_empty(),
            can_start: binding.clusters.iter().all(can_start),
            is_withheld: is_withheld(situation, binding, waits),
        }
    }

    /// `returning` is what a rollback makes of the copy, for as long as it stays.
    pub(crate) fn change(
        &self,
        copy: &ClusterCopy,
        returning: Option<&CopySpec>,
    ) -> Option<(String, WorkChange)> {
        change_to(self.situation, copy, self.next(copy, returning))
    }

    /// What a leaving copy should say now. `None` leaves it as it is.
    fn next(&self, copy: &ClusterCopy, returning: Option<&CopySpec>) -> Option<CopySpec> {
        // Once it is reported removed, what it needed is let go, so it must not be made again.
        if !awaits_replacement(copy) || copy.is_removed() {
            return released_namespace(copy);
        }
        let Self { situation, bound, .. } = self;
        let cluster = copy.cluster();
        let task = bound.spec.eviction(cluster);
        match task {
            // Nothing is stopped while there is doubt that its successor could start.
            Some(task) if task.stop_first && self.can_start => {
                return self.removal(copy, RemoveReason::StoppedFirst);
            }
            Some(task)
                if !task.stop_first
                    && task.purge_mode == PurgeMode::Directly
                    && !self.is_withheld =>
            {
                return self.removal(copy, RemoveReason::EvictedDirectly);
            }
            _ => {}
        }
        let is_retained =
            task.is_some_and(|task| task.suppress_deletion) && !situation.is_purged(cluster);
        let is_spare = self.runs_elsewhere
            || self.is_ready_elsewhere && is_idle(copy)
            || !may_be_last_that_runs(copy);
        if self.is_replaced && is_spare && !is_retained {
            return self.removal(copy, self.usual_reason(copy));
        }

        let update =
            task.and_then(|task| update_for_unhealthy(situation, self.template, &bound.spec, task));
        let update = update.or_else(|| Some(with_scripts(situation, cluster, returning?.clone())));
        Some(CopySpec {
            order: if is_retained { Order::Retain } else { Order::Keep },
            serves_orphan: self.orphans.contains(cluster),
            ..update.unwrap_or_else(|| self.waiting(copy))
        })
    }

    /// The copy while its replacement is not Ready.
    fn waiting(&self, copy: &ClusterCopy) -> CopySpec {
        let mut spec =
            with_switches(self.situation, staying(copy), &self.bound.spec, copy.cluster(), None);
        // A Job that was never started here has its share elsewhere by now.
        spec.suspended |= copy.is_unstarted_job();
        spec.preserve |= copy.spec.role == Role::Required && copy.spec.preserve;
        spec
    }

    fn usual_reason(&self, copy: &ClusterCopy) -> RemoveReason {
        if self.situation.is_purged(copy.cluster()) && facts(copy.key()).may_own_claims() {
            RemoveReason::ClusterPurged
        } else if self.bound.spec.towline.replacements.is_empty() {
            RemoveReason::NoLongerWanted
        } else {
            RemoveReason::Replaced
        }
    }

    /// `None` while the template is not scheduled: no copy is given up for an old placement.
    fn removal(&self, copy: &ClusterCopy, reason: RemoveReason) -> Option<CopySpec> {
        let Self { situation, bound, .. } = self;
        let cluster = copy.cluster();
        let is_required = copy.spec.role == Role::Required;
        if !bound.scheduled.holds() && !is_required {
            return None;
        }
        // A workload that was left running still needs its dependencies.
        let mut dependents = situation.dependents.iter().map(|dependent| &dependent.copy);
        let preserve = bound.spec.rules.preserves()
            || outlives_scheduling(copy.key())
            || self.orphans.contains(cluster) && !situation.is_purged(cluster)
            || dependents.any(|other| other.cluster() == cluster && other.spec.preserve)
            || (is_required || copy.spec.is_removal()) && copy.spec.preserve;
        let only_compares = bound.spec.towline.rules.apply_strategy.only_compares();
        Some(Removal { reason, preserve, only_compares }.of(copy))
    }
}

/// Whether a PlacementLimit keeps the object, or one of its dependencies, from the targets that take over.
fn is_withheld(
    situation: &Situation,
    binding: &BindingSpec,
    waits: &BTreeMap<String, Wait>,
) -> bool {
    let is_forbidden = |dependency: &LocalReference| {
        of_kind(&situation.limits, &dependency.key(&situation.key.namespace)).is_some()
    };
    let mut replacements = binding.towline.replacements.iter();
    replacements.any(|name| matches!(waits.get(name), Some(Wait::OutsideLimit(_))))
        || binding.has_namespaced_rules() && situation.dependencies.keys().any(is_forbidden)
}

/// The first of the leaving copies that must be gone before any target gets a new manifest.
pub(crate) fn first_to_go<'a>(
    situation: &Situation,
    binding: &BindingSpec,
    leaving: &[&'a ClusterCopy],
) -> Option<&'a str> {
    // A cluster out of touch cannot confirm a removal, and waiting for it would be no failover at all.
    // Only what must not run twice waits all the same.
    leaving.iter().map(|copy| copy.cluster()).find(|cluster| {
        binding.eviction(cluster).is_some_and(|task| {
            task.stop_first
                || task.purge_mode == PurgeMode::Directly && situation.is_in_touch(cluster)
        })
    })
}

/// With no binding to go by, only a Namespace that nothing needs is let go. That deletes nothing.
pub(crate) fn without_binding<'a>(
    situation: &Situation,
    leaving: impl Iterator<Item = &'a ClusterCopy>,
) -> WorkChanges {
    leaving.filter_map(|copy| change_to(situation, copy, released_namespace(copy))).collect()
}

fn released_namespace(copy: &ClusterCopy) -> Option<CopySpec> {
    let is_due = copy.spec.role == Role::NamespaceOfContents && !copy.spec.is_removal();
    is_due.then(|| Removal::RELEASE.of(copy))
}

/// Whether scheduling placed it, and it has been healthy or may have been.
fn may_be_last_that_runs(copy: &ClusterCopy) -> bool {
    copy.spec.role != Role::Required
        && !copy.only_compares()
        && (copy.status.last_healthy.is_some() || copy.current_report().is_none())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use towline_api::work::CopyState;

    use crate::testing::{World, on};

    fn report_claim(world: &mut World, cluster: &str, phase: &str) {
        world.report(cluster, CopyState::Healthy);
        let copy = Arc::make_mut(world.situation.copies.get_mut(cluster).unwrap());
        copy.observed_mut().status = Some(json!({"phase": phase}).into());
        world.settle();
    }

    #[test]
    fn no_bound_claim_is_given_up_for_one_that_waits_for_a_pod() {
        for first in [&["a"][..], &["a", "b"]] {
            let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}});
            let mut world = World::of(claim, &["a", "b"]);
            world.place(on(first));
            world.answer_all();
            report_claim(&mut world, "a", "Bound");
            world.place(on(&["b"]));
            report_claim(&mut world, "b", "Pending");
            assert_eq!(world.works(), "a b");
            let why = &world.status().aggregated_status[0].applied_message;
            assert!(why.starts_with("the copy stays until the one on b is in use"), "{why}");
            report_claim(&mut world, "b", "Bound");
            assert_eq!(world.works(), "a:release b");
        }
    }

    #[test]
    fn no_job_that_runs_is_given_up_for_a_suspended_one() {
        let job = |suspend| json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "run"}, "spec": {"suspend": suspend}});
        for (was_suspended, expected) in [(false, "a b"), (true, "b")] {
            let mut world = World::of(job(was_suspended), &["a", "b"]);
            world.place(on(&["a", "b"]));
            world.answer_all();
            world.edit(job(true));
            world.place(on(&["b"]));
            world.answer_all();
            assert_eq!(world.works(), expected);
        }
    }

    #[test]
    fn a_removal_that_has_been_carried_out_is_not_withdrawn() {
        let mut world = World::new(&["a", "b"]);
        world.place(on(&["a"]));
        world.answer_all();
        world.place(on(&["b"]));
        world.report("b", CopyState::Healthy);
        world.settle();
        world.tell("a", CopyState::Removed);
        world.report("b", CopyState::Unhealthy);
        world.settle();
        assert_eq!(world.works(), "a:delete b:4");
    }
}
