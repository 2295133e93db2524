//! What the deletion of a template orders on the members.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use towline_api::binding::BindingSpec;
use towline_api::object::{LocalReference, NamespacedName, ObjectKey};
use towline_api::work::{CopyState, RemoveReason, Work};

use crate::conditions::Verdict;
use crate::kinds::is_storage;
use crate::placement::{Plan, WorkChange, held};
use crate::schedule::chooses;
use crate::situation::{Dependent, Situation};
use crate::template::Template;
use crate::{pod, works};

/// Whether it was a user who had this template deleted, and the hub has yet to act on that.
pub(crate) fn is_order(situation: &Situation, template: &Template) -> bool {
    // The finalizer of a restored template came out of the backup. The hub's own controllers delete
    // such a template if it names an owner or an account by a UID that is no more.
    let is_unbound = situation.stored_spec().is_none_or(|spec| spec.resource.uid != template.uid);
    let is_housekeeping =
        template.restored.is_some_and(|restored| restored.stale_uid || is_unbound);
    // A Namespace that only follows its contents never has a finalizer.
    (template.has_finalizer() || situation.key.is_namespace())
        && !situation.swept_away
        && !is_housekeeping
}

fn reason(situation: &Situation, template: Option<&Template>) -> RemoveReason {
    if template.is_some_and(Template::is_orphaning) {
        RemoveReason::TemplateOrphaned
    } else if situation.namespace_closed && !situation.namespace_cascades {
        RemoveReason::NamespaceDeleted
    } else {
        RemoveReason::TemplateDeleted
    }
}

/// Orders every copy removed, and keeps the binding until they are.
pub(crate) fn deleted(situation: &Situation, template: Option<&Template>) -> Plan {
    let stored = situation.stored_spec();
    let governing = template.and_then(|_| situation.governing()).map(|(policy, _)| policy);
    let bound = template.and(stored).and_then(|spec| situation.policy(spec.last_policy()?));
    let policies = || governing.into_iter().chain(bound).map(|policy| &policy.spec);
    // A Namespace takes its policies and bindings with it in any order, so any word for keeping counts.
    let mut rules = policies().map(|policy| &policy.rules).chain(stored.map(|spec| &spec.rules));
    let preserve = rules.any(|rules| rules.preserve_resources_on_deletion);
    let only_compares =
        policies().any(|policy| policy.towline.rules.apply_strategy.only_compares());
    let (key, reason) = (&situation.key, reason(situation, template));
    let protected = if key.is_namespace() || key.is_crd() {
        !template.is_some_and(|template| template.cascade)
    } else {
        is_storage(key) && reason == RemoveReason::NamespaceDeleted
    };

    let holding = situation.dependents.iter().filter(|dependent| holds(situation, dependent));
    let held_on: BTreeSet<_> = holding.map(|dependent| dependent.work.cluster()).collect();
    let mut changes = BTreeMap::new();
    for (cluster, work) in situation.own_works() {
        let keep = preserve || protected || work.spec.preserve_resources_on_deletion;
        let is_final = |reason: RemoveReason| reason.ends_template() || reason.is_users_order();
        let is_ordered = work.is_removed() || work.spec.towline.remove_reason.is_some_and(is_final);
        let waits = || {
            reason == RemoveReason::TemplateDeleted
                && !keep
                && !only_compares
                && held_on.contains(cluster.as_str())
        };
        if !situation.fleet.contains_key(cluster) {
            changes.insert(cluster.clone(), WorkChange::Delete);
        } else if !is_ordered && !waits() {
            let order = works::removal(work, reason, keep, only_compares);
            changes.insert(cluster.clone(), WorkChange::Write(Box::new(order)));
        }
    }
    let orphaned = match template {
        Some(_) => reason == RemoveReason::TemplateOrphaned && key.group == "apps",
        None => stored.is_some_and(|spec| spec.towline.orphaned),
    };
    let verdict = Verdict::no("TemplateDeleted", "the template was deleted");
    Plan { binding: closing(situation, orphaned), works: changes, ..held(situation, verdict) }
}

/// Lets go of an object that Kubernetes made, which an earlier release may have placed.
pub(crate) fn disowned(situation: &Situation) -> Plan {
    let release = |(cluster, work): (&String, &Arc<Work>)| {
        let order = works::removal(work, RemoveReason::NoLongerWanted, true, false);
        Some((cluster.clone(), works::leave(situation, work, Some(order))?))
    };
    let verdict = Verdict::no("Reserved", "Kubernetes makes this object in every cluster");
    let works = situation.own_works().filter_map(release).collect();
    Plan { binding: closing(situation, false), works, ..held(situation, verdict) }
}

/// The binding stays while it has Works. Where pods were left and the next template could be scheduled
/// away from them, it stays until that comes.
fn closing(situation: &Situation, orphaned: bool) -> Option<BindingSpec> {
    let mut spec = situation.stored_spec()?.clone();
    let could_stray = spec.towline.basis.divided || chooses(&spec.rules.placement);
    (spec.towline.remove, spec.towline.orphaned) = (true, orphaned);
    spec.towline.replacements.clear();
    (situation.own_works().next().is_some() || orphaned && could_stray).then_some(spec)
}

/// Orders removed the copies that were held back, now that another template has the deleted one's name.
pub(crate) fn overtaken(situation: &Situation, template: &Template) -> Option<Plan> {
    situation.stored_spec().filter(|spec| spec.towline.remove)?;
    let is_held = |(_, work): &(&String, &Arc<Work>)| {
        let extras = &work.spec.towline;
        !extras.remove && !extras.follows_contents && extras.content_hash != template.content_hash
    };
    let order = |(cluster, work): (&String, &Arc<Work>)| {
        let preserve = work.spec.preserve_resources_on_deletion;
        let order = works::removal(work, RemoveReason::TemplateDeleted, preserve, false);
        Some((cluster.clone(), works::leave(situation, work, Some(order))?))
    };
    let works: BTreeMap<_, _> = situation.own_works().filter(is_held).filter_map(order).collect();
    (!works.is_empty()).then(|| Plan { works, ..deleted(situation, None) })
}

fn names(work: &Work, object: &ObjectKey) -> bool {
    let (manifest, object) = (work.spec.manifest(), LocalReference::to(object));
    work.spec.towline.dependencies.contains(&object)
        || manifest.json().contains(&object.name)
            && pod::dependencies(manifest.key(), &manifest.to_value()).contains(&object)
}

/// Whether a deleted template's copy stays for this workload's sake: it names the object at an older
/// revision, and is held there or has yet to get past it.
fn holds(situation: &Situation, Dependent { work, binding, content_hash }: &Dependent) -> bool {
    let (key, sent) = (&situation.key, &work.spec.towline);
    let copy = situation.works.get(work.cluster()).filter(|copy| !copy.spec.towline.remove);
    let Some(copy) = copy.filter(|_| !sent.remove) else { return false };
    let is_behind = content_hash.as_ref().is_some_and(|hash| *hash != sent.content_hash)
        || binding.as_ref().is_some_and(|binding| binding.spec.towline.revision != sent.revision);
    let state = work.current_report().map(|report| report.state);
    // Its old pods run until the new ones are healthy.
    let has_old_pods = copy.spec.towline.required_by.contains(&LocalReference::to(work.key()))
        && state != Some(CopyState::Healthy);
    // Its Work has a revision that the member is not given, and the hub no longer has the one that runs.
    let applied = &work.status.applied_revision;
    let may_name_it = work.spec.suspend_dispatching
        && state != Some(CopyState::Healthy)
        && !applied.is_empty()
        && *applied != sent.revision
        && pod::can_name(key);
    if names(work, key) { is_behind } else { has_old_pods || may_name_it }
}

/// The workload for whose sake a deleted template's copy stays on this cluster.
pub(crate) fn held_for<'a>(situation: &'a Situation, cluster: &str) -> Option<&'a ObjectKey> {
    let mut there = situation.dependents.iter().filter(|other| other.work.cluster() == cluster);
    there.find(|dependent| holds(situation, dependent)).map(|dependent| dependent.work.key())
}

/// What a new order to delete rests on. The hub reads these past its caches before it stores the order.
#[derive(Debug, Default, PartialEq)]
pub struct Grounds {
    pub policies: BTreeSet<NamespacedName>,
    pub templates: BTreeSet<ObjectKey>,
}

/// `None` if the plan orders nothing deleted that was not already.
pub fn grounds(situation: &Situation, plan: &Plan) -> Option<Grounds> {
    plan.works.iter().find(|(cluster, change)| {
        let was_ordered = situation.works.get(*cluster).is_some_and(|work| {
            work.spec.deletes() && matches!(change, WorkChange::Write(spec) if spec.towline.remove_reason == work.spec.towline.remove_reason)
        });
        matches!(change, WorkChange::Write(spec) if spec.deletes()) && !was_ordered
    })?;
    let (key, mut grounds) = (&situation.key, Grounds::default());
    let of_dependents =
        situation.dependents.iter().filter_map(|dependent| dependent.binding.as_ref());
    let bindings = situation.binding.iter().chain(of_dependents);
    grounds.policies.extend(bindings.filter_map(|binding| binding.spec.last_policy().cloned()));
    grounds.policies.extend(situation.governing().map(|(policy, _)| policy.reference()));
    grounds.templates.insert(key.clone());
    if situation.is_being_deleted() {
        let namespace =
            (!key.namespace.is_empty()).then(|| ObjectKey::of_namespace(&key.namespace));
        grounds.templates.extend(namespace);
        for Dependent { work, .. } in &situation.dependents {
            if !situation.namespace_closed
                && !grounds.templates.contains(work.key())
                && names(work, key)
            {
                grounds.templates.insert(work.key().clone());
            }
        }
    }
    Some(grounds)
}
