//! What the judge counted, and each broken promise that it found.

use crate::Report;

#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub(super) updates: usize,
    pub(super) deletions: usize,
    pub(super) moves: usize,
    /// Members that a workload with data was moved to.
    pub(super) moves_of_data: usize,
    pub(super) readies: usize,
    /// Under stages: how often a member that took over got less than it once had.
    pub(super) earlier_releases: usize,
    /// Under stages: how often a revision arrived after its template was deleted.
    pub(super) late_releases: usize,
    pub(super) unordered: Vec<String>,
    pub(super) unreplaced: Vec<String>,
    pub(super) stripped: Vec<String>,
    pub(super) lost_claims: Vec<String>,
    pub(super) forbidden_moves: Vec<String>,
    pub(super) rollbacks: Vec<String>,
    pub(super) false_readies: Vec<String>,
}

impl Findings {
    pub(crate) fn add_to(&self, report: &mut Report) {
        report.some("New revisions seen on members", self.updates);
        report.some("Deletions seen on members", self.deletions);
        report.some("... of which of a workload that had moved", self.moves);
        report.some("Members that a workload with data moved to", self.moves_of_data);
        report.some("Readies checked", self.readies);
        report.note("Earlier releases given to a member that took over", self.earlier_releases);
        report.note("Released revisions that outlived their template", self.late_releases);
        report.none_of("Deletions without an order", &self.unordered);
        report.none_of("Copies given up before their replacement ran", &self.unreplaced);
        report.none_of("Supporting objects taken from under a workload", &self.stripped);
        report.none_of("Claims deleted", &self.lost_claims);
        report.none_of("Workloads with data that moved under Auto", &self.forbidden_moves);
        report.none_of("Rollbacks", &self.rollbacks);
        report.none_of("False Readies", &self.false_readies);
    }
}
