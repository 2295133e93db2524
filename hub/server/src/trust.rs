//! Whether the caches that every plan reads can be believed.
//!
//! Two watches keep no order between them, and each finds out by itself that etcd was restored. A plan
//! made from one cache of before and one of after could undo the restore and then delete. So when one
//! of these watches fails, all of them list again, and nothing is planned until they have.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::Api;
use kube::runtime::watcher::Event;
use tokio::sync::watch;
use towline_runtime::raw::Raw;
use towline_runtime::watch::Watcher;

use crate::{Hub, kinds, roles};

#[derive(Debug, Clone, PartialEq)]
enum Standing {
    Listing,
    Trusted,
    /// The API server has been refusing it for long enough to say so.
    Refused(String),
}

#[derive(Default)]
pub(crate) struct Trust {
    /// By resource.
    caches: BTreeMap<String, Standing>,
    restarts: watch::Sender<()>,
}

impl Trust {
    pub(crate) fn trusts(&self, resource: &str) -> bool {
        self.caches.get(resource) == Some(&Standing::Trusted)
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.caches.values().all(|standing| *standing == Standing::Trusted)
    }

    /// Why plans are held, once that has lasted.
    pub(crate) fn refusal(&self) -> Option<String> {
        self.caches.iter().find_map(|(resource, standing)| match standing {
            Standing::Refused(why) => Some(format!("listing {resource}: {why}")),
            _ => None,
        })
    }

    /// Changes whenever every watch must list again.
    pub(crate) fn restarts(&self) -> watch::Receiver<()> {
        self.restarts.subscribe()
    }

    fn doubt_all(&mut self) {
        for standing in self.caches.values_mut().filter(|standing| **standing == Standing::Trusted)
        {
            *standing = Standing::Listing;
        }
        self.restarts.send_replace(());
    }
}

/// Keeps one of those caches, for ever.
pub(crate) async fn keep(
    hub: Arc<Hub>,
    resource: &str,
    api: Api<Raw>,
    mut on_event: impl FnMut(Event<Raw>),
    on_failure: impl Fn(),
) {
    let mut watcher = Watcher::default();
    let mut restarts = {
        let trust = &mut hub.state.lock().trust;
        trust.caches.insert(resource.into(), Standing::Listing);
        trust.restarts()
    };
    loop {
        restarts.mark_unchanged();
        let this_list = restarts.clone();
        let record = |event| {
            let is_listed = matches!(event, Event::InitDone);
            on_event(event);
            if is_listed {
                set(&hub, resource, Standing::Trusted, &this_list);
            }
        };
        let error = tokio::select! {
            biased;
            _ = restarts.changed() => None,
            error = watcher.until_error(api.clone(), record) => Some(error),
        };
        let Some(error) = error else { continue };
        on_failure();
        tracing::warn!(resource, %error, "a watch failed; listing again");
        {
            let state = &mut *hub.state.lock();
            // Only its first failure in a row, or the others would never get to rest.
            if state.trust.trusts(resource) {
                state.trust.doubt_all();
                kinds::doubt_all(&mut state.kinds);
            }
        }
        if watcher.is_lasting(&error) {
            let why = towline_proto::tidy(&error.to_string());
            set(&hub, resource, Standing::Refused(why), &restarts);
        }
        watcher.pause().await;
    }
}

/// Does nothing if `list` began before the last restart.
fn set(hub: &Hub, resource: &str, standing: Standing, list: &watch::Receiver<()>) {
    let state = &mut *hub.state.lock();
    if list.has_changed().unwrap_or(true) {
        return;
    }
    let before = (state.trust.is_whole(), state.trust.refusal());
    state.trust.caches.insert(resource.into(), standing);
    if before != (state.trust.is_whole(), state.trust.refusal()) && hub.leads() {
        roles::review_everything(hub, state);
    }
}
