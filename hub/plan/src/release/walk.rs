//! One pass over a release's clusters: their stages, and which of them have passed.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use towline_api::policy::{Policy, Rollout, Stage};
use towline_api::release::{LAST_STAGE, Release, StageStatus};

use super::situation::PolicySituation;
use super::standing::{Standing, Standings};
use crate::model::{Assigned, Traits, allowed_silent, earliest};
use crate::select::clusters::takes;

/// Stored times are cut to a whole second.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);

/// The first stage that selects the cluster. `None` if it goes last.
pub fn stage_of<'a>(rollout: &'a Rollout, cluster: &str, traits: &Traits) -> Option<&'a Stage> {
    rollout.stages.iter().find(|stage| takes(&stage.clusters, cluster, traits))
}

/// One stage, and its targets in order of name.
pub(super) struct Group<'a> {
    pub(super) stage: Stage,
    pub(super) clusters: Vec<(&'a str, &'a Standing<'a>)>,
}

/// The last stage is there only if it has a cluster. One that is being left counts until it has passed.
pub(super) fn groups<'a>(
    situation: &PolicySituation,
    rollout: &Rollout,
    standings: &'a Standings<'a>,
    assigned: &Assigned,
) -> Vec<Group<'a>> {
    let last = Stage { name: LAST_STAGE.into(), ..Stage::default() };
    let stages = rollout.stages.iter().cloned().chain([last]);
    let mut groups: Vec<_> = stages.map(|stage| Group { stage, clusters: Vec::new() }).collect();
    for (cluster, standing) in &standings.clusters {
        let Some(member) = situation.fleet.get(*cluster) else { continue };
        let is_under_way = assigned.of(cluster).started.is_some() && !standing.leaving.is_empty();
        let selects = |group: &&mut Group| takes(&group.stage.clusters, cluster, &member.traits);
        if let Some(group) =
            groups.iter_mut().find(selects).filter(|_| standing.is_target() || is_under_way)
        {
            group.clusters.push((cluster, standing));
        }
    }
    groups.retain(|group| group.stage.name != LAST_STAGE || !group.clusters.is_empty());
    groups
}

/// What keeps a stage from ending, besides the clusters that it has yet to start.
#[derive(Default)]
pub(super) struct Troubles {
    /// The clusters that were started and have not passed, each with why.
    pub(super) under_way: Vec<String>,
    /// The clusters that passed, and are no longer healthy.
    pub(super) ailing: Vec<String>,
    /// The other clusters that are out of touch.
    pub(super) silent: Vec<String>,
}

pub(super) struct Walk<'a> {
    pub(super) situation: &'a PolicySituation,
    pub(super) policy: &'a Policy,
    pub(super) rollout: &'a Rollout,
    pub(super) release: &'a Release,
    pub(super) unplaced: Option<&'a str>,
    pub(super) assigned: Assigned,
    pub(super) wake_after: Option<Duration>,
}

impl Walk<'_> {
    pub(super) fn has_release(&self, cluster: &str) -> bool {
        self.assigned.of(cluster).release == Some(self.release.spec.number)
    }

    pub(super) fn has_passed(&self, cluster: &str) -> bool {
        self.has_release(cluster) && self.assigned.of(cluster).started.is_none()
    }

    pub(super) fn wake_at(&mut self, time: Timestamp) {
        let left = time.duration_since(self.situation.clock.now).try_into().unwrap_or_default();
        self.wake_after = earliest(self.wake_after, Some(left));
    }

    /// Whether `span` has passed since a stored time. If not, it notes when to look again.
    pub(super) fn has_lasted(&mut self, since: Timestamp, span: SignedDuration) -> bool {
        let due = since.checked_add(span + ROUNDING).unwrap_or(Timestamp::MAX);
        let has_lasted = span.is_zero() || due <= self.situation.clock.now;
        if !has_lasted {
            self.wake_at(due);
        }
        has_lasted
    }

    fn why_not_healthy(&self, standing: &Standing) -> Option<String> {
        let is_leaving = !standing.has_objects && !standing.leaving.is_empty();
        (standing.why_not_healthy().or_else(|| self.unplaced.map(Into::into)))
            .or_else(|| is_leaving.then(|| "its copies are being moved".into()))
    }

    /// Notes the clusters that have been healthy with all of the release for `minReadySeconds`.
    pub(super) fn pass_healthy(&mut self, groups: &[Group]) {
        // Until every object has its clusters, it is not known which are targets.
        if self.unplaced.is_some() {
            return;
        }
        let mut under_way = BTreeSet::new();
        for Group { stage, clusters } in groups {
            let seconds = stage.min_ready_seconds.unwrap_or(self.rollout.min_ready_seconds);
            let min_ready = SignedDuration::from_secs(seconds.max(0).into());
            for (cluster, standing) in clusters {
                let has_passed = self.assigned.of(cluster).started.is_none()
                    || self.situation.is_in_touch(cluster)
                        && self.why_not_healthy(standing).is_none()
                        && self.has_lasted(standing.healthy_since, min_ready);
                if !has_passed {
                    under_way.insert(*cluster);
                }
            }
        }
        let targets: BTreeSet<_> =
            groups.iter().flat_map(|group| &group.clusters).map(|(cluster, _)| *cluster).collect();
        // One that was emptied before it passed has proved nothing, and is like any that may join.
        self.assigned.listed.retain(|cluster, assignment| {
            let has_left = assignment.started.is_some() && !targets.contains(cluster.as_str());
            assignment.started =
                assignment.started.filter(|_| under_way.contains(cluster.as_str()));
            !has_left
        });
    }

    pub(super) fn troubles(&self, group: &Group) -> Troubles {
        let mut troubles = Troubles::default();
        for (cluster, standing) in &group.clusters {
            let is_in_touch = self.situation.is_in_touch(cluster);
            if self.assigned.of(cluster).started.is_some() {
                let why = match self.why_not_healthy(standing) {
                    _ if !is_in_touch => "it fell silent after it was given the release".into(),
                    Some(why) => why,
                    None => "it must stay healthy for minReadySeconds".into(),
                };
                troubles.under_way.push(format!("{cluster}: {why}"));
            } else if !is_in_touch {
                troubles.silent.push((*cluster).into());
            } else if let Some(why) =
                self.why_not_healthy(standing).filter(|_| self.has_release(cluster))
            {
                troubles.ailing.push(format!("{cluster}: {why}"));
            }
        }
        troubles
    }

    /// How many of the release's targets may be out of touch.
    pub(super) fn allowed_silent(&self, groups: &[Group]) -> usize {
        let targets = groups.iter().map(|group| group.clusters.len()).sum();
        allowed_silent(self.policy.spec.towline.rules.max_silent.as_ref(), targets)
    }

    /// Fills in the stage's counts.
    pub(super) fn count(&self, group: &Group, status: &mut StageStatus) {
        let count = |holds: &dyn Fn(&str) -> bool| {
            let count = group.clusters.iter().filter(|(cluster, _)| holds(cluster)).count();
            u32::try_from(count).unwrap_or(u32::MAX)
        };
        status.targets = count(&|_| true);
        status.started = count(&|cluster| self.has_release(cluster));
        status.passed = count(&|cluster| self.has_passed(cluster));
        status.silent = count(&|cluster| !self.situation.is_in_touch(cluster));
    }
}

impl Troubles {
    pub(super) fn add(&mut self, other: Self) {
        self.under_way.extend(other.under_way);
        self.ailing.extend(other.ailing);
        self.silent.extend(other.silent);
    }
}
