//! PropagationPolicy and ClusterPropagationPolicy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::drift::ApplyStrategy;
use crate::is_default;
use crate::object::Object;
use crate::placement::Placement;
use crate::selectors::ResourceSelector;
use crate::status::Common;

pub type Policy = Object<PolicySpec, PolicyStatus>;

/// Which objects on the hub go to which clusters.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.placement) || !has(self.placement.replicaScheduling) \
        || self.placement.replicaScheduling.replicaSchedulingType != 'Divided' \
        || !has(self.towline) || !has(self.towline.applyStrategy) || !has(self.towline.applyStrategy.ignorePaths) \
        || !self.towline.applyStrategy.ignorePaths.exists(p, p in ['/spec', '/spec/replicas', '/spec/parallelism'])",
    "message": "ignorePaths cannot hold the replica count when replicas are Divided: the hub must set each cluster's share"
}, {
    "rule": "self.preemption != 'Always' || self.resourceSelectors.all(s, s.?name.orValue('') != '')",
    "message": "preemption: Always needs a name in every resource selector"
}, {
    "rule": "self.schedulerName == oldSelf.schedulerName",
    "message": "schedulerName cannot be changed"
}, {
    "rule": "!self.?suspension.?scheduling.hasValue()",
    "message": "suspension.scheduling is set on a binding, not on a policy"
}]))]
pub struct PolicySpec {
    /// The templates that this policy selects. One selector that matches is enough.
    #[schemars(length(min = 1, max = 1000))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// Among policies of one kind that select an unclaimed template, the largest wins.
    #[serde(default)]
    pub priority: i32,
    /// Always takes the named templates from a policy of lower priority, or from a cluster-wide one.
    #[serde(default)]
    pub preemption: Preemption,
    /// Override policies, of this policy's scope, that must exist before it acts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependent_overrides: Vec<String>,
    #[serde(flatten)]
    pub rules: Rules,
    #[serde(default, skip_serializing_if = "is_default")]
    pub towline: OwnRules,
}

/// Towline's own fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OwnRules {
    #[serde(default, skip_serializing_if = "is_default")]
    pub apply_strategy: ApplyStrategy,
}

/// Karmada's part of what is copied from a policy into its bindings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rules {
    #[serde(default, skip_serializing_if = "is_default")]
    pub placement: Placement,
    /// What to do when a member already has an object of that name which Towline did not make:
    /// Abort leaves it and reports a failure, Overwrite takes it over.
    #[serde(default)]
    pub conflict_resolution: ConflictResolution,
    /// Leave the copies in place, unmanaged, where they would otherwise be deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: bool,
    /// Send the ConfigMaps, Secrets, accounts and claims that a workload names wherever it goes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub propagate_deps: bool,
    #[serde(default)]
    pub scheduler_name: SchedulerName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspension: Suspension,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConflictResolution {
    #[default]
    Abort,
    Overwrite,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Preemption {
    Always,
    #[default]
    Never,
}

/// Any name but the default leaves spec.clusters of the bindings to another scheduler.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SchedulerName(#[schemars(length(max = 253))] pub String);

impl Default for SchedulerName {
    fn default() -> Self {
        Self("default-scheduler".into())
    }
}

impl SchedulerName {
    pub fn is_towline(&self) -> bool {
        self.0.is_empty() || is_default(self)
    }
}

/// While dispatching is suspended nothing is applied or repaired. Status and deletion go on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!self.?dispatching.orValue(false) || size(self.?dispatchingOnClusters.?clusterNames.orValue([])) == 0",
    "message": "dispatching: true suspends every cluster, so it cannot be set with dispatchingOnClusters"
}]))]
pub struct Suspension {
    #[serde(default, skip_serializing_if = "is_default")]
    pub dispatching: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dispatching_on_clusters: SuspendedClusters,
    /// On a binding only: leave its clusters as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduling: bool,
}

impl Suspension {
    pub fn covers(&self, cluster: &str) -> bool {
        self.dispatching
            || self.dispatching_on_clusters.cluster_names.iter().any(|name| name == cluster)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SuspendedClusters {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_names: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    #[serde(flatten)]
    pub common: Common,
    /// How many templates this policy governs, or overrides.
    #[serde(default)]
    pub matched: i32,
    /// How many of those are Ready under this generation of the policy.
    #[serde(default)]
    pub ready: i32,
}
