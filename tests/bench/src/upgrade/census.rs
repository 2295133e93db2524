//! What an upgrade must leave alone: the members' objects, and the hub's decisions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::fill::NAMESPACES;
use crate::objects::*;
use crate::rig::Rig;

/// What the applications consist of, on the hub and on the members.
pub(super) const APPLICATION_KINDS: [&str; 17] = [
    "/api/v1/namespaces",
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
    "/api/v1/persistentvolumes",
    CLAIMS,
    CONFIG_MAPS,
    "/api/v1/secrets",
    "/api/v1/serviceaccounts",
    SERVICES,
    DEPLOYMENTS,
    STATEFUL_SETS,
    "/apis/apps/v1/daemonsets",
    "/apis/batch/v1/cronjobs",
    "/apis/batch/v1/jobs",
    DATABASES,
    "/apis/apps/v1/replicasets",
    "/apis/apps/v1/controllerrevisions",
    "/api/v1/pods",
];

/// They name a copy's policy. They are all that an upgrade may add to a member's object.
pub(super) const POLICY_ANNOTATIONS: [&str; 3] = [
    "propagationpolicy.karmada.io/namespace",
    "propagationpolicy.karmada.io/name",
    "clusterpropagationpolicy.karmada.io/name",
];

/// The namespace that an object is in, or is.
pub(super) fn namespace_of(object: &Value) -> &str {
    match text(&object["kind"]) {
        "Namespace" => name_of(object),
        _ => text(&object["metadata"]["namespace"]),
    }
}

/// Leaves out what Kubernetes makes in every namespace.
pub(super) fn is_of_an_application(object: &Value) -> bool {
    match text(&object["kind"]) {
        "CustomResourceDefinition" => object["spec"]["group"] == "example.com",
        "PersistentVolume" => true,
        _ => {
            NAMESPACES.contains(&namespace_of(object))
                && !["default", "kube-root-ca.crt"].contains(&name_of(object))
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    /// A member, or `hub`.
    pub(super) cluster: String,
    pub(super) namespace: String,
    pub(super) kind: String,
    pub(super) name: String,
}

/// How much of an object has to stay as it was.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    Everything,
    /// Its UID. It may lose an owner, for example.
    Identity,
    Nothing,
}

#[derive(Default)]
pub(super) struct Census(BTreeMap<Place, Value>);

impl Census {
    pub(super) async fn take(rig: &Rig) -> anyhow::Result<Self> {
        let mut census = Self::default();
        for (index, member) in rig.members.iter().enumerate() {
            for collection in APPLICATION_KINDS {
                for object in member.list(collection).await? {
                    if is_of_an_application(&object) {
                        census.add_copy(&format!("member{}", index + 1), object);
                    }
                }
            }
        }
        let works = rig.hub.list(WORKS).await?;
        for binding in rig.hub.list(BINDINGS).await? {
            let (spec, extras) = (&binding["spec"], &binding["spec"]["towline"]);
            // An upgrade seals the hashes on a Secret's binding, so those on its Works must stay.
            let hashed = match text(&spec["resource"]["kind"]) {
                "Secret" => works_of(&binding, &works).collect(),
                _ => vec![&binding],
            };
            let hashes: Vec<_> = hashed.into_iter().map(hashes_of).collect();
            let decided = json!({
                "metadata": {"uid": binding["metadata"]["uid"]},
                "clusters": spec["clusters"],
                "policy": extras["policy"],
                "hashes": hashes,
            });
            census.0.insert(place("hub", &binding), decided);
        }
        Ok(census)
    }

    /// The generation stays in, and shows an edit that was undone again.
    fn add_copy(&mut self, member: &str, mut object: Value) {
        object["status"].take();
        object["metadata"]["resourceVersion"].take();
        object["metadata"]["managedFields"].take();
        if let Some(Value::Object(annotations)) = object["metadata"].get_mut("annotations") {
            annotations.retain(|key, _| !POLICY_ANNOTATIONS.contains(&key.as_str()));
        }
        self.0.insert(place(member, &object), object);
    }

    pub(super) fn count(&self, wanted: impl Fn(&Place) -> bool) -> usize {
        self.0.keys().filter(|place| wanted(place)).count()
    }

    /// One line for each object that was deleted, made again, changed or added.
    pub(super) fn changes(&self, later: &Self, keep: impl Fn(&Place) -> Keep) -> Vec<String> {
        let places: BTreeSet<_> = self.0.keys().chain(later.0.keys()).collect();
        let describe = |place: &Place| {
            let change = match (self.0.get(place), later.0.get(place), keep(place)) {
                (_, _, Keep::Nothing) | (None, _, Keep::Identity) => return None,
                (None, ..) => "is new".into(),
                (_, None, _) => "was deleted".into(),
                (Some(old), Some(new), keep) => difference(old, new, keep)?,
            };
            let Place { cluster, namespace, kind, name } = place;
            Some(format!("{kind} {namespace}/{name} on {cluster} {change}"))
        };
        places.into_iter().filter_map(describe).collect()
    }
}

/// Of a binding or a Work.
pub(super) fn hashes_of(object: &Value) -> [&str; 2] {
    ["contentHash", "revision"].map(|name| text(&object["spec"]["towline"][name]))
}

pub(super) fn works_of<'a>(
    binding: &'a Value,
    works: &'a [Value],
) -> impl Iterator<Item = &'a Value> {
    works.iter().filter(|work| {
        let named =
            |part| &work["metadata"]["annotations"][format!("resourcebinding.karmada.io/{part}")];
        ["namespace", "name"].into_iter().all(|part| *named(part) == binding["metadata"][part])
    })
}

fn place(cluster: &str, object: &Value) -> Place {
    Place {
        cluster: cluster.into(),
        namespace: namespace_of(object).into(),
        kind: text(&object["kind"]).into(),
        name: name_of(object).into(),
    }
}

fn difference(old: &Value, new: &Value, keep: Keep) -> Option<String> {
    if old["metadata"]["uid"] != new["metadata"]["uid"] {
        Some("was deleted and made again".into())
    } else if new["metadata"]["deletionTimestamp"].is_string() {
        Some("is being deleted".into())
    } else if keep == Keep::Everything && old != new {
        Some(format!("has changed: {}", json_patch::diff(old, new)))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_change_but_one_of_status_is_found() {
        let census = |patch: Option<Value>| {
            let (mut census, mut object) = (Census::default(), claim("shop", "data"));
            if let Some(patch) = patch {
                json_patch::merge(&mut object, &patch);
                census.add_copy("member1", object);
            }
            census
        };
        for (patch, of_everything, of_identity) in [
            (Some(json!({"status": {"phase": "Bound"}})), 0, 0),
            (Some(json!({"spec": {"volumeName": "other"}})), 1, 0),
            (Some(json!({"metadata": {"generation": 3}})), 1, 0),
            (Some(json!({"metadata": {"uid": "other"}})), 1, 1),
            (Some(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})), 1, 1),
            (Some(json!({"metadata": {"name": "other"}})), 2, 1),
            (None, 1, 1),
        ] {
            let (before, after) = (census(Some(json!({}))), census(patch.clone()));
            let found = [Keep::Everything, Keep::Identity, Keep::Nothing]
                .map(|keep| before.changes(&after, |_| keep).len());
            assert_eq!(found, [of_everything, of_identity, 0], "{patch:?}");
        }
    }
}
