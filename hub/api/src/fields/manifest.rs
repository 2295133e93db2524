//! The JSON that a Work carries: its manifest or a reference to that, and its object's status.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::object::ObjectKey;

/// The field by which a reference names the stored manifest. No kind has it, so a member would refuse to apply a reference.
const STORED_AS: &str = "towline.dev/stored-as";

/// A whole Kubernetes object, kept as compact JSON with sorted keys: small, and cheap to clone and
/// to compare.
#[derive(Clone, PartialEq, Eq)]
pub struct Manifest(Arc<Contents>);

/// All else follows from the JSON.
struct Contents {
    json: Box<str>,
    api_version: String,
    key: ObjectKey,
    refers_to: Option<Box<str>>,
    id: OnceLock<Box<str>>,
}

impl PartialEq for Contents {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl Eq for Contents {}

impl Manifest {
    pub fn new(mut object: Value) -> Self {
        object.sort_all_objects();
        Self::with_json(&object, object.to_string().into())
    }

    /// Takes back what [`json`](Self::json) gave, to the byte. Parsing and printing it could round a number.
    pub fn from_json(json: &str) -> serde_json::Result<Self> {
        Ok(Self::with_json(&serde_json::from_str(json)?, json.into()))
    }

    fn with_json(object: &Value, json: Box<str>) -> Self {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let api_version = text("/apiVersion");
        let namespace = text("/metadata/namespace");
        let key = ObjectKey::new(api_version, text("/kind"), namespace, text("/metadata/name"));
        let refers_to = object.get(STORED_AS).map(|id| id.as_str().unwrap_or_default().into());
        let (api_version, id) = (api_version.into(), OnceLock::new());
        Self(Arc::new(Contents { json, api_version, key, refers_to, id }))
    }

    /// 128 bits of SHA-256 over its JSON and a zero byte. It is stored, so it can never change.
    pub fn id(&self) -> &str {
        self.0.id.get_or_init(|| {
            let hash = Sha256::new().chain_update(self.json()).chain_update([0]).finalize();
            hex::encode(&hash[..16]).into()
        })
    }

    /// What a Work has in its place while it is stored apart: its API version, kind, namespace, name and id.
    pub fn reference(&self) -> Self {
        let mut reference = self.identity();
        reference[STORED_AS] = self.id().into();
        Self::new(reference)
    }

    /// If this is only a reference, the id of the manifest that it stands for.
    pub fn refers_to(&self) -> Option<&str> {
        self.0.refers_to.as_deref()
    }

    /// Whether anything else holds this very manifest.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn key(&self) -> &ObjectKey {
        &self.0.key
    }

    pub fn api_version(&self) -> &str {
        &self.0.api_version
    }

    /// Only its API version, kind, namespace and name.
    pub fn without_content(&self) -> Self {
        Self::new(self.identity())
    }

    fn identity(&self) -> Value {
        let ObjectKey { kind, namespace, name, .. } = self.key();
        let mut metadata = serde_json::json!({"name": name});
        if !namespace.is_empty() {
            metadata["namespace"] = namespace.as_str().into();
        }
        serde_json::json!({"apiVersion": self.api_version(), "kind": kind, "metadata": metadata})
    }

    pub fn json(&self) -> &str {
        &self.0.json
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_str(self.json()).unwrap_or_default()
    }
}

/// Shows no content, which may be a Secret's.
impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Manifest({})", self.key())
    }
}

impl Serialize for Manifest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(self.json())
            .map_err(serde::ser::Error::custom)?
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::new)
    }
}

impl JsonSchema for Manifest {
    fn schema_name() -> Cow<'static, str> {
        "Manifest".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        any_object(generator)
    }
}

pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-map-type": "atomic"})
}

/// Any JSON, kept as compact text with sorted keys, which takes less memory than a parsed value.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Json(Box<str>);

impl Json {
    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}

impl From<Value> for Json {
    fn from(mut value: Value) -> Self {
        value.sort_all_objects();
        Self(value.to_string().as_str().into())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}
