//! An object on the member, reduced to what is worth caching. Its content is kept only as a hash,
//! and read again when that changes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use towline_proto::v1::{Ending, Health, ObjectId, Outcome, Report};
use towline_proto::{manifest_hash, status_fits};
use towline_resources::builtin::is_made_by_kubernetes;
use towline_runtime::raw::Raw;

use crate::drift::content;
use crate::health::{has_ended, health};
use crate::marks::{
    FIELD_MANAGER, HASH_ANNOTATION, IGNORED_ANNOTATION, MANAGED_LABEL, OBJECT_ANNOTATION,
    identity_hash,
};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Live {
    pub(crate) uid: String,
    pub(crate) resource_version: String,
    pub(crate) age: Age,
    /// The API server's record shows that an agent wrote this object, under this identity.
    pub(crate) marked: bool,
    pub(crate) made_by_kubernetes: bool,
    /// It has the label, so its kind's watch shows it.
    pub(crate) labelled: bool,
    /// The agent writes it by merge patch, because apply cannot.
    pub(crate) merged: bool,
    /// Of the manifest that was last applied.
    pub(crate) applied_hash: String,
    /// What that write left to the member.
    pub(crate) ignored: Vec<String>,
    pub(crate) content_hash: String,
    /// What a deleted object waits for.
    pub(crate) finalizers: Option<Vec<String>>,
    ended: bool,
    health: (Health, String),
    /// `None` if it is too large to report.
    status: Option<Vec<u8>>,
}

/// Puts objects of one name in the order in which they were made. Times are whole seconds, so within
/// one, the resource version decides.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Age {
    created: Timestamp,
    version: u64,
}

/// The whole object, or as an error if it is nested too deeply, its metadata and who wrote it.
pub(crate) fn readable(object: &Raw) -> Result<Value, Value> {
    #[derive(Serialize, Deserialize)]
    struct Manager {
        manager: Option<String>,
        operation: Option<String>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        managed_fields: Vec<Manager>,
    }
    object.to_value().map_err(|mut outline| {
        if let Ok(Metadata { managed_fields }) = object.field("metadata") {
            outline["metadata"]["managedFields"] = serde_json::json!(managed_fields);
        }
        outline
    })
}

impl Live {
    pub(crate) fn new(id: &ObjectId, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let status = object
            .get("status")
            .filter(|status| status.as_object().is_some_and(|fields| !fields.is_empty()));
        let status = status.map_or(Some(Vec::new()), |status| {
            serde_json::to_vec(status).ok().filter(|json| status_fits(status, json.len()))
        });
        let ours = || {
            metadata["managedFields"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|entry| entry["manager"] == FIELD_MANAGER)
        };
        let finalizers =
            || metadata["finalizers"].as_array().into_iter().flatten().map(text).collect();
        Self {
            uid: text(&metadata["uid"]),
            resource_version: text(&metadata["resourceVersion"]),
            age: Age {
                created: text(&metadata["creationTimestamp"]).parse().unwrap_or(Timestamp::MAX),
                version: text(&metadata["resourceVersion"]).parse().unwrap_or(u64::MAX),
            },
            marked: ours().next().is_some()
                && metadata["annotations"][OBJECT_ANNOTATION] == identity_hash(id),
            made_by_kubernetes: is_made_by_kubernetes(&id.group, &id.kind, metadata),
            labelled: metadata["labels"][MANAGED_LABEL] == "true",
            merged: ours().any(|entry| entry["operation"] == "Update"),
            applied_hash: text(&metadata["annotations"][HASH_ANNOTATION]),
            ignored: serde_json::from_str(&text(&metadata["annotations"][IGNORED_ANNOTATION]))
                .unwrap_or_default(),
            content_hash: manifest_hash(content(object).to_string().as_bytes()),
            finalizers: (!metadata["deletionTimestamp"].is_null()).then(finalizers),
            ended: has_ended(&id.group, &id.kind, object),
            health: health(&id.group, &id.kind, object),
            status,
        }
    }

    pub(crate) fn of_raw(id: &ObjectId, object: &Raw) -> Self {
        match readable(object) {
            Ok(whole) => Self::new(id, &whole),
            Err(outline) => Self {
                health: (Health::Unknown, "the object is nested too deeply to read".into()),
                status: None,
                ..Self::new(id, &outline)
            },
        }
    }

    /// How it ended, if it is a Job that has.
    pub(crate) fn ending(&self) -> Option<Ending> {
        let (health, message) = self.health.clone();
        self.ended.then(|| Ending {
            health: health.into(),
            message,
            status: self.status.clone().unwrap_or_default(),
        })
    }

    pub(crate) fn report(&self, outcome: Outcome) -> Report {
        Report {
            outcome: outcome.into(),
            health: self.health.0.into(),
            message: self.health.1.clone(),
            status: self.status.clone().unwrap_or_default(),
            status_omitted: self.status.is_none(),
            ended: self.ended && outcome == Outcome::Applied,
            ..Report::default()
        }
    }
}
