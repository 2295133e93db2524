//! Objects that trouble other tools arrive, show no drift, and stay quiet.

use serde_json::{Value, json};

use crate::harness::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Adds a sidecar, rewrites the image, and on real writes alone, stamps the object anew each time.
fn mutate(request: &Value) -> Result<Value, String> {
    let mut patch = Vec::new();
    if request["name"] == "mutated" {
        let containers =
            request["object"]["spec"]["template"]["spec"]["containers"].as_array().unwrap();
        patch.push(json!({"op": "replace", "path": IMAGE, "value": "mirror.example.com/app:v1"}));
        if containers.len() == 1 {
            patch.push(json!({"op": "add", "path": "/spec/template/spec/containers/-", "value": {"name": "sidecar", "image": "proxy"}}));
        }
    } else if request["name"] == "stamped" && request["dryRun"] != true {
        patch.push(json!({"op": "replace", "path": "/data/colour", "value": "rewritten"}));
        patch.push(json!({"op": "add", "path": "/data/stamp", "value": request["uid"]}));
    }
    Ok(patch.into())
}

fn definitions(ns: &str) -> [Value; 2] {
    ["a", "b"].map(|group| definition(&format!("{group}.{ns}.example.com"), "Gear"))
}

fn cluster_scoped(ns: &str) -> Vec<Value> {
    let volume = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": ns, "hostPath": {"path": "/data"}});
    let hook = json!({"name": "injected.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": {"url": "https://127.0.0.1:1/", "caBundle": "Cg=="}});
    let part = json!({"metadata": {"labels": {"part-of": ns}}, "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let mut objects = vec![
        object("v1", "PersistentVolume", "", ns, json!({"spec": volume})),
        object(
            RBAC,
            "ClusterRole",
            "",
            &format!("{ns}:Whole"),
            json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part-of": ns}}]}, "rules": []}),
        ),
        object(RBAC, "ClusterRole", "", &format!("{ns}:Part"), part),
        object(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "",
            ns,
            json!({"webhooks": [hook]}),
        ),
    ];
    objects.extend(definitions(ns));
    objects
}

fn namespaced(ns: &str) -> Vec<Value> {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": ns, "resources": {"requests": {"storage": "1024Mi"}}});
    let set = json!({"kind": "StatefulSet", "spec": {"serviceName": "set", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}});
    let token = json!({"type": "kubernetes.io/service-account-token", "metadata": {"annotations": {"kubernetes.io/service-account.name": "robot"}}});
    let repeated = json!({"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}], "ports": [{"containerPort": 80}, {"containerPort": 80}]});
    let mut objects = vec![
        deployment(ns, "mutated", 1),
        config_map(ns, "stamped"),
        with_container(deployment(ns, "repeated", 0), repeated),
        with(deployment(ns, "set", 0), set),
        object("v1", "PersistentVolumeClaim", ns, "claim", json!({"spec": claim})),
        object(
            "v1",
            "Service",
            ns,
            "nodes",
            json!({"spec": {"type": "NodePort", "selector": {"app": "mutated"}, "ports": [{"port": 80}]}}),
        ),
        object("v1", "Service", ns, "headless", json!({"spec": {"clusterIP": "None"}})),
        object("v1", "ServiceAccount", ns, "robot", json!({})),
        object("v1", "Secret", ns, "robot-token", token),
        object("v1", "Pod", ns, "bare", json!({"spec": pod_template("bare")["spec"]})),
        job(ns, "once", json!({})),
        job(ns, "expiring", json!({"ttlSecondsAfterFinished": 0})),
        config_map(ns, &"n".repeat(253)),
        object(RBAC, "Role", ns, "Team:Viewer", json!({"rules": []})),
    ];
    objects.extend(["a", "b"].map(|group| {
        object(
            &format!("{group}.{ns}.example.com/v1"),
            "Gear",
            ns,
            "same",
            json!({"spec": {"group": group, "none": null, "empty": []}}),
        )
    }));
    objects
}

/// What the hub's API server would have tidied, had it been a template.
fn untidy(ns: &str) -> Vec<Value> {
    let quantities = json!({"resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}, "requests": {"cpu": "0.1"}}, "env": [], "args": null, "workingDir": ""});
    let empties = json!({"metadata": {"annotations": {}, "creationTimestamp": null}, "spec": {"strategy": {}, "paused": false}, "status": {}});
    vec![
        with(with_container(deployment(ns, "untidy", 0), quantities), empties),
        secret(ns, "plain", "hunter0"),
    ]
}

/// Returns how many objects it sent.
fn send_all(fleet: &Fleet, ns: &str, strategy: &Value) -> usize {
    let rules = with(on(&["member1"]), json!({"towline": {"applyStrategy": strategy}}));
    let large = object(
        "v1",
        "ConfigMap",
        ns,
        "large",
        json!({"data": {"big": "0123456789".repeat(104_000)}}),
    );
    let (global, local, raw) = (cluster_scoped(ns), namespaced(ns), untidy(ns));
    fleet.hub.apply(&[&[namespace(ns)], &global[..]].concat());
    eventually(|| fleet.hub.try_apply(&local));
    fleet.hub.try_kubectl("create -f -", &large.to_string()).unwrap();

    // One policy, so that the CRDs and their instances are sent together.
    let all = [global, local, vec![large]].concat();
    let mut selectors = selecting(&all);
    for (selector, object) in
        selectors["resourceSelectors"].as_array_mut().unwrap().iter_mut().zip(&all)
    {
        selector["namespace"] = object["metadata"]["namespace"].clone();
    }
    fleet.hub.apply(&[cluster_policy(ns, with(selectors, rules))]);
    let works = raw.iter().enumerate().map(|(index, manifest)| {
        raw_work(&format!("{ns}-{index}"), manifest.clone(), strategy.clone())
    });
    fleet.hub.apply(&works.collect::<Vec<_>>());
    all.len() + raw.len()
}

/// Waits until each is Ready, and checks that none was ever repaired.
#[track_caller]
fn until_all_ready(fleet: &Fleet, ns: &str, count: usize) {
    let works = eventually(|| {
        let mut works = fleet.hub.list("works", "karmada-es-member1");
        works.retain(|work| {
            let manifest = &work["spec"]["workload"]["manifests"][0];
            manifest["kind"] != "Namespace" && manifest["metadata"].to_string().contains(ns)
        });
        let unready = works
            .iter()
            .filter(|work| !is_ready(work))
            .map(|work| format!("{}: {}", work["metadata"]["name"], message(work, "Ready")));
        match unready.collect::<Vec<_>>() {
            unready if unready.is_empty() && works.len() == count => Ok(works),
            unready => Err(format!("{} of {count} Works; {unready:#?}", works.len())),
        }
    });
    for work in works {
        assert!(
            work["status"]["lastRepair"].is_null(),
            "{}: {}",
            work["metadata"]["name"],
            work["status"]["lastRepair"]
        );
    }
}

#[test]
fn a_fleet_that_holds_them_all_shows_no_drift_and_makes_no_write() {
    let fleet = throwaway("awkward", &[]);
    let member = &fleet.members[0];
    // Under the second, any false drift stays in sight.
    let cases = [
        ("awkward-repaired", json!({})),
        (
            "awkward-reported",
            json!({"whenToApply": "IfNotDrifted", "comparisonOption": "FullComparison"}),
        ),
    ];
    let _webhooks = cases.each_ref().map(|(ns, _)| Webhook::start(member, ns, mutate));
    let runs = cases.each_ref().map(|(ns, _)| member.history(&at("jobs", ns, "expiring")));
    let counts = cases.each_ref().map(|(ns, strategy)| (*ns, send_all(&fleet, ns, strategy)));
    let settled = || {
        counts.iter().for_each(|(ns, count)| until_all_ready(&fleet, ns, *count));
        fleet.until_quiet();
        counts.iter().for_each(|(ns, count)| until_all_ready(&fleet, ns, *count));
    };

    for (ns, count) in counts {
        until_all_ready(&fleet, ns, count);
        let hooks = at("validatingwebhookconfigurations.admissionregistration.k8s.io", "", ns);
        member.patch(&hooks, json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "aW5qZWN0ZWQ="}]));
        member.until(&at("secrets", ns, "robot-token"), |token| token["data"]["token"].is_string());
        member.until(&at("clusterroles", "", &format!("{ns}:Whole")), |role| {
            role["rules"][0].is_object()
        });
        member.until_gone(&at("jobs", ns, "expiring"));
        assert_eq!(member.get(&at("configmaps", ns, "stamped"))["data"]["colour"], "rewritten");
        for group in ["a", "b"] {
            assert_eq!(
                member.get(&at(&format!("gears.{group}.{ns}.example.com"), ns, "same"))["spec"]["group"],
                group
            );
        }
        // This makes the agent ask the server what a write would change.
        for (resource, name) in [
            ("deployments", "mutated"),
            ("deployments", "untidy"),
            ("deployments", "repeated"),
            ("statefulsets", "set"),
            ("secrets", "plain"),
            ("services", "nodes"),
            ("pods", "bare"),
            ("jobs", "once"),
        ] {
            member.kubectl(&format!(
                "-n {ns} annotate --field-manager=kubelet {resource}/{name} poked=yes"
            ));
        }
    }
    settled();

    // Nor is a change to its manifest a reason to run a Job again.
    for (ns, _) in counts {
        fleet
            .hub
            .patch(&at("jobs", ns, "expiring"), json!({"metadata": {"labels": {"seen": "yes"}}}));
        fleet.until_work("member1", "Job", ns, "expiring", |work| {
            work["metadata"]["generation"] == 2 && is_ready(work)
        });
    }

    // With no store, the agent has no baselines either.
    fleet.stop("member1-agent");
    member
        .kubectl("-n towline-system delete secrets --field-selector=type=towline.dev/agent-store");
    fleet.start("member1-agent");
    for (ns, _) in counts {
        until_settled(&fleet, ns);
    }
    settled();

    for history in runs {
        let states = history.until(Value::is_null);
        assert_eq!(history.all().len(), states.len(), "the Job ran again");
    }
    let repeated = at("deployments", cases[0].0, "repeated");
    fleet.hub.patch(
        &repeated,
        json!([{"op": "remove", "path": "/spec/template/spec/containers/0/env"}]),
    );
    member.until(&repeated, |copy| {
        copy["spec"]["template"]["spec"]["containers"][0]["env"].is_null()
    });
}

#[test]
fn a_job_that_is_replaced_on_the_hub_runs_again() {
    let (fleet, ns) = (shared(), "rerun");
    let (member, copy, once) =
        (&fleet.members[0], at("jobs", ns, "once"), job(ns, "once", json!({})));
    fleet.send(ns, std::slice::from_ref(&once), json!({}));
    let first = member.until(&copy, |job| job["status"]["succeeded"] == 1);
    fleet.hub.try_kubectl("replace --force -f -", &once.to_string()).unwrap();
    member.until(&copy, |job| {
        job["status"]["succeeded"] == 1 && job["metadata"]["uid"] != first["metadata"]["uid"]
    });
}
