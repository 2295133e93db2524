//! Watches that resume where they broke off, and say so when they cannot.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::objects::{items, name_of, text};
use crate::server::Server;

const DEADLINE: Duration = Duration::from_secs(3600);
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(crate) enum Sighting {
    /// All that there is. What happened since the last sighting is not known.
    Listed(Vec<Value>),
    Changed(Value),
    Deleted(Value),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Whole,
    Metadata,
}

impl Detail {
    fn accept(self, suffix: &str) -> String {
        match self {
            Self::Whole => "application/json".into(),
            Self::Metadata => {
                format!("application/json;as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1")
            }
        }
    }
}

/// Passes on each sighting, for ever. `path` may have a query.
pub(crate) async fn follow(
    server: Server,
    path: String,
    detail: Detail,
    mut see: impl FnMut(Sighting),
) {
    let mut version = String::new();
    loop {
        if let Err(error) = resume(&server, &path, detail, &mut version, &mut see).await {
            tracing::debug!(path, "a watch failed: {error:#}");
        }
        sleep(PAUSE).await;
    }
}

async fn resume(
    server: &Server,
    path: &str,
    detail: Detail,
    version: &mut String,
    see: &mut impl FnMut(Sighting),
) -> anyhow::Result<()> {
    if version.is_empty() {
        let list: Value = serde_json::from_str(&server.text(path, &detail.accept("List")).await?)?;
        *version = text(&list["metadata"]["resourceVersion"]).into();
        see(Sighting::Listed(items(&list["items"]).into()));
    }
    let joint = if path.contains('?') { '&' } else { '?' };
    let request = http::Request::get(format!(
        "{path}{joint}watch=1&allowWatchBookmarks=true&resourceVersion={version}"
    ));
    let request = request.header("Accept", detail.accept("")).body(Vec::new())?;
    let mut lines = std::pin::pin!(server.0.request_stream(request).await?.lines());
    while let Some(line) = lines.try_next().await? {
        let mut event: Value = serde_json::from_str(&line)?;
        let object = event["object"].take();
        // An error has no version, so the next try lists.
        *version = text(&object["metadata"]["resourceVersion"]).into();
        match text(&event["type"]) {
            "ADDED" | "MODIFIED" => see(Sighting::Changed(object)),
            "DELETED" => see(Sighting::Deleted(object)),
            _ => {}
        }
    }
    Ok(())
}

/// What a watch has shown of one collection.
pub(crate) struct View<T> {
    /// By namespace and name. Only what the watch keeps.
    pub(crate) kept: BTreeMap<String, T>,
    /// Changes since the first list, and those of them that left an object not kept.
    pub(crate) changes: usize,
    pub(crate) lapses: usize,
    pub(crate) lists: usize,
}

pub(crate) struct Watch<T = ()> {
    path: String,
    view: watch::Receiver<View<T>>,
    _task: JoinSet<()>,
}

impl<T: Send + Sync + 'static> Watch<T> {
    /// Returns once the collection is listed.
    pub(crate) async fn keeping(
        server: &Server,
        path: &str,
        detail: Detail,
        keep: impl Fn(&Value) -> Option<T> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let (sender, view) =
            watch::channel(View { kept: BTreeMap::new(), changes: 0, lapses: 0, lists: 0 });
        let key = |object: &Value| {
            format!("{}/{}", text(&object["metadata"]["namespace"]), name_of(object))
        };
        let see = move |sighting| {
            sender.send_modify(|view| match sighting {
                Sighting::Listed(all) => {
                    view.kept = all
                        .iter()
                        .filter_map(|object| Some((key(object), keep(object)?)))
                        .collect();
                    view.lists += 1;
                }
                Sighting::Changed(object) if let Some(kept) = keep(&object) => {
                    view.kept.insert(key(&object), kept);
                    view.changes += 1;
                }
                Sighting::Changed(object) | Sighting::Deleted(object) => {
                    view.kept.remove(&key(&object));
                    (view.changes, view.lapses) = (view.changes + 1, view.lapses + 1);
                }
            });
        };
        let mut task = JoinSet::new();
        task.spawn(follow(server.clone(), path.into(), detail, see));
        let watch = Self { path: path.into(), view, _task: task };
        watch.until(|view| view.lists > 0).await?;
        Ok(watch)
    }

    pub(crate) fn view(&self) -> watch::Ref<'_, View<T>> {
        self.view.borrow()
    }

    /// When it was first seen to be so.
    pub(crate) async fn until(
        &self,
        is_so: impl FnMut(&View<T>) -> bool,
    ) -> anyhow::Result<Instant> {
        let mut view = self.view.clone();
        let seen = timeout(DEADLINE, view.wait_for(is_so)).await.map(|seen| seen.map(drop));
        seen.with_context(|| {
            format!("waiting on {}, with {} kept", self.path, self.view().kept.len())
        })??;
        Ok(Instant::now())
    }

    pub(crate) async fn until_count(&self, count: usize) -> anyhow::Result<Instant> {
        self.until(|view| view.kept.len() >= count).await
    }

    pub(crate) async fn until_any(&self, is_so: impl Fn(&T) -> bool) -> anyhow::Result<Instant> {
        self.until(|view| view.kept.values().any(&is_so)).await
    }
}

impl Watch {
    pub(crate) async fn those(
        server: &Server,
        path: &str,
        keep: fn(&Value) -> bool,
    ) -> anyhow::Result<Self> {
        Self::keeping(server, path, Detail::Whole, move |object| keep(object).then_some(())).await
    }

    pub(crate) async fn names(server: &Server, path: &str) -> anyhow::Result<Self> {
        Self::keeping(server, path, Detail::Metadata, |_| Some(())).await
    }
}

impl Watch<Value> {
    pub(crate) async fn whole(server: &Server, path: &str) -> anyhow::Result<Self> {
        Self::keeping(server, path, Detail::Whole, |object| Some(object.clone())).await
    }
}
