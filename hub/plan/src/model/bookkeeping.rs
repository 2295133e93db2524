//! Telling the objects that a tool keeps on the hub for itself from those that a user put there.

use serde_json::Value;
use towline_api::keys::HUB_MANAGER;
use towline_api::object::ObjectKey;
use towline_kinds::json::items;

/// The field managers of a cluster's own control plane.
const CONTROL_PLANE: [&str; 4] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubeadm"];

/// Why an object is taken to be no part of an application.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bookkeeping {
    HelmRelease,
    /// A `default` account that holds nothing.
    UneditedAccount,
    /// Towline's own admission policies, and the hub's rights.
    Towlines,
    /// Only the hub's control plane has written it.
    ControlPlanes,
    /// A controller on the hub owns it.
    Owned,
}

impl Bookkeeping {
    /// `metadata` is as it is stored, and `content` is the pruned object.
    pub(super) fn of(
        key: &ObjectKey,
        metadata: &Value,
        managed_fields: &Value,
        content: &Value,
    ) -> Option<Self> {
        let mut owners = items(&metadata["ownerReferences"]);
        if is_helm_release(key, content) {
            Some(Self::HelmRelease)
        } else if key.is_default_account() && is_empty(content) {
            Some(Self::UneditedAccount)
        } else if is_towlines(key) {
            Some(Self::Towlines)
        } else if is_control_planes(key, managed_fields) {
            Some(Self::ControlPlanes)
        } else {
            owners.any(|owner| owner["controller"] == true).then_some(Self::Owned)
        }
    }

    /// Whether only a selector with the object's name takes it. The rest is skipped by `"*"` alone.
    pub fn must_be_named(self) -> bool {
        matches!(self, Self::HelmRelease | Self::UneditedAccount | Self::Towlines)
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::HelmRelease => "it is Helm's record of a release",
            Self::UneditedAccount => "it is a default account that nobody edited",
            Self::Towlines => "it is part of Towline's own installation",
            Self::ControlPlanes => "the hub's control plane made it",
            Self::Owned => "a controller on the hub owns it",
        }
    }
}

/// Helm keeps a release in a Secret or, with its other driver, in a ConfigMap.
fn is_helm_release(key: &ObjectKey, content: &Value) -> bool {
    let is_secret = key.is("", "Secret");
    let is_marked = key.name.starts_with("sh.helm.release.")
        && content["metadata"]["labels"]["owner"] == "helm";
    is_secret && content["type"] == "helm.sh/release.v1"
        || (is_secret || key.is("", "ConfigMap")) && is_marked
}

fn is_towlines(key: &ObjectKey) -> bool {
    match key.group.as_str() {
        "admissionregistration.k8s.io" => key.name.starts_with("towline-"),
        "rbac.authorization.k8s.io" => key.namespace.is_empty() && key.name == "towline-hub",
        _ => false,
    }
}

fn is_control_planes(key: &ObjectKey, managed_fields: &Value) -> bool {
    let writers: Vec<_> = items(managed_fields)
        .filter(|entry| entry["manager"] != HUB_MANAGER && entry["subresource"] != "status")
        .map(|entry| entry["manager"].as_str().unwrap_or_default())
        .collect();
    let has_no_other_writer =
        !writers.is_empty() && writers.iter().all(|writer| CONTROL_PLANE.contains(writer));
    has_no_other_writer || key.is_namespace() && key.name == "default"
}

/// Whether it has nothing but its identity.
fn is_empty(content: &Value) -> bool {
    let has_only = |object: &Value, fields: &[&str]| {
        object.as_object().into_iter().flatten().all(|(name, _)| fields.contains(&name.as_str()))
    };
    has_only(content, &["apiVersion", "kind", "metadata"])
        && has_only(&content["metadata"], &["name", "namespace"])
}
