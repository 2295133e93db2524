//! Orders and objects for the tests of decisions and of the executor.

use clap::Parser;
use serde_json::{Value, json};
use towline_kube::api::ApiError;
use towline_proto::ManifestId;
use towline_proto::v1::{Intent, ObjectId, Order};

use crate::options::Options;
use crate::ownership::add_marks;

pub(super) fn options(confine: &[&str]) -> Options {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        options: Options,
    }
    let mut options = Flags::parse_from(["agent", "--hub=localhost:1", "--cluster=east"]).options;
    options.confine = confine.iter().map(ToString::to_string).collect();
    options
}

/// `object` with `patch` merged in.
pub(super) fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// A manifest for `shop/cart`.
pub(super) fn manifest(api_version: &str, kind: &str, fields: Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": "cart"});
    with(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), fields)
}

pub(super) fn config(value: &str) -> Value {
    manifest("v1", "ConfigMap", json!({"data": {"key": value}}))
}

pub(super) fn id_of(manifest: &Value) -> ObjectId {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let api_version = text(&manifest["apiVersion"]);
    ObjectId {
        group: api_version.rsplit_once('/').map_or("", |(group, _)| group).into(),
        kind: text(&manifest["kind"]),
        namespace: text(&manifest["metadata"]["namespace"]),
        name: text(&manifest["metadata"]["name"]),
    }
}

pub(super) fn order(intent: Intent, manifest: &Value) -> Order {
    let id = Some(id_of(manifest));
    let mut order = Order { id, intent: intent.into(), version: "v1".into(), ..Order::default() };
    if order.has_manifest() {
        order.manifest = manifest.to_string().into();
        order.manifest_hash = ManifestId::of(&order.manifest).to_string();
    }
    order
}

/// The object as someone else would have made it.
pub(super) fn foreign(manifest: &Value) -> Value {
    let metadata = json!({"uid": "theirs", "resourceVersion": "7", "creationTimestamp": "2026-01-01T00:00:00Z"});
    with(manifest.clone(), json!({"metadata": metadata}))
}

/// The object as the agent's apply leaves it.
pub(super) fn applied(manifest: &Value) -> Value {
    let managers = json!([{"manager": "towline", "operation": "Apply"}]);
    let mut object =
        with(foreign(manifest), json!({"metadata": {"uid": "ours", "managedFields": managers}}));
    let manifest_id = ManifestId::of(manifest.to_string().as_bytes());
    add_marks(&mut object, &id_of(manifest), &manifest_id, &[]).unwrap();
    object
}

/// The server's refusal of an object, with each field and what it says of it.
pub(super) fn invalid(causes: &[(&str, &str)]) -> ApiError {
    let cause = |(field, message): &(&str, &str)| json!({"reason": "FieldValueInvalid", "field": field, "message": message});
    let details = json!({"causes": Vec::from_iter(causes.iter().map(cause))});
    let status = json!({"code": 422, "message": format!("{causes:?}"), "details": details});
    ApiError::Refused(serde_json::from_value(status).unwrap())
}
