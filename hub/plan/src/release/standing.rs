//! How each cluster stands with all the objects of one release.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use towline_api::object::ObjectKey;
use towline_api::release::{Release, ReleasedObject};
use towline_api::status::{READY, SCHEDULED};

use super::situation::{Part, PolicySituation};
use crate::model::{
    APPLICATION_FAILURE, ClusterCopy, Reader, Role, content_mark, deleted_in, facts, released,
};

#[derive(Default)]
pub(super) struct Standing<'a> {
    /// Some object of the release is meant for it.
    pub(super) has_objects: bool,
    /// Something that the release deletes was meant for it.
    pub(super) has_deletions: bool,
    pub(super) has_copies: bool,
    /// The objects whose Work there does not have the release's content.
    pub(super) unsent: Vec<&'a ReleasedObject>,
    /// The workloads that are not yet restarted with a ConfigMap or a Secret of the release.
    pub(super) unrestarted: Vec<&'a ObjectKey>,
    /// One such workload that has no Work there. That holds the cluster, and is no fault of the release.
    absent_reader: Option<&'a ObjectKey>,
    /// The copies that have it, and are not Ready.
    pub(super) unhealthy: Vec<&'a ClusterCopy>,
    /// A dependency that another policy's release holds back there.
    pub(super) held_dependency: Option<&'a ReleasedObject>,
    /// The copies of what the release deletes.
    pub(super) undeleted: Vec<&'a ClusterCopy>,
    /// The copies that have it, on a cluster that they are leaving.
    pub(super) leaving: Vec<&'a ClusterCopy>,
    /// When failover last moved an object off the cluster for being unhealthy.
    pub(super) failed_over: Option<(Timestamp, &'a ObjectKey)>,
    /// Since when all of the copies that are Ready have been so.
    pub(super) healthy_since: Timestamp,
}

pub(super) struct Standings<'a> {
    /// The release's targets, and the clusters that it is leaving.
    pub(super) clusters: BTreeMap<&'a str, Standing<'a>>,
    /// An object that has no cluster. No cluster has all of the release until it does.
    pub(super) unplaced: Option<String>,
}

impl<'a> Standing<'a> {
    /// A config has passed only once the workloads that it restarts have, whatever their policy.
    fn add_readers(&mut self, readers: &'a [Reader]) {
        for reader in readers.iter().filter(|reader| !(reader.is_suspended && reader.is_proven())) {
            match reader.restarted() {
                None if reader.copy.is_none() => self.absent_reader = Some(&reader.key),
                None => self.unrestarted.push(&reader.key),
                Some(copy) if copy.is_ready() => {
                    self.healthy_since =
                        self.healthy_since.max(copy.healthy_since().unwrap_or_default());
                }
                Some(copy) => self.unhealthy.push(copy),
            }
        }
    }

    pub(super) fn is_target(&self) -> bool {
        self.has_objects || self.has_deletions || !self.undeleted.is_empty()
    }

    /// What the hub has yet to do there, or to see done.
    pub(super) fn undone(&self) -> Option<String> {
        let unsent = self.unsent.first().map(|one| format!("{} is not sent", one.object.key()));
        unsent
            .or_else(|| Some(format!("{} is not restarted", self.unrestarted.first()?)))
            .or_else(|| Some(format!("{} is not removed", self.undeleted.first()?.key())))
    }

    /// `None` if the cluster is healthy with all of the release, as far as its Works say.
    pub(super) fn why_not_healthy(&self) -> Option<String> {
        let explained =
            |copy: &&&ClusterCopy| copy.observed().is_some_and(|seen| !seen.cause.is_empty());
        let worst = self.unhealthy.iter().find(explained).or(self.unhealthy.first());
        let absent =
            || Some(format!("{} is to be restarted, and has no Work", self.absent_reader?));
        worst.map(|copy| trouble(copy)).or_else(|| self.undone()).or_else(absent)
    }
}

pub(super) fn trouble(copy: &ClusterCopy) -> String {
    match copy.status.common.message(READY) {
        message
            if message.is_empty()
                || copy.status.common.observed_generation != copy.generation() =>
        {
            format!("{}: waiting for the agent", copy.key())
        }
        message => format!("{}: {message}", copy.key()),
    }
}

/// `is_return` if the clusters are going back to the release, which leaves Jobs and claims as they are.
pub(super) fn standings<'a>(
    situation: &'a PolicySituation,
    release: &'a Release,
    is_return: bool,
) -> Standings<'a> {
    let mut all = Standings { clusters: BTreeMap::new(), unplaced: None };
    let parts = release.spec.objects.iter().filter_map(|object| {
        let (key, part) = situation.parts.get_key_value(&object.object.key())?;
        follows_releases(situation, key, part, object).then_some((key, part, object))
    });
    let parts: Vec<_> = parts.collect();

    let mut needed = BTreeMap::<ObjectKey, BTreeSet<&str>>::new();
    for (key, part, _) in &parts {
        for copy in targets(part).filter_map(|cluster| part.copy(cluster)) {
            for dependency in copy.spec.dependencies.iter().filter(|_| !copy.spec.is_removal()) {
                needed.entry(dependency.key(&key.namespace)).or_default().insert(copy.cluster());
            }
        }
    }
    for (key, part, object) in parts {
        let mut clusters = needed.remove(key).unwrap_or_default();
        if !object.dependency {
            clusters.extend(targets(part));
            all.unplaced = all.unplaced.or_else(|| why_unplaced(key, part));
        }
        let may_differ = is_return && (facts(key).runs_to_completion || facts(key).is_storage);
        all.add_object(part, object, &clusters, may_differ);
        all.add_evictions(key, part);
    }
    for deleted in &release.spec.deleted {
        let part = situation.parts.get(&deleted.object.key());
        let copies = part.filter(|part| part.live_template().is_none()).map(|part| &part.copies);
        let is_left = |copy: &&Arc<ClusterCopy>| {
            !copy.is_removed() && matches!(copy.spec.role, Role::Target | Role::Required)
        };
        for cluster in
            part.filter(|part| part.live_template().is_none()).into_iter().flat_map(targets)
        {
            all.clusters.entry(cluster).or_default().has_deletions = true;
        }
        for copy in copies.into_iter().flatten().filter(is_left) {
            all.clusters.entry(copy.cluster()).or_default().undeleted.push(copy);
        }
    }
    all.clusters.retain(|cluster, _| {
        situation.fleet.get(*cluster).is_some_and(|member| !member.traits.purged)
    });
    all
}

fn targets(part: &Part) -> impl Iterator<Item = &str> {
    let live = part.spec().filter(|spec| !spec.towline.remove);
    live.into_iter().flat_map(|spec| &spec.clusters).map(|target| target.name.as_str())
}

/// Whether the object's own plan still goes by this policy's releases.
fn follows_releases(
    situation: &PolicySituation,
    key: &ObjectKey,
    part: &Part,
    object: &ReleasedObject,
) -> bool {
    if part.live_template().is_none() {
        let latest = situation.releases.latest();
        return part.spec().is_some_and(|spec| spec.postponed_deletion().is_some())
            || latest.is_some_and(|latest| deleted_in(latest, key).is_some());
    }
    part.is_selected || object.dependency && !part.spec().is_some_and(|spec| spec.has_own_rules())
}

fn why_unplaced(key: &ObjectKey, part: &Part) -> Option<String> {
    let Some(binding) = part.binding.as_ref().filter(|binding| !binding.spec.towline.remove) else {
        return Some(format!("{key} has no binding"));
    };
    let status = &binding.status.common;
    let is_placed =
        !binding.spec.clusters.is_empty() || status.is_true(SCHEDULED, binding.generation());
    (!is_placed).then(|| format!("{key} is not scheduled: {}", status.message(SCHEDULED)))
}

impl<'a> Standings<'a> {
    fn add_object(
        &mut self,
        part: &'a Part,
        object: &'a ReleasedObject,
        clusters: &BTreeSet<&'a str>,
        may_differ: bool,
    ) {
        let mark = content_mark(&object.content);
        for cluster in clusters {
            let standing = self.clusters.entry(cluster).or_default();
            standing.has_objects = true;
            let copy = part.copy(cluster).filter(|copy| !copy.spec.is_removal());
            let is_held = is_held_by_another_policy(part, object, cluster);
            standing.held_dependency = standing.held_dependency.or(is_held.then_some(object));
            standing.has_copies |= copy.is_some();
            match copy.filter(|copy| copy.spec.content == mark || is_held) {
                None if may_differ => {}
                None => standing.unsent.push(object),
                Some(copy) if copy.is_ready() => {
                    standing.healthy_since =
                        standing.healthy_since.max(copy.healthy_since().unwrap_or_default());
                }
                Some(copy) => standing.unhealthy.push(copy),
            }
            if copy.is_some_and(|copy| copy.spec.content == mark) {
                standing.add_readers(part.readers.get(*cluster).map_or(&[], Vec::as_slice));
            }
        }
        for copy in part.copies.iter().filter(|copy| !clusters.contains(copy.cluster())) {
            if copy.spec.content == mark && !copy.spec.is_removal() {
                self.clusters.entry(copy.cluster()).or_default().leaving.push(copy);
            }
        }
    }

    fn add_evictions(&mut self, key: &'a ObjectKey, part: &'a Part) {
        let tasks = part.spec().into_iter().flat_map(|spec| &spec.graceful_eviction_tasks);
        for task in tasks.filter(|task| task.reason == APPLICATION_FAILURE) {
            let Some(time) = &task.creation_timestamp else { continue };
            let standing = self.clusters.entry(&task.from_cluster).or_default();
            standing.failed_over = standing.failed_over.max(Some((time.0, key)));
        }
    }
}

/// Two policies that waited for each other's releases might wait for ever.
fn is_held_by_another_policy(part: &Part, object: &ReleasedObject, cluster: &str) -> bool {
    part.shared.iter().filter(|(shared_on, _)| shared_on == cluster).any(|(_, releases)| {
        let release = releases.release_on(cluster);
        let theirs = release.and_then(|release| released(release, &object.object.key()));
        theirs.is_none_or(|theirs| !theirs.content.is_same_but_for_count(&object.content))
    })
}
