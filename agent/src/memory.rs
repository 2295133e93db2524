//! What the agent remembers of one object, beyond its order.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;
use towline_proto::v1::{Ending, Finding};

use crate::live::{Age, Live};

/// This many repairs of one change are made at once. After that, they are spaced out.
const PROMPT_REPAIRS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const MAX_FIGHTS: usize = 256;
/// A change that stays away this long after a repair was not a controller's.
const CALM: Duration = Duration::from_secs(120);

/// The part that is kept in the local store. Its tags are part of that format.
#[derive(Clone, PartialEq, prost::Message)]
#[prost(skip_debug)]
pub(crate) struct Stored {
    /// Of the object that the agent last wrote, or found to be its own.
    #[prost(string, tag = "1")]
    pub(crate) uid: String,
    /// Of the manifest that it was written from.
    #[prost(string, tag = "2")]
    pub(crate) applied_hash: String,
    /// The content of the server's answer to that write, as JSON. Empty if it is not known.
    #[prost(bytes, tag = "3")]
    pub(crate) baseline: Vec<u8>,
    #[prost(message, optional, tag = "4")]
    pub(crate) ending: Option<Ending>,
    #[prost(message, optional, tag = "5")]
    pub(crate) finding: Option<Finding>,
    #[prost(message, optional, tag = "6")]
    pub(crate) repaired: Option<Finding>,
    #[prost(uint64, tag = "7")]
    pub(crate) repairs: u64,
    /// Other managers may still share fields of ours.
    #[prost(bool, tag = "8")]
    pub(crate) shared: bool,
    /// Of an object that was seen to be someone else's, whatever marks it has.
    #[prost(string, tag = "9")]
    pub(crate) foreign_uid: String,
    /// Why an order to delete the object left it in place.
    #[prost(string, tag = "10")]
    pub(crate) left: String,
    /// The UIDs of the pods that its deletion waits for.
    #[prost(string, repeated, tag = "11")]
    pub(crate) stopping: Vec<String>,
}

impl Stored {
    /// Whether it must be kept although the order is to remove the object.
    pub(crate) fn outlasts_removal(&self) -> bool {
        !self.left.is_empty() || !self.stopping.is_empty()
    }
}

impl std::fmt::Debug for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stored").field("uid", &self.uid).finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Memory {
    pub(crate) stored: Stored,
    /// This process has seen the object with that UID, so no later one is its own. A UID from the
    /// store may be behind.
    pub(crate) sure_of: Option<Age>,
    /// What `stored.finding` was found for. While it stays the same, there is nothing to compare.
    pub(crate) checked: Option<Checked>,
    /// By the path that is fought over.
    pub(crate) fights: BTreeMap<String, Fight>,
    /// How many passes in a row were overtaken by another change.
    pub(crate) setbacks: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Checked {
    pub(crate) content_hash: String,
    pub(crate) terms: String,
    /// A write would put some of it right.
    pub(crate) repairable: bool,
}

impl Memory {
    /// Anyone can copy the marks onto a new object. But one that is older than the agent's own can
    /// only have come back with a restored etcd.
    pub(crate) fn owns(&self, live: &Live) -> bool {
        let is_later = self.sure_of.is_some_and(|own| live.age >= own);
        live.uid == self.stored.uid
            || live.marked && !is_later && live.uid != self.stored.foreign_uid
    }

    /// Keeps the time at which the object first differed, and the time at which it last changed how.
    pub(crate) fn note(&mut self, found: Option<Finding>, now: i64) {
        let before = self.stored.finding.take();
        self.stored.finding = found.map(|found| {
            let (first_observed, observed) = match &before {
                Some(before) if before.differences == found.differences => {
                    (before.first_observed, before.observed)
                }
                Some(before) => (before.first_observed, now),
                None => (now, now),
            };
            Finding { first_observed, observed, ..found }
        });
    }

    /// How long the noted drift must wait for its repair, because it keeps coming back.
    pub(crate) fn pause(&mut self) -> Option<Duration> {
        let finding = self.stored.finding.as_ref()?;
        let is_back =
            |path: &String| finding.differences.iter().any(|difference| difference.path == *path);
        self.fights.retain(|path, fight| {
            fight.repaired.elapsed() < CALM || fight.waiting && is_back(path)
        });
        let contested = self
            .fights
            .iter_mut()
            .filter(|(path, fight)| is_back(path) && fight.managers == finding.managers);
        let left = contested.filter_map(|(_, fight)| {
            let doublings = fight.repairs.checked_sub(PROMPT_REPAIRS)?;
            fight.waiting = true;
            let pause =
                FIRST_PAUSE.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_PAUSE);
            pause.checked_sub(fight.repaired.elapsed())
        });
        left.max().filter(|left| !left.is_zero())
    }

    pub(crate) fn count_repair(&mut self, drift: Finding, now: i64) {
        for difference in &drift.differences {
            let earlier = self
                .fights
                .remove(&difference.path)
                .filter(|fight| fight.managers == drift.managers);
            let repairs = earlier.map_or(1, |fight| fight.repairs.saturating_add(1));
            if self.fights.len() < MAX_FIGHTS {
                let fight = Fight {
                    managers: drift.managers.clone(),
                    repairs,
                    repaired: Instant::now(),
                    waiting: false,
                };
                self.fights.insert(difference.path.clone(), fight);
            }
        }
        self.stored.repaired = Some(Finding { observed: now, patch: String::new(), ..drift });
        self.stored.repairs += 1;
    }
}

/// One field that keeps being changed and repaired.
#[derive(Debug, Clone)]
pub(crate) struct Fight {
    managers: Vec<String>,
    repairs: u32,
    repaired: Instant,
    /// The change is back, and its repair is being put off.
    waiting: bool,
}

#[cfg(test)]
mod tests {
    use towline_proto::v1::Difference;

    use super::*;

    fn drift(path: &str, value: &str) -> Option<Finding> {
        let difference = Difference {
            path: path.into(),
            value_in_member: Some(value.into()),
            value_in_hub: None,
        };
        Some(Finding { differences: vec![difference], ..Finding::default() })
    }

    /// Repairs one drift, and says how long that had to wait.
    async fn repair(memory: &mut Memory, path: &str) -> u64 {
        memory.note(drift(path, "x"), 0);
        let pause = memory.pause().unwrap_or_default();
        tokio::time::advance(pause).await;
        assert_eq!(memory.pause(), None);
        memory.count_repair(drift(path, "x").unwrap(), 0);
        pause.as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_that_keeps_coming_back_is_repaired_ever_more_slowly() {
        let (mut memory, mut pauses) = (Memory::default(), Vec::new());
        for _ in 0..12 {
            pauses.push(repair(&mut memory, "/spec/replicas").await);
        }
        assert_eq!(pauses, [0, 0, 0, 0, 0, 10, 20, 40, 80, 160, 300, 300]);
        assert_eq!(repair(&mut memory.clone(), "/spec/other").await, 0);
        tokio::time::advance(CALM).await;
        assert_eq!(repair(&mut memory, "/spec/replicas").await, 0);
    }

    #[test]
    fn an_older_object_with_the_marks_is_the_agents_own_and_a_later_one_is_not() {
        let id = towline_proto::v1::ObjectId::default();
        let live = |uid: &str, second: u32, version: &str, manager: &str| {
            let mut object = serde_json::json!({"metadata": {
                "uid": uid,
                "creationTimestamp": format!("2026-01-01T00:00:0{second}Z"),
                "resourceVersion": version,
                "managedFields": [{"manager": manager}],
            }});
            crate::marks::mark(&mut object, &id, "hash", &[]).unwrap();
            Live::new(&id, &object)
        };
        let memory = Memory {
            stored: Stored {
                uid: "own".into(),
                foreign_uid: "foreign".into(),
                ..Stored::default()
            },
            sure_of: Some(live("own", 5, "50", "towline").age),
            ..Memory::default()
        };
        for (uid, second, version, manager, owns) in [
            ("restored", 4, "900", "towline", true),
            ("restored", 5, "40", "towline", true),
            ("copied", 5, "60", "towline", false),
            ("copied", 6, "10", "towline", false),
            ("theirs", 4, "40", "kubectl", false),
            ("foreign", 4, "40", "towline", false),
        ] {
            assert_eq!(memory.owns(&live(uid, second, version, manager)), owns, "{uid} {version}");
        }
    }

    #[test]
    fn the_first_time_stands_until_a_clean_check() {
        let mut memory = Memory::default();
        let mut times = |found, now| {
            memory.note(found, now);
            memory.stored.finding.as_ref().map(|finding| (finding.first_observed, finding.observed))
        };
        let seen = [
            times(drift("/a", "1"), 1),
            times(drift("/a", "1"), 2),
            times(drift("/a", "2"), 3),
            times(None, 4),
            times(drift("/a", "2"), 5),
        ];
        assert_eq!(seen, [Some((1, 1)), Some((1, 1)), Some((1, 3)), None, Some((5, 5))]);
    }

    #[tokio::test(start_paused = true)]
    async fn changing_two_fields_in_turn_is_a_fight_too() {
        let (mut memory, mut waited) = (Memory::default(), 0);
        for path in ["/a", "/b"].repeat(6) {
            waited += repair(&mut memory, path).await;
        }
        assert_eq!(waited, 10);
    }
}
