//! A cluster's link, and what it holds.

use std::collections::BTreeSet;

use serde::Serialize;
use towline_api::cluster::{Cluster, Orphan};
use towline_api::object::ResourceIdentifier;
use towline_api::status::{Condition, READY};

use crate::overview::{CopyOverview, Member, copies};
use crate::snapshot::Snapshot;
use crate::titles::template_of;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterExplanation {
    #[serde(flatten)]
    pub member: Member,
    /// Besides Ready.
    pub conditions: Vec<Condition>,
    /// Trouble first.
    pub holds: Vec<Held>,
    /// Set if `holds` is known for this namespace only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_namespace: Option<String>,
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
    pub copy: CopyOverview,
}

pub fn explain_cluster(snapshot: &Snapshot, cluster: &Cluster) -> ClusterExplanation {
    let name = cluster.name();
    let conditions = cluster.status.common.conditions.iter().map(|condition| &**condition);
    let orphans = cluster.status.orphans.as_ref();
    let mut holds = Vec::new();
    for binding in snapshot.bindings() {
        let Some(copy) = copies(binding).remove(name) else { continue };
        let target = binding.spec.clusters.iter().find(|target| target.name == name);
        let replicas = target.and_then(|target| target.replicas);
        holds.push(Held { template: template_of(binding), replicas, copy });
    }
    holds.sort_by_cached_key(|held| {
        (held.copy.state, held.template.namespace.clone(), held.template.name.clone())
    });
    ClusterExplanation {
        member: Member::of(cluster),
        conditions: conditions.filter(|condition| condition.type_ != READY).cloned().collect(),
        holds,
        only_namespace: snapshot.only_namespace.clone(),
        orphan_objects: orphans.map(|orphans| orphans.objects.clone()).unwrap_or_default(),
        unseen: snapshot.unseen.clone(),
    }
}
