//! Whether a copy is shown to run, with everything that it needs.

use std::fmt;

use towline_api::binding::{BindingSpec, TargetCluster};
use towline_api::object::{LocalReference, ObjectKey};
use towline_api::work::CopyState;

use crate::model::{ClusterCopy, Situation, Unapplied, facts, interpreter, kind_rules};

/// How an object stands on a member, for a workload there that needs it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ApplyState {
    Applied,
    Pending,
    Refused,
}

impl ApplyState {
    /// Its health does not count: a claim or a load balancer may well wait for the workload's pods.
    pub fn of(copy: &ClusterCopy) -> Self {
        match copy.state() {
            _ if copy.spec.is_removal() => Self::Pending,
            Some(CopyState::Failed) => Self::Refused,
            _ if copy.is_missing_from_member() => Self::Pending,
            Some(state) if state.is_carried_out() => Self::Applied,
            _ if copy.was_applied() => Self::Applied,
            _ => Self::Pending,
        }
    }
}

/// Something that a workload needs on a cluster, and does not have there.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Missing<'a> {
    Refused(&'a LocalReference),
    /// It is on its way, or held back.
    Unapplied(&'a LocalReference),
    SeveralUnapplied,
}

impl Missing<'_> {
    pub(crate) fn is_refused(&self) -> bool {
        matches!(self, Self::Refused(_))
    }
}

impl fmt::Display for Missing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(LocalReference { kind, name, .. }) => {
                write!(f, "it needs {kind} {name}, which the member refuses")
            }
            Self::Unapplied(LocalReference { kind, name, .. }) => {
                write!(f, "it needs {kind} {name}, which is not applied there yet")
            }
            Self::SeveralUnapplied => {
                f.write_str("its supporting objects are not all applied there yet")
            }
        }
    }
}

/// The worst of the dependencies that its pods name.
pub(crate) fn missing_dependency<'a>(
    situation: &Situation,
    copy: &'a ClusterCopy,
) -> Option<Missing<'a>> {
    let missing = copy.spec.dependencies.iter().filter_map(|name| {
        // One that is not on the hub is the member's own business.
        let copies = situation.dependencies.get(name)?;
        match copies.get(copy.cluster()).map(|dependency| ApplyState::of(dependency)) {
            Some(ApplyState::Applied) => None,
            Some(ApplyState::Refused) => Some(Missing::Refused(name)),
            Some(ApplyState::Pending) | None => Some(Missing::Unapplied(name)),
        }
    });
    missing.min_by_key(|missing| !missing.is_refused())
}

/// The worst of the other objects that its policy places in its namespace.
pub(crate) fn missing_support<'a>(situation: &'a Situation, cluster: &str) -> Option<Missing<'a>> {
    let presence = situation.application_on(cluster);
    match (&presence.refused, &presence.unapplied) {
        (Some(refused), _) => Some(Missing::Refused(refused)),
        (None, Unapplied::One(object)) => Some(Missing::Unapplied(object)),
        (None, Unapplied::Several) => Some(Missing::SeveralUnapplied),
        (None, Unapplied::None) => None,
    }
}

/// A dependency that the copy lacks, or else a supporting object. One that only compares needs none.
fn lacking<'a>(situation: &'a Situation, copy: &'a ClusterCopy) -> Option<Missing<'a>> {
    if copy.only_compares() {
        return None;
    }
    missing_dependency(situation, copy).or_else(|| missing_support(situation, copy.cluster()))
}

pub(crate) fn has_all_it_needs(situation: &Situation, copy: &ClusterCopy) -> bool {
    lacking(situation, copy).is_none()
}

/// Whether its present generation is Ready with all that it needs, on a cluster that is in touch.
pub(crate) fn is_shown_to_run(situation: &Situation, copy: &ClusterCopy) -> bool {
    copy.is_ready() && situation.is_in_touch(copy.cluster()) && has_all_it_needs(situation, copy)
}

/// Why a target could not start a copy that is held until the old one has stopped.
pub(crate) enum Obstacle<'a> {
    Suspended,
    Refused(&'a str),
    Missing(Missing<'a>),
    NoAnswer,
}

pub(crate) fn obstacle<'a>(
    situation: &'a Situation,
    binding: &BindingSpec,
    cluster: &str,
) -> Option<Obstacle<'a>> {
    let Some(copy) = situation.copy(cluster) else { return Some(Obstacle::NoAnswer) };
    if let Some(missing) = lacking(situation, copy) {
        return Some(Obstacle::Missing(missing));
    }
    if !binding.towline.replacements.iter().any(|name| name == cluster) {
        return None;
    }
    match copy.current_report().filter(|_| situation.is_in_touch(cluster)) {
        _ if binding.rules.suspension.covers(cluster) => Some(Obstacle::Suspended),
        None => Some(Obstacle::NoAnswer),
        Some(report) if report.state == CopyState::Failed => {
            Some(Obstacle::Refused(&report.message))
        }
        Some(_) => None,
    }
}

/// Whether a target does what another cluster is to stop doing.
pub(crate) fn has_taken_over(
    situation: &Situation,
    binding: &BindingSpec,
    target: &TargetCluster,
) -> bool {
    situation.copy(&target.name).is_some_and(|copy| {
        is_shown_to_run(situation, copy)
            && shortfall(copy, binding, target).is_none()
            && !is_idle(copy)
    })
}

/// Says so if a healthy copy runs less than it takes over. An override or the member may set its count.
pub(crate) fn shortfall(
    copy: &ClusterCopy,
    binding: &BindingSpec,
    target: &TargetCluster,
) -> Option<String> {
    if facts(copy.key()).runs_to_completion || copy.only_compares() {
        return None;
    }
    let share = target.replicas?;
    let interpretation = &binding.towline.interpretation;
    let sent = match kind_rules(copy.key(), interpretation).replicas(&copy.spec.manifest.to_value())
    {
        Ok(sent) => sent.count?,
        Err(error) => return Some(error.to_string()),
    };
    let count_path = interpretation.scale_path.as_deref().unwrap_or("/spec/replicas");
    let wanted = if binding.towline.basis.divided { share } else { share.min(sent.max(1)) };
    let mut ignored = copy.spec.apply_strategy.ignore_paths.iter();
    let ready = copy.observed_status()["readyReplicas"].as_i64().unwrap_or(0);
    let (runs, why) = if ignored.any(|path| path == count_path || path == "/spec") {
        (ready, "the count is left to the member, so scale it there")
    } else if copy.observed().is_some_and(|observed| observed.autoscaled) {
        (
            ready,
            "an autoscaler sets the count, so raise its minimum or lower the template's replicas",
        )
    } else {
        (sent.into(), "an override sets the count")
    };
    (runs < wanted.into())
        .then(|| format!("it runs {runs} of the {wanted} replicas that it must take over; {why}"))
}

/// Whether it can be healthy and yet show nothing about its cluster: a paused Job, or a claim that
/// waits for its first pod.
pub(crate) fn is_idle(copy: &ClusterCopy) -> bool {
    is_paused(copy) || interpreter(copy.key()).lacks_volume(&copy.observed_status())
}

/// Whether `is_idle` can hold for an object of this kind. That reads the copy's whole status.
pub(crate) fn can_be_idle(key: &ObjectKey) -> bool {
    facts(key).runs_to_completion || facts(key).is_storage
}

/// A paused Job is as its user wants it, but shows nothing about its cluster.
pub(crate) fn is_paused(copy: &ClusterCopy) -> bool {
    let kind = interpreter(copy.key());
    kind.facts().runs_to_completion && kind.is_paused(&copy.spec.manifest.to_value())
}
