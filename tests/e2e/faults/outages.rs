//! Processes that stop, and start again.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

/// Installs or upgrades a chart with the Deployment `web` on the hub, and has Helm wait for it.
fn install_with_helm(fleet: &Fleet, ns: &str, image: &str) {
    let mut web = deployment(ns, "web", 1);
    web["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    let chart = tempfile::tempdir().unwrap();
    let description = json!({"apiVersion": "v2", "name": "web", "version": "1.0.0"});
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    std::fs::write(chart.path().join("Chart.yaml"), description.to_string()).unwrap();
    std::fs::write(chart.path().join("templates/web.yaml"), web.to_string()).unwrap();
    let mut helm = Command::new("helm");
    helm.args(["upgrade", "--install", "--wait", "--timeout=80s", "-n", ns, "web"]);
    run(helm.arg(chart.path()).env("KUBECONFIG", &fleet.hub.kubeconfig));
}

#[test]
fn an_edit_and_a_deletion_reach_an_agent_that_was_stopped() {
    let (fleet, ns) = (exclusive(), "stopped");
    fleet.place_app(ns, &BOTH);
    let excusing = with(on(&BOTH), json!({"towline": {"maxSilent": "2%"}}));
    fleet.hub.apply(&[namespace("dark"), policy("dark", excusing)]);
    install_with_helm(&fleet, "dark", "example.com/web:v1");
    let (edited, deleted) = (at("configmaps", ns, "app"), at("deployments", ns, "app"));
    fleet.stop("member2-agent");

    fleet.hub.patch(&edited, json!({"data": {"colour": "blue"}}));
    // It returns, so the template does not wait for the member.
    fleet.hub.kubectl(&format!("-n {ns} delete deployment/app --timeout=60s"));
    fleet.members[0].until_gone(&deleted);
    let silent =
        fleet.hub.until(&at("clusters", "", "member2"), reason_is("Ready", "ClusterStatusUnknown"));
    assert_eq!(
        (&condition(&silent, "Connected")["status"], &silent["status"]["phase"]),
        (&json!("False"), &json!("Progressing"))
    );
    let waiting =
        fleet.hub.until(&binding(ns, "app-configmap"), reason_is("Ready", "ClusterNotReady"));
    assert_has(message(&waiting, "Ready"), "member2: no heartbeat from the agent since");
    let ordered = fleet.work("member2", "Deployment", ns, "app");
    assert_eq!(
        (&ordered["spec"]["towline"]["remove"], &ordered["status"]["phase"]),
        (&json!(true), &json!("Terminating"))
    );
    assert_eq!(fleet.members[1].get(&edited)["data"]["colour"], "red");

    // Under maxSilent, a release finishes without the member.
    install_with_helm(&fleet, "dark", "example.com/web:v2");
    fleet.hub.kubectl("-n dark rollout status deployment/web --timeout=60s");
    assert_has(&fleet.run("wait deploy/web -n dark"), "out of touch, and excused: member2");
    assert_has(&fleet.run("wait pp/all -n dark"), "is Ready on member1:");

    fleet.start("member2-agent");
    fleet.members[1].until(&at("deployments", "dark", "web"), |copy| {
        copy["spec"].to_string().contains("web:v2")
    });
    fleet.hub.until(&binding("dark", "web-deployment"), |bound| {
        is_ready(bound) && bound["status"]["excused"].is_null()
    });
    fleet.until_ready(ns, "app-configmap");
    assert_eq!(fleet.members[1].get(&edited)["data"]["colour"], "blue");
    fleet.hub.until_gone(&binding(ns, "app-deployment"));
    assert!(fleet.members[1].get(&deleted).is_null());
}

#[test]
fn a_deletion_made_while_the_hub_is_down_is_carried_out() {
    let (fleet, ns) = (exclusive(), "hub-down");
    fleet.place_app(ns, &BOTH);
    let (deleted, lost) = (at("deployments", ns, "app"), at("configmaps", ns, "app"));
    let before = fleet.members[0].version(&lost);
    fleet.stop("hub");
    fleet.hub.delete(&deleted);
    // With its finalizer stripped, this one is merely missing when the hub returns.
    fleet.hub.patch(&lost, json!({"metadata": {"finalizers": null}}));
    fleet.hub.delete(&lost);

    fleet.start("hub");
    fleet.members.iter().for_each(|member| member.until_gone(&deleted));
    fleet.hub.until(&binding(ns, "app-configmap"), reason_is("Ready", "TemplateMissing"));
    assert_eq!(fleet.members[0].version(&lost), before);
}

#[test]
fn a_restart_changes_nothing_on_a_member_or_on_the_hub() {
    let (fleet, ns) = (exclusive(), "restart");
    fleet.place_app(ns, &BOTH);
    fleet.hub.until(&at("propagationpolicies", ns, "all"), is_ready);
    let versions = || {
        let on_members =
            [at("deployments", ns, "app"), at("configmaps", ns, "app"), at("namespaces", "", ns)];
        let mut on_hub = vec![
            binding(ns, "app-deployment"),
            at("propagationpolicies", ns, "all"),
            at("deployments", ns, "app"),
        ];
        on_hub.extend(
            BOTH.map(|member| ref_to("works", &fleet.work(member, "Deployment", ns, "app"))),
        );
        let members = fleet.members[..2]
            .iter()
            .flat_map(|member| on_members.iter().map(|object| member.version(object)));
        members.chain(on_hub.iter().map(|object| fleet.hub.version(object))).collect::<Vec<_>>()
    };
    // A connect is recorded on the Cluster, and nothing else of it may change.
    let unlinked = |cluster: &Value| {
        let mut cluster = without_managed_fields(cluster.clone());
        (cluster["status"]["link"], cluster["metadata"]["resourceVersion"]) = Default::default();
        cluster
    };
    fleet.until_quiet();
    let before = versions();
    let clusters = BOTH.map(|member| at("clusters", "", member));
    let clusters = clusters.map(|cluster| (fleet.hub.get(&cluster), fleet.hub.history(&cluster)));

    for process in ["hub", "member1-agent"] {
        fleet.stop(process);
        fleet.start(process);
        until_settled(&fleet, ns);
        assert_eq!(versions(), before, "after a restart of {process}");
    }
    for (before, history) in clusters {
        let states = history.all();
        assert!(!states.is_empty(), "no connect was recorded");
        states.iter().for_each(|state| assert_eq!(unlinked(state), unlinked(&before)));
    }
}

#[test]
fn on_reconnecting_only_differences_travel() {
    let (fleet, ns) = (exclusive(), "resync");
    fleet.place_app(ns, &BOTH);
    // The cause of a workload that an earlier test has just broken would be a second difference.
    fleet.until_quiet();
    fleet.stop("hub");
    let logged = fleet.log("member1-agent").len();
    fleet.hub.patch(&at("configmaps", ns, "app"), json!({"data": {"colour": "blue"}}));
    fleet.start("hub");
    fleet.members[0].until(&at("configmaps", ns, "app"), |copy| copy["data"]["colour"] == "blue");

    let log = fleet.log("member1-agent").split_off(logged);
    // If the agent connects before the edit is on its Work, the sync ends with an empty message.
    let received: Vec<_> = log
        .lines()
        .filter_map(|line| line.split_once("received orders "))
        .map(|(_, counts)| counts)
        .filter(|counts| *counts != "orders=0 manifests=0 unknown=0")
        .collect();
    assert_eq!(received, ["orders=1 manifests=1 unknown=0"]);
}

#[test]
fn a_returning_cluster_is_not_ready_on_its_old_report() {
    let (fleet, ns) = (exclusive(), "stale");
    fleet.place_app(ns, &["member1"]);
    let (member, bound) = (&fleet.members[0], binding(ns, "app-deployment"));
    fleet.stop("member1-agent");
    fleet.hub.until(&bound, reason_is("Ready", "ClusterNotReady"));
    let pod = ref_to("pods", &member.list("pods", ns)[0]);
    member.patch(&pod, json!([{"op": "replace", "path": "/spec/containers/0/image", "value": "example.com/broken"}]));
    member.until(&at("deployments", ns, "app"), |deployment| {
        deployment["status"]["availableReplicas"].is_null()
    });

    let history = fleet.hub.history(&bound);
    fleet.start("member1-agent");
    assert!(!history.until(reason_is("Ready", "Unhealthy")).iter().any(is_ready));
}

#[test]
fn a_dead_member_api_server_is_told_apart_from_a_dead_link() {
    let (fleet, ns) = (exclusive(), "member-down");
    fleet.place_app(ns, &BOTH);
    fleet.stop("member1-apiserver");
    let cluster =
        fleet.hub.until(&at("clusters", "", "member1"), reason_is("Ready", "ClusterNotReachable"));
    assert_eq!(
        ["Connected", "APIServerHealthy"].map(|kind| condition(&cluster, kind)["status"].clone()),
        ["True", "False"].map(Value::from)
    );
    fleet.hub.until(&binding(ns, "app-deployment"), reason_is("Ready", "ClusterNotReady"));
    fleet.hub.patch(&at("configmaps", ns, "app"), json!({"data": {"colour": "blue"}}));

    fleet.start("member1-apiserver");
    fleet.until_ready(ns, "app-configmap");
    assert_eq!(fleet.members[0].get(&at("configmaps", ns, "app"))["data"]["colour"], "blue");
}

#[test]
fn an_outage_of_the_hubs_api_server_deletes_nothing() {
    let (fleet, ns) = (exclusive(), "store-down");
    fleet.hub.apply(&[
        namespace(ns),
        deployment(ns, "app", 1),
        policy(ns, tolerating(1, in_order(&BOTH))),
    ]);
    fleet.until_ready(ns, "app-deployment");
    let before = fleet.uids(ns);
    let logged = fleet.log("member1-agent").len();
    fleet.stop("hub-apiserver");
    // That takes a whole Lease, which is longer than the grace period and the toleration together.
    fleet.until_logged("member1-agent", logged, "the hub cannot use its API server");
    fleet.start("hub-apiserver");
    until_settled(&fleet, ns);
    fleet.until_ready(ns, "app-deployment");
    assert_eq!(fleet.uids(ns), before);
    fleet.hub.delete(&at("namespaces", "", ns));
}

#[test]
fn a_settled_fleet_asks_nothing_of_any_api_server() {
    let fleet = exclusive();
    fleet.place_app("quiet", &BOTH);
    fleet.until_quiet();
}

#[test]
fn a_template_that_outlasts_all_that_names_its_kind_can_still_be_deleted() {
    let (fleet, ns) = (exclusive(), "outlasting");
    let limits = object("v1", "LimitRange", ns, "limits", json!({}));
    let nowhere = with(selecting(std::slice::from_ref(&limits)), on(&["typo"]));
    fleet.hub.apply(&[namespace(ns), limits, policy(ns, nowhere)]);
    fleet.hub.until_present(&binding(ns, "limits-limitrange"));
    fleet.stop("hub");
    fleet.hub.delete(&at("propagationpolicies", ns, "all"));
    fleet.hub.delete(&binding(ns, "limits-limitrange"));
    fleet.hub.delete(&at("limitranges", ns, "limits"));
    fleet.start("hub");
    fleet.hub.until_gone(&at("limitranges", ns, "limits"));
}
