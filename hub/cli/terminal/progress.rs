//! Paces a command that polls the hub, and prints its progress.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::page::say;

/// How often a command that waits looks again.
pub(crate) const POLL: Duration = Duration::from_millis(200);
const MAX_POLL: Duration = Duration::from_secs(5);

pub(crate) struct Progress {
    began: Instant,
    timeout: Duration,
    last_line: String,
}

impl Progress {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self { began: Instant::now(), timeout, last_line: String::new() }
    }

    /// Prints the line if it has changed, and sleeps. Each poll lists a lot, so the sleeps grow.
    pub(crate) async fn report_and_sleep(&mut self, line: String) {
        if line != self.last_line {
            say(&line);
            self.last_line = line;
        }
        sleep((self.began.elapsed() / 10).clamp(POLL, MAX_POLL)).await;
    }

    pub(crate) fn has_timed_out(&self) -> bool {
        self.began.elapsed() >= self.timeout
    }
}
