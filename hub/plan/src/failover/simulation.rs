//! Random histories of faults, run through the real planning code and checked against a model of
//! what each member really has. `PROPTEST_CASES=10000` runs more of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crate::model::{ClusterCopy, Plan, Situation, WorkChange, why_not_ready};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use towline_api::binding::Binding;
use towline_api::status::Phase;
use towline_api::work::CopyState;

use crate::placement::plan;
use crate::removal::order::Removal;
use crate::status::work::ReportUpdate;
use crate::testing::{World, deployment, divided, news, on, room_for, seeded};

const FLEET: [&str; 4] = ["a", "b", "c", "d"];

type Planner = fn(&Situation) -> Plan;
type Shares = BTreeMap<String, Option<i32>>;

#[derive(Debug, Clone)]
enum Happening {
    Silence(&'static str, bool),
    Drain(&'static str, bool),
    Wait(u64),
    /// The agent carries out its order. Its report arrives now, or is only kept for later.
    Act {
        cluster: &'static str,
        healthy: bool,
        arrives: bool,
    },
    /// A report that is late, or that has arrived before.
    Redeliver(&'static str),
    Edit,
    Scale(i32),
    Replace(usize),
    /// The hub dies after storing its next binding, and before any Work.
    Crash,
    LoseBinding,
    LoseWork(&'static str),
    LosePolicy,
}

fn placements() -> Vec<Value> {
    let term =
        |name: &str, clusters: &[&str]| json!({"affinityName": name, "clusterNames": clusters});
    let dynamic = json!({"weightPreference": {"dynamicWeight": "AvailableReplicas"}});
    vec![
        on(&["a"]),
        on(&["a", "b"]),
        on(&["a", "c"]),
        divided(&[("a", 2), ("b", 1), ("c", 1)]),
        json!({"spreadConstraints": [{"maxGroups": 2}]}),
        json!({"clusterAffinities": [term("first", &["a"]), term("second", &["b", "c"])]}),
        json!({"replicaScheduling": dynamic, "spreadConstraints": [{"maxGroups": 2}]}),
        json!({"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}),
    ]
}

fn history() -> impl Strategy<Value = (usize, u8, Vec<Happening>)> {
    let (cluster, placement) = (|| prop::sample::select(&FLEET[..]), || 0..placements().len());
    let happening = prop_oneof![
        6 => (cluster(), any::<bool>()).prop_map(|(cluster, silent)| Happening::Silence(cluster, silent)),
        2 => (cluster(), any::<bool>()).prop_map(|(cluster, drained)| Happening::Drain(cluster, drained)),
        6 => prop::sample::select(&[10, 200, 700][..]).prop_map(Happening::Wait),
        12 => (cluster(), prop::bool::weighted(0.8), prop::bool::weighted(0.8)).prop_map(|(cluster, healthy, arrives)| Happening::Act { cluster, healthy, arrives }),
        3 => cluster().prop_map(Happening::Redeliver),
        2 => Just(Happening::Edit),
        1 => (1..9).prop_map(Happening::Scale),
        2 => placement().prop_map(Happening::Replace),
        2 => Just(Happening::Crash),
        1 => prop_oneof![Just(Happening::LoseBinding), Just(Happening::LosePolicy), cluster().prop_map(Happening::LoseWork)],
    ];
    (placement(), 0..8u8, prop::collection::vec(happening, 1..60))
}

struct Simulation {
    world: World,
    planner: Planner,
    /// Bits for a failback, application failover and a rollout.
    features: u8,
    template: Value,
    /// The manifest that each member runs.
    members: BTreeMap<&'static str, String>,
    /// Each agent's latest report, and the Work that it answers.
    reports: BTreeMap<&'static str, (ClusterCopy, CopyState)>,
    /// The latest that has reached the hub.
    heard: BTreeMap<&'static str, (ClusterCopy, CopyState)>,
    /// For each cluster, the shares from when it was last a target, of those that have been ever since.
    last_as_target: BTreeMap<String, Shares>,
    /// Clusters that a user's own change has taken from the targets.
    given_up: BTreeSet<String>,
    crashing: bool,
}

impl Simulation {
    fn new(planner: Planner, placement: usize, features: u8) -> Self {
        let mut world = World::of(deployment(6), &FLEET);
        Arc::make_mut(&mut world.situation.fleet)
            .values_mut()
            .for_each(|member| member.free = room_for(20));
        let (members, reports, heard, last_as_target, given_up) = Default::default();
        let mut simulation = Self {
            world,
            planner,
            features,
            template: deployment(6),
            members,
            reports,
            heard,
            last_as_target,
            given_up,
            crashing: false,
        };
        simulation.govern(placement);
        simulation
    }

    fn govern(&mut self, placement: usize) {
        let on = |bit: u8, value: Value| if self.features & bit == 0 { json!({}) } else { value };
        let mut towline = on(4, json!({"rollout": {"maxUnavailable": 1}}));
        towline["failover"] = on(1, json!({"failbackAfterSeconds": 100}));
        let failover =
            on(2, json!({"application": {"decisionConditions": {"tolerationSeconds": 100}}}));
        let mut scratch = World::of(deployment(6), &[]);
        scratch.govern(
            json!({"placement": placements()[placement], "failover": failover, "towline": towline}),
        );
        self.world.situation.policies = scratch.situation.policies;
    }

    fn shares(&self) -> Shares {
        let targets =
            self.world.situation.binding.iter().flat_map(|binding| &binding.spec.clusters);
        targets.map(|target| (target.name.clone(), target.replicas)).collect()
    }

    fn is_silent(&self, cluster: &str) -> bool {
        why_not_ready(&self.world.situation.fleet, cluster).is_some()
    }

    /// By the model alone: it is in touch, and said that it is healthy with the template as it is now.
    fn is_ready(&self, cluster: &str, replicas: Option<i32>) -> bool {
        let mut wanted = self.template.clone();
        wanted["spec"]["replicas"] = replicas.into();
        let said = self.heard.get(cluster).is_some_and(|(work, state)| {
            *state == CopyState::Healthy && work.spec.manifest.to_value() == wanted
        });
        said && !self.is_silent(cluster) && self.members.contains_key(cluster)
    }

    /// Plans until nothing is due, and checks each order to remove as it is given.
    fn plan(&mut self, by_user: bool) -> Result<(), TestCaseError> {
        for _ in 0..8 {
            let (before, mut plan) = (self.shares(), (self.planner)(&self.world.situation));
            let is_new_order = |(cluster, change): (&String, &WorkChange)| {
                let ordered = matches!(change, WorkChange::Write(spec) if spec.is_removal());
                (ordered && !self.world.situation.copies[cluster].spec.is_removal())
                    .then(|| cluster.clone())
            };
            let mut orders: Vec<_> = plan.works.iter().filter_map(is_new_order).collect();
            if plan.changes_binding(&self.world.situation) && std::mem::take(&mut self.crashing) {
                (plan.works, orders) = Default::default();
                self.world.situation.clock.awake_for = Duration::ZERO;
            }
            if !self.world.store(plan) {
                return Ok(());
            }
            let shares = self.shares();
            let dropped = self
                .world
                .situation
                .copies
                .keys()
                .chain(before.keys())
                .filter(|name| !shares.contains_key(*name));
            self.given_up.extend(dropped.filter(|_| by_user).cloned());
            for cluster in orders {
                let named = &self.world.binding().rules.placement.cluster_affinity;
                prop_assert!(
                    !named.iter().any(|named| named.cluster_names.contains(&cluster)),
                    "P2: {cluster} is ordered removed, but the policy names it"
                );
                let earlier = self.last_as_target.get(&cluster).cloned().unwrap_or_default();
                let takers: Vec<_> = shares
                    .iter()
                    .filter(|(name, share)| {
                        earlier.get(*name).is_none_or(|before| {
                            *share > before && self.world.binding().towline.basis.divided
                        })
                    })
                    .collect();
                prop_assert!(
                    !takers.is_empty() || self.given_up.contains(&cluster),
                    "P1, P2: {cluster} is ordered removed with no alternative"
                );
                prop_assert!(
                    takers.iter().all(|(name, share)| self.is_ready(name, **share)),
                    "P2: {cluster} is ordered removed before {takers:?} are Ready"
                );
            }
            for earlier in self.last_as_target.values_mut() {
                earlier.retain(|name, _| shares.contains_key(name));
                // A whole copy that is scaled takes over from nobody.
                if !self.world.binding().towline.basis.divided {
                    earlier.iter_mut().for_each(|(name, share)| *share = shares[name]);
                }
            }
            for cluster in shares.keys() {
                self.last_as_target.insert(cluster.clone(), shares.clone());
                self.given_up.remove(cluster);
            }
        }
        Err(TestCaseError::fail("planning does not settle"))
    }

    fn deliver(&mut self, cluster: &'static str) {
        let Some((answered, state)) =
            self.reports.get(cluster).filter(|_| !self.is_silent(cluster)).cloned()
        else {
            return;
        };
        let news: ReportUpdate = news(&answered, state);
        self.heard.insert(cluster, (answered, state));
        self.world.judge(cluster, Some(&news));
        self.world.situation.copies.retain(|_, work| !work.is_removed());
    }

    fn act(&mut self, cluster: &'static str, healthy: bool) {
        let Some(work) =
            self.world.situation.copies.get(cluster).filter(|_| !self.is_silent(cluster))
        else {
            return;
        };
        let state = match (work.spec.is_removal(), healthy) {
            (true, _) => CopyState::Removed,
            (false, true) => CopyState::Healthy,
            (false, false) => CopyState::RollingOut,
        };
        match state {
            CopyState::Removed => self.members.remove(cluster),
            _ => self.members.insert(cluster, work.spec.manifest.json().into()),
        };
        self.reports.insert(cluster, ((**work).clone(), state));
    }

    fn undergo(&mut self, happening: Happening) -> Result<(), TestCaseError> {
        let (mut by_user, is_moving) =
            (false, self.world.situation.copies.len() > self.shares().len());
        match happening {
            Happening::Silence(cluster, silent) => self.world.set_silent(cluster, silent),
            Happening::Drain(cluster, drained) => self.world.set_drained(cluster, drained),
            Happening::Wait(seconds) => self.world.pass(seconds),
            Happening::Act { cluster, healthy, arrives } => {
                self.act(cluster, healthy);
                arrives.then(|| self.deliver(cluster));
            }
            Happening::Redeliver(cluster) => self.deliver(cluster),
            Happening::Edit => {
                self.template["spec"]["edit"] =
                    (self.template["spec"]["edit"].as_i64().unwrap_or(0) + 1).into()
            }
            Happening::Scale(replicas) => {
                (self.template["spec"]["replicas"], by_user) = (replicas.into(), true)
            }
            Happening::Replace(placement) => ((), by_user) = (self.govern(placement), true),
            Happening::Crash => self.crashing = true,
            // A move that was under way has left one copy more than the policy asks for.
            Happening::LoseBinding => {
                (self.world.situation.binding, by_user) = (None::<Arc<Binding>>, is_moving)
            }
            Happening::LoseWork(cluster) => drop(self.world.situation.copies.remove(cluster)),
            Happening::LosePolicy => {
                let policies = std::mem::take(&mut self.world.situation.policies);
                self.plan(false)?;
                self.world.situation.policies = policies;
            }
        }
        self.world.edit(self.template.clone());
        self.plan(by_user)?;
        if self.world.status().common.phase == Phase::Ready {
            let shares = self.shares();
            prop_assert!(
                !shares.is_empty()
                    && shares.iter().all(|(name, share)| self.is_ready(name, *share)),
                "P3: a false Ready"
            );
        }
        Ok(())
    }

    /// Ends every fault, and checks that everything then comes right.
    fn recover(&mut self) -> Result<(), TestCaseError> {
        FLEET
            .into_iter()
            .flat_map(|cluster| {
                [Happening::Silence(cluster, false), Happening::Drain(cluster, false)]
            })
            .try_for_each(|happening| self.undergo(happening))?;
        for _ in 0..12 {
            FLEET.into_iter().try_for_each(|cluster| {
                self.undergo(Happening::Act { cluster, healthy: true, arrives: true })
            })?;
            self.undergo(Happening::Wait(700))?;
            let (status, works) = (self.world.status(), self.world.situation.copies.len());
            if status.common.phase == Phase::Ready
                && works == self.shares().len()
                && self.world.binding().graceful_eviction_tasks.is_empty()
            {
                return Ok(());
            }
        }
        Err(TestCaseError::fail(format!(
            "it does not settle: {}",
            self.world.status().common.message("Ready")
        )))
    }
}

fn run(planner: Planner, config: ProptestConfig) -> Result<(), String> {
    let outcome = TestRunner::new(config).run(&history(), |(placement, features, happenings)| {
        let mut simulation = Simulation::new(planner, placement, features);
        simulation.recover()?;
        for happening in happenings {
            simulation.undergo(happening)?;
            prop_assert!(!simulation.members.is_empty(), "P2: the last copy was deleted");
        }
        simulation.recover()
    });
    outcome.map_err(|failure| format!("{failure:?}"))
}

#[test]
fn no_history_breaks_a_promise() {
    run(plan, seeded()).unwrap();
}

#[test]
fn the_simulation_catches_an_eviction_on_timeout() {
    fn impatient(situation: &Situation) -> Plan {
        let mut plan = plan(situation);
        for task in plan.binding.iter().flat_map(|binding| &binding.graceful_eviction_tasks) {
            let is_late = situation.clock.elapsed(task.creation_timestamp.as_ref().unwrap().0)
                > Duration::from_secs(600);
            if let Some(work) = situation
                .copies
                .get(&task.from_cluster)
                .filter(|work| is_late && !work.spec.is_removal())
            {
                plan.works.insert(
                    task.from_cluster.clone(),
                    WorkChange::Write(Box::new(
                        Removal { preserve: false, ..Removal::RELEASE }.of(work),
                    )),
                );
            }
        }
        plan
    }
    let failure = run(impatient, ProptestConfig { max_shrink_iters: 0, ..seeded() }).unwrap_err();
    assert!(failure.contains("is ordered removed before"), "{failure}");
}
