//! What the agent does about trouble that only it can see.

use serde_json::{Value, json};

use crate::harness::*;

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// The Work that `send` makes for this object.
fn work_of(ns: &str, object: &Value) -> Ref {
    at("works", "karmada-es-member1", &format!("{ns}-{}", name_of(object)))
}

/// Puts objects on member1 by Works of their own, so that the test chooses every order.
fn send(fleet: &Fleet, ns: &str, objects: &[&Value]) {
    let work = |object: &&Value| {
        raw_work(&format!("{ns}-{}", name_of(object)), (*object).clone(), json!({}))
    };
    fleet.hub.apply(&objects.iter().map(work).collect::<Vec<_>>());
    for object in objects {
        fleet
            .hub
            .until(&work_of(ns, object), |work| condition(work, "Applied")["status"] == "True");
    }
}

fn order_removal(fleet: &Fleet, ns: &str, object: &Value, reason: &str) -> Ref {
    let work = work_of(ns, object);
    fleet.hub.patch(&work, json!({"spec": {"towline": {"remove": true, "removeReason": reason}}}));
    work
}

fn remove(fleet: &Fleet, ns: &str, object: &Value, reason: &str) {
    fleet.hub.until_gone(&order_removal(fleet, ns, object, reason));
}

/// Waits until these are member1's orphans in the namespace, with these reasons.
#[track_caller]
fn until_orphans(fleet: &Fleet, ns: &str, expected: Value) {
    eventually(|| {
        let cluster = fleet.hub.get(&at("clusters", "", "member1"));
        let orphans = cluster["status"]["orphans"]["objects"].as_array().into_iter().flatten();
        let found: Value = orphans
            .filter(|orphan| orphan["namespace"] == ns)
            .map(|orphan| (orphan["name"].as_str().unwrap(), orphan["reason"].clone()))
            .collect();
        if found == expected { Ok(()) } else { Err(found.to_string()) }
    });
}

#[test]
fn a_removal_that_no_user_ordered_leaves_what_would_cost_a_claim() {
    let (fleet, ns) = (exclusive(), "spared");
    let member = &fleet.members[0];
    member.apply(&[namespace(ns)]);
    member.install(definition("spared.example.com", "Database"));
    let database = object("spared.example.com/v1", "Database", ns, "db", json!({}));
    let [set, plain, harmless] =
        [stateful_set(ns, "set"), claim(ns, "plain"), config_map(ns, "harmless")];
    let all = [&database, &set, &plain, &harmless];
    send(&fleet, ns, &all);

    // As an operator would, with an owner in between. The other claim's owners form a ring.
    let db = at("databases.spared.example.com", ns, "db");
    let [between, ring] = ["between", "ring"].map(|name| at("configmaps", ns, name));
    member.apply(&[owned_by(config_map(ns, "between"), &member.get(&db)), config_map(ns, "ring")]);
    member.apply(&[
        owned_by(claim(ns, "owned"), &member.get(&between)),
        owned_by(config_map(ns, "ring"), &member.get(&ring)),
        owned_by(claim(ns, "aside"), &member.get(&ring)),
    ]);
    let claims =
        ["data-set-0", "owned", "plain"].map(|name| at("persistentvolumeclaims", ns, name));
    let uids = || {
        let kept = claims.iter().cloned().chain([db.clone(), at("statefulsets", ns, "set")]);
        kept.map(|place| member.until_present(&place)["metadata"]["uid"].take()).collect::<Vec<_>>()
    };
    let before = uids();

    all.iter().for_each(|object| remove(&fleet, ns, object, "NoLongerWanted"));
    assert!(member.get(&at("configmaps", ns, "harmless")).is_null());
    let reason = "deleting it would delete the volume claim spared/owned";
    let left = json!({
        "db": reason,
        "set": "deleting it would delete its volume claims (whenDeleted: Delete)",
        "plain": "it is a volume claim, and may hold data",
    });
    until_orphans(&fleet, ns, left.clone());
    assert_has(&fleet.run("explain cluster/member1"), &format!("spared/db: {reason}"));

    // The others keep their reasons through a crash, and this one is taken back.
    fleet.kill("member1-agent");
    fleet.start("member1-agent");
    send(&fleet, ns, &[&set]);
    until_orphans(&fleet, ns, json!({"db": left["db"], "plain": left["plain"]}));
    assert_eq!(uids(), before);

    assert_has(&fleet.run("prune member1 --yes"), reason);
    remove(&fleet, ns, &set, "TemplateDeleted");
    claims.iter().for_each(|claim| member.until_gone(claim));
    until_orphans(&fleet, ns, json!({}));
}

#[test]
fn an_agent_that_cannot_see_the_claims_holds_and_says_why() {
    let (fleet, ns) = (exclusive(), "unseen-claims");
    let (member, app, copy) =
        (&fleet.members[0], config_map(ns, "app"), at("configmaps", ns, "app"));
    member.apply(&[namespace(ns)]);
    let faulty = FaultyProxy::in_front_of(member);
    let _diverted = fleet.reconfigured("member1", |config| faulty.divert(config));
    send(&fleet, ns, &[&app]);
    let before = member.version(&copy);

    faulty.refuse_lists("persistentvolumeclaims", 403);
    let work = order_removal(&fleet, ns, &app, "Replaced");
    fleet.hub.until(&work, |work| message(work, "Ready").contains("would cost a volume claim"));
    assert_eq!(member.version(&copy), before);
    faulty.recover();
    member.until_gone(&copy);
    fleet.hub.until_gone(&work);
}

#[test]
fn an_orphaning_deletion_keeps_pods_and_claims_for_the_next_object() {
    let (fleet, ns) = (shared(), "orphaning");
    let (member, set) = (&fleet.members[0], stateful_set(ns, "set"));
    member.apply(&[namespace(ns)]);
    send(fleet, ns, &[&set]);
    let kept = [at("pods", ns, "set-0"), at("persistentvolumeclaims", ns, "data-set-0")];
    let uids_under_present_set = || {
        let owner = member.version(&at("statefulsets", ns, "set")).0;
        let is_owned = |object: &Value| object["metadata"]["ownerReferences"][0]["uid"] == owner;
        member.until(&kept[0], is_owned);
        kept.each_ref().map(|place| member.until_present(place)["metadata"]["uid"].take())
    };
    let before = uids_under_present_set();
    member.until(&kept[1], |claim| claim["metadata"]["ownerReferences"].is_array());

    remove(fleet, ns, &set, "TemplateOrphaned");
    assert!(member.get(&at("statefulsets", ns, "set")).is_null());
    send(fleet, ns, &[&set]);
    assert_eq!(uids_under_present_set(), before);
}

#[test]
fn what_is_stopped_first_is_removed_only_once_its_pods_are_gone() {
    let (fleet, ns) = (shared(), "stopped-first");
    let member = &fleet.members[0];
    member.apply(&[namespace(ns)]);
    member.install(definition("stopped.example.com", "Runner"));
    let runner = object("stopped.example.com/v1", "Runner", ns, "runner", json!({}));
    let app = deployment(ns, "app", 1);
    send(fleet, ns, &[&app, &runner]);
    // These references do not block their owner's deletion.
    let owner = at("runners.stopped.example.com", ns, "runner");
    member.apply(&[owned_by(deployment(ns, "run", 1), &member.get(&owner))]);

    for (object, label, waits) in [(&app, "app", "its pods"), (&runner, "run", "the pod run-")] {
        let pod = eventually(|| {
            let mut pods = member.list("pods", ns).into_iter();
            pods.find(|pod| pod["metadata"]["labels"]["app"] == label).ok_or("no pod".into())
        });
        let pod = ref_to("pods", &pod);
        member.patch(&pod, json!({"metadata": {"finalizers": ["example.com/slow"]}}));
        let work = order_removal(fleet, ns, object, "StoppedFirst");
        fleet.hub.until(&work, |work| message(work, "Ready").contains(waits));
        member.patch(&pod, json!({"metadata": {"finalizers": null}}));
        fleet.hub.until_gone(&work);
        assert!(member.get(&pod).is_null());
    }
}

#[test]
fn what_kubernetes_makes_is_released_and_never_taken_over_or_deleted() {
    let (fleet, ns) = (shared(), "built-in");
    let member = &fleet.members[0];
    let role = |name| object("rbac.authorization.k8s.io/v1", "ClusterRole", "", name, json!({}));
    let (view, taken) =
        (at("clusterroles", "", "system:basic-user"), at("clusterroles", "", "taken"));
    let before = member.version(&view);
    let always = json!({"whenToTakeOver": "Always"});
    fleet.hub.apply(&[raw_work("built-in-view", role("system:basic-user"), always)]);
    let is_refused = |work: &Value| message(work, "Ready").contains("Kubernetes itself makes");
    fleet.hub.until(&work_of(ns, &role("view")), is_refused);
    remove(fleet, ns, &role("view"), "TemplateDeleted");
    assert_eq!(member.version(&view), before);

    // This one stands as the first release left those that it took over.
    send(fleet, ns, &[&role("taken")]);
    let bootstrap = json!({"kubernetes.io/bootstrapping": "rbac-defaults"});
    member.patch(&taken, json!({"metadata": {"labels": bootstrap}}));
    member.until(&taken, |role| role["metadata"]["labels"] == bootstrap);
    let before = member.version(&taken);
    remove(fleet, ns, &role("taken"), "TemplateDeleted");
    assert_eq!(member.version(&taken), before);
}

/// Its `v2` has the field `lamp`, which `v1` has not.
fn two_versions(group: &str, v1_served: bool) -> Value {
    let version = |name: &str, served: bool, fields: Value| {
        let spec = json!({"type": "object", "properties": fields});
        let schema = json!({"type": "object", "properties": {"spec": spec}});
        json!({"name": name, "served": served, "storage": name == "v2", "schema": {"openAPIV3Schema": schema}})
    };
    let old = json!({"depth": {"type": "integer"}, "note": {"type": "string"}});
    let new = with(old.clone(), json!({"lamp": {"type": "string"}}));
    let versions = [version("v1", v1_served, old), version("v2", true, new)];
    with(definition(group, "Buoy"), json!({"spec": {"versions": versions}}))
}

#[test]
fn an_object_that_is_too_deep_or_whose_version_is_retired_can_be_deleted() {
    let (fleet, ns) = (shared(), "undeletable");
    let member = &fleet.members[0];
    member.apply(&[namespace(ns)]);
    member.install(definition("too-deep.example.com", "Gear"));
    member.install(two_versions("retired.example.com", true));
    let gear = object("too-deep.example.com/v1", "Gear", ns, "gear", json!({}));
    let buoy = object("retired.example.com/v1", "Buoy", ns, "buoy", json!({}));
    send(fleet, ns, &[&gear, &buoy]);
    let names = |resource: &str| member.kubectl(&format!("-n {ns} get {resource} -o name"));

    let deep = format!("{}1{}", r#"{"a":"#.repeat(200), "}".repeat(200));
    let patch = |patch: &str| {
        member.kubectl(&format!(
            "-n {ns} patch gears.too-deep.example.com gear --type=merge -p {patch}"
        ))
    };
    patch(&format!(r#"{{"status":{deep},"metadata":{{"finalizers":["example.com/slow"]}}}}"#));
    fleet.hub.until(&work_of(ns, &gear), |work| message(work, "Ready").contains("too deeply"));
    let work = order_removal(fleet, ns, &gear, "NoLongerWanted");
    fleet.hub.until(&work, |work| message(work, "Ready").contains("example.com/slow"));
    patch(r#"{"metadata":{"finalizers":null}}"#);
    fleet.hub.until_gone(&work);
    assert_eq!(names("gears.too-deep.example.com"), "");

    member.apply(&[two_versions("retired.example.com", false)]);
    member.until_gone(&at("buoys.retired.example.com", ns, "buoy"));
    assert_has(&names("buoys.v2.retired.example.com"), "/buoy");
    remove(fleet, ns, &buoy, "TemplateDeleted");
    assert_eq!(names("buoys.v2.retired.example.com"), "");
}

#[test]
fn an_edit_that_needs_a_newer_version_arrives() {
    let (fleet, ns) = (shared(), "newer-version");
    let member = &fleet.members[0];
    member.apply(&[namespace(ns)]);
    member.install(two_versions("newer.example.com", true));
    let buoy = |version: &str, spec: Value| {
        object(&format!("newer.example.com/{version}"), "Buoy", ns, "buoy", json!({"spec": spec}))
    };
    let copy = at("buoys.newer.example.com", ns, "buoy");
    send(fleet, ns, &[&buoy("v1", json!({"depth": 1}))]);
    // Another manager is on record with the old version too.
    let uid = member.patch(&copy, json!({"spec": {"note": "theirs"}}))["metadata"]["uid"].take();

    for spec in [json!({"depth": 1, "lamp": "green"}), json!({"lamp": "red"})] {
        send(fleet, ns, &[&buoy("v2", spec.clone())]);
        let read = member.kubectl(&format!("-n {ns} get buoys.v2.newer.example.com buoy -o json"));
        let read: Value = serde_json::from_str(&read).unwrap();
        assert_eq!(read["spec"], with(spec, json!({"note": "theirs"})));
        assert_eq!(read["metadata"]["uid"], uid);
    }
}

#[test]
fn a_service_that_a_watch_and_a_read_show_differently_is_still_edited() {
    let (fleet, ns) = (shared(), "external-name");
    let member = &fleet.members[0];
    member.apply(&[namespace(ns)]);
    let external = json!({"type": "ExternalName", "externalName": "door.example.com"});
    let internal = json!({"type": "ClusterIP"});
    let mut uids = Vec::new();
    for spec in [&internal, &external, &internal] {
        let full = with(json!({"selector": {"app": "x"}, "ports": [{"port": 80}]}), spec.clone());
        let service = |n| object("v1", "Service", ns, &format!("door-{n}"), json!({"spec": full}));
        let services: Vec<_> = (0..20).map(service).collect();
        send(fleet, ns, &services.iter().collect::<Vec<_>>());
        let copies = member.list("services", ns);
        assert!(copies.iter().all(|copy| copy["spec"]["type"] == spec["type"]));
        uids.push(copies.iter().map(|copy| copy["metadata"]["uid"].clone()).collect::<Vec<_>>());
    }
    assert_eq!((uids[0].len(), &uids[0]), (20, &uids[2]));
}

/// Its Service does not exist, so it fails every write of these resources in the agent's namespace.
fn dead_webhook(resources: &[&str]) -> Value {
    let hook = json!({
        "name": "dead.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 1,
        "clientConfig": {"service": {"namespace": "default", "name": "not-there"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "towline-system"}},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": resources}],
    });
    let (api_version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    object(api_version, kind, "", "dead", json!({"webhooks": [hook]}))
}

#[test]
fn a_dead_webhook_blocks_no_removal_and_a_restart_brings_nothing_back() {
    let (fleet, ns) = (exclusive(), "dead-webhook");
    let member = &fleet.members[0];
    member.apply(&[namespace(ns)]);
    let [first, second] = ["first", "second"].map(|name| config_map(ns, name));
    let copy = |object| ref_to("configmaps", object);
    send(&fleet, ns, &[&first, &second]);
    let restart = || {
        fleet.stop("member1-agent");
        fleet.start("member1-agent");
    };
    restart();
    let block = |resources: &[&str], probe: &str| {
        send(&fleet, ns, &[&dead_webhook(resources)]);
        let write = format!("-n towline-system label --dry-run=server {probe} probe=true");
        eventually(|| match member.try_kubectl(&write, "") {
            Err(refusal) if refusal.contains("failed calling webhook") => Ok(()),
            other => Err(format!("{other:?}")),
        });
    };

    // The store still has the object, and the hub is not there to say otherwise.
    block(&["secrets"], "secret/towline-agent-identity");
    remove(&fleet, ns, &first, "TemplateDeleted");
    fleet.stop("hub");
    let logged = fleet.log("member1-agent").len();
    restart();
    eventually(|| {
        let log = fleet.log("member1-agent").split_off(logged);
        let (_, since) = log.split_once("could not be written when an order").ok_or(&log)?;
        (since.matches("no link to the hub").count() >= 5).then_some(()).ok_or(log.clone())
    });
    assert!(member.get(&copy(&first)).is_null());
    fleet.start("hub");

    // Now the agent can record nothing at all, and not even take its Lease.
    block(&["secrets", "leases"], "lease/towline-agent");
    restart();
    let work = order_removal(&fleet, ns, &second, "TemplateDeleted");
    member.until_gone(&copy(&second));
    remove(&fleet, ns, &dead_webhook(&[]), "TemplateDeleted");
    let webhooks = "validatingwebhookconfigurations.admissionregistration.k8s.io";
    assert!(member.get(&at(webhooks, "", "dead")).is_null());
    fleet.hub.until_gone(&work);
    member.until(&at("leases", "towline-system", "towline-agent"), |lease| {
        !lease["metadata"]["annotations"].to_string().contains("stale")
    });
}

#[test]
fn a_second_agent_stands_by_and_one_that_was_frozen_undoes_nothing() {
    let (fleet, ns) = (exclusive(), "two-agents");
    let (member, lease) = (&fleet.members[0], at("leases", "towline-system", "towline-agent"));
    member.apply(&[namespace(ns)]);
    let [edited, gone] = ["edited", "gone"].map(|name| config_map(ns, name));
    send(&fleet, ns, &[&edited, &gone]);
    let [edited_copy, gone_copy] = [&edited, &gone].map(|object| ref_to("configmaps", object));
    let holder = || member.get(&lease)["spec"]["holderIdentity"].take();
    let (first, uid) = (holder(), member.version(&edited_copy).0);

    let mut command = std::process::Command::new(TOWLINE);
    command.args(["agent", "--cluster=member1", "--hub"]).arg(fleet.sandbox.gateway());
    command.arg("--kubeconfig").arg(&member.kubeconfig).env("RUST_LOG", "info");
    command.arg("--settle-time=0s");
    let second = Running::start(command);
    second.until_logged("standing by");
    let settled = member.version(&lease);
    fleet.heartbeats(14);
    assert_eq!((holder(), member.version(&lease)), (first.clone(), settled));
    assert!(!second.log().contains("connected to the hub"));

    let frozen = fleet.pause(&["member1-agent"]);
    second.until_logged("taking over");
    send(&fleet, ns, &[&with(edited, colour("blue"))]);
    remove(&fleet, ns, &gone, "TemplateDeleted");
    let written = member.version(&edited_copy);
    assert_eq!(written.0, uid);
    let logged = fleet.log("member1-agent").len();
    drop(frozen);
    fleet.until_logged("member1-agent", logged, "standing by");
    assert_eq!(fleet.metric("member1-agent", "towline_agent_standing_by"), Some(1.0));
    assert_eq!((member.version(&edited_copy), member.get(&gone_copy)), (written, Value::Null));

    // With no hub, it takes over from one that was killed, and goes by what that one stored.
    let store = || json!(member.list("secrets", "towline-system"));
    eventually(|| {
        let before = store();
        fleet.heartbeats(8);
        (store() == before).then_some(()).ok_or("the store is still being written".into())
    });
    fleet.stop("hub");
    drop(second);
    member.patch(&edited_copy, colour("green"));
    member.until(&edited_copy, |copy| copy["data"]["colour"] == "blue");
    assert_eq!((holder(), member.get(&gone_copy)), (first, Value::Null));
}

#[test]
fn a_restored_members_older_objects_are_still_the_agents_own() {
    let (fleet, ns) = (throwaway("restored-member", &[]), "restored");
    let member = &fleet.members[0];
    member.apply(&[namespace(ns)]);
    let (conf, copy) = (config_map(ns, "conf"), at("configmaps", ns, "conf"));
    send(&fleet, ns, &[&conf]);
    let older = member.version(&copy).0;

    let [data, backup] =
        ["members-etcd", "backup"].map(|name| fleet.sandbox.dir().join("data").join(name));
    let frozen = fleet.pause(&["members-etcd"]);
    run(std::process::Command::new("cp").arg("-a").arg(&data).arg(&backup));
    drop(frozen);
    remove(&fleet, ns, &conf, "TemplateDeleted");
    send(&fleet, ns, &[&with(conf.clone(), colour("blue"))]);
    assert_ne!(member.version(&copy).0, older);

    ALL.iter().for_each(|name| fleet.kill(&format!("{name}-apiserver")));
    fleet.stop("members-etcd");
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&backup, &data).unwrap();
    ["members-etcd", "member1-apiserver"].iter().for_each(|process| fleet.start(process));
    let updated = member.until(&copy, |copy| copy["data"]["colour"] == "blue");
    assert_eq!(updated["metadata"]["uid"], older);
    remove(&fleet, ns, &conf, "TemplateDeleted");
    assert!(member.get(&copy).is_null());
}
