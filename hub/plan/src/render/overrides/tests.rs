use serde_json::{Value, json};

use towline_api::overrides::Operator;

use super::image::override_image;
use super::patch::patch;
use super::*;
use crate::model::MAX_DEPTH;
use crate::testing::{World, deployment, object};

const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef";

fn app() -> Value {
    let mut app = deployment(4);
    let containers = json!([{"name": "main", "image": "api:v2", "args": ["-v", "-x", "-v"]}, {"name": "side", "image": "proxy"}]);
    app["spec"]["template"] = json!({"spec": {"containers": containers, "initContainers": [{"name": "init", "image": "setup"}]}});
    app
}

fn policy(namespace: &str, name: &str, spec: Value) -> Arc<OverridePolicy> {
    Arc::new(object(namespace, name, spec))
}

fn after(policies: &[Arc<OverridePolicy>], mut object: Value) -> Result<Value, String> {
    let template = Template::new(object.clone());
    apply_overrides(policies, &template, "a", &Traits::default(), &mut object, |_, _, _| {})
        .map_err(|failure| failure.to_string())?;
    Ok(object)
}

fn overridden(object: Value, overriders: Value) -> Result<Value, String> {
    after(&[policy("shop", "p", json!({"overrideRules": [{"overriders": overriders}]}))], object)
}

fn plaintext(operator: &str, path: &str, value: Value) -> Value {
    json!({"plaintext": [{"operator": operator, "path": path, "value": value}]})
}

#[test]
fn each_part_of_an_image_can_be_changed() {
    let pinned = format!("api:v2@{DIGEST}");
    for (image, component, operator, value, expected) in [
        ("team/api:v2", "Registry", "replace", "r.example", "r.example/team/api:v2"),
        ("Cache/api", "Registry", "replace", "r.example", "r.example/api"),
        ("localhost/api", "Registry", "add", ":5000", "localhost:5000/api"),
        ("r.example:5000/a/b", "Registry", "remove", "", "a/b"),
        ("r.example/api:v2", "Repository", "add", "-arm", "r.example/api-arm:v2"),
        ("api.v1:v2", "Repository", "replace", "team/web", "team/web:v2"),
        ("api:v2", "Tag", "add", "-arm", "api:v2-arm"),
        ("r.example:5000/api", "Tag", "replace", "v3", "r.example:5000/api:v3"),
        ("api:v2", "Tag", "remove", "", "api"),
        ("api:v2", "Tag", "replace", DIGEST, &format!("api@{DIGEST}")),
        ("api:v2", "Tag", "replace", "not valid", "api:v2"),
        (&pinned, "Tag", "replace", "v3", "api:v3"),
        (&pinned, "Registry", "replace", "r.example", &format!("r.example/{pinned}")),
    ] {
        let overrider = serde_json::from_value(
            json!({"component": component, "operator": operator, "value": value}),
        )
        .unwrap();
        assert_eq!(override_image(image, &overrider), expected);
    }
}

#[test]
fn without_a_predicate_only_a_workloads_containers_change() {
    let tag = |predicate: Value| json!({"imageOverrider": [{"component": "Tag", "operator": "replace", "value": "new", "predicate": predicate}]});
    let images = |object: Value| {
        ["containers/0", "containers/1", "initContainers/0"]
            .map(|at| object.pointer(&format!("/spec/template/spec/{at}/image")).cloned().unwrap())
    };
    assert_eq!(
        images(overridden(app(), tag(Value::Null)).unwrap()),
        ["api:new", "proxy:new", "setup"]
    );
    assert_eq!(
        images(
            overridden(app(), tag(json!({"path": "/spec/template/spec/initContainers/0/image"})))
                .unwrap()
        ),
        ["api:v2", "proxy", "setup:new"]
    );
    assert_eq!(
        overridden(app(), tag(json!({"path": "/spec"}))).unwrap_err(),
        "OverridePolicy shop/p, rule 0, path /spec: there is no string at this path"
    );

    let cron = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": app()["metadata"], "spec": {"jobTemplate": {"spec": app()["spec"]}}});
    assert_eq!(overridden(cron.clone(), tag(Value::Null)), Ok(cron));
}

#[test]
fn words_are_appended_and_removed_and_keys_set() {
    let words = |container, operator, word| json!({"containerName": container, "operator": operator, "value": [word]});
    let result = overridden(app(), json!({
        "commandOverrider": [words("main", "add", "run"), words("nobody", "add", "run")],
        "argsOverrider": [words("main", "remove", "-v"), words("main", "add", "-y"), words("side", "remove", "-v")],
        "labelsOverrider": [{"operator": "replace", "value": {"app": "till", "absent": "x"}}, {"operator": "add", "value": {"new": "x"}}],
        "annotationsOverrider": [{"operator": "add", "value": {"a": "1", "b": "2"}}, {"operator": "remove", "value": {"a": "other"}}],
    })).unwrap();
    let expected = json!([{"name": "main", "image": "api:v2", "command": ["run"], "args": ["-x", "-y"]}, {"name": "side", "image": "proxy"}]);
    assert_eq!(result["spec"]["template"]["spec"]["containers"], expected);
    assert_eq!(
        json!([result["metadata"]["labels"], result["metadata"]["annotations"]]),
        json!([{"app": "till", "new": "x"}, {"b": "2"}])
    );
}

#[test]
fn a_document_in_a_string_is_patched_and_never_quoted() {
    let field = |format: &str, text: &str, sub_path: &str| {
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "shop", "name": "x"}, "data": {"file": text}});
        let overrider = json!({"fieldPath": "/data/file", format: [{"subPath": sub_path, "operator": "replace", "value": "on"}]});
        overridden(map, json!({"fieldOverrider": [overrider]}))
            .map(|map| map["data"]["file"].as_str().unwrap().to_owned())
    };
    assert_eq!(
        field("json", r#"{"z": 1, "db": {"tls": 0}}"#, "/db/tls").unwrap(),
        r#"{"db":{"tls":"on"},"z":1}"#
    );
    assert_eq!(
        field("yaml", "# note\nz: \"1\"\ndb: {tls: 0}\n", "/db/tls").unwrap(),
        "db:\n  tls: \"on\"\nz: \"1\"\n"
    );
    assert_eq!(field("yaml", "a: 1\nmode: 0644\n", "/a").unwrap(), "a: \"on\"\nmode: 420\n");
    assert!(
        field("json", "{}", "/db")
            .unwrap_err()
            .ends_with("path /data/file: subPath /db: there is nothing at this path")
    );
    assert!(
        field("yaml", "hunter2: [", "/db")
            .unwrap_err()
            .ends_with("path /data/file: the string is not one YAML document")
    );
}

#[test]
fn plaintext_follows_rfc_6902_with_negative_indexes() {
    let args = "/spec/template/spec/containers/-2/args";
    for (operator, index, expected) in [
        ("add", "-", json!(["-v", "-x", "-v", "new"])),
        ("add", "-1", json!(["-v", "-x", "-v", "new"])),
        ("add", "0", json!(["new", "-v", "-x", "-v"])),
        ("replace", "-1", json!(["-v", "-x", "new"])),
        ("remove", "1", json!(["-v", "-v"])),
    ] {
        let result =
            overridden(app(), plaintext(operator, &format!("{args}/{index}"), "new".into()))
                .unwrap();
        assert_eq!(result["spec"]["template"]["spec"]["containers"][0]["args"], expected);
    }
    for (operator, path) in [
        ("add", "/spec/no/parent"),
        ("replace", "/spec/absent"),
        ("remove", &format!("{args}/3")),
        ("add", "spec"),
        ("add", "/spec/replicas/x"),
    ] {
        assert!(
            overridden(app(), plaintext(operator, path, 1.into()))
                .unwrap_err()
                .contains(&format!("path {path}: "))
        );
    }
}

#[test]
fn a_patch_finds_what_a_karmada_user_would_expect_to_be_there() {
    assert_eq!(
        overridden(app(), plaintext("add", "/metadata/annotations/a~1b", "c".into())).unwrap()["metadata"]
            ["annotations"],
        json!({"a/b": "c"})
    );
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": app()["metadata"], "spec": {"template": {"metadata": {}}}});
    assert!(
        overridden(job, plaintext("add", "/spec/template/metadata/labels/site", "a".into()))
            .is_ok()
    );
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "shop", "name": "x"}, "spec": {"ports": [{"port": 80}]}});
    assert_eq!(
        overridden(service.clone(), plaintext("replace", "/spec/ports/0/nodePort", 30080.into()))
            .unwrap()["spec"]["ports"][0]["nodePort"],
        30080
    );
    assert_eq!(
        overridden(service.clone(), plaintext("remove", "/spec/clusterIP", Value::Null)),
        Ok(service)
    );
}

#[test]
fn identity_and_towlines_keys_cannot_be_changed() {
    let deep = (0..MAX_DEPTH).fold(json!(1), |inner, _| json!([inner]));
    for (path, value) in [
        ("/metadata/namespace", json!("kube-system")),
        ("/metadata", json!(1)),
        ("", json!([])),
        ("/metadata/labels", json!({"towline.dev/managed": "no"})),
        ("/metadata/labels/app", json!(1)),
        ("/spec", deep),
    ] {
        assert!(overridden(app(), plaintext("replace", path, value)).is_err(), "{path}");
    }
}

#[test]
fn the_last_writer_wins_in_karmadas_order() {
    let appending = |namespace, name: &str, selector: Value| {
        let overriders = json!({"argsOverrider": [{"containerName": "side", "operator": "add", "value": [name]}], "labelsOverrider": [{"operator": "add", "value": {name: "ran"}}]});
        let selectors = Vec::from_iter(selector.as_object().map(|fields| {
            let kind =
                [("apiVersion".into(), "apps/v1".into()), ("kind".into(), "Deployment".into())];
            Value::from_iter(fields.clone().into_iter().chain(kind))
        }));
        policy(namespace, name, json!({"resourceSelectors": selectors, "overriders": overriders}))
    };
    let policies = [
        appending("shop", "a-name", json!({"name": "cart"})),
        appending(
            "shop",
            "b-label",
            json!({"labelSelector": {"matchLabels": {"z-cluster": "ran"}}}),
        ),
        appending("shop", "d-all", Value::Null),
        appending("shop", "c-kind", json!({})),
        appending("other", "elsewhere", Value::Null),
        appending("", "z-cluster", json!({"name": "cart"})),
    ];
    let args =
        after(&policies, app()).unwrap()["spec"]["template"]["spec"]["containers"][1]["args"]
            .take();
    assert_eq!(args, json!(["z-cluster", "c-kind", "d-all", "b-label", "a-name"]));

    let mut both = plaintext("replace", "/spec/template/spec/containers/0/image", "last".into());
    both["imageOverrider"] = json!([{"component": "Tag", "operator": "replace", "value": "first"}]);
    assert_eq!(
        overridden(app(), both).unwrap()["spec"]["template"]["spec"]["containers"][0]["image"],
        "last"
    );
}

#[test]
fn a_failure_leaves_that_clusters_work_and_is_named_on_the_binding() {
    let mut world = World::placed_on(&["a", "b"]);
    let rule = |cluster, path| json!({"targetCluster": {"clusterNames": [cluster]}, "overriders": plaintext("replace", path, 7.into())});
    world.situation.overrides = vec![policy(
        "",
        "p",
        json!({"overrideRules": [rule("a", "/spec/replicas"), rule("b", "/spec/typo")]}),
    )];
    world.edit(deployment(9));
    world.answer_all();
    assert_eq!(world.works(), "a:7 b:4");
    let message = "ready on 1 of 2 clusters; b: ClusterOverridePolicy p, rule 1, path /spec/typo: there is nothing at this path";
    assert_eq!(world.status().common.message("Ready"), message);
}

#[test]
fn removing_a_whole_document_is_refused_and_does_not_leave_null() {
    let mut document = json!({"a": 1});
    let outcome = patch(&mut document, "", Operator::Remove, Value::Null);
    assert_eq!((outcome, document), (Err("the whole document cannot be removed"), json!({"a": 1})));
}
