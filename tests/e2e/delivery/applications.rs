//! Whole applications stay whole, and keep their data, through outages, drains and edits.

use serde_json::{Value, json};

use crate::harness::*;

const SUPPRESSED: &str = "EvictionSuppressed";

pub(super) fn governing(ns: &str, objects: &[Value], spec: Value) -> Value {
    policy(ns, with(selecting(objects), spec))
}

/// Applies the objects and a policy that selects them, and waits until that is Ready.
pub(super) fn place(fleet: &Fleet, ns: &str, objects: &[Value], spec: Value) {
    fleet.hub.apply(&[&[namespace(ns)], objects, &[governing(ns, objects, spec)]].concat());
    until_policy_ready(fleet, ns, objects.len());
}

#[track_caller]
fn until_policy_ready(fleet: &Fleet, ns: &str, templates: usize) {
    let place = at("propagationpolicies", ns, "all");
    fleet.hub.until(&place, |policy| is_ready(policy) && policy["status"]["ready"] == templates);
}

pub(super) fn with_dependencies(spec: Value) -> Value {
    with(spec, json!({"propagateDeps": true}))
}

#[track_caller]
pub(super) fn until_on(fleet: &Fleet, object: &Ref, expected: [bool; 3]) {
    eventually(|| match fleet.copies(object).map(|copy| copy.is_object()) {
        found if found == expected => Ok(()),
        found => Err(format!("{object:?} is on {found:?}")),
    });
}

/// Short tolerations would otherwise act in the outages of later tests.
pub(super) fn forget(fleet: &Fleet, ns: &str) {
    fleet.hub.patch(
        &at("namespaces", "", ns),
        json!({"metadata": {"annotations": {"towline.dev/cascade": "true"}}}),
    );
    fleet.hub.delete(&at("namespaces", "", ns));
    fleet.hub.until_gone(&at("namespaces", "", ns));
    fleet.until_works_are_gone(ns);
}

#[test]
fn an_outage_moves_only_what_holds_no_data_and_each_workload_keeps_what_supports_it() {
    let (fleet, ns) = (exclusive(), "outage-app");
    let [first, second, _] = &fleet.members;
    let database = object("outage.example.com/v1", "Database", ns, "db", json!({}));
    for cluster in [&fleet.hub, first, second] {
        cluster.install(definition_with_status("outage.example.com", "Database"));
    }
    [first, second].iter().for_each(|member| member.offer_volumes(ns, 2));
    let objects = [
        reading(stateful_set(ns, "store"), "conf"),
        reading(deployment(ns, "web", 1), "conf"),
        service(ns, "door"),
        config_map(ns, "conf"),
        database,
    ];
    let mut spec = tolerating(1, in_order(&BOTH));
    spec["placement"]["replicaScheduling"] = json!({"replicaDivisionPreference": "Aggregated"});
    fleet.hub.apply(&[&[namespace(ns)], &objects[..], &[governing(ns, &objects, spec)]].concat());

    // The test is the operator.
    let (db, store) =
        (at("databases.outage.example.com", ns, "db"), at("statefulsets", ns, "store"));
    let waiting = fleet.hub.until(&binding(ns, "db-database"), reason_is("Ready", "Unhealthy"));
    assert_has(message(&waiting, "Ready"), "towline.dev/health: exists");
    first.patch_status(&db, json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    first.apply(&[owned_by(claim(ns, "owned"), &first.get(&db))]);
    until_policy_ready(&fleet, ns, objects.len());
    let supporting = [at("services", ns, "door"), at("configmaps", ns, "conf")];
    let claims = ["data-store-0", "owned"].map(|name| at("persistentvolumeclaims", ns, name));
    let staying = [&supporting[..], &claims, &[db.clone(), store.clone()]].concat();
    let before = first.uids(&staying);

    fleet.stop("member1-agent");
    until_on(&fleet, &at("deployments", ns, "web"), [true, true, false]);
    fleet.hub.until(&binding(ns, "db-database"), reason_is(SUPPRESSED, "MayHoldData"));
    fleet.hub.patch(&store, scale(2));
    let scaled = fleet.hub.until(&binding(ns, "store-statefulset"), |binding| {
        binding["spec"]["replicas"] == 2 && reason_is(SUPPRESSED, "UsesVolumeClaim")(binding)
    });
    assert_eq!(scaled["spec"]["clusters"], json!([{"name": "member1", "replicas": 2}]));
    fleet.until_work("member1", "Deployment", ns, "web", |work| {
        work["spec"]["towline"]["remove"] == true
    });
    fleet.start("member1-agent");
    until_on(&fleet, &at("deployments", ns, "web"), [false, true, false]);
    until_policy_ready(&fleet, ns, objects.len());
    supporting.iter().for_each(|object| until_on(&fleet, object, [true, true, false]));
    assert_eq!(first.uids(&staying), before);
    assert_eq!([second.get(&db), second.get(&store)], [Value::Null, Value::Null]);
    forget(&fleet, ns);
}

#[test]
fn a_clusters_label_moves_no_data_and_an_order_moves_the_workload_without_costing_a_claim() {
    let (fleet, ns) = (exclusive(), "typo");
    let label = |cluster, value: Value| {
        fleet
            .hub
            .patch(&at("clusters", "", cluster), json!({"metadata": {"labels": {"typo": value}}}))
    };
    let [first, second, _] = &fleet.members;
    [first, second].iter().for_each(|member| member.offer_volumes(ns, 1));
    label("member1", json!("prod"));
    let affinity = json!({"labelSelector": {"matchLabels": {"typo": "prod"}}});
    let placement = json!({"clusterAffinity": affinity, "spreadConstraints": [{"maxGroups": 1}]});
    place(
        &fleet,
        ns,
        &[
            reading(stateful_set(ns, "store"), "settings"),
            service(ns, "door"),
            config_map(ns, "settings"),
        ],
        json!({"placement": placement}),
    );
    let store = at("statefulsets", ns, "store");
    let kept = [
        store.clone(),
        at("configmaps", ns, "settings"),
        at("persistentvolumeclaims", ns, "data-store-0"),
        at("services", ns, "door"),
    ];
    let before = first.uids(&kept);

    label("member2", json!("prod"));
    label("member1", json!("prdo"));
    let held = fleet
        .hub
        .until(&binding(ns, "store-statefulset"), reason_is(SUPPRESSED, "UsesVolumeClaim"));
    assert_has(message(&held, SUPPRESSED), "towline activate statefulset/store -n typo");
    assert_eq!(held["spec"]["clusters"][0]["name"], "member1");

    assert_has(&fleet.run("activate statefulset/store -n typo"), "Activated 1.");
    until_on(&fleet, &store, [true, true, false]);
    for (kind, name) in [("StatefulSet", "store"), ("Service", "door"), ("ConfigMap", "settings")] {
        fleet.until_work("member1", kind, ns, name, Value::is_null);
    }
    assert_eq!(first.uids(&kept), before);

    // No Work remembers the orphan now. Another workload takes its ConfigMap back, and then leaves.
    let visitor = [reading(deployment(ns, "visitor", 1), "settings")];
    let send_visitor_to = |cluster| {
        let policy = governing(ns, &visitor, with_dependencies(on(&[cluster])));
        fleet.hub.apply(&[with(policy, json!({"metadata": {"name": "visitor"}}))]);
    };
    fleet.hub.apply(&visitor);
    send_visitor_to("member1");
    fleet.until_work("member1", "ConfigMap", ns, "settings", is_ready);
    send_visitor_to("member2");
    until_on(&fleet, &at("deployments", ns, "visitor"), [false, true, false]);
    fleet.until_work("member1", "ConfigMap", ns, "settings", Value::is_null);
    assert_eq!(first.uids(&kept), before);
    eventually(|| match fleet.run("explain cluster/member1") {
        text if text.contains("typo/settings: it was released earlier") => Ok(()),
        text => Err(text),
    });

    BOTH.iter().for_each(|cluster| drop(label(cluster, Value::Null)));
    forget(&fleet, ns);
    first.delete(&at("namespaces", "", ns));
    first.until_gone(&store);
}

#[test]
fn a_drain_stops_first_what_must_not_run_twice_lets_a_job_finish_and_leaves_data() {
    let (fleet, ns) = (exclusive(), "drained-app");
    let [_, second, third] = &fleet.members;
    third.offer_volumes(ns, 1);
    let single =
        with(deployment(ns, "single", 1), json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let objects =
        [single, stateful_set(ns, "store"), job(ns, "run", json!({})), service(ns, "door")];
    let paused = fleet.pause(&["member3-kubelet"]);
    fleet.hub.apply(
        &[
            &[namespace(ns)],
            &objects[..],
            &[governing(ns, &objects, in_order(&["member3", "member2"]))],
        ]
        .concat(),
    );
    fleet.hub.until(&binding(ns, "run-job"), |binding| {
        message(binding, "Ready").contains("the Job has no ready pod")
    });
    let pod = eventually(|| {
        let mut pods = third.list("pods", ns).into_iter();
        pods.find(|pod| pod["metadata"]["labels"]["app"] == "single").ok_or("no pod".into())
    });
    let pod = ref_to("pods", &pod);
    third.patch(&pod, json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    let staying =
        [at("statefulsets", ns, "store"), at("jobs", ns, "run"), at("services", ns, "door")];
    let before = third.uids(&staying);

    let said = fleet.run_failing("drain member3 --timeout=1s");
    fleet.hub.until(&binding(ns, "run-job"), reason_is(SUPPRESSED, "JobRunning"));
    third.until(&pod, |pod| pod["metadata"]["deletionTimestamp"].is_string());
    fleet.hub.until(&binding(ns, "single-deployment"), |binding| {
        message(binding, "Ready").contains("is stopped first")
    });
    assert_eq!(second.get(&at("deployments", ns, "single")), Value::Null, "{said}");
    drop(paused);
    third.patch(&pod, json!({"metadata": {"finalizers": null}}));
    until_on(&fleet, &at("deployments", ns, "single"), [false, true, false]);
    fleet.hub.until(&binding(ns, "run-job"), reason_is(SUPPRESSED, "JobEnded"));
    let said = fleet.run_failing("drain member3");
    assert_has(&said, "StatefulSet drained-app/store cannot move");
    assert_has(&said, "Service drained-app/door stays with a workload");
    assert_eq!(third.uids(&staying), before);
    fleet.run("uncordon member3");
    forget(&fleet, ns);
}

#[test]
fn a_move_waits_for_a_refused_dependency_and_for_a_jobs_pod() {
    let (fleet, ns) = (shared(), "unproven");
    let [first, second, _] = &fleet.members;
    let objects = [reading(deployment(ns, "app", 1), "conf"), job(ns, "run", json!({}))];
    fleet.hub.apply(&[namespace(ns), config_map(ns, "conf")]);
    place(fleet, ns, &objects, with_dependencies(on(&["member1"])));
    let old = [at("deployments", ns, "app"), at("configmaps", ns, "conf"), at("jobs", ns, "run")];
    let before = first.uids(&old);
    let quota = second.forbid_pods(ns);
    second.apply(&[with(config_map(ns, "conf"), colour("theirs"))]);

    fleet.hub.apply(&[governing(ns, &objects, with_dependencies(on(&["member2"])))]);
    fleet.hub.until(&binding(ns, "run-job"), |binding| {
        message(binding, "Ready").contains("the Job has no pod")
    });
    assert_eq!(first.uids(&old), before);
    second.delete(&quota);
    // Any change wakes the member's controllers from their backoff.
    second.patch(&old[0], json!({"metadata": {"annotations": {"wake": "up"}}}));
    let lacking =
        fleet.hub.until(&binding(ns, "app-deployment"), reason_is("Ready", "DependencyNotReady"));
    assert_has(message(&lacking, "Ready"), "it needs ConfigMap conf, which the member refuses");
    fleet.run_failing("wait deploy/app -n unproven --timeout=1s");
    assert_eq!(first.uids(&old[..2]), before[..2]);

    second.delete(&old[1]);
    old.iter().for_each(|object| until_on(fleet, object, [false, true, false]));
}

#[test]
fn narrowing_a_policy_keeps_the_only_healthy_copy_and_retained_replicas_must_really_run() {
    let (fleet, ns) = (shared(), "narrowed");
    let [first, second, _] = &fleet.members;
    let retain =
        json!({"metadata": {"labels": {"resourcetemplate.karmada.io/retain-replicas": "true"}}});
    let (objects, app) = ([with(deployment(ns, "app", 4), retain)], at("deployments", ns, "app"));
    place(fleet, ns, &objects, with(on(&BOTH), divided()));
    let before = first.uids(std::slice::from_ref(&app));
    fleet.hub.apply(&[governing(ns, &objects, with(on(&["member2"]), divided()))]);
    let bound = binding(ns, "app-deployment");
    fleet
        .hub
        .until(&bound, |binding| message(binding, "Ready").contains("it runs 2 of the 4 replicas"));
    fleet.hub.until(&app, |template| template["status"]["readyReplicas"] == 2);
    assert_eq!(first.uids(std::slice::from_ref(&app)), before);
    second.patch(&app, scale(4));
    until_on(fleet, &app, [false, true, false]);

    let ns = "narrowed-whole";
    let (objects, app) = ([deployment(ns, "app", 1)], at("deployments", ns, "app"));
    place(fleet, ns, &objects, on(&["member1"]));
    let (before, bound) = (first.uids(std::slice::from_ref(&app)), binding(ns, "app-deployment"));
    second.forbid_pods(ns);
    fleet.hub.apply(&[governing(ns, &objects, on(&BOTH))]);
    fleet.hub.until(&bound, reason_is("Ready", "Unhealthy"));
    fleet.hub.apply(&[governing(ns, &objects, on(&["member2"]))]);
    fleet.hub.until(&bound, |binding| {
        reason_is("Ready", "Unhealthy")(binding) && binding["status"]["summary"]["leaving"] == 1
    });
    assert_eq!(
        fleet.work("member1", "Deployment", ns, "app")["spec"]["towline"]["remove"],
        Value::Null
    );
    assert_eq!(first.uids(&[app]), before);
}

#[test]
fn a_pruned_config_map_stays_where_a_halted_rollout_still_names_it_and_suspension_covers_it() {
    let (fleet, ns) = (shared(), "pruned-app");
    let spec = with_dependencies(json!({"towline": {"rollout": {"maxUnavailable": 1}}}));
    let objects = [reading(deployment(ns, "app", 1), "old")];
    fleet.hub.apply(&[namespace(ns), config_map(ns, "old")]);
    place(fleet, ns, &objects, spec.clone());
    let [old, new] = ["old", "new"].map(|name| at("configmaps", ns, name));
    let uids = || fleet.copies(&old).map(|copy| copy["metadata"]["uid"].clone());
    let before = uids();

    let next = reading(deployment(ns, "app", 1), "new");
    let broken = with_container(next.clone(), json!({"image": "example.com/broken:2"}));
    fleet.hub.apply(&[config_map(ns, "new"), broken]);
    fleet.hub.delete(&old);
    fleet.hub.until_gone(&old);
    fleet.hub.until(&binding(ns, "app-deployment"), reason_is("Ready", "Unhealthy"));
    fleet.hub.until(&binding(ns, "old-configmap"), |binding| {
        message(binding, "Ready").contains("member3: the copy stays until Deployment app")
    });
    assert_eq!(uids(), before);
    fleet.hub.apply(&[next]);
    until_on(fleet, &old, [false; 3]);
    fleet.until_ready(ns, "new-configmap");

    fleet.hub.apply(&[governing(
        ns,
        &objects,
        with(spec, json!({"suspension": {"dispatching": true}})),
    )]);
    fleet.until_work("member1", "Deployment", ns, "app", |work| {
        work["spec"]["suspendDispatching"] == true
    });
    fleet.hub.patch(&new, colour("blue"));
    fleet.hub.until(&binding(ns, "new-configmap"), |binding| {
        message(binding, "Ready")
            .contains("member1: it keeps the previous revision until dispatching resumes")
    });
    fleet.until_copies(&new, "/data/colour", json!(["red", "red", "red"]));
}

#[test]
fn a_cron_jobs_running_job_keeps_what_it_was_started_with_and_one_started_by_hand_is_waited_for() {
    let (fleet, ns) = (exclusive(), "cron-job");
    let third = &fleet.members[2];
    // The gate keeps the simulated kubelet from ending the pod.
    let gated = json!({"template": {"spec": {"schedulingGates": [{"name": "example.com/held"}]}}});
    let job_reading = |name, config| reading(job(ns, name, gated.clone()), config);
    let cron_job = |config| {
        let template = json!({"spec": job_reading("any", config)["spec"]});
        let spec = json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": template});
        object("batch/v1", "CronJob", ns, "nightly", json!({"spec": spec}))
    };
    let (nightly, old) = (at("cronjobs", ns, "nightly"), at("configmaps", ns, "old"));
    fleet.hub.apply(&[namespace(ns), config_map(ns, "old"), config_map(ns, "new")]);
    place(&fleet, ns, &[cron_job("old")], with_dependencies(in_order(&["member3", "member2"])));
    let start = |name, config| {
        let uid = &third.get(&nightly)["metadata"]["uid"];
        let owner = json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": uid, "controller": true});
        let owned = json!({"metadata": {"ownerReferences": [owner]}});
        third.apply(&[with(job_reading(name, config), owned)]);
        third.until(&at("jobs", ns, name), |job| job["status"]["active"] == 1)
    };

    let uid = start("scheduled", "old")["metadata"]["uid"].take();
    let active = json!([{"kind": "Job", "namespace": ns, "name": "scheduled", "uid": uid}]);
    third.patch_status(&nightly, json!({"active": active}));
    fleet.hub.until(&nightly, |template| template["status"]["active"][0].is_object());
    fleet.hub.apply(&[cron_job("new")]);
    third.until(&at("configmaps", ns, "new"), Value::is_object);
    until_policy_ready(&fleet, ns, 1);
    fleet.hub.delete(&old);
    fleet.hub.until(&binding(ns, "old-configmap"), |binding| {
        message(binding, "Ready").contains("the copy stays until CronJob nightly")
    });
    assert!(third.get(&old).is_object());
    third.delete(&at("jobs", ns, "scheduled"));
    third.until_gone(&old);

    start("by-hand", "new");
    fleet.run_failing("drain member3 --timeout=1s");
    fleet.until_work("member3", "CronJob", ns, "nightly", |work| {
        message(work, "Ready").contains("the Job by-hand has yet to finish")
    });
    assert_eq!(fleet.copies(&nightly).map(|copy| copy.is_object()), [false, false, true]);
    third.delete(&at("jobs", ns, "by-hand"));
    until_on(&fleet, &nightly, [false, true, false]);
    fleet.run("uncordon member3");
    forget(&fleet, ns);
}
