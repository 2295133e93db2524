//! Short runs of the fault soak and the load generator, and what they have found. `tests/measure`
//! makes the long runs.

use serde_json::{Value, json};
use towline_bench::{Site, fleet, soak};

use crate::harness::*;

#[test]
fn the_promises_hold_under_every_kind_of_fault() {
    let (_turn, site) = (lock_spare_cores(), Site { towline: TOWLINE.into(), dir: folder("soak") });
    let report = block_on(soak::run(&site, &soak::Options { faults: 20, seed: 1 })).unwrap();
    assert!(report.is_met(), "{report}");
}

#[test]
fn a_restart_under_many_agents_rewrites_and_resends_nothing() {
    let (_turn, site) =
        (lock_own_sandbox(), Site { towline: TOWLINE.into(), dir: folder("crowd") });
    let report = block_on(fleet::in_small(&site)).unwrap();
    assert!(report.is_met(), "{report}");
}

/// Makes the hub's API server refuse changes to this namespace's bindings, but not to their status.
fn freeze_bindings(fleet: &Fleet, ns: &str) -> Value {
    let admission = |kind, spec| {
        hub_only(object("admissionregistration.k8s.io/v1", kind, "", ns, json!({"spec": spec})))
    };
    let rule = json!({"apiGroups": ["work.karmada.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["resourcebindings"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": ns}});
    let refusal = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "false", "message": "frozen"}],
    });
    let enforcement = admission(
        "ValidatingAdmissionPolicyBinding",
        json!({"policyName": ns, "validationActions": ["Deny"]}),
    );
    fleet.hub.apply(&[admission("ValidatingAdmissionPolicy", refusal), enforcement.clone()]);
    let probe = format!("-n {ns} annotate resourcebindings --all probe=1 --dry-run=server");
    eventually(|| match fleet.hub.try_kubectl(&probe, "") {
        Err(error) if error.contains("frozen") => Ok(()),
        other => Err(format!("{other:?}")),
    });
    enforcement
}

#[test]
fn a_cancelled_move_is_not_ready_while_its_binding_names_the_cluster_that_it_never_reached() {
    let (fleet, ns) = (shared(), "unstored");
    let app = binding(ns, "app-deployment");
    let target = |binding: &Value| binding["spec"]["clusters"][0]["name"].clone();
    fleet.members[1].forbid_pods(ns);
    fleet.place_app(ns, &["member1"]);
    fleet.hub.apply(&[policy(ns, on(&["member2"]))]);
    fleet.hub.until(&app, |app| {
        target(app) == "member2" && condition(app, "Ready")["status"] == "False"
    });

    let (enforcement, history) = (freeze_bindings(fleet, ns), fleet.hub.history(&app));
    fleet.hub.apply(&[policy(ns, on(&["member1"]))]);
    let judged =
        fleet.hub.until(&app, |app| is_ready(app) || message(app, "Ready").contains("frozen"));
    assert!(!is_ready(&judged), "Ready on {}", target(&judged));

    fleet.hub.try_kubectl("delete -f -", &enforcement.to_string()).unwrap();
    assert_eq!(history.until(is_ready).last().map(target), Some(json!("member1")));
}
