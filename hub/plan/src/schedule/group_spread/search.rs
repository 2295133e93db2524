//! Finding clusters that meet several constraints at once.
//!
//! That is NP-hard, so the search has a budget, and is exact for as long as that lasts. It first tries
//! the greedy choice, which settles most cases in one pass over the candidates. Then it goes depth
//! first through the *cores*: sets in which each cluster opens a group. Every valid choice is a core
//! and more clusters from that core's groups, so it is enough to fill each core up. Clusters that are in
//! the same groups are a *class*, of which a core needs only the best.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::cover::Cover;
use super::goal::Goal;
use crate::schedule::candidate::Candidate;

/// How many candidates and classes one search may look at, over all that it is asked to solve.
const MAX_STEPS: usize = 2_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    Anywhere,
    /// Every present target is part of the choice.
    FromTargets,
}

/// Which clusters a core is filled up with first.
#[derive(Clone, Copy, PartialEq)]
enum Fill {
    Best,
    OfItsGroups,
}

struct Class {
    best: usize,
    size: usize,
    targets: usize,
    room: i64,
}

struct Choice {
    clusters: Vec<usize>,
    targets: usize,
}

pub(super) struct Search<'c, 'a> {
    /// The present targets first, and then the best.
    candidates: &'c [Candidate<'a>],
    /// Of `picked`.
    cover: Cover,
    picked: Vec<usize>,
    classes: Vec<Class>,
    best: Option<Choice>,
    steps_left: usize,
    /// This walk through the cores ends when only so many steps are left.
    reserve: usize,
    was_cut_short: bool,
}

impl<'c, 'a> Search<'c, 'a> {
    /// It can solve any goal that has the dimensions of this one.
    pub(super) fn new(goal: &Goal, candidates: &'c [Candidate<'a>]) -> Self {
        Self {
            candidates,
            cover: Cover::new(goal, candidates),
            picked: Vec::new(),
            classes: Vec::new(),
            best: None,
            steps_left: MAX_STEPS,
            reserve: 0,
            was_cut_short: false,
        }
    }

    /// Whether it may have missed a choice.
    pub(super) fn was_cut_short(&self) -> bool {
        self.was_cut_short
    }

    /// The indices of the chosen candidates, in order.
    pub(super) fn solve(&mut self, goal: &Goal, start: Start) -> Option<Vec<usize>> {
        if start == Start::FromTargets {
            for target in 0..self.targets() {
                self.pick(target);
            }
        }
        self.walk(goal, 0..self.candidates.len());
        if self.best.is_none() {
            self.walk(goal, self.by_capacity(goal).into_iter());
        }
        self.unpick_to(0);
        let mut clusters = self.best.take()?.clusters;
        clusters.sort_unstable();
        Some(clusters)
    }

    fn targets(&self) -> usize {
        self.candidates.partition_point(Candidate::is_target)
    }

    fn targets_among(&self, indices: &[usize]) -> usize {
        indices.iter().filter(|index| self.candidates[**index].is_target()).count()
    }

    fn pick(&mut self, candidate: usize) {
        self.cover.add(candidate);
        self.picked.push(candidate);
    }

    fn unpick_to(&mut self, length: usize) {
        for candidate in self.picked.drain(length..) {
            self.cover.remove(candidate);
        }
    }

    fn spend(&mut self, steps: usize) {
        self.steps_left = self.steps_left.saturating_sub(steps);
    }

    /// The candidates of the largest or roomiest groups first, and of those the roomiest. Where a
    /// `maxGroups` leaves few groups, these are the ones that can hold enough.
    fn by_capacity(&self, goal: &Goal) -> Vec<usize> {
        let weight = |index: usize| match goal.replicas {
            0 => 1,
            _ => self.candidates[index].available(),
        };
        let mut order: Vec<_> = (0..self.candidates.len()).collect();
        let mut capacity = vec![0; self.cover.group_count()];
        for index in &order {
            for group in self.cover.groups_of(*index) {
                capacity[group.id] += weight(*index);
            }
        }
        order.sort_by_cached_key(|index| {
            let groups = self.cover.groups_of(*index).iter();
            let limited =
                groups.filter(|group| goal.dimensions[group.dimension].1.max < usize::MAX);
            Reverse((limited.map(|group| capacity[group.id]).min(), weight(*index)))
        });
        order
    }

    /// Goes through the cores, with half of the steps that are left. The first of each class in this
    /// order stands for it.
    fn walk(&mut self, goal: &Goal, order: impl Iterator<Item = usize>) {
        let mut known = HashMap::new();
        self.classes.clear();
        for index in order {
            let class = *known.entry(self.cover.groups_of(index)).or_insert(self.classes.len());
            if class == self.classes.len() {
                self.classes.push(Class { best: index, size: 0, targets: 0, room: 0 });
            }
            let (class, candidate) = (&mut self.classes[class], &self.candidates[index]);
            class.size += 1;
            class.targets += usize::from(candidate.is_target());
            class.room += candidate.available();
        }
        self.reserve = self.steps_left / 2;
        self.extend(goal, 0, 0);
    }

    /// Tries the core that is picked, and every core that adds classes from `next` on. Each level costs
    /// a step for each class, so the depth is at most the root of the budget.
    fn extend(&mut self, goal: &Goal, next: usize, depth: usize) {
        if !self.is_promising(goal, next) {
            return;
        }
        // The first cluster often settles which groups the rest must be in, so greed is tried once more.
        if depth <= 1 || self.cover.has_enough(goal) {
            self.try_filled(goal, Fill::Best);
            self.try_filled(goal, Fill::OfItsGroups);
        }
        let length = self.picked.len();
        let most_targets = self.targets().min(goal.clusters.max);
        for class in next..self.classes.len() {
            let is_perfect = self.best.as_ref().is_some_and(|best| best.targets == most_targets);
            if is_perfect || length >= goal.clusters.max {
                return;
            }
            if self.steps_left <= self.reserve {
                self.was_cut_short = true;
                return;
            }
            let candidate = self.classes[class].best;
            if self.cover.opens_group(candidate) && self.cover.admits(goal, candidate) {
                self.pick(candidate);
                self.extend(goal, class + 1, depth + 1);
                self.unpick_to(length);
            }
        }
    }

    /// Whether the picked core, with classes from `next` on, could lead to a better choice than the best.
    fn is_promising(&mut self, goal: &Goal, next: usize) -> bool {
        let slots = goal.clusters.max.saturating_sub(self.picked.len());
        let to_beat = self.best.as_ref().map(|best| best.targets);
        self.spend(self.picked.len() + 1);
        if Some(self.targets_among(&self.picked).saturating_add(slots)) <= to_beat
            || slots == 0 && !self.cover.has_enough(goal)
        {
            return false;
        }

        self.spend(self.classes.len());
        let (mut size, mut targets, mut room) = (0, 0, 0);
        let mut is_counted = vec![false; self.cover.group_count()];
        // By dimension: how many groups could yet be opened, and the most that one cluster opens.
        let mut within_reach = vec![0; goal.dimensions.len()];
        let mut widest = within_reach.clone();
        let mut opened = within_reach.clone();
        for (index, class) in self.classes.iter().enumerate() {
            let may_open = index >= next && slots > 0;
            if self.cover.opens_group(class.best)
                && !(may_open && self.cover.admits(goal, class.best))
            {
                continue;
            }
            size += class.size;
            targets += class.targets;
            room += class.room;
            opened.fill(0);
            for group in self.cover.new_groups(class.best) {
                opened[group.dimension] += 1;
                widest[group.dimension] = opened[group.dimension].max(widest[group.dimension]);
                if !std::mem::replace(&mut is_counted[group.id], true) {
                    within_reach[group.dimension] += 1;
                }
            }
        }
        let can_be_met = |dimension: usize| {
            let most = slots.saturating_mul(widest[dimension]).min(within_reach[dimension]);
            self.cover.missing(goal, dimension) <= most
        };
        size >= goal.clusters.min
            && room >= goal.replicas as i64
            && Some(targets) > to_beat
            && (0..goal.dimensions.len()).all(can_be_met)
    }

    /// Fills the picked core up, and notes the result if it is valid and the best so far.
    fn try_filled(&mut self, goal: &Goal, fill: Fill) {
        self.spend(self.candidates.len());
        let core = self.picked.len();
        let mut is_picked = vec![false; self.candidates.len()];
        for index in &self.picked {
            is_picked[*index] = true;
        }
        self.pick_all(goal, &mut is_picked, |cover, index| cover.brings_nearer(goal, index));
        if self.cover.has_enough(goal) {
            let needed = self.picked.len();
            if fill == Fill::OfItsGroups {
                self.pick_all(goal, &mut is_picked, |cover, index| !cover.opens_group(index));
            }
            self.pick_all(goal, &mut is_picked, |_, _| true);
            if self.picked.len() >= goal.clusters.min
                && let Some(clusters) = self.with_room(goal, needed, &is_picked)
            {
                let targets = self.targets_among(&clusters);
                if self.best.as_ref().is_none_or(|best| targets > best.targets) {
                    self.best = Some(Choice { clusters, targets });
                }
            }
        }
        self.unpick_to(core);
    }

    /// Picks the wanted candidates in order, as far as each `maxGroups` allows.
    fn pick_all(
        &mut self,
        goal: &Goal,
        is_picked: &mut [bool],
        is_wanted: impl Fn(&Cover, usize) -> bool,
    ) {
        for (index, is_picked) in is_picked.iter_mut().enumerate() {
            if self.picked.len() >= goal.clusters.max {
                return;
            }
            if !*is_picked && is_wanted(&self.cover, index) && self.cover.admits(goal, index) {
                *is_picked = true;
                self.pick(index);
            }
        }
    }

    /// The picked clusters. While room is short, the worst are swapped for the roomiest others of the
    /// open groups, but never the first `needed`.
    fn with_room(&self, goal: &Goal, needed: usize, is_picked: &[bool]) -> Option<Vec<usize>> {
        let room_of = |index: usize| self.candidates[index].available();
        let mut clusters = self.picked.clone();
        let mut short = goal.replicas as i64 - clusters.iter().copied().map(room_of).sum::<i64>();
        if short <= 0 {
            return Some(clusters);
        }
        let others = (0..is_picked.len())
            .filter(|index| !is_picked[*index] && !self.cover.opens_group(*index));
        let mut others: BinaryHeap<_> =
            others.map(|index| (room_of(index), Reverse(index))).collect();
        for index in clusters[needed..].iter_mut().rev() {
            let mut roomiest = others.peek_mut()?;
            let (room, Reverse(other)) = *roomiest;
            if short > 0 && room > room_of(*index) {
                short -= room - room_of(*index);
                *roomiest = (room_of(*index), Reverse(*index));
                *index = other;
            }
        }
        (short <= 0).then_some(clusters)
    }
}
