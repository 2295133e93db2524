//! List-and-watch that tells its caller when it fails and when it has recovered.

mod follow;
mod page;
mod request;
#[cfg(test)]
mod tests;

use std::fmt::Debug;
use std::time::Duration;

use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::{ListMeta, Request};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

pub use self::follow::changes;
use self::follow::{Follower, Position, required};
use self::request::OpenRequest;
use crate::api::{ApiError, call};
use crate::retry::Retry;
use crate::throttle::{LONGEST_WAIT, with_patience};

const PAGE_SIZE: u32 = 250;
const PAGE_DEADLINE: Duration = Duration::from_secs(90);
/// When a watch has gone dark, so have the client's idle connections, as a rule, and a list may be
/// given one of those. So its first page gets only this long, doubled at each try.
const DEADLINE_AFTER_SILENCE: Duration = Duration::from_secs(3);
/// An API server that is starting refuses requests for a moment, which is not worth a status.
const LASTING: Duration = Duration::from_secs(5);
/// A watch that lived this long was healthy, so the next failure starts a new series.
const HEALTHY_LIFE: Duration = Duration::from_secs(30);

/// Runs one watch after another, and keeps track of how they fail.
///
/// Each starts with a fresh list, unless the caller asks to [`resume`](Self::resume). See [`changes`] for
/// what counts as a failure.
#[derive(Debug)]
pub struct Watcher {
    /// Only its selectors are used.
    config: watcher::Config,
    retry: Retry,
    /// The pause that the server asked for with the last error.
    asked_pause: Duration,
    refused_since: Option<Instant>,
    first_page_deadline: Duration,
    /// How far the last watch came.
    position: Position,
}

/// A watch that goes on from where the last one ended.
pub struct Resumed(OpenRequest);

impl Watcher {
    pub fn new(config: watcher::Config) -> Self {
        Self {
            config,
            retry: Retry::new(Duration::from_millis(200), Duration::from_secs(5)),
            asked_pause: Duration::ZERO,
            refused_since: None,
            first_page_deadline: PAGE_DEADLINE,
            position: Position::default(),
        }
    }

    /// Lists, and then passes on events until the first error.
    pub async fn until_error<K>(
        &mut self,
        api: Api<K>,
        mut on_event: impl FnMut(Event<K>),
    ) -> ApiError
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        self.forget_position();
        on_event(Event::Init);
        match self.list(&api, |object| on_event(Event::InitApply(object))).await {
            Ok(version) => self.position = Position::at(version),
            Err(error) => return self.note(error),
        }
        on_event(Event::InitDone);
        self.watch(&api, None, on_event).await
    }

    /// Whether there has been an event for the server to repeat.
    pub fn can_resume(&self) -> bool {
        self.position.has_event()
    }

    pub fn forget_position(&mut self) {
        self.position = Position::default();
    }

    /// Asks the server to repeat the last event. If it does, its history up to there is the one that was
    /// seen, and no list is needed. If it cannot, the error has the code 410.
    ///
    /// What the caller knows from its own writes may be later than that event, and undone by a restore.
    pub async fn resume<K>(&mut self, api: &Api<K>) -> Result<Resumed, ApiError>
    where
        K: Resource + Clone + DeserializeOwned,
    {
        let (params, deadline) = (self.params(), self.first_page_deadline);
        let follower = Follower::new(api, &params, &mut self.position);
        let answer = timeout(deadline, follower.resume_by_repeat()).await.unwrap_or_else(|_| {
            self.first_page_deadline = PAGE_DEADLINE.min(deadline * 2);
            Err(ApiError::Unreachable("the watch timed out".into()))
        });
        // One event is good for one try that is answered, or a fault just after it would repeat for ever.
        if answer.as_ref().map_or_else(|error| error.code() == Some(410), |_| true) {
            self.position.forget_event();
        }
        answer.map(Resumed).map_err(|error| self.note(error))
    }

    /// Passes on the events of a resumed watch until the first error.
    pub async fn go_on<K>(
        &mut self,
        api: &Api<K>,
        Resumed(request): Resumed,
        on_event: impl FnMut(Event<K>),
    ) -> ApiError
    where
        K: Resource + Clone + DeserializeOwned,
    {
        self.watch(api, Some(request), on_event).await
    }

    fn params(&self) -> WatchParams {
        WatchParams {
            label_selector: self.config.label_selector.clone(),
            field_selector: self.config.field_selector.clone(),
            ..WatchParams::default()
        }
    }

    fn note(&mut self, error: ApiError) -> ApiError {
        self.asked_pause = error.retry_after();
        error
    }

    async fn watch<K>(
        &mut self,
        api: &Api<K>,
        open: Option<OpenRequest>,
        mut on_event: impl FnMut(Event<K>),
    ) -> ApiError
    where
        K: Resource + Clone + DeserializeOwned,
    {
        let began = Instant::now();
        let pass_on = |event| match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                on_event(Event::Apply(object))
            }
            WatchEvent::Deleted(object) => on_event(Event::Delete(object)),
            WatchEvent::Bookmark(_) | WatchEvent::Error(_) => {}
        };
        let params = self.params();
        let Err(error) = Follower::new(api, &params, &mut self.position).run(open, pass_on).await;
        if began.elapsed() >= HEALTHY_LIFE {
            self.start_afresh();
        }
        self.first_page_deadline = match error {
            ApiError::Unreachable(_) => DEADLINE_AFTER_SILENCE,
            _ => PAGE_DEADLINE,
        };
        self.note(error)
    }

    /// Passes on every object, and returns the list's resource version.
    async fn list<K>(
        &mut self,
        api: &Api<K>,
        mut on_object: impl FnMut(K),
    ) -> Result<String, ApiError>
    where
        K: Resource + Clone + DeserializeOwned,
    {
        let mut params = ListParams {
            label_selector: self.config.label_selector.clone(),
            field_selector: self.config.field_selector.clone(),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        // The caller hears at once that the first page is throttled. Later ones are worth waiting for.
        let (mut deadline, mut patience) = (self.first_page_deadline, Duration::ZERO);
        loop {
            let page = with_patience(patience, list_page(api, &params, &mut on_object));
            let Ok(page) = timeout(deadline, page).await else {
                self.first_page_deadline = PAGE_DEADLINE.min(deadline * 2);
                return Err(ApiError::Unreachable("the list timed out".into()));
            };
            let page = page?;
            params.continue_token = page.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return required(page.resource_version);
            }
            (deadline, patience) = (PAGE_DEADLINE, LONGEST_WAIT);
        }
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
        sleep(self.retry.next_delay().max(std::mem::take(&mut self.asked_pause))).await;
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

async fn list_page<K>(
    api: &Api<K>,
    params: &ListParams,
    on_object: impl FnMut(K),
) -> Result<ListMeta, ApiError>
where
    K: Resource + Clone + DeserializeOwned,
{
    let collection = Request::new(api.resource_url());
    let request =
        if K::metadata_api() { collection.list_metadata(params) } else { collection.list(params) };
    let client = api.clone().into_client();
    let body = client.request_stream(request.map_err(kube::Error::BuildRequest)?).await?;
    page::read(std::pin::pin!(body), on_object).await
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
