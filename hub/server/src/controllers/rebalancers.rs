//! Carries out each WorkloadRebalancer's next step. The answer to each write queues the one after.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use towline_api::binding::Binding;
use towline_api::object::NamespacedName;
use towline_api::rebalancer::Rebalancer;
use towline_kube::api::ApiError;
use towline_kube::queue::Next;
use towline_plan::index::Freshness;
use towline_plan::rebalancer::{Step, next_step};

use super::timers::retry;
use crate::ha::HubClock;
use crate::storage::store::Store;
use crate::watch::SharedIndex;

/// How many bindings of one rebalancer are written at once.
const CONCURRENCY: usize = 8;
/// While answers arrive, a large status is written at most this often.
const PAUSE_PER_WORKLOAD: Duration = Duration::from_millis(1);

pub(crate) struct Rebalancers {
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) clock: Arc<HubClock>,
    pub(crate) rebalancers: Store<Rebalancer>,
    pub(crate) bindings: Store<Binding>,
}

impl Rebalancers {
    pub(crate) async fn reconcile(self: Arc<Self>, name: NamespacedName) -> Next {
        let clock = self.clock.read();
        let (rebalancer, step) = {
            let index = self.index.read();
            // The end of a list queues every rebalancer again.
            let is_current = index.freshness() == Freshness::Current;
            let Some(rebalancer) = index.rebalancers().get(&name).filter(|_| is_current) else {
                return Next::Done;
            };
            (rebalancer.clone(), next_step(rebalancer, &index, &clock))
        };
        let written = match step {
            Step::Wait(left) => return left.map_or(Next::Done, Next::After),
            Step::SaveStatus(status) => {
                let saved = self.rebalancers.save_status(&rebalancer, &status).await;
                let size = u32::try_from(status.observed_workloads.len()).unwrap_or_default();
                tokio::time::sleep(PAUSE_PER_WORKLOAD * size).await;
                saved
            }
            Step::SaveRecord(metadata) => {
                self.rebalancers.save(&metadata, &rebalancer.spec).await.map(drop)
            }
            Step::Request(bindings) => self.request(bindings).await,
            Step::Delete => self.rebalancers.delete(&rebalancer).await,
        };
        written.map_or_else(|error| retry(name, &error), |()| Next::Done)
    }

    /// One binding's failure stops no other.
    async fn request(&self, bindings: Vec<Binding>) -> Result<(), ApiError> {
        let save = |binding: Binding| async move {
            self.bindings.save(&binding.metadata, &binding.spec).await.map(drop)
        };
        let writes = futures::stream::iter(bindings).map(save).buffer_unordered(CONCURRENCY);
        writes.collect::<Vec<_>>().await.into_iter().collect()
    }
}
