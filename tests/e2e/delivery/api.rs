//! The CRDs: generated, installed, and strict.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn the_generated_files_are_what_the_hub_installs() {
    shared().hub.kubectl(
        "diff --server-side --field-manager=towline-hub -f deploy/crds -f deploy/admission.yaml",
    );
}

#[test]
fn every_kind_shows_its_phase_under_its_short_name() {
    let fleet = shared();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "columns", json!({}));
    fleet.hub.apply(&[role.clone(), cluster_policy("columns", selecting(&[role]))]);
    fleet.place_app("columns", &BOTH);
    let nothing = selecting(&[config_map("", "none")]);
    let everywhere = object(
        "policy.karmada.io/v1alpha1",
        "ClusterOverridePolicy",
        "",
        "columns",
        json!({"spec": nothing}),
    );
    fleet.hub.apply(&[override_policy("columns", json!({})), everywhere]);
    fleet.until_ready("", "columns-clusterrole");
    for name in ["pp", "cpp", "rb", "crb", "op", "cop", "wk", "clusters", "creq"] {
        let table = fleet.hub.kubectl(&format!("get {name} -A"));
        assert_has(table.lines().next().unwrap(), " PHASE ");
        assert!(
            ["Ready", "Progressing", "Granted"].iter().any(|phase| table.contains(phase)),
            "{table}"
        );
    }
}

#[track_caller]
fn assert_refused(hub: &Cluster, object: Value, complaint: &str) {
    let answer = hub.try_kubectl("create --dry-run=server -f -", &object.to_string());
    assert_has(&answer.expect_err(complaint), complaint);
}

#[test]
fn tolerations_that_karmada_accepts_are_accepted_though_a_pod_could_not_have_them() {
    let tolerations = json!([
        {},
        {"value": "v"},
        {"key": "k", "operator": "Exists", "value": "v"},
        {"key": "k", "effect": "NoSchedule", "tolerationSeconds": -1},
        {"key": "not a key", "operator": "In", "effect": "Sometimes"},
    ]);
    let lenient = policy("default", json!({"placement": {"clusterTolerations": tolerations}}));
    shared().hub.try_kubectl("create --dry-run=server -f -", &lenient.to_string()).unwrap();
}

#[test]
fn admission_says_what_is_wrong_with_a_policy() {
    let hub = &shared().hub;
    let refusals = hub.try_kubectl("apply -f deploy/examples/refused.yaml", "").unwrap_err();
    assert_has(&refusals, "selects only in its own namespace");
    assert_has(&refusals, "does not support statePreservation");

    let placement = |placement| json!({"placement": placement});
    let spread = |constraints| placement(json!({"spreadConstraints": constraints}));
    let terms = |terms| placement(json!({"clusterAffinities": terms}));
    let overflowing = |name| json!([{"affinityName": "a", "clusterNames": ["x"], "overflowAffinities": [{"affinityName": name}]}]);
    let field = |key, operator| {
        placement(
            json!({"clusterAffinity": {"fieldSelector": {"matchExpressions": [{"key": key, "operator": operator}]}}}),
        )
    };
    for (spec, complaint) in [
        (json!({"resourceSelectors": []}), "at least 1 items"),
        (json!({"preemption": "Always"}), "needs a name in every resource selector"),
        (
            json!({"suspension": {"dispatching": true, "dispatchingOnClusters": {"clusterNames": ["a"]}}}),
            "cannot be set with dispatchingOnClusters",
        ),
        (
            json!({"schedulePriority": {"priorityClassSource": "Other", "priorityClassName": "a"}}),
            "KubePriorityClass",
        ),
        (
            placement(json!({"clusterAffinity": {}, "clusterAffinities": [{"affinityName": "a"}]})),
            "cannot both be set",
        ),
        (terms(json!([{"affinityName": "a"}, {"affinityName": "a"}])), "must be unique"),
        (terms(json!([{"affinityName": "not a key"}])), "affinityName in body should match"),
        (terms(overflowing("a")), "must be unique"),
        (terms(overflowing("b")), "Aggregated or by dynamicWeight"),
        (
            terms(json!([{"affinityName": "a", "overflowAffinities": [{"affinityName": "b"}]}])),
            "a primary affinity that is not empty",
        ),
        (field("name", "In"), r#"supported values: "provider", "region", "zone""#),
        (field("zone", "Exists"), r#"supported values: "In", "NotIn""#),
        (
            placement(json!({"clusterTolerations": [{"key": "a", "operator": "Lt"}]})),
            "Lt and Gt are not supported",
        ),
        (
            spread(json!([{"spreadByLabel": "rack", "spreadByField": "cluster"}])),
            "cannot both be set",
        ),
        (spread(json!([{"spreadByLabel": "rack"}, {"spreadByLabel": "rack"}])), "only once"),
        (spread(json!([{"spreadByLabel": "not a key"}])), "spreadByLabel in body should match"),
        (
            spread(json!([{"spreadByLabel": "rack"}, {"spreadByField": "zone"}])),
            "also needs a constraint",
        ),
        (
            placement(
                json!({"workloadAffinity": {"affinity": {"groupByLabelKey": "a"}, "antiAffinity": {"groupByLabelKey": "a"}}}),
            ),
            "different values of groupByLabelKey",
        ),
        (spread(json!([{"minGroups": -1}])), "greater than or equal to 0"),
        (spread(json!([{"minGroups": 3, "maxGroups": 2}])), "cannot be less than minGroups"),
        (spread(json!([{}, {"spreadByField": "cluster"}])), "only once"),
        (
            spread(json!([{"spreadByField": "region"}])),
            "also needs a constraint with spreadByField: cluster",
        ),
        (
            placement(
                json!({"replicaScheduling": {"weightPreference": {"staticWeightList": [{"targetCluster": {}, "weight": 0}]}}}),
            ),
            "greater than or equal to 1",
        ),
    ] {
        assert_refused(hub, policy("default", spec), complaint);
    }

    let with_window = |schedule: &str, duration: &str| {
        let stage = json!({"name": "all", "window": {"schedule": schedule, "duration": duration}});
        policy("default", json!({"towline": {"rollout": {"stages": [stage]}}}))
    };
    assert_refused(hub, with_window("0 24 * * *", "4h"), "must be five cron fields");
    assert_refused(hub, with_window("@daily", "0h0m"), "must be more than zero");
    let valid = with_window("*/15 1-4,23 ? JAN-nov mon-5", "0h30m");
    hub.try_kubectl("create --dry-run=server -f -", &valid.to_string()).unwrap();

    let bare =
        policy("default", placement(json!({"spreadConstraints": [{}], "replicaScheduling": {}})));
    let stored: Value = serde_json::from_str(
        &hub.try_kubectl("create --dry-run=server -o json -f -", &bare.to_string()).unwrap(),
    )
    .unwrap();
    let defaults = [
        "priority",
        "preemption",
        "schedulerName",
        "conflictResolution",
        "placement/spreadConstraints/0/minGroups",
        "placement/replicaScheduling/replicaSchedulingType",
    ];
    assert_eq!(
        json!(defaults.map(|field| stored["spec"].pointer(&format!("/{field}")))),
        json!([0, "Never", "default-scheduler", "Abort", 1, "Divided"])
    );
}

#[test]
fn admission_says_what_is_wrong_with_an_override_or_a_cluster() {
    let hub = &shared().hub;
    let rule = |overriders| json!({"overrideRules": [{"overriders": overriders}]});
    let field = |overrider| {
        rule(json!({"fieldOverrider": [with(json!({"fieldPath": "/data/a"}), overrider)]}))
    };
    let label = |value| json!({"labelsOverrider": [{"operator": "add", "value": {"a": value}}]});
    let step = |operator| json!([{"subPath": "/a", "operator": operator, "value": 1}]);
    for (spec, complaint) in [
        (with(rule(json!({})), json!({"targetCluster": {}})), "cannot be set with the older"),
        (
            json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "Secret", "namespace": "other"}]}),
            "only in its own namespace",
        ),
        (
            rule(json!({"labelsOverrider": [{"operator": "add", "value": {"a": "not valid"}}]})),
            "not valid in a label",
        ),
        (rule(label("${cluster.name}")), "not valid in a label"),
        (
            with(rule(label("${HOME}")), json!({"towline": {"substitute": true}})),
            "not valid in a label",
        ),
        (
            json!({"overriders": {"annotationsOverrider": [{"operator": "add", "value": {"a/b/c": ""}}]}}),
            "not valid in an annotation",
        ),
        (field(json!({})), "exactly one of json and yaml"),
        (field(json!({"json": step("add"), "yaml": step("add")})), "exactly one of json and yaml"),
        (field(json!({"json": step("remove")})), "remove takes none"),
        (
            field(json!({"yaml": [{"subPath": "/a", "operator": "add"}]})),
            "add and replace need a value",
        ),
        (
            field(json!({"fieldPath": "data", "json": step("add")})),
            "fieldPath in body should match",
        ),
        (
            replacing("a", "/metadata/name", "other".into()),
            "cannot change apiVersion, kind, namespace, name",
        ),
    ] {
        assert_refused(hub, override_policy("default", spec), complaint);
    }
    let taint = |effect| json!({"key": "a", "effect": effect});
    for (spec, complaint) in [
        (json!({"syncMode": "Push"}), "syncMode must be Pull"),
        (json!({"zone": "a", "zones": ["a"]}), "cannot both be set"),
        (json!({"region": "not valid"}), "region in body should match"),
        (json!({"taints": [taint("NoSchedule"), taint("NoSchedule")]}), "unique by key and effect"),
        (json!({"taints": [taint("PreferNoSchedule")]}), "Unsupported value"),
        (json!({"apiEndpoint": "https://member.invalid"}), "does not support apiEndpoint"),
    ] {
        assert_refused(
            hub,
            object("cluster.karmada.io/v1alpha1", "Cluster", "", "new", json!({"spec": spec})),
            complaint,
        );
    }
}

#[test]
fn an_object_too_deep_to_parse_stops_nothing_else() {
    let (fleet, ns) = (shared(), "deep");
    let crd = [definition("deep.example.com", "Gear")];
    let gear = |name| object("deep.example.com/v1", "Gear", ns, name, json!({"spec": "DEEP"}));
    let create_deep = |object: Value| {
        let text = object
            .to_string()
            .replace(r#""DEEP""#, &format!("{}{}", "[".repeat(200), "]".repeat(200)));
        eventually(|| fleet.hub.try_kubectl("create -f -", &text));
    };
    fleet.members[0].apply(&crd);
    fleet.hub.apply(&[namespace(ns), crd[0].clone()]);
    create_deep(gear("deep"));
    create_deep(override_policy(
        ns,
        with(replacing("member1", "/spec", "DEEP".into()), selecting(&[gear("overridden")])),
    ));
    fleet.hub.apply(&[
        gear("plain"),
        gear("overridden"),
        policy(ns, selecting(&["deep", "plain", "overridden"].map(gear))),
    ]);
    fleet.until_ready(ns, "plain-gear");
    fleet.hub.until(&binding(ns, "deep-gear"), reason_is("Ready", "InvalidTemplate"));
    fleet.hub.until(&binding(ns, "overridden-gear"), reason_is("Ready", "OverrideFailed"));
    fleet.hub.kubectl("-n deep delete gears.deep.example.com/deep op/all --timeout=60s");
}

#[test]
fn the_hub_refuses_crds_that_are_not_its_own() {
    let member = &shared().members[1];
    member.apply(&[definition("work.karmada.io", "Work")]);
    let output = std::process::Command::new(TOWLINE)
        .args(["hub", "--listen=127.0.0.1:0", "--kubeconfig"])
        .arg(&member.kubeconfig)
        .output()
        .unwrap();
    assert!(!output.status.success());
    assert_has(
        &text(&output),
        "not installed by Towline, so it will not touch them: works.work.karmada.io;",
    );
    assert!(
        member.get(&at("customresourcedefinitions", "", "clusters.cluster.karmada.io")).is_null()
    );
}
