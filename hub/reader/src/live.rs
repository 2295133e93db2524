//! Keeps a board up to date, with watches on the Clusters and the bindings.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::Client;
use kube::runtime::watcher::Event;
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::JoinSet;
use towline_api::cluster::Cluster;
use towline_api::crd::{CLUSTER, CLUSTER_RESOURCE_BINDING, Kind, RESOURCE_BINDING};
use towline_plan::fleet;
use towline_plan::view::overview::Member;
use towline_runtime::api::ApiError;
use towline_runtime::raw::Raw;
use towline_runtime::watch::Watcher;

use crate::board::{Board, Column, Source, Sources, Table};
use crate::objects::{api, decode, is_hub_running};

const PROBE_INTERVAL: Duration = Duration::from_secs(5);
const PROBE_DEADLINE: Duration = Duration::from_secs(10);

/// It watches for as long as it is kept.
pub struct Live {
    pub board: Receiver<Board>,
    _watches: JoinSet<()>,
}

/// How one kind gets onto the board.
struct Feed<T> {
    kind: &'static Kind,
    source: fn(&mut Sources) -> &mut Source,
    table: fn(&mut Board) -> &mut Table<T>,
    read: fn(&mut Board, Raw) -> Option<T>,
}

impl Live {
    /// An empty namespace means all of them, and the cluster-scoped templates too.
    pub fn start(client: &Client, namespace: &str) -> Self {
        let (board, mut watches) = (Sender::new(Board::default()), JoinSet::new());
        let column = |_: &mut Board, object| {
            let cluster: Cluster = decode(object).ok()?;
            Some(Column { member: Member::of(&cluster), scheduling: fleet::Member::of(&cluster) })
        };
        let clusters = Feed {
            kind: &CLUSTER,
            source: |all| &mut all.clusters,
            table: |board| &mut board.clusters,
            read: column,
        };
        watches.spawn(clusters.run(client.clone(), String::new(), board.clone()));
        let bindings = |kind, source| Feed {
            kind,
            source,
            table: |board| &mut board.rows,
            read: |board, object| Some(board.row(&decode(object).ok()?)),
        };
        watches.spawn(bindings(&RESOURCE_BINDING, |all| &mut all.bindings).run(
            client.clone(),
            namespace.into(),
            board.clone(),
        ));
        if namespace.is_empty() {
            watches.spawn(
                bindings(&CLUSTER_RESOURCE_BINDING, |all| &mut all.cluster_bindings).run(
                    client.clone(),
                    String::new(),
                    board.clone(),
                ),
            );
        } else {
            note(&board, |all| {
                (all.namespace, all.cluster_bindings) = (namespace.into(), Source::Live)
            });
        }
        watches.spawn(probe(client.clone(), board.clone()));
        Self { board: board.subscribe(), _watches: watches }
    }
}

fn change(board: &Sender<Board>, edit: impl FnOnce(&mut Board)) {
    board.send_if_modified(|board| {
        let before = board.version;
        edit(board);
        board.version != before
    });
}

fn note(board: &Sender<Board>, edit: impl FnOnce(&mut Sources)) {
    change(board, |board| {
        let before = board.sources.clone();
        edit(&mut board.sources);
        board.version += u64::from(board.sources != before);
    });
}

impl<T: PartialEq> Feed<T> {
    async fn run(self, client: Client, namespace: String, board: Sender<Board>) {
        let name_of = |object: &Raw| {
            let name = object.metadata.name.clone().unwrap_or_default();
            object
                .metadata
                .namespace
                .as_ref()
                .map_or(name.clone(), |namespace| format!("{namespace}/{name}"))
        };
        let (mut watcher, mut known, mut unlisted) =
            (Watcher::default(), BTreeSet::new(), BTreeSet::new());
        loop {
            let take = |event: Event<Raw>| match event {
                Event::Init => unlisted.clone_from(&known),
                Event::InitApply(object) | Event::Apply(object) => change(&board, |board| {
                    let name = name_of(&object);
                    unlisted.remove(&name);
                    known.insert(name.clone());
                    let value = (self.read)(board, object);
                    board.set(self.table, name, value);
                }),
                Event::Delete(object) => {
                    known.remove(&name_of(&object));
                    change(&board, |board| board.set(self.table, name_of(&object), None));
                }
                Event::InitDone => {
                    for name in std::mem::take(&mut unlisted) {
                        known.remove(&name);
                        change(&board, |board| board.set(self.table, name, None));
                    }
                    note(&board, |all| *(self.source)(all) = Source::Live);
                }
            };
            let error = watcher.until_error(api(&client, self.kind, &namespace), take).await;
            match error.code() {
                // The watch has only fallen behind.
                Some(410) => {}
                Some(403) => {
                    // What can no longer be watched must not go on looking current.
                    for name in std::mem::take(&mut known) {
                        change(&board, |board| board.set(self.table, name, None));
                    }
                    note(&board, |all| *(self.source)(all) = Source::Forbidden(error.to_string()))
                }
                Some(404) => note(&board, |all| {
                    *(self.source)(all) =
                        Source::Lost("this API server is not a Towline hub's".into())
                }),
                _ => note(&board, |all| *(self.source)(all) = Source::Lost(error.to_string())),
            }
            watcher.pause().await;
        }
    }
}

async fn probe(client: Client, board: Sender<Board>) {
    loop {
        let answer = tokio::time::timeout(PROBE_DEADLINE, is_hub_running(&client)).await;
        let answer = answer.unwrap_or_else(|_| Err(ApiError::Unreachable("it timed out".into())));
        note(&board, |all| {
            all.hub_stopped = matches!(answer, Ok(false));
            all.silent = answer
                .err()
                .filter(|error| matches!(error, ApiError::Unreachable(_)))
                .map(|error| error.to_string());
        });
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}
