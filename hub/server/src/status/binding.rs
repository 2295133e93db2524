use std::sync::Arc;

use jiff::Timestamp;
use towline_api::object::ObjectKey;
use towline_plan::binding_status::{Summed, binding_status};
use towline_plan::placement::plan;
use towline_runtime::queue::Next;

use super::{hold_back, retry};
use crate::Hub;

pub(crate) async fn update(hub: Arc<Hub>, key: ObjectKey) -> Next {
    let (situation, write_error) = {
        let state = hub.state.lock();
        (
            state.binding_of(&key).and_then(|_| state.situation(&key)),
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
    let Summed { status, in_flight } =
        binding_status(&binding, &situation, &plan, write_error.as_deref(), Timestamp::now());
    if status != binding.status {
        if let Some(later) =
            hold_back(binding.status.common.phase, timers.read(&key, ())).filter(|_| in_flight)
        {
            return later;
        }
        if let Err(error) = hub.save_status(&binding, &status).await {
            return retry(binding.reference(), &error);
        }
    }
    timers.stop(&key);
    Next::Done
}
