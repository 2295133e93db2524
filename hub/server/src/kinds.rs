//! Watches on templates: one for each kind that a policy, binding or Work names.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::api::GroupVersionKind;
use kube::runtime::watcher::Event;
use tokio::task::AbortHandle;
use towline_api::object::{ObjectKey, split_api_version};
use towline_plan::matching::{is_reserved, is_reserved_kind};
use towline_plan::template::Template;
use towline_runtime::api::{Served, discover};
use towline_runtime::discovery::{Discovered, discover_all};
use towline_runtime::mirror::{Mirror, Update};
use towline_runtime::raw::Raw;
use towline_runtime::retry::Retry;
use towline_runtime::watch::Watcher;

use crate::roles::Role;
use crate::state::State;
use crate::{Hub, triggers};

pub(crate) fn kind_of(api_version: &str, kind: &str) -> GroupVersionKind {
    let (group, version) = split_api_version(api_version);
    GroupVersionKind::gvk(group, version, kind)
}

pub(crate) fn namespace_kind() -> GroupVersionKind {
    kind_of("v1", "Namespace")
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Reading {
    /// Not listed yet, or briefly out of touch. Its templates are left alone.
    Loading,
    Watched,
    /// With the kinds of a like name that are.
    NotServed(Vec<(String, String)>),
    Unreadable(String),
}

pub(crate) struct Kind {
    pub(crate) reading: Reading,
    pub(crate) served: Option<Served>,
    pub(crate) templates: Mirror<Template>,
    /// While it is not served: another version that is, in which its templates can still be deleted.
    substitute: Option<GroupVersionKind>,
    users: usize,
    task: AbortHandle,
}

/// By group, kind and version.
#[derive(Default)]
pub(crate) struct Kinds(BTreeMap<(String, String, String), Kind>);

fn slot(kind: &GroupVersionKind) -> (String, String, String) {
    (kind.group.clone(), kind.kind.clone(), kind.version.clone())
}

impl Kinds {
    pub(crate) fn get(&self, kind: &GroupVersionKind) -> Option<&Kind> {
        self.0.get(&slot(kind))
    }

    pub(crate) fn get_mut(&mut self, kind: &GroupVersionKind) -> Option<&mut Kind> {
        self.0.get_mut(&slot(kind))
    }

    pub(crate) fn templates(&self) -> impl Iterator<Item = &Arc<Template>> {
        self.0.values().flat_map(|kind| kind.templates.iter()).map(|(_, template)| template)
    }

    pub(crate) fn versions_of<'a>(&'a self, key: &'a ObjectKey) -> impl Iterator<Item = &'a Kind> {
        self.named_versions_of(key).map(|(_, kind)| kind)
    }

    pub(crate) fn named_versions_of<'a>(
        &'a self,
        key: &'a ObjectKey,
    ) -> impl Iterator<Item = (&'a str, &'a Kind)> {
        let from = (key.group.clone(), key.kind.clone(), String::new());
        self.0
            .range(from..)
            .take_while(|((group, kind, _), _)| key.is(group, kind))
            .map(|((_, _, version), kind)| (version.as_str(), kind))
    }
}

/// Counts one more user of a kind, and starts watching it for the first.
pub(crate) fn retain(hub: &Arc<Hub>, state: &mut State, kind: GroupVersionKind) {
    if is_reserved_kind(&kind.group, &kind.kind) {
        return;
    }
    let start = || Kind {
        reading: Reading::Loading,
        served: None,
        templates: Mirror::default(),
        substitute: None,
        users: 0,
        task: tokio::spawn(watch_while_leading(hub.clone(), kind.clone())).abort_handle(),
    };
    state.kinds.0.entry(slot(&kind)).or_insert_with(start).users += 1;
}

pub(crate) fn release(hub: &Hub, state: &mut State, kind: &GroupVersionKind) {
    if let Some(watched) = state.kinds.get_mut(kind) {
        watched.users = watched.users.saturating_sub(1);
    }
    stop_if_unused(hub, state, kind);
}

/// A template that still has our finalizer keeps its kind watched, or its deletion would hang.
pub(crate) fn stop_if_unused(hub: &Hub, state: &mut State, kind: &GroupVersionKind) {
    let needed = |watched: &Kind| {
        watched.users > 0
            || watched.reading == Reading::Loading
            || watched.templates.iter().any(|(_, t)| t.has_finalizer())
    };
    if state.kinds.get(kind).is_some_and(|watched| !needed(watched))
        && let Some(unused) = state.kinds.0.remove(&slot(kind))
    {
        unused.task.abort();
        // It may have been holding up the other versions of its kind.
        triggers::kind_changed(hub, state, kind);
        unused.substitute.inspect(|substitute| release(hub, state, substitute));
    }
}

/// Reduces an object to a template, unless no policy could ever select it.
pub(crate) fn template(kind: &GroupVersionKind, object: &Raw) -> Option<Template> {
    let template = Template::listed(&kind.api_version(), &kind.kind, object.to_value());
    (template.key().is_namespace() || !is_reserved(template.key())).then_some(template)
}

/// The kinds that a user who named this one may have meant.
async fn alike(hub: &Hub, kind: &GroupVersionKind) -> Vec<(String, String)> {
    let meant = |served: &&Discovered| {
        served.kind.eq_ignore_ascii_case(&kind.kind)
            || served.resource.eq_ignore_ascii_case(&kind.kind)
    };
    let served = discover_all(&hub.client).await.unwrap_or_default().kinds;
    served
        .iter()
        .filter(meant)
        .map(|served| (served.group_version.clone(), served.kind.clone()))
        .collect()
}

fn set_reading(hub: &Arc<Hub>, kind: &GroupVersionKind, reading: Reading) {
    let state = &mut *hub.state.lock();
    let Some(watched) = state.kinds.get_mut(kind).filter(|watched| watched.reading != reading)
    else {
        return;
    };
    let substitute = match &reading {
        Reading::NotServed(alike) => {
            watched.templates = Mirror::default();
            let mut alike = alike.iter().map(|(api_version, kind)| kind_of(api_version, kind));
            alike.find(|other| {
                (&other.group, &other.kind) == (&kind.group, &kind.kind) && other != kind
            })
        }
        Reading::Watched => None,
        Reading::Loading | Reading::Unreadable(_) => watched.substitute.clone(),
    };
    let former = std::mem::replace(&mut watched.substitute, substitute.clone());
    watched.reading = reading;
    substitute.into_iter().for_each(|substitute| retain(hub, state, substitute));
    former.inspect(|former| release(hub, state, former));
    triggers::kind_changed(hub, state, kind);
    stop_if_unused(hub, state, kind);
}

/// Stops believing every kind that was listed. Their watches are about to list again.
pub(crate) fn doubt_all(kinds: &mut Kinds) {
    for kind in kinds.0.values_mut().filter(|kind| kind.reading == Reading::Watched) {
        kind.reading = Reading::Loading;
    }
}

async fn watch_while_leading(hub: Arc<Hub>, kind: GroupVersionKind) {
    hub.until_role(Role::Elected).await;
    tokio::select! {
        biased;
        () = hub.until_role(Role::Ended) => {}
        () = watch(hub.clone(), kind) => {}
    }
}

async fn watch(hub: Arc<Hub>, kind: GroupVersionKind) {
    let mut watcher = Watcher::default();
    let mut rediscovery = Retry::new(Duration::from_millis(100), Duration::from_secs(60));
    let mut restarts = hub.state.lock().trust.restarts();
    loop {
        let crds_changed = hub.crds_changed.notified();
        let error = match discover(&hub.client, &kind).await {
            Ok(Some(served)) => {
                let api = served.api_of(&hub.client, "");
                if let Some(watched) = hub.state.lock().kinds.get_mut(&kind) {
                    watched.served = Some(served);
                }
                restarts.mark_unchanged();
                let this_list = restarts.clone();
                let record = |event: Event<Raw>| {
                    let listed = matches!(event, Event::InitDone);
                    triggers::record_template(
                        &hub,
                        &kind,
                        Update::from_event(event, |object| template(&kind, &object)),
                    );
                    if listed && this_list.has_changed().is_ok_and(|changed| !changed) {
                        set_reading(&hub, &kind, Reading::Watched);
                    }
                };
                tokio::select! {
                    biased;
                    _ = restarts.changed() => {
                        set_reading(&hub, &kind, Reading::Loading);
                        continue;
                    }
                    error = watcher.until_error(api, record) => error,
                }
            }
            Ok(None) => {
                set_reading(&hub, &kind, Reading::NotServed(alike(&hub, &kind).await));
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
        let lasting = watcher.is_lasting(&error);
        set_reading(
            &hub,
            &kind,
            if lasting { Reading::Unreadable(error.to_string()) } else { Reading::Loading },
        );
        watcher.pause().await;
    }
}
