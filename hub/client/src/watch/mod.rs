//! Watches the Clusters and the bindings, for `towline status --watch` and the console.

mod state;

use std::collections::BTreeSet;
use std::time::Duration;

use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::JoinSet;
use towline_api::crd::{CLUSTER, CLUSTER_RESOURCE_BINDING, RESOURCE_BINDING};
use towline_kube::api::{ApiError, call_within};
use towline_kube::raw::Raw;
use towline_kube::watch::Watcher;

pub use self::state::{Changes, Column, FleetState, Row, WatchState, WatchStates};
use crate::objects::{api, decode};
use crate::view::{View, means_no_view, why_unavailable};

const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

/// Watches the hub until it is dropped.
pub struct FleetWatch {
    pub state: Receiver<FleetState>,
    _tasks: JoinSet<()>,
}

impl FleetWatch {
    /// An empty namespace means all of them, and the cluster-scoped templates too.
    pub fn start(client: &Client, namespace: &str) -> Self {
        let state = Sender::new(FleetState::default());
        let mut tasks = JoinSet::new();
        let mut watch = |watched, kind| {
            let state = state.clone();
            let feed = Feed { watched, state, known: BTreeSet::new(), unlisted: BTreeSet::new() };
            let has_view = matches!(feed.watched, Watched::Clusters) && !namespace.is_empty();
            let view = has_view.then(|| View::new(client, namespace));
            tasks.spawn(feed.run(api(client, kind, namespace), view));
        };
        watch(Watched::Clusters, &CLUSTER);
        watch(Watched::Bindings, &RESOURCE_BINDING);
        if namespace.is_empty() {
            watch(Watched::ClusterBindings, &CLUSTER_RESOURCE_BINDING);
        } else {
            update_watch_states(&state, |watches| {
                watches.namespace = namespace.into();
                watches.cluster_bindings = WatchState::Live;
            });
        }
        tasks.spawn(probe(client.clone(), namespace.into(), state.clone()));
        Self { state: state.subscribe(), _tasks: tasks }
    }
}

/// Wakes the readers only if the edit changed something.
fn update(state: &Sender<FleetState>, edit: impl FnOnce(&mut FleetState)) {
    state.send_if_modified(|state| {
        let before = state.version;
        edit(state);
        state.version != before
    });
}

fn update_watch_states(state: &Sender<FleetState>, edit: impl FnOnce(&mut WatchStates)) {
    update(state, |state| {
        let before = state.sources.clone();
        edit(&mut state.sources);
        state.version += u64::from(state.sources != before);
    });
}

enum Watched {
    Clusters,
    Bindings,
    ClusterBindings,
}

/// Feeds the events of one kind into the state.
struct Feed {
    watched: Watched,
    state: Sender<FleetState>,
    known: BTreeSet<String>,
    /// During a list, the known objects that it has not returned yet.
    unlisted: BTreeSet<String>,
}

impl Feed {
    /// A view stands in for the right to watch the Clusters.
    async fn run(mut self, api: Api<Raw>, view: Option<View>) {
        let mut watcher = Watcher::default();
        let mut through_view =
            Watcher::new(Config::default().fields(&format!("resource={}", CLUSTER.plural)));
        loop {
            let error = watcher.until_error(api.clone(), |event| self.on_event(event)).await;
            if let Some(view) = &view
                && error.code() == Some(403)
            {
                let ended =
                    through_view.until_error(view.api(), |event| self.on_event(event)).await;
                if !means_no_view(&ended) {
                    if ended.code() != Some(410) {
                        self.report(WatchState::Lost(why_unavailable(&view.namespace, &ended)));
                    }
                    through_view.pause().await;
                    continue;
                }
            }
            self.on_error(&error);
            watcher.pause().await;
        }
    }

    fn on_event(&mut self, event: Event<Raw>) {
        let name_of = |object: &Raw| match object.namespace() {
            Some(namespace) => format!("{namespace}/{}", object.name_any()),
            None => object.name_any(),
        };
        match event {
            Event::Init => self.unlisted.clone_from(&self.known),
            Event::InitApply(raw) | Event::Apply(raw) => self.store(name_of(&raw), Some(raw)),
            Event::Delete(raw) => self.store(name_of(&raw), None),
            Event::InitDone => {
                for name in std::mem::take(&mut self.unlisted) {
                    self.store(name, None);
                }
                self.report(WatchState::Live);
            }
        }
    }

    fn on_error(&mut self, error: &ApiError) {
        match error.code() {
            // The watch has only fallen behind.
            Some(410) => {}
            Some(403) => {
                // This comes first, so that no reader takes what follows for deletions.
                self.report(WatchState::Forbidden(error.to_string()));
                // What can no longer be watched must not go on looking current.
                for name in std::mem::take(&mut self.known) {
                    self.store(name, None);
                }
            }
            Some(404) => {
                self.report(WatchState::Lost("this API server is not a Towline hub's".into()));
            }
            _ => self.report(WatchState::Lost(error.to_string())),
        }
    }

    /// `None` deletes it, and so does an object that cannot be read.
    fn store(&mut self, name: String, object: Option<Raw>) {
        if object.is_some() {
            self.unlisted.remove(&name);
            self.known.insert(name.clone());
        } else {
            self.known.remove(&name);
        }
        update(&self.state, |state| match self.watched {
            Watched::Clusters => state.set_cluster(name, object.and_then(|raw| decode(raw).ok())),
            _ => state.set_binding(name, object.and_then(|raw| decode(raw).ok())),
        });
    }

    fn report(&self, state: WatchState) {
        update_watch_states(&self.state, |watches| match self.watched {
            Watched::Clusters => watches.clusters = state,
            Watched::Bindings => watches.bindings = state,
            Watched::ClusterBindings => watches.cluster_bindings = state,
        });
    }
}

/// Keeps checking that the API server answers, and that a replica of the hub runs.
async fn probe(client: Client, namespace: String, state: Sender<FleetState>) {
    loop {
        let view = View::new(&client, &namespace);
        let answer = call_within(PROBE_DEADLINE, view.is_hub_running()).await;
        update_watch_states(&state, |watches| {
            watches.hub_stopped = matches!(answer, Ok(false));
            watches.hub_unseen = answer.as_ref().is_err_and(|error| error.code() == Some(403));
            watches.silent = match answer {
                Err(error @ ApiError::Unreachable(_)) => Some(error.to_string()),
                _ => None,
            };
        });
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}
