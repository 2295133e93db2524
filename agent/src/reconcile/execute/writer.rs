//! The requests that read and write one object. Where the API server cannot take a write as a
//! server-side apply, the same write is sent in another form.

use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Resource};
use serde_json::{Value, json};
use towline_kube::api::{ApiError, call, found};

use crate::drift::{Managers, guarded_patch};
use crate::leader::Leadership;
use crate::ownership::{FIELD_MANAGER, POLICY_MANAGER, REPAIR_MANAGER};
use crate::reconcile::decide::{Overwrite, Refusal, Write};
use crate::reconcile::refusals::{has_repeated_keys, has_version_clash};

/// No object has this resource version. An apply that asks for it creates a missing object and
/// conflicts with an existing one, in one request and with no race.
const ONLY_IF_ABSENT: &str = "1";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Run {
    Real,
    Dry,
}

pub(super) struct Writer<'a> {
    pub(super) api: Api<DynamicObject>,
    pub(super) name: &'a str,
    pub(super) leadership: &'a Leadership,
}

fn to_value(object: DynamicObject) -> Value {
    let metadata = serde_json::to_value(object.meta()).unwrap_or_default();
    let mut value = if object.data.is_object() { object.data } else { json!({}) };
    value["metadata"] = metadata;
    if let Some(types) = object.types {
        value["apiVersion"] = types.api_version.into();
        value["kind"] = types.kind.into();
    }
    value
}

/// Makes a write fail if the object has changed since it was read.
fn guard(body: &mut Value, object: &Value) {
    body["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
}

impl Writer<'_> {
    pub(super) async fn get(&self) -> Result<Option<Value>, ApiError> {
        Ok(found(call(self.api.get(self.name)).await)?.map(to_value))
    }

    async fn patch(&self, patch: Patch<Value>, manager: &str, run: Run) -> Result<Value, ApiError> {
        if run == Run::Real {
            self.leadership.confirm().await?;
        }
        let mut params = PatchParams::apply(manager);
        params.dry_run = run == Run::Dry;
        params.force = matches!(patch, Patch::Apply(_));
        call(self.api.patch(self.name, &params, &patch)).await.map(to_value)
    }

    pub(super) async fn write(&self, write: Write) -> Result<Value, Refusal> {
        match write {
            Write::Create(body) => self.create(body).await.map_err(Refusal::Create),
            Write::Apply { mut body, uid } => {
                body["metadata"]["uid"] = uid.into();
                let answer = self.patch(Patch::Apply(body), FIELD_MANAGER, Run::Real).await;
                answer.map_err(Refusal::Apply)
            }
            Write::Overwrite(overwrite) => {
                self.overwrite(overwrite, Run::Real).await.map_err(Refusal::Overwrite)
            }
        }
    }

    async fn create(&self, body: Value) -> Result<Value, ApiError> {
        let mut guarded = body.clone();
        guarded["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
        match self.patch(Patch::Apply(guarded), FIELD_MANAGER, Run::Real).await {
            Err(error) if has_repeated_keys(&error) => self.post(body, Run::Real).await,
            outcome => outcome,
        }
    }

    /// Unlike an apply, this is checked as a creation even while the object exists.
    pub(super) async fn post(&self, body: Value, run: Run) -> Result<Value, ApiError> {
        let params =
            PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: run == Run::Dry };
        let object = serde_json::from_value(body).map_err(kube::Error::SerdeError)?;
        call(self.api.create(&params, &object)).await.map(to_value)
    }

    pub(super) async fn overwrite(
        &self,
        overwrite: Overwrite,
        run: Run,
    ) -> Result<Value, ApiError> {
        let Overwrite { mut body, onto: ref object, merged } = overwrite;
        body["metadata"]["uid"] = object["metadata"]["uid"].clone();
        guard(&mut body, object);
        if !merged {
            let mut outcome = self.patch(Patch::Apply(body.clone()), FIELD_MANAGER, run).await;
            if run == Run::Real && outcome.as_ref().is_err_and(has_version_clash) {
                guard(&mut body, &self.move_managers(object).await?);
                outcome = self.patch(Patch::Apply(body.clone()), FIELD_MANAGER, run).await;
            }
            match outcome {
                Err(error) if has_repeated_keys(&error) => {}
                outcome => return outcome,
            }
        }
        let managers = Managers::of(object);
        managers.keep_others_in_lists(&mut body, object);
        managers.null_stale_fields(&mut body);
        self.patch(Patch::Merge(body), FIELD_MANAGER, run).await
    }

    /// Puts every manager on record with the version in which the object was read. A field has
    /// reached a version that lacks it, so no conversion lies between them, and paths mean the same.
    async fn move_managers(&self, object: &Value) -> Result<Value, ApiError> {
        let mut moved = object.clone();
        moved["metadata"]["managedFields"] =
            Managers::of(object).in_version(&object["apiVersion"]).into();
        self.edit(guarded_patch(object, object, &moved), Run::Real).await
    }

    pub(super) async fn annotate(
        &self,
        patch: Value,
        through_status: bool,
    ) -> Result<(), ApiError> {
        let patch = Patch::Merge(patch);
        if !through_status {
            return self.patch(patch, POLICY_MANAGER, Run::Real).await.map(drop);
        }
        self.leadership.confirm().await?;
        let params = PatchParams::apply(POLICY_MANAGER);
        call(self.api.patch_status(self.name, &params, &patch)).await.map(drop)
    }

    /// Sends a merge patch that is not a write of the manifest.
    pub(super) async fn edit(&self, patch: Value, run: Run) -> Result<Value, ApiError> {
        self.patch(Patch::Merge(patch), REPAIR_MANAGER, run).await
    }
}
