//! Which nodes take pods, and what those offer and hold in all.

use std::collections::BTreeMap;

use serde::Deserialize;
use towline_kube::raw::Raw;
use towline_proto::MAX_RESOURCES;
use towline_proto::v1::Capacity;
use towline_quantity::{Quantities, Resources};

/// What pods ask for, by the name of their node. Those that wait for one have the empty name.
pub(super) type Requested = BTreeMap<String, Resources>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Deserialize)]
struct Taint {
    key: String,
    effect: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: Quantities,
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

/// What is kept of a node.
#[derive(PartialEq)]
pub(super) struct Offer {
    is_ready: bool,
    /// `None` if it takes no pods.
    allocatable: Option<Resources>,
}

impl Offer {
    pub(super) fn of(node: &Raw) -> Option<Self> {
        let spec: Spec = node.field("spec").unwrap_or_default();
        let status: Status = node.field("status").ok()?;
        let is_ready = status.conditions.iter().any(|c| c.r#type == "Ready" && c.status == "True");
        // By convention, a taint that is named for a device is tolerated by the pods that ask for one.
        let repels = |taint: &Taint| {
            taint.effect != "PreferNoSchedule" && !status.allocatable.contains_key(&taint.key)
        };
        let takes_pods = is_ready && !spec.unschedulable && !spec.taints.iter().any(repels);
        let allocatable = takes_pods.then(|| Resources::parse(&status.allocatable));
        Some(Self { is_ready, allocatable })
    }
}

/// A node that takes no pods adds neither what it offers, nor what its pods ask for.
pub(super) fn capacity<'a>(
    nodes: impl Iterator<Item = (&'a str, &'a Offer)>,
    on_nodes: &Requested,
    waiting: &Requested,
) -> Capacity {
    let mut capacity = Capacity::default();
    let [mut allocatable, mut allocated, mut allocating] = <[Resources; 3]>::default();
    for (name, node) in nodes {
        capacity.nodes += 1;
        capacity.ready_nodes += u32::from(node.is_ready);
        let Some(offered) = &node.allocatable else { continue };
        allocatable.add(offered);
        if let Some(requested) = on_nodes.get(name) {
            allocated.add(requested);
        }
    }
    waiting.values().for_each(|requested| allocating.add(requested));
    let bounded = |resources: Resources| resources.quantities().into_iter().take(MAX_RESOURCES);
    capacity.allocatable = bounded(allocatable).collect();
    capacity.allocated = bounded(allocated).collect();
    capacity.allocating = bounded(allocating).collect();
    capacity
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_node_that_takes_no_pods_is_left_out_with_its_pods() {
        let tainted = |key, effect| json!({"taints": [{"key": key, "effect": effect}]});
        let cpu = Resources::parse(&[("cpu".into(), "1".into())].into());
        let on_nodes =
            Requested::from(["plain", "other", "gone"].map(|name| (name.into(), cpu.clone())));
        let node = |spec: serde_json::Value, ready| {
            let status = json!({"allocatable": {"cpu": "4", "example.com/gpu": "1"}, "conditions": [{"type": "Ready", "status": ready}]});
            let node = json!({"metadata": {}, "spec": spec, "status": status}).to_string();
            Offer::of(&serde_json::from_str(&node).unwrap()).unwrap()
        };
        for (spec, ready, expected) in [
            (json!({}), "True", ["8", "2"]),
            (tainted("spot", "PreferNoSchedule"), "True", ["8", "2"]),
            (tainted("example.com/gpu", "NoSchedule"), "True", ["8", "2"]),
            (json!({}), "Unknown", ["4", "1"]),
            (json!({"unschedulable": true}), "True", ["4", "1"]),
            (tainted("node-role.kubernetes.io/control-plane", "NoSchedule"), "True", ["4", "1"]),
            (tainted("repairs", "NoExecute"), "True", ["4", "1"]),
        ] {
            let (plain, other) = (node(json!({}), "True"), node(spec.clone(), ready));
            let nodes = [("plain", &plain), ("other", &other)].into_iter();
            let found = capacity(nodes, &on_nodes, &Requested::new());
            assert_eq!([&found.allocatable["cpu"], &found.allocated["cpu"]], expected, "{spec}");
            assert_eq!(found.nodes, 2);
        }
    }
}
