//! Carries out one order, and reports how it stands.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use serde_json::Value;
use towline_proto::tidy;
use towline_proto::v1::{Cascade, Intent, ObjectId, Outcome, Report};
use towline_runtime::api::{ApiError, call, found};
use towline_runtime::queue::{Lane, Next};

use crate::converge::converge;
use crate::holdings::Task;
use crate::memory::Memory;
use crate::{Agent, orphans, redact, remove};

/// How long a new order waits for what it needs before that counts as a failure.
const PATIENCE: Duration = Duration::from_secs(2);
/// Passes in a row that may be overtaken before that is reported.
const MAX_SETBACKS: u32 = 8;
/// How long a stored order waits for the hub, which knows better, to confirm or replace it.
const HUB_FIRST: Duration = Duration::from_secs(2);
/// The wave of webhooks, admission policies and APIServices.
const BLOCKING: u8 = 5;
/// How often a new one of those sees whether the rest has started.
const AFTER_THE_REST: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Api(ApiError),
    #[error("{0}")]
    Refused(String),
    /// Its Namespace, CRD or account is not there, and may be on its way.
    #[error("{0}")]
    Missing(String),
    /// What was decided on has changed. There is nothing to report until it is looked at again.
    #[error("the object keeps changing, or the member keeps answering with a conflict")]
    Overtaken,
    #[error("the object does not agree with the local store, so it waits for the hub")]
    AwaitingHub,
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        if error.is_conflict() { Self::Overtaken } else { Self::Api(error) }
    }
}

pub(crate) fn is_namespace(id: &ObjectId) -> bool {
    id.group.is_empty() && id.kind == "Namespace"
}

/// The namespace that an object is in, or is.
pub(crate) fn namespace_of(id: &ObjectId) -> &String {
    if is_namespace(id) { &id.name } else { &id.namespace }
}

pub(crate) fn is_definition(id: &ObjectId) -> bool {
    id.group == "apiextensions.k8s.io" && id.kind == "CustomResourceDefinition"
}

fn namespace_id(name: &str) -> ObjectId {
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
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => BLOCKING,
        _ => 4,
    }
}

/// Namespaces take turns, after the cluster-wide objects that they may need. Mending or removing a
/// webhook never waits behind the writes that it is holding up.
pub(crate) fn lane(id: &ObjectId) -> Lane {
    match wave(id) {
        BLOCKING => Lane::named(BLOCKING).in_tier(0),
        0..=3 if id.namespace.is_empty() => Lane::named(&id.namespace).in_tier(0),
        _ => Lane::named(&id.namespace).in_tier(1),
    }
}

pub(crate) async fn reconcile(agent: Arc<Agent>, id: ObjectId) -> Next {
    let Some(task) = agent.holdings.task(&id) else { return Next::Done };
    if task.orphan {
        return orphans::review(&agent, &id, &task).await;
    }
    if !task.confirmed && task.age < HUB_FIRST {
        return Next::After(HUB_FIRST - task.age);
    }
    // Its Namespace is about to be applied, and wakes it afterwards.
    if task.order.intent() == Intent::Apply
        && task.age < PATIENCE
        && agent.holdings.is_pending(&namespace_id(&id.namespace))
    {
        return Next::Retry;
    }

    let is_new = task.order.intent() == Intent::Apply && task.memory.stored.uid.is_empty();
    if wave(&id) == BLOCKING && is_new && agent.queue.depth() > 0 {
        return Next::After(AFTER_THE_REST);
    }

    let (mut memory, mut object) = (task.memory.clone(), None);
    let outcome = carry_out(&agent, &id, &task, &mut memory, &mut object).await;
    memory.setbacks = if matches!(outcome, Err(Failure::Overtaken)) {
        memory.setbacks.saturating_add(1)
    } else {
        0
    };
    let reported = match outcome {
        Ok(reported) => Ok(reported),
        Err(Failure::Overtaken) if memory.setbacks < MAX_SETBACKS => Err(Next::Retry),
        Err(Failure::Missing(_)) if task.age < PATIENCE => Err(Next::Retry),
        Err(failure @ Failure::AwaitingHub) => {
            tracing::info!(object = %id, "{failure}");
            Err(Next::Done)
        }
        Err(failure) => {
            let own = task.order.intent() == Intent::Apply
                && memory.stored.applied_hash == task.order.manifest_hash;
            let drift = memory.stored.finding.clone().filter(|_| own);
            Ok((
                Report {
                    outcome: Outcome::Failed.into(),
                    message: failure.to_string(),
                    drift,
                    ..Report::default()
                },
                Next::Retry,
            ))
        }
    };
    let (repaired, repairs) = (memory.stored.repaired.clone(), memory.stored.repairs);
    let started_job = id.group == "batch" && memory.stored.uid != task.memory.stored.uid;
    let unfinished = memory.stored.outlasts_removal() && memory.stored != task.memory.stored;
    agent.holdings.remember(&id, &task, memory);
    // An agent that is killed now must not run the Job again, nor forget what a removal left.
    if (started_job || unfinished)
        && let Err(error) = agent.store.record(&agent.holdings, &id).await
    {
        tracing::warn!(object = %id, %error, "cannot record an object in the local store yet");
    }
    let (report, next) = match reported {
        Ok(reported) => reported,
        Err(next) => return next,
    };

    let (failed, message) = (
        report.outcome() == Outcome::Failed,
        tidy(&redact::scrub(&task.order, object.as_ref(), report.message)),
    );
    if agent.holdings.report(
        &id,
        &task.order,
        Report { message: message.clone(), repaired, repairs, ..report },
    ) {
        if failed {
            tracing::warn!(object = %id, why = message, "cannot carry out an order");
        }
        wake_dependants(&agent, &id);
    }
    next
}

async fn carry_out(
    agent: &Arc<Agent>,
    id: &ObjectId,
    task: &Task,
    memory: &mut Memory,
    object: &mut Option<Value>,
) -> Result<(Report, Next), Failure> {
    let reserved = *namespace_of(id) == agent.options.namespace;
    match task.order.intent() {
        Intent::Unspecified => Err(Failure::Refused(
            "this agent does not know what the hub is asking for; upgrade it".into(),
        )),
        // To delete in another way than was asked could cost what was meant to stay.
        Intent::Delete if Cascade::try_from(task.order.cascade).is_err() => Err(Failure::Refused(
            "this agent does not know the way of deleting that the hub asks for; upgrade it".into(),
        )),
        _ if reserved && task.order.has_manifest() => Err(Failure::Refused(format!(
            "namespace {} is the agent's own, which no Work may write",
            agent.options.namespace
        ))),
        // What it placed before it was confined is still there, so it is not reported removed.
        _ if !agent.options.allows(id)
            && (task.order.has_manifest() || !memory.stored.uid.is_empty()) =>
        {
            Err(Failure::Refused(format!(
                "the agent is confined to the namespaces {}",
                agent.options.confine.join(", ")
            )))
        }
        Intent::Apply | Intent::Compare | Intent::Suspend => {
            (memory.stored.left, memory.stored.stopping) = Default::default();
            converge(agent, id, task, memory, object).await
        }
        _ if reserved || !agent.options.allows(id) => Ok((remove::removed(), Next::Done)),
        Intent::Delete | Intent::Release | Intent::Forget => {
            let report = remove::remove(agent, id, task, memory, object).await?;
            // If the order is withdrawn now, the object is new, and its absence is no drift.
            (memory.stored.applied_hash, memory.stored.ending) = (String::new(), None);
            let next = if report.outcome() == Outcome::Removed { Next::Done } else { Next::Retry };
            Ok((report, next))
        }
    }
}

/// The member deletes a token Secret whose account is not there.
pub(crate) async fn prerequisite_account(
    agent: &Agent,
    id: &ObjectId,
    body: &Value,
) -> Result<(), Failure> {
    let account = body["metadata"]["annotations"]["kubernetes.io/service-account.name"].as_str();
    let Some(account) = account.filter(|_| body["type"] == "kubernetes.io/service-account-token")
    else {
        return Ok(());
    };
    let accounts = Api::<ServiceAccount>::namespaced(agent.client.clone(), &id.namespace);
    let missing =
        || Failure::Missing(format!("the token's ServiceAccount {account} is not on the member"));
    found(call(accounts.get_metadata(account)).await)?.map(drop).ok_or_else(missing)
}

/// Spares what was waiting for a Namespace, CRD or account the rest of its backoff.
fn wake_dependants(agent: &Agent, id: &ObjectId) {
    let needs: &dyn Fn(&ObjectId) -> bool = match (id.kind.as_str(), id.name.split_once('.')) {
        _ if is_namespace(id) => &|other| other.namespace == id.name,
        (_, Some((_, group))) if is_definition(id) => &move |other| other.group == group,
        ("ServiceAccount", _) => &|other| other.kind == "Secret" && other.namespace == id.namespace,
        _ => return,
    };
    let waiting =
        |report: Option<&Report>| report.is_none_or(|report| report.outcome() == Outcome::Failed);
    agent
        .holdings
        .matching(|other, report| needs(other) && waiting(report))
        .into_iter()
        .for_each(|id| agent.queue.add(id));
}
