//! A new supporting object lets its workloads choose their clusters first. Otherwise it would be sent
//! to a cluster of its own choice, and then have to follow them.

use towline_api::binding::Placed;
use towline_api::policy::Policy;

use crate::index::{Index, WatchState};
use crate::model::{Plan, Situation, facts};
use crate::select::policies::governing;

/// Whether the plan must not be stored yet. `index` may be newer than the situation.
pub fn awaits_workloads(index: &Index, situation: &Situation, plan: &Plan) -> bool {
    let is_alone =
        plan.binding.as_ref().is_some_and(|spec| spec.towline.placed == Some(Placed::Alone));
    if !is_alone || !situation.copies.is_empty() {
        return false;
    }
    let Some((policy, _)) = governing(situation) else { return false };
    index.applications().around(situation) != situation.application
        || may_have_unbound_workload(index, policy, &situation.key.namespace)
}

/// Whether a workload that the policy selects in this namespace may have yet to be scheduled.
fn may_have_unbound_workload(index: &Index, policy: &Policy, namespace: &str) -> bool {
    let is_loading = policy.spec.resource_selectors.iter().any(|selector| {
        index.wildcard.selector_state(&index.templates, policy, selector) == WatchState::Loading
    });
    is_loading
        || index.templates().selected_by(policy).into_iter().any(|(key, template)| {
            let crd_says_supporting =
                || index.definition(key).is_some_and(|crd| crd.declared.supporting);
            (namespace.is_empty() || key.namespace == namespace)
                && !template.deleting
                && index.bindings().of(key).is_none()
                && index.write_error(key).is_none()
                && facts(key).is_workload(template.declared.supporting || crd_says_supporting())
        })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::model::{Clock, Template};
    use crate::placement::plan;
    use crate::testing::{deployment, fleet, object};

    #[test]
    fn a_new_service_waits_for_a_workload_that_has_no_binding_and_has_not_failed() {
        let metadata = json!({"namespace": "shop", "name": "cart"});
        let service =
            Template::new(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata}));
        let workload = Template::new(deployment(1));
        let selectors = json!([
            {"apiVersion": "v1", "kind": "Service"},
            {"apiVersion": "apps/v1", "kind": "Deployment"},
        ]);
        let placement = json!({"spreadConstraints": [{"maxGroups": 1}]});
        let policy = json!({"resourceSelectors": selectors, "placement": placement});
        let mut index = Index::partial();
        index.set_fleet(Arc::new(fleet(&["a", "b"])));
        index.set_policy(Arc::new(object("shop", "own", policy)));
        index.set_template(Arc::new(service.clone()));
        let waits = |index: &Index| {
            let situation = index.situation(service.key(), Clock::default()).unwrap();
            awaits_workloads(index, &situation, &plan(&situation))
        };
        assert!(!waits(&index));

        index.set_template(Arc::new(workload.clone()));
        assert!(waits(&index));

        let failed = index.situation(workload.key(), Clock::default()).unwrap();
        index.set_write_error(&failed, Some("forbidden".into()));
        assert!(!waits(&index));
    }
}
