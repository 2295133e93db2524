//! A hub with one namespace, its members, and the objects that the simulations use.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use towline_api::binding::{Binding, BindingSpec, BindingStatus};
use towline_api::cluster::{Effect, Taint};
use towline_api::keys::{FINALIZER, UNREACHABLE};
use towline_api::object::{Manifest, ObjectKey};
use towline_api::policy::Policy;
use towline_api::status::Time;
use towline_api::work::{Report, Work};

use super::members::Member;
use crate::binding_status::binding_status;
use crate::fleet::{Clock, trouble};
use crate::kinds::Definition;
use crate::names::execution_namespace;
use crate::placement::{Plan, WorkChange, plan};
use crate::situation::Situation;
use crate::template::Template;
use crate::testing::{at, fleet, object, room_for, store, traits};
use crate::view::snapshot::Snapshot;
use crate::work_status::{Context, News, Told, work_status};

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
    pub(super) stored: Snapshot,
    pub(super) members: BTreeMap<&'static str, Member>,
    pub(super) clock: Clock,
    /// Its caches are not to be believed.
    pub(super) is_stale: bool,
    pub(super) planner: fn(&Situation) -> Plan,
}

impl Hub {
    pub(super) fn new(objects: &[Value]) -> Self {
        let mut fleet = fleet(&FLEET);
        for name in FLEET {
            fleet.get_mut(name).unwrap().free = room_for(20);
            traits(&mut fleet, name).labels.insert("open".into(), "true".into());
        }
        let mut hub = Self {
            stored: Snapshot::at(at(0)),
            members: FLEET.map(|name| (name, Member::default())).into(),
            clock: Clock { toleration: Duration::from_secs(300), ..Clock::default() },
            is_stale: false,
            planner: plan,
        };
        hub.stored.fleet = Arc::new(fleet);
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
        if let Some(old) = self.stored.templates.get(template.key()).and_then(|all| all.first()) {
            (template.claim, template.finalizers) = (old.claim.clone(), old.finalizers.clone());
        }
        self.stored.add_template(template);
    }

    pub(super) fn template(&mut self, key: &ObjectKey) -> &mut Template {
        Arc::make_mut(&mut self.stored.templates.get_mut(key).unwrap()[0])
    }

    pub(super) fn govern(&mut self, name: &str, objects: &[Value], mut spec: Value) {
        let selector =
            |object: &Value| json!({"apiVersion": object["apiVersion"], "kind": object["kind"]});
        spec["resourceSelectors"] = objects.iter().map(selector).collect();
        self.delete_policy(name);
        self.stored.policies.push(Arc::new(object::<Policy>("shop", name, spec)));
    }

    pub(super) fn delete_policy(&mut self, name: &str) {
        self.stored.policies.retain(|policy| policy.name() != name);
    }

    pub(super) fn edit_binding(&mut self, key: &ObjectKey, edit: impl FnOnce(&mut BindingSpec)) {
        if let Some(stored) = self.stored.bindings.get(key) {
            let mut binding = (**stored).clone();
            edit(&mut binding.spec);
            self.stored.add_binding(binding);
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
        trouble(&self.stored.fleet, cluster).is_some()
    }

    fn set_taint(&mut self, cluster: &str, key: &str, effect: Effect, has: bool) {
        let time_added = Some(Time(self.clock.now));
        let taints = &mut traits(Arc::make_mut(&mut self.stored.fleet), cluster).taints;
        taints.retain(|taint| taint.key != key);
        taints.extend(has.then(|| Taint { time_added, ..Taint::new(key, effect) }));
    }

    pub(super) fn set_silent(&mut self, cluster: &str, silent: bool) {
        if self.is_silent(cluster) != silent {
            self.set_taint(cluster, UNREACHABLE, Effect::NoSchedule, silent);
            let member = Arc::make_mut(&mut self.stored.fleet).get_mut(cluster).unwrap();
            (member.trouble, member.since) = (silent.then(|| "silent".into()), self.clock.uptime);
            self.works_on(cluster).iter().for_each(|work| self.judge(work, None));
        }
    }

    pub(super) fn set_drained(&mut self, cluster: &str, drained: bool) {
        self.set_taint(cluster, "drain", Effect::NoExecute, drained);
    }

    pub(super) fn set_open(&mut self, cluster: &str, open: bool) {
        let labels = &mut traits(Arc::make_mut(&mut self.stored.fleet), cluster).labels;
        labels.insert("open".into(), open.to_string());
    }

    pub(super) fn member(&mut self, cluster: &str) -> &mut Member {
        self.members.get_mut(cluster).unwrap()
    }

    pub(super) fn situation(&self, key: &ObjectKey) -> Situation {
        let versions = json!([{"name": "v1", "subresources": {"status": {}}}]);
        let spec = json!({"group": key.group, "names": {"kind": key.kind}, "versions": versions});
        let definition = match key.kind.as_str() {
            "Database" => {
                Definition { spec: serde_json::from_value(spec).unwrap(), ..Definition::default() }
            }
            _ => Definition::default(),
        };
        Situation {
            clock: self.clock.clone(),
            may_move: true,
            stale: self.is_stale.then(|| "a watch fails".into()),
            definition: Some(Arc::new(definition)),
            ..self.stored.situation(key)
        }
    }

    /// Workloads first, as the hub takes them when they are new.
    pub(super) fn keys(&self) -> Vec<ObjectKey> {
        let placed = self.stored.bindings.keys().chain(self.stored.works.keys());
        let mut keys: Vec<_> = self.stored.templates.keys().chain(placed).cloned().collect();
        keys.sort_by(|a, b| b.cmp(a));
        keys.dedup();
        keys.retain(|key| !key.is_namespace());
        keys
    }

    pub(super) fn works_on(&self, cluster: &str) -> Vec<Arc<Work>> {
        self.stored.works.values().filter_map(|works| works.get(cluster)).cloned().collect()
    }

    /// Stores one plan. Says whether it wrote anything.
    pub(super) fn store(&mut self, situation: &Situation, plan: Plan) -> bool {
        let (key, wrote) = (&situation.key, !plan.is_settled(situation));
        if plan.changes_binding(situation) {
            self.stored.remove_binding(key);
            if let Some(spec) = plan.binding {
                let binding: Arc<Binding> = store(situation.binding.as_ref(), &key.namespace, spec);
                self.stored.add_binding((*binding).clone());
            }
        }
        for (cluster, change) in plan.works {
            self.stored.remove_work(key, &cluster);
            if let WorkChange::Write(spec) = change {
                let work: Arc<Work> =
                    store(situation.works.get(&cluster), &execution_namespace(&cluster), *spec);
                self.judge(&work, None);
            }
        }
        if let Some(marks) = plan.marks {
            let template = self.template(key);
            template.claim = marks.claim;
            template.finalizers = Vec::from_iter(marks.finalizer.then(|| FINALIZER.into()));
            if template.deleting {
                self.stored.templates.remove(key);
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
        for _ in 0..12 {
            let mut wrote = false;
            for key in keys {
                let situation = self.situation(key);
                let plan = (self.planner)(&situation);
                check(self, &situation, &plan)?;
                wrote |= self.store(&situation, plan);
            }
            // Only now has everything that they needed taken note of their end.
            if !wrote && !self.drop_removed_works() {
                return Ok(());
            }
        }
        Err("planning does not settle".into())
    }

    fn drop_removed_works(&mut self) -> bool {
        let works = FLEET.iter().flat_map(|cluster| self.works_on(cluster));
        let removed: Vec<_> = works.filter(|work| work.is_removed() && !self.is_stale).collect();
        removed.iter().for_each(|work| self.stored.remove_work(work.key(), work.cluster()));
        !removed.is_empty()
    }

    pub(super) fn settle(&mut self) {
        self.settle_checking(&self.keys(), |_, _, _| Ok(())).unwrap();
    }

    fn judge(&mut self, work: &Work, news: Option<&News>) {
        let trouble = trouble(&self.stored.fleet, work.cluster());
        let status =
            work_status(work, Context { news, trouble, ..Context::default() }, self.clock.now);
        self.stored.add_work(Work { status, ..work.clone() });
    }

    /// The cluster's agent carries out its Works and reports. Says whether it had news.
    pub(super) fn act(&mut self, cluster: &str) -> bool {
        let before = self.works_on(cluster);
        for work in before.iter().filter(|_| !self.is_silent(cluster)).collect::<Vec<_>>() {
            let (state, seen) = self.member(cluster).act(work);
            let (work_uid, generation) = (work.uid().into(), work.generation());
            let (digest, message) = Default::default();
            let report = Report { work_uid, generation, digest, state, message };
            self.judge(work, Some(&News::Told(Box::new(Told { report, seen, repair: None }))));
        }
        self.works_on(cluster) != before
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
