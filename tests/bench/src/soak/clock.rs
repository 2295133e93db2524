//! Which of a write on the hub and a write on a member came first.
//!
//! The members share one etcd, so its revision orders all of their writes, and the hub's etcd orders
//! the hub's. The two revisions are read in turn, again and again. A write that one reading includes
//! came before every write that the next reading does not. No time is measured, so a slow machine
//! only leaves more writes unordered.

/// A revision of the hub's etcd.
pub(super) type HubTime = u64;
/// A revision of the members' etcd.
pub(super) type MemberTime = u64;

/// Each reading is of the hub, and then of the members.
#[derive(Default)]
pub(super) struct Clock(pub(super) Vec<(HubTime, MemberTime)>);

impl Clock {
    fn first_to_include(&self, write: HubTime) -> usize {
        self.0.partition_point(|(hub, _)| *hub < write)
    }

    /// The members' writes up to this one certainly came before the hub's write.
    pub(super) fn before(&self, write: HubTime) -> MemberTime {
        self.first_to_include(write).checked_sub(2).map_or(0, |index| self.0[index].1)
    }

    /// The members' writes after this one certainly came after the hub's write.
    pub(super) fn after(&self, write: HubTime) -> MemberTime {
        self.0.get(self.first_to_include(write)).map_or(MemberTime::MAX, |(_, members)| *members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_ordered_only_against_readings_that_it_cannot_have_overlapped() {
        let clock = Clock(vec![(1, 10), (2, 20), (2, 30), (5, 40)]);
        let window = |write| (clock.before(write), clock.after(write));
        assert_eq!([2, 3, 5, 6].map(window), [(0, 20), (20, 40), (20, 40), (30, u64::MAX)]);
    }
}
