//! Whether a Lazy policy's present rules reach a binding yet.
//!
//! A few rules are switches, which are never deferred: the suspension of dispatching, the failover
//! mode, `maxSilent` and `preserveResourcesOnDeletion`.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::{Value, json};
use towline_api::binding::{Binding, BindingSpec, TargetCluster};
use towline_api::object::ObjectKey;
use towline_api::policy::{OwnRules, Policy, Rules};
use towline_api::status::{ACTIVATED, SCHEDULED, Truth};

use crate::model::{
    Reason, Revision, Schedule, Situation, Template, Verdict, activate_command, hash_of, some_of,
};
use crate::schedule::request::Request;
use crate::schedule::scheduler::schedule;
use crate::schedule::workload_affinity::barred_under;
use crate::select::limits::Limits;

pub(super) enum Activation {
    Now,
    Deferred,
    /// It depends on when the policy changed, which its status is about to say.
    Undecided,
}

pub(super) fn set_switches(spec: &mut BindingSpec, policy: &Policy) {
    let rules = &policy.spec.rules;
    // Users suspend scheduling on the binding itself.
    let scheduling = spec.rules.suspension.scheduling;
    spec.rules.suspension = rules.suspension.clone();
    spec.rules.suspension.scheduling = scheduling;
    spec.rules.preserve_resources_on_deletion = rules.preserve_resources_on_deletion;
    spec.towline.rules.failover.mode = policy.spec.towline.rules.failover.mode;
    spec.towline.rules.max_silent.clone_from(&policy.spec.towline.rules.max_silent);
}

/// Gives the binding its policy's present rules.
pub(super) fn activate(situation: &Situation, spec: &mut BindingSpec, policy: &Policy) {
    if situation.live_spec().is_none_or(|stored| !is_activated(stored, policy)) {
        spec.towline.activated_by_request = spec.towline.activate == rules_hash(policy);
    }
    spec.rules = Rules { suspension: spec.rules.suspension.clone(), ..policy.spec.rules.clone() };
    spec.towline.rules = policy.spec.towline.rules.clone();
    spec.towline.dormant = false;
    spec.towline.activate.clear();
    spec.towline.handover = None;
    spec.towline.namespaced_rules = false;
}

/// The rules without the switches, as one JSON object. Stored hashes are made from it.
pub(super) fn deferrable(rules: &Rules, own: &OwnRules) -> Value {
    let suspension = Default::default();
    let mut all =
        json!(Rules { suspension, preserve_resources_on_deletion: None, ..rules.clone() });
    let mut own = own.clone();
    own.failover.mode = Default::default();
    own.max_silent = None;
    for (name, value) in json!(own).as_object().into_iter().flatten() {
        all[format!("towline.{name}")] = value.clone();
    }
    all
}

fn deferrable_of(policy: &Policy) -> Value {
    deferrable(&policy.spec.rules, &policy.spec.towline.rules)
}

/// What a binding's `pending` says while it waits for this policy.
pub(crate) fn rules_hash(policy: &Policy) -> String {
    hash_of(&deferrable_of(policy))
}

pub(crate) fn is_activated(spec: &BindingSpec, policy: &Policy) -> bool {
    !spec.towline.dormant && deferrable(&spec.rules, &spec.towline.rules) == deferrable_of(policy)
}

/// Whether the binding has the policy's present rules, or knows that it waits for them.
pub fn has_seen_rules(spec: &BindingSpec, policy: &Policy) -> bool {
    is_activated(spec, policy) || spec.towline.pending == rules_hash(policy)
}

/// Whether the binding's status says how it stands to the policy as that is now.
pub fn is_judged(binding: &Binding, policy: &Policy) -> bool {
    let Binding { spec, status, .. } = binding;
    if policy.spec.activation_preference.is_none() && spec.towline.handover.is_none() {
        return true;
    }
    let is_held = status.common.truth(ACTIVATED, binding.generation()) == Truth::Unknown
        || status.common.truth(SCHEDULED, binding.generation()) == Truth::False;
    status.common.observed_generation == binding.generation()
        && (has_seen_rules(spec, policy) || spec.towline.pending.is_empty() && is_held)
}

/// `revision` is what the binding would have once it is activated.
pub(super) fn activation(
    situation: &Situation,
    policy: &Policy,
    template: &Template,
    revision: &Revision,
) -> Activation {
    if policy.spec.activation_preference.is_none() {
        return Activation::Now;
    }
    let stored = situation.live_spec();
    let copies = || situation.placed_copies().map(|copy| &copy.spec);
    let is_placed =
        copies().next().is_some() || stored.is_some_and(|spec| !spec.clusters.is_empty());
    let is_due = match stored {
        Some(spec) => {
            let hash = &spec.towline.content_hash;
            let is_edited = !hash.is_empty() && *hash != template.content_hash;
            is_edited || is_activated(spec, policy) || spec.towline.activate == rules_hash(policy)
        }
        // The binding was lost, and its copies say whether anything was pending, or edited since.
        None => {
            let has_nothing_pending = copies().all(|copy| copy.revision == *revision);
            let is_edited = copies().all(|copy| copy.content_hash != template.content_hash);
            is_placed && (has_nothing_pending || is_edited)
        }
    };
    if is_due {
        Activation::Now
    } else if is_placed {
        Activation::Deferred
    } else {
        by_age(policy, template, stored)
    }
}

/// A template that was never placed is activated if it is newer than the policy's present rules.
fn by_age(policy: &Policy, template: &Template, stored: Option<&BindingSpec>) -> Activation {
    let seen =
        policy.status.first_seen.as_ref().filter(|seen| seen.generation == policy.generation());
    let appeared = match (&policy.metadata.creation_timestamp, seen) {
        (Some(created), _) if policy.generation() == 1 => created.0,
        (_, Some(seen)) => seen.time.0,
        (_, None) => return Activation::Undecided,
    };
    // Only at first sight is the template's version still the user's, and its last change one that
    // the hub may have missed.
    let is_first_sight = stored.is_none_or(|spec| spec.towline.pending.is_empty());
    let written = if is_first_sight { template.changed } else { template.created };
    let window =
        policy.spec.towline.lazy_activation_window.0.parse().unwrap_or(SignedDuration::ZERO);
    let is_in_window = window.is_positive() && appeared.duration_since(template.created) <= window;
    if written > appeared || is_in_window {
        return Activation::Now;
    }
    if written < appeared || !is_first_sight {
        return Activation::Deferred;
    }
    // Both were written in the same second, so their resource versions decide.
    let Some(seen) = seen else { return Activation::Undecided };
    let version = |text: &str| text.parse::<u64>().ok();
    if version(&template.resource_version) > version(&seen.resource_version) {
        Activation::Now
    } else {
        Activation::Deferred
    }
}

fn listed(clusters: &[TargetCluster]) -> String {
    if clusters.is_empty() { "no cluster".into() } else { some_of(clusters, ", ") }
}

/// What the scheduler would choose under the policy's present rules. `holders` is as in [`Request`].
pub(super) fn schedule_under(
    situation: &Situation,
    policy: &Policy,
    template: &Template,
    spec: &BindingSpec,
    holders: BTreeSet<&str>,
) -> Result<Schedule, Verdict> {
    let rules = &policy.spec.rules;
    let previous = situation.previous_schedule(template);
    let barred = barred_under(situation, template, spec, rules);
    let mut request = Request::new(&rules.placement, template, &situation.fleet, &previous)
        .within(Limits::new(situation, !policy.namespace().is_empty()));
    request.barred = &barred;
    request.holders = holders;
    schedule(&request).map(|scheduled| scheduled.schedule)
}

/// What activating the policy would change.
pub(super) fn pending_change(
    situation: &Situation,
    policy: &Policy,
    template: &Template,
    spec: &BindingSpec,
) -> String {
    let next = schedule_under(situation, policy, template, spec, BTreeSet::new());
    let moves = match next.map(|next| next.clusters) {
        Ok(next) if next == spec.clusters => "it stays on its clusters".into(),
        Ok(next) => format!("it moves from {} to {}", listed(&spec.clusters), listed(&next)),
        Err(why) => format!("it cannot be scheduled: {}", why.message),
    };
    if spec.towline.dormant {
        return moves;
    }
    let old = deferrable(&spec.rules, &spec.towline.rules);
    let new = deferrable_of(policy);
    let fields =
        [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|rules| rules.keys());
    let changed: BTreeSet<_> =
        fields.map(String::as_str).filter(|name| old[name] != new[name]).collect();
    format!("{} changes, and {moves}", Vec::from_iter(changed).join(", "))
}

pub(crate) fn not_activated(key: &ObjectKey, spec: &BindingSpec, change: &str) -> Verdict {
    let command = activate_command(key);
    let message = match (&spec.towline.handover, &spec.towline.policy) {
        (Some(_), Some(policy)) => format!(
            "the policy {policy} has taken over, and is held back; once it is activated, {change}; run: {command}"
        ),
        _ => format!(
            "the policy is Lazy; once it is activated, {change}; edit the template, or run: {command}"
        ),
    };
    Verdict::no(Reason::PendingActivation, message)
}
