//! The workloads whose scripts have the hub look for dependencies.

use std::collections::{BTreeSet, HashMap};

use towline_api::binding::Binding;
use towline_api::interpretation::DependencyLookup;
use towline_api::object::ObjectKey;

use super::collections::Change;

/// By namespace, the workloads whose binding has dependency lookups.
#[derive(Debug, Clone, Default)]
pub(super) struct Seekers(pub(super) HashMap<String, BTreeSet<ObjectKey>>);

impl Seekers {
    pub(super) fn note(&mut self, change: &Change<Binding>) {
        if let Some(old) = &change.old
            && let Some(keys) = self.0.get_mut(old.namespace())
        {
            keys.remove(&old.key());
            if keys.is_empty() {
                self.0.remove(old.namespace());
            }
        }
        if let Some(new) = change.new.as_ref().filter(|new| !lookups(new).is_empty()) {
            self.0.entry(new.namespace().into()).or_default().insert(new.key());
        }
    }
}

pub(super) fn lookups(binding: &Binding) -> &[DependencyLookup] {
    &binding.spec.towline.dependency_lookups
}
