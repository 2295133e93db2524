//! Deletion happens by order, and in no other way.

use serde_json::{Value, json};

use crate::harness::*;

fn uids(fleet: &Fleet, object: &Ref) -> [String; 2] {
    [0, 1].map(|index| fleet.members[index].version(object).0)
}

#[test]
fn deleting_a_template_removes_its_copies_works_and_binding() {
    let (fleet, ns) = (shared(), "delete");
    fleet.place_app(ns, &BOTH);
    let (deployment, untouched) =
        (at("deployments", ns, "app"), uids(fleet, &at("configmaps", ns, "app")));
    fleet.members[1].patch(&deployment, json!({"metadata": {"finalizers": ["example.com/hold"]}}));

    fleet.hub.kubectl(&format!("-n {ns} delete deployment/app --timeout=60s"));
    fleet.members[0].until_gone(&deployment);
    let names_finalizer = |binding: &Value| {
        message(binding, "Ready")
            .contains("member2: the deletion waits for the finalizer example.com/hold")
    };
    assert_eq!(
        fleet.hub.until(&binding(ns, "app-deployment"), names_finalizer)["status"]["phase"],
        "Terminating"
    );

    fleet.members[1].patch(&deployment, json!({"metadata": {"finalizers": null}}));
    fleet.hub.until_gone(&binding(ns, "app-deployment"));
    assert!(BOTH.iter().all(|member| fleet.work(member, "Deployment", ns, "app").is_null()));
    assert_eq!(uids(fleet, &at("configmaps", ns, "app")), untouched);
}

#[test]
fn deleting_a_work_binding_or_policy_deletes_nothing() {
    let (fleet, ns) = (shared(), "absence");
    fleet.place_app(ns, &BOTH);
    let (copy, bound) = (at("configmaps", ns, "app"), binding(ns, "app-configmap"));
    let versions = || [0, 1].map(|index| fleet.members[index].version(&copy));
    let before = versions();

    let work = fleet.work("member1", "ConfigMap", ns, "app");
    fleet.hub.delete(&ref_to("works", &work));
    fleet.until_work("member1", "ConfigMap", ns, "app", |again| {
        again["metadata"]["uid"] != work["metadata"]["uid"] && is_ready(again)
    });
    fleet.hub.delete(&bound);
    fleet.until_ready(ns, "app-configmap");

    fleet.hub.apply(&[policy(ns, on(&["typo"]))]);
    assert_has(
        message(&fleet.hub.until(&bound, reason_is("Scheduled", "NoClusterFit")), "Ready"),
        "the last placement is kept",
    );
    fleet.hub.delete(&at("propagationpolicies", ns, "all"));
    fleet.hub.until(&bound, reason_is("Scheduled", "NoMatchingPolicy"));
    fleet.hub.patch(&copy, json!({"data": {"colour": "unsent"}}));
    until_settled(fleet, ns);
    assert_eq!(versions(), before);

    fleet.hub.delete(&copy);
    fleet.members.iter().for_each(|member| member.until_gone(&copy));
}

#[test]
fn a_policy_that_moves_a_workload_makes_before_it_breaks() {
    let (fleet, ns) = (shared(), "move");
    fleet.place_app(ns, &["member1"]);
    let (copy, [old, new, _]) = (at("deployments", ns, "app"), &fleet.members);
    let before = old.version(&copy).0;
    let quota = new.forbid_pods(ns);

    fleet.hub.apply(&[policy(ns, on(&["member2"]))]);
    let stuck = fleet
        .hub
        .until(&binding(ns, "app-deployment"), reason_is("Degraded", "ProgressDeadlineExceeded"));
    assert_eq!(
        stuck["status"]["aggregatedStatus"][0]["appliedMessage"],
        "the copy stays until its replacement is Ready on member2"
    );
    assert_eq!(old.version(&copy).0, before, "a deadline raises an alarm, and deletes nothing");
    assert!(old.get(&at("configmaps", ns, "app")).is_object(), "it stays with its workload");

    new.delete(&quota);
    old.until_gone(&copy);
    old.until_gone(&at("configmaps", ns, "app"));
    assert_eq!(new.get(&copy)["status"]["availableReplicas"], 1);

    // The Namespace is let go, not deleted, and is taken back without conflict.
    let managed =
        |namespace: &Value| namespace["metadata"]["labels"]["towline.dev/managed"] == "true";
    let released = old.until(&at("namespaces", "", ns), |namespace| !managed(namespace));
    assert_eq!(released["status"]["phase"], "Active");
    fleet.hub.apply(&[policy(ns, on(&BOTH))]);
    old.until(&at("namespaces", "", ns), managed);
}

#[test]
fn deleting_a_hub_namespace_removes_its_contents_and_only_with_cascade_itself() {
    let fleet = shared();
    for (ns, cascade) in [("plain", "false"), ("cascading", "true")] {
        fleet.place_app(ns, &["member1"]);
        fleet.hub.kubectl(&format!("annotate namespace {ns} towline.dev/cascade={cascade}"));
        fleet.hub.delete(&at("namespaces", "", ns));
    }
    for ns in ["plain", "cascading"] {
        fleet.hub.until_gone(&at("namespaces", "", ns));
        fleet.members[0].until_gone(&at("deployments", ns, "app"));
        fleet.until_work("member1", "Namespace", "", ns, Value::is_null);
    }
    assert_eq!(fleet.members[0].get(&at("namespaces", "", "plain"))["status"]["phase"], "Active");
    assert!(fleet.members[0].get(&at("namespaces", "", "cascading")).is_null());
}

#[test]
fn deleting_a_crd_on_the_hub_is_no_order_for_its_instances() {
    let (fleet, ns) = (shared(), "swept");
    let crd = definition("swept.example.com", "Gear");
    let gears = ["deleted", "swept"]
        .map(|name| object("swept.example.com/v1", "Gear", ns, name, json!({})));
    fleet.hub.apply(&[
        namespace(ns),
        crd.clone(),
        cluster_policy("gears", selecting(&[crd])),
        policy(ns, selecting(&gears)),
    ]);
    eventually(|| fleet.hub.try_apply(&gears));
    let gear = |name| at("gears.swept.example.com", ns, name);
    for name in ["deleted", "swept"] {
        fleet.until_copies(&gear(name), "/metadata/name", json!([name, name, name]));
    }
    let before = uids(fleet, &gear("swept"));

    fleet.hub.delete(&gear("deleted"));
    fleet.members[0].until_gone(&gear("deleted"));
    fleet.hub.kubectl("delete crd gears.swept.example.com --timeout=60s");
    fleet.hub.until(&binding(ns, "swept-gear"), reason_is("Ready", "TemplateMissing"));
    fleet.hub.until_gone(&binding("", "gears.swept.example.com-customresourcedefinition"));
    assert_eq!(uids(fleet, &gear("swept")), before);
}

#[test]
fn a_preserved_copy_is_left_unmanaged() {
    let (fleet, ns) = (shared(), "preserve");
    fleet.hub.apply(&[
        namespace(ns),
        config_map(ns, "app"),
        policy(ns, json!({"preserveResourcesOnDeletion": true})),
    ]);
    fleet.until_ready(ns, "app-configmap");
    let copy = at("configmaps", ns, "app");
    fleet.hub.delete(&copy);
    fleet.hub.until_gone(&binding(ns, "app-configmap"));
    let left = fleet.members[0].get(&copy);
    assert_eq!(
        (&left["data"]["colour"], &left["metadata"]["labels"]),
        (&json!("red"), &Value::Null)
    );
}
