//! What is said of a policy with stages. The rehearsal stands in for the hub.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_api::policy::Policy;
use towline_api::release::{Assignments, Release, ReleaseState, ReleasedObject};
use towline_plan::placement::plan;
use towline_plan::status::binding::binding_status;
use towline_plan::testing::{at, deployment, fleet, object};

use super::*;
use crate::evidence::Evidence;
use crate::explain::explain;
use crate::release::tests::release;

fn policy() -> Policy {
    let stages = json!([
        {"name": "canary", "clusters": {"clusterNames": ["c"]}, "soak": "1h"},
        {"name": "shops", "clusters": {"clusterNames": ["a"]}, "approval": true},
    ]);
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    let rollout = json!({"rollout": {"stages": stages}});
    let spec = json!({"resourceSelectors": selectors, "propagateDeps": true, "towline": rollout});
    object("shop", "p", spec)
}

fn cart(replicas: i32, image: &str) -> Input {
    let mut cart = deployment(replicas);
    let container = json!({"image": image, "envFrom": [{"configMapRef": {"name": "settings"}}]});
    cart["spec"]["template"] = json!({"spec": {"containers": [container]}});
    template(cart)
}

fn settings(colour: &str) -> Input {
    let metadata = json!({"namespace": "shop", "name": "settings"});
    template(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"colour": colour}}),
    )
}

fn overriding() -> Input {
    let patch = json!({"path": "/spec/paused", "operator": "add", "value": true});
    let rule =
        json!({"targetCluster": {"clusterNames": ["a"]}, "overriders": {"plaintext": [patch]}});
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    let spec = json!({"resourceSelectors": selectors, "overrideRules": [rule]});
    Input::Override(Box::new(object("shop", "o", spec)))
}

fn template(object: Value) -> Input {
    Input::Template(Template::new(object).into())
}

fn key() -> ObjectKey {
    ObjectKey::new("apps/v1", "Deployment", "shop", "cart")
}

/// The hub once it has planned all that the inputs affect, and has made no release.
fn observed(snapshot: &Snapshot, inputs: &[Input]) -> Snapshot {
    let mut rehearsal = rehearse(snapshot, inputs, "uid");
    let keys: BTreeSet<_> = rehearsal.snapshot.bindings().map(|binding| binding.key()).collect();
    rehearsal.place(keys.clone());
    rehearsal.play_out();
    let mut snapshot = rehearsal.snapshot;
    for key in keys {
        let situation = snapshot.situation(&key);
        let mut binding = situation.binding.clone().unwrap();
        let update = binding_status(&binding, &situation, &plan(&situation), None, at(0));
        Arc::make_mut(&mut binding).status = update.status;
        snapshot.index.set_binding(binding);
    }
    snapshot
}

/// A hub whose first release has succeeded on the clusters a, b and c.
fn released() -> (Snapshot, Release) {
    let mut empty = Snapshot::at(at(100));
    empty.index.set_fleet(fleet(&["a", "b", "c"]).into());
    let mut unstaged = policy();
    unstaged.spec.towline.rules.rollout = None;
    let placed =
        observed(&empty, &[Input::Policy(unstaged.into()), settings("red"), cart(2, "v1")]);
    let mut snapshot = observed(&placed, &[Input::Policy(policy().into())]);

    let mut first = release(1, ReleaseState::Succeeded);
    first.status.assignments = Some(Assignments { others: Some(1), ..Assignments::default() });
    for binding in snapshot.bindings() {
        first.spec.objects.push(ReleasedObject {
            object: ResourceIdentifier::new(binding.key(), "v1"),
            content: binding.spec.towline.history.as_ref().unwrap().current.clone(),
            dependency: !binding.spec.has_own_rules(),
            added_in: None,
        });
    }
    assert_eq!(first.spec.objects.len(), 2);
    snapshot.index.set_release(first.clone().into());
    (observed(&snapshot, &[]), first)
}

fn effects_of(preview: &Preview) -> Vec<String> {
    let effects = preview.templates.iter().flat_map(|outcome| &outcome.effects);
    let line = |Effect { action, clusters, stage, wait, .. }: &Effect| {
        assert_eq!(*wait, None);
        format!("{action:?} {} {}", clusters.join(","), stage.as_deref().unwrap_or("at once"))
    };
    effects.map(line).collect()
}

#[test]
fn a_count_is_previewed_at_once_and_any_other_change_by_stage() {
    let (snapshot, _) = released();
    assert_eq!(preview(&snapshot, &[cart(2, "v1"), settings("red")]), Preview::default());
    let scaled = preview(&snapshot, &[cart(3, "v1")]);
    assert_eq!(effects_of(&scaled), ["Scale a,b,c at once"]);
    assert_eq!(scaled.releases, []);

    let by_stage = ["Change c canary", "Change a shops", "Change b (rest)"];
    let both = preview(&snapshot, &[cart(3, "v2")]);
    assert_eq!(effects_of(&both), [&["Scale a,b,c at once"][..], &by_stage].concat());
    let stages = json!([
        {"name": "canary", "clusters": ["c"], "gates": ["soak 1h"]},
        {"name": "shops", "clusters": ["a"], "gates": ["approval"]},
        {"name": "(rest)", "clusters": ["b"], "gates": []},
    ]);
    let planned = json!([{"policy": "PropagationPolicy shop/p", "number": 2, "paused": false, "stages": stages}]);
    assert_eq!(json!(both.releases), planned);
    assert_eq!(effects_of(&preview(&snapshot, &[settings("blue")])), by_stage);
    assert_eq!(effects_of(&preview(&snapshot, &[overriding()])), ["Change a shops"]);
}

#[test]
fn a_new_applications_dependency_and_namespace_come_with_its_first_release() {
    let mut empty = Snapshot::at(at(100));
    empty.index.set_fleet(fleet(&["c"]).into());
    let shop =
        template(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}));
    let first =
        preview(&empty, &[shop, Input::Policy(policy().into()), settings("red"), cart(2, "v1")]);
    assert_eq!(effects_of(&first), ["Add c canary"; 3]);
    assert!(first.templates.iter().all(|outcome| outcome.unscheduled.is_none()));
    assert_eq!(first.releases[0].number, Some(1));
}

#[test]
fn no_edit_passes_for_the_release_before_it() {
    let (snapshot, first) = released();
    let evidence = |snapshot: &Snapshot| Evidence::of(snapshot, &policy(), &first);
    assert_eq!(evidence(&snapshot), Evidence::default());
    assert_eq!(evidence(&observed(&snapshot, &[cart(3, "v1")])), Evidence::default());

    for input in [cart(2, "v2"), settings("blue"), overriding()] {
        let mut unseen_by_hub = snapshot.clone();
        match input.clone() {
            Input::Template(edit) => _ = apply_template(&mut unseen_by_hub, *edit, "uid"),
            Input::Override(policy) => _ = unseen_by_hub.index.set_override(policy.into()),
            _ => unreachable!(),
        }
        assert!(evidence(&unseen_by_hub).unreleased.is_some(), "{input:?}");
        let seen = observed(&snapshot, std::slice::from_ref(&input));
        assert!(evidence(&seen).unreleased.is_some(), "{input:?}");
    }

    let mut deleted = snapshot.clone();
    let template = deleted.index.templates().versions(&key()).next().unwrap().clone();
    deleted.index.set_template(Template { deleting: true, ..(*template).clone() }.into());
    assert!(evidence(&deleted).unreleased.is_some());
    let mut deleted = observed(&deleted, &[]);
    deleted.index.remove_template(&template);
    assert!(evidence(&observed(&deleted, &[])).unreleased.is_some());
}

#[test]
fn a_template_and_its_dependency_are_explained_with_their_release() {
    let (snapshot, first) = released();
    for key in [key(), ObjectKey::new("v1", "ConfigMap", "shop", "settings")] {
        let explained = json!(explain(&snapshot, &key));
        assert_eq!(explained["release"]["latest"]["number"], 1);
        assert_eq!(explained["clusters"][0]["stage"], json!({"name": "shops", "release": 1}));
    }

    let mut unread = snapshot.clone();
    unread.index.remove_release(&first);
    unread.unread_releases.insert(first.policy(), "you may not list releases".into());
    let explained = json!(explain(&unread, &key()));
    assert_eq!(explained["state"], "Ready");
    assert_eq!(explained["clusters"][0]["stage"], json!({"name": "shops"}));
    let unknown = "Its releases are unknown, because you may not list releases.";
    assert_eq!(explained["release"]["unknown"], unknown);
    let previewed = preview(&unread, &[cart(2, "v2")]);
    assert_eq!((previewed.releases[0].number, previewed.warnings.len()), (None, 1));
    assert_eq!(effects_of(&previewed).len(), 3);
}
