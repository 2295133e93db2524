//! Today's types read what the first release stored, lose no field, and give the same hashes.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use towline_api::binding::Binding;
use towline_api::cluster::{Cluster, ClusterRequest};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::work::Work;
use towline_bench::upgrade::{Recording, first_loss};
use towline_plan::model::Template;

use crate::harness::recording;

fn of_kinds<'a>(recording: &'a Recording, kinds: &[&str]) -> Vec<&'a Value> {
    let is_wanted = |object: &&Value| kinds.iter().any(|kind| object["kind"] == *kind);
    let objects: Vec<_> = recording.hub().iter().filter(is_wanted).collect();
    assert!(!objects.is_empty(), "the recording has no {kinds:?}");
    objects
}

fn assert_rewritten_whole<T: Serialize + DeserializeOwned>(recording: &Recording, kinds: &[&str]) {
    for stored in of_kinds(recording, kinds) {
        let read: T = serde_json::from_str(&stored.to_string()).unwrap();
        let written = serde_json::to_value(read).unwrap();
        for part in ["spec", "status"] {
            let name = &stored["metadata"]["name"];
            assert_eq!(
                first_loss(&stored[part], &written[part]),
                None,
                "{part} of {kinds:?} {name}"
            );
        }
    }
}

#[test]
fn the_hubs_objects_lose_no_field_when_they_are_read_and_written_again() {
    let recording = &recording();
    assert_rewritten_whole::<Policy>(recording, &["PropagationPolicy", "ClusterPropagationPolicy"]);
    assert_rewritten_whole::<OverridePolicy>(recording, &["OverridePolicy"]);
    assert_rewritten_whole::<Binding>(recording, &["ResourceBinding", "ClusterResourceBinding"]);
    assert_rewritten_whole::<Work>(recording, &["Work"]);
    assert_rewritten_whole::<Cluster>(recording, &["Cluster"]);
    assert_rewritten_whole::<ClusterRequest>(recording, &["ClusterRequest"]);
}

/// Another hash would count as a user's edit, which activates Lazy changes and starts rollouts.
#[test]
fn each_template_hashes_as_it_did() {
    let recording = recording();
    let bindings = of_kinds(&recording, &["ResourceBinding", "ClusterResourceBinding"]);
    for spec in bindings.iter().map(|binding| &binding["spec"]) {
        let is_bound = |object: &&Value| object["metadata"]["uid"] == spec["resource"]["uid"];
        match recording.hub().iter().find(is_bound) {
            Some(template) => assert_eq!(
                Template::new(template.clone()).content_hash,
                spec["towline"]["contentHash"],
                "{}",
                spec["resource"]
            ),
            None => assert_eq!(spec["resource"]["name"], "retired"),
        }
    }
}
