//! Lazy activation. A is member1, and B is member2.

use serde_json::{Value, json};

use crate::harness::*;

fn lazy(cluster: &str, window: &str) -> Value {
    with(
        on(&[cluster]),
        json!({"activationPreference": "Lazy", "towline": {"lazyActivationWindow": window}}),
    )
}

fn app(ns: &str) -> Value {
    reading(deployment(ns, "app", 1), "app")
}

/// The policy `all`, for the Deployment alone.
fn for_app(ns: &str, spec: Value) -> Value {
    policy(ns, with(selecting(&[app(ns)]), spec))
}

fn until_on(fleet: &Fleet, ns: &str, resource: &str, cluster: Option<&str>) {
    fleet.until_copies(
        &at(resource, ns, "app"),
        "/metadata/name",
        json!(ALL.map(|name| (Some(name) == cluster).then_some("app"))),
    );
}

/// Waits until the change is shown as pending, and checks where the Deployment is meanwhile.
#[track_caller]
fn until_pending(fleet: &Fleet, ns: &str, cluster: Option<&str>) -> Value {
    let pending = fleet.hub.until(&binding(ns, "app-deployment"), |binding| {
        reason_is("Activated", "PendingActivation")(binding)
            && is_ready(binding) == cluster.is_some()
    });
    assert_eq!(pending["spec"]["clusters"][0]["name"].as_str(), cluster);
    until_on(fleet, ns, "deployments", cluster);
    pending
}

fn touch(fleet: &Fleet, ns: &str, times: u8) {
    fleet.hub.kubectl(&format!("-n {ns} annotate --overwrite deployment/app touched={times}"));
}

const A: Option<&str> = Some("member1");
const B: Option<&str> = Some("member2");

fn start(fleet: &Fleet, ns: &str, spec: Value) {
    fleet.hub.apply(&[namespace(ns), for_app(ns, spec), config_map(ns, "app"), app(ns)]);
    until_on(fleet, ns, "deployments", A);
    fleet.until_ready(ns, "app-deployment");
}

#[test]
fn a_template_made_after_its_policy_is_placed_and_outlasts_it() {
    let (fleet, ns) = (shared(), "lazy-first");
    start(fleet, ns, lazy("member1", "0s"));
    fleet.hub.delete(&at("propagationpolicies", ns, "all"));
    fleet.hub.until(&at("deployments", ns, "app"), |template| {
        !template["metadata"]["annotations"].to_string().contains("policy.karmada.io")
    });
    until_on(fleet, ns, "deployments", A);
}

#[test]
fn a_template_made_before_its_policy_waits_for_an_edit_and_so_do_its_dependencies() {
    let (fleet, ns) = (shared(), "lazy-last");
    fleet.hub.apply(&[
        namespace(ns),
        config_map(ns, "app"),
        app(ns),
        for_app(ns, lazy("member1", "0s")),
    ]);
    until_pending(fleet, ns, None);
    touch(fleet, ns, 1);
    until_on(fleet, ns, "deployments", A);
    fleet.hub.apply(&[for_app(ns, with(lazy("member1", "0s"), json!({"propagateDeps": true})))]);
    assert_has(
        message(&until_pending(fleet, ns, A), "Activated"),
        "propagateDeps changes, and it stays on its clusters",
    );
    until_on(fleet, ns, "configmaps", None);
    touch(fleet, ns, 2);
    until_on(fleet, ns, "configmaps", A);

    fleet.hub.apply(&[for_app(ns, with(lazy("member2", "0s"), json!({"propagateDeps": true})))]);
    until_pending(fleet, ns, A);
    until_on(fleet, ns, "configmaps", A);
    touch(fleet, ns, 3);
    ["deployments", "configmaps"].iter().for_each(|resource| until_on(fleet, ns, resource, B));
}

#[test]
fn the_edited_policy_says_whether_its_own_edit_waits() {
    let (fleet, ns) = (shared(), "lazy-switch");
    start(fleet, ns, on(&["member1"]));
    fleet.hub.apply(&[for_app(ns, lazy("member2", "60s"))]);
    until_pending(fleet, ns, A);
    fleet.hub.until(&at("propagationpolicies", ns, "all"), |policy| {
        is_ready(policy) && policy["status"]["pendingActivation"] == 1
    });
    touch(fleet, ns, 1);
    until_on(fleet, ns, "deployments", B);
    fleet.hub.apply(&[for_app(ns, on(&["member1"]))]);
    until_on(fleet, ns, "deployments", A);
}

#[test]
fn a_preemptor_moves_the_claim_and_unless_it_is_lazy_the_workload() {
    let (fleet, ns) = (shared(), "lazy-preempt");
    start(fleet, ns, lazy("member1", "60s"));
    let preempt = |name, priority, spec| {
        fleet.hub.apply(&[with(
            for_app(ns, with(spec, json!({"preemption": "Always", "priority": priority}))),
            json!({"metadata": {"name": name}}),
        )]);
    };
    preempt("lazy", 1, lazy("member2", "60s"));
    fleet.hub.until(&binding(ns, "app-deployment"), |binding| {
        binding["spec"]["towline"]["policy"]["name"] == "lazy"
    });
    until_pending(fleet, ns, A);
    touch(fleet, ns, 1);
    until_on(fleet, ns, "deployments", B);
    preempt("immediate", 2, on(&["member1"]));
    until_on(fleet, ns, "deployments", A);
}

#[test]
fn a_widened_selector_ships_nothing_old() {
    let (fleet, ns) = (shared(), "lazy-widened");
    let selecting_kind = |kind| {
        cluster_policy(
            ns,
            with(
                lazy("member1", "0s"),
                json!({"resourceSelectors": [{"apiVersion": "apps/v1", "kind": kind, "namespace": ns}]}),
            ),
        )
    };
    fleet.hub.apply(&[namespace(ns), selecting_kind("StatefulSet"), app(ns)]);
    fleet.hub.apply(&[selecting_kind("Deployment")]);
    until_pending(fleet, ns, None);
    // As from a variable that is not set.
    let nowhere = text(&fleet.towline(&["activate", "deploy/app", "-n", "", "--dry-run"]));
    assert_has(&nowhere, "has no binding in namespace default");
    assert_has(
        &text(&fleet.towline(&["activate", "DEPLOY", "app", "-n", ns])),
        "it moves from no cluster to member1 (1)",
    );
    until_on(fleet, ns, "deployments", A);
}

#[test]
fn one_apply_works_in_all_six_orders_and_a_restart_activates_nothing() {
    let fleet = exclusive();
    let ship = |prefix: &str| {
        [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]].map(|order| {
            let ns = format!("{prefix}-{}{}{}", order[0], order[1], order[2]);
            let objects = [
                policy(&ns, with(on(&["member1"]), json!({"activationPreference": "Lazy"}))),
                config_map(&ns, "app"),
                app(&ns),
            ];
            fleet.hub.apply(
                &[&[namespace(&ns)], &order.map(|index| objects[index].clone())[..]].concat(),
            );
            ns
        })
    };
    let until_shipped = |namespaces: &[String]| {
        namespaces.iter().for_each(|ns| {
            ["deployments", "configmaps"]
                .iter()
                .for_each(|resource| until_on(&fleet, ns, resource, A))
        });
    };
    let with_hub = ship("order");
    until_shipped(&with_hub);
    let ns = &with_hub[0];
    fleet.hub.apply(&[policy(ns, lazy("member2", "60s"))]);
    until_pending(&fleet, ns, A);

    fleet.stop("hub");
    let without_hub = ship("offline");
    fleet.start("hub");
    until_shipped(&without_hub);
    until_pending(&fleet, ns, A);
    fleet.hub.delete(&binding(ns, "app-deployment"));
    until_pending(&fleet, ns, A);
}

#[test]
fn the_example_moves_in_batches_that_stop_at_a_failure() {
    let (fleet, ns) = (shared(), "games");
    let names = ["chess", "go", "poker"];
    let moved = || names.map(|name| !fleet.work("member2", "Deployment", ns, name).is_null());
    fleet.hub.kubectl("apply -f deploy/examples/lazy.yaml");
    fleet.hub.apply(&names.map(|name| {
        with(deployment(ns, name, 1), json!({"metadata": {"labels": {"game": name}}}))
    }));
    names.iter().for_each(|name| drop(fleet.until_replicas(ns, name, json!([1, null, null]))));
    let templates = || {
        names.map(|name| {
            fleet.hub.get(&at("deployments", ns, name))["metadata"]["generation"].take()
        })
    };
    let before = templates();
    fleet.members[1].apply(&[namespace(ns), deployment(ns, "go", 0)]);
    fleet.hub.patch(&at("propagationpolicies", ns, "games"), json!({"spec": on(&["member2"])}));

    let activate = |args: &[&str]| fleet.towline(&[&["activate", "-n", ns], args].concat());
    assert_eq!(
        text(&activate(&["-l", "game=poker", "--dry-run"])),
        "Deployment games/poker: placement changes, and it moves from member1 (1) to member2 (1)\n1 would be activated.\n"
    );
    for _ in 0..2 {
        let stopped = activate(&["pp/games", "--batch-size=1"]);
        assert_has(
            &text(&stopped),
            "Deployment games/go is not Ready: ready on 0 of 1 clusters; member2: the member already has this object",
        );
        assert_eq!((stopped.status.success(), moved()), (false, [true, true, false]));
    }
    fleet.members[1].delete(&at("deployments", ns, "go"));
    fleet.until_ready(ns, "go-deployment");
    assert_has(&text(&activate(&["--policy=games", "--batch-size=1"])), "1 of 1 are Ready.");
    assert_eq!((moved(), templates()), ([true; 3], before));
    assert_eq!(text(&activate(&["pp/games"])), "Nothing is pending.\n");
    assert_has(
        &text(&activate(&["deployment/typo"])),
        "Deployment typo has no binding in namespace games",
    );
}
