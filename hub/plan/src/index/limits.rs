//! PlacementLimits, and the namespaces that they select.

use std::collections::BTreeSet;
use std::sync::Arc;

use towline_api::limit::PlacementLimit;
use towline_api::object::{NamespacedName, ObjectKey};

use super::affected::{Affected, Sweep, Task};
use super::collections::ByName;
use super::{Coverage, Index};
use crate::model::Template;
use crate::select::limits::selects_namespace;

impl Index {
    pub fn set_limit(&mut self, limit: Arc<PlacementLimit>) -> Affected {
        self.replace_limit(limit.reference(), Some(limit))
    }

    pub fn remove_limit(&mut self, limit: &PlacementLimit) -> Affected {
        self.replace_limit(limit.reference(), None)
    }

    pub fn limits(&self) -> &ByName<PlacementLimit> {
        &self.limits
    }

    /// The limits that select a namespace, in order of name.
    pub fn limits_on(&self, namespace: &str) -> Vec<Arc<PlacementLimit>> {
        let labels = self.templates.namespace(namespace).map(|found| &found.labels);
        // The hub may see a namespace's contents before the Namespace. A user may never see it.
        let is_known = labels.is_some() || self.coverage == Coverage::Whole;
        let selects = |limit: &&Arc<PlacementLimit>| {
            selects_namespace(&limit.spec, namespace, labels)
                && (is_known || limit.spec.namespaces.iter().any(|name| name == namespace))
        };
        self.limits.iter().filter(selects).cloned().collect()
    }

    /// The namespaces that a limit selects.
    pub fn limited_by<'a>(&'a self, limit: &'a PlacementLimit) -> impl Iterator<Item = &'a str> {
        let namespaces = self.templates.versions_of_kind("", "Namespace");
        let selected = namespaces.flat_map(|(_, entry)| entry.iter()).filter(|namespace| {
            selects_namespace(&limit.spec, &namespace.key().name, Some(&namespace.labels))
        });
        selected.map(|namespace| namespace.key().name.as_str())
    }

    /// The templates whose bindings say that they have a copy outside the limit.
    pub fn outside_of(&self, limit: &PlacementLimit) -> BTreeSet<ObjectKey> {
        let bindings = self.limited_by(limit).flat_map(|name| self.bindings.in_namespace(name));
        let outside = bindings.filter(|binding| {
            binding.status.outside_limits.iter().any(|name| name == limit.name())
        });
        outside.map(|binding| binding.key()).collect()
    }

    fn replace_limit(
        &mut self,
        name: NamespacedName,
        new: Option<Arc<PlacementLimit>>,
    ) -> Affected {
        let change = self.limits.replace(name.clone(), new);
        let mut affected = Affected::from(Task::LimitStatus(name));
        if change.touches(|limit| &limit.spec) {
            affected.tasks.push(Task::Sweep(Sweep::Policies(String::new())));
        }
        affected
    }

    /// A Namespace came, went or changed.
    pub(super) fn add_limited_namespace(
        &self,
        old: Option<&Template>,
        new: Option<&Template>,
        affected: &mut Affected,
    ) {
        let Some(name) = new.or(old).map(|namespace| &namespace.key().name) else { return };
        for limit in self.limits.iter() {
            let [before, after] = [old, new].map(|namespace| {
                selects_namespace(&limit.spec, name, namespace.map(|found| &found.labels))
            });
            if before != after {
                affected.tasks.push(Task::Sweep(Sweep::Policies(name.clone())));
            }
            if before != after || after && old.is_some() != new.is_some() {
                affected.tasks.push(Task::LimitStatus(limit.reference()));
            }
        }
    }
}
