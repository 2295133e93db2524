//! What waiting for a template and for a policy have in common.

use std::time::Duration;

use tokio::time::Instant;

use crate::terminal::Output;

/// Most changes come with a write to the binding or the policy, which is polled. The rest are looked
/// for this often.
pub(super) const RECHECK: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) began: Instant,
    /// For all objects together.
    pub(super) timeout: Duration,
    pub(super) only_removals: bool,
    pub(super) output: Output,
}

impl Terms {
    pub(super) fn time_left(self) -> Duration {
        self.timeout.saturating_sub(self.began.elapsed())
    }

    /// An agent reports that a Job has failed a moment before it has found out why.
    pub(super) async fn allow_for_a_cause(self) {
        tokio::time::sleep(self.time_left().min(Duration::from_secs(4))).await;
    }
}
