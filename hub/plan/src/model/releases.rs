//! One policy's releases, and which of them each cluster is to have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use towline_api::content::Content;
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_api::release::{
    Assignments, ClusterGroup, DeletedObject, Release, ReleaseState, ReleasedObject, StartedCluster,
};
use towline_api::status::Time;

use super::names::hash_of;

/// What one cluster is to have.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Assignment {
    /// `None` if it keeps what it has.
    pub release: Option<u32>,
    /// A rollback returned it to that release.
    pub returned: bool,
    /// It has no release because it missed the first, and not because that is unknown.
    pub is_empty: bool,
    /// When it was given the release, until it has passed.
    pub started: Option<Timestamp>,
}

impl Assignment {
    pub(crate) fn to(release: Option<u32>) -> Self {
        Self { release, ..Self::default() }
    }
}

/// Every cluster's assignment. A release's status stores it as `assignments`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Assigned {
    /// The release of the clusters that are not listed.
    pub(crate) others: Option<u32>,
    pub(crate) listed: BTreeMap<String, Assignment>,
}

impl Assigned {
    fn read(number: u32, stored: &Assignments) -> Self {
        let mut listed = BTreeMap::new();
        for &ClusterGroup { release, returned, empty, ref clusters } in &stored.groups {
            let assignment = Assignment { release, returned, is_empty: empty, started: None };
            listed.extend(clusters.iter().map(|name| (name.clone(), assignment)));
        }
        for StartedCluster { name, since } in &stored.under_way {
            let started = Some(since.0);
            listed.insert(name.clone(), Assignment { started, ..Assignment::to(Some(number)) });
        }
        Self { others: stored.others, listed }
    }

    pub(crate) fn stored(&self) -> Assignments {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        let mut under_way = Vec::new();
        for (name, assignment) in &self.listed {
            if let Some(since) = assignment.started {
                under_way.push(StartedCluster { name: name.clone(), since: Time(since) });
            } else if *assignment != Assignment::to(self.others) {
                groups.entry(*assignment).or_default().push(name.clone());
            }
        }
        let group = |(Assignment { release, returned, is_empty, .. }, clusters)| ClusterGroup {
            release,
            returned,
            empty: is_empty,
            clusters,
        };
        let groups = groups.into_iter().map(group).collect();
        Assignments { others: self.others, groups, under_way }
    }

    pub fn of(&self, cluster: &str) -> Assignment {
        self.listed.get(cluster).copied().unwrap_or(Assignment::to(self.others))
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Releases {
    by_number: BTreeMap<u32, Arc<Release>>,
    /// From the newest release that has assignments. Without any, each cluster keeps what it has.
    assigned: Option<Assigned>,
    in_use: BTreeSet<u32>,
    /// Why the next release cannot be made.
    pub(crate) obstacle: Option<String>,
}

impl Releases {
    pub(crate) fn new(
        releases: impl IntoIterator<Item = Arc<Release>>,
        obstacle: Option<String>,
    ) -> Self {
        let by_number: BTreeMap<_, _> =
            releases.into_iter().map(|release| (release.spec.number, release)).collect();
        let assigned = by_number.iter().rev().find_map(|(number, release)| {
            Some(Assigned::read(*number, release.status.assignments.as_ref()?))
        });
        let mut in_use = BTreeSet::new();
        if let Some(assigned) = &assigned {
            in_use.extend(assigned.others);
            in_use.extend(assigned.listed.values().filter_map(|assignment| assignment.release));
        }
        if let Some((number, latest)) = by_number.last_key_value() {
            in_use.insert(*number);
            in_use.extend(latest.spec.last_good.filter(|_| latest.status.succeeded_at.is_none()));
        }
        Self { by_number, assigned, in_use, obstacle }
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Release>> {
        self.by_number.values()
    }

    pub fn latest(&self) -> Option<&Arc<Release>> {
        self.by_number.values().next_back()
    }

    pub fn get(&self, number: u32) -> Option<&Arc<Release>> {
        self.by_number.get(&number)
    }

    pub(crate) fn assigned(&self) -> Option<&Assigned> {
        self.assigned.as_ref()
    }

    pub fn assignment(&self, cluster: &str) -> Assignment {
        self.assigned.as_ref().map(|assigned| assigned.of(cluster)).unwrap_or_default()
    }

    /// The release that the cluster is to have.
    pub(crate) fn release_on(&self, cluster: &str) -> Option<&Release> {
        self.get(self.assignment(cluster).release?).map(Arc::as_ref)
    }

    /// The releases that some cluster has, or is about to get, newest first.
    pub fn in_use(&self) -> impl Iterator<Item = &Arc<Release>> {
        self.in_use.iter().rev().filter_map(|number| self.get(*number))
    }

    /// Whether the latest release has succeeded, and no cluster has anything else.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.latest().is_some_and(|latest| {
            latest.status.state == ReleaseState::Succeeded && latest.spec.undo_to.is_none()
        }) && self.assigned.as_ref().is_some_and(|assigned| assigned.listed.is_empty())
    }
}

fn parts(object: &ResourceIdentifier) -> [&String; 4] {
    [&object.group, &object.kind, &object.namespace, &object.name]
}

fn find<'a, T>(
    sorted: &'a [T],
    key: &ObjectKey,
    object: fn(&T) -> &ResourceIdentifier,
) -> Option<&'a T> {
    let wanted = [&key.group, &key.kind, &key.namespace, &key.name];
    sorted.get(sorted.binary_search_by(|one| parts(object(one)).cmp(&wanted)).ok()?)
}

pub fn released<'a>(release: &'a Release, key: &ObjectKey) -> Option<&'a ReleasedObject> {
    find(&release.spec.objects, key, |one| &one.object)
}

pub fn deleted_in<'a>(release: &'a Release, key: &ObjectKey) -> Option<&'a DeletedObject> {
    find(&release.spec.deleted, key, |one| &one.object)
}

/// How a Work says which content it has. It is stored, so it can never change.
pub(crate) fn content_mark(content: &Content) -> String {
    hash_of(&Content { replicas: None, ..content.clone() })
}

/// Whether a message about a release names one of its objects that belongs to another namespace than this.
pub fn names_another_namespace(release: &Release, message: &str, namespace: &str) -> bool {
    let spec = &release.spec;
    let held = spec.objects.iter().map(|one| &one.object);
    let deleted = spec.deleted.iter().map(|one| &one.object);
    let changed = spec.changes.iter().map(|one| &one.object);
    held.chain(deleted)
        .chain(changed)
        .map(|object| object.key())
        .any(|key| !["", namespace].contains(&key.home()) && message.contains(&key.to_string()))
}
