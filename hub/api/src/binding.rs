//! ResourceBinding and ClusterResourceBinding.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::drift::{PlacementStatus, TakeOver};
use crate::failover::{EvictionTask, Home};
use crate::is_default;
use crate::object::{NamespacedName, Object, ObjectKey, any_object};
use crate::policy::{ConflictResolution, OwnRules, Rules};
use crate::status::{Common, Health, Phase, Time};

pub type Binding = Object<BindingSpec, BindingStatus>;

impl Binding {
    /// The template's identity. The namespace is always the binding's own, so that the right to
    /// write bindings in one namespace reaches no other.
    pub fn key(&self) -> ObjectKey {
        let resource = &self.spec.resource;
        ObjectKey::new(&resource.api_version, &resource.kind, self.namespace(), &resource.name)
    }
}

impl BindingSpec {
    pub fn eviction(&self, cluster: &str) -> Option<&EvictionTask> {
        self.graceful_eviction_tasks.iter().find(|task| task.from_cluster == cluster)
    }

    pub fn take_over(&self) -> Option<TakeOver> {
        let by_resolution = (self.rules.conflict_resolution == ConflictResolution::Overwrite)
            .then_some(TakeOver::Always);
        self.towline.rules.apply_strategy.when_to_take_over.or(by_resolution)
    }

    /// The policy that governs it, or else the last one that did.
    pub fn last_policy(&self) -> Option<&NamespacedName> {
        self.towline.policy.as_ref().or_else(|| self.towline.handover.as_ref()?.from.as_ref())
    }

    pub fn follows_workloads(&self) -> bool {
        self.towline.placed == Some(Placed::WithWorkloads)
    }

    /// Whether the rules are a policy's that still governs it.
    pub fn has_own_rules(&self) -> bool {
        self.towline.policy.is_some() && !self.towline.dormant
    }
}

/// Where one template is placed. The hub writes it; deleting it deletes nothing else.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingSpec {
    pub resource: TemplateRef,
    /// The template's replica count, for kinds that have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_requirements: Option<ReplicaRequirements>,
    /// The bindings that have this object as a dependency, up to 100. It goes to their clusters too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_by: Vec<RequiredBy>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub graceful_eviction_tasks: Vec<EvictionTask>,
    /// Set this to a later time to have the template scheduled afresh, even if it holds data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reschedule_triggered_at: Option<Time>,
    /// The result of scheduling.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<TargetCluster>,
    #[serde(flatten)]
    pub rules: Rules,
    #[serde(default)]
    pub towline: BindingExtras,
}

/// The template.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct TemplateRef {
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The template's version when its content was last taken.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TargetCluster {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
}

/// What one replica asks for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaRequirements {
    #[serde(default)]
    pub resource_request: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequiredBy {
    #[serde(flatten)]
    pub binding: NamespacedName,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<TargetCluster>,
}

/// How the clusters were chosen. Works carry it too, so that a lost binding moves nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Basis {
    /// A hash of the placement, without the affinity terms that are not in use.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub placement_hash: String,
    /// The affinity term in use.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub affinity_name: String,
    /// Each cluster has a share of the replicas, rather than all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub divided: bool,
    /// The last cluster by name wins a tie. The template's first UID decided this, so that a restore
    /// with new UIDs moves nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ties_go_to_last: bool,
}

/// A change of policy that has not taken effect.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Handover {
    /// The former policy, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<NamespacedName>,
    /// It was deleted, so no other policy may remove a copy until it is activated.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Placed {
    /// It goes to the clusters of its policy's workloads.
    WithWorkloads,
    /// Its policy places no workload, so it was scheduled by itself.
    Alone,
}

/// Towline's own fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingExtras {
    /// The governing policy; without a namespace, a ClusterPropagationPolicy. Absent when none
    /// selects the template any more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<NamespacedName>,
    #[serde(flatten)]
    pub rules: OwnRules,
    /// A hash of the template's user content.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub content_hash: String,
    /// A hash of that content and of the policy's rules.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub basis: Basis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<Home>,
    /// A hash of the policy's rules, while they differ from the ones here.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pending: String,
    /// Set this to the value of pending to activate that change, and no later one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub activate: String,
    /// The rules here came by such a request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub activated_by_request: bool,
    /// No policy's placement was ever copied here, so the clusters stay as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dormant: bool,
    /// The last rescheduleTriggeredAt that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rescheduled_for: Option<Time>,
    /// Clusters that take over from copies which are leaving. Those copies stay until all of these
    /// are Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replacements: Vec<String>,
    /// The policy whose rules are here no longer governs the template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handover: Option<Handover>,
    /// What its CRD's or its own annotation says: it is a custom resource, but no workload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub supporting: bool,
    /// How a supporting object got its clusters, under a placement that chooses among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placed: Option<Placed>,
    /// Clusters that it had before it followed its workloads, and keeps until its placement is edited.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strays: Vec<String>,
    /// Scheduling has shrunk a share of this StatefulSet, so a Work that is made again keeps its claims.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_claims: bool,
    /// The template was deleted without its pods, so the next one goes to the same clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaned: bool,
    /// The template was deleted. The binding goes when its last copy has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingStatus {
    #[serde(flatten)]
    pub common: Common,
    /// The revision that this status describes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
    /// What activating the policy would change.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pending_change: String,
    /// The last generation that was scheduled, and when.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduler_observed_generation: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_scheduled_time: Option<Time>,
    /// The affinity term in use.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub scheduler_observing_affinity_name: String,
    /// One entry per cluster, by name. Past 200 clusters or 512 KiB it holds the worst, and the
    /// Works hold the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aggregated_status: Vec<ClusterEntry>,
    /// The clusters whose copy differs from the template, within the same bounds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placement_statuses: Vec<PlacementStatus>,
}

/// Exact counts of clusters by state.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Summary {
    /// Clusters that should have a copy. The next six counts add up to this.
    pub targets: i32,
    pub ready: i32,
    /// Waiting for the current revision, as when suspended or in a rollout, or for it to become healthy.
    pub progressing: i32,
    /// Not ready within the progress deadline.
    pub degraded: i32,
    /// Has drift that is not put right, or under ReportDiff, a diff.
    pub drifted: i32,
    /// The member refused the current revision, or an override failed.
    pub failed: i32,
    /// Out of touch, so nothing is known.
    pub unreachable: i32,
    /// Clusters that still have a copy, and should not.
    pub leaving: i32,
    /// Entries that were cut from aggregatedStatus.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted: i32,
    /// Entries that were cut from placementStatuses.
    #[serde(skip_serializing_if = "is_default")]
    pub omitted_placements: i32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterEntry {
    pub cluster_name: String,
    #[serde(default)]
    pub phase: Phase,
    /// Why the phase is what it is, in one word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Whether the current revision is applied. Deprecated: use phase.
    #[serde(default)]
    pub applied: bool,
    /// Why the phase is not Ready.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub applied_message: String,
    #[serde(default)]
    pub health: Health,
    /// The copy's status on the member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub status: Option<Value>,
    /// The revision that was last applied there.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub applied_revision: String,
}
