//! A template's kind: whether the hub can read it, and what its interpreter says.

use std::collections::BTreeSet;

use serde_json::Value;
use towline_api::manifest::Manifest;
use towline_api::object::{LocalReference, ObjectKey, split_api_version};
use towline_kinds::{Dependency, Facts, Interpreter, Needed, Which};

/// How much is known of a kind's templates.
#[derive(Debug, Clone, PartialEq)]
pub enum WatchState {
    /// Not listed yet, or briefly out of touch. Its templates are left alone.
    Loading,
    /// Every template is in the index.
    Watched { namespaced: bool },
    /// The API server does not serve it. These kinds of a similar name it does, as `apiVersion` and
    /// `kind`.
    NotServed(Vec<(String, String)>),
    /// The API server refuses to list it, for this reason.
    Unreadable(String),
    /// A user has read some of its templates, or none. One that is not in the index may still exist.
    PartlyRead,
}

pub fn interpreter(key: &ObjectKey) -> &'static dyn Interpreter {
    towline_kinds::interpreter(&key.group, &key.kind)
}

pub fn facts(key: &ObjectKey) -> Facts {
    interpreter(key).facts()
}

pub fn replicas_in(manifest: &Manifest) -> Option<i32> {
    interpreter(manifest.key()).replicas(&manifest.to_value())
}

/// The objects in its namespace that this one names.
pub(crate) fn dependencies_in(key: &ObjectKey, object: &Value) -> BTreeSet<LocalReference> {
    let reference = |dependency: Dependency| LocalReference {
        group: String::new(),
        kind: dependency.kind.into(),
        name: dependency.name,
    };
    interpreter(key).dependencies(object).into_iter().map(reference).collect()
}

/// Those of a script's dependencies that have a name.
pub(crate) fn named_dependencies(needed: &[Needed]) -> BTreeSet<LocalReference> {
    let named = needed.iter().filter_map(|Needed { api_version, kind, which }| {
        let Which::Name(name) = which else { return None };
        let group = split_api_version(api_version).0.into();
        Some(LocalReference { group, kind: kind.clone(), name: name.clone() })
    });
    named.collect()
}
