//! Copies leave a failed cluster only when another has taken over.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use crate::harness::*;

const SUPPRESSED: &str = "EvictionSuppressed";

fn app(ns: &str) -> Ref {
    at("deployments", ns, "app")
}

fn bound(ns: &str) -> Ref {
    binding(ns, "app-deployment")
}

fn place(fleet: &Fleet, ns: &str, replicas: i32, spec: Value) {
    fleet.hub.apply(&[namespace(ns), deployment(ns, "app", replicas), policy(ns, spec)]);
}

fn is_ordered_removed(work: &Value) -> bool {
    work["spec"]["towline"]["remove"] == true
}

#[track_caller]
fn until_left(fleet: &Fleet, cluster: &str, ns: &str) {
    fleet.until_work(cluster, "Deployment", ns, "app", is_ordered_removed);
}

fn is_moving(binding: &Value) -> bool {
    binding["spec"]["gracefulEvictionTasks"].is_array()
}

/// Their short tolerations would otherwise act in the outages of later tests.
fn forget(fleet: &Fleet, namespaces: &[&str]) {
    namespaces.iter().for_each(|ns| fleet.hub.delete(&at("namespaces", "", ns)));
    for ns in namespaces {
        fleet.until_copies(&app(ns), "/kind", json!([null, null, null]));
        fleet.hub.until_gone(&at("namespaces", "", ns));
    }
}

/// What a user with rights in one namespace sees, once its copy is to leave the silent member1.
fn a_teams_console_does_not_guess(fleet: &Fleet, browser: &Browser, ns: &str) {
    let resources = ["resourcebindings", "deployments", "propagationpolicies"];
    let console = Console::start(&fleet.hub.as_reader_of(ns, &resources), &["-n", ns]);
    browser.open(&console.page(""));
    browser.until_text(".tiles", "Clusters Ready\nUnknown");
    browser.until_text("footer", "whether it is running is unknown");
    browser.click("[title='member1: Unknown']");
    browser.until_text("h1", "Unknown");
    browser.click("[aria-label=Workloads] td a");
    browser
        .until_text("[aria-label=Clusters]", "member1\tRejected\tthe binding no longer names it");
}

fn no_sum_contradicts_a_share(fleet: &Fleet, browser: &Browser, ns: &str) {
    let console = Console::start(&fleet.hub.kubeconfig, &["-n", ns]);
    browser.open(&console.page(&format!("workload/apps/Deployment/{ns}/app")));
    browser.until_text(".shares", "member2\n3\na new division would give it 2");
    browser.until_text("[aria-label=Clusters]", "the earlier division gave it no share");
}

#[test]
fn a_share_moves_to_clusters_that_can_take_it_and_the_old_copy_goes_last() {
    let fleet = exclusive();
    let all @ [divided_ns, spread, ordered, example, grouped] =
        ["fo-divided", "fo-spread", "fo-ordered", "failover", "fo-grouped"];
    let one_of = |clusters| {
        let limit = json!([{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]);
        tolerating(1, with(on(clusters), json!({"placement": {"spreadConstraints": limit}})))
    };
    place(&fleet, divided_ns, 6, tolerating(1, divided()));
    place(&fleet, spread, 1, one_of(&["member1"]));
    place(&fleet, ordered, 1, tolerating(1, in_order(&BOTH)));
    let together = json!({"workloadAffinity": {"affinity": {"groupByLabelKey": "pair"}}});
    let paired =
        |name| with(deployment(grouped, name, 1), json!({"metadata": {"labels": {"pair": "one"}}}));
    let pairing =
        policy(grouped, with(tolerating(1, in_order(&BOTH)), json!({"placement": together})));
    fleet.hub.apply(&[namespace(grouped), paired("app"), paired("cache"), pairing]);
    fleet.hub.kubectl("apply -f deploy/examples/failover.yaml");
    fleet.until_replicas(divided_ns, "app", json!([2, 2, 2]));
    all.iter().for_each(|ns| drop(fleet.until_ready(ns, "app-deployment")));
    fleet.hub.apply(&[policy(spread, one_of(&["member1", "member3"]))]);
    let (before, quota) = (fleet.uids(divided_ns), fleet.members[1].forbid_pods(example));
    let needed = at("configmaps", example, "app");

    let dark = fleet.pause(&["member1-agent"]);
    let taint = json!([{"key": "cluster.karmada.io/unreachable", "effect": "NoSchedule"}]);
    fleet.hub.until(&at("clusters", "", "member1"), |cluster| cluster["spec"]["taints"] == taint);
    for (ns, shares) in [
        (divided_ns, json!([2, 3, 3])),
        (spread, json!([1, null, 1])),
        (ordered, json!([1, 1, null])),
        (grouped, json!([1, 1, null])),
    ] {
        fleet.until_replicas(ns, "app", shares);
        until_left(&fleet, "member1", ns);
    }
    fleet.hub.until_event(divided_ns, "app", "it is being moved off member1");
    fleet.until_replicas(grouped, "cache", json!([1, 1, null]));
    fleet.hub.until_event(
        divided_ns,
        "app-deployment",
        "member1 is not Ready; the targets are now member2, member3",
    );
    // This one's replacement cannot start, so neither the old copy nor what it needs is given up.
    let moving = fleet.hub.until(&bound(example), |binding| {
        is_moving(binding) && reason_is("Ready", "Unhealthy")(binding)
    });
    assert_eq!(moving["spec"]["gracefulEvictionTasks"][0]["fromCluster"], "member1");
    fleet.members[1].until_present(&needed);
    assert!(
        !["Deployment", "ConfigMap"]
            .iter()
            .any(|kind| is_ordered_removed(&fleet.work("member1", kind, example, "app")))
    );
    fleet.members[1].delete(&quota);
    until_left(&fleet, "member1", example);
    let browser = Browser::start();
    a_teams_console_does_not_guess(&fleet, &browser, divided_ns);

    drop(dark);
    fleet.until_replicas(divided_ns, "app", json!([null, 3, 3]));
    fleet.hub.until(&bound(divided_ns), |binding| !is_moving(binding));
    let now = fleet.uids(divided_ns);
    assert!(
        [1, 2].iter().all(|&member| before[member].iter().all(|uid| now[member].contains(uid)))
    );
    fleet.hub.until_event(example, "app-deployment", "member1 has recovered");
    fleet.until_replicas(example, "app", json!([2, null, null]));
    fleet.until_copies(&needed, "/data/colour", json!(["red", null, null]));
    fleet.hub.until(&at("clusters", "", "member1"), |cluster| cluster["spec"]["taints"].is_null());
    no_sum_contradicts_a_share(&fleet, &browser, divided_ns);
    drop(browser);

    // Without failback it stays on the backup, until that fails in turn.
    fleet.until_replicas(ordered, "app", json!([null, 1, null]));
    let dark = fleet.pause(&["member2-agent"]);
    until_left(&fleet, "member2", ordered);
    drop(dark);
    fleet.until_replicas(ordered, "app", json!([1, null, null]));
    forget(&fleet, &all);
}

#[test]
fn without_a_ready_alternative_nothing_is_deleted_and_the_binding_says_why() {
    let fleet = exclusive();
    let all @ [pinned, claimed, never, cancelled, direct, patient] =
        ["fo-pinned", "fo-claimed", "fo-never", "fo-cancelled", "fo-direct", "fo-patient"];
    let backed_up = |more| with(tolerating(1, in_order(&BOTH)), more);
    let directly = json!({"failover": {"cluster": {"purgeMode": "Directly"}}});
    fleet.hub.apply(&[namespace(pinned), config_map(pinned, "app")]);
    place(&fleet, pinned, 1, with(tolerating(1, on(&BOTH)), directly.clone()));
    place(&fleet, never, 1, backed_up(json!({"towline": {"failover": {"mode": "Never"}}})));
    place(&fleet, cancelled, 1, backed_up(json!({})));
    place(&fleet, direct, 1, backed_up(directly));
    place(&fleet, patient, 2, with(on(&BOTH), divided()));
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let stateful = with(
        deployment(claimed, "app", 1),
        json!({"spec": {"template": {"spec": {"volumes": [volume]}}}}),
    );
    fleet.hub.apply(&[namespace(claimed), stateful, policy(claimed, backed_up(json!({})))]);
    all.iter().for_each(|ns| drop(fleet.until_ready(ns, "app-deployment")));
    fleet.until_ready(pinned, "app-configmap");
    for ns in [cancelled, direct] {
        fleet.members[1].forbid_pods(ns);
    }
    let uids = || [pinned, claimed, never, cancelled].map(|ns| fleet.uids(ns));
    let (before, share) = (uids(), fleet.members[0].version(&app(patient)).0);

    fleet.stop("member1-agent");
    for (object, reason) in [
        (binding(pinned, "app-configmap"), "NoAlternativeCluster"),
        (bound(pinned), "NoAlternativeCluster"),
        (bound(claimed), "UsesVolumeClaim"),
        (bound(never), "FailoverDisabled"),
    ] {
        let held = fleet.hub.until(&object, |binding| {
            reason_is(SUPPRESSED, reason)(binding) && reason_is("Ready", "ClusterNotReady")(binding)
        });
        assert_eq!(condition(&held, SUPPRESSED)["status"], "True");
        assert_has(message(&held, "Ready"), "member1: no heartbeat from the agent since 20");
    }
    fleet.hub.until(&app(never), |template| {
        template["status"]["readyReplicas"].as_i64().unwrap_or(0) == 0
    });
    fleet.hub.patch(&at("configmaps", pinned, "app"), colour("blue"));
    fleet.hub.until(&bound(patient), reason_is(SUPPRESSED, "WithinToleration"));
    fleet.hub.patch(&app(patient), scale(4));
    fleet.until_copies(&app(patient), "/spec/replicas", json!([1, 2, null]));
    fleet.members[1].until_present(&app(cancelled));
    until_left(&fleet, "member1", direct);

    fleet.start("member1-agent");
    fleet.hub.until_event(cancelled, "app-deployment", "member1 has recovered");
    fleet.until_replicas(cancelled, "app", json!([1, null, null]));
    fleet.until_replicas(patient, "app", json!([2, 2, null]));
    fleet.until_copies(
        &at("configmaps", pinned, "app"),
        "/data/colour",
        json!(["blue", "blue", null]),
    );
    assert_eq!(
        condition(&fleet.until_ready(pinned, "app-configmap"), SUPPRESSED)["status"],
        "False"
    );
    assert_eq!((uids(), fleet.members[0].version(&app(patient)).0), (before, share));
    fleet.members[0].until_gone(&app(direct));
    forget(&fleet, &all);
}

#[test]
fn when_most_of_the_fleet_is_silent_only_an_operators_taint_moves_anything() {
    let (fleet, ns) = (exclusive(), "fo-partition");
    place(&fleet, ns, 3, tolerating(5, divided()));
    fleet.until_replicas(ns, "app", json!([1, 1, 1]));
    let (before, history) = (fleet.uids(ns), fleet.hub.history(&bound(ns)));

    let dark = fleet.pause(&["member1-agent", "member2-agent", "member3-agent"]);
    fleet.hub.until(&bound(ns), reason_is(SUPPRESSED, "FleetOutage"));
    drop(dark);
    fleet.until_ready(ns, "app-deployment");

    let [dark1, dark2] = ["member1-agent", "member2-agent"].map(|agent| fleet.pause(&[agent]));
    fleet.hub.until(&bound(ns), reason_is(SUPPRESSED, "FleetOutage"));
    assert!(!history.all().iter().any(is_moving));
    assert_eq!(fleet.uids(ns), before);
    let (cluster, taint) =
        (at("clusters", "", "member1"), json!({"key": "example.com/flood", "effect": "NoExecute"}));
    fleet.hub.patch(&cluster, json!([{"op": "add", "path": "/spec/taints/-", "value": taint}]));
    until_left(&fleet, "member1", ns);
    fleet.hub.patch(&cluster, json!({"spec": {"taints": null}}));
    // If member1 were back first, the outage would be over, and member2 due to be moved off.
    drop(dark2);
    fleet.hub.until(&at("clusters", "", "member2"), is_ready);
    drop(dark1);
    fleet.until_replicas(ns, "app", json!([null, 1, 2]));
    assert_eq!(fleet.uids(ns)[1], before[1]);
    forget(&fleet, &[ns]);
}

#[test]
fn a_toleration_starts_afresh_when_the_hub_was_away() {
    const TOLERATION: Duration = Duration::from_secs(8);
    let fleet = exclusive();
    let all = ["fo-restarted", "fo-storeless", "fo-paused"];
    all.iter().for_each(|ns| place(&fleet, ns, 1, in_order(&BOTH)));
    all.iter().for_each(|ns| drop(fleet.until_ready(ns, "app-deployment")));
    fleet.stop("member1-agent");
    fleet.hub.until(&bound(all[0]), reason_is(SUPPRESSED, "WithinToleration"));
    fleet.heartbeats(TOLERATION.as_secs() * 2);

    let restart = |process| {
        fleet.stop(process);
        let back = Instant::now();
        fleet.start(process);
        back
    };
    let pause = || {
        let (logged, _dark) = (fleet.log("member2-agent").len(), fleet.pause(&["hub"]));
        eventually(|| match fleet.log("member2-agent").split_off(logged) {
            log if log.contains("no word from the hub for") => Ok(Instant::now()),
            log => Err(log),
        })
    };
    let absences: [&dyn Fn() -> Instant; 3] =
        [&|| restart("hub"), &|| restart("hub-apiserver"), &pause];
    let ready_since = || {
        let cluster = fleet.hub.until(&at("clusters", "", "member3"), is_ready);
        condition(&cluster, "Ready")["lastTransitionTime"].clone()
    };
    let uids = || all.map(|ns| fleet.uids(ns)[0].clone());
    let before = (ready_since(), uids());
    for (ns, absence) in all.into_iter().zip(absences) {
        // By now member1 has been silent for longer than this toleration.
        let back = absence();
        fleet.hub.apply(&[policy(ns, tolerating(TOLERATION.as_secs(), in_order(&BOTH)))]);
        fleet.hub.until(&bound(ns), is_moving);
        assert!(back.elapsed() >= TOLERATION, "{ns} moved after {:?}", back.elapsed());
    }
    assert_eq!((ready_since(), uids()), before, "the hub's own absence is held against no cluster");
    fleet.start("member1-agent");
    forget(&fleet, &all);
}

#[test]
fn an_unhealthy_application_moves_once_and_does_not_tour_the_fleet() {
    let fleet = shared();
    let [moved, kept, broken, alone] = ["af-moved", "af-kept", "af-broken", "af-alone"];
    let spec = |clusters, purge| {
        let application =
            json!({"decisionConditions": {"tolerationSeconds": 1}, "purgeMode": purge});
        with(
            in_order(clusters),
            json!({"propagateDeps": true, "failover": {"application": application}}),
        )
    };
    let cases = [
        (moved, &BOTH[..], "Gracefully"),
        (kept, &BOTH, "Never"),
        (broken, &ALL, "Gracefully"),
        (alone, &ALL[..1], "Directly"),
    ];
    // Failover is turned on only afterwards, so that a slow start is not taken for a failure.
    cases.iter().for_each(|(ns, clusters, _)| place(fleet, ns, 1, in_order(clusters)));
    cases.iter().for_each(|(ns, ..)| drop(fleet.until_ready(ns, "app-deployment")));
    let uids = || [kept, broken, alone].map(|ns| fleet.members[0].version(&app(ns)).0);
    let before = uids();
    for (ns, clusters, purge) in cases {
        fleet.hub.apply(&[policy(ns, spec(clusters, purge))]);
    }
    for ns in [moved, kept, alone] {
        let image = replacing("member1", IMAGE, "example.com/broken".into());
        fleet.hub.apply(&[override_policy(ns, image)]);
    }
    fleet.hub.patch(&app(broken), set_image("example.com/broken"));

    fleet.until_replicas(moved, "app", json!([null, 1, null]));
    let held = fleet.until_replicas(kept, "app", json!([1, 1, null]));
    assert_eq!(held["spec"]["gracefulEvictionTasks"][0]["reason"], "ApplicationFailure");
    fleet.hub.until(&bound(broken), reason_is(SUPPRESSED, "ReplacementUnhealthy"));
    fleet.until_copies(&app(broken), "/spec/replicas", json!([1, 1, null]));
    fleet.hub.until(&bound(alone), reason_is(SUPPRESSED, "NoAlternativeCluster"));
    assert_eq!(uids(), before);

    let release = json!([{"op": "replace", "path": "/spec/gracefulEvictionTasks/0/suppressDeletion", "value": false}]);
    fleet.hub.patch(&bound(kept), release);
    fleet.until_replicas(kept, "app", json!([null, 1, null]));
}

#[test]
fn failover_rules_that_cannot_be_kept_are_refused() {
    let (fleet, ns) = (shared(), "fo-refused");
    fleet.hub.apply(&[namespace(ns)]);
    let rules = json!({"rules": [{"aliasLabelName": "a", "jsonPath": "{.a}"}]});
    for (failover, why) in [
        (json!({"application": {"decisionConditions": {}}}), "propagateDeps"),
        (json!({"cluster": {"purgeMode": "Never"}}), "Directly or Gracefully"),
        (json!({"cluster": {"statePreservation": rules}}), "statePreservation"),
    ] {
        assert_has(
            &fleet.hub.try_apply(&[policy(ns, json!({"failover": failover}))]).unwrap_err(),
            why,
        );
    }
}
