//! What the status of a policy is computed from, and whether the index knows enough for it yet.

use std::sync::Arc;

use towline_api::object::ObjectKey;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;

use crate::index::{Freshness, Index, WatchState};
use crate::model::{OverrideFailure, Template};
use crate::select::policies::{VersionChoice, override_rank, rank};

/// The state of each selector's kind. `None` while one of them, or anything else, is being listed.
pub fn selected_kinds(index: &Index, policy: &Policy) -> Option<Vec<WatchState>> {
    if index.freshness() == Freshness::Listing {
        return None;
    }
    let state = |selector| index.wildcard.selector_state(&index.templates, policy, selector);
    let kinds: Vec<_> = policy.spec.resource_selectors.iter().map(state).collect();
    (!kinds.contains(&WatchState::Loading)).then_some(kinds)
}

/// The templates that a policy selects, in order. Each is in the version that placement takes.
pub fn selected<'a>(index: &'a Index, policy: &Policy) -> Vec<&'a Arc<Template>> {
    let in_placed_version = |key: &'a ObjectKey| {
        let binding = index.bindings.of(key).filter(|binding| !binding.spec.towline.remove);
        let definition = index.definition(key);
        let choice = VersionChoice {
            placed: binding.map(|binding| binding.spec.resource.api_version.as_str()),
            definition: definition.as_deref(),
        };
        index.templates.versions(key).max_by_key(|&template| {
            rank(policy, template).map(|rank| (rank, choice.merit(template, rank)))
        })
    };
    index.templates.selected_by(policy).into_keys().filter_map(in_placed_version).collect()
}

/// The placed templates that an override policy selects, in order, each with how its overrides
/// failed. `None` while one of them may be missing from the index.
pub fn overridden<'a>(
    index: &'a Index,
    policy: &'a OverridePolicy,
) -> Option<Vec<(&'a ObjectKey, &'a [OverrideFailure])>> {
    if index.freshness() != Freshness::Current {
        return None;
    }
    let mut selected = Vec::new();
    for key in index.placed(policy.namespace()) {
        let mut versions = index.templates().versions(key).peekable();
        if versions.peek().is_none() && index.templates().is_loading(key) {
            return None;
        }
        if versions.any(|template| override_rank(policy, template, &template.labels).is_some()) {
            selected.push((key, index.override_failures.get(key).map_or(&[][..], Vec::as_slice)));
        }
    }
    selected.sort();
    Some(selected)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::index::TemplateKind;
    use crate::testing::object;

    #[test]
    fn a_policy_gets_no_status_until_every_kind_that_it_selects_is_listed() {
        let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
        let policy: Arc<Policy> =
            Arc::new(object("shop", "own", json!({"resourceSelectors": selectors})));
        let mut index = Index::whole();
        index.set_policy(policy.clone());
        index.retain_kind(TemplateKind::namespaces());
        index.set_freshness(Freshness::Current);
        for kind in [TemplateKind::namespaces(), TemplateKind::new("apps/v1", "Deployment")] {
            assert!(selected_kinds(&index, &policy).is_none());
            index.set_watch_state(&kind, WatchState::Watched { namespaced: true });
        }
        assert_eq!(selected_kinds(&index, &policy).unwrap().len(), 1);
    }
}
