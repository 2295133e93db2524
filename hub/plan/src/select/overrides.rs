//! Which override policies select a template, and in which order they run.

use std::sync::Arc;

use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;

use super::limits::of_kind;
use super::policies::override_rank;
use crate::model::{Labels, Situation, Template};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    ClusterWide,
    Namespaced,
}

impl Scope {
    pub(crate) const IN_ORDER: [Self; 2] = [Self::ClusterWide, Self::Namespaced];
}

/// The policies of one scope that select a template which has these labels by their turn.
pub(crate) fn overrides_in_scope<'a>(
    policies: &'a [Arc<OverridePolicy>],
    scope: Scope,
    template: &Template,
    labels: &Labels,
) -> Vec<&'a OverridePolicy> {
    let is_cluster_wide = scope == Scope::ClusterWide;
    let in_scope = policies.iter().filter(|one| one.namespace().is_empty() == is_cluster_wide);
    let mut ranked: Vec<_> = in_scope
        .filter_map(|policy| Some((override_rank(policy, template, labels)?, &**policy)))
        .collect();
    ranked.sort_by_key(|(rank, policy)| (*rank, policy.name()));
    ranked.into_iter().map(|(_, policy)| policy).collect()
}

/// Leaves out the namespace's own policies, if a limit does not allow them the template's kind.
pub fn allowed_overrides(
    situation: &Situation,
    policies: &[Arc<OverridePolicy>],
) -> Vec<Arc<OverridePolicy>> {
    let is_forbidden = of_kind(&situation.limits, &situation.key).is_some();
    policies.iter().filter(|one| !is_forbidden || one.namespace().is_empty()).cloned().collect()
}

/// The policies that select a template as it is.
pub fn overrides_for<'a>(
    policies: &'a [Arc<OverridePolicy>],
    template: &Template,
) -> Vec<&'a OverridePolicy> {
    let in_scope = |scope| overrides_in_scope(policies, scope, template, &template.labels);
    Scope::IN_ORDER.into_iter().flat_map(in_scope).collect()
}

/// Whether a namespace's view has left selectors out of a policy that selects the template.
pub fn has_abridged_override(policies: &[Arc<OverridePolicy>], template: &Template) -> bool {
    let mut abridged = policies.iter().filter(|policy| policy.spec.whole_id.is_some());
    abridged.any(|policy| override_rank(policy, template, &template.labels).is_some())
}

/// The policies that may change a template on some cluster. A cluster-wide one can give it the labels
/// by which a namespaced one selects it.
pub(crate) fn overrides_within_reach<'a>(
    policies: &'a [Arc<OverridePolicy>],
    template: &Template,
) -> Vec<&'a Arc<OverridePolicy>> {
    let selects =
        |policy: &OverridePolicy| override_rank(policy, template, &template.labels).is_some();
    let may_relabel =
        policies.iter().any(|policy| policy.namespace().is_empty() && selects(policy));
    let selects_by_labels = |policy: &OverridePolicy| {
        let key = template.key();
        let mut selectors = policy.spec.resource_selectors.iter();
        !policy.namespace().is_empty()
            && policy.namespace() == key.namespace
            && !policy.is_deleting()
            && selectors.any(|selector| {
                selector.name.is_empty() && (selector.is_wildcard() || selector.kind == key.kind)
            })
    };
    policies.iter().filter(|one| selects(one) || may_relabel && selects_by_labels(one)).collect()
}

/// The policy's `dependentOverrides` that do not exist.
pub(crate) fn missing_overrides(overrides: &[Arc<OverridePolicy>], policy: &Policy) -> Vec<String> {
    let exists = |name: &String| {
        let mut overrides = overrides.iter();
        overrides.any(|other| other.namespace() == policy.namespace() && other.name() == name)
    };
    policy.spec.dependent_overrides.iter().filter(|name| !exists(name)).cloned().collect()
}
