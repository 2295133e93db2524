//! Taking a cluster's link over from whichever replica held it.

use std::time::Duration;

use kube::Api;
use kube::api::{DynamicObject, ListParams};
use tokio::time::{Instant, sleep, timeout};
use tonic::Status;
use towline_api::cluster::{Cluster, ClusterStatus, LinkHolder};
use towline_api::crd::WORK;
use towline_plan::join::{Caller, admit};
use towline_plan::names::execution_namespace;
use towline_runtime::api::{ApiError, call};
use towline_runtime::mirror::Version;

use super::{Gateway, unavailable};
use crate::Hub;

const MAX_CONFLICTS: usize = 5;
const CATCH_UP_DEADLINE: Duration = Duration::from_secs(10);
/// Well within the time for which an agent waits, so that no turn is spent on one that is giving up.
const TURN_DEADLINE: Duration = Duration::from_secs(10);
const PAGE_SIZE: u32 = 1000;

/// Records this replica and the next epoch on the Cluster, by compare-and-swap.
pub(super) async fn claim(gateway: &Gateway, caller: &Caller) -> Result<LinkHolder, Status> {
    let Gateway { hub, claims, .. } = gateway;
    if claims.available_permits() == 0 {
        hub.links.note_crowd();
    }
    let turn = timeout(TURN_DEADLINE, claims.acquire()).await;
    let _turn = turn.map_err(|_| Status::unavailable("many agents are connecting at once"))?;
    let mut caught_up = false;
    for _ in 0..MAX_CONFLICTS {
        let cluster = hub.state.lock().cluster(&caller.cluster).cloned();
        admit(caller, cluster.as_deref()).map_err(Status::permission_denied)?;
        let Some(cluster) = cluster else { continue };
        let before = cluster.status.link.clone().unwrap_or_default();
        if before.replica != hub.replica.id && !std::mem::replace(&mut caught_up, true) {
            catch_up(hub, &caller.cluster).await.map_err(unavailable)?;
        }
        let holder =
            LinkHolder { replica: hub.replica.id.clone(), epoch: before.epoch.saturating_add(1) };
        let status = ClusterStatus {
            link: Some(holder.clone()),
            membership: cluster.membership(),
            ..cluster.status.clone()
        };
        match hub.save_status(&cluster, &status).await {
            Ok(()) => return Ok(holder),
            Err(error) if error.is_conflict() => {
                drop(hub.fetch::<Cluster>(&caller.cluster).await.map_err(unavailable)?)
            }
            Err(error) => return Err(unavailable(error)),
        }
    }
    Err(Status::unavailable("the Cluster keeps changing"))
}

/// Another replica may have sent the agent what this one's watch has yet to bring. Sending from such
/// a cache would roll an object back, or bring a deleted one back.
async fn catch_up(hub: &Hub, cluster: &str) -> Result<(), ApiError> {
    let namespace = execution_namespace(cluster);
    let works =
        Api::<DynamicObject>::namespaced_with(hub.client.clone(), &namespace, &WORK.resource());
    let (mut listed, mut params) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
    let version = loop {
        let page = call(works.list_metadata(&params)).await?;
        listed.extend(page.items.iter().map(Version::of));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            break page.metadata.resource_version.unwrap_or_default();
        }
    };
    let began = Instant::now();
    while !hub.state.lock().works.has_reached(&namespace, &listed, &version) {
        if began.elapsed() > CATCH_UP_DEADLINE {
            return Err(ApiError::Unreachable("this replica's watch on Works is behind".into()));
        }
        sleep(Duration::from_millis(10).max(began.elapsed() / 4)).await;
    }
    Ok(())
}
