use serde_json::{Value, json};

use towline_api::overrides::Operator;

use towline_api::manifest::Manifest;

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
    assert_eq!(field("yaml", "a: 1\nmode: 0644\n", "/a").unwrap(), "a: \"on\"\nmode: 0644\n");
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

fn file(text: &str) -> Value {
    let metadata = json!({"namespace": "shop", "name": "x"});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"file": text}})
}

fn setting(format: &str, sub_path: &str) -> Value {
    let steps = json!([{"subPath": sub_path, "operator": "replace", "value": 7}]);
    json!({"fieldOverrider": [{"fieldPath": "/data/file", format: steps}]})
}

fn embedded(format: &str, text: &str, sub_path: &str) -> String {
    let result = overridden(file(text), setting(format, sub_path)).unwrap();
    result["data"]["file"].as_str().unwrap().into()
}

#[test]
fn the_other_scalars_of_an_embedded_document_stay_as_they_were_written() {
    let numbers = "123456789012345678901234567890 9007199254740993 1.0 1.10 1e3 1E+3 -0 -0.0 1e999 \
                   0.1234567890123456789012345";
    for number in numbers.split(' ') {
        let text = |a| format!(r#"{{"a":{a},"b":[{number},{{"c":{number}}}],"é\"1":"2\\"}}"#);
        assert_eq!(embedded("json", &text(1), "/a"), text(7));
    }
    let others = "0644|0o644|0x1F|0b11|1_000|+1|.5|.inf|.NaN|08|12:30|2001-01-01|yes|No|on|y|True|~|NULL|\
                  '1'|\"1_000\"|\"12:30\"|'it''s: 1'|\"on\"|''|!!str 1|!!float 1|!Ref x|é 1|1.2.3|500m";
    for scalar in numbers.split(' ').chain(others.split('|')) {
        let text = format!("# é\na: 1\nb: {scalar}  # note\nc: [{scalar} ]\nd:\n  {scalar}: x\n");
        let expected = format!("a: 7\nb: {scalar}\nc:\n- {scalar}\nd:\n  {scalar}: x\n");
        assert_eq!(embedded("yaml", &text, "/a"), expected);
    }
}

#[test]
fn a_path_finds_any_key_and_an_alias_keeps_its_spelling() {
    assert_eq!(embedded("yaml", "80: [{on: 1}]", "/80/-1/on"), "80:\n- on: 7\n");
    assert_eq!(embedded("yaml", "{\"/x\":1}", "/~1x"), "\"/x\": 7\n");
    let text = "a: &a {m: &m 0644, z: 1}\nb: {<<: *a, o: *m}\nc: |\n  1e3\n  0644\n";
    let expected = "a:\n  m: 0644\n  z: 1\nb:\n  m: 0644\n  o: 0644\n  z: 7\nc: |\n  1e3\n  0644\n";
    assert_eq!(embedded("yaml", text, "/b/z"), expected);
    assert_eq!(embedded("yaml", "\u{feff}a: 1\r\nb: 0644\r\n", "/a"), "a: 7\nb: 0644\n");
    assert!(overridden(file("{1: 2}"), setting("json", "/1")).is_err());
}

#[test]
fn a_copy_that_the_first_release_reprinted_stays_until_the_next_revision() {
    let mut world = World::of(file("a: 1\nmode: 0644\n"), &["a"]);
    let spec = json!({"overriders": setting("yaml", "/a")});
    world.situation.overrides = vec![policy("shop", "p", spec)];
    world.place(crate::testing::on(&["a"]));
    let reprinted = Manifest::new(file("a: 7\nmode: 420\n"));
    Arc::make_mut(world.situation.copies.get_mut("a").unwrap()).spec_mut().manifest = reprinted;
    assert!(!world.step());
    world.edit(file("a: 2\nmode: 0644\n"));
    world.settle();
    let expected = Manifest::new(file("a: 7\nmode: 0644\n"));
    assert_eq!(world.situation.copies["a"].spec.manifest, expected);
}

#[test]
fn only_a_cluster_wide_override_can_change_what_an_object_grants() {
    let of_kind = |api_version: &str, kind: &str, mut fields: Value| {
        fields["apiVersion"] = api_version.into();
        fields["kind"] = kind.into();
        fields["metadata"] = json!({"namespace": "shop", "name": "x"});
        fields
    };
    let rbac = |kind, fields| of_kind("rbac.authorization.k8s.io/v1", kind, fields);
    let binding =
        rbac("RoleBinding", json!({"roleRef": {"name": "reader"}, "subjects": [{"name": "a"}]}));
    let role = rbac("Role", json!({"rules": [{"resourceNames": ["a"]}]}));
    let secret = |kind: &str| of_kind("v1", "Secret", json!({"type": kind, "data": {}}));
    let token = "kubernetes.io/service-account-token";
    let keys = |overrider: &str, key: &str, value: &str| json!({overrider: [{"operator": "add", "value": {key: value}}]});
    let yaml = json!([{"subPath": "", "operator": "replace", "value": "admin"}]);
    let image = json!({"component": "Repository", "operator": "replace", "value": "admin", "predicate": {"path": "/roleRef/name"}});
    for (object, overriders) in [
        (&binding, plaintext("replace", "/roleRef", json!({"name": "admin"}))),
        (&binding, plaintext("add", "/subjects/-", json!({"name": "b"}))),
        (&binding, plaintext("replace", "", rbac("RoleBinding", json!({})))),
        (&binding, json!({"fieldOverrider": [{"fieldPath": "/roleRef/name", "yaml": yaml}]})),
        (&binding, json!({"imageOverrider": [image]})),
        (&binding, keys("labelsOverrider", "kubernetes.io/bootstrapping", "rbac-defaults")),
        (&role, plaintext("remove", "/rules/0/resourceNames", Value::Null)),
        (&secret("Opaque"), plaintext("replace", "/type", token.into())),
        (
            &secret(token),
            keys("annotationsOverrider", "kubernetes.io/service-account.name", "admin"),
        ),
        (
            &secret("bootstrap.kubernetes.io/token"),
            plaintext("add", "/data/token-id", "YQ==".into()),
        ),
    ] {
        let refusal = overridden(object.clone(), overriders.clone()).unwrap_err();
        assert!(refusal.contains("a namespaced override cannot change what a"), "{refusal}");
        let cluster_wide = policy("", "p", json!({"overriders": overriders}));
        let harmless =
            policy("shop", "p", json!({"overriders": keys("labelsOverrider", "a", "b")}));
        assert!(after(&[cluster_wide, harmless], object.clone()).is_ok());
    }
    assert!(overridden(secret("Opaque"), plaintext("add", "/data/a", "YQ==".into())).is_ok());
    assert!(overridden(role, keys("labelsOverrider", "towline.dev/hub-only", "true")).is_err());
}
