//! Reaches a kind by its API version and name, and applies an object that is given as JSON.

use anyhow::Context;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::Value;
use towline_api::object::split_api_version;
use towline_kube::api::call;

use crate::own::FIELD_MANAGER;

/// Only for Kubernetes' own kinds, whose plurals can be guessed.
pub(crate) fn resource_of(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = split_api_version(api_version);
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub(crate) fn api_of(client: &Client, api_version: &str, kind: &str) -> Api<DynamicObject> {
    Api::all_with(client.clone(), &resource_of(api_version, kind))
}

pub(crate) async fn apply(client: &Client, object: &Value) -> anyhow::Result<()> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (kind, name) = (text("/kind"), text("/metadata/name"));
    let api = api_of(client, text("/apiVersion"), kind);
    let params = PatchParams::apply(FIELD_MANAGER).force();
    let applied = call(api.patch(name, &params, &Patch::Apply(object))).await;
    applied.map(drop).with_context(|| format!("installing the {kind} {name}"))
}
