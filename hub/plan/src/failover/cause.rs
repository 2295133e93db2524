//! Why a copy should leave its cluster, and from when.

use std::time::Duration;

use towline_api::binding::BindingSpec;
use towline_api::cluster::{Effect, Taint};
use towline_api::keys::{NOT_READY, UNREACHABLE};
use towline_api::status::AVAILABLE;
use towline_api::work::CopyState;

use crate::schedule::filter::tolerates;
use crate::situation::Situation;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A NoExecute taint, which is an operator's word.
    Taint,
    Outage,
    Application,
}

#[derive(Debug, Clone)]
pub(super) struct Cause<'a> {
    pub(super) cluster: &'a str,
    pub(super) kind: Kind,
    /// What is wrong, as it follows the cluster's name.
    pub(super) words: String,
    /// `None` if the policy bears it for ever.
    pub(super) toleration: Option<Duration>,
    lasted: Duration,
}

impl Cause<'_> {
    /// How much of the toleration is left.
    pub(super) fn left(&self) -> Option<Duration> {
        self.toleration.map(|toleration| toleration.saturating_sub(self.lasted))
    }
}

fn seconds(seconds: i64) -> Duration {
    Duration::from_secs(seconds.try_into().unwrap_or(0))
}

/// The shortest that the policy names for this taint, else for ever if it tolerates it, else `otherwise`.
fn toleration(spec: &BindingSpec, taint: &Taint, otherwise: Duration) -> Option<Duration> {
    let mut matching = spec
        .rules
        .placement
        .cluster_tolerations
        .iter()
        .filter(|toleration| tolerates(toleration, taint))
        .peekable();
    match matching.peek() {
        None => Some(otherwise),
        Some(_) => {
            matching.filter_map(|toleration| toleration.toleration_seconds).min().map(seconds)
        }
    }
}

/// The most pressing one, if there is any.
pub(super) fn cause<'a>(
    situation: &Situation,
    spec: &BindingSpec,
    cluster: &'a str,
) -> Option<Cause<'a>> {
    let (member, clock) = (situation.fleet.get(cluster)?, &situation.clock);
    let of_taint = |taint: &Taint| match taint.effect {
        Effect::NoExecute => Some(Cause {
            cluster,
            kind: Kind::Taint,
            words: format!("has the NoExecute taint {}", taint.key),
            toleration: toleration(spec, taint, Duration::ZERO),
            lasted: taint
                .time_added
                .as_ref()
                .map_or(Duration::ZERO, |added| clock.elapsed(added.0)),
        }),
        Effect::NoSchedule => {
            [NOT_READY, UNREACHABLE].contains(&taint.key.as_str()).then(|| Cause {
                cluster,
                kind: Kind::Outage,
                words: "is not Ready".into(),
                toleration: toleration(
                    spec,
                    &Taint::new(&taint.key, Effect::NoExecute),
                    clock.toleration,
                ),
                lasted: clock.lasted(member),
            })
        }
    };
    let of_application = || {
        let (rules, work) =
            (spec.rules.failover.application.as_ref()?, situation.works.get(cluster)?);
        let report = work
            .current_report()
            .filter(|report| matches!(report.state, CopyState::RollingOut | CopyState::Unhealthy));
        let unhealthy = work.status.common.condition(AVAILABLE).filter(|available| {
            available.status == "False" && report.is_some() && member.trouble.is_none()
        })?;
        Some(Cause {
            cluster,
            kind: Kind::Application,
            words: "has an unhealthy copy".into(),
            toleration: Some(seconds(rules.decision_conditions.toleration_seconds.into())),
            // The stored time is cut to a whole second.
            lasted: clock
                .elapsed(unhealthy.last_transition_time.0)
                .saturating_sub(Duration::from_secs(1)),
        })
    };
    let all = member.traits.taints.iter().filter_map(of_taint).chain(of_application());
    all.min_by_key(|cause| (cause.left().unwrap_or(Duration::MAX), cause.kind != Kind::Taint))
}
