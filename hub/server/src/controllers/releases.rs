//! Carries out the plan for one policy's releases: their statuses, the next release, and old ones.

use std::sync::Arc;
use std::time::Duration;

use towline_api::object::NamespacedName;
use towline_api::release::{Approval, Release};
use towline_kube::api::ApiError;
use towline_kube::queue::Next;
use towline_plan::model::earliest;
use towline_plan::pacing;
use towline_plan::release::{Draft, ReleasePlan, plan};

use super::timers::{Timers, retry};
use crate::ha::HubClock;
use crate::storage::manifests::ManifestStore;
use crate::storage::store::{Store, new_metadata};
use crate::watch::SharedIndex;

pub(crate) struct Releases {
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) clock: Arc<HubClock>,
    pub(crate) releases: Store<Release>,
    pub(crate) approvals: Store<Approval>,
    pub(crate) manifests: Arc<ManifestStore>,
    pub(crate) debounced: Timers<NamespacedName>,
    /// How long each policy's draft has had its digest.
    pub(crate) unchanged: Timers<NamespacedName, String>,
}

impl Releases {
    #[tracing::instrument(name = "releases", skip_all, fields(policy = %policy))]
    pub(crate) async fn reconcile(self: Arc<Self>, policy: NamespacedName) -> Next {
        let span = pacing::release_debounce(self.index.read().fleet().len());
        if let Some(wait) = self.debounced.debounce(&policy, span) {
            return Next::After(wait);
        }
        // The end of a list queues the policy again.
        let Some(situation) = self.index.read().policy_situation(&policy, self.clock.read()) else {
            self.unchanged.stop(&policy);
            return Next::Done;
        };
        let plan = plan(&situation);
        match self.carry_out(&policy, &plan).await {
            Ok(wait) => earliest(wait, plan.wake_after).map_or(Next::Done, Next::After),
            Err(error) => retry(&policy, &error),
        }
    }

    /// Returns how much longer the draft must stay as it is.
    async fn carry_out(
        &self,
        policy: &NamespacedName,
        plan: &ReleasePlan,
    ) -> Result<Option<Duration>, ApiError> {
        for (release, status) in &plan.statuses {
            self.releases.save_status(release, status).await?;
        }
        for (approval, status) in &plan.approval_statuses {
            self.approvals.save_status(approval, status).await?;
        }
        for approval in &plan.expired_approvals {
            self.approvals.delete(approval).await?;
        }
        for release in &plan.expired {
            self.releases.delete(release).await?;
        }

        let wait = match &plan.draft {
            Some(draft) => draft
                .quiet_period
                .saturating_sub(self.unchanged.elapsed(policy, draft.digest.clone())),
            None => {
                self.unchanged.stop(policy);
                Duration::ZERO
            }
        };
        if !wait.is_zero() {
            return Ok(Some(wait));
        }
        let stored = self.store(plan).await;
        let error = stored.as_ref().err().map(|error| towline_proto::tidy(&error.to_string()));
        let obstacle = error.or_else(|| plan.obstacle.clone());
        self.index.update(|index| index.set_release_obstacle(policy, obstacle));
        stored.map(|()| None)
    }

    async fn store(&self, plan: &ReleasePlan) -> Result<(), ApiError> {
        self.manifests.store_missing(&plan.manifests).await?;
        if let Some(Draft { name, spec, .. }) = &plan.draft {
            self.releases.save(&new_metadata(name.clone()), spec).await?;
            tracing::info!(release = %name, changes = spec.changes.len(), "made a release");
        }
        Ok(())
    }
}
