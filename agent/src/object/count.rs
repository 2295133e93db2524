//! The number that an autoscaler sets on an object.

use serde_json::Value;

use crate::drift::Managers;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Count {
    /// Where the object has it, as a JSON pointer.
    pub(crate) pointer: String,
    pub(crate) value: i64,
}

impl Count {
    /// A CRD may put it anywhere. The record of a write through the scale subresource says where.
    pub(super) fn of(object: &Value) -> Option<Self> {
        let pointer = Managers::of(object).scaled_field();
        let pointer = pointer.as_deref().unwrap_or("/spec/replicas");
        Some(Self { value: object.pointer(pointer)?.as_i64()?, pointer: pointer.into() })
    }

    /// What a manifest has in its place.
    pub(crate) fn wanted_by(&self, manifest: &Value) -> Option<i64> {
        manifest.pointer(&self.pointer)?.as_i64()
    }
}
