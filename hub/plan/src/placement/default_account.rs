//! A `default` account whose last edit was taken back, so that its policy now skips it.

use crate::model::{
    Action, Bookkeeping, ClusterCopy, CopySpec, Situation, Template, WorkChange, WorkChanges,
};

/// Sends the empty account to the members that had the edits, which would otherwise stay there for
/// good. `None` once no member is left to wait for, and the copies can be released.
pub(super) fn undo_edits(situation: &Situation, template: &Template) -> Option<WorkChanges> {
    let is_governed = template.claim.as_ref().is_some_and(|name| situation.policy(name).is_some());
    if template.bookkeeping != Some(Bookkeeping::UneditedAccount) || !is_governed {
        return None;
    }
    let is_writable = |copy: &&ClusterCopy| {
        situation.fleet.contains_key(copy.cluster()) && copy.spec.action() == Action::Apply
    };
    let mut works = WorkChanges::new();
    let mut is_waiting = false;
    for copy in situation.placed_copies().filter(is_writable) {
        if copy.spec.content_hash != template.content_hash {
            let spec = CopySpec {
                manifest: template.manifest.clone(),
                content_hash: template.content_hash.clone(),
                ..CopySpec::clone(&copy.spec)
            };
            works.insert(copy.cluster().into(), WorkChange::Write(Box::new(spec)));
        }
        is_waiting |= copy.state().is_none();
    }
    (is_waiting || !works.is_empty()).then_some(works)
}
