//! What a CRD, and annotations on it or on a template, say of a custom resource.

use serde::Deserialize;
use serde_json::Value;
use towline_api::keys::{HEALTH, ORDER, SUPPORTING};

/// What annotations say of a custom resource, whether on it or on its CRD.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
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
    versions: Vec<Version>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
struct Names {
    kind: String,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct Version {
    name: String,
    #[serde(default)]
    subresources: Value,
}

impl Definition {
    pub fn group_and_kind(&self) -> (&str, &str) {
        (&self.spec.group, &self.spec.names.kind)
    }

    pub(crate) fn has_status(&self, version: &str) -> bool {
        let has = |served: &Version| !served.subresources["status"].is_null();
        self.spec.versions.iter().any(|served| served.name == version && has(served))
    }
}
