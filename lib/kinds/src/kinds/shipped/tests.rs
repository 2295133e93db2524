use serde_json::{Value, json};

use super::rules;
use crate::tests::fixtures::{Fixture, parse};
use crate::{Dependents, Hazard, Health, Share, interpreter};

const FIXTURES: &str = include_str!("fixtures.txt");
const KRUISE: &str = "apps.kruise.io";

fn kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    rules().flat_map(|rule| rule.kinds.iter().map(|kind| (rule.group, *kind)))
}

fn with_pods(mut spec: Value) -> Value {
    let container = json!({"envFrom": [{"configMapRef": {"name": "settings"}}], "resources": {"requests": {"cpu": 2}}});
    spec["template"] = json!({"spec": {"containers": [container]}});
    json!({"spec": spec})
}

#[test]
fn each_fixture_has_its_health() {
    parse(FIXTURES).iter().for_each(Fixture::check);
}

#[test]
fn each_kind_with_a_health_rule_has_fixtures() {
    let fixtures = parse(FIXTURES);
    for (group, kind) in kinds() {
        let rule = interpreter(group, kind);
        let bare = rule.health(&json!({"metadata": {"generation": 1}, "spec": {}}));
        if bare == Health::Healthy {
            assert!(rule.facts().exists_is_enough, "{kind} is healthy with no status");
            continue;
        }
        let cannot_fail = (group, kind) == (KRUISE, "DaemonSet");
        for state in ["healthy", "progressing", "failed"] {
            let has_one =
                fixtures.iter().any(|it| (it.group, it.kind, it.expected) == (group, kind, state));
            assert!(has_one || state == "failed" && cannot_fail, "{group} {kind} is never {state}");
        }
    }
}

#[test]
fn each_kind_has_one_rule_and_a_line_in_the_manual() {
    let manual = include_str!("../../../../../docs/shipped-kinds.md");
    for (group, kind) in kinds() {
        assert_eq!(kinds().filter(|other| *other == (group, kind)).count(), 1, "{kind}");
        let mut words = manual.split(|c: char| !c.is_alphanumeric());
        assert!(words.any(|word| word == kind), "the manual lacks {kind}");
        let rule = interpreter(group, kind);
        let facts = rule.facts();
        assert!(facts.has_shipped_rule && facts.is_custom && facts.aggregates_status, "{kind}");
        assert!(facts.skips_container_overrides, "{kind}");
        assert_eq!(facts.is_workload(false), !facts.is_supporting, "{kind}");
        assert_eq!(rule.hazard(&json!({})).is_none(), facts.is_supporting, "{kind}");
    }
    assert!(!interpreter("argoproj.io", "Application").facts().has_shipped_rule);
}

#[test]
fn the_hub_holds_a_paused_rollout_that_an_older_agent_calls_healthy() {
    let rollout = interpreter("argoproj.io", "Rollout");
    assert!(rollout.why_not_started(&json!({"phase": "Paused"})).is_some());
    assert_eq!(rollout.why_not_started(&Value::Null), None);
}

#[test]
fn only_stateless_replicas_are_divided_or_moved() {
    let claims = json!({"replicas": 6, "volumeClaimTemplates": [{}]});
    let (data, claim) = (Some(Hazard::MayHoldData), Some(Hazard::UsesVolumeClaim));
    for (group, kind, object, replicas, is_divisible, hazard) in [
        ("argoproj.io", "Rollout", with_pods(json!({"replicas": 6})), Some(6), true, None),
        ("argoproj.io", "Rollout", with_pods(json!({})), None, false, None),
        (
            "argoproj.io",
            "Rollout",
            json!({"spec": {"replicas": 6, "workloadRef": {}}}),
            Some(6),
            true,
            data,
        ),
        (KRUISE, "CloneSet", with_pods(json!({"replicas": 6})), Some(6), true, None),
        (KRUISE, "CloneSet", with_pods(claims.clone()), Some(6), false, claim),
        (KRUISE, "StatefulSet", with_pods(json!({"replicas": 6})), Some(6), true, data),
        (KRUISE, "StatefulSet", with_pods(claims), Some(6), false, claim),
        ("postgresql.cnpg.io", "Cluster", json!({"spec": {"instances": 3}}), Some(3), false, claim),
        (
            "monitoring.coreos.com",
            "Prometheus",
            json!({"spec": {"replicas": 3, "shards": 2}}),
            Some(6),
            false,
            data,
        ),
    ] {
        let rule = interpreter(group, kind);
        let found =
            (rule.replicas(&object), rule.why_indivisible(&object).is_none(), rule.hazard(&object));
        assert_eq!(found, (replicas, is_divisible, hazard), "{kind} {object}");
        let mut share = object.clone();
        rule.set_share(&mut share, Share { replicas: Some(2), completions: None });
        assert_eq!(rule.replicas(&share), if is_divisible { Some(2) } else { replicas }, "{kind}");
    }
}

#[test]
fn a_kruise_workload_says_when_it_would_delete_claims() {
    let policy = json!({"whenScaled": "Delete", "whenDeleted": "Delete"});
    let mut set = json!({"spec": {"volumeClaimTemplates": [{}], "persistentVolumeClaimRetentionPolicy": policy}});
    assert!(interpreter(KRUISE, "CloneSet").scaling_down_deletes_claims(&set));
    let rule = interpreter(KRUISE, "StatefulSet");
    assert!(rule.deletion_cost(&set, Dependents::Deleted).is_some());
    assert!(rule.scaling_down_deletes_claims(&set));
    rule.retain_claims(&mut set);
    assert!(!rule.scaling_down_deletes_claims(&set));
}

#[test]
fn requests_come_from_the_pod_template_or_the_spec() {
    let in_spec = json!({"spec": {"resources": {"requests": {"cpu": "1500m"}}, "containers": [{"resources": {"limits": {"cpu": 0.5}}}]}});
    let two = towline_quantity::Resources::parse(&[("cpu".into(), "2".into())].into());
    assert_eq!(interpreter("argoproj.io", "Rollout").requests(&with_pods(json!({}))), two);
    assert_eq!(interpreter("monitoring.coreos.com", "Prometheus").requests(&in_spec), two);
}

#[test]
fn dependencies_are_what_the_controller_reads_in_the_same_namespace() {
    let certificates = json!([{"name": "here"}, {"name": "there", "namespace": "edge"}, {"name": "other", "kind": "Vault"}]);
    let values =
        json!([{"kind": "Secret", "name": "keys"}, {"kind": "ConfigMap", "name": "values"}]);
    for (group, kind, spec, expected) in [
        ("argoproj.io", "Rollout", with_pods(json!({}))["spec"].take(), "ConfigMap/settings"),
        ("cert-manager.io", "Certificate", json!({"secretName": "written"}), ""),
        ("cert-manager.io", "Issuer", json!({"ca": {"secretName": "ca"}}), "Secret/ca"),
        ("cert-manager.io", "ClusterIssuer", json!({"ca": {"secretName": "ca"}}), ""),
        (
            "gateway.networking.k8s.io",
            "Gateway",
            json!({"listeners": [{"tls": {"certificateRefs": certificates}}]}),
            "Secret/here",
        ),
        (
            "helm.toolkit.fluxcd.io",
            "HelmRelease",
            json!({"valuesFrom": values, "serviceAccountName": "default"}),
            "ConfigMap/values Secret/keys",
        ),
        (
            "monitoring.coreos.com",
            "Prometheus",
            json!({"secrets": ["etcd"], "serviceAccountName": "scraper"}),
            "Secret/etcd ServiceAccount/scraper",
        ),
    ] {
        let object = json!({"metadata": {"namespace": "shop"}, "spec": spec});
        let found = interpreter(group, kind).dependencies(&object);
        let found: Vec<_> = found.iter().map(|it| format!("{}/{}", it.kind, it.name)).collect();
        assert_eq!(found.join(" "), expected, "{kind}");
    }
}
