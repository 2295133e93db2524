//! What a Work says about itself, given its agent's report and its cluster's health.

use jiff::Timestamp;
use towline_api::status::{APPLIED, AVAILABLE, DEGRADED, PROGRESSING, Truth};
use towline_api::work::{CopyState, ManifestStatus, Report, Work, WorkStatus};

use crate::conditions::{Verdict, Writer};

/// What an agent has said since the Work's status was stored.
#[derive(Debug, Clone, PartialEq)]
pub enum News {
    Report(Report, Box<ManifestStatus>),
    /// The agent reconnected, and no longer stands by the stored report.
    Retracted,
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
        Some(News::Report(report, seen))
            if report.generation == work.generation() && report.work_uid == work.uid() =>
        {
            if report.state.is_applied() {
                status.applied_revision.clone_from(&work.spec.towline.revision);
            }
            status.report = Some(report.clone());
            status.manifest_statuses = vec![(**seen).clone()];
        }
        Some(News::Retracted) => status.report = None,
        _ if work.current_report().is_none() => status.report = None,
        _ => {}
    }
    status
}

pub fn work_status(work: &Work, context: Context<'_>, now: Timestamp) -> WorkStatus {
    let mut status = informed(work, context.news);
    let mut writer = Writer::new(&status.common, work.generation(), now);
    let removing = work.spec.towline.remove;

    let waiting = match context.trouble {
        Some(trouble) => Verdict::no("ClusterNotReady", trouble),
        None if removing => Verdict::no("Removing", "waiting for the agent to remove the object"),
        None => Verdict::no("Applying", "waiting for the agent to apply this generation"),
    };
    let report = match context.withheld {
        Some(why) => Some((CopyState::Failed, why)),
        None => status.report.as_ref().map(|report| (report.state, report.message.as_str())),
    };
    let ready = match report {
        Some((_, message)) if removing && context.trouble.is_none() && !message.is_empty() => {
            Verdict::no("Removing", message)
        }
        Some((state, message)) if !removing => judge(&mut writer, state, message, context.trouble),
        _ => waiting,
    };
    if removing || report.is_none() {
        writer.revise(APPLIED, ready.with(Truth::Unknown));
        writer.revise(AVAILABLE, ready.with(Truth::Unknown));
        writer.set(PROGRESSING, ready.with(Truth::True));
    }

    // A stored Degraded outlives a restart of the hub, whose timer starts again from zero.
    let late = context.overdue || work.status.common.is_true(DEGRADED, work.generation());
    let degraded = match (ready.holds(), late) {
        (true, _) => Verdict::no("AsDesired", "the object is in its desired state"),
        (false, true) => Verdict::yes("ProgressDeadlineExceeded", &ready.message),
        (false, false) => Verdict::no("WithinDeadline", "the progress deadline has not passed"),
    };
    writer.set(DEGRADED, degraded);
    status.common = writer.conclude(ready, removing);
    status
}

/// Sets the conditions that follow from a report on the current generation, and returns Ready.
fn judge(writer: &mut Writer, state: CopyState, message: &str, trouble: Option<&str>) -> Verdict {
    let available = match (trouble, state) {
        (Some(trouble), _) => Verdict::unknown("ClusterNotReady", trouble),
        (None, CopyState::Healthy) if message.is_empty() => {
            Verdict::yes("Healthy", "the object is applied and healthy")
        }
        (None, CopyState::Healthy) => Verdict::yes("Healthy", message),
        (None, CopyState::RollingOut) => Verdict::no("RollingOut", message),
        (None, CopyState::Unhealthy) => Verdict::no("Unhealthy", message),
        (None, CopyState::HealthUnknown) => Verdict::unknown("HealthUnknown", message),
        (None, CopyState::Failed | CopyState::Removing | CopyState::Removed) => {
            Verdict::unknown("AppliedFailed", message)
        }
    };
    let applied = match state.is_applied() {
        true => Verdict::yes("AppliedSuccessful", "the member accepted this generation"),
        false => Verdict::no("AppliedFailed", message),
    };
    let moving = match (trouble, state) {
        (Some(_), _) | (None, CopyState::HealthUnknown) => Truth::Unknown,
        (None, CopyState::Healthy | CopyState::Unhealthy) => Truth::False,
        (None, _) => Truth::True,
    };
    writer.set(APPLIED, applied);
    writer.set(PROGRESSING, available.with(moving));
    writer.set(AVAILABLE, available.clone());
    available.with(available.holds().into())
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
    fn a_report_counts_only_for_its_own_work_and_generation() {
        let healthy = news(&work(), CopyState::Healthy);
        let (mut edited, mut restored) = (work(), work());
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
        let stuck = news(&work(), CopyState::RollingOut);
        let mut late =
            after(&work(), Context { news: Some(&stuck), overdue: true, ..Context::default() });
        assert_eq!(truths(&late.status), "TTFTF");
        assert_eq!(after(&late, Context::default()), late);
        late.metadata.generation = Some(2);
        assert_eq!(truths(&after(&late, Context::default()).status), "UTUFF");
    }
}
