//! Carries out one order, and reports how it stands.

use std::sync::Arc;
use std::time::Duration;

use towline_proto::tidy;
use towline_proto::v1::{Intent, ObjectId, Order, Outcome, Report};
use towline_runtime::api::ApiError;
use towline_runtime::queue::Next;

use crate::{Agent, apply, redact, remove};

/// How long a new order waits for what it needs before that counts as a failure.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("{0}")]
    Refused(String),
    /// Its Namespace or its CRD is not there, and may be on its way.
    #[error("{0}")]
    Missing(String),
    /// What was decided on has changed. There is nothing to report until it is looked at again.
    #[error("overtaken by another change")]
    Overtaken,
}

fn is_namespace(id: &ObjectId) -> bool {
    id.group.is_empty() && id.kind == "Namespace"
}

fn is_definition(id: &ObjectId) -> bool {
    id.group == "apiextensions.k8s.io" && id.kind == "CustomResourceDefinition"
}

pub(crate) fn namespace_id(name: &str) -> ObjectId {
    ObjectId { kind: "Namespace".into(), name: name.into(), ..ObjectId::default() }
}

/// The order in which waiting objects start: what others need comes first, and what can block
/// others comes last.
pub(crate) fn wave(id: &ObjectId) -> u8 {
    match (id.group.as_str(), id.kind.as_str()) {
        _ if is_namespace(id) || is_definition(id) => 0,
        ("", "ServiceAccount" | "ResourceQuota" | "LimitRange")
        | ("scheduling.k8s.io" | "storage.k8s.io", _) => 1,
        ("", "ConfigMap" | "Secret" | "PersistentVolume" | "PersistentVolumeClaim")
        | ("policy", _)
        | (_, "NetworkPolicy" | "IngressClass") => 2,
        ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => 2,
        ("rbac.authorization.k8s.io", _) => 3,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 5,
        _ => 4,
    }
}

pub(crate) async fn reconcile(agent: Arc<Agent>, id: ObjectId) -> Next {
    let Some(order) = agent.holdings.order(&id) else { return Next::Done };
    // Its Namespace is about to be tried, and wakes it afterwards.
    if order.intent() == Intent::Apply
        && agent.holdings.progress(&namespace_id(&id.namespace)) == Some(Outcome::Unspecified)
    {
        return Next::Retry;
    }
    let mut report = match carry_out(&agent, &id, &order).await {
        Ok(report) => report,
        Err(Failure::Overtaken) => return Next::Retry,
        Err(Failure::Missing(_)) if agent.holdings.age(&id) < PATIENCE => return Next::Retry,
        Err(failure) => Report {
            outcome: Outcome::Failed.into(),
            message: failure.to_string(),
            ..Report::default()
        },
    };
    report.message = tidy(&redact::scrub(&order, report.message));
    let (outcome, why) = (report.outcome(), report.message.clone());
    if agent.holdings.report(&id, &order, report) {
        if outcome == Outcome::Failed {
            tracing::warn!(object = %id, why, "cannot carry out an order; trying again");
        }
        wake_dependants(&agent, &id);
    }
    if matches!(outcome, Outcome::Applied | Outcome::Removed) { Next::Done } else { Next::Retry }
}

async fn carry_out(
    agent: &Arc<Agent>,
    id: &ObjectId,
    order: &Arc<Order>,
) -> Result<Report, Failure> {
    if *(if is_namespace(id) { &id.name } else { &id.namespace }) == agent.options.namespace {
        return match order.intent() {
            Intent::Delete | Intent::Release => Ok(remove::removed()),
            _ => Err(Failure::Refused(format!(
                "namespace {} is the agent's own, which no Work may write",
                agent.options.namespace
            ))),
        };
    }
    match order.intent() {
        Intent::Apply => apply::apply(agent, id, order).await,
        Intent::Delete | Intent::Release => remove::remove(agent, id, order).await,
        Intent::Unspecified => Err(Failure::Refused(
            "this agent does not know what the hub is asking for; upgrade it".into(),
        )),
    }
}

/// Spares what was waiting for a Namespace or CRD the rest of its backoff.
fn wake_dependants(agent: &Agent, id: &ObjectId) {
    if !is_namespace(id) && !is_definition(id) {
        return;
    }
    let needs = |other: &ObjectId| match id.name.split_once('.') {
        Some((_, group)) => other.group == group,
        None => other.namespace == id.name,
    };
    let waiting =
        |report: Option<&Report>| report.is_none_or(|report| report.outcome() == Outcome::Failed);
    agent
        .holdings
        .matching(|other, report| needs(other) && waiting(report))
        .into_iter()
        .for_each(|id| agent.queue.add(id));
}
