//! Following a kind from one short watch request to the next, without missing a restore of etcd.
//!
//! A restored API server accepts a watch from a resource version that it has not reached, or has
//! reached again by other changes, and says nothing. So a version alone is never reason enough to
//! resume. A restore restarts the API server, which ends its watches. The next request therefore
//! resumes only if the last one ended on time and a moment ago, or if the server can repeat the last
//! event that it sent. Otherwise the caller gets an error, and lists again.

use std::convert::Infallible;
use std::time::Duration;

use futures::{AsyncBufReadExt, StreamExt};
use http::HeaderValue;
use http::header::ACCEPT_ENCODING;
use kube::api::{WatchEvent, WatchParams};
use kube::core::{Request, Status};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until, timeout};

use super::request::{End, LENGTH, Next, OpenRequest, digest};
use crate::api::{ApiError, call};
use crate::throttle::with_patience;

/// A busy server may take seconds to answer. A request that took longer than this may have been held,
/// by a proxy or the network, until a restored server came up.
const SLOWEST_ANSWER: Duration = Duration::from_secs(10);
/// A busy server takes seconds to repeat an event. One that lacks it may stay silent.
const REPEAT_DEADLINE: Duration = Duration::from_secs(8);
/// A server that ends each watch at once must not be asked without pause.
const SPACING: Duration = Duration::from_millis(100);
/// A server that is stopping or starting asks for a pause too. So a request is sent again only after
/// one that is too short for a restore.
const PATIENCE: Duration = Duration::from_millis(1500);

/// The last event about an object.
#[derive(Debug, Clone, Copy)]
struct LastEvent {
    version: u64,
    digest: u64,
}

/// How far a watch has come.
#[derive(Debug, Default)]
pub(super) struct Position {
    /// Of the last event or bookmark.
    version: String,
    last_event: Option<LastEvent>,
}

impl Position {
    pub(super) fn at(version: String) -> Self {
        Self { version, last_event: None }
    }

    pub(super) fn has_event(&self) -> bool {
        self.last_event.is_some()
    }

    pub(super) fn forget_event(&mut self) {
        self.last_event = None;
    }
}

pub(super) struct Follower<'a, K> {
    api: &'a Api<K>,
    params: WatchParams,
    position: &'a mut Position,
}

/// Passes on each change after a resource version, until the first error. It lists nothing, and tells
/// an object that is new from one that changed.
///
/// A watch that has gone dark is an error within 30 s. One that may have spanned a restore of etcd is
/// an error with the code 410, like any other whose version is no longer of use.
pub async fn changes<K>(
    api: &Api<K>,
    params: &WatchParams,
    version: String,
    on_change: impl FnMut(WatchEvent<K>),
) -> ApiError
where
    K: Resource + Clone + DeserializeOwned,
{
    let Err(error) =
        Follower::new(api, params, &mut Position::at(version)).run(None, on_change).await;
    error
}

impl<'a, K: Resource + Clone + DeserializeOwned> Follower<'a, K> {
    pub(super) fn new(api: &'a Api<K>, params: &WatchParams, position: &'a mut Position) -> Self {
        Self { api, params: params.clone().timeout(LENGTH.as_secs() as u32), position }
    }

    /// Starts with the request that is `open`, if one is.
    pub(super) async fn run(
        mut self,
        open: Option<OpenRequest>,
        mut on_change: impl FnMut(WatchEvent<K>),
    ) -> Result<Infallible, ApiError> {
        let mut request = match open {
            Some(request) => request,
            None => self.open(&self.position.version).await?,
        };
        loop {
            let opened = Instant::now();
            let end = loop {
                match request.next().await? {
                    Next::Line(line) => {
                        if let Some(event) = self.take(&line)? {
                            on_change(event);
                        }
                    }
                    Next::End(end) => break end,
                }
            };
            sleep_until(opened + SPACING).await;
            request = self.resume(&end).await?;
        }
    }

    /// Notes how far the watch has come, and returns the event if it is about an object.
    fn take(&mut self, line: &str) -> Result<Option<WatchEvent<K>>, ApiError> {
        let event: WatchEvent<K> = serde_json::from_str(line).map_err(kube::Error::SerdeError)?;
        let version = match &event {
            WatchEvent::Error(status) => return Err(ApiError::Refused(status.clone())),
            WatchEvent::Bookmark(mark) => {
                self.position.version.clone_from(&mark.metadata.resource_version);
                return Ok(None);
            }
            WatchEvent::Added(object)
            | WatchEvent::Modified(object)
            | WatchEvent::Deleted(object) => object.meta().resource_version.clone(),
        };
        self.position.version = required(version)?;
        self.position.last_event = self
            .position
            .version
            .parse()
            .ok()
            .map(|version| LastEvent { version, digest: digest(line) });
        Ok(Some(event))
    }

    async fn resume(&self, end: &End) -> Result<OpenRequest, ApiError> {
        // After a pause every kind is in doubt. Some would be listed again while the others waited
        // for a repeat, and the caller would see two histories at once without knowing it.
        if end.during_pause {
            return Err(interrupted());
        }
        if end.rules_out_restore() {
            let sent = Instant::now();
            let request = self.open(&self.position.version).await?;
            if sent.elapsed() < SLOWEST_ANSWER {
                return Ok(request);
            }
        }
        self.resume_by_repeat().await
    }

    /// Watches from just before the last event, which must come again unchanged. This spares a busy
    /// kind a new list when its reader has fallen behind, which is when a list would hurt most.
    pub(super) async fn resume_by_repeat(&self) -> Result<OpenRequest, ApiError> {
        // Version 0 would ask for the present state.
        let last =
            self.position.last_event.filter(|last| last.version > 1).ok_or_else(interrupted)?;
        let mut request = self.open(&(last.version - 1).to_string()).await?;
        match timeout(REPEAT_DEADLINE, request.next()).await {
            Ok(Ok(Next::Line(line))) if digest(&line) == last.digest => Ok(request),
            _ => Err(interrupted()),
        }
    }

    /// `Api::watch` is of no use here: it shows a broken connection as a watch that has ended.
    async fn open(&self, version: &str) -> Result<OpenRequest, ApiError> {
        let collection = Request::new(self.api.resource_url());
        let request = if K::metadata_api() {
            collection.watch_metadata(&self.params, version)
        } else {
            collection.watch(&self.params, version)
        };
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let client = self.api.clone().into_client();
        let sent = Instant::now();
        let body = with_patience(PATIENCE, call(client.request_stream(request))).await?;
        Ok(OpenRequest::new(body.lines().boxed(), sent))
    }
}

/// A watch from an empty version would start at the present, and skip what came between.
pub(super) fn required(version: Option<String>) -> Result<String, ApiError> {
    version
        .filter(|version| !version.is_empty())
        .ok_or_else(|| ApiError::Unreadable("it has no resourceVersion".into()))
}

fn interrupted() -> ApiError {
    let message = "the watch was interrupted, and etcd may have been restored meanwhile";
    ApiError::Refused(Status::failure(message, "Expired").with_code(410).boxed())
}
