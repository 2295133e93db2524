//! What a choice of clusters must meet.

use std::collections::BTreeSet;

use towline_api::placement::Placement;

use crate::model::Member;
use crate::schedule::candidate::Candidate;
use crate::schedule::dimension::{CLUSTER, Dimension, Range, dimensions, range};
use crate::schedule::request::{Demand, Request};

#[derive(Clone)]
pub(super) struct Goal<'a> {
    pub(super) clusters: Range,
    pub(super) dimensions: Vec<(Dimension<'a>, Range)>,
    /// How many replicas the clusters must have room for together. Zero if room does not matter.
    pub(super) replicas: usize,
}

fn count_groups<'m>(dimension: Dimension, members: impl Iterator<Item = &'m Member>) -> usize {
    members.flat_map(|member| dimension.groups(&member.traits)).collect::<BTreeSet<_>>().len()
}

impl<'a> Goal<'a> {
    pub(super) fn as_written(placement: &'a Placement) -> Self {
        let clusters = range(placement, CLUSTER).unwrap_or(Range::ANY);
        Self { clusters, dimensions: dimensions(placement).collect(), replicas: 0 }
    }

    /// Divided replicas cannot be in more places than there are of them.
    pub(super) fn of(request: &Request<'a>) -> Self {
        let mut goal = Self::as_written(request.placement);
        if let Demand::Divided(total @ 1..) = request.demand() {
            goal.replicas = total as usize;
            goal.clusters.min = goal.clusters.min.min(goal.replicas);
            goal.clusters.max = goal.clusters.max.min(goal.replicas);
            for (_, range) in &mut goal.dimensions {
                range.min = range.min.min(goal.replicas);
            }
        }
        goal
    }

    /// The same for a choice in which every present target stays, with the replicas that it has.
    pub(super) fn allowing_targets(&self, candidates: &[Candidate]) -> Self {
        let targets = || candidates.iter().filter(|candidate| candidate.is_target());
        let mut goal = self.clone();
        for (dimension, range) in &mut goal.dimensions {
            range.max = range.max.max(count_groups(*dimension, targets().map(|one| one.member)));
        }
        if self.replicas > 0 {
            let placed: usize = targets().map(|target| target.assigned() as usize).sum();
            let at_most = targets().count() + self.replicas.saturating_sub(placed);
            goal.clusters.max = goal.clusters.max.min(at_most);
        }
        goal.clusters.max = goal.clusters.max.max(targets().count());
        goal
    }

    /// For each constraint, how many groups these clusters are in.
    fn counts(&self, members: &[&Member]) -> Vec<(Dimension<'a>, Range, usize)> {
        let count = |(dimension, range): &(Dimension<'a>, Range)| {
            (*dimension, *range, count_groups(*dimension, members.iter().copied()))
        };
        self.dimensions.iter().map(count).chain([(CLUSTER, self.clusters, members.len())]).collect()
    }

    /// Why these clusters are no valid choice.
    pub(super) fn why_unmet(&self, members: &[&Member]) -> Option<String> {
        self.counts(members).into_iter().find_map(|(dimension, Range { min, max }, count)| {
            let is_in = format!("it is in {}", dimension.counted(count));
            if count < min {
                return Some(format!("{is_in}, and minGroups asks for {min}"));
            }
            (count > max).then(|| format!("{is_in}, and maxGroups allows {max}"))
        })
    }

    /// Why no valid choice was found among the candidates.
    pub(super) fn why_out_of_reach(&self, candidates: &[Candidate], was_cut_short: bool) -> String {
        let members: Vec<_> = candidates.iter().map(|candidate| candidate.member).collect();
        let fit = if self.replicas > 0 { "fit and have room" } else { "fit" };
        let mut counts = self.counts(&members).into_iter();
        if let Some((dimension, range, count)) = counts.find(|(_, range, count)| *count < range.min)
        {
            let found = match dimension {
                CLUSTER => format!("{count} clusters {fit}"),
                _ => format!("the clusters that {fit} are in {}", dimension.counted(count)),
            };
            return format!("{found}, and minGroups asks for {}", range.min);
        }
        let count = candidates.len();
        let mut why =
            format!("no choice among the {count} clusters that {fit} meets all spreadConstraints");
        if self.replicas > 0 {
            why += &format!(" with {} replicas", self.replicas);
        }
        if was_cut_short {
            why += ", as far as a bounded search can tell";
        }
        why
    }
}
