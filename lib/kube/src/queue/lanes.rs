//! Whose turn it is, among the keys that wait.
//!
//! Lanes take turns, so a long one holds up no other. Every other turn goes to a lane that has only
//! just got a key, so many long ones do not hold up a short one either.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use tokio::time::Instant;

/// Keys that wait behind each other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Lane {
    tier: u8,
    name: u64,
    bulk: bool,
}

impl Lane {
    pub fn named(name: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self { name: hasher.finish(), ..Self::default() }
    }

    /// A lane gets no turn while one of a lower tier waits.
    pub fn in_tier(self, tier: u8) -> Self {
        Self { tier, ..self }
    }

    /// A separate lane of the same name, for keys that are looked at again in their thousands.
    pub fn bulk(self) -> Self {
        Self { bulk: true, ..self }
    }

    /// Of two lanes that a key was added to, the one in which it waits.
    pub(super) fn or_sooner(self, later_added: Self) -> Self {
        if self.bulk && !later_added.bulk { later_added } else { self }
    }
}

/// A lane's place among the lanes. The lowest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    tier: u8,
    /// The lane has had a turn, or is a bulk one.
    is_old: bool,
    sequence: u64,
}

/// A key's place in its lane: its rank, and a sequence number.
type Position = (u8, u64);

pub(super) struct Lanes<K> {
    sequence: u64,
    lanes: HashMap<Lane, (Turn, BTreeMap<Position, K>)>,
    /// With the time since which each lane has waited.
    turns: BTreeMap<Turn, (Lane, Instant)>,
    positions: HashMap<K, (Lane, Position)>,
    last_was_new: bool,
}

impl<K> Default for Lanes<K> {
    fn default() -> Self {
        Self {
            sequence: 0,
            lanes: HashMap::new(),
            turns: BTreeMap::new(),
            positions: HashMap::new(),
            last_was_new: false,
        }
    }
}

impl<K: Clone + Eq + Hash> Lanes<K> {
    pub(super) fn len(&self) -> usize {
        self.positions.len()
    }

    pub(super) fn push(&mut self, lane: Lane, rank: u8, key: K) {
        match self.positions.get(&key) {
            Some((held, _)) if held.or_sooner(lane) == *held => return,
            Some(&(held, position)) => drop(self.take(held, position)),
            None => {}
        }
        self.sequence += 1;
        let position = (rank, self.sequence);
        let turn = Turn { tier: lane.tier, is_old: lane.bulk, sequence: self.sequence };
        let (_, keys) = self.lanes.entry(lane).or_insert_with(|| {
            self.turns.insert(turn, (lane, Instant::now()));
            (turn, BTreeMap::new())
        });
        keys.insert(position, key.clone());
        self.positions.insert(key, (lane, position));
    }

    fn take(&mut self, lane: Lane, position: Position) -> Option<K> {
        let (turn, keys) = self.lanes.get_mut(&lane)?;
        let key = keys.remove(&position)?;
        if keys.is_empty() {
            self.turns.remove(turn);
            self.lanes.remove(&lane);
        }
        self.positions.remove(&key);
        Some(key)
    }

    fn next(&self) -> Option<(Turn, Lane, Instant)> {
        let mut next = self.turns.first_key_value()?;
        if self.last_was_new {
            let old = |sequence| Turn { tier: next.0.tier, is_old: true, sequence };
            next = self.turns.range(old(0)..=old(u64::MAX)).next().unwrap_or(next);
        }
        let (turn, (lane, since)) = next;
        Some((*turn, *lane, *since))
    }

    /// Since when the lane whose turn it is has waited.
    pub(super) fn waiting_since(&self) -> Option<Instant> {
        self.next().map(|(.., since)| since)
    }

    pub(super) fn pop(&mut self) -> Option<(Lane, K)> {
        let (turn, lane, _) = self.next()?;
        let (held, keys) = self.lanes.get_mut(&lane)?;
        let position = *keys.first_key_value()?.0;
        self.sequence += 1;
        self.last_was_new = !turn.is_old;
        *held = Turn { tier: lane.tier, is_old: true, sequence: self.sequence };
        self.turns.remove(&turn);
        self.turns.insert(*held, (lane, Instant::now()));
        Some((lane, self.take(lane, position)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn push_all(lanes: &mut Lanes<&'static str>, keys: &'static str, bulk: bool) {
        for key in keys.split(' ') {
            let lane = Lane::named(&key[..1]).in_tier(key.starts_with('z').into());
            lanes.push(if bulk { lane.bulk() } else { lane }, 0, key);
        }
    }

    fn popped(lanes: &mut Lanes<&'static str>, count: usize) -> String {
        std::iter::from_fn(|| Some(lanes.pop()?.1)).take(count).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn lanes_take_turns_and_a_new_one_need_not_wait_a_round() {
        let mut lanes = Lanes::default();
        push_all(&mut lanes, "z1 a1 a2 b1 b2 c1 c2", true);
        assert_eq!(popped(&mut lanes, 1), "a1");
        push_all(&mut lanes, "d1 e1", false);
        assert_eq!(popped(&mut lanes, 99), "d1 b1 e1 c1 a2 b2 c2 z1");
        assert!(lanes.lanes.is_empty() && lanes.turns.is_empty() && lanes.positions.is_empty());
    }

    #[test]
    fn a_key_leaves_a_bulk_lane_when_it_is_added_by_itself_and_never_the_other_way() {
        let mut lanes = Lanes::default();
        push_all(&mut lanes, "a1 a2 a3", true);
        push_all(&mut lanes, "a3", false);
        push_all(&mut lanes, "a3", true);
        assert_eq!((lanes.len(), popped(&mut lanes, 99)), (3, "a3 a1 a2".into()));
    }
}
