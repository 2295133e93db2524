//! Watches that go dark, and stores that are restored under a running hub or agent.

use std::process::Command;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, WatchEvent, WatchParams};
use serde_json::json;
use tokio::time::Instant;
use towline_kube::watch::changes;

use crate::harness::*;

/// How many requests for Deployments with this verb have ended.
fn ended(cluster: &Cluster, verb: &str) -> u64 {
    let parts =
        ["apiserver_request_total{", r#",resource="deployments""#, &format!(r#"verb="{verb}""#)];
    let metrics = cluster.kubectl("get --raw /metrics");
    let series = metrics.lines().filter(|line| parts.iter().all(|part| line.contains(part)));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn a_dark_watch_is_noticed_within_45_seconds_and_a_healthy_one_is_not_listed_again() {
    let (fleet, ns) = (exclusive(), "dark");
    let (app, settings) = (at("deployments", ns, "app"), at("configmaps", ns, "app"));
    let (to_hub, to_member) =
        (FaultyProxy::in_front_of(&fleet.hub), FaultyProxy::in_front_of(&fleet.members[0]));
    let _hub = fleet.reconfigured("hub", |config| to_hub.divert(config));
    let _agent = fleet.reconfigured("member1", |config| to_member.divert(config));
    fleet.place_app(ns, &BOTH);
    let [member1, member2, _] = &fleet.members;
    let (deleted, kept) = (member1.version(&app).0, fleet.uids(ns)[1].clone());
    let counts = || (ended(member2, "LIST"), ended(member2, "WATCH"));
    let mut counted = counts();
    let logged = ["hub", "member1-agent"].map(|process| (process, fleet.log(process).len()));

    to_hub.blackhole_watches("configmaps");
    to_member.blackhole();
    let began = Instant::now();
    member1.delete(&app);
    fleet.hub.patch(&settings, colour("blue"));
    for (process, skip) in logged {
        fleet.until_logged(process, skip, "the watch went dark");
    }
    assert!(began.elapsed() < Duration::from_secs(45), "it took {:?}", began.elapsed());
    member1.until(&app, |app| app.is_object() && app["metadata"]["uid"] != deleted);
    fleet.until_copies(&settings, "/data/colour", json!(["blue", "blue", null]));
    fleet.until_ready(ns, "app-deployment");
    assert_eq!(fleet.uids(ns)[1], kept);

    // Two ends with no list between them. A machine that stalls may cause one, so then it counts anew.
    eventually(|| {
        let (lists, watches) = counts();
        if lists != counted.0 {
            counted = (lists, watches);
        }
        (watches >= counted.1 + 2).then_some(()).ok_or(format!("{lists} lists, {watches} watches"))
    });
}

#[test]
fn a_watch_that_the_server_ends_early_goes_on_with_each_event_once() {
    let (hub, ns) = (&shared().hub, "ended-early");
    hub.apply(&[namespace(ns), config_map(ns, "app")]);
    let settings = at("configmaps", ns, "app");
    let (_, version) = hub.version(&settings);
    hub.patch(&settings, colour("blue"));

    let faulty = FaultyProxy::in_front_of(hub);
    faulty.end_watches_early();
    let api = Api::<ConfigMap>::namespaced(faulty.client(), ns);
    let (sender, received) = std::sync::mpsc::channel();
    let follow = async move {
        let note = |event| match event {
            WatchEvent::Modified(ConfigMap { data, .. }) => {
                sender.send(data.unwrap()["colour"].clone()).unwrap()
            }
            WatchEvent::Deleted(_) => sender.send("deleted".into()).unwrap(),
            other => panic!("{other:?}"),
        };
        let params = WatchParams::default().fields("metadata.name=app");
        let error = changes(&api, &params, version, note).await;
        sender.send(error.to_string()).unwrap();
    };
    let task = block_on(async { Some(tokio::spawn(follow)) }).unwrap();
    let until_resumed = || {
        let wanted = faulty.ended_early() + 2;
        eventually(|| {
            let is_over = faulty.ended_early() >= wanted || task.is_finished();
            is_over.then_some(()).ok_or("the watch has not resumed".into())
        });
    };
    until_resumed();
    hub.patch(&settings, colour("green"));
    until_resumed();
    hub.delete(&settings);
    until_resumed();
    task.abort();
    assert_eq!(received.iter().collect::<Vec<_>>(), ["blue", "green", "deleted"]);
}

/// One etcd, and the API servers and controllers that stand on it.
struct Store<'a> {
    fleet: &'a Exclusive,
    /// In the order in which they start.
    processes: &'a [&'a str],
}

impl Store<'_> {
    fn while_stopped(&self, script: &str) {
        self.processes.iter().rev().for_each(|process| self.fleet.stop(process));
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", script]).current_dir(self.fleet.sandbox.dir().join("data"));
        run(shell.env("etcd", self.processes[0]));
        self.processes.iter().for_each(|process| self.fleet.start(process));
    }

    fn snapshot(&self) {
        self.while_stopped("cp -a $etcd $etcd.snapshot");
    }

    fn restore(&self) {
        self.while_stopped("rm -r $etcd; cp -a $etcd.snapshot $etcd");
    }
}

/// Moves etcd on, by writes that Towline does not act on, and returns the version that it reached.
fn write_until(cluster: &Cluster, version: u64) -> u64 {
    let unwatched = at("serviceaccounts", "kube-public", "default");
    let write = |count: u64| {
        let annotations = json!({"count": format!("{version}-{count}")});
        version_of(&cluster.patch(&unwatched, json!({"metadata": {"annotations": annotations}})))
    };
    (0..).map(write).find(|reached| *reached >= version).unwrap()
}

#[test]
fn a_restore_is_noticed_by_a_hub_or_agent_that_was_paused_throughout() {
    let (fleet, ns) = (throwaway("paused-restores", &[]), "shop");
    let (hub, member1) = (&fleet.hub, &fleet.members[0]);
    let settings = at("configmaps", ns, "app");
    fleet.place_app(ns, &["member1"]);
    let store =
        Store { fleet: &fleet, processes: &["hub-etcd", "hub-apiserver", "hub-controllers"] };
    store.snapshot();

    // The restore takes the version backwards, and takes back a placement.
    write_until(hub, write_until(hub, 0) + 150);
    hub.patch(&at("propagationpolicies", ns, "all"), json!({"spec": on(&BOTH)}));
    let seen = version_of(&hub.patch(&settings, colour("blue")));
    fleet.until_copies(&settings, "/data/colour", json!(["blue", "blue", null]));
    fleet.until_replicas(ns, "app", json!([1, 1, null]));
    let before = fleet.uids(ns);
    let paused = fleet.pause(&["hub"]);
    store.restore();
    drop(paused);
    assert!(version_of(&hub.patch(&settings, colour("green"))) < seen);
    fleet.until_copies(&settings, "/data/colour", json!(["green", "blue", null]));
    fleet.until_ready(ns, "app-configmap");
    // The Deployment, the ConfigMap and their Namespace.
    hub.until(&at("clusters", "", "member2"), |cluster| cluster["status"]["orphans"]["count"] == 3);
    assert_eq!(fleet.uids(ns), before);

    // The version has climbed past what the hub saw by the time that it looks.
    let paused = fleet.pause(&["hub"]);
    let seen = write_until(hub, 0);
    store.restore();
    assert!(version_of(&hub.patch(&settings, colour("yellow"))) < seen);
    write_until(hub, seen + 1);
    drop(paused);
    fleet.until_copies(&settings, "/data/colour", json!(["yellow", "blue", null]));
    fleet.until_ready(ns, "app-configmap");
    assert_eq!(fleet.uids(ns), before);

    // A member goes back to older content, and climbs likewise.
    let store = Store {
        fleet: &fleet,
        processes: &["members-etcd", "member1-apiserver", "member2-apiserver", "member3-apiserver"],
    };
    store.snapshot();
    hub.patch(&settings, colour("black"));
    fleet.until_copies(&settings, "/data/colour", json!(["black", "blue", null]));
    fleet.until_ready(ns, "app-configmap");
    let paused = fleet.pause(&["member1-agent"]);
    let seen = write_until(member1, 0);
    store.restore();
    assert_eq!(member1.get(&settings)["data"]["colour"], "yellow");
    write_until(member1, seen + 1);
    drop(paused);
    fleet.until_copies(&settings, "/data/colour", json!(["black", "blue", null]));
    assert_eq!(fleet.uids(ns), before);
}
