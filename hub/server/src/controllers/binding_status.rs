//! Writes a binding's status, and the status of its template.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use towline_api::binding::Binding;
use towline_api::object::ObjectKey;
use towline_kube::queue::Next;
use towline_plan::model::{Situation, earliest};
use towline_plan::pacing;
use towline_plan::placement::plan;
use towline_plan::status::binding::{BindingStatusUpdate, binding_status};
use towline_plan::status::binding_write::{awaits_deletion_verdict, beside_stored_spec};

use super::templates::TemplateClient;
use super::timers::{Timers, retry};
use crate::ha::HubClock;
use crate::storage::store::Store;
use crate::watch::SharedIndex;

pub(crate) struct BindingStatus {
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) clock: Arc<HubClock>,
    pub(crate) bindings: Store<Binding>,
    pub(crate) templates: TemplateClient,
    pub(crate) debounced: Timers<ObjectKey>,
    /// Since when each status has waited for an agent's report.
    pub(crate) awaiting_report: Timers<ObjectKey>,
}

impl BindingStatus {
    pub(crate) async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Next {
        if let Some(wait) = self.debounced.debounce(&key, self.debounce_span(&key)) {
            return Next::After(wait);
        }
        let Some((binding, situation, write_error)) = self.read(&key) else {
            self.awaiting_report.stop(&key);
            return Next::Done;
        };
        let write_error = write_error.as_deref();
        if awaits_deletion_verdict(&situation, &binding, write_error) {
            return Next::Done;
        }

        let plan = plan(&situation);
        let now = Timestamp::now();
        let BindingStatusUpdate { status, mut template_status, in_flight, retry_after } =
            binding_status(&binding, &situation, &plan, write_error, now);
        let next = earliest(plan.wake_after, retry_after).map_or(Next::Done, Next::After);
        let Some(status) = beside_stored_spec(status, &binding, &plan, write_error, now) else {
            // Placement queues this key again once it has written the spec, or has failed to.
            return next;
        };
        // A template's status written before its claim would make the claim's write conflict.
        if plan.metadata.is_some() {
            template_status = None;
        }
        if status != binding.status || template_status.is_some() {
            let waited = self.awaiting_report.elapsed(&key, ());
            if in_flight
                && let Some(wait) = pacing::wait_for_report(binding.status.common.phase, waited)
            {
                return Next::After(wait);
            }
        }

        let mut written = self.bindings.save_status(&binding, &status).await;
        if let Some((template, status)) = template_status {
            written = written.and(self.templates.write_status(&template, status).await);
        }
        if let Err(error) = written {
            return retry(&key, &error);
        }
        self.awaiting_report.stop(&key);
        next
    }

    fn debounce_span(&self, key: &ObjectKey) -> Duration {
        let index = self.index.read();
        let Some(binding) = index.bindings().of(key) else { return Duration::ZERO };
        pacing::binding_debounce(index.works().count(key), binding.status.common.phase)
    }

    /// The binding, its situation, and why its plan could not be stored.
    fn read(&self, key: &ObjectKey) -> Option<(Arc<Binding>, Situation, Option<String>)> {
        let index = self.index.read();
        let binding = index.bindings().of(key)?.clone();
        let situation = index.situation(key, self.clock.read())?;
        Some((binding, situation, index.write_error(key).map(Into::into)))
    }
}
