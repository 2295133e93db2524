//! List-and-watch that tells its caller when it fails and when it has recovered.

use std::fmt::Debug;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::api::{ApiError, call};
use crate::retry::Retry;

const PAGE_SIZE: u32 = 250;
const PAGE_DEADLINE: Duration = Duration::from_secs(90);
/// The server ends each watch before this.
const WATCH_DEADLINE: Duration = Duration::from_secs(300);
/// An API server that is starting refuses requests for a moment, which is not worth a status.
const LASTING: Duration = Duration::from_secs(5);
/// A watch that lived this long was healthy, so the next failure starts a new series.
const HEALTHY_LIFE: Duration = Duration::from_secs(30);

/// Runs one watch after another, and keeps track of how they fail.
///
/// Each starts with a fresh list. Resuming would be cheaper, but a resumed watch on a quiet kind
/// gives no sign that it works again, and cannot follow an etcd that was restored.
#[derive(Debug)]
pub struct Watcher {
    config: watcher::Config,
    retry: Retry,
    refused_since: Option<Instant>,
}

impl Watcher {
    pub fn new(config: watcher::Config) -> Self {
        Self {
            config: config.page_size(PAGE_SIZE),
            retry: Retry::new(Duration::from_millis(200), Duration::from_secs(5)),
            refused_since: None,
        }
    }

    /// Passes on events until the first error.
    pub async fn until_error<K>(
        &mut self,
        api: Api<K>,
        mut on_event: impl FnMut(Event<K>),
    ) -> ApiError
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let mut events = std::pin::pin!(watcher::watcher(api, self.config.clone()));
        let mut listed_at = None;
        let error = loop {
            let next = match listed_at {
                Some(_) => Ok(events.next().await),
                None => tokio::time::timeout(PAGE_DEADLINE, events.next()).await,
            };
            match next {
                Ok(Some(Ok(event))) => {
                    if matches!(event, Event::InitDone) {
                        listed_at = Some(Instant::now());
                    }
                    on_event(event);
                }
                Ok(Some(Err(error))) => break cause(error),
                Ok(None) | Err(_) => break ApiError::Unreachable("the list timed out".into()),
            }
        };
        if listed_at.is_some_and(|at| at.elapsed() >= HEALTHY_LIFE) {
            self.start_afresh();
        }
        error
    }

    /// Notes a failure, and says whether the server has been refusing for long enough to report.
    /// A server that does not answer at all is the cluster's trouble, not this kind's.
    pub fn is_lasting(&mut self, error: &ApiError) -> bool {
        if matches!(error, ApiError::Unreachable(_)) || error.code() == Some(410) {
            self.refused_since = None;
            return false;
        }
        self.refused_since.get_or_insert_with(Instant::now).elapsed() >= LASTING
    }

    pub async fn pause(&mut self) {
        self.retry.wait().await;
    }

    pub fn start_afresh(&mut self) {
        self.retry.reset();
        self.refused_since = None;
    }

    /// Watches for ever, logging each failure.
    pub async fn forever<K>(mut self, api: Api<K>, mut on_event: impl FnMut(Event<K>))
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        loop {
            let error = self.until_error(api.clone(), &mut on_event).await;
            tracing::warn!(url = api.resource_url(), %error, "a watch failed; listing again");
            self.pause().await;
        }
    }
}

impl Default for Watcher {
    fn default() -> Self {
        Self::new(watcher::Config::default())
    }
}

/// Passes on each change after a resource version, until the first error. It lists nothing, and tells
/// an object that is new from one that changed.
pub async fn changes<K>(
    api: &Api<K>,
    params: &WatchParams,
    mut version: String,
    mut on_change: impl FnMut(WatchEvent<K>),
) -> ApiError
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    loop {
        let mut events = match call(api.watch(params, &version)).await {
            Ok(events) => Box::pin(events),
            Err(error) => return error,
        };
        while let Ok(Some(event)) = tokio::time::timeout(WATCH_DEADLINE, events.next()).await {
            match event {
                Err(error) => return error.into(),
                Ok(WatchEvent::Error(status)) => return ApiError::Refused(status),
                Ok(WatchEvent::Bookmark(mark)) => version = mark.metadata.resource_version,
                Ok(event) => {
                    if let WatchEvent::Added(object)
                    | WatchEvent::Modified(object)
                    | WatchEvent::Deleted(object) = &event
                    {
                        version = object.meta().resource_version.clone().unwrap_or(version);
                    }
                    on_change(event);
                }
            }
        }
        // A server that ends each watch at once must not be asked without pause.
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Names each object that changes from now on, until the first error. It begins with `None`, which
/// stands for whatever changed before.
pub async fn touches<K>(api: &Api<K>, mut on_touch: impl FnMut(Option<&String>)) -> ApiError
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let now = match call(api.list(&ListParams::default().limit(1))).await {
        Ok(list) => list.metadata.resource_version.unwrap_or_default(),
        Err(error) => return error,
    };
    on_touch(None);
    let pass_on = |event: WatchEvent<K>| {
        if let WatchEvent::Added(object)
        | WatchEvent::Modified(object)
        | WatchEvent::Deleted(object) = event
        {
            on_touch(object.meta().name.as_ref());
        }
    };
    changes(api, &WatchParams::default(), now, pass_on).await
}

fn cause(error: watcher::Error) -> ApiError {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error.into(),
        watcher::Error::WatchError(status) => ApiError::Refused(status),
        other => ApiError::Unreadable(other.to_string()),
    }
}
