//! A Work's metadata, split so that the many Works of one template can share what they have alike.

use std::sync::Arc;

use towline_api::object::ObjectMeta;
use towline_api::status::Time;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct WorkMetadata {
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub uid: Option<String>,
    pub resource_version: Option<String>,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<Time>,
    /// All other fields, such as the annotations.
    pub rest: Arc<ObjectMeta>,
}

impl From<ObjectMeta> for WorkMetadata {
    fn from(mut whole: ObjectMeta) -> Self {
        Self {
            namespace: whole.namespace.take(),
            name: whole.name.take(),
            uid: whole.uid.take(),
            resource_version: whole.resource_version.take(),
            generation: whole.generation.take(),
            creation_timestamp: whole.creation_timestamp.take(),
            rest: whole.into(),
        }
    }
}

impl WorkMetadata {
    pub fn whole(&self) -> ObjectMeta {
        let Self { namespace, name, uid, resource_version, generation, creation_timestamp, rest } =
            self.clone();
        ObjectMeta {
            namespace,
            name,
            uid,
            resource_version,
            generation,
            creation_timestamp,
            ..Arc::unwrap_or_clone(rest)
        }
    }
}
