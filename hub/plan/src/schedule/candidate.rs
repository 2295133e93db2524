//! A cluster that passed every filter.

use crate::model::Member;

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub name: &'a str,
    pub member: &'a Member,
    /// Zero for the primary affinity, and then one for each overflow.
    pub tier: usize,
    /// Its present replicas. `None` unless it is a target already.
    pub share: Option<i32>,
    /// How many more replicas fit.
    pub free: i64,
}

impl Candidate<'_> {
    pub(super) fn is_target(&self) -> bool {
        self.share.is_some()
    }

    pub(super) fn assigned(&self) -> i64 {
        self.share.unwrap_or(0).into()
    }

    /// How many replicas it could run in all.
    pub(super) fn available(&self) -> i64 {
        self.free + self.assigned()
    }

    /// Present targets come first, so that nothing moves without need.
    pub(super) fn score(&self) -> i64 {
        if self.is_target() { 100 } else { 0 }
    }
}
