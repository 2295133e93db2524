//! The clusters, as far as decisions depend on them.

use std::collections::BTreeMap;

use towline_api::cluster::Cluster;
use towline_api::status::READY;

pub type Labels = BTreeMap<String, String>;

/// By name. A Cluster that is being deleted is no part of it.
pub type Fleet = BTreeMap<String, Member>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Member {
    pub labels: Labels,
    /// Why the cluster is not Ready. While this is set, its reports count for nothing.
    pub trouble: Option<String>,
}

impl Member {
    pub fn of(cluster: &Cluster) -> Option<Self> {
        // An edit to the Cluster's spec says nothing about its link, so any generation will do.
        let trouble = match cluster.status.common.condition(READY) {
            Some(ready) if ready.status == "True" => None,
            Some(ready) => Some(ready.message.clone()),
            None => Some("the agent has not connected yet".into()),
        };
        let labels = cluster.metadata.labels.clone().unwrap_or_default();
        (!cluster.is_deleting()).then_some(Self { labels, trouble })
    }
}

/// Why a cluster's reports do not count, if they do not.
pub fn trouble<'a>(fleet: &'a Fleet, cluster: &str) -> Option<&'a str> {
    fleet
        .get(cluster)
        .map_or(Some("the cluster is not in the fleet"), |member| member.trouble.as_deref())
}
