//! Random orders of single steps. The hub plans each object by itself, and stores a plan only later, so
//! the rest of the application may have moved on. Nothing is lost here, so nothing may be left behind.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use towline_api::object::ObjectKey;
use towline_api::work::RemoveReason;

use super::hub::*;
use crate::model::{Plan, Situation, WorkChange};
use crate::placement::plan;
use crate::placement::work_deletion::{WorkDeletion, is_waiting_for_removal, work_deletion};
use crate::removal::confirmation::is_needed_after_all;
use crate::testing::seeded;

/// A number is a place in the application.
#[derive(Debug, Clone)]
enum Step {
    Silence(&'static str, bool),
    Drain(&'static str, bool),
    /// The watch on its kind fails, or works again.
    Unreadable(usize, bool),
    Wait,
    Edit(usize),
    DeleteWorkload,
    Plan(usize),
    Store(usize),
    PlanAndStore(usize),
    CarryOut(&'static str, usize),
    DropWorks(&'static str),
    /// Every object is planned, and this cluster's agent carries out all that it has.
    Round(&'static str),
}

fn application() -> [Value; 3] {
    [web(), service(), config("conf")]
}

/// Three moves between two clusters, with random steps all along. Random steps alone rarely finish a move.
fn steps() -> impl Strategy<Value = Vec<Step>> {
    let (cluster, object) = (|| prop::sample::select(&FLEET[..2]), || 0..3usize);
    let step = prop_oneof![
        1 => (cluster(), prop::bool::weighted(0.3)).prop_map(|(cluster, is_so)| Step::Silence(cluster, is_so)),
        8 => (object(), prop::bool::weighted(0.3)).prop_map(|(which, is_so)| Step::Unreadable(which, is_so)),
        1 => Just(Step::Wait),
        2 => object().prop_map(Step::Edit),
        1 => Just(Step::DeleteWorkload),
        4 => object().prop_map(Step::Plan),
        8 => object().prop_map(Step::Store),
        4 => object().prop_map(Step::PlanAndStore),
        4 => (cluster(), object()).prop_map(|(cluster, which)| Step::CarryOut(cluster, which)),
        4 => cluster().prop_map(Step::DropWorks),
    ];
    let one_move = |(from, to)| {
        let arriving = [Step::Round(to), Step::Round(to), Step::Round(to)];
        let leaving = [Step::Round(from), Step::DropWorks(from), Step::Round(from)];
        [Step::Drain(to, false), Step::Drain(from, true)].into_iter().chain(arriving).chain(leaving)
    };
    let moves = Vec::from_iter([("a", "b"), ("b", "a"), ("a", "b")].into_iter().flat_map(one_move));
    let others = prop::collection::vec(prop::collection::vec(step, 0..3), moves.len());
    others.prop_map(move |others| {
        let in_turn = others.into_iter().zip(moves.clone());
        in_turn.flat_map(|(others, step)| others.into_iter().chain([step])).collect()
    })
}

struct Simulation {
    hub: Hub,
    objects: [Value; 3],
    /// The pass that is under way for each object.
    passes: [Option<(Situation, Plan)>; 3],
    unreadable: BTreeSet<ObjectKey>,
}

impl Simulation {
    fn new() -> Self {
        let objects = application();
        let policy = json!({"placement": in_order(&FLEET[..2]), "propagateDeps": true});
        let hub = Hub::running(&objects, policy);
        Self { hub, objects, passes: Default::default(), unreadable: BTreeSet::new() }
    }

    fn with_replacement_on_b() -> Self {
        let mut simulation = Self::new();
        simulation.follow([
            Step::Drain("a", true),
            Step::Round("b"),
            Step::Round("b"),
            Step::Round("b"),
        ]);
        simulation
    }

    fn follow(&mut self, steps: impl IntoIterator<Item = Step>) {
        steps.into_iter().try_for_each(|step| self.take(step)).unwrap();
    }

    fn situation(&self, key: &ObjectKey) -> Situation {
        let unreadable = self.unreadable.contains(key).then(|| "its watch fails".into());
        Situation { unreadable, ..self.hub.situation(key) }
    }

    fn has_template(&self, which: usize) -> Option<bool> {
        let key = key(&self.objects[which]);
        self.hub.stored.templates().versions(&key).next().map(|template| !template.deleting)
    }

    fn plan(&mut self, which: usize) {
        let situation = self.situation(&key(&self.objects[which]));
        let planned = plan(&situation);
        self.passes[which] = Some((situation, planned));
    }

    fn store(&mut self, which: usize) -> Result<(), String> {
        let Some((situation, plan)) = self.passes[which].take() else { return Ok(()) };
        let now = self.hub.situation(&situation.key);
        let conflicts = (&now.copies, &now.binding) != (&situation.copies, &situation.binding)
            || plan.metadata.is_some() && now.versions != situation.versions;
        if conflicts || is_needed_after_all(&situation, &plan, &now) {
            return Ok(());
        }
        for (cluster, change) in plan.works.iter().filter(|_| !situation.is_workload()) {
            let WorkChange::Write(spec) = change else { continue };
            if spec.is_removal() && spec.preserve {
                return Err(format!("{} is left behind on {cluster}", situation.key));
            }
            let is_new = spec.deletes() && situation.kept_copy(cluster).is_some();
            if is_new && self.hub.members[cluster.as_str()].objects.contains_key(&key(&web())) {
                return Err(format!("{} is taken from its workload on {cluster}", situation.key));
            }
        }
        self.hub.store(&situation, plan);
        Ok(())
    }

    fn drop_works(&mut self, cluster: &str) {
        for work in self.hub.works_on(cluster) {
            let hub = &self.hub;
            let deletion =
                work_deletion(&work, &work.status, None, |work| hub.stored.needed_by(work));
            if let WorkDeletion::Once(needed) = deletion
                && !needed
                    .iter()
                    .any(|key| is_waiting_for_removal(Some(&self.situation(key)), cluster))
            {
                self.hub.stored.remove_work(&work);
            }
        }
    }

    fn take(&mut self, step: Step) -> Result<(), String> {
        match step {
            Step::Silence(cluster, silent) => self.hub.set_silent(cluster, silent),
            Step::Drain(cluster, drained) => self.hub.set_drained(cluster, drained),
            Step::Unreadable(which, true) => {
                self.unreadable.insert(key(&self.objects[which]));
            }
            Step::Unreadable(which, false) => {
                self.unreadable.remove(&key(&self.objects[which]));
            }
            Step::Wait => self.hub.pass(700),
            Step::Edit(which) if self.has_template(which) != Some(false) => {
                let edit = &mut self.objects[which]["spec"]["edit"];
                *edit = (edit.as_i64().unwrap_or(0) + 1).into();
                self.hub.apply(&self.objects[which]);
            }
            Step::DeleteWorkload if self.has_template(0) == Some(true) => {
                self.hub.edit_template(&key(&web()), |template| template.deleting = true);
            }
            Step::Edit(_) | Step::DeleteWorkload => {}
            // A pass that is under way keeps the next one waiting.
            Step::Plan(which) | Step::PlanAndStore(which) if self.passes[which].is_some() => {}
            Step::Plan(which) => self.plan(which),
            Step::Store(which) => self.store(which)?,
            Step::PlanAndStore(which) => {
                self.plan(which);
                self.store(which)?;
            }
            Step::CarryOut(cluster, which) => {
                let work = self.hub.stored.works().on(cluster, &key(&self.objects[which])).cloned();
                work.iter().for_each(|work| self.hub.act_on(work));
            }
            Step::DropWorks(cluster) => self.drop_works(cluster),
            Step::Round(cluster) => {
                (0..3).try_for_each(|which| self.take(Step::PlanAndStore(which)))?;
                self.hub.act(cluster);
            }
        }
        Ok(())
    }
}

#[test]
fn no_order_of_steps_strips_a_workload_or_leaves_its_objects_behind() {
    let outcome = TestRunner::new(seeded()).run(&steps(), |steps| {
        let mut simulation = Simulation::new();
        steps.into_iter().try_for_each(|step| simulation.take(step)).map_err(TestCaseError::fail)
    });
    outcome.unwrap();
}

#[test]
fn an_object_whose_kind_is_unreadable_while_its_workload_goes_still_follows_it() {
    for which in [1, 2] {
        let mut simulation = Simulation::with_replacement_on_b();
        simulation.follow([Step::Unreadable(which, true), Step::Round("a"), Step::DropWorks("a")]);
        simulation.follow([Step::Round("a"), Step::DropWorks("a"), Step::Unreadable(which, false)]);
        simulation.follow([Step::Round("a"), Step::Round("a")]);
        let holders = simulation.objects.each_ref().map(|object| simulation.hub.holders(object));
        assert_eq!(holders, ["b:4", "b", "b"]);
    }
}

#[test]
fn an_order_that_was_planned_before_its_workload_came_back_is_not_stored() {
    for which in [1, 2] {
        let mut simulation = Simulation::with_replacement_on_b();
        simulation.follow([Step::PlanAndStore(0), Step::CarryOut("a", 0), Step::Plan(which)]);
        let (_, planned) = simulation.passes[which].as_ref().unwrap();
        assert!(matches!(&planned.works["a"], WorkChange::Write(spec) if spec.deletes()));
        simulation.hub.lose_work(&key(&web()), "a");
        simulation.follow([Step::Drain("a", false), Step::Drain("b", true), Step::PlanAndStore(0)]);
        simulation.follow([Step::CarryOut("a", 0), Step::Store(which)]);
        assert_eq!(simulation.hub.holders(&web()), "a:4 b:4");
        assert!(!simulation.hub.work(&simulation.objects[which], "a").spec.is_removal());
    }
}

#[test]
fn an_object_that_outlives_one_workload_while_unreadable_stays_for_another_whose_work_is_lost() {
    let api = manifest("apps/v1", "Deployment", "api", pods(1, "conf"));
    let objects = [web(), api.clone(), service()];
    let mut hub = Hub::running(&objects, json!({"placement": in_order(&FLEET[..2])}));
    let named = |hub: &Hub| hub.work(&service(), "a").spec.supports.clone().map(|one| one.name);
    let (first, other) = if named(&hub).unwrap() == "web" { (web(), api) } else { (api, web()) };

    hub.edit_template(&key(&first), |template| template.deleting = true);
    let deleting = hub.situation(&key(&first));
    hub.store(&deleting, plan(&deleting));
    hub.act("a");
    let unreadable = Some("its watch fails".into());
    let holding = Situation { unreadable, ..hub.situation(&key(&service())) };
    hub.store(&holding, plan(&holding));
    assert_eq!(named(&hub), Some(key(&other).name));

    hub.lose_work(&key(&other), "a");
    hub.set_drained("a", true);
    hub.wait();
    assert_eq!([&other, &service()].map(|object| hub.holders(object).contains('a')), [true, true]);
}

#[test]
fn an_object_that_is_ordered_off_is_not_released_when_its_removed_workloads_work_goes() {
    for (which, is_withdrawn) in [(1, false), (1, true), (2, false), (2, true)] {
        let mut simulation = Simulation::with_replacement_on_b();
        let object = simulation.objects[which].clone();
        simulation.follow([Step::PlanAndStore(0), Step::CarryOut("a", 0)]);
        // Only an order that rests on a replacement is planned again after it is stored.
        simulation.hub.edit_binding(&key(&object), |spec| {
            spec.towline.replacements = vec!["b".into()];
        });
        simulation.follow([Step::PlanAndStore(1), Step::PlanAndStore(2), Step::DropWorks("a")]);
        let order =
            |simulation: &Simulation| simulation.hub.work(&object, "a").spec.remove_reason();
        assert_eq!(order(&simulation), Some(RemoveReason::Replaced));
        assert!(simulation.hub.stored.works().on("a", &key(&web())).is_none());

        simulation.follow([Step::Silence("b", is_withdrawn), Step::PlanAndStore(which)]);
        assert_eq!(order(&simulation).is_none(), is_withdrawn);
        simulation.follow([Step::Silence("b", false), Step::Round("b"), Step::Round("a")]);
        assert_eq!(simulation.hub.holders(&object), "b");
    }
}
