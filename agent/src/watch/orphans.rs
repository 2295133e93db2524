//! Starts the watches that find orphans: the agent's own objects for which the hub has no Work.

use std::sync::Arc;

use kube::Client;
use kube::api::{GroupVersionKind, ListParams};
use towline_kube::api::{ApiError, call, served_kinds};
use towline_proto::v1::ObjectId;

use super::managed::ManagedWatches;
use crate::ownership::MANAGED_LABEL;

/// Watches every kind that has an object with the agent's label. An agent that has lost its store
/// does not know which kinds it has placed, so it asks for each.
pub(crate) async fn search_for_orphans(
    client: &Client,
    namespaces: &[String],
    watches: &Arc<ManagedWatches>,
) -> Result<(), ApiError> {
    let groups = call(client.list_api_groups()).await?.groups.into_iter();
    let preferred = groups.filter_map(|group| Some((group.name, group.preferred_version?.version)));
    let labelled = ListParams::default().labels(&format!("{MANAGED_LABEL}=true")).limit(1);
    for (group, version) in preferred.chain([(String::new(), "v1".into())]) {
        // A group that is down, or a kind that may not be listed, must not end the search.
        let kinds = served_kinds(client, &GroupVersionKind::gvk(&group, &version, "")).await;
        let kinds = kinds.unwrap_or_default().into_iter();
        for served in kinds.filter(|served| served.listable && served.resource.kind != "Event") {
            for namespace in namespaces.iter().filter(|name| served.namespaced || name.is_empty()) {
                let list = call(served.api(client, namespace).list_metadata(&labelled)).await;
                if list.is_ok_and(|list| !list.items.is_empty()) {
                    let any = ObjectId {
                        group: group.clone(),
                        kind: served.resource.kind.clone(),
                        namespace: namespace.clone(),
                        name: String::new(),
                    };
                    watches.get(&any, &version).await?;
                }
            }
        }
    }
    Ok(())
}
