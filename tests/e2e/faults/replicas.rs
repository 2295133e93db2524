//! Two replicas of the hub, each of which is killed, paused and stopped.

use serde_json::{Value, json};

use crate::harness::*;

const NS: &str = "shop";

fn replica_of(id: &Value) -> &'static str {
    if id.as_str().unwrap().starts_with("hub2-") { "hub2" } else { "hub" }
}

/// The leader and the other one, once a running replica leads.
fn roles(fleet: &Fleet) -> (&'static str, &'static str) {
    eventually(|| {
        match ["hub", "hub2"].map(|hub| fleet.metric(hub, "towline_hub_leader") == Some(1.0)) {
            [true, false] => Ok(("hub", "hub2")),
            [false, true] => Ok(("hub2", "hub")),
            leaders => Err(format!("{leaders:?}")),
        }
    })
}

fn link(fleet: &Fleet, member: &str) -> Value {
    fleet.hub.get(&at("clusters", "", member))["status"]["link"].take()
}

/// Restarts two agents, which then hold one link to each replica.
fn spread(fleet: &Exclusive) {
    for (member, replica) in BOTH.into_iter().zip(["hub", "hub2"]) {
        fleet.stop(&format!("{member}-agent"));
        fleet.start(&format!("{member}-agent"));
        assert_eq!(replica_of(&link(fleet, member)["replica"]), replica);
    }
}

#[track_caller]
fn edit_flows(fleet: &Fleet, to: &str) {
    fleet.hub.patch(&at("configmaps", NS, "app"), colour(to));
    fleet.until_copies(&at("configmaps", NS, "app"), "/data/colour", json!([to, to, to]));
    fleet.until_ready(NS, "app-configmap");
}

fn a_kill_of_either_is_survived(fleet: &Exclusive) {
    for (kills_leader, edit) in [(false, "1"), (true, "2")] {
        let (leader, follower) = roles(fleet);
        let killed = if kills_leader { leader } else { follower };
        let histories = ALL.map(|member| fleet.hub.history(&at("clusters", "", member)));
        fleet.kill(killed);
        edit_flows(fleet, edit);
        assert_eq!(roles(fleet).0, if kills_leader { follower } else { leader });
        assert!(
            histories.iter().flat_map(|history| history.all()).all(|cluster| is_ready(&cluster))
        );
        fleet.start(killed);
        spread(fleet);
        either_replica_reaches_every_member(fleet);
    }
}

/// The API server picks a replica at random for each request.
fn either_replica_reaches_every_member(fleet: &Exclusive) {
    for member in BOTH {
        let through = fleet.hub.through(member, None);
        let node = format!("/api/v1/nodes/{member}-node");
        eventually(|| {
            (0..20)
                .map(|_| through.ask(&node))
                .find(|answer| answer.0 != 200)
                .map_or(Ok(()), |answer| Err(answer.1))
        });
    }
}

fn a_leader_that_wakes_up_does_no_harm(fleet: &Exclusive) {
    let ((old, new), doomed) = (roles(fleet), at("configmaps", NS, "doomed"));
    let logged = fleet.log(old).len();
    let paused = fleet.pause(&[old]);
    // Its watch will bring it this template and these edits, long after they were overtaken.
    fleet.hub.apply(&[config_map(NS, "doomed")]);
    edit_flows(fleet, "3");
    fleet.until_ready(NS, "doomed-configmap");
    fleet.hub.delete(&doomed);
    fleet.hub.until_gone(&binding(NS, "doomed-configmap"));
    fleet.until_copies(&doomed, "/kind", json!([null, null, null]));
    edit_flows(fleet, "4");

    let works = || {
        fleet
            .hub
            .list("works", "")
            .iter()
            .map(|work| (work["metadata"]["uid"].clone(), work["metadata"]["generation"].clone()))
            .collect::<Vec<_>>()
    };
    let (before, remade) = (works(), fleet.hub.history(&binding(NS, "doomed-configmap")));
    drop(paused);
    fleet.until_logged(old, logged, "starts afresh");
    fleet.until_logged(old, logged, "the hub is serving");
    assert_eq!((roles(fleet).0, works(), remade.all()), (new, before, vec![]));
}

/// `hub` is a follower whose watch on Works is stuck, and then it is the only replica.
fn a_replica_that_is_behind_sends_nothing_older(fleet: &Exclusive) {
    let faulty = FaultyProxy::in_front_of(&fleet.hub);
    let diverted = fleet.reconfigured("hub", |config| faulty.divert(config));
    assert_eq!(roles(fleet).0, "hub2");
    faulty.break_watches("works", 500);
    edit_flows(fleet, "5");

    let logged = fleet.log("member1-agent").len();
    fleet.stop("hub2");
    let leases = fleet.hub.list("leases", "towline-system");
    let is_its_own = |lease: &Value| replica_of(&lease["metadata"]["name"]) == "hub2";
    assert!(!leases.iter().any(is_its_own), "SIGTERM left a Lease for the others to wait out");
    fleet.until_logged("member1-agent", logged, "the hub cannot use its API server");
    assert_eq!(fleet.metric("hub", "towline_hub_leader"), Some(0.0));
    faulty.recover();
    edit_flows(fleet, "6");
    drop(diverted);
    ["hub", "hub2"].into_iter().for_each(|hub| fleet.start(hub));
}

/// Neither a broken watch nor the leader's end makes a replica list the Works again.
fn a_replica_resumes_and_takes_the_lead_on_the_works_that_it_has(fleet: &Exclusive) {
    let faulty = FaultyProxy::in_front_of(&fleet.hub);
    let diverted = fleet.reconfigured("hub", |config| faulty.divert(config));
    spread(fleet);
    assert_eq!(roles(fleet).0, "hub2");
    // Once member1 has this, the follower's watch has an event to resume from.
    edit_flows(fleet, "8");
    let lists = fleet.hub.lists_of("works");

    faulty.break_watches("works", 500);
    fleet.hub.patch(&at("configmaps", NS, "app"), colour("9"));
    fleet.members[1].until(&at("configmaps", NS, "app"), |copy| copy["data"]["colour"] == "9");
    faulty.recover();
    edit_flows(fleet, "9");
    let logged = fleet.log("hub").len();
    fleet.stop("hub2");
    edit_flows(fleet, "10");
    let takeover = &fleet.log("hub")[logged..];
    assert!(
        takeover.contains("this replica leads") && !takeover.contains("not shown to be current")
    );
    assert_eq!(fleet.hub.lists_of("works"), lists);
    assert_eq!(fleet.hub.list("works", "towline-system"), [Value::Null; 0]);
    drop(diverted);
}

fn a_replica_whose_marker_is_refused_lists_and_leads(fleet: &Exclusive) {
    ["hub", "hub2"].into_iter().for_each(|hub| fleet.start(hub));
    let fields = json!({"metadata": {"finalizers": ["example.com/kept"]}, "spec": {"workload": {"manifests": [{}]}}});
    fleet.hub.apply(&[object(
        "work.karmada.io/v1alpha1",
        "Work",
        "towline-system",
        "towline-marker",
        fields,
    )]);
    let (leader, follower) = roles(fleet);
    fleet.stop(leader);
    edit_flows(fleet, "11");
    assert_has(&fleet.log(follower), "cannot write a marker");
}

/// `hub` still hears its agents, but has lost its API server.
fn a_replica_that_is_cut_off_lets_its_agents_go(fleet: &Exclusive) {
    let faulty = FaultyProxy::in_front_of(&fleet.hub);
    let diverted = fleet.reconfigured("hub", |config| faulty.divert(config));
    spread(fleet);
    let history = fleet.hub.history(&at("clusters", "", "member1"));
    faulty.shut_down();
    edit_flows(fleet, "7");
    assert_eq!(replica_of(&link(fleet, "member1")["replica"]), "hub2");
    assert!(history.all().iter().all(is_ready));
    assert_has(&http_get(fleet.sandbox.monitor("hub").unwrap(), "/readyz").unwrap(), " 503 ");
    drop(diverted);
    fleet.start("hub");
}

fn the_clusters_of_a_dead_replica_go_silent(fleet: &Exclusive) {
    spread(fleet);
    assert_eq!(roles(fleet).0, "hub");
    let before = link(fleet, "member2");
    let paused = fleet.pause(&["member2-agent"]);
    fleet.kill("hub2");
    fleet.hub.until(&at("clusters", "", "member2"), reason_is("Ready", "ClusterStatusUnknown"));
    fleet.hub.until(&binding(NS, "app-deployment"), reason_is("Ready", "ClusterNotReady"));
    drop(paused);
    fleet.until_ready(NS, "app-deployment");
    assert!(link(fleet, "member2")["epoch"].as_i64() > before["epoch"].as_i64());
}

#[test]
fn either_replica_may_die_pause_or_lag() {
    let fleet = replicated("replicas", 2, &["--heartbeat-grace=10s", "--lease-duration=10s"]);
    fleet.place_app(NS, &ALL);
    let uids = fleet.uids(NS);
    let copies =
        fleet.members.each_ref().map(|member| member.history(&at("configmaps", NS, "app")));

    // A follower's agent confirms a removal, and the leader deletes the Work.
    fleet.hub.apply(&[config_map(NS, "brief")]);
    fleet.until_ready(NS, "brief-configmap");
    fleet.hub.delete(&at("configmaps", NS, "brief"));
    fleet.hub.until_gone(&binding(NS, "brief-configmap"));

    a_kill_of_either_is_survived(&fleet);
    a_leader_that_wakes_up_does_no_harm(&fleet);
    a_replica_that_is_behind_sends_nothing_older(&fleet);
    the_clusters_of_a_dead_replica_go_silent(&fleet);
    fleet.start("hub2");
    a_replica_that_is_cut_off_lets_its_agents_go(&fleet);
    a_replica_resumes_and_takes_the_lead_on_the_works_that_it_has(&fleet);
    a_replica_whose_marker_is_refused_lists_and_leads(&fleet);

    assert_eq!(fleet.uids(NS), uids);
    for history in copies {
        let colours: Vec<_> =
            history.all().iter().map(|copy| copy["data"]["colour"].clone()).collect();
        assert_eq!(colours, ["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11"]);
    }
}
