//! The hub's own time, which no member's clock and no change of the wall clock can move.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use towline_plan::model::Clock;

use crate::options::Options;

pub(crate) struct HubClock {
    started: Instant,
    grace: Duration,
    toleration: Duration,
    progress_deadline: Duration,
    times: Mutex<Times>,
}

struct Times {
    last_read: Instant,
    /// The last pause or outage, or the last time that the watch on Clusters was lost or regained.
    timers_started: Instant,
    watching: bool,
}

impl HubClock {
    pub(crate) fn new(options: &Options) -> Self {
        let now = Instant::now();
        Self {
            started: now,
            grace: options.heartbeat_grace,
            toleration: options.eviction_toleration,
            progress_deadline: options.progress_deadline,
            times: Mutex::new(Times { last_read: now, timers_started: now, watching: false }),
        }
    }

    /// A long gap since the last reading means that the process was paused, and heard nothing through
    /// no fault of its agents.
    pub(crate) fn read(&self) -> Clock {
        let mut times = self.times.lock();
        let now = Instant::now();
        if now - times.last_read > self.grace / 2 {
            times.timers_started = now;
        }
        times.last_read = now;
        let awake_for = if times.watching { now - times.timers_started } else { Duration::ZERO };
        Clock {
            now: Timestamp::now(),
            uptime: now - self.started,
            awake_for,
            grace: self.grace,
            toleration: self.toleration,
            progress_deadline: self.progress_deadline,
        }
    }

    /// Reads the clock often enough that only a pause leaves a gap.
    pub(crate) async fn tick(self: Arc<Self>) {
        loop {
            tokio::time::sleep(self.grace / 8).await;
            self.read();
        }
    }

    /// The Clusters have been listed, so tolerations run, from zero.
    pub(crate) fn watch_began(&self) {
        let mut times = self.times.lock();
        times.watching = true;
        times.timers_started = Instant::now();
    }

    /// The watch on Clusters has failed, so no toleration runs.
    pub(crate) fn watch_failed(&self) {
        let mut times = self.times.lock();
        if times.watching {
            times.watching = false;
            times.timers_started = Instant::now();
        }
    }

    /// For the end of a time in which writes failed. No agent could connect then, even if watches ran.
    pub(crate) fn restart_timers(&self) {
        self.times.lock().timers_started = Instant::now();
    }

    /// For how long the hub could have heard heartbeats. Unlike a toleration, this runs on while the
    /// Clusters cannot be listed, or a dead one would stay Ready meanwhile.
    pub(crate) fn listening_for(&self) -> Duration {
        self.read();
        self.times.lock().timers_started.elapsed()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::options;

    #[tokio::test(start_paused = true)]
    async fn a_pause_starts_every_timer_afresh() {
        let clock = HubClock::new(&options(&[]));
        clock.watch_began();
        for (gap, awake_for) in [(20, 20), (20, 40), (21, 0)] {
            tokio::time::advance(Duration::from_secs(gap)).await;
            assert_eq!(clock.read().awake_for.as_secs(), awake_for);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn lists_that_keep_failing_stop_tolerations_but_not_the_grace_period() {
        let clock = HubClock::new(&options(&[]));
        clock.watch_began();
        for _ in 0..5 {
            clock.watch_failed();
            tokio::time::advance(Duration::from_secs(10)).await;
            assert_eq!(clock.read().awake_for, Duration::ZERO);
        }
        assert_eq!(clock.listening_for(), Duration::from_secs(50));
    }
}
