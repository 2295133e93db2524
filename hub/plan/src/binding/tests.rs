use std::sync::Arc;

use proptest::prelude::*;
use towline_api::status::Phase;

use crate::testing::{World, at, deployment, on, seeded};
use serde_json::{Value, json};
use towline_api::status::ACTIVATED;

const FLEET: [&str; 3] = ["a", "b", "c"];

fn lazy(cluster: &str) -> Value {
    json!({"activationPreference": "Lazy", "placement": on(&[cluster])})
}

fn touched(times: usize) -> Value {
    let mut template = deployment(4);
    template["metadata"]["annotations"] = json!({"touched": times.to_string()});
    template
}

fn pending_on_a() -> World {
    let mut world = World::new(&FLEET);
    world.govern(lazy("a"));
    world.answer_all();
    world.govern(lazy("b"));
    world
}

fn activate(world: &mut World) {
    world.binding().towline.activate = world.binding().towline.pending.clone();
}

#[test]
fn a_pending_change_is_shown_and_leaves_the_binding_ready() {
    let status = pending_on_a().status();
    assert_eq!(status.common.phase, Phase::Ready);
    assert_eq!(
        status.common.message(ACTIVATED),
        "the policy is Lazy; once it is activated, placement changes, and it moves from a (4) to b (4); \
         edit the template, or run: towline activate deployment/cart -n shop"
    );
}

#[test]
fn a_request_activates_the_change_that_it_names_and_no_later_one() {
    let mut world = pending_on_a();
    activate(&mut world);
    let mut overtaken = world.clone();
    overtaken.govern(lazy("c"));
    world.answer_all();
    assert_eq!((world.works().as_str(), overtaken.works().as_str()), ("b:4", "a:4"));
}

#[test]
fn switches_are_not_deferred_and_karmadas_keys_are_no_edit() {
    let (mut world, mut spec, mut template) = (pending_on_a(), lazy("b"), deployment(4));
    (spec["suspension"], spec["preserveResourcesOnDeletion"]) =
        (json!({"dispatching": true}), true.into());
    template["metadata"]["annotations"] =
        json!({"example.karmada.io/note": "x", "towline.dev/cascade": "true"});
    world.edit(template);
    world.govern(spec);
    let work = &world.situation.copies["a"].spec;
    assert!(world.works() == "a:4" && work.suspended && work.preserve);
}

#[test]
fn a_template_that_was_never_placed_goes_by_its_age() {
    for (created, changed, version, window, is_placed) in [
        (101, 101, "9", "0s", true),
        (40, 40, "1", "60s", true),
        (39, 39, "1", "1m", false),
        (39, 101, "9", "1m", true),
        (99, 99, "1", "0s", false),
        (100, 100, "4", "0s", false),
        (100, 100, "6", "0s", true),
    ] {
        let mut world = World::new(&FLEET);
        world.wait(100);
        (world.template().created, world.template().changed) = (at(created), at(changed));
        world.template().resource_version = version.into();
        let mut scratch = world.clone();
        scratch.govern(json!({"activationPreference": "Lazy", "placement": on(&["a"]), "towline": {"lazyActivationWindow": window}}));
        world.situation.policies = scratch.situation.policies;
        Arc::make_mut(&mut world.situation.policies[0])
            .status
            .first_seen
            .as_mut()
            .unwrap()
            .resource_version = "5".into();
        world.settle();
        world.template().resource_version = "99".into();
        world.wait(1000);
        assert_eq!(
            world.works(),
            if is_placed { "a:4" } else { "" },
            "{created} {changed} {version} {window}"
        );
        assert_eq!(world.status().common.condition(ACTIVATED).unwrap().status == "True", is_placed);
    }
}

#[test]
fn an_edited_policy_decides_nothing_until_its_time_is_stored() {
    let (mut world, mut scratch) = (World::new(&FLEET), World::new(&FLEET));
    scratch.govern(lazy("a"));
    world.situation.policies = scratch.situation.policies;
    Arc::make_mut(&mut world.situation.policies[0]).metadata.generation = Some(2);
    assert!(!world.step());
}

proptest! {
    #![proptest_config(seeded())]

    /// A plan keeps no memory, so each one here is also the first after a restart.
    #[test]
    fn a_placed_binding_moves_only_on_an_edit_or_an_activation(steps in prop::collection::vec((0..7, prop::sample::select(&FLEET[..])), 0..30)) {
        let (mut world, mut wanted, mut expected) = (pending_on_a(), "b", "a");
        for (index, (step, cluster)) in steps.into_iter().enumerate() {
            match step {
                0 | 1 => wanted = cluster,
                2 => world.edit(touched(index)),
                3 => activate(&mut world),
                4 => world.situation.binding = None,
                5 => {
                    world.situation.policies.clear();
                    world.settle();
                    prop_assert_eq!(&world.template().claim, &None);
                }
                _ => world.wait(100),
            }
            expected = if matches!(step, 2 | 3) { wanted } else { expected };
            world.govern(lazy(wanted));
            world.answer_all();
            prop_assert_eq!(world.works(), format!("{expected}:4"));
            let status = world.status().common;
            prop_assert_eq!(status.phase, Phase::Ready);
            prop_assert!(wanted == expected || status.condition(ACTIVATED).unwrap().status == "False");
        }
    }
}
