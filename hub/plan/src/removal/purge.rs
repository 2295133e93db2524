//! A cluster that a user has ordered emptied.

use towline_api::work::RemoveReason;

use super::order::{Removal, outlives_scheduling};
use crate::model::{Plan, Reason, Role, Situation, WorkChange, is_caller};

/// The plan, with nothing more sent to a purged cluster, and with orders to remove what is there only
/// for want of anywhere to go. What is moving, or is needed by what is, goes in its turn.
pub(crate) fn with_purges(situation: &Situation, mut plan: Plan) -> Plan {
    plan.works.retain(|cluster, change| match change {
        WorkChange::Write(spec) if situation.is_purged(cluster) => {
            spec.is_removal() || situation.kept_copy(cluster).is_some()
        }
        _ => true,
    });
    let has_replacements =
        plan.binding.as_ref().is_some_and(|spec| !spec.towline.replacements.is_empty());
    // A rule that holds the template up says nothing about whether it has anywhere to go.
    let is_held = matches!(plan.scheduled.reason, Reason::RuleFailed | Reason::FindingDependencies);
    if is_held || plan.scheduled.holds() && has_replacements {
        return plan;
    }
    for (cluster, copy) in &situation.copies {
        let is_handled = copy.spec.is_removal() || plan.works.contains_key(cluster);
        if !situation.is_purged(cluster) || is_handled {
            continue;
        }
        let is_needed = copy.spec.role == Role::NamespaceOfContents
            || copy.served().next().is_some()
            || situation.application_on(cluster).has_copy && !is_caller(copy.key());
        if !is_needed {
            let preserve = copy.spec.preserve || outlives_scheduling(copy.key());
            let removal =
                Removal { reason: RemoveReason::ClusterPurged, preserve, only_compares: false };
            plan.works.insert(cluster.clone(), WorkChange::Write(Box::new(removal.of(copy))));
        }
    }
    plan
}
