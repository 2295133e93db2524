//! Taking a release through its stages: which clusters pass, and which are started.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use towline_api::policy::{Policy, Rollout, Stage};
use towline_api::release::{LAST_STAGE, Release, StageState, StageStatus};

use super::situation::PolicySituation;
use super::standing::{Standing, Standings};
use crate::model::{
    Assigned, Assignment, Original, Reason, Traits, Verdict, allowed_silent, allowed_unavailable,
    earliest, some_of, whole_seconds,
};
use crate::render::overrides::apply_overrides;
use crate::schedule_window::{WindowState, window_state};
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
struct Troubles {
    /// The clusters that were started and have not passed, each with why.
    under_way: Vec<String>,
    /// The clusters that passed, and are no longer healthy.
    ailing: Vec<String>,
    /// The other clusters that are out of touch.
    silent: Vec<String>,
}

/// Why the clusters that are in touch and were not started must wait.
#[derive(Default)]
struct Unstarted {
    /// For the budget, for a pause to end, or for a newer release.
    queued: usize,
    /// For a window, with when the first opens.
    closed: Option<(Timestamp, String)>,
    /// For something that a user must mend.
    blocked: Vec<String>,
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

    fn has_passed(&self, cluster: &str) -> bool {
        self.has_release(cluster) && self.assigned.of(cluster).started.is_none()
    }

    pub(super) fn wake_at(&mut self, time: Timestamp) {
        let left = time.duration_since(self.situation.clock.now).try_into().unwrap_or_default();
        self.wake_after = earliest(self.wake_after, Some(left));
    }

    /// Whether `span` has passed since a stored time. If not, it notes when to look again.
    fn has_lasted(&mut self, since: Timestamp, span: SignedDuration) -> bool {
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
        for (cluster, assignment) in &mut self.assigned.listed {
            assignment.started =
                assignment.started.filter(|_| under_way.contains(cluster.as_str()));
        }
    }

    fn troubles(&self, group: &Group) -> Troubles {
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

    /// Whether the stage's window is open for the cluster. If not, `waiting` is told why.
    fn is_window_open(&mut self, stage: &Stage, cluster: &str, waiting: &mut Unstarted) -> bool {
        let (Some(window), Some(member)) = (&stage.window, self.situation.fleet.get(cluster))
        else {
            return true;
        };
        match window_state(window, &member.traits.labels, self.situation.clock.now) {
            Ok(WindowState::Open { .. }) => return true,
            Ok(WindowState::Closed { opens }) => {
                self.wake_at(opens);
                if waiting.closed.as_ref().is_none_or(|(first, _)| opens < *first) {
                    waiting.closed = Some((opens, cluster.into()));
                }
            }
            Err(why) => waiting.blocked.push(format!("{cluster}: {why}")),
        }
        false
    }

    /// Why the cluster would get only part of the release.
    fn why_incomplete(&self, cluster: &str, standing: &Standing) -> Option<String> {
        let traits = &self.situation.fleet.get(cluster)?.traits;
        let stored = |id| self.situation.manifests.get(id).map(|manifest| &manifest.original);
        standing.unsent.iter().find_map(|object| {
            let (key, content) = (object.object.key(), &object.content);
            let overrides = content.overrides.iter().map(|id| match stored(id) {
                Some(Original::Override(policy)) => Some(policy.clone()),
                _ => None,
            });
            let (Some(Original::Template(template)), Some(overrides)) =
                (stored(&content.template), overrides.collect::<Option<Vec<_>>>())
            else {
                return Some(format!("{key}: its stored manifest is missing"));
            };
            if overrides.is_empty() {
                return None;
            }
            let (template, mut object) = (template.to_template(), template.manifest.to_value());
            let outcome =
                apply_overrides(&overrides, &template, cluster, traits, &mut object, |_, _, _| {});
            outcome.err().map(|failure| format!("{key}: {failure}"))
        })
    }

    /// Starts as many clusters as the budget has room for, beside `unavailable` others.
    fn start(&mut self, group: &Group, unavailable: usize) -> Unstarted {
        let Group { stage, clusters } = group;
        let most = stage.max_unavailable.as_ref().unwrap_or(&self.rollout.max_unavailable);
        let mut turns = allowed_unavailable(most, clusters.len()).saturating_sub(unavailable);
        let mut waiting = Unstarted::default();
        for (cluster, standing) in clusters {
            if self.has_release(cluster)
                || !self.can_be_started(cluster)
                || !self.is_window_open(stage, cluster, &mut waiting)
            {
                continue;
            }
            if turns == 0 || self.release.spec.paused || self.release.status.outdated {
                waiting.queued += 1;
            } else if let Some(why) = self.why_incomplete(cluster, standing) {
                waiting.blocked.push(format!("{cluster}: {why}"));
            } else {
                turns -= 1;
                let started = Some(whole_seconds(self.situation.clock.now).0);
                let release = Some(self.release.spec.number);
                self.assigned
                    .listed
                    .insert((*cluster).into(), Assignment { release, returned: false, started });
                // It may have nothing to change, so that no Work will tell of it.
                self.wake_after = Some(Duration::ZERO);
            }
        }
        waiting
    }

    /// A suspended cluster is passed over, like one that is excused, and catches up later.
    fn can_be_started(&self, cluster: &str) -> bool {
        self.situation.is_in_touch(cluster) && !self.policy.spec.rules.suspension.covers(cluster)
    }

    /// Gives the last good release to the clusters that were away for it, while the latest cannot reach them.
    pub(super) fn catch_up_with_last_good(&mut self, groups: &[Group]) {
        let others = self.assigned.others;
        for Group { stage, clusters } in groups.iter().filter(|_| !self.release.spec.paused) {
            for (cluster, _) in clusters {
                let has = self.assigned.of(cluster).release;
                if has.is_some()
                    && has < others
                    && others != Some(self.release.spec.number)
                    && self.can_be_started(cluster)
                    && self.is_window_open(stage, cluster, &mut Unstarted::default())
                {
                    self.assigned.listed.remove(*cluster);
                }
            }
        }
    }

    /// Starts the clusters that a release which has succeeded went without.
    pub(super) fn catch_up(&mut self, groups: &[Group]) {
        for group in groups {
            let unavailable = self.troubles(group).under_way.len();
            self.start(group, unavailable);
        }
    }

    /// Takes the release as far as it can go now. Returns the stage that it is at, and what it waits for
    /// there, or `None` once it has passed them all.
    pub(super) fn through_stages(
        &mut self,
        groups: &[Group],
        statuses: &mut [StageStatus],
    ) -> Option<(String, Verdict)> {
        let allowed_silent = self.allowed_silent(groups);
        let mut earlier = Troubles::default();
        for (group, status) in groups.iter().zip(statuses) {
            let waits = match status.finished_at {
                Some(_) => {
                    let own = self.troubles(group);
                    self.start(
                        group,
                        own.under_way.len() + own.ailing.len() + earlier.ailing.len(),
                    );
                    None
                }
                None => self.run_stage(group, status, &earlier, allowed_silent),
            };
            if let Some((state, reason, message)) = waits {
                (status.state, status.message) = (state, message.clone());
                let name = &group.stage.name;
                return Some((
                    name.clone(),
                    Verdict::no(reason, format!("stage {name}: {message}")),
                ));
            }
            status.state = StageState::Passed;
            status.finished_at.get_or_insert(whole_seconds(self.situation.clock.now));
            earlier.add(self.troubles(group));
        }
        // Only the clusters that came late to their stage can be left.
        let late = earlier.under_way.first()?;
        Some((
            groups.last()?.stage.name.clone(),
            Verdict::no(Reason::Releasing, format!("waiting for {late}")),
        ))
    }

    /// What the stage waits for. `None` if it has passed.
    fn run_stage(
        &mut self,
        group: &Group,
        status: &mut StageStatus,
        earlier: &Troubles,
        allowed_silent: usize,
    ) -> Option<(StageState, Reason, String)> {
        let releasing = |message| Some((StageState::Progressing, Reason::Releasing, message));
        if group.stage.approval && status.approved_by.is_empty() {
            let message = "it waits for `towline rollout approve`".into();
            return Some((StageState::WaitingForApproval, Reason::WaitingForApproval, message));
        }
        let was_soaking = status.healthy_since.take();
        if !earlier.ailing.is_empty() {
            return releasing(format!(
                "an earlier stage is not healthy; {}",
                some_of(&earlier.ailing, "; ")
            ));
        }
        if earlier.silent.len() > allowed_silent {
            return releasing(too_silent(&earlier.silent, allowed_silent));
        }
        let before = self.troubles(group);
        let waiting = self.start(group, before.under_way.len() + before.ailing.len());
        let own = self.troubles(group);
        if group.clusters.iter().any(|(cluster, _)| self.has_release(cluster)) {
            status.started_at.get_or_insert(whole_seconds(self.situation.clock.now));
        }

        let unready = [&own.ailing[..], &own.under_way].concat();
        if !unready.is_empty() {
            return releasing(format!("waiting for {}", some_of(&unready, "; ")));
        }
        // A cluster that joins or returns during the soak is late, and does not hold the stage.
        if was_soaking.is_none()
            && let Some(waits) = self.why_unstarted(&waiting)
        {
            return Some(waits);
        }
        if let Some(why) = self.unplaced {
            return releasing(why.into());
        }
        let silent = [&earlier.silent[..], &own.silent].concat();
        if silent.len() > allowed_silent {
            return releasing(too_silent(&silent, allowed_silent));
        }
        let is_proof = |(cluster, _): &&(&str, _)| {
            self.has_passed(cluster) && self.situation.is_in_touch(cluster)
        };
        let Some(latest) =
            group.clusters.iter().filter(is_proof).map(|(_, one)| one.healthy_since).max()
        else {
            let message =
                "none of its clusters can take the release: each is out of touch or suspended";
            return if group.clusters.is_empty() { None } else { releasing(message.into()) };
        };

        let since = was_soaking.map_or(self.situation.clock.now, |since| since.0.max(latest));
        status.healthy_since = Some(whole_seconds(since));
        let soak = group.stage.soak.as_deref().unwrap_or("0s");
        if !self.has_lasted(whole_seconds(since).0, soak.parse().unwrap_or_default()) {
            let message = format!(
                "it is healthy, and must stay so for {soak} from {}",
                whole_seconds(since).0
            );
            return Some((StageState::Soaking, Reason::Soaking, message));
        }
        let late = earlier.under_way.first()?;
        releasing(format!("waiting for {late}"))
    }

    fn why_unstarted(&self, waiting: &Unstarted) -> Option<(StageState, Reason, String)> {
        if !waiting.blocked.is_empty() {
            let message = format!("it cannot start {}", some_of(&waiting.blocked, "; "));
            Some((StageState::Progressing, Reason::ReleaseBlocked, message))
        } else if waiting.queued > 0 && self.release.spec.paused {
            Some((StageState::Progressing, Reason::ReleasePaused, "the release is paused".into()))
        } else if waiting.queued > 0 {
            let message = "the templates have changed, and a newer release follows".into();
            Some((StageState::Progressing, Reason::Superseded, message))
        } else {
            let (opens, cluster) = waiting.closed.as_ref()?;
            let message = format!("its next window opens at {opens}, for {cluster}");
            Some((StageState::WaitingForWindow, Reason::WaitingForWindow, message))
        }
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
    fn add(&mut self, other: Self) {
        self.under_way.extend(other.under_way);
        self.ailing.extend(other.ailing);
        self.silent.extend(other.silent);
    }
}

fn too_silent(silent: &[String], allowed: usize) -> String {
    format!("out of touch: {}; maxSilent excuses {allowed}", some_of(silent, ", "))
}
