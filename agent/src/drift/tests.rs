use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use towline_proto::v1::Finding;
use towline_proto::{MAX_DIFFERENCES, MAX_FINDING_BYTES};

use super::*;

fn spec(spec: Value) -> Value {
    json!({"metadata": {}, "spec": spec})
}

fn managed(mut object: Value, entries: &[(&str, Value)]) -> Value {
    let entry = |(manager, fields): &(&str, Value)| json!({"manager": manager, "fieldsV1": fields});
    object["metadata"]["managedFields"] = entries.iter().map(entry).collect();
    object
}

fn check(
    live: &Value,
    manifest: &Value,
    baseline: Option<&Value>,
    proposed: Option<&Value>,
) -> Option<Finding> {
    let content = content(live);
    finding(
        live,
        &content,
        &Sides { live: &content, manifest, baseline, proposed }.target(),
        OwnFields::Compare,
    )
}

/// Each difference as `path hub member`, with `-` for an absent side.
fn listed(finding: Option<Finding>) -> Vec<String> {
    let side = |value: Option<String>| value.unwrap_or("-".into());
    let differences = finding.into_iter().flat_map(|finding| finding.differences);
    differences
        .map(|d| format!("{} {} {}", d.path, side(d.value_in_hub), side(d.value_in_member)))
        .collect()
}

#[test]
fn strings_are_bare_other_values_json_and_an_absent_side_is_left_out() {
    let manifest = json!({"metadata": {"labels": {"app.kubernetes.io/name": "cart"}}, "spec": {"n": 3, "on": true, "list": [1]}});
    let live = json!({"metadata": {"annotations": {"towline.dev/object": "x"}}, "spec": {"n": 5, "on": "", "list": [1, {"a": 2}]}});
    assert_eq!(
        listed(check(&live, &manifest, Some(&manifest), Some(&manifest))),
        [
            "/metadata/labels/app.kubernetes.io~1name cart -",
            r#"/spec/list/1 - {"a":2}"#,
            "/spec/n 3 5",
            "/spec/on true "
        ]
    );
}

#[test]
fn only_what_has_left_the_baseline_counts() {
    let pod = |image, sidecar: bool, replicas| {
        let mut containers = vec![json!({"name": "app", "image": image})];
        containers.splice(0..0, sidecar.then(|| json!({"name": "sidecar"})));
        spec(json!({"replicas": replicas, "containers": containers}))
    };
    // A webhook rewrote the image and injected a container on the real write, but not on the dry run.
    let (manifest, baseline) = (pod("app", false, 1), pod("mirror/app", true, 1));
    for proposed in [Some(&pod("app", true, 1)), Some(&manifest), None] {
        assert_eq!(
            listed(check(&pod("mirror/app", true, 2), &manifest, Some(&baseline), proposed)),
            ["/spec/replicas 1 2"]
        );
    }
}

#[test]
fn what_the_manifest_does_not_ask_for_is_the_servers_business() {
    let stamped = |stamp| spec(json!({"a": 1, "stamp": stamp}));
    assert_eq!(
        check(&stamped(2), &spec(json!({"a": 1})), Some(&stamped(1)), Some(&stamped(3))),
        None
    );
    let blank = spec(json!({"a": 1, "list": [], "nothing": null}));
    assert_eq!(check(&stamped(2), &blank, None, None), None);
    let volume = spec(json!({"a": 1, "emptyDir": {}}));
    assert_eq!(listed(check(&stamped(2), &volume, None, None)), ["/spec/emptyDir {} -"]);
}

#[test]
fn an_item_removed_from_the_middle_is_one_difference() {
    let env = |names: &[&str]| {
        spec(json!({"env": names.iter().map(|name| json!({"name": name})).collect::<Vec<_>>()}))
    };
    let manifest = env(&["a", "b", "c", "d"]);
    assert_eq!(
        listed(check(&env(&["a", "c", "d"]), &manifest, Some(&manifest), Some(&manifest))),
        [r#"/spec/env/1 {"name":"b"} -"#]
    );
    let args = |args: Value| spec(json!({"args": args}));
    let manifest = args(json!(["x", "y"]));
    assert_eq!(
        listed(check(&args(json!(["y", "x"])), &manifest, Some(&manifest), Some(&manifest))),
        [r#"/spec/args ["x","y"] ["y","x"]"#]
    );
}

fn ports(ports: &[(i32, &str)]) -> Value {
    spec(
        json!({"ports": ports.iter().map(|(port, name)| json!({"port": port, "name": name})).collect::<Vec<_>>()}),
    )
}

fn port_fields(port: i32) -> Value {
    json!({"f:spec": {"f:ports": {format!(r#"k:{{"port":{port}}}"#): {".": {}, "f:port": {}, "f:name": {}}}}})
}

#[test]
fn an_edited_key_is_put_back_and_an_added_item_is_not() {
    let manifest = ports(&[(80, "web")]);
    let undone = |live: Value| {
        Managers::of(&managed(live.clone(), &[("editor", port_fields(81))]))
            .without_key_edits(&live, &manifest, &manifest)
    };
    assert_eq!(undone(ports(&[(81, "web")])), manifest);
    assert_eq!(
        undone(ports(&[(81, "theirs"), (80, "web")])),
        ports(&[(81, "theirs"), (80, "web")])
    );
}

#[test]
fn additions_are_what_people_added_and_name_who_did() {
    let mut live = ports(&[(80, "web"), (81, "debug")]);
    live["spec"]["volumeName"] = "pv".into();
    live["spec"]["clusterIP"] = "allocated".into();
    let binder = json!({"f:spec": {"f:volumeName": {}}});
    let object = managed(
        live.clone(),
        &[
            ("towline", port_fields(80)),
            ("editor", port_fields(81)),
            ("kube-controller-manager", binder),
        ],
    );
    let found = finding(
        &object,
        &live,
        &Managers::of(&object).without_additions(&live, &ports(&[(80, "web")])),
        OwnFields::Compare,
    );
    assert_eq!(found.as_ref().unwrap().managers, ["editor"]);
    assert_eq!(listed(found), [r#"/spec/ports/1 - {"name":"debug","port":81}"#]);
}

#[test]
fn without_a_baseline_a_value_that_we_alone_set_is_no_drift() {
    let (live, target) =
        (spec(json!({"ours": 1, "theirs": 1})), spec(json!({"ours": 2, "theirs": 2})));
    let object = managed(
        live.clone(),
        &[
            ("towline", json!({"f:spec": {"f:ours": {}}})),
            ("editor", json!({"f:spec": {"f:theirs": {}}})),
        ],
    );
    let found = finding(&object, &live, &target, OwnFields::Trust);
    assert_eq!(
        found.as_ref().unwrap().patch,
        r#"[{"op":"replace","path":"/spec/theirs","value":2}]"#
    );
    assert_eq!(listed(found), ["/spec/theirs 2 1"]);
}

#[test]
fn ignored_paths_take_the_live_value_by_the_members_indexes() {
    let mut document =
        spec(json!({"replicas": 1, "gone": 1, "containers": [{"name": "app", "image": "v1"}]}));
    document["metadata"]["name"] = "cart".into();
    let live = spec(
        json!({"replicas": 5, "containers": [{"name": "sidecar"}, {"name": "app", "image": "v2"}]}),
    );
    let paths = [
        "/spec/replicas",
        "/spec/gone",
        "/spec/containers/1/image",
        "/spec/containers/9/x",
        "/metadata",
        "/metadata/name",
        "",
    ];
    take_live_values(&mut document, &live, &paths.map(Into::into));
    assert_eq!(
        document,
        json!({"metadata": {"name": "cart"}, "spec": {"replicas": 5, "containers": [{"name": "app", "image": "v2"}]}})
    );
}

#[test]
fn a_secrets_values_are_in_neither_the_list_nor_the_patch() {
    let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"annotations": {"copy": value}}, "data": {"key": value}});
    let manifest = content(&secret("hunter2"));
    let found = check(&secret("swordfish"), &manifest, None, Some(&manifest));
    assert_eq!(found.as_ref().unwrap().patch, "");
    assert_eq!(
        listed(found),
        ["/data/key (redacted) (redacted)", "/metadata/annotations/copy (redacted) (redacted)"]
    );
}

#[test]
fn long_lists_and_values_are_cut_and_say_so() {
    let many = |value: String| {
        spec((0..300).map(|n| (n.to_string(), Value::from(value.as_str()))).collect())
    };
    let manifest = many("a".into());
    let found = check(&many("b".into()), &manifest, None, Some(&manifest)).unwrap();
    assert_eq!((found.differences.len(), found.omitted), (MAX_DIFFERENCES, 200));

    let manifest = many("é".repeat(1000));
    let found = check(&many("b".into()), &manifest, None, Some(&manifest)).unwrap();
    assert!(found.differences[0].value_in_hub().ends_with("é… (cut; 2000 bytes in all)"));
    assert!(
        found.patch.is_empty() && prost::Message::encoded_len(&found) < MAX_FINDING_BYTES + 1024
    );
    assert_eq!(found.differences.len() + found.omitted as usize, 300);
}

/// Few keys and values, so that two documents have much in common.
fn document() -> impl Strategy<Value = Value> {
    let leaf =
        prop_oneof![(0..3).prop_map(Value::from), "[ab]".prop_map(Value::from), Just(Value::Null)];
    let key = || prop::sample::select(&["name", "x", "a/~b"][..]).prop_map(String::from);
    let value = leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(key(), inner, 0..3).prop_map(Value::from_iter),
        ]
    });
    let labels = prop::option::of(prop::collection::btree_map(key(), "[ab]", 0..3));
    (prop::collection::btree_map(key(), value, 0..3), labels).prop_map(|(fields, labels)| {
        content(&json!({"metadata": {"labels": labels}, "spec": fields}))
    })
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_reported_patch_leaves_no_drift(mut live in document(), manifest in document(), has_baseline: bool, has_dry_run: bool) {
        live["metadata"]["labels"]["towline.dev/managed"] = "true".into();
        let check = |live: &Value| check(live, &manifest, has_baseline.then_some(&manifest), has_dry_run.then_some(&manifest));
        if let Some(found) = check(&live) {
            json_patch::patch(&mut live, &serde_json::from_str::<json_patch::Patch>(&found.patch).unwrap()).unwrap();
            prop_assert_eq!(listed(check(&live)), [""; 0], "after {}", found.patch);
            prop_assert_eq!(&live["metadata"]["labels"]["towline.dev/managed"], "true");
        }
    }

    #[test]
    fn an_object_at_its_baseline_has_no_drift(live in document(), manifest in document(), proposed in document()) {
        prop_assert_eq!(check(&live, &manifest, Some(&live), Some(&proposed)), None);
    }

    #[test]
    fn each_listed_path_holds_the_listed_value(live in document(), manifest in document()) {
        for difference in check(&live, &manifest, None, Some(&manifest)).into_iter().flat_map(|found| found.differences) {
            if let Some(listed) = difference.value_in_member {
                let actual = live.pointer(&difference.path).unwrap();
                prop_assert_eq!(listed, actual.as_str().map_or(actual.to_string(), Into::into));
            }
        }
    }
}
