//! Writes a Cluster's status from its heartbeats, puts back what an update dropped from its spec, and
//! creates the namespace for its Works.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use towline_api::cluster::Cluster;
use towline_kube::api::ApiError;
use towline_kube::queue::Next;
use towline_plan::model::execution_namespace;
use towline_plan::status::cluster::{Contact, cluster_status, taints_due};
use towline_plan::status::liveness::{discount_silence, grace_left};

use super::timers::retry;
use crate::ha::{HubClock, Replica};
use crate::links::Links;
use crate::storage::install::create_namespace;
use crate::storage::store::Store;
use crate::watch::{ClusterFeed, SharedIndex};

pub(crate) struct ClusterStatus {
    pub(crate) client: Client,
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) feed: Arc<ClusterFeed>,
    pub(crate) links: Arc<Links>,
    pub(crate) replica: Arc<Replica>,
    pub(crate) clock: Arc<HubClock>,
    pub(crate) clusters: Store<Cluster>,
    pub(crate) heartbeat_interval: Duration,
    pub(crate) heartbeat_grace: Duration,
}

impl ClusterStatus {
    pub(crate) async fn reconcile(self: Arc<Self>, name: String) -> Next {
        self.feed.update_index();
        // This is one step with the record, or it could forget the link of a session that has just
        // claimed the cluster.
        let read = self.feed.with(&name, |cluster| {
            let cluster = cluster?.clone();
            if self.replica.is_responsible_for(Some(&cluster)) {
                return Some((cluster, Some(self.links.contact(&name))));
            }
            self.links.forget(&name);
            Some((cluster, None))
        });
        let Some((cluster, contact)) = read else { return Next::Done };

        let created = self.ensure_namespace(&name).await;
        let next = match contact {
            Some(contact) => self.judge(&cluster, contact).await,
            None => Next::Done,
        };
        if created.is_ok() { next } else { Next::Retry }
    }

    async fn ensure_namespace(&self, cluster: &str) -> Result<(), ApiError> {
        let namespace = execution_namespace(cluster);
        if !self.replica.leads() || self.index.read().templates().namespace(&namespace).is_some() {
            return Ok(());
        }
        create_namespace(&self.client, &namespace).await.inspect_err(|error| {
            tracing::warn!(namespace, %error, "cannot create a namespace; trying again");
        })
    }

    async fn judge(&self, cluster: &Cluster, contact: Contact) -> Next {
        let listening_for =
            self.clock.listening_for().min(self.links.time_to_connect(cluster.name()));
        let contact = discount_silence(cluster, contact, listening_for);
        if let Err(error) = self.write(cluster, &contact).await {
            return retry(cluster.name(), &error);
        }
        // Heartbeats queue nothing, so look again when a grace period would run out without one.
        Next::After(grace_left(&contact, self.heartbeat_grace).unwrap_or(self.heartbeat_interval))
    }

    /// Makes at most one write. Its answer queues the Cluster for the next.
    async fn write(&self, cluster: &Cluster, contact: &Contact) -> Result<(), ApiError> {
        let status = cluster_status(cluster, contact, self.heartbeat_grace, Timestamp::now());
        if status != cluster.status {
            return self.clusters.save_status(cluster, &status).await;
        }
        let mut spec = cluster.whole_spec().into_owned();
        if let Some(taints) = taints_due(cluster, Timestamp::now()) {
            spec.taints = taints;
        }
        if spec != cluster.spec {
            self.clusters.save(&cluster.metadata, &spec).await?;
        }
        Ok(())
    }
}
