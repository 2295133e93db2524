//! The metadata, spec and status that every kind has, and ways to refer to other objects.

use std::fmt;

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::HasCommon;

/// An object of one of the hub's kinds. A kind and its cluster-scoped variant share one type.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Object<Spec, Status> {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

impl<Spec, Status> Object<Spec, Status> {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn reference(&self) -> NamespacedName {
        NamespacedName { namespace: self.namespace().into(), name: self.name().into() }
    }
}

impl<Spec, Status: HasCommon> Object<Spec, Status> {
    /// Whether its status is for its spec as it is now.
    pub fn is_observed(&self) -> bool {
        self.status.common().observed_generation == self.generation()
    }
}

/// A reference to an object whose kind is known.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct NamespacedName {
    /// Absent for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}

/// An object in the same namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct LocalReference {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    pub kind: String,
    pub name: String,
}

impl LocalReference {
    pub fn to(key: &ObjectKey) -> Self {
        Self { group: key.group.clone(), kind: key.kind.clone(), name: key.name.clone() }
    }

    pub fn key(&self, namespace: &str) -> ObjectKey {
        let Self { group, kind, name } = self.clone();
        ObjectKey { group, kind, namespace: namespace.into(), name }
    }
}

/// An object of any kind.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceIdentifier {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    pub version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl ResourceIdentifier {
    pub fn new(key: ObjectKey, version: &str) -> Self {
        let ObjectKey { group, kind, namespace, name } = key;
        Self { group, version: version.into(), kind, namespace, name }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.api_version(), &self.kind, &self.namespace, &self.name)
    }
}

/// An object's identity. The API version is no part of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let group = split_api_version(api_version).0.into();
        Self { group, kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new("v1", "Namespace", "", name)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    /// Every cluster makes one of these in each namespace.
    pub fn is_default_account(&self) -> bool {
        self.is("", "ServiceAccount") && self.name == "default"
    }

    /// Whether it is in one of Kubernetes' own namespaces, such as `kube-system`.
    pub fn is_in_kube_namespace(&self) -> bool {
        is_kube_namespace(&self.namespace)
    }

    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    /// The namespace that it is in, or that it is. Empty for any other cluster-scoped object.
    pub fn home(&self) -> &str {
        if self.is_namespace() { &self.name } else { &self.namespace }
    }

    pub fn is_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

/// Kubernetes keeps the prefix `kube-` for its own namespaces.
pub fn is_kube_namespace(name: &str) -> bool {
    name.starts_with("kube-")
}

/// Splits `apps/v1` into group and version. The core group is empty.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}
