//! Jittered exponential backoff. The only user of the `backoff` crate.

use std::time::Duration;

use backoff::backoff::Backoff as _;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

/// Delays that double up to a ceiling, each moved by up to half either way. It never gives up.
#[derive(Debug)]
pub struct Retry(ExponentialBackoff);

impl Retry {
    pub fn new(first: Duration, ceiling: Duration) -> Self {
        let backoff = ExponentialBackoffBuilder::new()
            .with_initial_interval(first.min(ceiling))
            .with_multiplier(2.0)
            .with_max_interval(ceiling)
            .with_max_elapsed_time(None)
            .build();
        Self(backoff)
    }

    pub fn next_delay(&mut self) -> Duration {
        self.0.next_backoff().unwrap_or(self.0.max_interval)
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }

    pub fn reset(&mut self) {
        self.0.reset();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn delays_grow_to_the_ceiling_and_stay_jittered() {
        let mut retry = Retry::new(Duration::from_secs(1), Duration::from_secs(10));
        assert!(retry.next_delay() < Duration::from_secs(2));
        let late: HashSet<_> = (0..100).map(|_| retry.next_delay()).skip(10).collect();
        assert!(late.iter().all(|delay| (5..=15).contains(&delay.as_secs())));
        assert!(late.len() > 1);
        retry.reset();
        assert!(retry.next_delay() < Duration::from_secs(2));
    }
}
