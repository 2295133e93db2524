//! A template passes from one policy to another.

use serde_json::json;
use towline_api::status::ACTIVATED;

use super::{job, placing, with_dependencies};
use crate::model::Template;
use crate::simulation::hub::*;
use crate::testing::on;

#[test]
fn deleting_a_policy_removes_no_copy_until_its_successor_is_activated() {
    for is_there_at_once in [true, false] {
        let conf = [config("conf")];
        let mut hub = Hub::running(&conf, placing(on(&FLEET)));
        hub.delete_policy("own");
        if !is_there_at_once {
            hub.run();
        }
        hub.govern("other", &conf, placing(on(&["a"])));
        hub.wait();
        hub.lose_binding(&key(&conf[0]));
        hub.run();
        assert_eq!(hub.holders(&conf[0]), "a b c");
        assert_eq!(hub.reason(&conf[0], ACTIVATED), "PendingActivation");
        hub.activate(&key(&conf[0]));
        hub.run();
        assert_eq!(hub.holders(&conf[0]), "a");
    }
}

#[test]
fn a_successor_that_takes_nothing_away_acts_at_once_and_a_policy_that_returns_takes_its_claim_back()
{
    let conf = [config("conf")];
    let mut hub = Hub::running(&conf, placing(on(&["a"])));
    hub.delete_policy("own");
    hub.govern("wider", &conf, placing(on(&["a", "b"])));
    hub.run();
    assert_eq!(hub.holders(&conf[0]), "a b");

    hub.govern("narrow", &conf, placing(on(&["c"])));
    hub.delete_policy("wider");
    hub.run();
    hub.govern("wider", &conf, placing(on(&["a", "b"])));
    hub.run();
    assert_eq!(hub.template(&key(&conf[0])).claim.as_ref().unwrap().name, "wider");
    assert_eq!(hub.reason(&conf[0], ACTIVATED), "Activated");
}

#[test]
fn preemption_moves_only_what_holds_no_data() {
    let both = [web(), store_with_claims()];
    let mut hub = Hub::running(&both, placing(on(&["a"])));
    hub.govern(
        "other",
        &both,
        json!({"placement": on(&["b"]), "priority": 1, "preemption": "Always"}),
    );
    hub.wait();
    assert_eq!(both.each_ref().map(|object| hub.holders(object)), ["b:4", "a:2"]);
}

#[test]
fn a_workload_that_is_held_back_keeps_its_former_policys_supporting_objects() {
    let all = [store_with_claims(), config("conf"), service()];
    let mut hub = Hub::running(&all, placing(on(&["a"])));
    let preempting = json!({"placement": on(&["c"]), "priority": 1, "preemption": "Always"});
    hub.govern("other", &all[..1], preempting);
    hub.run();
    hub.govern("own", &all, placing(on(&["b"])));
    hub.wait();
    assert_eq!(all.each_ref().map(|object| hub.holders(object)), ["a:2", "a b", "a b"]);
}

#[test]
fn a_replace_does_not_drop_the_claim() {
    let mut hub = Hub::running(&[web()], placing(on(&["a"])));
    hub.govern("closer", &[web()], json!({"placement": on(&["b"]), "priority": 1}));
    hub.stored.set_template(Template::new(web()).into());
    hub.run();
    assert_eq!(hub.holders(&web()), "a:4");
    assert_eq!(hub.template(&key(&web())).claim.as_ref().unwrap().name, "own");
}

#[test]
fn a_successor_neither_drops_dependencies_nor_starts_a_second_job() {
    let mut hub = Hub::running(&[web(), job()], with_dependencies(on(&["a"])));
    hub.apply(&config("conf"));
    hub.run();
    hub.delete_policy("own");
    hub.govern("without", &[web()], placing(on(&["a"])));
    hub.govern("wider", &[job()], placing(on(&["a", "b"])));
    hub.wait();
    assert_eq!([hub.holders(&config("conf")), hub.holders(&job())], ["a", "a"]);
}
