//! The bindings, by name and by template.

use std::sync::Arc;

use towline_api::binding::Binding;
use towline_api::object::{NamespacedName, ObjectKey};

use super::collections::{ByName, Change, ReverseIndex};
use crate::model::binding_name;

#[derive(Debug, Clone, Default)]
pub struct Bindings {
    by_name: ByName<Binding>,
    by_template: ReverseIndex,
}

impl Bindings {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Binding>> {
        self.by_name.iter()
    }

    pub(super) fn in_namespace<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Arc<Binding>> + use<'a> {
        self.by_name.in_namespace(namespace)
    }

    /// The template's binding. Of several, the first by name counts.
    pub fn of(&self, key: &ObjectKey) -> Option<&Arc<Binding>> {
        self.by_name.get(self.by_template.all(key).next()?)
    }

    /// The templates that have a binding, in no order.
    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.by_template.keys()
    }

    /// A name for the template's new binding, which no other template's has.
    pub fn free_name(&self, key: &ObjectKey) -> NamespacedName {
        let named =
            |name: &str| NamespacedName { namespace: key.namespace.clone(), name: name.into() };
        let is_taken =
            |name: &str| self.by_name.get(&named(name)).is_some_and(|other| other.key() != *key);
        named(&binding_name(key, is_taken))
    }

    pub(super) fn replace(
        &mut self,
        name: NamespacedName,
        new: Option<Arc<Binding>>,
    ) -> Change<Binding> {
        let change = self.by_name.replace(name, new);
        if change.touches(|binding| &binding.spec.resource) {
            self.by_template.refile(&change, |binding| vec![binding.key()]);
        }
        change
    }
}
