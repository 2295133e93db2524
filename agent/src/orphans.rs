//! The agent's own objects for which the hub has no Work. They are counted, and otherwise left alone.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{GroupVersionKind, ListParams};
use towline_proto::v1::ObjectId;
use towline_runtime::api::{ApiError, call, served_kinds};
use towline_runtime::queue::Next;

use crate::holdings::Task;
use crate::marks::MANAGED_LABEL;
use crate::versions::served_versions;
use crate::watches::Watched;
use crate::{Agent, remove};

/// How long the end of a vanished Job is remembered, so that it does not run again if its Work is
/// made again.
const REMEMBER_ENDING: Duration = Duration::from_secs(24 * 3600);

pub(crate) async fn review(agent: &Arc<Agent>, id: &ObjectId, task: &Task) -> Next {
    agent.observe(id, None);
    if !agent.options.allows(id) {
        agent.holdings.settle_orphan(id, None);
        return Next::Done;
    }
    let live = match watched_in_any_version(agent, id, &task.order.version).await {
        Ok(Some(watched)) if watched.blind.is_some() => return Next::Done,
        Ok(watched) => watched.and_then(|watched| watched.live),
        Err(_) => return Next::Retry,
    };
    let own = live.filter(|live| task.memory.owns(live));
    // An earlier release may have taken it over. The watch shows it go.
    if own.as_ref().is_some_and(|live| live.made_by_kubernetes) {
        return remove::release(agent, id, task).await.map_or(Next::Retry, |()| Next::Done);
    }
    let present = own.is_some();
    let remembered =
        REMEMBER_ENDING.checked_sub(task.age).filter(|_| task.memory.stored.ending.is_some());
    agent.holdings.settle_orphan(id, (present || remembered.is_some()).then_some(present));
    remembered.filter(|_| !present).map_or(Next::Done, Next::After)
}

async fn watched_in_any_version(
    agent: &Arc<Agent>,
    id: &ObjectId,
    version: &str,
) -> Result<Option<Watched>, ApiError> {
    if let Some(watched) = agent.watched(id, version).await? {
        return Ok(Some(watched));
    }
    let others = served_versions(&agent.client, &id.group, &id.kind).await?;
    let Some(other) = others.first() else { return Ok(None) };
    agent.holdings.move_orphan(id, &other.resource.version);
    agent.watched(id, &other.resource.version).await
}

/// Without its store, the agent does not know which kinds it has placed, so it asks for each.
pub(crate) async fn search(agent: &Arc<Agent>) -> Result<(), ApiError> {
    let groups = call(agent.client.list_api_groups()).await?.groups.into_iter();
    let preferred = groups.filter_map(|group| Some((group.name, group.preferred_version?.version)));
    let labelled = ListParams::default().labels(&format!("{MANAGED_LABEL}=true")).limit(1);
    let scopes = agent.options.scopes();
    for (group, version) in preferred.chain([(String::new(), "v1".into())]) {
        // A group that is down, or a kind that may not be listed, must not end the search.
        let kinds = served_kinds(&agent.client, &GroupVersionKind::gvk(&group, &version, ""))
            .await
            .unwrap_or_default();
        let kinds =
            kinds.iter().filter(|served| served.listable && served.resource.kind != "Event");
        for (served, namespace) in
            kinds.flat_map(|served| scopes.iter().map(move |scope| (served, scope)))
        {
            if (served.namespaced || namespace.is_empty())
                && call(served.api(&agent.client, namespace).list_metadata(&labelled))
                    .await
                    .is_ok_and(|list| !list.items.is_empty())
            {
                let (kind, namespace) = (served.resource.kind.clone(), namespace.clone());
                let any = ObjectId { group: group.clone(), kind, namespace, name: String::new() };
                agent.watched(&any, &version).await?;
            }
        }
    }
    Ok(())
}
