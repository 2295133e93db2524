//! Which Works a template should have, and which are ordered removed.

use std::collections::{BTreeMap, HashMap};

use towline_api::binding::BindingSpec;
use towline_api::drift::{ApplyType, TakeOver};
use towline_api::keys::SKIP_NAMESPACE;
use towline_api::object::{Manifest, ObjectKey};
use towline_api::policy::ConflictResolution;
use towline_api::status::READY;
use towline_api::work::{RemoveReason, Work, WorkExtras, WorkSpec, Workload};

use crate::divide::divide;
use crate::fleet::trouble;
use crate::placement::{Situation, WorkChange};
use crate::replicas;
use crate::schedule::is_divided;
use crate::template::Template;

type Changes = BTreeMap<String, WorkChange>;

/// Whether this copy, should it stop being a target, stays until a replacement is Ready.
pub(crate) fn awaits_replacement(work: &Work) -> bool {
    let extras = &work.spec.towline;
    !extras.follows_contents
        && (!extras.remove || extras.remove_reason == Some(RemoveReason::Replaced))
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
    spec.towline.remove = true;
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
        wanted.filter(|wanted| *wanted != work.spec).map(WorkChange::Write)
    } else {
        // A cluster that left the fleet keeps its workloads. If it joins again they are orphans, and
        // no Work is left to be ordered removed.
        Some(WorkChange::Delete)
    }
}

/// The changes that bring the Works in line with the binding. Unless it is `scheduled`, the binding
/// holds an old placement, and no copy is given up for it.
pub(crate) fn converge(
    situation: &Situation,
    template: &Template,
    binding: Option<&BindingSpec>,
    scheduled: bool,
) -> Changes {
    // `None` is a cluster that should keep its Work as it is.
    let mut wanted =
        binding.map(|binding| for_targets(situation, template, binding)).unwrap_or_default();
    if situation.key.is_namespace() && situation.key.name != "default" {
        let skipped = template
            .labels
            .get(SKIP_NAMESPACE)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"));
        for cluster in &situation.contents_on {
            wanted
                .entry(cluster.clone())
                .or_insert_with(|| (!skipped).then(|| for_contents(template)));
        }
    }

    let mut changes = Changes::new();
    for (cluster, spec) in
        wanted.iter().filter(|(cluster, _)| situation.fleet.contains_key(*cluster))
    {
        let stored = situation.works.get(cluster).map(|work| &work.spec);
        if let Some(spec) = spec
            .as_ref()
            .filter(|spec| stored != Some(spec) && !stored.is_some_and(must_finish_removal))
        {
            changes.insert(cluster.clone(), WorkChange::Write(spec.clone()));
        }
    }

    let is_ready = |cluster: &String| {
        let work = situation.works.get(cluster).filter(|_| !changes.contains_key(cluster));
        work.is_some_and(|work| work.status.common.is_true(READY, work.generation()))
            && trouble(&situation.fleet, cluster).is_none()
    };
    let replaced = binding.is_some_and(|binding| binding.towline.replacements.iter().all(is_ready));
    for (cluster, work) in
        situation.own_works().filter(|(cluster, _)| !wanted.contains_key(*cluster))
    {
        let next = match binding {
            _ if work.spec.towline.follows_contents => Some(release(work)),
            Some(binding) if awaits_replacement(work) => {
                departure(work, binding, scheduled, replaced)
            }
            _ => None,
        };
        changes.extend(leave(situation, work, next).map(|change| (cluster.clone(), change)));
    }
    changes
}

/// What the Work of a cluster that is no longer a target should say.
fn departure(
    work: &Work,
    binding: &BindingSpec,
    scheduled: bool,
    replaced: bool,
) -> Option<WorkSpec> {
    let preserve = binding.rules.preserve_resources_on_deletion;
    if !replaced {
        let mut spec = work.spec.clone();
        spec.preserve_resources_on_deletion = preserve;
        (spec.towline.remove, spec.towline.remove_reason) = (false, None);
        return Some(spec);
    }
    let reason = if binding.towline.replacements.is_empty() {
        RemoveReason::NoLongerWanted
    } else {
        RemoveReason::Replaced
    };
    let only_compares = binding.towline.rules.apply_strategy.only_compares();
    scheduled
        .then(|| removal(work, reason, preserve || outlives_scheduling(work.key()), only_compares))
}

fn for_contents(namespace: &Template) -> WorkSpec {
    WorkSpec {
        workload: Workload { manifests: [namespace.manifest.clone()] },
        preserve_resources_on_deletion: false,
        towline: WorkExtras { follows_contents: true, ..WorkExtras::default() },
    }
}

fn for_targets(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
) -> BTreeMap<String, Option<WorkSpec>> {
    // Without a policy, edits do not flow: the template serves only to make a lost Work again, and
    // only if it has not changed.
    let governed = binding.towline.policy.is_some();
    let usable = binding.towline.content_hash == template.content_hash && !template.too_deep;
    let divided = is_divided(&binding.rules.placement);
    let completions = replicas::completions(&template.manifest).filter(|_| divided).map(|total| {
        let shares: Vec<i64> =
            binding.clusters.iter().map(|target| target.replicas.unwrap_or(0).into()).collect();
        divide(total, &shares, binding.towline.ties_go_to_last)
    });

    let mut strategy = binding.towline.rules.apply_strategy.clone();
    if binding.rules.conflict_resolution == ConflictResolution::Overwrite {
        strategy.when_to_take_over.get_or_insert(TakeOver::Always);
    }

    let mut rendered = HashMap::<_, Manifest>::new();
    let mut specs = BTreeMap::new();
    for (index, target) in binding.clusters.iter().enumerate() {
        let spec =
            (usable && (governed || !situation.works.contains_key(&target.name))).then(|| {
                let share = target.replicas.filter(|_| divided);
                let completions = completions.as_ref().map(|split| split[index]);
                let manifest =
                    rendered.entry((share, completions)).or_insert_with(|| match share {
                        Some(share) => replicas::with_share(&template.manifest, share, completions),
                        None => template.manifest.clone(),
                    });
                WorkSpec {
                    workload: Workload { manifests: [manifest.clone()] },
                    preserve_resources_on_deletion: binding.rules.preserve_resources_on_deletion,
                    towline: WorkExtras {
                        revision: binding.towline.revision.clone(),
                        replicas: target.replicas,
                        ties_go_to_last: binding.towline.ties_go_to_last,
                        apply_strategy: strategy.clone(),
                        ..WorkExtras::default()
                    },
                }
            });
        specs.insert(target.name.clone(), spec);
    }
    specs
}
