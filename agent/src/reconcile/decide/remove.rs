//! Decides on an order to delete, release or forget. Only this and `recreate` ask for a member's
//! object to be deleted.

use towline_kinds::DEPENDENCY_KINDS;
use towline_kube::queue::Next;
use towline_proto::v1::{Cascade, Intent, Outcome, Report};
use towline_proto::{ManifestId, tidy};

use super::data_loss::{DataLoss, data_loss};
use super::input::{Input, OldPod, RemovalTarget, Seen};
use super::step::{Failure, Selector, Step, saying};
use crate::desired::ObjectState;
use crate::object::interpreter;
use crate::ownership::WAS_RELEASED_ANNOTATION;

pub(super) fn removed() -> Report {
    saying(Outcome::Removed, "")
}

pub(super) fn decide(input: &Input, state: &mut ObjectState) -> Result<Step, Failure> {
    let observed = input.observed;
    // The store goes first, or a restart could bring the object back. If that fails, the object may
    // be the very webhook that is in the way, so it goes all the same, and the hub keeps its order.
    let Some(store_write) = &observed.store_write else {
        return Ok(Step::SupersedeStored);
    };
    let mut report = match &observed.target {
        _ if input.order.intent() == Intent::Forget => removed(),
        Seen::Unknown => return Ok(Step::FindTarget),
        Seen::Present(target) if state.owns(&target.live) => match remove_own(input, state, target)
        {
            Step::Finish(verdict) => verdict.report,
            // The checks above take time, and the hub may have withdrawn the order meanwhile.
            Step::Release { .. } | Step::Delete { .. } if observed.is_superseded => {
                return Err(Failure::Conflict);
            }
            step => return Ok(step),
        },
        Seen::Present(_) | Seen::Absent => removed(),
    };
    state.stored.left = if report.left { report.message.clone() } else { String::new() };
    if !is_foreground(input) || report.left {
        state.stored.stopping.clear();
    } else if report.outcome() == Outcome::Removed {
        if let Some(step) = note_pods(input, state) {
            return Ok(step);
        }
        if let Some(pod) = observed.pods.iter().flatten().last() {
            let message = format!("the deletion waits for the pod {} to stop", pod.name);
            report = saying(Outcome::Removing, &message);
        }
    }
    if let Err(error) = store_write
        && report.outcome() == Outcome::Removed
    {
        let message = "the removal is carried out, but cannot be recorded in the agent's store yet";
        report = saying(Outcome::Removing, &format!("{message}: {error}"));
    }
    // If the order is withdrawn after this, the object is new, and its absence is no drift.
    state.stored.set_applied(&ManifestId::default());
    let next = if report.outcome() == Outcome::Removed { Next::Done } else { Next::Retry };
    Ok(Step::finish(report, next))
}

/// The next step in leaving the agent's object in place, unmanaged. `None` once that is done.
pub(super) fn release_if_own(input: &Input, state: &ObjectState) -> Option<Step> {
    match &input.observed.target {
        Seen::Unknown => Some(Step::FindTarget),
        Seen::Present(target) if state.owns(&target.live) && !input.observed.is_released => {
            let resource_version = target.live.resource_version.clone();
            // A workload is left out, because it would then keep running after each later move.
            // Any custom resource may be one.
            let annotate = !target.live.made_by_kubernetes
                && !interpreter(input.id).facts().is_workload(false);
            Some(Step::Release { served: target.served.clone(), resource_version, annotate })
        }
        _ => None,
    }
}

fn is_foreground(input: &Input) -> bool {
    input.order.intent() == Intent::Delete && input.order.cascade() == Cascade::Foreground
}

fn remove_own(input: &Input, state: &mut ObjectState, target: &RemovalTarget) -> Step {
    if input.order.intent() == Intent::Release || target.live.made_by_kubernetes {
        return release_if_own(input, state).unwrap_or_else(|| Step::done(removed()));
    }
    state.stored.uid.clone_from(&target.live.uid);
    let finalizers = match (&target.live.finalizers, &input.observed.after_delete) {
        (Some(finalizers), _) | (_, Seen::Present(finalizers)) => finalizers,
        (None, Seen::Absent) => return Step::done(removed()),
        (None, Seen::Unknown) => return delete(input, state, target),
    };
    let message = match finalizers.as_slice() {
        [] => "the member is deleting the object".into(),
        [only] if only == "foregroundDeletion" => "the deletion waits for its pods to stop".into(),
        finalizers => format!("the deletion waits for the finalizer {}", finalizers.join(", ")),
    };
    let resource = target.served.resource.plural.clone();
    Step::done(Report { resource, ..saying(Outcome::Removing, &message) })
}

fn delete(input: &Input, state: &mut ObjectState, target: &RemovalTarget) -> Step {
    if input.order.spare_data {
        match data_loss(input, &target.object) {
            DataLoss::Unknown(search) => return search,
            DataLoss::Certain(why) => return leave_as_orphan(&why),
            DataLoss::None => {}
        }
        // The hub forgets what a released object served once the object's Work is gone.
        if target.object["metadata"]["annotations"][WAS_RELEASED_ANNOTATION] == "true" {
            return leave_as_orphan(
                "it was released earlier, so pods that Towline does not manage may use it",
            );
        }
    }
    if input.order.spare_support
        && let Some(step) =
            stay_for_unmanaged_workload(input, target).or_else(|| stay_for_old_pod(input))
    {
        return step;
    }
    if is_foreground(input) {
        let step = wait_for_unlisted_job(input, target).or_else(|| note_pods(input, state));
        if let Some(step) = step {
            return step;
        }
        // After the delete, an agent that was killed could not find these pods again.
        if !state.stored.stopping.is_empty() && input.observed.saved.is_none() {
            return Step::SaveState;
        }
    }
    let cascade = input.order.cascade();
    Step::Delete { served: target.served.clone(), uid: target.live.uid.clone(), cascade }
}

/// A supporting object stays with a workload that has no Work, and that refers to it or is of its policy,
/// since the hub may believe that workload gone. A workload that names no policy may be of any.
fn stay_for_unmanaged_workload(input: &Input, target: &RemovalTarget) -> Option<Step> {
    let policy = target.live.policy.as_ref();
    // A dependency has no policy, and is in its workload's namespace.
    let may_serve_one = policy.is_some() || !input.id.namespace.is_empty();
    if interpreter(input.id).facts().is_workload(false) || !may_serve_one {
        return None;
    }
    let Some(workloads) = &input.observed.unmanaged_workloads else {
        return Some(Step::FindUnmanagedWorkloads);
    };
    let served = workloads.iter().find(|one| {
        let is_of_policy = |own| one.policy.as_ref().is_none_or(|its| its == own);
        one.refers_to_target || policy.is_some_and(is_of_policy)
    })?;
    Some(leave_as_orphan(&format!("{}, which Towline no longer manages, may use it", served.id)))
}

/// A workload that has stopped naming an object keeps pods that use it until it has replaced them all.
fn stay_for_old_pod(input: &Input) -> Option<Step> {
    if !input.id.group.is_empty() || !DEPENDENCY_KINDS.contains(&input.id.kind.as_str()) {
        return None;
    }
    let OldPod { name, workload, is_released } = match &input.observed.old_pod {
        Seen::Unknown => return Some(Step::FindOldPod),
        Seen::Absent => return None,
        Seen::Present(pod) => pod,
    };
    let why = format!("the pod {name} of {workload} still uses it");
    let mut unmanaged = input.observed.unmanaged_workloads.iter().flatten();
    // Nothing that the hub does will replace the pods of a workload that it does not manage.
    if *is_released || unmanaged.any(|one| one.id == *workload) {
        return Some(leave_as_orphan(&why));
    }
    Some(waiting(&why))
}

/// The hub lets a CronJob's Jobs finish before it stops it, but sees none that was started by hand.
fn wait_for_unlisted_job(input: &Input, target: &RemovalTarget) -> Option<Step> {
    let listed = interpreter(input.id).listed_jobs(&target.object["status"])?;
    let Some(pods) = &input.observed.running_pods else {
        let owner_uid = Some(target.live.uid.clone());
        return Some(Step::FindRunningPods(Selector { owner_uid, ..Selector::default() }));
    };
    let running = pods.iter().filter(|pod| !pod.is_being_deleted);
    let job =
        running.flat_map(|pod| &pod.owners).find(|job| !listed.contains(&job.uid.as_str()))?;
    Some(waiting(&format!("the Job {} has yet to finish", job.name)))
}

fn waiting(why: &str) -> Step {
    Step::done(saying(Outcome::Removing, &format!("the deletion waits: {why}")))
}

fn leave_as_orphan(why: &str) -> Step {
    Step::done(Report { left: true, message: tidy(why), ..removed() })
}

/// Notes the pods that descend from the object, or returns the step that finds them. They are
/// remembered because an owner between the two may go first, after which nothing ties them together.
fn note_pods(input: &Input, state: &mut ObjectState) -> Option<Step> {
    let stored = &mut state.stored;
    // Kubernetes' own controllers mark their pods so that a deletion in the foreground waits for them.
    if !interpreter(input.id).facts().is_custom || stored.uid.is_empty() {
        return None;
    }
    let Some(pods) = &input.observed.pods else {
        let owner_uid = Some(stored.uid.clone());
        let uids = stored.stopping.clone();
        return Some(Step::FindPods(Selector { owner_uid, uids, ..Selector::default() }));
    };
    stored.stopping = pods.iter().map(|pod| pod.uid.clone()).collect();
    None
}
