//! ResourceBinding and ClusterResourceBinding.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::attributes::is_default;
use crate::fields::content::{Deleted, History};
use crate::fields::drift::{PlacementStatus, TakeOver};
use crate::fields::failover::{EvictionTask, Home};
use crate::fields::interpretation::{DependencyLookup, Interpretation};
use crate::fields::manifest::any_object;
use crate::fields::object::{NamespacedName, Object, ObjectKey};
use crate::fields::rebalance::Rebalance;
pub use crate::fields::schedule::{Basis, TargetCluster};
use crate::fields::status::{Common, Health, Phase, Time};
use crate::kinds::policy::{ConflictResolution, OwnRules, Rules};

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
        let by_resolution = match self.rules.conflict_resolution {
            ConflictResolution::Abort => None,
            ConflictResolution::Overwrite => Some(TakeOver::Always),
        };
        self.towline.rules.apply_strategy.when_to_take_over.or(by_resolution)
    }

    /// The policy that governs the template, or else the last one that did.
    pub fn last_policy(&self) -> Option<&NamespacedName> {
        self.towline.policy.as_ref().or_else(|| self.former_policy())
    }

    /// The policy whose rules stay in effect until a change of policy is activated.
    pub fn former_policy(&self) -> Option<&NamespacedName> {
        self.towline.handover.as_ref()?.from.as_ref()
    }

    /// Whether its rules are, or may still be, those of a policy in the template's namespace.
    pub fn has_namespaced_rules(&self) -> bool {
        self.towline.namespaced_rules
            || self.last_policy().is_some_and(|policy| !policy.namespace.is_empty())
    }

    /// The template's deletion, for as long as a rollout keeps its copies.
    pub fn postponed_deletion(&self) -> Option<&Deleted> {
        self.towline.history.as_ref()?.deleted.as_ref()
    }

    /// Whether a user has deleted the template.
    pub fn is_deleted(&self) -> bool {
        self.towline.remove || self.postponed_deletion().is_some()
    }

    /// Whether a rebalancer's request has yet to be answered.
    pub fn awaits_rebalance(&self) -> bool {
        self.towline.rebalance.as_ref().is_some_and(|asked| asked.outcome.result.is_none())
    }

    pub fn is_staged(&self) -> bool {
        self.towline.history.as_ref().is_some_and(|history| history.staged)
    }

    /// Whether the cluster's release goes without the object.
    pub fn is_left_out_on(&self, cluster: &str) -> bool {
        let history = self.towline.history.as_ref();
        history.is_some_and(|history| {
            history.not_on.binary_search_by(|name| name.as_str().cmp(cluster)).is_ok()
        })
    }

    pub fn follows_workloads(&self) -> bool {
        self.towline.placed == Some(Placed::WithWorkloads)
    }

    /// Whether the binding's rules come from a policy that still governs the template.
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
    /// The bindings that have this object as a dependency, up to 100. The object is sent to their
    /// clusters too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub required_by: Vec<RequiredBy>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub graceful_eviction_tasks: Vec<EvictionTask>,
    /// Set this to a later time to have the template scheduled again from scratch, even if it holds
    /// data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reschedule_triggered_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub workload_affinity_groups: WorkloadAffinityGroups,
    /// The result of scheduling.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<TargetCluster>,
    #[serde(flatten)]
    pub rules: Rules,
    #[serde(default)]
    pub towline: BindingExtras,
}

/// The groups that placement.workloadAffinity puts the workload in, each as key=value.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkloadAffinityGroups {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub affinity_group: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub anti_affinity_group: String,
}

impl WorkloadAffinityGroups {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        [&self.affinity_group, &self.anti_affinity_group]
            .into_iter()
            .filter(|name| !name.is_empty())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mobility {
    /// It leaves a drained cluster, but not one that has failed.
    DrainOnly,
    /// It moves only on a user's order.
    Pinned,
    /// It has run to its end, and its groups no longer go by it.
    Ended,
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
    /// The template's resourceVersion when the hub last read its content.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub resource_version: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobShare {
    pub cluster: String,
    pub completions: i32,
    /// They were completed, and the cluster is no longer a target.
    #[serde(default, skip_serializing_if = "is_default")]
    pub done: bool,
}

/// The resources that one replica requests.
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
    /// Past 1,000 in all, each cluster is listed only under the first binding that needs the object there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<TargetCluster>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct ToleratedTaint {
    pub cluster: String,
    /// As KEY=VALUE:EFFECT.
    pub taint: String,
}

/// A change of policy that has not taken effect.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Handover {
    /// The former policy, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<NamespacedName>,
    /// The former policy was deleted. No other policy may remove a copy until that policy is activated
    /// for this template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Placed {
    /// The object goes to the clusters of its policy's workloads.
    WithWorkloads,
    /// Its policy places no workload, so the object was scheduled by itself.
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
    /// A hash of the template's user content. For a Secret, this and every revision on the binding are
    /// keyed with the Secret's annotation towline.dev/seal-key.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub content_hash: String,
    /// A hash of the template's user content and of the policy's rules.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub basis: Basis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<Home>,
    /// A hash of the policy's rules. It is set while they differ from this binding's, which means that
    /// a change waits for activation.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pending: String,
    /// Set this to the value of pending to activate that change, and no later one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub activate: String,
    /// The binding's rules were activated through the activate field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub activated_by_request: bool,
    /// No policy's placement has ever been copied to this binding, so its clusters stay as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dormant: bool,
    /// The last rescheduleTriggeredAt that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rescheduled_for: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rebalance: Option<Box<Rebalance>>,
    /// Clusters that take over from copies which are leaving. Those copies stay until all of these
    /// are Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replacements: Vec<String>,
    /// Set when the policy that this binding's rules came from no longer governs the template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handover: Option<Handover>,
    /// A ClusterPropagationPolicy governs, but the rules in effect are still a PropagationPolicy's. So
    /// PlacementLimits apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaced_rules: bool,
    /// The taints that a PropagationPolicy tolerated on the template's clusters while it was allowed to. A
    /// PlacementLimit that forbids this later evicts nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerated: Vec<ToleratedTaint>,
    /// The template is a custom resource that is not a workload, as the annotation
    /// towline.dev/supporting says on it or on its CRD.
    #[serde(default, skip_serializing_if = "is_default")]
    pub supporting: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub interpretation: Interpretation,
    /// Each cluster's part of a Divided Job's completions, which cannot be changed once the Job has begun.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub job_shares: Vec<JobShare>,
    /// Where the hub looks for the dependencies that a script names by labels, or outside the core group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependency_lookups: Vec<DependencyLookup>,
    /// How a supporting object got its clusters, when the placement chooses among clusters:
    /// WithWorkloads if it follows its policy's workloads, Alone if the policy places none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placed: Option<Placed>,
    /// Clusters that a supporting object was on before it began to follow its workloads. It stays on
    /// them until its placement is edited.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub strays: Vec<String>,
    /// For a workload in workloadAffinityGroups that cannot move freely: DrainOnly, Pinned, or Ended for
    /// a Job that is over. The others of its group leave a cluster only if it can too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mobility: Option<Mobility>,
    /// Scheduling has reduced a cluster's share of this StatefulSet. A Work that is recreated therefore
    /// keeps the volume claims of the removed replicas.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeps_claims: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Box<History>>,
    /// The template was deleted with --cascade=orphan, so its pods still run. A new template of the
    /// same name goes to the same clusters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaned: bool,
    /// The template was deleted. The binding is deleted once its last copy has been removed.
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
    /// The targets that are out of touch, and that maxSilent excuses, up to 200. Ready says nothing of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excused: Vec<String>,
    /// The PlacementLimits that some copy is outside of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outside_limits: Vec<String>,
    /// What activating the policy would change.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pending_change: String,
    /// The binding's last generation that was scheduled. lastScheduledTime says when.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scheduler_observed_generation: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_scheduled_time: Option<Time>,
    /// The affinity term in use.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub scheduler_observing_affinity_name: String,
    /// One entry per cluster, sorted by name. Past 200 clusters or 512 KiB it holds only those in the
    /// worst state; read the Works for the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aggregated_status: Vec<ClusterEntry>,
    /// The clusters whose copy differs from the template, within the same limits as aggregatedStatus.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placement_statuses: Vec<PlacementStatus>,
    /// The clusters that failover or a drain would move the copy off, but cannot, up to 200.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked_moves: Vec<BlockedMove>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlockedMove {
    pub cluster_name: String,
    pub cause: MoveCause,
    /// Why the copy stays: a reason of the EvictionSuppressed condition.
    pub reason: String,
}

/// Why the copy should leave: a NoExecute taint that a user set, one that a ClusterTaintPolicy set, a
/// cluster that is not Ready, or its own health.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MoveCause {
    Taint,
    PolicyTaint,
    ClusterNotReady,
    Unhealthy,
}

/// Exact counts of clusters by state.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Summary {
    /// Clusters that should have a copy. It is the sum of ready, progressing, degraded, drifted, failed
    /// and unreachable.
    pub targets: i32,
    pub ready: i32,
    /// Waiting for the current revision, as when suspended or in a rollout, or for it to become healthy.
    pub progressing: i32,
    /// Not ready within the progress deadline.
    pub degraded: i32,
    /// Has drift that is not repaired, or under ReportDiff, a diff.
    pub drifted: i32,
    /// The member refused the current revision, or an override failed.
    pub failed: i32,
    /// The cluster is unreachable, so the copy's state is unknown.
    pub unreachable: i32,
    /// How many of the unreachable ones maxSilent excuses.
    #[serde(skip_serializing_if = "is_default")]
    pub excused: i32,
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
    /// What is wrong with the copy's pods, if the agent has found that. Equal causes have equal text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cause: String,
    #[serde(default)]
    pub health: Health,
    /// The copy's status on the member.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub status: Option<Value>,
    /// The revision that was last applied on this cluster.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub applied_revision: String,
}
