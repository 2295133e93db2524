//! The per-cluster parts of a binding's status. In a large fleet they list the worst clusters, and
//! count the rest.

use serde::Serialize;
use towline_api::binding::{BindingStatus, ClusterEntry, Summary};
use towline_api::manifest::Json;
use towline_api::status::{APPLIED, AVAILABLE, Health, Phase, Truth};

use super::copy::{CopyStatus, Readiness};
use super::drift::placement_status;
use crate::model::{ClusterCopy, count};

/// For each list.
const MAX_ENTRIES: usize = 200;
/// For both lists together. Differences may take half.
pub(super) const MAX_ENTRY_BYTES: usize = 512 << 10;

/// A status with only its summary and its lists. `targets` are worst first, and include `excused`.
pub(super) fn cluster_lists(
    targets: &[CopyStatus],
    excused: &[CopyStatus],
    leaving: &[CopyStatus],
) -> BindingStatus {
    let mut room = MAX_ENTRY_BYTES / 2;
    let differing =
        targets.iter().filter_map(|target| placement_status(target.cluster, target.observed()?));
    let (mut placement_statuses, omitted_placements) = fitting(differing, &mut room);
    placement_statuses.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));

    room += MAX_ENTRY_BYTES / 2;
    let mut all: Vec<_> = targets.iter().chain(leaving).collect();
    all.sort_by_key(|copy| copy.readiness);
    let (mut aggregated_status, omitted) = fitting(all.into_iter().map(entry), &mut room);
    aggregated_status.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));

    let summary = Summary {
        excused: count(excused.len()),
        leaving: count(leaving.len()),
        omitted,
        omitted_placements,
        ..counts(targets)
    };
    let summary = Some(summary);
    let excused = excused.iter().take(MAX_ENTRIES).map(|copy| copy.cluster.into()).collect();
    BindingStatus {
        summary,
        excused,
        aggregated_status,
        placement_statuses,
        ..BindingStatus::default()
    }
}

fn counts(targets: &[CopyStatus]) -> Summary {
    let mut summary = Summary { targets: count(targets.len()), ..Summary::default() };
    for target in targets {
        match target.readiness {
            Readiness::Ready => summary.ready += 1,
            Readiness::Unreachable => summary.unreachable += 1,
            Readiness::Failed | Readiness::OverrideFailed => summary.failed += 1,
            Readiness::Differs => summary.drifted += 1,
            _ if target.is_degraded() => summary.degraded += 1,
            _ => summary.progressing += 1,
        }
    }
    summary
}

/// The first entries that fit in the room that is left, and how many do not.
fn fitting<T: Serialize>(mut entries: impl Iterator<Item = T>, room: &mut usize) -> (Vec<T>, i32) {
    let mut kept = Vec::new();
    while let Some(entry) = entries.next() {
        let size = serde_json::to_vec(&entry).map_or(usize::MAX, |json| json.len() + 2);
        if kept.len() == MAX_ENTRIES || size > *room {
            return (kept, count(1 + entries.count()));
        }
        *room -= size;
        kept.push(entry);
    }
    (kept, 0)
}

pub(super) fn entry(copy: &CopyStatus) -> ClusterEntry {
    let only_compares = copy.stored.is_some_and(ClusterCopy::only_compares);
    let applied_revision = copy.stored.map(|stored| stored.status.applied_revision.clone());
    ClusterEntry {
        cluster_name: copy.cluster.into(),
        phase: match copy.readiness {
            Readiness::Ready => Phase::Ready,
            Readiness::Leaving if copy.current.is_some() => Phase::Terminating,
            _ => Phase::Progressing,
        },
        reason: copy.readiness.reason(only_compares).to_string(),
        applied: copy.truth(APPLIED) == Truth::True,
        applied_message: copy.message.clone(),
        cause: copy.cause().into(),
        health: match copy.live_truth(AVAILABLE) {
            Truth::True => Health::Healthy,
            Truth::False => Health::Unhealthy,
            Truth::Unknown => Health::Unknown,
        },
        status: copy.observed().and_then(|observed| observed.status.as_ref().map(Json::to_value)),
        applied_revision: applied_revision.unwrap_or_default(),
    }
}
