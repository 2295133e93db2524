//! Which Works a template should have, and which are ordered removed.

use std::collections::BTreeMap;

use towline_api::binding::{BindingSpec, TargetCluster};
use towline_api::drift::ApplyType;
use towline_api::failover::PurgeMode;
use towline_api::object::{Manifest, ObjectKey};
use towline_api::work::{RemoveReason, Work, WorkSpec};

use crate::bind::Bound;
use crate::fleet::trouble;
use crate::kinds::{is_storage, may_own_claims};
use crate::needs::{Needs, orphans_served};
use crate::placement::{Plan, WorkChange};
use crate::proof::{has_taken_over, is_ready, lacks_anything};
use crate::render::{Wanted, Withheld, note_served, set_switches};
use crate::replicas;
use crate::situation::Situation;

type Changes = BTreeMap<String, WorkChange>;

/// Whether this copy, should it stop being a target, stays until a replacement is Ready.
pub(crate) fn awaits_replacement(work: &Work) -> bool {
    let extras = &work.spec.towline;
    !extras.follows_contents
        && (!extras.remove || extras.remove_reason == Some(RemoveReason::Replaced))
}

/// The replicas that a target has, if those are more than its share.
pub(crate) fn surplus(situation: &Situation, target: &TargetCluster) -> Option<i32> {
    let extras = &situation.works.get(&target.name)?.spec.towline;
    extras.replicas.filter(|_| !extras.remove && extras.replicas > target.replicas)
}

/// Whether the targets that gain replicas run them, so that others may give theirs up.
pub(crate) fn may_shrink(situation: &Situation, binding: &BindingSpec) -> bool {
    let gains = |target: &&TargetCluster| {
        binding.towline.replacements.contains(&target.name)
            && target.replicas > Some(0)
            && surplus(situation, target).is_none()
    };
    let runs_them = |target: &TargetCluster| {
        let sent = situation.works.get(&target.name).map(|work| work.spec.towline.replicas);
        sent == Some(target.replicas) && has_taken_over(situation, binding, target)
    };
    !binding.towline.basis.divided || binding.clusters.iter().filter(gains).all(runs_them)
}

/// A template that is deleted and made again reaches a member as just that, however late: it may differ
/// in what cannot be changed in place. A Job or Pod is meant to run again, even if it was only released.
pub(crate) fn must_finish_removal(spec: &WorkSpec) -> bool {
    let key = spec.manifest().key();
    spec.towline.remove_reason.is_some_and(RemoveReason::ends_template)
        && (spec.deletes() || key.is("batch", "Job") || key.is("", "Pod"))
}

/// Whether an agent that does not look before it deletes would do harm with this order.
pub fn needs_careful_agent(spec: &WorkSpec) -> bool {
    let needs_care = |reason: RemoveReason| match reason {
        RemoveReason::TemplateOrphaned | RemoveReason::StoppedFirst => true,
        _ => !reason.is_users_order() && may_own_claims(spec.manifest()),
    };
    spec.deletes() && spec.towline.remove_reason.is_some_and(needs_care)
}

/// Under ReportDiff, whether the Work's or by now its policy's, the order writes nothing.
pub(crate) fn removal(
    work: &Work,
    reason: RemoveReason,
    preserve: bool,
    only_compares: bool,
) -> WorkSpec {
    let mut spec = work.spec.clone();
    if only_compares {
        spec.towline.apply_strategy.r#type = ApplyType::ReportDiff;
    }
    spec.preserve_resources_on_deletion = preserve;
    (spec.towline.remove, spec.towline.suppress_deletion) = (true, false);
    spec.towline.remove_reason = Some(reason);
    spec
}

/// Deleting one of these takes data or other objects with it, so scheduling never does.
fn outlives_scheduling(key: &ObjectKey) -> bool {
    key.is_namespace() || key.is_crd() || is_storage(key)
}

/// With no template to go by, only a Namespace that nothing needs is let go. That deletes nothing.
pub(crate) fn hold(situation: &Situation) -> Changes {
    let unneeded = |cluster: &String, work: &Work| {
        work.spec.towline.follows_contents && !situation.contents_on.contains(cluster)
    };
    let released = situation.works.iter().filter(|(cluster, work)| unneeded(cluster, work));
    released
        .filter_map(|(cluster, work)| {
            Some((cluster.clone(), leave(situation, work, Some(release(work)))?))
        })
        .collect()
}

fn release(work: &Work) -> WorkSpec {
    if work.spec.towline.remove {
        work.spec.clone()
    } else {
        removal(work, RemoveReason::NoLongerWanted, true, false)
    }
}

/// The change that brings a Work which is no target's to `wanted`, if one is due.
pub(crate) fn leave(
    situation: &Situation,
    work: &Work,
    wanted: Option<WorkSpec>,
) -> Option<WorkChange> {
    if situation.fleet.contains_key(work.cluster()) {
        wanted.filter(|wanted| *wanted != work.spec).map(|spec| WorkChange::Write(Box::new(spec)))
    } else {
        // A cluster that left the fleet keeps its workloads. If it joins again they are orphans, and
        // no Work is left to be ordered removed.
        Some(WorkChange::Delete)
    }
}

/// The Work with the manifest that it has, and with any order to remove it withdrawn.
fn staying(work: &Work) -> WorkSpec {
    let mut spec = work.spec.clone();
    (spec.towline.remove, spec.towline.remove_reason) = (false, None);
    spec.towline.suppress_deletion = false;
    spec
}

fn grow(spec: &mut WorkSpec, share: Option<i32>) {
    if share > spec.towline.replicas {
        let mut object = spec.manifest().to_value();
        replicas::set_share(spec.manifest().key(), &mut object, share, None);
        spec.workload.manifests = [Manifest::new(object)];
        (spec.towline.replicas, spec.towline.resized) = (share, true);
    }
}

/// The changes that bring the Works to what is wanted, and why some clusters do not get that.
pub(crate) fn converge(
    situation: &Situation,
    bound: Option<&Bound>,
    needs: &Needs,
    wanted: BTreeMap<String, Wanted>,
    mut remedies: BTreeMap<String, WorkSpec>,
) -> (Changes, BTreeMap<String, Withheld>) {
    let binding = bound.map(|bound| &bound.spec);
    let leaving: Vec<_> =
        situation.own_works().filter(|(cluster, _)| !wanted.contains_key(*cluster)).collect();
    let task = |cluster: &str| binding?.eviction(cluster);
    let is_direct =
        |cluster: &str| task(cluster).is_some_and(|task| task.purge_mode == PurgeMode::Directly);
    let stops_first = |cluster: &str| task(cluster).is_some_and(|task| task.stop_first);
    // A cluster out of touch cannot confirm a removal, and waiting for it would be no failover at all.
    // Only what must not run twice waits all the same.
    let breaking = leaving.iter().map(|(cluster, _)| *cluster).find(|cluster| {
        stops_first(cluster) || is_direct(cluster) && trouble(&situation.fleet, cluster).is_none()
    });
    let (mut changes, withheld) = send(situation, binding, needs, wanted, breaking);
    if leaving.is_empty() {
        return (changes, withheld);
    }

    let orphans = orphans_served(situation);
    let targets = binding.map_or(&[][..], |binding| &binding.clusters);
    let is_current = |target: &&TargetCluster| {
        !changes.contains_key(&target.name) && !withheld.contains_key(&target.name)
    };
    let replaced = binding.is_some_and(|binding| {
        let takers =
            targets.iter().filter(|target| binding.towline.replacements.contains(&target.name));
        let proven =
            takers.filter(is_current).filter(|target| has_taken_over(situation, binding, target));
        proven.count() == binding.towline.replacements.len()
    });
    let runs_elsewhere = (targets.iter().filter(is_current))
        .filter_map(|target| situation.works.get(&target.name))
        .any(|work| is_ready(situation, work));
    // Nothing is stopped while it is known that its successor could not start.
    let is_prepared = targets.iter().all(|target| {
        withheld.get(&target.name).is_none_or(|why| matches!(why, Withheld::Purge(_)))
            && situation
                .works
                .get(&target.name)
                .is_some_and(|work| !lacks_anything(situation, work))
    });
    for (cluster, work) in leaving {
        let is_kept = task(cluster).is_some_and(|task| task.suppress_deletion)
            && situation.fleet.get(cluster).is_some_and(|member| !member.traits.purged);
        let is_spare = runs_elsewhere || !may_be_last_that_runs(work);
        let serves_orphan = orphans.contains(cluster.as_str());
        let depart = |bound| departure(situation, work, bound, serves_orphan);
        let at_once = |bound, reason| {
            let mut order = depart(bound)?;
            order.towline.remove_reason = Some(reason);
            Some(order)
        };
        let next = match bound {
            _ if work.spec.towline.follows_contents => Some(release(work)),
            // Once it is reported removed, what it needed is let go, so it must not be made again.
            _ if !awaits_replacement(work) || work.is_removed() => None,
            Some(bound) if stops_first(cluster) && is_prepared => {
                at_once(bound, RemoveReason::StoppedFirst)
            }
            Some(bound) if is_direct(cluster) && !stops_first(cluster) => {
                at_once(bound, RemoveReason::EvictedDirectly)
            }
            Some(bound) if replaced && is_spare && !is_kept => depart(bound),
            Some(bound) => {
                let mut spec = (remedies.remove(cluster))
                    .unwrap_or_else(|| waiting(situation, work, &bound.spec));
                spec.towline.suppress_deletion = is_kept;
                spec.towline.serves_orphan = serves_orphan;
                Some(spec)
            }
            None => None,
        };
        changes.extend(leave(situation, work, next).map(|change| (cluster.clone(), change)));
    }
    (changes, withheld)
}

/// Whether a policy sent it, and it has been healthy or may have been.
fn may_be_last_that_runs(work: &Work) -> bool {
    let is_unknown = work.current_report().is_none();
    !work.spec.towline.only_required
        && !work.only_compares()
        && (work.status.last_healthy.is_some() || is_unknown)
}

/// The part of `converge` for the clusters that should have a copy. None gets a new manifest while
/// the copy on `breaking` has yet to go.
fn send(
    situation: &Situation,
    binding: Option<&BindingSpec>,
    needs: &Needs,
    wanted: BTreeMap<String, Wanted>,
    breaking: Option<&String>,
) -> (Changes, BTreeMap<String, Withheld>) {
    let (mut changes, mut withheld) = (Changes::new(), BTreeMap::new());
    let orphans = orphans_served(situation);
    for (cluster, wanted) in
        wanted.into_iter().filter(|(cluster, _)| situation.fleet.contains_key(cluster))
    {
        let (stored, need) = (situation.works.get(&cluster), needs.get(cluster.as_str()));
        let is_hand_written = |work: &Work| {
            !work.is_from_template()
                && work.spec.towline.remove_reason != Some(RemoveReason::Pruned)
        };
        if let Some(work) = stored.filter(|work| is_hand_written(work)) {
            withheld.insert(cluster, Withheld::HandWritten(work.name().into()));
            continue;
        }
        let is_stopping = |from: &str| {
            binding.and_then(|spec| spec.eviction(from)).is_some_and(|task| task.stop_first)
        };
        let has_not_started = stored.is_none_or(|work| {
            work.spec.towline.remove
                || work.spec.suspend_dispatching && work.status.applied_revision.is_empty()
        });
        let wanted = match (wanted, breaking) {
            // Its Work is there, but suspended, so that its dependencies go ahead.
            (Wanted::Spec(mut spec), Some(from)) if is_stopping(from) && has_not_started => {
                withheld.insert(cluster.clone(), Withheld::Purge(from.clone()));
                spec.suspend_dispatching = true;
                Wanted::Spec(spec)
            }
            (Wanted::Spec(spec), Some(from))
                if stored.is_none_or(|work| work.spec.manifest() != spec.manifest()) =>
            {
                Wanted::Withheld(Withheld::Purge(from.clone()))
            }
            (wanted, _) => wanted,
        };
        let spec = match wanted {
            Wanted::Spec(spec) => Some(*spec),
            Wanted::Withheld(why) => {
                let mut spec =
                    stored.filter(|work| work.is_from_template()).map(|work| staying(work));
                if let (Some(spec), Withheld::Rollout { share, .. }) = (&mut spec, &why) {
                    grow(spec, *share);
                }
                withheld.insert(cluster.clone(), why);
                if let (Some(spec), Some(binding)) = (&mut spec, binding) {
                    set_switches(situation, spec, binding, &cluster, need);
                }
                spec
            }
            Wanted::AsItIs => stored.map(|work| {
                let mut spec = work.spec.clone();
                binding.inspect(|binding| note_served(&mut spec, binding, need));
                spec
            }),
        };
        let Some(mut spec) = spec else { continue };
        spec.towline.serves_orphan = orphans.contains(cluster.as_str());
        // A Work that is reported removed is made anew, so that what it needs learns of its return.
        let may_change = |work: &Work| !must_finish_removal(&work.spec) && !work.is_removed();
        if stored.is_none_or(|work| work.spec != spec && may_change(work)) {
            changes.insert(cluster, WorkChange::Write(Box::new(spec)));
        }
    }
    (changes, withheld)
}

/// The Work of a cluster that is no longer a target, while its replacement is not Ready.
fn waiting(situation: &Situation, work: &Work, binding: &BindingSpec) -> WorkSpec {
    let mut spec = staying(work);
    set_switches(situation, &mut spec, binding, work.cluster(), None);
    spec.preserve_resources_on_deletion |=
        work.spec.towline.only_required && work.spec.preserve_resources_on_deletion;
    spec
}

/// The same, once there is nothing to wait for.
fn departure(
    situation: &Situation,
    work: &Work,
    bound: &Bound,
    serves_orphan: bool,
) -> Option<WorkSpec> {
    let (binding, only_required) = (&bound.spec, work.spec.towline.only_required);
    let is_purged = situation.fleet.get(work.cluster()).is_some_and(|member| member.traits.purged);
    let reason = if is_purged && may_own_claims(work.spec.manifest()) {
        RemoveReason::ClusterPurged
    } else if binding.towline.replacements.is_empty() {
        RemoveReason::NoLongerWanted
    } else {
        RemoveReason::Replaced
    };
    // A workload that was left running still needs its dependencies.
    let mut dependents = situation
        .dependents
        .iter()
        .map(|dependent| &dependent.work)
        .filter(|other| other.cluster() == work.cluster());
    let preserve = binding.rules.preserve_resources_on_deletion
        || outlives_scheduling(work.key())
        || serves_orphan && !is_purged
        || dependents.any(|other| other.spec.preserve_resources_on_deletion)
        || (only_required || work.spec.towline.remove) && work.spec.preserve_resources_on_deletion;
    let only_compares = binding.towline.rules.apply_strategy.only_compares();
    (bound.scheduled.holds() || only_required)
        .then(|| removal(work, reason, preserve, only_compares))
}

/// Sends nothing more to a cluster that is being purged, and orders removed what is there for no
/// other reason than having nowhere to go. What is moving, or needed by what is, goes in its turn.
pub(crate) fn purge(situation: &Situation, plan: &mut Plan) {
    let is_purged =
        |cluster: &str| situation.fleet.get(cluster).is_some_and(|member| member.traits.purged);
    plan.works.retain(|cluster, change| match change {
        WorkChange::Write(spec) if is_purged(cluster) => {
            spec.towline.remove
                || situation.works.get(cluster).is_some_and(|work| !work.spec.towline.remove)
        }
        _ => true,
    });
    let is_moving = plan.scheduled.holds()
        && plan.binding.as_ref().is_some_and(|binding| !binding.towline.replacements.is_empty());
    for (cluster, work) in situation
        .works
        .iter()
        .filter(|(cluster, work)| is_purged(cluster) && !work.spec.towline.remove)
    {
        let is_needed = work.spec.towline.follows_contents
            || work.served().next().is_some()
            || situation.application.get(cluster).is_some_and(|presence| presence.has_copy);
        if !is_moving && !is_needed && !plan.works.contains_key(cluster) {
            let preserve =
                work.spec.preserve_resources_on_deletion || outlives_scheduling(work.key());
            plan.works.insert(
                cluster.clone(),
                WorkChange::Write(Box::new(removal(
                    work,
                    RemoveReason::ClusterPurged,
                    preserve,
                    false,
                ))),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use towline_api::work::CopyState;

    use crate::testing::{World, on};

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
