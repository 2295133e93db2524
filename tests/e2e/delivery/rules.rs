//! Users' rules for a kind, shipped rules, and what a custom resource gets with neither.

use serde_json::{Value, json};

use crate::harness::*;

const RULES: &str = "resourceinterpretercustomizations";

fn install_everywhere(fleet: &Fleet, crd: &Value) {
    for cluster in fleet.members.iter().chain([&fleet.hub]) {
        cluster.install(crd.clone());
    }
}

/// Plays the operator: writes a status for the generation that the member has.
fn operate(member: &Cluster, object: &Ref, status: Value) {
    let generation = member.until_present(object)["metadata"]["generation"].clone();
    member.patch_status(object, with(json!({"observedGeneration": generation}), status));
}

fn until_said(fleet: &Fleet, ns: &str, name: &str, part: &str) -> Value {
    fleet.hub.until(&binding(ns, name), |binding| {
        !is_ready(binding) && message(binding, "Ready").contains(part)
    })
}

#[test]
fn a_rule_divides_a_workload_sends_what_it_needs_stops_a_bad_revision_and_sums_its_status() {
    let (fleet, ns) = (shared(), "search");
    let news = at("crawlers.search.example.com", ns, "news");
    let image = "/spec/pod/spec/containers/0/image";
    let set_image = |to: &str| json!([{"op": "replace", "path": image, "value": to}]);
    fleet.hub.kubectl("apply -f deploy/examples/crawler-rule.yaml");
    fleet.hub.until(&at(RULES, "", "crawlers"), |rule| {
        is_ready(rule) && condition(rule, "Matched")["status"] == "True"
    });
    fleet.hub.kubectl("wait --for=condition=Established crd/crawlers.search.example.com");
    fleet.run("wait cpp/crawlers");
    assert_has(&fleet.run("preview -f deploy/examples/crawler.yaml"), "2 replicas");
    fleet.hub.kubectl("apply -f deploy/examples/crawler.yaml");
    fleet.until_copies(&news, "/spec/workers", json!([2, 2, 2]));
    fleet.until_copies(&at("secrets", ns, "login"), "/type", json!(["Opaque", "Opaque", "Opaque"]));
    let seeds = at("configmaps", ns, "newspapers");
    fleet.until_copies(&seeds, "/metadata/labels/crawler", json!(["news", "news", "news"]));
    let placed = until_said(fleet, ns, "news-crawler", "the operator has not seen this change");
    assert_eq!(placed["spec"]["replicaRequirements"]["resourceRequest"], json!({"cpu": "100m"}));

    for member in &fleet.members {
        operate(member, &news, json!({"busyWorkers": 2, "queue": "private"}));
    }
    fleet.run("wait crawler/news -n search");
    fleet.hub.until(&news, |news| news["status"] == json!({"busyWorkers": 6}));
    let work = fleet.work("member1", "Crawler", ns, "news");
    assert_eq!(work["status"]["manifestStatuses"][0]["status"], json!({"busyWorkers": 2}));

    // A dependency that goes by labels comes and goes with them.
    let labelled = json!({"metadata": {"labels": {"crawler": "news"}}});
    fleet.hub.apply(&[with(config_map(ns, "blogs"), labelled)]);
    let blogs = at("configmaps", ns, "blogs");
    fleet.until_copies(&blogs, "/data/colour", json!(["red", "red", "red"]));
    fleet.hub.patch(&blogs, json!({"metadata": {"labels": null}}));
    fleet.until_copies(&blogs, "/data/colour", json!([null, null, null]));

    let first = &fleet.members[0];
    first.patch(&news, json!({"spec": {"paused": true}}));
    operate(first, &news, json!({}));
    fleet.until_ready(ns, "news-crawler");
    fleet.hub.patch(&news, set_image("bad"));
    first.until(&news, |news| news.pointer(image).unwrap() == "bad");
    operate(first, &news, json!({"busyWorkers": 0, "trouble": "the site refuses us"}));
    until_said(fleet, ns, "news-crawler", "member1: the site refuses us");
    fleet.hub.until(&news, |news| news["status"] == json!({"busyWorkers": 4}));
    until_settled(fleet, ns);
    let good = "example.com/crawler:v1";
    fleet.until_copies(&news, image, json!(["bad", good, good]));
    fleet.until_copies(&news, "/spec/paused", json!([true, false, false]));

    // Without the rule, nothing is multiplied and nothing is deleted.
    fleet.hub.delete(&at(RULES, "", "crawlers"));
    fleet.hub.until(&binding(ns, "news-crawler"), reason_is("Ready", "CannotDivide"));
    fleet.until_copies(&news, "/spec/paused", json!([false, false, false]));
    until_settled(fleet, ns);
    fleet.until_copies(&news, "/spec/workers", json!([2, 2, 2]));
    fleet.until_copies(&seeds, "/metadata/labels/crawler", json!(["news", "news", "news"]));
}

#[test]
fn a_script_that_fails_or_loops_holds_its_own_objects_and_a_mended_one_frees_them() {
    let (fleet, ns) = (shared(), "runaway");
    install_everywhere(fleet, &definition("runaway.example.com", "Gizmo"));
    let teach = |scripts: &[(&str, &str)]| {
        fleet.hub.apply(&[rule("gizmos", "runaway.example.com/v1", "Gizmo", scripts)]);
    };
    let gizmo = object("runaway.example.com/v1", "Gizmo", ns, "one", json!({"spec": {"size": 1}}));
    let one = at("gizmos.runaway.example.com", ns, "one");
    let objects = [gizmo, config_map(ns, "other")];
    let placing = |cluster| policy(ns, with(selecting(&objects), on(&[cluster])));
    fleet.hub.apply(&[&[namespace(ns), placing("member1")], &objects[..]].concat());
    fleet.until_ready(ns, "one-gizmo");

    teach(&[("healthInterpretation", "function InterpretHealth(o)\n  return o.spec.size >\nend")]);
    let broken = fleet.hub.until(&at(RULES, "", "gizmos"), reason_is("Ready", "InvalidScript"));
    assert_has(message(&broken, "Ready"), "line 3");
    until_said(fleet, ns, "one-gizmo", "member1: rule gizmos, InterpretHealth, line 3");

    let looping = "function InterpretHealth(o)\n  while true do pcall(function() while true do end end) end\nend";
    teach(&[("healthInterpretation", looping)]);
    let held = until_said(fleet, ns, "one-gizmo", "member1: rule gizmos, InterpretHealth, line 2");
    assert_eq!(condition(&held, "Ready")["reason"], "HealthUnknown");

    teach(&[("replicaResource", "function GetReplicas(o)\n  return o.spec.no.such\nend")]);
    let held = until_said(fleet, ns, "one-gizmo", "rule gizmos, GetReplicas, line 2");
    assert_eq!(condition(&held, "Ready")["reason"], "RuleFailed");
    fleet.hub.apply(&[placing("member2")]);
    fleet.members[1].until_present(&at("configmaps", ns, "other"));
    until_settled(fleet, ns);
    fleet.until_copies(&one, "/spec/size", json!([1, null, null]));

    teach(&[("healthInterpretation", "function InterpretHealth(o) return o.spec.size == 1 end")]);
    fleet.until_copies(&one, "/spec/size", json!([null, 1, null]));
    fleet.until_ready(ns, "one-gizmo");

    let refused = |rule| fleet.hub.try_apply(&[rule]).unwrap_err();
    let components = rule("parts", "example.com/v1", "Gizmo", &[("componentResource", "")]);
    assert_has(&refused(components), "Towline does not support componentResource");
    let spying = rule("spy", "v1", "Secret", &[("statusReflection", "")]);
    assert_has(&refused(spying), "a rule for Secrets may have only retention");
}

#[test]
fn with_no_rule_the_scale_subresource_divides_and_any_other_count_is_refused() {
    let (fleet, ns) = (shared(), "unruled");
    let mut pools = definition_with_status("unruled.example.com", "Pool");
    pools["spec"]["versions"][0]["subresources"]["scale"] =
        json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.replicas"});
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"replicas": {"type": "integer"}}});
    pools["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
        json!({"status": status});
    install_everywhere(fleet, &pools);
    install_everywhere(fleet, &definition("unruled.example.com", "Flock"));
    let indexed = json!({"completionMode": "Indexed", "completions": 6, "parallelism": 6});
    let objects = [
        object("unruled.example.com/v1", "Pool", ns, "pool", json!({"spec": {"size": 6}})),
        object("unruled.example.com/v1", "Flock", ns, "flock", scale(6)),
        job(ns, "indexed", indexed),
    ];
    let one_at_a_time = json!({"towline": {"rollout": {"maxUnavailable": 1}}});
    let placing = policy(ns, with(selecting(&objects), with(divided(), one_at_a_time)));
    fleet.hub.apply(&[&[namespace(ns), placing], &objects[..]].concat());
    let pool = at("pools.unruled.example.com", ns, "pool");
    fleet.until_copies(&pool, "/spec/size", json!([2, 2, 2]));
    for refused in ["flock-flock", "indexed-job"] {
        let refused = fleet.hub.until(&binding(ns, refused), reason_is("Ready", "CannotDivide"));
        assert_eq!(refused["spec"]["clusters"], Value::Null);
    }

    let says = |truth| json!({"replicas": 2, "conditions": [{"type": "Ready", "status": truth}]});
    for member in &fleet.members {
        member.patch_status(&pool, says("True"));
    }
    fleet.hub.kubectl(&format!(
        "-n {ns} wait --for=condition=Ready pools.unruled.example.com/pool --timeout=2m"
    ));
    assert_eq!(fleet.hub.get(&pool)["status"]["replicas"], 6);

    // A status that the CRD refuses does not leave the last one saying Ready.
    let summing = "function AggregateStatus(o) o.status.replicas = 'many'; return o end";
    fleet.hub.apply(&[rule(
        "pools",
        "unruled.example.com/v1",
        "Pool",
        &[("statusAggregation", summing)],
    )]);
    until_said(
        fleet,
        ns,
        "pool-pool",
        "rule pools, AggregateStatus: it returned a status that the hub refuses",
    );
    fleet.hub.until(&pool, |pool| pool["status"]["conditions"][0]["status"] == "Unknown");
    fleet.hub.delete(&at(RULES, "", "pools"));
    fleet.until_ready(ns, "pool-pool");

    // Its status names no generation, so the old Ready does not carry the edit on.
    fleet.hub.patch(&pool, json!({"spec": {"image": "bad"}}));
    until_said(fleet, ns, "pool-pool", "its controller is given 10s to react");
    fleet.members[0].patch_status(&pool, says("False"));
    until_said(fleet, ns, "pool-pool", "member1: Ready is False");
    fleet.hub.until(&pool, |pool| pool["status"]["conditions"][0]["status"] == "False");
    until_settled(fleet, ns);
    fleet.until_copies(&pool, "/spec/image", json!(["bad", null, null]));
}

#[test]
fn an_argo_rollout_is_divided_sent_with_its_settings_and_not_ready_while_degraded() {
    let (fleet, ns) = (shared(), "argo");
    // The CRD travels with the Rollout, and the first member to serve it must not get every replica.
    let crd = [definition_with_status("argoproj.io", "Rollout")];
    fleet.hub.install(crd[0].clone());
    let kind = json!({"apiVersion": "argoproj.io/v1", "kind": "Rollout"});
    let web = [with(reading(deployment(ns, "web", 6), "settings"), kind)];
    let placing =
        policy(ns, with(selecting(&web), with(divided(), json!({"propagateDeps": true}))));
    fleet.hub.apply(&[namespace(ns), config_map(ns, "settings"), web[0].clone(), placing]);
    fleet.hub.until(&binding(ns, "web-rollout"), reason_is("Ready", "NoClusterFit"));
    fleet.hub.apply(&[cluster_policy("argo", selecting(&crd))]);
    let rollout = at("rollouts.argoproj.io", ns, "web");
    fleet.until_copies(&rollout, "/spec/replicas", json!([2, 2, 2]));
    fleet.until_copies(
        &at("configmaps", ns, "settings"),
        "/data/colour",
        json!(["red", "red", "red"]),
    );
    until_said(fleet, ns, "web-rollout", "ready on 0 of 3");
    let health = |value: Value| json!({"metadata": {"annotations": {"towline.dev/health": value}}});
    fleet.hub.patch(&rollout, health("exists".into()));
    fleet.until_ready(ns, "web-rollout");
    fleet.hub.patch(&rollout, health(Value::Null));
    until_said(fleet, ns, "web-rollout", "ready on 0 of 3");

    let status = |phase| json!({"observedGeneration": "1", "phase": phase, "availableReplicas": 2});
    for member in &fleet.members {
        member.patch_status(&rollout, status("Healthy"));
    }
    fleet.until_ready(ns, "web-rollout");
    fleet.hub.until(&rollout, |web| {
        web["status"]["phase"] == "Healthy" && web["status"]["availableReplicas"] == 6
    });
    fleet.members[1]
        .patch_status(&rollout, with(status("Degraded"), json!({"message": "aborted"})));
    let degraded = until_said(fleet, ns, "web-rollout", "aborted");
    assert_eq!(condition(&degraded, "Ready")["reason"], "Unhealthy");
    fleet.hub.until(&rollout, |web| web["status"]["phase"] == "Degraded");

    // A user's rule wins.
    let lenient = [("healthInterpretation", "function InterpretHealth(o) return true end")];
    fleet.hub.apply(&[rule("rollouts", "argoproj.io/v1", "Rollout", &lenient)]);
    fleet.until_ready(ns, "web-rollout");
}
