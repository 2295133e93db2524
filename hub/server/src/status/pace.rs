//! Spaces out one cluster's routine status writes, so that a restless member cannot keep the API
//! server from the others.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use towline_runtime::mirror::Name;

const SPACING: Duration = Duration::from_millis(100);
/// After a quiet time, this many need not wait.
const BURST: u32 = 50;

/// By the namespace of a cluster's Works.
#[derive(Default)]
pub(super) struct Pace(Mutex<HashMap<String, Diary>>);

struct Diary {
    /// When the writes so far would have ended, had they been evenly spaced.
    full_until: Instant,
    /// Each Work that waits has its time, so none is overtaken for ever.
    booked: HashMap<String, Instant>,
}

impl Pace {
    /// How long this Work must still wait, if it must.
    pub(super) fn wait(&self, work: &Name) -> Option<Duration> {
        let (mut diaries, now) = (self.0.lock(), Instant::now());
        let diary = diaries
            .entry(work.namespace.clone())
            .or_insert_with(|| Diary { full_until: now, booked: HashMap::new() });
        let due = *diary.booked.entry(work.name.clone()).or_insert_with(|| {
            diary.full_until = diary.full_until.max(now) + SPACING;
            diary.full_until.checked_sub(SPACING * BURST).unwrap_or(now)
        });
        if due <= now {
            diary.booked.remove(&work.name);
        }
        Some(due - now).filter(|wait| !wait.is_zero())
    }

    /// For a Work that has gone, or is another replica's to write.
    pub(super) fn forget(&self, work: &Name) {
        let mut diaries = self.0.lock();
        let Some(diary) = diaries.get_mut(&work.namespace) else { return };
        diary.booked.remove(&work.name);
        if diary.booked.is_empty() && diary.full_until <= Instant::now() {
            diaries.remove(&work.namespace);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn after_a_burst_a_clusters_works_wait_in_turn_and_no_other_clusters_do() {
        let (pace, [a, b]) = (Pace::default(), ["a", "b"].map(|name| Name::new("east", name)));
        assert!((0..BURST).all(|_| pace.wait(&a).is_none()));
        assert_eq!(
            [&a, &b, &a].map(|work| pace.wait(work)),
            [1, 2, 1].map(|turns| Some(SPACING * turns))
        );
        assert_eq!(pace.wait(&Name::new("west", "a")), None);
        tokio::time::advance(SPACING).await;
        assert_eq!(
            [&a, &a, &b].map(|work| pace.wait(work)),
            [None, Some(SPACING * 2), Some(SPACING)]
        );

        tokio::time::advance(SPACING * BURST * 2).await;
        [a, b, Name::new("west", "a")].iter().for_each(|work| pace.forget(work));
        assert!(pace.0.lock().is_empty());
    }
}
