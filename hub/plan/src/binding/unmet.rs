//! Saying that a template is placed, but not as its spread constraints or workload affinity ask.

use crate::model::{Reason, Schedule, Verdict};
use crate::schedule::group_spread::{Shortfall, shortfall};
use crate::schedule::subject::Subject;
use crate::schedule::workload_affinity::why_unmet;

/// The Scheduled condition for this schedule. It stays true, so that edits, failover and the removal of
/// old copies go on.
pub(super) fn judged(subject: Subject, schedule: &Schedule, mut scheduled: Verdict) -> Verdict {
    if !scheduled.holds() {
        return scheduled;
    }
    match shortfall(&subject.request(schedule)) {
        Some(Shortfall::Unmet(why)) if schedule.basis.counts_groups => {
            return Verdict::yes(Reason::SpreadUnmet, why);
        }
        Some(Shortfall::Unmet(why)) => {
            let since = "it was placed when zones and providers were not counted, and stays until it is rebalanced";
            return Verdict::yes(Reason::SpreadUnmet, format!("{why}; {since}"));
        }
        Some(Shortfall::Excused(remark)) => scheduled.message += &format!("; {remark}"),
        None => {}
    }
    why_unmet(subject, schedule)
        .map_or(scheduled, |why| Verdict::yes(Reason::WorkloadAffinityUnmet, why))
}
