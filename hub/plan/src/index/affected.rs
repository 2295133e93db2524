//! What a change to the index calls for. The index only says so; its owner queues the work.

use std::sync::Arc;

use towline_api::object::{NamespacedName, ObjectKey};

use super::templates::TemplateKind;
use crate::model::ClusterCopy;

/// Something to decide again.
#[derive(Debug, Clone, PartialEq)]
pub enum Task {
    /// Both `Placement` and `BindingStatus`.
    Template(ObjectKey),
    Placement(ObjectKey),
    BindingStatus(ObjectKey),
    WorkStatus(Arc<ClusterCopy>),
    PolicyStatus(NamespacedName),
    OverrideStatus(NamespacedName),
    LimitStatus(NamespacedName),
    RuleStatus(NamespacedName),
    ClusterStatus(String),
    /// Those of this policy.
    Releases(NamespacedName),
    UnusedManifests,
    Rebalancer(NamespacedName),
    /// What all ClusterTaintPolicies make of all Clusters.
    Taints,
    Sweep(Sweep),
}

/// A reason to plan every placed template again. It is one task, so that many causes share one pass.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Sweep {
    Clusters,
    /// The policies of one namespace, or if that is empty, the cluster-wide ones.
    Policies(String),
}

#[derive(Debug, Clone, PartialEq)]
pub enum WatchChange {
    Start(TemplateKind),
    Stop(TemplateKind),
}

/// The result of a change to the index. A task may be listed more than once.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Affected {
    pub tasks: Vec<Task>,
    /// Tasks that one cause brings up in large numbers. They must not hold up a single edit.
    pub bulk_tasks: Vec<Task>,
    /// Every task there is, as `Index::all_tasks` lists them, is due as well.
    pub everything: bool,
    /// The API server is to be asked which kinds it serves, for `Index::set_served_kinds`.
    pub discover: bool,
    /// To be carried out in this order.
    pub watches: Vec<WatchChange>,
}

impl From<Task> for Affected {
    fn from(task: Task) -> Self {
        Self { tasks: vec![task], ..Self::default() }
    }
}

impl Affected {
    pub fn merge(&mut self, other: Self) {
        self.tasks.extend(other.tasks);
        self.bulk_tasks.extend(other.bulk_tasks);
        self.everything |= other.everything;
        self.discover |= other.discover;
        self.watches.extend(other.watches);
    }

    pub(super) fn add_templates<'a>(&mut self, keys: impl IntoIterator<Item = &'a ObjectKey>) {
        self.tasks.extend(keys.into_iter().cloned().map(Task::Template));
    }

    pub(super) fn add_templates_in_bulk<'a>(
        &mut self,
        keys: impl IntoIterator<Item = &'a ObjectKey>,
    ) {
        self.bulk_tasks.extend(keys.into_iter().cloned().map(Task::Template));
    }
}
