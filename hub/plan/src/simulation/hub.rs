//! A hub with one namespace, its members, and the objects that the simulations use.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{
    Clock, ClusterCopy, Definition, Fleet, Plan, Situation, Template, WorkChange, why_not_ready,
};
use serde_json::{Value, json};
use towline_api::binding::{Binding, BindingSpec, BindingStatus};
use towline_api::cluster::{Effect, Taint};
use towline_api::keys::{FINALIZER, UNREACHABLE};
use towline_api::manifest::Manifest;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::policy::Policy;
use towline_api::status::Time;
use towline_api::work::Report;

use super::members::Member;
use crate::index::Index;
use crate::placement::plan;
use crate::status::binding::binding_status;
use crate::status::work::{AgentReport, ReportUpdate, WorkFacts, work_status};
use crate::testing::{fleet, new_seal_key, object, room_for, store, store_copy, traits};

pub(super) const FLEET: [&str; 3] = ["a", "b", "c"];

pub(super) fn manifest(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": "shop", "name": name, "uid": name});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// The spec of a workload whose pods read this ConfigMap.
pub(super) fn pods(replicas: i32, config: &str) -> Value {
    let container = json!({"envFrom": [{"configMapRef": {"name": config}}]});
    json!({"replicas": replicas, "template": {"spec": {"containers": [container]}}})
}

pub(super) fn web() -> Value {
    manifest("apps/v1", "Deployment", "web", pods(4, "conf"))
}

pub(super) fn store_with_claims() -> Value {
    let mut spec = pods(2, "conf");
    spec["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
    spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
    manifest("apps/v1", "StatefulSet", "store", spec)
}

pub(super) fn database() -> Value {
    manifest("example.com/v1", "Database", "db", json!({}))
}

pub(super) fn config(name: &str) -> Value {
    manifest("v1", "ConfigMap", name, json!({}))
}

pub(super) fn service() -> Value {
    manifest("v1", "Service", "door", json!({}))
}

pub(super) fn key(object: &Value) -> ObjectKey {
    Manifest::new(object.clone()).key().clone()
}

pub(super) fn in_order(clusters: &[&str]) -> Value {
    let term = |name: &&str| json!({"affinityName": name, "clusterNames": [name]});
    json!({"clusterAffinities": clusters.iter().map(term).collect::<Vec<_>>()})
}

/// One of the clusters that have the label `open`, as all do at first.
pub(super) fn any_open() -> Value {
    let affinity = json!({"labelSelector": {"matchLabels": {"open": "true"}}});
    json!({"clusterAffinity": affinity, "spreadConstraints": [{"maxGroups": 1}]})
}

#[derive(Clone)]
pub(super) struct Hub {
    pub(super) stored: Index,
    pub(super) members: BTreeMap<&'static str, Member>,
    pub(super) clock: Clock,
    /// Its caches are not to be believed.
    pub(super) is_stale: bool,
    pub(super) planner: fn(&Situation) -> Plan,
    /// By policy: the digest of its next release, and the uptime at which that was first seen.
    pub(super) drafts: BTreeMap<NamespacedName, (String, Duration)>,
}

impl Hub {
    pub(super) fn new(objects: &[Value]) -> Self {
        let mut fleet = fleet(&FLEET);
        for name in FLEET {
            fleet.get_mut(name).unwrap().free = room_for(20);
            traits(&mut fleet, name).labels.insert("open".into(), "true".into());
        }
        let mut hub = Self {
            stored: Index::partial(),
            members: FLEET.map(|name| (name, Member::default())).into(),
            clock: Clock {
                toleration: Duration::from_secs(300),
                progress_deadline: Duration::from_secs(600),
                ..Clock::default()
            },
            is_stale: false,
            planner: plan,
            drafts: BTreeMap::new(),
        };
        hub.stored.set_fleet(Arc::new(fleet));
        let versions = json!([{"name": "v1", "subresources": {"status": {}}}]);
        let spec =
            json!({"group": "example.com", "names": {"kind": "Database"}, "versions": versions});
        let spec = serde_json::from_value(spec).unwrap();
        hub.stored.set_definition(Arc::new(Definition { spec, ..Definition::default() }));
        objects.iter().for_each(|object| hub.apply(object));
        hub.pass(1000);
        hub
    }

    /// These objects, all governed by the policy `own`, and Ready.
    pub(super) fn running(objects: &[Value], policy: Value) -> Self {
        let mut hub = Self::new(objects);
        hub.govern("own", objects, policy);
        hub.run();
        hub
    }

    pub(super) fn apply(&mut self, object: &Value) {
        let mut template = Template::new(object.clone());
        if let Some(old) = self.stored.templates().versions(&key(object)).next() {
            (template.claim, template.finalizers) = (old.claim.clone(), old.finalizers.clone());
            template.seal_key.clone_from(&old.seal_key);
        }
        self.stored.set_template(template.into());
    }

    pub(super) fn template(&self, key: &ObjectKey) -> Arc<Template> {
        self.stored.templates().versions(key).next().unwrap().clone()
    }

    pub(super) fn edit_template(&mut self, key: &ObjectKey, edit: impl FnOnce(&mut Template)) {
        let mut template = self.template(key);
        edit(Arc::make_mut(&mut template));
        self.stored.set_template(template);
    }

    pub(super) fn lose_template(&mut self, key: &ObjectKey) {
        self.stored.remove_template(&self.template(key));
    }

    pub(super) fn lose_binding(&mut self, key: &ObjectKey) {
        if let Some(binding) = self.stored.bindings().of(key).cloned() {
            self.stored.remove_binding(&binding);
        }
    }

    pub(super) fn lose_work(&mut self, key: &ObjectKey, cluster: &str) {
        if let Some(work) = self.stored.works().on(cluster, key).cloned() {
            self.stored.remove_work(&work);
        }
    }

    pub(super) fn work(&self, object: &Value, cluster: &str) -> ClusterCopy {
        (**self.stored.works().on(cluster, &key(object)).unwrap()).clone()
    }

    pub(super) fn edit_fleet(&mut self, edit: impl FnOnce(&mut Fleet)) {
        let mut fleet = self.stored.fleet().clone();
        edit(Arc::make_mut(&mut fleet));
        self.stored.set_fleet(fleet);
    }

    pub(super) fn govern(&mut self, name: &str, objects: &[Value], mut spec: Value) {
        let selector =
            |object: &Value| json!({"apiVersion": object["apiVersion"], "kind": object["kind"]});
        spec["resourceSelectors"] = objects.iter().map(selector).collect();
        self.stored.set_policy(Arc::new(object::<Policy>("shop", name, spec)));
    }

    pub(super) fn delete_policy(&mut self, name: &str) {
        self.stored.remove_policy(&object("shop", name, json!({"resourceSelectors": []})));
    }

    pub(super) fn edit_binding(&mut self, key: &ObjectKey, edit: impl FnOnce(&mut BindingSpec)) {
        if let Some(stored) = self.stored.bindings().of(key) {
            let mut binding = (**stored).clone();
            edit(&mut binding.spec);
            self.stored.set_binding(binding.into());
        }
    }

    pub(super) fn activate(&mut self, key: &ObjectKey) {
        self.edit_binding(key, |spec| spec.towline.activate = spec.towline.pending.clone());
    }

    pub(super) fn order_move(&mut self, key: &ObjectKey) {
        self.pass(1);
        let now = Time(self.clock.now);
        self.edit_binding(key, |spec| spec.reschedule_triggered_at = Some(now));
    }

    pub(super) fn pass(&mut self, seconds: u64) {
        let (clock, time) = (&mut self.clock, Duration::from_secs(seconds));
        (clock.now, clock.uptime, clock.awake_for) =
            (clock.now + time, clock.uptime + time, clock.awake_for + time);
    }

    pub(super) fn is_silent(&self, cluster: &str) -> bool {
        why_not_ready(self.stored.fleet(), cluster).is_some()
    }

    fn set_taint(&mut self, cluster: &str, key: &str, effect: Effect, has: bool) {
        let time_added = Some(Time(self.clock.now));
        self.edit_fleet(|fleet| {
            let taints = &mut traits(fleet, cluster).taints;
            taints.retain(|taint| taint.key != key);
            taints.extend(has.then(|| Taint { time_added, ..Taint::new(key, effect) }));
        });
    }

    pub(super) fn set_silent(&mut self, cluster: &str, silent: bool) {
        if self.is_silent(cluster) != silent {
            self.set_taint(cluster, UNREACHABLE, Effect::NoSchedule, silent);
            let uptime = self.clock.uptime;
            self.edit_fleet(|fleet| {
                let member = fleet.get_mut(cluster).unwrap();
                member.not_ready = silent.then(|| "silent".into());
                member.since = uptime;
            });
            self.works_on(cluster).iter().for_each(|work| self.judge(work, None));
        }
    }

    pub(super) fn set_drained(&mut self, cluster: &str, drained: bool) {
        self.set_taint(cluster, "drain", Effect::NoExecute, drained);
    }

    pub(super) fn set_open(&mut self, cluster: &str, open: bool) {
        self.edit_fleet(|fleet| {
            traits(fleet, cluster).labels.insert("open".into(), open.to_string());
        });
    }

    pub(super) fn member(&mut self, cluster: &str) -> &mut Member {
        self.members.get_mut(cluster).unwrap()
    }

    pub(super) fn situation(&self, key: &ObjectKey) -> Situation {
        Situation {
            may_move: true,
            stale: self.is_stale.then(|| "a watch fails".into()),
            ..self.stored.situation(key, self.clock.clone()).unwrap()
        }
    }

    /// Workloads first, as the hub takes them when they are new.
    pub(super) fn keys(&self) -> Vec<ObjectKey> {
        let templates = self.stored.templates().iter().map(|template| template.key());
        let mut keys: Vec<_> = templates.chain(self.stored.placed("")).cloned().collect();
        let releases = self.releases();
        keys.extend(releases.iter().flat_map(|one| &one.spec.objects).map(|one| one.object.key()));
        keys.sort_by(|a, b| b.cmp(a));
        keys.dedup();
        keys.retain(|key| !key.is_namespace());
        keys
    }

    pub(super) fn works_on(&self, cluster: &str) -> Vec<Arc<ClusterCopy>> {
        self.stored.works().on_cluster(cluster).cloned().collect()
    }

    /// Stores one plan. Says whether it wrote anything.
    pub(super) fn store(&mut self, situation: &Situation, plan: Plan) -> bool {
        let (key, wrote) = (&situation.key, !plan.is_settled(situation));
        for manifest in &plan.manifests {
            self.stored.set_manifest(manifest.clone());
        }
        if plan.changes_binding(situation) {
            self.lose_binding(key);
            if let Some(spec) = plan.binding {
                let mut binding: Arc<Binding> =
                    store(situation.binding.as_ref(), &key.namespace, spec);
                Arc::make_mut(&mut binding).metadata.name =
                    Some(self.stored.bindings().free_name(key).name);
                self.stored.set_binding(binding);
            }
        }
        for (cluster, change) in plan.works {
            self.lose_work(key, &cluster);
            if let WorkChange::Write(spec) = change {
                let mut work = store_copy(situation.copy(&cluster), &cluster, *spec);
                work.metadata.name = Some(self.stored.works().free_name(&cluster, key).name);
                self.judge(&work, None);
            }
        }
        if let Some(update) = plan.metadata {
            self.edit_template(key, |template| {
                if update.adds_seal_key() {
                    template.seal_key = Some(new_seal_key());
                }
                template.claim.clone_from(&update.claim);
                template.finalizers = Vec::from_iter(update.finalizer.then(|| FINALIZER.into()));
            });
            if update.template.deleting {
                self.lose_template(key);
            }
        }
        wrote
    }

    /// Plans these objects until nothing is due, and shows each plan to `check` first.
    pub(super) fn settle_checking(
        &mut self,
        keys: &[ObjectKey],
        mut check: impl FnMut(&Self, &Situation, &Plan) -> Result<(), String>,
    ) -> Result<(), String> {
        for _ in 0..30 {
            let mut wrote = false;
            for key in keys {
                let situation = self.situation(key);
                let plan = (self.planner)(&situation);
                check(self, &situation, &plan)?;
                wrote |= self.store(&situation, plan);
            }
            // Only now has everything that they needed taken note of their end.
            if !wrote && !self.drop_removed_works() && !self.plan_releases() {
                return Ok(());
            }
        }
        Err("planning does not settle".into())
    }

    fn drop_removed_works(&mut self) -> bool {
        let works = FLEET.iter().flat_map(|cluster| self.works_on(cluster));
        let removed: Vec<_> = works.filter(|work| work.is_removed() && !self.is_stale).collect();
        for work in &removed {
            self.stored.remove_work(work);
        }
        !removed.is_empty()
    }

    pub(super) fn settle(&mut self) {
        self.settle_checking(&self.keys(), |_, _, _| Ok(())).unwrap();
    }

    fn judge(&mut self, work: &ClusterCopy, news: Option<&ReportUpdate>) {
        let trouble = why_not_ready(self.stored.fleet(), work.cluster());
        let status = work_status(
            work,
            WorkFacts { update: news, cluster_not_ready: trouble, ..WorkFacts::default() },
            self.clock.now,
        );
        self.stored.set_work(ClusterCopy { status, ..work.clone() }.into());
    }

    /// The cluster's agent carries out its Works and reports. Says whether it had news.
    pub(super) fn act(&mut self, cluster: &str) -> bool {
        let before = self.works_on(cluster);
        before.iter().for_each(|work| self.act_on(work));
        self.works_on(cluster) != before
    }

    pub(super) fn act_on(&mut self, work: &ClusterCopy) {
        if self.is_silent(work.cluster()) {
            return;
        }
        let (state, observed) = self.member(work.cluster()).act(work);
        let (work_uid, generation) = (work.uid().into(), work.generation());
        let (digest, message) = Default::default();
        let report = Report { work_uid, generation, digest, state, message };
        let news = AgentReport { report, observed, repair: None };
        self.judge(work, Some(&ReportUpdate::Reported(Box::new(news))));
    }

    /// The hub and the agents in touch go on until they are done.
    pub(super) fn run(&mut self) {
        for _ in 0..12 {
            self.settle();
            if !FLEET.map(|cluster| self.act(cluster)).contains(&true) {
                return;
            }
        }
        panic!("the hub and the agents do not settle");
    }

    /// Lets any toleration end, and runs.
    pub(super) fn wait(&mut self) {
        self.pass(1000);
        self.run();
    }

    pub(super) fn status(&self, key: &ObjectKey) -> BindingStatus {
        let situation = self.situation(key);
        let (binding, plan) = (situation.binding.as_ref().unwrap(), (self.planner)(&situation));
        binding_status(binding, &situation, &plan, None, self.clock.now).status
    }

    pub(super) fn reason(&self, object: &Value, condition: &str) -> String {
        self.status(&key(object)).common.condition(condition).unwrap().reason.clone()
    }

    /// The members that have the object, such as `a:2 b`.
    pub(super) fn holders(&self, object: &Value) -> String {
        let holder = |(name, member): (&&str, &Member)| {
            Some(match member.objects.get(&key(object))?["spec"]["replicas"].as_i64() {
                Some(replicas) => format!("{name}:{replicas}"),
                None => (*name).into(),
            })
        };
        self.members.iter().filter_map(holder).collect::<Vec<_>>().join(" ")
    }
}
