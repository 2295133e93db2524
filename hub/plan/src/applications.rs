//! An index of applications: the workloads that one policy governs in one namespace, and the other
//! objects that it governs there, which support them.
//!
//! It is kept up to date change by change, so that a plan reads a few facts for each cluster, however
//! large its application is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use towline_api::binding::BindingSpec;
use towline_api::object::{LocalReference, NamespacedName, ObjectKey};
use towline_api::work::Work;

use crate::kinds::is_workload;
use crate::proof::Supply;
use crate::situation::Situation;

type Keys = BTreeSet<Arc<ObjectKey>>;
/// A namespace and a policy. Workloads whose binding is lost have no policy, and may be anyone's.
type Id = (String, Option<NamespacedName>);

/// A Namespace, CRD or volume must be on a cluster before a workload can be, and scheduling deletes none.
pub(crate) fn can_belong(key: &ObjectKey) -> bool {
    !key.is_namespace() && !key.is_crd() && !key.is("", "PersistentVolume")
}

/// What the rest of an object's application has on one cluster.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Presence {
    /// A workload is scheduled here.
    pub(crate) targeted: bool,
    /// A workload is scheduled here or has a copy that stays for now, so supporting objects are sent.
    pub(crate) wanted: bool,
    /// A workload has a copy here, even one on its way out.
    pub(crate) has_copy: bool,
    /// One whose copy is not ordered removed.
    pub(crate) workload: Option<LocalReference>,
    /// A workload has left pods running here.
    pub(crate) left_running: bool,
    /// A supporting object that the member refuses.
    pub(crate) refused: Option<LocalReference>,
    pub(crate) unapplied: Unapplied,
}

/// The supporting objects that a member has yet to apply.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Unapplied {
    #[default]
    None,
    One(LocalReference),
    Several,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Targeted,
    Running,
    Going,
    LeftRunning,
    Applied,
    Refused,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Role {
    Workload,
    /// `awaited` unless its policy does not send it at present.
    Supporting {
        awaited: bool,
    },
}

/// What one object's binding says.
#[derive(Debug, Clone, PartialEq)]
struct Membership {
    id: Id,
    role: Role,
    targets: Vec<String>,
}

impl Membership {
    fn of(key: &ObjectKey, binding: Option<&BindingSpec>) -> Self {
        let standing = binding.filter(|spec| !spec.towline.remove);
        let id = (key.namespace.clone(), binding.and_then(BindingSpec::last_policy).cloned());
        if is_workload(key, binding.is_some_and(|spec| spec.towline.supporting)) {
            let targets = standing.iter().flat_map(|spec| &spec.clusters);
            let targets = targets.map(|target| target.name.clone()).collect();
            return Self { id, role: Role::Workload, targets };
        }
        // Every member makes this account for itself.
        let is_everywhere = key.is("", "ServiceAccount") && key.name == "default";
        let awaited = standing.is_some_and(BindingSpec::has_own_rules) && !is_everywhere;
        Self { id, role: Role::Supporting { awaited }, targets: Vec::new() }
    }
}

/// The part that one Work plays, for either role that its object may have.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Parts {
    of_workload: Option<Part>,
    of_supporting: Option<Part>,
}

impl Parts {
    fn of(work: &Work) -> Self {
        let of_workload = if !work.is_from_template() {
            None
        } else if work.is_removed() {
            work.left_pods_running().then_some(Part::LeftRunning)
        } else if work.spec.towline.remove {
            Some(Part::Going)
        } else {
            Some(Part::Running)
        };
        let of_supporting = match Supply::of(work) {
            Supply::Applied => Some(Part::Applied),
            Supply::Refused => Some(Part::Refused),
            Supply::Pending => None,
        };
        Self { of_workload, of_supporting }
    }

    fn played_by(self, role: Role) -> Option<Part> {
        match role {
            Role::Workload => self.of_workload,
            Role::Supporting { awaited } => self.of_supporting.filter(|_| awaited),
        }
    }
}

#[derive(Debug, Clone)]
struct Entry {
    key: Arc<ObjectKey>,
    is_bound: bool,
    membership: Membership,
    copies: BTreeMap<String, Parts>,
}

#[derive(Debug, Clone, Default)]
struct Application {
    workloads: Keys,
    supporting: Keys,
    /// The supporting objects that must be wherever a workload is.
    awaited: Keys,
    clusters: BTreeMap<String, BTreeMap<Part, Keys>>,
}

fn set_member(keys: &mut Keys, key: &Arc<ObjectKey>, is_member: bool) {
    if is_member {
        keys.insert(key.clone());
    } else {
        keys.remove(key);
    }
}

impl Application {
    fn set_part(&mut self, cluster: &str, part: Part, key: &Arc<ObjectKey>, plays: bool) {
        let parts = self.clusters.entry(cluster.into()).or_default();
        set_member(parts.entry(part).or_default(), key, plays);
        parts.retain(|_, keys| !keys.is_empty());
        if parts.is_empty() {
            self.clusters.remove(cluster);
        }
    }

    fn set_entry(&mut self, entry: &Entry, is_member: bool) {
        let (key, role) = (&entry.key, entry.membership.role);
        match role {
            Role::Workload => set_member(&mut self.workloads, key, is_member),
            Role::Supporting { awaited } => {
                set_member(&mut self.supporting, key, is_member);
                set_member(&mut self.awaited, key, is_member && awaited);
            }
        }
        for cluster in &entry.membership.targets {
            self.set_part(cluster, Part::Targeted, key, is_member);
        }
        for (cluster, parts) in &entry.copies {
            if let Some(part) = parts.played_by(role) {
                self.set_part(cluster, part, key, is_member);
            }
        }
    }

    fn playing(&self, cluster: &str, part: Part) -> Option<&Keys> {
        self.clusters.get(cluster)?.get(&part)
    }

    /// As a supporting object sees the cluster.
    fn workloads_on(&self, cluster: &str) -> Presence {
        // Objects are mostly deleted in order of name, so the last changes least often.
        let last = |part| Some(LocalReference::to(self.playing(cluster, part)?.last()?));
        let (targeted, running) = (last(Part::Targeted).is_some(), last(Part::Running));
        Presence {
            targeted,
            wanted: targeted || running.is_some(),
            has_copy: running.is_some() || last(Part::Going).is_some(),
            workload: running,
            left_running: last(Part::LeftRunning).is_some(),
            ..Presence::default()
        }
    }

    /// As a workload sees the cluster.
    fn support_on(&self, cluster: &str) -> Presence {
        let none = Keys::new();
        let applied = self.playing(cluster, Part::Applied).unwrap_or(&none);
        let refused = self.playing(cluster, Part::Refused).and_then(Keys::first);
        let unapplied = match self.awaited.len().saturating_sub(applied.len()) {
            0 => Unapplied::None,
            1 => (self.awaited.difference(applied).next())
                .map_or(Unapplied::None, |key| Unapplied::One(LocalReference::to(key))),
            _ => Unapplied::Several,
        };
        Presence {
            refused: refused.map(|key| LocalReference::to(key)),
            unapplied,
            ..Presence::default()
        }
    }

    /// What a change to an object of this role may alter for the others. The name of a workload is
    /// left out, because a Work keeps the one that it has for as long as that holds.
    fn gist(&self, cluster: &str, role: Role) -> (Presence, bool) {
        let mut presence = match role {
            Role::Workload => self.workloads_on(cluster),
            Role::Supporting { .. } => self.support_on(cluster),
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
        let (mut entry, new) = (self.take_entry(key), Membership::of(key, spec));
        let mut affected = Vec::new();
        entry.is_bound = spec.is_some();
        if entry.membership != new {
            let sides = [entry.membership.clone(), new.clone()];
            let before = sides.each_ref().map(|side| self.gists(side));
            self.application(&entry.membership.id).set_entry(&entry, false);
            entry.membership = new;
            self.application(&entry.membership.id).set_entry(&entry, true);
            for (side, before) in sides.iter().zip(before) {
                if self.gists(side) != before {
                    affected.extend(self.counterparts(side));
                }
            }
            self.drop_if_empty(&sides[0].id);
        }
        self.put_entry(entry);
        affected
    }

    /// `work` is the one that counts for the object on that cluster. Returns as `note_binding` does.
    pub fn note_work(
        &mut self,
        key: &ObjectKey,
        cluster: &str,
        work: Option<&Work>,
    ) -> Vec<ObjectKey> {
        if !can_belong(key) {
            return Vec::new();
        }
        let (mut entry, new) = (self.take_entry(key), work.map(Parts::of));
        let old = match new {
            Some(parts) => entry.copies.insert(cluster.into(), parts),
            None => entry.copies.remove(cluster),
        };
        let role = entry.membership.role;
        let [old, new] = [old, new].map(|parts| parts?.played_by(role));
        let mut affected = Vec::new();
        if old != new {
            let application = self.application(&entry.membership.id);
            let before = application.gist(cluster, role);
            old.inspect(|part| application.set_part(cluster, *part, &entry.key, false));
            new.inspect(|part| application.set_part(cluster, *part, &entry.key, true));
            if application.gist(cluster, role) != before {
                affected = self.counterparts(&entry.membership);
            }
        }
        self.put_entry(entry);
        affected
    }

    /// The supporting objects of a workload, or the workloads of a supporting object.
    pub fn kin(&self, key: &ObjectKey) -> Vec<ObjectKey> {
        self.entries.get(key).map(|entry| self.counterparts(&entry.membership)).unwrap_or_default()
    }

    /// By cluster, what the rest of this object's application has there.
    pub fn around(&self, situation: &Situation) -> BTreeMap<String, Presence> {
        let id = |policy| (situation.key.namespace.clone(), policy);
        let last = situation.stored_spec().and_then(BindingSpec::last_policy).cloned();
        let governing = situation.governing().map(|(policy, _)| policy.reference());
        let own = governing.or(last.clone()).filter(|_| can_belong(&situation.key));
        let Some(own) = own else { return BTreeMap::new() };
        if situation.key.namespace.is_empty() && !situation.is_workload() {
            return self.across_namespaces(&own);
        }
        let (mut around, is_workload) = (BTreeMap::new(), situation.is_workload());
        if let Some(application) = self.by_id.get(&id(Some(own.clone()))) {
            let seen = match is_workload {
                true => Application::support_on,
                false => Application::workloads_on,
            };
            let clusters = application.clusters.keys();
            around.extend(clusters.map(|cluster| (cluster.clone(), seen(application, cluster))));
        }
        // The workloads of its former policy, and those of none, keep it where it is. If that policy is
        // not known, all do.
        let handover = situation.stored_spec().and_then(|spec| spec.towline.handover.as_ref());
        let holds = |policy: &Option<NamespacedName>| {
            policy.is_none()
                || *policy == last
                || handover
                    .is_some_and(|handover| handover.from.is_none() || handover.from == *policy)
        };
        let others = (self.by_id.range(id(None)..))
            .take_while(|((namespace, _), _)| *namespace == situation.key.namespace && !is_workload)
            .filter(|((_, policy), _)| policy.as_ref() != Some(&own) && holds(policy));
        for (_, application) in others {
            for cluster in application.clusters.keys() {
                let (theirs, presence) =
                    (application.workloads_on(cluster), around.entry(cluster.clone()).or_default());
                presence.has_copy |= theirs.has_copy;
                presence.workload = presence.workload.take().or(theirs.workload);
                presence.left_running |= theirs.left_running;
            }
        }
        around
    }

    /// A cluster-scoped object supports its policy's workloads in every namespace. Its Work can name
    /// none of them.
    fn across_namespaces(&self, policy: &NamespacedName) -> BTreeMap<String, Presence> {
        let mut around = BTreeMap::<_, Presence>::new();
        for (_, application) in
            self.by_id.iter().filter(|((_, other), _)| other.as_ref() == Some(policy))
        {
            for cluster in application.clusters.keys() {
                let (theirs, presence) =
                    (application.workloads_on(cluster), around.entry(cluster.clone()).or_default());
                presence.targeted |= theirs.targeted;
                presence.wanted |= theirs.wanted;
                presence.has_copy |= theirs.has_copy;
                presence.left_running |= theirs.left_running;
            }
        }
        around
    }

    fn application(&mut self, id: &Id) -> &mut Application {
        self.by_id.entry(id.clone()).or_default()
    }

    fn take_entry(&mut self, key: &ObjectKey) -> Entry {
        self.entries.remove(key).unwrap_or_else(|| {
            let (key, membership) = (Arc::new(key.clone()), Membership::of(key, None));
            let entry = Entry { key, is_bound: false, membership, copies: BTreeMap::new() };
            self.application(&entry.membership.id).set_entry(&entry, true);
            entry
        })
    }

    fn put_entry(&mut self, entry: Entry) {
        if entry.is_bound || !entry.copies.is_empty() {
            self.entries.insert((*entry.key).clone(), entry);
        } else {
            self.application(&entry.membership.id).set_entry(&entry, false);
            self.drop_if_empty(&entry.membership.id);
        }
    }

    fn drop_if_empty(&mut self, id: &Id) {
        let is_empty =
            |found: &Application| found.workloads.is_empty() && found.supporting.is_empty();
        if self.by_id.get(id).is_some_and(is_empty) {
            self.by_id.remove(id);
        }
    }

    fn gists(&self, membership: &Membership) -> Vec<(String, (Presence, bool))> {
        let Some(application) = self.by_id.get(&membership.id) else { return Vec::new() };
        let gist = |cluster: &String| (cluster.clone(), application.gist(cluster, membership.role));
        application.clusters.keys().map(gist).collect()
    }

    fn counterparts(&self, Membership { id, role, .. }: &Membership) -> Vec<ObjectKey> {
        let is_anyones = id.1.is_none() && *role == Role::Workload;
        let applications = (self.by_id.range(id.clone()..))
            .take_while(|(other, _)| *other == id || is_anyones && other.0 == id.0)
            .filter(|((_, policy), _)| policy.is_some());
        let keys = applications.flat_map(|(_, application)| match role {
            Role::Workload => &application.supporting,
            Role::Supporting { .. } => &application.workloads,
        });
        let has_cluster_scoped = *role == Role::Workload && !id.0.is_empty() && id.1.is_some();
        let cluster_scoped =
            self.by_id.get(&(String::new(), id.1.clone())).filter(|_| has_cluster_scoped);
        let keys =
            keys.chain(cluster_scoped.into_iter().flat_map(|application| &application.supporting));
        keys.map(|key| (**key).clone()).collect()
    }
}
