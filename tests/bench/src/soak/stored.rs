//! Reads an object as an API server has stored it in etcd.
//!
//! Custom resources are JSON there. Of Kubernetes' own kinds, which are protobuf, this reads only the
//! fields that the judge needs. The tags are those of Kubernetes' `generated.proto` files.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::{Value, json};

use super::applications::CLAIM;

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = "1")]
    type_meta: TypeMeta,
    #[prost(message, required, tag = "2")]
    object: Object,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message)]
struct Object {
    #[prost(message, required, tag = "1")]
    metadata: Metadata,
    /// In a ConfigMap, this tag is binary data, which the soak's have none of.
    #[prost(bytes = "vec", tag = "3")]
    status: Vec<u8>,
}

#[derive(Message)]
struct Metadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "5")]
    uid: String,
    #[prost(int64, tag = "7")]
    generation: i64,
    #[prost(bytes = "vec", optional, tag = "9")]
    deletion_timestamp: Option<Vec<u8>>,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
}

#[derive(Message)]
struct DeploymentStatus {
    #[prost(int64, tag = "1")]
    observed_generation: i64,
    #[prost(int32, tag = "2")]
    replicas: i32,
    #[prost(int32, tag = "3")]
    updated: i32,
    #[prost(int32, tag = "4")]
    available: i32,
}

#[derive(Message)]
struct StatefulSetStatus {
    #[prost(int64, tag = "1")]
    observed_generation: i64,
    #[prost(int32, tag = "2")]
    replicas: i32,
    #[prost(int32, tag = "5")]
    updated: i32,
    #[prost(int32, tag = "11")]
    available: i32,
}

#[derive(Message)]
struct ClaimStatus {
    #[prost(string, tag = "1")]
    phase: String,
}

fn replicas(observed_generation: i64, replicas: i32, updated: i32, available: i32) -> Value {
    json!({
        "observedGeneration": observed_generation,
        "replicas": replicas, "updatedReplicas": updated, "availableReplicas": available,
    })
}

pub(super) fn decode(stored: &[u8]) -> anyhow::Result<Value> {
    let Some(protobuf) = stored.strip_prefix(b"k8s\0") else {
        return Ok(serde_json::from_slice(stored)?);
    };
    let Envelope { type_meta, object: Object { metadata, status } } = Envelope::decode(protobuf)?;
    let status = match type_meta.kind.as_str() {
        "Deployment" => {
            let status = DeploymentStatus::decode(&*status)?;
            replicas(status.observed_generation, status.replicas, status.updated, status.available)
        }
        "StatefulSet" => {
            let status = StatefulSetStatus::decode(&*status)?;
            replicas(status.observed_generation, status.replicas, status.updated, status.available)
        }
        CLAIM => json!({"phase": ClaimStatus::decode(&*status)?.phase}),
        _ => Value::Null,
    };
    let metadata = json!({
        "name": metadata.name,
        "uid": metadata.uid,
        "generation": metadata.generation,
        "annotations": metadata.annotations,
        "deletionTimestamp": metadata.deletion_timestamp.map(|_| "set"),
    });
    Ok(json!({"kind": type_meta.kind, "metadata": metadata, "status": status}))
}
