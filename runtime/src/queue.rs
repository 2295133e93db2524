//! A work queue of keys.
//!
//! A key waits at most once and runs at most once at a time, so changes coalesce, and the queue is
//! bounded by the number of objects.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::retry::Retry;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_secs(20);
/// How long one item gives way to more urgent queues, so that it cannot starve.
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

/// Waits, for a bounded time, until none of these queues has a backlog.
pub async fn give_way(backlogs: &mut [Backlog]) {
    let all_clear = async {
        while let Some(busy) = backlogs.iter_mut().find(|backlog| *backlog.0.borrow()) {
            if busy.0.wait_for(|busy| !busy).await.is_err() {
                break;
            }
        }
    };
    let _ = tokio::time::timeout(LONGEST_YIELD, all_clear).await;
}

pub struct Queue<K> {
    state: Mutex<State<K>>,
    wake: Notify,
    backlog: watch::Sender<bool>,
}

struct State<K> {
    rank: fn(&K) -> u8,
    tickets: u64,
    ready: BTreeMap<(u8, u64), K>,
    /// Keys in `ready`, and running keys that must run again.
    wanted: HashSet<K>,
    running: HashSet<K>,
    timers: BTreeMap<(Instant, u64), K>,
    timer_of: HashMap<K, (Instant, u64)>,
    failures: HashMap<K, Retry>,
}

impl<K: Clone + Eq + Hash> State<K> {
    fn ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }

    fn add(&mut self, key: K) {
        if self.wanted.insert(key.clone()) && !self.running.contains(&key) {
            let place = ((self.rank)(&key), self.ticket());
            self.ready.insert(place, key);
        }
    }

    fn cancel_timer(&mut self, key: &K) {
        if let Some(timer) = self.timer_of.remove(key) {
            self.timers.remove(&timer);
        }
    }

    fn add_due(&mut self) {
        let now = Instant::now();
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= now) {
            let key = timer.remove();
            self.timer_of.remove(&key);
            self.add(key);
        }
    }

    fn start(&mut self) -> Option<K> {
        let (_, key) = self.ready.pop_first()?;
        self.wanted.remove(&key);
        self.cancel_timer(&key);
        self.running.insert(key.clone());
        Some(key)
    }

    fn finish(&mut self, key: K, next: Next) {
        self.running.remove(&key);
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
        if self.wanted.remove(&key) {
            self.add(key);
        } else if let Some(due) = delay.and_then(|delay| Instant::now().checked_add(delay)) {
            let timer = (due, self.ticket());
            self.timer_of.insert(key.clone(), timer);
            self.timers.insert(timer, key);
        }
    }
}

impl<K: Clone + Eq + Hash + Send + 'static> Default for Queue<K> {
    fn default() -> Self {
        Self::ranked(|_| 0)
    }
}

impl<K: Clone + Eq + Hash + Send + 'static> Queue<K> {
    /// Keys of a lower rank start first. Equal ranks start in the order they were added.
    pub fn ranked(rank: fn(&K) -> u8) -> Self {
        let state = State {
            rank,
            tickets: 0,
            ready: BTreeMap::new(),
            wanted: HashSet::new(),
            running: HashSet::new(),
            timers: BTreeMap::new(),
            timer_of: HashMap::new(),
            failures: HashMap::new(),
        };
        Self { state: Mutex::new(state), wake: Notify::new(), backlog: watch::Sender::new(false) }
    }

    pub fn add(&self, key: K) {
        self.state.lock().add(key);
        self.wake.notify_one();
    }

    /// How many keys wait for their turn.
    pub fn depth(&self) -> usize {
        self.state.lock().wanted.len()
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
            let (waiting, timer) = {
                let mut state = self.state.lock();
                while let Some(Ok((key, next))) = running.try_join_next() {
                    state.finish(key, next);
                }
                state.add_due();
                (state.ready.len(), state.timers.keys().next().map(|(due, _)| *due))
            };
            let busy = waiting + running.len() > concurrency;
            self.backlog.send_if_modified(|was| std::mem::replace(was, busy) != busy);

            if waiting > 0 && running.len() < concurrency {
                give_way(&mut ahead).await;
                if let Some(key) = self.state.lock().start() {
                    // A bug that one object trips must not stop the others.
                    let work =
                        AssertUnwindSafe(handle(context.clone(), key.clone())).catch_unwind();
                    running.spawn(async move { (key, work.await.unwrap_or(Next::Retry)) });
                }
                continue;
            }
            tokio::select! {
                () = self.wake.notified() => {}
                Some(Ok((key, next))) = running.join_next() => self.state.lock().finish(key, next),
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
    async fn a_queue_gives_way_but_does_not_starve() {
        let (urgent, other) = (Queue::default(), Queue::default());
        (0..50).for_each(|key| urgent.add(key));
        urgent.backlog.send_replace(true);
        other.add(1);
        let (_, log) = tokio::join!(
            starts(&urgent, 1, vec![], |_| Next::Done),
            starts(&other, 1, vec![urgent.backlog()], |_| Next::Done)
        );
        assert_eq!(log, [(1, LONGEST_YIELD.as_millis())]);
    }
}
