//! Cordoning, draining and removing clusters.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_cluster_is_cordoned_drained_and_removed() {
    let fleet = throwaway("operating", &[]);
    let (ns, pinned) = ("shared-out", "pinned");
    assert_has(&fleet.run_failing("drain typo"), "there is no cluster \"typo\"");
    assert_has(&fleet.run_failing("drain no/such"), "there is no cluster \"no/such\"");
    fleet.hub.apply(&[namespace(ns), deployment(ns, "app", 6), policy(ns, divided())]);
    fleet.until_replicas(ns, "app", json!([2, 2, 2]));
    fleet.place_app(pinned, &["member1"]);
    let before = fleet.uids(pinned);
    let everywhere = "everywhere";
    let logger = [reading(deployment(everywhere, "logger", 1), "conf")];
    let spec = with(selecting(&logger), json!({"propagateDeps": true}));
    fleet.hub.apply(&[
        namespace(everywhere),
        config_map(everywhere, "conf"),
        logger[0].clone(),
        policy(everywhere, spec),
    ]);
    fleet.until_replicas(everywhere, "logger", json!([1, 1, 1]));

    fleet.run("cordon member1");
    fleet.hub.apply(&[deployment(ns, "new", 2)]);
    fleet.until_replicas(ns, "new", json!([null, 1, 1]));
    fleet.until_replicas(ns, "app", json!([2, 2, 2]));

    let said = fleet.run_failing("drain member1");
    assert_has(&said, " to move, ");
    assert_has(&said, "ConfigMap pinned/app cannot move: member1 has the NoExecute taint");
    assert_has(&said, "2 left on member1");
    assert!(fleet.members[0].get(&at("deployments", ns, "app")).is_null());
    fleet.until_replicas(ns, "app", json!([null, 3, 3]));
    assert_eq!(fleet.uids(pinned), before);
    fleet.hub.apply(&[policy(pinned, on(&BOTH))]);
    let widened = "widened";
    fleet.hub.apply(&[
        namespace(widened),
        config_map(widened, "canary"),
        policy(widened, json!({})),
    ]);
    fleet.until_copies(
        &at("configmaps", widened, "canary"),
        "/data/colour",
        json!([null, "red", "red"]),
    );
    until_settled(&fleet, pinned);
    fleet.hub.apply(&[policy(pinned, on(&["member2"]))]);
    fleet.until_replicas(pinned, "app", json!([null, 1, null]));
    fleet.members[0].until_gone(&at("configmaps", pinned, "app"));
    let said = fleet.run("drain member1");
    assert_has(&said, "Deployment everywhere/logger stays: it is meant for every cluster");
    assert_has(&said, "member1 is drained, but for 2 meant for every cluster.");
    fleet.until_replicas(everywhere, "logger", json!([1, 1, 1]));
    fleet.hub.delete(&at("deployments", everywhere, "logger"));
    fleet.until_works_are_gone(everywhere);
    assert_has(&fleet.run("drain member1"), "member1 is drained.");
    fleet.run("uncordon member1");
    fleet.until_copies(
        &at("configmaps", widened, "canary"),
        "/data/colour",
        json!(["red", "red", "red"]),
    );

    // A silent cluster cannot be purged, but is removed at once, and keeps what it runs.
    let kept = fleet.uids(ns)[2].clone();
    fleet.stop("member3-agent");
    fleet.hub.until(&at("clusters", "", "member3"), |cluster| !is_ready(cluster));
    assert_has(&fleet.run_failing("remove member3 --purge"), "it is not Ready: no heartbeat");
    assert_has(&fleet.run("remove member3"), "Its workloads keep running");
    assert!(fleet.hub.get(&at("clusters", "", "member3")).is_null());
    fleet.hub.until(&binding(ns, "app-deployment"), |binding| {
        is_ready(binding) && !binding["spec"]["clusters"].to_string().contains("member3")
    });
    fleet.start("member3-agent");
    assert_has(&fleet.log("member3-agent"), "cluster member3 is not in the fleet");
    assert_eq!(fleet.uids(ns)[2], kept);

    let preserving = with(on(&["member2"]), json!({"preserveResourcesOnDeletion": true}));
    fleet.hub.apply(&[namespace("kept"), deployment("kept", "app", 1), policy("kept", preserving)]);
    fleet.until_ready("kept", "app-deployment");
    let said = fleet.run("remove member2 --purge");
    assert_has(&said, "Deployment kept/app is left running, unmanaged");
    assert_has(&said, "member2 is removed, and so are its other workloads.");
    assert_eq!(fleet.members[1].list("deployments", "kept").len(), 1);
    assert!([ns, pinned].iter().all(|ns| fleet.members[1].list("deployments", ns).is_empty()));
    fleet.until_replicas(ns, "app", json!([6, null, 3]));

    let (kept, logged) = (fleet.uids(ns)[0].clone(), fleet.log("member1-agent").len());
    fleet.hub.delete(&at("clusters", "", "member1"));
    eventually(|| match fleet.log("member1-agent").split_off(logged) {
        log if log.matches("cluster member1 is not in the fleet").count() > 2 => Ok(()),
        log => Err(log),
    });
    assert_eq!(fleet.uids(ns)[0], kept);
}
