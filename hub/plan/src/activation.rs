//! Whether a Lazy policy's present rules reach a binding yet.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde_json::{Value, json};
use towline_api::binding::{Binding, BindingSpec, TargetCluster};
use towline_api::object::ObjectKey;
use towline_api::policy::{FirstSeen, OwnRules, Policy, Rules};
use towline_api::status::{ACTIVATED, SCHEDULED, Truth};

use crate::conditions::{Verdict, some_of};
use crate::names::hash_of;
use crate::schedule::Request;
use crate::situation::Situation;
use crate::template::Template;

#[derive(PartialEq)]
pub(crate) enum Activation {
    Now,
    Deferred,
    /// It depends on when the policy changed, which its status is about to say.
    Undecided,
}

/// Copies what is never deferred.
pub(crate) fn set_switches((rules, own): (&mut Rules, &mut OwnRules), from: (&Rules, &OwnRules)) {
    let scheduling = rules.suspension.scheduling;
    rules.suspension = from.0.suspension.clone();
    rules.suspension.scheduling = scheduling;
    own.failover.mode = from.1.failover.mode;
    rules.preserve_resources_on_deletion = from.0.preserve_resources_on_deletion;
}

/// The rules without the switches, as one JSON object.
pub(crate) fn deferrable(rules: &Rules, own: &OwnRules) -> Value {
    let (mut rules, mut own) = (rules.clone(), own.clone());
    rules.suspension.scheduling = false;
    set_switches((&mut rules, &mut own), (&Rules::default(), &OwnRules::default()));
    let mut all = json!(rules);
    for (name, value) in json!(own).as_object().into_iter().flatten() {
        all[format!("towline.{name}")] = value.clone();
    }
    all
}

fn of_policy(policy: &Policy) -> Value {
    deferrable(&policy.spec.rules, &policy.spec.towline.rules)
}

/// What a binding's `pending` says while it waits for this policy.
pub(crate) fn rules_hash(policy: &Policy) -> String {
    hash_of(&of_policy(policy))
}

pub(crate) fn is_activated(spec: &BindingSpec, policy: &Policy) -> bool {
    !spec.towline.dormant && deferrable(&spec.rules, &spec.towline.rules) == of_policy(policy)
}

/// Whether the binding's status says how it stands to the policy as that is now.
pub fn is_judged(binding: &Binding, policy: &Policy) -> bool {
    let (spec, status) = (&binding.spec, &binding.status.common);
    let is_held = status.truth(ACTIVATED, binding.generation()) == Truth::Unknown
        || status.truth(SCHEDULED, binding.generation()) == Truth::False;
    policy.spec.activation_preference.is_none() && spec.towline.handover.is_none()
        || status.observed_generation == binding.generation()
            && (is_activated(spec, policy)
                || spec.towline.pending == rules_hash(policy)
                || spec.towline.pending.is_empty() && is_held)
}

/// `revision` is what the binding would have once it is activated.
pub(crate) fn activation(
    situation: &Situation,
    policy: &Policy,
    template: &Template,
    revision: &str,
) -> Activation {
    if policy.spec.activation_preference.is_none() {
        return Activation::Now;
    }
    let (stored, copies) =
        (situation.standing_spec(), || situation.copies().map(|(_, work)| &work.spec.towline));
    let is_placed =
        copies().next().is_some() || stored.is_some_and(|spec| !spec.clusters.is_empty());
    let due = match stored {
        Some(spec) => {
            let edited =
                ![template.content_hash.as_str(), ""].contains(&spec.towline.content_hash.as_str());
            edited || is_activated(spec, policy) || spec.towline.activate == rules_hash(policy)
        }
        // The binding was lost, and its Works say whether anything was pending, or edited since.
        None => {
            is_placed
                && (copies().all(|copy| copy.revision == revision)
                    || copies().all(|copy| copy.content_hash != template.content_hash))
        }
    };
    match (due, is_placed) {
        (true, _) => Activation::Now,
        (false, true) => Activation::Deferred,
        (false, false) => {
            by_age(policy, template, stored.is_none_or(|spec| spec.towline.pending.is_empty()))
        }
    }
}

/// For a template that was never placed. Only at `first_sight` is its version still the user's, and
/// its last change one that the hub may have missed.
fn by_age(policy: &Policy, template: &Template, first_sight: bool) -> Activation {
    let seen =
        policy.status.first_seen.as_ref().filter(|seen| seen.generation == policy.generation());
    let created = policy.metadata.creation_timestamp.as_ref().filter(|_| policy.generation() == 1);
    let Some(appeared) = created.or(seen.map(|seen| &seen.time)).map(|time| time.0) else {
        return Activation::Undecided;
    };
    let window =
        policy.spec.towline.lazy_activation_window.0.parse().unwrap_or(SignedDuration::ZERO);
    let written = if first_sight { template.changed } else { template.created };
    if written > appeared
        || window.is_positive() && appeared.duration_since(template.created) <= window
    {
        return Activation::Now;
    }
    let version = |text: &str| text.parse::<u64>().ok();
    match seen {
        _ if written < appeared || !first_sight => Activation::Deferred,
        None => Activation::Undecided,
        Some(FirstSeen { resource_version, .. })
            if version(&template.resource_version) > version(resource_version) =>
        {
            Activation::Now
        }
        Some(_) => Activation::Deferred,
    }
}

fn listed(clusters: &[TargetCluster]) -> String {
    let one = |target: &TargetCluster| {
        target
            .replicas
            .map_or(target.name.clone(), |replicas| format!("{} ({replicas})", target.name))
    };
    if clusters.is_empty() { "no cluster".into() } else { some_of(clusters.iter().map(one), ", ") }
}

/// What activating the policy would change.
pub(crate) fn pending_change(
    situation: &Situation,
    policy: &Policy,
    template: &Template,
    spec: &BindingSpec,
) -> String {
    let previous = situation.previous(template);
    let moves =
        match Request::new(&policy.spec.rules.placement, template, &situation.fleet, &previous)
            .schedule()
        {
            Ok((next, _)) if next.clusters == spec.clusters => "it stays on its clusters".into(),
            Ok((next, _)) => {
                format!("it moves from {} to {}", listed(&spec.clusters), listed(&next.clusters))
            }
            Err(why) => format!("it cannot be scheduled: {}", why.message),
        };
    if spec.towline.dormant {
        return moves;
    }
    let (old, new) = (deferrable(&spec.rules, &spec.towline.rules), of_policy(policy));
    let fields: BTreeSet<_> = [&old, &new]
        .into_iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(name, _)| name.as_str())
        .collect();
    format!(
        "{} changes, and {moves}",
        fields.into_iter().filter(|name| old[name] != new[name]).collect::<Vec<_>>().join(", ")
    )
}

pub(crate) fn activate_command(key: &ObjectKey) -> String {
    let (group, namespace) = (&key.group, &key.namespace);
    let group = if group.contains('.') { format!(".{group}") } else { String::new() };
    let namespace = if namespace.is_empty() { String::new() } else { format!(" -n {namespace}") };
    format!("towline activate {}{group}/{}{namespace}", key.kind.to_lowercase(), key.name)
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
    Verdict::no("PendingActivation", message)
}

#[cfg(test)]
mod tests;
