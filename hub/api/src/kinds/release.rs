//! Release and ReleaseApproval, and their cluster-scoped counterparts for a ClusterPropagationPolicy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::attributes::is_default;
use crate::fields::content::{Content, Deletion};
use crate::fields::object::{NamespacedName, Object, ResourceIdentifier};
use crate::fields::status::{Common, Time};

pub type Release = Object<ReleaseSpec, ReleaseStatus>;
pub type Approval = Object<ApprovalSpec, ApprovalStatus>;

/// The stage of the clusters that no stage selects. No policy can give a stage this name.
pub const LAST_STAGE: &str = "(rest)";

impl Release {
    pub fn policy(&self) -> NamespacedName {
        NamespacedName { namespace: self.namespace().into(), name: self.spec.policy.clone() }
    }
}

/// One version of all that a policy with stages governs. The hub makes it. Users may change only
/// paused, undoTo and retry, which count on the policy's latest release.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseSpec {
    /// The name of the policy.
    pub policy: String,
    /// A policy's releases are numbered from 1.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub number: u32,
    /// Tells it from any other release that had this number. An approval names it.
    pub id: String,
    /// The release that a rollback returns to, and that a cluster gets when it joins before its stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_good: Option<u32>,
    /// The release that someone asked to have tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<u32>,
    /// How it differs from the release before it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// Its objects, in order of group, kind, namespace and name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<ReleasedObject>,
    /// The objects of earlier releases whose templates a user has deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deleted: Vec<DeletedObject>,
    /// Start no more clusters. The next release begins paused too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// Return every cluster to this earlier release, at once. That release must have succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo_to: Option<u32>,
    /// Make a new release of the same templates, if this one was halted or rolled back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReleasedObject {
    #[serde(flatten)]
    pub object: ResourceIdentifier,
    pub content: Content,
    /// The policy does not select it, and it goes where the workloads that name it do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependency: bool,
    /// The release that brought it to the members, where it had never been. A rollback past that one
    /// removes it.
    #[serde(rename = "addedIn", skip_serializing_if = "Option::is_none")]
    pub added_in: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeletedObject {
    #[serde(flatten)]
    pub object: ResourceIdentifier,
    pub deletion: Deletion,
    /// The count of replicas that it last had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    #[serde(flatten)]
    pub object: ResourceIdentifier,
    pub change: ChangeKind,
}

/// Dropped means that the policy no longer governs or needs the object, whose template was not deleted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ChangeKind {
    Added,
    Changed,
    Recreated,
    Deleted,
    Dropped,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseStatus {
    #[serde(flatten)]
    pub common: Common,
    /// Superseded means that a newer release came before this one had ended.
    #[serde(default)]
    pub state: ReleaseState,
    /// The stage that it is at, or stopped at.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageStatus>,
    /// When it passed its last stage. From then on it is a good release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeeded_at: Option<Time>,
    /// What was refused or Degraded, and where.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub failure: String,
    /// The release that its clusters were returned to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rolled_back_to: Option<u32>,
    /// How many of those clusters are not healthy with that release yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub returning: u32,
    /// The templates have changed since, and a newer release follows once they have been left alone for 5 s.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outdated: bool,
    /// The clusters that are out of touch, and that maxSilent excuses, up to 200.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excused: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignments: Option<Assignments>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReleaseState {
    #[default]
    Progressing,
    Succeeded,
    Halted,
    RolledBack,
    Superseded,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StageStatus {
    /// The stage of the clusters that no stage selects is called (rest).
    pub name: String,
    #[serde(default)]
    pub state: StageState,
    /// What it waits for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// How many clusters belong to it.
    #[serde(default)]
    pub targets: u32,
    /// How many of them have been given the release.
    #[serde(default)]
    pub started: u32,
    /// How many of them have been healthy with all of it.
    #[serde(default)]
    pub passed: u32,
    /// How many of them are out of touch.
    #[serde(default)]
    pub silent: u32,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub approved_by: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_at: Option<Time>,
    /// When its first cluster was started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// Since when all of its clusters have been healthy. The soak runs from then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub healthy_since: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StageState {
    #[default]
    Pending,
    WaitingForApproval,
    WaitingForWindow,
    Progressing,
    Soaking,
    Passed,
    Failed,
}

/// Which release each cluster is to have. Only the policy's latest release holds this.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Assignments {
    /// The release of every cluster that no group lists. If absent, they keep what they have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub others: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<ClusterGroup>,
    /// The clusters that were given this release, and have not passed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub under_way: Vec<StartedCluster>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterGroup {
    /// If absent, these clusters keep what they have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<u32>,
    /// A rollback returned them to that release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub returned: bool,
    /// They missed the first release, and have nothing of the policy's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub empty: bool,
    pub clusters: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StartedCluster {
    pub name: String,
    pub since: Time,
}

/// Lets one release start one stage. The right to create it is the right to approve.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self == oldSelf",
    "message": "an approval cannot be changed"
}]))]
pub struct ApprovalSpec {
    /// The name of the release.
    #[schemars(length(min = 1, max = 253))]
    pub release: String,
    /// That release's spec.id.
    #[serde(rename = "releaseID")]
    #[schemars(length(min = 1, max = 64))]
    pub release_id: String,
    #[schemars(length(min = 1, max = 63))]
    pub stage: String,
    /// Your user name, as `kubectl auth whoami` prints it. Any other is refused.
    #[schemars(length(min = 1, max = 512))]
    pub approver: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalStatus {
    #[serde(flatten)]
    pub common: Common,
}
