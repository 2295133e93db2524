//! Choosing some of the clusters that fit, by count and by region, as Karmada does.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use towline_api::placement::Placement;

use super::candidate::Candidate;
use super::dimension::{CLUSTER, REGION, Range, range};
use super::request::Demand;

/// A region's room outweighs the score of any cluster in it.
const PER_REPLICA: i64 = 1000;

pub(super) fn is_by_region(placement: &Placement) -> bool {
    range(placement, REGION).is_some()
}

pub(super) fn most_clusters(placement: &Placement) -> usize {
    range(placement, CLUSTER).map_or(usize::MAX, |clusters| clusters.max)
}

/// `candidates` are best first, and so is the result.
pub(super) fn spread<'a>(
    placement: &Placement,
    demand: Demand,
    candidates: Vec<Candidate<'a>>,
) -> Result<Vec<Candidate<'a>>, String> {
    let Some(clusters) = range(placement, CLUSTER) else { return Ok(candidates) };
    let count = candidates.len();
    if count < clusters.min {
        return Err(format!("{count} clusters fit, and minGroups asks for {}", clusters.min));
    }
    match range(placement, REGION) {
        Some(regions) => by_region(regions, clusters, demand, &candidates),
        None => by_cluster(clusters.max, demand, candidates),
    }
}

fn room(candidates: &[Candidate]) -> i64 {
    candidates.iter().map(Candidate::available).sum()
}

fn by_cluster(
    max: usize,
    demand: Demand,
    mut picked: Vec<Candidate>,
) -> Result<Vec<Candidate>, String> {
    let mut rest = picked.split_off(max.min(picked.len()));
    let Demand::Divided(total) = demand else { return Ok(picked) };
    // While room is short, swap the worst picks for the roomiest of the rest.
    for index in (0..picked.len()).rev() {
        let roomiest = rest.iter_mut().min_by_key(|candidate| Reverse(candidate.available()));
        if let Some(roomiest) = roomiest
            && room(&picked) < total.into()
            && roomiest.available() > picked[index].available()
        {
            std::mem::swap(roomiest, &mut picked[index]);
        }
    }
    let room = room(&picked);
    if room < total.into() {
        let count = picked.len();
        return Err(format!(
            "the roomiest {count} clusters have room for {room} of {total} replicas"
        ));
    }
    Ok(picked)
}

struct Region<'a> {
    name: &'a str,
    score: i64,
    size: usize,
}

fn by_region<'a>(
    regions: Range,
    clusters: Range,
    demand: Demand,
    candidates: &[Candidate<'a>],
) -> Result<Vec<Candidate<'a>>, String> {
    let region_of =
        |candidate: &Candidate<'a>| candidate.member.traits.region.as_deref().unwrap_or_default();
    let mut members = BTreeMap::<_, Vec<_>>::new();
    for candidate in candidates {
        members.entry(region_of(candidate)).or_default().push(*candidate);
    }
    if members.len() < regions.min {
        return Err(format!(
            "the clusters that fit are in {} regions, and minGroups asks for {}",
            members.len(),
            regions.min
        ));
    }
    let scored = |(name, members): (&&'a str, &Vec<Candidate>)| Region {
        name,
        score: score(members, regions, clusters, demand),
        size: members.len(),
    };
    let mut all: Vec<_> = members.iter().map(scored).collect();
    all.sort_by_key(|region| (Reverse(region.score), Reverse(region.size)));
    let best = best_regions(&all, regions.max, clusters.min).ok_or_else(|| {
        format!(
            "no {} regions hold the {} clusters that minGroups asks for",
            regions.max, clusters.min
        )
    })?;

    let mut chosen = Vec::new();
    let mut size = 0;
    for region in best {
        if chosen.len() < regions.min || size < clusters.min {
            chosen.push(region.name);
            size += region.size;
        }
    }
    // Each chosen region gives its best cluster, and the best of the others fill up to the maximum.
    let mut spare = clusters.max.saturating_sub(chosen.len());
    let mut picked = Vec::new();
    for candidate in candidates.iter().filter(|candidate| chosen.contains(&region_of(candidate))) {
        if members[region_of(candidate)][0].name == candidate.name {
            picked.push(*candidate);
        } else if spare > 0 {
            spare -= 1;
            picked.push(*candidate);
        }
    }
    Ok(picked)
}

fn score(members: &[Candidate], regions: Range, clusters: Range, demand: Demand) -> i64 {
    let mean = |counted: &[Candidate]| {
        counted.iter().map(Candidate::score).sum::<i64>() / counted.len().max(1) as i64
    };
    match demand {
        Demand::Divided(total) => {
            let part = (total.max(0) as usize).div_ceil(regions.min) as i64;
            let enough = (clusters.min.max(regions.min)..members.len())
                .find(|count| room(&members[..*count]) >= part);
            mean(&members[..enough.unwrap_or(members.len())])
                + PER_REPLICA * room(members).min(part)
        }
        Demand::Whole(replicas) => {
            let mut able = members.to_vec();
            able.retain(|member| member.available() >= replicas.unwrap_or(0).into());
            mean(&able) + PER_REPLICA * able.len() as i64
        }
    }
}

/// As many regions as are allowed, with the highest score and then the most clusters, among the
/// choices that hold enough clusters. `all` are best first, and so is the result.
fn best_regions<'r, 'a>(
    all: &'r [Region<'a>],
    max: usize,
    needed: usize,
) -> Option<Vec<&'r Region<'a>>> {
    let count = max.min(all.len());
    let merit = |choice: &[&Region]| {
        let score: i64 = choice.iter().map(|region| region.score).sum();
        (score, choice.iter().map(|region| region.size).sum::<usize>())
    };
    let first: Vec<_> = all[..count].iter().collect();
    if merit(&first).1 >= needed {
        return Some(first);
    }
    // The best choice for each count of regions and of clusters, the latter up to what is needed.
    let mut choices = BTreeMap::from([((0, 0), Vec::new())]);
    for region in all {
        for ((length, size), mut choice) in
            choices.clone().into_iter().filter(|((length, _), _)| *length < count)
        {
            choice.push(region);
            let best = choices.entry((length + 1, needed.min(size + region.size))).or_default();
            if merit(&choice) > merit(best) {
                *best = choice;
            }
        }
    }
    choices.remove(&(count, needed))
}
