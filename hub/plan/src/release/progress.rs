//! The next status of a policy's latest release: under way, halted, rolled back or succeeded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use towline_api::policy::{OnFailure, Policy, Rollout};
use towline_api::release::{Release, ReleaseState, ReleaseStatus, StageState, StageStatus};
use towline_api::status::DEGRADED;

use super::approvals::record_approval;
use super::failure::{Judgement, judge};
use super::situation::PolicySituation;
use super::standing::{Standings, standings};
use super::walk::{Group, Walk, groups};
use crate::model::{
    Assigned, Assignment, ClusterCopy, Reason, Verdict, clip, earliest, some_of, whole_seconds,
};
use crate::status::conditions::Conditions;

const MAX_LISTED: usize = 200;

/// Also returns when time alone could change it.
pub(super) fn advance(
    situation: &PolicySituation,
    policy: &Policy,
    rollout: &Rollout,
    release: &Release,
) -> (ReleaseStatus, Option<Duration>) {
    let mut status = release.status.clone();
    let now = situation.clock.now;
    let mut conditions = Conditions::new(&status.common, release.generation(), now);
    if situation.releases.is_at_rest() {
        return (ReleaseStatus { common: conditions.renewed(), ..status }, None);
    }

    let standings = standings(situation, release, false);
    let assigned = assigned_so_far(situation, release);
    let groups = groups(situation, rollout, &standings, &assigned);
    let unplaced = standings.unplaced.as_deref();
    let mut walk =
        Walk { situation, policy, rollout, release, unplaced, assigned, wake_after: None };
    if status.state != ReleaseState::RolledBack {
        status.stages = stage_statuses(situation, release, &groups);
        walk.pass_healthy(&groups);
    }
    if status.state == ReleaseState::Progressing {
        note_failure(&mut walk, &standings, &groups, &mut status);
    }

    let mut ready = match (return_to(situation, rollout, release, &status), status.state) {
        (Some(earlier), _) => roll_back(&mut walk, &groups, earlier, &mut status),
        (None, ReleaseState::Halted) => halted(rollout, &status),
        (None, ReleaseState::Succeeded) => {
            walk.catch_up(&groups);
            released(&walk, &groups, &mut status)
        }
        (None, _) => go_on(&mut walk, &groups, &mut status),
    };
    walk.catch_up_with_last_good(&groups);
    if status.state != ReleaseState::RolledBack {
        for (group, stage) in groups.iter().zip(&mut status.stages) {
            walk.count(group, stage);
        }
    }
    status.excused = excused(&walk, &groups);
    status.assignments = Some(walk.assigned.stored());

    if let Some(asked) = release.spec.undo_to.filter(|asked| status.rolled_back_to != Some(*asked))
    {
        ready.message += &format!(
            "; undoTo is ignored, because release {asked} is no earlier one that succeeded"
        );
    }
    let degraded = match status.failure.as_str() {
        "" => Verdict::no(Reason::WithinDeadline, "no part of it is refused or Degraded"),
        failure => Verdict::yes(ready.reason, failure),
    };
    conditions.set(DEGRADED, degraded);
    status.common = conditions.finish(ready, false);
    (status, walk.wake_after)
}

/// A new release takes the assignments over from the one before it.
fn assigned_so_far(situation: &PolicySituation, release: &Release) -> Assigned {
    let stored = situation.releases.assigned();
    let mut assigned = stored.cloned().unwrap_or_default();
    if release.status.assignments.is_none() {
        let copies = situation.parts.values().flat_map(|part| &part.copies);
        let others = Assignment::to(assigned.others);
        for copy in copies.filter(|_| assigned.others != release.spec.last_good) {
            assigned.listed.entry(copy.cluster().into()).or_insert(others);
        }
        assigned.listed.values_mut().for_each(|assignment| assignment.started = None);
        assigned.others = release.spec.last_good;
    }
    assigned.listed.retain(|cluster, _| situation.fleet.contains_key(cluster));
    assigned
}

/// One for each group, with what is stored under its name, and any new approval.
fn stage_statuses(
    situation: &PolicySituation,
    release: &Release,
    groups: &[Group],
) -> Vec<StageStatus> {
    let status_of = |Group { stage, .. }: &Group| {
        let stored = release.status.stages.iter().find(|stored| stored.name == stage.name);
        let mut status =
            StageStatus { name: stage.name.clone(), ..stored.cloned().unwrap_or_default() };
        if release.status.state == ReleaseState::Progressing {
            let is_finished = status.finished_at.is_some();
            status.state = if is_finished { StageState::Passed } else { StageState::Pending };
            status.message.clear();
            if stage.approval {
                record_approval(situation, release, &mut status);
            }
        }
        status
    };
    groups.iter().map(status_of).collect()
}

/// Halts the release if it has failed on a cluster.
fn note_failure(
    walk: &mut Walk,
    standings: &Standings,
    groups: &[Group],
    status: &mut ReleaseStatus,
) {
    let Walk { situation, release, unplaced, .. } = *walk;
    for (cluster, standing) in &standings.clusters {
        if !walk.has_release(cluster) {
            continue;
        }
        let started = walk.assigned.of(cluster).started;
        match judge(situation, release, cluster, standing, unplaced, started) {
            Judgement::NotFailed(wake_after) => {
                walk.wake_after = earliest(walk.wake_after, wake_after)
            }
            Judgement::Failed(why) => {
                status.state = ReleaseState::Halted;
                status.failure = clip(format!("{cluster}: {why}"));
                let has_it = |group: &Group| group.clusters.iter().any(|(name, _)| name == cluster);
                if let Some(index) = groups.iter().position(has_it) {
                    status.stage.clone_from(&groups[index].stage.name);
                }
                if let Some(stage) =
                    status.stages.iter_mut().find(|stage| stage.name == status.stage)
                {
                    (stage.state, stage.message) = (StageState::Failed, status.failure.clone());
                }
                return;
            }
        }
    }
}

/// The release that the clusters are to go back to, if they are.
fn return_to(
    situation: &PolicySituation,
    rollout: &Rollout,
    release: &Release,
    status: &ReleaseStatus,
) -> Option<u32> {
    let last_good =
        release.spec.last_good.filter(|number| situation.releases.get(*number).is_some());
    // Only what has passed every gate may go out with none.
    let has_succeeded = |number: &u32| {
        let earlier = situation.releases.get(*number).filter(|_| *number < release.spec.number);
        Some(*number) == last_good
            || earlier.is_some_and(|one| one.status.state == ReleaseState::Succeeded)
    };
    let is_due = status.state == ReleaseState::Halted && rollout.on_failure == OnFailure::RollBack;
    let undo_to = release.spec.undo_to.filter(has_succeeded);
    undo_to.or(status.rolled_back_to).or(last_good.filter(|_| is_due))
}

/// Returns every cluster that has something newer, at once.
fn roll_back(
    walk: &mut Walk,
    groups: &[Group],
    earlier: u32,
    status: &mut ReleaseStatus,
) -> Verdict {
    let situation = walk.situation;
    let returned = Assignment { returned: true, ..Assignment::to(Some(earlier)) };
    if walk.assigned.others != Some(earlier) {
        let others = Assignment::to(walk.assigned.others);
        let with_copies =
            situation.parts.values().flat_map(|part| &part.copies).map(|copy| copy.cluster());
        let targets = groups.iter().flat_map(|group| &group.clusters).map(|(cluster, _)| *cluster);
        for cluster in targets.chain(with_copies).filter(|name| situation.fleet.contains_key(*name))
        {
            walk.assigned.listed.entry(cluster.into()).or_insert(others);
        }
        walk.assigned.others = Some(earlier);
    }
    for assignment in
        walk.assigned.listed.values_mut().filter(|one| one.release > Some(earlier) || one.returned)
    {
        *assignment = returned;
    }
    (status.state, status.rolled_back_to) = (ReleaseState::RolledBack, Some(earlier));

    let mut returning = BTreeMap::new();
    if let Some(release) = situation.releases.get(earlier) {
        let all = standings(situation, release, true);
        for (cluster, standing) in
            all.clusters.iter().filter(|(name, _)| walk.assigned.of(name) == returned)
        {
            let why = standing.why_not_healthy().or_else(|| all.unplaced.clone());
            returning.extend(why.map(|why| (*cluster, why)));
        }
    }
    let added = walk.release.spec.objects.iter().filter(|object| object.added_in > Some(earlier));
    for part in added.filter_map(|object| situation.parts.get(&object.object.key())) {
        let is_going = |copy: &&Arc<ClusterCopy>| {
            !copy.is_removed()
                && walk.assigned.of(copy.cluster()) == returned
                && part.spec().is_some_and(|spec| spec.is_left_out_on(copy.cluster()))
        };
        for copy in part.copies.iter().filter(is_going) {
            returning
                .entry(copy.cluster())
                .or_insert_with(|| format!("{} is not removed", copy.key()));
        }
    }
    status.returning = u32::try_from(returning.len()).unwrap_or(u32::MAX);
    let why = if status.failure.is_empty() { "it was undone" } else { &status.failure };
    let mut message = format!("it was rolled back to release {earlier}: {why}");
    if !returning.is_empty() {
        let each = returning.iter().map(|(cluster, why)| format!("{cluster}: {why}"));
        message += &format!("; not back yet: {}", some_of(each, "; "));
    }
    Verdict::no(Reason::RolledBack, message)
}

fn halted(rollout: &Rollout, status: &ReleaseStatus) -> Verdict {
    let mut message = format!("it is halted at stage {}: {}", status.stage, status.failure);
    if rollout.on_failure == OnFailure::RollBack {
        message += "; there is no good release to go back to";
    }
    Verdict::no(Reason::ReleaseHalted, message)
}

fn go_on(walk: &mut Walk, groups: &[Group], status: &mut ReleaseStatus) -> Verdict {
    let release = walk.release;
    if groups.iter().all(|group| group.clusters.is_empty()) && !release.spec.objects.is_empty() {
        // It would count as good, and the first cluster to join would get it with no gate.
        let why = walk.unplaced.unwrap_or("none of its objects has a cluster");
        return Verdict::no(Reason::NoTargets, why);
    }
    if walk.only_compares() {
        let message = "the policy's apply strategy is ReportDiff, so no cluster is started";
        return Verdict::no(Reason::ReleaseBlocked, message);
    }
    if changes_nothing(walk, groups) {
        let clusters = groups.iter().flat_map(|group| &group.clusters);
        for (cluster, _) in clusters.filter(|(cluster, _)| walk.situation.is_in_touch(cluster)) {
            walk.assigned
                .listed
                .insert((*cluster).into(), Assignment::to(Some(release.spec.number)));
        }
        for stage in &mut status.stages {
            stage.state = StageState::Passed;
            stage.finished_at.get_or_insert(whole_seconds(walk.situation.clock.now));
        }
    } else if let Some((stage, waits)) = walk.through_stages(groups, &mut status.stages) {
        status.stage = stage;
        return match waits.reason {
            Reason::Releasing | Reason::Soaking | Reason::WaitingForWindow
                if release.spec.paused =>
            {
                Verdict::no(Reason::ReleasePaused, format!("it is paused; {}", waits.message))
            }
            _ => waits,
        };
    }

    // Each stage went on without these, because the two policies' stages may be in another order.
    let mut clusters = groups.iter().flat_map(|group| &group.clusters);
    let held = clusters.find_map(|(cluster, standing)| {
        Some((cluster, standing.held_dependency.filter(|_| walk.has_release(cluster))?))
    });
    if let Some((cluster, dependency)) = held {
        let key = dependency.object.key();
        let message =
            format!("{cluster}: {key} waits for the release of another policy that needs it");
        return Verdict::no(Reason::Releasing, message);
    }

    // From now on it is what a cluster gets when it joins. The targets that it went without stay as they are.
    let others = Assignment::to(walk.assigned.others);
    let targets: BTreeSet<_> =
        groups.iter().flat_map(|group| &group.clusters).map(|(cluster, _)| *cluster).collect();
    for (cluster, standing) in groups.iter().flat_map(|group| &group.clusters) {
        let is_empty = others.release.is_none() && !standing.has_copies;
        walk.assigned.listed.entry((*cluster).into()).or_insert(Assignment { is_empty, ..others });
    }
    walk.assigned.listed.retain(|cluster, _| targets.contains(cluster.as_str()));
    walk.assigned.others = Some(release.spec.number);
    status.state = ReleaseState::Succeeded;
    status.succeeded_at = Some(whole_seconds(walk.situation.clock.now));
    status.stage.clear();
    released(walk, groups, status)
}

/// Whether every target already runs the release, so that no gate has anything to guard. That is so when
/// stages are added to a policy, and after a revert.
fn changes_nothing(walk: &Walk, groups: &[Group]) -> bool {
    let Walk { situation, release, .. } = *walk;
    let clusters = || groups.iter().flat_map(|group| &group.clusters);
    let is_revert = || {
        let last_good = release.spec.last_good.and_then(|number| situation.releases.get(number));
        last_good.is_some_and(|good| {
            let mut pairs = good.spec.objects.iter().zip(&release.spec.objects);
            good.spec.objects.len() == release.spec.objects.len()
                && pairs.all(|(old, new)| old.content.is_same_but_for_count(&new.content))
        })
    };
    // A cluster that got the same from a release that never succeeded has not passed the gates with it.
    let is_settled = |cluster: &str| {
        let has = walk.assigned.of(cluster).release;
        has.is_none() || has <= release.spec.last_good
    };
    let (in_touch, silent): (Vec<_>, Vec<_>) =
        clusters().partition(|(cluster, _)| situation.is_in_touch(cluster));
    walk.unplaced.is_none()
        && silent.len() <= walk.allowed_silent(groups)
        && silent.iter().all(|(cluster, _)| walk.assigned.of(cluster).started.is_none())
        && in_touch.iter().all(|(_, standing)| {
            standing.why_not_healthy().is_none() && standing.held_dependency.is_none()
        })
        && (is_revert()
            || clusters()
                .all(|(cluster, standing)| is_settled(cluster) && standing.undone().is_none()))
}

fn released(walk: &Walk, groups: &[Group], status: &mut ReleaseStatus) -> Verdict {
    for stage in &mut status.stages {
        stage.state = StageState::Passed;
    }
    let clusters = groups.iter().flat_map(|group| &group.clusters).map(|(cluster, _)| *cluster);
    let passed = Assignment::to(Some(walk.release.spec.number));
    let behind: Vec<_> = clusters.filter(|cluster| walk.assigned.of(cluster) != passed).collect();
    let mut message = String::from("it has passed every stage");
    if !behind.is_empty() {
        message += &format!("; yet to catch up: {}", some_of(behind, ", "));
    }
    Verdict::yes(Reason::Released, message)
}

/// The silent targets that the release goes without. If there are too many, it excuses none.
fn excused(walk: &Walk, groups: &[Group]) -> Vec<String> {
    let clusters = groups.iter().flat_map(|group| &group.clusters).map(|(cluster, _)| *cluster);
    let is_silent = |cluster: &&str| {
        !walk.situation.is_in_touch(cluster) && walk.assigned.of(cluster).started.is_none()
    };
    let mut silent: Vec<_> = clusters.filter(is_silent).collect();
    if silent.len() > walk.allowed_silent(groups) {
        return Vec::new();
    }
    let has_succeeded = walk.assigned.others == Some(walk.release.spec.number);
    silent.retain(|cluster| !(has_succeeded && walk.has_release(cluster)));
    silent.into_iter().take(MAX_LISTED).map(Into::into).collect()
}
