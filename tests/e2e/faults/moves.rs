//! WorkloadRebalancers and ClusterTaintPolicies.

use serde_json::{Value, json};

use crate::harness::*;

fn results(rebalancer: &Value) -> Value {
    let entries = rebalancer["status"]["observedWorkloads"].as_array().into_iter().flatten();
    entries
        .map(|entry| json!([entry["workload"]["name"], entry["result"], entry["reason"]]))
        .collect()
}

#[test]
fn a_rebalance_moves_what_is_safe_once_and_says_what_stays() {
    let (fleet, ns) = (exclusive(), "rebalance");
    let [app, store] = ["app-deployment", "store-statefulset"].map(|name| binding(ns, name));
    let mut workloads = [deployment(ns, "app", 6), with(stateful_set(ns, "store"), scale(6))];
    workloads[1]["spec"]["volumeClaimTemplates"] = json!([]);
    fleet.run("cordon member1");
    fleet.hub.until(&at("clusters", "", "member1"), is_ready);
    fleet.hub.apply(&[namespace(ns), policy(ns, with(selecting(&workloads), divided()))]);
    fleet.hub.apply(&workloads);
    fleet.until_replicas(ns, "app", json!([null, 3, 3]));
    fleet.run("uncordon member1");
    fleet.hub.until(&at("clusters", "", "member1"), is_ready);

    let said = fleet.run("rebalance --policy all -n rebalance --dry-run");
    assert_has(&said, "rebalance/app: member2=3 member3=3 → member1=2 member2=2 member3=2");
    assert_has(&said, "rebalance/store: member2=3 member3=3, not moved (MayHoldData)");
    assert_has(&said, "1 of 2 would move.");
    assert_eq!(fleet.hub.get(&app)["spec"]["towline"]["rebalance"], Value::Null);

    fleet.members[0].apply(&[namespace(ns)]);
    let quota = fleet.members[0].forbid_pods(ns);
    let rebalancer = at("workloadrebalancers", "", "after-the-outage");
    fleet.hub.kubectl("apply -f deploy/examples/rebalance.yaml");
    let finished = fleet.hub.until(&rebalancer, reason_is("Ready", "RebalanceFailed"));
    assert_eq!(
        results(&finished),
        json!([["app", "Successful", null], ["store", "Failed", "MayHoldData"]])
    );
    fleet.hub.until(&app, reason_is("Ready", "Unhealthy"));
    fleet.until_copies(&at("deployments", ns, "app"), "/spec/replicas", json!([2, 3, 3]));
    fleet.members[0].delete(&quota);
    fleet.until_replicas(ns, "app", json!([2, 2, 2]));
    assert_eq!(fleet.hub.get(&store)["spec"]["clusters"][0]["name"], "member2");
    fleet.hub.until_event(ns, "app-deployment", "it was rescheduled from member2 (3), member3 (3)");

    fleet.hub.patch(&rebalancer, json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    fleet.hub.until_gone(&rebalancer);
    let said = fleet.run("rebalance deployment/app -n rebalance");
    assert_has(&said, "member1=2 member2=2 member3=2, balanced already");
    let said = fleet.run_failing("rebalance statefulset/store -n rebalance");
    assert_has(&said, "not moved (MayHoldData): it stays on member2");
    fleet.hub.delete(&at("namespaces", "", ns));
    fleet.until_works_are_gone(ns);
}

#[test]
fn a_taint_policy_follows_a_monitors_condition_and_leaves_other_taints() {
    let (fleet, ns) = (exclusive(), "tainted");
    let (cluster, dns) = (at("clusters", "", "member3"), at("clustertaintpolicies", "", "dns"));
    let monitor = |conditions: Value| {
        let status = json!({"status": {"conditions": conditions}});
        let applied = object("cluster.karmada.io/v1alpha1", "Cluster", "", "member3", status);
        let line = "apply --server-side --subresource=status --field-manager=monitor --validate=false -f -";
        fleet.hub.try_kubectl(line, &applied.to_string()).unwrap();
    };
    let dns_is = |status| {
        let time = "2026-01-01T00:00:00Z";
        json!([{"type": "DNSReady", "status": status, "reason": "Probed", "message": "", "lastTransitionTime": time}])
    };
    let label = |value: Value| json!({"metadata": {"labels": {"example.com/monitored": value}}});
    let placement = in_order(&["member3", "member2"]);
    fleet.hub.apply(&[namespace(ns), deployment(ns, "app", 1), policy(ns, placement)]);
    fleet.until_replicas(ns, "app", json!([null, null, 1]));
    fleet.hub.kubectl("apply -f deploy/examples/taint-policy.yaml");
    fleet.hub.until(&dns, reason_is("Ready", "NoClusterTargeted"));

    // The hub answers the cordon with a status write, which must keep the monitor's condition.
    monitor(dns_is("False"));
    fleet.run("cordon member3");
    let cordon = fleet.hub.until(&cluster, is_ready)["spec"]["taints"].clone();
    fleet.hub.patch(&cluster, label("true".into()));
    let tainted =
        fleet.hub.until(&dns, |policy| is_ready(policy) && policy["status"]["tainted"] == 1);
    assert_eq!(message(&tainted, "Ready"), "it has tainted member3");
    fleet.hub.until_event("default", "member3", "example.com/dns-failing:NoExecute is added");
    fleet.until_replicas(ns, "app", json!([null, 1, null]));

    monitor(dns_is("True"));
    fleet.hub.until(&cluster, |cluster| cluster["spec"]["taints"] == cordon);
    fleet.hub.until(&dns, |policy| policy["status"]["tainted"] == 0);

    let draining =
        json!({"spec": {"taints": [{"key": "towline.dev/drain", "effect": "NoExecute"}]}});
    let draining =
        object("policy.karmada.io/v1alpha1", "ClusterTaintPolicy", "", "drain", draining);
    let refusal = fleet.hub.try_apply(&[draining]);
    assert_has(&refusal.unwrap_err(), "are the taints of cordon and drain");
    fleet.hub.delete(&dns);
    monitor(json!([]));
    fleet.hub.patch(&cluster, label(Value::Null));
    fleet.run("uncordon member3");
    fleet.hub.delete(&at("namespaces", "", ns));
    fleet.until_works_are_gone(ns);
}
