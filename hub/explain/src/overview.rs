//! Clusters and placements at a glance, as their stored status has them.

use std::collections::BTreeMap;

use serde::Serialize;
use towline_api::binding::{Binding, ClusterEntry};
use towline_api::cluster::{Cluster, NodeSummary, Taint};
use towline_api::object::ResourceIdentifier;
use towline_api::status::{
    ACTIVATED, Common, DEGRADED, EVICTION_SUPPRESSED, Phase, READY, SCHEDULED, Time, Truth,
};
use towline_plan::model::{Labels, Reason, policy_title, taints};
use towline_plan::status::excused::excused_remark;
use towline_quantity::Resources;

use crate::titles::template_of;

/// How something stands, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Failed,
    Unscheduled,
    Unreachable,
    /// The user may not read what would tell.
    Unknown,
    Drifted,
    Unhealthy,
    Progressing,
    Waiting,
    Leaving,
    Ready,
}

impl State {
    /// For a stored reason why something is not Ready.
    fn of(reason: &str) -> Option<Self> {
        use Reason::*;
        Some(match Reason::parse(reason)? {
            AppliedFailed | OverrideFailed | RuleFailed | FailedToReportDiff
            | ClusterNotReachable | RolledBack | ManifestMissing => Self::Failed,
            ClusterNotReady | ClusterStatusUnknown | ClusterStatusNeverUpdated => Self::Unreachable,
            Drifted | FoundDiff => Self::Drifted,
            Unhealthy => Self::Unhealthy,
            RolloutWaiting | SuspendDispatching | PendingActivation | WaitingForBackend
            | WaitingForRelease | WaitingForApproval | WaitingForWindow | ReleasePaused
            | ReleaseHalted => Self::Waiting,
            Removing | WaitingToRemove => Self::Leaving,
            _ => return None,
        })
    }
}

/// `None` also for a reason that only a newer hub knows.
fn remedy(stored_reason: &str) -> Option<&'static str> {
    Reason::parse(stored_reason)?.remedy()
}

/// Whether something is Ready, why not, and what to do about it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Outlook {
    pub phase: Phase,
    pub state: State,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<&'static str>,
}

impl Outlook {
    pub(crate) fn new(state: State, reason: impl ToString, message: impl Into<String>) -> Self {
        let reason = reason.to_string();
        let phase = if state == State::Ready { Phase::Ready } else { Phase::Progressing };
        Self { phase, state, next: remedy(&reason), reason, message: message.into() }
    }

    pub(crate) fn not_observed() -> Self {
        let message = "the hub has not acted on the latest change";
        Self::new(State::Progressing, Reason::NotObserved, message)
    }

    /// A word on an earlier generation counts for nothing.
    pub(crate) fn of(status: &Common, generation: i64) -> Self {
        let ready =
            status.condition(READY).filter(|ready| ready.observed_generation == Some(generation));
        let Some(ready) = ready else { return Self::not_observed() };
        let state = match State::of(&ready.reason) {
            _ if ready.status == "True" => State::Ready,
            Some(state) => state,
            None if status.truth(SCHEDULED, generation) == Truth::False => State::Unscheduled,
            None => State::Progressing,
        };
        Self { phase: status.phase, ..Self::new(state, &ready.reason, &ready.message) }
    }

    pub fn is_ready(&self) -> bool {
        self.state == State::Ready
    }
}

/// A condition that a user should know of, besides Ready.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Notice {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub condition: String,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<&'static str>,
}

impl Notice {
    pub(crate) fn new(condition: &str, reason: impl ToString, message: impl Into<String>) -> Self {
        let reason = reason.to_string();
        Self { condition: condition.into(), next: remedy(&reason), reason, message: message.into() }
    }
}

fn notices(binding: &Binding) -> Vec<Notice> {
    let status = &binding.status.common;
    let ready_reason = status.condition(READY).and_then(|ready| Reason::parse(&ready.reason));
    let ready_says_so = ready_reason == Some(Reason::PendingActivation);
    let unusual = status.conditions.iter().filter(|condition| match condition.type_.as_str() {
        DEGRADED => condition.status == "True",
        EVICTION_SUPPRESSED => {
            condition.status != "Unknown"
                && Reason::parse(&condition.reason) != Some(Reason::NothingToEvict)
        }
        ACTIVATED => condition.status == "False" && !ready_says_so,
        _ => false,
    });
    let unusual = unusual.map(|stored| Notice::new(&stored.type_, &stored.reason, &stored.message));
    let excused = excused_remark(&binding.status.excused);
    unusual.chain(excused.map(|remark| Notice::new("", Reason::ClusterNotReady, remark))).collect()
}

/// A template that has a binding.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Placement {
    pub template: ResourceIdentifier,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    #[serde(flatten)]
    pub outlook: Outlook,
    /// On how many of its targets it is Ready.
    pub ready: i32,
    pub targets: i32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
}

impl Placement {
    pub fn of(binding: &Binding) -> Self {
        let summary = binding.status.summary.clone().unwrap_or_default();
        Self {
            template: template_of(binding),
            policy: binding.spec.towline.policy.as_ref().map(policy_title),
            outlook: Outlook::of(&binding.status.common, binding.generation()),
            ready: if binding.is_observed() { summary.ready } else { 0 },
            targets: summary.targets,
            notices: notices(binding),
        }
    }

    /// Trouble first.
    pub fn order(&self) -> impl Ord + use<> {
        let ResourceIdentifier { namespace, name, kind, .. } = self.template.clone();
        (self.outlook.state, self.notices.is_empty(), namespace, name, kind)
    }
}

/// One cluster's copy of a template.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct CopyOverview {
    pub state: State,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// What is wrong with its pods. The message begins with it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cause: String,
    /// Whether it has the current revision.
    pub updated: bool,
}

/// By cluster. A status lists only the worst clusters of many, and counts the rest.
pub fn copies(binding: &Binding) -> BTreeMap<&str, CopyOverview> {
    let Binding { spec, status, .. } = binding;
    let listed = if binding.is_observed() { &status.aggregated_status[..] } else { &[] };
    let state_of = |entry: &ClusterEntry| match entry.phase {
        Phase::Ready => State::Ready,
        _ => State::of(&entry.reason).unwrap_or(State::Progressing),
    };
    // The clusters that are not listed are Ready if the list has all that the counts call not Ready.
    let is_troubled = |state: &State| !matches!(state, State::Ready | State::Leaving);
    let troubled = listed.iter().map(state_of).filter(is_troubled).count();
    let rest_is_ready = binding.is_observed()
        && status.summary.as_ref().is_some_and(|summary| {
            summary.omitted > 0 && usize::try_from(summary.targets - summary.ready) == Ok(troubled)
        });
    let unlisted = if rest_is_ready {
        CopyOverview {
            state: State::Ready,
            message: String::new(),
            cause: String::new(),
            updated: true,
        }
    } else {
        let message = "the binding's status does not say; see the Work".into();
        CopyOverview { state: State::Progressing, message, cause: String::new(), updated: false }
    };
    let mut copies = BTreeMap::new();
    if !spec.towline.remove {
        let needed = spec.required_by.iter().flat_map(|user| &user.clusters);
        let targets = spec.clusters.iter().chain(needed);
        copies.extend(targets.map(|target| (target.name.as_str(), unlisted.clone())));
    }
    for entry in listed {
        let state = state_of(entry);
        let updated = state == State::Ready || entry.applied_revision == status.revision;
        let message = entry.applied_message.clone();
        let cause = entry.cause.clone();
        copies.insert(&entry.cluster_name, CopyOverview { state, message, cause, updated });
    }
    copies
}

/// How much of one resource a cluster's pods ask for.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Usage {
    pub resource: &'static str,
    pub allocatable: String,
    pub percent: i64,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    #[serde(flatten)]
    pub outlook: Outlook,
    pub labels: Labels,
    pub provider: String,
    pub region: String,
    /// As `key:effect`.
    pub taints: Vec<String>,
    pub kubernetes_version: String,
    pub agent_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<NodeSummary>,
    pub usage: Vec<Usage>,
    pub orphans: i64,
    /// The hub replica that the agent last connected to.
    pub replica: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_expiry: Option<Time>,
}

impl Member {
    pub fn of(cluster: &Cluster) -> Self {
        let Cluster { spec, status, .. } = cluster;
        let summary = status.resource_summary.clone().unwrap_or_default();
        let offered = Resources::parse(&summary.allocatable);
        let used = Resources::parse(&summary.allocated);
        let usage = |resource| {
            let allocatable = summary.allocatable.get(resource)?.clone();
            Some(Usage { resource, allocatable, percent: used.percent_of(&offered, resource)? })
        };
        let describe = |taint: &Taint| format!("{}:{:?}", taint.key, taint.effect);
        // An edit to a Cluster's spec says nothing about its link.
        let judged = status.common.condition(READY).and_then(|ready| ready.observed_generation);
        Self {
            name: cluster.name().into(),
            outlook: Outlook::of(&status.common, judged.unwrap_or_default()),
            labels: cluster.metadata.labels.clone().unwrap_or_default(),
            provider: spec.provider.clone(),
            region: spec.region.clone(),
            taints: taints(cluster).iter().map(describe).collect(),
            kubernetes_version: status.kubernetes_version.clone(),
            agent_version: status.agent_version.clone(),
            nodes: status.node_summary,
            usage: ["cpu", "memory", "pods"].into_iter().filter_map(usage).collect(),
            orphans: status.orphans.as_ref().map_or(0, |orphans| orphans.count),
            replica: status.link.as_ref().map(|link| link.replica.clone()).unwrap_or_default(),
            certificate_expiry: status.certificate_expiry.clone(),
        }
    }

    /// Trouble first.
    pub fn order(&self) -> impl Ord + use<> {
        (self.outlook.state, self.taints.is_empty() && self.orphans == 0, self.name.clone())
    }
}
