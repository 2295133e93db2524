//! When a controller looks at a key again. Timers are in memory only, so a restart resets them.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use towline_kube::api::ApiError;
use towline_kube::queue::Next;

/// One timer for each key. It starts again when the key's `Epoch` changes.
pub(crate) struct Timers<K, Epoch = ()>(Mutex<HashMap<K, (Epoch, Instant)>>);

impl<K, Epoch> Default for Timers<K, Epoch> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, Epoch: PartialEq> Timers<K, Epoch> {
    /// The time since the first call with this key and epoch.
    pub(super) fn elapsed(&self, key: &K, epoch: Epoch) -> Duration {
        let mut timers = self.0.lock();
        match timers.get(key) {
            Some((running, since)) if *running == epoch => since.elapsed(),
            _ => {
                timers.insert(key.clone(), (epoch, Instant::now()));
                Duration::ZERO
            }
        }
    }

    pub(super) fn stop(&self, key: &K) {
        self.0.lock().remove(key);
    }
}

impl<K: Clone + Eq + Hash> Timers<K> {
    /// How much longer to collect changes. Once `span` is over, the next call begins another.
    pub(super) fn debounce(&self, key: &K, span: Duration) -> Option<Duration> {
        let left = span.saturating_sub(self.elapsed(key, ()));
        if left.is_zero() {
            self.stop(key);
            return None;
        }
        Some(left)
    }
}

/// After a failed write. A conflict or a missing object only means that the cache was behind.
pub(super) fn retry(object: impl std::fmt::Display, error: &ApiError) -> Next {
    if !error.is_conflict() && !error.is_not_found() {
        tracing::warn!(%object, %error, "a write failed; trying again");
    }
    Next::Retry
}
