//! A hub that is unreadable, empty or restored deletes and restarts nothing.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const MANUAL: &str = include_str!("../../../docs/backup.md");
const STORE: [&str; 3] = ["hub-etcd", "hub-apiserver", "hub-controllers"];

/// Runs the manual's first block of commands under this heading.
fn follow(fleet: &Fleet, heading: &str) {
    let (_, section) = MANUAL.split_once(heading).unwrap();
    let script = section.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let programs = fleet.sandbox.kubectl().parent().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", script]).current_dir(fleet.sandbox.dir());
    shell
        .env("PATH", programs)
        .env("KUBECONFIG", &fleet.hub.kubeconfig)
        .env("KUBECACHEDIR", "data/kubectl");
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{}", text(&output));
}

/// Changes etcd's folder while it is stopped.
fn with_store_stopped(fleet: &Exclusive, change: impl FnOnce(&Path)) {
    STORE.iter().rev().for_each(|process| fleet.stop(process));
    change(&fleet.sandbox.dir().join("data/hub-etcd"));
    STORE.iter().for_each(|process| fleet.start(process));
}

fn wipe(fleet: &Exclusive) {
    fleet.stop("hub");
    with_store_stopped(fleet, |data| std::fs::remove_dir_all(data).unwrap());
}

fn shop(ns: &str) -> [Value; 4] {
    [namespace(ns), config_map(ns, "app"), deployment(ns, "app", 4), policy(ns, divided())]
}

fn until_orphans(fleet: &Fleet, counts: [u64; 3]) {
    for (member, count) in ALL.into_iter().zip(counts) {
        fleet.hub.until(&at("clusters", "", member), |cluster| {
            is_ready(cluster)
                && cluster["status"]["orphans"]["count"].as_u64().unwrap_or(0) == count
        });
    }
}

fn last_rebalance(fleet: &Fleet, ns: &str) -> Value {
    fleet.hub.get(&binding(ns, "app-deployment"))["spec"]["towline"]["rebalance"].take()
}

/// A rebalancer that has finished, and its request on the binding.
fn rebalanced(fleet: &Fleet, ns: &str) -> (Ref, Value) {
    fleet.run(&format!("rebalance deployment/app -n {ns}"));
    let rebalancer = ref_to("workloadrebalancers", &fleet.hub.list("workloadrebalancers", "")[0]);
    fleet.hub.until(&rebalancer, |one| one["metadata"]["annotations"].is_object());
    (rebalancer, last_rebalance(fleet, ns))
}

#[test]
fn an_older_snapshot_a_yaml_backup_and_an_empty_hub_delete_nothing() {
    let (fleet, ns) = (throwaway("restores", &["--eviction-toleration=10s"]), "shop");
    let settings = at("configmaps", ns, "app");
    fleet.hub.apply(&shop(ns));
    let until_ready =
        || ["app-deployment", "app-configmap"].map(|name| fleet.until_ready(ns, name));
    until_ready();

    let when_scaled = json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}});
    fleet.members[0].offer_volumes("grown", 2);
    fleet.send(
        "grown",
        &[with(stateful_set("grown", "store"), json!({"spec": when_scaled}))],
        json!({}),
    );
    fleet.until_ready("grown", "store-statefulset");

    // The hub keeps running through this restore, and sees resource versions go backwards.
    let snapshot = fleet.sandbox.dir().join("data/snapshot");
    with_store_stopped(&fleet, |data| {
        assert!(Command::new("cp").arg("-a").arg(data).arg(&snapshot).status().unwrap().success());
    });
    fleet.hub.patch(&settings, colour("blue"));
    fleet.hub.apply(&[config_map(ns, "newer")]);
    fleet.until_ready(ns, "newer-configmap");
    fleet.until_copies(&settings, "/data/colour", json!(["blue", "blue", "blue"]));
    let (before, store) = (fleet.uids(ns), at("statefulsets", "grown", "store"));
    fleet.hub.patch(&store, scale(2));
    let newer_claim = [at("persistentvolumeclaims", "grown", "data-store-1")];
    let claim_before = fleet.members[0].uids(&newer_claim);
    with_store_stopped(&fleet, |data| {
        std::fs::remove_dir_all(data).unwrap();
        std::fs::rename(&snapshot, data).unwrap();
    });
    fleet.hub.until(&binding("grown", "store-statefulset"), |binding| {
        message(binding, "Ready").contains("would scale it from 2 to 1 replicas")
    });
    fleet.hub.patch(&store, scale(2));
    fleet.until_ready("grown", "store-statefulset");
    assert_eq!(fleet.members[0].uids(&newer_claim), claim_before);
    fleet.hub.delete(&store);
    fleet.until_works_are_gone("grown");
    fleet.until_copies(&settings, "/data/colour", json!(["red", "red", "red"]));
    until_orphans(&fleet, [1; 3]);
    until_ready();
    assert_eq!(fleet.uids(ns), before);

    // These hold what the hub allocated, or a UID that a restore makes stale.
    let token = json!({
        "type": "kubernetes.io/service-account-token",
        "metadata": {"annotations": {"kubernetes.io/service-account.name": "robot"}},
    });
    let more = [
        object("v1", "ServiceAccount", "more", "robot", json!({})),
        object("v1", "Secret", "more", "token", token),
        with(service("more", "door"), json!({"spec": {"type": "NodePort"}})),
        config_map("more", "owned"),
    ];
    fleet.send("more", &more, json!({}));
    let places = [
        ("serviceaccounts", "robot"),
        ("secrets", "token"),
        ("services", "door"),
        ("configmaps", "owned"),
    ]
    .map(|(resource, name)| at(resource, "more", name));
    fleet.hub.patch(&places[3], owned_by(json!({}), &fleet.hub.get(&places[2])));
    let until_more_is_ready = || {
        let all = at("propagationpolicies", "more", "all");
        fleet.hub.until(&all, |policy| is_ready(policy) && policy["status"]["ready"] == 4);
    };
    until_more_is_ready();
    let versions =
        || places[2..].iter().map(|place| fleet.members[0].version(place)).collect::<Vec<_>>();
    let (uids, untouched) = (fleet.members[0].uids(&places), versions());

    let (rebalancer, request) = rebalanced(&fleet, ns);
    let not_ready =
        json!([{"conditionType": "Ready", "operator": "NotIn", "statusValues": ["True"]}]);
    let taints = json!([{"key": "down", "effect": "NoSchedule"}]);
    let spec = json!({"spec": {"addOnConditions": not_ready, "taints": taints}});
    fleet.hub.apply(&[object(
        "policy.karmada.io/v1alpha1",
        "ClusterTaintPolicy",
        "",
        "down",
        spec,
    )]);

    follow(&fleet, "## Back up as YAML");
    let (old, ca) = (
        fleet.hub.version(&settings).0,
        fleet.hub.get(&at("secrets", "towline-system", "towline-ca")),
    );
    wipe(&fleet);
    follow(&fleet, "## Restore from YAML");
    fleet.start("hub");
    until_ready();
    until_orphans(&fleet, [1; 3]);
    assert_ne!(fleet.hub.version(&settings).0, old);
    // The rebalance is not repeated, and the clusters, which came back with no status, were not tainted.
    fleet.hub.until(&rebalancer, is_ready);
    assert_eq!(last_rebalance(&fleet, ns), request);
    let policy = fleet.hub.until(&at("clustertaintpolicies", "", "down"), is_ready);
    assert_eq!(message(&policy, "Ready"), "it has tainted no cluster");
    assert_eq!(fleet.uids(ns), before);
    until_more_is_ready();
    assert_eq!((fleet.members[0].uids(&places), versions()), (uids.clone(), untouched.clone()));

    // Restored as they are, two of them are deleted by the hub's own controllers, which is no order.
    wipe(&fleet);
    let backup = |name: &str| fleet.sandbox.dir().join(name).display().to_string();
    fleet.hub.kubectl(&format!("create -f {}", backup("structure.yaml")));
    fleet.hub.kubectl("wait --for=condition=Established crds --all");
    fleet.hub.kubectl(&format!(
        "create -f {} -f {}",
        backup("cluster-wide.yaml"),
        backup("namespaced.yaml")
    ));
    fleet.start("hub");
    for name in ["token-secret", "owned-configmap"] {
        fleet.hub.until(&binding("more", name), reason_is("Ready", "TemplateMissing"));
    }
    fleet.until_ready("more", "door-service");
    assert_eq!((fleet.members[0].uids(&places), versions()), (uids, untouched));

    // An empty hub has a new CA, which no agent trusts.
    let clusters = fleet.hub.list("clusters", "");
    wipe(&fleet);
    let logged = fleet.log("member1-agent").len();
    fleet.start("hub");
    fleet.until_logged(
        "member1-agent",
        logged,
        "the hub's CA is not the one that this agent joined",
    );
    // With the old one and its Clusters, it is trusted, and knows of no Work.
    fleet.stop("hub");
    fleet.hub.delete(&ref_to("secrets", &ca));
    fleet.hub.try_kubectl("create -f -", &list_of(&[clusters, vec![ca]].concat())).unwrap();
    fleet.start("hub");
    until_orphans(&fleet, [9, 4, 4]);
    assert_eq!(fleet.uids(ns), before);
}
