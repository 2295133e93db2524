//! Reading past the caches before an order that deletes.

use std::sync::Arc;

use kube::Api;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::policy::Policy;
use towline_plan::deletion::Grounds;
use towline_plan::situation::Situation;
use towline_plan::template::Template;
use towline_runtime::api::{ApiError, call, found};
use towline_runtime::raw::Raw;

use crate::store::Kept;
use crate::{Hub, templates};

/// Whether the API server has what the plan was made from. If not, a watch is about to bring the news.
pub(crate) async fn still_hold(
    hub: &Arc<Hub>,
    situation: &Situation,
    grounds: &Grounds,
) -> Result<bool, ApiError> {
    for policy in &grounds.policies {
        if !is_policy_current(hub, situation, policy).await? {
            return Ok(false);
        }
    }
    for key in &grounds.templates {
        if !is_template_current(hub, situation, key).await? {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn is_policy_current(
    hub: &Hub,
    situation: &Situation,
    name: &NamespacedName,
) -> Result<bool, ApiError> {
    let (client, resource) =
        (hub.client.clone(), Policy::kind(!name.namespace.is_empty()).resource());
    let api: Api<Raw> = match name.namespace.as_str() {
        "" => Api::all_with(client, &resource),
        namespace => Api::namespaced_with(client, namespace, &resource),
    };
    let live = found(call(api.get(&name.name)).await)?.map(|policy| policy.metadata);
    let cached = situation.policies.iter().find(|policy| policy.reference() == *name);
    let [live, cached] = [live.as_ref(), cached.map(|policy| &policy.metadata)]
        .map(|metadata| metadata.map(|metadata| (&metadata.uid, metadata.generation)));
    Ok(live == cached)
}

async fn is_template_current(
    hub: &Hub,
    situation: &Situation,
    key: &ObjectKey,
) -> Result<bool, ApiError> {
    let cached = match *key == situation.key {
        true => situation.versions.first().cloned(),
        false => hub.state.lock().versions(key).next().cloned(),
    };
    // A template that is gone has left its order on the binding.
    let Some(cached) = cached else { return Ok(true) };
    let Some(live) = templates::read(hub, &cached).await? else { return Ok(false) };
    fn gist(template: &Template) -> impl PartialEq {
        (
            &template.uid,
            &template.manifest_hash,
            template.deleting,
            template.cascade,
            template.declared,
        )
    }
    // Another's template was read from the cache only now, so the plan may be older still.
    let as_planned = if key.is_namespace() && *key != situation.key {
        (live.deleting, live.cascade) == (situation.namespace_closed, situation.namespace_cascades)
    } else {
        let mut dependents = situation.dependents.iter().filter(|other| other.work.key() == key);
        dependents.all(|other| other.content_hash.as_ref() == Some(&live.content_hash))
    };
    Ok(gist(&live) == gist(&cached) && as_planned)
}
