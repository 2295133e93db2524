//! The member clusters, as far as decisions depend on them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use towline_api::cluster::{ApiEnablement, Cluster, Effect, ResourceSummary, Taint};
use towline_api::keys::{NOT_READY, POLICY_TAINTS, UNREACHABLE};
use towline_api::selectors::ClusterField;
use towline_api::status::READY;
use towline_quantity::Resources;

use super::added_taints::added_taints;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub type Labels = BTreeMap<String, String>;

/// By name. A Cluster that is being deleted is no part of it.
pub type Fleet = BTreeMap<String, Member>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Member {
    pub traits: Arc<Traits>,
    /// Why the cluster is not Ready. While this is set, its reports count for nothing.
    pub not_ready: Option<String>,
    /// Its free capacity. `None` if that is not known.
    pub free: Option<Arc<Resources>>,
    /// The hub's uptime when the cluster last became Ready, or stopped being so.
    pub since: Duration,
    /// It has joined, but its Cluster has no word from its agent yet, as after a restore.
    pub awaited: bool,
}

impl Member {
    pub fn of(cluster: &Cluster) -> Option<Self> {
        if cluster.is_deleting() {
            return None;
        }
        // An edit to the Cluster's spec says nothing about its link, so any generation will do.
        let not_ready = match cluster.status.common.condition(READY) {
            Some(ready) if ready.status == "True" => None,
            Some(ready) => Some(ready.message.clone()),
            None => Some("the agent has not connected yet".into()),
        };
        let spec = cluster.whole_spec();
        let given = |text: &String| (!text.is_empty()).then(|| text.clone());
        let mut annotations = cluster.metadata.annotations.clone().unwrap_or_default();
        annotations.remove(LAST_APPLIED);
        annotations.remove(POLICY_TAINTS);
        let traits = Traits {
            annotations,
            labels: cluster.metadata.labels.clone().unwrap_or_default(),
            provider: given(&spec.provider),
            region: given(&spec.region),
            zones: spec.zones.iter().cloned().chain(given(&spec.zone)).collect(),
            taints: taints(cluster),
            policy_taints: added_taints(cluster).into_iter().map(|added| added.taint).collect(),
            purged: spec.towline.purge,
            apis: cluster.status.api_enablements.clone(),
        };
        let has_joined = !spec.towline.key_fingerprint.is_empty();
        Some(Self {
            awaited: has_joined && not_ready.is_some() && traits.apis.is_none(),
            traits: Arc::new(traits),
            not_ready,
            free: cluster.status.resource_summary.as_ref().map(|summary| Arc::new(free(summary))),
            since: Duration::ZERO,
        })
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.not_ready.is_none()
    }

    /// Whether its agent has stopped sending heartbeats.
    pub(crate) fn is_silent(&self) -> bool {
        !self.is_ready() && self.traits.taints.iter().any(|taint| taint.key == UNREACHABLE)
    }
}

/// What decides whether a cluster fits a policy, and what overrides make of its copies.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Traits {
    pub labels: Labels,
    /// Only the placeholders in overrides read these.
    pub annotations: Labels,
    pub provider: Option<String>,
    pub region: Option<String>,
    pub zones: Vec<String>,
    pub taints: Vec<Taint>,
    /// Those of the taints that a ClusterTaintPolicy added. They are no user's order.
    pub policy_taints: Vec<Taint>,
    /// A user has ordered everything removed from it.
    pub purged: bool,
    /// The APIs that it serves. `None` if they are not known.
    pub apis: Option<Arc<Vec<ApiEnablement>>>,
}

impl Traits {
    pub fn field(&self, field: ClusterField) -> &[String] {
        match field {
            ClusterField::Provider => self.provider.as_slice(),
            ClusterField::Region => self.region.as_slice(),
            ClusterField::Zone => &self.zones,
        }
    }

    pub(crate) fn serves(&self, api_version: &str, kind: &str) -> bool {
        let has_kind = |api: &ApiEnablement| {
            api.group_version == api_version
                && api.resources.iter().any(|served| served.kind == kind)
        };
        self.apis.as_ref().is_none_or(|apis| apis.iter().any(has_kind))
    }
}

pub(crate) fn free(summary: &ResourceSummary) -> Resources {
    let mut free = Resources::parse(&summary.allocatable);
    free.subtract(&Resources::parse(&summary.allocated));
    free.subtract(&Resources::parse(&summary.allocating));
    free
}

/// Whether the hub itself adds and removes this taint, by the Ready condition.
pub(crate) fn is_health_taint(taint: &Taint) -> bool {
    taint.effect == Effect::NoSchedule && [NOT_READY, UNREACHABLE].contains(&taint.key.as_str())
}

/// The taints that users and policies gave the cluster, and the one that its Ready condition calls for.
pub fn taints(cluster: &Cluster) -> Vec<Taint> {
    let ready = cluster.status.common.condition(READY);
    let by_health = match ready.map(|ready| ready.status.as_str()) {
        Some("True") => None,
        Some("Unknown") => Some(UNREACHABLE),
        _ => Some(NOT_READY),
    };
    let users = cluster.spec.taints.iter().filter(|taint| !is_health_taint(taint)).cloned();
    users.chain(by_health.map(|key| Taint::new(key, Effect::NoSchedule))).collect()
}

/// Whether so much of the fleet is silent that the fault may be the hub's.
pub(crate) fn is_mostly_silent(fleet: &Fleet) -> bool {
    let silent = fleet.values().filter(|member| member.is_silent()).count();
    fleet.len() >= 3 && silent * 100 > fleet.len() * 55
}

/// Why a cluster's reports do not count. `None` if they do.
pub fn why_not_ready<'a>(fleet: &'a Fleet, cluster: &str) -> Option<&'a str> {
    match fleet.get(cluster) {
        Some(member) => member.not_ready.as_deref(),
        None => Some("the cluster is not in the fleet"),
    }
}
