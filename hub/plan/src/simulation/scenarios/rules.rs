//! Users' rules for a kind come, change and go while its objects run.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::customization::Customization;
use towline_api::status::{READY, SCHEDULED};

use super::{delete, placing, with_dependencies};
use crate::simulation::hub::*;
use crate::testing::{divided, object, on, traits};

const COUNT: (&str, &str) =
    ("replicaResource", "function GetReplicas(o) return o.spec.replicas end");
const REVISE: (&str, &str) =
    ("replicaRevision", "function ReviseReplica(o, n) o.spec.replicas = n; return o end");
const NEEDS: (&str, &str) = (
    "dependencyInterpretation",
    "function GetDependencies(o) return {
       {apiVersion = 'v1', kind = 'ConfigMap', labelSelector = {matchLabels = {team = 'blue'}}},
       {apiVersion = 'example.com/v1', kind = 'Map', name = 'world'},
     } end",
);

fn pool() -> Value {
    manifest("example.com/v1", "Pool", "pool", json!({"replicas": 6}))
}

fn teach(hub: &mut Hub, scripts: &[(&str, &str)], movable: bool) -> Arc<Customization> {
    teach_as(hub, "pools", scripts, movable)
}

fn naming(api_version: &str, kind: &str, name: &str) -> String {
    let found = format!("{{apiVersion = '{api_version}', kind = '{kind}', name = '{name}'}}");
    format!("function GetDependencies(o) return {{{found}}} end")
}

fn teach_as(
    hub: &mut Hub,
    name: &str,
    scripts: &[(&str, &str)],
    movable: bool,
) -> Arc<Customization> {
    let scripts = scripts.iter().map(|(name, source)| (*name, json!({"luaScript": source})));
    let spec = json!({
        "target": {"apiVersion": "example.com/v1", "kind": "Pool"},
        "customizations": Value::Object(scripts.map(|(name, lua)| (name.into(), lua)).collect()),
        "towline": {"movable": movable},
    });
    let rule = Arc::new(object::<Customization>("", name, spec));
    hub.stored.set_rules_read();
    hub.stored.set_rule(rule.clone());
    hub.run();
    rule
}

#[test]
fn division_is_refused_until_a_rule_comes_and_its_loss_changes_nothing() {
    let mut hub = Hub::running(&[pool()], placing(divided(&[])));
    assert_eq!([hub.holders(&pool()), hub.reason(&pool(), READY)], ["", "CannotDivide"]);
    teach(&mut hub, &[COUNT], false);
    assert_eq!([hub.holders(&pool()), hub.reason(&pool(), READY)], ["", "CannotDivide"]);
    let rule = teach(&mut hub, &[COUNT, REVISE], false);
    assert_eq!([hub.holders(&pool()), hub.reason(&pool(), READY)], ["a:2 b:2 c:2", "Ready"]);

    hub.stored.remove_rule(&rule);
    for _ in 0..2 {
        hub.wait();
        assert_eq!(
            [hub.holders(&pool()), hub.reason(&pool(), READY)],
            ["a:2 b:2 c:2", "CannotDivide"]
        );
        hub.lose_binding(&key(&pool()));
    }
    teach(&mut hub, &[COUNT, REVISE], false);
    assert_eq!([hub.holders(&pool()), hub.reason(&pool(), READY)], ["a:2 b:2 c:2", "Ready"]);
}

#[test]
fn a_script_that_fails_for_one_share_moves_nothing_but_a_deletion_still_counts() {
    let mut hub = Hub::new(&[pool()]);
    let fussy = "function ReviseReplica(o, n) assert(n ~= 3); o.spec.replicas = n; return o end";
    hub.govern("own", &[pool()], placing(divided(&[])));
    teach(&mut hub, &[COUNT, ("replicaRevision", fussy)], true);
    hub.set_drained("a", true);
    hub.wait();
    assert_eq!([hub.holders(&pool()), hub.reason(&pool(), READY)], ["a:2 b:2 c:2", "RuleFailed"]);
    delete(&mut hub, &pool());
    hub.run();
    assert_eq!(hub.holders(&pool()), "");
}

#[test]
fn only_a_movable_kind_fails_over() {
    let mut hub = Hub::running(&[pool()], placing(in_order(&["a", "b"])));
    hub.set_drained("a", true);
    teach(&mut hub, &[], false);
    hub.wait();
    assert_eq!(hub.holders(&pool()), "a:6");
    teach(&mut hub, &[], true);
    hub.wait();
    assert_eq!(hub.holders(&pool()), "b:6");
}

#[test]
fn dependencies_outlast_a_lost_rule_binding_or_template_but_not_a_changed_rule() {
    let mut blue = config("blue");
    blue["metadata"]["labels"] = json!({"team": "blue"});
    let world = manifest("example.com/v1", "Map", "world", json!({}));
    let mut hub = Hub::new(&[pool(), blue.clone(), config("red"), world.clone()]);
    hub.govern("own", &[pool()], with_dependencies(on(&["a"])));
    let rule = teach(&mut hub, &[NEEDS], false);
    let sent = |hub: &Hub| [&blue, &config("red"), &world].map(|object| hub.holders(object));
    assert_eq!(sent(&hub), ["a", "", "a"]);

    hub.lose_binding(&key(&pool()));
    hub.lose_template(&key(&blue));
    hub.wait();
    assert_eq!(hub.work(&pool(), "a").spec.dependencies.len(), 2);
    hub.apply(&blue);
    hub.stored.remove_rule(&rule);
    hub.wait();
    assert_eq!(sent(&hub), ["a", "", "a"]);

    teach(&mut hub, &[(NEEDS.0, "function GetDependencies(o) return {} end")], false);
    assert_eq!(sent(&hub), ["", "", ""]);
}

#[test]
fn a_kind_that_an_upgrade_learns_to_divide_keeps_its_replicas_until_it_is_edited() {
    let mut rollout = manifest("argoproj.io/v1alpha1", "Rollout", "web", pods(6, "conf"));
    let mut hub = Hub::new(&[rollout.clone()]);
    hub.edit_template(&key(&rollout), |template| template.replicas = None);
    hub.govern("own", &[rollout.clone()], placing(divided(&[])));
    hub.run();
    hub.edit_template(&key(&rollout), |template| template.replicas = Some(6));
    hub.wait();
    assert_eq!(
        [hub.holders(&rollout), hub.reason(&rollout, SCHEDULED)],
        ["a:6 b:6 c:6", "CannotDivide"]
    );
    hub.lose_binding(&key(&rollout));
    hub.wait();
    assert_eq!(hub.holders(&rollout), "a:6 b:6 c:6");
    rollout["spec"]["minReadySeconds"] = 1.into();
    hub.apply(&rollout);
    hub.wait();
    assert_eq!(
        [hub.holders(&rollout), hub.reason(&rollout, SCHEDULED)],
        ["a:2 b:2 c:2", "Success"]
    );
}

#[test]
fn a_movable_workload_stays_with_a_dependency_that_holds_data() {
    let claim = manifest("v1", "PersistentVolumeClaim", "db", json!({}));
    for (dependency, stays_on) in [(database(), "a"), (claim, "a"), (config("db"), "b")] {
        let mut hub = Hub::new(&[pool(), dependency.clone()]);
        hub.govern("own", &[pool()], with_dependencies(in_order(&["a", "b"])));
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|field| dependency[field].as_str().unwrap());
        teach(&mut hub, &[(NEEDS.0, &naming(api_version, kind, "db"))], true);
        hub.set_drained("a", true);
        hub.wait();
        assert_eq!(
            [hub.holders(&pool()), hub.holders(&dependency)],
            [&format!("{stays_on}:6"), stays_on]
        );
    }
}

#[test]
fn a_lost_rules_dependency_stays_for_as_long_as_the_workload_names_it() {
    let mut pool = pool();
    pool["spec"]["settings"] = "two".into();
    let mut hub = Hub::new(&[pool.clone(), config("one"), config("two")]);
    hub.govern("own", &[pool.clone()], with_dependencies(on(&["a"])));
    teach_as(&mut hub, "one", &[(NEEDS.0, &naming("v1", "ConfigMap", "one"))], false);
    let second = teach_as(&mut hub, "two", &[(NEEDS.0, &naming("v1", "ConfigMap", "two"))], false);
    hub.stored.remove_rule(&second);
    for (field, holder) in [("colour", "a"), ("settings", "")] {
        pool["spec"][field] = "red".into();
        hub.apply(&pool);
        hub.wait();
        assert_eq!([hub.holders(&config("one")), hub.holders(&config("two"))], ["a", holder]);
    }
}

#[test]
fn a_divided_dependency_is_not_sent_whole_to_a_cluster_without_a_share() {
    let mut hub = Hub::new(&[pool(), web()]);
    hub.govern("own", &[pool()], with_dependencies(on(&["a", "b"])));
    let mut only_on_a = divided(&[]);
    only_on_a["clusterAffinity"] = json!({"clusterNames": ["a"]});
    hub.govern("web", &[web()], placing(only_on_a));
    teach(&mut hub, &[(NEEDS.0, &naming("apps/v1", "Deployment", "web"))], false);
    assert_eq!([hub.holders(&web()), hub.reason(&pool(), READY)], ["a:4", "DependencyNotReady"]);
}

#[test]
fn a_copy_that_halts_a_rollout_keeps_its_lost_health_script() {
    let mut pool = pool();
    let mut hub = Hub::new(&[pool.clone()]);
    hub.govern("own", &[pool.clone()], json!({"towline": {"rollout": {"maxUnavailable": 1}}}));
    let rule =
        teach(&mut hub, &[("healthInterpretation", "function InterpretHealth() end")], false);
    let scripts =
        |hub: &Hub| FLEET.map(|cluster| hub.work(&self::pool(), cluster).spec.scripts.len());
    pool["spec"]["broken"] = true.into();
    hub.apply(&pool);
    hub.run();
    hub.stored.remove_rule(&rule);
    hub.wait();
    assert_eq!(scripts(&hub), [1, 0, 0]);
    pool["spec"]["broken"] = false.into();
    hub.apply(&pool);
    hub.wait();
    assert_eq!(scripts(&hub), [0, 0, 0]);
}

#[test]
fn a_suspension_reaches_the_copies_of_a_template_that_a_script_holds() {
    let mut hub = Hub::running(&[pool()], placing(on(&["a"])));
    teach(&mut hub, &[(COUNT.0, "function GetReplicas() error('no') end")], false);
    hub.govern(
        "own",
        &[pool()],
        json!({"placement": on(&["a"]), "suspension": {"dispatching": true}}),
    );
    hub.run();
    assert!(hub.work(&pool(), "a").spec.suspended);
    assert_eq!(hub.reason(&pool(), READY), "RuleFailed");
}

#[test]
fn a_hold_on_a_lost_binding_does_not_let_another_policy_move_the_copy() {
    let failing = (COUNT.0, "function GetReplicas() error('no') end");
    for hold in [NEEDS, failing] {
        let mut hub = Hub::running(&[pool()], with_dependencies(on(&["a"])));
        hub.delete_policy("own");
        hub.govern("next", &[pool()], with_dependencies(on(&["b"])));
        hub.run();
        hub.lose_binding(&key(&pool()));
        teach(&mut hub, &[hold], false);
        teach(&mut hub, &[], false);
        hub.wait();
        assert_eq!(hub.holders(&pool()), "a:6");
    }
}

#[test]
fn a_script_that_fails_during_a_purge_does_not_hasten_it() {
    let mut hub = Hub::running(&[pool()], placing(in_order(&["a", "b"])));
    hub.member("b").is_broken = true;
    hub.edit_fleet(|fleet| traits(fleet, "a").purged = true);
    hub.run();
    assert_eq!(hub.holders(&pool()), "a:6 b:6");
    teach(&mut hub, &[(COUNT.0, "function GetReplicas() error('no') end")], false);
    assert_eq!(hub.holders(&pool()), "a:6 b:6");
}
