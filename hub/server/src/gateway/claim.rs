//! Taking a cluster's link over from whichever replica held it.

use std::sync::Arc;
use std::time::Duration;

use kube::Api;
use kube::api::ListParams;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tonic::Status;
use towline_api::cluster::{Cluster, ClusterStatus, LinkHolder};
use towline_api::crd::WORK;
use towline_kube::api::ApiError;
use towline_kube::raw::Raw;
use towline_plan::join::{Caller, admit};
use towline_plan::model::execution_namespace;

use super::wire::unavailable;
use crate::links::{Assignment, Links};
use crate::storage::store::Store;
use crate::watch::{WorkFeed, list_versions};

/// When a whole fleet reconnects, its writes must leave the API server room for the rest.
const MAX_RUNNING: usize = 16;
const MAX_CONFLICTS: usize = 5;
const CATCH_UP_DEADLINE: Duration = Duration::from_secs(10);
/// Well within the time for which an agent waits, so that no turn is spent on one that is giving up.
const TURN_DEADLINE: Duration = Duration::from_secs(10);

pub(crate) struct Claims {
    clusters: Store<Cluster>,
    works: Arc<WorkFeed>,
    links: Arc<Links>,
    running: Semaphore,
}

impl Claims {
    pub(crate) fn new(clusters: Store<Cluster>, works: Arc<WorkFeed>, links: Arc<Links>) -> Self {
        Self { clusters, works, links, running: Semaphore::new(MAX_RUNNING) }
    }

    /// Records this replica and the next epoch on the Cluster, by compare-and-swap.
    pub(crate) async fn claim(
        &self,
        caller: &Caller,
        assignment: &watch::Receiver<Assignment>,
    ) -> Result<LinkHolder, Status> {
        let _turn = self.turn(&caller.cluster).await?;
        let unavailable = |error| self.turn_away(&caller.cluster, error);
        let replica = &self.clusters.replica.id;
        for _ in 0..MAX_CONFLICTS {
            let cluster = assignment.borrow().cluster.clone();
            admit(caller, cluster.as_deref()).map_err(Status::permission_denied)?;
            let Some(cluster) = cluster else { continue };
            let before = cluster.status.link.clone().unwrap_or_default();
            let holder =
                LinkHolder { replica: replica.clone(), epoch: before.epoch.saturating_add(1) };
            let status = ClusterStatus {
                link: Some(holder.clone()),
                membership: cluster.membership(),
                ..cluster.status.clone()
            };
            match self.clusters.save_status(&cluster, &status).await {
                Ok(()) => return Ok(holder),
                Err(error) if error.is_conflict() => {
                    self.clusters.fetch(&caller.cluster).await.map_err(unavailable)?;
                }
                Err(error) => return Err(unavailable(error)),
            }
        }
        Err(Status::unavailable("the Cluster keeps changing"))
    }

    async fn turn(&self, cluster: &str) -> Result<SemaphorePermit<'_>, Status> {
        if self.running.available_permits() == 0 {
            self.links.note_queueing();
        }
        let permit = timeout(TURN_DEADLINE, self.running.acquire()).await;
        permit.ok().and_then(Result::ok).ok_or_else(|| {
            self.links.note_turned_away(cluster);
            Status::unavailable("many agents are connecting at once")
        })
    }

    fn turn_away(&self, cluster: &str, error: ApiError) -> Status {
        if error.is_throttled() {
            self.links.note_turned_away(cluster);
        }
        unavailable(error)
    }

    /// Waits until this replica's cache has all that another replica may have sent the agent.
    pub(crate) async fn catch_up(
        &self,
        cluster: &str,
        mut assignment: watch::Receiver<Assignment>,
    ) -> Result<(), Status> {
        let _turn = self.turn(cluster).await?;
        let (client, namespace) = (self.clusters.client.clone(), execution_namespace(cluster));
        let works = Api::<Raw>::namespaced_with(client, &namespace, &WORK.resource());
        let listed = list_versions(&works, ListParams::default()).await;
        let (listed, version) = listed.map_err(|error| self.turn_away(cluster, error))?;
        let deadline = Instant::now() + CATCH_UP_DEADLINE;
        let mut may_change = true;
        while !self.works.has_reached(cluster, &listed, version) {
            if !may_change || Instant::now() > deadline {
                let why = "this replica's watch on Works is behind";
                return Err(unavailable(ApiError::Unreachable(why.into())));
            }
            may_change = matches!(timeout_at(deadline, assignment.changed()).await, Ok(Ok(())));
        }
        Ok(())
    }
}
