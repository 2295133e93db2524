//! Values for each site.

use serde_json::json;

use super::*;
use crate::model::short_hash;
use crate::testing::{World, deployment, object, traits};

const VALUE: &str = "${cluster.annotations.example.com/v}";

fn policy(overriders: Value) -> Arc<OverridePolicy> {
    let spec = json!({"towline": {"substitute": true}, "overriders": overriders});
    Arc::new(object("shop", "p", spec))
}

fn app() -> Value {
    let mut app = deployment(1);
    let container = json!({"name": "main", "image": "team/api:v2", "args": ["-a", "-b"]});
    app["spec"] =
        json!({"file": "{\"a\": 1.0}", "template": {"spec": {"containers": [container]}}});
    app
}

/// On the cluster `a`, for which `VALUE` stands for `value`.
fn after(policies: &[Arc<OverridePolicy>], value: &str) -> Result<Value, String> {
    let traits = Traits {
        region: Some("eu".into()),
        labels: [("till".into(), "007".into()), ("empty".into(), String::new())].into(),
        annotations: [("example.com/v".into(), value.into())].into(),
        ..Traits::default()
    };
    let mut app = app();
    apply_overrides(policies, &Template::new(app.clone()), "a", &traits, &mut app, |_, _, _| {})
        .map_err(|failure| failure.to_string())?;
    Ok(app)
}

fn setting(value: Value) -> Value {
    json!({"plaintext": [{"operator": "add", "path": "/spec/x", "value": value}]})
}

fn filled(text: &str, value: &str) -> Result<Value, String> {
    Ok(after(&[policy(setting(text.into()))], value)?["spec"]["x"].take())
}

#[test]
fn placeholders_are_filled_once_and_other_dollars_stay() {
    let script = "echo ${HOME} $$ $${HOME} $(A) ${cluster} ${cluster_id:-1} {cluster.name} $";
    for (text, expected) in [
        ("é${cluster.name}.${cluster.region}${cluster.labels.till}é", "éa.eu007é"),
        (
            "${cluster.labels.till:-x} ${cluster.labels.no:-a:-b} ${cluster.labels.no:-}",
            "007 a:-b ",
        ),
        ("[${cluster.labels.empty}] ${cluster.labels.empty:-x}", "[] x"),
        ("$${cluster.name} $$${cluster.name} $${cluster.typo", "${cluster.name} $a ${cluster.typo"),
        (VALUE, "\", \"b\": ${cluster.name}"),
        (script, script),
        (&format!("{script} ${{cluster.name}}"), &format!("{script} a")),
    ] {
        assert_eq!(filled(text, "\", \"b\": ${cluster.name}").unwrap(), expected);
    }
}

#[test]
fn an_error_names_the_placeholder_and_quotes_no_value() {
    for (text, cause) in [
        ("${cluster.lables.x:-hush}", "${cluster.lables.x} is unknown"),
        ("${cluster.labels.}", "${cluster.labels.} is unknown"),
        ("${cluster.name hush", "${cluster.name} is not closed"),
        ("${cluster.name:hush}", "must end with } or with :-DEFAULT}"),
        ("${cluster.name:-hush${cluster.region}}", "has ${ in its default"),
        ("hush${cluster.labels.no}", "path /spec/x: the cluster has no label no"),
        (
            &VALUE.repeat(65),
            "with its annotation example.com/v, the cluster's values exceed 256 KiB",
        ),
    ] {
        let error = filled(text, &"hush".repeat(1024)).unwrap_err();
        assert!(error.contains(cause) && !error.contains("hush"), "{error}");
    }
}

#[test]
fn every_overrider_fills_its_values_and_no_key_or_path() {
    let name = "${cluster.name}";
    let words = |operator| json!([{"containerName": "main", "operator": operator, "value": ["-${cluster.name}"]}]);
    let keys = json!([
        {"operator": "add", "value": {"site": name}},
        {"operator": "remove", "value": {"other": "${cluster.labels.no}"}},
    ]);
    let overriders = json!({
        "commandOverrider": words("add"),
        "argsOverrider": words("remove"),
        "labelsOverrider": keys,
        "annotationsOverrider": keys,
        "plaintext": [{"operator": "add", "path": format!("/spec/{name}"), "value": {name: [{"b": name}, 1]}}],
    });
    let app = after(&[policy(overriders)], "").unwrap();
    let container = &app["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(json!([container["command"], container["args"]]), json!([["-a"], ["-b"]]));
    assert_eq!(app["metadata"]["labels"]["site"], "a");
    assert_eq!(app["metadata"]["annotations"]["site"], "a");
    assert_eq!(app["spec"][name], json!({name: [{"b": "a"}, 1]}));
}

#[test]
fn a_policy_without_the_switch_keeps_its_text_and_its_hash() {
    let spec = json!({"overriders": setting(VALUE.into())});
    let plain: Arc<OverridePolicy> = Arc::new(object("shop", "q", spec.clone()));
    assert_eq!(json!(plain.spec), spec);
    assert_eq!(after(&[policy(json!({})), plain], "1").unwrap()["spec"]["x"], VALUE);
}

#[test]
fn a_value_stays_one_string_in_an_embedded_document() {
    let step = |format: &str, path: &str, value: &str| json!({"fieldPath": "/spec/file", format: [{"subPath": path, "operator": "add", "value": value}]});
    let file = |steps: Value, value: &str| {
        let app = after(&[policy(json!({"fieldOverrider": steps}))], value).unwrap();
        app["spec"]["file"].as_str().unwrap().to_owned()
    };
    let mask = format!("zz{}n0000000x", short_hash(&[app()["spec"]["file"].as_str().unwrap()]));
    let values = "007|true|no|~||12:30|1_000|a: b|x\nc: d|\", \"c\": \"|[1]|*a|# x|\\|\u{85}\u{2028}\u{7f}\0😀";
    for value in values.split('|').chain([mask.as_str()]) {
        let expected = json!({"a": 1.0, "b": value, "z": "z"});
        // The second overrider parses and prints the first one's result.
        let both =
            |format| file(json!([step(format, "/b", VALUE), step(format, "/z", "z")]), value);
        assert_eq!(serde_json::from_str::<Value>(&both("json")).unwrap(), expected);
        assert_eq!(serde_saphyr::from_str::<Value>(&both("yaml")).unwrap(), expected);
        assert!(both("yaml").contains("\nb: \"") || value == mask, "{value:?}");
    }
}

#[test]
fn a_value_cannot_reach_another_part_of_an_image() {
    let hex = "0123456789abcdef".repeat(4);
    for (component, operator, text, value, expected) in [
        ("Registry", "replace", VALUE, "r.example:5000", Some("r.example:5000/team/api:v2")),
        (
            "Registry",
            "replace",
            "r.example/${cluster.region}",
            "",
            Some("r.example/eu/team/api:v2"),
        ),
        ("Registry", "replace", VALUE, "r.example/other", None),
        ("Registry", "replace", &format!("r.example/{VALUE}"), "..", None),
        ("Registry", "replace", VALUE, "account", None),
        ("Registry", "replace", VALUE, "r:x", None),
        ("Registry", "replace", VALUE, "", None),
        ("Repository", "replace", VALUE, "shop/till", Some("shop/till:v2")),
        ("Repository", "replace", VALUE, "r.example/api", None),
        ("Repository", "add", VALUE, "/../other", None),
        ("Repository", "add", VALUE, ":v1@x", None),
        ("Tag", "replace", VALUE, "v2", Some("team/api:v2")),
        ("Tag", "add", VALUE, "-arm", Some("team/api:v2-arm")),
        ("Tag", "add", VALUE, "", Some("team/api:v2")),
        (
            "Tag",
            "replace",
            &format!("sha256:{VALUE}"),
            &hex,
            Some(&format!("team/api@sha256:{hex}")),
        ),
        ("Tag", "replace", VALUE, &format!("sha256:{hex}"), None),
        ("Tag", "replace", VALUE, "-v3", None),
        ("Tag", "add", VALUE, &hex.repeat(2), None),
        ("Tag", "remove", "${cluster.labels.no}", "", Some("team/api")),
    ] {
        let overrider = json!({"component": component, "operator": operator, "value": text});
        let app = after(&[policy(json!({"imageOverrider": [overrider]}))], value).ok();
        let image =
            app.map(|mut app| app["spec"]["template"]["spec"]["containers"][0]["image"].take());
        assert_eq!(image, expected.map(Value::from), "{component} {value}");
    }
}

#[test]
fn a_filled_label_must_be_valid() {
    let labelling =
        [policy(json!({"labelsOverrider": [{"operator": "add", "value": {"site": VALUE}}]}))];
    for value in ["a b", "-a", &"a".repeat(64)] {
        let error = after(&labelling, value).unwrap_err();
        assert!(error.ends_with("the value of site is not valid in a label"), "{error}");
    }
    assert!(after(&labelling, "").is_ok());
}

#[test]
fn each_cluster_follows_its_own_values_and_keeps_its_copy_without_one() {
    let mut world = World::placed_on(&["a", "b", "c"]);
    let label = |world: &mut World, cluster: &str, labels: Value| {
        let traits = traits(Arc::make_mut(&mut world.situation.fleet), cluster);
        traits.labels = serde_json::from_value(labels).unwrap();
    };
    let values = |world: &mut World| {
        world.settle();
        world.answer_all();
        let copies = world.situation.copies.values();
        Value::from_iter(copies.map(|copy| copy.spec.manifest.to_value()["spec"]["x"].take()))
    };
    // The first cluster fails before it reads the label in which the others differ.
    world.situation.overrides =
        vec![policy(setting("${cluster.labels.p}${cluster.labels.q}".into()))];
    label(&mut world, "b", json!({"p": "1", "q": "b"}));
    label(&mut world, "c", json!({"p": "1", "q": "c"}));
    assert_eq!(values(&mut world), json!([null, "1b", "1c"]));
    label(&mut world, "a", json!({"p": "1", "q": "b"}));
    label(&mut world, "b", json!({"p": "2", "q": "b"}));
    label(&mut world, "c", json!({"p": "2"}));
    assert_eq!(values(&mut world), json!(["1b", "2b", "1c"]));
    let message = "ready on 2 of 3 clusters; c: OverridePolicy shop/p, rule 0, path /spec/x: the cluster has no label q";
    assert_eq!(world.status().common.message("Ready"), message);
}
