//! An object on the member, reduced to what the agent needs, and the marks that make it the agent's.

use kube::ResourceExt;
use kube::api::DynamicObject;
use towline_proto::status_fits;
use towline_proto::v1::{Health, ObjectId, Outcome, Report};

use crate::health::health;

pub(crate) const FIELD_MANAGER: &str = "towline";
/// Selects what the agent watches. It proves nothing: controllers copy labels onto other objects.
pub(crate) const MANAGED_LABEL: &str = "towline.dev/managed";
pub(crate) const HASH_ANNOTATION: &str = "towline.dev/manifest-hash";

#[derive(Debug, Clone)]
pub(crate) struct Live {
    pub(crate) uid: String,
    pub(crate) resource_version: String,
    /// The agent applied this very object. The API server keeps that record, so unlike a label, it
    /// is not copied by accident.
    pub(crate) owned: bool,
    /// Of the manifest that was last applied. `None` if the object is not marked as managed.
    pub(crate) applied_hash: Option<String>,
    /// What a deleted object waits for.
    pub(crate) finalizers: Option<Vec<String>>,
    health: (Health, String),
    status: Result<Vec<u8>, TooLarge>,
}

#[derive(Debug, Clone, Copy)]
struct TooLarge;

impl Live {
    pub(crate) fn new(group: &str, kind: &str, object: &DynamicObject) -> Self {
        let status = object
            .data
            .get("status")
            .filter(|status| status.as_object().is_some_and(|fields| !fields.is_empty()));
        let status = status.map_or(Ok(Vec::new()), |status| {
            serde_json::to_vec(status)
                .ok()
                .filter(|json| status_fits(status, json.len()))
                .ok_or(TooLarge)
        });
        let managed = object.labels().get(MANAGED_LABEL).is_some_and(|value| value == "true");
        Self {
            uid: object.uid().unwrap_or_default(),
            resource_version: object.resource_version().unwrap_or_default(),
            owned: object
                .managed_fields()
                .iter()
                .any(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER)),
            applied_hash: object.annotations().get(HASH_ANNOTATION).filter(|_| managed).cloned(),
            finalizers: object
                .metadata
                .deletion_timestamp
                .as_ref()
                .map(|_| object.finalizers().to_vec()),
            health: health(group, kind, object),
            status,
        }
    }

    pub(crate) fn of(id: &ObjectId, object: &DynamicObject) -> Self {
        Self::new(&id.group, &id.kind, object)
    }

    /// The report on an order that this object fulfils.
    pub(crate) fn applied(&self) -> Report {
        Report {
            outcome: Outcome::Applied.into(),
            health: self.health.0.into(),
            message: self.health.1.clone(),
            status: self.status.clone().unwrap_or_default(),
            status_omitted: self.status.is_err(),
            ..Report::default()
        }
    }
}
