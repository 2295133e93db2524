//! Whose releases stand between an object and a cluster.

use std::collections::BTreeSet;

use towline_api::binding::BindingSpec;
use towline_api::object::{NamespacedName, ObjectKey};

use crate::application::needs::Need;
use crate::model::{Releases, Situation, released};

pub(super) enum Gate<'a> {
    /// Several policies' workloads may share a dependency.
    Releases(Vec<&'a Releases>),
    /// Its policy had stages and is gone, so nothing says what the cluster may have.
    Closed,
}

/// `None` if no stages stand between the object and the cluster.
pub(super) fn gate<'a>(
    situation: &'a Situation,
    binding: &BindingSpec,
    cluster: &str,
    need: Option<&Need>,
) -> Option<Gate<'a>> {
    let dependents = need.map_or(&[][..], |need| &need.dependents);
    let is_target = || binding.clusters.iter().any(|target| target.name == cluster);
    // A policy that is held back from taking over has not lifted the former one's stages.
    let is_closed = |spec: &BindingSpec| {
        spec.is_staged() && (spec.towline.policy.is_none() || spec.towline.handover.is_some())
    };
    if let Some(policy) = &binding.towline.policy
        && (binding.has_own_rules() || dependents.is_empty() || is_target())
    {
        let own = situation.releases.get(policy).map(|releases| Gate::Releases(vec![releases]));
        return own.or(is_closed(binding).then_some(Gate::Closed));
    }

    let has_releases = |spec: &BindingSpec| {
        spec.towline.policy.as_ref().is_some_and(|policy| situation.releases.contains_key(policy))
    };
    let mut policies = BTreeSet::new();
    for dependent in dependents {
        match dependent.binding.as_ref().map(|binding| &binding.spec) {
            _ if dependent.is_helm_hook => {}
            Some(spec) if spec.is_staged() && !has_releases(spec) => return Some(Gate::Closed),
            Some(spec) => policies.extend(&spec.towline.policy),
            // Its binding was lost.
            None => policies.extend(listing(situation, dependent.copy.key())),
        }
    }
    if dependents.is_empty() && binding.towline.policy.is_none() {
        if is_target() && is_closed(binding) {
            return Some(Gate::Closed);
        }
        policies.extend(listing(situation, &situation.key));
    }
    let all = policies.into_iter().filter_map(|policy| situation.releases.get(policy));
    let all: Vec<&Releases> = all.map(|releases| &**releases).collect();
    (!all.is_empty()).then_some(Gate::Releases(all))
}

/// The policies that have the object in a release which is in use.
fn listing<'a>(situation: &'a Situation, key: &ObjectKey) -> Vec<&'a NamespacedName> {
    let lists = |releases: &Releases| releases.in_use().any(|one| released(one, key).is_some());
    situation
        .releases
        .iter()
        .filter(|(_, releases)| lists(releases))
        .map(|(name, _)| name)
        .collect()
}
