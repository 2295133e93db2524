//! The requests that find, release and delete one object. They work whichever of its kind's versions
//! the member still serves, and however deeply the object is nested.

use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::Request;
use serde_json::json;
use towline_kube::api::{ApiError, Served, call, found};
use towline_kube::raw::Raw;
use towline_proto::v1::{Cascade, ObjectId};

use crate::agent::Agent;
use crate::object::{LiveObject, readable};
use crate::ownership::{MANAGED_LABEL, RELEASE_MANAGER, WAS_RELEASED_ANNOTATION};
use crate::reconcile::decide::{Failure, RemovalTarget};
use crate::watch::served_versions;

/// A missing object is named in the answer. A missing version is not, and says nothing of the object.
fn is_missing_version(error: &ApiError, id: &ObjectId) -> bool {
    matches!(error, ApiError::Refused(status)
        if status.code == 404 && status.details.as_ref().is_none_or(|details| details.name != id.name))
}

/// Reads past the cache, because an object that has lost its label is not in it.
pub(super) async fn find(
    agent: &Agent,
    id: &ObjectId,
    version: &str,
) -> Result<Option<RemovalTarget>, ApiError> {
    let read = async |served: Served| {
        let raw = call(served.api_of::<Raw>(&agent.client, &id.namespace).get(&id.name)).await?;
        let parsed = readable(&raw);
        let is_whole = parsed.is_ok();
        let (Ok(object) | Err(object)) = parsed;
        let live = LiveObject::new(id, &object);
        Ok::<_, ApiError>(RemovalTarget { served, object, is_whole, live })
    };
    if let Some(watched) = agent.managed.get(id, version).await? {
        match read(watched.served).await {
            Err(error) if is_missing_version(&error, id) => {}
            answer => return found(answer),
        }
    }
    for served in served_versions(&agent.client, &id.group, &id.kind).await? {
        match read(served).await {
            Err(error) if is_missing_version(&error, id) => {}
            answer => return found(answer),
        }
    }
    Ok(None)
}

/// Removes only the label. The annotations and `managedFields` still show who applied the object, so
/// that it can be taken back without conflict.
pub(super) async fn release(
    agent: &Agent,
    served: &Served,
    id: &ObjectId,
    resource_version: &str,
    annotate: bool,
) -> Result<(), Failure> {
    let mut metadata =
        json!({"resourceVersion": resource_version, "labels": {MANAGED_LABEL: null}});
    if annotate {
        metadata["annotations"] = json!({WAS_RELEASED_ANNOTATION: "true"});
    }
    let patch = Patch::Merge(json!({"metadata": metadata}));
    let params = PatchParams::apply(RELEASE_MANAGER);
    let api = served.api_of::<Raw>(&agent.client, &id.namespace);
    agent.leadership.confirm().await?;
    let answer = found(call(api.patch(&id.name, &params, &patch)).await)?;
    answer.map(drop).ok_or(Failure::Conflict)
}

/// Returns the object's finalizers, if it is still there.
pub(super) async fn delete(
    agent: &Agent,
    served: &Served,
    id: &ObjectId,
    uid: String,
    cascade: Cascade,
) -> Result<Option<Vec<String>>, Failure> {
    // The policy is always stated, because by default a Job would leave its pods behind.
    let params = match cascade {
        Cascade::Background => DeleteParams::background(),
        Cascade::Orphan => DeleteParams::orphan(),
        Cascade::Foreground => DeleteParams::foreground(),
    };
    let params = params.preconditions(Preconditions { uid: Some(uid), resource_version: None });
    let api = served.api(&agent.client, &id.namespace);
    let request = Request::new(api.resource_url()).delete(&id.name, &params);
    let request = request.map_err(|error| ApiError::from(kube::Error::BuildRequest(error)))?;
    agent.leadership.confirm().await?;
    // The answer is the object or a Status, which has no deletion time.
    let answer = found(call(agent.client.request::<Raw>(request)).await)?;
    let metadata = answer.ok_or(Failure::Conflict)?.metadata;
    Ok(metadata.deletion_timestamp.map(|_| metadata.finalizers.unwrap_or_default()))
}
