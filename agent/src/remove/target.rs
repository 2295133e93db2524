//! The requests that find, release and delete one object. They work whichever of its kind's versions
//! the member still serves, and however deeply the object is nested.

use std::sync::Arc;

use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::Request;
use serde_json::{Value, json};
use towline_proto::v1::{Cascade, ObjectId};
use towline_runtime::api::{ApiError, Served, call, found};
use towline_runtime::raw::Raw;

use crate::Agent;
use crate::live::{Live, readable};
use crate::marks::{FIELD_MANAGER, MANAGED_LABEL};
use crate::reconcile::Failure;
use crate::versions::served_versions;

pub(super) struct Target<'a> {
    pub(super) id: &'a ObjectId,
    pub(super) object: Value,
    pub(super) live: Live,
    served: Served,
    agent: &'a Agent,
}

/// A missing object is named in the answer. A missing version is not, and says nothing of the object.
fn is_missing_version(error: &ApiError, id: &ObjectId) -> bool {
    matches!(error, ApiError::Refused(status)
        if status.code == 404 && status.details.as_ref().is_none_or(|details| details.name != id.name))
}

impl<'a> Target<'a> {
    /// Reads past the cache: an object that lost its label is not in it.
    pub(super) async fn find(
        agent: &'a Arc<Agent>,
        id: &'a ObjectId,
        version: &str,
    ) -> Result<Option<Self>, ApiError> {
        let client = &agent.client;
        let read = async |served: Served| {
            let raw = call(served.api_of::<Raw>(client, &id.namespace).get(&id.name)).await?;
            let (Ok(object) | Err(object)) = readable(&raw);
            Ok::<_, ApiError>(Self { id, live: Live::new(id, &object), object, served, agent })
        };
        if let Some(watched) = agent.watched(id, version).await? {
            match read(watched.served).await {
                Err(error) if is_missing_version(&error, id) => {}
                answer => return found(answer),
            }
        }
        for served in served_versions(client, &id.group, &id.kind).await? {
            match read(served).await {
                Err(error) if is_missing_version(&error, id) => {}
                answer => return found(answer),
            }
        }
        Ok(None)
    }

    pub(super) fn plural(&self) -> &str {
        &self.served.resource.plural
    }

    fn api(&self) -> Api<Raw> {
        self.served.api_of(&self.agent.client, &self.id.namespace)
    }

    /// The annotations stay, and with them the record of who applied the object, so that it can be
    /// taken back without conflict.
    pub(super) async fn release(&self) -> Result<(), Failure> {
        let unmarked = Patch::Merge(json!({"metadata": {
            "resourceVersion": self.live.resource_version,
            "labels": {MANAGED_LABEL: null},
        }}));
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        self.agent.turn.confirm().await?;
        let answer = found(call(self.api().patch(&self.id.name, &params, &unmarked)).await)?;
        answer.map(drop).ok_or(Failure::Overtaken)
    }

    /// Returns what the object waits for, if it is still there.
    pub(super) async fn delete(&self, cascade: Cascade) -> Result<Option<Vec<String>>, Failure> {
        // Always stated: by default, a Job would leave its pods behind.
        let params = match cascade {
            Cascade::Background => DeleteParams::background(),
            Cascade::Orphan => DeleteParams::orphan(),
            Cascade::Foreground => DeleteParams::foreground(),
        };
        let uid = Some(self.live.uid.clone());
        let params = params.preconditions(Preconditions { uid, resource_version: None });
        let request = Request::new(self.api().resource_url()).delete(&self.id.name, &params);
        let request = request.map_err(|error| ApiError::from(kube::Error::BuildRequest(error)))?;
        self.agent.turn.confirm().await?;
        // The answer is the object or a Status, which has no deletion time.
        let answer = found(call(self.agent.client.request::<Raw>(request)).await)?;
        let metadata = answer.ok_or(Failure::Overtaken)?.metadata;
        Ok(metadata.deletion_timestamp.map(|_| metadata.finalizers.unwrap_or_default()))
    }
}
