//! Where a template is scheduled, and the moves that are under way. Each stage of scheduling and
//! failover takes these values, and returns the next.

use std::collections::BTreeMap;

use towline_api::binding::{Basis, BindingSpec, TargetCluster};
use towline_api::failover::{EvictionTask, Home};

/// The reason of an eviction task that moves an unhealthy copy.
pub(crate) const APPLICATION_FAILURE: &str = "ApplicationFailure";
/// The reason of an eviction task that stops a copy before scheduling starts it elsewhere.
pub(crate) const RESCHEDULED: &str = "Rescheduled";

pub(crate) fn target(cluster: &str, replicas: Option<i32>) -> TargetCluster {
    TargetCluster { name: cluster.into(), replicas }
}

/// The target clusters, and how they were chosen.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Schedule {
    /// In order of name.
    pub clusters: Vec<TargetCluster>,
    pub basis: Basis,
}

impl Schedule {
    pub fn of(binding: &BindingSpec) -> Self {
        Self { clusters: binding.clusters.clone(), basis: binding.towline.basis.clone() }
    }

    pub(crate) fn target(&self, cluster: &str) -> Option<&TargetCluster> {
        self.clusters.iter().find(|target| target.name == cluster)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.clusters.iter().map(|target| target.name.as_str())
    }

    /// The same clusters, each with this many replicas.
    pub(crate) fn with_replicas(mut self, replicas: Option<i32>) -> Self {
        for target in &mut self.clusters {
            target.replicas = replicas;
        }
        self
    }

    /// The targets that `next` drops, or gives a smaller share.
    pub(crate) fn losers(&self, next: &Self) -> Vec<&TargetCluster> {
        let is_divided = self.basis.divided || next.basis.divided;
        let shares: BTreeMap<_, _> =
            next.clusters.iter().map(|target| (&target.name, target.replicas)).collect();
        let loses = |target: &&TargetCluster| match shares.get(&target.name) {
            Some(share) => is_divided && *share < target.replicas,
            None => true,
        };
        self.clusters.iter().filter(loses).collect()
    }

    /// Whether `next` drops a target, or gives one a smaller share.
    pub(crate) fn loses_in(&self, next: &Self) -> bool {
        !self.losers(next).is_empty()
    }

    /// Whether `next` adds a target, or gives one a larger share.
    pub(crate) fn gains_in(&self, next: &Self) -> bool {
        next.loses_in(self)
    }
}

/// The moves that are under way, and where the template was before them.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Evictions {
    pub(crate) tasks: Vec<EvictionTask>,
    pub(crate) home: Option<Home>,
}

impl Evictions {
    pub(crate) fn task(&self, cluster: &str) -> Option<&EvictionTask> {
        self.tasks.iter().find(|task| task.from_cluster == cluster)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Targets {
    pub(crate) schedule: Schedule,
    pub(crate) evictions: Evictions,
}
