//! The plan for one template: its metadata, its binding and its Works.

mod arrival;
mod default_account;
mod hold;
pub mod interpreting;
pub mod large;
pub(crate) mod limited;
pub mod policy_name;
mod restore;
mod send;
mod served;
mod stand_in;
pub mod work_deletion;

use std::sync::Arc;

use towline_api::binding::BindingSpec;
use towline_api::object::NamespacedName;
use towline_api::policy::Policy;

use self::arrival::after_backends;
use self::default_account::undo_edits;
use self::hold::{held, rule_failed};
use self::interpreting::{with_dependencies, with_replicas};
use self::limited::Limited;
use self::send::Sender;
use self::served::with_departures_noted;
use self::stand_in::{recording, with_stand_in};
use crate::application::needs::{Need, Needs, needs};
use crate::binding::rebalance::refuse_unanswered;
use crate::binding::sealing::{opened, sealed};
use crate::binding::spec::{self, Bound, Outcome};
use crate::model::{
    ClusterCopy, MetadataUpdate, Plan, Reason, Role, Situation, Template, Verdict, Wait, earliest,
    needs_seal,
};
use crate::removal::deletion::{deleted, disowned, is_users_deletion, recreated};
use crate::removal::leaving::{self, Departure};
use crate::removal::postponed::{holder, postponed, wait_left};
use crate::removal::purge::with_purges;
use crate::removal::sequence::after_predecessors;
use crate::render::copies::desired_copies;
use crate::render::restart::restart_of_leaving;
use crate::render::scripts::with_changed_scripts;
use crate::rollout::{RolledOut, roll_out};
use crate::select::exclusions::Exclusion;
use crate::select::policies::governing;

pub fn plan(situation: &Situation) -> Plan {
    if let Some(why) = &situation.stale {
        let message = format!("the hub changes nothing until it can read its own objects: {why}");
        return Plan::unchanged(situation, Verdict::unknown(Reason::ViewStale, message));
    }
    let plan = if needs_seal(&situation.key) {
        sealed(situation, in_sequence(&opened(situation)))
    } else {
        in_sequence(situation)
    };
    let plan = match large::first_without_manifest(situation) {
        Some(lacking) => large::without_manifest(situation, lacking, &plan),
        None => plan,
    };
    with_departures_noted(situation, plan)
}

/// The template's own plan, as far as purges and the other objects of its policy allow it.
fn in_sequence(situation: &Situation) -> Plan {
    let plan = with_purges(situation, for_template(situation));
    let plan = after_predecessors(situation, after_backends(situation, plan));
    refuse_unanswered(situation, with_changed_scripts(situation, plan))
}

fn for_template(situation: &Situation) -> Plan {
    if let Some(why) = &situation.unreadable {
        let message = format!("the hub cannot read the template: {why}");
        return Plan::unchanged(situation, Verdict::unknown(Reason::TemplateUnreadable, message));
    }
    let Some(template) = situation.template() else { return missing(situation) };
    if template.made_by_kubernetes {
        let verdict =
            Verdict::no(Reason::Reserved, "Kubernetes makes this object in every cluster");
        return let_go(situation, template, verdict);
    }
    if template.is_hub_only() {
        let verdict = Verdict::no(Reason::HubOnly, Exclusion::HubOnly.to_string());
        return let_go(situation, template, verdict);
    }
    if template.deleting {
        let plan = if is_users_deletion(situation, template) {
            after_deletion(situation, Some(template))
        } else {
            missing(situation)
        };
        return Plan { metadata: metadata_update(template, template.claim.clone(), false), ..plan };
    }
    if situation.namespace_deleting {
        // Its policy may go first, and a successor must not decide what its deletion does.
        let message = "the template's Namespace is being deleted";
        return Plan::unchanged(situation, Verdict::no(Reason::NamespaceTerminating, message));
    }
    unreadable_policy(situation, template)
        .or_else(|| recreated(situation, template))
        .or_else(|| restored(situation, template))
        .unwrap_or_else(|| present(situation, template))
}

/// For an object that is not Towline's to place. Any copies that it has are released.
fn let_go(situation: &Situation, template: &Arc<Template>, verdict: Verdict) -> Plan {
    Plan { metadata: metadata_update(template, None, false), ..disowned(situation, verdict) }
}

/// For a template that a user has deleted. `template` is `None` once only the hub's records say so.
fn after_deletion(situation: &Situation, template: Option<&Template>) -> Plan {
    let Some(deletion) = postponed(situation, template) else {
        return deleted(situation, template);
    };
    let Some(holder) = holder(situation) else {
        if situation.deletion_awaits_policy {
            let message = "the template was deleted, but its release has not finished and its policy is \
                           gone or unreadable; its copies stay until the policy is back, or its other templates are deleted";
            return recording(situation, deletion, Verdict::no(Reason::TemplateDeleted, message));
        }
        let Some(left) = wait_left(situation, &deletion) else {
            return deleted(situation, template);
        };
        let message = "the template was deleted; its copies go in 10 s, unless it is created again";
        let plan = recording(situation, deletion, Verdict::no(Reason::TemplateDeleted, message));
        return Plan { wake_after: Some(left), ..plan };
    };
    let Some(standing_in) = with_stand_in(situation, &holder, &deletion) else {
        let message = "the template was deleted, and its stored manifest cannot be read; its copies \
                       stay until no cluster has a release with it";
        return recording(situation, deletion, Verdict::no(Reason::ManifestMissing, message));
    };
    let (stand_in, needs) = (&standing_in.versions[0], needs(&standing_in));
    let mut plan = match situation.policy(holder.policy).filter(|_| !holder.object.dependency) {
        Some(policy) => with_policy(&standing_in, policy, stand_in, &needs, None),
        None => without_policy(&standing_in, stand_in, &needs),
    };
    // A plan that only holds has not recorded the order.
    if let Some(history) = plan.binding.as_mut().and_then(|spec| spec.towline.history.as_mut()) {
        history.deleted = Some(deletion);
    }
    Plan { metadata: None, ..plan }
}

/// Absence is never an order: the binding and the copies are held as they are.
fn missing(situation: &Situation) -> Plan {
    if situation.stored_spec().is_some_and(BindingSpec::is_deleted)
        || postponed(situation, None).is_some()
    {
        return after_deletion(situation, None);
    }
    let unneeded = situation.own_copies().filter(|copy| {
        copy.spec.role == Role::NamespaceOfContents
            && !situation.contents_on.contains(copy.cluster())
    });
    let message = "the template is gone, but was not deleted through Towline's finalizer, so its copies stay; \
                   create it again to manage or delete them";
    Plan {
        works: leaving::without_binding(situation, unneeded),
        ..Plan::unchanged(situation, Verdict::no(Reason::TemplateMissing, message))
    }
}

/// A policy that cannot be read has no selectors, but keeps the templates that it has claimed.
fn unreadable_policy(situation: &Situation, template: &Template) -> Option<Plan> {
    let claim = template.claim.as_ref()?;
    let policy = situation.stored_policy(claim)?;
    policy.spec.resource_selectors.is_empty().then(|| {
        let message = format!("the hub cannot read the policy {claim}");
        Plan::unchanged(situation, Verdict::unknown(Reason::PolicyUnreadable, message))
    })
}

/// Nothing is sent from a restored Service before its allocated values are noted on it.
fn restored(situation: &Situation, template: &Arc<Template>) -> Option<Plan> {
    let metadata = MetadataUpdate {
        allocated: Some(restore::allocated(situation, template)?),
        template: template.clone(),
        claim: template.claim.clone(),
        finalizer: true,
    };
    let verdict = Verdict::unknown(Reason::Applying, "the hub is taking in the restored template");
    Some(Plan { metadata: Some(metadata), ..Plan::unchanged(situation, verdict) })
}

/// The usual case. `last_sent` is the template in the API version that the binding has.
fn present(situation: &Situation, last_sent: &Arc<Template>) -> Plan {
    let needs = needs(situation);
    let Some((policy, template)) = governing(situation) else {
        return without_policy(situation, last_sent, &needs);
    };
    let metadata = metadata_update(last_sent, Some(policy.reference()), true);
    with_policy(situation, policy, template, &needs, metadata)
}

fn with_policy(
    situation: &Situation,
    policy: &Policy,
    template: &Template,
    needs: &Needs,
    metadata: Option<MetadataUpdate>,
) -> Plan {
    let template = &match with_replicas(situation, template) {
        Ok(template) => template,
        Err(error) => return Plan { metadata, ..rule_failed(situation, template, None, &error) },
    };
    match spec::with_policy(situation, policy, template, needs) {
        Outcome::Bound(bound) => {
            Plan { metadata, ..by_the_rules(situation, template, Some(*bound), needs) }
        }
        Outcome::WaitingForOverrides(spec, scheduled) => {
            Plan { metadata, binding: Some(*spec), ..Plan::unchanged(situation, scheduled) }
        }
        Outcome::Undecided => {
            let message = "the hub is noting when the Lazy policy changed";
            Plan::unchanged(situation, Verdict::unknown(Reason::PendingActivation, message))
        }
    }
}

fn without_policy(situation: &Situation, template: &Arc<Template>, needs: &Needs) -> Plan {
    // It has the name of a deleted template, whose copies are still going.
    if situation.stored_spec().is_some_and(BindingSpec::is_deleted)
        && situation.stands_in_for.is_none()
        && !needs.values().any(Need::is_dependency)
    {
        return Plan {
            metadata: metadata_update(template, None, false),
            ..after_deletion(situation, None)
        };
    }
    // One that was only a dependency leaves as dependencies do.
    let is_for_workloads = needs.values().any(Need::is_dependency)
        || situation.own_copies().any(|copy| copy.spec.role == Role::Required)
            && situation.placed_copies().next().is_none();
    if let Some(bookkeeping) = template.bookkeeping.filter(|which| which.must_be_named())
        && !is_for_workloads
    {
        let why = Exclusion::Bookkeeping(bookkeeping).to_string();
        let verdict = Verdict::no(Reason::Bookkeeping, why);
        return match undo_edits(situation, template) {
            Some(works) => Plan { works, ..Plan::unchanged(situation, verdict) },
            None => let_go(situation, template, verdict),
        };
    }
    if situation.version_retired {
        let message = "the hub no longer serves the API version in which the template was sent, so edits do not \
                       reach its copies; name a served version in the policy";
        return Plan::unchanged(situation, Verdict::no(Reason::VersionNotServed, message));
    }
    let bound = spec::without_policy(situation, template, needs);
    let follows_contents = situation.key.is_namespace() && !situation.contents_on.is_empty();
    let needs_finalizer = bound.is_some() || follows_contents && template.cascade;
    let metadata = metadata_update(template, None, needs_finalizer);
    Plan { metadata, ..by_the_rules(situation, template, bound, needs) }
}

/// The plan for the copies, unless the kind's rules leave any doubt about what one of them should be.
fn by_the_rules(
    situation: &Situation,
    template: &Template,
    bound: Option<Bound>,
    needs: &Needs,
) -> Plan {
    let Some(mut bound) = bound else { return for_copies(situation, template, None, needs) };
    let (template, lookups) = match with_dependencies(situation, template, &bound.spec) {
        Ok(found) => found,
        Err(error) => return rule_failed(situation, template, Some(bound.spec), &error),
    };
    // The hub looks only where a stored binding says.
    let stored = situation.stored_spec().map(|spec| &spec.towline.dependency_lookups);
    let obstacle = match &situation.looked_up.obstacle {
        _ if stored.map_or(&[][..], Vec::as_slice) != lookups => {
            Some("the hub is looking for them")
        }
        obstacle => obstacle.as_deref(),
    };
    if let Some(why) = obstacle {
        let mut binding = spec::on_hold(situation, &template, Some(bound.spec));
        binding.towline.dependency_lookups = lookups;
        let message = format!("its dependencies are not known: {why}");
        return held(situation, binding, Verdict::no(Reason::FindingDependencies, message));
    }
    bound.spec.towline.dependency_lookups = lookups;

    let plan = for_copies(situation, &template, Some(bound), needs);
    match plan.waits.values().find(|wait| matches!(wait, Wait::RuleFailed(_))) {
        Some(_) if plan.scheduled.reason == Reason::CannotDivide => {
            held(situation, spec::on_hold(situation, &template, plan.binding), plan.scheduled)
        }
        Some(Wait::RuleFailed(error)) => rule_failed(situation, &template, plan.binding, error),
        _ => plan,
    }
}

/// Renders the copies, lets the rollout hold some back, sends the rest, and removes those that may go.
fn for_copies(
    situation: &Situation,
    template: &Template,
    mut bound: Option<Bound>,
    needs: &Needs,
) -> Plan {
    let binding = bound.as_ref().map(|bound| &bound.spec);
    let mut desired = desired_copies(situation, template, &situation.overrides, binding, needs);
    if let Some(limited) = binding.and_then(|binding| Limited::new(situation, binding, needs)) {
        limited.before_rollout(&mut desired);
    }
    let RolledOut { mut desired, held_back, returning, history, manifests, wake_after } =
        match binding {
            Some(binding) => roll_out(situation, template, binding, needs, desired),
            None => RolledOut { desired, ..RolledOut::default() },
        };
    if let Some(bound) = &mut bound {
        bound.spec.towline.history = history;
    }
    let binding = bound.as_ref().map(|bound| &bound.spec);
    if let Some(limited) = binding.and_then(|binding| Limited::new(situation, binding, needs)) {
        limited.after_rollout(&mut desired);
    }
    let leaving: Vec<&ClusterCopy> =
        situation.own_copies().filter(|copy| !desired.contains_key(copy.cluster())).collect();
    let first_to_go =
        binding.and_then(|binding| leaving::first_to_go(situation, binding, &leaving));
    let sender = Sender { situation, binding, needs, held_back, first_to_go };
    let (mut works, mut waits) = sender.send(desired);

    let Some(bound) = bound else {
        works.extend(leaving::without_binding(situation, leaving.into_iter()));
        let mut message = String::from("no policy selects the template");
        if situation.key.is_in_kube_namespace() {
            message += &format!("; {}", Exclusion::KubeNamespace);
        }
        let verdict = Verdict::no(Reason::NoMatchingPolicy, message);
        return Plan { binding: None, works, waits, ..Plan::unchanged(situation, verdict) };
    };
    if !leaving.is_empty() {
        let departure = Departure::new(situation, template, &bound, &works, &waits);
        works.extend(leaving.iter().filter_map(|copy| {
            let change = departure.change(copy, returning.get(copy.cluster()));
            change.or_else(|| restart_of_leaving(situation, &bound.spec, copy))
        }));
    }
    if let Some(limited) = Limited::new(situation, &bound.spec, needs) {
        limited.check_writes(&mut works, &mut waits);
    }
    Plan {
        metadata: None,
        manifests,
        binding: Some(bound.spec),
        works,
        waits,
        scheduled: bound.scheduled,
        pending_change: bound.pending_change,
        wake_after: earliest(wake_after, bound.moves.wake_after),
        moves: bound.moves,
    }
}

/// `None` if the template already has this claim, and has or lacks the finalizer as it should.
/// A Secret gets its seal key with the finalizer.
fn metadata_update(
    template: &Arc<Template>,
    claim: Option<NamespacedName>,
    finalizer: bool,
) -> Option<MetadataUpdate> {
    let is_due = template.claim != claim
        || template.has_finalizer() != finalizer
        || finalizer && template.lacks_seal_key();
    is_due.then(|| MetadataUpdate { template: template.clone(), claim, finalizer, allocated: None })
}

#[cfg(test)]
mod job_tests;
#[cfg(test)]
mod limit_tests;
#[cfg(test)]
mod tests;
