//! Writes a binding's status, and the status of its template.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Semaphore;
use towline_api::binding::Binding;
use towline_api::object::ObjectKey;
use towline_kube::api::ApiError;
use towline_kube::queue::{Backlog, Next};
use towline_plan::model::{Situation, Template, earliest, facts};
use towline_plan::pacing;
use towline_plan::placement::plan;
use towline_plan::status::binding::{BindingStatusUpdate, binding_status};
use towline_plan::status::binding_write::{awaits_deletion_verdict, beside_stored_spec};
use towline_plan::status::template_events::of_status;

use super::scripts::ScriptRunner;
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
    pub(crate) scripts: Arc<ScriptRunner>,
    pub(crate) debounced: Timers<ObjectKey>,
    /// Since when each status has waited for an agent's report.
    pub(crate) awaiting_report: Timers<ObjectKey>,
    /// Of the queues that write Works.
    pub(crate) ahead: [Backlog; 2],
    pub(crate) wide_writes: Semaphore,
}

enum Failure {
    Api(ApiError),
    /// The hub's API server finds the status that a script has summed up invalid.
    ScriptsStatusRefused(String),
}

fn is_invalid(error: &ApiError) -> bool {
    error.code() == Some(422)
}

impl BindingStatus {
    pub(crate) async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Next {
        if let Some(wait) = self.debounced.debounce(&key, self.debounce_span(&key)) {
            return Next::After(wait.min(pacing::BUSY_CHECK));
        }
        let is_wide = self.index.read().works().count(&key) > pacing::WIDE_BINDING;
        let _turn = if is_wide { Some(self.wide_writes.acquire().await) } else { None };
        let Some((binding, mut situation, write_error)) = self.read(&key) else {
            self.awaiting_report.stop(&key);
            return Next::Done;
        };
        let write_error = write_error.as_deref();
        if awaits_deletion_verdict(&situation, &binding, write_error) {
            return Next::Done;
        }
        let mut written = self.write(&binding, &mut situation, write_error).await;
        if let Err(Failure::ScriptsStatusRefused(why)) = written {
            situation.status_refusal = Some(why);
            written = self.write(&binding, &mut situation, write_error).await;
        }
        match written {
            Ok(next) => next,
            Err(Failure::Api(error)) => retry(&key, &error),
            Err(Failure::ScriptsStatusRefused(_)) => Next::Retry,
        }
    }

    async fn write(
        &self,
        binding: &Binding,
        situation: &mut Situation,
        write_error: Option<&str>,
    ) -> Result<Next, Failure> {
        let now = Timestamp::now();
        let decided = self.scripts.decide(situation, |situation| {
            let plan = plan(situation);
            (binding_status(binding, situation, &plan, write_error, now), plan)
        });
        let (update, plan) = match decided.await {
            Ok(decided) => decided,
            Err(wait) => return Ok(Next::After(wait)),
        };
        let BindingStatusUpdate {
            status,
            mut template_status,
            is_scripted,
            in_flight,
            retry_after,
        } = update;
        let next = earliest(plan.wake_after, retry_after).map_or(Next::Done, Next::After);
        let Some(status) = beside_stored_spec(status, binding, &plan, write_error, now) else {
            // Placement queues this key again once it has written the spec, or has failed to.
            return Ok(next);
        };
        // A template's status written before its claim would make the claim's write conflict.
        if plan.metadata.is_some() {
            template_status = None;
        }
        if status != binding.status || template_status.is_some() {
            let waited = self.awaiting_report.elapsed(&situation.key, ());
            if in_flight
                && let Some(wait) = pacing::wait_for_report(binding.status.common.phase, waited)
            {
                return Ok(Next::After(wait));
            }
        }

        // A script's status goes first, since the binding must say so if it is refused.
        let mut written = Ok(());
        if let Some((template, status)) = template_status.take_if(|_| is_scripted) {
            written = match self.templates.write_status(&template, status).await {
                Err(error) if is_invalid(&error) => {
                    return Err(Failure::ScriptsStatusRefused(towline_proto::tidy(
                        &error.to_string(),
                    )));
                }
                written => written,
            };
        }
        let saved = self.bindings.save_status(binding, &status).await;
        if let (Ok(()), Some(template)) = (&saved, situation.template()) {
            self.bindings.events.publish_on_template(template, of_status(&binding.status, &status));
        }
        written = written.and(saved);
        if let Some((template, status)) = template_status {
            written = written.and(self.write_or_clear(&template, status).await);
        }
        written.map_err(Failure::Api)?;
        self.awaiting_report.stop(&situation.key);
        Ok(next)
    }

    /// If a CRD's schema refuses the new status, the old one must not go on saying that all is well.
    async fn write_or_clear(&self, template: &Template, status: Value) -> Result<(), ApiError> {
        match self.templates.write_status(template, status).await {
            Err(error) if is_invalid(&error) && facts(template.key()).is_custom => {
                tracing::warn!(template = %template.key(), %error, "its CRD refuses the summed status, so it gets none");
                self.templates.write_status(template, Value::Null).await
            }
            written => written,
        }
    }

    fn debounce_span(&self, key: &ObjectKey) -> Duration {
        let index = self.index.read();
        let Some(binding) = index.bindings().of(key) else { return Duration::ZERO };
        let count = index.works().count(key);
        let mut span = pacing::binding_debounce(count, binding.status.common.phase);
        if self.ahead.iter().any(Backlog::exists) {
            span += pacing::busy_debounce(binding, index.works().of(key).map(Arc::as_ref), count);
        }
        span
    }

    /// The binding, its situation, and why its plan could not be stored.
    fn read(&self, key: &ObjectKey) -> Option<(Arc<Binding>, Situation, Option<String>)> {
        let index = self.index.read();
        let binding = index.bindings().of(key)?.clone();
        let situation = index.situation(key, self.clock.read())?;
        Some((binding, situation, index.write_error(key).map(Into::into)))
    }
}
