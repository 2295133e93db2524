//! The settings that reach a copy at once, whichever revision it has.

use towline_api::binding::BindingSpec;

use crate::application::needs::Need;
use crate::model::{CopySpec, Role, Situation};

pub(crate) fn with_switches(
    situation: &Situation,
    mut spec: CopySpec,
    binding: &BindingSpec,
    cluster: &str,
    need: Option<&Need>,
) -> CopySpec {
    spec.suspended = binding.rules.suspension.covers(cluster)
        || need.is_some_and(|need| need.is_suspended(situation, cluster, spec.role));
    spec.preserve = binding.rules.preserves() || need.is_some_and(Need::preserves);
    spec.serves_unmanaged = need.is_some_and(|need| need.serves_unmanaged);
    spec.needs_status = situation.needs_status(spec.manifest.api_version());
    spec.exists_is_enough = situation.waives_status();
    note_served(&mut spec, binding, need);
    spec
}

/// Records the workloads that it is there for.
pub(crate) fn note_served(spec: &mut CopySpec, binding: &BindingSpec, need: Option<&Need>) {
    spec.required_by = need.iter().flat_map(|need| &need.by).cloned().collect();
    // Where its own placement keeps it, the workloads that it supports need no record.
    let is_for_workloads = spec.role == Role::Required || binding.follows_workloads();
    spec.supports =
        if is_for_workloads { need.and_then(|need| need.supports.clone()) } else { None };
}
