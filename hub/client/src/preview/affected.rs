//! Works out which templates a preview must read, since its inputs may affect them.

use std::collections::{BTreeMap, BTreeSet};

use towline_api::policy::Policy;
use towline_explain::preview::Input;
use towline_explain::snapshot::Snapshot;
use towline_kinds::DEPENDENCY_KINDS;

use crate::kinds::{VersionedKind, is_workload};
use crate::snapshot_builder::placed_kinds;

/// The kinds to list, by namespace. An empty namespace means all of them.
pub(super) fn affected_kinds(
    snapshot: &Snapshot,
    inputs: &[Input],
) -> BTreeMap<String, BTreeSet<VersionedKind>> {
    let mut propagates_deps = snapshot.index.policies().iter().any(|one| reads_dependencies(one))
        || snapshot.bindings().any(|binding| binding.spec.rules.propagate_deps);
    let mut affected = BTreeMap::<String, BTreeSet<_>>::new();
    for input in inputs {
        let (namespace, kinds) = match input {
            Input::Template(template) => {
                let key = template.key();
                let kind = VersionedKind::new(template.manifest.api_version(), &key.kind);
                (key.namespace.as_str(), BTreeSet::from([kind]))
            }
            Input::Policy(policy) => {
                propagates_deps |= reads_dependencies(policy);
                // What the stored policy selects may be selected no longer.
                let stored = snapshot.index.policies().get(&policy.reference());
                let selectors = stored.into_iter().flat_map(|old| &old.spec.resource_selectors);
                let selectors = selectors.chain(&policy.spec.resource_selectors);
                (policy.namespace(), selectors.map(VersionedKind::selected_by).collect())
            }
            Input::Override(policy) => {
                (policy.namespace(), placed_kinds(snapshot, policy.namespace()))
            }
            Input::Rule(rule) => {
                let target = &rule.spec.target;
                ("", BTreeSet::from([VersionedKind::new(&target.api_version, &target.kind)]))
            }
            Input::Cluster(_) | Input::Limit(_) => ("", placed_kinds(snapshot, "")),
        };
        affected.entry(namespace.into()).or_default().extend(kinds);
    }
    // A release takes along all that its policy governs, with any change that was rolled back.
    let staged = || snapshot.bindings().filter(|binding| binding.spec.is_staged());
    let is_affected = |namespace| affected.contains_key(namespace) || affected.contains_key("");
    let near = staged().filter(|binding| is_affected(binding.namespace()));
    let policies: BTreeSet<_> = near.filter_map(|binding| binding.spec.last_policy()).collect();
    for binding in staged() {
        let resource = &binding.spec.resource;
        if binding.spec.last_policy().is_some_and(|policy| policies.contains(policy)) {
            let kind = VersionedKind::new(&resource.api_version, &resource.kind);
            affected.entry(resource.namespace.clone()).or_default().insert(kind);
        }
    }
    // A workload that moves may make way for another of its group, or take it along.
    for binding in snapshot.bindings() {
        let resource = &binding.spec.resource;
        if binding.spec.workload_affinity_groups.names().next().is_some()
            && (affected.contains_key(binding.namespace()) || affected.contains_key(""))
        {
            let kind = VersionedKind::new(&resource.api_version, &resource.kind);
            affected.entry(resource.namespace.clone()).or_default().insert(kind);
        }
    }
    // A custom resource that waits for its API on the members may get it from a CRD.
    if affected.values().flatten().any(|versioned| versioned.kind == "CustomResourceDefinition") {
        let mut custom = placed_kinds(snapshot, "");
        custom.retain(|versioned| versioned.api_version.contains('.'));
        affected.entry(String::new()).or_default().extend(custom);
    }
    for kinds in affected.values_mut() {
        if propagates_deps && kinds.iter().any(is_workload) {
            kinds.extend(DEPENDENCY_KINDS.map(|kind| VersionedKind::new("v1", kind)));
        }
    }
    affected
}

fn reads_dependencies(policy: &Policy) -> bool {
    policy.spec.rules.propagate_deps || policy.spec.towline.rules.restart_on_change
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn dependencies_are_read_for_every_kind_that_runs_pods() {
        for (api_version, kind, expected) in [
            ("v1", "ReplicationController", true),
            ("v1", "Pod", true),
            ("apps/v1", "Deployment", true),
            ("batch/v1", "CronJob", true),
            ("v1", "Service", false),
        ] {
            let selector = json!({"apiVersion": api_version, "kind": kind});
            let spec =
                json!({"propagateDeps": true, "resourceSelectors": [selector], "placement": {}});
            let policy = json!({"metadata": {"namespace": "shop", "name": "p"}, "spec": spec});
            let inputs = [Input::Policy(serde_json::from_value(policy).unwrap())];
            let kinds = &affected_kinds(&Snapshot::at(Default::default()), &inputs)["shop"];
            assert_eq!(kinds.contains(&VersionedKind::new("v1", "ConfigMap")), expected, "{kind}");
        }
    }
}
