//! Which policy governs a template, and why each other one does not.

use serde::Serialize;
use towline_api::object::NamespacedName;
use towline_api::policy::Policy;
use towline_api::selectors::ResourceSelector;
use towline_plan::index::Index;
use towline_plan::model::{Situation, Template, policy_title};
use towline_plan::select::exclusions::{exclusion, from_every_policy};
use towline_plan::select::limits::of_kind;
use towline_plan::select::policies::{Rank, governing, matching, precedence, rank};

use super::selectors::label_mismatch;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Contender {
    pub policy: String,
    pub selects: bool,
    pub governs: bool,
    pub why: String,
}

fn by(rank: Rank) -> &'static str {
    match rank {
        Rank::Name => "name",
        Rank::Labels => "labels",
        Rank::Kind => "kind",
        Rank::WildcardAndLabels => "\"*\" and labels",
        Rank::Wildcard => "\"*\"",
    }
}

/// `bound` is the policy that the binding names, which the user may not be allowed to read.
pub(super) fn contest(
    index: &Index,
    situation: &Situation,
    bound: Option<&NamespacedName>,
) -> Vec<Contender> {
    let is_read =
        |name: &NamespacedName| situation.policies.iter().any(|policy| policy.reference() == *name);
    let (Some(template), true) = (situation.template(), bound.is_none_or(is_read)) else {
        let named = |name| Contender {
            policy: policy_title(name),
            selects: true,
            governs: true,
            why: "the binding names it".into(),
        };
        return bound.map(named).into_iter().collect();
    };
    let best = |policy: &Policy| {
        situation.versions.iter().filter_map(|template| rank(policy, template)).max()
    };
    let winner = governing(situation).and_then(|(policy, _)| Some((policy, best(policy)?)));
    let contender = |policy: &Policy| {
        let governs = winner.is_some_and(|(winner, _)| winner.reference() == policy.reference());
        let breach = of_kind(&situation.limits, &situation.key)
            .filter(|_| !governs && !policy.namespace().is_empty() && best(policy).is_some());
        let why = match (best(policy), winner) {
            _ if let Some(breach) = breach => breach.to_string(),
            (Some(rank), Some(winner)) if !governs => defeat((policy, rank), winner),
            (Some(rank), _) => {
                format!("it selects it by {}, with priority {}", by(rank), policy.spec.priority)
            }
            (None, _) => miss(policy, template),
        };
        let selects = best(policy).is_some();
        Contender { policy: policy_title(&policy.reference()), selects, governs, why }
    };
    let mut all: Vec<_> = index
        .policies()
        .reaching(&situation.key.namespace)
        .map(|policy| contender(policy))
        .collect();
    all.sort_by_key(|contender| (!contender.governs, !contender.selects, contender.policy.clone()));
    all
}

fn defeat((policy, rank): (&Policy, Rank), (winner, its_rank): (&Policy, Rank)) -> String {
    let name = winner.name();
    let priority = policy.spec.priority;
    if precedence(policy, rank) > precedence(winner, its_rank) {
        format!(
            "{name} claimed it first; to take it over takes a higher priority and preemption: Always"
        )
    } else if policy.namespace() != winner.namespace() {
        "a policy in the template's namespace beats a cluster-wide one".into()
    } else if priority != winner.spec.priority {
        format!("its priority is {priority}, and that of {name} is {}", winner.spec.priority)
    } else if rank != its_rank {
        format!("it selects by {}, and {name} more closely, by {}", by(rank), by(its_rank))
    } else {
        format!("it is as good as {name}, whose name comes first")
    }
}

/// Why the policy's closest selector does not match.
fn miss(policy: &Policy, template: &Template) -> String {
    let key = template.key();
    let api_version = template.manifest.api_version();
    // Each miss comes with how close it is.
    let of_selector = |selector: &ResourceSelector| match &selector.label_selector {
        _ if !selector.is_wildcard() && !selector.kind.eq_ignore_ascii_case(&key.kind) => None,
        _ if !selector.namespace.is_empty() && selector.namespace != key.namespace => {
            Some((0, format!("it selects in the namespace {}", selector.namespace)))
        }
        _ if !selector.name.is_empty() && selector.name != key.name => {
            Some((1, format!("it selects the name {}", selector.name)))
        }
        _ if !selector.is_wildcard()
            && (selector.api_version != api_version || selector.kind != key.kind) =>
        {
            let selected = format!("{} in {}", selector.kind, selector.api_version);
            Some((3, format!("it selects {selected}, and this is {} in {api_version}", key.kind)))
        }
        labels => Some((2, label_mismatch(labels.as_ref()?, &template.labels)?)),
    };
    let closest_match = matching(policy, template).max_by_key(|(_, rank)| *rank);
    let excluded = closest_match.and_then(|(selector, _)| exclusion(policy, selector, template));
    if let Some(exclusion) = from_every_policy(template).or(excluded) {
        exclusion.to_string()
    } else if policy.is_deleting() {
        "it is being deleted".into()
    } else {
        let closest = policy.spec.resource_selectors.iter().filter_map(of_selector).max();
        closest.map_or_else(|| format!("it selects no {}", key.kind), |(_, why)| why)
    }
}
