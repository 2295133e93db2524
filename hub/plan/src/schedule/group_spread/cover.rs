//! Which groups a set of candidates is in. Candidates and groups are known by their index.

use std::collections::HashMap;

use super::goal::Goal;
use crate::schedule::candidate::Candidate;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Group {
    pub(super) dimension: usize,
    /// Unique across all dimensions.
    pub(super) id: usize,
}

pub(super) struct Cover {
    /// By candidate, in order of dimension.
    groups: Vec<Vec<Group>>,
    /// By group: how many of the set are in it. A group that has any is open.
    members: Vec<usize>,
    /// By dimension: how many groups are open.
    open: Vec<usize>,
}

impl Cover {
    /// An empty set.
    pub(super) fn new(goal: &Goal, candidates: &[Candidate]) -> Self {
        let mut ids = HashMap::new();
        let mut groups = Vec::new();
        for candidate in candidates {
            let mut own = Vec::new();
            for (dimension, (by, _)) in goal.dimensions.iter().enumerate() {
                for name in by.groups(&candidate.member.traits) {
                    let next = ids.len();
                    own.push(Group {
                        dimension,
                        id: *ids.entry((dimension, name)).or_insert(next),
                    });
                }
            }
            own.sort();
            own.dedup();
            groups.push(own);
        }
        Self { groups, members: vec![0; ids.len()], open: vec![0; goal.dimensions.len()] }
    }

    pub(super) fn group_count(&self) -> usize {
        self.members.len()
    }

    pub(super) fn groups_of(&self, candidate: usize) -> &[Group] {
        &self.groups[candidate]
    }

    pub(super) fn add(&mut self, candidate: usize) {
        for group in &self.groups[candidate] {
            self.open[group.dimension] += usize::from(self.members[group.id] == 0);
            self.members[group.id] += 1;
        }
    }

    pub(super) fn remove(&mut self, candidate: usize) {
        for group in &self.groups[candidate] {
            self.members[group.id] -= 1;
            self.open[group.dimension] -= usize::from(self.members[group.id] == 0);
        }
    }

    /// The groups that adding the candidate would open.
    pub(super) fn new_groups(&self, candidate: usize) -> impl Iterator<Item = &Group> {
        self.groups[candidate].iter().filter(|group| self.members[group.id] == 0)
    }

    pub(super) fn opens_group(&self, candidate: usize) -> bool {
        self.new_groups(candidate).next().is_some()
    }

    /// How many more groups of the dimension `minGroups` asks for.
    pub(super) fn missing(&self, goal: &Goal, dimension: usize) -> usize {
        goal.dimensions[dimension].1.min.saturating_sub(self.open[dimension])
    }

    pub(super) fn has_enough(&self, goal: &Goal) -> bool {
        (0..self.open.len()).all(|dimension| self.missing(goal, dimension) == 0)
    }

    /// Whether the candidate would open a group that some `minGroups` still asks for.
    pub(super) fn brings_nearer(&self, goal: &Goal, candidate: usize) -> bool {
        self.new_groups(candidate).any(|group| self.missing(goal, group.dimension) > 0)
    }

    /// Whether every `maxGroups` would still hold with the candidate.
    pub(super) fn admits(&self, goal: &Goal, candidate: usize) -> bool {
        self.groups[candidate].chunk_by(|a, b| a.dimension == b.dimension).all(|groups| {
            let dimension = groups[0].dimension;
            let new = groups.iter().filter(|group| self.members[group.id] == 0).count();
            self.open[dimension] + new <= goal.dimensions[dimension].1.max
        })
    }
}
