//! A cluster's link, and what it holds.

use std::collections::BTreeSet;

use serde::Serialize;
use towline_api::cluster::{Cluster, Orphan};
use towline_api::object::ResourceIdentifier;
use towline_api::status::{Condition, READY};

use crate::view::overview::{Copy, Member, copies};
use crate::view::snapshot::Snapshot;
use crate::view::template_of;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterExplanation {
    #[serde(flatten)]
    pub member: Member,
    /// Besides Ready.
    pub conditions: Vec<Condition>,
    /// Trouble first.
    pub holds: Vec<Held>,
    /// The first of them.
    pub orphan_objects: Vec<Orphan>,
    pub unseen: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Held {
    pub template: ResourceIdentifier,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    #[serde(flatten)]
    pub copy: Copy,
}

pub fn explain_cluster(snapshot: &Snapshot, cluster: &Cluster) -> ClusterExplanation {
    let (name, status) = (cluster.name(), &cluster.status);
    let mut holds: Vec<_> = snapshot
        .bindings
        .values()
        .filter_map(|binding| {
            let target = binding.spec.clusters.iter().find(|target| target.name == name);
            Some(Held {
                copy: copies(binding).remove(name)?,
                template: template_of(binding),
                replicas: target.and_then(|target| target.replicas),
            })
        })
        .collect();
    holds.sort_by_cached_key(|held| {
        (held.copy.state, held.template.namespace.clone(), held.template.name.clone())
    });
    ClusterExplanation {
        member: Member::of(cluster),
        conditions: status
            .common
            .conditions
            .iter()
            .filter(|condition| condition.type_ != READY)
            .cloned()
            .collect(),
        holds,
        orphan_objects: status
            .orphans
            .as_ref()
            .map(|orphans| orphans.objects.clone())
            .unwrap_or_default(),
        unseen: snapshot.unseen.clone(),
    }
}
