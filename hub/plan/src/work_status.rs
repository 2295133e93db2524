//! What a Work says about itself, given its agent's report and its cluster's health.

use jiff::Timestamp;
use towline_api::drift::Repair;
use towline_api::status::{
    APPLIED, AVAILABLE, DEGRADED, DIFF_REPORTED, DISPATCHING, DRIFTED, PROGRESSING, Phase, Truth,
};
use towline_api::work::{
    CopyState, LastHealthy, ManifestStatus, Report, Work, WorkSpec, WorkStatus,
};

use crate::conditions::{Verdict, Writer, whole_seconds};
use crate::drift::{describe, drifted};
use crate::names::short_hash;
use crate::proof::{no_sign_of_life, reported_failure};

/// What an agent has said since the Work's status was stored.
#[derive(Debug, Clone, PartialEq)]
pub enum News {
    Told(Box<Told>),
    /// The agent reconnected, and no longer stands by the stored report.
    Retracted,
}

impl News {
    /// Stands in for the report of an agent that is not sent this Work's order to delete.
    pub fn awaiting_upgrade(work: &Work) -> Self {
        let report = Report {
            work_uid: work.uid().into(),
            generation: work.generation(),
            digest: "withheld".into(),
            state: CopyState::Removing,
            message:
                "this agent is too old to remove the object safely, so it stays; upgrade the agent"
                    .into(),
        };
        let seen = work.status.manifest_statuses.first().cloned().unwrap_or_default();
        Self::Told(Box::new(Told { report, seen, repair: None }))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Told {
    pub report: Report,
    pub seen: ManifestStatus,
    pub repair: Option<Repair>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Context<'a> {
    pub news: Option<&'a News>,
    /// Why the cluster's reports do not count.
    pub trouble: Option<&'a str>,
    /// Why the Work is not sent to the agent at all.
    pub withheld: Option<&'a str>,
    /// The Work has not been Ready for the whole progress deadline.
    pub overdue: bool,
}

/// The status with the news taken in, before its conditions are derived.
fn informed(work: &Work, news: Option<&News>) -> WorkStatus {
    let mut status = work.status.clone();
    match news {
        Some(News::Told(told))
            if told.report.generation == work.generation()
                && told.report.work_uid == work.uid() =>
        {
            if told.report.state.is_carried_out() && !work.only_compares() {
                status.applied_revision.clone_from(&work.spec.towline.revision);
            }
            status.report = Some(told.report.clone());
            status.manifest_statuses = vec![told.seen.clone()];
            status.last_repair = told.repair.clone().or(status.last_repair);
        }
        Some(News::Retracted) => status.report = None,
        _ if work.current_report().is_none() => status.report = None,
        _ => {}
    }
    if let (Some(report), Some(seen)) = (&mut status.report, status.manifest_statuses.first_mut())
        && report.state == CopyState::Healthy
        && let Some(verdict) = (reported_failure(work, seen).map(|why| (CopyState::Unhealthy, why)))
            .or_else(|| no_sign_of_life(work, seen).map(|why| (CopyState::RollingOut, why)))
    {
        (report.state, report.message) = verdict;
        seen.health = report.state.health();
    }
    status
}

pub(crate) fn manifest_hash(spec: &WorkSpec) -> String {
    short_hash(&[spec.manifest().json()])
}

/// Silence changes nothing here: only a report does.
fn note_health(work: &Work, status: &mut WorkStatus, now: Timestamp) {
    match (status.report.as_ref().map(|report| report.state), &mut status.last_healthy) {
        (Some(CopyState::Healthy), last) => {
            let manifest_hash = manifest_hash(&work.spec);
            let since = last
                .take()
                .filter(|last| last.manifest_hash == manifest_hash)
                .and_then(|last| last.since);
            *last = Some(LastHealthy { manifest_hash, since: since.or(Some(whole_seconds(now))) });
        }
        (Some(_), Some(last)) => last.since = None,
        _ => {}
    }
}

pub fn work_status(work: &Work, context: Context<'_>, now: Timestamp) -> WorkStatus {
    let mut status = informed(work, context.news);
    let mut writer = Writer::new(&status.common, work.generation(), now);
    let (removing, suspended) = (work.spec.towline.remove, work.spec.suspend_dispatching);
    note_health(work, &mut status, now);
    if removing {
        // If the order is withdrawn, the object may have to be made anew.
        status.applied_revision.clear();
    }
    writer.set(
        DISPATCHING,
        if suspended {
            self::suspended()
        } else {
            Verdict::yes("Dispatching", "the Work is sent to its agent")
        },
    );

    let report = match context.withheld {
        Some(why) => Some((CopyState::Failed, why)),
        None => status.report.as_ref().map(|report| (report.state, report.message.as_str())),
    };
    let ready = match report.filter(|_| !removing) {
        Some((state, message)) => {
            let seen = status.manifest_statuses.first();
            Judge { state, message, seen, trouble: context.trouble }
                .ready(&mut writer, work.only_compares())
        }
        None => {
            let waiting = match (context.trouble, report) {
                (Some(trouble), _) => Verdict::no("ClusterNotReady", trouble),
                (None, Some((_, message))) if !message.is_empty() => {
                    Verdict::no("Removing", message)
                }
                _ if removing => {
                    Verdict::no("Removing", "waiting for the agent to remove the object")
                }
                _ => Verdict::no("Applying", "waiting for the agent to apply this generation"),
            };
            for kind in [APPLIED, AVAILABLE, DRIFTED, DIFF_REPORTED] {
                writer.revise(kind, waiting.with(Truth::Unknown));
            }
            writer.set(PROGRESSING, waiting.with(Truth::True));
            waiting
        }
    };

    // A stored Degraded outlives a restart of the hub, whose timer starts again from zero.
    let late = (context.overdue || work.status.common.is_true(DEGRADED, work.generation()))
        && (removing || !suspended);
    let degraded = match (ready.holds(), late) {
        (true, _) => Verdict::no("AsDesired", "the object is in its desired state"),
        (false, true) => Verdict::yes("ProgressDeadlineExceeded", &ready.message),
        (false, false) => Verdict::no("WithinDeadline", "the progress deadline has not passed"),
    };
    writer.set(DEGRADED, degraded);
    status.common = writer.conclude(ready, removing);
    status
}

/// Whether a new status can wait its turn: it ends no Ready, and it is neither the first word on a
/// generation, nor the first time that a manifest is healthy, nor the end of a removal.
pub fn is_routine(work: &Work, new: &WorkStatus) -> bool {
    let (old, was_ready) = (&work.status, work.status.common.phase == Phase::Ready);
    let healthy =
        |status: &WorkStatus| status.last_healthy.as_ref().map(|last| last.manifest_hash.clone());
    let is_other_report = |(old, new): (&Report, &Report)| {
        old.digest != new.digest && new.state != CopyState::Removed
    };
    work.current_report().zip(new.report.as_ref()).is_some_and(is_other_report)
        && (!was_ready || new.common.phase == Phase::Ready)
        && healthy(old) == healthy(new)
}

fn suspended() -> Verdict {
    Verdict::no("SuspendDispatching", "dispatching is suspended, so nothing is applied or repaired")
}

/// A report on the Work's current generation.
struct Judge<'a> {
    state: CopyState,
    message: &'a str,
    seen: Option<&'a ManifestStatus>,
    trouble: Option<&'a str>,
}

impl Judge<'_> {
    /// Sets the conditions that follow from the report, and returns Ready.
    fn ready(&self, writer: &mut Writer, only_compares: bool) -> Verdict {
        let available = self.available();
        let moving = match (self.trouble, self.state) {
            (Some(_), _) | (None, CopyState::HealthUnknown) => Truth::Unknown,
            (None, CopyState::Healthy | CopyState::Unhealthy | CopyState::Suspended) => {
                Truth::False
            }
            (None, _) => Truth::True,
        };
        let ready =
            if only_compares { self.compared(writer) } else { self.applied(writer, &available) };
        writer.set(PROGRESSING, available.with(moving));
        writer.set(AVAILABLE, available);
        self.trouble.map_or(ready, |trouble| Verdict::no("ClusterNotReady", trouble))
    }

    fn available(&self) -> Verdict {
        let message = self.message;
        match (self.trouble, self.state) {
            (Some(trouble), _) => Verdict::unknown("ClusterNotReady", trouble),
            (None, CopyState::Healthy) if message.is_empty() => {
                Verdict::yes("Healthy", "the object is healthy")
            }
            (None, CopyState::Healthy) => Verdict::yes("Healthy", message),
            (None, CopyState::RollingOut) => Verdict::no("RollingOut", message),
            (None, CopyState::Unhealthy) => Verdict::no("Unhealthy", message),
            (None, CopyState::HealthUnknown) => Verdict::unknown("HealthUnknown", message),
            (None, CopyState::Suspended) => suspended().with(Truth::Unknown),
            (None, CopyState::Failed | CopyState::Removing | CopyState::Removed) => {
                Verdict::unknown("AppliedFailed", message)
            }
        }
    }

    fn applied(&self, writer: &mut Writer, available: &Verdict) -> Verdict {
        let drift = self.seen.and_then(|seen| seen.drift_details.as_ref()).map(drifted);
        let carried_out = self.state.is_carried_out();
        writer.set(
            APPLIED,
            match carried_out {
                true => Verdict::yes("AppliedSuccessful", "the member accepted this generation"),
                false if self.state == CopyState::Suspended => suspended(),
                false => Verdict::no("AppliedFailed", self.message),
            },
        );
        match (&drift, self.state) {
            _ if self.trouble.is_some() => writer.revise(DRIFTED, available.clone()),
            (Some(drift), _) => writer.set(DRIFTED, drift.clone()),
            (None, CopyState::Healthy | CopyState::RollingOut | CopyState::Unhealthy) => {
                writer.set(DRIFTED, Verdict::no("NoDrift", "the object matches its manifest"));
            }
            (None, _) => writer.revise(DRIFTED, available.clone()),
        }
        writer.revise(
            DIFF_REPORTED,
            Verdict::no("NotRequested", "the apply strategy is not ReportDiff"),
        );
        match drift.filter(|_| carried_out) {
            Some(drift) => drift.with(Truth::False),
            None => available.with(available.holds().into()),
        }
    }

    /// Under ReportDiff, Ready means that there is no diff.
    fn compared(&self, writer: &mut Writer) -> Verdict {
        let unwritten = Verdict::unknown(
            "ReportDiff",
            "the apply strategy is ReportDiff, so nothing is written",
        );
        writer.revise(APPLIED, unwritten.clone());
        writer.revise(DRIFTED, unwritten);
        let diff = self.seen.and_then(|seen| seen.diff_details.as_ref());
        let reported = match (self.state.is_carried_out(), diff) {
            (false, _) => Verdict::no("FailedToReportDiff", self.message),
            (true, Some(diff)) => Verdict::yes("FoundDiff", describe(diff)),
            (true, None) => Verdict::yes("NoDiffFound", "the object matches its manifest"),
        };
        let ready = reported.with((reported.holds() && diff.is_none()).into());
        writer.set(
            DIFF_REPORTED,
            self.trouble.map_or(reported, |trouble| Verdict::unknown("ClusterNotReady", trouble)),
        );
        ready
    }
}

#[cfg(test)]
mod tests {
    use towline_api::status::{Phase, READY};

    use super::*;
    use crate::testing::{World, at, news};

    fn work() -> Work {
        let mut world = World::placed_on(&["a"]);
        (*world.situation.works.remove("a").unwrap()).clone()
    }

    fn truths(status: &WorkStatus) -> String {
        let letter =
            |kind| status.common.condition(kind).map_or("-", |condition| &condition.status[..1]);
        [APPLIED, PROGRESSING, AVAILABLE, DEGRADED, READY].map(letter).concat()
    }

    fn after(work: &Work, context: Context<'_>) -> Work {
        Work { status: work_status(work, context, at(0)), ..work.clone() }
    }

    #[test]
    fn each_report_has_its_conditions() {
        let work = Work { status: WorkStatus::default(), ..work() };
        assert_eq!(truths(&after(&work, Context::default()).status), "-T-FF");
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
                truths(&after(&work, Context { news: Some(&news), ..Context::default() }).status),
                expected,
                "{state:?}"
            );
        }
    }

    #[test]
    fn only_news_that_nobody_waits_for_is_routine() {
        use CopyState::*;
        let mut work = Work { status: WorkStatus::default(), ..work() };
        let history = [
            (RollingOut, false),
            (RollingOut, true),
            (Healthy, false),
            (Healthy, true),
            (Unhealthy, false),
            (Healthy, true),
        ];
        for (number, (state, routine)) in history.into_iter().enumerate() {
            let mut news = news(&work, state);
            if let News::Told(told) = &mut news {
                told.report.digest = number.to_string();
            }
            let next = after(&work, Context { news: Some(&news), ..Context::default() });
            assert_eq!(is_routine(&work, &next.status), routine, "report {number}");
            work = next;
        }
        let silent = after(&work, Context { trouble: Some("silent"), ..Context::default() });
        assert!(!is_routine(&work, &silent.status) && !is_routine(&silent, &work.status));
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
                    truths(&after(&work, Context { news, ..Context::default() }).status),
                    "UTUFF"
                );
            }
        }
    }

    #[test]
    fn a_silent_clusters_report_stops_counting_until_it_returns() {
        let silent = after(&work(), Context { trouble: Some("silent"), ..Context::default() });
        assert_eq!(truths(&silent.status), "TUUFF");
        assert_eq!(after(&silent, Context::default()).status.common.phase, Phase::Ready);
        let retracted =
            after(&silent, Context { news: Some(&News::Retracted), ..Context::default() });
        assert_eq!(retracted.status.common.phase, Phase::Progressing);
    }

    #[test]
    fn degraded_survives_a_lost_timer_but_not_a_new_generation() {
        let work = work();
        let stuck = news(&work, CopyState::RollingOut);
        let mut late =
            after(&work, Context { news: Some(&stuck), overdue: true, ..Context::default() });
        assert_eq!(truths(&late.status), "TTFTF");
        assert_eq!(after(&late, Context::default()), late);
        late.metadata.generation = Some(2);
        assert_eq!(truths(&after(&late, Context::default()).status), "UTUFF");
    }
}
