//! What the hub's CRDs say of their kinds.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ApiResource;
use kube::runtime::watcher::Event;
use kube::{Api, ResourceExt};
use towline_api::object::ObjectKey;
use towline_plan::kinds::{Declared, Definition};
use towline_runtime::mirror::{Mirror, Update};
use towline_runtime::raw::Raw;

use crate::{Hub, kinds, triggers, trust};

#[derive(Default)]
pub(crate) struct Definitions {
    by_name: Mirror<Definition>,
    by_kind: HashMap<(String, String), Arc<Definition>>,
}

impl Definitions {
    pub(crate) fn is_listed(&self) -> bool {
        self.by_name.is_listed()
    }

    /// It says nothing for a kind that has no CRD.
    pub(crate) fn of(&self, key: &ObjectKey) -> Arc<Definition> {
        self.by_kind.get(&(key.group.clone(), key.kind.clone())).cloned().unwrap_or_default()
    }
}

fn read(crd: Raw) -> Option<Definition> {
    let declared = Declared::by(|name| crd.annotations().get(name).map(String::as_str));
    Some(Definition { declared, spec: crd.field("spec").ok()? })
}

fn slot(definition: &Definition) -> (String, String) {
    let (group, kind) = definition.group_and_kind();
    (group.into(), kind.into())
}

fn record(hub: &Hub, update: Update<Definition>) {
    let state = &mut *hub.state.lock();
    for change in state.definitions.by_name.update(update) {
        let by_kind = &mut state.definitions.by_kind;
        change.old.iter().for_each(|old| drop(by_kind.remove(&slot(old))));
        by_kind.extend(change.new.iter().map(|new| (slot(new), new.clone())));
        for (group, kind) in change.both().map(slot).filter(|_| change.old != change.new) {
            triggers::kind_changed(hub, state, &kinds::kind_of(&format!("{group}/"), &kind));
        }
    }
}

pub(crate) async fn watch(hub: Arc<Hub>) {
    let resource = ApiResource::erase::<CustomResourceDefinition>(&());
    let on_event = |event| {
        let is_news = matches!(event, Event::Apply(_) | Event::InitDone);
        record(&hub, Update::from_event(event, read));
        // A kind that was not served may be now.
        if is_news {
            hub.crds_changed.notify_waiters();
        }
    };
    let api = Api::all_with(hub.client.clone(), &resource);
    trust::keep(hub.clone(), &resource.plural, api, on_event, || {}).await;
}
