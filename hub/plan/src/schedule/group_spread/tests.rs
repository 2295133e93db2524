use std::collections::BTreeSet;
use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};
use towline_api::status::{READY, SCHEDULED};

use crate::model::{Fleet, Member, Schedule, Template, Traits, Verdict, target};
use crate::schedule::request::Request;
use crate::schedule::scheduler::{schedule, schedule_without};
use crate::testing::{World, deployment, room_for, seeded, traits};

const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];
const DIMENSIONS: [&str; 4] = ["zone", "provider", "region", "rack"];

fn member(zones: Vec<String>, [provider, region, rack]: [Option<String>; 3], room: i64) -> Member {
    let labels = rack.into_iter().map(|rack| ("rack".into(), rack)).collect();
    let traits = Traits { zones, provider, region, labels, ..Traits::default() };
    Member { traits: traits.into(), free: room_for(room), ..Member::default() }
}

/// From such as `12/p/x/r`: a letter for each zone, and the provider, region and rack.
fn described(description: &str, room: i64) -> Member {
    let mut parts = description.split('/');
    let zones = parts.next().unwrap().chars().map(Into::into).collect();
    let next = |_| parts.next().filter(|part| !part.is_empty()).map(Into::into);
    member(zones, std::array::from_fn(next), room)
}

/// Clusters a, b and so on. Each has more room than the next.
fn sites(descriptions: &[&str]) -> Fleet {
    let members = descriptions.iter().zip((0..20).rev()).map(|(one, room)| described(one, room));
    NAMES.into_iter().map(Into::into).zip(members).collect()
}

type Constraint<'a> = (&'a str, usize, usize);

fn spread(constraints: &[Constraint]) -> Value {
    let entry = |(by, min, max): &Constraint| {
        let field = if *by == "rack" { "spreadByLabel" } else { "spreadByField" };
        json!({field: by, "minGroups": min, "maxGroups": max})
    };
    json!({"spreadConstraints": Vec::from_iter(constraints.iter().map(entry))})
}

fn aggregated(constraints: &[Constraint]) -> Value {
    let mut placement = spread(constraints);
    placement["replicaScheduling"] = json!({"replicaDivisionPreference": "Aggregated"});
    placement
}

fn scheduled(
    fleet: &Fleet,
    placement: &Value,
    replicas: i32,
    previous: &Schedule,
) -> Result<Schedule, Verdict> {
    let placement = serde_json::from_value(placement.clone()).unwrap();
    let template = Template::new(deployment(replicas));
    schedule(&Request::new(&placement, &template, fleet, previous)).map(|done| done.schedule)
}

/// Such as `a2 b1`, or why not.
fn placed(fleet: &Fleet, placement: Value, replicas: i32) -> String {
    match scheduled(fleet, &placement, replicas, &Schedule::default()) {
        Ok(schedule) => {
            let shares = schedule
                .clusters
                .iter()
                .map(|one| format!("{}{}", one.name, one.replicas.unwrap()));
            Vec::from_iter(shares).join(" ")
        }
        Err(why) => why.message,
    }
}

#[test]
fn each_dimension_spreads_alone_and_with_the_others() {
    let fleet = sites(&["1/p/x/r", "1/p/x/r", "2/p/x/r", "1/q/x/s", "3/q/y/"]);
    let two = ("cluster", 2, 2);
    for (constraints, expected) in [
        (&[("zone", 2, 0), two][..], "a1 c1"),
        (&[("provider", 2, 0), two], "a1 d1"),
        (&[("rack", 2, 2), two], "a1 d1"),
        (&[("rack", 1, 1)], "a1 b1 c1"),
        (&[("rack", 1, 0)], "a1 b1 c1 d1"),
        (&[("zone", 2, 0), ("provider", 2, 0), two], "a1 e1"),
        (&[("zone", 2, 0), ("provider", 2, 0), ("region", 1, 1), two], "c1 d1"),
        (&[("zone", 4, 0), two], "the clusters that fit are in 3 zones, and minGroups asks for 4"),
        (
            &[("rack", 3, 0)],
            "the clusters that fit are in 2 groups by the label rack, and minGroups asks for 3",
        ),
        (
            &[("zone", 3, 0), two],
            "no choice among the 5 clusters that fit meets all spreadConstraints",
        ),
    ] {
        assert_eq!(placed(&fleet, spread(constraints), 1), expected, "{constraints:?}");
    }
    let unlabelled = placed(&sites(&["1"]), spread(&[("rack", 1, 0)]), 1);
    assert_eq!(unlabelled, "0 of 1 clusters fit: 1 with no label rack to spread by");
}

#[test]
fn a_cluster_counts_for_each_of_its_zones() {
    let fleet = sites(&["1", "123", "2"]);
    assert_eq!(placed(&fleet, spread(&[("zone", 3, 0), ("cluster", 1, 1)]), 1), "b1");
    assert_eq!(placed(&fleet, spread(&[("zone", 2, 2), ("cluster", 1, 0)]), 1), "a1 c1");
}

#[test]
fn divided_replicas_reach_every_group_that_is_asked_for() {
    let fleet = sites(&["1", "1", "2"]);
    let placement = || aggregated(&[("zone", 2, 0), ("cluster", 1, 0)]);
    assert_eq!(
        [6, 2, 1].map(|replicas| placed(&fleet, placement(), replicas)),
        ["a5 c1", "a1 c1", "a1"]
    );
    assert_eq!(
        placed(&fleet, placement(), 55),
        "the clusters that fit have room for 54 of 55 replicas"
    );
}

#[test]
fn ten_thousand_clusters_are_searched_within_the_budget() {
    let fleet = |describe: fn(usize) -> (usize, usize)| -> Fleet {
        let one = |n| {
            let (zone, region) = describe(n);
            let others = [None, Some(region.to_string()), Some(n.to_string())];
            (format!("c{n:05}"), member(vec![zone.to_string()], others, 5))
        };
        (0..10_000).map(one).collect()
    };
    let count = |fleet: &Fleet, constraints: &[Constraint]| {
        scheduled(fleet, &spread(constraints), 1, &Schedule::default())
            .map(|done| done.clusters.len())
    };
    let even = fleet(|n| (n / 10, n / 100));
    assert_eq!(count(&even, &[("zone", 900, 0), ("rack", 1, 0), ("cluster", 1, 900)]), Ok(900));
    assert_eq!(count(&even, &[("zone", 10, 0), ("region", 1, 1), ("cluster", 1, 10)]), Ok(10));
    let hopeless = count(&even, &[("zone", 1, 3), ("rack", 1, 0), ("cluster", 31, 0)]);
    assert!(hopeless.unwrap_err().message.ends_with("as far as a bounded search can tell"));

    // Only the last region is large enough.
    let uneven = fleet(|n| (n, n.min(9_950) / 10));
    assert_eq!(count(&uneven, &[("zone", 50, 0), ("region", 1, 1), ("cluster", 50, 0)]), Ok(50));
}

fn world(descriptions: &[&str], placement: Value) -> World {
    let mut world = World::new(&[]);
    world.situation.fleet = sites(descriptions).into();
    world.place(placement);
    world.answer_all();
    world
}

fn set_zone(world: &mut World, cluster: &str, zone: &str) {
    traits(Arc::make_mut(&mut world.situation.fleet), cluster).zones = vec![zone.into()];
}

/// Where the copies are once all is done, and the reason of Ready.
fn outcome(world: &mut World) -> (String, String) {
    world.settle();
    world.answer_all();
    (world.works(), world.status().common.condition(READY).unwrap().reason.clone())
}

fn is(works: &str, reason: &str) -> (String, String) {
    (works.into(), reason.into())
}

fn two_zones() -> Value {
    spread(&[("zone", 2, 0), ("cluster", 2, 2)])
}

fn lose(world: &mut World, cluster: &str) {
    world.set_silent(cluster, true);
    world.wait(300);
}

#[test]
fn failover_keeps_the_spread() {
    let mut duplicated = world(&["1", "2", "1", "3"], two_zones());
    lose(&mut duplicated, "b");
    assert_eq!(outcome(&mut duplicated), is("a:4 b:delete d:4", "Ready"));

    let mut divided =
        world(&["1", "2", "1", "3"], aggregated(&[("zone", 2, 0), ("cluster", 1, 0)]));
    assert_eq!(divided.works(), "a:3 b:1");
    lose(&mut divided, "b");
    assert_eq!(outcome(&mut divided), is("a:3 b:delete d:1", "Ready"));
}

#[test]
fn failover_that_cannot_keep_the_spread_moves_all_the_same_and_says_so_until_it_is_mended() {
    let mut world = world(&["1", "2", "1"], two_zones());
    lose(&mut world, "b");
    assert_eq!(outcome(&mut world), is("a:4 b:delete c:4", "SpreadUnmet"));
    assert_eq!(world.status().common.message(READY), "it is in 1 zone, and minGroups asks for 2");
    world.edit(deployment(5));
    assert_eq!(outcome(&mut world), is("a:5 b:delete c:5", "SpreadUnmet"));

    world.set_silent("b", false);
    world.answer_all();
    assert_eq!(outcome(&mut world), is("a:5 b:5", "Ready"));
}

#[test]
fn failover_does_not_go_beyond_max_groups() {
    let mut world = world(&["1", "1", "2"], spread(&[("zone", 1, 1), ("cluster", 2, 2)]));
    lose(&mut world, "b");
    assert_eq!(world.works(), "a:4 b:4");
}

#[test]
fn a_change_of_zone_moves_only_what_the_gate_lets_go() {
    for (mode, expected) in
        [("Auto", is("a:4 c:4", "Ready")), ("Never", is("a:4 b:4", "SpreadUnmet"))]
    {
        let mut world = world(&["1", "2", "3"], two_zones());
        world.govern(json!({"placement": two_zones(), "towline": {"failover": {"mode": mode}}}));
        set_zone(&mut world, "b", "1");
        assert_eq!(outcome(&mut world), expected);
    }
}

/// On a and b, which share a zone, as the first release would have placed it.
fn as_first_released() -> World {
    let mut world = world(&["1", "2", "3", "3"], two_zones());
    set_zone(&mut world, "b", "1");
    world.binding().towline.basis.counts_groups = false;
    for copy in world.situation.copies.values_mut() {
        Arc::make_mut(copy).spec_mut().basis.counts_groups = false;
    }
    world
}

#[test]
fn what_was_placed_when_zones_only_filtered_stays_until_a_user_or_a_failover_moves_it() {
    let mut world = as_first_released();
    assert!(!world.step());
    assert_eq!(outcome(&mut world), is("a:4 b:4", "SpreadUnmet"));
    assert!(world.status().common.message(SCHEDULED).ends_with("until it is rebalanced"));
    world.situation.binding = None;
    world.edit(deployment(5));
    assert_eq!(outcome(&mut world), is("a:5 b:5", "SpreadUnmet"));
    world.binding().towline.rebalance = Some(Box::default());
    assert_eq!(outcome(&mut world), is("a:5 c:5", "Ready"));

    let mut edited = as_first_released();
    edited.place(spread(&[("zone", 2, 2), ("cluster", 2, 2)]));
    assert_eq!(outcome(&mut edited), is("a:4 c:4", "Ready"));

    let mut failed = as_first_released();
    set_zone(&mut failed, "c", "1");
    lose(&mut failed, "b");
    assert_eq!(outcome(&mut failed), is("a:4 b:delete d:4", "Ready"));
}

#[test]
fn what_no_choice_of_clusters_could_mend_is_only_remarked_on() {
    let mut weighted = two_zones();
    weighted["replicaScheduling"] = json!({});
    let mut few = world(&["1", "2"], aggregated(&[("zone", 2, 0), ("cluster", 2, 0)]));
    few.edit(deployment(1));
    for (mut world, remark) in [
        (world(&["1", "1"], weighted), "static weights ignore spreadConstraints"),
        (few, "it has too few replicas for that"),
    ] {
        assert_eq!(outcome(&mut world).1, "Ready");
        assert!(world.status().common.message(SCHEDULED).ends_with(remark));
    }
}

/// A small fleet and constraints on it, which can be checked by trying every set of clusters.
#[derive(Debug)]
struct Puzzle {
    fleet: Fleet,
    constraints: Vec<Constraint<'static>>,
    /// The present targets. Each has one replica.
    present: Vec<&'static str>,
}

fn puzzle() -> impl Strategy<Value = Puzzle> {
    let site =
        ("[1-4]{1,2}/[pqr]/[xyz]/[s-v]", 0..6i64).prop_map(|(site, room)| described(&site, room));
    let range = || (1..4usize, prop::option::of(0..3usize));
    let ranges = prop::collection::vec(prop::option::weighted(0.4, range()), 4);
    let present = prop::sample::subsequence(&NAMES[..], 0..4);
    (prop::collection::vec(site, 7), ranges, range(), present).prop_map(
        |(sites, mut ranges, clusters, present)| {
            ranges[0].get_or_insert((1, None));
            let ranges = DIMENSIONS.into_iter().zip(ranges).chain([("cluster", Some(clusters))]);
            let constraints = ranges.filter_map(|(by, range)| {
                let (min, more) = range?;
                Some((by, min, more.map_or(0, |more| min + more)))
            });
            let fleet = NAMES.into_iter().map(Into::into).zip(sites).collect();
            Puzzle { fleet, constraints: constraints.collect(), present }
        },
    )
}

impl Puzzle {
    fn previous(&self) -> Schedule {
        let clusters = self.present.iter().map(|name| target(name, Some(1))).collect();
        Schedule { clusters, ..Schedule::default() }
    }

    fn groups(&self, by: &str, clusters: &[&str]) -> usize {
        let groups_of = |name: &&str| {
            let traits = &self.fleet[*name].traits;
            match by {
                "zone" => traits.zones.clone(),
                "provider" => Vec::from_iter(traits.provider.clone()),
                "region" => Vec::from_iter(traits.region.clone()),
                "rack" => vec![traits.labels["rack"].clone()],
                _ => vec![name.to_string()],
            }
        };
        BTreeSet::from_iter(clusters.iter().flat_map(groups_of)).len()
    }

    /// No `minGroups` counts as more than `replicas`.
    fn allows(&self, clusters: &[&str], replicas: usize) -> bool {
        self.constraints.iter().all(|(by, min, max)| {
            let count = self.groups(by, clusters);
            count >= replicas.min(*min) && (*max == 0 || count <= *max)
        })
    }

    fn kept(&self, clusters: &[&str]) -> usize {
        clusters.iter().filter(|name| self.present.contains(name)).count()
    }

    fn room(&self, cluster: &str) -> usize {
        let free = self.fleet[cluster].free.as_ref().unwrap();
        free.pods_that_fit(&Template::new(deployment(1)).requests) as usize + self.kept(&[cluster])
    }
}

fn every_set() -> impl Iterator<Item = Vec<&'static str>> {
    let set = |bits: u32| {
        (0..NAMES.len()).filter(|index| bits >> index & 1 == 1).map(|index| NAMES[index]).collect()
    };
    (1..1 << NAMES.len()).map(set)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, ..seeded() })]

    #[test]
    fn a_duplicate_is_placed_whenever_it_can_be_keeps_the_most_targets_and_then_stays(
        mut puzzle in puzzle(),
        later in prop::collection::vec(0..6i64, 7),
    ) {
        let placement = spread(&puzzle.constraints);
        let valid = every_set().filter(|set| puzzle.allows(set, usize::MAX));
        let most_kept = valid.map(|set| puzzle.kept(&set)).max();
        let first = scheduled(&puzzle.fleet, &placement, 1, &puzzle.previous());
        prop_assert_eq!(first.is_ok(), most_kept.is_some());
        let Ok(first) = first else { return Ok(()) };
        let names = Vec::from_iter(first.names());
        prop_assert!(puzzle.allows(&names, usize::MAX));
        prop_assert_eq!(Some(puzzle.kept(&names)), most_kept);
        for other in NAMES.into_iter().filter(|name| !names.contains(name)) {
            prop_assert!(!puzzle.allows(&[&names[..], &[other]].concat(), usize::MAX));
        }

        puzzle.constraints.reverse();
        let reversed = scheduled(&puzzle.fleet, &spread(&puzzle.constraints), 1, &puzzle.previous());
        prop_assert_eq!(&reversed.unwrap().clusters, &first.clusters);
        puzzle.fleet.values_mut().zip(later).for_each(|(member, free)| member.free = room_for(free));
        prop_assert_eq!(scheduled(&puzzle.fleet, &placement, 1, &first).unwrap(), first);
    }

    #[test]
    fn replicas_are_divided_whenever_they_can_be_and_their_clusters_meet_the_constraints(
        puzzle in puzzle(),
        total in 1..14usize,
    ) {
        let room: Vec<_> = NAMES.iter().map(|name| puzzle.room(name)).collect();
        let room_of = |name: &&str| room[NAMES.binary_search(name).unwrap()];
        let is_possible = every_set().any(|set| {
            set.len() <= total
                && set.iter().all(|name| room_of(name) > 0)
                && set.iter().map(room_of).sum::<usize>() >= total
                && puzzle.allows(&set, total)
        });
        let found = scheduled(&puzzle.fleet, &aggregated(&puzzle.constraints), total as i32, &puzzle.previous());
        prop_assert_eq!(found.is_ok(), is_possible);
        let Ok(found) = found else { return Ok(()) };
        let shares = found.clusters.iter().map(|one| (one.name.as_str(), one.replicas.unwrap() as usize));
        prop_assert!(shares.clone().all(|(name, share)| (1..=room_of(&name)).contains(&share)));
        prop_assert_eq!(shares.map(|(_, share)| share).sum::<usize>(), total);
        prop_assert!(puzzle.allows(&Vec::from_iter(found.names()), total));
    }

    #[test]
    fn failover_keeps_every_other_target_and_the_spread_too_if_any_choice_does(puzzle in puzzle()) {
        let placement = spread(&puzzle.constraints);
        let Ok(first) = scheduled(&puzzle.fleet, &placement, 1, &puzzle.previous()) else { return Ok(()) };
        let names = Vec::from_iter(first.names());
        let (lost, others) = names.split_first().unwrap();
        let (placement, template) = (serde_json::from_value(placement).unwrap(), Template::new(deployment(1)));
        let request = Request::new(&placement, &template, &puzzle.fleet, &first);
        let next = schedule_without(request, &[lost], &|_, fits| fits);

        let replaces = |set: &[&str]| {
            !set.contains(lost) && set.len() >= names.len() && others.iter().all(|name| set.contains(name))
        };
        let Ok(next) = next else { return Ok(()) };
        let next = Vec::from_iter(next.names());
        prop_assert!(replaces(&next));
        prop_assert!(puzzle.constraints.iter().all(|(by, _, max)| *max == 0 || puzzle.groups(by, &next) <= *max));
        let can_keep_spread = every_set().any(|set| replaces(&set) && puzzle.allows(&set, usize::MAX));
        prop_assert_eq!(puzzle.allows(&next, usize::MAX), can_keep_spread);
    }
}
