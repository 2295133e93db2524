//! Recording what a release has stored, and putting that back into another sandbox.
//!
//! A recording is a folder with a file for each cluster, of one object to a line, and the unused join
//! token. It is loaded straight into etcd, so UIDs, generations and statuses are as they were.

use std::fs;
use std::path::Path;

use anyhow::Context;
use serde_json::Value;

use super::census::{APPLICATION_KINDS, is_of_an_application, namespace_of};
use super::expiry::extend_credentials;
use crate::etcd::Etcd;
use crate::objects::*;
use crate::rig::Rig;

const SYSTEM: &str = "towline-system";
const CLUSTER_NAMES: [&str; 4] = ["hub", "member1", "member2", "member3"];
const TOWLINE_KINDS: [&str; 9] = [
    CLUSTERS,
    "/apis/towline.dev/v1alpha1/clusterrequests",
    POLICIES,
    "/apis/policy.karmada.io/v1alpha1/clusterpropagationpolicies",
    "/apis/policy.karmada.io/v1alpha1/overridepolicies",
    "/apis/policy.karmada.io/v1alpha1/clusteroverridepolicies",
    BINDINGS,
    "/apis/work.karmada.io/v1alpha2/clusterresourcebindings",
    WORKS,
];

pub struct Recording {
    /// The hub's objects, and then each member's.
    clusters: Vec<Vec<Value>>,
    pub(super) token: String,
}

fn is_towlines(object: &Value) -> bool {
    let api_version = text(&object["apiVersion"]);
    match text(&object["kind"]) {
        "Secret" | "ConfigMap" => {
            namespace_of(object) == SYSTEM && name_of(object) != "kube-root-ca.crt"
        }
        // Its UID is how a member is known.
        "Namespace" => name_of(object) == "kube-system",
        _ => api_version.contains(".karmada.io/") || api_version.starts_with("towline.dev/"),
    }
}

/// Where an API server keeps an object, under its own prefix.
fn etcd_key(object: &Value) -> String {
    let path = path_of(object);
    let resource = path.rsplit('/').next().unwrap_or_default();
    let folder = match text(&object["apiVersion"]).split_once('/') {
        Some((group, _)) if group.contains('.') => format!("{group}/{resource}"),
        _ if resource == "services" => "services/specs".into(),
        _ => resource.into(),
    };
    match text(&object["metadata"]["namespace"]) {
        "" => format!("{folder}/{}", name_of(object)),
        namespace => format!("{folder}/{namespace}/{}", name_of(object)),
    }
}

impl Recording {
    pub(super) async fn take(rig: &Rig, token: &str) -> anyhow::Result<Self> {
        let mut clusters = Vec::new();
        for server in [&rig.hub].into_iter().chain(&rig.members) {
            let mut objects = Vec::new();
            for collection in APPLICATION_KINDS.into_iter().chain(TOWLINE_KINDS) {
                objects.extend(server.list(collection).await?);
            }
            objects.retain(|object| is_towlines(object) || is_of_an_application(object));
            for metadata in
                objects.iter_mut().filter_map(|object| object["metadata"].as_object_mut())
            {
                metadata.remove("resourceVersion");
            }
            clusters.push(objects);
        }
        Ok(Self { clusters, token: token.into() })
    }

    pub(super) fn write(&self, folder: &Path) -> anyhow::Result<()> {
        fs::create_dir_all(folder)?;
        for (name, objects) in CLUSTER_NAMES.iter().zip(&self.clusters) {
            let lines: String = objects.iter().map(|object| format!("{object}\n")).collect();
            fs::write(folder.join(format!("{name}.jsonl")), lines)?;
        }
        Ok(fs::write(folder.join("token"), format!("{}\n", self.token))?)
    }

    pub fn read(folder: &Path) -> anyhow::Result<Self> {
        let read = |file: &str| {
            fs::read_to_string(folder.join(file))
                .with_context(|| format!("reading {file} in {}", folder.display()))
        };
        let mut clusters = Vec::new();
        for name in CLUSTER_NAMES {
            let lines = read(&format!("{name}.jsonl"))?;
            clusters.push(lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?);
        }
        Ok(Self { clusters, token: read("token")?.trim().into() })
    }

    pub fn hub(&self) -> &[Value] {
        &self.clusters[0]
    }

    /// Replaces what Towline has stored in this sandbox. No hub, agent or controller may be running.
    pub(super) async fn load(&mut self, rig: &Rig) -> anyhow::Result<()> {
        extend_credentials(&mut self.clusters)?;
        for (name, objects) in CLUSTER_NAMES.into_iter().zip(&self.clusters) {
            let etcd = Etcd::of(rig, if name == "hub" { "hub-etcd" } else { "members-etcd" })?;
            etcd.clear(&format!("/{name}/secrets/{SYSTEM}")).await?;
            etcd.clear(&format!("/{name}/towline.dev")).await?;
            for object in objects {
                etcd.put(&format!("/{name}/{}", etcd_key(object)), &object.to_string()).await?;
            }
        }
        Ok(())
    }

    /// Names each object that lacks something of this recording in `other`, which may add to it.
    pub(super) fn lost_in(&self, other: &Self) -> Vec<String> {
        let mut lost = Vec::new();
        for (name, (ours, theirs)) in
            CLUSTER_NAMES.iter().zip(self.clusters.iter().zip(&other.clusters))
        {
            for object in ours {
                let uid = &object["metadata"]["uid"];
                let twin = theirs.iter().find(|twin| twin["metadata"]["uid"] == *uid);
                if let Some(path) = first_loss(object, twin.unwrap_or(&Value::Null)) {
                    lost.push(format!("{name}: {}: {path}", etcd_key(object)));
                }
            }
        }
        lost
    }
}

/// The path of the first value of `old` that `new` lacks or has otherwise.
pub fn first_loss(old: &Value, new: &Value) -> Option<String> {
    let within = |step: &dyn std::fmt::Display, old, new| {
        first_loss(old, new).map(|rest| format!("/{step}{rest}"))
    };
    match old {
        Value::Object(fields) if new.is_object() => {
            fields.iter().find_map(|(name, value)| within(name, value, &new[name]))
        }
        Value::Array(list) if list.len() == items(new).len() => {
            list.iter().enumerate().find_map(|(index, value)| within(&index, value, &new[index]))
        }
        _ => (old != new).then(String::new),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_addition_is_no_loss_but_a_missing_or_changed_value_is() {
        let old = json!({"spec": {"clusters": [{"name": "a"}]}});
        for (clusters, loss) in [
            (json!([{"name": "a", "replicas": 1}]), None),
            (json!([{"name": "b"}]), Some("/spec/clusters/0/name")),
            (json!([{}]), Some("/spec/clusters/0/name")),
            (json!([]), Some("/spec/clusters")),
        ] {
            let new = json!({"spec": {"clusters": clusters}});
            assert_eq!(first_loss(&old, &new).as_deref(), loss);
        }
    }
}
