//! Reading the hub's objects, and finding the one that a user named.

use anyhow::{Context, bail};
use kube::api::ListParams;
use kube::{Api, Client};
use serde::de::DeserializeOwned;
use towline_api::binding::Binding;
use towline_api::crd::{CLUSTER_RESOURCE_BINDING, Kind, RESOURCE_BINDING};
use towline_api::object::{Object, split_api_version};
use towline_runtime::api::{call, found};
use towline_runtime::discovery::{Discovered, discover_all};
use towline_runtime::raw::Raw;

/// An empty namespace means all of them.
pub(crate) fn api(client: &Client, kind: &Kind, namespace: &str) -> Api<Raw> {
    match namespace {
        _ if namespace.is_empty() || !kind.namespaced => {
            Api::all_with(client.clone(), &kind.resource())
        }
        _ => Api::namespaced_with(client.clone(), namespace, &kind.resource()),
    }
}

pub(crate) fn decode<Spec: DeserializeOwned, Status: DeserializeOwned + Default>(
    object: Raw,
) -> anyhow::Result<Object<Spec, Status>> {
    let spec = object.field("spec").with_context(|| {
        format!("reading {}", object.metadata.name.as_deref().unwrap_or_default())
    })?;
    Ok(Object {
        spec,
        status: object.field("status").unwrap_or_default(),
        metadata: object.metadata,
    })
}

pub(crate) async fn list<Spec: DeserializeOwned, Status: DeserializeOwned + Default>(
    client: &Client,
    kind: &Kind,
    namespace: &str,
) -> anyhow::Result<Vec<Object<Spec, Status>>> {
    let listed = call(api(client, kind, namespace).list(&ListParams::default())).await;
    listed.with_context(|| format!("listing {}", kind.plural))?.into_iter().map(decode).collect()
}

pub(crate) async fn get<Spec: DeserializeOwned, Status: DeserializeOwned + Default>(
    client: &Client,
    kind: &Kind,
    namespace: &str,
    name: &str,
) -> anyhow::Result<Option<Object<Spec, Status>>> {
    let object = found(call(api(client, kind, namespace).get(name)).await);
    object.with_context(|| format!("reading {} {name}", kind.kind))?.map(decode).transpose()
}

pub(crate) fn binding_kind(namespace: &str) -> &'static Kind {
    if namespace.is_empty() { &CLUSTER_RESOURCE_BINDING } else { &RESOURCE_BINDING }
}

/// The bindings of one namespace, or with an empty one, all there are.
pub(crate) async fn bindings(client: &Client, namespace: &str) -> anyhow::Result<Vec<Binding>> {
    let mut bindings = list(client, &RESOURCE_BINDING, namespace).await?;
    if namespace.is_empty() {
        bindings.extend(list(client, &CLUSTER_RESOURCE_BINDING, "").await?);
    }
    Ok(bindings)
}

/// A kind as kubectl takes it: its name, plural or short name, in any case, and optionally its group.
pub(crate) async fn find_kind(client: &Client, spelled: &str) -> anyhow::Result<Discovered> {
    let lower = spelled.to_lowercase();
    let (name, group) =
        lower.split_once('.').map_or((lower.as_str(), None), |(name, group)| (name, Some(group)));
    let is_meant = |served: &Discovered| {
        let by_name = served.kind.eq_ignore_ascii_case(name)
            || served.resource == name
            || served.short_names.iter().any(|short| short == name);
        by_name && group.is_none_or(|group| split_api_version(&served.group_version).0 == group)
    };
    match discover_all(client)
        .await
        .context("listing the hub's kinds")?
        .kinds
        .into_iter()
        .find(is_meant)
    {
        Some(kind) => Ok(kind),
        None => bail!("the hub has no kind {spelled}; `kubectl api-resources` lists them"),
    }
}
