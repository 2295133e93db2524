//! Why a copy should leave its cluster, and from when.

use std::time::Duration;

use towline_api::binding::MoveCause;
use towline_api::cluster::{Effect, Taint};
use towline_api::status::AVAILABLE;
use towline_api::work::CopyState;

use crate::model::{Member, is_health_taint, seconds};
use crate::schedule::subject::Subject;
use crate::select::clusters::tolerates;

#[derive(Debug, Clone, Copy)]
pub(super) struct Cause<'a> {
    pub(super) cluster: &'a str,
    pub(super) kind: MoveCause,
    /// The key of the taint behind it, if there is one.
    taint: &'a str,
    /// `None` if the policy tolerates it for ever.
    pub(super) toleration: Option<Duration>,
    lasted: Duration,
}

impl Cause<'_> {
    /// How much of the toleration is left.
    pub(super) fn time_left(&self) -> Option<Duration> {
        self.toleration.map(|toleration| toleration.saturating_sub(self.lasted))
    }
}

impl std::fmt::Display for Cause<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { cluster, taint, .. } = self;
        match self.kind {
            MoveCause::Taint => write!(f, "{cluster} has the NoExecute taint {taint}"),
            MoveCause::PolicyTaint => {
                write!(f, "{cluster} has the NoExecute taint {taint} from a ClusterTaintPolicy")
            }
            MoveCause::ClusterNotReady => write!(f, "{cluster} is not Ready"),
            MoveCause::Unhealthy => write!(f, "{cluster} has an unhealthy copy"),
        }
    }
}

/// The most pressing cause, if there is any.
pub(super) fn cause<'a>(subject: Subject<'a>, cluster: &str) -> Option<Cause<'a>> {
    let (cluster, member) = subject.situation.fleet.get_key_value(cluster)?;
    let taints = member.traits.taints.iter();
    let by_taints = taints.filter_map(|taint| by_taint(subject, cluster, member, taint));
    let all = by_taints.chain(by_health(subject, cluster, member));
    all.min_by_key(|cause| {
        (cause.time_left().unwrap_or(Duration::MAX), cause.kind != MoveCause::Taint)
    })
}

fn by_taint<'a>(
    subject: Subject,
    cluster: &'a str,
    member: &Member,
    taint: &'a Taint,
) -> Option<Cause<'a>> {
    let clock = &subject.situation.clock;
    let (kind, toleration, lasted) = match taint.effect {
        Effect::NoExecute => {
            let lasted = taint.time_added.as_ref().map_or(Duration::ZERO, |at| clock.elapsed(at.0));
            let is_automatic = member.traits.policy_taints.contains(taint);
            let kind = if is_automatic { MoveCause::PolicyTaint } else { MoveCause::Taint };
            let toleration = match subject.limits().void_toleration(cluster, taint) {
                true => Some(Duration::ZERO),
                false => toleration(subject, taint, Duration::ZERO),
            };
            (kind, toleration, lasted)
        }
        // The hub's own taints are NoSchedule, but policies tolerate them as NoExecute, as in Karmada.
        Effect::NoSchedule if is_health_taint(taint) => {
            let evicting = Taint::new(&taint.key, Effect::NoExecute);
            let toleration = toleration(subject, &evicting, clock.toleration);
            (MoveCause::ClusterNotReady, toleration, clock.lasted(member))
        }
        Effect::NoSchedule => return None,
    };
    Some(Cause { cluster, kind, taint: &taint.key, toleration, lasted })
}

fn by_health<'a>(subject: Subject, cluster: &'a str, member: &Member) -> Option<Cause<'a>> {
    let rules = subject.rules.failover.application.as_ref()?;
    let copy = subject.situation.copy(cluster)?;
    let available = copy.status.common.condition(AVAILABLE)?;
    let is_unhealthy = matches!(copy.state(), Some(CopyState::RollingOut | CopyState::Unhealthy));
    if !is_unhealthy || available.status != "False" || !member.is_ready() {
        return None;
    }
    let lasted = subject.situation.clock.elapsed(available.last_transition_time.0);
    Some(Cause {
        cluster,
        kind: MoveCause::Unhealthy,
        taint: "",
        toleration: Some(seconds(rules.decision_conditions.toleration_seconds)),
        // The stored time is cut to a whole second.
        lasted: lasted.saturating_sub(Duration::from_secs(1)),
    })
}

/// The time in the policy's first toleration of this taint. `None` if that has no limit, and `otherwise`
/// if there is none.
fn toleration(subject: Subject, taint: &Taint, otherwise: Duration) -> Option<Duration> {
    let mut all = subject.rules.placement.cluster_tolerations.iter();
    match all.find(|toleration| tolerates(toleration, taint)) {
        Some(toleration) => toleration.toleration_seconds.map(seconds),
        None => Some(otherwise),
    }
}
