//! What a pod spec requests, which objects it names, and whether its volumes hold data.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use towline_quantity::{Quantities, Resources};

use crate::facts::Hazard;
use crate::json::{items, remove};

/// The kinds that a [`Dependency`] can have. All are in the core group.
pub const DEPENDENCY_KINDS: [&str; 4] =
    ["ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"];
const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];
/// The volume sources that name a Secret in `secretRef`.
const DRIVERS: [&str; 7] =
    ["cephfs", "cinder", "flexVolume", "iscsi", "rbd", "scaleIO", "storageos"];
/// The volume sources that are made anew for each pod, with no volume claim.
pub(crate) const EPHEMERAL_VOLUMES: [&str; 8] =
    ["configMap", "csi", "downwardAPI", "emptyDir", "gitRepo", "image", "projected", "secret"];

/// The fields of a pod spec that say what it requests. The agent adds up a member's pods with
/// this, and the hub schedules with it, so they cannot disagree.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    /// For the pod as a whole.
    resources: Requirements,
    #[serde(deserialize_with = "quantities")]
    overhead: Quantities,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    resources: Requirements,
    restart_policy: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Requirements {
    #[serde(deserialize_with = "quantities")]
    requests: Quantities,
    #[serde(deserialize_with = "quantities")]
    limits: Quantities,
}

/// A custom resource keeps a bare number as it was written.
fn quantities<'de, D: Deserializer<'de>>(input: D) -> Result<Quantities, D::Error> {
    let text = |amount: Value| match amount {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let amounts = Map::deserialize(input)?.into_iter();
    Ok(amounts.map(|(name, amount)| (name, text(amount))).collect())
}

impl Container {
    /// A limit stands in for a missing request.
    fn requests(&self) -> Resources {
        let mut requests = self.resources.limits.clone();
        requests.extend(self.resources.requests.clone());
        Resources::parse(&requests)
    }
}

impl PodSpec {
    /// What Kubernetes' scheduler reserves for the pod.
    pub fn requests(&self) -> Resources {
        let mut total = self.of_containers();
        // The pod's own requests are never below its containers'. Its limit stands in for a request
        // that nothing makes, and always for huge pages.
        let mut own = self.resources.limits.clone();
        own.retain(|name, _| !total.has(name) || name.starts_with("hugepages-"));
        own.extend(self.resources.requests.clone());
        total.raise_to(&Resources::parse(&own));
        total.add(&Resources::parse(&self.overhead));
        total
    }

    /// The most that its containers ask for at any one time. A sidecar runs from its turn among the
    /// init containers until the pod ends.
    fn of_containers(&self) -> Resources {
        let mut running = Resources::default();
        let mut peak = Resources::default();
        for container in &self.init_containers {
            let mut at_its_turn = container.requests();
            at_its_turn.add(&running);
            peak.raise_to(&at_its_turn);
            if container.restart_policy.as_deref() == Some("Always") {
                running = at_its_turn;
            }
        }
        for container in &self.containers {
            running.add(&container.requests());
        }
        peak.raise_to(&running);
        peak
    }
}

/// An object that another object in its namespace names.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dependency {
    pub kind: &'static str,
    pub name: String,
}

impl Dependency {
    pub(crate) fn new(kind: &'static str, name: &Value) -> Option<Self> {
        let name = name.as_str().filter(|name| !name.is_empty())?;
        Some(Self { kind, name: name.into() })
    }
}

pub(crate) fn dependencies(object: &Value, pod: &Value) -> BTreeSet<Dependency> {
    let mut found = BTreeSet::new();
    let mut add = |kind, name: &Value| found.extend(Dependency::new(kind, name));
    for container in CONTAINER_LISTS.iter().flat_map(|list| items(&pod[list])) {
        for variable in items(&container["env"]) {
            add("ConfigMap", &variable["valueFrom"]["configMapKeyRef"]["name"]);
            add("Secret", &variable["valueFrom"]["secretKeyRef"]["name"]);
        }
        for source in items(&container["envFrom"]) {
            add("ConfigMap", &source["configMapRef"]["name"]);
            add("Secret", &source["secretRef"]["name"]);
        }
    }
    for volume in items(&pod["volumes"]) {
        add("ConfigMap", &volume["configMap"]["name"]);
        add("Secret", &volume["secret"]["secretName"]);
        add("Secret", &volume["azureFile"]["secretName"]);
        add("Secret", &volume["csi"]["nodePublishSecretRef"]["name"]);
        for driver in DRIVERS {
            add("Secret", &volume[driver]["secretRef"]["name"]);
        }
        for source in items(&volume["projected"]["sources"]) {
            add("ConfigMap", &source["configMap"]["name"]);
            add("Secret", &source["secret"]["name"]);
        }
        // The member makes the claims of a claim template itself.
        let claim = &volume["persistentVolumeClaim"]["claimName"];
        let mut templates = items(&object["spec"]["volumeClaimTemplates"]);
        if !templates.any(|template| template["metadata"]["name"] == *claim) {
            add("PersistentVolumeClaim", claim);
        }
    }
    for secret in items(&pod["imagePullSecrets"]) {
        add("Secret", &secret["name"]);
    }
    if pod["serviceAccountName"] != "default" {
        add("ServiceAccount", &pod["serviceAccountName"]);
    }
    found
}

/// Only the kubelet reads an image pull Secret, and anew for each pull.
pub(crate) fn configs(pod: &Value) -> BTreeSet<Dependency> {
    let mut pod = pod.clone();
    remove(&mut pod, "", &["imagePullSecrets"]);
    let mut found = dependencies(&Value::Null, &pod);
    found.retain(|named| matches!(named.kind, "ConfigMap" | "Secret"));
    found
}

/// Whether its volumes keep data that a copy elsewhere would not have. `harmless` lists the volume
/// sources that do not.
pub(crate) fn volume_hazard(object: &Value, pod: &Value, harmless: &[&str]) -> Option<Hazard> {
    let has_claim_template = object["spec"]["volumeClaimTemplates"].get(0).is_some();
    let volumes = || items(&pod["volumes"]);
    if has_claim_template || volumes().any(|volume| volume["persistentVolumeClaim"].is_object()) {
        return Some(Hazard::UsesVolumeClaim);
    }
    let mut fields = volumes().filter_map(Value::as_object).flat_map(|volume| volume.keys());
    let may_last = fields.any(|field| field != "name" && !harmless.contains(&field.as_str()));
    may_last.then_some(Hazard::MayHoldData)
}
