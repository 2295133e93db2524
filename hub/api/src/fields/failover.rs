//! When a copy is moved off a cluster, and the record of such moves.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attributes::is_default;
use crate::fields::schedule::{Basis, TargetCluster};
use crate::fields::status::Time;

/// Further failover settings. Failover from a failed cluster is on even without them. Nothing moves
/// unless another cluster can take over.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failover {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<ApplicationFailover>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterFailover>,
}

/// Also move a copy that stays unhealthy on a cluster that is Ready.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.gracePeriodSeconds) || self.purgeMode == 'Gracefully'",
    "message": "gracePeriodSeconds goes only with purgeMode: Gracefully"
}]))]
pub struct ApplicationFailover {
    pub decision_conditions: DecisionConditions,
    #[serde(default)]
    pub purge_mode: PurgeMode,
    /// Ignored: the old copy stays until its replacement is Ready, however long that takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub grace_period_seconds: Option<i32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DecisionConditions {
    /// How long the copy may be unhealthy before it is moved.
    #[serde(default = "five_minutes")]
    #[schemars(range(min = 0))]
    pub toleration_seconds: i32,
}

fn five_minutes() -> i32 {
    300
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.purgeMode != 'Never'",
    "message": "purgeMode of cluster failover is Directly or Gracefully"
}]))]
pub struct ClusterFailover {
    #[serde(default)]
    pub purge_mode: PurgeMode,
}

/// When the old copy is removed. Directly: as soon as a replacement is scheduled. Gracefully: once the
/// replacement is Ready. Never: only when a user says so.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PurgeMode {
    Directly,
    #[default]
    Gracefully,
    Never,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OwnFailover {
    /// Auto moves only what is known to hold no data, and to be safe to run twice.
    #[serde(default)]
    pub mode: FailoverMode,
    /// Move back once the original cluster has been Ready for this long. Absent means never move back.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub failback_after_seconds: Option<i32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FailoverMode {
    #[default]
    Auto,
    Always,
    Never,
}

/// A move that is under way. It ends when the old copy is gone, or is wanted again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EvictionTask {
    pub from_cluster: String,
    #[schemars(length(max = 32))]
    pub reason: String,
    pub producer: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub message: String,
    #[serde(default)]
    pub purge_mode: PurgeMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// While this is true the old copy is kept. Set it to false to have the copy removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suppress_deletion: bool,
    /// The workload must not run twice, so the new copy waits until the old one's pods are gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_first: bool,
    /// The revision with which the copy was unhealthy, if that is why it is moved.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub failed_revision: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_timestamp: Option<Time>,
}

/// Where the template was before failover. It is kept for as long as a move can be undone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Home {
    pub clusters: Vec<TargetCluster>,
    pub basis: Basis,
    /// A hash of the whole placement. If the placement changes, this record is dropped.
    pub placement_hash: String,
    /// The clusters that the template was moved off, and has not gone back to.
    pub away: Vec<String>,
    /// The clusters in away on which the copy itself was unhealthy. It never fails back to these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unhealthy_on: Vec<String>,
}
