//! Reads a policy's releases, and the manifests that they refer to.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::api::ApiResource;
use kube::{Api, Client};
use towline_api::crd::{CLUSTER_RELEASE, Kind, RELEASE};
use towline_api::keys::SYSTEM_NAMESPACE;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::release::Release;
use towline_api::view::{MANIFESTS, WHOLE_ID, WITHHELD};
use towline_explain::release::{History, Manifests};
use towline_explain::snapshot::Snapshot;
use towline_kube::api::ApiError;
use towline_kube::raw::Raw;
use towline_kube::secret;
use towline_plan::model::{Original, StoredManifest, released};
use towline_plan::placement::plan;

use crate::objects::{is_forbidden, is_transient, list};
use crate::view::{View, noted};

const CONCURRENCY: usize = 8;
/// How they are named to a user who may not read them.
const LARGE_MANIFESTS: &str = "secrets in towline-system";

pub fn release_kind(namespace: &str) -> &'static Kind {
    if namespace.is_empty() { &CLUSTER_RELEASE } else { &RELEASE }
}

pub async fn history(client: &Client, policy: &NamespacedName) -> Result<History> {
    let releases = list(client, release_kind(&policy.namespace), &policy.namespace).await?;
    Ok(History::new(policy.clone(), releases))
}

/// For each policy with stages, adds its releases or notes why they cannot be read.
pub(crate) async fn add_releases(view: &View, snapshot: &mut Snapshot) -> Result<()> {
    let policies = snapshot.staged_policies();
    let namespaces: BTreeSet<_> = policies.iter().map(|policy| &policy.namespace).collect();
    for namespace in namespaces {
        let kind = release_kind(namespace);
        let listed: Result<Vec<Release>> = if namespace.is_empty() {
            view.list(kind).await
        } else {
            list(&view.client, kind, namespace).await
        };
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
    view: &View,
    snapshot: &mut Snapshot,
    ids: BTreeSet<String>,
) -> Result<()> {
    match manifests(view, ids).await {
        Ok(Manifests { read, withheld }) => {
            snapshot.has_unread_manifests |= !withheld.is_empty();
            for manifest in read.into_values().filter(|one| !withheld.contains_key(&one.id)) {
                snapshot.index.set_manifest(manifest.into());
            }
        }
        Err(error) if is_transient(&error) => return Err(error),
        Err(_) => snapshot.has_unread_manifests = true,
    }
    Ok(())
}

/// Adds the manifests that these objects' Works refer to, and those of the objects around them. No plan can be
/// made without them.
pub(crate) async fn add_large_manifests(
    view: &View,
    snapshot: &mut Snapshot,
    keys: &[&ObjectKey],
) -> Result<()> {
    let works = snapshot.index.works();
    let around = |key: &&ObjectKey| {
        works.users_of(key).into_iter().chain(works.dependencies_of(key)).chain([(*key).clone()])
    };
    let keys: BTreeSet<_> = keys.iter().flat_map(around).collect();
    let copies = keys.iter().flat_map(|key| works.of(key));
    let ids = copies.filter_map(|copy| copy.spec.manifest.refers_to()).map(Into::into).collect();
    match manifests(view, ids).await {
        Ok(Manifests { read, .. }) => {
            for manifest in read.into_values() {
                snapshot.index.set_manifest(manifest.into());
            }
        }
        Err(error) if is_forbidden(&error) => render_manifests(snapshot, &keys),
        Err(error) => return Err(error),
    }
    Ok(())
}

/// For a user who may not read them. Most are just what their templates render to.
fn render_manifests(snapshot: &mut Snapshot, keys: &BTreeSet<ObjectKey>) {
    let lacks_any =
        |snapshot: &Snapshot, key| snapshot.index.works().of(key).any(|copy| copy.lacks_manifest());
    for key in keys {
        if lacks_any(snapshot, key) {
            for manifest in plan(&snapshot.situation(key)).manifests {
                snapshot.index.set_manifest(manifest);
            }
        }
    }
    if keys.iter().any(|key| lacks_any(snapshot, key)) {
        snapshot.unseen.insert(LARGE_MANIFESTS.into());
    }
}

/// Leaves out those that the hub does not have.
pub async fn manifests(view: &View, ids: BTreeSet<String>) -> Result<Manifests> {
    let secrets = ApiResource::erase::<Secret>(&());
    let api = &Api::namespaced_with(view.client.clone(), SYSTEM_NAMESPACE, &secrets);
    let reads = futures::stream::iter(ids).map(|id| manifest(view, api, id));
    let read: Vec<_> = reads.buffered(CONCURRENCY).try_collect().await?;
    let mut all = Manifests::default();
    for (stored, withheld) in read.into_iter().flatten() {
        all.withheld.extend(withheld.map(|resource| (stored.id.clone(), resource)));
        all.read.insert(stored.id.clone(), stored);
    }
    Ok(all)
}

/// If a view has withheld its content, it comes with the resource that the user may not read.
async fn manifest(
    view: &View,
    api: &Api<Raw>,
    id: String,
) -> Result<Option<(StoredManifest, Option<String>)>> {
    let name = format!("{}{id}", StoredManifest::NAME_PREFIX);
    let reading = || format!("reading the Secret {SYSTEM_NAMESPACE}/{name}");
    let Some(object) = view.get_raw(api, MANIFESTS, &name).await.with_context(reading)? else {
        return Ok(None);
    };
    let data = Some(object.field("data").with_context(reading)?);
    let stored = Secret { metadata: object.metadata.clone(), data, ..Secret::default() };
    // A view's answer is never in parts.
    let secrets = Api::namespaced(view.client.clone(), SYSTEM_NAMESPACE);
    let parts = secret::with_further_parts(&secrets, stored).await.with_context(reading)?;
    let bytes = secret::joined(&parts, StoredManifest::FORMAT, StoredManifest::KEY);
    let decoded = StoredManifest::decode(&id, &bytes.with_context(reading)?);
    let mut decoded = decoded.map_err(|why| anyhow!(why).context(reading()))?;
    if let Original::Override(policy) = &mut decoded.original {
        Arc::make_mut(policy).spec.whole_id = noted(&object, WHOLE_ID);
    }
    Ok(Some((decoded, noted(&object, WITHHELD))))
}
