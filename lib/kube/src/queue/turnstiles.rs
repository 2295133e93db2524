//! Keeps one group of keys, whose work may be slow, from taking all of a queue's workers.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The longest that a worker is spent on waiting.
const PATIENCE: Duration = Duration::from_millis(50);
const COME_BACK: Duration = Duration::from_millis(500);

pub struct Turnstiles {
    /// How many of one group may be through at a time.
    width: usize,
    by_group: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Turnstiles {
    pub fn new(width: usize) -> Self {
        Self { width, by_group: Mutex::default() }
    }

    /// An error says when to queue the key again.
    pub async fn enter(&self, group: String) -> Result<OwnedSemaphorePermit, Duration> {
        let turnstile = {
            let mut by_group = self.by_group.lock();
            by_group.retain(|_, turnstile| turnstile.strong_count() > 0);
            let known = by_group.entry(group).or_default();
            let turnstile = known.upgrade().unwrap_or_else(|| Semaphore::new(self.width).into());
            *known = Arc::downgrade(&turnstile);
            turnstile
        };
        let entered = tokio::time::timeout(PATIENCE, turnstile.acquire_owned()).await;
        entered.ok().and_then(Result::ok).ok_or(COME_BACK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_busy_group_turns_its_own_keys_away_and_no_others() {
        let turnstiles = Turnstiles::new(1);
        let busy = turnstiles.enter("slow".into()).await.unwrap();
        assert_eq!(turnstiles.enter("slow".into()).await.unwrap_err(), COME_BACK);
        assert!(turnstiles.enter("other".into()).await.is_ok());
        drop(busy);
        assert!(turnstiles.enter("slow".into()).await.is_ok());
        assert_eq!(turnstiles.by_group.lock().len(), 1);
    }
}
