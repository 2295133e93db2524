//! A Secret's binding shows nothing from which its content could be guessed.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::status::{ACTIVATED, READY};

use super::delete;
use crate::model::Template;
use crate::simulation::hub::*;
use crate::testing::on;

fn secret(password: &str) -> Value {
    let mut secret = manifest("v1", "Secret", "db", Value::Null);
    secret["data"] = json!({"password": password});
    secret
}

fn lazy(clusters: &[&str]) -> Value {
    json!({"placement": on(clusters), "activationPreference": "Lazy"})
}

/// It is on `a`, and a move to `b` waits for activation.
fn with_pending_change() -> Hub {
    let mut hub = Hub::running(&[secret("one")], json!({"placement": on(&["a"])}));
    hub.govern("own", &[secret("one")], lazy(&["b"]));
    hub.run();
    hub
}

#[track_caller]
fn assert_no_plain_hash(hub: &Hub) {
    let key = key(&secret(""));
    let shown = json!([hub.stored.bindings().of(&key).unwrap().spec, hub.status(&key)]).to_string();
    let works: Vec<_> = hub.stored.works().of(&key).collect();
    assert!(!works.is_empty());
    for work in works {
        for hash in [work.spec.content_hash.clone(), work.spec.revision.clone().into()] {
            assert!(hash.len() == 16 && !shown.contains(&hash), "{hash} in {shown}");
        }
    }
}

#[test]
fn no_plain_hash_is_ever_stored_or_shown() {
    let object = secret("one");
    let mut hub = Hub::new(std::slice::from_ref(&object));
    hub.govern("own", std::slice::from_ref(&object), json!({"placement": on(&["a"])}));
    let situation = hub.situation(&key(&object));
    hub.store(&situation, (hub.planner)(&situation));
    assert_no_plain_hash(&hub);
    hub.run();
    assert_no_plain_hash(&hub);
    let status = hub.status(&key(&object));
    assert_eq!(hub.reason(&object, READY), "Ready");
    assert_eq!(status.aggregated_status[0].applied_revision, status.revision);

    let binding = hub.stored.bindings().of(&key(&object)).unwrap().clone();
    assert!(hub.template(&key(&object)).is_content_of(&binding.spec));
    assert!(!Template::new(object.clone()).is_content_of(&binding.spec));
    hub.apply(&secret("two"));
    assert!(!hub.template(&key(&object)).is_content_of(&binding.spec));
    hub.settle();
    assert_no_plain_hash(&hub);
    delete(&mut hub, &object);
    hub.settle();
    assert_no_plain_hash(&hub);
}

#[test]
fn an_upgrade_a_lost_key_and_a_restore_are_no_edits() {
    let key = &key(&secret(""));
    let lose_key = |hub: &mut Hub| hub.edit_template(key, |template| template.seal_key = None);
    let as_released = |hub: &mut Hub| {
        let work = hub.work(&secret(""), "a").spec;
        lose_key(hub);
        hub.edit_binding(key, |spec| {
            spec.towline.content_hash = work.content_hash.clone();
            spec.towline.revision = work.revision.clone().into();
        });
    };
    let restore = |hub: &mut Hub| hub.edit_template(key, |template| template.uid = "new".into());
    let mishaps: [&dyn Fn(&mut Hub); 3] = [&as_released, &lose_key, &restore];
    for mishap in mishaps {
        let mut hub = with_pending_change();
        let before = hub.work(&secret(""), "a");
        mishap(&mut hub);
        hub.run();
        assert_no_plain_hash(&hub);
        assert_eq!(hub.work(&secret(""), "a"), before);
        assert_eq!(hub.reason(&secret(""), ACTIVATED), "PendingActivation");
        assert_eq!(hub.holders(&secret("")), "a");
    }
}

#[test]
fn a_lost_binding_comes_back_sealed_and_activates_nothing() {
    let mut hub = with_pending_change();
    hub.lose_binding(&key(&secret("")));
    hub.run();
    assert_no_plain_hash(&hub);
    assert_eq!(hub.holders(&secret("")), "a");
}

#[test]
fn an_edit_activates_whether_or_not_it_drops_the_key() {
    for drops_key in [false, true] {
        let mut hub = with_pending_change();
        hub.apply(&secret("two"));
        let mut template = hub.template(&key(&secret("")));
        Arc::make_mut(&mut template).seal_key.take_if(|_| drops_key);
        hub.stored.set_template(template);
        hub.run();
        assert_eq!(hub.holders(&secret("")), "b");
    }
}

#[test]
fn getting_its_first_key_does_not_activate_a_secret_that_was_never_placed() {
    let mut hub = Hub::new(&[secret("one")]);
    hub.govern("own", &[secret("one")], lazy(&["a"]));
    let mut policy = (**hub.stored.policies().iter().next().unwrap()).clone();
    policy.metadata.creation_timestamp = Some(towline_api::status::Time(hub.clock.now));
    hub.stored.set_policy(policy.into());
    hub.run();
    assert_eq!(hub.holders(&secret("")), "");
    hub.apply(&secret("two"));
    hub.run();
    assert_eq!(hub.holders(&secret("")), "a");
}
