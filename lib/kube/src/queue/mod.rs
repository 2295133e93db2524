//! A work queue of keys.
//!
//! A key waits at most once and runs at most once at a time, so changes coalesce, and the queue is
//! bounded by the number of objects.

mod lanes;
mod turnstiles;

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

pub use self::lanes::Lane;
use self::lanes::Lanes;
pub use self::turnstiles::Turnstiles;
use crate::retry::Retry;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_secs(20);
/// How long one lane gives way to more urgent queues, so that it cannot starve.
const LONGEST_YIELD: Duration = Duration::from_millis(200);

/// What a handler wants next for its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    Done,
    After(Duration),
    /// Again, after a delay that grows with each failure in a row.
    Retry,
}

/// Whether a queue has more work than it can start.
#[derive(Debug, Clone)]
pub struct Backlog(watch::Receiver<bool>);

impl Backlog {
    pub fn exists(&self) -> bool {
        *self.0.borrow()
    }
}

/// Waits until none of these queues has a backlog, or until the deadline.
pub async fn give_way_until(backlogs: &mut [Backlog], deadline: Instant) {
    let all_clear = async {
        while let Some(busy) = backlogs.iter_mut().find(|backlog| backlog.exists()) {
            if busy.0.wait_for(|busy| !busy).await.is_err() {
                break;
            }
        }
    };
    let _ = tokio::time::timeout_at(deadline, all_clear).await;
}

pub struct Queue<K> {
    lane: fn(&K) -> Lane,
    state: Mutex<State<K>>,
    wake: Notify,
    backlog: watch::Sender<bool>,
}

struct State<K> {
    rank: fn(&K) -> u8,
    waiting: Lanes<K>,
    /// With the lane in which each is to wait again, if it was added while it ran.
    running: HashMap<K, Option<Lane>>,
    /// Tells timers apart that are due at the same instant.
    sequence: u64,
    timers: BTreeMap<(Instant, u64), (Lane, K)>,
    timer_of: HashMap<K, (Instant, u64)>,
    failures: HashMap<K, Retry>,
}

impl<K: Clone + Eq + Hash> State<K> {
    fn add(&mut self, lane: Lane, key: K) {
        match self.running.get_mut(&key) {
            Some(again) => *again = Some(again.map_or(lane, |held| held.or_sooner(lane))),
            None => self.waiting.push(lane, (self.rank)(&key), key),
        }
    }

    fn add_due(&mut self) {
        let now = Instant::now();
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let (lane, key) = timer.remove();
            self.timer_of.remove(&key);
            self.add(lane, key);
        }
    }

    fn start(&mut self) -> Option<(Lane, K)> {
        let (lane, key) = self.waiting.pop()?;
        if let Some(timer) = self.timer_of.remove(&key) {
            self.timers.remove(&timer);
        }
        self.running.insert(key.clone(), None);
        Some((lane, key))
    }

    fn finish(&mut self, (lane, key, next): (Lane, K, Next)) {
        let again = self.running.remove(&key).flatten();
        let failures = self.failures.remove(&key);
        let delay = match next {
            Next::Done => None,
            Next::After(delay) => Some(delay),
            Next::Retry => {
                let mut retry = failures.unwrap_or_else(|| Retry::new(FIRST_RETRY, SLOWEST_RETRY));
                let delay = retry.next_delay();
                self.failures.insert(key.clone(), retry);
                Some(delay)
            }
        };
        if let Some(lane) = again {
            self.add(lane, key);
        } else if let Some(due) = delay.and_then(|delay| Instant::now().checked_add(delay)) {
            self.sequence += 1;
            self.timer_of.insert(key.clone(), (due, self.sequence));
            self.timers.insert((due, self.sequence), (lane, key));
        }
    }
}

impl<K: Clone + Eq + Hash + Send + 'static> Default for Queue<K> {
    fn default() -> Self {
        Self::ranked(|_| 0)
    }
}

impl<K: Clone + Eq + Hash + Send + 'static> Queue<K> {
    /// Within a lane, keys of a lower rank start first, and equal ranks in the order they were added.
    pub fn ranked(rank: fn(&K) -> u8) -> Self {
        let state = State {
            rank,
            waiting: Lanes::default(),
            running: HashMap::new(),
            sequence: 0,
            timers: BTreeMap::new(),
            timer_of: HashMap::new(),
            failures: HashMap::new(),
        };
        Self {
            lane: |_| Lane::default(),
            state: Mutex::new(state),
            wake: Notify::new(),
            backlog: watch::Sender::new(false),
        }
    }

    /// Without this, all keys share one lane.
    pub fn in_lanes(self, lane: fn(&K) -> Lane) -> Self {
        Self { lane, ..self }
    }

    pub fn add(&self, key: K) {
        self.add_to((self.lane)(&key), key);
    }

    /// For one of many keys that a single cause brings up.
    pub fn add_in_bulk(&self, key: K) {
        self.add_to((self.lane)(&key).bulk(), key);
    }

    pub fn add_to(&self, lane: Lane, key: K) {
        self.state.lock().add(lane, key);
        self.wake.notify_one();
    }

    /// How many keys wait for their turn.
    pub fn depth(&self) -> usize {
        let state = self.state.lock();
        state.waiting.len() + state.running.values().flatten().count()
    }

    pub fn backlog(&self) -> Backlog {
        Backlog(self.backlog.subscribe())
    }

    /// Runs `handle` on up to `concurrency` keys at once, for ever, giving way to `ahead`.
    pub async fn run<C, F>(
        &self,
        concurrency: usize,
        mut ahead: Vec<Backlog>,
        context: &Arc<C>,
        handle: impl Fn(Arc<C>, K) -> F,
    ) where
        F: Future<Output = Next> + Send + 'static,
    {
        let mut running = JoinSet::new();
        loop {
            let (waiting, since, timer) = {
                let mut state = self.state.lock();
                while let Some(Ok(ended)) = running.try_join_next() {
                    state.finish(ended);
                }
                state.add_due();
                let timer = state.timers.keys().next().map(|(due, _)| *due);
                (state.waiting.len(), state.waiting.waiting_since(), timer)
            };
            let busy = waiting + running.len() > concurrency;
            self.backlog.send_if_modified(|was| std::mem::replace(was, busy) != busy);

            if running.len() < concurrency
                && let Some(since) = since
            {
                give_way_until(&mut ahead, since + LONGEST_YIELD).await;
                if let Some((lane, key)) = self.state.lock().start() {
                    // A bug that one object trips must not stop the others.
                    let work =
                        AssertUnwindSafe(handle(context.clone(), key.clone())).catch_unwind();
                    running.spawn(async move { (lane, key, work.await.unwrap_or(Next::Retry)) });
                }
                continue;
            }
            tokio::select! {
                () = self.wake.notified() => {}
                Some(Ok(ended)) = running.join_next() => self.state.lock().finish(ended),
                () = tokio::time::sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Runs the queue for a minute of paused time. Each run takes a second.
    async fn starts(
        queue: &Queue<u8>,
        concurrency: usize,
        ahead: Vec<Backlog>,
        next: fn(usize) -> Next,
    ) -> Vec<(u8, u128)> {
        let (log, began) = (Arc::new(Mutex::new(Vec::new())), Instant::now());
        let run = queue.run(concurrency, ahead, &log, |log, key| async move {
            log.lock().push((key, began.elapsed().as_millis()));
            tokio::time::sleep(SECOND).await;
            let runs = log.lock().len();
            next(runs)
        });
        tokio::time::timeout(60 * SECOND, run).await.unwrap_err();
        log.lock().clone()
    }

    #[tokio::test(start_paused = true)]
    async fn keys_coalesce_and_start_by_rank() {
        let queue = Queue::ranked(|key: &u8| *key / 10);
        [12, 11, 12, 1, 12].into_iter().for_each(|key| queue.add(key));
        assert_eq!(
            starts(&queue, 1, vec![], |_| Next::Done).await,
            [(1, 0), (12, 1000), (11, 2000)]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_key_added_while_it_runs_runs_again_afterwards() {
        let queue = Queue::default();
        queue.add(1);
        let again = async {
            tokio::time::sleep(SECOND / 2).await;
            queue.add(1);
        };
        let (log, ()) = tokio::join!(starts(&queue, 4, vec![], |_| Next::Done), again);
        assert_eq!(log, [(1, 0), (1, 1000)]);
    }

    #[tokio::test(start_paused = true)]
    async fn timers_fire_and_a_panic_is_retried() {
        let queue = Queue::default();
        queue.add(1);
        let next = |runs| match runs {
            1 => Next::After(5 * SECOND),
            2 => panic!("a bug"),
            _ => Next::Done,
        };
        let log = starts(&queue, 1, vec![], next).await;
        assert_eq!((log.len(), log[1]), (3, (1, 6000)));
    }

    #[tokio::test(start_paused = true)]
    async fn each_lane_gives_way_but_does_not_starve() {
        let (urgent, other) =
            (Queue::default(), Queue::default().in_lanes(|key: &u8| Lane::named(key / 10)));
        (0..50).for_each(|key| urgent.add(key));
        urgent.backlog.send_replace(true);
        [1, 2, 11].into_iter().for_each(|key| other.add(key));
        let (_, log) = tokio::join!(
            starts(&urgent, 1, vec![], |_| Next::Done),
            starts(&other, 4, vec![urgent.backlog()], |_| Next::Done)
        );
        assert_eq!(log, [(1, 200), (2, 400), (11, 400)]);
    }
}
