//! A binding may say Ready only once each of its targets has run its revision.

use super::findings::Findings;
use crate::soak::applications::{Id, Role};
use crate::soak::history::{BindingState, History, State};

pub(super) fn check(history: &History, findings: &mut Findings) {
    for (id, states) in &history.bindings {
        for (index, state) in states.iter().enumerate() {
            let repeats = |earlier: &BindingState| {
                earlier.is_ready
                    && earlier.targets == state.targets
                    && earlier.template == state.template
            };
            if state.is_ready && !states[..index].last().is_some_and(repeats) {
                findings.readies += 1;
                findings.false_readies.extend(objection(history, id, &states[..=index]));
            }
        }
    }
}

/// `states` end with the Ready one. Evidence from before a member last became a target does not count.
fn objection(history: &History, id: &Id, states: &[BindingState]) -> Option<String> {
    let ready = states.last()?;
    let Some(revision) = history.revision_at(id, ready.template) else {
        return Some(format!("{id} is Ready for a template that never was"));
    };
    // A supporting object may have no targets but those of its workload.
    if ready.targets.is_empty() && matches!(id.role(), Some(Role::Workload(_) | Role::Pinned)) {
        return Some(format!("{id} is Ready with no target"));
    }
    let has_run = |member: &String| {
        let as_target = states.iter().rev().take_while(|state| state.targets.contains(member));
        let since = as_target.last().unwrap_or(ready).since;
        let span = history.clock.before(since)..=history.clock.after(ready.since);
        history
            .was(member, id, span, |state: &State| state.is_healthy && state.revision == revision)
    };
    let member = ready.targets.iter().find(|member| !has_run(member))?;
    Some(format!("{id} is Ready at revision {revision}, which {member} had not run"))
}
