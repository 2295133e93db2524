//! The status writers. Each skips a write that would change nothing.

pub(crate) mod binding;
pub(crate) mod cluster;
mod pace;
pub(crate) mod policy;
pub(crate) mod work;

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use towline_api::object::ObjectKey;
use towline_api::status::Phase;
use towline_runtime::api::ApiError;
use towline_runtime::mirror::Name;
use towline_runtime::queue::Next;

#[derive(Default)]
pub(crate) struct Timers {
    /// Since when each Work, by UID and generation, has not been Ready.
    unready_works: Stopwatches<Name, (String, i64)>,
    /// Since when each binding has had a status held back.
    held_bindings: Stopwatches<ObjectKey>,
    /// Since when the changes to a widely placed binding have been gathered.
    gathered_bindings: Stopwatches<ObjectKey>,
    routine_writes: pace::Pace,
    summed_policies: Stopwatches<Name>,
    summed_overrides: Stopwatches<Name>,
}

struct Stopwatches<K, Epoch = ()>(Mutex<HashMap<K, (Epoch, Instant)>>);

impl<K, Epoch> Default for Stopwatches<K, Epoch> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, Epoch: PartialEq> Stopwatches<K, Epoch> {
    /// The time since the first call with this key and epoch.
    fn read(&self, key: &K, epoch: Epoch) -> Duration {
        let mut watches = self.0.lock();
        match watches.get(key).filter(|(held, _)| *held == epoch) {
            Some((_, since)) => since.elapsed(),
            None => {
                watches.insert(key.clone(), (epoch, Instant::now()));
                Duration::ZERO
            }
        }
    }

    fn stop(&self, key: &K) {
        self.0.lock().remove(key);
    }
}

impl<K: Clone + Eq + Hash> Stopwatches<K> {
    /// How much longer to gather changes. Once `span` is over, the next call begins another.
    fn gather(&self, key: &K, span: Duration) -> Option<Next> {
        let left = span.saturating_sub(self.read(key, ()));
        if left.is_zero() {
            self.stop(key);
            return None;
        }
        Some(Next::After(left))
    }
}

/// How much longer to hold back a status that an agent's answer is about to overtake. A stored
/// Ready gets only long enough for delivery to go first.
fn hold_back(stored: Phase, held_for: Duration) -> Option<Next> {
    let limit = Duration::from_millis(if stored == Phase::Ready { 25 } else { 1000 });
    (held_for < limit).then(|| Next::After(limit - held_for))
}

fn retry(object: impl std::fmt::Display, error: &ApiError) -> Next {
    if !error.is_conflict() && !error.is_not_found() {
        tracing::warn!(%object, %error, "cannot write a status; trying again");
    }
    Next::Retry
}
