//! A rollout without stages: what the clusters get while it is halted, and its way back.

use serde_json::json;

use super::delete;
use super::releases::{at_version, broken, edit};
use crate::simulation::hub::*;
use crate::testing::on;

fn halted(clusters: &[&str]) -> Hub {
    let mut hub = Hub::new(&[at_version(web(), 1), at_version(config("conf"), 1)]);
    place(&mut hub, clusters);
    edit(&mut hub, &[broken(web()), config("conf")], 2);
    hub.run();
    hub
}

fn place(hub: &mut Hub, clusters: &[&str]) {
    let rollout = json!({"rollout": {"maxUnavailable": 1}});
    hub.govern(
        "own",
        &[web()],
        json!({"placement": on(clusters), "propagateDeps": true, "towline": rollout}),
    );
    hub.run();
}

fn both(hub: &Hub) -> [String; 2] {
    [hub.versions(&web()), hub.versions(&config("conf"))]
}

#[test]
fn lost_works_are_made_again_as_they_were() {
    let mut hub = halted(&FLEET);
    hub.restart();
    for object in [web(), config("conf")] {
        FLEET.iter().for_each(|cluster| hub.lose_work(&key(&object), cluster));
    }
    hub.settle_checking(&[key(&config("conf"))], |_, _, _| Ok(())).unwrap();
    hub.run();
    assert_eq!(both(&hub), ["211", "211"]);
    assert_eq!(hub.stored.works().count(&key(&web())), 3);
}

#[test]
fn a_dependency_stays_halted_while_the_work_of_the_workload_that_it_broke_is_lost() {
    let mut hub = Hub::new(&[web(), at_version(config("conf"), 1)]);
    place(&mut hub, &FLEET);
    hub.member("a").is_broken = true;
    edit(&mut hub, &[config("conf")], 2);
    hub.run();
    hub.lose_work(&key(&web()), "a");
    hub.settle_checking(&[key(&config("conf"))], |_, _, _| Ok(())).unwrap();
    hub.run();
    assert_eq!(hub.versions(&config("conf")), "211");
}

#[test]
fn a_new_target_gets_the_last_good_revision_even_while_that_is_starting() {
    let mut hub = halted(&["a", "b"]);
    hub.member("c").is_broken = true;
    place(&mut hub, &FLEET);
    assert_eq!(both(&hub), ["211", "211"]);
    hub.member("c").is_broken = false;
    edit(&mut hub, &[web()], 3);
    hub.run();
    assert_eq!(both(&hub), ["333", "222"]);
}

#[test]
fn a_deletion_waits_and_a_template_that_comes_back_replaces_its_copies_in_turn() {
    let mut hub = Hub::new(&[at_version(web(), 1)]);
    place(&mut hub, &FLEET);
    let made = |hub: &Hub| FLEET.map(|cluster| hub.members[cluster].made[&key(&web())]);
    for (uid, again, expected) in [
        ("same", at_version(web(), 1), [1, 1, 1]),
        ("bad", at_version(broken(web()), 2), [2, 1, 1]),
        ("good", at_version(web(), 3), [3, 2, 2]),
    ] {
        delete(&mut hub, &web());
        hub.run();
        hub.pass(9);
        hub.run();
        let mut again = again;
        again["metadata"]["uid"] = uid.into();
        hub.apply(&again);
        hub.wait();
        assert_eq!(made(&hub), expected, "{uid}");
    }
    edit(&mut hub, &[web()], 4);
    hub.run();
    assert_eq!((hub.versions(&web()).as_str(), made(&hub)), ("444", [3, 2, 2]));
    delete(&mut hub, &web());
    hub.release();
    assert_eq!(hub.holders(&web()), "");
}
