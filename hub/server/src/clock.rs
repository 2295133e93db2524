//! The hub's own time, which no member's clock and no change of the wall clock can move.

use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;
use towline_plan::fleet::Clock;

use crate::Options;
use crate::allowance::Allowance;

/// How many moves may start at once after a quiet time.
const BURST: u32 = 10;

pub(crate) struct Timekeeper {
    started: Instant,
    grace: Duration,
    toleration: Duration,
    moves: Allowance<()>,
    times: Mutex<Times>,
}

struct Times {
    last_read: Instant,
    /// The last pause or outage, or the last time that the watch on Clusters was lost or regained.
    disturbed: Instant,
    watching: bool,
}

impl Timekeeper {
    pub(crate) fn new(options: &Options) -> Self {
        let now = Instant::now();
        Self {
            started: now,
            grace: options.heartbeat_grace,
            toleration: options.eviction_toleration,
            moves: Allowance::new(options.eviction_rate, BURST),
            times: Mutex::new(Times { last_read: now, disturbed: now, watching: false }),
        }
    }

    /// A long gap since the last reading means that the process was paused, and heard nothing through
    /// no fault of its agents.
    pub(crate) fn read(&self) -> Clock {
        let (mut times, now) = (self.times.lock(), Instant::now());
        if now - std::mem::replace(&mut times.last_read, now) > self.grace / 2 {
            times.disturbed = now;
        }
        let awake_for = if times.watching { now - times.disturbed } else { Duration::ZERO };
        Clock {
            now: Timestamp::now(),
            uptime: now - self.started,
            awake_for,
            grace: self.grace,
            toleration: self.toleration,
        }
    }

    /// Reads the clock often enough that only a pause leaves a gap.
    pub(crate) async fn tick(&self) {
        loop {
            tokio::time::sleep(self.grace / 8).await;
            self.read();
        }
    }

    pub(crate) fn set_awake(&self, awake: bool) {
        let mut times = self.times.lock();
        if std::mem::replace(&mut times.watching, awake) || awake {
            times.disturbed = Instant::now();
        }
    }

    /// Starts every timer afresh. No agent can connect while writes fail, even if watches do not.
    pub(crate) fn disturb(&self) {
        self.times.lock().disturbed = Instant::now();
    }

    /// For how long the hub could have heard heartbeats. Unlike a toleration, this runs on while the
    /// Clusters cannot be listed, or a dead one would stay Ready meanwhile.
    pub(crate) fn listening_for(&self) -> Duration {
        self.read();
        self.times.lock().disturbed.elapsed()
    }

    /// Takes a turn to start a move, or says how long until there is one.
    pub(crate) fn take_turn(&self) -> Result<(), Duration> {
        self.moves.take(&(), 1)
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};

    use super::*;

    fn timekeeper() -> Timekeeper {
        let matches = Options::augment_args(clap::Command::new("hub"))
            .get_matches_from(["hub", "--eviction-rate=0.5"]);
        Timekeeper::new(&Options::from_arg_matches(&matches).unwrap())
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_burst_moves_are_spaced_out() {
        let clock = timekeeper();
        assert!((0..BURST).all(|_| clock.take_turn().is_ok()));
        assert_eq!(clock.take_turn(), Err(Duration::from_secs(2)));
        tokio::time::advance(Duration::from_secs(2)).await;
        assert_eq!([clock.take_turn().is_ok(), clock.take_turn().is_ok()], [true, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_starts_every_timer_afresh() {
        let clock = timekeeper();
        clock.set_awake(true);
        for (gap, awake_for) in [(20, 20), (20, 40), (21, 0)] {
            tokio::time::advance(Duration::from_secs(gap)).await;
            assert_eq!(clock.read().awake_for.as_secs(), awake_for);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn lists_that_keep_failing_stop_tolerations_but_not_the_grace_period() {
        let clock = timekeeper();
        clock.set_awake(true);
        for _ in 0..5 {
            clock.set_awake(false);
            tokio::time::advance(Duration::from_secs(10)).await;
            assert_eq!(clock.read().awake_for, Duration::ZERO);
        }
        assert_eq!(clock.listening_for(), Duration::from_secs(50));
    }
}
