use serde_json::{Value, json};
use towline_api::cluster::{Effect, Taint};
use towline_api::work::CopyState;

use super::*;
use crate::model::Member;
use crate::testing::{World, at, deployment, divided, object, traits};

/// A world, and the rebalancers that act on its binding.
struct Hub {
    world: World,
    rebalancers: Vec<Rebalancer>,
    requests: usize,
}

fn halves() -> Value {
    json!({"placement": divided(&[("a", 1), ("b", 1)])})
}

fn with_spec(mut template: Value, spec: Value) -> Value {
    template["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    template
}

fn stateful_set() -> Value {
    let mut template = deployment(4);
    template["kind"] = "StatefulSet".into();
    template
}

fn listing(api_version: &str, kind: &str, name: &str) -> Workload {
    let [api_version, kind, namespace, name] = [api_version, kind, "shop", name].map(Into::into);
    Workload { api_version, kind, namespace, name }
}

impl Hub {
    /// The template is placed while only b is there. Then a joins.
    fn lopsided(template: Value, policy: Value) -> Self {
        let mut world = World::of(template, &["b"]);
        world.govern(policy);
        world.answer_all();
        Arc::make_mut(&mut world.situation.fleet).insert("a".into(), Member::default());
        world.settle();
        Self { world, rebalancers: Vec::new(), requests: 0 }
    }

    fn usual() -> Self {
        Self::lopsided(deployment(4), halves())
    }

    fn own(&mut self) -> Workload {
        let resource = &self.world.binding().resource;
        listing(&resource.api_version, &resource.kind, &resource.name)
    }

    fn create(&mut self, name: &str, workloads: &[Workload]) {
        self.rebalancers.push(object("", name, json!({"workloads": workloads})));
    }

    fn edit(&mut self, workloads: &[Workload]) {
        self.rebalancers[0].spec.workloads = workloads.into();
        *self.rebalancers[0].metadata.generation.as_mut().unwrap() += 1;
        self.run();
    }

    fn next(&self, which: usize) -> Step {
        let mut index = Index::partial();
        index.set_binding(self.world.situation.binding.clone().unwrap());
        for rebalancer in &self.rebalancers {
            index.set_rebalancer(rebalancer.clone().into());
        }
        next_step(&self.rebalancers[which], &index, &self.world.situation.clock)
    }

    /// Says whether it wrote anything.
    fn step(&mut self, which: usize) -> bool {
        match self.next(which) {
            Step::SaveStatus(status) => self.rebalancers[which].status = status,
            Step::SaveRecord(metadata) => self.rebalancers[which].metadata = *metadata,
            Step::Request(mut bindings) => {
                self.requests += 1;
                self.world.situation.binding = bindings.pop().map(Arc::new);
            }
            Step::Delete | Step::Wait(_) => return false,
        }
        true
    }

    fn run(&mut self) {
        for _ in 0..20 {
            let writes = (0..self.rebalancers.len()).filter(|which| self.step(*which)).count();
            if !self.world.step() && writes == 0 {
                return;
            }
        }
        panic!("rebalancing does not settle");
    }

    /// Rebalances the world's own template, and returns its result.
    fn rebalance(&mut self) -> String {
        let own = self.own();
        self.create("once", &[own]);
        self.run();
        self.results(0)
    }

    fn results(&self, which: usize) -> String {
        let describe = |entry: &ObservedWorkload| match entry.outcome.result {
            None => "pending".into(),
            Some(RebalanceResult::Successful) => "Successful".into(),
            Some(RebalanceResult::Failed) => entry.outcome.reason.clone(),
        };
        let entries = self.rebalancers[which].status.observed_workloads.iter();
        entries.map(describe).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn the_old_share_shrinks_only_when_the_new_one_runs() {
    let mut hub = Hub::usual();
    assert_eq!(hub.world.works(), "b:4");
    assert_eq!(hub.rebalance(), "Successful");
    let status = &hub.rebalancers[0].status;
    assert!(status.common.is_true("Ready", 1) && status.finish_time.is_some());
    assert_eq!(
        status.observed_workloads[0].outcome.message,
        "it was rescheduled from b (4) to a (2), b (2)"
    );
    hub.world.report("a", CopyState::Unhealthy);
    hub.world.wait(3600);
    assert_eq!(hub.world.works(), "a:2 b:4");
    hub.world.answer_all();
    assert_eq!((hub.world.works().as_str(), hub.requests), ("a:2 b:2", 1));
}

#[test]
fn it_returns_to_the_first_affinity_term() {
    let term = |name| json!({"affinityName": name, "clusterNames": [name]});
    let policy = json!({"placement": {"clusterAffinities": [term("a"), term("b")]}});
    let mut hub = Hub::lopsided(deployment(4), policy);
    assert_eq!((hub.rebalance().as_str(), hub.world.works().as_str()), ("Successful", "a:4 b:4"));
    hub.world.answer_all();
    assert_eq!(hub.world.works(), "a:4");
}

#[test]
fn the_gate_keeps_what_is_unsafe_to_move_and_the_status_says_so() {
    let claim = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let with_claim = with_spec(deployment(4), json!({"template": {"spec": {"volumes": [claim]}}}));
    let recreated = with_spec(deployment(4), json!({"strategy": {"type": "Recreate"}}));
    for (template, mode, result, works) in [
        (stateful_set(), "Auto", "MayHoldData", "b:4"),
        (with_claim, "Auto", "UsesVolumeClaim", "b:4"),
        (recreated, "Auto", "MustNotRunTwice", "b:4"),
        (deployment(4), "Never", "FailoverDisabled", "b:4"),
        (stateful_set(), "Always", "Successful", "a:2 b:4"),
    ] {
        let mut policy = halves();
        policy["towline"] = json!({"failover": {"mode": mode}});
        let mut hub = Hub::lopsided(template, policy);
        assert_eq!((hub.rebalance().as_str(), hub.world.works().as_str()), (result, works));
        let status = &hub.rebalancers[0].status;
        assert_eq!(status.common.is_true("Ready", 1), result == "Successful");
    }
}

#[test]
fn what_holds_data_is_successful_if_it_need_not_move() {
    let mut hub = Hub::lopsided(stateful_set(), json!({"placement": divided(&[("b", 1)])}));
    assert_eq!((hub.rebalance().as_str(), hub.world.works().as_str()), ("Successful", "b:4"));
}

#[test]
fn a_cordoned_or_silent_target_gets_no_more() {
    for is_silent in [false, true] {
        let mut hub = Hub::usual();
        let lopsided = json!([{"name": "a", "replicas": 1}, {"name": "b", "replicas": 3}]);
        hub.world.binding().clusters = serde_json::from_value(lopsided).unwrap();
        hub.world.settle();
        hub.world.answer_all();
        traits(Arc::make_mut(&mut hub.world.situation.fleet), "a").taints =
            Vec::from_iter((!is_silent).then(|| Taint::new("cordon", Effect::NoSchedule)));
        hub.world.set_silent("a", is_silent);
        assert_eq!(hub.rebalance(), "DestinationUnavailable");
        assert_eq!(hub.world.works(), "a:1 b:3");
    }
}

#[test]
fn a_target_gets_no_more_by_a_toleration_that_a_limit_forbids() {
    let mut policy = halves();
    policy["placement"]["clusterTolerations"] = json!([{"operator": "Exists"}]);
    let mut hub = Hub::lopsided(deployment(4), policy);
    let lopsided = json!([{"name": "a", "replicas": 1}, {"name": "b", "replicas": 3}]);
    hub.world.binding().clusters = serde_json::from_value(lopsided).unwrap();
    hub.world.settle();
    hub.world.answer_all();
    hub.world.situation.limits =
        vec![Arc::new(object("", "teams", json!({"namespaces": ["shop"]})))];
    traits(Arc::make_mut(&mut hub.world.situation.fleet), "a").taints =
        vec![Taint::new("cordon", Effect::NoSchedule)];
    assert_eq!(hub.rebalance(), "DestinationUnavailable");
    assert_eq!(hub.world.works(), "a:1 b:3");
}

#[test]
fn a_request_that_cannot_be_met_fails_and_does_not_linger() {
    let mut hub = Hub::usual();
    let policies = std::mem::take(&mut hub.world.situation.policies);
    assert_eq!(hub.rebalance(), "NoMatchingPolicy");
    hub.world.situation.policies = policies;
    hub.run();
    assert_eq!(hub.world.works(), "b:4");

    let mut hub = Hub::usual();
    hub.world.govern(json!({"schedulerName": "theirs"}));
    assert_eq!(hub.rebalance(), "NotRescheduled");
}

#[test]
fn it_waits_while_the_hub_cannot_read_the_template() {
    let mut hub = Hub::usual();
    hub.world.situation.unreadable = Some("listing fails".into());
    assert_eq!(hub.rebalance(), "pending");
    assert_eq!(hub.rebalancers[0].status.finish_time, None);
    hub.world.situation.unreadable = None;
    hub.run();
    assert_eq!((hub.results(0).as_str(), hub.requests), ("Successful", 1));
}

#[test]
fn the_group_finds_the_binding_and_the_version_does_not() {
    let mut hub = Hub::usual();
    hub.create("other", &[listing("example.com/v1", "Deployment", "cart")]);
    hub.run();
    assert_eq!((hub.results(0).as_str(), hub.requests), ("ReferencedBindingNotFound", 0));
    hub.edit(&[listing("apps/v2", "Deployment", "cart")]);
    assert_eq!((hub.results(0).as_str(), hub.world.works().as_str()), ("Successful", "a:2 b:4"));
}

#[test]
fn only_a_workload_that_is_listed_anew_is_rescheduled() {
    let mut hub = Hub::usual();
    let (own, other) = (hub.own(), listing("apps/v1", "Deployment", "other"));
    hub.rebalance();
    hub.world.pass(5);
    hub.edit(&[other.clone(), own.clone(), own.clone()]);
    assert_eq!(
        (hub.results(0).as_str(), hub.requests),
        ("Successful ReferencedBindingNotFound", 1)
    );
    assert_eq!(hub.rebalancers[0].status.finish_time.as_ref().map(|time| time.0), Some(at(5)));
    hub.edit(&[other]);
    assert_eq!(
        (hub.results(0).as_str(), hub.requests),
        ("Successful ReferencedBindingNotFound", 1)
    );
    hub.edit(&[own]);
    assert_eq!((hub.results(0).as_str(), hub.requests), ("Successful", 2));
}

#[test]
fn two_rebalancers_take_turns_and_each_is_answered_once() {
    let mut hub = Hub::usual();
    let own = [hub.own()];
    hub.create("first", &own);
    hub.create("second", &own);
    hub.run();
    assert_eq!([hub.results(0), hub.results(1)], ["Successful", "Successful"]);
    assert_eq!(hub.requests, 2);
}

#[test]
fn a_restored_rebalancer_repeats_nothing_but_a_copy_under_another_name_does() {
    for (name, keeps_status, requests) in
        [("once", true, 1), ("once", false, 1), ("copy", false, 2)]
    {
        let mut hub = Hub::usual();
        hub.rebalance();
        let restored = &mut hub.rebalancers[0];
        (restored.metadata.name, restored.metadata.uid) = (Some(name.into()), Some("new".into()));
        if !keeps_status {
            restored.status = RebalancerStatus::default();
        }
        hub.run();
        assert_eq!((hub.results(0).as_str(), hub.requests), ("Successful", requests));
    }
}

#[test]
fn the_ttl_runs_from_the_finish_and_only_while_the_hub_does() {
    let mut hub = Hub::usual();
    hub.rebalance();
    assert_eq!(hub.next(0), Step::Wait(None));
    hub.rebalancers[0].spec.ttl_seconds_after_finished = Some(60);
    hub.world.pass(59);
    assert_eq!(hub.next(0), Step::Wait(Some(Duration::from_secs(1))));
    hub.world.pass(1);
    assert_eq!(hub.next(0), Step::Delete);

    // This replica has just taken over, and its clock is a day ahead.
    let clock = &mut hub.world.situation.clock;
    let awake = std::mem::replace(clock, Clock { now: at(86_400), ..Clock::default() });
    assert_eq!(hub.next(0), Step::Wait(Some(Duration::from_secs(60))));

    hub.world.situation.clock = awake;
    hub.rebalancers[0].spec.workloads.push(listing("apps/v1", "Deployment", "other"));
    assert!(matches!(hub.next(0), Step::SaveStatus(_)), "an edit comes before the deletion");
}
