use proptest::prelude::*;
use serde_json::{Value, json};
use towline_api::work::WorkSpec;

use super::*;
use crate::model::{Clock, CopySpec, Situation, Template, WorkChange, execution_namespace};
use crate::placement::plan;
use crate::testing::{fleet, object, on, seeded};
use towline_api::binding::Binding;
use towline_api::work::Work;

const WATCHED: WatchState = WatchState::Watched { namespaced: true };

fn deployments() -> TemplateKind {
    TemplateKind::new("apps/v1", "Deployment")
}

fn config_maps() -> TemplateKind {
    TemplateKind::new("v1", "ConfigMap")
}

fn template(api_version: &str, kind: &str, name: &str, spec: Value) -> Arc<Template> {
    let metadata = json!({"namespace": "shop", "name": name, "uid": name});
    let object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    Arc::new(Template::new(object))
}

/// A Deployment whose pods read this ConfigMap.
fn workload(name: &str, config: &str) -> Arc<Template> {
    let pod = json!({"containers": [{"envFrom": [{"configMapRef": {"name": config}}]}]});
    template("apps/v1", "Deployment", name, json!({"replicas": 2, "template": {"spec": pod}}))
}

fn config(name: &str) -> Arc<Template> {
    template("v1", "ConfigMap", name, json!({}))
}

fn policy(name: &str, clusters: &[&str]) -> Arc<Policy> {
    let selectors = json!([{"apiVersion": "apps/v1", "kind": "Deployment"}]);
    let spec =
        json!({"resourceSelectors": selectors, "placement": on(clusters), "propagateDeps": true});
    Arc::new(object("shop", name, spec))
}

/// A whole index whose lists have all ended.
fn listed() -> Index {
    let mut index = Index::whole();
    for kind in [TemplateKind::namespaces(), deployments(), config_maps()] {
        index.retain_kind(kind.clone());
        index.set_watch_state(&kind, WATCHED);
    }
    index.set_freshness(Freshness::Current);
    index.set_fleet(Arc::new(fleet(&["a", "b"])));
    index
}

fn work(cluster: &str, name: &str, spec: &CopySpec) -> Arc<ClusterCopy> {
    let stored = json!(WorkSpec::from(spec.clone()));
    Arc::new(object::<Work>(&execution_namespace(cluster), name, stored).into())
}

fn situation(index: &Index, template: &Template) -> Situation {
    index.situation(template.key(), Clock::default()).unwrap()
}

/// Stores the template's plan, as the hub would.
fn place(index: &mut Index, template: &Template) {
    let key = template.key();
    let plan = plan(&situation(index, template));
    if let Some(spec) = plan.binding {
        let name = index.bindings().free_name(key).name;
        index.set_binding(Arc::new(object("shop", &name, json!(spec))));
    }
    for (cluster, change) in plan.works {
        if let WorkChange::Write(spec) = change {
            let name = index.works().free_name(&cluster, key).name;
            index.set_work(work(&cluster, &name, &spec));
        }
    }
}

/// The Deployment `web` and the ConfigMap that it reads, placed on these clusters.
fn placed(config_name: &str, clusters: &[&str]) -> Index {
    let mut index = listed();
    index.set_policy(policy("own", clusters));
    for template in [workload("web", config_name), config(config_name)] {
        index.set_template(template.clone());
        place(&mut index, &template);
    }
    index
}

#[test]
fn there_is_no_situation_while_anything_that_it_reads_is_being_listed() {
    let web = workload("web", "conf");
    let has_situation = |index: &Index| index.situation(web.key(), Clock::default()).is_some();
    assert!(!has_situation(&Index::whole()));

    for kind in [TemplateKind::namespaces(), deployments()] {
        let mut index = placed("conf", &["a"]);
        index.set_watch_state(&kind, WatchState::Loading);
        assert!(!has_situation(&index), "{kind:?}");
    }

    let mut index = placed("conf", &["a"]);
    index.set_freshness(Freshness::Listing);
    assert!(!has_situation(&index));
    assert!(index.set_freshness(Freshness::Stale("refused".into())).everything);
    assert_eq!(situation(&index, &web).stale.as_deref(), Some("refused"));
}

#[test]
fn a_workloads_max_silent_brings_up_the_status_of_its_dependencies() {
    let mut index = placed("conf", &["a", "b"]);
    let mut binding = Binding::clone(index.bindings().of(workload("web", "conf").key()).unwrap());
    binding.spec.towline.rules.max_silent = serde_json::from_value(json!(1)).unwrap();
    let due = Task::BindingStatus(config("conf").key().clone());
    assert!(index.set_binding(Arc::new(binding)).tasks.contains(&due));
}

#[test]
fn trouble_with_a_version_that_nothing_places_the_template_in_does_not_hold_it() {
    let mut index = placed("conf", &["a"]);
    index.retain_kind(TemplateKind::new("apps/v2", "Deployment"));
    assert_eq!(situation(&index, &workload("web", "conf")).versions.len(), 1);
}

#[test]
fn a_kind_is_watched_while_it_is_named_or_one_of_its_templates_has_the_finalizer() {
    let mut index = Index::whole();
    let policy = policy("own", &["a"]);
    assert_eq!(index.set_policy(policy.clone()).watches, [WatchChange::Start(deployments())]);
    index.set_watch_state(&deployments(), WATCHED);

    let mut web = workload("web", "conf");
    Arc::make_mut(&mut web).finalizers = vec![towline_api::keys::FINALIZER.into()];
    index.set_template(web.clone());
    assert_eq!(index.remove_policy(&policy).watches, []);
    assert_eq!(index.remove_template(&web).watches, [WatchChange::Stop(deployments())]);
}

#[test]
fn a_version_that_is_no_longer_served_is_replaced_by_one_that_is() {
    let mut index = placed("conf", &["a"]);
    let web = workload("web", "conf");
    let successor = TemplateKind::new("apps/v2", "Deployment");
    let retired = WatchState::NotServed(vec![("apps/v2".into(), "Deployment".into())]);
    let affected = index.set_watch_state(&deployments(), retired);
    assert_eq!(affected.watches, [WatchChange::Start(successor.clone())]);
    assert!(index.situation(web.key(), Clock::default()).is_none());

    index.set_watch_state(&successor, WATCHED);
    assert!(situation(&index, &web).version_retired);
    assert_eq!(
        index.set_watch_state(&deployments(), WATCHED).watches,
        [WatchChange::Stop(successor)]
    );
}

#[test]
fn a_dependency_that_goes_has_its_users_planned_again() {
    let mut index = placed("conf", &["a"]);
    let web = workload("web", "conf");
    assert_eq!(situation(&index, &web).dependencies.len(), 1);
    let affected = index.remove_template(&config("conf"));
    assert!(affected.tasks.contains(&Task::Template(web.key().clone())));
    assert!(situation(&index, &web).dependencies.is_empty());
}

#[test]
fn in_a_partial_index_a_binding_stands_for_a_template_that_was_not_read() {
    let whole = placed("conf", &["a"]);
    let web = workload("web", "conf");
    let mut partial = Index::partial();
    for work in whole.works().iter() {
        assert_eq!(partial.set_work(work.clone()).watches, []);
    }
    assert!(situation(&partial, &web).dependencies.is_empty());
    for binding in whole.bindings().iter() {
        partial.set_binding(binding.clone());
    }
    assert_eq!(situation(&partial, &web).dependencies.len(), 1);
    assert!(situation(&partial, &web).definition.is_none());
    assert!(situation(&whole, &web).definition.is_some());
}

#[test]
fn of_two_works_for_one_object_only_the_first_is_delivered() {
    let mut index = placed("conf", &["a"]);
    let key = config("conf").key().clone();
    let first = index.works().on("a", &key).unwrap().clone();
    let second = work("a", "second", &first.spec);
    index.set_work(second.clone());
    assert_eq!(index.works().deliverable("a", &key), Some(&first));
    assert!(index.works().why_withheld(&second).unwrap().contains("is already for"));

    assert!(index.remove_work(&first).tasks.contains(&Task::WorkStatus(second.clone())));
    assert_eq!(index.works().deliverable("a", &key), Some(&second));
}

#[test]
fn a_work_for_a_reserved_object_is_not_delivered() {
    let mut index = listed();
    let metadata = json!({"namespace": "kube-system", "name": "x"});
    let manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    let spec = json!({"workload": {"manifests": [manifest]}});
    let work: Arc<ClusterCopy> =
        Arc::new(object::<Work>(&execution_namespace("a"), "x", spec).into());
    index.set_work(work.clone());
    assert_eq!(index.works().deliverable("a", work.key()), None);
    assert!(index.works().why_withheld(&work).unwrap().contains("reserved"));
}

#[derive(Debug, Clone)]
enum Stored {
    Template(Arc<Template>),
    Policy(Arc<Policy>),
    Binding(Arc<Binding>),
    Work(Arc<ClusterCopy>),
}

impl Stored {
    fn all_in(index: &Index) -> Vec<Self> {
        let mut all = Vec::new();
        all.extend(index.templates().iter().cloned().map(Self::Template));
        all.extend(index.policies().iter().cloned().map(Self::Policy));
        all.extend(index.bindings().iter().cloned().map(Self::Binding));
        all.extend(index.works().iter().cloned().map(Self::Work));
        all
    }

    fn set(&self, index: &mut Index) -> Affected {
        match self.clone() {
            Self::Template(template) => index.set_template(template),
            Self::Policy(policy) => index.set_policy(policy),
            Self::Binding(binding) => index.set_binding(binding),
            Self::Work(work) => index.set_work(work),
        }
    }

    fn remove(&self, index: &mut Index) -> Affected {
        match self {
            Self::Template(template) => index.remove_template(template),
            Self::Policy(policy) => index.remove_policy(policy),
            Self::Binding(binding) => index.remove_binding(binding),
            Self::Work(work) => index.remove_work(work),
        }
    }
}

/// Objects of three hubs, which share names. Each binding and Work also comes under one common name,
/// so that an update can turn it into another template's, or into a second one for the same.
fn pool() -> Vec<Stored> {
    let hubs = [placed("conf", &["a"]), placed("other", &["a", "b"]), placed("conf", &["b"])];
    let mut pool: Vec<_> = hubs.iter().flat_map(Stored::all_in).collect();
    for mut stored in pool.clone() {
        match &mut stored {
            Stored::Binding(binding) => Arc::make_mut(binding).metadata.name = Some("one".into()),
            Stored::Work(work) => Arc::make_mut(work).metadata.name = Some("one".into()),
            Stored::Template(template) => Arc::make_mut(template).deleting = true,
            Stored::Policy(_) => continue,
        }
        pool.push(stored);
    }
    pool
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_order_of_updates_gives_the_situations_of_an_index_built_afresh(
        history in prop::collection::vec((prop::sample::select(pool()), prop::bool::weighted(0.7)), 0..60),
    ) {
        let mut updated = listed();
        for (stored, is_set) in &history {
            if *is_set { stored.set(&mut updated) } else { stored.remove(&mut updated) };
        }
        let mut afresh = listed();
        for stored in Stored::all_in(&updated) {
            stored.set(&mut afresh);
        }

        let templates = [workload("web", "conf"), config("conf"), config("other")];
        let keys = templates.iter().map(|template| template.key().clone());
        for key in keys.chain([ObjectKey::of_namespace("shop")]) {
            let describe = |index: &Index| format!("{:?}", index.situation(&key, Clock::default()));
            prop_assert_eq!(describe(&updated), describe(&afresh));
        }
        let references = |index: &Index| -> Vec<_> {
            index.templates.kinds.values().map(|entry| entry.references).collect()
        };
        prop_assert_eq!(references(&updated), references(&afresh));
    }
}

#[test]
fn a_clusters_annotation_plans_everything_again_only_if_it_may_be_read() {
    let sweeps = |index: &mut Index, field: &str, key: &str, value: &str| {
        let cluster = json!({"metadata": {"name": "a", field: {key: value}}, "spec": {}});
        let affected =
            index.set_cluster(&serde_json::from_value(cluster).unwrap(), Default::default());
        affected.tasks.iter().any(|task| matches!(task, Task::Sweep(Sweep::Clusters)))
    };
    let mut index = placed("conf", &["a"]);
    assert!(sweeps(&mut index, "labels", "till", "1"));
    assert!(sweeps(&mut index, "annotations", "till", "1"), "the label went");
    assert!(!sweeps(&mut index, "annotations", "till", "2"));
    assert_eq!(index.fleet()["a"].traits.annotations["till"], "2");

    index.set_override(Arc::new(object("shop", "p", json!({"towline": {"substitute": true}}))));
    assert!(sweeps(&mut index, "annotations", "till", "3"));
    let last_applied = "kubectl.kubernetes.io/last-applied-configuration";
    assert!(sweeps(&mut index, "annotations", last_applied, "1"), "the other one went");
    assert!(!sweeps(&mut index, "annotations", last_applied, "2"));
}
