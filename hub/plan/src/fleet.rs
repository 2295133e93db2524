//! The clusters, as far as decisions depend on them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use towline_api::cluster::{ApiEnablement, Cluster, Effect, ResourceSummary, Taint};
use towline_api::keys::{NOT_READY, UNREACHABLE};
use towline_api::selectors::ClusterField;
use towline_api::status::READY;
use towline_resources::Resources;

pub type Labels = BTreeMap<String, String>;

/// By name. A Cluster that is being deleted is no part of it.
pub type Fleet = BTreeMap<String, Member>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Member {
    pub traits: Arc<Traits>,
    /// Why the cluster is not Ready. While this is set, its reports count for nothing.
    pub trouble: Option<String>,
    /// `None` if it is not known.
    pub free: Option<Arc<Resources>>,
    /// The hub's uptime when the cluster last became Ready, or stopped being so.
    pub since: Duration,
    /// It has joined, but its record has no word from its agent, as after a restore.
    pub awaited: bool,
}

/// What time it is. Timers run on the hub's uptime, which no other clock can move.
#[derive(Debug, Clone, Default)]
pub struct Clock {
    pub now: Timestamp,
    pub uptime: Duration,
    /// How long the hub has run without a pause, and with its API server at hand. No timer is older.
    pub awake_for: Duration,
    pub grace: Duration,
    pub toleration: Duration,
}

impl Clock {
    /// How long the cluster has been Ready, or not Ready, as it is now.
    pub(crate) fn lasted(&self, member: &Member) -> Duration {
        self.uptime.saturating_sub(member.since).min(self.awake_for)
    }

    /// The same for something that has a stored time.
    pub(crate) fn elapsed(&self, since: Timestamp) -> Duration {
        Duration::try_from(self.now.duration_since(since)).unwrap_or_default().min(self.awake_for)
    }
}

/// What decides whether a cluster fits a policy.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Traits {
    pub labels: Labels,
    pub provider: Option<String>,
    pub region: Option<String>,
    pub zones: Vec<String>,
    pub taints: Vec<Taint>,
    pub purged: bool,
    /// `None` if they are not known.
    pub apis: Option<Arc<Vec<ApiEnablement>>>,
}

impl Traits {
    pub(crate) fn field(&self, field: ClusterField) -> &[String] {
        match field {
            ClusterField::Provider => self.provider.as_slice(),
            ClusterField::Region => self.region.as_slice(),
            ClusterField::Zone => &self.zones,
        }
    }

    pub(crate) fn serves(&self, api_version: &str, kind: &str) -> bool {
        let has = |api: &ApiEnablement| {
            api.group_version == api_version
                && api.resources.iter().any(|served| served.kind == kind)
        };
        self.apis.as_ref().is_none_or(|apis| apis.iter().any(has))
    }
}

pub(crate) fn free(summary: &ResourceSummary) -> Resources {
    let mut free = Resources::parse(&summary.allocatable);
    free.subtract(&Resources::parse(&summary.allocated));
    free.subtract(&Resources::parse(&summary.allocating));
    free
}

/// The cluster's own taints, with the one that its health calls for.
pub(crate) fn taints(cluster: &Cluster) -> Vec<Taint> {
    let by_health = match cluster.status.common.condition(READY).map(|ready| ready.status.as_str())
    {
        Some("True") => None,
        Some("Unknown") => Some(UNREACHABLE),
        _ => Some(NOT_READY),
    };
    let is_own = |taint: &&Taint| {
        taint.effect == Effect::NoExecute || ![NOT_READY, UNREACHABLE].contains(&taint.key.as_str())
    };
    let own = cluster.spec.taints.iter().filter(is_own).cloned();
    own.chain(by_health.map(|key| Taint::new(key, Effect::NoSchedule))).collect()
}

impl Member {
    pub(crate) fn is_silent(&self) -> bool {
        self.trouble.is_some() && self.traits.taints.iter().any(|taint| taint.key == UNREACHABLE)
    }

    pub fn of(cluster: &Cluster) -> Option<Self> {
        // An edit to the Cluster's spec says nothing about its link, so any generation will do.
        let trouble = match cluster.status.common.condition(READY) {
            Some(ready) if ready.status == "True" => None,
            Some(ready) => Some(ready.message.clone()),
            None => Some("the agent has not connected yet".into()),
        };
        let (spec, given) = (cluster.whole_spec(), |text: &String| {
            Some(text.clone()).filter(|text| !text.is_empty())
        });
        let traits = Traits {
            labels: cluster.metadata.labels.clone().unwrap_or_default(),
            provider: given(&spec.provider),
            region: given(&spec.region),
            zones: spec.zones.iter().cloned().chain(given(&spec.zone)).collect(),
            taints: taints(cluster),
            purged: spec.towline.purge,
            apis: cluster.status.api_enablements.clone(),
        };
        let free = cluster.status.resource_summary.as_ref().map(|summary| Arc::new(free(summary)));
        let awaited =
            trouble.is_some() && traits.apis.is_none() && !spec.towline.key_fingerprint.is_empty();
        (!cluster.is_deleting()).then(|| Self {
            traits: Arc::new(traits),
            trouble,
            free,
            since: Duration::ZERO,
            awaited,
        })
    }
}

/// Why a cluster's reports do not count, if they do not.
pub fn trouble<'a>(fleet: &'a Fleet, cluster: &str) -> Option<&'a str> {
    fleet
        .get(cluster)
        .map_or(Some("the cluster is not in the fleet"), |member| member.trouble.as_deref())
}
