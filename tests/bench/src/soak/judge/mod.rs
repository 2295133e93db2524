//! Holds a complete history against the promises. It does no I/O.

mod deletions;
mod findings;
mod readies;
mod revisions;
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
    revisions::check(history, &mut findings);
    check_data_stays(history, &mut findings);
    findings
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
