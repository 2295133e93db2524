//! The harness's barrier, on which other tests rest their claims that something did not happen.

use serde_json::Value;

use crate::harness::*;

const OBJECTS: usize = 100;

#[test]
fn a_bulk_change_is_complete_after_the_barrier() {
    let fleet = throwaway_with_long_timers("barrier");
    let ns = "bulk";
    let mut objects = vec![namespace(ns)];
    objects.extend((0..OBJECTS).map(|number| config_map(ns, &format!("bulk-{number}"))));
    fleet.hub.apply(&objects);

    // This one write queues every template, in the namespace's bulk lane.
    fleet.hub.apply(&[policy(ns, on(&["member1"]))]);
    until_settled(&fleet, ns);

    // Each is read once, with no waiting.
    let bindings = fleet.hub.list("resourcebindings", ns);
    let ready = bindings.iter().filter(|binding| is_ready(binding)).count();
    let is_copy = |object: &&Value| object["data"]["colour"] == "red";
    let copies = fleet.members[0].list("configmaps", ns).iter().filter(is_copy).count();
    assert_eq!((ready, copies), (OBJECTS, OBJECTS));
}
