//! The time, which callers pass in.

use std::time::Duration;

use jiff::Timestamp;
use towline_api::status::Time;

use super::fleet::Member;

/// Timers run on the hub's uptime, which no change of any wall clock can move.
#[derive(Debug, Clone, Default)]
pub struct Clock {
    pub now: Timestamp,
    pub uptime: Duration,
    /// How long the hub has run without a pause, and in touch with its API server. No timer is older.
    pub awake_for: Duration,
    /// The hub's `--heartbeat-grace`.
    pub grace: Duration,
    /// The hub's `--eviction-toleration`.
    pub toleration: Duration,
    /// The hub's `--progress-deadline`.
    pub progress_deadline: Duration,
}

impl Clock {
    /// How long the cluster has been Ready, or not Ready, as it is now.
    pub(crate) fn lasted(&self, member: &Member) -> Duration {
        self.uptime.saturating_sub(member.since).min(self.awake_for)
    }

    /// How long it has been since a stored time.
    pub(crate) fn elapsed(&self, since: Timestamp) -> Duration {
        Duration::try_from(self.now.duration_since(since)).unwrap_or_default().min(self.awake_for)
    }
}

/// Drops the fraction of a second, as the API server does, so that a status equals its stored self.
pub fn whole_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

/// A user's number of seconds. A negative one counts as zero.
pub(crate) fn seconds(seconds: impl TryInto<u64>) -> Duration {
    Duration::from_secs(seconds.try_into().unwrap_or(0))
}

/// The earlier of two times to look again, either of which may be absent.
pub fn earliest(one: Option<Duration>, other: Option<Duration>) -> Option<Duration> {
    one.into_iter().chain(other).min()
}
