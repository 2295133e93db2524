//! Runs the watches that every plan reads, and knows whether they can be believed.
//!
//! Two watches keep no order between them, and each finds out by itself that etcd was restored. A plan
//! made from one cache of before and one of after could undo the restore and then delete. So when one
//! of these watches fails, all of them list again, and nothing is planned until they have. One that may resume
//! shows instead that the server still has its history.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use futures::future::BoxFuture;
use kube::api::ApiResource;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use towline_api::crd::WORK;
use towline_kube::api::ApiError;
use towline_kube::raw::Raw;
use towline_kube::watch::Watcher;
use towline_plan::index::Freshness;

use super::shared_index::SharedIndex;
use crate::links::Assignments;

/// By resource.
type Watches = BTreeMap<String, Freshness>;

/// Called as a watch resumes. The future ends once the watch has caught up, and says whether its cache is right.
pub(super) type OnResume<'a> = &'a (dyn Fn() -> BoxFuture<'a, bool> + Sync);

pub(crate) struct Trust {
    client: Client,
    index: Arc<SharedIndex>,
    assignments: Arc<Assignments>,
    watches: Mutex<Watches>,
    /// The resources of which a whole list has arrived. Until then, absence means nothing.
    listed: watch::Sender<BTreeSet<String>>,
    /// Changes whenever every watch must list again.
    restarts: watch::Sender<()>,
}

/// Whether every watch was told to list again since this receiver was last marked.
pub(super) fn has_restarted(restarts: &watch::Receiver<()>) -> bool {
    restarts.has_changed().unwrap_or(true)
}

/// The worst of them.
fn overall(watches: &Watches) -> Freshness {
    let stale = watches.values().find(|state| matches!(state, Freshness::Stale(_)));
    let listing = || watches.values().find(|state| **state == Freshness::Listing);
    stale.or_else(listing).cloned().unwrap_or(Freshness::Current)
}

impl Trust {
    pub(crate) fn new(
        client: Client,
        index: Arc<SharedIndex>,
        assignments: Arc<Assignments>,
    ) -> Self {
        Self {
            client,
            index,
            assignments,
            watches: Mutex::default(),
            listed: watch::Sender::default(),
            restarts: watch::Sender::default(),
        }
    }

    pub(crate) fn restarts(&self) -> watch::Receiver<()> {
        self.restarts.subscribe()
    }

    pub(super) fn note_listed(&self, resource: &str) {
        self.listed.send_if_modified(|listed| listed.insert(resource.into()));
    }

    /// Makes `until_listed` wait for new lists of these resources.
    pub(crate) fn forget_lists(&self, resources: &[&str]) {
        self.listed.send_modify(|listed| listed.retain(|name| !resources.contains(&name.as_str())));
    }

    pub(crate) async fn until_listed(&self, resources: &[&str]) {
        let has_all =
            |listed: &BTreeSet<String>| resources.iter().all(|name| listed.contains(*name));
        drop(self.listed.subscribe().wait_for(has_all).await);
    }

    /// Watches one resource for ever.
    pub(super) async fn watch(
        &self,
        resource: &ApiResource,
        on_event: impl FnMut(Event<Raw>),
        on_failure: impl Fn(),
    ) {
        let api = Api::<Raw>::all_with(self.client.clone(), resource);
        self.watch_some(&resource.plural, api, Config::default(), on_event, on_failure, None).await;
    }

    /// The same for the objects that `config` selects, which are known by the name `resource`.
    pub(super) async fn watch_some<K>(
        &self,
        resource: &str,
        api: Api<K>,
        config: Config,
        mut on_event: impl FnMut(Event<K>),
        on_failure: impl Fn(),
        on_resume: Option<OnResume<'_>>,
    ) where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let mut watcher = Watcher::new(config);
        let mut restarts = self.restarts();
        self.set(&mut self.watches.lock(), resource, Freshness::Listing);
        loop {
            restarts.mark_unchanged();
            let this_list = restarts.clone();
            let set_current = || {
                self.set_unless_restarted(resource, Freshness::Current, &this_list);
                self.note_listed(resource);
            };
            let record = |event| {
                let is_listed = matches!(event, Event::InitDone);
                on_event(event);
                if is_listed {
                    set_current();
                }
            };
            let run = async {
                match on_resume.filter(|_| watcher.can_resume()) {
                    Some(on_resume) => {
                        resume(&mut watcher, &api, record, on_resume, set_current).await
                    }
                    None => watcher.until_error(api.clone(), record).await,
                }
            };
            let error = tokio::select! {
                biased;
                _ = restarts.changed() => continue,
                error = run => error,
            };
            on_failure();
            tracing::warn!(resource, %error, "a watch failed; starting it again");
            self.restart_all(resource);
            if watcher.is_lasting(&error) {
                let why =
                    format!("listing {resource}: {}", towline_proto::tidy(&error.to_string()));
                self.set_unless_restarted(resource, Freshness::Stale(why), &restarts);
            }
            watcher.pause().await;
        }
    }

    /// A list that began before the last restart says nothing.
    fn set_unless_restarted(&self, resource: &str, state: Freshness, list: &watch::Receiver<()>) {
        let mut watches = self.watches.lock();
        if !has_restarted(list) {
            self.set(&mut watches, resource, state);
        }
    }

    fn set(&self, watches: &mut Watches, resource: &str, state: Freshness) {
        if resource == WORK.plural {
            self.assignments.set_trusted(state == Freshness::Current);
        }
        watches.insert(resource.into(), state);
        self.index.update(|index| index.set_freshness(overall(watches)));
    }

    fn restart_all(&self, failed: &str) {
        let mut watches = self.watches.lock();
        // Only a watch's first failure in a row counts, or the others would never stop listing.
        if watches.get(failed) != Some(&Freshness::Current) {
            return;
        }
        for state in watches.values_mut().filter(|state| **state == Freshness::Current) {
            *state = Freshness::Listing;
        }
        self.assignments.set_trusted(false);
        // This is one step under the index's lock, so that no older list of templates ends in between.
        self.index.update(|index| {
            self.restarts.send_replace(());
            index.reload_templates();
            index.set_freshness(overall(&watches))
        });
    }
}

/// Runs until the first error. If the cache turns out to be wrong, the watcher's next start is a list.
async fn resume<K: Resource + Clone + DeserializeOwned>(
    watcher: &mut Watcher,
    api: &Api<K>,
    on_event: impl FnMut(Event<K>),
    on_resume: OnResume<'_>,
    set_current: impl Fn(),
) -> ApiError {
    let resumed = match watcher.resume(api).await {
        Ok(resumed) => resumed,
        Err(error) => return error,
    };
    let is_right = on_resume();
    let until_wrong = async {
        if is_right.await {
            set_current();
            std::future::pending().await
        }
    };
    tokio::select! {
        error = watcher.go_on(api, resumed, on_event) => return error,
        () = until_wrong => watcher.forget_position(),
    }
    ApiError::Unreachable("it has not confirmed the hub's own writes".into())
}
