//! An index of applications: the workloads that one policy governs in one namespace, and the other
//! objects that it governs there, which support them.
//!
//! It is kept up to date change by change, so that a plan reads a few facts for each cluster, however
//! large its application is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use towline_api::binding::BindingSpec;
use towline_api::object::{LocalReference, NamespacedName, ObjectKey};

use super::proof::ApplyState;
use crate::model::{ClusterCopy, Presence, Role, Situation, Unapplied, facts};
use crate::select::policies::governing;

type Keys = BTreeSet<Arc<ObjectKey>>;
/// A namespace and a policy. Workloads whose binding is lost have no policy, and may be anyone's.
type Id = (String, Option<NamespacedName>);

/// A Namespace, CRD or volume must be on a cluster before a workload can be, and scheduling deletes none.
pub(crate) fn can_belong(key: &ObjectKey) -> bool {
    !key.is_namespace() && !key.is_crd() && !key.is("", "PersistentVolume")
}

/// How an object stands on one cluster. The first four are for workloads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Targeted,
    Running,
    Going,
    LeftRunning,
    Applied,
    Refused,
}

/// Which side of an application an object is on.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Side {
    Workload,
    /// `awaited` unless its policy does not send it at present.
    Supporting {
        awaited: bool,
    },
}

/// What one object's binding says.
#[derive(Debug, Clone, PartialEq)]
struct Membership {
    /// Its policy's application. A workload also stays in that of a former policy whose rules it keeps.
    ids: Vec<Id>,
    side: Side,
    targets: Vec<String>,
    /// The clusters whose release goes without this supporting object. It counts as applied there.
    left_out: BTreeSet<String>,
}

impl Membership {
    fn of(key: &ObjectKey, binding: Option<&BindingSpec>) -> Self {
        let live = binding.filter(|spec| !spec.towline.remove);
        let policy = binding.and_then(BindingSpec::last_policy);
        let mut ids = vec![(key.namespace.clone(), policy.cloned())];
        if facts(key).is_workload(binding.is_some_and(|spec| spec.towline.supporting)) {
            let targets = live.iter().flat_map(|spec| &spec.clusters);
            let targets = targets.map(|target| target.name.clone()).collect();
            let former = binding.and_then(BindingSpec::former_policy);
            if former.is_some() && former != policy {
                ids.push((key.namespace.clone(), former.cloned()));
            }
            return Self { ids, side: Side::Workload, targets, left_out: BTreeSet::new() };
        }
        // Every member makes this account for itself.
        let is_everywhere = key.is_default_account();
        let awaited = live.is_some_and(BindingSpec::has_own_rules) && !is_everywhere;
        let history = live.filter(|_| awaited).and_then(|spec| spec.towline.history.as_ref());
        let left_out = history.iter().flat_map(|history| &history.not_on).cloned().collect();
        Self { ids, side: Side::Supporting { awaited }, targets: Vec::new(), left_out }
    }
}

/// The state of one copy, for either side that its object may be on.
#[derive(Debug, Clone, Copy, PartialEq)]
struct CopyStates {
    of_workload: Option<State>,
    of_supporting: Option<State>,
}

impl CopyStates {
    fn of(copy: &ClusterCopy) -> Self {
        let of_workload = if copy.spec.role == Role::HandWritten {
            None
        } else if copy.is_removed() {
            copy.left_pods_running().then_some(State::LeftRunning)
        } else if copy.spec.is_removal() {
            Some(State::Going)
        } else {
            Some(State::Running)
        };
        let of_supporting = match ApplyState::of(copy) {
            ApplyState::Applied => Some(State::Applied),
            ApplyState::Refused => Some(State::Refused),
            ApplyState::Pending => None,
        };
        Self { of_workload, of_supporting }
    }

    fn on_side(self, side: Side) -> Option<State> {
        match side {
            Side::Workload => self.of_workload,
            Side::Supporting { awaited } => self.of_supporting.filter(|_| awaited),
        }
    }
}

#[derive(Debug, Clone)]
struct Entry {
    key: Arc<ObjectKey>,
    is_bound: bool,
    membership: Membership,
    copies: BTreeMap<String, CopyStates>,
}

#[derive(Debug, Clone, Default)]
struct Application {
    workloads: Keys,
    supporting: Keys,
    /// The supporting objects that must be wherever a workload is.
    awaited: Keys,
    clusters: BTreeMap<String, BTreeMap<State, Keys>>,
}

#[derive(Clone, Copy)]
enum Change {
    Add,
    Remove,
}

fn set_member(keys: &mut Keys, key: &Arc<ObjectKey>, change: Change) {
    match change {
        Change::Add => keys.insert(key.clone()),
        Change::Remove => keys.remove(key),
    };
}

impl Application {
    fn set_state(&mut self, cluster: &str, state: State, key: &Arc<ObjectKey>, change: Change) {
        let states = self.clusters.entry(cluster.into()).or_default();
        set_member(states.entry(state).or_default(), key, change);
        states.retain(|_, keys| !keys.is_empty());
        if states.is_empty() {
            self.clusters.remove(cluster);
        }
    }

    fn set_entry(&mut self, entry: &Entry, change: Change) {
        let key = &entry.key;
        let side = entry.membership.side;
        match side {
            Side::Workload => set_member(&mut self.workloads, key, change),
            Side::Supporting { .. } => set_member(&mut self.supporting, key, change),
        }
        if let Side::Supporting { awaited: true } = side {
            set_member(&mut self.awaited, key, change);
        }
        for cluster in &entry.membership.targets {
            self.set_state(cluster, State::Targeted, key, change);
        }
        let left_out = &entry.membership.left_out;
        for cluster in left_out {
            self.set_state(cluster, State::Applied, key, change);
        }
        for (cluster, states) in &entry.copies {
            if let Some(state) = states.on_side(side).filter(|_| !left_out.contains(cluster)) {
                self.set_state(cluster, state, key, change);
            }
        }
    }

    fn in_state(&self, cluster: &str, state: State) -> Option<&Keys> {
        self.clusters.get(cluster)?.get(&state)
    }

    fn seen_by(
        &self,
        view: fn(&Self, &str) -> Presence,
    ) -> impl Iterator<Item = (String, Presence)> {
        self.clusters.keys().map(move |cluster| (cluster.clone(), view(self, cluster)))
    }

    /// As a supporting object sees the cluster.
    fn workloads_on(&self, cluster: &str) -> Presence {
        // Objects are mostly deleted in order of name, so the last changes least often.
        let last = |state| Some(LocalReference::to(self.in_state(cluster, state)?.last()?));
        let targeted = last(State::Targeted).is_some();
        let running = last(State::Running);
        Presence {
            targeted,
            wanted: targeted || running.is_some(),
            has_copy: running.is_some() || last(State::Going).is_some(),
            workload: running,
            left_running: last(State::LeftRunning).is_some(),
            ..Presence::default()
        }
    }

    /// As a workload sees the cluster.
    fn support_on(&self, cluster: &str) -> Presence {
        let none = Keys::new();
        let applied = self.in_state(cluster, State::Applied).unwrap_or(&none);
        let refused = self.in_state(cluster, State::Refused).and_then(Keys::first);
        let unapplied = match self.awaited.len().saturating_sub(applied.len()) {
            0 => Unapplied::None,
            1 => (self.awaited.difference(applied).next())
                .map_or(Unapplied::None, |key| Unapplied::One(LocalReference::to(key))),
            _ => Unapplied::Several,
        };
        let refused = refused.map(|key| LocalReference::to(key));
        Presence { refused, unapplied, ..Presence::default() }
    }

    /// What a change to an object of this side may alter for the others. The name of a workload is
    /// left out, because a Work keeps the one that it has for as long as that holds.
    fn view(&self, cluster: &str, side: Side) -> (Presence, bool) {
        let mut presence = match side {
            Side::Workload => self.workloads_on(cluster),
            Side::Supporting { .. } => self.support_on(cluster),
        };
        let has_workload = presence.workload.take().is_some();
        (presence, has_workload)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Applications {
    entries: HashMap<ObjectKey, Entry>,
    by_id: BTreeMap<Id, Application>,
}

impl Applications {
    /// Returns the objects whose plan or status this may change.
    pub fn note_binding(&mut self, key: &ObjectKey, spec: Option<&BindingSpec>) -> Vec<ObjectKey> {
        if !can_belong(key) {
            return Vec::new();
        }
        let mut entry = self.take_entry(key);
        let new = Membership::of(key, spec);
        let mut affected = Vec::new();
        entry.is_bound = spec.is_some();
        if entry.membership != new {
            let both = [entry.membership.clone(), new.clone()];
            let before = both.each_ref().map(|membership| self.views(membership));
            self.file(&entry, Change::Remove);
            entry.membership = new;
            self.file(&entry, Change::Add);
            for (membership, before) in both.iter().zip(before) {
                if self.views(membership) != before {
                    affected.extend(self.other_side(membership));
                }
            }
            self.drop_empty(&both[0]);
        }
        self.put_entry(entry);
        affected
    }

    /// `copy` is the one that counts for the object on that cluster. Returns as `note_binding` does.
    pub fn note_copy(
        &mut self,
        key: &ObjectKey,
        cluster: &str,
        copy: Option<&ClusterCopy>,
    ) -> Vec<ObjectKey> {
        if !can_belong(key) {
            return Vec::new();
        }
        let mut entry = self.take_entry(key);
        let new = copy.map(CopyStates::of);
        let old = match new {
            Some(states) => entry.copies.insert(cluster.into(), states),
            None => entry.copies.remove(cluster),
        };
        let side = entry.membership.side;
        let [old, new] = [old, new].map(|states| states?.on_side(side));
        let mut affected = Vec::new();
        let has_changed = old != new && !entry.membership.left_out.contains(cluster);
        for id in entry.membership.ids.iter().filter(|_| has_changed) {
            let application = self.application(id);
            let before = application.view(cluster, side);
            if let Some(state) = old {
                application.set_state(cluster, state, &entry.key, Change::Remove);
            }
            if let Some(state) = new {
                application.set_state(cluster, state, &entry.key, Change::Add);
            }
            if application.view(cluster, side) != before {
                affected.extend(self.other_side_in(id, side));
            }
        }
        self.put_entry(entry);
        affected
    }

    /// The supporting objects of a workload, or the workloads of a supporting object.
    pub fn counterparts(&self, key: &ObjectKey) -> Vec<ObjectKey> {
        self.entries.get(key).map(|entry| self.other_side(&entry.membership)).unwrap_or_default()
    }

    /// Among these are the workloads that have copies, and have lost their binding.
    pub(crate) fn workloads_of_no_policy(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = &ObjectKey> {
        let application = self.by_id.get(&(namespace.into(), None));
        application.into_iter().flat_map(|found| &found.workloads).map(Arc::as_ref)
    }

    /// By cluster, what the rest of this object's application has there.
    pub fn around(&self, situation: &Situation) -> BTreeMap<String, Presence> {
        let namespace = &situation.key.namespace;
        let stored = situation.stored_spec();
        let last = stored.and_then(BindingSpec::last_policy);
        let own = governing(situation).map(|(policy, _)| policy.reference()).or(last.cloned());
        if own.is_none() || !can_belong(&situation.key) {
            return BTreeMap::new();
        }
        let ours = self.by_id.get(&(namespace.clone(), own.clone())).into_iter();
        if situation.is_workload() {
            return ours.flat_map(|found| found.seen_by(Application::support_on)).collect();
        }

        let mut around = BTreeMap::<_, Presence>::new();
        if namespace.is_empty() {
            // A cluster-scoped object supports its policy's workloads in every namespace. Its Work
            // can name none of them.
            for (_, application) in self.by_id.iter().filter(|((_, policy), _)| *policy == own) {
                for (cluster, theirs) in application.seen_by(Application::workloads_on) {
                    let presence = around.entry(cluster).or_default();
                    presence.targeted |= theirs.targeted;
                    presence.wanted |= theirs.wanted;
                    presence.has_copy |= theirs.has_copy;
                    presence.left_running |= theirs.left_running;
                }
            }
            return around;
        }
        around.extend(ours.flat_map(|found| found.seen_by(Application::workloads_on)));

        // The workloads of its former policy, and those of none, keep it where it is. If that policy is
        // not known, all do.
        let handover = stored.and_then(|spec| spec.towline.handover.as_ref());
        let keeps_it = |policy: &Option<NamespacedName>| {
            let is_former =
                handover.is_some_and(|change| change.from.is_none() || change.from == *policy);
            policy.is_none() || policy.as_ref() == last || is_former
        };
        let others = (self.by_id.range((namespace.clone(), None)..))
            .take_while(|((other, _), _)| other == namespace)
            .filter(|((_, policy), _)| *policy != own && keeps_it(policy));
        for (_, application) in others {
            for (cluster, theirs) in application.seen_by(Application::workloads_on) {
                let presence = around.entry(cluster).or_default();
                presence.has_copy |= theirs.has_copy;
                presence.workload = presence.workload.take().or(theirs.workload);
                presence.left_running |= theirs.left_running;
            }
        }
        around
    }

    fn application(&mut self, id: &Id) -> &mut Application {
        self.by_id.entry(id.clone()).or_default()
    }

    fn file(&mut self, entry: &Entry, change: Change) {
        for id in &entry.membership.ids {
            self.application(id).set_entry(entry, change);
        }
    }

    fn take_entry(&mut self, key: &ObjectKey) -> Entry {
        self.entries.remove(key).unwrap_or_else(|| {
            let membership = Membership::of(key, None);
            let key = Arc::new(key.clone());
            let entry = Entry { key, is_bound: false, membership, copies: BTreeMap::new() };
            self.file(&entry, Change::Add);
            entry
        })
    }

    fn put_entry(&mut self, entry: Entry) {
        if entry.is_bound || !entry.copies.is_empty() {
            self.entries.insert((*entry.key).clone(), entry);
        } else {
            self.file(&entry, Change::Remove);
            self.drop_empty(&entry.membership);
        }
    }

    fn drop_empty(&mut self, membership: &Membership) {
        let is_empty =
            |found: &Application| found.workloads.is_empty() && found.supporting.is_empty();
        for id in &membership.ids {
            if self.by_id.get(id).is_some_and(is_empty) {
                self.by_id.remove(id);
            }
        }
    }

    fn views(&self, membership: &Membership) -> Vec<(String, (Presence, bool))> {
        let mut views = Vec::new();
        for application in membership.ids.iter().filter_map(|id| self.by_id.get(id)) {
            for cluster in application.clusters.keys() {
                views.push((cluster.clone(), application.view(cluster, membership.side)));
            }
        }
        views
    }

    fn other_side(&self, Membership { ids, side, .. }: &Membership) -> Vec<ObjectKey> {
        ids.iter().flat_map(|id| self.other_side_in(id, *side)).collect()
    }

    fn other_side_in(&self, id: &Id, side: Side) -> Vec<ObjectKey> {
        let is_anyones = id.1.is_none() && side == Side::Workload;
        let applications = (self.by_id.range(id.clone()..))
            .take_while(|(other, _)| *other == id || is_anyones && other.0 == id.0)
            .filter(|((_, policy), _)| policy.is_some());
        let keys = applications.flat_map(|(_, application)| match side {
            Side::Workload => &application.supporting,
            Side::Supporting { .. } => &application.workloads,
        });
        let mut keys: Vec<_> = keys.map(|key| (**key).clone()).collect();
        if side == Side::Workload
            && !id.0.is_empty()
            && id.1.is_some()
            && let Some(cluster_scoped) = self.by_id.get(&(String::new(), id.1.clone()))
        {
            keys.extend(cluster_scoped.supporting.iter().map(|key| (**key).clone()));
        }
        keys
    }
}
