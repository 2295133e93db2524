//! Finds the workloads that the agent placed, and that are still on the member with no Work: orphans,
//! and those that it released. The hub may know nothing of them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::ListParams;
use towline_proto::v1::ObjectId;

use super::dependents::{SearchError, list_metadata};
use super::removal;
use crate::agent::Agent;
use crate::object::{interpreter, may_refer_to};
use crate::ownership::{MANAGED_LABEL, names_itself};
use crate::reconcile::decide::UnmanagedWorkload;

/// The agent keeps no record of what it released, so it looks among these: group, kind and resource.
const RELEASED_KINDS: [(&str, &str, &str); 5] = [
    ("apps", "Deployment", "deployments"),
    ("apps", "StatefulSet", "statefulsets"),
    ("apps", "DaemonSet", "daemonsets"),
    ("batch", "CronJob", "cronjobs"),
    ("batch", "Job", "jobs"),
];

/// Those in the target's namespace, or in all if it has none. One that has ended needs nothing, and is left out.
pub(super) async fn find(
    agent: &Agent,
    target: &ObjectId,
) -> Result<Vec<UnmanagedWorkload>, SearchError> {
    let mut candidates = orphans(agent, &target.namespace).await?;
    for (group, kind, plural) in RELEASED_KINDS {
        let api = format!("apis/{group}/v1");
        let keep = |metadata| if_released(group, kind, metadata);
        let all = ListParams::default();
        match list_metadata(&agent.client, (&api, plural), &target.namespace, all, keep).await {
            Ok(released) => candidates.extend(released.into_iter().map(|id| (id, "v1".into()))),
            // It places only what it can watch.
            Err(SearchError::Api(error)) if matches!(error.code(), Some(403 | 404)) => {}
            Err(error) => return Err(error),
        }
    }
    let mut found = Vec::new();
    for (id, version) in candidates {
        let read = removal::find(agent, &id, &version).await?;
        if let Some(read) = read.filter(|read| !interpreter(&id).has_ended(&read.object)) {
            let refers_to_target = may_refer_to(&id, read.is_whole.then_some(&read.object), target);
            found.push(UnmanagedWorkload { id, policy: read.live.policy, refers_to_target });
        }
    }
    Ok(found)
}

/// With the version of each one's kind.
async fn orphans(agent: &Agent, namespace: &str) -> Result<Vec<(ObjectId, String)>, SearchError> {
    if agent.store.may_lack_orphans() {
        let mut why = String::from("it is still looking for what it has placed");
        if let Some(failure) = &*agent.orphan_search_failure.lock() {
            why += &format!(", and {failure}");
        }
        return Err(SearchError::Incomplete(why));
    }
    let is_wanted = |id: &ObjectId| {
        (namespace.is_empty() || id.namespace == namespace)
            && interpreter(id).facts().is_workload(false)
            && agent.options.allows(id)
    };
    let mut found = Vec::new();
    for id in agent.desired.orphans_among(is_wanted) {
        let Some(task) = agent.desired.task(&id) else { continue };
        let watched = agent.managed.get_orphan(&id, &task.order.version).await?;
        let Some(watched) = watched else { continue };
        if let Some(why) = watched.failure {
            return Err(SearchError::Incomplete(why));
        }
        if watched.live.is_some_and(|live| task.state.owns(&live) && live.finalizers.is_none()) {
            found.push((id, watched.served.resource.version));
        }
    }
    Ok(found)
}

/// A release takes off the label, and leaves the annotations.
fn if_released(group: &str, kind: &str, metadata: ObjectMeta) -> Option<ObjectId> {
    let id = ObjectId {
        group: group.into(),
        kind: kind.into(),
        namespace: metadata.namespace.clone()?,
        name: metadata.name.clone()?,
    };
    let is_released = names_itself(&id, &metadata)
        && metadata.labels.is_none_or(|labels| !labels.contains_key(MANAGED_LABEL))
        && metadata.deletion_timestamp.is_none();
    is_released.then_some(id)
}
