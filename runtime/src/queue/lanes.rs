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

    /// Its twin, for keys that are looked at again in their thousands.
    pub fn bulk(self) -> Self {
        Self { bulk: true, ..self }
    }

    /// Of two lanes that a key was added to, the one in which it waits.
    pub(super) fn or_sooner(self, later_added: Self) -> Self {
        if self.bulk && !later_added.bulk { later_added } else { self }
    }
}

/// A tier, whether the lane has had a turn or is a bulk one, and a ticket.
type Turn = (u8, bool, u64);
/// A rank, and a ticket.
type Spot = (u8, u64);

pub(super) struct Lanes<K> {
    tickets: u64,
    lanes: HashMap<Lane, (Turn, BTreeMap<Spot, K>)>,
    /// With the time since which each lane has waited.
    turns: BTreeMap<Turn, (Lane, Instant)>,
    spots: HashMap<K, (Lane, Spot)>,
    last_was_new: bool,
}

impl<K> Default for Lanes<K> {
    fn default() -> Self {
        Self {
            tickets: 0,
            lanes: HashMap::new(),
            turns: BTreeMap::new(),
            spots: HashMap::new(),
            last_was_new: false,
        }
    }
}

impl<K: Clone + Eq + Hash> Lanes<K> {
    pub(super) fn len(&self) -> usize {
        self.spots.len()
    }

    pub(super) fn push(&mut self, lane: Lane, rank: u8, key: K) {
        match self.spots.get(&key) {
            Some((held, _)) if held.or_sooner(lane) == *held => return,
            Some(&(held, spot)) => drop(self.take(held, spot)),
            None => {}
        }
        self.tickets += 1;
        let (spot, turn) = ((rank, self.tickets), (lane.tier, lane.bulk, self.tickets));
        let (_, keys) = self.lanes.entry(lane).or_insert_with(|| {
            self.turns.insert(turn, (lane, Instant::now()));
            (turn, BTreeMap::new())
        });
        keys.insert(spot, key.clone());
        self.spots.insert(key, (lane, spot));
    }

    fn take(&mut self, lane: Lane, spot: Spot) -> Option<K> {
        let (turn, keys) = self.lanes.get_mut(&lane)?;
        let key = keys.remove(&spot)?;
        if keys.is_empty() {
            self.turns.remove(turn);
            self.lanes.remove(&lane);
        }
        self.spots.remove(&key);
        Some(key)
    }

    fn next(&self) -> Option<(Turn, Lane, Instant)> {
        let first @ (&(tier, ..), _) = self.turns.first_key_value()?;
        let old = self.turns.range((tier, true, 0)..=(tier, true, u64::MAX)).next();
        let (turn, (lane, since)) = old.filter(|_| self.last_was_new).unwrap_or(first);
        Some((*turn, *lane, *since))
    }

    /// Since when the lane whose turn it is has waited.
    pub(super) fn waiting_since(&self) -> Option<Instant> {
        self.next().map(|(.., since)| since)
    }

    pub(super) fn pop(&mut self) -> Option<(Lane, K)> {
        let (turn @ (_, was_old, _), lane, _) = self.next()?;
        let (held, keys) = self.lanes.get_mut(&lane)?;
        let spot = *keys.first_key_value()?.0;
        (self.tickets, self.last_was_new) = (self.tickets + 1, !was_old);
        *held = (lane.tier, true, self.tickets);
        self.turns.remove(&turn);
        self.turns.insert(*held, (lane, Instant::now()));
        Some((lane, self.take(lane, spot)?))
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
        assert!(lanes.lanes.is_empty() && lanes.turns.is_empty() && lanes.spots.is_empty());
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
