//! Deleting and releasing. This is the only code that deletes anything on a member.

mod cost;
mod lineage;
mod target;

use std::sync::Arc;

use serde_json::Value;
use towline_proto::tidy;
use towline_proto::v1::{Cascade, Intent, ObjectId, Outcome, Report};

use self::lineage::Lineage;
use self::target::Target;
use crate::Agent;
use crate::holdings::Task;
use crate::memory::Memory;
use crate::reconcile::Failure;

/// Kubernetes' own controllers mark their pods so that a deletion in the foreground waits for them.
const WAIT_FOR_THEIR_PODS: [&str; 3] = ["", "apps", "batch"];

pub(crate) fn removed() -> Report {
    Report { outcome: Outcome::Removed.into(), ..Report::default() }
}

fn removing(message: String) -> Report {
    Report { outcome: Outcome::Removing.into(), message, ..Report::default() }
}

/// `object` is left holding what was read of the member's object.
pub(crate) async fn remove(
    agent: &Arc<Agent>,
    id: &ObjectId,
    task: &Task,
    memory: &mut Memory,
    object: &mut Option<Value>,
) -> Result<Report, Failure> {
    let order = &task.order;
    agent.observe(id, None);
    // Stored first, or a restart could bring the object back. If that fails, the object may be the
    // very webhook that is in the way, so it goes all the same, and the hub keeps its order.
    let forgotten = agent.store.forget(&agent.holdings, id).await;
    let mut report = removed();
    if order.intent() != Intent::Forget {
        let target = Target::find(agent, id, &order.version).await?;
        *object = target.as_ref().map(|target| target.object.clone());
        if let Some(target) = target.filter(|target| task.memory.owns(&target.live)) {
            report = remove_own(agent, task, memory, &target).await?;
        }
    }
    memory.stored.left = if report.left { report.message.clone() } else { String::new() };
    if !stops_first(task) || report.left {
        memory.stored.stopping.clear();
    } else if report.outcome() == Outcome::Removed
        && let Some(pod) = note_pods(agent, id, memory).await?
    {
        return Ok(removing(format!("the deletion waits for the pod {pod} to stop")));
    }
    Ok(match forgotten {
        Err(error) if report.outcome() == Outcome::Removed => removing(format!(
            "the removal is carried out, but cannot be recorded in the agent's store yet: {error}"
        )),
        _ => report,
    })
}

/// Leaves the agent's object in place, unmanaged.
pub(crate) async fn release(agent: &Arc<Agent>, id: &ObjectId, task: &Task) -> Result<(), Failure> {
    match Target::find(agent, id, &task.order.version).await? {
        Some(target) if task.memory.owns(&target.live) => target.release().await,
        _ => Ok(()),
    }
}

fn stops_first(task: &Task) -> bool {
    task.order.intent() == Intent::Delete && task.order.cascade() == Cascade::Foreground
}

async fn remove_own(
    agent: &Agent,
    task: &Task,
    memory: &mut Memory,
    target: &Target<'_>,
) -> Result<Report, Failure> {
    let (id, order) = (target.id, &task.order);
    let still_ordered =
        || agent.holdings.is_current(id, order).then_some(()).ok_or(Failure::Overtaken);
    if order.intent() == Intent::Release || target.live.made_by_kubernetes {
        still_ordered()?;
        target.release().await?;
        return Ok(removed());
    }

    memory.stored.uid.clone_from(&target.live.uid);
    let mut finalizers = target.live.finalizers.clone();
    if finalizers.is_none() {
        if order.spare_data {
            let cost = cost::of_deleting(&agent.client, target, order.cascade()).await;
            let cost = cost.map_err(|error| {
                Failure::Refused(format!(
                    "it is not deleted until the agent can see whether that would cost a volume claim: {error}"
                ))
            })?;
            if let Some(cost) = cost {
                return Ok(Report { left: true, message: tidy(&cost), ..removed() });
            }
        }
        if stops_first(task) {
            note_pods(agent, id, memory).await?;
        }
        still_ordered()?;
        finalizers = target.delete(order.cascade()).await?;
    }
    let Some(finalizers) = finalizers else { return Ok(removed()) };
    let message = match finalizers.as_slice() {
        [] => "the member is deleting the object".into(),
        [only] if only == "foregroundDeletion" => "the deletion waits for its pods to stop".into(),
        finalizers => format!("the deletion waits for the finalizer {}", finalizers.join(", ")),
    };
    Ok(Report { resource: target.plural().into(), ..removing(message) })
}

/// Notes the pods that descend from the object, and names one of them. They are remembered because
/// an owner between the two may go first, after which nothing ties them together.
async fn note_pods(
    agent: &Agent,
    id: &ObjectId,
    memory: &mut Memory,
) -> Result<Option<String>, Failure> {
    let stored = &mut memory.stored;
    if WAIT_FOR_THEIR_PODS.contains(&id.group.as_str()) || stored.uid.is_empty() {
        return Ok(None);
    }
    let look = async {
        let mut lineage = Lineage::new(&agent.client, |owner| owner.uid == stored.uid);
        let (mut own, mut name) = (Vec::new(), None);
        for pod in lineage::list(&agent.client, "pods", &id.namespace).await? {
            if stored.stopping.contains(&pod.uid) || lineage.reaches(&pod).await? {
                own.push(pod.uid);
                name = Some(pod.name);
            }
        }
        Ok((own, name))
    };
    let (own, name) = look.await.map_err(|error: lineage::Unseen| {
        Failure::Refused(format!("the agent cannot see whether its pods have stopped: {error}"))
    })?;
    stored.stopping = own;
    Ok(name)
}
