//! Reads a policy's releases, and the manifests that they refer to.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use towline_api::crd::{CLUSTER_RELEASE, Kind, RELEASE};
use towline_api::keys::SYSTEM_NAMESPACE;
use towline_api::object::NamespacedName;
use towline_explain::release::{History, Manifests};
use towline_kube::api::{call, found};
use towline_kube::secret;
use towline_plan::model::StoredManifest;

use crate::objects::list;

const CONCURRENCY: usize = 8;

pub fn release_kind(namespace: &str) -> &'static Kind {
    if namespace.is_empty() { &CLUSTER_RELEASE } else { &RELEASE }
}

pub async fn history(client: &Client, policy: &NamespacedName) -> Result<History> {
    let releases = list(client, release_kind(&policy.namespace), &policy.namespace).await?;
    Ok(History::new(policy.clone(), releases))
}

/// Leaves out those that the hub does not have.
pub async fn manifests(client: &Client, ids: BTreeSet<String>) -> Result<Manifests> {
    let api = &Api::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let reads = futures::stream::iter(ids).map(|id| manifest(api, id));
    let read: Vec<_> = reads.buffered(CONCURRENCY).try_collect().await?;
    Ok(read.into_iter().flatten().map(|stored| (stored.id.clone(), stored)).collect())
}

async fn manifest(api: &Api<Secret>, id: String) -> Result<Option<StoredManifest>> {
    let name = format!("{}{id}", StoredManifest::NAME_PREFIX);
    let reading = || format!("reading the Secret {SYSTEM_NAMESPACE}/{name}");
    let Some(stored) = found(call(api.get(&name)).await).with_context(reading)? else {
        return Ok(None);
    };
    let bytes = secret::bytes(&stored, StoredManifest::FORMAT, StoredManifest::KEY);
    let decoded = StoredManifest::decode(&id, bytes.with_context(reading)?);
    decoded.map(Some).map_err(|why| anyhow!(why).context(reading()))
}
