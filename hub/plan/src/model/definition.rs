//! What a CRD, and annotations on it or on a template, say of a custom resource.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use towline_api::keys::{HEALTH, ORDER, SUPPORTING};
use towline_api::object::ObjectKey;

/// What annotations say of a custom resource, whether on it or on its CRD.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Declared {
    pub supporting: bool,
    /// It is healthy without a status.
    pub exists_is_enough: bool,
    /// It takes no part in the order of arrival and removal. This is read on templates of any kind.
    pub is_unordered: bool,
}

impl Declared {
    pub fn by<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Self {
        Self {
            supporting: annotation(SUPPORTING) == Some("true"),
            exists_is_enough: annotation(HEALTH) == Some("exists"),
            is_unordered: annotation(ORDER) == Some("none"),
        }
    }
}

/// What a CRD says of its kind.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Definition {
    pub declared: Declared,
    pub spec: DefinitionSpec,
}

/// The parts of a CRD's spec that matter here.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct DefinitionSpec {
    group: String,
    names: Names,
    #[serde(default)]
    scope: String,
    versions: Vec<Version>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
struct Names {
    kind: String,
    #[serde(default)]
    plural: String,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct Version {
    name: String,
    #[serde(default)]
    served: bool,
    #[serde(default)]
    storage: bool,
    #[serde(default)]
    subresources: Value,
}

impl Definition {
    /// `None` unless the object is a CRD.
    pub fn of(crd: &Value) -> Option<Self> {
        let declared = Declared::by(|name| crd["metadata"]["annotations"][name].as_str());
        Some(Self { declared, spec: DefinitionSpec::deserialize(&crd["spec"]).ok()? })
    }

    pub fn group_and_kind(&self) -> (&str, &str) {
        (&self.spec.group, &self.spec.names.kind)
    }

    pub(crate) fn key(&self) -> ObjectKey {
        let name = format!("{}.{}", self.spec.names.plural, self.spec.group);
        ObjectKey::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &name)
    }

    pub(crate) fn is_namespaced(&self) -> bool {
        self.spec.scope != "Cluster"
    }

    /// The version in which `"*"` reads the kind. Only the storage version needs no conversion.
    pub fn wildcard_version(&self) -> Option<&str> {
        let served = self.spec.versions.iter().filter(|version| version.served);
        let best = served.max_by_key(|version| (version.storage, version_priority(&version.name)));
        best.map(|version| version.name.as_str())
    }

    fn version(&self, name: &str) -> Option<&Version> {
        self.spec.versions.iter().find(|version| version.name == name)
    }

    pub(crate) fn serves(&self, version: &str) -> bool {
        self.version(version).is_some_and(|version| version.served)
    }

    /// The JSON pointer to the count that its scale subresource sets.
    pub fn scale_path(&self, version: &str) -> Option<String> {
        let path = self.version(version)?.subresources["scale"]["specReplicasPath"].as_str()?;
        Some(path.replace('~', "~0").replace('/', "~1").replace('.', "/"))
    }

    pub fn has_status(&self, version: &str) -> bool {
        self.version(version).is_some_and(|version| !version.subresources["status"].is_null())
    }
}

/// Orders versions as Kubernetes does when it prefers one: v2, v1, v2beta1, v1beta2, v1alpha1, others.
pub(crate) fn version_priority(version: &str) -> Option<(u8, u32, u32)> {
    let numbers = version.strip_prefix('v')?;
    for (stability, word) in [(0, "alpha"), (1, "beta")] {
        if let Some((major, minor)) = numbers.split_once(word) {
            return Some((stability, major.parse().ok()?, minor.parse().ok()?));
        }
    }
    Some((2, numbers.parse().ok()?, 0))
}
