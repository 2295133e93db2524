//! Holds a complete history against the promises. It does no I/O.

mod deletions;
mod findings;
mod readies;
#[cfg(test)]
mod tests;

use self::findings::Findings;
use super::applications::{APPLICATIONS, Data};
use super::history::History;
use super::names::MEMBERS;

pub(super) fn judge(history: &History) -> Findings {
    let mut findings = Findings::default();
    deletions::check(history, &mut findings);
    readies::check(history, &mut findings);
    check_revisions(history, &mut findings);
    check_data_stays(history, &mut findings);
    findings
}

/// No member goes back to an older revision, or gets back what the user has deleted.
fn check_revisions(history: &History, findings: &mut Findings) {
    for ((member, id), lives) in history.lives.iter().filter(|((cluster, _), _)| cluster != "hub") {
        let states = lives.iter().flat_map(|life| &life.states);
        let mut revisions: Vec<_> = states.map(|state| state.revision).collect();
        revisions.dedup();
        findings.updates += revisions.len();
        if let Some(pair) = revisions.windows(2).find(|pair| pair[1] < pair[0]) {
            findings.rollbacks.push(format!("{id} on {member} has {} after {}", pair[1], pair[0]));
        }
        for pair in lives.windows(2) {
            let revision = pair[1].states[0].revision;
            if pair[0].ended.is_some_and(|ended| deletions::is_users(history, id, revision, ended))
            {
                findings.rollbacks.push(format!("{id} came back to {member} at {revision}"));
            }
        }
    }
}

/// The user edits no placement, so what holds data stays on its first member unless its mode is Always.
fn check_data_stays(history: &History, findings: &mut Findings) {
    for application in APPLICATIONS.iter().filter(|application| application.data != Data::None) {
        let id = application.workload();
        let had_it = |member: &&str| !history.lives(member, &id).is_empty();
        let homes: Vec<_> = MEMBERS.into_iter().filter(had_it).collect();
        if application.moves {
            findings.moves_of_data += homes.len().saturating_sub(1);
        } else if homes.len() > 1 {
            findings.forbidden_moves.push(format!("{id} has been on {homes:?}"));
        }
    }
}
