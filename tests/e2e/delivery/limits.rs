//! A PlacementLimit that comes after the copies.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_new_limit_deletes_nothing_and_keeps_changes_from_the_copies_outside_it() {
    let (fleet, ns) = (shared(), "limited");
    fleet.place_app(ns, &["member1", "member2"]);
    let before = fleet.uids(ns);
    let (limit, settings) = (at("placementlimits", "", ns), at("configmaps", ns, "app"));
    let with_spec =
        |spec| [object("towline.dev/v1alpha1", "PlacementLimit", "", ns, json!({"spec": spec}))];
    let refusal = |spec| fleet.hub.try_apply(&with_spec(spec)).unwrap_err();
    assert_has(&refusal(json!({})), "needs namespaces or a namespaceSelector");
    let none = json!({"namespaces": [ns], "clusters": {"clusterNames": []}});
    assert_has(&refusal(none), "would allow every cluster");

    let selector = json!({"matchLabels": {"limited-by": ns}});
    let clusters = json!({"exclude": ["member2"]});
    fleet.hub.apply(&with_spec(json!({"namespaceSelector": selector, "clusters": clusters})));
    fleet.hub.until(&limit, reason_is("Matched", "NoNamespaceSelected"));
    fleet.hub.kubectl(&format!("label namespace {ns} limited-by={ns}"));
    let reported = fleet.hub.until(&limit, |limit| limit["status"]["outside"] == 2);
    assert_has(message(&reported, "WithinLimits"), "limited/app");

    fleet.hub.patch(&settings, colour("blue"));
    let held = fleet.hub.until(&binding(ns, "app-configmap"), reason_is("Ready", "OutsideLimit"));
    let why = "the PlacementLimit limited does not allow the cluster";
    assert_has(message(&held, "Ready"), &format!("member2: it is sent no change, because {why}"));
    fleet.hub.until_event(ns, "app", why);
    assert_has(&fleet.run("explain -n limited configmap/app"), why);
    assert_has(&fleet.run("explain -n limited pp/all"), why);
    until_settled(fleet, ns);
    fleet.until_copies(&settings, "/data/colour", json!(["blue", "red", null]));
    assert_eq!(fleet.uids(ns), before);

    fleet.hub.delete(&limit);
    fleet.until_copies(&settings, "/data/colour", json!(["blue", "blue", null]));
    fleet.hub.until(&binding(ns, "app-configmap"), reason_is("WithinLimits", "WithinLimits"));
}
