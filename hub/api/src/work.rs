//! Work: one object for one cluster.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::binding::Basis;
use crate::drift::{ApplyStrategy, Details, Diffs, Drifts, Repair};
use crate::is_default;
use crate::keys::EXECUTION_PREFIX;
use crate::object::{LocalReference, Manifest, Object, ObjectKey, ResourceIdentifier, any_object};
use crate::status::{Common, Health, Time};

pub type Work = Object<WorkSpec, WorkStatus>;

impl Work {
    /// Empty outside an execution namespace.
    pub fn cluster(&self) -> &str {
        self.namespace().strip_prefix(EXECUTION_PREFIX).unwrap_or_default()
    }

    pub fn key(&self) -> &ObjectKey {
        self.spec.manifest().key()
    }

    /// Whether the hub made it from a template. Any other is left to whoever wrote it.
    pub fn is_from_template(&self) -> bool {
        !self.spec.towline.revision.is_empty() || self.spec.towline.follows_contents
    }

    pub fn only_compares(&self) -> bool {
        self.spec.towline.apply_strategy.only_compares()
    }

    /// The agent has carried out the order to remove the object.
    pub fn is_removed(&self) -> bool {
        self.spec.towline.remove
            && self.current_report().is_some_and(|report| report.state == CopyState::Removed)
    }

    /// The order is carried out, and the object's pods still run: it was left, or deleted without them.
    pub fn left_pods_running(&self) -> bool {
        self.is_removed()
            && (self.spec.towline.remove_reason == Some(RemoveReason::TemplateOrphaned)
                || self.status.manifest_statuses.iter().any(|seen| seen.left))
    }

    /// The workloads that it says it is here for.
    pub fn served(&self) -> impl Iterator<Item = &LocalReference> {
        self.spec.towline.required_by.iter().chain(&self.spec.towline.supports)
    }

    /// The agent's report on this very generation, if one is stored.
    pub fn current_report(&self) -> Option<&Report> {
        self.status
            .report
            .as_ref()
            .filter(|r| r.generation == self.generation() && r.work_uid == self.uid())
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
    /// Apply and repair nothing. Status and removal go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend_dispatching: bool,
    #[serde(default)]
    pub towline: WorkExtras,
}

impl WorkSpec {
    pub fn manifest(&self) -> &Manifest {
        &self.workload.manifests[0]
    }

    /// Whether it orders the object deleted, rather than kept, released or forgotten.
    pub fn deletes(&self) -> bool {
        self.towline.remove
            && !self.preserve_resources_on_deletion
            && !self.towline.apply_strategy.only_compares()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    /// Exactly one object.
    pub manifests: [Manifest; 1],
}

/// Towline's own fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkExtras {
    /// The binding's revision that this Work was made from.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// The binding's, at that revision.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub content_hash: String,
    /// It waits in a rollout, and was given more replicas of the revision that it has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resized: bool,
    /// This cluster's share of the replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub basis: Basis,
    /// What must be on this cluster for as long as this object is.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<LocalReference>,
    /// What has this object as a dependency on this cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_by: Vec<LocalReference>,
    /// One of those was left running, unmanaged, so this is never deleted for their sake.
    #[serde(default, skip_serializing_if = "is_default")]
    pub serves_unmanaged: bool,
    /// One of the workloads that it supports here, if they are why it is here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supports: Option<LocalReference>,
    /// Pods that it served were left running here, so scheduling releases it and does not delete it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub serves_orphan: bool,
    /// A custom resource that is not healthy until a controller has written its status.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_status: bool,
    /// Scheduling or an override has shrunk this StatefulSet, so its whenScaled is Retain here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_claims: bool,
    /// It is here only because of the workloads that need it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_required: bool,
    /// Failover has left it under purgeMode Never. This outlasts the binding's eviction task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suppress_deletion: bool,
    /// A Namespace that is here only because objects in it are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows_contents: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub apply_strategy: ApplyStrategy,
    /// The order to remove the object from the member. Nothing else does that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove: bool,
    /// Why removal was ordered. A Replaced order is withdrawn if the replacement stops being Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove_reason: Option<RemoveReason>,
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
}

impl RemoveReason {
    /// Whether a user asked for this very object to go. No other removal may cost a volume claim.
    pub fn is_users_order(self) -> bool {
        matches!(
            self,
            Self::TemplateDeleted | Self::TemplateOrphaned | Self::ClusterPurged | Self::Pruned
        )
    }

    /// Whether the template is gone, so that one of the same name is another object.
    pub fn ends_template(self) -> bool {
        matches!(self, Self::TemplateDeleted | Self::TemplateOrphaned | Self::NamespaceDeleted)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkStatus {
    #[serde(flatten)]
    pub common: Common,
    /// The object as the agent last saw it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifest_statuses: Vec<ManifestStatus>,
    /// The revision that was last applied.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub applied_revision: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_repair: Option<Repair>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_healthy: Option<LastHealthy>,
}

/// The last manifest that was healthy on this cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LastHealthy {
    pub manifest_hash: String,
    /// Absent if it has been reported unhealthy since.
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
    pub status: Option<Value>,
    /// The object has a status, but it is larger than 32 KiB or nested more than 32 deep.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status_omitted: bool,
    #[serde(default)]
    pub health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drift_details: Option<Details<Drifts>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff_details: Option<Details<Diffs>>,
    /// It is a Job that has ended, and is not run again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended: bool,
    /// The agent left it in place, as an orphan, because deleting it would have cost data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left: bool,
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
    /// The Work that it is about. A status restored from a backup names another.
    #[serde(rename = "workUID")]
    pub work_uid: String,
    /// The generation that it is about. It counts for no other.
    pub generation: i64,
    /// Lets a reconnecting agent skip a report that is already stored.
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
