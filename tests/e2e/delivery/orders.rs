//! Only a user's deletion is an order, and it reaches a member as the user meant it.

use serde_json::{Value, json};

use crate::harness::*;

fn is_on_member1(fleet: &Fleet, object: &Ref) -> bool {
    fleet.members[0].get(object).is_object()
}

#[test]
fn an_orphaning_delete_keeps_the_pods_even_if_the_hub_is_down_and_a_namespace_costs_no_claim() {
    let (fleet, ns) = (exclusive(), "orphaning");
    let member = &fleet.members[0];
    member.offer_volumes(ns, 2);
    let objects = [stateful_set(ns, "store"), claim(ns, "plain"), config_map(ns, "conf")];
    fleet.send(ns, &objects, json!({}));
    fleet.until_ready(ns, "store-statefulset");
    let store = at("statefulsets", ns, "store");
    let [data, plain] =
        ["data-store-0", "plain"].map(|name| at("persistentvolumeclaims", ns, name));
    let kept = [at("pods", ns, "store-0"), data, plain];
    let before = member.uids(&kept);

    fleet.stop("hub");
    let logged = fleet.log("hub-controllers").len();
    fleet.hub.kubectl("-n orphaning delete sts/store --cascade=orphan --wait=false");
    fleet.until_logged("hub-controllers", logged, "the finalizer orphan stays");
    fleet.start("hub");
    member.until_gone(&store);
    fleet.hub.until_gone(&store);
    fleet.hub.apply(&objects[..1]);
    member.until(&kept[0], |pod| pod["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet");
    fleet.until_ready(ns, "store-statefulset");
    assert_eq!(member.uids(&kept), before);

    fleet.hub.delete(&at("namespaces", "", ns));
    fleet.until_works_are_gone(ns);
    assert!(!is_on_member1(&fleet, &at("configmaps", ns, "conf")));
    assert_eq!(member.uids(&kept), before);
    member.delete(&at("namespaces", "", ns));
    member.until_gone(&store);
}

#[test]
fn a_deleted_policy_and_a_replace_remove_nothing_and_an_owners_deletion_does() {
    let (fleet, ns) = (shared(), "handed-over");
    let selector =
        json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "ConfigMap", "namespace": ns}]});
    fleet.hub.apply(&[namespace(ns), config_map(ns, "conf"), policy(ns, json!({}))]);
    let (conf, bound) = (at("configmaps", ns, "conf"), binding(ns, "conf-configmap"));
    fleet.until_ready(ns, "conf-configmap");
    let before = fleet.uids(ns);

    let closer = with(
        policy(ns, with(on(&["member2"]), json!({"priority": 1}))),
        json!({"metadata": {"name": "closer"}}),
    );
    fleet.hub.apply(&[cluster_policy(ns, with(selector, on(&["member1"]))), closer]);
    fleet.hub.until(
        &at("propagationpolicies", ns, "closer"),
        reason_is("Matched", "ClaimedByOtherPolicy"),
    );
    fleet.hub.try_kubectl("replace -f -", &config_map(ns, "conf").to_string()).unwrap();
    let claimed = fleet.hub.until(&conf, |conf| conf["metadata"]["finalizers"].is_array());
    assert_eq!(claimed["metadata"]["annotations"]["propagationpolicy.karmada.io/name"], "all");

    fleet.hub.delete(&at("propagationpolicies", ns, "closer"));
    fleet.hub.delete(&at("propagationpolicies", ns, "all"));
    let held = fleet.hub.until(&bound, reason_is("Activated", "PendingActivation"));
    assert_has(message(&held, "Activated"), "it moves from member1, member2, member3 to member1");
    fleet.hub.patch(&conf, colour("blue"));
    fleet.until_copies(&conf, "/data/colour", json!(["blue", "blue", "blue"]));
    assert_eq!(fleet.uids(ns), before);
    fleet.run("activate cm/conf -n handed-over");
    fleet.until_copies(&conf, "/data/colour", json!(["blue", null, null]));

    fleet.hub.apply(&[secret(ns, "owner", "x")]);
    let owner = at("secrets", ns, "owner");
    fleet.hub.patch(&conf, owned_by(json!({}), &fleet.hub.get(&owner)));
    fleet.hub.delete(&owner);
    fleet.members[0].until_gone(&conf);
}

#[test]
fn what_kubernetes_made_on_the_hub_is_not_selected_and_a_hand_written_work_is_left_alone() {
    let (fleet, ns) = (shared(), "not-mine");
    let rbac = "rbac.authorization.k8s.io/v1";
    let selectors = ["view", "not-mine"]
        .map(|name| json!({"apiVersion": rbac, "kind": "ClusterRole", "name": name}));
    let role = object(rbac, "ClusterRole", "", "not-mine", json!({}));
    fleet.hub.apply(&[role, cluster_policy(ns, json!({"resourceSelectors": selectors}))]);
    let partial = fleet
        .hub
        .until(&at("clusterpropagationpolicies", "", ns), |policy| policy["status"]["ready"] == 1);
    assert_eq!(partial["status"]["matched"], 1);
    assert!(reason_is("Ready", "CannotPlace")(&partial));
    assert_has(message(&partial, "Ready"), "view: Kubernetes makes it in every cluster");
    assert_eq!(fleet.hub.get(&binding("", "view-clusterrole")), Value::Null);

    let work = at("works", "karmada-es-member1", ns);
    fleet.hub.apply(&[
        namespace(ns),
        raw_work(ns, with(config_map(ns, "conf"), colour("mine")), json!({})),
    ]);
    let written = fleet.hub.until(&work, is_ready);
    fleet.hub.apply(&[config_map(ns, "conf"), policy(ns, on(&BOTH))]);
    let refused =
        fleet.hub.until(&binding(ns, "conf-configmap"), reason_is("Ready", "AppliedFailed"));
    assert_has(message(&refused, "Ready"), "the Work not-mine, which no template made");
    fleet.until_copies(&at("configmaps", ns, "conf"), "/data/colour", json!(["mine", "red", null]));
    assert_eq!(fleet.hub.get(&work)["spec"], written["spec"]);
}

#[test]
fn a_template_that_is_made_again_reaches_an_absent_member_as_a_new_object() {
    let (fleet, ns) = (exclusive(), "made-again");
    let fixed =
        |value| with(with(config_map(ns, "conf"), colour(value)), json!({"immutable": true}));
    fleet.send(ns, &[fixed("red")], json!({}));
    fleet.until_ready(ns, "conf-configmap");
    let conf = [at("configmaps", ns, "conf")];
    let before = fleet.members[0].uids(&conf);
    fleet.stop("member1-agent");
    fleet.hub.delete(&conf[0]);
    fleet.hub.until_gone(&conf[0]);
    fleet.hub.apply(&[fixed("blue")]);
    fleet.hub.until(&binding(ns, "conf-configmap"), |binding| {
        binding["spec"]["towline"]["remove"].is_null()
    });
    fleet.start("member1-agent");
    fleet.until_copies(&conf[0], "/data/colour", json!(["blue", null, null]));
    assert_ne!(fleet.members[0].uids(&conf), before);
}

#[test]
fn preserving_and_then_deleting_is_safe_while_the_policies_cannot_be_watched() {
    let (fleet, ns) = (exclusive(), "stale-view");
    let names = ["dark", "failing"];
    fleet.send(ns, &names.map(|name| config_map(ns, name)), json!({}));
    let faulty = FaultyProxy::in_front_of(&fleet.hub);
    let _diverted = fleet.reconfigured("hub", |config| faulty.divert(config));
    let other = "stale-view-canary";
    fleet.hub.apply(&[namespace(other), config_map(other, "canary"), policy(other, json!({}))]);
    fleet.until_ready(other, "canary-configmap");
    until_settled(&fleet, ns);
    names.iter().for_each(|name| drop(fleet.until_ready(ns, &format!("{name}-configmap"))));
    let copies = names.map(|name| at("configmaps", ns, name));
    let before = fleet.members[0].uids(&copies);

    faulty.blackhole_watches("propagationpolicies");
    fleet.hub.patch(
        &at("propagationpolicies", ns, "all"),
        json!({"spec": {"preserveResourcesOnDeletion": true}}),
    );
    fleet.hub.delete(&copies[0]);
    // The hub has seen that deletion once it has carried a later edit of the same kind.
    let canary = at("configmaps", other, "canary");
    fleet.hub.patch(&canary, colour("blue"));
    fleet.until_copies(&canary, "/data/colour", json!(["blue", "blue", "blue"]));

    faulty.break_watches("propagationpolicies", 500);
    fleet.hub.until(&binding(ns, "failing-configmap"), reason_is("Ready", "ViewStale"));
    fleet.hub.delete(&copies[1]);
    faulty.recover();
    copies.iter().for_each(|template| fleet.hub.until_gone(template));
    fleet.until_works_are_gone(ns);
    assert_eq!(fleet.members[0].uids(&copies), before);
}

#[test]
fn a_retired_version_an_unlistable_one_and_an_over_deep_object_hold_nothing_up() {
    let (fleet, ns, group) = (exclusive(), "retired", "retired.example.com");
    let mut crd = definition(group, "Database");
    let version = |name: &str, storage: bool| {
        with(crd["spec"]["versions"][0].clone(), json!({"name": name, "storage": storage}))
    };
    crd["spec"]["versions"] = json!([version("v1", false), version("v2", true)]);
    let place = fleet.hub.install(crd.clone());
    fleet.members[0].install(crd);
    let database = |name| object(&format!("{group}/v1"), "Database", ns, name, json!({}));
    fleet.send(ns, &[database("db"), database("deep")], json!({}));
    ["db-database", "deep-database"].iter().for_each(|name| drop(fleet.until_ready(ns, name)));
    let on_member = |name| at(&format!("databases.{group}"), ns, name);

    let nested = format!("{}1{}", r#"{"a":"#.repeat(130), "}".repeat(130));
    let patch =
        format!(r#"-n {ns} patch databases.v1.{group} deep --type=merge -p {{"spec":{nested}}}"#);
    fleet.hub.kubectl(&patch);
    fleet.hub.until(&binding(ns, "deep-database"), reason_is("Ready", "InvalidTemplate"));
    fleet.hub.kubectl(&format!("-n {ns} delete databases.v1.{group} deep --timeout=90s"));
    fleet.members[0].until_gone(&on_member("deep"));

    fleet.hub.patch(
        &place,
        json!([{"op": "replace", "path": "/spec/versions/0/served", "value": false}]),
    );
    fleet.hub.until(&binding(ns, "db-database"), reason_is("Ready", "VersionNotServed"));
    fleet.hub.kubectl(&format!("-n {ns} delete databases.v2.{group} db --timeout=90s"));
    fleet.members[0].until_gone(&on_member("db"));

    // With a conversion webhook that does not answer, only the stored version can be listed.
    let [own, other] = ["retired-own", "retired-other"];
    let current = object(&format!("{group}/v2"), "Database", own, "db", json!({}));
    fleet.send(own, std::slice::from_ref(&current), json!({}));
    fleet.until_ready(own, "db-database");
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": "https://127.0.0.1:1/"}});
    fleet.hub.patch(&place, json!([
        {"op": "replace", "path": "/spec/versions/0/served", "value": true},
        {"op": "replace", "path": "/spec/conversion", "value": {"strategy": "Webhook", "webhook": webhook}},
    ]));
    fleet.hub.apply(&[namespace(other), policy(other, selecting(&[database("db")]))]);
    fleet.hub.until(
        &at("propagationpolicies", other, "all"),
        reason_is("Matched", "TemplateUnreadable"),
    );
    fleet.hub.apply(&[with(current, json!({"spec": {"size": 2}}))]);
    let copy = at(&format!("databases.{group}"), own, "db");
    fleet.members[0].until(&copy, |copy| copy["spec"]["size"] == 2);
    // It would keep the hub from deleting any Namespace.
    fleet.hub.patch(
        &place,
        json!([{"op": "replace", "path": "/spec/conversion", "value": {"strategy": "None"}}]),
    );
}
