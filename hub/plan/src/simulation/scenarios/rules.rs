//! Users' rules for a kind come, change and go while its objects run.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::customization::Customization;
use towline_api::status::{READY, SCHEDULED};

use super::{delete, placing, with_dependencies};
use crate::simulation::hub::*;
use crate::testing::{divided, object, on};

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
    let scripts = scripts.iter().map(|(name, source)| (*name, json!({"luaScript": source})));
    let spec = json!({
        "target": {"apiVersion": "example.com/v1", "kind": "Pool"},
        "customizations": Value::Object(scripts.map(|(name, lua)| (name.into(), lua)).collect()),
        "towline": {"movable": movable},
    });
    let rule = Arc::new(object::<Customization>("", "pools", spec));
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
    rollout["spec"]["minReadySeconds"] = 1.into();
    hub.apply(&rollout);
    hub.wait();
    assert_eq!(
        [hub.holders(&rollout), hub.reason(&rollout, SCHEDULED)],
        ["a:2 b:2 c:2", "Success"]
    );
}
