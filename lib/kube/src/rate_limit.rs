//! Limits on how often something may happen.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const MAX_KEYS: usize = 1 << 16;
const CLEANUP_INTERVAL: Duration = Duration::from_secs(5);

/// A token bucket for each key: a steady rate, and a burst after a quiet time.
pub struct RateLimiter<K> {
    /// In which one token comes back.
    interval: Duration,
    burst: u32,
    buckets: Mutex<Buckets<K>>,
}

struct Buckets<K> {
    /// When each bucket is full again. A key that is not here has a full one.
    full_at: HashMap<K, Instant>,
    cleaned_at: Instant,
}

impl<K> Buckets<K> {
    fn drop_full(&mut self, now: Instant) {
        if now - self.cleaned_at >= CLEANUP_INTERVAL {
            self.full_at.retain(|_, full_at| *full_at > now);
            self.cleaned_at = now;
        }
    }
}

impl<K: Clone + Eq + Hash> RateLimiter<K> {
    pub fn new(per_second: f64, burst: u32) -> Self {
        let buckets = Mutex::new(Buckets { full_at: HashMap::new(), cleaned_at: Instant::now() });
        Self { interval: Duration::from_secs_f64(1.0 / per_second), burst, buckets }
    }

    /// Takes this many tokens, or refuses and says how long until it could.
    pub fn take(&self, key: &K, tokens: usize) -> Result<(), Duration> {
        let mut buckets = self.buckets.lock();
        let now = Instant::now();
        buckets.drop_full(now);
        let refill = match buckets.full_at.get(key) {
            Some(full_at) => *full_at - now,
            // Strangers choose some keys, so their number is bounded.
            None if buckets.full_at.len() >= MAX_KEYS => return Err(CLEANUP_INTERVAL),
            None => Duration::ZERO,
        };
        let refill = refill + self.interval * tokens.try_into().unwrap_or(u32::MAX);
        let wait = refill.saturating_sub(self.interval * self.burst);
        if !wait.is_zero() {
            return Err(wait);
        }
        buckets.full_at.insert(key.clone(), now + refill);
        Ok(())
    }

    /// Takes the next token even if it has yet to come, and says when it may be used. Callers that
    /// reserve are served in order. This never refuses, so the caller must bound its keys.
    pub fn reserve(&self, key: &K) -> Instant {
        let mut buckets = self.buckets.lock();
        let now = Instant::now();
        buckets.drop_full(now);
        let full_at = buckets.full_at.entry(key.clone()).or_insert(now);
        *full_at = now.max(*full_at) + self.interval;
        now + (*full_at - now).saturating_sub(self.interval * self.burst)
    }

    /// Puts one token back.
    pub fn refund(&self, key: &K) {
        if let Some(full_at) = self.buckets.lock().full_at.get_mut(key) {
            *full_at -= self.interval;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_key_has_its_own_burst_and_rate_and_is_forgotten_when_idle() {
        let limiter = RateLimiter::new(2.0, 10);
        assert_eq!(limiter.take(&"a", 10), Ok(()));
        assert_eq!(limiter.take(&"a", 2), Err(Duration::from_secs(1)));
        assert_eq!(limiter.take(&"b", 10), Ok(()));
        limiter.refund(&"a");
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!([3, 1].map(|amount| limiter.take(&"a", amount).is_ok()), [true, false]);

        tokio::time::advance(Duration::from_secs(60)).await;
        assert!(limiter.take(&"c", 11).is_err());
        assert!(limiter.buckets.lock().full_at.is_empty());
    }
}
