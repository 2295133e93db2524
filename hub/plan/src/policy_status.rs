//! What a policy says about the templates that it selects.

use jiff::Timestamp;
use towline_api::binding::Binding;
use towline_api::object::split_api_version;
use towline_api::policy::{Policy, PolicyStatus, ResourceSelector};
use towline_api::status::{MATCHED, READY, Truth};

use crate::conditions::{Verdict, Writer, count, some_of};
use crate::matching::{is_reserved_kind, is_reserved_namespace};
use crate::placement::revision;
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
    Watched { namespaced: bool },
    NotServed,
    Unreadable(String),
}

/// `kinds` has one entry per selector.
pub fn policy_status(
    policy: &Policy,
    selected: &[Selected<'_>],
    kinds: &[KindState],
    now: Timestamp,
) -> PolicyStatus {
    let me = policy.reference();
    let mine = |s: &&Selected| s.template.claim.as_ref().is_none_or(|claim| *claim == me);
    let governed: Vec<_> = selected.iter().filter(mine).collect();
    let waiting: Vec<_> =
        governed.iter().filter_map(|s| Some((s.template.key(), wait(policy, s)?))).collect();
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
    }
}

/// Why a template is not Ready with its present content under the policy's present rules.
fn wait(policy: &Policy, selected: &Selected<'_>) -> Option<String> {
    let current = selected.binding.filter(|binding| {
        binding.status.revision == revision(selected.template, policy)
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
        KindState::NotServed => format!("the hub does not serve kind {kind} in {api_version}"),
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
            message(KindState::NotServed)
                .ends_with("the hub does not serve kind Deployment in apps/v1")
        );
        assert!(
            message(KindState::Watched { namespaced: false })
                .ends_with("needs a ClusterPropagationPolicy")
        );
    }
}
