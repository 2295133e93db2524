//! One watch request, and how it ended.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::time::{Instant, timeout};

use crate::api::ApiError;

/// The server is asked to end each request after this long. That end is the only sign of life that a
/// watch on a quiet kind gives: bookmarks are optional, and are left out while nothing changes.
pub(super) const LENGTH: Duration = Duration::from_secs(20);
/// A request that is this much overdue, and has been silent for as long, has gone dark.
const OVERDUE: Duration = Duration::from_secs(10);
/// The server's clock may run a little faster than ours.
const CLOCK_SLACK: Duration = Duration::from_millis(100);
/// Nobody stops an API server, restores its etcd and starts it again in less than this.
const SHORTEST_RESTORE: Duration = Duration::from_secs(3);
/// How often a silent request notes that this process is running and the connection is open.
const TICK: Duration = Duration::from_millis(500);

/// The lines of a response, each of which is one event.
pub(super) type Lines = BoxStream<'static, io::Result<String>>;

pub(super) struct OpenRequest {
    lines: Lines,
    sent: Instant,
    answered: Instant,
    /// The latest time at which everything had been read and the connection was still open.
    seen_open: Instant,
    /// When this process last woke from a pause that was long enough for a restore.
    woke: Option<Instant>,
}

pub(super) enum Next {
    Line(String),
    End(End),
}

/// What is known of a request that the server ended.
pub(super) struct End {
    on_time: bool,
    seen_open: Instant,
    /// It ended while this process was paused.
    pub(super) during_pause: bool,
}

impl End {
    /// Whether the server ended the request when it was asked to, and too little time has passed
    /// since for a restore.
    pub(super) fn rules_out_restore(&self) -> bool {
        self.on_time && self.seen_open.elapsed() < SHORTEST_RESTORE
    }
}

impl OpenRequest {
    pub(super) fn new(lines: Lines, sent: Instant) -> Self {
        Self { lines, sent, answered: Instant::now(), seen_open: sent, woke: None }
    }

    /// Fails if the connection breaks or goes dark.
    pub(super) async fn next(&mut self) -> Result<Next, ApiError> {
        let silent_since = Instant::now();
        loop {
            let began = Instant::now();
            let read = timeout(TICK, self.lines.next()).await;
            if began.elapsed() >= SHORTEST_RESTORE {
                self.woke = Some(Instant::now());
            }
            match read {
                Ok(Some(Ok(line))) => return Ok(Next::Line(line)),
                Ok(Some(Err(error))) => {
                    return Err(ApiError::Unreachable(format!("the watch broke off: {error}")));
                }
                Ok(None) => return Ok(Next::End(self.end())),
                // The start of the wait, because the process may have been paused for the rest.
                Err(_) => self.seen_open = began,
            }
            if self.answered.elapsed() >= LENGTH + OVERDUE && silent_since.elapsed() >= OVERDUE {
                return Err(ApiError::Unreachable("the watch went dark".into()));
            }
        }
    }

    fn end(&self) -> End {
        End {
            on_time: self.sent.elapsed() + CLOCK_SLACK >= LENGTH,
            seen_open: self.seen_open,
            during_pause: self.woke.is_some_and(|woke| woke.elapsed() < SHORTEST_RESTORE),
        }
    }
}

/// Stands for an event's whole text, which may be large or secret.
pub(super) fn digest(line: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    line.hash(&mut hasher);
    hasher.finish()
}
