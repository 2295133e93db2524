//! Random histories of faults and operations. P1, P2, P3 and P9 are checked after every step.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use towline_api::binding::BindingSpec;
use towline_api::object::ObjectKey;
use towline_api::status::Phase;

use super::hub::*;
use super::members::has_claims;
use crate::index::Index;
use crate::model::{ClusterCopy, Plan, Situation, WorkChange};
use crate::placement::plan;
use crate::testing::{divided, on, seeded};

#[derive(Debug, Clone)]
enum Happening {
    Silence(&'static str, bool),
    Drain(&'static str, bool),
    Relabel(&'static str, bool),
    Break(&'static str, bool),
    RefuseService(&'static str, bool),
    Wait,
    Act(&'static str),
    Edit(usize),
    Scale(usize, i32),
    EditPlacement(usize),
    /// A catch-all policy takes over, until the next edit of the placement brings the policy back.
    DeletePolicy,
    Stale(bool),
    LoseBinding(usize),
    LoseWork(usize, &'static str),
    BackUp,
    Restore,
}

/// Three workloads, and then what supports them. The ConfigMap is a dependency, and has no policy.
fn application() -> [Value; 5] {
    [web(), store_with_claims(), database(), service(), config("conf")]
}

fn placements() -> [Value; 5] {
    let mut shared = divided(&[("a", 1), ("b", 1), ("c", 1)]);
    shared["clusterAffinity"] = any_open()["clusterAffinity"].clone();
    [in_order(&["a", "b"]), any_open(), on(&["b"]), on(&["a", "c"]), shared]
}

fn history() -> impl Strategy<Value = (usize, Vec<Happening>)> {
    use Happening::*;
    let (cluster, flag) = (|| prop::sample::select(&FLEET[..]), any::<bool>);
    let switch = |happening: fn(&'static str, bool) -> Happening| {
        (cluster(), flag()).prop_map(move |(cluster, flag)| happening(cluster, flag))
    };
    let happening = prop_oneof![
        4 => switch(Silence),
        5 => prop_oneof![switch(Drain), switch(Relabel), switch(Break), switch(RefuseService)],
        3 => Just(Wait),
        12 => cluster().prop_map(Act),
        2 => prop_oneof![(0..5usize).prop_map(Edit), (0..2usize, 1..7).prop_map(|(which, to)| Scale(which, to))],
        2 => (0..placements().len()).prop_map(EditPlacement),
        1 => Just(DeletePolicy),
        1 => prop::bool::weighted(0.4).prop_map(Stale),
        1 => prop_oneof![(0..5usize).prop_map(LoseBinding), (0..5usize, cluster()).prop_map(|(which, cluster)| LoseWork(which, cluster))],
        1 => prop_oneof![Just(BackUp), Just(Restore)],
    ];
    (0..placements().len(), prop::collection::vec(happening, 1..40))
}

/// What a backup holds, and what the users had asked for by then.
#[derive(Clone)]
struct Backup {
    stored: Index,
    objects: [Value; 5],
    may_move: BTreeSet<ObjectKey>,
}

struct Simulation {
    hub: Hub,
    objects: [Value; 5],
    /// The workloads whose placement a user has edited, and that have not been scheduled since.
    may_move: BTreeSet<ObjectKey>,
    backup: Option<Backup>,
    /// Workloads are planned before their supporting objects, or after.
    is_reversed: bool,
}

fn ensure(holds: bool, broken: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(broken()) }
}

impl Simulation {
    fn new(planner: fn(&Situation) -> Plan, placement: usize) -> Self {
        let objects = application();
        let hub = Hub { planner, ..Hub::new(&objects) };
        let mut simulation =
            Self { hub, objects, may_move: BTreeSet::new(), backup: None, is_reversed: false };
        simulation.edit_placement(placement);
        simulation.hub.run();
        simulation.may_move.clear();
        let fallback = json!({"placement": on(&["c"]), "priority": -1, "propagateDeps": true});
        simulation.hub.govern("fallback", &simulation.objects[..4], fallback);
        simulation
    }

    fn edit_placement(&mut self, placement: usize) {
        let policy = json!({"placement": placements()[placement], "propagateDeps": true});
        self.hub.govern("own", &self.objects[..4], policy);
        self.may_move.extend(self.objects[..3].iter().map(key));
    }

    /// By the model alone: the member is in touch, and has the workload and what that needs.
    fn runs(hub: &Hub, cluster: &str, workload: &ObjectKey) -> bool {
        let member = &hub.members[cluster];
        let needs = [Some(service()), (workload.kind != "Database").then(|| config("conf"))];
        let has_started = !has_claims(workload) || member.claims.contains(workload);
        !hub.is_silent(cluster)
            && has_started
            && member.objects.contains_key(workload)
            && needs.iter().flatten().all(|object| member.objects.contains_key(&key(object)))
    }

    fn check_plan(
        may_move: &mut BTreeSet<ObjectKey>,
        hub: &Hub,
        situation: &Situation,
        plan: &Plan,
    ) -> Result<(), String> {
        let object = &situation.key;
        ensure(!hub.is_stale || plan.is_settled(situation), || {
            "P1: a write on a stale view".into()
        })?;
        let targets = |spec: Option<&BindingSpec>| -> BTreeSet<String> {
            spec.iter().flat_map(|spec| &spec.clusters).map(|target| target.name.clone()).collect()
        };
        let (before, after) = (targets(situation.stored_spec()), targets(plan.binding.as_ref()));
        let is_asked_for = may_move.contains(object);
        ensure(!has_claims(object) || before.is_subset(&after) || is_asked_for, || {
            format!("P9: {object} is moved from {before:?} to {after:?}, and nobody asked")
        })?;
        let is_held_back = plan.pending_change.is_some();
        ensure(!is_held_back || !has_claims(object) || before.is_subset(&after), || {
            format!("P1: {object} loses a cluster to a policy that is not activated")
        })?;
        if situation.binding.is_none() {
            // A move that was under way has left one copy more than the policy asks for.
            may_move.insert(object.clone());
        } else if plan.scheduled.holds() && !is_held_back {
            may_move.remove(object);
        }

        for (cluster, change) in &plan.works {
            let (WorkChange::Write(spec), Some(stored)) = (change, situation.copies.get(cluster))
            else {
                continue;
            };
            if !spec.deletes() || stored.spec.deletes() || !situation.is_workload() {
                continue;
            }
            let reason = spec.remove_reason().unwrap();
            ensure(!reason.is_users_order(), || format!("P1: nobody ordered {reason:?}"))?;
            let has_run = stored.status.last_healthy.is_some();
            ensure(!has_run || after.iter().any(|other| Self::runs(hub, other, object)), || {
                format!("P2: {object} is ordered off {cluster}, and runs whole nowhere else")
            })?;
        }
        Ok(())
    }

    fn check_ready(&self) -> Result<(), String> {
        for object in &self.objects[..3] {
            let (key, hub) = (key(object), &self.hub);
            if hub.stored.bindings().of(&key).is_none() {
                continue;
            }
            let status = hub.status(&key);
            let is_true = |cluster: &str| {
                Self::runs(hub, cluster, &key)
                    && hub.members[cluster].objects[&key]["spec"]["edit"] == object["spec"]["edit"]
            };
            // The status speaks of the planned spec, and may not be Ready by leaving a cluster out.
            let plan = (hub.planner)(&hub.situation(&key));
            let planned = plan.binding.iter().flat_map(|spec| &spec.clusters);
            let listed = status.aggregated_status.iter().filter(|copy| copy.reason != "Removing");
            let mut targets = (planned.map(|target| target.name.as_str()))
                .chain(listed.map(|copy| copy.cluster_name.as_str()));
            ensure(status.common.phase != Phase::Ready || targets.all(is_true), || {
                format!("P3: {key} is falsely Ready")
            })?;
        }
        Ok(())
    }

    /// The agent acts, and must leave no workload of Towline's without what it had and needs.
    fn act(&mut self, cluster: &'static str) -> Result<(), String> {
        let before = self.hub.members[cluster].clone();
        self.hub.act(cluster);
        let after = &self.hub.members[cluster];
        ensure(before.claims.is_subset(&after.claims), || format!("P9: {cluster} lost a claim"))?;
        let managed: BTreeSet<_> =
            self.hub.works_on(cluster).iter().map(|work| work.key().clone()).collect();
        for workload in self.objects[..3].iter().map(key) {
            let stays =
                before.objects.contains_key(&workload) && after.objects.contains_key(&workload);
            let keeps = |object: &Value| {
                !before.objects.contains_key(&key(object))
                    || after.objects.contains_key(&key(object))
            };
            let is_whole =
                keeps(&service()) && (workload.kind == "Database" || keeps(&config("conf")));
            ensure(!stays || !managed.contains(&workload) || is_whole, || {
                format!("P2: {workload} on {cluster} lost what supports it")
            })?;
        }
        Ok(())
    }

    fn restore(&mut self, backup: Backup) {
        let fleet = self.hub.stored.fleet().clone();
        (self.hub.stored, self.objects, self.may_move) =
            (backup.stored, backup.objects, backup.may_move);
        self.hub.stored.set_fleet(fleet);
        self.hub.clock.awake_for = std::time::Duration::ZERO;
        // Agents that reconnect stand by no stored report.
        for work in FLEET.iter().flat_map(|cluster| self.hub.works_on(cluster)).collect::<Vec<_>>()
        {
            let status = Default::default();
            self.hub.stored.set_work(ClusterCopy { status, ..(*work).clone() }.into());
        }
    }

    fn undergo(&mut self, happening: Happening) -> Result<(), String> {
        let hub = &mut self.hub;
        match happening {
            Happening::Silence(cluster, silent) => hub.set_silent(cluster, silent),
            Happening::Drain(cluster, drained) => hub.set_drained(cluster, drained),
            Happening::Relabel(cluster, open) => hub.set_open(cluster, open),
            Happening::Break(cluster, broken) => hub.member(cluster).is_broken = broken,
            Happening::RefuseService(cluster, refuses) => {
                hub.member(cluster).refuses = refuses.then_some("Service").into_iter().collect();
            }
            Happening::Wait => hub.pass(700),
            Happening::Act(cluster) => self.act(cluster)?,
            Happening::Edit(which) => {
                let edit = &mut self.objects[which]["spec"]["edit"];
                *edit = (edit.as_i64().unwrap_or(0) + 1).into();
                hub.apply(&self.objects[which]);
            }
            Happening::Scale(which, replicas) => {
                self.objects[which]["spec"]["replicas"] = replicas.into();
                hub.apply(&self.objects[which]);
            }
            Happening::EditPlacement(placement) => self.edit_placement(placement),
            Happening::DeletePolicy => hub.delete_policy("own"),
            Happening::Stale(is_stale) => hub.is_stale = is_stale,
            Happening::LoseBinding(which) => hub.lose_binding(&key(&self.objects[which])),
            Happening::LoseWork(which, cluster) => {
                hub.lose_work(&key(&self.objects[which]), cluster);
            }
            Happening::BackUp => {
                let (objects, may_move) = (self.objects.clone(), self.may_move.clone());
                self.backup = Some(Backup { stored: hub.stored.clone(), objects, may_move });
            }
            Happening::Restore => {
                self.backup.clone().into_iter().for_each(|backup| self.restore(backup))
            }
        }
        self.check_ready()?;
        let mut keys = self.hub.keys();
        self.is_reversed ^= true;
        if self.is_reversed {
            keys.reverse();
        }
        let may_move = &mut self.may_move;
        self.hub.settle_checking(&keys, |hub, situation, plan| {
            Self::check_plan(may_move, hub, situation, plan)
        })?;
        self.check_ready()
    }

    /// Ends every fault, and checks that everything then comes right.
    fn recover(&mut self) -> Result<(), String> {
        self.hub.is_stale = false;
        for cluster in FLEET {
            self.hub.set_silent(cluster, false);
            self.hub.set_drained(cluster, false);
            self.hub.set_open(cluster, true);
            (self.hub.member(cluster).is_broken, self.hub.member(cluster).refuses) =
                Default::default();
        }
        for object in &self.objects {
            self.hub.settle();
            self.hub.activate(&key(object));
        }
        self.hub.wait();
        let statuses: BTreeMap<_, _> = self
            .objects
            .iter()
            .map(|object| (key(object), self.hub.status(&key(object))))
            .collect();
        // A dependency stays with a workload even where that has lost its Work, and is an orphan.
        let has_orphan = |cluster: &str| {
            let works = self.hub.works_on(cluster);
            let is_orphan = |key: &ObjectKey| works.iter().all(|work| work.key() != key);
            self.hub.members[cluster].objects.keys().any(is_orphan)
        };
        statuses.iter().try_for_each(|(key, status)| {
            let mut copies = status.aggregated_status.iter();
            let is_settled = copies.all(|copy| {
                copy.phase == Phase::Ready
                    || key.kind == "ConfigMap" && has_orphan(&copy.cluster_name)
            });
            ensure(status.common.phase == Phase::Ready && is_settled, || {
                format!("{key} does not settle: {:?}", status.aggregated_status)
            })
        })
    }
}

fn run(planner: fn(&Situation) -> Plan, config: ProptestConfig) -> Result<(), String> {
    let outcome = TestRunner::new(config).run(&history(), |(placement, happenings)| {
        let mut simulation = Simulation::new(planner, placement);
        let outcome =
            happenings.into_iter().try_for_each(|happening| simulation.undergo(happening));
        outcome.and_then(|()| simulation.recover()).map_err(TestCaseError::fail)
    });
    outcome.map_err(|failure| format!("{failure:?}"))
}

#[test]
fn no_history_of_an_application_breaks_a_promise() {
    run(plan, seeded()).unwrap();
}

#[test]
fn the_simulation_catches_a_planner_that_is_blind_to_applications_or_to_data() {
    fn without_application(situation: &Situation) -> Plan {
        plan(&Situation { application: BTreeMap::new(), ..situation.clone() })
    }
    fn moving_anything(situation: &Situation) -> Plan {
        let mut situation = situation.clone();
        for policy in situation.policies.iter_mut().map(std::sync::Arc::make_mut) {
            policy.spec.towline.rules.failover.mode = towline_api::failover::FailoverMode::Always;
        }
        plan(&situation)
    }
    let quick = || ProptestConfig { max_shrink_iters: 0, ..seeded() };
    let failure = run(without_application, quick()).unwrap_err();
    assert!(failure.contains("P2") || failure.contains("P3"), "{failure}");
    let failure = run(moving_anything, quick()).unwrap_err();
    assert!(failure.contains("P9"), "{failure}");
}
