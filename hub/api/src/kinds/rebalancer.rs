//! WorkloadRebalancer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fields::object::{Object, ObjectKey};
pub use crate::fields::rebalance::{Outcome, Rebalance, RebalanceResult};
use crate::fields::status::{Common, Time};

pub type Rebalancer = Object<RebalancerSpec, RebalancerStatus>;

pub const MAX_WORKLOADS: usize = 1000;

/// Has each of some workloads scheduled afresh, once. A workload that is not safe to move stays.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebalancerSpec {
    /// A workload that is added later is rescheduled then.
    #[schemars(length(min = 1, max = MAX_WORKLOADS))]
    pub workloads: Vec<Workload>,
    /// The hub deletes the rebalancer this long after it has finished. Absent means never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_finished: Option<i32>,
}

/// A template. Of its API version, only the group counts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Workload {
    #[schemars(length(min = 1, max = 317))]
    pub api_version: String,
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// Absent for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63))]
    pub namespace: String,
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

impl Workload {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.api_version, &self.kind, &self.namespace, &self.name)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RebalancerStatus {
    #[serde(flatten)]
    pub common: Common,
    /// Sorted by apiVersion, kind, namespace and name. A workload that was taken out of the spec stays
    /// here if it was Successful, within 1,000 entries in all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub observed_workloads: Vec<ObservedWorkload>,
    /// When the last workload got its result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_time: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObservedWorkload {
    pub workload: Workload,
    /// The generation in which the hub first saw it listed. Absent once it is no longer listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listed_in: Option<i64>,
    #[serde(flatten)]
    pub outcome: Outcome,
}
