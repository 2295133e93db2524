//! Writes the status of propagation policies and of override policies.

use std::sync::Arc;

use jiff::Timestamp;
use towline_api::object::NamespacedName;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::{self, Policy};
use towline_api::status::Phase;
use towline_kube::queue::Next;
use towline_plan::index::left_out::left_out;
use towline_plan::index::policy_selection::{overridden, selected, selected_kinds};
use towline_plan::pacing;
use towline_plan::status::policy::{Selected, first_seen, override_status, policy_status};

use super::timers::{Timers, retry};
use crate::storage::store::Store;
use crate::watch::SharedIndex;

pub(crate) struct PolicyStatus {
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) policies: Store<Policy>,
    pub(crate) debounced: Timers<NamespacedName>,
}

impl PolicyStatus {
    pub(crate) async fn reconcile(self: Arc<Self>, name: NamespacedName) -> Next {
        let Some(policy) = self.index.read().policies().get(&name).cloned() else {
            self.debounced.stop(&name);
            return Next::Done;
        };
        let first_seen = first_seen(&policy, Timestamp::now());
        let status = if first_seen.is_some() && first_seen != policy.status.first_seen {
            // Templates wait for this, so it is not debounced.
            policy::PolicyStatus { first_seen, ..policy.status.clone() }
        } else {
            let span = pacing::policy_debounce(&policy.status);
            if let Some(wait) = self.debounced.debounce(&name, span) {
                return Next::After(wait);
            }
            let Some(status) = self.compute(&policy) else { return Next::Done };
            status
        };
        let saved = self.policies.save_status(&policy, &status).await;
        saved.map_or_else(|error| retry(name, &error), |()| Next::Done)
    }

    /// `None` during a list, whose end queues the policy again.
    fn compute(&self, policy: &Policy) -> Option<policy::PolicyStatus> {
        let index = self.index.read();
        let kinds = selected_kinds(&index, policy)?;
        let mut found = Vec::new();
        for template in selected(&index, policy) {
            let key = template.key();
            if !template.deleting {
                let write_error = index.write_error(key).map(str::to_owned);
                let binding = index.bindings().of(key).cloned();
                // This reads each of its Works, and can only take Ready away.
                let is_ready =
                    binding.as_ref().is_some_and(|one| one.status.common.phase == Phase::Ready);
                let held_back = if is_ready { index.held_back_from(key) } else { Vec::new() };
                found.push((template.clone(), binding, write_error, held_back));
            }
        }
        let left_out = left_out(&index, policy);
        let releases =
            index.releases_of(&policy.reference()).filter(|_| policy.staged_rollout().is_some());
        let release = releases.and_then(|releases| releases.latest()).cloned();
        drop(index);

        let mut selected = Vec::new();
        for (template, binding, write_error, dependencies) in &found {
            let (binding, write_error) = (binding.as_deref(), write_error.as_deref());
            selected.push(Selected { template, binding, write_error, dependencies });
        }
        Some(policy_status(
            policy,
            &selected,
            &kinds,
            &left_out,
            release.as_deref(),
            Timestamp::now(),
        ))
    }
}

pub(crate) struct OverrideStatus {
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) overrides: Store<OverridePolicy>,
    pub(crate) debounced: Timers<NamespacedName>,
}

impl OverrideStatus {
    pub(crate) async fn reconcile(self: Arc<Self>, name: NamespacedName) -> Next {
        if let Some(wait) = self.debounced.debounce(&name, pacing::OVERRIDE_DEBOUNCE) {
            return Next::After(wait);
        }
        let (policy, status) = {
            let index = self.index.read();
            let Some(policy) = index.overrides().get(&name) else { return Next::Done };
            let Some(selected) = overridden(&index, policy) else { return Next::Retry };
            (policy.clone(), override_status(policy, &selected, Timestamp::now()))
        };
        let saved = self.overrides.save_status(&policy, &status).await;
        saved.map_or_else(|error| retry(name, &error), |()| Next::Done)
    }
}
