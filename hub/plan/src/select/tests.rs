//! What a wildcard and the other selectors take, and what a policy says of the rest.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::policy::Policy;

use super::policies::{governing, rank};
use crate::index::left_out::left_out;
use crate::index::policy_selection::{selected, selected_kinds};
use crate::index::{
    Freshness, Index, ServedKind, ServedKinds, TemplateKind, WatchChange, WatchState,
};
use crate::model::{Clock, Definition, Template};
use crate::placement::plan;
use crate::testing::object;

const WATCHED: WatchState = WatchState::Watched { namespaced: true };

fn template(api_version: &str, kind: &str, path: &str, mut more: Value) -> Template {
    let (namespace, name) = path.split_once('/').unwrap_or(("", path));
    more["apiVersion"] = api_version.into();
    more["kind"] = kind.into();
    more["metadata"]["namespace"] = namespace.into();
    more["metadata"]["name"] = name.into();
    Template::new(more)
}

fn policy(namespace: &str, selectors: Value) -> Arc<Policy> {
    Arc::new(object(namespace, "p", json!({"resourceSelectors": selectors})))
}

fn wildcard(namespace: &str) -> Arc<Policy> {
    policy(namespace, json!([{"apiVersion": "*", "kind": "*"}]))
}

/// Which of a cluster-wide policy's selectors take it: `*`, its kind, its name.
fn taken_by(template: &Template, namespace: &str) -> [bool; 3] {
    let (api_version, key) = (template.manifest.api_version(), template.key());
    [("*", "*", ""), (api_version, &key.kind, ""), (api_version, &key.kind, &key.name)].map(
        |(api_version, kind, name)| {
            let selector = json!({"apiVersion": api_version, "kind": kind, "name": name, "namespace": namespace});
            rank(&policy("", json!([selector])), template).is_some()
        },
    )
}

#[test]
fn the_less_a_selector_names_the_more_it_skips() {
    let metadata = |metadata| json!({"metadata": metadata});
    let helms = metadata(json!({"labels": {"owner": "helm"}}));
    let owned = |controller| metadata(json!({"ownerReferences": [{"controller": controller}]}));
    let admission = "admissionregistration.k8s.io/v1";
    let (all, none) = ([true; 3], [false; 3]);
    let (by_name, by_kind) = ([false, false, true], [false, true, true]);
    for (api_version, kind, path, more, expected) in [
        ("v1", "Secret", "a/x", json!({}), all),
        ("v1", "Secret", "a/x", json!({"type": "helm.sh/release.v1"}), by_name),
        ("v1", "ConfigMap", "a/sh.helm.release.v1.x.v1", helms.clone(), by_name),
        ("v1", "ConfigMap", "a/x", helms, all),
        ("v1", "ServiceAccount", "a/default", json!({}), by_name),
        (
            "v1",
            "ServiceAccount",
            "a/default",
            json!({"secrets": [{"name": "default-token-x"}]}),
            by_name,
        ),
        ("v1", "ServiceAccount", "a/default", json!({"imagePullSecrets": [{"name": "x"}]}), all),
        ("v1", "ServiceAccount", "a/default", metadata(json!({"annotations": {"role": "x"}})), all),
        ("v1", "ServiceAccount", "a/robot", json!({}), all),
        ("v1", "Secret", "a/x", owned(true), by_kind),
        ("v1", "Secret", "a/x", owned(false), all),
        ("v1", "Namespace", "default", json!({}), by_kind),
        ("v1", "Node", "x", json!({}), by_kind),
        (admission, "ValidatingAdmissionPolicy", "towline-policies", json!({}), by_name),
        (
            "v1",
            "Secret",
            "a/x",
            metadata(json!({"labels": {"towline.dev/hub-only": "true"}})),
            none,
        ),
        ("v1", "Namespace", "kube-system", json!({}), none),
        ("v1", "Secret", "kube-system/x", json!({}), none),
    ] {
        let template = template(api_version, kind, path, more.clone());
        assert_eq!(taken_by(&template, ""), expected, "{kind} {path} {more}");
    }
}

#[test]
fn kube_system_is_open_to_a_cluster_policy_that_names_it_but_not_what_kubernetes_made_there() {
    let written_by = |name: &str, manager: &str| {
        let more = json!({"metadata": {"managedFields": [{"manager": manager}]}});
        template("v1", "ConfigMap", &format!("kube-system/{name}"), more)
    };
    let users = written_by("x", "helm");
    assert_eq!(taken_by(&users, "kube-system"), [true; 3]);
    assert_eq!(rank(&wildcard("kube-system"), &users), None);
    for own in [
        written_by("x", "kube-apiserver"),
        written_by("extension-apiserver-authentication", "kubectl"),
    ] {
        assert_eq!(taken_by(&own, "kube-system"), [false; 3]);
        assert!(!own.can_be_sent());
    }
}

#[test]
fn a_policy_is_told_what_it_names_and_cannot_place() {
    let mut index = Index::partial();
    let labelled = |key: &str| json!({"metadata": {"labels": {key: "true"}}});
    let claimed =
        json!({"metadata": {"annotations": {"propagationpolicy.karmada.io/name": "other"}}});
    for (kind, path, more) in [
        ("ConfigMap", "a/mine", labelled("towline.dev/hub-only")),
        ("ConfigMap", "a/hidden", labelled("resourcetemplate.karmada.io/claimed-by")),
        ("ConfigMap", "a/kube-root-ca.crt", json!({})),
        ("ConfigMap", "a/theirs", claimed),
        ("ConfigMap", "kube-system/add-on", labelled("add-on")),
        ("PersistentVolume", "disk", json!({})),
    ] {
        index.set_template(template("v1", kind, path, more).into());
    }
    let named = |kind: &str, name: &str| json!({"apiVersion": "v1", "kind": kind, "name": name});
    let by_label = json!({"apiVersion": "*", "kind": "*", "labelSelector": {"matchLabels": {"add-on": "true"}}});
    for (namespace, selector, refused, remark) in [
        ("a", named("ConfigMap", "mine"), "hub-only", ""),
        ("a", named("ConfigMap", "hidden"), "claimed-by", ""),
        ("a", named("ConfigMap", "kube-root-ca.crt"), "Kubernetes makes it", ""),
        ("a", named("PersistentVolume", "disk"), "needs a ClusterPropagationPolicy", ""),
        ("a", named("Event", ""), "never placed", ""),
        ("", named("Namespace", "kube-system"), "reserved", ""),
        ("", named("ConfigMap", "add-on"), "that names its namespace", ""),
        ("kube-system", named("ConfigMap", ""), "only a ClusterPropagationPolicy", ""),
        ("a", named("ConfigMap", "theirs"), "", "governed by the policy a/other"),
        ("", by_label, "", "kube-system/add-on is left out"),
        ("a", named("ConfigMap", "absent"), "", ""),
        ("a", named("ConfigMap", ""), "", ""),
    ] {
        let found = left_out(&index, &policy(namespace, json!([selector])));
        for (said, expected) in [(found.refused, refused), (found.remarks, remark)] {
            let said = Vec::from_iter(said).join("; ");
            assert!(
                said.contains(expected) && said.is_empty() == expected.is_empty(),
                "{selector}: {said}"
            );
        }
    }
}

fn widgets(storage: &str) -> Arc<Definition> {
    let versions =
        ["v1", "v2"].map(|name| json!({"name": name, "served": true, "storage": name == storage}));
    let spec = json!({"group": "example.com", "names": {"kind": "Widget"}, "versions": versions});
    Arc::new(Definition { spec: serde_json::from_value(spec).unwrap(), ..Definition::default() })
}

fn widget(version: &str) -> TemplateKind {
    TemplateKind::new(&format!("example.com/{version}"), "Widget")
}

fn served(kinds: &[&TemplateKind]) -> ServedKinds {
    let served = |kind: &&TemplateKind| ServedKind { kind: (*kind).clone(), namespaced: true };
    ServedKinds { kinds: kinds.iter().map(served).collect(), stale: Vec::new() }
}

fn listed_index() -> Index {
    let mut index = Index::whole();
    index.retain_kind(TemplateKind::namespaces());
    index.set_watch_state(&TemplateKind::namespaces(), WATCHED);
    index.set_freshness(Freshness::Current);
    index
}

#[test]
fn a_wildcard_watches_each_kind_in_one_version_and_has_no_status_until_all_are_listed() {
    let (mut index, all) = (listed_index(), wildcard("a"));
    let metric = TemplateKind::new("aggregated.example.com/v1", "Metric");
    let node = TemplateKind::new("v1", "Node");
    assert!(index.set_policy(all.clone()).discover);
    assert_eq!(selected_kinds(&index, &all), None);
    let started = index.set_served_kinds(Ok(served(&[&metric, &node]))).watches;
    assert_eq!(started, [WatchChange::Start(metric.clone())]);
    assert_eq!(index.set_definition(widgets("v1")).watches, [WatchChange::Start(widget("v1"))]);
    assert_eq!(index.set_served_kinds(Ok(served(&[&metric, &widget("v2")]))).watches, []);
    for kind in [&metric, &widget("v1")] {
        assert_eq!(selected_kinds(&index, &all), None);
        index.set_watch_state(kind, WATCHED);
    }
    assert_eq!(selected_kinds(&index, &all), Some(vec![WATCHED]));

    // Its server goes down, which holds up no other kind.
    let stale = ServedKinds { kinds: Vec::new(), stale: vec![metric.api_version()] };
    assert_eq!(index.set_served_kinds(Ok(stale)).watches, []);
    index.set_watch_state(&metric, WatchState::Unreadable("503".into()));
    let why = "Metric in aggregated.example.com/v1: 503";
    assert_eq!(selected_kinds(&index, &all), Some(vec![WatchState::Unreadable(why.into())]));
    let one = template("example.com/v1", "Widget", "a/x", json!({}));
    index.set_template(one.clone().into());
    assert!(plan(&index.situation(one.key(), Clock::default()).unwrap()).binding.is_some());

    assert_eq!(index.remove_definition(&widgets("v1")).watches, [WatchChange::Stop(widget("v1"))]);
    assert_eq!(index.remove_policy(&all).watches, [WatchChange::Stop(metric)]);
}

#[test]
fn a_wildcard_takes_the_storage_version_and_then_keeps_to_the_one_that_it_placed() {
    let (mut index, all) = (listed_index(), wildcard("a"));
    let in_version =
        |version: &str| template(&format!("example.com/{version}"), "Widget", "a/x", json!({}));
    let key = in_version("v1").key().clone();
    let list = |index: &mut Index, version| {
        index.set_template(in_version(version).into());
        index.set_watch_state(&widget(version), WATCHED);
    };
    let chosen = |index: &Index| {
        let situation = index.situation(&key, Clock::default())?;
        let (_, template) = governing(&situation)?;
        assert_eq!(*template, **selected(index, &all)[0]);
        Some(TemplateKind::of(template).version)
    };
    // Something else has the other version watched, and that is listed first.
    index.retain_kind(widget("v2"));
    index.set_definition(widgets("v1"));
    index.set_policy(all.clone());
    index.set_served_kinds(Ok(ServedKinds::default()));
    list(&mut index, "v2");
    assert_eq!(chosen(&index), None);
    list(&mut index, "v1");
    assert_eq!(chosen(&index).unwrap(), "v1");

    let spec = plan(&index.situation(&key, Clock::default()).unwrap()).binding.unwrap();
    index.set_binding(Arc::new(object("a", "x-widget", json!(spec))));
    index.set_definition(widgets("v2"));
    assert_eq!(chosen(&index).unwrap(), "v1");
}
