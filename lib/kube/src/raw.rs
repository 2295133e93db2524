//! An object whose parsing is put off, so that one which cannot be parsed does not fail a whole list.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::api::ApiError;

type Fields = BTreeMap<String, Box<RawValue>>;

#[derive(Clone)]
pub struct Raw {
    /// Without `managedFields`, which is nested as deeply as the object.
    pub metadata: ObjectMeta,
    fields: Fields,
}

impl Raw {
    /// One top-level field.
    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Result<T, ApiError> {
        let json = self.fields.get(name).map_or("{}", |field| field.get());
        Ok(serde_json::from_str(json).map_err(kube::Error::SerdeError)?)
    }

    /// The whole object, or as an error, its metadata alone.
    pub fn to_value(&self) -> Result<Value, Value> {
        let fields = self.fields.keys().map(|name| Ok((name.clone(), self.field::<Value>(name)?)));
        let whole: Result<_, ApiError> = fields.collect();
        whole.map_err(|_| serde_json::json!({"metadata": self.metadata}))
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Fields::deserialize(deserializer)?;
        let metadata = || {
            let mut parts: BTreeMap<&str, &RawValue> =
                serde_json::from_str(fields.get("metadata").map_or("{}", |field| field.get()))?;
            parts.remove("managedFields");
            serde_json::from_str(&serde_json::to_string(&parts)?)
        };
        Ok(Self { metadata: metadata().map_err(D::Error::custom)?, fields })
    }
}

/// Shows no content, which may be a Secret's.
impl std::fmt::Debug for Raw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Raw").field(&self.metadata.name).finish()
    }
}

impl Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
