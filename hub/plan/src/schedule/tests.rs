use proptest::prelude::*;
use serde_json::{Value, json};
use towline_api::binding::TargetCluster;
use towline_api::cluster::{Effect, Taint};

use super::request::Request;
use super::scheduler::schedule;
use crate::model::{Fleet, Member, Schedule, Template, Verdict};
use crate::testing::{deployment, divided, fleet, room_for, seeded, traits};

const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

struct Case {
    fleet: Fleet,
    previous: Schedule,
    afresh: bool,
}

impl Case {
    /// Clusters a, b and so on, with room for this many replicas.
    fn new(free: &[i64]) -> Self {
        let mut fleet = fleet(&NAMES[..free.len()]);
        fleet.values_mut().zip(free).for_each(|(member, free)| member.free = room_for(*free));
        Self { fleet, previous: Schedule::default(), afresh: false }
    }

    fn having(mut self, shares: &[i32]) -> Self {
        let target = |(name, share): (&str, &i32)| {
            (*share > 0).then(|| TargetCluster { name: name.into(), replicas: Some(*share) })
        };
        self.previous.clusters = NAMES.into_iter().zip(shares).filter_map(target).collect();
        self
    }

    fn in_regions(mut self, regions: &str) -> Self {
        for (name, region) in NAMES.into_iter().zip(regions.chars()) {
            traits(&mut self.fleet, name).region = (region != '-').then(|| region.into());
        }
        self
    }

    fn schedule(&self, placement: &Value, template: Value) -> Result<Schedule, Verdict> {
        let (placement, template) =
            (serde_json::from_value(placement.clone()).unwrap(), Template::new(template));
        let request = Request {
            afresh: self.afresh,
            ..Request::new(&placement, &template, &self.fleet, &self.previous)
        };
        schedule(&request).map(|scheduled| scheduled.schedule)
    }

    /// Such as `a2 b1`, or the failure. The result becomes the previous one.
    fn place(&mut self, placement: &Value, replicas: i32) -> String {
        match self.schedule(placement, deployment(replicas)) {
            Ok(schedule) => self.previous = schedule,
            Err(why) => return format!("{}: {}", why.reason, why.message),
        }
        self.previous
            .clusters
            .iter()
            .map(|t| format!("{}{}", t.name, t.replicas.unwrap()))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

fn dynamic() -> Value {
    json!({"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}})
}

fn aggregated() -> Value {
    json!({"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}})
}

fn and(mut placement: Value, field: &str, value: Value) -> Value {
    placement[field] = value;
    placement
}

fn spread(placement: Value, clusters: (i64, i64), regions: Option<(i64, i64)>) -> Value {
    let entry =
        |field, (min, max)| json!({"spreadByField": field, "minGroups": min, "maxGroups": max});
    let entries = [entry("cluster", clusters)]
        .into_iter()
        .chain(regions.map(|regions| entry("region", regions)));
    and(placement, "spreadConstraints", entries.collect())
}

fn term(name: &str, clusters: &[&str]) -> Value {
    json!({"affinityName": name, "clusterNames": clusters})
}

#[test]
fn affinity_filters_by_name_exclusion_label_and_field() {
    let with = |affinity| {
        let mut case = Case::new(&[0; 3]).in_regions("xy-");
        traits(&mut case.fleet, "c").labels.insert("tier".into(), "edge".into());
        traits(&mut case.fleet, "a").zones = vec!["1".into(), "2".into()];
        traits(&mut case.fleet, "b").provider = Some("p".into());
        case.place(&json!({"clusterAffinity": affinity}), 2)
    };
    let field = |key, operator, value| {
        with(
            json!({"fieldSelector": {"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]}}),
        )
    };
    assert_eq!(with(json!({})), "a2 b2 c2");
    assert_eq!(with(json!({"clusterNames": ["b", "a", "gone"], "exclude": ["a"]})), "b2");
    assert_eq!(with(json!({"labelSelector": {"matchLabels": {"tier": "edge"}}})), "c2");
    assert_eq!([field("region", "In", "x"), field("region", "NotIn", "x")], ["a2", "b2 c2"]);
    assert_eq!(
        [field("zone", "In", "2"), field("zone", "NotIn", "2"), field("provider", "In", "p")],
        ["a2", "b2 c2", "b2"]
    );
    assert_eq!(
        with(json!({"clusterNames": ["a"], "labelSelector": {"matchLabels": {"tier": "edge"}}})),
        "NoClusterFit: 0 of 3 clusters fit: 2 not in clusterNames, 1 not matching labelSelector"
    );
}

#[test]
fn taints_and_apis_keep_away_only_what_is_not_there_yet() {
    let case = |shares: &[i32]| {
        let mut case = Case::new(&[0; 2]).having(shares);
        traits(&mut case.fleet, "a").taints =
            vec![Taint { value: "v".into(), ..Taint::new("k", Effect::NoExecute) }];
        traits(&mut case.fleet, "b").apis = Some(Default::default());
        case
    };
    let no_fit = "NoClusterFit: 0 of 2 clusters fit: 1 with the untolerated taint k, 1 not serving the template's API";
    assert_eq!(case(&[1, 1]).place(&json!({}), 1), "a1 b1");
    for (toleration, expected) in [
        (json!({"key": "k", "value": "v"}), "a1"),
        (json!({"operator": "Exists"}), "a1"),
        (json!({"key": "k", "operator": "Exists", "effect": "NoExecute"}), "a1"),
        (json!({"key": "k", "operator": "Exists", "effect": "NoSchedule"}), no_fit),
        (json!({"key": "k", "value": "other"}), no_fit),
        (json!({"key": "other", "operator": "Exists"}), no_fit),
        // Kubernetes would refuse these on a pod, and Karmada takes them.
        (json!({"key": "k", "operator": "Exists", "value": "other"}), "a1"),
        (json!({"value": "v"}), "a1"),
        (json!({}), no_fit),
        (json!({"key": "k", "operator": "equal", "value": "v"}), no_fit),
        (json!({"operator": "Exists", "effect": "Sometimes"}), no_fit),
    ] {
        assert_eq!(
            case(&[]).place(&json!({"clusterTolerations": [toleration]}), 1),
            expected,
            "{toleration}"
        );
    }
}

#[test]
fn the_largest_matching_weight_counts_and_no_match_means_equal_weights() {
    let placed = |weights: &[(&str, i64)], replicas| {
        Case::new(&[0; 3]).place(&spread(divided(weights), (1, 1), None), replicas)
    };
    assert_eq!(placed(&[("a", 1), ("a", 3), ("b", 1)], 8), "a6 b2");
    assert_eq!(placed(&[("gone", 5)], 6), "a2 b2 c2");
    assert_eq!(placed(&[("a", 10), ("b", 1), ("c", 1)], 2), "a2");
}

#[test]
fn dynamic_and_aggregated_shares_are_karmadas() {
    let no_room = "Unschedulable: the clusters that fit have room for 17 of 18 replicas";
    for (placement, has, free, replicas, expected) in [
        (dynamic(), &[][..], [20, 12, 8], 10, "a5 b3 c2"),
        (dynamic(), &[5, 3, 2], [4, 10, 26], 14, "a5 b4 c5"),
        (dynamic(), &[5, 3, 2], [4, 10, 26], 6, "a3 b2 c1"),
        (dynamic(), &[5, 3, 2], [0, 0, 99], 10, "a5 b3 c2"),
        (dynamic(), &[], [8, 6, 3], 18, no_room),
        (aggregated(), &[], [8, 6, 3], 8, "a8"),
        (aggregated(), &[], [8, 6, 3], 12, "a7 b5"),
        (aggregated(), &[], [8, 6, 3], 18, no_room),
        (aggregated(), &[0, 2], [8, 3, 0], 5, "b5"),
        (aggregated(), &[7, 5], [0, 0, 0], 9, "a5 b4"),
        (aggregated(), &[7, 5], [0, 0, 0], 5, "a5"),
    ] {
        assert_eq!(
            Case::new(&free).having(has).place(&placement, replicas),
            expected,
            "{placement} {has:?} {free:?}"
        );
    }
    for (odd, expected) in [(false, "a3 b5 c2"), (true, "a2 b5 c3")] {
        let mut case = Case { afresh: true, ..Case::new(&[2, 18, 10]).having(&[8, 2, 0]) };
        case.previous.basis.ties_go_to_last = odd;
        assert_eq!(case.place(&dynamic(), 10), expected);
    }
}

#[test]
fn a_workload_scaled_to_zero_stays_on_its_clusters() {
    for placement in [divided(&[("a", 1), ("b", 1)]), dynamic(), aggregated()] {
        assert_eq!(Case::new(&[0; 2]).having(&[0, 1]).place(&placement, 0), "b0");
        assert_eq!(Case::new(&[0; 2]).place(&placement, 0), "a0 b0");
    }
}

#[test]
fn a_satisfied_division_stays_and_a_duplicate_follows_the_fleet() {
    for (scheduling, first, joined, left) in
        [(Value::Null, "a2 b2", "b2 c2", "c2"), (json!({}), "a1 b1", "a1 b1", "c2")]
    {
        let placement = json!({"replicaScheduling": scheduling, "clusterAffinity": {"labelSelector": {"matchExpressions": [{"key": "off", "operator": "DoesNotExist"}]}}});
        let mut case = Case::new(&[0; 2]);
        assert_eq!(case.place(&placement, 2), first);
        case.fleet.insert("c".into(), Member::default());
        traits(&mut case.fleet, "a").labels.insert("off".into(), String::new());
        assert_eq!(case.place(&placement, 2), joined);
        case.fleet.remove("b");
        assert_eq!(case.place(&placement, 2), left);
    }
}

#[test]
fn the_term_in_use_is_kept_until_it_fails_and_then_all_are_tried() {
    let placement = json!({"clusterAffinities": [term("first", &["a"]), term("second", &["b"]), term("third", &["c"])]});
    let mut case = Case::new(&[0; 3]);
    let a = case.fleet.remove("a").unwrap();
    assert_eq!(
        (case.place(&placement, 1).as_str(), case.previous.basis.affinity_name.as_str()),
        ("b1", "second")
    );
    case.fleet.insert("a".into(), a);
    assert_eq!(case.place(&placement, 1), "b1");
    assert_eq!(
        Case { afresh: true, fleet: case.fleet.clone(), previous: case.previous.clone() }
            .place(&placement, 1),
        "a1"
    );
    case.fleet.remove("b");
    assert_eq!(case.place(&placement, 1), "a1");
    assert_eq!(
        Case::new(&[]).place(&placement, 1),
        "NoClusterFit: in affinity first, no cluster has joined the fleet"
    );

    let by_room = and(dynamic(), "clusterAffinities", placement["clusterAffinities"].clone());
    assert_eq!(Case::new(&[1, 5, 9]).place(&by_room, 4), "b4");
}

#[test]
fn overflow_tiers_take_what_earlier_ones_have_no_room_for() {
    let tiers = and(
        term("own", &["a"]),
        "overflowAffinities",
        json!([term("rented", &["a", "b", "c"]), term("spot", &["d"])]),
    );
    let placement = and(dynamic(), "clusterAffinities", json!([tiers]));
    let placed = |replicas| Case::new(&[4, 2, 2, 9]).place(&placement, replicas);
    assert_eq!([placed(3), placed(6), placed(10)], ["a3", "a4 b1 c1", "a4 b2 c2 d2"]);
    assert_eq!(Case::new(&[0, 0, 0, 7]).having(&[4, 2, 2, 2]).place(&placement, 6), "a4 b1 c1");
}

#[test]
fn spread_by_cluster_prefers_targets_then_room_then_names() {
    let duplicated = |range| spread(json!({}), range, None);
    assert_eq!(Case::new(&[1, 9, 5, 5]).place(&duplicated((1, 2)), 1), "b1 c1");
    assert_eq!(Case::new(&[1, 9, 5, 5]).having(&[1]).place(&duplicated((1, 2)), 1), "a1 b1");
    assert_eq!(Case::new(&[1, 9]).place(&duplicated((1, 0)), 1), "a1 b1");
    assert_eq!(
        Case::new(&[1, 9]).place(&duplicated((3, 3)), 1),
        "SchedulerError: 2 clusters fit, and minGroups asks for 3"
    );
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}});
    assert_eq!(
        Case::new(&[1, 9]).schedule(&duplicated((1, 1)), config_map).unwrap().clusters[0].name,
        "a"
    );

    let two = spread(dynamic(), (1, 2), None);
    assert_eq!(Case::new(&[2, 1, 9]).having(&[1, 1]).place(&two, 12), "a3 c9");
    assert_eq!(
        Case::new(&[2, 1, 9]).place(&two, 12),
        "SchedulerError: the roomiest 2 clusters have room for 11 of 12 replicas"
    );

    let by_zone = and(json!({}), "spreadConstraints", json!([{"spreadByField": "zone"}, {}]));
    let mut case = Case::new(&[1, 1]);
    traits(&mut case.fleet, "b").zones = vec!["1".into()];
    assert_eq!(case.place(&by_zone, 1), "b1");
}

#[test]
fn spread_by_region_takes_the_fewest_of_the_best() {
    let duplicated = |clusters, regions| spread(json!({}), clusters, Some(regions));
    let case = || Case::new(&[9, 8, 7, 6, 5, 9]).in_regions("xyyzz-");
    assert_eq!(case().place(&duplicated((1, 0), (1, 3)), 1), "b1 c1");
    assert_eq!(case().place(&duplicated((2, 2), (2, 2)), 1), "b1 d1");
    assert_eq!(case().place(&duplicated((3, 3), (1, 3)), 1), "b1 c1 d1");
    assert_eq!(case().place(&duplicated((1, 1), (1, 1)), 9), "a9");
    // Only x can hold them all, but it has too few clusters.
    assert_eq!(case().place(&duplicated((2, 2), (1, 1)), 9), "b9 c9");
    assert_eq!(
        case().place(&duplicated((3, 3), (1, 1)), 1),
        "SchedulerError: no 1 regions hold the 3 clusters that minGroups asks for"
    );
    assert!(
        case()
            .place(&duplicated((1, 0), (4, 4)), 1)
            .ends_with("are in 3 regions, and minGroups asks for 4")
    );
    assert_eq!(case().place(&spread(dynamic(), (1, 2), Some((1, 1))), 14), "b7 c7");
}

fn placement() -> impl Strategy<Value = Value> {
    let modes = [
        json!({}),
        divided(&[("a", 3), ("b", 1), ("e", 2)]),
        divided(&[]),
        dynamic(),
        aggregated(),
    ];
    let ranges = prop::option::of((1..3i64, 2..5i64, prop::option::of((1..3i64, 2..4i64))));
    (prop::sample::select(modes.to_vec()), ranges, prop::sample::subsequence(&NAMES[..], 0..3))
        .prop_map(|(mode, ranges, excluded)| {
            let placement = and(mode, "clusterAffinity", json!({"exclude": excluded}));
            ranges.map_or(placement.clone(), |(min, max, regions)| {
                spread(placement, (min, max), regions)
            })
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..seeded() })]

    #[test]
    fn shares_add_up_on_clusters_that_fit_and_then_stay(
        placement in placement(),
        (free, has) in (prop::collection::vec(0..12i64, 6), prop::collection::vec(-3..4, 6)),
        (regions, tainted) in ("[xyz-]{6}", prop::sample::select(&NAMES[..])),
        (replicas, later) in (0..30, prop::collection::vec(0..12i64, 6)),
    ) {
        let mut case = Case::new(&free).having(&has).in_regions(&regions);
        traits(&mut case.fleet, tainted).taints = vec![Taint::new("k", Effect::NoSchedule)];
        let Ok(first) = case.schedule(&placement, deployment(replicas)) else { return Ok(()) };
        let shares = || first.clusters.iter().map(|target| target.replicas.unwrap());
        let adds_up = if first.basis.divided { shares().sum::<i32>() == replicas } else { shares().all(|share| share == replicas) };
        prop_assert!(adds_up && !first.clusters.is_empty());
        for TargetCluster { name, .. } in &first.clusters {
            prop_assert!(!placement["clusterAffinity"]["exclude"].as_array().unwrap().contains(&json!(name)));
            prop_assert!(name != tainted || case.previous.clusters.iter().any(|target| target.name == *name));
        }

        let mut reversed = placement.clone();
        for list in ["/clusterAffinity/exclude", "/spreadConstraints", "/replicaScheduling/weightPreference/staticWeightList"] {
            reversed.pointer_mut(list).and_then(Value::as_array_mut).into_iter().for_each(|list| list.reverse());
        }
        case.previous.clusters.reverse();
        prop_assert_eq!(&case.schedule(&reversed, deployment(replicas)).unwrap().clusters, &first.clusters);

        case.previous = first.clone();
        case.fleet.values_mut().zip(later).for_each(|(member, free)| member.free = room_for(free));
        prop_assert_eq!(case.schedule(&placement, deployment(replicas)).unwrap(), first);
    }
}
