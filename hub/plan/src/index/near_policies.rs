//! Finds the policies that may bear on a template, without looking at every policy of its namespace.

use std::collections::BTreeSet;
use std::sync::Arc;

use towline_api::policy::Policy;

use super::Index;
use crate::model::{Situation, Template};

impl Index {
    /// Every policy with a selector that matches the template or has its name, and few others.
    pub(super) fn policies_near(&self, template: &Template) -> impl Iterator<Item = &Arc<Policy>> {
        self.candidates.of(template).into_iter().filter_map(|name| self.policies.get(name))
    }

    /// Those near the template, and those that it, its binding or its dependents' bindings name.
    pub(super) fn policies_for(&self, situation: &Situation) -> Vec<Arc<Policy>> {
        let key = &situation.key;
        let versions: Vec<_> = self.templates.versions(key).collect();
        // What a release has of a deleted template stands in for it, and may have other labels.
        if versions.is_empty() || versions.iter().any(|template| template.deleting) {
            return self.policies.reaching(&key.namespace).cloned().collect();
        }
        let mut names: BTreeSet<_> =
            versions.iter().flat_map(|template| self.candidates.of(template)).collect();
        names.extend(versions.iter().filter_map(|template| template.claim.as_ref()));
        let of_dependents = situation.dependents.iter().filter_map(|one| one.binding.as_ref());
        for binding in situation.binding.iter().chain(of_dependents) {
            names.extend(binding.spec.towline.policy.iter().chain(binding.spec.former_policy()));
        }
        names.extend(self.releases.reaching(&key.namespace).map(|(name, _)| name));
        names.retain(|name| name.namespace.is_empty() || name.namespace == key.namespace);
        names.into_iter().filter_map(|name| self.policies.get(name)).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::select::policies::matching;
    use crate::testing::{deployment, object, seeded};

    fn selector() -> impl Strategy<Value = Value> {
        let labels = prop::option::of(prop::sample::select(vec![
            json!({}),
            json!({"matchLabels": {"app": "cart"}}),
            json!({"matchLabels": {"app": "till"}}),
            json!({"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}),
        ]));
        let kinds = vec![("apps/v1", "Deployment"), ("v1", "Secret"), ("*", "*")];
        (prop::sample::select(kinds), prop::sample::select(vec!["", "cart", "till"]), labels).prop_map(
            |((version, kind), name, labels)| json!({"apiVersion": version, "kind": kind, "name": name, "labelSelector": labels}),
        )
    }

    fn policy(namespace: &str, name: usize, selectors: &[Value]) -> Arc<Policy> {
        Arc::new(object(namespace, &name.to_string(), json!({"resourceSelectors": selectors})))
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_policy_that_matches_is_near_however_the_policies_were_edited(
            edits in prop::collection::vec((prop::sample::select(vec!["", "shop", "other"]), 0..4usize, prop::collection::vec(selector(), 0..3)), 0..20),
        ) {
            let (mut index, template) = (Index::partial(), Template::new(deployment(1)));
            for (namespace, name, selectors) in edits {
                index.set_policy(policy(namespace, name, &selectors));
            }
            let near: Vec<_> = index.policies_near(&template).collect();
            for policy in index.policies.iter().filter(|policy| matching(policy, &template).next().is_some()) {
                prop_assert!(near.contains(&policy));
            }
        }
    }

    #[test]
    fn a_plan_is_not_given_the_policies_of_other_objects() {
        let (mut index, template) = (Index::partial(), Arc::new(Template::new(deployment(1))));
        index.set_template(template.clone());
        for (number, name) in ["cart", "till", "stock"].into_iter().enumerate() {
            let by_name = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
            let by_label = json!({"apiVersion": "*", "kind": "*", "labelSelector": {"matchLabels": {"app": name}}});
            index.set_policy(policy("shop", number, &[by_name]));
            index.set_policy(policy("", number, &[by_label]));
        }
        let situation = index.situation(template.key(), Default::default()).unwrap();
        assert_eq!(
            Vec::from_iter(situation.policies.iter().map(|policy| policy.name())),
            ["0", "0"]
        );
    }
}
