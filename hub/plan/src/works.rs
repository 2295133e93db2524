//! Which Works a template should have, and which are ordered removed.

use std::collections::BTreeMap;

use towline_api::binding::{BindingSpec, TargetCluster};
use towline_api::drift::ApplyType;
use towline_api::failover::PurgeMode;
use towline_api::object::{Manifest, ObjectKey};
use towline_api::status::READY;
use towline_api::work::{RemoveReason, Work, WorkExtras, WorkSpec};

use crate::bind::Bound;
use crate::fleet::trouble;
use crate::needs::Needs;
use crate::placement::{Plan, WorkChange};
use crate::render::{Wanted, Withheld, set_switches};
use crate::replicas;
use crate::situation::Situation;

type Changes = BTreeMap<String, WorkChange>;

/// Whether this copy, should it stop being a target, stays until a replacement is Ready.
pub(crate) fn awaits_replacement(work: &Work) -> bool {
    let extras = &work.spec.towline;
    !extras.follows_contents
        && (!extras.remove || extras.remove_reason == Some(RemoveReason::Replaced))
}

/// Whether its present generation is Ready, on a cluster that is in touch to vouch for that.
fn is_ready(situation: &Situation, work: &Work) -> bool {
    work.status.common.is_true(READY, work.generation())
        && trouble(&situation.fleet, work.cluster()).is_none()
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
        situation.works.get(&target.name).is_some_and(|work| {
            work.spec.towline.replicas == target.replicas && is_ready(situation, work)
        })
    };
    !binding.towline.basis.divided || binding.clusters.iter().filter(gains).all(runs_them)
}

/// A Job or Pod that is deleted and made again is meant to run again, and cannot be changed in place.
pub(crate) fn must_finish_removal(spec: &WorkSpec) -> bool {
    let key = spec.manifest().key();
    spec.towline.remove_reason == Some(RemoveReason::TemplateDeleted)
        && (key.is("batch", "Job") || key.is("", "Pod"))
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
    key.is_namespace()
        || key.is_crd()
        || key.is("", "PersistentVolume")
        || key.is("", "PersistentVolumeClaim")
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
fn leave(situation: &Situation, work: &Work, wanted: Option<WorkSpec>) -> Option<WorkChange> {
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
    let (mut changes, mut withheld, binding) =
        (Changes::new(), BTreeMap::new(), bound.map(|bound| &bound.spec));
    let leaving: Vec<_> =
        situation.own_works().filter(|(cluster, _)| !wanted.contains_key(*cluster)).collect();
    let task = |cluster: &str| binding?.eviction(cluster);
    let is_direct =
        |cluster: &str| task(cluster).is_some_and(|task| task.purge_mode == PurgeMode::Directly);
    // A cluster out of touch cannot confirm a removal, and waiting for it would be no failover at all.
    let breaking = leaving
        .iter()
        .map(|(cluster, _)| *cluster)
        .find(|cluster| is_direct(cluster) && trouble(&situation.fleet, cluster).is_none());
    for (cluster, wanted) in
        wanted.into_iter().filter(|(cluster, _)| situation.fleet.contains_key(cluster))
    {
        let (stored, need) = (situation.works.get(&cluster), needs.get(cluster.as_str()));
        let wanted = match (wanted, breaking) {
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
                let mut spec = stored.map(|work| staying(work));
                if let (Some(spec), Withheld::Rollout { share, .. }) = (&mut spec, &why) {
                    grow(spec, *share);
                }
                withheld.insert(cluster.clone(), why);
                if let (Some(spec), Some(binding)) = (&mut spec, binding) {
                    set_switches(spec, binding, &cluster, need);
                }
                spec
            }
            Wanted::AsItIs => stored.map(|work| {
                let mut spec = work.spec.clone();
                spec.towline.required_by = need.iter().flat_map(|need| &need.by).cloned().collect();
                spec
            }),
        };
        if let Some(spec) = spec.filter(|spec| {
            stored.is_none_or(|work| work.spec != *spec && !must_finish_removal(&work.spec))
        }) {
            changes.insert(cluster, WorkChange::Write(Box::new(spec)));
        }
    }

    let has_taken_over = |cluster: &String| {
        let work = situation
            .works
            .get(cluster)
            .filter(|_| !changes.contains_key(cluster) && !withheld.contains_key(cluster));
        work.is_some_and(|work| is_ready(situation, work))
    };
    let replaced =
        binding.is_some_and(|binding| binding.towline.replacements.iter().all(has_taken_over));
    for (cluster, work) in leaving {
        let is_kept = task(cluster).is_some_and(|task| task.suppress_deletion)
            && situation.fleet.get(cluster).is_some_and(|member| !member.traits.purged);
        let next = match bound {
            _ if work.spec.towline.follows_contents => Some(release(work)),
            Some(bound) if awaits_replacement(work) && is_direct(cluster) => {
                departure(situation, work, bound).map(|order| WorkSpec {
                    towline: WorkExtras {
                        remove_reason: Some(RemoveReason::EvictedDirectly),
                        ..order.towline
                    },
                    ..order
                })
            }
            Some(bound) if awaits_replacement(work) && replaced && !is_kept => {
                departure(situation, work, bound)
            }
            Some(bound) if awaits_replacement(work) => {
                let mut spec =
                    remedies.remove(cluster).unwrap_or_else(|| waiting(work, &bound.spec));
                spec.towline.suppress_deletion = is_kept;
                Some(spec)
            }
            _ => None,
        };
        changes.extend(leave(situation, work, next).map(|change| (cluster.clone(), change)));
    }
    (changes, withheld)
}

/// The Work of a cluster that is no longer a target, while its replacement is not Ready.
fn waiting(work: &Work, binding: &BindingSpec) -> WorkSpec {
    let mut spec = staying(work);
    set_switches(&mut spec, binding, work.cluster(), None);
    spec.preserve_resources_on_deletion |=
        work.spec.towline.only_required && work.spec.preserve_resources_on_deletion;
    spec
}

/// The same, once there is nothing to wait for.
fn departure(situation: &Situation, work: &Work, bound: &Bound) -> Option<WorkSpec> {
    let (binding, only_required) = (&bound.spec, work.spec.towline.only_required);
    let reason = if binding.towline.replacements.is_empty() {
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
        let is_needed =
            work.spec.towline.follows_contents || !work.spec.towline.required_by.is_empty();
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
