//! A request to rebalance one template, and its outcome. Bindings and rebalancers both store these.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The last request from a WorkloadRebalancer. It has no result until the hub has answered it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Rebalance {
    /// The rebalancer's UID, and the generation that listed the workload.
    pub request: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    /// Successful means that the workload was scheduled afresh, and that its binding has the new clusters.
    /// The binding says when they run it. Absent until the hub has decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<RebalanceResult>,
    /// Why it failed, in one word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// What moved, why nothing did, or what the hub waits for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RebalanceResult {
    Successful,
    Failed,
}
