//! Heartbeats, which also say how the member's API server is doing.

use std::sync::Arc;

use tonic::Status;
use towline_proto::v1::AgentHeartbeat;

use crate::gateway::limits::Limits;
use crate::gateway::wire;
use crate::links::LinkHandle;
use crate::queues::Queues;

pub(crate) struct Heartbeat {
    pub(crate) link: LinkHandle,
    pub(crate) limits: Arc<Limits>,
    pub(crate) queues: Arc<Queues>,
}

impl Heartbeat {
    /// Queues the Cluster only if the heartbeat says something new.
    pub(crate) fn receive(&self, heartbeat: &AgentHeartbeat) -> Result<(), Status> {
        let api_server = wire::api_server(heartbeat);
        let is_news = self.link.with(|link| {
            // The first heartbeat of a healthy agent can wait for the sync, which saves a write.
            let can_wait = api_server.is_ok() && !link.is_synced();
            link.set_api_server(api_server) && !can_wait
        });
        if is_news == Some(true) {
            self.limits.charge_survey(&self.link.cluster)?;
            self.queues.clusters.add(self.link.cluster.clone());
        }
        Ok(())
    }
}
