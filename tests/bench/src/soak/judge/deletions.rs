//! Each deletion on a member needs a stored order, and each order a reason.

use super::findings::Findings;
use crate::soak::applications::{Application, Id, Role};
use crate::soak::clock::{HubTime, MemberTime};
use crate::soak::history::{History, State, WorkState};

struct Deletion<'a> {
    history: &'a History,
    member: &'a str,
    id: &'a Id,
    revision: u64,
    time: MemberTime,
}

pub(super) fn check(history: &History, findings: &mut Findings) {
    for ((member, id), lives) in history.lives.iter().filter(|((cluster, _), _)| cluster != "hub") {
        for life in lives {
            let Some(time) = life.ended else { continue };
            let revision = life.last_revision();
            let what = format!("{id} on {member}, UID {}, at revision {revision}", life.uid);
            findings.deletions += 1;
            Deletion { history, member, id, revision, time }.judge(what, findings);
        }
    }
}

/// Whether the user had certainly deleted this revision's template before that moment.
pub(super) fn is_users(history: &History, id: &Id, revision: u64, time: MemberTime) -> bool {
    history.lives("hub", id).iter().any(|template| {
        let is_earlier = template.ended.is_some_and(|ended| history.clock.after(ended) < time);
        is_earlier && template.last_revision() == revision
    })
}

impl Deletion<'_> {
    fn judge(&self, what: String, findings: &mut Findings) {
        let orders = self.orders();
        let any = |is_so: &dyn Fn(HubTime) -> bool| orders.iter().copied().any(is_so);
        match self.id.role() {
            // The user deletes no claim, and nothing that owns one.
            Some(Role::Claim) => findings.lost_claims.push(what),
            _ if orders.is_empty() => findings.unordered.push(what),
            _ if any(&|order| self.history.user_had_deleted(self.id, self.revision, order)) => {}
            Some(Role::Workload(application)) => {
                if any(&|order| self.was_replaced(application, order)) {
                    findings.moves += 1;
                } else if !any(&|order| !self.was_known_to_run(order)) {
                    findings.unreplaced.push(what);
                }
            }
            Some(Role::Supporting(application)) => {
                if !any(&|order| !self.workload_stayed(application, order)) {
                    findings.stripped.push(what);
                }
            }
            // Every member is a target, so only the user may have it deleted.
            Some(Role::Pinned) | None => findings.unordered.push(what),
        }
    }

    fn work(&self) -> &[WorkState] {
        let place = (self.member.to_owned(), self.id.clone());
        self.history.works.get(&place).map_or(&[], Vec::as_slice)
    }

    /// A copy that has never run needs no replacement. A cancelled move leaves such copies.
    fn was_known_to_run(&self, order: HubTime) -> bool {
        let earlier = self.work().iter().rev().skip_while(|state| state.since > order);
        earlier.take_while(|state| !state.is_deleted).any(|state| state.is_reported_healthy)
    }

    /// When the orders were stored that may have caused this. An agent that is cut off may still
    /// carry out one that has been withdrawn, so an order counts until the agent has answered.
    fn orders(&self) -> Vec<HubTime> {
        let (clock, states) = (&self.history.clock, self.work());
        let mut orders = Vec::new();
        for (index, state) in states.iter().enumerate() {
            let is_new =
                state.orders_deletion && (index == 0 || !states[index - 1].orders_deletion);
            if !is_new || state.revision < self.revision {
                continue;
            }
            let answer = states[index..].iter().find(|later| later.is_answered);
            let is_in_time = answer.is_none_or(|answer| self.time <= clock.after(answer.since));
            if clock.before(state.since) < self.time && is_in_time {
                orders.push(state.since);
            }
        }
        orders
    }

    /// Between the binding's giving this member up and the order, a member that it named instead ran
    /// the workload. And that member had all that the workload needs before this copy went.
    fn was_replaced(&self, application: &Application, order: HubTime) -> bool {
        let history = self.history;
        let states = history.bindings.get(self.id).map_or(&[][..], Vec::as_slice);
        let until_order = &states[..states.partition_point(|state| state.since <= order)];
        let mut without_member = until_order
            .iter()
            .rev()
            .take_while(|state| state.targets.iter().all(|target| target != self.member));
        without_member.any(|binding| {
            let from = history.clock.before(binding.since);
            let until = history.clock.after(order).min(self.time);
            // Under stages, a member that takes over gets the last good release.
            let least = if self.id.is_in_stages() { 0 } else { self.revision };
            let runs = |state: &State| state.is_healthy && state.revision >= least;
            binding.targets.iter().any(|target| {
                let is_there = |need| history.was(target, need, from..=self.time, |_| true);
                history.was(target, self.id, from..=until, runs)
                    && application.needs().iter().all(is_there)
            })
        })
    }

    /// One copy of the workload was on this member from before the order until after the deletion.
    fn workload_stayed(&self, application: &Application, order: HubTime) -> bool {
        self.history.lives(self.member, &application.workload()).iter().any(|copy| {
            copy.began() <= self.history.clock.before(order)
                && copy.ended.is_none_or(|ended| ended > self.time)
        })
    }
}
