//! The clusters on which to look for an object.

use std::collections::BTreeSet;

use towline_api::binding::Binding;

/// Its targets, the clusters that need it, and those that it has yet to leave.
pub fn clusters_of(binding: &Binding) -> BTreeSet<String> {
    let Binding { spec, status, .. } = binding;
    let needed = spec.required_by.iter().flat_map(|user| &user.clusters);
    let targets = spec.clusters.iter().chain(needed).map(|target| &target.name);
    let evicted = spec.graceful_eviction_tasks.iter().map(|task| &task.from_cluster);
    let reported = status.aggregated_status.iter().map(|entry| &entry.cluster_name);
    targets.chain(evicted).chain(reported).cloned().collect()
}
