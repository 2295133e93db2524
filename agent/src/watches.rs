//! One watch for each kind that the agent holds, on its own objects only. A confined agent has one
//! for each kind and namespace.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::GroupVersionKind;
use kube::runtime::watcher::{self, Event};
use tokio::sync::watch;
use towline_proto::v1::ObjectId;
use towline_runtime::api::{ApiError, Served, discover};
use towline_runtime::mirror::{Mirror, Name, Update};
use towline_runtime::raw::Raw;
use towline_runtime::watch::Watcher;

use crate::Agent;
use crate::live::Live;
use crate::marks::MANAGED_LABEL;

/// How long an object waits for its kind's first list before it does without.
const FIRST_LIST: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq)]
enum Sight {
    Starting,
    Watching,
    /// Briefly out of touch.
    Interrupted,
    Blind(String),
}

struct Kind {
    served: Served,
    sight: watch::Sender<Sight>,
    objects: Mirror<Live>,
}

/// What one watch covers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    kind: GroupVersionKind,
    /// Empty for the whole cluster.
    namespace: String,
}

#[derive(Default)]
pub(crate) struct Kinds(HashMap<Scope, Kind>);

/// One object's kind, and the object as the watch has it.
pub(crate) struct Watched {
    pub(crate) scope: Scope,
    pub(crate) served: Served,
    pub(crate) live: Option<Arc<Live>>,
    /// Why changes to the object would go unnoticed.
    pub(crate) blind: Option<String>,
}

pub(crate) fn name_of(id: &ObjectId) -> Name {
    Name::new(&id.namespace, &id.name)
}

fn id_of(kind: &GroupVersionKind, Name { namespace, name }: Name) -> ObjectId {
    ObjectId { group: kind.group.clone(), kind: kind.kind.clone(), namespace, name }
}

fn reduce(kind: &GroupVersionKind, object: &Raw) -> (ObjectId, Live) {
    let id = id_of(kind, Name::new(object.namespace().unwrap_or_default(), object.name_any()));
    let live = Live::of_raw(&id, object);
    (id, live)
}

impl Agent {
    /// Starts the kind's watch if need be. `None` means that the member does not serve the kind.
    pub(crate) async fn watched(
        self: &Arc<Self>,
        id: &ObjectId,
        version: &str,
    ) -> Result<Option<Watched>, ApiError> {
        let kind = GroupVersionKind::gvk(&id.group, version, &id.kind);
        let scope = Scope { kind, namespace: self.options.scope_of(id).into() };
        let known = self.kinds.lock().0.get(&scope).map(|known| known.sight.subscribe());
        let mut sight = match known {
            Some(sight) => sight,
            None => {
                let Some(served) = discover(&self.client, &scope.kind).await? else {
                    return Ok(None);
                };
                let start = || {
                    self.spawn(self.clone().watch(scope.clone(), served.clone()));
                    Kind {
                        served,
                        sight: watch::Sender::new(Sight::Starting),
                        objects: Mirror::default(),
                    }
                };
                self.kinds.lock().0.entry(scope.clone()).or_insert_with(start).sight.subscribe()
            }
        };
        let _ = tokio::time::timeout(FIRST_LIST, sight.wait_for(|sight| *sight != Sight::Starting))
            .await;

        let kinds = self.kinds.lock();
        let Some(known) = kinds.0.get(&scope) else { return Ok(None) };
        let blind = match &*sight.borrow() {
            Sight::Blind(why) => Some(why.clone()),
            _ if !known.objects.is_listed() => Some("the first list has not succeeded yet".into()),
            _ => None,
        };
        let live = known.objects.get(&name_of(id)).filter(|_| blind.is_none()).cloned();
        Ok(Some(Watched { served: known.served.clone(), scope, live, blind }))
    }

    pub(crate) fn record(&self, scope: &Scope, update: Update<Live>) {
        // Whoever wrote is already working on the object.
        let from_watch = !matches!(update, Update::Written(..));
        let changes = self.kinds.lock().0.get_mut(scope).map(|known| known.objects.update(update));
        for change in changes.into_iter().flatten().filter(|_| from_watch) {
            let id = id_of(&scope.kind, change.name);
            if change.new.is_some_and(|live| live.marked) {
                self.holdings.discover(&id, &scope.kind.version);
            }
            self.queue.add(id);
        }
    }

    fn look_again_at(&self, scope: &Scope) {
        let Scope { kind, namespace } = scope;
        let held = self.holdings.matching(|id, _| {
            id.group == kind.group && id.kind == kind.kind && self.options.scope_of(id) == namespace
        });
        held.into_iter().for_each(|id| self.queue.add(id));
    }

    fn set_sight(&self, scope: &Scope, sight: Sight) {
        let before =
            self.kinds.lock().0.get(scope).map(|known| known.sight.send_replace(sight.clone()));
        if before.is_some_and(|before| before != sight) && sight != Sight::Interrupted {
            self.look_again_at(scope);
        }
    }

    /// Runs until the member stops serving the kind.
    async fn watch(self: Arc<Self>, scope: Scope, served: Served) {
        let kind = &scope.kind;
        let mut watcher =
            Watcher::new(watcher::Config::default().labels(&format!("{MANAGED_LABEL}=true")));
        loop {
            let record = |event: Event<Raw>| {
                let listed = matches!(event, Event::InitDone);
                if let Event::Delete(object) = &event {
                    let (id, live) = reduce(kind, object);
                    self.holdings.saw_deletion(&id, &live.uid, live.ending());
                }
                self.record(
                    &scope,
                    Update::from_event(event, |object| Some(reduce(kind, &object).1)),
                );
                if listed {
                    self.set_sight(&scope, Sight::Watching);
                }
            };
            let error =
                watcher.until_error(served.api_of(&self.client, &scope.namespace), record).await;
            if error.is_not_found() {
                self.kinds.lock().0.remove(&scope);
                return self.look_again_at(&scope);
            }
            tracing::warn!(kind = kind.kind, api_version = kind.api_version(), %error, "a watch failed; listing again");
            self.set_sight(
                &scope,
                if watcher.is_lasting(&error) {
                    Sight::Blind(error.to_string())
                } else {
                    Sight::Interrupted
                },
            );
            watcher.pause().await;
        }
    }
}
