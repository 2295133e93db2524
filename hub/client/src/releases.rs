//! Reads a policy's releases, and the manifests that they refer to.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use towline_api::crd::{CLUSTER_RELEASE, Kind, RELEASE};
use towline_api::keys::SYSTEM_NAMESPACE;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::release::Release;
use towline_explain::release::{History, Manifests};
use towline_explain::snapshot::Snapshot;
use towline_kube::api::{ApiError, call, found};
use towline_kube::secret;
use towline_plan::model::{StoredManifest, released};

use crate::objects::{is_forbidden, is_transient, list};

const CONCURRENCY: usize = 8;

pub fn release_kind(namespace: &str) -> &'static Kind {
    if namespace.is_empty() { &CLUSTER_RELEASE } else { &RELEASE }
}

pub async fn history(client: &Client, policy: &NamespacedName) -> Result<History> {
    let releases = list(client, release_kind(&policy.namespace), &policy.namespace).await?;
    Ok(History::new(policy.clone(), releases))
}

/// For each policy with stages, adds its releases or notes why they cannot be read.
pub(crate) async fn add_releases(client: &Client, snapshot: &mut Snapshot) -> Result<()> {
    let policies = snapshot.staged_policies();
    let namespaces: BTreeSet<_> = policies.iter().map(|policy| &policy.namespace).collect();
    for namespace in namespaces {
        let kind = release_kind(namespace);
        let listed: Result<Vec<Release>> = list(client, kind, namespace).await;
        let why = match listed {
            Ok(releases) => {
                for release in releases {
                    snapshot.index.set_release(release.into());
                }
                continue;
            }
            Err(error) if is_forbidden(&error) => format!("you may not list {}", kind.plural),
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_not_found) => {
                format!("the hub does not serve {}", kind.plural)
            }
            Err(error) => return Err(error),
        };
        let unread = policies.iter().filter(|policy| policy.namespace == *namespace);
        snapshot.unread_releases.extend(unread.map(|policy| (policy.clone(), why.clone())));
    }
    Ok(())
}

/// The ids of every revision of the object that some cluster has, or may be given.
pub(crate) fn manifests_to_plan(snapshot: &Snapshot, key: &ObjectKey) -> BTreeSet<String> {
    let history = snapshot.binding(key).and_then(|binding| binding.spec.towline.history.as_ref());
    let Some(history) = history else { return BTreeSet::new() };
    let mut ids: BTreeSet<_> = history.ids().cloned().collect();
    for policy in snapshot.index.policies().iter() {
        let releases = snapshot.index.releases_of(&policy.reference());
        let in_use = releases.into_iter().flat_map(|releases| releases.in_use());
        let objects = in_use.filter_map(|release| released(release, key));
        ids.extend(objects.flat_map(|object| object.content.ids()).cloned());
    }
    ids
}

/// If they are forbidden or damaged, the snapshot says so, and the rest of it is still of use.
pub(crate) async fn add_manifests(
    client: &Client,
    snapshot: &mut Snapshot,
    ids: BTreeSet<String>,
) -> Result<()> {
    match manifests(client, ids).await {
        Ok(read) => {
            for manifest in read.into_values() {
                snapshot.index.set_manifest(manifest.into());
            }
        }
        Err(error) if is_transient(&error) => return Err(error),
        Err(_) => snapshot.has_unread_manifests = true,
    }
    Ok(())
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
