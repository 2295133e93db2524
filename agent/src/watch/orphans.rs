//! Starts the watches that find orphans: the agent's own objects for which the hub has no Work.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, bail};
use kube::Client;
use kube::api::{GroupVersionKind, ListParams};
use towline_kube::api::{ApiError, Served, call, served_kinds};
use towline_proto::v1::ObjectId;

use super::managed::ManagedWatches;
use crate::ownership::MANAGED_LABEL;

/// The APIs for metrics end in this. They hold no objects, and are often down.
const METRICS_GROUP: &str = "metrics.k8s.io";

/// Watches every kind that has an object with the agent's label. An agent that has lost its store
/// does not know which kinds it has placed, so it asks for each.
pub(crate) struct OrphanSearch<'a> {
    client: &'a Client,
    namespaces: Vec<String>,
    watches: &'a Arc<ManagedWatches>,
    searched_versions: BTreeSet<String>,
    /// With their groups.
    searched_kinds: BTreeSet<(String, String)>,
}

impl<'a> OrphanSearch<'a> {
    pub(crate) fn new(
        client: &'a Client,
        namespaces: Vec<String>,
        watches: &'a Arc<ManagedWatches>,
    ) -> Self {
        Self {
            client,
            namespaces,
            watches,
            searched_versions: BTreeSet::new(),
            searched_kinds: BTreeSet::new(),
        }
    }

    /// Searches the kinds that are left. What fails holds up no other kind, and is left for the next call.
    pub(crate) async fn advance(&mut self) -> anyhow::Result<()> {
        let groups = call(self.client.list_api_groups()).await;
        let mut groups = groups.context("cannot read the API groups")?.groups;
        groups.retain(|group| !group.name.ends_with(METRICS_GROUP));
        // A group's preferred version comes first, and need not have all of its kinds.
        let versions = groups.iter().flat_map(|group| {
            group.versions.iter().map(|one| GroupVersionKind::gvk(&group.name, &one.version, ""))
        });
        let mut outcome = Ok(());
        for version in Vec::from_iter(versions.chain([GroupVersionKind::gvk("", "v1", "")])) {
            if self.searched_versions.contains(&version.api_version()) {
                continue;
            }
            match self.search_version(&version).await {
                Ok(()) => drop(self.searched_versions.insert(version.api_version())),
                failed => outcome = outcome.and(failed),
            }
        }
        outcome
    }

    async fn search_version(&mut self, version: &GroupVersionKind) -> anyhow::Result<()> {
        let api_version = version.api_version();
        let kinds = match served_kinds(self.client, version).await {
            Err(error) if is_out_of_reach(&error) => return Ok(()),
            kinds => kinds.with_context(|| format!("cannot read the kinds of {api_version}"))?,
        };
        let mut outcome = Ok(());
        for served in kinds.iter().filter(|one| one.listable && one.resource.kind != "Event") {
            let kind = (served.resource.group.clone(), served.resource.kind.clone());
            if self.searched_kinds.contains(&kind) {
                continue;
            }
            let failure = || format!("cannot list {} of {api_version}", served.resource.plural);
            match self.search_kind(served).await.with_context(failure) {
                Ok(()) => drop(self.searched_kinds.insert(kind)),
                failed => outcome = outcome.and(failed),
            }
        }
        outcome
    }

    async fn search_kind(&self, served: &Served) -> anyhow::Result<()> {
        for namespace in self.namespaces.iter().filter(|one| served.namespaced || one.is_empty()) {
            self.search_namespace(served, namespace).await?;
        }
        Ok(())
    }

    async fn search_namespace(&self, served: &Served, namespace: &str) -> anyhow::Result<()> {
        let labelled = ListParams::default().labels(&format!("{MANAGED_LABEL}=true")).limit(1);
        let list = match call(served.api(self.client, namespace).list_metadata(&labelled)).await {
            Err(error) if is_out_of_reach(&error) => return Ok(()),
            list => list?,
        };
        if list.items.is_empty() {
            return Ok(());
        }
        let any = ObjectId {
            group: served.resource.group.clone(),
            kind: served.resource.kind.clone(),
            namespace: namespace.into(),
            name: String::new(),
        };
        let watched = self.watches.get(&any, &served.resource.version).await?;
        if let Some(why) = watched.and_then(|watched| watched.failure) {
            bail!(why);
        }
        Ok(())
    }
}

/// Whether the member will never answer this request. The agent places only what it can list by label.
fn is_out_of_reach(error: &ApiError) -> bool {
    matches!(error.code(), Some(400 | 403..=406))
}
