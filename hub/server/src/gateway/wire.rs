//! The adapter between the hub's types and protobuf. Whatever an agent sends is bounded here.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tonic::Status;
use towline_api::cluster::{
    ApiEnablement, ApiResource, NodeSummary, Orphan, Orphans, ResourceSummary,
};
use towline_api::drift::{
    Comparison, Details, Difference, Diffs, Drifts, TakeOver, WhenImmutable, WhenToApply,
};
use towline_api::object::{ObjectKey, ResourceIdentifier, split_api_version};
use towline_api::status::Time;
use towline_api::work::{CopyState, Identifier, ManifestStatus, Report};
use towline_kube::api::ApiError;
use towline_plan::model::{Action, Cascade, ClusterCopy};
use towline_plan::status::drift::repair;
use towline_plan::status::work::{AgentReport, ReportUpdate};
use towline_proto::v1::{self, Health, Intent, Outcome};
use towline_proto::{
    MAX_KINDS, MAX_ORPHANS_LISTED, MAX_RESOURCES, MAX_STATUS_BYTES, capabilities, status_fits, tidy,
};

use crate::pki::Issued;

pub(super) const HUB_VERSION: &str = env!("CARGO_PKG_VERSION");

const MAX_ID_BYTES: usize = 2048;
const MAX_NAME_BYTES: usize = 317;
/// The Cluster must still fit in etcd.
const MAX_APIS_BYTES: usize = 512 << 10;
const MAX_DIGEST_BYTES: usize = 64;

pub(super) fn id(key: ObjectKey) -> v1::ObjectId {
    v1::ObjectId { group: key.group, kind: key.kind, namespace: key.namespace, name: key.name }
}

pub fn key(id: Option<v1::ObjectId>) -> Result<ObjectKey, Status> {
    let id = id.filter(|id| prost::Message::encoded_len(id) <= MAX_ID_BYTES);
    let id =
        id.ok_or_else(|| Status::invalid_argument("an object's identity is missing or too long"))?;
    Ok(ObjectKey { group: id.group, kind: id.kind, namespace: id.namespace, name: id.name })
}

fn digest(text: String) -> Result<String, Status> {
    let valid =
        text.len() <= MAX_DIGEST_BYTES && text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if valid { Ok(text) } else { Err(Status::invalid_argument("a digest is malformed")) }
}

pub(super) fn welcome(interval: Duration, grace: Duration) -> v1::Welcome {
    let milliseconds = |duration: Duration| u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
    v1::Welcome {
        hub_version: HUB_VERSION.into(),
        capabilities: capabilities(),
        heartbeat_interval_ms: milliseconds(interval),
        heartbeat_grace_ms: milliseconds(grace),
    }
}

pub(super) fn certificate(issued: Issued) -> v1::JoinResponse {
    v1::JoinResponse { certificate_pem: issued.certificate_pem, ca_pem: issued.ca_pem }
}

/// The version of the member's API server, or why the agent cannot use it.
pub(super) fn api_server(heartbeat: &v1::AgentHeartbeat) -> Result<String, String> {
    match heartbeat.api_server_error.as_str() {
        "" => Ok(tidy(&heartbeat.kubernetes_version)),
        error => Err(tidy(error)),
    }
}

/// What an agent says that it holds for one object.
#[derive(Debug)]
pub struct Holding {
    pub order_digest: String,
    pub manifest_hash: String,
    pub report_digest: String,
    /// `None` for an order from the agent's local store, which may be older than one that it has carried out.
    pub stamp: Option<v1::Stamp>,
}

pub fn holding(holding: v1::Holding) -> Result<(ObjectKey, Holding), Status> {
    let order_digest = digest(holding.order_digest)?;
    let manifest_hash = digest(holding.manifest_hash)?;
    let key = key(holding.id)?;
    let report_digest = digest(holding.report_digest)?;
    let stamp = holding.stamp.filter(|_| !order_digest.is_empty());
    Ok((key, Holding { order_digest, manifest_hash, report_digest, stamp }))
}

fn stamp(work: &ClusterCopy) -> v1::Stamp {
    v1::Stamp { work_uid: work.uid().into(), generation: work.generation() }
}

fn version(work: &ClusterCopy) -> &str {
    split_api_version(work.spec.manifest.api_version()).1
}

fn hash(work: &ClusterCopy) -> String {
    towline_proto::ManifestId::of(work.spec.manifest.json().as_bytes()).to_string()
}

/// A Work's order, without its manifest.
pub fn order(work: &ClusterCopy) -> v1::Order {
    let strategy = &work.spec.apply_strategy;
    let action = work.spec.action();
    let intent = match action {
        Action::Apply => Intent::Apply,
        Action::Compare => Intent::Compare,
        Action::Suspend => Intent::Suspend,
        Action::Delete { .. } => Intent::Delete,
        Action::Release => Intent::Release,
        Action::Forget => Intent::Forget,
    };
    let take_over = match strategy.when_to_take_over {
        None | Some(TakeOver::Never) => v1::TakeOver::Never,
        Some(TakeOver::IfNoDiff) => v1::TakeOver::IfNoDiff,
        Some(TakeOver::Always) => v1::TakeOver::Always,
    };
    let cascade = match action {
        Action::Delete { cascade: Cascade::Orphan, .. } => v1::Cascade::Orphan,
        Action::Delete { cascade: Cascade::Foreground, .. } => v1::Cascade::Foreground,
        _ => v1::Cascade::Background,
    };
    let scripts = work.spec.scripts.iter().map(|script| v1::Script {
        rule: script.rule.clone(),
        function: script.function.clone(),
        source: script.lua_script.to_string(),
    });
    let rules = (!work.spec.scripts.is_empty() && !work.spec.is_removal()).then(|| v1::Rules {
        scripts: scripts.collect(),
        template_generation: work.spec.template_generation,
    });
    let order = v1::Order {
        rules,
        exists_is_enough: work.spec.exists_is_enough,
        spare_data: matches!(action, Action::Delete { spare_data: true, .. }),
        spare_support: matches!(action, Action::Delete { spare_support: true, .. }),
        cascade: cascade.into(),
        id: Some(id(work.key().clone())),
        stamp: Some(stamp(work)),
        intent: intent.into(),
        version: version(work).into(),
        manifest_hash: if work.spec.is_removal() { String::new() } else { hash(work) },
        take_over: take_over.into(),
        spare_karmadas: strategy.when_to_take_over == Some(TakeOver::Never),
        strategy: Some(v1::Strategy {
            leave_drift: strategy.when_to_apply == WhenToApply::IfNotDrifted,
            full_comparison: strategy.comparison_option == Comparison::FullComparison,
            ignore_paths: work.spec.paths_left_to_member(),
            recreate: strategy.when_immutable == WhenImmutable::Recreate,
        }),
        ..v1::Order::default()
    };
    order.sealed()
}

/// The same order, naming the policy. An agent that does not know that field would drop it but keep the
/// digest, and so not be sent it after its upgrade either.
pub(super) fn with_policy(order: v1::Order, work: &ClusterCopy) -> v1::Order {
    let Some(policy) = work.named_policy().filter(|_| order.has_manifest()) else { return order };
    let policy = v1::PolicyName { namespace: policy.namespace, name: policy.name };
    v1::Order { policy: Some(policy), digest: String::new(), ..order }.sealed()
}

/// Adds the manifest, and what an agent that has lost its store must know of the object's past.
pub(super) fn add_manifest(order: &mut v1::Order, work: &ClusterCopy) {
    order.manifest = work.spec.manifest.json().into();
    order.was_applied = work.was_applied() && !work.runs_an_older_revision();
    order.ending = ending(work);
}

fn ending(work: &ClusterCopy) -> Option<v1::Ending> {
    let seen = work.status.manifest_statuses.first().filter(|seen| seen.ended)?;
    let (health, message) = match seen.health {
        towline_api::status::Health::Healthy => (Health::Healthy, ""),
        _ => (Health::Failed, "the Job failed"),
    };
    let status = seen.status.as_ref().map(|status| status.text().into()).unwrap_or_default();
    Some(v1::Ending { health: health.into(), message: message.into(), status })
}

pub fn orphans(orphans: v1::Orphans) -> Result<Orphans, Status> {
    let identify = |orphan: v1::Orphan| {
        let object = ResourceIdentifier::new(key(orphan.id)?, &tidy(&orphan.version));
        Ok(Orphan { object, reason: tidy(&orphan.reason) })
    };
    let listed = orphans.orphans.into_iter().take(MAX_ORPHANS_LISTED);
    let objects = listed.map(identify).collect::<Result<_, Status>>()?;
    Ok(Orphans { count: orphans.count.into(), objects })
}

pub fn apis(apis: v1::Apis) -> Vec<ApiEnablement> {
    let is_valid = |kind: &v1::ApiKind| {
        [&kind.group_version, &kind.kind, &kind.resource].iter().all(|text| is_name(text))
    };
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    let mut bytes = 0;
    for kind in apis.kinds.into_iter().take(MAX_KINDS).filter(is_valid) {
        bytes += prost::Message::encoded_len(&kind);
        if bytes <= MAX_APIS_BYTES {
            let resource = ApiResource { name: kind.resource, kind: kind.kind };
            grouped.entry(kind.group_version).or_default().push(resource);
        }
    }
    let enablement = |(group_version, resources)| ApiEnablement { group_version, resources };
    grouped.into_iter().map(enablement).collect()
}

pub fn capacity(capacity: v1::Capacity) -> (NodeSummary, ResourceSummary) {
    let is_valid = |(name, amount): &(String, String)| is_name(name) && is_name(amount);
    let [allocatable, allocated, allocating] =
        [capacity.allocatable, capacity.allocated, capacity.allocating]
            .map(|amounts| amounts.into_iter().filter(is_valid).take(MAX_RESOURCES).collect());
    let nodes =
        NodeSummary { total_num: capacity.nodes.into(), ready_num: capacity.ready_nodes.into() };
    (nodes, ResourceSummary { allocatable, allocated, allocating })
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// A time that an API server would refuse must not block the rest of the status.
fn time(seconds: i64) -> Time {
    Time(Timestamp::from_second(seconds.max(0)).unwrap_or_default())
}

fn details<Found>(
    finding: v1::Finding,
    found: impl FnOnce(Time, Vec<Difference>) -> Found,
) -> Details<Found> {
    let finding = finding.bounded();
    let difference = |d: v1::Difference| Difference {
        path: d.path,
        value_in_hub: d.value_in_hub,
        value_in_member: d.value_in_member,
    };
    let differences = finding.differences.into_iter().map(difference).collect();
    Details {
        observation_time: time(finding.observed),
        observed_in_member_cluster_generation: finding.generation,
        found: found(time(finding.first_observed), differences),
        omitted: finding.omitted.into(),
        managers: finding.managers,
        contested: finding.contested,
        patch: finding.patch,
    }
}

fn drift(finding: v1::Finding) -> Details<Drifts> {
    details(finding, |first_drifted_observed_time, observed_drifts| Drifts {
        first_drifted_observed_time,
        observed_drifts,
    })
}

fn diff(finding: v1::Finding) -> Details<Diffs> {
    details(finding, |first_diffed_observed_time, observed_diffs| Diffs {
        first_diffed_observed_time,
        observed_diffs,
    })
}

/// `None` for a report on any other state of the Work than its present one.
pub fn report_update(
    work: &ClusterCopy,
    report: v1::Report,
) -> Result<Option<ReportUpdate>, Status> {
    if report.stamp != Some(stamp(work)) {
        return Ok(None);
    }
    let carried_out = if work.only_compares() { Outcome::Compared } else { Outcome::Applied };
    let state = match (report.outcome(), report.health()) {
        (Outcome::Removing, _) => CopyState::Removing,
        (Outcome::Suspended, _) => CopyState::Suspended,
        (Outcome::Removed, _) => CopyState::Removed,
        (outcome, _) if outcome != carried_out => CopyState::Failed,
        (_, Health::Healthy) => CopyState::Healthy,
        (_, Health::Progressing) => CopyState::RollingOut,
        (_, Health::Failed) => CopyState::Unhealthy,
        (_, Health::Unknown) => CopyState::HealthUnknown,
    };
    let bytes = report.status.len();
    let status = (bytes <= MAX_STATUS_BYTES)
        .then(|| serde_json::from_slice::<Value>(&report.status).ok())
        .flatten();
    let status = status.filter(|status| status_fits(status, bytes));
    let object = ResourceIdentifier::new(work.key().clone(), version(work));
    let observed = ManifestStatus {
        identifier: Identifier { ordinal: 0, resource: tidy(&report.resource), object },
        drift_details: report.drift.map(drift),
        diff_details: report.diff.map(diff),
        ended: report.ended,
        autoscaled: report.autoscaled,
        cause: tidy(&report.cause),
        left: report.left && state == CopyState::Removed,
        status_omitted: report.status_omitted || bytes > 0 && status.is_none(),
        status: status.map(Into::into),
        health: state.health(),
    };
    let stored = Report {
        work_uid: work.uid().into(),
        generation: work.generation(),
        digest: digest(report.digest)?,
        state,
        message: tidy(&report.message),
    };
    let repair = report.repaired.map(|finding| repair(&drift(finding), report.repairs));
    Ok(Some(ReportUpdate::Reported(Box::new(AgentReport { report: stored, observed, repair }))))
}

/// The cause goes to the hub's log, and not to a caller who may be a stranger.
pub(super) fn unavailable(error: ApiError) -> Status {
    tracing::warn!(%error, "cannot serve an agent");
    api_server_unavailable()
}

pub(super) fn api_server_unavailable() -> Status {
    Status::unavailable("the hub cannot use its API server just now")
}
