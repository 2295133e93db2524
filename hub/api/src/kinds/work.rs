//! Work: one object for one cluster.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attributes::is_default;
use crate::fields::content::Recreated;
use crate::fields::drift::{ApplyStrategy, Details, Diffs, Drifts, Repair};
use crate::fields::interpretation::Script;
use crate::fields::manifest::{Json, Manifest, any_object};
use crate::fields::object::{
    LocalReference, NamespacedName, Object, ObjectKey, ResourceIdentifier,
};
use crate::fields::schedule::Basis;
use crate::fields::status::{Common, Health, Time};

pub type Work = Object<WorkSpec, WorkStatus>;

impl Work {
    /// The identity of the object on the member.
    pub fn key(&self) -> &ObjectKey {
        self.spec.workload.manifests[0].key()
    }
}

/// One object for one cluster. Deleting a Work deletes nothing on the member.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkSpec {
    pub workload: Workload,
    /// On removal, leave the object in place, unmanaged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preserve_resources_on_deletion: bool,
    /// Apply and repair nothing. Status is still reported, and a removal still happens.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend_dispatching: bool,
    #[serde(default)]
    pub towline: WorkExtras,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    /// Exactly one object. Of one that is larger than 16 KiB, the hub keeps only the apiVersion, kind,
    /// namespace and name here, and in towline.dev/stored-as the ID of the Secret towline-manifest-ID.
    pub manifests: [Manifest; 1],
}

/// Towline's own fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct WorkExtras {
    /// The binding's revision that this Work was made from. A Secret's binding shows it sealed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// The binding's contentHash at that revision.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub content_hash: String,
    /// With stages: a hash of the object's content in the release that this cluster has.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recreated: Option<Recreated>,
    /// This cluster waits for its turn in a rollout, and was meanwhile given more replicas of the
    /// revision that it has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resized: bool,
    /// This cluster's share of the replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub basis: Basis,
    /// The objects that must be on this cluster for as long as this object is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<LocalReference>,
    /// The ResourceInterpreterCustomizations whose scripts named them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependency_rules: Vec<String>,
    /// With restartOnChange: the ConfigMaps and Secrets that the object's pods read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub configs: Vec<ConfigMark>,
    /// The workloads on this cluster that have this object as a dependency.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_by: Vec<LocalReference>,
    /// A workload that required this object was left running, unmanaged. So this object is not deleted
    /// when its dependents are removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub serves_unmanaged: bool,
    /// One of the workloads that this object supports on this cluster. Set only if they are the reason
    /// why it is here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supports: Option<LocalReference>,
    /// Pods that used this object were left running on this cluster. So scheduling releases the object,
    /// and does not delete it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub serves_orphan: bool,
    /// The object is a custom resource that is not healthy until a controller has written its status.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_status: bool,
    /// Towline has a rule for the object's kind, but a user has said that it is healthy without a status.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exists_is_enough: bool,
    /// The scripts that the agent runs on the object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scripts: Vec<Script>,
    /// The template's generation at this revision, if a script reflects the object's status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template_generation: Option<i64>,
    /// Scheduling or an override has reduced this StatefulSet's replicas, so its whenScaled is set to
    /// Retain on this cluster, which keeps their volume claims.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_claims: bool,
    /// The object is on this cluster only because workloads there need it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_required: bool,
    /// Failover has left this copy in place, under purgeMode Never. This stays set after the binding's
    /// eviction task is gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suppress_deletion: bool,
    /// The object is a Namespace that is on this cluster only because objects in it are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows_contents: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub apply_strategy: ApplyStrategy,
    /// The order to remove the object from the member. The agent removes an object only on this order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove: bool,
    /// Why removal was ordered. A Replaced order is withdrawn if the replacement stops being Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove_reason: Option<RemoveReason>,
    /// The template was deleted. The order to remove the object follows once the webhooks, APIServices
    /// and custom resources that may need it have left this cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_removal: Option<HeldRemoval>,
    /// The policy of a deleted template, if that policy's objects are removed in order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<NamespacedName>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigMark {
    pub config: LocalReference,
    /// A hash of the data with which the pods were last restarted. Empty if Towline has applied none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub digest: String,
    /// What stands for that data in the pod template's annotation. For a Secret it is a keyed hash.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub mark: String,
    /// It is for the next revision, which waits until it is applied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upcoming: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct HeldRemoval {
    /// The removeReason that the order will have.
    pub reason: RemoveReason,
    /// When the hub saw the deletion.
    pub since: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RemoveReason {
    TemplateDeleted,
    Replaced,
    NoLongerWanted,
    EvictedDirectly,
    ClusterPurged,
    Pruned,
    TemplateOrphaned,
    NamespaceDeleted,
    StoppedFirst,
    RolledBack,
    TemplateDeletedRetainingClaims,
}

impl RemoveReason {
    /// Whether a user asked for the removal of this object itself. No other removal may delete a volume
    /// claim.
    pub fn is_users_order(self) -> bool {
        matches!(
            self,
            Self::TemplateDeleted | Self::TemplateOrphaned | Self::ClusterPurged | Self::Pruned
        )
    }

    /// Whether the template is gone, so that one of the same name is another object.
    pub fn ends_template(self) -> bool {
        matches!(
            self,
            Self::TemplateDeleted
                | Self::TemplateOrphaned
                | Self::NamespaceDeleted
                | Self::RolledBack
                | Self::TemplateDeletedRetainingClaims
        )
    }
}

// It has one writer. As an atomic whole, it takes one entry in managedFields, and not one for each field.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct WorkStatus {
    #[serde(flatten)]
    pub common: Common,
    /// The object as the agent last saw it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifest_statuses: Vec<Arc<ManifestStatus>>,
    /// The revision that was last applied.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub applied_revision: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_repair: Option<Repair>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_healthy: Option<LastHealthy>,
    /// Why maxSilent does not excuse this cluster, if it is or falls out of touch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
}

/// NewManifest: the cluster was sent a manifest while it was in touch, and has not been healthy since.
/// Failing: its last report was of a refusal, of an unhealthy object, or of a difference.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Doubt {
    NewManifest,
    Failing,
}

/// The last manifest that was healthy on this cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LastHealthy {
    pub manifest_hash: String,
    /// Since when it has been healthy. Absent if it was later reported unhealthy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManifestStatus {
    pub identifier: Identifier,
    /// The object's status on the member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub status: Option<Json>,
    /// The object has a status, but it is larger than 32 KiB or nested more than 32 deep.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status_omitted: bool,
    #[serde(default)]
    pub health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift_details: Option<Details<Drifts>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff_details: Option<Details<Diffs>>,
    /// The object is a Job that has ended, and is not run again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended: bool,
    /// The agent left the object in place, as an orphan, because deleting it would have deleted data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left: bool,
    /// An autoscaler on the member has given the object another count than its manifest has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub autoscaled: bool,
    /// What is wrong with the workload's pods, if the agent has found that. The report's message begins with it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
}

impl ManifestStatus {
    /// Null if the object had none.
    pub fn status(&self) -> serde_json::Value {
        self.status.as_ref().map(Json::to_value).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Identifier {
    pub ordinal: i32,
    /// The kind's plural name.
    pub resource: String,
    #[serde(flatten)]
    pub object: ResourceIdentifier,
}

/// The agent's latest report, from which the conditions are derived.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Report {
    /// The UID of the Work that the report is about. In a status restored from a backup, it is not this
    /// Work's.
    #[serde(rename = "workUID")]
    pub work_uid: String,
    /// The Work's generation that the report is about. The report counts for no other generation.
    pub generation: i64,
    /// A hash of the report, which lets a reconnecting agent skip a report that is already stored.
    pub digest: String,
    pub state: CopyState,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CopyState {
    Healthy,
    RollingOut,
    Unhealthy,
    HealthUnknown,
    Failed,
    Suspended,
    Removing,
    Removed,
}

impl CopyState {
    /// Whether the agent did as the Work says, and went on to judge the object's health.
    pub fn is_carried_out(self) -> bool {
        matches!(self, Self::Healthy | Self::RollingOut | Self::Unhealthy | Self::HealthUnknown)
    }

    pub fn health(self) -> Health {
        match self {
            Self::Healthy => Health::Healthy,
            Self::RollingOut | Self::Unhealthy => Health::Unhealthy,
            _ => Health::Unknown,
        }
    }
}
