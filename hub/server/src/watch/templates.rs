//! The watches on templates: one for each kind and API version that the index asks for.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use kube::api::GroupVersionKind;
use kube::runtime::watcher::Event;
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use towline_kube::api::discover;
use towline_kube::cache::{Cache, Update};
use towline_kube::discovery::discover_all;
use towline_kube::raw::Raw;
use towline_kube::retry::Retry;
use towline_kube::watch::Watcher;
use towline_plan::index::{Affected, TemplateKind, WatchState};

use super::shared_index::SharedIndex;
use super::template_cache::TemplateCache;
use super::trust::{Trust, has_restarted};

#[derive(Clone)]
pub(crate) struct TemplateWatches {
    pub(crate) client: Client,
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) trust: Arc<Trust>,
    pub(crate) crds_changed: Arc<Notify>,
}

impl TemplateWatches {
    /// Runs a watch for each cache, until the index stops it. All end when this is dropped.
    pub(crate) async fn run(self, mut new_caches: mpsc::UnboundedReceiver<Arc<TemplateCache>>) {
        let mut tasks = JoinSet::new();
        while let Some(cache) = new_caches.recv().await {
            while tasks.try_join_next().is_some() {}
            let watches = self.clone();
            let mut is_stopped = cache.is_stopped.subscribe();
            tasks.spawn(async move {
                tokio::select! {
                    biased;
                    _ = is_stopped.wait_for(|is_stopped| *is_stopped) => {}
                    () = watches.watch(&cache) => {}
                }
            });
        }
    }

    async fn watch(&self, cache: &TemplateCache) {
        let kind = GroupVersionKind::gvk(&cache.kind.group, &cache.kind.version, &cache.kind.kind);
        let mut watcher = Watcher::default();
        let mut rediscovery = Retry::new(Duration::from_millis(100), Duration::from_secs(60));
        let mut restarts = self.trust.restarts();
        loop {
            let crds_changed = self.crds_changed.notified();
            let error = match discover(&self.client, &kind).await {
                Ok(Some(served)) => {
                    let api = served.api_of(&self.client, "");
                    let watched = WatchState::Watched { namespaced: served.namespaced };
                    *cache.served.lock() = Some(served);
                    restarts.mark_unchanged();
                    let this_list = restarts.clone();
                    let on_event = |event| self.record(cache, event, &watched, &this_list);
                    tokio::select! {
                        biased;
                        _ = restarts.changed() => {
                            self.set_state(cache, WatchState::Loading);
                            continue;
                        }
                        error = watcher.until_error(api, on_event) => error,
                    }
                }
                Ok(None) => {
                    self.set_not_served(cache, self.similar_kinds(&kind.kind).await);
                    watcher.start_afresh();
                    // Discovery lags a new CRD by a moment, and an aggregated API comes with no CRD.
                    tokio::select! {
                        () = crds_changed => rediscovery.reset(),
                        () = rediscovery.wait() => {}
                    }
                    continue;
                }
                Err(error) => error,
            };
            tracing::warn!(kind = kind.kind, api_version = kind.api_version(), %error, "cannot watch templates; trying again");
            if watcher.is_lasting(&error) {
                self.set_state(cache, WatchState::Unreadable(error.to_string()));
            } else {
                self.set_state(cache, WatchState::Loading);
            }
            watcher.pause().await;
        }
    }

    fn record(
        &self,
        cache: &TemplateCache,
        event: Event<Raw>,
        watched: &WatchState,
        this_list: &watch::Receiver<()>,
    ) {
        let is_listed = matches!(event, Event::InitDone);
        self.index.record_template(cache, Update::from_event(event, |object| cache.decode(object)));
        if !is_listed {
            return;
        }
        self.index.update_kind(cache, |index| {
            // A list that began before the last restart says nothing.
            if has_restarted(this_list) {
                return Affected::default();
            }
            index.set_watch_state(&cache.kind, watched.clone())
        });
        if cache.kind == TemplateKind::namespaces() {
            self.trust.note_listed("namespaces");
        }
    }

    fn set_state(&self, cache: &TemplateCache, state: WatchState) {
        self.index.update_kind(cache, |index| index.set_watch_state(&cache.kind, state));
    }

    /// The index drops the kind's templates, and so must the cache.
    fn set_not_served(&self, cache: &TemplateCache, similar: Vec<(String, String)>) {
        let mut templates = cache.templates.lock();
        *templates = Cache::default();
        self.set_state(cache, WatchState::NotServed(similar));
    }

    /// The kinds that a user who named this one may have meant, as `apiVersion` and `kind`.
    async fn similar_kinds(&self, named: &str) -> Vec<(String, String)> {
        let served = discover_all(&self.client).await.unwrap_or_default().kinds;
        let similar = served.into_iter().filter(|served| {
            served.kind.eq_ignore_ascii_case(named) || served.resource.eq_ignore_ascii_case(named)
        });
        similar.map(|served| (served.group_version, served.kind)).collect()
    }
}
