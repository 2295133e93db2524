//! What is wrong with a workload's pods is said on the hub. `nodes/pods.rs` has what takes a real kubelet.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_cause_leads_the_message_groups_its_clusters_and_goes_with_the_trouble() {
    let (fleet, ns) = (shared(), "cause");
    let (image, quota) = (
        "cannot pull image example.com/broken:2",
        "cannot create pods: quota no-pods has no room for pods",
    );
    let no_pods = fleet.members[2].forbid_pods(ns);
    let app = with_container(deployment(ns, "app", 4), json!({"image": "example.com/broken:2"}));
    let once =
        with_container(job(ns, "once", json!({"backoffLimit": 0})), json!({"image": "broken"}));
    let for_job = policy(ns, with(selecting(std::slice::from_ref(&once)), on(&["member1"])));
    let for_job = with(for_job, json!({"metadata": {"name": "job"}}));
    let weights = json!([
        {"targetCluster": {"clusterNames": ["member1"]}, "weight": 2},
        {"targetCluster": {"clusterNames": ["member2", "member3"]}, "weight": 1},
    ]);
    let unequal = json!({"placement": {"replicaScheduling": {"weightPreference": {"staticWeightList": weights}}}});
    fleet.hub.apply(&[namespace(ns), app, once, for_job, policy(ns, with(divided(), unequal))]);

    let bound = binding(ns, "app-deployment");
    let grouped =
        format!("ready on 0 of 3 clusters; member1, member2: {image}; member3: {quota}; ");
    fleet.hub.until(&bound, |binding| message(binding, "Ready").starts_with(&grouped));
    fleet.until_work("member1", "Deployment", ns, "app", |work| {
        message(work, "Ready") == format!("{image}; 0 of 2 updated replicas are available")
    });
    let row = format!("  member1, member2   Unhealthy   {image}\n");
    assert_has(&fleet.run("explain deploy/app -n cause"), &row);
    let waited = fleet.run_failing("wait deploy/app -n cause --timeout=0s");
    assert_eq!(waited.matches(&row).count(), 2, "{waited}");
    fleet.hub.until(&binding(ns, "once-job"), |binding| {
        message(binding, "Ready").contains("member1: container main exited with code 1; ")
    });

    fleet.members[2].delete(&no_pods);
    fleet.hub.patch(&at("deployments", ns, "app"), set_image("example.com/app:v3"));
    let ready = fleet.hub.until(&bound, is_ready);
    assert!(!ready["status"].to_string().contains("cannot"), "{ready:#}");
}
