//! One history for each rule that keeps an application whole.

mod add_ons;
mod deletion;
mod forms;
mod handover;
mod last_good;
mod limits;
mod moving;
mod proof;
mod release_faults;
mod releases;
mod restarts;
mod rules;
mod secrets;
mod support;
mod workload_affinity;

use serde_json::{Value, json};

use crate::simulation::hub::*;

fn placing(placement: Value) -> Value {
    json!({"placement": placement})
}

fn with_dependencies(placement: Value) -> Value {
    json!({"placement": placement, "propagateDeps": true})
}

fn job() -> Value {
    manifest("batch/v1", "Job", "run", json!({"parallelism": 1}))
}

fn delete(hub: &mut Hub, object: &Value) {
    hub.edit_template(&key(object), |template| template.deleting = true);
}
