//! Users' scripts: what they replace, and what is made of their results.

use serde_json::{Value, json};

use crate::{Function, Hazard, Health, KindRules, RuleError, Script, Share, Which};

fn rules<'a>(scripts: &[(Function, &'a str)]) -> KindRules<'a> {
    let script = |(function, source): &(Function, &'a str)| Script {
        rule: "mine",
        function: function.name(),
        source,
    };
    KindRules {
        scripts: scripts.iter().map(script).collect(),
        ..KindRules::of("example.com", "Pool")
    }
}

fn pool(spec: Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": "pool"});
    json!({"apiVersion": "example.com/v1", "kind": "Pool", "metadata": metadata, "spec": spec})
}

fn share(replicas: i32) -> Share {
    Share { replicas: Some(replicas), completions: None }
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, RuleError>, part: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.starts_with("rule mine, ") && message.contains(part), "{message}");
}

#[test]
fn only_true_is_healthy_and_not_while_the_object_is_being_deleted() {
    let health = |returns: &str, object: &Value| {
        let source = format!("function InterpretHealth(o) return {returns} end");
        rules(&[(Function::InterpretHealth, &source)]).health(object)
    };
    let mut object = pool(json!({}));
    assert_eq!(health("true", &object), Ok(Health::Healthy));
    assert_eq!(health("false, 'too cold'", &object), Ok(Health::Progressing("too cold".into())));
    for truthy in ["1", "'true'", "{}", "nil"] {
        assert_fails(health(truthy, &object), "and not true or false");
    }
    let mut edited = pool(json!({}));
    edited["metadata"]["generation"] = 2.into();
    edited["status"] = json!({"observedGeneration": 1});
    assert_ne!(health("true", &edited), Ok(Health::Healthy));
    assert_eq!(health("o.status.observedGeneration > 0", &edited), Ok(Health::Healthy));
    object["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert_ne!(health("true", &object), Ok(Health::Healthy));
}

#[test]
fn a_revision_must_be_the_same_object_with_another_count() {
    let revise = |body: &str| {
        let source = format!("function ReviseReplica(o, n) {body} end");
        let mut object = pool(json!({"size": 6, "zones": [], "limits": {}}));
        let count = "function GetReplicas(o) return o.spec.size end";
        let rules = rules(&[(Function::GetReplicas, count), (Function::ReviseReplica, &source)]);
        rules.set_share(&mut object, Some(6), share(2)).map(|()| object)
    };
    let revised =
        revise("o.spec.size = n; o.metadata.finalizers = {'x'}; o.status = {a = 1}; return o");
    assert_eq!(revised, Ok(pool(json!({"size": 2, "zones": [], "limits": {}}))));
    assert_fails(revise("return o"), "unchanged");
    assert_fails(revise("o.spec.replicas = n; return o"), "unchanged");
    assert_fails(revise("o.spec.size = n"), "nil, and not the object");
    assert_fails(revise("return o.spec"), "another /apiVersion");
    assert_fails(revise("o.metadata.name = 'other'; return o"), "another /metadata/name");
}

#[test]
fn a_count_that_nothing_can_set_is_never_passed_over() {
    let counted =
        rules(&[(Function::GetReplicas, "function GetReplicas(o) return o.spec.size end")]);
    let mut object = pool(json!({"size": 6, "replicas": 1}));
    assert_eq!(counted.replicas(&object).unwrap().count, Some(6));
    assert!(counted.why_indivisible(&object).unwrap().contains("none sets them"));
    assert!(counted.set_share(&mut object, Some(6), share(2)).is_err());
    assert_fails(counted.replicas(&pool(json!({"size": 1.5}))), "no count of replicas");
    assert_fails(counted.replicas(&pool(json!({"size": -1}))), "no count of replicas");

    let nested = pool(json!({"groups": [{"replicas": 3}]}));
    assert!(rules(&[]).why_indivisible(&nested).unwrap().contains("/spec/groups/0/replicas"));
    assert_eq!(rules(&[]).why_indivisible(&pool(json!({"size": 3}))), None);
    let scaled = KindRules { scale_path: Some("/spec/size"), ..rules(&[]) };
    assert!(scaled.why_indivisible(&pool(json!({}))).unwrap().contains("does not state its count"));
}

#[test]
fn dependencies_add_up_and_stay_in_the_workloads_namespace() {
    let naming = |namespace: &str, name: &str| {
        let found = format!(
            "{{apiVersion = 'v1', kind = 'Secret', namespace = {namespace}, name = '{name}'}}"
        );
        format!("function GetDependencies(o) return {{{found}}} end")
    };
    let (one, two) = (naming("nil", "one"), naming("'shop'", "two"));
    let none = "function GetDependencies(o) return {} end";
    let all = [&one, &two, none].map(|source| (Function::GetDependencies, source));
    let found = rules(&all).dependencies(&pool(json!({}))).unwrap();
    let names = Vec::from_iter(found.into_iter().map(|needed| needed.which));
    assert_eq!(names, [Which::Name("one".into()), Which::Name("two".into())]);
    let foreign = naming("'bank'", "keys");
    let foreign = rules(&[(Function::GetDependencies, &foreign)]).dependencies(&pool(json!({})));
    assert_fails(foreign, "a Secret in bank");
}

#[test]
fn the_kube_module_adds_quantities_and_reads_pod_templates() {
    let source = "local kube = require('kube')
        function ReflectStatus(o)
          return {
            sum = kube.resourceAdd('1Gi', nil, '1Gi'),
            cpus = kube.getResourceQuantity('1500m'),
            needs = kube.accuratePodRequirements(o.spec),
            nothing = kube.accuratePodRequirements({spec = {}}),
            names = kube.getPodDependencies(o.spec, nil),
          }
        end";
    let container = json!({"resources": {"limits": {"cpu": 2}}});
    let pod = json!({"containers": [container], "nodeSelector": {"disk": "fast"}, "serviceAccountName": "robot"});
    let mut object = pool(json!({"spec": pod}));
    object["status"] = json!({"phase": "Up"});
    assert_eq!(
        rules(&[(Function::ReflectStatus, source)]).reflect_status(&object).unwrap(),
        json!({
            "sum": "2Gi",
            "cpus": 1.5,
            "needs": {"resourceRequest": {"cpu": "2"}, "nodeClaim": {"nodeSelector": {"disk": "fast"}}},
            "names": [{"apiVersion": "v1", "kind": "ServiceAccount", "namespace": "default", "name": "robot"}],
        })
    );
}

#[test]
fn reflection_hides_nothing_of_a_built_in_kind_and_invents_no_controller() {
    let noting =
        || rules(&[(Function::ReflectStatus, "function ReflectStatus(o) return {note = 1} end")]);
    let running = json!({"status": {"active": [{"name": "job"}]}});
    let of_cron_job = KindRules { scripts: noting().scripts, ..KindRules::of("batch", "CronJob") };
    assert_eq!(
        of_cron_job.reflect_status(&running),
        Ok(json!({"active": [{"name": "job"}], "note": 1}))
    );
    assert_eq!(noting().reflect_status(&running), Ok(json!({"note": 1})));
    assert_eq!(noting().reflect_status(&pool(json!({}))), Ok(Value::Null));
}

#[test]
fn a_sum_that_grows_on_its_own_result_is_refused() {
    let sum = |value: &str| {
        let source =
            format!("function AggregateStatus(o, items) o.status = {{n = {value}}}; return o end");
        let rules = rules(&[(Function::AggregateStatus, &source)]);
        rules.aggregate_status(&pool(json!({})), &json!([{}, {}])).unwrap()
    };
    assert_eq!(sum("#items"), Ok(json!({"n": 2})));
    assert_fails(sum("(o.status and o.status.n or 0) + #items"), "another status each time");
}

#[test]
fn an_error_quotes_nothing_of_a_secret() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"password": "c2VjcmV0"}});
    let quoting =
        rules(&[(Function::Retain, "function Retain(m, live) error(live.data.password) end")]);
    let message = quoting.retain(secret.clone(), &secret).unwrap_err().to_string();
    assert!(message.contains("line 1") && !message.contains("c2VjcmV0"), "{message}");
}

#[test]
fn movable_does_not_cover_volume_claims() {
    let movable = KindRules { is_movable: true, ..rules(&[]) };
    assert_eq!(rules(&[]).hazard(&pool(json!({}))), Some(Hazard::MayHoldData));
    assert_eq!(movable.hazard(&pool(json!({}))), None);
    let with_claims = pool(json!({"volumeClaimTemplates": [{}]}));
    assert_eq!(movable.hazard(&with_claims), Some(Hazard::UsesVolumeClaim));
    let nested =
        pool(json!({"pod": {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}}));
    assert_eq!(movable.hazard(&nested), Some(Hazard::UsesVolumeClaim));
}

#[test]
fn no_script_divides_what_loses_claims_when_it_shrinks() {
    let scripts = rules(&[(Function::GetReplicas, ""), (Function::ReviseReplica, "")]).scripts;
    let clone_sets = KindRules { scripts, ..KindRules::of("apps.kruise.io", "CloneSet") };
    let spec = |claims| json!({"spec": {"replicas": 6, "volumeClaimTemplates": claims}});
    assert_eq!(clone_sets.why_indivisible(&spec(json!([]))), None);
    assert!(clone_sets.why_indivisible(&spec(json!([{}]))).is_some());
}
