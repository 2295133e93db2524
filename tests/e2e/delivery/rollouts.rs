//! A change reaches a few clusters at a time.

use serde_json::{Value, json};

use crate::harness::*;

const CONFIG_HASH: &str = "/spec/template/metadata/annotations/towline.dev~1config-hash";

fn one_at_a_time() -> Value {
    json!({"towline": {"rollout": {"maxUnavailable": 1}}, "propagateDeps": true})
}

fn until_halted(fleet: &Fleet, ns: &str, image: &str) {
    let halted = format!(
        "ready on 0 of 3 clusters; member1: cannot pull image {image}; old replicas still running: 1; member2: it keeps the previous revision until member1 is Ready"
    );
    fleet.hub.until(&binding(ns, "app-deployment"), |binding| {
        message(binding, "Ready").starts_with(&halted)
    });
}

#[test]
fn a_broken_image_stops_at_one_cluster_across_a_restart_and_a_revert_heals_it() {
    let (fleet, ns) = (exclusive(), "halted");
    let (app, good) = (at("deployments", ns, "app"), "example.com/app:v1");
    fleet.hub.apply(&[namespace(ns), deployment(ns, "app", 1), policy(ns, one_at_a_time())]);
    fleet.until_replicas(ns, "app", json!([1, 1, 1]));
    fleet.hub.patch(&app, set_image("broken"));
    until_halted(&fleet, ns, "broken");

    fleet.stop("hub");
    fleet.start("hub");
    until_settled(&fleet, ns);
    // The quota keeps member2 short of a pod, as a slow repair would.
    let quota = fleet.members[1].forbid_pods(ns);
    fleet.members[1].patch(&app, set_image("example.com/app:drifted"));
    fleet.members[1].kubectl(&format!("-n {ns} delete pods --all --wait=false"));
    fleet.until_work("member2", "Deployment", ns, "app", reason_is("Ready", "RollingOut"));
    until_settled(&fleet, ns);
    fleet.until_copies(&app, IMAGE, json!(["broken", good, good]));
    until_halted(&fleet, ns, "broken");

    fleet.members[1].delete(&quota);
    for cluster in ALL {
        fleet.hub.delete(&ref_to("works", &fleet.work(cluster, "Deployment", ns, "app")));
    }
    fleet.until_work("member3", "Deployment", ns, "app", is_ready);
    until_halted(&fleet, ns, "broken");
    fleet.until_copies(&app, IMAGE, json!(["broken", good, good]));

    fleet.hub.patch(&app, set_image(good));
    fleet.until_copies(&app, IMAGE, json!([good, good, good]));
    fleet.until_ready(ns, "app-deployment");

    let uids = || fleet.copies(&app).map(|copy| copy["metadata"]["uid"].clone());
    let (before, again) =
        (uids(), with_container(deployment(ns, "app", 1), json!({"image": "broken"})));
    fleet.hub.try_kubectl("replace --force -f -", &again.to_string()).unwrap();
    fleet.until_copies(&app, IMAGE, json!(["broken", good, good]));
    fleet.hub.until(&binding(ns, "app-deployment"), |binding| {
        message(binding, "Ready").contains("member1: cannot pull image broken")
    });
    assert!(uids()[0] != before[0] && uids()[1..] == before[1..]);
}

#[test]
fn an_override_and_a_dependency_wait_with_their_workload() {
    let (fleet, ns) = (shared(), "together");
    let (settings, app) = (at("configmaps", ns, "app"), [reading(deployment(ns, "app", 1), "app")]);
    fleet.hub.apply(&[
        namespace(ns),
        config_map(ns, "app"),
        app[0].clone(),
        policy(ns, with(selecting(&app), one_at_a_time())),
    ]);
    fleet.until_replicas(ns, "app", json!([1, 1, 1]));
    fleet
        .hub
        .until(&binding(ns, "app-configmap"), |binding| binding["status"]["summary"]["ready"] == 3);

    let breaking = json!({"overriders": {"imageOverrider": [{"component": "Tag", "operator": "replace", "value": "broken"}]}});
    fleet.hub.apply(&[override_policy(ns, with(selecting(&app), breaking))]);
    until_halted(fleet, ns, "example.com/app:broken");
    fleet.hub.patch(&settings, colour("blue"));
    fleet.hub.until(&binding(ns, "app-configmap"), reason_is("Ready", "RolloutWaiting"));
    fleet.until_copies(&settings, "/data/colour", json!(["blue", "red", "red"]));

    fleet.hub.delete(&at("overridepolicies", ns, "all"));
    fleet.until_copies(&settings, "/data/colour", json!(["blue", "blue", "blue"]));

    let mut restarting = with(selecting(&app), one_at_a_time());
    restarting["towline"]["restartOnChange"] = true.into();
    fleet.hub.apply(&[policy(ns, restarting)]);
    let (app, mut hash) = (at("deployments", ns, "app"), Value::Null);
    for value in ["blue", "green"] {
        fleet.hub.patch(&settings, colour(value));
        let restarted = fleet.members[2]
            .until(&app, |app| app.pointer(CONFIG_HASH).is_some_and(|new| *new != hash));
        hash = restarted.pointer(CONFIG_HASH).unwrap().clone();
        fleet.until_copies(&app, CONFIG_HASH, json!([hash, hash, hash]));
        fleet.until_copies(&settings, "/data/colour", json!([value, value, value]));
        fleet.until_ready(ns, "app-configmap");
        fleet.until_ready(ns, "app-deployment");
    }
}

#[test]
fn the_example_lets_each_cluster_stay_ready_for_a_while() {
    let (fleet, ns) = (shared(), "checkout");
    fleet.hub.kubectl("apply -f deploy/examples/rollout.yaml");
    fleet.until_replicas(ns, "checkout", json!([1, 1, 1]));
    fleet.hub.patch(&at("deployments", ns, "checkout"), set_image("v2"));
    fleet.until_copies(&at("deployments", ns, "checkout"), IMAGE, json!(["v2", "v2", "v2"]));
    fleet.until_ready(ns, "checkout-deployment");
    let time = |time: &Value| {
        time.as_str().unwrap().parse::<k8s_openapi::jiff::Timestamp>().unwrap().as_second()
    };
    let [a, b, c] = ALL.map(|cluster| {
        time(&fleet.work(cluster, "Deployment", ns, "checkout")["status"]["lastHealthy"]["since"])
    });
    assert!(b - a >= 2 && c - b >= 2, "healthy since {a}, {b} and {c}");

    for refused in [json!(0), json!("0%"), json!("half")] {
        let spec = json!({"towline": {"rollout": {"maxUnavailable": refused}}});
        assert_has(
            &fleet.hub.try_apply(&[policy(ns, spec)]).unwrap_err(),
            "maxUnavailable must be at least 1",
        );
    }
}
