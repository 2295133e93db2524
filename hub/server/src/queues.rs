//! The controllers' queues, and the lanes in which their keys wait. Namespaces take turns.

use towline_api::object::{NamespacedName, ObjectKey};
use towline_kube::queue::{Lane, Queue};
use towline_plan::index::{Sweep, Task};
use towline_plan::model::ClusterCopy;

/// Enough to keep an API server busy. Each call in flight holds a connection.
pub(crate) const CONCURRENCY: usize = 32;

pub(crate) struct Queues {
    pub(crate) sweeps: Queue<Sweep>,
    pub(crate) placements: Queue<ObjectKey>,
    pub(crate) clusters: Queue<String>,
    pub(crate) works: Queue<NamespacedName>,
    pub(crate) bindings: Queue<ObjectKey>,
    pub(crate) policies: Queue<NamespacedName>,
    pub(crate) limits: Queue<NamespacedName>,
    pub(crate) overrides: Queue<NamespacedName>,
    pub(crate) rules: Queue<NamespacedName>,
    /// By policy.
    pub(crate) releases: Queue<NamespacedName>,
    pub(crate) unused_manifests: Queue<()>,
    pub(crate) rebalancers: Queue<NamespacedName>,
    pub(crate) taints: Queue<()>,
}

fn lane(key: &ObjectKey) -> Lane {
    Lane::named(key.home())
}

impl Queues {
    pub(crate) fn new() -> Self {
        let by_namespace = |name: &NamespacedName| Lane::named(&name.namespace);
        Self {
            sweeps: Queue::default(),
            // A Namespace must not wait behind its own contents.
            placements: Queue::ranked(|key: &ObjectKey| u8::from(!key.is_namespace()))
                .in_lanes(lane),
            clusters: Queue::default(),
            works: Queue::default(),
            bindings: Queue::default().in_lanes(lane),
            policies: Queue::default().in_lanes(by_namespace),
            limits: Queue::default(),
            overrides: Queue::default().in_lanes(by_namespace),
            rules: Queue::default(),
            releases: Queue::default().in_lanes(by_namespace),
            unused_manifests: Queue::default(),
            rebalancers: Queue::default(),
            taints: Queue::default(),
        }
    }

    pub(crate) fn add_work(&self, work: &ClusterCopy) {
        self.works.add_to(lane(work.key()), work.reference());
    }

    /// For when its whole cluster is looked at again.
    pub(crate) fn add_work_in_bulk(&self, work: &ClusterCopy) {
        self.works.add_to(Lane::named(work.cluster()).bulk(), work.reference());
    }

    pub(crate) fn add(&self, task: Task) {
        match task {
            Task::Template(key) => {
                self.placements.add(key.clone());
                self.bindings.add(key);
            }
            Task::Placement(key) => self.placements.add(key),
            Task::BindingStatus(key) => self.bindings.add(key),
            Task::WorkStatus(work) => self.add_work(&work),
            Task::PolicyStatus(name) => self.policies.add(name),
            Task::LimitStatus(name) => self.limits.add(name),
            Task::OverrideStatus(name) => self.overrides.add(name),
            Task::RuleStatus(name) => self.rules.add(name),
            Task::ClusterStatus(name) => self.clusters.add(name),
            Task::Releases(policy) => self.releases.add(policy),
            Task::UnusedManifests => self.unused_manifests.add(()),
            Task::Rebalancer(name) => self.rebalancers.add(name),
            Task::Taints => self.taints.add(()),
            Task::Sweep(sweep) => self.sweeps.add(sweep),
        }
    }

    pub(crate) fn add_in_bulk(&self, task: Task) {
        match task {
            Task::Template(key) => {
                self.placements.add_in_bulk(key.clone());
                self.bindings.add_in_bulk(key);
            }
            Task::WorkStatus(work) => self.add_work_in_bulk(&work),
            Task::PolicyStatus(name) => self.policies.add_in_bulk(name),
            Task::OverrideStatus(name) => self.overrides.add_in_bulk(name),
            other => self.add(other),
        }
    }
}
