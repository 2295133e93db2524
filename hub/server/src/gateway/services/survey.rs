//! What an agent says of its member: its APIs, its capacity and its orphans.

use std::sync::Arc;

use tonic::Status;
use towline_plan::status::cluster::Agent;
use towline_proto::v1;

use crate::gateway::wire;
use crate::links::{ApiLists, LinkHandle};
use crate::queues::Queues;

pub(crate) struct Survey {
    pub(crate) link: LinkHandle,
    pub(crate) api_lists: Arc<ApiLists>,
    pub(crate) queues: Arc<Queues>,
}

impl Survey {
    /// A survey leaves out what has not changed.
    pub(crate) fn receive(&self, survey: v1::Survey) {
        let apis = survey.apis.map(|apis| self.api_lists.share(wire::apis(apis).into()));
        let capacity = survey.capacity.map(|capacity| Arc::new(wire::capacity(capacity)));
        self.update(|agent| {
            agent.apis = apis.or(agent.apis.take());
            agent.capacity = capacity.or(agent.capacity.take());
            agent.awaits_survey = false;
        });
    }

    pub(crate) fn receive_orphans(&self, orphans: v1::Orphans) -> Result<(), Status> {
        let orphans = wire::orphans(orphans)?;
        self.update(|agent| agent.orphans = Some(orphans));
        Ok(())
    }

    fn update(&self, change: impl FnOnce(&mut Agent)) {
        self.link.with(|link| link.agent.as_mut().map(change));
        self.queues.clusters.add(self.link.cluster.clone());
    }
}
