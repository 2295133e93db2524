use std::sync::Arc;

use jiff::Timestamp;
use towline_api::cluster::{Cluster, ClusterStatus};
use towline_api::status::Phase;
use towline_plan::cluster_status::{Contact, cluster_status, taints_due};
use towline_plan::names::execution_namespace;
use towline_runtime::queue::Next;

use super::retry;
use crate::{Hub, install};

/// Judges a cluster's heartbeats, puts back what an update dropped from its spec, and sees
/// to it that its Works have a namespace.
pub(crate) async fn update(hub: Arc<Hub>, name: String) -> Next {
    let namespace = execution_namespace(&name);
    let (cluster, contact, has_namespace) = {
        let state = hub.state.lock();
        let Some(cluster) = state.cluster(&name).cloned() else { return Next::Done };
        let contact = if hub.answers_for(Some(&cluster)) {
            Some(hub.links.contact(&name))
        } else {
            hub.links.forget(&name);
            None
        };
        (cluster, contact, state.namespace(&namespace).is_some())
    };
    if hub.leads()
        && !has_namespace
        && let Err(error) = install::create_namespace(&hub.client, &namespace).await
    {
        tracing::warn!(namespace, %error, "cannot create a namespace; trying again");
        judge(&hub, &cluster, contact).await;
        return Next::Retry;
    }
    judge(&hub, &cluster, contact).await
}

async fn judge(hub: &Arc<Hub>, cluster: &Cluster, contact: Option<Contact>) -> Next {
    let Some(mut contact) = contact else { return Next::Done };
    let grace = hub.options.heartbeat_grace;
    // Silence that the hub itself slept through, or was too busy to end, is not held against a cluster.
    if cluster.status.common.phase == Phase::Ready {
        let listening_for = hub.clock.listening_for().min(hub.links.door_open_for(cluster.name()));
        (contact.silent_for, contact.unsound_for) =
            (contact.silent_for.min(listening_for), contact.unsound_for.min(listening_for));
    }
    let status = cluster_status(cluster, &contact, grace, Timestamp::now());
    let mut spec = cluster.whole_spec().into_owned();
    if let Some(taints) = taints_due(cluster, Timestamp::now()) {
        spec.taints = taints;
    }
    // One write a pass. Its answer queues the next.
    let written = if status != cluster.status {
        hub.save_status(cluster, &status).await
    } else if spec != cluster.spec {
        hub.save::<_, ClusterStatus>(&cluster.metadata, &spec).await.map(drop)
    } else {
        Ok(())
    };
    if let Err(error) = written {
        return retry(cluster.name(), &error);
    }
    // Heartbeats wake nothing. Look again when a grace period would run out without one.
    let left = [contact.silent_for, contact.unsound_for]
        .into_iter()
        .filter_map(|spent| grace.checked_sub(spent));
    Next::After(left.min().unwrap_or(hub.options.heartbeat_interval))
}
