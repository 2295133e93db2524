//! Watches and caches the objects that have the agent's label. There is one watch for each kind that
//! the agent has an order for, or if it is confined, for each kind and namespace.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use kube::api::GroupVersionKind;
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use tokio::sync::watch;
use towline_kube::api::{ApiError, Served, discover};
use towline_kube::cache::{Cache, Name, Update, Version};
use towline_kube::queue::Queue;
use towline_kube::raw::Raw;
use towline_kube::watch::Watcher;
use towline_proto::v1::ObjectId;

use super::versions::served_versions;
use crate::desired::DesiredState;
use crate::leader::Leadership;
use crate::object::LiveObject;
use crate::options::Options;
use crate::ownership::MANAGED_LABEL;

/// How long an object waits for its kind's first list before it does without.
const FIRST_LIST: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq)]
enum WatchState {
    Starting,
    Watching,
    /// Briefly out of touch.
    Interrupted,
    Failing(String),
}

struct KindWatch {
    served: Served,
    state: watch::Sender<WatchState>,
    objects: Cache<LiveObject>,
}

/// What one watch covers.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Scope {
    kind: GroupVersionKind,
    /// Empty for the whole cluster.
    namespace: String,
}

pub(crate) struct ManagedWatches {
    client: Client,
    options: Options,
    desired: Arc<DesiredState>,
    queue: Arc<Queue<ObjectId>>,
    leadership: Arc<Leadership>,
    watches: Mutex<HashMap<Scope, KindWatch>>,
}

/// One object's kind, and the object as the watch has it.
pub(crate) struct Watched {
    pub(crate) served: Served,
    pub(crate) live: Option<Arc<LiveObject>>,
    /// Why changes to the object would go unnoticed.
    pub(crate) failure: Option<String>,
}

fn name_of(id: &ObjectId) -> Name {
    Name::new(&id.namespace, &id.name)
}

fn id_of(kind: &GroupVersionKind, Name { namespace, name }: Name) -> ObjectId {
    ObjectId { group: kind.group.clone(), kind: kind.kind.clone(), namespace, name }
}

fn reduce(kind: &GroupVersionKind, object: &Raw) -> (ObjectId, LiveObject) {
    let id = id_of(kind, Name::of(&object.metadata));
    let live = LiveObject::of_raw(&id, object);
    (id, live)
}

impl ManagedWatches {
    pub(crate) fn new(
        client: Client,
        options: Options,
        desired: Arc<DesiredState>,
        queue: Arc<Queue<ObjectId>>,
        leadership: Arc<Leadership>,
    ) -> Self {
        Self { client, options, desired, queue, leadership, watches: Mutex::default() }
    }

    fn scope_of(&self, id: &ObjectId, version: &str) -> Scope {
        let kind = GroupVersionKind::gvk(&id.group, version, &id.kind);
        Scope { kind, namespace: self.options.scope_of(id).into() }
    }

    /// Looks an object up in the cache, and starts its kind's watch if need be. `None` means that the
    /// member does not serve the kind.
    pub(crate) async fn get(
        self: &Arc<Self>,
        id: &ObjectId,
        version: &str,
    ) -> Result<Option<Watched>, ApiError> {
        let scope = self.scope_of(id, version);
        let known = self.watches.lock().get(&scope).map(|known| known.state.subscribe());
        let mut state = match known {
            Some(state) => state,
            None => {
                let Some(served) = discover(&self.client, &scope.kind).await? else {
                    return Ok(None);
                };
                let start = || {
                    self.leadership.spawn(self.clone().watch(scope.clone(), served.clone()));
                    let state = watch::Sender::new(WatchState::Starting);
                    KindWatch { served, state, objects: Cache::default() }
                };
                self.watches.lock().entry(scope.clone()).or_insert_with(start).state.subscribe()
            }
        };
        let started = state.wait_for(|state| *state != WatchState::Starting);
        let _ = tokio::time::timeout(FIRST_LIST, started).await;

        let watches = self.watches.lock();
        let Some(known) = watches.get(&scope) else { return Ok(None) };
        let failure = match &*state.borrow() {
            WatchState::Failing(why) => Some(why.clone()),
            _ if !known.objects.is_listed() => Some("the first list has not succeeded yet".into()),
            _ => None,
        };
        let live = if failure.is_none() { known.objects.get(&name_of(id)).cloned() } else { None };
        Ok(Some(Watched { served: known.served.clone(), live, failure }))
    }

    /// As `get`, but it follows an orphan into another version if the member has retired its own.
    pub(crate) async fn get_orphan(
        self: &Arc<Self>,
        id: &ObjectId,
        version: &str,
    ) -> Result<Option<Watched>, ApiError> {
        if let Some(watched) = self.get(id, version).await? {
            return Ok(Some(watched));
        }
        let others = served_versions(&self.client, &id.group, &id.kind).await?;
        let Some(other) = others.first() else { return Ok(None) };
        self.desired.move_orphan(id, &other.resource.version);
        self.get(id, &other.resource.version).await
    }

    /// Caches the answer to a write. It queues nothing, since the writer is working on the object.
    pub(crate) fn record_write(&self, id: &ObjectId, version: &str, live: LiveObject) {
        if let Some(known) = self.watches.lock().get_mut(&self.scope_of(id, version)) {
            let version = Version::new(name_of(id), Some(&live.resource_version));
            known.objects.update(Update::Written(version, Some(live)));
        }
    }

    fn record_event(&self, scope: &Scope, event: Event<Raw>) {
        let is_listed = matches!(event, Event::InitDone);
        if let Event::Delete(object) = &event {
            let (id, live) = reduce(&scope.kind, object);
            self.desired.saw_deletion(&id, &live.uid, live.ending());
        }
        let update = Update::from_event(event, |object| Some(reduce(&scope.kind, &object).1));
        let changes = self.watches.lock().get_mut(scope).map(|known| known.objects.update(update));
        for change in changes.into_iter().flatten() {
            let id = id_of(&scope.kind, change.name);
            if change.new.is_some_and(|live| live.marked) {
                self.desired.discover(&id, &scope.kind.version);
            }
            self.queue.add(id);
        }
        if is_listed {
            self.set_state(scope, WatchState::Watching);
        }
    }

    fn queue_all(&self, scope: &Scope) {
        let Scope { kind, namespace } = scope;
        let held = self.desired.matching(|id, _| {
            id.group == kind.group && id.kind == kind.kind && self.options.scope_of(id) == namespace
        });
        for id in held {
            self.queue.add(id);
        }
    }

    fn set_state(&self, scope: &Scope, state: WatchState) {
        let before =
            self.watches.lock().get(scope).map(|known| known.state.send_replace(state.clone()));
        if before.is_some_and(|before| before != state) && state != WatchState::Interrupted {
            self.queue_all(scope);
        }
    }

    /// Runs until the member stops serving the kind.
    async fn watch(self: Arc<Self>, scope: Scope, served: Served) {
        let kind = &scope.kind;
        let mut watcher =
            Watcher::new(watcher::Config::default().labels(&format!("{MANAGED_LABEL}=true")));
        loop {
            let api = served.api_of(&self.client, &scope.namespace);
            let error = watcher.until_error(api, |event| self.record_event(&scope, event)).await;
            if error.is_not_found() {
                self.watches.lock().remove(&scope);
                return self.queue_all(&scope);
            }
            tracing::warn!(kind = kind.kind, api_version = kind.api_version(), %error, "a watch failed; listing again");
            if watcher.is_lasting(&error) {
                self.set_state(&scope, WatchState::Failing(error.to_string()));
            } else {
                self.set_state(&scope, WatchState::Interrupted);
            }
            watcher.pause().await;
        }
    }
}
