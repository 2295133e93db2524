//! Decides which pods are a workload's: by their chain of owners, since others' pods may share its labels.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use kube::core::Selector;
use serde_json::Value;
use towline_api::object::{ObjectKey, split_api_version};
use towline_plan::model::facts;

/// A pod's ReplicaSet, its Deployment, and three custom resources above that.
pub(super) const MAX_CHAIN: usize = 5;

/// Whether objects of this kind can have pods.
pub fn has_pods(key: &ObjectKey) -> bool {
    key.is("", "Service") || facts(key).is_workload(false)
}

/// How a workload's pods are told from the rest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Relation {
    /// It is the pod.
    Itself,
    /// A Service owns nothing, so its pods are those that it selects.
    Selects,
    Owns,
    /// It owns objects of this API version and kind, which own the pods.
    OwnsThrough(&'static str, &'static str),
    /// Any kinds may stand between it and its pods.
    OwnsSomehow,
}

impl Relation {
    pub(super) fn of(key: &ObjectKey) -> Self {
        match (key.group.as_str(), key.kind.as_str()) {
            ("", "Pod") => Self::Itself,
            ("", "Service") => Self::Selects,
            ("apps", "Deployment") => Self::OwnsThrough("apps/v1", "ReplicaSet"),
            ("batch", "CronJob") => Self::OwnsThrough("batch/v1", "Job"),
            _ if facts(key).is_custom => Self::OwnsSomehow,
            _ => Self::Owns,
        }
    }

    /// A label selector that all its pods match. `None` if it can have no pod.
    pub(super) fn selector(self, spec: &Value) -> Option<String> {
        let given = &spec["selector"];
        let labels = serde_json::from_value(given.clone()).ok();
        let selector = match labels {
            // What a custom resource means by that field is not known.
            _ if matches!(self, Self::OwnsSomehow | Self::Itself) => LabelSelector::default(),
            Some(labels) => LabelSelector { match_labels: Some(labels), match_expressions: None },
            None => serde_json::from_value(given.clone()).unwrap_or_default(),
        };
        let selector = Selector::try_from(selector).unwrap_or_default().to_string();
        (self != Self::Selects || !selector.is_empty()).then_some(selector)
    }
}

/// The objects that may stand between a workload and its pods, with their own owners.
#[derive(Default)]
pub(super) struct Owners(HashMap<String, Vec<OwnerReference>>);

pub(super) fn owners_of(object: &ObjectMeta) -> &[OwnerReference] {
    object.owner_references.as_deref().unwrap_or_default()
}

/// By name and not by UID, so that the pods of a workload that was made again count until they end.
fn refers_to(owner: &OwnerReference, key: &ObjectKey) -> bool {
    key.is(split_api_version(&owner.api_version).0, &owner.kind) && owner.name == key.name
}

impl Owners {
    pub(super) fn add(&mut self, object: ObjectMeta) {
        self.0.insert(object.uid.unwrap_or_default(), object.owner_references.unwrap_or_default());
    }

    /// These owners, their owners and so on, as far as they are known. A chain ends at the workload.
    pub(super) fn above<'a>(
        &'a self,
        direct: &'a [OwnerReference],
        workload: &ObjectKey,
    ) -> Vec<&'a OwnerReference> {
        let mut all = Vec::<&OwnerReference>::new();
        let mut level = Vec::from_iter(direct);
        for _ in 0..MAX_CHAIN {
            let mut next = Vec::new();
            for owner in level {
                if all.iter().any(|seen| seen.uid == owner.uid) {
                    continue;
                }
                all.push(owner);
                if !refers_to(owner, workload) {
                    next.extend(self.0.get(&owner.uid).into_iter().flatten());
                }
            }
            level = next;
        }
        all
    }

    pub(super) fn lead_to(&self, direct: &[OwnerReference], workload: &ObjectKey) -> bool {
        self.above(direct, workload).iter().any(|owner| refers_to(owner, workload))
    }

    pub(super) fn is_pod_of(&self, pod: &ObjectMeta, workload: &ObjectKey) -> bool {
        // A ReplicaSet that is gone, or that the user may not read, is known by its name.
        let hash = pod.labels.as_ref().and_then(|labels| labels.get("pod-template-hash"));
        let is_named_for_it = |owner: &OwnerReference| {
            workload.is("apps", "Deployment")
                && owner.kind == "ReplicaSet"
                && !self.0.contains_key(&owner.uid)
                && hash.is_some_and(|hash| owner.name == format!("{}-{hash}", workload.name))
        };
        self.lead_to(owners_of(pod), workload) || owners_of(pod).iter().any(is_named_for_it)
    }

    /// The UIDs of the known objects that the workload owns, such as its ReplicaSets.
    pub(super) fn below(&self, workload: &ObjectKey) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, owners)| self.lead_to(owners, workload)).map(|(uid, _)| uid)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn key(api_version: &str, kind: &str, name: &str) -> ObjectKey {
        ObjectKey::new(api_version, kind, "shop", name)
    }

    /// Each object's UID is its name.
    fn owned(name: &str, api_version: &str, kind: &str, owner: &str) -> ObjectMeta {
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": owner, "uid": owner});
        let labels = json!({"pod-template-hash": "abc"});
        serde_json::from_value(json!({"uid": name, "labels": labels, "ownerReferences": [owner]}))
            .unwrap()
    }

    #[test]
    fn a_pod_belongs_to_its_chain_of_owners_and_to_nothing_else() {
        let mut owners = Owners::default();
        owners.add(owned("set", "apps/v1", "Deployment", "cart"));
        owners.add(owned("cart", "example.com/v1", "Shop", "main"));
        let pod = owned("pod", "apps/v1", "ReplicaSet", "set");
        assert!(owners.is_pod_of(&pod, &key("apps/v1", "Deployment", "cart")));
        assert!(owners.is_pod_of(&pod, &key("example.com/v2", "Shop", "main")));
        assert!(!owners.is_pod_of(&pod, &key("apps/v1", "Deployment", "cart-canary")));
        assert!(!owners.is_pod_of(&pod, &key("apps/v1", "StatefulSet", "cart")));
        assert!(!owners.is_pod_of(&pod, &key("other.com/v1", "Shop", "main")));
        assert!(!owners.is_pod_of(&ObjectMeta::default(), &key("apps/v1", "Deployment", "cart")));
        assert_eq!(Vec::from_iter(owners.below(&key("apps/v1", "Deployment", "cart"))), ["set"]);
    }

    #[test]
    fn a_replica_set_is_judged_by_its_name_only_if_it_cannot_be_read() {
        let cart = key("apps/v1", "Deployment", "cart");
        let pod = owned("pod", "apps/v1", "ReplicaSet", "cart-abc");
        let mut owners = Owners::default();
        assert!(owners.is_pod_of(&pod, &cart));
        assert!(!owners.is_pod_of(&owned("pod", "apps/v1", "ReplicaSet", "cart-v2-abc"), &cart));
        owners.add(owned("cart-abc", "argoproj.io/v1alpha1", "Rollout", "cart"));
        assert!(!owners.is_pod_of(&pod, &cart));
    }

    #[test]
    fn a_cycle_of_owners_ends() {
        let mut owners = Owners::default();
        owners.add(owned("a", "example.com/v1", "Ring", "b"));
        owners.add(owned("b", "example.com/v1", "Ring", "a"));
        let pod = owned("pod", "example.com/v1", "Ring", "a");
        assert_eq!(owners.above(owners_of(&pod), &key("example.com/v1", "Ring", "c")).len(), 2);
    }

    #[test]
    fn selectors_narrow_the_list_and_a_service_without_one_has_no_pods() {
        let plain = json!({"selector": {"app": "cart"}});
        let exists = json!({"key": "tier", "operator": "Exists"});
        let full =
            json!({"selector": {"matchLabels": {"app": "cart"}, "matchExpressions": [exists]}});
        assert_eq!(Relation::Selects.selector(&plain).unwrap(), "app=cart");
        assert_eq!(Relation::Owns.selector(&full).unwrap(), "app=cart,tier");
        assert_eq!(Relation::OwnsSomehow.selector(&full).unwrap(), "");
        assert_eq!(Relation::OwnsThrough("batch/v1", "Job").selector(&json!({})).unwrap(), "");
        assert_eq!(Relation::Selects.selector(&json!({})), None);
        assert_eq!(Relation::Selects.selector(&json!({"selector": {}})), None);
    }

    #[test]
    fn workloads_and_services_have_pods() {
        for (api_version, kind, expected) in [
            ("v1", "Pod", true),
            ("v1", "Service", true),
            ("v1", "ReplicationController", true),
            ("apps/v1", "DaemonSet", true),
            ("batch/v1", "CronJob", true),
            ("example.com/v1", "Shop", true),
            ("v1", "ConfigMap", false),
        ] {
            assert_eq!(has_pods(&key(api_version, kind, "x")), expected, "{kind}");
        }
    }
}
