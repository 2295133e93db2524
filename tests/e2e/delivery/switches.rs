//! The switches that hold Towline back.

use serde_json::json;

use crate::harness::*;

#[test]
fn each_switch_in_the_example_holds() {
    let (fleet, ns) = (shared(), "ledger");
    let (copy, bound) = (at("deployments", ns, "ledger"), binding(ns, "ledger-deployment"));
    let mut theirs = deployment(ns, "ledger", 2);
    theirs["spec"]["template"]["spec"]["containers"][0]["name"] = "ledger".into();
    fleet.members[0].apply(&[namespace(ns), theirs]);
    fleet.hub.kubectl("apply -f deploy/examples/switches.yaml");
    let held = fleet.hub.until(&bound, |binding| {
        binding["status"]["summary"]["ready"] == 2
            && reason_is("Ready", "SuspendDispatching")(binding)
    });
    assert_has(message(&held, "Ready"), "member3: dispatching is suspended");
    fleet.until_copies(&copy, "/spec/replicas", json!([2, 1, null]));

    let refusal = fleet.hub.try_kubectl("-n ledger delete deployment/ledger", "").unwrap_err();
    assert_has(&refusal, "Error from server (Forbidden)");
    assert_has(&refusal, "denied request: This resource is protected");
    fleet.hub.kubectl(
        "-n ledger label deployment/ledger resourcetemplate.karmada.io/deletion-protected-",
    );
    fleet.hub.delete(&copy);
    fleet.hub.until_gone(&bound);
    fleet.until_copies(&copy, "/spec/replicas", json!([2, 1, null]));
}

#[test]
fn while_suspended_nothing_is_applied_or_repaired_but_status_and_deletion_go_on() {
    let (fleet, ns) = (shared(), "suspended");
    fleet.place_app(ns, &ALL);
    let (settings, app) = (at("configmaps", ns, "app"), at("deployments", ns, "app"));
    let suspend = |on: bool| {
        fleet.hub.patch(
            &at("propagationpolicies", ns, "all"),
            json!({"spec": {"suspension": {"dispatching": on}}}),
        )
    };
    suspend(true);
    let work = fleet.until_work("member1", "Deployment", ns, "app", |work| {
        is_ready(work) && condition(work, "Dispatching")["status"] == "False"
    });
    assert_eq!(work["spec"]["suspendDispatching"], true);

    fleet.hub.patch(&settings, colour("blue"));
    fleet.members[0].patch(&app, scale(2));
    fleet.hub.until(&binding(ns, "app-configmap"), reason_is("Ready", "SuspendDispatching"));
    fleet.hub.until(&binding(ns, "app-deployment"), |binding| {
        reason_is("Ready", "Drifted")(binding)
            && binding["status"]["aggregatedStatus"][0]["status"]["readyReplicas"] == 2
    });
    fleet.hub.delete(&app);
    fleet.until_copies(&app, "/kind", json!([null, null, null]));
    fleet.until_copies(&settings, "/data/colour", json!(["red", "red", "red"]));
    suspend(false);
    fleet.until_copies(&settings, "/data/colour", json!(["blue", "blue", "blue"]));
}
