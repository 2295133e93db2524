//! Limits on how often something may happen.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const MAX_KEYS: usize = 1 << 16;
const BETWEEN_SWEEPS: Duration = Duration::from_secs(5);

/// A steady rate for each key, and a burst after a quiet time.
pub(crate) struct Allowance<K> {
    each: Duration,
    burst: u32,
    book: Mutex<Book<K>>,
}

struct Book<K> {
    /// When what each key took would have ended, had it been evenly spaced.
    until: HashMap<K, Instant>,
    swept: Instant,
}

impl<K: Clone + Eq + Hash> Allowance<K> {
    pub(crate) fn new(per_second: f64, burst: u32) -> Self {
        let book = Mutex::new(Book { until: HashMap::new(), swept: Instant::now() });
        Self { each: Duration::from_secs_f64(1.0 / per_second), burst, book }
    }

    /// Takes this much, or says how long until it could.
    pub(crate) fn take(&self, key: &K, amount: usize) -> Result<(), Duration> {
        let (mut book, now) = (self.book.lock(), Instant::now());
        if now - book.swept >= BETWEEN_SWEEPS {
            book.until.retain(|_, until| *until > now);
            book.swept = now;
        }
        let taken = book.until.get(key).map(|until| *until - now);
        if taken.is_none() && book.until.len() >= MAX_KEYS {
            return Err(BETWEEN_SWEEPS);
        }
        let taken = taken.unwrap_or_default() + self.each * amount.try_into().unwrap_or(u32::MAX);
        if let Some(wait) = taken.checked_sub(self.each * self.burst).filter(|wait| !wait.is_zero())
        {
            return Err(wait);
        }
        book.until.insert(key.clone(), now + taken);
        Ok(())
    }

    pub(crate) fn give_back_one(&self, key: &K) {
        if let Some(until) = self.book.lock().until.get_mut(key) {
            *until -= self.each;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_key_has_its_own_burst_and_rate_and_is_forgotten_when_idle() {
        let allowance = Allowance::new(2.0, 10);
        assert_eq!(allowance.take(&"a", 10), Ok(()));
        assert_eq!(allowance.take(&"a", 2), Err(Duration::from_secs(1)));
        assert_eq!(allowance.take(&"b", 10), Ok(()));
        allowance.give_back_one(&"a");
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!([3, 1].map(|amount| allowance.take(&"a", amount).is_ok()), [true, false]);

        tokio::time::advance(Duration::from_secs(60)).await;
        assert!(allowance.take(&"c", 11).is_err());
        assert!(allowance.book.lock().until.is_empty());
    }
}
