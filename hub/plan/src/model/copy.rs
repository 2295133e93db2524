//! One object on one cluster: why it is there, what is ordered for it, and how it stands.
//!
//! A copy is stored as a Work. [`stored_work`](super::stored_work) maps between the two, so no
//! decision depends on the Work's fields.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use towline_api::binding::Basis;
use towline_api::content::Recreated;
use towline_api::drift::{ApplyStrategy, WHOLE_OBJECT};
use towline_api::interpretation::Script;
use towline_api::keys::{CLUSTER_POLICY_NAME, EXECUTION_PREFIX, POLICY_NAME, POLICY_NAMESPACE};
use towline_api::manifest::Manifest;
use towline_api::object::{LocalReference, NamespacedName, ObjectKey};
use towline_api::status::{READY, Truth};
use towline_api::work::{
    ConfigMark, CopyState, HeldRemoval, ManifestStatus, RemoveReason, Report, WorkStatus,
};

use super::kind::interpreter;
use super::reason::Reason;
use super::revision::Revision;
use super::verdict::stored_reason;
use super::work_metadata::WorkMetadata;

/// Why the object is on the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Its own binding scheduled it there.
    Target,
    /// Only workloads that need it keep it there.
    Required,
    /// It is a Namespace, and only the objects in it keep it there.
    NamespaceOfContents,
    /// No template made the Work. It is left to whoever wrote it.
    HandWritten,
}

/// Whether the object stays on the cluster. Only a stored `Remove` takes it away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Keep,
    /// Failover has moved the workload away under `purgeMode: Never`, and a user must let this go.
    Retain,
    /// Only a hand-written Work gives no reason.
    Remove(Option<RemoveReason>),
}

/// What the agent is told to do with the object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Apply,
    /// Report how the member's object differs, and write nothing.
    Compare,
    /// Report its status, but apply and repair nothing.
    Suspend,
    Delete {
        cascade: Cascade,
        /// No user ordered this, so the object must stay if deleting it would cost a volume claim.
        spare_data: bool,
        /// Nor is its template gone, so it must stay for a workload that the hub has lost sight of.
        spare_support: bool,
    },
    /// Leave it running, and take Towline's marks off it.
    Release,
    /// Stop comparing it.
    Forget,
}

/// What a deletion does to the object's dependents, as in `kubectl delete --cascade`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cascade {
    Background,
    Foreground,
    Orphan,
}

/// What the hub wants of one copy. The Work's fields of the same names have longer descriptions.
#[derive(Debug, Clone, PartialEq)]
pub struct CopySpec {
    pub manifest: Manifest,
    pub role: Role,
    pub order: Order,
    pub revision: Revision,
    /// The template's, at that revision.
    pub content_hash: String,
    /// Under stages, the `content_mark` of what it was made from.
    pub content: String,
    pub recreated: Option<Recreated>,
    /// This cluster's share.
    pub replicas: Option<i32>,
    /// It waits in a rollout, and was given more replicas of the revision that it has.
    pub resized: bool,
    /// How the clusters were chosen, so that a lost binding can be made again.
    pub basis: Basis,
    pub apply_strategy: ApplyStrategy,
    pub suspended: bool,
    /// A removal releases the object, and does not delete it.
    pub preserve: bool,
    /// It is not healthy until a controller has written its status.
    pub needs_status: bool,
    /// It is healthy until then, whatever the shipped rule for its kind says.
    pub exists_is_enough: bool,
    /// The scripts that its agent runs.
    pub scripts: Vec<Script>,
    /// What a script that reflects its status is told of the template.
    pub template_generation: Option<i64>,
    /// Scheduling has shrunk it, so scaling down must keep its volume claims.
    pub keeps_claims: bool,
    /// What must be on this cluster for as long as this object is.
    pub dependencies: Vec<LocalReference>,
    /// The rules whose scripts named them.
    pub dependency_rules: Vec<String>,
    /// Under `restartOnChange`, what its pods read.
    pub configs: Vec<ConfigMark>,
    /// The workloads that have it as a dependency here.
    pub required_by: Vec<LocalReference>,
    /// One of the workloads that it supports here, if they are why it is here.
    pub supports: Option<LocalReference>,
    /// A workload that needed it was released, and may still run.
    pub serves_unmanaged: bool,
    /// Pods that it served were left running without their workload.
    pub serves_orphan: bool,
    /// Its template was deleted, and the order to remove it waits for other objects to leave.
    pub held_removal: Option<HeldRemoval>,
    /// Its deleted template's policy, if that removes its objects in order.
    pub policy: Option<NamespacedName>,
}

impl CopySpec {
    /// This is the one place that says whether a removal deletes, releases or only forgets.
    pub fn action(&self) -> Action {
        let only_compares = self.apply_strategy.only_compares();
        match self.order {
            Order::Remove(_) if only_compares => Action::Forget,
            Order::Remove(_) if self.preserve => Action::Release,
            // The member would make another, and the tokens of all pods that use it would be void.
            Order::Remove(_) if self.manifest.key().is_default_account() => Action::Release,
            Order::Remove(reason) => Action::Delete {
                cascade: match reason {
                    Some(RemoveReason::TemplateOrphaned) => Cascade::Orphan,
                    Some(RemoveReason::StoppedFirst) => Cascade::Foreground,
                    _ => Cascade::Background,
                },
                spare_data: reason.is_some_and(|reason| !reason.is_users_order()),
                spare_support: reason
                    .is_some_and(|reason| !reason.is_users_order() && !reason.ends_template()),
            },
            _ if only_compares => Action::Compare,
            _ if self.suspended => Action::Suspend,
            _ => Action::Apply,
        }
    }

    /// The JSON pointers whose values are written only to create the object.
    pub fn paths_left_to_member(&self) -> Vec<String> {
        let of_kind = interpreter(self.manifest.key()).set_only_at_creation(self.manifest.json());
        let of_kind = of_kind.iter().map(|path| (*path).into());
        self.apply_strategy.ignore_paths.iter().cloned().chain(of_kind).collect()
    }

    pub fn deletes(&self) -> bool {
        matches!(self.action(), Action::Delete { .. })
    }

    pub fn is_removal(&self) -> bool {
        matches!(self.order, Order::Remove(_))
    }

    pub fn remove_reason(&self) -> Option<RemoveReason> {
        match self.order {
            Order::Remove(reason) => reason,
            Order::Keep | Order::Retain => None,
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ClusterCopy {
    pub metadata: WorkMetadata,
    pub spec: Arc<CopySpec>,
    pub status: WorkStatus,
    /// The id of its manifest, if that is stored apart from the Work.
    pub stored_as: Option<String>,
}

impl ClusterCopy {
    /// No other copy that shared the spec sees the change.
    pub fn spec_mut(&mut self) -> &mut CopySpec {
        Arc::make_mut(&mut self.spec)
    }

    /// The namespace and name of the Work.
    pub fn reference(&self) -> NamespacedName {
        NamespacedName { namespace: self.namespace().into(), name: self.name().into() }
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    /// Empty for a Work outside every cluster's namespace.
    pub fn cluster(&self) -> &str {
        self.namespace().strip_prefix(EXECUTION_PREFIX).unwrap_or_default()
    }

    /// The policy that the Work's annotations name.
    pub fn named_policy(&self) -> Option<NamespacedName> {
        let annotation = |key: &str| self.metadata.rest.annotations.as_ref()?.get(key).cloned();
        Some(match annotation(POLICY_NAME) {
            Some(name) => NamespacedName { namespace: annotation(POLICY_NAMESPACE)?, name },
            None => {
                NamespacedName { namespace: String::new(), name: annotation(CLUSTER_POLICY_NAME)? }
            }
        })
    }

    /// The identity of the object on the member.
    pub fn key(&self) -> &ObjectKey {
        self.spec.manifest.key()
    }

    /// Whether its manifest is stored apart and was not found, so that `spec` has only the reference.
    pub fn lacks_manifest(&self) -> bool {
        self.spec.manifest.refers_to().is_some()
    }

    pub fn only_compares(&self) -> bool {
        self.spec.apply_strategy.only_compares()
    }

    /// The workloads that it says it is here for.
    pub fn served(&self) -> impl Iterator<Item = &LocalReference> {
        self.spec.required_by.iter().chain(&self.spec.supports)
    }

    /// Whether the report is about this very Work and generation. It counts for no other.
    pub fn is_answered_by(&self, report: &Report) -> bool {
        report.generation == self.generation() && report.work_uid == self.uid()
    }

    pub fn current_report(&self) -> Option<&Report> {
        self.status.report.as_ref().filter(|report| self.is_answered_by(report))
    }

    /// What the agent says of the current generation.
    pub fn state(&self) -> Option<CopyState> {
        self.current_report().map(|report| report.state)
    }

    /// The object as the agent last saw it, at whichever generation.
    pub fn observed(&self) -> Option<&ManifestStatus> {
        self.status.manifest_statuses.first().map(Arc::as_ref)
    }

    /// The object's own status at that time. Null if it had none.
    pub fn observed_status(&self) -> Value {
        self.observed().map(ManifestStatus::status).unwrap_or_default()
    }

    /// What a condition of the Work says of its current generation.
    pub fn truth(&self, condition: &str) -> Truth {
        self.status.common.truth(condition, self.generation())
    }

    pub fn is_ready(&self) -> bool {
        self.truth(READY) == Truth::True
    }

    /// Whether its status says that its cluster is out of touch, and that all was well until then.
    pub(crate) fn was_only_away(&self) -> bool {
        self.status.doubt.is_none()
            && stored_reason(&self.status.common, READY) == Some(Reason::ClusterNotReady)
    }

    /// Whether the member has accepted any revision of the object.
    pub fn was_applied(&self) -> bool {
        !self.status.applied_revision.is_empty()
    }

    /// Whether a suspension has so far kept it from its member.
    pub(crate) fn is_unstarted(&self) -> bool {
        self.spec.suspended && !self.was_applied()
    }

    /// Whether it is a Job that a suspension has so far kept from its member, so that its share can change.
    pub(crate) fn is_unstarted_job(&self) -> bool {
        interpreter(self.key()).facts().has_fixed_share && self.is_unstarted()
    }

    /// Whether the agent last saw no object, and left it so: it only compares, or leaves drift.
    pub(crate) fn is_missing_from_member(&self) -> bool {
        let Some(observed) = self.observed() else { return false };
        let diffs = observed.diff_details.iter().flat_map(|details| details.found.as_ref());
        let drifts = observed.drift_details.iter().flat_map(|details| details.found.as_ref());
        diffs.chain(drifts).any(|difference| difference.path == WHOLE_OBJECT)
    }

    /// Whether the member last accepted another revision than the one that it is to have.
    pub fn runs_an_older_revision(&self) -> bool {
        self.was_applied() && self.status.applied_revision != self.spec.revision.0
    }

    /// Whether pods of an earlier revision may run. A partition or `OnDelete` keeps some while it is healthy.
    pub(crate) fn may_have_old_pods(&self) -> bool {
        self.state() != Some(CopyState::Healthy)
            || interpreter(self.key()).old_pods(&self.observed_status()) > 0
    }

    /// Whether the agent has carried out the order to remove the object.
    pub fn is_removed(&self) -> bool {
        self.spec.is_removal() && self.state() == Some(CopyState::Removed)
    }

    /// Whether it is removed but its pods still run: the agent released it, left it, or deleted it without them.
    pub fn left_pods_running(&self) -> bool {
        let is_orphaning = self.spec.remove_reason() == Some(RemoveReason::TemplateOrphaned);
        let is_released = || {
            self.spec.action() == Action::Release
                && interpreter(self.key()).facts().is_workload(false)
        };
        self.is_removed()
            && (is_orphaning || is_released() || self.observed().is_some_and(|object| object.left))
    }

    /// Whether `next` is of another template of the same name, so that this copy must go first. A Job
    /// is meant to run again even if it is the same.
    pub(crate) fn is_replaced_by(&self, next: &CopySpec) -> bool {
        self.spec.recreated != next.recreated
            && !self.spec.is_removal()
            && !self.only_compares()
            && !next.apply_strategy.only_compares()
            && (self.spec.manifest != next.manifest
                || interpreter(self.key()).facts().runs_to_completion && next.recreated.is_some())
    }

    /// Whether this is the last manifest that was healthy here.
    pub(crate) fn was_last_healthy_with(&self, manifest: &Manifest) -> bool {
        let last = self.status.last_healthy.as_ref();
        last.is_some_and(|last| last.manifest_hash == last_healthy_key(manifest))
    }

    /// Since when its present manifest has been healthy.
    pub(crate) fn healthy_since(&self) -> Option<Timestamp> {
        let since = self.status.last_healthy.as_ref()?.since.as_ref()?;
        self.was_last_healthy_with(&self.spec.manifest).then_some(since.0)
    }
}

/// How `status.lastHealthy` names a manifest. It is stored, so it can never change.
pub(crate) fn last_healthy_key(manifest: &Manifest) -> String {
    manifest.refers_to().unwrap_or_else(|| manifest.id()).chars().take(16).collect()
}
