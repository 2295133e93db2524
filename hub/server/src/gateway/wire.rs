//! Converts between Works and the wire. Whatever an agent sends is bounded here.

use serde_json::Value;
use tonic::Status;
use towline_api::object::{ObjectKey, split_api_version};
use towline_api::work::{CopyState, Identifier, ManifestStatus, Report, TakeOver, Work};
use towline_plan::work_status::News;
use towline_proto::v1::{self, Health, Intent, Outcome};
use towline_proto::{MAX_STATUS_BYTES, manifest_hash, status_fits, tidy};

const MAX_ID_BYTES: usize = 2048;
const MAX_DIGEST_BYTES: usize = 64;

pub(super) fn id(key: ObjectKey) -> v1::ObjectId {
    v1::ObjectId { group: key.group, kind: key.kind, namespace: key.namespace, name: key.name }
}

pub(super) fn key(id: Option<v1::ObjectId>) -> Result<ObjectKey, Status> {
    let id = id.filter(|id| prost::Message::encoded_len(id) <= MAX_ID_BYTES);
    let id =
        id.ok_or_else(|| Status::invalid_argument("an object's identity is missing or too long"))?;
    Ok(ObjectKey { group: id.group, kind: id.kind, namespace: id.namespace, name: id.name })
}

pub(super) fn digest(text: String) -> Result<String, Status> {
    let valid =
        text.len() <= MAX_DIGEST_BYTES && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if valid { Ok(text) } else { Err(Status::invalid_argument("a digest is malformed")) }
}

fn stamp(work: &Work) -> v1::Stamp {
    v1::Stamp { work_uid: work.uid().into(), generation: work.generation() }
}

/// A Work's order, without its manifest.
pub(super) fn order(work: &Work) -> v1::Order {
    let (spec, manifest) = (&work.spec, work.spec.manifest());
    let intent = match (spec.towline.remove, spec.preserve_resources_on_deletion) {
        (false, _) => Intent::Apply,
        (true, false) => Intent::Delete,
        (true, true) => Intent::Release,
    };
    let take_over = match spec.towline.when_to_take_over {
        TakeOver::Never => v1::TakeOver::Never,
        TakeOver::Always => v1::TakeOver::Always,
    };
    let order = v1::Order {
        id: Some(id(work.key().clone())),
        stamp: Some(stamp(work)),
        intent: intent.into(),
        version: split_api_version(manifest.api_version()).1.into(),
        manifest_hash: if intent == Intent::Apply {
            manifest_hash(manifest.json().as_bytes())
        } else {
            String::new()
        },
        take_over: take_over.into(),
        ..v1::Order::default()
    };
    order.sealed()
}

/// `None` for a report on any other state of the Work than its present one.
pub(super) fn news(work: &Work, report: v1::Report) -> Result<Option<News>, Status> {
    if report.stamp != Some(stamp(work)) {
        return Ok(None);
    }
    let state = match (report.outcome(), report.health()) {
        (Outcome::Applied, Health::Healthy) => CopyState::Healthy,
        (Outcome::Applied, Health::Progressing) => CopyState::RollingOut,
        (Outcome::Applied, Health::Failed) => CopyState::Unhealthy,
        (Outcome::Applied, Health::Unknown) => CopyState::HealthUnknown,
        (Outcome::Removing, _) => CopyState::Removing,
        (Outcome::Removed, _) => CopyState::Removed,
        (Outcome::Failed | Outcome::Unspecified, _) => CopyState::Failed,
    };
    let bytes = report.status.len();
    let status = (bytes <= MAX_STATUS_BYTES)
        .then(|| serde_json::from_slice::<Value>(&report.status).ok())
        .flatten();
    let status = status.filter(|status| status_fits(status, bytes));
    let key = work.key().clone();
    let seen = ManifestStatus {
        identifier: Identifier {
            ordinal: 0,
            group: key.group,
            version: split_api_version(work.spec.manifest().api_version()).1.into(),
            kind: key.kind,
            resource: tidy(&report.resource),
            namespace: key.namespace,
            name: key.name,
        },
        status_omitted: report.status_omitted || bytes > 0 && status.is_none(),
        status,
        health: state.health(),
    };
    let stored = Report {
        work_uid: work.uid().into(),
        generation: work.generation(),
        digest: digest(report.digest)?,
        state,
        message: tidy(&report.message),
    };
    Ok(Some(News::Report(stored, Box::new(seen))))
}
