//! Cluster, and the ClusterRequest by which one joins.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::attributes::{LABEL_KEY, LABEL_VALUE, is_default};
use crate::fields::object::{Object, ResourceIdentifier};
use crate::fields::status::{Common, RequestPhase, Time};

pub type Cluster = Object<ClusterSpec, ClusterStatus>;
pub type ClusterRequest = Object<ClusterRequestSpec, ClusterRequestStatus>;

pub const MAX_NAME_LENGTH: usize = 48;
pub const MAX_TAINTS: usize = 64;

/// A member of the fleet. Deleting it revokes its agent's access, and leaves its workloads running.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.?zone.orValue('') == '' || size(self.?zones.orValue([])) == 0",
    "message": "zone and zones cannot both be set"
}]))]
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
    #[schemars(regex(pattern = LABEL_VALUE))]
    pub provider: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(regex(pattern = LABEL_VALUE))]
    pub region: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(regex(pattern = LABEL_VALUE)))]
    pub zones: Vec<String>,
    /// The older way of giving one zone.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(regex(pattern = LABEL_VALUE))]
    pub zone: String,
    /// An object that does not tolerate these taints is not scheduled to this cluster, unless it is
    /// there already.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_TAINTS), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, b.key == a.key && b.effect == a.effect))",
        "message": "taints must be unique by key and effect"
    }]))]
    pub taints: Vec<Taint>,
    // It has no default in the CRD, so that `membership_rules` can tell dropping it from emptying it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub towline: ClusterExtras,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SyncMode {
    Push,
    #[default]
    Pull,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    #[schemars(length(max = 317), regex(pattern = LABEL_KEY))]
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(regex(pattern = LABEL_VALUE))]
    pub value: String,
    pub effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
}

impl Taint {
    pub fn new(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), value: String::new(), effect, time_added: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    NoSchedule,
    NoExecute,
}

/// Towline's own fields. If an update leaves them out altogether, the hub puts them back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterExtras {
    /// The SHA-256 of the agent's public key. Set on joining; no other key may connect.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key_fingerprint: String,
    /// The order to remove every copy from this cluster, even one that has nowhere else to go.
    #[serde(default, skip_serializing_if = "is_default")]
    pub purge: bool,
}

/// The hub's copy of spec.id and spec.towline. The hub restores them from here when an update leaves
/// them out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    /// As in spec.id.
    pub id: String,
    /// As in spec.towline.keyFingerprint.
    pub key_fingerprint: String,
    /// As in spec.towline.purge.
    pub purge: bool,
}

impl Cluster {
    /// The spec with what an update dropped put back. Read `id` and `towline` from here.
    ///
    /// A client that knows only Karmada's fields drops `spec.towline` whenever it updates a Cluster.
    /// Such an update cannot touch the status.
    pub fn whole_spec(&self) -> Cow<'_, ClusterSpec> {
        match &self.status.membership {
            Some(membership) if self.spec.towline.key_fingerprint.is_empty() => {
                let Membership { id, key_fingerprint, purge } = membership.clone();
                let mut spec = self.spec.clone();
                spec.towline = ClusterExtras { key_fingerprint, purge };
                if spec.id.is_empty() {
                    spec.id = id;
                }
                Cow::Owned(spec)
            }
            _ => Cow::Borrowed(&self.spec),
        }
    }

    /// What `status.membership` should be.
    pub fn membership(&self) -> Option<Membership> {
        let ClusterExtras { key_fingerprint, purge } = self.spec.towline.clone();
        if key_fingerprint.is_empty() {
            return self.status.membership.clone();
        }
        Some(Membership { id: self.spec.id.clone(), key_fingerprint, purge })
    }
}

/// The CRD's rules that make it safe to restore from `status.membership`. Without them, an outdated
/// copy could bring back a revoked key or a cancelled purge, and a write to the status could authorize
/// a new key.
pub(crate) fn membership_rules() -> Value {
    let key = |object: &str| format!("{object}.spec.?towline.?keyFingerprint.orValue('')");
    let (new_key, old_key) = (key("self"), key("oldSelf"));
    let has_copy = "self.?status.?membership.hasValue()";
    let copy_is_current = format!(
        "{has_copy} && self.status.membership.keyFingerprint == {old_key} \
         && self.status.membership.id == oldSelf.spec.?id.orValue('') \
         && self.status.membership.purge == oldSelf.spec.towline.?purge.orValue(false)"
    );
    // The API server cannot estimate the cost of comparing two optional values.
    let copy_is_unchanged = format!(
        "oldSelf.?status.?membership.hasValue() \
         ? {has_copy} && self.status.membership == oldSelf.status.membership : !{has_copy}"
    );
    json!([
        {
            "rule": format!("!has(self.spec.towline) || {new_key} != '' || ({old_key} == '' && !{has_copy})"),
            "message": "spec.towline.keyFingerprint cannot be empty once a cluster has joined; to revoke its agent, delete the Cluster or set the field to another value, such as revoked",
        },
        {
            "rule": format!("has(self.spec.towline) || {old_key} == '' || ({copy_is_current})"),
            "message": "this update drops spec.towline, which the hub has yet to copy to status.membership; try again while the hub is running",
        },
        {
            "rule": format!("{new_key} != '' || ({copy_is_unchanged})"),
            "message": "status.membership cannot change while spec.towline has no keyFingerprint",
        },
    ])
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
    /// The SHA-256 of the CA that signed the agent's certificate.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub certificate_authority: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<LinkHolder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub membership: Option<Membership>,
    /// When the agent was last heard from. Set only while the cluster is silent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_heartbeat_time: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub orphans: Option<Orphans>,
    /// The kinds that the member serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_enablements: Option<Arc<Vec<ApiEnablement>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_summary: Option<NodeSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_summary: Option<ResourceSummary>,
}

/// The hub replica that the agent last connected to. While that replica's Lease exists, no other
/// replica writes the status of this Cluster or of its Works.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LinkHolder {
    pub replica: String,
    /// Rises with each connection.
    pub epoch: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApiEnablement {
    pub group_version: String,
    #[serde(default)]
    pub resources: Vec<ApiResource>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ApiResource {
    pub name: String,
    pub kind: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeSummary {
    pub total_num: i64,
    pub ready_num: i64,
}

/// The cluster's capacity. It is updated when the free amount of a resource has changed by more than
/// 2%.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ResourceSummary {
    /// The allocatable resources of the nodes that take pods.
    pub allocatable: BTreeMap<String, String>,
    /// The requests of the pods that are on those nodes.
    pub allocated: BTreeMap<String, String>,
    /// The requests of the pods that wait for a node.
    pub allocating: BTreeMap<String, String>,
}

/// Objects that the agent placed and that the hub has no Work for. `towline prune` removes them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Orphans {
    pub count: i64,
    /// The first 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Orphan>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Orphan {
    #[serde(flatten)]
    pub object: ResourceIdentifier,
    /// Why the agent left it in place, if it was ordered removed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
}

/// The record of an agent's request to join. The hub writes it, and `towline approve` or `deny` sets
/// its Approved condition.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterRequestSpec {
    pub cluster_name: String,
    /// The UID of the member's kube-system namespace.
    #[serde(rename = "memberUID")]
    pub member_uid: String,
    /// The SHA-256 of the agent's public key.
    pub key_fingerprint: String,
    /// The ID of the join token that the agent presented.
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
