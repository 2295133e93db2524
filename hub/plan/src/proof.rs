//! Whether a copy is shown to run, with everything that it needs.

use serde_json::Value;
use towline_api::binding::{BindingSpec, TargetCluster};
use towline_api::keys::HEALTH;
use towline_api::object::LocalReference;
use towline_api::status::READY;
use towline_api::work::{CopyState, ManifestStatus, Work};

use crate::applications::Unapplied;
use crate::fleet::trouble;
use crate::kinds::is_custom;
use crate::replicas;
use crate::situation::Situation;

/// How an object stands on a member, for a workload there that needs it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Supply {
    Applied,
    Pending,
    Refused,
}

impl Supply {
    /// Its health is not asked: a claim or a load balancer may well wait for the workload's pods.
    pub fn of(work: &Work) -> Self {
        let state = work.current_report().map(|report| report.state);
        if work.spec.towline.remove {
            Self::Pending
        } else if state == Some(CopyState::Failed) {
            Self::Refused
        } else if state.is_some_and(CopyState::is_carried_out)
            || !work.status.applied_revision.is_empty()
        {
            Self::Applied
        } else {
            Self::Pending
        }
    }
}

/// Something that a workload needs on a cluster, and does not have there.
pub(crate) struct Lack {
    pub(crate) message: String,
    /// The member has said no. Otherwise it is on its way, or held back.
    pub(crate) is_refused: bool,
}

fn lack(object: &LocalReference, is_refused: bool) -> Lack {
    let how =
        if is_refused { "which the member refuses" } else { "which is not applied there yet" };
    Lack { message: format!("it needs {} {}, {how}", object.kind, object.name), is_refused }
}

/// What it names in its pods.
pub(crate) fn lacking_dependency(situation: &Situation, work: &Work) -> Option<Lack> {
    let lacks = work.spec.towline.dependencies.iter().filter_map(|name| {
        // One that is not on the hub is the member's own business.
        let works = situation.dependencies.get(name)?;
        match works.get(work.cluster()).map_or(Supply::Pending, |work| Supply::of(work)) {
            Supply::Applied => None,
            supply => Some(lack(name, supply == Supply::Refused)),
        }
    });
    lacks.min_by_key(|lack| !lack.is_refused)
}

/// What else its policy places in its namespace.
pub(crate) fn lacking_support(situation: &Situation, cluster: &str) -> Option<Lack> {
    let presence = situation.application.get(cluster)?;
    match (&presence.refused, &presence.unapplied) {
        (Some(refused), _) => Some(lack(refused, true)),
        (None, Unapplied::One(object)) => Some(lack(object, false)),
        (None, Unapplied::Several) => Some(Lack {
            message: "its supporting objects are not all applied there yet".into(),
            is_refused: false,
        }),
        (None, Unapplied::None) => None,
    }
}

pub(crate) fn lacks_anything(situation: &Situation, work: &Work) -> bool {
    !work.only_compares()
        && (lacking_dependency(situation, work).is_some()
            || lacking_support(situation, work.cluster()).is_some())
}

/// Whether its present generation is Ready with all that it needs, on a cluster that is in touch to
/// vouch for that.
pub(crate) fn is_ready(situation: &Situation, work: &Work) -> bool {
    work.status.common.is_true(READY, work.generation())
        && trouble(&situation.fleet, work.cluster()).is_none()
        && !lacks_anything(situation, work)
}

/// Whether a target does what another cluster is to stop doing.
pub(crate) fn has_taken_over(
    situation: &Situation,
    binding: &BindingSpec,
    target: &TargetCluster,
) -> bool {
    situation.works.get(&target.name).is_some_and(|work| {
        is_ready(situation, work)
            && shortfall(work, binding, target).is_none()
            && !is_paused_job(work)
    })
}

/// Says so if a healthy copy runs less than it takes over. An override or the member may set its count.
pub(crate) fn shortfall(
    work: &Work,
    binding: &BindingSpec,
    target: &TargetCluster,
) -> Option<String> {
    let share = target.replicas.filter(|_| work.key().group == "apps" && !work.only_compares())?;
    let sent = replicas::count(work.key(), &work.spec.manifest().to_value())?;
    let wanted = if binding.towline.basis.divided { share } else { share.min(sent.max(1)) };
    let mut ignored = work.spec.towline.apply_strategy.ignore_paths.iter();
    let (runs, why) = if ignored.any(|path| path == "/spec/replicas" || path == "/spec") {
        let seen = work.status.manifest_statuses.first().and_then(|seen| seen.status.as_ref());
        let ready = seen.and_then(|status| status["readyReplicas"].as_i64());
        (ready.unwrap_or(0), "the count is left to the member, so scale it there")
    } else {
        (sent.into(), "an override sets the count")
    };
    (runs < wanted.into())
        .then(|| format!("it runs {runs} of the {wanted} replicas that it must take over; {why}"))
}

/// Such a Job is as its user wants it, but shows nothing about its cluster.
fn is_paused_job(work: &Work) -> bool {
    let is_paused =
        |job: Value| job["spec"]["suspend"] == true || replicas::count(work.key(), &job) == Some(0);
    work.key().is("batch", "Job") && is_paused(work.spec.manifest().to_value())
}

/// How a custom resource's status says that it has failed, if it does so without a Ready condition.
pub(crate) fn reported_failure(work: &Work, seen: &ManifestStatus) -> Option<String> {
    let status = seen.status.as_ref().filter(|_| is_custom(work.key()) && !work.only_compares())?;
    let says = |kind: &str, truth: &str| {
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| condition["type"] == kind && condition["status"] == truth)
    };
    let phase = status["phase"].as_str().filter(|phase| ["Failed", "Error"].contains(phase));
    let by_condition = [("Failed", "True"), ("Available", "False")]
        .into_iter()
        .find(|(kind, truth)| says(kind, truth))
        .map(|(kind, truth)| format!("its condition {kind} is {truth}"));
    phase
        .map(|phase| format!("its phase is {phase}"))
        .or(by_condition)
        .filter(|_| !says("Ready", "True"))
}

/// Why an object in which the agent finds no fault is not healthy yet: nothing has acted on it.
pub(crate) fn no_sign_of_life(work: &Work, seen: &ManifestStatus) -> Option<String> {
    if seen.status_omitted || seen.ended || work.only_compares() {
        return None;
    }
    let status = seen.status.as_ref().unwrap_or(&Value::Null);
    if work.key().is("batch", "Job") {
        let has = |count: &str| status[count].as_i64().is_some_and(|count| count > 0);
        let has_pod = has("active") || has("succeeded");
        return (!has_pod && !is_paused_job(work)).then(|| "the Job has no pod".into());
    }
    let is_empty = status.as_object().is_none_or(|fields| fields.is_empty());
    (is_empty && work.spec.towline.needs_status).then(|| {
        format!(
            "no controller has written its status; if none will, annotate the template or its CRD with {HEALTH}: exists"
        )
    })
}
