//! What a policy says about the templates that it selects.

use jiff::Timestamp;
use towline_api::binding::Binding;
use towline_api::object::{ObjectKey, split_api_version};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::{FirstSeen, Policy, PolicyStatus};
use towline_api::selectors::ResourceSelector;
use towline_api::status::{MATCHED, READY, Truth};

use crate::activation::{is_activated, rules_hash};
use crate::conditions::{Verdict, Writer, count, some_of, whole_seconds};
use crate::matching::{is_reserved_kind, is_reserved_namespace};
use crate::overrides::title;
use crate::template::Template;

/// A template that one of the policy's selectors matches.
pub struct Selected<'a> {
    pub template: &'a Template,
    pub binding: Option<&'a Binding>,
    /// Why the hub could not store its plan for this template.
    pub write_error: Option<&'a str>,
}

/// What the hub knows of the kind that a selector names.
#[derive(Debug, Clone)]
pub enum KindState {
    Watched {
        namespaced: bool,
    },
    /// With the kinds of a like name that are, as `apiVersion` and `kind`.
    NotServed(Vec<(String, String)>),
    Unreadable(String),
}

/// `kinds` has one entry per selector.
pub fn policy_status(
    policy: &Policy,
    selected: &[Selected<'_>],
    kinds: &[KindState],
    now: Timestamp,
) -> PolicyStatus {
    let (me, rules) = (policy.reference(), rules_hash(policy));
    let mine = |s: &&Selected| s.template.claim.as_ref().is_none_or(|claim| *claim == me);
    let governed: Vec<_> = selected.iter().filter(mine).collect();
    let waiting: Vec<_> = governed
        .iter()
        .filter_map(|s| Some((s.template.key(), wait(policy, &rules, s)?)))
        .collect();
    let unreadable = kinds
        .iter()
        .find_map(|kind| if let KindState::Unreadable(why) = kind { Some(why) } else { None });

    let hints = policy
        .spec
        .resource_selectors
        .iter()
        .zip(kinds)
        .filter_map(|(s, kind)| hint(policy, s, kind));
    let hints = some_of(hints, "; ");
    let with_hints =
        |message: String| if hints.is_empty() { message } else { format!("{message}; {hints}") };
    let matched = match (
        unreadable,
        governed.len(),
        selected.first().and_then(|s| s.template.claim.as_ref()),
    ) {
        _ if policy.spec.resource_selectors.is_empty() => {
            Verdict::unknown("PolicyUnreadable", "the hub cannot read this policy; apply it again")
        }
        (Some(why), ..) => Verdict::unknown(
            "TemplateUnreadable",
            format!("the hub cannot list a selected kind: {why}"),
        ),
        (None, 0, Some(holder)) => Verdict::no(
            "ClaimedByOtherPolicy",
            format!("other policies, such as {holder}, govern all that it selects"),
        ),
        (None, 0, None) => {
            Verdict::no("NothingSelected", with_hints("no object matches the selectors".into()))
        }
        (None, n, _) => {
            Verdict::yes("TemplatesSelected", with_hints(format!("templates governed: {n}")))
        }
    };
    let ready_count = governed.len() - waiting.len();
    let counted = format!("{ready_count} of {} templates are Ready", governed.len());
    let ready = if !matched.holds() {
        matched.with(Truth::False)
    } else if waiting.is_empty() {
        Verdict::yes("Ready", counted)
    } else {
        let which = some_of(waiting.iter().map(|(key, why)| format!("{key}: {why}")), "; ");
        Verdict::no("TemplatesNotReady", format!("{counted}; {which}"))
    };

    let mut writer = Writer::new(&policy.status.common, policy.generation(), now);
    writer.set(MATCHED, matched);
    PolicyStatus {
        common: writer.conclude(ready, policy.is_deleting()),
        matched: count(governed.len()),
        ready: count(ready_count),
        pending_activation: count(
            governed
                .iter()
                .filter_map(|s| s.binding)
                .filter(|binding| binding.spec.towline.pending == rules)
                .count(),
        ),
        first_seen: first_seen(policy, now),
    }
}

/// Only a Lazy policy needs it.
pub fn first_seen(policy: &Policy, now: Timestamp) -> Option<FirstSeen> {
    let (generation, resource_version) =
        (policy.generation(), policy.metadata.resource_version.clone().unwrap_or_default());
    let stored = policy.status.first_seen.clone().filter(|seen| seen.generation == generation);
    policy.spec.activation_preference.map(|_| {
        stored.unwrap_or(FirstSeen { generation, time: whole_seconds(now), resource_version })
    })
}

/// `selected` are the templates that it selects and that are placed, each with how its overrides
/// failed, if they did.
pub fn override_status(
    policy: &OverridePolicy,
    selected: &[(&ObjectKey, &[String])],
    now: Timestamp,
) -> PolicyStatus {
    let title = title(policy);
    let own = |(key, failures): &(&ObjectKey, &[String])| {
        Some(format!("{key}: {}", failures.iter().find(|why| why.starts_with(&title))?))
    };
    let failures: Vec<_> = selected.iter().filter_map(own).collect();
    let (matched, ready) = (count(selected.len()), count(selected.len() - failures.len()));
    let verdict = match matched {
        0 => Verdict::no("NothingSelected", "no template that is placed matches the selectors"),
        _ => Verdict::yes("TemplatesSelected", format!("templates selected: {matched}")),
    };
    let mut writer = Writer::new(&policy.status.common, policy.generation(), now);
    writer.set(MATCHED, verdict.clone());
    let verdict = if failures.is_empty() {
        verdict
    } else {
        Verdict::no("OverrideFailed", some_of(failures, "; "))
    };
    PolicyStatus {
        common: writer.conclude(verdict, policy.is_deleting()),
        matched,
        ready,
        ..PolicyStatus::default()
    }
}

/// Why a template is not Ready with its present content under the policy's present rules.
fn wait(policy: &Policy, rules: &str, selected: &Selected<'_>) -> Option<String> {
    let current = selected.binding.filter(|binding| {
        let (spec, preserves) = (&binding.spec, binding.spec.rules.preserve_resources_on_deletion);
        (spec.towline.pending == rules || is_activated(spec, policy))
            && (preserves == policy.spec.rules.preserve_resources_on_deletion
                || preserves && spec.towline.handover.is_some())
            && spec.towline.content_hash == selected.template.content_hash
            && binding.status.revision == spec.towline.revision
            && binding.status.common.observed_generation == binding.generation()
    });
    match (current.and_then(|binding| binding.status.common.condition(READY)), selected.write_error)
    {
        (Some(ready), _) if ready.status == "True" => None,
        (_, Some(error)) => Some(error.into()),
        (Some(ready), None) => Some(ready.reason.clone()),
        (None, None) => Some("Applying".into()),
    }
}

/// Why a selector can never match.
fn hint(policy: &Policy, selector: &ResourceSelector, state: &KindState) -> Option<String> {
    let ResourceSelector { api_version, kind, .. } = selector;
    let namespaced_policy = !policy.namespace().is_empty();
    let namespace = if namespaced_policy { policy.namespace() } else { &selector.namespace };
    Some(match state {
        _ if is_reserved_kind(split_api_version(api_version).0, kind) => {
            format!("{kind} objects are never placed")
        }
        _ if is_reserved_namespace(namespace) => {
            format!("nothing in namespace {namespace} is ever placed")
        }
        KindState::NotServed(alike) => {
            let meant = some_of(
                alike.iter().map(|(api_version, kind)| format!("kind {kind} in {api_version}")),
                " or ",
            );
            let meant = if meant.is_empty() { meant } else { format!("; did you mean {meant}?") };
            format!("the hub does not serve kind {kind} in {api_version}{meant}")
        }
        KindState::Watched { namespaced: false } if namespaced_policy => {
            format!("{kind} is cluster-scoped, so it needs a ClusterPropagationPolicy")
        }
        _ if !selector.namespace.is_empty() && selector.namespace != namespace => {
            format!("a PropagationPolicy cannot select in namespace {}", selector.namespace)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use towline_api::status::Phase;

    use super::*;
    use crate::testing::{World, at, on};

    const WATCHED: [KindState; 1] = [KindState::Watched { namespaced: true }];

    #[test]
    fn an_edited_policy_is_not_ready_on_its_bindings_old_status() {
        let mut world = World::placed_on(&["a", "b"]);
        let binding = Binding {
            status: world.status(),
            ..(**world.situation.binding.as_ref().unwrap()).clone()
        };
        let status = |world: &World| {
            let selected = [Selected {
                template: &world.situation.versions[0],
                binding: Some(&binding),
                write_error: None,
            }];
            let status = policy_status(&world.situation.policies[0], &selected, &WATCHED, at(0));
            (status.common.phase, status.matched, status.ready)
        };
        assert_eq!(status(&world), (Phase::Ready, 1, 1));
        world.place(on(&["a"]));
        assert_eq!(status(&world), (Phase::Progressing, 1, 0));
    }

    #[test]
    fn a_selector_that_cannot_match_gets_a_hint() {
        let world = World::placed_on(&["a"]);
        let message = |kind| {
            policy_status(&world.situation.policies[0], &[], &[kind], at(0))
                .common
                .message(MATCHED)
                .to_owned()
        };
        assert_eq!(message(WATCHED[0].clone()), "no object matches the selectors");
        assert!(
            message(KindState::NotServed(vec![("apps/v2".into(), "Deployment".into())]))
 .ends_with("does not serve kind Deployment in apps/v1; did you mean kind Deployment in apps/v2?")
        );
        assert!(
            message(KindState::Watched { namespaced: false })
                .ends_with("needs a ClusterPropagationPolicy")
        );
    }
}
