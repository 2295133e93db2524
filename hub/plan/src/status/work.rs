//! What a Work says about itself, given its agent's report and its cluster's health.

use std::sync::Arc;

use jiff::Timestamp;
use towline_api::drift::Repair;
use towline_api::keys::HEALTH;
use towline_api::status::{
    APPLIED, AVAILABLE, DEGRADED, DIFF_REPORTED, DISPATCHING, DRIFTED, PROGRESSING, Phase, Truth,
};
use towline_api::work::{CopyState, LastHealthy, ManifestStatus, Report, WorkStatus};
use towline_kinds::Function;

use super::conditions::Conditions;
use super::doubt::doubt;
use super::drift::{describe, drifted};
use crate::application::proof::is_paused;
use crate::model::{
    ClusterCopy, Reason, Verdict, has_script, interpreter, last_healthy_key, whole_seconds,
};

/// What an agent has said since the Work's status was stored.
#[derive(Debug, Clone, PartialEq)]
pub enum ReportUpdate {
    Reported(Box<AgentReport>),
    /// The agent reconnected, and no longer stands by the stored report.
    Withdrawn,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AgentReport {
    pub report: Report,
    pub observed: ManifestStatus,
    pub repair: Option<Repair>,
}

impl ReportUpdate {
    /// Stands in for the report of an agent that is not sent this copy's order, which it would misread.
    pub fn awaiting_upgrade(copy: &ClusterCopy) -> Self {
        let (state, message) = match copy.spec.scripts.first() {
            Some(script) if !copy.spec.is_removal() => (
                // What runs as it should has not failed, and must not be moved for this.
                if copy.was_applied() && !copy.runs_an_older_revision() {
                    CopyState::HealthUnknown
                } else {
                    CopyState::Failed
                },
                format!(
                    "this agent is too old to run the rule {}, so it is sent nothing; upgrade the agent",
                    script.rule
                ),
            ),
            _ => (
                CopyState::Removing,
                "this agent is too old to remove the object safely, so it stays; upgrade the agent"
                    .into(),
            ),
        };
        let report = Report {
            work_uid: copy.uid().into(),
            generation: copy.generation(),
            digest: "withheld".into(),
            state,
            message,
        };
        let observed = copy.observed().cloned().unwrap_or_default();
        Self::Reported(Box::new(AgentReport { report, observed, repair: None }))
    }
}

/// What the hub knows of a Work, besides what is stored in it.
#[derive(Debug, Clone, Copy, Default)]
pub struct WorkFacts<'a> {
    pub update: Option<&'a ReportUpdate>,
    /// Why the cluster's reports do not count.
    pub cluster_not_ready: Option<&'a str>,
    /// Why the Work is not sent to the agent at all.
    pub withheld: Option<&'a str>,
    /// The Work has not been Ready for the whole progress deadline.
    pub overdue: bool,
}

pub fn work_status(copy: &ClusterCopy, facts: WorkFacts, now: Timestamp) -> WorkStatus {
    let mut status = with_update(copy, facts.update);
    status.last_healthy = last_healthy(copy, &status, now);
    status.doubt = doubt(copy, &status, facts.cluster_not_ready.is_none());
    let is_removing = copy.spec.is_removal();
    if is_removing {
        // If the order is withdrawn, the object may have to be made anew.
        status.applied_revision.clear();
    }

    let mut conditions = Conditions::new(&status.common, copy.generation(), now);
    let sent = Verdict::yes(Reason::Dispatching, "the Work is sent to its agent");
    conditions.set(DISPATCHING, if copy.spec.suspended { suspended() } else { sent });
    let report = match facts.withheld {
        Some(why) => Some((CopyState::Failed, why)),
        None => status.report.as_ref().map(|report| (report.state, report.message.as_str())),
    };
    let ready = match report {
        Some((state, message)) if !is_removing => {
            let observed = status.manifest_statuses.first().map(Arc::as_ref);
            let answer =
                Answer { state, message, observed, cluster_not_ready: facts.cluster_not_ready };
            answer.set_conditions(&mut conditions, copy)
        }
        _ => {
            let waiting = waiting(copy, facts, report.map_or("", |(_, message)| message));
            for kind in [APPLIED, AVAILABLE, DRIFTED, DIFF_REPORTED] {
                conditions.set_if_present(kind, waiting.with(Truth::Unknown));
            }
            conditions.set(PROGRESSING, waiting.with(Truth::True));
            waiting
        }
    };

    // A stored Degraded outlives a restart of the hub, whose timer starts again from zero.
    // But a cluster that was only away gets a whole deadline to catch up in.
    let is_back = facts.cluster_not_ready.is_none() && copy.was_only_away();
    let was_overdue = copy.truth(DEGRADED) == Truth::True && !is_back;
    let is_overdue = facts.overdue || was_overdue;
    let degraded = if ready.holds() {
        Verdict::no(Reason::AsDesired, "the object is in its desired state")
    } else if is_overdue && (is_removing || !copy.spec.suspended) {
        Verdict::yes(Reason::ProgressDeadlineExceeded, &ready.message)
    } else {
        Verdict::no(Reason::WithinDeadline, "the progress deadline has not passed")
    };
    conditions.set(DEGRADED, degraded);
    WorkStatus { common: conditions.finish(ready, is_removing), ..status }
}

/// The stored status with the agent's latest report, before its conditions are derived.
fn with_update(copy: &ClusterCopy, update: Option<&ReportUpdate>) -> WorkStatus {
    let mut status = copy.status.clone();
    match update {
        Some(ReportUpdate::Reported(new)) if copy.is_answered_by(&new.report) => {
            if new.report.state.is_carried_out() && !copy.only_compares() {
                status.applied_revision = copy.spec.revision.clone().into();
            }
            status.report = Some(new.report.clone());
            status.manifest_statuses = vec![with_ending(copy, new).into()];
            status.last_repair = new.repair.clone().or(status.last_repair);
        }
        Some(ReportUpdate::Withdrawn) => status.report = None,
        _ => status.report = copy.current_report().cloned(),
    }
    if let (Some(report), Some(observed)) =
        (&mut status.report, status.manifest_statuses.first_mut())
        && report.state == CopyState::Healthy
        && let Some((state, message)) = why_not_healthy(copy, observed)
    {
        report.state = state;
        report.message = message;
        Arc::make_mut(observed).health = state.health();
    }
    status
}

/// What the agent observed. A Job stays ended through a report that does not say how it runs, since
/// this record is what keeps it from running again if the agent loses its store.
fn with_ending(copy: &ClusterCopy, new: &AgentReport) -> ManifestStatus {
    let observed = new.observed.clone();
    let is_silent_on_it = copy.only_compares()
        || matches!(new.report.state, CopyState::Suspended | CopyState::Failed);
    match copy.status.manifest_statuses.first() {
        Some(earlier) if earlier.ended && is_silent_on_it && !copy.spec.is_removal() => {
            let status = earlier.status.clone();
            ManifestStatus { ended: true, health: earlier.health, status, ..observed }
        }
        _ => observed,
    }
}

/// The hub's own check of an object in which the agent finds no fault: its status may tell of a
/// failure, or show that nothing has acted on it.
fn why_not_healthy(copy: &ClusterCopy, observed: &ManifestStatus) -> Option<(CopyState, String)> {
    if copy.only_compares() || has_script(&copy.spec.scripts, Function::InterpretHealth) {
        return None;
    }
    let kind = interpreter(copy.key());
    let status = &observed.status();
    // A reflected status is in a user's own terms. The agent reports none if the object has none.
    if has_script(&copy.spec.scripts, Function::ReflectStatus)
        && !(status.is_null() && copy.spec.needs_status)
    {
        return None;
    }
    if let Some(failure) = kind.reported_failure(status) {
        return Some((CopyState::Unhealthy, failure));
    }
    if observed.status_omitted || observed.ended {
        return None;
    }
    if let Some(why) = kind.why_not_started(status) {
        return (!is_paused(copy)).then(|| (CopyState::RollingOut, why.into()));
    }
    let is_empty = status.as_object().is_none_or(|fields| fields.is_empty());
    (is_empty && copy.spec.needs_status).then(|| (CopyState::RollingOut, no_status_message()))
}

pub fn no_status_message() -> String {
    let remedy = format!("if none will, annotate the template or its CRD with {HEALTH}: exists");
    format!("no controller has written its status; {remedy}")
}

/// Only a report changes this. Silence does not.
fn last_healthy(copy: &ClusterCopy, status: &WorkStatus, now: Timestamp) -> Option<LastHealthy> {
    let stored = status.last_healthy.clone();
    match status.report.as_ref().map(|report| report.state) {
        None => stored,
        Some(CopyState::Healthy) => {
            let manifest_hash = last_healthy_key(&copy.spec.manifest);
            let same = stored.filter(|last| last.manifest_hash == manifest_hash);
            let since = same.and_then(|last| last.since);
            Some(LastHealthy { manifest_hash, since: since.or(Some(whole_seconds(now))) })
        }
        Some(_) => stored.map(|last| LastHealthy { since: None, ..last }),
    }
}

/// Whether a new status can wait its turn: it ends no Ready, and it is neither the first word on a
/// generation, nor the first time that a manifest is healthy, nor the end of a removal. Whatever else
/// an agent has changed is routine, whichever digest it gives that.
pub fn is_routine(copy: &ClusterCopy, new: &WorkStatus) -> bool {
    let (Some(old_report), Some(new_report)) = (copy.current_report(), &new.report) else {
        return false;
    };
    let ends_ready = copy.status.common.phase == Phase::Ready && new.common.phase != Phase::Ready;
    let last_healthy =
        |status: &WorkStatus| status.last_healthy.as_ref().map(|last| last.manifest_hash.clone());
    let is_agents_news = old_report != new_report
        || copy.status.manifest_statuses != new.manifest_statuses
        || copy.status.last_repair != new.last_repair;
    let ends_removal =
        copy.spec.is_removal() && !copy.is_removed() && new_report.state == CopyState::Removed;
    is_agents_news
        && !ends_removal
        && !ends_ready
        && last_healthy(&copy.status) == last_healthy(new)
}

fn suspended() -> Verdict {
    let message = "dispatching is suspended, so nothing is applied or repaired";
    Verdict::no(Reason::SuspendDispatching, message)
}

/// The Ready condition of a Work that is being removed, or has no report on its generation.
fn waiting(copy: &ClusterCopy, facts: WorkFacts, agents_message: &str) -> Verdict {
    if let Some(why) = facts.cluster_not_ready {
        Verdict::no(Reason::ClusterNotReady, why)
    } else if !copy.spec.is_removal() {
        Verdict::no(Reason::Applying, "waiting for the agent to apply this generation")
    } else if agents_message.is_empty() {
        Verdict::no(Reason::Removing, "waiting for the agent to remove the object")
    } else {
        Verdict::no(Reason::Removing, agents_message)
    }
}

/// A report on the Work's current generation.
struct Answer<'a> {
    state: CopyState,
    message: &'a str,
    observed: Option<&'a ManifestStatus>,
    cluster_not_ready: Option<&'a str>,
}

impl Answer<'_> {
    /// Sets the conditions that follow from the report, and returns Ready.
    fn set_conditions(&self, conditions: &mut Conditions, copy: &ClusterCopy) -> Verdict {
        let available = self.available();
        let progressing = match self.state {
            _ if self.cluster_not_ready.is_some() => Truth::Unknown,
            CopyState::HealthUnknown => Truth::Unknown,
            CopyState::Healthy | CopyState::Unhealthy | CopyState::Suspended => Truth::False,
            _ => Truth::True,
        };
        let ready = if copy.only_compares() {
            self.compared(conditions)
        } else {
            self.applied(conditions, &available)
        };
        conditions.set(PROGRESSING, available.with(progressing));
        conditions.set(AVAILABLE, available);
        self.cluster_not_ready.map_or(ready, |why| Verdict::no(Reason::ClusterNotReady, why))
    }

    fn available(&self) -> Verdict {
        if let Some(why) = self.cluster_not_ready {
            return Verdict::unknown(Reason::ClusterNotReady, why);
        }
        let message = self.message;
        match self.state {
            CopyState::Healthy if message.is_empty() => {
                Verdict::yes(Reason::Healthy, "the object is healthy")
            }
            CopyState::Healthy => Verdict::yes(Reason::Healthy, message),
            CopyState::RollingOut => Verdict::no(Reason::RollingOut, message),
            CopyState::Unhealthy => Verdict::no(Reason::Unhealthy, message),
            CopyState::HealthUnknown => Verdict::unknown(Reason::HealthUnknown, message),
            CopyState::Suspended => suspended().with(Truth::Unknown),
            CopyState::Failed | CopyState::Removing | CopyState::Removed => {
                Verdict::unknown(Reason::AppliedFailed, message)
            }
        }
    }

    fn applied(&self, conditions: &mut Conditions, available: &Verdict) -> Verdict {
        let applied = match self.state {
            CopyState::Suspended => suspended(),
            state if state.is_carried_out() => {
                Verdict::yes(Reason::AppliedSuccessful, "the member accepted this generation")
            }
            _ => Verdict::no(Reason::AppliedFailed, self.message),
        };
        conditions.set(APPLIED, applied);
        let drift = self.observed.and_then(|observed| observed.drift_details.as_ref()).map(drifted);
        match (&drift, self.state) {
            _ if self.cluster_not_ready.is_some() => {
                conditions.set_if_present(DRIFTED, available.clone())
            }
            (Some(drift), _) => conditions.set(DRIFTED, drift.clone()),
            (None, CopyState::Healthy | CopyState::RollingOut | CopyState::Unhealthy) => {
                conditions
                    .set(DRIFTED, Verdict::no(Reason::NoDrift, "the object matches its manifest"));
            }
            (None, _) => conditions.set_if_present(DRIFTED, available.clone()),
        }
        let not_requested =
            Verdict::no(Reason::NotRequested, "the apply strategy is not ReportDiff");
        conditions.set_if_present(DIFF_REPORTED, not_requested);
        match drift {
            Some(drift) if self.state.is_carried_out() => drift.with(Truth::False),
            _ => available.with(available.holds().into()),
        }
    }

    /// Under ReportDiff, Ready means that there is no diff.
    fn compared(&self, conditions: &mut Conditions) -> Verdict {
        let message = "the apply strategy is ReportDiff, so nothing is written";
        for kind in [APPLIED, DRIFTED] {
            conditions.set_if_present(kind, Verdict::unknown(Reason::ReportDiff, message));
        }
        let reported = match self.observed.and_then(|observed| observed.diff_details.as_ref()) {
            _ if !self.state.is_carried_out() => {
                Verdict::no(Reason::FailedToReportDiff, self.message)
            }
            Some(diff) => Verdict::yes(Reason::FoundDiff, describe(diff)),
            None => Verdict::yes(Reason::NoDiffFound, "the object matches its manifest"),
        };
        let ready = reported.with((reported.reason == Reason::NoDiffFound).into());
        let out_of_touch =
            self.cluster_not_ready.map(|why| Verdict::unknown(Reason::ClusterNotReady, why));
        conditions.set(DIFF_REPORTED, out_of_touch.unwrap_or(reported));
        ready
    }
}

#[cfg(test)]
mod tests {
    use towline_api::status::READY;

    use super::*;
    use crate::testing::{World, at, news};

    fn work() -> ClusterCopy {
        let mut world = World::placed_on(&["a"]);
        (*world.situation.copies.remove("a").unwrap()).clone()
    }

    fn truths(status: &WorkStatus) -> String {
        let letter =
            |kind| status.common.condition(kind).map_or("-", |condition| &condition.status[..1]);
        [APPLIED, PROGRESSING, AVAILABLE, DEGRADED, READY].map(letter).concat()
    }

    fn after(work: &ClusterCopy, context: WorkFacts<'_>) -> ClusterCopy {
        ClusterCopy { status: work_status(work, context, at(0)), ..work.clone() }
    }

    #[test]
    fn each_report_has_its_conditions() {
        let work = ClusterCopy { status: WorkStatus::default(), ..work() };
        assert_eq!(truths(&after(&work, WorkFacts::default()).status), "-T-FF");
        for (state, expected) in [
            (CopyState::Healthy, "TFTFT"),
            (CopyState::RollingOut, "TTFFF"),
            (CopyState::Unhealthy, "TFFFF"),
            (CopyState::HealthUnknown, "TUUFF"),
            (CopyState::Failed, "FTUFF"),
            (CopyState::Removed, "FTUFF"),
        ] {
            let news = news(&work, state);
            assert_eq!(
                truths(
                    &after(&work, WorkFacts { update: Some(&news), ..WorkFacts::default() }).status
                ),
                expected,
                "{state:?}"
            );
        }
    }

    #[test]
    fn a_job_stays_ended_until_a_report_says_how_it_runs() {
        let mut work = work();
        work.observed_mut().ended = true;
        let health = work.status.manifest_statuses[0].health;
        for (state, stays_ended) in [
            (CopyState::Suspended, true),
            (CopyState::Failed, true),
            (CopyState::RollingOut, false),
            (CopyState::Removed, false),
        ] {
            let news = news(&work, state);
            let next = after(&work, WorkFacts { update: Some(&news), ..WorkFacts::default() });
            let observed = &next.status.manifest_statuses[0];
            assert_eq!(observed.ended && observed.health == health, stays_ended, "{state:?}");
            assert_ne!(next.status.common.phase, Phase::Ready, "{state:?}");
        }
    }

    #[test]
    fn only_news_that_nobody_waits_for_is_routine() {
        use CopyState::*;
        let mut work = ClusterCopy { status: WorkStatus::default(), ..work() };
        let history = [
            (RollingOut, false),
            (RollingOut, true),
            (Healthy, false),
            (Healthy, true),
            (Unhealthy, false),
            (Healthy, true),
            (Removed, false),
            (Removed, true),
            (Failed, true),
            (Removed, true),
        ];
        for (number, (state, routine)) in history.into_iter().enumerate() {
            let mut news = news(&work, state);
            if let ReportUpdate::Reported(told) = &mut news {
                told.report.message = number.to_string();
            }
            let next = after(&work, WorkFacts { update: Some(&news), ..WorkFacts::default() });
            assert_eq!(is_routine(&work, &next.status), routine, "report {number}");
            work = next;
        }
        let silent =
            after(&work, WorkFacts { cluster_not_ready: Some("silent"), ..WorkFacts::default() });
        assert!(!is_routine(&work, &silent.status) && !is_routine(&silent, &work.status));

        work.spec_mut().order = crate::model::Order::Remove(None);
        for (state, routine) in [(Removing, true), (Removed, false)] {
            let news = news(&work, state);
            let next = after(&work, WorkFacts { update: Some(&news), ..WorkFacts::default() });
            assert_eq!(is_routine(&work, &next.status), routine, "{state:?}");
            work = next;
        }
    }

    #[test]
    fn a_report_counts_only_for_its_own_work_and_generation() {
        let original = work();
        let healthy = news(&original, CopyState::Healthy);
        let (mut edited, mut restored) = (original.clone(), original);
        edited.metadata.generation = Some(2);
        restored.metadata.uid = Some("another".into());
        for work in [edited, restored] {
            for news in [None, Some(&healthy)] {
                assert_eq!(
                    truths(
                        &after(&work, WorkFacts { update: news, ..WorkFacts::default() }).status
                    ),
                    "UTUFF"
                );
            }
        }
    }

    #[test]
    fn a_silent_clusters_report_stops_counting_until_it_returns() {
        let silent =
            after(&work(), WorkFacts { cluster_not_ready: Some("silent"), ..WorkFacts::default() });
        assert_eq!(truths(&silent.status), "TUUFF");
        assert_eq!(after(&silent, WorkFacts::default()).status.common.phase, Phase::Ready);
        let retracted = after(
            &silent,
            WorkFacts { update: Some(&ReportUpdate::Withdrawn), ..WorkFacts::default() },
        );
        assert_eq!(retracted.status.common.phase, Phase::Progressing);
    }

    #[test]
    fn degraded_survives_a_lost_timer_but_not_a_new_generation() {
        let work = work();
        let stuck = news(&work, CopyState::RollingOut);
        let mut late =
            after(&work, WorkFacts { update: Some(&stuck), overdue: true, ..WorkFacts::default() });
        assert_eq!(truths(&late.status), "TTFTF");
        assert_eq!(after(&late, WorkFacts::default()), late);
        late.metadata.generation = Some(2);
        assert_eq!(truths(&after(&late, WorkFacts::default()).status), "UTUFF");
    }
}
