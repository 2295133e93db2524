//! Finds the workloads that are on the member with no Work. The hub may know nothing of them.

use towline_kube::api::ApiError;
use towline_proto::v1::ObjectId;

use crate::agent::Agent;
use crate::object::interpreter;
use crate::reconcile::decide::OrphanedWorkload;

/// Those in the namespace, or in all if it is empty.
pub(super) async fn workloads(
    agent: &Agent,
    namespace: &str,
) -> Result<Vec<OrphanedWorkload>, ApiError> {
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
            return Err(ApiError::Unreachable(why));
        }
        let own = watched.live.filter(|live| task.state.owns(live) && live.finalizers.is_none());
        found.extend(own.map(|live| OrphanedWorkload { id, policy: live.policy.clone() }));
    }
    Ok(found)
}
