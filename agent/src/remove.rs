//! Deleting and releasing. This is the only code that deletes anything on a member.

use std::sync::Arc;

use kube::api::{DeleteParams, GroupVersionKind, Patch, PatchParams, Preconditions};
use serde_json::{Value, json};
use towline_proto::v1::{Intent, ObjectId, Outcome, Report};
use towline_runtime::api::{ApiError, Served, call, discover, found};

use crate::Agent;
use crate::holdings::Task;
use crate::live::Live;
use crate::marks::{FIELD_MANAGER, MANAGED_LABEL};
use crate::reconcile::Failure;
use crate::writer::to_value;

pub(crate) fn removed() -> Report {
    Report { outcome: Outcome::Removed.into(), ..Report::default() }
}

/// `object` is left holding what was read of the member's object.
pub(crate) async fn remove(
    agent: &Arc<Agent>,
    id: &ObjectId,
    task: &Task,
    object: &mut Option<Value>,
) -> Result<Report, Failure> {
    let order = &task.order;
    agent.observe(id, None);
    // Stored first, or a restart could bring the object back.
    let forgotten = agent.store.forget(&agent.holdings, id).await;
    forgotten.map_err(|error| {
        Failure::Refused(format!("the removal cannot be recorded in the agent's store: {error}"))
    })?;
    if order.intent() == Intent::Forget {
        return Ok(removed());
    }
    let Some(served) = served(agent, id, &order.version).await? else { return Ok(removed()) };
    let api = served.api(&agent.client, &id.namespace);
    // Read past the cache: an object that lost its label is not in it.
    *object = found(call(api.get(&id.name)).await)?.map(to_value);
    let live = object.as_ref().map(|object| Live::new(id, object));
    let Some(mut live) = live.filter(|live| task.memory.owns(live)) else { return Ok(removed()) };
    if !agent.holdings.is_current(id, order) {
        return Err(Failure::Overtaken);
    }

    if order.intent() == Intent::Release {
        // The annotations stay, and with them the record of who applied the object, so that it can be
        // taken back without conflict.
        let unmarked = json!({"metadata": {
            "resourceVersion": live.resource_version,
            "labels": {MANAGED_LABEL: null},
        }});
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        found(call(api.patch(&id.name, &params, &Patch::Merge(unmarked))).await)?;
        return Ok(removed());
    }

    if live.finalizers.is_none() {
        // In the background, or a Job would leave its pods behind.
        let params = DeleteParams::background()
            .preconditions(Preconditions { uid: Some(live.uid), resource_version: None });
        let lingering =
            found(call(api.delete(&id.name, &params)).await)?.and_then(|answer| answer.left());
        match lingering
            .map(|object| Live::new(id, &to_value(object)))
            .filter(|live| live.finalizers.is_some())
        {
            Some(deleting) => live = deleting,
            None => return Ok(removed()),
        }
    }
    let message = match live.finalizers.unwrap_or_default().as_slice() {
        [] => "the member is deleting the object".into(),
        finalizers => format!("the deletion waits for the finalizer {}", finalizers.join(", ")),
    };
    Ok(Report {
        outcome: Outcome::Removing.into(),
        message,
        resource: served.resource.plural,
        ..Report::default()
    })
}

/// The kind in any version: the member may have been upgraded past the one that was applied.
async fn served(
    agent: &Arc<Agent>,
    id: &ObjectId,
    version: &str,
) -> Result<Option<Served>, ApiError> {
    if let Some(watched) = agent.watched(id, version).await? {
        return Ok(Some(watched.served));
    }
    let groups = call(agent.client.list_api_groups()).await?.groups;
    for other in
        groups.iter().filter(|group| group.name == id.group).flat_map(|group| &group.versions)
    {
        if let Some(served) =
            discover(&agent.client, &GroupVersionKind::gvk(&id.group, &other.version, &id.kind))
                .await?
        {
            return Ok(Some(served));
        }
    }
    Ok(None)
}
