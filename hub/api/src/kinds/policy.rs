//! PropagationPolicy and ClusterPropagationPolicy.

pub use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attributes::{DURATION, is_default};
use crate::fields::drift::ApplyStrategy;
use crate::fields::failover::{Failover, OwnFailover};
use crate::fields::object::Object;
use crate::fields::placement::Placement;
pub use crate::fields::rollout::{OnFailure, Rollout, Stage, StageWindow};
use crate::fields::selectors::ResourceSelector;
use crate::fields::status::{Common, Time};

pub type Policy = Object<PolicySpec, PolicyStatus>;

impl Policy {
    /// Its rollout, if that has stages, so that what it governs goes out in releases.
    pub fn staged_rollout(&self) -> Option<&Rollout> {
        self.spec.towline.rules.rollout.as_ref().filter(|rollout| !rollout.stages.is_empty())
    }
}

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
}, {
    "rule": "!self.?failover.?application.hasValue() || self.?propagateDeps.orValue(false)",
    "message": "failover.application needs propagateDeps: true"
}]))]
pub struct PolicySpec {
    /// The templates that this policy selects. One selector that matches is enough.
    #[schemars(length(min = 1, max = 1000))]
    pub resource_selectors: Vec<ResourceSelector>,
    /// Among policies of one kind that select an unclaimed template, the one with the highest priority
    /// wins.
    #[serde(default)]
    pub priority: i32,
    /// With Always, this policy takes the templates that it names from a policy of lower priority, or
    /// from a cluster-wide one.
    #[serde(default)]
    pub preemption: Preemption,
    /// With Lazy, a change to this policy reaches a template only when that template is edited, or on
    /// `towline activate`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activation_preference: Option<ActivationPreference>,
    /// The names of override policies, in this policy's scope, that must exist before this policy acts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependent_overrides: Vec<String>,
    #[serde(flatten)]
    pub rules: Rules,
    #[serde(default, skip_serializing_if = "is_default")]
    pub towline: PolicyExtras,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ActivationPreference {
    Lazy,
}

/// Towline's own fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyExtras {
    /// Under Lazy, a template that was never placed is placed if it was created at most this long
    /// before the policy last changed. 0s turns that off.
    #[serde(default)]
    pub lazy_activation_window: Window,
    #[serde(flatten)]
    pub rules: OwnRules,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Window(#[schemars(regex(pattern = DURATION), length(min = 2))] pub String);

impl Default for Window {
    fn default() -> Self {
        Self("60s".into())
    }
}

/// Towline's part of what is copied from a policy into its bindings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OwnRules {
    #[serde(default, skip_serializing_if = "is_default")]
    pub apply_strategy: ApplyStrategy,
    /// Absent means all clusters at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// How many targets may be out of touch without ending Ready or holding a stage: a count, or a
    /// percentage rounded up. At least one target must be in touch. The default is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxLength" = 4, "x-kubernetes-validations" = [{
        "rule": "type(self) == int ? self >= 0 : self.matches('^(100|[1-9]?[0-9])%$')",
        "message": "maxSilent must be a count, or a percentage from 0% to 100%"
    }]))]
    pub max_silent: Option<IntOrString>,
    /// Restart a workload's pods on a cluster when a ConfigMap or Secret that they name changes there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restart_on_change: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failover: OwnFailover,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preserve_resources_on_deletion: Option<bool>,
    /// Send the ConfigMaps, Secrets, ServiceAccounts and PersistentVolumeClaims that a workload names
    /// to each of its clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub propagate_deps: bool,
    #[serde(default)]
    pub scheduler_name: SchedulerName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspension: Suspension,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failover: Failover,
}

impl Rules {
    pub fn preserves(&self) -> bool {
        self.preserve_resources_on_deletion == Some(true)
    }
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

/// While dispatching is suspended, nothing is applied or repaired. Status is still reported, and
/// deletions still happen.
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
    /// On a binding only: suspend scheduling, so that its clusters stay as they are.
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
    /// How many of the matched templates are Ready under this generation of the policy.
    #[serde(default)]
    pub ready: i32,
    /// How many of the matched templates wait for this generation of the policy to be activated.
    #[serde(default)]
    pub pending_activation: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_seen: Option<FirstSeen>,
}

/// When the hub first saw a generation of a Lazy policy.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FirstSeen {
    pub generation: i64,
    pub time: Time,
    /// The policy's resourceVersion at that time. Times are in whole seconds, so this orders changes
    /// within one second.
    pub resource_version: String,
}
