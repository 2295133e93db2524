//! What `towline preview` predicts is what then happens.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::harness::*;

const NS: &str = "previewed";
const KINDS: [(&str, &str); 3] =
    [("Deployment", "deployments"), ("ConfigMap", "configmaps"), ("Secret", "secrets")];

fn preview(fleet: &Fleet, objects: &[Value], format: &str) -> Result<String, String> {
    run_with_input(&mut fleet.hub.towline(&format!("preview -f - -o {format}")), &list_of(objects))
}

/// The members' objects, by kind, name and cluster.
type Copies = BTreeMap<[String; 3], Value>;

fn copies(fleet: &Fleet) -> Copies {
    let mut all = Copies::new();
    for ((cluster, member), (kind, resource)) in
        ALL.iter().zip(&fleet.members).flat_map(|member| KINDS.map(|kind| (member, kind)))
    {
        for object in member
            .list(resource, NS)
            .into_iter()
            .filter(|object| object["metadata"]["name"] != "kube-root-ca.crt")
        {
            let content = json!({"spec": object["spec"], "data": object["data"], "metadata": {"labels": object["metadata"]["labels"]}});
            all.insert(
                [kind, object["metadata"]["name"].as_str().unwrap(), cluster].map(String::from),
                content,
            );
        }
    }
    all
}

/// Every path at which they differ.
fn differing(path: String, old: &Value, new: &Value) -> Vec<String> {
    let steps = |value: &Value| match value {
        Value::Object(fields) => fields.keys().cloned().collect(),
        Value::Array(items) => (0..items.len()).map(|index| index.to_string()).collect(),
        _ => Vec::new(),
    };
    let steps: std::collections::BTreeSet<_> = steps(old).into_iter().chain(steps(new)).collect();
    let below = |step: &String| {
        let step = format!("/{}", step.replace('/', "~1"));
        let [old, new] = [old, new].map(|side| side.pointer(&step).unwrap_or(&Value::Null));
        differing(format!("{path}{step}"), old, new)
    };
    if steps.is_empty() && old != new { vec![path] } else { steps.iter().flat_map(below).collect() }
}

/// What happened, a line for each copy and field.
fn happened(before: &Copies, after: &Copies) -> Vec<String> {
    let mut lines = Vec::new();
    for (place, new) in after {
        let replicas = &new["spec"]["replicas"];
        let Some(old) = before.get(place) else {
            lines.push(format!("{place:?} Add {replicas}"));
            continue;
        };
        for path in differing(String::new(), old, new) {
            lines.push(match (path.as_str(), new.pointer(&path)) {
                ("/spec/replicas", _) => format!("{place:?} Scale {replicas}"),
                _ if place[0] == "Secret" => format!("{place:?} {path} \"(redacted)\""),
                (_, value) => format!("{place:?} {path} {}", json!(value)),
            });
        }
    }
    lines.extend(
        before
            .keys()
            .filter(|place| !after.contains_key(*place))
            .map(|place| format!("{place:?} Remove null")),
    );
    lines.sort();
    lines
}

fn predicted(preview: &Value) -> Vec<String> {
    let (items, mut lines) =
        (|list: &Value| list.as_array().cloned().unwrap_or_default(), Vec::new());
    for outcome in items(&preview["templates"])
        .iter()
        .filter(|outcome| outcome["template"]["kind"] != "Namespace")
    {
        for effect in items(&outcome["effects"]) {
            for cluster in items(&effect["clusters"]) {
                let place = [&outcome["template"]["kind"], &outcome["template"]["name"], &cluster]
                    .map(|part| part.as_str().unwrap());
                match effect["action"].as_str().unwrap() {
                    "Change" => lines.extend(items(&effect["changes"]).iter().map(|change| {
                        format!("{place:?} {} {}", change["path"].as_str().unwrap(), change["to"])
                    })),
                    action => lines.push(format!("{place:?} {action} {}", effect["toReplicas"])),
                }
            }
        }
    }
    lines.sort();
    lines
}

/// Previews these objects, applies them, and compares. Returns the preview as a person reads it.
#[track_caller]
fn foresee(fleet: &Fleet, step: &str, objects: &[Value]) -> String {
    let stored = || {
        let kinds =
            ["deployments", "configmaps", "secrets", "propagationpolicies", "overridepolicies"];
        let objects = kinds
            .iter()
            .flat_map(|resource| fleet.hub.list(resource, NS))
            .chain([fleet.hub.get(&at("namespaces", "", NS))]);
        objects
            .map(|object| json!([object["metadata"]["name"], object["spec"], object["data"]]))
            .collect::<Vec<_>>()
    };
    let (before, on_hub, json) =
        (copies(fleet), stored(), preview(fleet, objects, "json").unwrap());
    let (said, expected) = (
        preview(fleet, objects, "text").unwrap(),
        predicted(&serde_json::from_str(&json).unwrap()),
    );
    assert_eq!((preview(fleet, objects, "json").unwrap(), stored()), (json, on_hub));

    fleet.hub.apply(objects);
    fleet.run(&format!("wait -n {NS} deploy/app --timeout=90s"));
    eventually(|| match happened(&before, &copies(fleet)) {
        lines if lines == expected => Ok(()),
        lines => Err(format!("{step}: predicted {expected:#?}, and got {lines:#?}")),
    });
    format!("# {step}\n{said}\n")
}

fn weighted(weights: &[(&str, i64)], more: Value) -> Value {
    let list: Vec<_> = weights
        .iter()
        .map(|(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight}))
        .collect();
    let placement = json!({"placement": {"replicaScheduling": {"weightPreference": {"staticWeightList": list}}}, "propagateDeps": true});
    policy(NS, with(with(with(divided(), placement), selecting(&[deployment(NS, "app", 1)])), more))
}

#[test]
fn what_preview_predicts_is_what_then_happens() {
    let fleet = shared();
    let app = |replicas, image: &str, labels| {
        let needs = json!({"image": image, "envFrom": [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "db"}}]});
        with(
            with_container(deployment(NS, "app", replicas), needs),
            json!({"metadata": {"labels": labels}}),
        )
    };
    let rolling = json!({"towline": {"rollout": {"maxUnavailable": 1}}});
    let first = [
        namespace(NS),
        config_map(NS, "settings"),
        config_map(NS, "unused"),
        secret(NS, "db", "first-password"),
        app(6, "app:v1", json!({"team": "a", "old": "yes"})),
        weighted(&[("member1", 2), ("member2", 1)], rolling.clone()),
    ];
    let lazy =
        weighted(&[("member1", 1)], with(rolling.clone(), json!({"activationPreference": "Lazy"})));
    let said = [
        foresee(fleet, "Into a new namespace", &first),
        foresee(fleet, "The same again", &first),
        foresee(
            fleet,
            "An edit, in a rollout",
            &[app(9, "app:v2", json!({"team": "a"})), secret(NS, "db", "second-password")],
        ),
        foresee(fleet, "A move", &[weighted(&[("member2", 2), ("member3", 1)], rolling)]),
        foresee(
            fleet,
            "An override",
            &[override_policy(
                NS,
                with(selecting(&first[4..5]), replacing("member3", IMAGE, json!("mirror/app:v2"))),
            )],
        ),
        foresee(fleet, "A Lazy policy", &[lazy]),
        foresee(fleet, "The edit that activates it", &[app(9, "app:v3", json!({"team": "a"}))]),
    ];
    insta::assert_snapshot!("preview", said.concat());
}

#[test]
fn a_preview_follows_crds_other_writers_and_report_diff() {
    let (fleet, ns) = (shared(), "previewed-odd");
    let said = |objects: &[Value]| preview(fleet, objects, "text").unwrap();
    let (crd, part) = (
        definition("previewed.example.com", "Part"),
        object("previewed.example.com/v1", "Part", ns, "a", json!({})),
    );
    let shipping =
        cluster_policy(ns, with(selecting(std::slice::from_ref(&crd)), on(&["member1"])));
    let placing = policy(ns, selecting(std::slice::from_ref(&part)));
    assert_has(
        &said(&[namespace(ns), crd, shipping, placing, part]),
        "Part previewed-odd/a, by PropagationPolicy previewed-odd/all\n  + add     member1\n",
    );

    let (annotated, applied) = (
        with(config_map(ns, "annotated"), json!({"metadata": {"annotations": {"mine": "x"}}})),
        config_map(ns, "applied"),
    );
    fleet.hub.apply(&[namespace(ns), annotated, policy(ns, on(&["member1"]))]);
    fleet.hub.patch(
        &at("configmaps", ns, "annotated"),
        json!({"metadata": {"annotations": {"theirs": "y"}}}),
    );
    fleet.hub.try_kubectl("apply --server-side -f -", &applied.to_string()).unwrap();
    let addition = object("v1", "ConfigMap", ns, "applied", json!({"data": {"added": "z"}}));
    fleet
        .hub
        .try_kubectl("apply --server-side --field-manager=addon -f -", &addition.to_string())
        .unwrap();
    fleet.run(&format!("wait -n {ns} cm --all"));
    let emptied = object("v1", "ConfigMap", ns, "applied", json!({}));
    let comparing = policy(
        ns,
        with(on(&["member2"]), json!({"towline": {"applyStrategy": {"type": "ReportDiff"}}})),
    );
    insta::assert_snapshot!(
        "other_writers",
        said(&[config_map(ns, "annotated"), emptied]) + &said(&[comparing])
    );
}

#[test]
fn a_preview_says_what_the_hub_would_refuse() {
    let fleet = shared();
    let misspelt = with(deployment("default", "app", 1), json!({"spec": {"replica": 2}}));
    let both = with(on(&["a"]), in_order(&["b"]));
    let errors = [
        misspelt,
        policy("default", both),
        config_map("nowhere", "a"),
        object("example.com/v1", "Gadget", "", "a", json!({})),
    ];
    insta::assert_snapshot!(
        "refused",
        errors.map(|object| preview(fleet, &[object], "text").unwrap_err()).concat()
    );
}
