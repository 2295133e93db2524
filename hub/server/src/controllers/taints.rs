//! Writes the taints that the ClusterTaintPolicies call for, and then those policies' status.

use std::collections::BTreeMap;
use std::sync::Arc;

use towline_api::cluster::Cluster;
use towline_api::taint_policy::TaintPolicy;
use towline_kube::queue::Next;
use towline_plan::index::Freshness;
use towline_plan::taints::{ClusterWrite, plan_taints};

use super::timers::retry;
use crate::ha::HubClock;
use crate::storage::store::Store;
use crate::watch::{ClusterFeed, SharedIndex};

pub(crate) struct Taints {
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) feed: Arc<ClusterFeed>,
    pub(crate) clock: Arc<HubClock>,
    pub(crate) clusters: Store<Cluster>,
    pub(crate) policies: Store<TaintPolicy>,
}

impl Taints {
    pub(crate) async fn reconcile(self: Arc<Self>, (): ()) -> Next {
        let policies: Vec<_> = {
            let index = self.index.read();
            // Taking the lead, and the end of a list, queue this again.
            if !self.clusters.replica.leads() || index.freshness() != Freshness::Current {
                return Next::Done;
            }
            index.taint_policies().iter().cloned().collect()
        };
        let clock = self.clock.read();
        let plan = plan_taints(&policies, &self.feed.all(), &clock);

        let mut is_behind = false;
        let mut refused = BTreeMap::new();
        for ClusterWrite { cluster, events } in &plan.writes {
            match self.clusters.save(&cluster.metadata, &cluster.spec).await {
                Ok(stored) => {
                    for event in events {
                        self.clusters.events.publish(&stored, event.clone());
                    }
                }
                Err(error) if error.is_conflict() || error.is_not_found() => is_behind = true,
                Err(error) => {
                    tracing::warn!(cluster = cluster.name(), %error, "cannot write taints; trying again");
                    refused.insert(cluster.name().into(), towline_proto::tidy(&error.to_string()));
                }
            }
        }
        if is_behind {
            return Next::Retry;
        }
        let mut next = plan.wake_after.map_or(Next::Done, Next::After);
        for policy in &policies {
            let status = plan.status(policy, &refused, &clock);
            if let Err(error) = self.policies.save_status(policy, &status).await {
                next = retry(policy.name(), &error);
            }
        }
        if refused.is_empty() { next } else { Next::Retry }
    }
}
