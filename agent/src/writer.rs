//! The requests that read and write one object. Nothing here decides whether to.

use std::sync::Arc;

use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Resource};
use serde_json::{Value, json};
use towline_runtime::api::{ApiError, call, found};

use crate::drift::fields::Managers;
use crate::drift::merge_patch;
use crate::marks::{FIELD_MANAGER, REPAIR_MANAGER};
use crate::turn::Turn;

/// No object has this resource version. An apply that asks for it creates a missing object and
/// conflicts with an existing one, in one request and with no race.
const ONLY_IF_ABSENT: &str = "1";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Run {
    Real,
    Dry,
}

pub(crate) struct Writer {
    pub(crate) api: Api<DynamicObject>,
    pub(crate) name: String,
    pub(crate) turn: Arc<Turn>,
}

/// Apply refuses a list in which two items have one key, such as a repeated variable. Other writes
/// accept it.
pub(crate) fn has_repeated_keys(error: &ApiError) -> bool {
    error.code().is_some() && error.to_string().contains("duplicate entries for key")
}

/// Apply reads the object in each version that a manager is on record with, and fails if one of those
/// lacks a field that the object has.
pub(crate) fn has_version_clash(error: &ApiError) -> bool {
    let text = error.to_string();
    error.code().is_some()
        && text.contains("failed to convert")
        && text.contains("field not declared in schema")
}

/// The fields that made the server find an object invalid.
pub(crate) fn invalid_fields(error: &ApiError) -> Vec<&str> {
    match error {
        ApiError::Refused(status) if status.code == 422 => status
            .details
            .iter()
            .flat_map(|details| &details.causes)
            .map(|cause| cause.field.as_str())
            .collect(),
        _ => Vec::new(),
    }
}

pub(crate) fn to_value(object: DynamicObject) -> Value {
    let metadata = serde_json::to_value(object.meta()).unwrap_or_default();
    let mut value = if object.data.is_object() { object.data } else { json!({}) };
    value["metadata"] = metadata;
    if let Some(types) = object.types {
        (value["apiVersion"], value["kind"]) = (types.api_version.into(), types.kind.into());
    }
    value
}

/// Makes a write fail if the object has changed since it was read.
fn guard(body: &mut Value, object: &Value) {
    body["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
}

impl Writer {
    pub(crate) async fn get(&self) -> Result<Option<Value>, ApiError> {
        Ok(found(call(self.api.get(&self.name)).await)?.map(to_value))
    }

    async fn patch(&self, patch: Patch<Value>, manager: &str, run: Run) -> Result<Value, ApiError> {
        if run == Run::Real {
            self.turn.confirm().await?;
        }
        let force = matches!(patch, Patch::Apply(_));
        let params = PatchParams {
            field_manager: Some(manager.into()),
            dry_run: run == Run::Dry,
            force,
            ..PatchParams::default()
        };
        call(self.api.patch(&self.name, &params, &patch)).await.map(to_value)
    }

    /// A conflict means that the object exists.
    pub(crate) async fn create(&self, body: Value) -> Result<Value, ApiError> {
        let mut guarded = body.clone();
        guarded["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
        match self.patch(Patch::Apply(guarded), FIELD_MANAGER, Run::Real).await {
            Err(error) if has_repeated_keys(&error) => {
                let params = PostParams {
                    field_manager: Some(FIELD_MANAGER.into()),
                    ..PostParams::default()
                };
                let object = serde_json::from_value(body).map_err(kube::Error::SerdeError)?;
                call(self.api.create(&params, &object)).await.map(to_value)
            }
            outcome => outcome,
        }
    }

    /// Applies onto the object with this UID, whatever state it is in.
    pub(crate) async fn apply(&self, mut body: Value, uid: &str) -> Result<Value, ApiError> {
        body["metadata"]["uid"] = uid.into();
        self.patch(Patch::Apply(body), FIELD_MANAGER, Run::Real).await
    }

    /// Writes onto the object as it was read. Once `merged`, an object stays so: an apply would not
    /// remove what a merge patch wrote.
    pub(crate) async fn overwrite(
        &self,
        mut body: Value,
        object: &Value,
        merged: bool,
        run: Run,
    ) -> Result<Value, ApiError> {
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
        self.edit(object, object, &moved, Run::Real).await
    }

    /// Changes the object as it was read from one state to another, which apply cannot.
    pub(crate) async fn edit(
        &self,
        object: &Value,
        from: &Value,
        to: &Value,
        run: Run,
    ) -> Result<Value, ApiError> {
        let mut patch = merge_patch(from, to);
        guard(&mut patch, object);
        self.patch(Patch::Merge(patch), REPAIR_MANAGER, run).await
    }
}
