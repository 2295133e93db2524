//! An object on the member, reduced to what is worth caching. Its content is kept only as a hash,
//! and read again when that changes.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use towline_kinds::{Function, shows_generation};
use towline_kube::raw::Raw;
use towline_proto::v1::{Ending, Health, ObjectId, Order, Outcome, PolicyName, Report};
use towline_proto::{ManifestId, digest, status_fits};

use super::count::Count;
use super::id::interpreter;
use super::rules::{judge, kind_rules};
use crate::drift::content;
use crate::ownership::{
    FIELD_MANAGER, IGNORED_ANNOTATION, MANAGED_LABEL, MANIFEST_ANNOTATION, OBJECT_ANNOTATION,
    identity_hash, named_policy,
};

#[derive(Debug, Clone, PartialEq)]
pub struct LiveObject {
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
    /// The manifest that was last applied.
    pub(crate) manifest_id: ManifestId,
    /// The paths that that write left to the member.
    pub(crate) ignored: Vec<String>,
    pub(crate) policy: Option<PolicyName>,
    pub(crate) content_hash: String,
    /// `None` if it has nothing that an autoscaler could set.
    pub(crate) count: Option<Count>,
    /// `None` unless the object is being deleted.
    pub(crate) finalizers: Option<Vec<String>>,
    /// If it has pods that could yet crash: how long they have been ready, once it is healthy.
    pub(crate) proven_uptime: Option<Duration>,
    /// Whether its status could be about an earlier generation. `None` if its health would show that.
    pub(crate) status_may_be_outdated: Option<bool>,
    /// Nobody has written its status, so any that it has is its CRD's default.
    pub(crate) has_default_status: bool,
    /// When a script that has failed on it may succeed.
    pub(crate) retry_after: Option<Duration>,
    /// If it is a claim that may be waiting for its first pod: its storage class.
    pub(crate) awaited_class: Option<String>,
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

/// Parses the whole object. If it is nested too deeply for that, the error holds its metadata and
/// the names of its managers.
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

fn reported_health(health: towline_kinds::Health, remark: Option<String>) -> (Health, String) {
    match health {
        towline_kinds::Health::Healthy => (Health::Healthy, remark.unwrap_or_default()),
        towline_kinds::Health::Progressing(why) => (Health::Progressing, why),
        towline_kinds::Health::Failed(why) => (Health::Failed, why),
    }
}

fn has_fields(status: &Value) -> bool {
    status.as_object().is_some_and(|fields| !fields.is_empty())
}

/// `None` if it is too large to report.
fn reported_status(status: &Value) -> Option<Vec<u8>> {
    if !has_fields(status) {
        return Some(Vec::new());
    }
    serde_json::to_vec(status).ok().filter(|json| status_fits(status, json.len()))
}

fn status_may_be_outdated(object: &Value) -> bool {
    let was_edited = object["metadata"]["generation"].as_i64() > Some(1);
    was_edited && has_fields(&object["status"]) && !shows_generation(object)
}

impl LiveObject {
    pub fn new(id: &ObjectId, object: &Value) -> Self {
        let kind = interpreter(id);
        let metadata = &object["metadata"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let facts = kind.facts();
        let managers = || metadata["managedFields"].as_array().into_iter().flatten();
        let ours = || managers().filter(|entry| entry["manager"] == FIELD_MANAGER);
        let annotation = |key| text(&metadata["annotations"][key]);
        let finalizers =
            || metadata["finalizers"].as_array().into_iter().flatten().map(text).collect();
        Self {
            uid: text(&metadata["uid"]),
            resource_version: text(&metadata["resourceVersion"]),
            age: Age {
                created: text(&metadata["creationTimestamp"]).parse().unwrap_or(Timestamp::MAX),
                version: text(&metadata["resourceVersion"]).parse().unwrap_or(u64::MAX),
            },
            marked: ours().next().is_some() && annotation(OBJECT_ANNOTATION) == identity_hash(id),
            made_by_kubernetes: kind.is_made_by_kubernetes(metadata),
            labelled: metadata["labels"][MANAGED_LABEL] == "true",
            merged: ours().any(|entry| entry["operation"] == "Update"),
            manifest_id: ManifestId::from_text(annotation(MANIFEST_ANNOTATION)),
            ignored: serde_json::from_str(&annotation(IGNORED_ANNOTATION)).unwrap_or_default(),
            policy: named_policy(&metadata["annotations"]),
            content_hash: digest(content(object).to_string().as_bytes()),
            count: Count::of(object),
            finalizers: (!metadata["deletionTimestamp"].is_null()).then(finalizers),
            proven_uptime: kind.proven_uptime(object),
            awaited_class: kind.awaited_class(object).map(Into::into),
            ended: kind.has_ended(object),
            status_may_be_outdated: (facts.is_custom && !facts.exists_is_enough)
                .then(|| status_may_be_outdated(object)),
            has_default_status: managers().all(|entry| entry["fieldsV1"]["f:status"].is_null()),
            retry_after: None,
            health: reported_health(kind.health(object), kind.remark(object)),
            status: reported_status(&kind.reportable(&object["status"])),
        }
    }

    /// Puts the answers of the order's scripts in place of the interpreter's.
    pub(crate) fn judge_by_scripts(&mut self, id: &ObjectId, order: &Order, object: &Value) {
        let rules = kind_rules(id, order);
        let is_as_ordered = self.manifest_id == order.manifest_id();
        let generation = order.rules.as_ref().and_then(|rules| rules.template_generation);
        match judge(&rules, object, generation.filter(|_| is_as_ordered)) {
            Ok((health, status)) => {
                self.health = reported_health(health, rules.interpreter.remark(object));
                self.status = reported_status(&status);
            }
            Err(error) => {
                self.health = (Health::Unknown, error.to_string());
                self.status = Some(Vec::new());
                self.retry_after = error.retry_after;
            }
        }
        if rules.has(Function::InterpretHealth) {
            self.awaited_class = None;
            self.status_may_be_outdated = Some(status_may_be_outdated(object));
        }
    }

    /// Changes when the object is made anew, or written from another manifest.
    pub(crate) fn version(&self) -> String {
        format!("{} {}", self.uid, self.manifest_id)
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

    pub(crate) fn is_healthy(&self) -> bool {
        self.health.0 == Health::Healthy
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
