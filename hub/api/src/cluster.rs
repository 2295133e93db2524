//! Cluster, and the ClusterRequest by which one joins.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::object::{Object, ResourceIdentifier};
use crate::status::{Common, RequestPhase, Time};

pub type Cluster = Object<ClusterSpec, ClusterStatus>;
pub type ClusterRequest = Object<ClusterRequestSpec, ClusterRequestStatus>;

pub const MAX_NAME_LENGTH: usize = 48;

/// A member of the fleet. Deleting it shuts its agent out, and leaves its workloads running.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSpec {
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == 'Pull'",
        "message": "Towline's members only dial out, so syncMode must be Pull"
    }]))]
    pub sync_mode: SyncMode,
    /// The UID of the member's kube-system namespace. Set on joining.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub provider: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub region: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<String>,
    #[serde(default)]
    pub towline: ClusterExtras,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SyncMode {
    Push,
    #[default]
    Pull,
}

/// Towline's own fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterExtras {
    /// The SHA-256 of the agent's public key. Set on joining; no other key may connect.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key_fingerprint: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterStatus {
    #[serde(flatten)]
    pub common: Common,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kubernetes_version: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub agent_version: String,
    /// When the agent's certificate expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expiry: Option<Time>,
    /// Set only while the cluster is silent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_heartbeat_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub orphans: Option<Orphans>,
}

/// Objects that the agent placed and that the hub has no Work for. `towline prune` removes them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Orphans {
    pub count: i64,
    /// The first 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ResourceIdentifier>,
}

/// The record of an agent's request to join. The hub writes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRequestSpec {
    pub cluster_name: String,
    /// The UID of the member's kube-system namespace.
    #[serde(rename = "memberUID")]
    pub member_uid: String,
    /// The SHA-256 of the agent's public key.
    pub key_fingerprint: String,
    /// The token that the agent showed.
    #[serde(rename = "tokenID")]
    pub token_id: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub agent_version: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterRequestStatus {
    #[serde(flatten)]
    pub common: Common<RequestPhase>,
}
