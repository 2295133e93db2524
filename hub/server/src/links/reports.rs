//! What one cluster's agent has said of its Works, until that is stored in their status.

use std::collections::{HashMap, HashSet};

use towline_plan::model::ClusterCopy;
use towline_plan::status::work::ReportUpdate;

/// By the Work's name.
#[derive(Default)]
pub(crate) struct PendingReports {
    latest: HashMap<String, ReportUpdate>,
    /// Works whose stored report is known to be stale. The cluster is not Ready until they are written.
    stale: HashSet<String>,
}

impl PendingReports {
    pub(crate) fn add(&mut self, work: &ClusterCopy, news: ReportUpdate) {
        if news == ReportUpdate::Withdrawn {
            self.stale.insert(work.name().into());
        }
        self.latest.insert(work.name().into(), news);
    }

    pub(super) fn get(&self, work: &str) -> Option<&ReportUpdate> {
        self.latest.get(work)
    }

    /// The digest of the report that the Work's status holds, or is about to.
    pub(crate) fn digest<'a>(&'a self, work: &'a ClusterCopy) -> Option<&'a str> {
        match self.get(work.name()) {
            Some(ReportUpdate::Reported(told)) => Some(&told.report.digest),
            Some(ReportUpdate::Withdrawn) => None,
            None => work.current_report().map(|report| report.digest.as_str()),
        }
    }

    pub(super) fn is_stale(&self, work: &str) -> bool {
        self.stale.contains(work)
    }

    pub(super) fn has_stale(&self) -> bool {
        !self.stale.is_empty()
    }

    /// Drops the news, unless newer has come. Says whether that was the last stale report.
    pub(super) fn mark_stored(&mut self, work: &str, news: Option<&ReportUpdate>) -> bool {
        if self.get(work) != news {
            return false;
        }
        self.latest.remove(work);
        self.stale.remove(work) && self.stale.is_empty()
    }
}
