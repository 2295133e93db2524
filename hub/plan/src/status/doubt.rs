//! What a Work must remember, in case its cluster falls out of touch: whether all was well until then.
//!
//! A report is dropped with the generation that it answers, and a later edit would hide whether the
//! cluster ever got an earlier one. So this is stored, and no edit changes it during a silence.

use towline_api::work::{CopyState, Doubt, ManifestStatus, WorkStatus};

use crate::model::{ClusterCopy, last_healthy_key};

/// `status` has the Work's latest report, and the doubt that was stored before it.
pub(super) fn doubt(copy: &ClusterCopy, status: &WorkStatus, is_in_touch: bool) -> Option<Doubt> {
    let stored = status.doubt;
    let report = status.report.as_ref().filter(|report| copy.is_answered_by(report));
    let is_new = || {
        let last_healthy = status.last_healthy.as_ref();
        last_healthy.is_none_or(|last| last.manifest_hash != last_healthy_key(&copy.spec.manifest))
    };
    let differs = status.manifest_statuses.first().is_some_and(|observed| {
        let ManifestStatus { drift_details, diff_details, .. } = &**observed;
        drift_details.is_some() || diff_details.is_some()
    });
    match report.map(|report| report.state) {
        _ if copy.spec.is_removal() => stored,
        None if !is_in_touch || copy.only_compares() || copy.spec.suspended => stored,
        None => stored.or_else(|| is_new().then_some(Doubt::NewManifest)),
        // An agent whose API server is down fails at whatever it is sent.
        Some(CopyState::Failed) if !is_in_touch => stored,
        Some(CopyState::Failed) => Some(Doubt::Failing),
        Some(CopyState::Suspended | CopyState::Removing | CopyState::Removed) => stored,
        Some(_) if differs => Some(Doubt::Failing),
        Some(_) if copy.only_compares() => None,
        Some(CopyState::Healthy) => None,
        Some(CopyState::RollingOut | CopyState::HealthUnknown) if is_new() => {
            Some(Doubt::NewManifest)
        }
        Some(CopyState::RollingOut | CopyState::Unhealthy) => Some(Doubt::Failing),
        Some(CopyState::HealthUnknown) => stored,
    }
}
