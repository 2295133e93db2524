//! No member goes back to an older revision, or gets back what the user has deleted.
//!
//! Under stages, a member gets its release and not the template. So a revision may first arrive after its
//! template was deleted, and a member that takes over gets the last good release, whatever it once had.

use super::deletions::is_users;
use super::findings::Findings;
use crate::soak::applications::{Id, Role};
use crate::soak::clock::MemberTime;
use crate::soak::history::{BindingState, History};

pub(super) fn check(history: &History, findings: &mut Findings) {
    for ((member, id), lives) in history.lives.iter().filter(|((cluster, _), _)| cluster != "hub") {
        let mut states: Vec<_> = lives.iter().flat_map(|life| &life.states).collect();
        states.dedup_by_key(|state| state.revision);
        findings.updates += states.len();
        for pair in states.windows(2).filter(|pair| pair[1].revision < pair[0].revision) {
            let (newer, older) = (pair[0].revision, pair[1].revision);
            if took_over_in_stages(history, member, id, newer, pair[1].since) {
                findings.earlier_releases += 1;
            } else {
                findings.rollbacks.push(format!("{id} on {member} has {older} after {newer}"));
            }
        }
        for pair in lives.windows(2) {
            let (revision, time) = (pair[1].states[0].revision, pair[1].began());
            if !pair[0].ended.is_some_and(|ended| is_users(history, id, revision, ended)) {
                continue;
            }
            if id.is_in_stages() && pair[0].last_revision() < revision {
                findings.late_releases += 1;
            } else if took_over_in_stages(history, member, id, revision, time) {
                findings.earlier_releases += 1;
            } else {
                findings.rollbacks.push(format!("{id} came back to {member} at {revision}"));
            }
        }
    }
}

/// Whether the member newly became a target after the template had this revision, and perhaps before that time.
fn took_over_in_stages(
    history: &History,
    member: &str,
    id: &Id,
    revision: u64,
    time: MemberTime,
) -> bool {
    let (Some(Role::Workload(application) | Role::Supporting(application)), true) =
        (id.role(), id.is_in_stages())
    else {
        return false;
    };
    let is_target = |state: &BindingState| state.targets.iter().any(|target| target == member);
    let bindings = [id.clone(), application.workload()].map(|id| history.bindings.get(&id));
    bindings.into_iter().flatten().flat_map(|states| states.windows(2)).any(|pair| {
        !is_target(&pair[0])
            && is_target(&pair[1])
            && history.revision_at(id, pair[1].since) >= Some(revision)
            && history.clock.before(pair[1].since) < time
    })
}
