//! Finds a pod that still uses an object which its workload no longer names. The hub knows of such pods
//! only from the object's Work, and that may have been lost.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::core::Request;
use towline_kube::raw::Raw;
use towline_proto::v1::ObjectId;

use super::dependents::{Owners, SearchError, list_pages, pods_not_ended};
use super::removal;
use crate::agent::Agent;
use crate::object::{depends_on, group_and_kind, readable};
use crate::ownership::names_itself;
use crate::reconcile::decide::OldPod;

/// Whole pods are read, so a page is small.
const PAGE_SIZE: u32 = 100;
/// References can form a ring.
const MAX_OWNERS_ABOVE: usize = 8;

/// A pod that is on its way out does not count, nor one whose workload the agent did not place.
pub(super) async fn find(agent: &Agent, target: &ObjectId) -> Result<Option<OldPod>, SearchError> {
    let mut owners = Owners::new(&agent.client);
    let mut seen = HashSet::new();
    for pod in pods_using(agent, target).await? {
        let Some(owner) = controller(&pod).filter(|owner| seen.insert(owner.uid.clone())) else {
            continue;
        };
        let placed = placed_workload(&mut owners, owner, &target.namespace).await?;
        let Some((workload, version)) = placed else { continue };
        let read = removal::find(agent, &workload, &version).await?;
        if let Some(read) = read.filter(|read| !depends_on(&workload, &read.object, target)) {
            let is_released = !read.live.labelled;
            return Ok(Some(OldPod { name: pod.name.unwrap_or_default(), workload, is_released }));
        }
    }
    Ok(None)
}

async fn pods_using(agent: &Agent, target: &ObjectId) -> Result<Vec<ObjectMeta>, SearchError> {
    let request = Request::new(format!("/api/v1/namespaces/{}/pods", target.namespace));
    let any_pod = ObjectId { kind: "Pod".into(), ..ObjectId::default() };
    let if_using = |pod: Raw| {
        let (Ok(object) | Err(object)) = readable(&pod);
        let ObjectMeta { name, owner_references, deletion_timestamp, .. } = pod.metadata;
        let is_using = deletion_timestamp.is_none() && depends_on(&any_pod, &object, target);
        is_using.then(|| ObjectMeta { name, owner_references, ..ObjectMeta::default() })
    };
    let params = pods_not_ended().limit(PAGE_SIZE);
    list_pages(&agent.client, |params| request.list(params), params, if_using).await
}

/// The first that the agent placed, from this owner upwards, with the version of its kind. `None` too if
/// one on the way is gone or going, since its pods then follow.
async fn placed_workload(
    owners: &mut Owners<'_>,
    mut owner: OwnerReference,
    namespace: &str,
) -> Result<Option<(ObjectId, String)>, SearchError> {
    for _ in 0..MAX_OWNERS_ABOVE {
        let read = owners.read(&owner, namespace).await?;
        let Some(read) = read.filter(|read| read.deletion_timestamp.is_none()) else { break };
        let (group, kind) = group_and_kind(&owner);
        let namespace = read.namespace.clone().unwrap_or_default();
        let id = ObjectId { group, kind, namespace, name: owner.name };
        if names_itself(&id, &read) {
            let version = owner.api_version.rsplit('/').next().unwrap_or_default();
            return Ok(Some((id, version.into())));
        }
        let Some(above) = controller(&read) else { break };
        owner = above;
    }
    Ok(None)
}

fn controller(metadata: &ObjectMeta) -> Option<OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true)).cloned()
}
