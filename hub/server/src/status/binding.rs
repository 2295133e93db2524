use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use towline_api::binding::BindingSpec;
use towline_api::object::ObjectKey;
use towline_api::status::{Common, Phase, READY, Truth};
use towline_plan::binding_status::{Summed, binding_status};
use towline_plan::conditions::whole_seconds;
use towline_plan::placement::plan;
use towline_runtime::queue::Next;

use super::{hold_back, retry};
use crate::Hub;
use crate::templates::write_status;

/// Summing up takes a pass over every Work, so the more there are, the longer changes are gathered
/// first. A stored Ready is kept waiting much less.
fn gathering(works: usize, stored: Phase) -> Duration {
    let each = Duration::from_micros(if stored == Phase::Ready { 100 } else { 2000 });
    each * works.saturating_sub(10).min(2500).try_into().unwrap_or(0)
}

/// Whether Ready says the same under either spec: this content runs on these clusters.
fn promise_the_same(one: &BindingSpec, other: &BindingSpec) -> bool {
    one.clusters == other.clusters && one.towline.content_hash == other.towline.content_hash
}

/// Turns a Ready status into one that says why the binding's spec cannot be written.
fn withdraw_ready(status: &mut Common, stored: &Common, error: &str, now: Timestamp) {
    let unready = Truth::False.to_string();
    let was_unready = stored.condition(READY).filter(|condition| condition.status == unready);
    status.phase = Phase::Progressing;
    if let Some(ready) = status.conditions.iter_mut().find(|condition| condition.type_ == READY) {
        ready.status = unready;
        ready.reason = "AppliedFailed".into();
        ready.message = format!("the hub cannot store the current revision: {error}");
        ready.last_transition_time =
            was_unready.map_or(whole_seconds(now), |old| old.last_transition_time.clone());
    }
}

pub(crate) async fn update(hub: Arc<Hub>, key: ObjectKey) -> Next {
    let gather = {
        let state = hub.state.lock();
        let stored = state.binding_of(&key).map(|binding| binding.status.common.phase);
        stored.map_or(Duration::ZERO, |stored| gathering(state.works_of.count(&key), stored))
    };
    if let Some(later) = hub.timers.gathered_bindings.gather(&key, gather) {
        return later;
    }

    let (situation, write_error) = {
        let state = hub.state.lock();
        (
            state.binding_of(&key).and_then(|_| state.latest_situation(&key, hub.clock.read())),
            state.write_errors.get(&key).cloned(),
        )
    };
    let timers = &hub.timers.held_bindings;
    let Some((situation, binding)) =
        situation.and_then(|s| s.binding.clone().map(|binding| (s, binding)))
    else {
        timers.stop(&key);
        return Next::Done;
    };
    // Whether a deletion is an order is for placement to find out, and its writes bring us back.
    let undecided =
        situation.versions.iter().any(|template| template.deleting && template.has_finalizer());
    if undecided && !binding.spec.towline.remove && write_error.is_none() {
        return Next::Done;
    }

    let plan = plan(&situation);
    let now = Timestamp::now();
    let Summed { mut status, template_status, in_flight } =
        binding_status(&binding, &situation, &plan, write_error.as_deref(), now);
    // The status judges the planned spec, but users read it beside the stored one. When a move is
    // cancelled, for example, Ready would vouch for a cluster that never had the copy.
    let is_ahead = plan.binding.as_ref().is_some_and(|spec| !promise_the_same(spec, &binding.spec));
    if is_ahead && status.common.phase == Phase::Ready {
        // Placement queues this key again once it has written the spec, or has failed to.
        let Some(error) = &write_error else {
            return plan.wake_after.map_or(Next::Done, Next::After);
        };
        withdraw_ready(&mut status.common, &binding.status.common, error, now);
    }
    // A status written before the claim would make the claim's write conflict.
    let template_status = template_status.filter(|_| plan.marks.is_none());
    if status != binding.status || template_status.is_some() {
        if let Some(later) =
            hold_back(binding.status.common.phase, timers.read(&key, ())).filter(|_| in_flight)
        {
            return later;
        }
        let on_binding = async {
            if status == binding.status { Ok(()) } else { hub.save_status(&binding, &status).await }
        };
        let on_template = async {
            let Some((template, status)) = template_status else { return Ok(()) };
            write_status(&hub, &template, status).await
        };
        if let Err(error) = on_binding.await.and(on_template.await) {
            return retry(&key, &error);
        }
    }
    timers.stop(&key);
    plan.wake_after.map_or(Next::Done, Next::After)
}
