use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::work::CopyState;

use super::application::application;
use super::explain::{Choice, Explanation, awaited, explain};
use super::overview::{State, copies};
use super::preview::{Action, Input, preview};
use super::snapshot::Snapshot;
use towline_plan::model::{LeftOut, Template, WatchState, override_id};
use towline_plan::status::policy::{Selected, policy_status};
use towline_plan::testing::{World, deployment, divided, object, on, room_for, traits};

fn snapshot(world: &World) -> Snapshot {
    let situation = &world.situation;
    let mut snapshot = Snapshot::at(situation.clock.now);
    let index = &mut snapshot.index;
    index.set_fleet(situation.fleet.clone());
    for template in &situation.versions {
        index.set_template(template.clone());
    }
    for policy in &situation.policies {
        index.set_policy(policy.clone());
    }
    for copy in situation.copies.values() {
        index.set_work(copy.clone());
    }
    if let Some(mut binding) = situation.binding.clone() {
        Arc::make_mut(&mut binding).status = world.status();
        index.set_binding(binding);
    }
    snapshot
}

fn explained(world: &World) -> Explanation {
    explain(&snapshot(world), &world.situation.key).unwrap()
}

fn policy(name: &str, mut selector: Value, mut spec: Value) -> Policy {
    for (field, value) in [("apiVersion", "apps/v1"), ("kind", "Deployment")] {
        selector.as_object_mut().unwrap().entry(field).or_insert(value.into());
    }
    spec["resourceSelectors"] = json!([selector]);
    object("shop", name, spec)
}

#[test]
fn an_excused_cluster_is_shown_as_out_of_touch_beside_a_ready_template() {
    let mut world = World::new(&["a", "b"]);
    world.govern(json!({"towline": {"maxSilent": 1}}));
    world.answer_all();
    world.set_silent("b", true);
    let explanation = explained(&world);
    assert!(explanation.outlook.is_ready());
    assert_eq!(explanation.notices.last().unwrap().message, "out of touch, and excused: b");
    let first = &explanation.clusters[0];
    assert_eq!(
        (first.name.as_str(), first.copy.as_ref().unwrap().state),
        ("b", State::Unreachable)
    );
    let mut stale = snapshot(&world);
    assert_eq!(Vec::from_iter(application(&stale, &world.situation.policies[0]).clusters), ["a"]);

    world.set_silent("b", false);
    stale.index.set_fleet(world.situation.fleet.clone());
    assert!(!explain(&stale, &world.situation.key).unwrap().outlook.is_ready());
}

#[test]
fn an_abridged_override_neither_ends_ready_nor_hides_an_edit() {
    let whole = |value: &str| -> OverridePolicy {
        let selectors = ["shop", "bank"]
            .map(|ns| json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": ns}));
        let labels = json!({"labelsOverrider": [{"operator": "add", "value": {"a": value}}]});
        object(
            "",
            "both",
            json!({"resourceSelectors": selectors, "overrideRules": [{"overriders": labels}]}),
        )
    };
    let is_ready = |snapshot: &Snapshot, value: &str| {
        let mut abridged = whole(value);
        abridged.spec.whole_id = Some(override_id(&abridged));
        abridged.spec.resource_selectors.truncate(1);
        let mut snapshot = snapshot.clone();
        snapshot.index.set_override(abridged.into());
        let key = snapshot.bindings().next().unwrap().key();
        awaited(&snapshot, &key).unwrap().explanation.outlook.is_ready()
    };
    for rules in [json!({}), json!({"towline": {"rollout": {"maxUnavailable": 2}}})] {
        let mut world = World::new(&["a", "b"]);
        world.situation.overrides = vec![whole("old").into()];
        world.govern(rules);
        world.answer_all();
        let mut read = snapshot(&world);
        assert!(is_ready(&read, "old") && !is_ready(&read, "new"));
        assert!(!is_ready(
            &Snapshot { view_failure: Some("it is down".into()), ..read.clone() },
            "old"
        ));

        // The hub acts between the reading of the binding and that of the Works.
        world.situation.overrides = vec![whole("new").into()];
        world.settle();
        for copy in world.situation.copies.values() {
            read.index.set_work(copy.clone());
        }
        assert!(!is_ready(&read, "new"));
        world.answer_all();
        assert!(is_ready(&snapshot(&world), "new"));
    }
}

#[test]
fn each_policy_is_told_why_it_lost() {
    let mut world = World::new(&["a"]);
    let by_labels = |app: &str| json!({"labelSelector": {"matchLabels": {"app": app}}});
    world.situation.policies = vec![policy("m", by_labels("cart"), json!({"priority": 1})).into()];
    world.settle();
    for (name, selector, priority, why) in [
        (
            "high",
            json!({}),
            2,
            "m claimed it first; to take it over takes a higher priority and preemption: Always",
        ),
        ("low", json!({"name": "cart"}), 0, "its priority is 0, and that of m is 1"),
        ("loose", json!({}), 1, "it selects by kind, and m more closely, by labels"),
        ("z", by_labels("cart"), 1, "it is as good as m, whose name comes first"),
        ("labels", by_labels("till"), 9, "labelSelector wants app=till, and it has app=cart"),
        ("name", json!({"name": "till"}), 9, "it selects the name till"),
        (
            "version",
            json!({"apiVersion": "v1"}),
            9,
            "it selects Deployment in v1, and this is Deployment in apps/v1",
        ),
        ("kind", json!({"kind": "Job"}), 9, "it selects no Deployment"),
    ] {
        world.situation.policies.truncate(1);
        world.situation.policies.push(policy(name, selector, json!({"priority": priority})).into());
        let policies = explained(&world).policies;
        assert_eq!(
            (policies[0].policy.as_str(), policies[0].governs),
            ("PropagationPolicy shop/m", true)
        );
        assert_eq!((policies[1].why.as_str(), policies[1].governs), (why, false));
    }
}

#[test]
fn each_cluster_is_told_the_rule_that_left_it_out() {
    let term =
        |name: &str, clusters: &[&str]| json!({"affinityName": name, "clusterNames": clusters});
    let packed =
        json!({"replicaSchedulingType": "Divided", "replicaDivisionPreference": "Aggregated"});
    let in_eu =
        json!({"matchExpressions": [{"key": "region", "operator": "In", "values": ["eu"]}]});
    let mut overflowing = term("main", &["a"]);
    overflowing["overflowAffinities"] = json!([term("spare", &["b"])]);
    for (placement, why) in [
        (json!({"clusterAffinity": {"exclude": ["b"]}}), "it is in exclude"),
        (
            json!({"clusterAffinity": {"fieldSelector": in_eu}}),
            "fieldSelector wants region in (eu), and it has none",
        ),
        (
            json!({"clusterAffinities": [term("main", &["a"]), term("spare", &["b"])]}),
            "it is in the affinity spare, and main is in use",
        ),
        (
            json!({"spreadConstraints": [{"maxGroups": 1}]}),
            "it fits, but spreadConstraints allows no more; present targets come first, and then room",
        ),
        (
            json!({"spreadConstraints": [{"minGroups": 3}]}),
            "it fits, but nothing is scheduled (SchedulerError)",
        ),
        (divided(&[("a", 1)]), "it fits, but staticWeightList gives it no weight"),
        (divided(&[("a", 99), ("b", 1)]), "it fits, but its share of the replicas is none"),
        (json!({"replicaScheduling": packed}), "it fits, but the others took all the replicas"),
        (
            json!({"replicaScheduling": packed, "clusterAffinities": [overflowing]}),
            "it fits, but it is an overflow, and the clusters before it have room",
        ),
    ] {
        let mut world = World::new(&["a", "b"]);
        let fleet = Arc::make_mut(&mut world.situation.fleet);
        traits(fleet, "a").region = Some("eu".into());
        fleet.values_mut().zip([20, 10]).for_each(|(member, pods)| member.free = room_for(pods));
        world.place(placement);
        let left_out = explained(&world).clusters.pop().unwrap();
        assert_eq!(
            (left_out.name.as_str(), left_out.chosen, left_out.why.as_str()),
            ("b", false, why)
        );
    }
}

#[test]
fn a_failover_is_explained_while_it_runs_and_after() {
    let mut world = World::new(&["a", "b"]);
    world.place(json!({"spreadConstraints": [{"maxGroups": 1}]}));
    world.answer_all();
    world.set_silent("a", true);
    world.wait(301);
    let of_a = |world: &World| {
        explained(world).clusters.into_iter().find(|choice| choice.name == "a").unwrap()
    };
    let leaving = of_a(&world);
    assert_eq!(
        (leaving.chosen, leaving.why.as_str()),
        (false, "failover is moving the copy off it")
    );
    assert_eq!(leaving.copy.unwrap().message, "the copy stays until its replacement is Ready on b");
    assert_eq!(explained(&world).notices[0].reason, "Moving");
    world.answer_all();
    assert!(explained(&world).outlook.is_ready());
}

/// Six replicas on three clusters, of which `a` fails.
fn failing_over() -> World {
    let mut world = World::of(deployment(6), &["a", "b", "c"]);
    Arc::make_mut(&mut world.situation.fleet)
        .values_mut()
        .for_each(|member| member.free = room_for(9));
    world.place(divided(&[]));
    world.answer_all();
    world.set_silent("a", true);
    world.wait(301);
    world
}

#[test]
fn no_sum_contradicts_a_share_after_a_failover() {
    let sums = |world: &World| {
        let mut clusters = explained(world).clusters;
        clusters.sort_by_key(|choice| choice.name.clone());
        let sum = |choice: Choice| Some((choice.replicas.unwrap_or(0), choice.arithmetic?));
        Vec::from_iter(clusters.into_iter().filter_map(sum))
    };
    let mut world = failing_over();
    assert_eq!(sums(&world), [3, 3].map(|share| (share, "6 × 1/2 = 3".into())));
    world.answer_all();
    world.set_silent("a", false);
    world.answer_all();
    assert_eq!(
        sums(&world),
        [0, 3, 3].map(|share| (share, "a new division would give it 2".into()))
    );
    let returned = explained(&world).clusters.pop().unwrap();
    assert_eq!(returned.why, "it fits, but the earlier division gave it no share");
}

#[test]
fn what_the_user_may_not_read_gives_no_verdict() {
    let whys = |snapshot: &Snapshot, world: &World| {
        let clusters = explain(snapshot, &world.situation.key).unwrap().clusters;
        Vec::from_iter(
            clusters.into_iter().filter(|choice| !choice.chosen).map(|choice| choice.why),
        )
    };
    let world = failing_over();
    let mut without_clusters = snapshot(&world);
    without_clusters.index.set_fleet(Arc::default());
    without_clusters.unseen.insert("clusters".into());
    assert_eq!(whys(&without_clusters, &world), ["the binding no longer names it"]);

    let mut world = World::new(&["a", "b"]);
    world.place(on(&["a"]));
    world.answer_all();
    let mut without_template = Snapshot::at(world.situation.clock.now);
    without_template.index.set_fleet(world.situation.fleet.clone());
    without_template.index.set_binding(snapshot(&world).bindings().next().unwrap().clone().into());
    without_template.unseen.insert("deployments".into());
    let unknown = "unknown, since you may not read all that decides it";
    assert_eq!(whys(&without_template, &world), [unknown]);

    let mut world = World::new(&["a"]);
    world.place(json!({"spreadConstraints": [{"minGroups": 3}]}));
    let mut without_works = snapshot(&world);
    without_works.unseen.insert("works".into());
    assert_eq!(
        whys(&without_works, &world),
        ["it fits, but nothing is scheduled (SchedulerError)"]
    );

    let namespace = Template::new(
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}),
    );
    let key = namespace.key().clone();
    without_works.index.set_template(namespace.into());
    let explanation = explain(&without_works, &key).unwrap();
    assert_eq!((explanation.outlook.state, explanation.clusters), (State::Unknown, Vec::new()));
}

#[test]
fn a_preview_names_the_cluster_that_a_limit_keeps_an_edit_from() {
    let mut snapshot = snapshot(&World::placed_on(&["a", "b"]));
    let limit = json!({"namespaces": ["shop"], "clusters": {"exclude": ["b"]}});
    snapshot.index.set_limit(Arc::new(object("", "team", limit)));
    let edit = Input::Template(Template::new(deployment(5)).into());
    let previewed = preview(&snapshot, &[edit]);
    let on_b = previewed.templates[0].effects.iter().find(|effect| effect.clusters == ["b"]);
    let why = "it is sent no change, because the PlacementLimit team does not allow the cluster";
    assert_eq!(on_b.unwrap().wait.as_deref(), Some(why));
}

#[test]
fn a_ready_binding_says_nothing_of_an_edit_that_the_hub_has_not_seen() {
    let world = World::placed_on(&["a"]);
    for unseen in [None, Some("works")] {
        let mut snapshot = snapshot(&world);
        snapshot.unseen.extend(unseen.map(Into::into));
        let reason =
            |snapshot: &Snapshot| explain(snapshot, &world.situation.key).unwrap().outlook.reason;
        assert_eq!(reason(&snapshot), "Ready");
        let (mut edited, mut replaced) = (snapshot.clone(), snapshot);
        edited.index.set_template(Template::new(deployment(5)).into());
        replaced.index.set_template(
            Template { uid: "another".into(), ..Template::new(deployment(4)) }.into(),
        );
        for snapshot in [edited, replaced] {
            assert_eq!(reason(&snapshot), "NotObserved");
            assert!(
                explain(&snapshot, &world.situation.key)
                    .unwrap()
                    .clusters
                    .iter()
                    .all(|choice| choice.copy.is_none())
            );
        }
    }
}

#[test]
fn a_cluster_that_a_long_status_leaves_out_is_ready_only_if_the_counts_say_so() {
    let names: Vec<String> = (0..300).map(|n| format!("c{n:03}")).collect();
    let mut world = World::placed_on(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for (unhealthy, ready) in [(1, 299), (250, 0)] {
        names[..unhealthy].iter().for_each(|name| world.report(name, CopyState::Unhealthy));
        let binding = snapshot(&world).bindings().next().unwrap().clone();
        assert_eq!(
            copies(&binding).values().filter(|copy| copy.state == State::Ready).count(),
            ready
        );
    }
}

fn effects(world: &World, spec: Value) -> Vec<(Action, String, Option<String>)> {
    let outcomes =
        preview(&snapshot(world), &[Input::Policy(policy("policy", json!({}), spec).into())])
            .templates;
    outcomes
        .into_iter()
        .flat_map(|outcome| outcome.effects)
        .map(|effect| (effect.action, effect.clusters.join(" "), effect.wait))
        .collect()
}

#[test]
fn a_preview_does_not_promise_what_a_silent_cluster_holds_up() {
    let mut world = World::new(&["a", "b"]);
    world.place(on(&["a"]));
    world.answer_all();
    let moved = json!({"placement": on(&["b"])});
    assert_eq!(
        effects(&world, moved.clone()),
        [(Action::Add, "b".into(), None), (Action::Remove, "a".into(), None)]
    );
    let preserving = json!({"placement": on(&["b"]), "preserveResourcesOnDeletion": true});
    assert_eq!(effects(&world, preserving)[1].0, Action::Release);

    world.set_trouble("b", Some("silent"));
    let stays = "the copy stays until its replacement is Ready on b";
    assert_eq!(
        effects(&world, moved),
        [
            (Action::Add, "b".into(), Some("silent".into())),
            (Action::Wait, "a".into(), Some(stays.into()))
        ]
    );
}

#[test]
fn a_preview_warns_where_a_new_objects_uid_decides() {
    let mut world = World::new(&["a", "b"]);
    world.situation.versions.clear();
    let mut snapshot = snapshot(&world);
    snapshot
        .index
        .set_policy(policy("policy", json!({}), json!({"placement": divided(&[])})).into());
    let warnings = |replicas| {
        preview(&snapshot, &[Input::Template(Template::new(deployment(replicas)).into())])
            .warnings
            .len()
    };
    assert_eq!((warnings(4), warnings(5)), (0, 1));
}

#[test]
fn a_workload_names_the_dependency_that_is_not_ready() {
    let mut workload = deployment(1);
    workload["spec"]["template"] =
        json!({"spec": {"volumes": [{"configMap": {"name": "settings"}}]}});
    let mut world = World::of(workload, &["a"]);
    world.govern(json!({"propagateDeps": true}));
    world.answer_all();
    assert_eq!(
        explained(&world).notices[0].message,
        "it needs what is not Ready: ConfigMap settings (it has no binding)"
    );
}

#[test]
fn under_a_lazy_change_the_reasons_are_those_of_the_activated_policy() {
    let mut world = World::new(&["a", "b"]);
    world.place(on(&["a"]));
    world.govern(json!({"activationPreference": "Lazy", "placement": on(&["b"])}));
    assert_eq!(
        explained(&world).clusters[1].why,
        "as the policy was last activated, it is not in clusterNames"
    );
}

#[test]
fn an_application_is_not_ready_on_the_word_of_a_hub_that_is_behind() {
    let world = World::placed_on(&["a", "b"]);
    let settled = snapshot(&world);
    let template = &world.situation.versions[0];
    let mut ready = Policy::clone(&world.situation.policies[0]);
    let selected = [Selected {
        template,
        binding: settled.binding(template.key()),
        write_error: None,
        dependencies: &[],
    }];
    let kinds = [WatchState::Watched { namespaced: true }];
    ready.status = policy_status(&ready, &selected, &kinds, &LeftOut::default(), None, settled.now);
    assert!(application(&settled, &ready).outlook.is_ready());

    let mut another = deployment(1);
    another["metadata"]["name"] = "till".into();
    let mut hub_only = deployment(4);
    hub_only["metadata"]["labels"]["towline.dev/hub-only"] = "true".into();
    let deleted = Template { deleting: true, ..Template::clone(template) };
    for change in
        [Template::new(deployment(5)), Template::new(another), Template::new(hub_only), deleted]
    {
        let mut changed = settled.clone();
        changed.index.set_template(change.into());
        assert_eq!(application(&changed, &ready).outlook.reason, "TemplatesNotReady");
    }

    let mut failing = settled;
    failing.failed.insert("widgets".into());
    assert_eq!(application(&failing, &ready).outlook.reason, "TemplateUnreadable");
}

#[test]
fn a_job_is_awaited_until_it_ends_unless_it_is_suspended() {
    let ended = |how| json!({"succeeded": 1, "conditions": [{"type": how, "status": "True"}]});
    for (suspend, status, state, message) in [
        (false, json!({"active": 1}), State::Progressing, "waiting for the Job to finish on a"),
        (false, ended("Complete"), State::Ready, "ready on 1 of 1 clusters; the Job is complete"),
        (false, ended("Failed"), State::Failed, "the Job has failed on a: Failed is True"),
        (true, json!({}), State::Ready, "ready on 1 of 1 clusters"),
    ] {
        let metadata = json!({"namespace": "shop", "name": "run"});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"suspend": suspend}});
        let mut world = World::of(job, &["a"]);
        world.place(on(&["a"]));
        world.answer_all();
        let copy = Arc::make_mut(world.situation.copies.get_mut("a").unwrap());
        copy.observed_mut().status = Some(status.into());
        let found = awaited(&snapshot(&world), &world.situation.key).unwrap();
        let Explanation { outlook, notices, .. } = found.explanation;
        assert_eq!((outlook.state, outlook.message.as_str()), (state, message));
        assert_eq!((found.has_failed, notices.len()), (state == State::Failed, suspend.into()));
    }
}

#[test]
fn explain_and_preview_show_each_clusters_own_values() {
    let mut world = World::placed_on(&["a", "b"]);
    world.answer_all();
    let step = json!({"path": "/spec/site", "operator": "add", "value": "shop-${cluster.name}"});
    let spec = json!({"towline": {"substitute": true}, "overriders": {"plaintext": [step]}});
    let input = Input::Override(Box::new(object("shop", "p", spec.clone())));
    let mut snapshot = snapshot(&world);
    let previewed = json!(preview(&snapshot, &[input]).templates[0].effects);
    snapshot.index.set_override(Arc::new(object("shop", "p", spec)));
    let explained = json!(explain(&snapshot, &world.situation.key).unwrap().overrides);
    for shown in [previewed, explained] {
        for (index, cluster) in ["a", "b"].into_iter().enumerate() {
            assert_eq!(shown[index]["clusters"], json!([cluster]), "{shown}");
            assert!(shown[index]["changes"].to_string().contains(&format!("shop-{cluster}")));
        }
    }
}
