//! Whether a release has failed on a cluster: part of it is refused, or Degraded.

use std::time::Duration;

use jiff::Timestamp;
use towline_api::release::{ChangeKind, Release};
use towline_api::status::{APPLIED, DEGRADED, Truth};
use towline_api::work::CopyState;

use super::situation::PolicySituation;
use super::standing::{Standing, trouble};
use crate::model::{ClusterCopy, earliest, is_caller};

/// A member refuses an object for a moment while its namespace or its kind is on the way.
const REFUSAL_GRACE: Duration = Duration::from_secs(10);

/// Long enough for an agent that has backed off to try twice.
const LONG_GRACE: Duration = Duration::from_secs(45);

pub(super) enum Judgement {
    Failed(String),
    /// When time alone could make it fail.
    NotFailed(Option<Duration>),
}

/// For a cluster that was given the release. `started` is when, unless it has passed.
pub(super) fn judge(
    situation: &PolicySituation,
    release: &Release,
    cluster: &str,
    standing: &Standing,
    unplaced: Option<&str>,
    started: Option<Timestamp>,
) -> Judgement {
    let clock = &situation.clock;
    let created = release.metadata.creation_timestamp.as_ref().map(|time| time.0);
    if let Some((time, key)) = standing.failed_over
        && Some(time) >= started.or(created)
    {
        return Judgement::Failed(format!("{key}: it was unhealthy, and was failed over"));
    }
    // No news is no failure. And what a Work said before the cluster was started, or while it was
    // silent, is not this release's doing.
    let Some(member) = situation.fleet.get(cluster).filter(|member| member.is_ready()) else {
        return Judgement::NotFailed(None);
    };
    let watched =
        clock.lasted(member).min(started.map_or(Duration::MAX, |since| clock.elapsed(since)));
    let age = |copy: &ClusterCopy, condition| {
        let since = copy.status.common.condition(condition)?.last_transition_time.0;
        Some(Duration::try_from(clock.now.duration_since(since)).unwrap_or_default())
    };
    let is_overdue = watched >= clock.progress_deadline;
    let leaving = standing.leaving.iter().filter(|_| started.is_some());
    let mut degraded =
        standing.unhealthy.iter().chain(leaving).filter(|copy| copy.truth(DEGRADED) == Truth::True);
    if let Some(copy) = degraded.find(|copy| is_overdue || age(copy, DEGRADED) < Some(watched)) {
        return Judgement::Failed(trouble(copy));
    }
    if let Some(undone) = unplaced.map(Into::into).or_else(|| standing.undone())
        && is_overdue
        && started.is_some()
    {
        return Judgement::Failed(undone);
    }

    let is_in_trouble = started.is_some() || !standing.unhealthy.is_empty();
    let mut wake_after = (is_in_trouble && !is_overdue).then(|| clock.progress_deadline - watched);
    for copy in standing.unhealthy.iter().filter(|copy| is_refused(copy)) {
        let lasted = age(copy, APPLIED).unwrap_or_default().min(watched);
        let Some(left) = grace_left(situation, release, standing, lasted) else { continue };
        if left.is_zero() {
            return Judgement::Failed(trouble(copy));
        }
        wake_after = earliest(wake_after, Some(left));
    }
    Judgement::NotFailed(wake_after)
}

fn is_refused(copy: &ClusterCopy) -> bool {
    copy.state() == Some(CopyState::Failed)
}

/// How much longer a refusal that has `lasted` may pass. `None` while the rest of the release may be the
/// cure: an add-on's operator or webhook that is starting, or a deletion that frees a port or a quota.
fn grace_left(
    situation: &PolicySituation,
    release: &Release,
    standing: &Standing,
    lasted: Duration,
) -> Option<Duration> {
    if !standing.undeleted.is_empty() {
        return None;
    }
    let mut keys = release.spec.objects.iter().map(|one| one.object.key());
    if keys.any(|key| key.is_crd() || is_caller(&key)) {
        let has_started = standing.unhealthy.iter().all(|copy| is_refused(copy));
        let since_start = situation.clock.elapsed(standing.healthy_since);
        return has_started.then(|| LONG_GRACE.saturating_sub(lasted.min(since_start)));
    }
    let deletes = release.spec.changes.iter().any(|one| one.change == ChangeKind::Deleted);
    Some(if deletes { LONG_GRACE } else { REFUSAL_GRACE }.saturating_sub(lasted))
}
