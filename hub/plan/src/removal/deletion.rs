//! What the deletion of a template orders on the members.

use std::collections::BTreeSet;

use towline_api::binding::BindingSpec;
use towline_api::object::{LocalReference, ObjectKey};
use towline_api::work::RemoveReason;
use towline_kinds::DEPENDENCY_KINDS;

use super::order::{Removal, change_to, deletes_claims, holds_other_objects, reason_for};
use crate::model::{
    ClusterCopy, Dependent, Plan, Reason, Role, Situation, Template, Verdict, WorkChanges,
    dependencies_in, facts,
};
use crate::schedule::request::chooses;
use crate::select::policies::governing;

/// Whether it was a user who had this template deleted, and the hub has yet to act on that.
pub(crate) fn is_users_deletion(situation: &Situation, template: &Template) -> bool {
    // The finalizer of a restored template came out of the backup. The hub's own controllers delete
    // such a template if it names an owner or an account by a UID that is no more.
    let is_unbound = situation.stored_spec().is_none_or(|spec| spec.resource.uid != template.uid);
    let is_housekeeping =
        template.restored.is_some_and(|restored| restored.stale_uid || is_unbound);
    // A Namespace that only follows its contents never has a finalizer.
    (template.has_finalizer() || situation.key.is_namespace())
        && !situation.deleted_with_crd
        && !is_housekeeping
}

/// Orders every copy removed, and keeps the binding until they are. `template` is `None` once it is
/// gone, and only the binding records its deletion.
pub(crate) fn deleted(situation: &Situation, template: Option<&Template>) -> Plan {
    let removal = removal(situation, template);
    let holding = situation.dependents.iter().filter(|dependent| holds(situation, dependent));
    let held_on: BTreeSet<_> = holding.map(|dependent| dependent.copy.cluster()).collect();
    let order = |copy: &ClusterCopy| {
        let is_final = |reason: RemoveReason| reason.ends_template() || reason.is_users_order();
        let is_ordered = copy.is_removed() || copy.spec.remove_reason().is_some_and(is_final);
        let preserve = removal.preserve || copy.spec.preserve;
        let must_wait = removal.reason == RemoveReason::TemplateDeleted
            && !preserve
            && !removal.only_compares
            && held_on.contains(copy.cluster());
        let recorded = situation.stored_spec().and_then(BindingSpec::postponed_deletion);
        let reason = match recorded {
            Some(deleted) => reason_for(copy, &deleted.how),
            None if removal.reason == RemoveReason::TemplateDeleted
                && may_lack_retention(situation, copy, template) =>
            {
                RemoveReason::TemplateDeletedRetainingClaims
            }
            None => removal.reason,
        };
        (!is_ordered && !must_wait).then(|| Removal { reason, preserve, ..removal }.of(copy))
    };
    let works = situation.own_copies().filter_map(|copy| change_to(situation, copy, order(copy)));
    let is_orphaning = removal.reason == RemoveReason::TemplateOrphaned;
    let left_its_pods = is_orphaning && facts(&situation.key).adopts_pods
        || template.is_none() && situation.stored_spec().is_some_and(|spec| spec.towline.orphaned);
    let verdict = Verdict::no(Reason::TemplateDeleted, "the template was deleted");
    let binding = closing_binding(situation, left_its_pods);
    Plan { binding, works: works.collect(), ..Plan::unchanged(situation, verdict) }
}

/// Whether the template may retain its volume claims, and the member's object may not: an edit was kept
/// from the copy, by a limit, a failed override or a suspension. `template` is `None` once it is gone.
fn may_lack_retention(
    situation: &Situation,
    copy: &ClusterCopy,
    template: Option<&Template>,
) -> bool {
    let on_binding = situation.stored_spec().map(|spec| &spec.towline.content_hash);
    let latest = template.map(|template| &template.content_hash).or(on_binding);
    let is_held = latest != Some(&copy.spec.content_hash);
    facts(copy.key()).has_claims_per_replica
        && template.is_none_or(|template| !deletes_claims(&template.manifest))
        && (copy.spec.suspended || is_held && deletes_claims(&copy.spec.manifest))
}

pub(super) fn removal(situation: &Situation, template: Option<&Template>) -> Removal {
    let postponed = situation.stored_spec().and_then(BindingSpec::postponed_deletion);
    let recorded = postponed.map(|deleted| &deleted.how);
    let is_orphaning = template.is_some_and(Template::is_orphaning);
    let reason = if is_orphaning || recorded.is_some_and(|how| how.orphan) {
        RemoveReason::TemplateOrphaned
    } else if situation.namespace_deleting && !situation.namespace_cascades && recorded.is_none() {
        RemoveReason::NamespaceDeleted
    } else {
        RemoveReason::TemplateDeleted
    };
    let is_protected = if let Some(how) = recorded {
        how.preserve
    } else if holds_other_objects(&situation.key) {
        !template.is_some_and(|template| template.cascade)
    } else {
        facts(&situation.key).is_storage && reason == RemoveReason::NamespaceDeleted
    };

    // A Namespace takes its policies and bindings with it in any order, so any word for keeping counts.
    let stored = situation.stored_spec();
    let mut policies = Vec::new();
    if template.is_some() || recorded.is_some() {
        policies.extend(governing(situation).map(|(policy, _)| policy));
        policies.extend(stored.and_then(|spec| situation.policy(spec.last_policy()?)));
    }
    let mut rules =
        policies.iter().map(|policy| &policy.spec.rules).chain(stored.map(|spec| &spec.rules));
    let preserve = is_protected || rules.any(|rules| rules.preserves());
    let only_compares =
        policies.iter().any(|policy| policy.spec.towline.rules.apply_strategy.only_compares());
    Removal { reason, preserve, only_compares }
}

/// Releases an object that is not Towline's to place, if stored Works have placed it.
pub(crate) fn disowned(situation: &Situation, verdict: Verdict) -> Plan {
    let release = |copy| change_to(situation, copy, Some(Removal::RELEASE.of(copy)));
    let works: WorkChanges = situation.own_copies().filter_map(release).collect();
    // A closed binding is read as an order to delete the copies that have no order yet. So it
    // closes only once each is released.
    let binding = if works.is_empty() {
        closing_binding(situation, false)
    } else {
        situation.stored_spec().cloned()
    };
    Plan { binding, works, ..Plan::unchanged(situation, verdict) }
}

/// The binding stays while it has Works. Where pods were left and the next template could be scheduled
/// away from them, it stays until that comes.
fn closing_binding(situation: &Situation, left_its_pods: bool) -> Option<BindingSpec> {
    let mut spec = situation.stored_spec()?.clone();
    let could_stray = spec.towline.basis.divided || chooses(&spec.rules.placement);
    spec.towline.remove = true;
    spec.towline.orphaned = left_its_pods;
    spec.towline.replacements.clear();
    (situation.own_copies().next().is_some() || left_its_pods && could_stray).then_some(spec)
}

/// Orders removed the copies that were held back, now that another template has the deleted one's name.
pub(crate) fn recreated(situation: &Situation, template: &Template) -> Option<Plan> {
    if !situation.has_deletion_order() {
        return None;
    }
    let is_held = |copy: &&ClusterCopy| {
        !copy.spec.is_removal()
            && copy.spec.role != Role::NamespaceOfContents
            && copy.spec.content_hash != template.content_hash
    };
    let order = |copy: &ClusterCopy| {
        let preserve = copy.spec.preserve;
        let reason = match may_lack_retention(situation, copy, None) {
            true => RemoveReason::TemplateDeletedRetainingClaims,
            false => RemoveReason::TemplateDeleted,
        };
        let removal = Removal { reason, preserve, only_compares: false };
        change_to(situation, copy, Some(removal.of(copy)))
    };
    let works: WorkChanges = situation.own_copies().filter(is_held).filter_map(order).collect();
    (!works.is_empty()).then(|| Plan { works, ..deleted(situation, None) })
}

/// Whether the workload's manifest names the object, with or without `propagateDeps`.
pub(super) fn names(workload: &ClusterCopy, object: &ObjectKey) -> bool {
    let manifest = &workload.spec.manifest;
    let object = LocalReference::to(object);
    workload.spec.dependencies.contains(&object)
        || manifest.json().contains(&object.name)
            && dependencies_in(manifest.key(), &manifest.to_value()).contains(&object)
}

/// Whether a deleted template's copy stays for this workload's sake: it names the object at an older
/// revision, and is held there or has yet to get past it.
fn holds(situation: &Situation, dependent: &Dependent) -> bool {
    let key = &situation.key;
    let workload = &dependent.copy;
    let Some(copy) = situation.kept_copy(workload.cluster()) else { return false };
    if workload.spec.is_removal() {
        return false;
    }
    if names(workload, key) {
        let is_edited =
            dependent.content_hash.as_ref().is_some_and(|hash| *hash != workload.spec.content_hash);
        return is_edited || dependent.is_behind_binding();
    }
    // Its old pods run until the new ones are healthy and have replaced them all.
    let has_old_pods = copy.spec.required_by.contains(&LocalReference::to(workload.key()));
    // Its Work has a revision that the member is not given, and the hub no longer has the one that runs.
    let may_name_it = workload.spec.suspended
        && workload.runs_an_older_revision()
        && key.group.is_empty()
        && DEPENDENCY_KINDS.contains(&key.kind.as_str());
    workload.may_have_old_pods() && (has_old_pods || may_name_it)
}

/// The workload for whose sake a deleted template's copy stays on this cluster.
pub(crate) fn held_for<'a>(situation: &'a Situation, cluster: &str) -> Option<&'a ObjectKey> {
    let mut there = situation.dependents.iter().filter(|other| other.copy.cluster() == cluster);
    there.find(|dependent| holds(situation, dependent)).map(|dependent| dependent.copy.key())
}
