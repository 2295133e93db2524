//! What a policy says about the templates that it selects.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use towline_api::binding::{Binding, ClusterEntry};
use towline_api::object::{ObjectKey, split_api_version};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::{FirstSeen, Policy, PolicyStatus};
use towline_api::release::{Release, ReleaseState};
use towline_api::selectors::ResourceSelector;
use towline_api::status::{MATCHED, READY, SCHEDULED, Truth};

use super::conditions::Conditions;
use super::excused::excused_remark;
use crate::binding::activation::{is_activated, rules_hash};
use crate::model::{
    LeftOut, OverrideFailure, Reason, Template, Verdict, WatchState, count, some_of, stored_reason,
    whole_seconds,
};
use crate::select::policies::selected_namespace;
use crate::select::reserved::{is_reserved_kind, is_reserved_namespace};

/// A template that one of the policy's selectors matches.
pub struct Selected<'a> {
    pub template: &'a Template,
    pub binding: Option<&'a Binding>,
    /// Why the hub could not store its plan for this template.
    pub write_error: Option<&'a str>,
    /// The bindings of its dependencies, or at least of those that are [held back](is_held_back).
    pub dependencies: &'a [Arc<Binding>],
}

/// Whether some cluster cannot be given the object as it is now. One that has it from before is then healthy,
/// and so are the workloads that need it there.
pub fn is_held_back(binding: &Binding) -> bool {
    held_everywhere(binding).is_some() || binding.status.aggregated_status.iter().any(is_held_there)
}

/// Why no cluster is sent an edit, if none is.
fn held_everywhere(binding: &Binding) -> Option<Reason> {
    stored_reason(&binding.status.common, READY).filter(|reason| {
        matches!(
            reason,
            Reason::ManifestMissing
                | Reason::WaitingForOverrides
                | Reason::RuleFailed
                | Reason::InvalidTemplate
                | Reason::TemplateUnreadable
                | Reason::VersionNotServed
                | Reason::PolicyUnreadable
        )
    })
}

/// A reason counts unless the cluster has the revision, is about to, or is not meant to.
fn is_held_there(entry: &ClusterEntry) -> bool {
    !matches!(
        Reason::parse(&entry.reason),
        Some(
            Reason::Ready
                | Reason::Applying
                | Reason::Unhealthy
                | Reason::HealthUnknown
                | Reason::DependencyNotReady
                | Reason::Drifted
                | Reason::FoundDiff
                | Reason::FailedToReportDiff
                | Reason::ClusterNotReady
                | Reason::Removing
                | Reason::WaitingToRemove
        )
    )
}

/// Names the first dependency that is held back from one of the workload's clusters.
fn held_back_dependency(selected: &Selected) -> Option<String> {
    let targets = &selected.binding?.spec.clusters;
    let is_target =
        |entry: &&ClusterEntry| targets.iter().any(|one| one.name == entry.cluster_name);
    selected.dependencies.iter().find_map(|dependency| {
        let reason = if let Some(reason) = held_everywhere(dependency) {
            reason.to_string()
        } else {
            let entries = dependency.status.aggregated_status.iter();
            entries.filter(|entry| is_held_there(entry)).find(is_target)?.reason.clone()
        };
        Some(format!("its dependency {} says {reason}", dependency.key()))
    })
}

/// `kinds` has one entry per selector.
pub fn policy_status(
    policy: &Policy,
    selected: &[Selected<'_>],
    kinds: &[WatchState],
    left_out: &LeftOut,
    latest_release: Option<&Release>,
    now: Timestamp,
) -> PolicyStatus {
    let name = policy.reference();
    let rules = rules_hash(policy);
    let is_governed =
        |one: &&Selected| one.template.claim.as_ref().is_none_or(|claim| *claim == name);
    let governed: Vec<_> = selected.iter().filter(is_governed).collect();
    let waiting = governed
        .iter()
        .filter_map(|one| Some((one.template.key(), why_not_ready(policy, &rules, one)?)));
    let waiting: Vec<_> = waiting.collect();

    let matched = matched(policy, selected, governed.len(), kinds);
    let ready_count = governed.len() - waiting.len();
    let mut counted = format!("{ready_count} of {} templates are Ready", governed.len());
    let bindings = governed.iter().filter_map(|one| one.binding);
    let excused: BTreeSet<_> =
        bindings.clone().flat_map(|binding| &binding.status.excused).collect();
    counted.extend(excused_remark(excused).map(|remark| format!("; {remark}")));
    let ready = if let Some(refusal) = left_out.verdict() {
        refusal
    } else if matched.reason == Reason::NothingSelected && left_out.finds_bookkeeping {
        Verdict::yes(
            Reason::Ready,
            "there is nothing to place: its selectors match only bookkeeping, which stays on the hub",
        )
    } else if !matched.holds() {
        matched.with(Truth::False)
    } else if let Some(unfinished) = latest_release.and_then(why_unfinished) {
        unfinished
    } else if waiting.is_empty() && left_out.remarks.is_empty() {
        Verdict::yes(Reason::Ready, counted)
    } else if waiting.is_empty() {
        Verdict::yes(Reason::Ready, format!("{counted}; {}", some_of(&left_out.remarks, "; ")))
    } else {
        let which = some_of(waiting.iter().map(|(key, why)| format!("{key}: {why}")), "; ");
        Verdict::no(Reason::TemplatesNotReady, format!("{counted}; {which}"))
    };

    let mut conditions = Conditions::new(&policy.status.common, policy.generation(), now);
    conditions.set(MATCHED, matched);
    let pending = bindings.filter(|binding| binding.spec.towline.pending == rules);
    PolicyStatus {
        common: conditions.finish(ready, policy.is_deleting()),
        matched: count(governed.len()),
        ready: count(ready_count),
        pending_activation: count(pending.count()),
        first_seen: first_seen(policy, now),
    }
}

/// A release that only changes a dependency, or only deletes, leaves every template Ready.
fn why_unfinished(release: &Release) -> Option<Verdict> {
    let (number, status) = (release.spec.number, &release.status);
    if status.outdated {
        return Some(Verdict::no(
            Reason::WaitingForRelease,
            "the latest edits are in no release yet",
        ));
    }
    let reason = stored_reason(&status.common, READY).unwrap_or(Reason::Releasing);
    let message = format!("release {number}: {}", status.common.message(READY));
    (status.state != ReleaseState::Succeeded).then(|| Verdict::no(reason, message))
}

fn matched(
    policy: &Policy,
    selected: &[Selected],
    governed: usize,
    kinds: &[WatchState],
) -> Verdict {
    let selectors = &policy.spec.resource_selectors;
    if selectors.is_empty() {
        let message = "the hub cannot read this policy; apply it again";
        return Verdict::unknown(Reason::PolicyUnreadable, message);
    }
    for kind in kinds {
        if let WatchState::Unreadable(why) = kind {
            let message = format!("the hub cannot list a selected kind: {why}");
            return Verdict::unknown(Reason::TemplateUnreadable, message);
        }
    }
    let hints =
        selectors.iter().zip(kinds).filter_map(|(selector, kind)| hint(policy, selector, kind));
    let hints = some_of(hints, "; ");
    let hints = if hints.is_empty() { hints } else { format!("; {hints}") };
    if governed > 0 {
        Verdict::yes(Reason::TemplatesSelected, format!("templates governed: {governed}{hints}"))
    } else if let Some(holder) = selected.first().and_then(|one| one.template.claim.as_ref()) {
        let message = format!("other policies, such as {holder}, govern all that it selects");
        Verdict::no(Reason::ClaimedByOtherPolicy, message)
    } else {
        Verdict::no(Reason::NothingSelected, format!("no object matches the selectors{hints}"))
    }
}

/// When the hub first saw this generation of the policy. Only a Lazy policy needs that.
pub fn first_seen(policy: &Policy, now: Timestamp) -> Option<FirstSeen> {
    policy.spec.activation_preference?;
    let generation = policy.generation();
    let resource_version = policy.metadata.resource_version.clone().unwrap_or_default();
    let stored = policy.status.first_seen.clone().filter(|seen| seen.generation == generation);
    Some(stored.unwrap_or(FirstSeen { generation, time: whole_seconds(now), resource_version }))
}

/// `selected` are the templates that it selects and that are placed, each with the failures of all
/// its overrides.
pub fn override_status(
    policy: &OverridePolicy,
    selected: &[(&ObjectKey, &[OverrideFailure])],
    now: Timestamp,
) -> PolicyStatus {
    let name = policy.reference();
    let own_failure = |(key, failures): &(&ObjectKey, &[OverrideFailure])| {
        let failure = failures.iter().find(|failure| failure.policy == name)?;
        Some(format!("{key}: {failure}"))
    };
    let failures: Vec<_> = selected.iter().filter_map(own_failure).collect();
    let matched = match selected.len() {
        0 => {
            Verdict::no(Reason::NothingSelected, "no template that is placed matches the selectors")
        }
        count => Verdict::yes(Reason::TemplatesSelected, format!("templates selected: {count}")),
    };
    let mut conditions = Conditions::new(&policy.status.common, policy.generation(), now);
    conditions.set(MATCHED, matched.clone());
    let ready = if failures.is_empty() {
        matched
    } else {
        Verdict::no(Reason::OverrideFailed, some_of(&failures, "; "))
    };
    PolicyStatus {
        common: conditions.finish(ready, policy.is_deleting()),
        matched: count(selected.len()),
        ready: count(selected.len() - failures.len()),
        ..PolicyStatus::default()
    }
}

/// Why a template is not Ready with its present content under the policy's present rules, whose
/// hash is `rules`.
fn why_not_ready(policy: &Policy, rules: &str, selected: &Selected) -> Option<String> {
    let is_current = |binding: &&Binding| {
        let spec = &binding.spec;
        let preserves = spec.rules.preserves();
        let has_switch = preserves == policy.spec.rules.preserves()
            || preserves && spec.towline.handover.is_some();
        (spec.towline.pending == rules || is_activated(spec, policy))
            && has_switch
            && spec.towline.rules.max_silent == policy.spec.towline.rules.max_silent
            && selected.template.is_content_of(spec)
            && binding.status.revision == spec.towline.revision
            && binding.status.common.observed_generation == binding.generation()
    };
    let current = selected.binding.filter(is_current);
    let ready = current.and_then(|binding| binding.status.common.condition(READY));
    match (ready, selected.write_error) {
        (Some(ready), _) if ready.status == "True" => held_back_dependency(selected),
        (_, Some(error)) => Some(error.into()),
        (Some(ready), None) => Some(ready.reason.clone()),
        (None, None) => {
            Some(selected.binding.and_then(why_unscheduled).unwrap_or(Reason::Applying).to_string())
        }
    }
}

/// Such a binding's spec may stay behind its template for as long as this lasts.
fn why_unscheduled(binding: &Binding) -> Option<Reason> {
    let scheduled = binding.status.common.condition(SCHEDULED)?;
    Reason::parse(&scheduled.reason).filter(|_| scheduled.status == "False")
}

/// Why a selector can never match.
fn hint(policy: &Policy, selector: &ResourceSelector, state: &WatchState) -> Option<String> {
    let ResourceSelector { api_version, kind, .. } = selector;
    let namespaced_policy = !policy.namespace().is_empty();
    let namespace = selected_namespace(policy, selector);
    Some(match state {
        _ if is_reserved_kind(split_api_version(api_version).0, kind) => {
            format!("{kind} objects are never placed")
        }
        _ if is_reserved_namespace(namespace) => {
            format!("nothing in namespace {namespace} is ever placed")
        }
        WatchState::NotServed(alike) => {
            let alike = alike.iter().map(|(version, kind)| format!("kind {kind} in {version}"));
            let meant = some_of(alike, " or ");
            let meant = if meant.is_empty() { meant } else { format!("; did you mean {meant}?") };
            format!("the hub does not serve kind {kind} in {api_version}{meant}")
        }
        WatchState::Watched { namespaced: false } if namespaced_policy => {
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

    const WATCHED: [WatchState; 1] = [WatchState::Watched { namespaced: true }];

    #[test]
    fn a_policy_is_not_ready_while_a_dependency_is_held_back_from_its_clusters() {
        let world = World::placed_on(&["a", "b"]);
        let stored = Binding::clone(world.situation.binding.as_ref().unwrap());
        let binding = Binding { status: world.status(), ..stored };
        let phase_with = |cluster: &str, entry_reason: Reason, reason: Reason| {
            let mut dependency = binding.clone();
            let conditions = Conditions::new(&binding.status.common, binding.generation(), at(0));
            dependency.status.common = conditions.finish(Verdict::no(reason, ""), false);
            let entry = &mut dependency.status.aggregated_status[0];
            (entry.cluster_name, entry.reason) = (cluster.into(), entry_reason.to_string());
            let selected = [Selected {
                template: &world.situation.versions[0],
                binding: Some(&binding),
                write_error: None,
                dependencies: &[dependency.into()],
            }];
            let (policy, none) = (&world.situation.policies[0], LeftOut::default());
            policy_status(policy, &selected, &WATCHED, &none, None, at(0)).common.phase
        };
        for everywhere in [Reason::ManifestMissing, Reason::WaitingForOverrides] {
            assert_eq!(phase_with("a", Reason::Ready, everywhere), Phase::Progressing);
        }
        for failure in [
            Reason::OverrideFailed,
            Reason::AppliedFailed,
            Reason::OutsideLimit,
            Reason::SuspendDispatching,
            Reason::RolledBack,
            Reason::WaitingForApproval,
        ] {
            assert_eq!(phase_with("a", failure, failure), Phase::Progressing);
            assert_eq!(phase_with("of-another-workload", failure, failure), Phase::Ready);
        }
        assert_eq!(phase_with("a", Reason::Unhealthy, Reason::Unhealthy), Phase::Ready);
    }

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
                dependencies: &[],
            }];
            let status = policy_status(
                &world.situation.policies[0],
                &selected,
                &WATCHED,
                &LeftOut::default(),
                None,
                at(0),
            );
            (status.common.phase, status.matched, status.ready)
        };
        assert_eq!(status(&world), (Phase::Ready, 1, 1));
        world.place(on(&["a"]));
        assert_eq!(status(&world), (Phase::Progressing, 1, 0));
    }

    #[test]
    fn a_policy_is_not_ready_before_its_latest_release_has_succeeded() {
        let world = World::placed_on(&["a"]);
        let stored = Binding::clone(world.situation.binding.as_ref().unwrap());
        let binding = Binding { status: world.status(), ..stored };
        let template = &world.situation.versions[0];
        let selected =
            [Selected { template, binding: Some(&binding), write_error: None, dependencies: &[] }];
        let phase = |state, outdated| {
            let mut release = Release::default();
            (release.status.state, release.status.outdated) = (state, outdated);
            let (policy, none) = (&world.situation.policies[0], LeftOut::default());
            policy_status(policy, &selected, &WATCHED, &none, Some(&release), at(0)).common.phase
        };
        assert_eq!(phase(ReleaseState::Succeeded, false), Phase::Ready);
        assert_eq!(phase(ReleaseState::Succeeded, true), Phase::Progressing);
        assert_eq!(phase(ReleaseState::RolledBack, false), Phase::Progressing);
    }

    #[test]
    fn a_selector_that_cannot_match_gets_a_hint() {
        let world = World::placed_on(&["a"]);
        let message = |kind| {
            policy_status(
                &world.situation.policies[0],
                &[],
                &[kind],
                &LeftOut::default(),
                None,
                at(0),
            )
            .common
            .message(MATCHED)
            .to_owned()
        };
        assert_eq!(message(WATCHED[0].clone()), "no object matches the selectors");
        assert!(
            message(WatchState::NotServed(vec![("apps/v2".into(), "Deployment".into())]))
 .ends_with("does not serve kind Deployment in apps/v1; did you mean kind Deployment in apps/v2?")
        );
        assert!(
            message(WatchState::Watched { namespaced: false })
                .ends_with("needs a ClusterPropagationPolicy")
        );
    }
}
