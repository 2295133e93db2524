//! Fixtures, and a small world that stores plans as an API server would.
#![allow(clippy::unwrap_used, reason = "only tests use this")]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::model::{
    Clock, ClusterCopy, CopySpec, Fleet, Member, Plan, Situation, Template, Traits, WorkChange,
    execution_namespace, why_not_ready,
};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use towline_api::binding::{BindingSpec, BindingStatus};
use towline_api::cluster::{Effect, Taint};
use towline_api::keys::{FINALIZER, UNREACHABLE};
use towline_api::object::Object;
use towline_api::policy::Policy;
use towline_api::status::Time;
use towline_api::work::{CopyState, ManifestStatus, Report, Work};
use towline_quantity::Resources;

use crate::placement::plan;
use crate::status::binding::{BindingStatusUpdate, binding_status};
use crate::status::policy::first_seen;
use crate::status::work::{AgentReport, ReportUpdate, WorkFacts, work_status};

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub fn new_seal_key() -> String {
    static MADE: AtomicU64 = AtomicU64::new(0);
    format!("{:064}", MADE.fetch_add(1, Ordering::Relaxed))
}

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn object<T: DeserializeOwned>(namespace: &str, name: &str, spec: Value) -> T {
    let metadata = json!({"namespace": namespace, "name": name, "uid": name, "generation": 1});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

pub fn deployment(replicas: i32) -> Value {
    let metadata = json!({"namespace": "shop", "name": "cart", "labels": {"app": "cart"}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"replicas": replicas}})
}

pub fn fleet(names: &[&str]) -> Fleet {
    names.iter().map(|name| ((*name).into(), Member::default())).collect()
}

pub fn traits<'a>(fleet: &'a mut Fleet, cluster: &str) -> &'a mut Traits {
    Arc::make_mut(&mut fleet.get_mut(cluster).unwrap().traits)
}

pub fn room_for(pods: i64) -> Option<Arc<Resources>> {
    Some(Arc::new(Resources::parse(&[("pods".into(), pods.to_string())].into())))
}

/// A placement that duplicates onto these clusters.
pub fn on(clusters: &[&str]) -> Value {
    json!({"clusterAffinity": {"clusterNames": clusters}})
}

pub fn divided(weights: &[(&str, i64)]) -> Value {
    let list: Vec<_> = weights
        .iter()
        .map(|(name, weight)| json!({"targetCluster": {"clusterNames": [name]}, "weight": weight}))
        .collect();
    json!({"replicaScheduling": {"replicaSchedulingType": "Divided", "weightPreference": {"staticWeightList": list}}})
}

pub fn news(work: &ClusterCopy, state: CopyState) -> ReportUpdate {
    let (work_uid, message) = (work.uid().into(), format!("{state:?}"));
    let report =
        Report { work_uid, generation: work.generation(), digest: String::new(), state, message };
    let has_pod = work.key().is("batch", "Job") && state == CopyState::Healthy;
    let seen = ManifestStatus {
        status: has_pod.then(|| json!({"active": 1}).into()),
        ..Default::default()
    };
    ReportUpdate::Reported(Box::new(AgentReport { report, observed: seen, repair: None }))
}

pub fn store<Spec: serde::Serialize, Status: Default>(
    stored: Option<&Arc<Object<Spec, Status>>>,
    namespace: &str,
    spec: Spec,
) -> Arc<Object<Spec, Status>>
where
    Object<Spec, Status>: Clone + DeserializeOwned,
{
    let Some(stored) = stored else {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let mut new: Object<Spec, Status> =
            object(namespace, "cart", serde_json::to_value(spec).unwrap());
        new.metadata.uid = Some(MADE.fetch_add(1, Ordering::Relaxed).to_string());
        return Arc::new(new);
    };
    let mut next = Object { spec, ..(**stored).clone() };
    next.metadata.generation = Some(stored.generation() + 1);
    Arc::new(next)
}

/// It passes through the stored form, as it would in the hub.
pub fn store_copy(stored: Option<&ClusterCopy>, cluster: &str, spec: CopySpec) -> ClusterCopy {
    let stored = stored.cloned().map(|copy| Arc::new(Work::from(copy)));
    let work: Arc<Work> = store(stored.as_ref(), &execution_namespace(cluster), spec.into());
    Arc::unwrap_or_clone(work).into()
}

impl ClusterCopy {
    pub fn observed_mut(&mut self) -> &mut ManifestStatus {
        Arc::make_mut(&mut self.status.manifest_statuses[0])
    }
}

#[derive(Debug, Clone)]
pub struct World {
    pub situation: Situation,
}

impl World {
    /// A Deployment of four replicas, and no policy.
    pub fn new(clusters: &[&str]) -> Self {
        Self::of(deployment(4), clusters)
    }

    pub fn of(template: Value, clusters: &[&str]) -> Self {
        let template = Template::new(template);
        let (key, fleet) = (template.key().clone(), Arc::new(fleet(clusters)));
        Self {
            situation: Situation {
                key,
                versions: vec![Arc::new(template)],
                fleet,
                clock: Clock { toleration: Duration::from_secs(300), ..Clock::default() },
                may_move: true,
                ..Situation::default()
            },
        }
    }

    /// That Deployment, Ready on every cluster.
    pub fn placed_on(clusters: &[&str]) -> Self {
        let mut world = Self::new(clusters);
        world.place(on(clusters));
        world.answer_all();
        world
    }

    pub fn place(&mut self, placement: Value) {
        self.govern(json!({"placement": placement}));
    }

    pub fn govern(&mut self, mut spec: Value) {
        let template = &self.situation.versions[0];
        spec["resourceSelectors"] =
            json!([{"apiVersion": template.manifest.api_version(), "kind": template.key().kind}]);
        let mut policy: Policy = object(&template.key().namespace, "policy", spec);
        policy.metadata.creation_timestamp = Some(Time(self.situation.clock.now));
        policy.status.first_seen = first_seen(&policy, self.situation.clock.now);
        self.situation.policies = vec![Arc::new(policy)];
        self.settle();
    }

    pub fn template(&mut self) -> &mut Template {
        Arc::make_mut(&mut self.situation.versions[0])
    }

    /// Changes the user's content, and stores nothing else.
    pub fn edit(&mut self, content: Value) {
        let old = self.template().clone();
        *self.template() =
            Template { finalizers: old.finalizers, claim: old.claim, ..Template::new(content) };
    }

    pub fn wait(&mut self, seconds: u64) {
        self.pass(seconds);
        self.settle();
    }

    pub fn pass(&mut self, seconds: u64) {
        let (clock, time) = (&mut self.situation.clock, Duration::from_secs(seconds));
        (clock.now, clock.uptime, clock.awake_for) =
            (clock.now + time, clock.uptime + time, clock.awake_for + time);
    }

    /// Makes a cluster silent, with its taint, or brings it back.
    pub fn set_silent(&mut self, cluster: &str, silent: bool) {
        let (fleet, uptime) =
            (Arc::make_mut(&mut self.situation.fleet), self.situation.clock.uptime);
        let taints = &mut traits(fleet, cluster).taints;
        taints.retain(|taint| taint.key != UNREACHABLE);
        taints.extend(silent.then(|| Taint::new(UNREACHABLE, Effect::NoSchedule)));
        let member = fleet.get_mut(cluster).unwrap();
        if member.not_ready.is_some() != silent {
            (member.not_ready, member.since) = (silent.then(|| "silent".into()), uptime);
        }
        self.judge(cluster, None);
    }

    pub fn set_drained(&mut self, cluster: &str, drained: bool) {
        let time_added = Some(Time(self.situation.clock.now));
        let taints = &mut traits(Arc::make_mut(&mut self.situation.fleet), cluster).taints;
        taints.retain(|taint| taint.key != "drain");
        taints.extend(
            drained.then(|| Taint { time_added, ..Taint::new("drain", Effect::NoExecute) }),
        );
    }

    pub fn judge(&mut self, cluster: &str, news: Option<&ReportUpdate>) {
        if let Some(work) = self.situation.copies.get_mut(cluster).map(Arc::make_mut) {
            let context = WorkFacts {
                update: news,
                cluster_not_ready: why_not_ready(&self.situation.fleet, cluster),
                ..WorkFacts::default()
            };
            work.status = work_status(work, context, self.situation.clock.now);
        }
    }

    pub fn binding(&mut self) -> &mut BindingSpec {
        &mut Arc::make_mut(self.situation.binding.as_mut().unwrap()).spec
    }

    pub fn set_trouble(&mut self, cluster: &str, trouble: Option<&str>) {
        Arc::make_mut(&mut self.situation.fleet).get_mut(cluster).unwrap().not_ready =
            trouble.map(Into::into);
    }

    /// Stores one plan. Says whether it wrote anything.
    pub fn step(&mut self) -> bool {
        self.store(plan(&self.situation))
    }

    pub fn store(&mut self, plan: Plan) -> bool {
        let wrote = !plan.is_settled(&self.situation);
        for manifest in &plan.manifests {
            if self.situation.manifests.iter().all(|stored| stored.id != manifest.id) {
                self.situation.manifests.push(manifest.clone());
            }
        }
        if plan.changes_binding(&self.situation) {
            let Situation { binding, key, .. } = &mut self.situation;
            *binding = plan.binding.map(|spec| store(binding.as_ref(), &key.namespace, spec));
        }
        for (cluster, change) in plan.works {
            let stored = self.situation.copies.remove(&cluster);
            if let WorkChange::Write(spec) = change {
                let work = store_copy(stored.as_deref(), &cluster, *spec);
                self.situation.copies.insert(cluster, work.into());
            }
        }
        if let Some(marks) = plan.metadata {
            let template = self.template();
            if marks.adds_seal_key() {
                template.seal_key = Some(new_seal_key());
            }
            template.claim = marks.claim;
            template.finalizers = Vec::from_iter(marks.finalizer.then(|| FINALIZER.into()));
            if template.deleting && !marks.finalizer {
                self.situation.versions.clear();
            }
        }
        wrote
    }

    pub fn settle(&mut self) {
        assert!((0..4).any(|_| !self.step()), "planning does not settle");
    }

    pub fn report(&mut self, cluster: &str, state: CopyState) {
        if state == CopyState::Removed {
            self.situation.copies.remove(cluster);
            return;
        }
        self.tell(cluster, state);
    }

    /// Stores a report, even one that says the object is removed.
    pub fn tell(&mut self, cluster: &str, state: CopyState) {
        self.judge(cluster, Some(&news(&self.situation.copies[cluster], state)));
    }

    /// Every agent does as it is told, until there is nothing left to tell.
    pub fn answer_all(&mut self) {
        for _ in 0..3 {
            let in_touch = |(cluster, _): &(String, _)| {
                why_not_ready(&self.situation.fleet, cluster).is_none()
            };
            for (cluster, work) in
                self.situation.copies.clone().into_iter().filter(in_touch).collect::<Vec<_>>()
            {
                self.report(
                    &cluster,
                    if work.spec.is_removal() { CopyState::Removed } else { CopyState::Healthy },
                );
            }
            self.settle();
        }
    }

    pub fn status(&self) -> BindingStatus {
        self.sum_up().status
    }

    pub fn sum_up(&self) -> BindingStatusUpdate {
        let binding = self.situation.binding.as_ref().unwrap();
        binding_status(binding, &self.situation, &plan(&self.situation), None, at(0))
    }

    /// Each Work, such as `a:2 b:delete c:release`.
    pub fn works(&self) -> String {
        let describe = |(cluster, work): (&String, &Arc<ClusterCopy>)| match (
            work.spec.is_removal(),
            work.spec.preserve,
        ) {
            (true, true) => format!("{cluster}:release"),
            (true, false) => format!("{cluster}:delete"),
            (false, _) => match work.spec.manifest.to_value()["spec"]["replicas"].as_i64() {
                Some(replicas) => format!("{cluster}:{replicas}"),
                None => cluster.clone(),
            },
        };
        self.situation.copies.iter().map(describe).collect::<Vec<_>>().join(" ")
    }
}
