//! A cache of one kind, fed by its watch and by the answers to our own writes.
//!
//! Taking a write's answer at once saves waiting for the watch, and keeps the next decision from
//! repeating the write. Resource versions put the two sources in order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::Resource;
use kube::api::ObjectMeta;
use kube::runtime::watcher::Event;

/// An object's namespace (empty if it has none) and name.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    pub namespace: String,
    pub name: String,
}

impl Name {
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        let namespace = metadata.namespace.as_deref().unwrap_or_default();
        Self::new(namespace, metadata.name.as_deref().unwrap_or_default())
    }
}

/// Which object, at which resource version. Zero stands for a version that is not a number.
#[derive(Debug, Clone)]
pub struct Version(Name, u64);

impl Version {
    pub fn new(name: Name, resource_version: Option<&str>) -> Self {
        Self(name, resource_version.and_then(|text| text.parse().ok()).unwrap_or(0))
    }

    pub fn of(object: &impl Resource) -> Self {
        let meta = object.meta();
        Self::new(Name::of(meta), meta.resource_version.as_deref())
    }
}

/// Something learned about a kind. A value of `None` is an object that the cache does not keep.
#[derive(Debug)]
pub enum Update<V> {
    ListStarted,
    Listed(Version, Option<V>),
    ListEnded,
    Watched(Version, Option<V>),
    /// The answer to a write of ours.
    Written(Version, Option<V>),
    /// We deleted this version, or were told that it is gone.
    Vanished(Version),
}

impl<V> Update<V> {
    pub fn from_event<K: Resource>(event: Event<K>, keep: impl FnOnce(K) -> Option<V>) -> Self {
        match event {
            Event::Init => Self::ListStarted,
            Event::InitApply(object) => Self::Listed(Version::of(&object), keep(object)),
            Event::InitDone => Self::ListEnded,
            Event::Apply(object) => Self::Watched(Version::of(&object), keep(object)),
            Event::Delete(object) => Self::Watched(Version::of(&object), None),
        }
    }

    pub fn written<K: Resource>(object: K, keep: impl FnOnce(K) -> Option<V>) -> Self {
        Self::Written(Version::of(&object), keep(object))
    }

    /// The object that it is about. `None` for the start and the end of a list.
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::ListStarted | Self::ListEnded => None,
            Self::Listed(version, _)
            | Self::Watched(version, _)
            | Self::Written(version, _)
            | Self::Vanished(version) => Some(&version.0),
        }
    }

    pub fn value_mut(&mut self) -> Option<&mut V> {
        match self {
            Self::Listed(_, value) | Self::Watched(_, value) | Self::Written(_, value) => {
                value.as_mut()
            }
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Change<V> {
    pub name: Name,
    pub old: Option<Arc<V>>,
    pub new: Option<Arc<V>>,
}

impl<V> Change<V> {
    /// The old and the new value, where they exist.
    pub fn both(&self) -> impl Iterator<Item = &V> {
        self.old.as_deref().into_iter().chain(self.new.as_deref())
    }

    /// Whether the object appeared, went, or changed in the given part.
    pub fn touches<'a, T: PartialEq>(&'a self, part: impl Fn(&'a V) -> T) -> bool {
        self.old.as_deref().map(&part) != self.new.as_deref().map(&part)
    }
}

#[derive(Debug)]
pub struct Cache<V> {
    /// An entry without a value keeps older watch events from bringing a deleted object back.
    entries: BTreeMap<Name, (u64, Option<Arc<V>>)>,
    /// The newest version that the watch has brought since the last list began.
    watched_to: u64,
    /// The newest version in the last whole list.
    listed_to: u64,
    /// The newest version so far in the list that runs.
    listing_to: u64,
    /// While a list runs: the names known to be as new as the list.
    fresh: Option<BTreeSet<Name>>,
    listed: bool,
    /// The names whose last write a resumed watch has yet to confirm.
    doubted: BTreeSet<Name>,
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self {
            entries: BTreeMap::new(),
            watched_to: 0,
            listed_to: 0,
            listing_to: 0,
            fresh: None,
            listed: false,
            doubted: BTreeSet::new(),
        }
    }
}

impl<V> Cache<V> {
    /// Whether a whole list has ever arrived. Until then, absence means nothing.
    pub fn is_listed(&self) -> bool {
        self.listed
    }

    pub fn get(&self, name: &Name) -> Option<&Arc<V>> {
        self.entries.get(name)?.1.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Arc<V>)> {
        self.entries.iter().filter_map(|(name, (_, value))| Some((name, value.as_ref()?)))
    }

    pub fn in_namespace<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a Name, &'a Arc<V>)> {
        self.entries
            .range(Name::new(namespace, "")..)
            .take_while(move |(name, _)| name.namespace == namespace)
            .filter_map(|(name, (_, value))| Some((name, value.as_ref()?)))
    }

    /// Whether the cache holds nothing older than this list of one namespace.
    pub fn has_reached(&self, namespace: &str, listed: &[Version], listed_at: u64) -> bool {
        let names: BTreeSet<_> = listed.iter().map(|Version(name, _)| name).collect();
        let seen_to = self.seen_to();
        // One that is missing may have been deleted since or be unreadable, and one too many may be new.
        listed.iter().all(|Version(name, version)| *version <= self.version(name).max(seen_to))
            && self
                .in_namespace(namespace)
                .all(|(name, _)| names.contains(name) || self.version(name) > listed_at)
    }

    /// Whether the cache holds just what this list of the whole kind has, or the watch has gone past the list.
    pub fn has_caught_up(&self, listed: &[Version], listed_at: u64) -> bool {
        let is_held = |Version(name, version): &Version| {
            *version != 0 && self.get(name).is_some() && self.version(name) == *version
        };
        let is_past = listed_at != 0 && self.seen_to() > listed_at;
        let is_listing = self.fresh.is_some();
        !is_listing
            && (is_past || listed.iter().all(is_held) && self.iter().count() == listed.len())
    }

    /// The newest version that a list or the watch has brought.
    pub fn seen_to(&self) -> u64 {
        self.watched_to.max(self.listed_to)
    }

    /// For a watch that resumes. What only the answer to a write has told may have been undone by a
    /// restore, so the watch must bring each such object again.
    pub fn doubt_writes(&mut self) {
        let seen_to = self.seen_to();
        for (name, (version, value)) in &mut self.entries {
            if *version > seen_to || value.is_none() {
                *version = 0;
                self.doubted.insert(name.clone());
            }
        }
    }

    /// If it still has any once the watch has caught up, only a list can put it right.
    pub fn has_doubts(&self) -> bool {
        !self.doubted.is_empty()
    }

    /// Whether the watch has only brought what a write's answer has. The object then need not be
    /// decoded, nor passed to `update`.
    pub fn take_echo(&mut self, event: &Event<impl Resource>) -> bool {
        let Event::Apply(object) = event else { return false };
        let Version(name, version) = Version::of(object);
        let is_echo = version != 0 && version <= self.version(&name);
        if is_echo {
            self.watched_to = self.watched_to.max(version);
        }
        is_echo
    }

    pub fn update(&mut self, update: Update<V>) -> Vec<Change<V>>
    where
        V: PartialEq,
    {
        let change = match update {
            Update::ListStarted => {
                self.fresh = Some(BTreeSet::new());
                self.watched_to = 0;
                self.listing_to = 0;
                None
            }
            Update::ListEnded => return self.end_list(),
            Update::Listed(Version(name, version), value) => {
                // A list is the truth even where it is older, as after a restore of etcd, unless
                // we wrote the object while it ran.
                self.listing_to = self.listing_to.max(version);
                let written = self.fresh.as_mut().is_some_and(|fresh| !fresh.insert(name.clone()));
                let held = self.version(&name);
                // A restored etcd gives out the same versions again, for other content.
                let same = held == version
                    && (written || self.get(&name).map(Arc::as_ref) == value.as_ref());
                let stale = version != 0 && (same || written && held > version);
                (!stale).then(|| self.replace(name, version, value))
            }
            Update::Watched(Version(name, version), value) => {
                self.watched_to = self.watched_to.max(version);
                let held = self.version(&name);
                let is_newer = version == 0 || version > held || version == held && value.is_none();
                is_newer.then(|| self.replace(name, version, value))
            }
            Update::Written(Version(name, version), value) => {
                let is_newer = version > self.watched_to.max(self.version(&name));
                if is_newer && let Some(fresh) = &mut self.fresh {
                    fresh.insert(name.clone());
                }
                is_newer.then(|| self.replace(name, version, value))
            }
            Update::Vanished(Version(name, version)) => self
                .entries
                .get_mut(&name)
                .filter(|(held, _)| *held == version)
                .map(|(_, value)| Change { name, old: value.take(), new: None }),
        };
        change.filter(|change| change.both().next().is_some()).into_iter().collect()
    }

    fn version(&self, name: &Name) -> u64 {
        self.entries.get(name).map_or(0, |(version, _)| *version)
    }

    fn replace(&mut self, name: Name, version: u64, value: Option<V>) -> Change<V> {
        self.doubted.remove(&name);
        let new = value.map(Arc::new);
        let old = match &new {
            Some(_) => self.entries.insert(name.clone(), (version, new.clone())),
            None => self.entries.remove(&name),
        };
        Change { name, old: old.and_then(|(_, value)| value), new }
    }

    fn end_list(&mut self) -> Vec<Change<V>> {
        self.listed = true;
        self.doubted.clear();
        self.listed_to = self.listing_to;
        let fresh = self.fresh.take().unwrap_or_default();
        self.entries
            .extract_if(.., |name, _| !fresh.contains(name))
            .filter_map(|(name, (_, old))| Some(Change { name, old: Some(old?), new: None }))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Update::*;
    use super::*;

    fn at(version: u64) -> Version {
        Version(Name::new("shop", "cart"), version)
    }

    fn after(updates: impl IntoIterator<Item = Update<&'static str>>) -> Option<&'static str> {
        let mut cache = Cache::default();
        for update in updates {
            cache.update(update);
        }
        cache.get(&at(0).0).map(|value| **value)
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_write() {
        assert_eq!(after([Written(at(5), Some("new")), Watched(at(4), Some("old"))]), Some("new"));
        assert_eq!(after([Written(at(5), Some("new")), Watched(at(4), None)]), Some("new"));
    }

    #[test]
    fn an_echo_counts_as_seen_on_the_watch() {
        let mut cache = Cache::default();
        cache.update(Written(at(5), Some("new")));
        let event = |version: u64| {
            let mut object = k8s_openapi::api::core::v1::ConfigMap::default();
            object.metadata.namespace = Some("shop".into());
            object.metadata.name = Some("cart".into());
            object.metadata.resource_version = Some(version.to_string());
            Event::Apply(object)
        };
        assert_eq!([0, 5, 6].map(|version| cache.take_echo(&event(version))), [false, true, false]);
        assert_eq!(cache.watched_to, 5);
    }

    #[test]
    fn a_late_answer_does_not_bring_a_deleted_object_back() {
        assert_eq!(after([Watched(at(6), None), Written(at(5), Some("old"))]), None);
    }

    #[test]
    fn a_lagging_watch_does_not_undo_a_delete() {
        let deleted = || [Written(at(5), Some("ordered")), Vanished(at(5))];
        assert_eq!(after(deleted().into_iter().chain([Watched(at(4), Some("old"))])), None);
        assert_eq!(
            after(deleted().into_iter().chain([Watched(at(7), Some("again"))])),
            Some("again")
        );
    }

    #[test]
    fn a_list_drops_what_it_lacks_only_once_it_is_whole() {
        assert_eq!(after([Watched(at(1), Some("held")), ListStarted]), Some("held"));
        assert_eq!(after([Watched(at(1), Some("held")), ListStarted, ListEnded]), None);
    }

    #[test]
    fn a_list_keeps_what_was_written_while_it_ran() {
        assert_eq!(after([ListStarted, Written(at(9), Some("new")), ListEnded]), Some("new"));
        let both =
            [ListStarted, Written(at(9), Some("new")), Listed(at(8), Some("old")), ListEnded];
        assert_eq!(after(both), Some("new"));
    }

    #[test]
    fn a_list_from_a_restored_etcd_wins() {
        let restore = [
            Watched(at(90), Some("lost")),
            ListStarted,
            Listed(at(8), Some("restored")),
            ListEnded,
        ];
        assert_eq!(after(restore), Some("restored"));
    }

    #[test]
    fn a_list_at_the_held_version_is_a_change_only_if_the_content_differs() {
        let mut cache = Cache::default();
        cache.update(Watched(at(90), Some("lost")));
        let changes = ["lost", "rewritten"].map(|content| {
            cache.update(ListStarted);
            cache.update(Listed(at(90), Some(content))).len()
        });
        assert_eq!(changes, [0, 1]);
        assert_eq!(cache.get(&at(0).0), Some(&Arc::new("rewritten")));
    }

    #[test]
    fn a_list_undoes_a_deletion_that_did_not_happen() {
        let relisted = [
            Watched(at(5), Some("held")),
            Vanished(at(5)),
            ListStarted,
            Listed(at(5), Some("held")),
            ListEnded,
        ];
        assert_eq!(after(relisted), Some("held"));
    }

    #[test]
    fn a_cache_is_behind_a_list_until_it_has_seen_each_change_in_it() {
        let at = |name: &str, version: u64| Version(Name::new("ns", name), version);
        let listed = [at("edited", 4), at("brief", 5)];
        let mut cache = Cache::default();
        let history = [
            (at("edited", 2), Some(()), false),
            (at("deleted", 3), Some(()), false),
            (at("edited", 4), Some(()), false),
            (at("brief", 5), Some(()), false),
            (at("deleted", 6), None, true),
            (at("brief", 8), None, true),
            (at("new", 9), Some(()), true),
        ];
        for (version, value, reached) in history {
            cache.update(Update::Watched(version.clone(), value));
            assert_eq!(cache.has_reached("ns", &listed, 7), reached, "after {version:?}");
        }
    }

    #[test]
    fn a_cache_has_caught_up_when_it_equals_a_list_or_has_gone_past_it() {
        let at = |name: &str, version: u64| Version(Name::new("ns", name), version);
        let listed = [at("edited", 4)];
        let mut cache = Cache::default();
        let history = [
            (Watched(at("edited", 2), Some(())), false),
            (Watched(at("deleted", 3), Some(())), false),
            (Watched(at("edited", 4), Some(())), false),
            (Watched(at("deleted", 5), None), true),
            (Written(at("new", 8), Some(())), false),
            (Watched(at("new", 8), Some(())), true),
            (ListStarted, false),
        ];
        for (step, (update, caught_up)) in history.into_iter().enumerate() {
            cache.update(update);
            assert_eq!(cache.has_caught_up(&listed, 7), caught_up, "after step {step}");
        }
    }

    #[test]
    fn an_object_that_the_cache_does_not_keep_does_not_leave_it_behind() {
        let (mut cache, unreadable) = (Cache::<()>::default(), Version(Name::new("ns", "a"), 5));
        for update in
            [Update::ListStarted, Update::Listed(unreadable.clone(), None), Update::ListEnded]
        {
            cache.update(update);
        }
        assert!(cache.has_reached("ns", &[unreadable], 9));
    }

    #[test]
    fn a_resumed_watch_must_confirm_each_write_that_it_had_not_brought() {
        let at = |name: &str, version| Version(Name::new("", name), version);
        let mut cache = Cache::default();
        cache.update(Update::Watched(at("seen", 1), Some(1)));
        cache.update(Update::Watched(at("deleted", 2), Some(2)));
        cache.doubt_writes();
        assert!(!cache.has_doubts());

        cache.update(Update::Written(at("edited", 9), Some(9)));
        cache.update(Update::Vanished(at("deleted", 2)));
        cache.doubt_writes();
        // A restored store has given out an earlier version.
        cache.update(Update::Watched(at("edited", 3), Some(3)));
        assert_eq!(cache.get(&Name::new("", "edited")), Some(&Arc::new(3)));
        assert!(cache.has_doubts());
        cache.update(Update::Watched(at("deleted", 4), None));
        assert!(!cache.has_doubts());
    }
}
