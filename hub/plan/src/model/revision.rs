//! One version of what a template's copies are made from.

use serde_json::Value;
use towline_api::binding::BindingSpec;
use towline_api::overrides::OverrideSpec;

use super::names::hash_of;
use super::template::Template;

/// A hash of the template's content, its policy's rules and its overrides. Bindings and Works store
/// it, so the way it is computed can never change. It is empty on a Work that no binding made.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Revision(pub(super) String);

impl Revision {
    pub(crate) fn compute(template: &Template, rules: &Value, overrides: &[&OverrideSpec]) -> Self {
        Self(hash_of(&(&template.full_hash, rules, overrides)))
    }

    pub fn of(binding: &BindingSpec) -> Self {
        Self(binding.towline.revision.clone())
    }
}

impl From<Revision> for String {
    fn from(revision: Revision) -> Self {
        revision.0
    }
}
