//! `restartOnChange`: a changed ConfigMap or Secret restarts the workloads that read it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::keys::CONFIG_HASH;
use towline_api::overrides::OverridePolicy;
use towline_api::status::READY;

use super::{delete, job};
use crate::simulation::hub::*;
use crate::simulation::releasing::stage;
use crate::testing::{object, on};

fn holding(kind: &str, name: &str, value: &str) -> Value {
    let mut config = manifest("v1", kind, name, Value::Null);
    config["data"] = json!({"value": value});
    config
}

fn conf(value: &str) -> Value {
    holding("ConfigMap", "conf", value)
}

fn secret(value: &str) -> Value {
    holding("Secret", "db", value)
}

fn app(image: &str, config: &str) -> Value {
    let mut app = manifest("apps/v1", "Deployment", "web", pods(2, config));
    let pod = &mut app["spec"]["template"]["spec"];
    pod["containers"][0]["image"] = image.into();
    pod["volumes"] = json!([{"name": "db", "secret": {"secretName": "db"}}]);
    pod["imagePullSecrets"] = json!([{"name": "registry"}]);
    app
}

/// How the configs reach the members.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Route {
    Dependency,
    SamePolicy,
    OtherPolicy,
}

const ROUTES: [Route; 3] = [Route::Dependency, Route::SamePolicy, Route::OtherPolicy];

fn singly() -> Value {
    json!({"maxUnavailable": 1})
}

fn staged() -> Value {
    json!({"stages": [stage("canary", &["a"])], "maxUnavailable": 1, "onFailure": "RollBack"})
}

/// A hub whose members start pods as Kubernetes does: with the configs that they have at that moment.
struct Shop {
    hub: Hub,
    /// By member, what each generation of pods started with: `image conf db`.
    started: [Vec<String>; 3],
}

impl Shop {
    fn new(route: Route, rollout: Value) -> Self {
        let objects =
            [app("v1", "conf"), conf("1"), secret("1"), holding("Secret", "registry", "1")];
        let mut hub = Hub::new(&objects);
        let selected = if route == Route::SamePolicy { &objects[..] } else { &objects[..1] };
        let towline = json!({"restartOnChange": true, "rollout": rollout});
        let propagates = route == Route::Dependency;
        hub.govern("own", selected, json!({"propagateDeps": propagates, "towline": towline}));
        if route == Route::OtherPolicy {
            hub.govern("other", &objects[1..], json!({"towline": {"rollout": rollout}}));
        }
        let mut shop = Self { hub, started: Default::default() };
        shop.run();
        assert_eq!(shop.news(), ["v1 1 1"; 3], "{route:?} {rollout}");
        shop
    }

    /// The workload goes first, which is the worst order. Pods do not get healthy with the value `bad`.
    fn act(&mut self, index: usize) -> bool {
        let (cluster, web) = (FLEET[index], key(&web()));
        let pods = |objects: &BTreeMap<_, Value>| {
            objects.get(&web).map(|object| object["spec"]["template"].clone())
        };
        let before = self.hub.members[cluster].objects.clone();
        let work = self.hub.stored.works().on(cluster, &web).filter(|work| !work.spec.suspended);
        let sent = work.map(|work| work.spec.manifest.to_value()["spec"]["template"].clone());
        if let Some(sent) = sent.filter(|sent| pods(&before).as_ref() != Some(sent)) {
            let container = &sent["spec"]["containers"][0];
            let named = container["envFrom"][0]["configMapRef"]["name"].as_str().unwrap();
            let [conf, db] = [config(named), secret("")].map(|config| {
                before.get(&key(&config)).map_or("-", |one| one["data"]["value"].as_str().unwrap())
            });
            let image = container["image"].as_str().unwrap();
            self.started[index].push(format!("{image} {conf} {db}"));
            self.hub.member(cluster).is_broken = [image, conf, db].contains(&"bad");
        }
        self.hub.act(cluster)
    }

    /// Each object is planned alone and then acted on, so that no plan can count on another's.
    fn step(&mut self) -> bool {
        let mut is_busy = false;
        for key in self.hub.keys() {
            let situation = self.hub.situation(&key);
            is_busy |= self.hub.store(&situation, (self.hub.planner)(&situation));
            is_busy |= self.hub.plan_releases();
            is_busy |= [0, 1, 2].map(|index| self.act(index)).contains(&true);
        }
        is_busy
    }

    /// Goes on until edits have become releases, and those have gone as far as they can.
    fn run(&mut self) {
        for _ in 0..3 {
            self.hub.pass(6);
            assert!((0..40).any(|_| !self.step()), "the hub and the agents do not settle");
        }
    }

    fn change(&mut self, objects: &[Value]) -> [String; 3] {
        objects.iter().for_each(|object| self.hub.apply(object));
        self.run();
        self.news()
    }

    /// The pods that were started since the last call.
    fn news(&mut self) -> [String; 3] {
        std::mem::take(&mut self.started).map(|started| started.join(", "))
    }

    fn annotation(&self, cluster: &str) -> Value {
        let pods = &self.hub.members[cluster].objects[&key(&web())]["spec"]["template"];
        pods["metadata"]["annotations"][CONFIG_HASH].clone()
    }

    fn message(&self, object: &Value) -> String {
        self.hub.status(&key(object)).common.message(READY).into()
    }
}

fn every_shop(mut test: impl FnMut(Shop, &str)) {
    for route in ROUTES {
        for rollout in [Value::Null, singly(), staged()] {
            test(Shop::new(route, rollout.clone()), &format!("{route:?} {rollout}"));
        }
    }
}

#[test]
fn new_data_restarts_the_pods_once_it_is_applied_and_nothing_else_does() {
    every_shop(|mut shop, case| {
        let revision = shop.hub.work(&web(), "a").spec.revision.clone();
        assert_eq!(shop.change(&[conf("2")]), ["v1 2 1"; 3], "{case}");
        assert_eq!(shop.change(&[secret("2")]), ["v1 2 2"; 3], "{case}");
        assert_eq!(shop.hub.work(&web(), "a").spec.revision, revision);

        let mut labelled = conf("2");
        labelled["metadata"]["labels"] = json!({"team": "shop"});
        assert_eq!(shop.change(&[labelled, holding("Secret", "registry", "2")]), [""; 3], "{case}");
        for object in [web(), conf(""), secret("")] {
            assert_eq!(shop.hub.reason(&object, READY), "Ready", "{case}");
        }
        delete(&mut shop.hub, &secret(""));
        assert_eq!(shop.change(&[]), [""; 3], "{case}");
    });
}

#[test]
fn no_loss_restarts_anything() {
    every_shop(|mut shop, case| {
        let all = [web(), conf(""), secret("")].map(|object| key(&object));
        for key in &all {
            FLEET.iter().for_each(|cluster| shop.hub.lose_work(key, cluster));
        }
        assert_eq!(shop.change(&[]), [""; 3], "{case}");
        shop.hub.edit_template(&all[2], |secret| secret.seal_key = None);
        assert_eq!(shop.change(&[]), [""; 3], "{case}");
        for key in &all {
            shop.hub.lose_work(key, "b");
            shop.hub.lose_binding(key);
            shop.hub.restart();
            assert_eq!(shop.change(&[]), [""; 3], "{case} {key}");
            assert_eq!(shop.hub.reason(&web(), READY), "Ready", "{case} {key}");
        }
    });
}

#[test]
fn a_config_that_breaks_its_workload_stops_at_the_first_cluster_until_it_is_reverted() {
    for route in ROUTES {
        let mut shop = Shop::new(route, singly());
        let good = shop.annotation("a");
        assert_eq!(shop.change(&[conf("bad")]), ["v1 bad 1", "", ""], "{route:?}");
        let message = shop.message(&conf(""));
        assert!(message.contains("a: Deployment shop/web has not been healthy"), "{message}");

        shop.hub.lose_work(&key(&web()), "a");
        shop.hub.settle_checking(&[key(&conf(""))], |_, _, _| Ok(())).unwrap();
        assert_eq!(shop.change(&[]), [""; 3], "{route:?}");
        assert_eq!(shop.change(&[conf("1")]), ["v1 1 1", "", ""], "{route:?}");
        assert_eq!(shop.annotation("a"), good);
    }
}

#[test]
fn a_release_whose_config_breaks_its_workload_is_rolled_back_and_restarts_it_again() {
    for route in ROUTES {
        let mut shop = Shop::new(route, staged());
        let before = shop.hub.members["a"].objects.clone();
        assert_eq!(shop.change(&[secret("bad")]), ["v1 1 bad", "", ""], "{route:?}");
        shop.hub.pass(600);
        shop.hub.mark_overdue();
        assert_eq!(shop.change(&[]), ["v1 1 1", "", ""], "{route:?}");
        assert_eq!(shop.hub.members["a"].objects, before);
        assert_eq!(shop.hub.reason(&secret(""), READY), "RolledBack");
    }
}

#[test]
fn one_release_restarts_the_pods_once_and_so_does_its_rollback() {
    for route in [Route::Dependency, Route::SamePolicy] {
        let mut shop = Shop::new(route, staged());
        assert_eq!(shop.change(&[app("v2", "conf"), conf("2"), secret("2")]), ["v2 2 2"; 3]);
        let news = shop.change(&[app("bad", "conf"), conf("3"), secret("3")]);
        assert_eq!(news, ["bad 3 3", "", ""]);
        shop.hub.pass(600);
        shop.hub.mark_overdue();
        assert_eq!(shop.change(&[]), ["v2 2 2", "", ""]);
        assert_eq!(shop.hub.state(), "3 RolledBack");
    }
}

#[test]
fn a_revision_that_names_another_config_waits_for_it() {
    every_shop(|mut shop, case| {
        assert_eq!(shop.change(&[holding("ConfigMap", "next", "2")]), [""; 3], "{case}");
        assert_eq!(shop.change(&[app("v2", "next")]), ["v2 2 1"; 3], "{case}");
    });
}

#[test]
fn a_workload_and_a_config_that_roll_out_singly_do_not_wait_for_each_other() {
    for route in ROUTES {
        let mut shop = Shop::new(route, singly());
        for news in shop.change(&[app("v2", "conf"), conf("2")]) {
            assert!(news.ends_with("v2 2 1"), "{route:?}: {news}");
        }
    }
}

#[test]
fn a_workload_that_is_held_back_restarts_at_the_revision_that_it_has() {
    let mut shop = Shop::new(Route::OtherPolicy, singly());
    shop.hub.govern("other", &[conf(""), secret("")], json!({}));
    assert_eq!(shop.change(&[app("bad", "conf")]), ["bad 1 1", "", ""]);
    assert_eq!(shop.change(&[conf("2")]), ["bad 2 1", "v1 2 1", "v1 2 1"]);

    // Pods that are slow to restart are no reason to send them the halted revision.
    assert_eq!(shop.change(&[conf("bad")]), ["bad bad 1", "v1 bad 1", "v1 bad 1"]);
}

#[test]
fn a_refused_config_restarts_nothing_and_lets_the_workload_scale() {
    for route in ROUTES {
        let mut shop = Shop::new(route, Value::Null);
        shop.hub.member("b").conflicts.insert(key(&conf("")));
        assert_eq!(shop.change(&[conf("2")]), ["v1 2 1", "", "v1 2 1"]);
        let message = shop.message(&web());
        let why = "b: its new pods wait for ConfigMap conf, which the member refuses";
        assert!(message.contains(why), "{message}");

        let mut scaled = app("v1", "conf");
        scaled["spec"]["replicas"] = 5.into();
        assert_eq!(shop.change(&[scaled]), [""; 3]);
        assert_eq!(shop.hub.holders(&web()), "a:5 b:5 c:5");
        assert_eq!(shop.change(&[app("v2", "conf")]), ["v2 2 1", "", "v2 2 1"]);
        shop.hub.member("b").conflicts.clear();
        assert_eq!(shop.change(&[]), ["", "v2 2 1", ""]);
    }
}

#[test]
fn an_override_restarts_the_cluster_whose_data_it_changes() {
    every_shop(|mut shop, case| {
        let patch = json!({"path": "/data/value", "operator": "replace", "value": "b"});
        let rule =
            json!({"targetCluster": {"clusterNames": ["b"]}, "overriders": {"plaintext": [patch]}});
        let selectors = json!([{"apiVersion": "v1", "kind": "ConfigMap"}]);
        let spec = json!({"resourceSelectors": selectors, "overrideRules": [rule]});
        shop.hub.stored.set_override(Arc::new(object::<OverridePolicy>("shop", "b", spec)));
        assert_eq!(shop.change(&[]), ["", "v1 b 1", ""], "{case}");
    });
}

#[test]
fn the_same_secret_gives_another_annotation_under_another_key() {
    let [one, other] = [(); 2].map(|()| Shop::new(Route::Dependency, Value::Null).annotation("a"));
    assert!(one.is_string() && other.is_string() && one != other);
}

#[test]
fn only_kinds_that_roll_their_pods_are_annotated() {
    let pods = pods(1, "conf");
    let mut job = job();
    job["spec"]["template"] = pods["template"].clone();
    let all = [
        job,
        manifest("v1", "Pod", "bare", pods["template"]["spec"].clone()),
        manifest("batch/v1", "CronJob", "nightly", json!({"jobTemplate": {"spec": pods}})),
        manifest("apps/v1", "ReplicaSet", "set", pods.clone()),
        manifest("apps/v1", "DaemonSet", "daemon", pods.clone()),
        store_with_claims(),
        conf("1"),
    ];
    let policy = json!({"placement": on(&["a"]), "towline": {"restartOnChange": true}});
    let hub = Hub::running(&all, policy);
    let is_annotated =
        |object: &Value| hub.work(object, "a").spec.manifest.json().contains(CONFIG_HASH);
    assert_eq!(all.each_ref().map(is_annotated), [false, false, false, false, true, true, false]);
}
