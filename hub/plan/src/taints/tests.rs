use proptest::prelude::*;
use serde_json::{Value, json};
use towline_api::keys::NOT_READY;
use towline_api::status::Condition;

use super::*;
use crate::testing::{World, at, deployment, object, seeded, traits};

const GRACE: Duration = Duration::from_secs(40);

struct Hub {
    policies: Vec<Arc<TaintPolicy>>,
    clusters: Vec<Arc<Cluster>>,
    clock: Clock,
    events: Vec<EventReason>,
}

fn is(kind: &str, values: &[&str]) -> Value {
    json!([{"conditionType": kind, "operator": "In", "statusValues": values}])
}

/// It adds the taint `sick` when the condition is False, and removes it when that is True.
fn watching(kind: &str) -> Value {
    json!({
        "addOnConditions": is(kind, &["False"]),
        "removeOnConditions": is(kind, &["True"]),
        "taints": [{"key": "sick", "effect": "NoExecute"}],
    })
}

fn with(mut spec: Value, field: &str, value: Value) -> Value {
    spec[field] = value;
    spec
}

fn unless_ready() -> Value {
    let not_true = json!([{"conditionType": READY, "operator": "NotIn", "statusValues": ["True"]}]);
    with(watching(READY), "addOnConditions", not_true)
}

impl Hub {
    /// The policies are named p0, p1 and so on. The clusters are a, b and c.
    fn new(policies: &[Value]) -> Self {
        let cluster = |name| Arc::new(object("", name, json!({})));
        let mut hub = Self {
            policies: Vec::new(),
            clusters: ["a", "b", "c"].map(cluster).into(),
            clock: Clock { grace: GRACE, awake_for: GRACE, ..Clock::default() },
            events: Vec::new(),
        };
        (0..3).for_each(|which| hub.report(which, READY, "True", "ClusterReady"));
        hub.apply(policies);
        hub
    }

    fn apply(&mut self, specs: &[Value]) -> String {
        let policy = |(index, spec): (_, &Value)| object("", &format!("p{index}"), spec.clone());
        self.policies = specs.iter().enumerate().map(policy).map(Arc::new).collect();
        self.settle()
    }

    fn a(&mut self) -> &mut Cluster {
        Arc::make_mut(&mut self.clusters[0])
    }

    fn report(&mut self, which: usize, kind: &str, status: &str, reason: &str) {
        let conditions = &mut Arc::make_mut(&mut self.clusters[which]).status.common.conditions;
        conditions.retain(|old| old.type_ != kind);
        conditions.push(Arc::new(Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: String::new(),
            observed_generation: None,
            last_transition_time: whole_seconds(at(0)),
        }));
    }

    /// Sets a condition on a.
    fn set(&mut self, kind: &str, status: &str) -> String {
        self.report(0, kind, status, "Checked");
        self.settle()
    }

    fn plan(&self) -> TaintPlan {
        plan_taints(&self.policies, &self.clusters, &self.clock)
    }

    /// Stores one plan, which must be enough. Returns the keys of a's taints.
    fn settle(&mut self) -> String {
        for ClusterWrite { cluster, events } in self.plan().writes {
            let which = self.clusters.iter().position(|old| old.name() == cluster.name());
            self.clusters[which.unwrap()] = cluster.into();
            self.events.extend(events.iter().map(|event| event.reason));
        }
        self.clock.now += Duration::from_secs(1);
        assert!(self.plan().writes.is_empty(), "it would write again");
        let taints = self.clusters[0].spec.taints.iter();
        taints.map(|taint| taint.key.as_str()).collect::<Vec<_>>().join(" ")
    }

    /// Of p0's Ready condition.
    fn reason(&self) -> Reason {
        let status = self.plan().status(&self.policies[0], &BTreeMap::new(), &self.clock);
        stored_reason(&status.common, READY).unwrap()
    }
}

#[test]
fn a_taint_follows_the_conditions_and_stays_between_them() {
    let mut hub = Hub::new(&[watching("DNS")]);
    let taints = ["Unknown", "False", "Unknown"].map(|status| hub.set("DNS", status));
    assert_eq!(taints, ["", "sick", "sick"]);
    let status = hub.plan().status(&hub.policies[0], &BTreeMap::new(), &hub.clock);
    assert_eq!((status.matched, status.tainted), (3, 1));
    assert_eq!(status.common.message(READY), "it has tainted a");
    assert_eq!(hub.set("DNS", "True"), "");
    assert_eq!(hub.events, [EventReason::TaintAdded, EventReason::TaintRemoved]);
    assert!(hub.a().metadata.annotations.iter().all(BTreeMap::is_empty));
}

#[test]
fn an_empty_list_and_a_missing_condition_never_hold() {
    let not_true = json!([{"conditionType": "DNS", "operator": "NotIn", "statusValues": ["True"]}]);
    for conditions in [json!([]), not_true] {
        assert_eq!(Hub::new(&[with(watching("DNS"), "addOnConditions", conditions)]).settle(), "");
    }
}

#[test]
fn a_taint_that_was_set_or_edited_by_hand_is_never_removed() {
    let mut hub = Hub::new(&[watching("DNS")]);
    hub.a().spec.taints = vec![Taint::new("sick", Effect::NoExecute)];
    assert_eq!(["False", "True"].map(|status| hub.set("DNS", status)), ["sick", "sick"]);

    hub.a().spec.taints.clear();
    hub.set("DNS", "False");
    hub.a().spec.taints[0].value = "mine".into();
    assert_eq!(["False", "True"].map(|status| hub.set("DNS", status)), ["sick", "sick"]);
    assert_eq!(hub.a().spec.taints[0].value, "mine");
}

#[test]
fn relabelling_a_cluster_and_editing_the_policy_are_acted_on() {
    let labelled = json!({"labelSelector": {"matchLabels": {"watched": "yes"}}});
    let mut hub = Hub::new(&[with(watching("DNS"), "targetClusters", labelled)]);
    assert_eq!((hub.set("DNS", "False").as_str(), hub.reason()), ("", Reason::NoClusterTargeted));
    hub.a().metadata.labels = Some([("watched".into(), "yes".into())].into());
    assert_eq!(hub.settle(), "sick");
    hub.a().metadata.labels = None;
    assert_eq!(hub.settle(), "");

    hub.apply(&[watching("DNS")]);
    let since = hub.a().spec.taints[0].time_added.clone();
    let tainting = |key| json!([{"key": key, "value": "very", "effect": "NoExecute"}]);
    hub.apply(&[with(watching("DNS"), "taints", tainting("sick"))]);
    let taint = hub.a().spec.taints[0].clone();
    assert_eq!((taint.value.as_str(), taint.time_added), ("very", since));
    assert_eq!(hub.apply(&[with(watching("DNS"), "taints", tainting("ill"))]), "ill");
}

#[test]
fn while_both_lists_hold_nothing_changes() {
    let mut hub = Hub::new(&[with(watching("DNS"), "removeOnConditions", is("Fixed", &["True"]))]);
    hub.set("Fixed", "True");
    assert_eq!((hub.set("DNS", "False").as_str(), hub.reason()), ("", Reason::ConditionsOverlap));
    assert_eq!(["False", "True"].map(|status| hub.set("Fixed", status)), ["sick", "sick"]);
}

#[test]
fn a_taint_that_two_policies_share_stays_while_either_calls_for_it() {
    let mut hub = Hub::new(&[watching("DNS"), watching("Disk")]);
    let steps = [
        ("Disk", "True"),
        ("DNS", "False"),
        ("DNS", "Unknown"),
        ("Disk", "False"),
        ("DNS", "True"),
    ];
    assert_eq!(steps.map(|(kind, is)| hub.set(kind, is)), ["", "sick", "sick", "sick", "sick"]);
    assert_eq!(hub.set("Disk", "True"), "");
    assert_eq!(hub.events, [EventReason::TaintAdded, EventReason::TaintRemoved]);
}

#[test]
fn one_policy_may_add_and_another_remove() {
    let without = |field| with(watching("DNS"), field, json!([]));
    let mut hub = Hub::new(&[without("addOnConditions"), without("removeOnConditions")]);
    assert_eq!(["False", "True"].map(|status| hub.set("DNS", status)), ["sick", ""]);
}

#[test]
fn a_taint_outlives_its_policy_until_another_takes_it_over() {
    let mut hub = Hub::new(&[watching("DNS")]);
    hub.set("DNS", "False");
    assert_eq!((hub.apply(&[]).as_str(), hub.set("DNS", "True").as_str()), ("sick", "sick"));
    assert_eq!(hub.events, [EventReason::TaintAdded, EventReason::TaintLeft]);
    assert_eq!(hub.apply(&[watching("DNS")]), "");
}

#[test]
fn a_cluster_that_is_joining_or_restored_is_not_tainted() {
    let mut hub = Hub::new(&[unless_ready()]);
    for (status, reason, taints) in [
        ("Unknown", "ClusterStatusNeverUpdated", ""),
        ("False", "ClusterNotReady", ""),
        ("False", "ClusterNotReachable", "sick"),
    ] {
        hub.report(0, READY, status, reason);
        assert_eq!(hub.settle(), taints);
    }
}

#[test]
fn a_hub_that_has_just_started_neither_adds_nor_drops_a_taint_for_silence() {
    let mut hub = Hub::new(&[unless_ready()]);
    hub.clock.awake_for = GRACE / 4;
    assert_eq!((hub.set(READY, "Unknown").as_str(), hub.reason()), ("", Reason::TaintsPending));
    assert_eq!(hub.plan().wake_after, Some(GRACE * 3 / 4));
    hub.clock.awake_for = GRACE;
    assert_eq!((hub.settle().as_str(), hub.plan().wake_after), ("sick", None));
    hub.clock.awake_for = Duration::ZERO;
    assert!(hub.plan().writes.is_empty());
    assert_eq!(hub.reason(), Reason::TaintPolicyInEffect);
}

#[test]
fn a_fleet_that_is_mostly_silent_is_not_tainted_for_that() {
    let mut hub = Hub::new(&[unless_ready()]);
    hub.report(1, READY, "Unknown", "ClusterStatusUnknown");
    assert_eq!((hub.set(READY, "Unknown").as_str(), hub.reason()), ("", Reason::TaintsPending));
    hub.report(1, READY, "True", "ClusterReady");
    assert_eq!(hub.settle(), "sick");
}

#[test]
fn the_hubs_own_taint_is_left_to_the_hub_and_so_is_room_for_it() {
    let own = json!([{"key": NOT_READY, "effect": "NoSchedule"}]);
    assert_eq!(Hub::new(&[with(watching("DNS"), "taints", own)]).set("DNS", "False"), "");

    let mut hub = Hub::new(&[watching("DNS")]);
    let taint = |number: usize| Taint::new(&number.to_string(), Effect::NoSchedule);
    hub.a().spec.taints = (1..MAX_TAINTS).map(taint).collect();
    assert!(!hub.set("DNS", "False").contains("sick"));
    assert_eq!(hub.reason(), Reason::TaintsPending);
}

#[test]
fn a_write_that_is_refused_shows_on_the_policy() {
    let hub = Hub::new(&[watching("DNS")]);
    let refused = [("a".into(), "denied".into())].into();
    let status = hub.plan().status(&hub.policies[0], &refused, &hub.clock);
    assert_eq!(status.common.message(READY), "a cannot be written: denied");
}

#[test]
fn a_policys_taint_moves_only_what_failover_would() {
    let mut hub = Hub::new(&[watching("DNS")]);
    hub.set("DNS", "False");
    let tainted = Member::of(hub.a()).unwrap().traits;
    let mut recreated = deployment(4);
    recreated["spec"]["strategy"] = json!({"type": "Recreate"});
    for (template, silent, works, reason) in [
        (deployment(4), &[][..], "a:4 b:4", Reason::Moving),
        (deployment(4), &["c", "d", "e"], "a:4", Reason::FleetOutage),
        (recreated, &[], "a:4", Reason::MustNotRunTwice),
    ] {
        let mut world = World::of(template, &["a", "b", "c", "d", "e"]);
        world.place(json!({"spreadConstraints": [{"maxGroups": 1}]}));
        world.answer_all();
        silent.iter().for_each(|cluster| world.set_silent(cluster, true));
        *traits(Arc::make_mut(&mut world.situation.fleet), "a") = (*tainted).clone();
        world.settle();
        let said = stored_reason(&world.status().common, "EvictionSuppressed");
        assert_eq!((world.works().as_str(), said), (works, Some(reason)));
    }
}

fn any_policy() -> impl Strategy<Value = Value> {
    let conditions = || {
        let statuses = prop::sample::subsequence(vec!["True", "False"], 0..=2);
        let one = (prop::sample::select(vec!["DNS", "Disk"]), statuses);
        prop::option::of(one).prop_map(|one| one.map_or(json!([]), |(kind, any)| is(kind, &any)))
    };
    let keys = prop::sample::subsequence(vec!["x", "y", "cordon"], 1..=3);
    let target = prop::sample::select(vec!["a", "a", "b"]);
    (conditions(), conditions(), keys, "[uv]", target).prop_map(
        |(add, remove, keys, value, target)| {
            let taint = |key| json!({"key": key, "value": value, "effect": "NoSchedule"});
            json!({
                "targetClusters": {"clusterNames": [target]},
                "addOnConditions": add,
                "removeOnConditions": remove,
                "taints": keys.into_iter().map(taint).collect::<Vec<_>>(),
            })
        },
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_policies_settle_in_one_write_and_keep_a_users_taint(
        steps in prop::collection::vec((prop::collection::vec(any_policy(), 0..4), any::<[bool; 2]>()), 1..6),
    ) {
        let mut hub = Hub::new(&[]);
        let users = Taint::new("cordon", Effect::NoSchedule);
        hub.a().spec.taints = vec![users.clone()];
        for (policies, truths) in steps {
            hub.apply(&policies);
            for (kind, is_true) in ["DNS", "Disk"].into_iter().zip(truths) {
                hub.set(kind, if is_true { "True" } else { "False" });
            }
            prop_assert!(hub.a().spec.taints.contains(&users));
        }
    }
}
