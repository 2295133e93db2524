//! Holds a complete history against the promises. It does no I/O.

mod deletions;
mod readies;
#[cfg(test)]
mod tests;

use super::MEMBERS;
use super::applications::{APPLICATIONS, Data};
use super::history::History;
use crate::Report;

#[derive(Debug, Default)]
pub(super) struct Findings {
    updates: usize,
    deletions: usize,
    moves: usize,
    /// Members that a workload with data was moved to.
    moves_of_data: usize,
    readies: usize,
    unordered: Vec<String>,
    unreplaced: Vec<String>,
    stripped: Vec<String>,
    lost_claims: Vec<String>,
    forbidden_moves: Vec<String>,
    rollbacks: Vec<String>,
    false_readies: Vec<String>,
}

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

impl Findings {
    pub(super) fn add_to(&self, report: &mut Report) {
        report.some("New revisions seen on members", self.updates);
        report.some("Deletions seen on members", self.deletions);
        report.some("... of which of a workload that had moved", self.moves);
        report.some("Members that a workload with data moved to", self.moves_of_data);
        report.some("Readies checked", self.readies);
        report.none_of("Deletions without an order", &self.unordered);
        report.none_of("Copies given up before their replacement ran", &self.unreplaced);
        report.none_of("Supporting objects taken from under a workload", &self.stripped);
        report.none_of("Claims deleted", &self.lost_claims);
        report.none_of("Workloads with data that moved under Auto", &self.forbidden_moves);
        report.none_of("Rollbacks", &self.rollbacks);
        report.none_of("False Readies", &self.false_readies);
    }
}
