//! Which logs are wanted, and where they go.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::LogParams;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::Instant;
use towline_api::object::ResourceIdentifier;

use super::runs::Containers;
use crate::member::log::LogLine;

#[derive(Debug, Clone, Copy)]
pub enum Since {
    Ago(Duration),
    Time(Timestamp),
}

#[derive(Debug, Clone)]
pub struct Request {
    pub workload: ResourceIdentifier,
    pub containers: Containers,
    /// The run before the latest. It cannot be followed.
    pub previous: bool,
    pub tail: Option<i64>,
    pub since: Option<Since>,
    /// For each container.
    pub limit_bytes: Option<usize>,
    /// How many logs may be open at once.
    pub max_streams: u16,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Source {
    pub cluster: String,
    pub namespace: String,
    pub pod: String,
    pub container: String,
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.cluster, self.pod, self.container)
    }
}

#[derive(Debug)]
pub enum Output {
    Lines(Arc<Source>, Vec<LogLine>),
    /// Something that the user should know, although no line is missing.
    Note(String),
    /// Lines are missing, or may be.
    Trouble(String),
}

/// A request that is under way. A full output holds the streams up, so nothing piles up.
pub struct Job {
    pub(super) request: Request,
    pub(super) streams: Semaphore,
    began: Instant,
    output: mpsc::Sender<Output>,
}

impl Job {
    pub fn new(request: Request, output: mpsc::Sender<Output>) -> Arc<Self> {
        let streams = Semaphore::new(request.max_streams.into());
        Arc::new(Self { request, streams, began: Instant::now(), output })
    }

    /// Whoever closes the output also drops the job.
    pub(super) async fn send(&self, output: Output) {
        let _ = self.output.send(output).await;
    }

    pub(super) async fn note(&self, about: impl Display, what: impl Display) {
        self.send(Output::Note(format!("{about}: {what}"))).await;
    }

    pub(super) async fn trouble(&self, about: impl Display, what: impl Display) {
        self.send(Output::Trouble(format!("{about}: {what}"))).await;
    }

    /// The parameters for a log of which no line has been read.
    pub(super) fn params(&self, source: &Source) -> LogParams {
        let mut params =
            LogParams { container: Some(source.container.clone()), ..LogParams::default() };
        match self.request.since {
            // The node counts back on its own clock, so the time that has passed here is added.
            Some(Since::Ago(ago)) => {
                let seconds = ago.saturating_add(self.began.elapsed()).as_secs();
                params.since_seconds =
                    Some(i32::try_from(seconds).unwrap_or(i32::MAX).max(1).into());
            }
            Some(Since::Time(time)) => params.since_time = Some(time),
            None => {}
        }
        params
    }
}

/// What is left of one container's `limit_bytes`. The server would count the timestamps too.
pub(super) struct Budget(pub(super) Option<usize>);

impl Budget {
    pub(super) fn is_spent(&self) -> bool {
        self.0 == Some(0)
    }

    /// Cuts the line to what is left.
    pub(super) fn spend_on(&mut self, mut line: LogLine) -> LogLine {
        let Some(left) = &mut self.0 else { return line };
        if line.bytes.len() >= *left {
            line.bytes.truncate(*left);
            line.omitted = 0;
        }
        *left = left.saturating_sub(line.bytes.len() + 1);
        line
    }
}
