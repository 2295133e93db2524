//! Workloads that must be together, or apart.

use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};
use towline_api::keys::UNREACHABLE;
use towline_api::policy::Policy;
use towline_api::status::{EVICTION_SUPPRESSED, READY, SCHEDULED};

use super::delete;
use crate::index::Task;
use crate::simulation::hub::*;
use crate::testing::{object, seeded};

const TOGETHER: &str = "affinity";
const APART: &str = "antiAffinity";

fn in_group(mut object: Value) -> Value {
    object["metadata"]["labels"] = json!({"app": "shop"});
    object
}

fn workload(name: &str) -> Value {
    in_group(manifest("apps/v1", "Deployment", name, pods(1, "conf")))
}

/// One open cluster for each workload.
fn rules(relation: &str) -> Value {
    let mut placement = any_open();
    placement["workloadAffinity"] = json!({relation: {"groupByLabelKey": "app"}});
    json!({"placement": placement})
}

fn only_on(relation: &str, clusters: &[&str]) -> Value {
    let mut rules = rules(relation);
    rules["placement"]["clusterAffinity"] = json!({"clusterNames": clusters});
    rules
}

/// Gives the object a policy of its own.
fn govern_one(hub: &mut Hub, template: &Value, mut spec: Value) {
    let key = key(template);
    spec["resourceSelectors"] =
        json!([{"apiVersion": template["apiVersion"], "kind": key.kind, "name": key.name}]);
    hub.stored.set_policy(Arc::new(object::<Policy>("shop", &key.name, spec)));
}

/// Places them one after the other.
fn running_each(workloads: &[Value], policies: impl IntoIterator<Item = Value>) -> Hub {
    let mut hub = Hub::new(&[]);
    for (workload, policy) in workloads.iter().zip(policies) {
        hub.apply(workload);
        govern_one(&mut hub, workload, policy);
        hub.run();
    }
    hub
}

fn pair() -> [Value; 2] {
    ["one", "two"].map(workload)
}

/// Each one's targets, such as `a, a b`.
fn targets(hub: &Hub, objects: &[Value]) -> String {
    let of = |object: &Value| {
        let clusters =
            hub.stored.bindings().of(&key(object)).into_iter().flat_map(|one| &one.spec.clusters);
        Vec::from_iter(clusters.map(|target| target.name.as_str())).join(" ")
    };
    Vec::from_iter(objects.iter().map(of)).join(", ")
}

fn message(hub: &Hub, object: &Value, condition: &str) -> String {
    hub.status(&key(object)).common.message(condition).into()
}

#[test]
fn a_later_workload_joins_its_group_and_one_without_the_label_is_free() {
    let loner = manifest("apps/v1", "Deployment", "loner", pods(1, "conf"));
    let all = [workload("one"), workload("two"), loner, workload("stuck")];
    let policies =
        [only_on(TOGETHER, &["c"]), rules(TOGETHER), rules(TOGETHER), only_on(TOGETHER, &["a"])];
    let hub = running_each(&all, policies);
    assert_eq!(targets(&hub, &all), "c, c, a, ");
    let groups = &hub.stored.bindings().of(&key(&all[1])).unwrap().spec.workload_affinity_groups;
    assert_eq!(json!(groups), json!({"affinityGroup": "app=shop"}));
    assert!(
        message(&hub, &all[3], SCHEDULED)
            .ends_with("1 without Deployment shop/one of its affinity group")
    );
}

#[test]
fn a_workload_waits_for_a_free_cluster_and_is_planned_again_when_a_peer_goes() {
    let all = ["one", "two", "three", "four"].map(workload);
    let mut hub = running_each(&all, [APART; 4].map(rules));
    assert_eq!(targets(&hub, &all), "a, b, c, ");
    assert_eq!(hub.reason(&all[3], READY), "NoClusterFit");

    let binding = hub.stored.bindings().of(&key(&all[1])).unwrap().clone();
    assert!(
        hub.stored.clone().remove_binding(&binding).tasks.contains(&Task::Template(key(&all[3])))
    );
    delete(&mut hub, &all[1]);
    hub.run();
    assert_eq!(hub.holders(&all[3]), "b:1");
}

#[test]
fn a_lost_binding_frees_no_cluster() {
    let all = ["one", "two", "three", "waiting"].map(workload);
    let mut hub = running_each(&all, [APART; 4].map(rules));
    hub.lose_binding(&key(&all[0]));
    // The one that waits is planned first.
    hub.run();
    assert_eq!(targets(&hub, &all), "a, b, c, ");
}

#[test]
fn supporting_objects_with_the_label_follow_their_workloads() {
    let all = [workload("one"), workload("two"), in_group(service()), in_group(config("conf"))];
    let mut policy = rules(APART);
    policy["propagateDeps"] = true.into();
    let mut hub = Hub::new(&all);
    hub.govern("own", &all[..3], policy);
    hub.run();
    assert_eq!(all.each_ref().map(|object| hub.holders(object)), ["b:1", "a:1", "a b", "a b"]);
}

#[test]
fn a_group_leaves_together_for_a_cluster_that_all_can_use() {
    let disturbances: [fn(&mut Hub); 3] = [
        |hub| hub.set_silent("a", true),
        |hub| hub.set_drained("a", true),
        |hub| hub.edit_fleet(|fleet| drop(fleet.remove("a"))),
    ];
    for disturb in disturbances {
        let all = ["one", "two", "three"].map(workload);
        let mut hub =
            running_each(&all, [only_on(TOGETHER, &["a", "c"]), rules(TOGETHER), rules(TOGETHER)]);
        disturb(&mut hub);
        hub.wait();
        assert_eq!(targets(&hub, &all), "c, c, c");
        assert!(all.iter().all(|one| hub.reason(one, READY) == "Ready"));
    }
}

#[test]
fn a_group_waits_for_its_longest_toleration() {
    let mut patient = rules(TOGETHER);
    patient["placement"]["clusterTolerations"] = json!([{"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1500}]);
    let mut hub = running_each(&pair(), [rules(TOGETHER), patient]);
    hub.set_silent("a", true);
    hub.wait();
    assert_eq!(targets(&hub, &pair()), "a, a");
    let plan = (hub.planner)(&hub.situation(&key(&pair()[0])));
    assert_eq!(plan.wake_after.map(|wait| wait.as_secs()), Some(500));
    hub.wait();
    assert_eq!(targets(&hub, &pair()), "b, b");
}

#[test]
fn a_group_stays_with_a_member_that_may_not_move_until_a_user_moves_that() {
    let all = [in_group(store_with_claims()), workload("web")];
    let disturbances: [fn(&mut Hub); 3] = [
        |hub| hub.set_silent("a", true),
        |hub| hub.set_drained("a", true),
        |hub| hub.set_open("a", false),
    ];
    for disturb in disturbances {
        let mut hub = running_each(&all, [TOGETHER; 2].map(rules));
        disturb(&mut hub);
        hub.wait();
        assert_eq!(targets(&hub, &all), "a, a");
        let said =
            [EVICTION_SUPPRESSED, SCHEDULED].map(|condition| message(&hub, &all[1], condition));
        assert!(said.concat().contains("2 without StatefulSet shop/store"), "{said:?}");
        hub.order_move(&key(&all[0]));
        hub.run();
        assert_eq!(targets(&hub, &all), "b, b");
    }
}

#[test]
fn a_job_that_has_ended_holds_no_group_back() {
    let all = [workload("web"), in_group(super::job())];
    let mut hub = running_each(&all, [TOGETHER; 2].map(rules));
    let mut ended = hub.work(&all[1], "a");
    ended.observed_mut().ended = true;
    hub.stored.set_work(ended.into());
    hub.set_silent("a", true);
    hub.wait();
    assert_eq!(targets(&hub, &all), "b, a");
    assert_eq!(hub.reason(&all[0], READY), "Ready");
}

#[test]
fn a_replacement_avoids_the_others_and_without_one_nothing_is_evicted() {
    let mut hub = running_each(&pair(), [APART; 2].map(rules));
    hub.set_drained("a", true);
    hub.run();
    assert_eq!(targets(&hub, &pair()), "c, b");
    hub.set_drained("b", true);
    hub.wait();
    assert_eq!(hub.holders(&pair()[1]), "b:1");
    assert_eq!(hub.reason(&pair()[1], EVICTION_SUPPRESSED), "NoAlternativeCluster");
}

fn failing_back(relation: &str) -> Value {
    let mut rules = rules(relation);
    rules["towline"] = json!({"failover": {"failbackAfterSeconds": 10}});
    rules
}

#[test]
fn a_group_fails_back_only_as_a_whole() {
    for (second, expected) in [(failing_back(TOGETHER), "a, a"), (rules(TOGETHER), "b, b")] {
        let mut hub = running_each(&pair(), [failing_back(TOGETHER), second]);
        hub.set_silent("a", true);
        hub.wait();
        hub.set_silent("a", false);
        hub.run();
        hub.wait();
        assert_eq!(targets(&hub, &pair()), expected);
    }
}

#[test]
fn nothing_fails_back_to_a_cluster_that_a_rival_has_taken() {
    let mut hub = running_each(&pair()[..1], [failing_back(APART)]);
    hub.set_silent("a", true);
    hub.wait();
    hub.set_silent("a", false);
    hub.run();
    hub.apply(&pair()[1]);
    govern_one(&mut hub, &pair()[1], rules(APART));
    hub.run();
    hub.wait();
    assert_eq!(targets(&hub, &pair()), "b, a");
}

#[test]
fn a_group_follows_an_edit_of_its_policy_and_grows_onto_a_cluster_that_opens() {
    let mut hub = Hub::running(&pair(), only_on(TOGETHER, &["a"]));
    hub.govern("own", &pair(), only_on(TOGETHER, &["b", "c"]));
    hub.run();
    assert_eq!(pair().map(|one| hub.holders(&one)), ["b:1", "b:1"]);

    let mut everywhere = rules(TOGETHER);
    everywhere["placement"]["spreadConstraints"] = json!([]);
    hub.set_open("c", false);
    hub.govern("own", &pair(), everywhere);
    hub.run();
    assert_eq!(targets(&hub, &pair()), "a b, a b");
    hub.set_open("c", true);
    hub.run();
    assert_eq!(targets(&hub, &pair()), "a b c, a b c");
}

#[test]
fn a_new_rule_evicts_nothing_and_is_not_ready_until_a_user_has_one_moved() {
    let mut hub = Hub::running(&pair(), json!({"placement": any_open()}));
    hub.govern("own", &pair(), rules(APART));
    hub.run();
    assert_eq!(targets(&hub, &pair()), "a, a");
    assert_eq!(hub.reason(&pair()[0], READY), "WorkloadAffinityUnmet");
    assert_eq!(
        message(&hub, &pair()[0], READY),
        "it shares a with Deployment shop/two, of its anti-affinity group"
    );
    hub.edit_binding(&key(&pair()[0]), |spec| spec.towline.rebalance = Some(Box::default()));
    hub.run();
    assert_eq!(targets(&hub, &pair()), "b, a");

    hub.govern("own", &pair(), rules(TOGETHER));
    hub.run();
    assert_eq!(hub.reason(&pair()[1], READY), "WorkloadAffinityUnmet");
    hub.order_move(&key(&pair()[1]));
    hub.run();
    assert_eq!(
        (targets(&hub, &pair()), hub.reason(&pair()[1], READY)),
        ("b, b".into(), "Ready".into())
    );
}

#[test]
fn a_lazy_rule_counts_once_it_is_activated_and_the_pending_change_minds_the_peers() {
    let mut hub = running_each(&pair(), [only_on(APART, &["b"]), json!({"placement": any_open()})]);
    let mut lazy = only_on(APART, &["b", "c"]);
    lazy["activationPreference"] = "Lazy".into();
    govern_one(&mut hub, &pair()[1], lazy);
    hub.run();
    let key = key(&pair()[1]);
    assert!(hub.stored.peers_of(&key).is_empty());
    assert_eq!(
        hub.status(&key).pending_change,
        "placement changes, and it moves from a (1) to c (1)"
    );
    hub.activate(&key);
    hub.run();
    assert_eq!(targets(&hub, &pair()), "b, c");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, ..seeded() })]

    #[test]
    fn whatever_befalls_the_clusters_a_group_ends_together_and_rivals_never_meet(
        relation in prop::sample::select(vec![TOGETHER, APART]),
        events in prop::collection::vec((0..4, prop::sample::select(&FLEET[..]), any::<bool>()), 1..10),
    ) {
        let mut hub = running_each(&pair(), [relation; 2].map(failing_back));
        for (event, cluster, is_on) in events {
            match event {
                0 => hub.set_silent(cluster, is_on),
                1 => hub.set_drained(cluster, is_on),
                2 => hub.set_open(cluster, is_on),
                _ => hub.order_move(&key(&pair()[usize::from(is_on)])),
            }
            for step in [Hub::run, Hub::wait] {
                step(&mut hub);
                let [one, two] = pair().map(|one| targets(&hub, &[one]));
                prop_assert!(one.len() == 1 && two.len() == 1);
                prop_assert_eq!(one == two, relation == TOGETHER);
            }
        }
    }
}
