//! What the warden keeps of the objects of one kind, from a watch.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use kube::runtime::watcher::Event;
use kube::{Api, Resource, ResourceExt};
use parking_lot::{Mutex, MutexGuard};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use towline_kube::retry::Retry;
use towline_kube::watch::Watcher;

/// By namespace and name.
pub(crate) type Objects<T> = BTreeMap<(String, String), T>;

pub(crate) struct Mirror<T> {
    /// `None` until the first list has ended. After that, a failed watch leaves the last one in place.
    objects: Mutex<Option<Arc<Objects<T>>>>,
    changed: Notify,
}

impl<T: Clone + PartialEq> Mirror<T> {
    pub(crate) fn new() -> Self {
        Self { objects: Mutex::new(None), changed: Notify::new() }
    }

    pub(crate) fn read(&self) -> Option<Arc<Objects<T>>> {
        self.objects.lock().clone()
    }

    /// Watches for ever. An object for which `keep` gives nothing is left out.
    pub(crate) async fn follow<K>(&self, api: Api<K>, keep: impl Fn(K) -> Option<T>)
    where
        K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let key = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
        let mut listed = Objects::new();
        let on_event = |event| match event {
            Event::Init => listed.clear(),
            Event::InitApply(object) => listed.extend(Some(key(&object)).zip(keep(object))),
            Event::InitDone => {
                *self.objects.lock() = Some(std::mem::take(&mut listed).into());
                self.changed.notify_one();
            }
            Event::Apply(object) => self.replace(self.objects.lock(), key(&object), keep(object)),
            Event::Delete(object) => self.replace(self.objects.lock(), key(&object), None),
        };
        Watcher::default().forever(api, on_event).await;
    }

    fn replace(
        &self,
        mut objects: MutexGuard<Option<Arc<Objects<T>>>>,
        key: (String, String),
        new: Option<T>,
    ) {
        let Some(objects) = objects.as_mut().filter(|old| old.get(&key) != new.as_ref()) else {
            return;
        };
        match new {
            Some(new) => Arc::make_mut(objects).insert(key, new),
            None => Arc::make_mut(objects).remove(&key),
        };
        self.changed.notify_one();
    }

    /// Does a chore after each change, for ever. One that has not finished is done again, ever less often.
    pub(crate) async fn after_each_change<F>(&self, chore: impl Fn(Arc<Objects<T>>) -> F)
    where
        F: Future<Output = bool>,
    {
        let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(30));
        let mut is_finished = true;
        loop {
            tokio::select! {
                () = self.changed.notified() => retry.reset(),
                () = retry.wait(), if !is_finished => {}
            }
            is_finished = chore(self.read().unwrap_or_default()).await;
        }
    }
}
