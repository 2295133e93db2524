use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use towline_api::overrides::OverridePolicy;
use towline_api::view::{DIGESTS_WITHHELD, WHOLE_ID, WITHHELD};
use towline_plan::model::{Original, StoredManifest, StoredTemplate, override_id};

use super::audience::{Access, Audience};
use super::cut::Item;
use super::query::{Kind, LONGEST_WATCH, Query, Resource};

/// A user of the namespace shop, which is labelled tier=gold. Whatever is another's has `bank` or `vault` in it.
fn audience(reads_secrets: bool) -> Audience {
    let secrets =
        if reads_secrets { Access::Readable } else { Access::Forbidden("secrets".into()) };
    let kinds = [
        (Kind::secret(), secrets),
        (Kind::new("apps/v1", "Deployment"), Access::Readable),
        (Kind::new("policy.karmada.io/v1alpha1", "OverridePolicy"), Access::Readable),
        (Kind::new("v1", "PersistentVolume"), Access::ClusterScoped),
    ];
    Audience {
        namespace: "shop".into(),
        labels: [("tier".into(), "gold".into())].into(),
        kinds: kinds.into(),
        overrides: ["for-bank".into()].into(),
        policies: ["all".into()].into(),
    }
}

fn parsed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

/// Its metadata holds a copy of all of it, as `kubectl apply` leaves it.
fn stored<T: DeserializeOwned>(spec: Value, status: Value) -> T {
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": spec.to_string()});
    parsed(
        json!({"metadata": {"name": "all", "annotations": annotations}, "spec": spec, "status": status}),
    )
}

#[track_caller]
fn shown(item: Item, reads_secrets: bool) -> Value {
    let shown = item.cut(&audience(reads_secrets)).unwrap_or_default();
    let text = shown.to_string();
    assert!(!text.contains("bank") && !text.contains("vault"), "{text}");
    assert!(reads_secrets || !text.contains("hunter2"), "{text}");
    shown
}

fn selector(kind: &str, namespace: &str) -> Value {
    let api_version = if kind == "Deployment" { "apps/v1" } else { "v1" };
    json!({"apiVersion": api_version, "kind": kind, "namespace": namespace})
}

fn identifier(namespace: &str, name: &str) -> Value {
    json!({"version": "v1", "kind": "Service", "namespace": namespace, "name": name, "content": {"template": "id"}, "change": "Added"})
}

fn manifest(kind: &str, namespace: &str, value: &str) -> Value {
    let api_version = &selector(kind, "")["apiVersion"];
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": "a"}, "data": {"key": value}})
}

fn work(manifest: Value, towline: Value) -> Item {
    let status = json!({"appliedRevision": towline["revision"].as_str().unwrap_or_default()});
    Item::Work(stored(json!({"workload": {"manifests": [manifest]}, "towline": towline}), status))
}

fn setting(selectors: Value, overriders: Value) -> OverridePolicy {
    stored(
        json!({"resourceSelectors": selectors, "overrideRules": [{"overriders": overriders}]}),
        json!({}),
    )
}

fn password() -> Value {
    json!({"plaintext": [{"path": "/data/key", "operator": "add", "value": "hunter2"}]})
}

#[test]
fn a_cluster_keeps_only_the_namespaces_own_orphans() {
    let objects = [identifier("bank", "vault"), identifier("shop", "cart")];
    let cluster =
        stored(json!({"region": "eu"}), json!({"orphans": {"count": 7, "objects": objects}}));
    let cluster = shown(Item::Cluster(cluster), true);
    assert_eq!(
        (&cluster["spec"]["region"], &cluster["status"]["orphans"]["count"]),
        (&json!("eu"), &json!(1))
    );
}

#[test]
fn a_work_is_shown_in_its_objects_namespace_and_with_content_only_to_its_readers() {
    let hashes = || json!({"revision": "hash-of-hunter2", "contentHash": "hash-of-hunter2"});
    assert!(shown(work(manifest("Deployment", "bank", ""), json!({})), true).is_null());
    let namespace =
        |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    assert!(shown(work(namespace("bank"), json!({})), true).is_null());
    assert_eq!(
        shown(work(namespace("shop"), json!({})), false)["spec"]["workload"]["manifests"][0],
        namespace("shop")
    );

    let secret = manifest("Secret", "shop", "hunter2");
    assert_eq!(
        shown(work(secret.clone(), hashes()), true)["spec"]["workload"]["manifests"][0],
        secret
    );
    assert_eq!(
        shown(work(secret, hashes()), false)["metadata"]["annotations"],
        json!({WITHHELD: "secrets"})
    );
    let unknown = shown(work(manifest("Gadget", "shop", "hunter2"), hashes()), false);
    assert_eq!(unknown["metadata"]["annotations"][WITHHELD], "Gadget");

    let configs = json!({"configs": [{"config": {"kind": "Secret", "name": "a"}, "digest": "hash-of-hunter2"}]});
    let reader = work(manifest("Deployment", "shop", "open"), configs);
    assert!(reader.kinds("shop").contains(&Kind::secret()));
    assert_eq!(
        shown(reader, false)["metadata"]["annotations"],
        json!({DIGESTS_WITHHELD: "secrets"})
    );
}

#[test]
fn a_policy_keeps_the_selectors_that_can_select_in_the_namespace() {
    let namespaces = |values| {
        let requirement = json!({"key": "tier", "operator": "In", "values": values});
        json!({"apiVersion": "v1", "kind": "Namespace", "labelSelector": {"matchExpressions": [requirement]}})
    };
    let others = vec![
        selector("Deployment", "bank"),
        json!({"apiVersion": "*", "kind": "*", "namespace": "bank"}),
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "name": "vault"}),
        json!({"apiVersion": "v1", "kind": "Namespace", "name": "bank"}),
        namespaces(json!(["bank"])),
    ];
    let policy = |selectors: &[Value]| {
        let ready = json!({"type": "Ready", "status": "False", "reason": "X", "message": "bank/vault", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let spec =
            json!({"resourceSelectors": selectors, "dependentOverrides": ["for-bank", "missing"]});
        Item::Policy(stored(
            spec,
            json!({"observedGeneration": 3, "matched": 9, "conditions": [ready]}),
        ))
    };
    assert!(shown(policy(&others), true).is_null());

    let own = vec![selector("Secret", "shop"), namespaces(json!(["bank", "gold"]))];
    let cut = shown(policy(&[others, own].concat()), false);
    let kept = cut["spec"]["resourceSelectors"].as_array().unwrap();
    assert_eq!(
        (kept.len(), &kept[0], &kept[1]["labelSelector"]),
        (2, &selector("Secret", "shop"), &json!({}))
    );
    assert_eq!(cut["spec"]["dependentOverrides"], json!(["missing"]));
    assert_eq!(
        (&cut["status"]["observedGeneration"], &cut["status"]["matched"]),
        (&json!(3), &json!(0))
    );
}

#[test]
fn an_override_is_shown_unless_it_is_anothers_or_may_hold_what_the_user_may_not_read() {
    let show = |selectors, overriders, reads_secrets| {
        shown(Item::Override(setting(selectors, overriders).into()), reads_secrets)
    };
    let annotations = |shown: Value| shown["metadata"]["annotations"].clone();
    let labels = || json!({"labelsOverrider": [{"operator": "add", "value": {"a": "b"}}]});
    assert!(show(json!([selector("Secret", "bank")]), password(), true).is_null());
    assert!(show(json!([selector("Secret", "shop")]), password(), false).is_null());
    for selectors in [json!([]), json!([selector("Secret", ""), selector("Deployment", "shop")])] {
        assert_eq!(
            annotations(show(selectors.clone(), password(), false)),
            json!({WITHHELD: "secrets"})
        );
        assert!(show(selectors.clone(), password(), true).to_string().contains("hunter2"));
        assert_eq!(
            show(selectors, labels(), false)["spec"]["overrideRules"][0]["overriders"],
            labels()
        );
    }

    let both = json!([selector("Deployment", "bank"), selector("Deployment", "shop")]);
    let whole_id = override_id(&setting(both.clone(), labels()));
    assert_eq!(annotations(show(both, labels(), true)), json!({WHOLE_ID: whole_id}));
}

#[test]
fn a_limit_is_shown_to_the_namespaces_that_it_selects_and_names_no_other() {
    let show = |tier: &str| {
        let selector = json!({"matchLabels": {"tier": tier}});
        let spec = json!({"namespaces": ["bank"], "namespaceSelector": selector, "kinds": []});
        shown(Item::Limit(stored(spec, json!({"matched": 2}))), true)["spec"].clone()
    };
    assert_eq!(show("gold"), json!({"namespaces": ["shop"], "kinds": []}));
    assert!(show("silver").is_null());
}

#[test]
fn a_cluster_wide_release_keeps_its_progress_and_the_namespaces_objects() {
    let release = |policy: &str, objects: &[Value]| {
        let spec = json!({"policy": policy, "number": 2, "id": "x", "objects": objects, "changes": objects});
        let stages = json!([{"name": "one", "message": "east: Service bank/vault"}, {"name": "two", "message": "east: Service shop/cart"}]);
        Item::Release(stored(
            spec,
            json!({"state": "Halted", "failure": "east: Service bank/vault", "stages": stages}),
        ))
    };
    let objects = [identifier("bank", "vault"), identifier("shop", "cart")];
    assert!(shown(release("other", &objects[..1]), true).is_null());
    assert_eq!(shown(release("all", &objects[..1]), true)["status"]["state"], "Halted");
    let cut = shown(release("other", &objects), true);
    assert_eq!(cut["spec"]["objects"][0]["name"], "cart");
    assert_eq!(cut["status"]["stages"][1]["message"], "east: Service shop/cart");
}

#[test]
fn a_stored_manifest_is_cut_as_its_original_would_be() {
    let show = |original, reads_secrets| {
        let stored = StoredManifest { id: "id".into(), digest: "hash-of-hunter2".into(), original };
        let secret = shown(Item::Manifest(stored.into()), reads_secrets);
        let withheld = secret["metadata"]["annotations"][WITHHELD].clone();
        let decoded =
            crate::storage::manifests::decode_or_skip(&[&serde_json::from_value(secret).ok()?])?;
        let content = match decoded.original {
            Original::Template(template) => json!([template, decoded.digest]),
            Original::Override(policy) => json!(policy.spec),
            Original::Copy(manifest) => json!(manifest),
        };
        Some((content.to_string().contains("hunter2"), withheld))
    };
    let template = |namespace| {
        let secret = manifest("Secret", namespace, "hunter2");
        let fields = json!({"manifest": secret, "earlierForm": secret, "hasDoubtfulAddress": false, "labels": {}, "declared": {}});
        Original::Template(parsed::<StoredTemplate>(fields))
    };
    let policy = |namespace: &str| {
        let mut policy = setting(json!([selector("Secret", "")]), password());
        policy.metadata.namespace = Some(namespace.into());
        Original::Override(policy.into())
    };
    for [own, other] in [[template("shop"), template("bank")], [policy("shop"), policy("bank")]] {
        assert_eq!(show(own.clone(), true), Some((true, Value::Null)));
        assert_eq!(show(own, false), Some((false, json!("secrets"))));
        assert_eq!(show(other, true), None);
    }
}

#[test]
fn a_definition_keeps_what_the_planner_reads() {
    let version =
        json!({"name": "v1", "served": true, "subresources": {"status": {}}, "schema": "vault"});
    let spec = json!({"group": "example.com", "names": {"kind": "Lamp"}, "scope": "Namespaced", "versions": [version], "conversion": "bank"});
    let annotations =
        json!({"towline.dev/supporting": "true", "meta.helm.sh/release-namespace": "bank"});
    let crd = json!({"metadata": {"name": "lamps.example.com", "annotations": annotations}, "spec": spec});
    let read = towline_plan::model::Definition::of;
    assert_eq!(read(&shown(Item::Definition(crd.clone()), true)).unwrap(), read(&crd).unwrap());
}

#[test]
fn a_query_names_one_resource_and_nothing_that_could_widen_it() {
    let parse = |query| Query::parse(query).map_err(|refusal| refusal.status.as_u16());
    assert_eq!(
        parse("limit=500&fieldSelector=resource%3Dworks%2Cmetadata.name%3Dcart-7b8"),
        Ok(Query::List { resource: Resource::Works, name: Some("cart-7b8".into()) })
    );
    assert_eq!(
        parse("watch=true&timeoutSeconds=9999&resourceVersion=7&fieldSelector=resource=clusters"),
        Ok(Query::WatchClusters { version: "7".into(), length: LONGEST_WATCH })
    );
    for (query, status) in [
        ("", 400),
        ("fieldSelector=resource=secrets", 404),
        ("fieldSelector=resource=manifests", 400),
        ("fieldSelector=resource=works&watch=1", 400),
        ("fieldSelector=resource=works&labelSelector=a", 400),
        ("fieldSelector=resource=works,metadata.namespace=bank", 400),
        ("fieldSelector=resource=works,metadata.name!=a", 400),
        ("fieldSelector=resource=works,metadata.name==a", 400),
    ] {
        assert_eq!(parse(query), Err(status), "{query}");
    }
}
