//! Naming its policy on each Work, from where the agent puts it on the copy.
//!
//! The name is in the Work's annotations, and not in its spec. So a change of it is no new generation,
//! revision or release, every report still counts, and nothing is applied for its sake.

use towline_api::object::NamespacedName;

use crate::model::{CopySpec, Plan, Situation, WorkChange, WorkChanges};

/// The policy that the Works should name. One that was deleted is named until another takes over.
pub fn named_policy(plan: &Plan) -> Option<&NamespacedName> {
    plan.binding.as_ref()?.last_policy()
}

/// The Works that the plan leaves alone, and that must be written as they are to name the right policy.
pub fn misnamed_works(situation: &Situation, plan: &Plan) -> WorkChanges {
    if situation.stale.is_some() || plan.binding.as_ref().is_none_or(|spec| spec.is_deleted()) {
        return WorkChanges::new();
    }
    let misnamed = situation.own_copies().filter(|copy| {
        copy.named_policy().as_ref() != named_policy(plan)
            && !copy.spec.is_removal()
            // It gets the name when it gives up its manifest.
            && !copy.is_oversized()
            && !plan.works.contains_key(copy.cluster())
            && situation.fleet.contains_key(copy.cluster())
    });
    misnamed
        .map(|copy| {
            (copy.cluster().into(), WorkChange::Write(Box::new(CopySpec::clone(&copy.spec))))
        })
        .collect()
}
