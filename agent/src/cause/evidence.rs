//! What is kept of one namespace, and the worst cause for each workload in it.
//!
//! A pod belongs to a workload by its chain of owners, and never by its labels, which others' pods may share.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use towline_kinds::json::text;

use super::finding::{Cause, Trouble};
use super::pod::{Pod, controller_of};
use super::warning::{Complaint, Warning};

/// Of each kind, in one namespace.
const MAX_KEPT: usize = 4000;
/// A pod, its ReplicaSet, its Deployment, and the custom resource that made that.
const MAX_CHAIN: usize = 4;
/// A controller that still lacks a pod tries again at least every 1,000 s.
const LONGEST_RETRY: SignedDuration = SignedDuration::from_mins(20);

/// What is kept of one kind, by UID.
pub(super) struct Table<V> {
    kept: HashMap<String, V>,
    /// The list that is under way.
    arriving: Option<HashMap<String, V>>,
    /// A list has ended, or was refused.
    pub(super) is_known: bool,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { kept: HashMap::new(), arriving: None, is_known: false }
    }
}

pub(super) trait Kept: PartialEq + Sized {
    /// `None` for an object that explains nothing.
    fn reduce(object: &Value) -> Option<Self>;

    /// Such objects get only half of the room, so that they crowd no trouble out.
    fn is_minor(&self) -> bool {
        false
    }
}

impl<V: Kept> Table<V> {
    pub(super) fn begin_list(&mut self) {
        self.arriving = Some(HashMap::new());
    }

    pub(super) fn end_list(&mut self) {
        self.kept = self.arriving.take().unwrap_or_default();
        self.is_known = true;
    }

    /// `None` removes the object. Says whether a cause could have changed.
    pub(super) fn set(&mut self, uid: String, value: Option<V>) -> bool {
        let is_listing = self.arriving.is_some();
        let table = self.arriving.as_mut().unwrap_or(&mut self.kept);
        let before = table.remove(&uid);
        let is_news = before != value;
        if let Some(value) = value {
            let room = if value.is_minor() { MAX_KEPT / 2 } else { MAX_KEPT };
            if table.len() < room {
                table.insert(uid, value);
            }
        }
        is_news && !is_listing
    }
}

/// An object that stands between a workload and its pods, such as a ReplicaSet.
#[derive(Debug, PartialEq)]
pub(super) struct Link {
    owner: String,
    /// Which of its owner's revisions it runs, if it is a ReplicaSet.
    revision: Option<u64>,
}

impl Kept for Link {
    fn reduce(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let revisions = ["rollout.argoproj.io/revision", "deployment.kubernetes.io/revision"];
        let revision =
            revisions.iter().find_map(|key| text(&metadata["annotations"][key]).parse().ok());
        let owner = controller_of(metadata);
        (!owner.is_empty()).then(|| Self { owner: owner.into(), revision })
    }
}

impl Kept for Pod {
    fn reduce(pod: &Value) -> Option<Self> {
        Some(Self::of(pod))
    }

    fn is_minor(&self) -> bool {
        self.is_blameless()
    }
}

impl Kept for Warning {
    fn reduce(event: &Value) -> Option<Self> {
        Self::of(event)
    }
}

/// What tells a workload's own trouble from the rest.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Workload {
    pub(super) uid: String,
    /// It is a Job or a bare Pod, so a pod that failed stays the reason.
    pub(super) runs_once: bool,
    /// A StatefulSet's `status.updateRevision`. Empty for most kinds.
    pub(super) revision: String,
}

#[derive(Default)]
pub(super) struct Evidence {
    pub(super) pods: Table<Pod>,
    pub(super) warnings: Table<Warning>,
    pub(super) replica_sets: Table<Link>,
    pub(super) deployments: Table<Link>,
    pub(super) stateful_sets: Table<Link>,
}

/// Every cause in a namespace, under the UID of each object that it could explain.
pub(super) struct Findings<'a> {
    by_owner: HashMap<&'a str, Vec<(Cause, Option<&'a Pod>)>>,
    now: Timestamp,
}

impl Evidence {
    pub(super) fn findings(&self, now: Timestamp) -> Findings<'_> {
        let mut warnings = HashMap::<&str, Vec<&Warning>>::new();
        for warning in self.warnings.kept.values() {
            warnings.entry(&warning.about).or_default().push(warning);
        }
        let in_pods = self.pods.kept.iter().filter_map(|(uid, pod)| {
            let own = warnings.get(uid.as_str()).map_or(&[][..], Vec::as_slice);
            Some((uid.as_str(), pod.cause(own, now)?, Some(pod)))
        });
        let refusals = self.refusals(now).map(|(uid, cause)| (uid, cause.clone(), None));

        let owners = self.owners();
        let mut by_owner = HashMap::<_, Vec<_>>::new();
        for (uid, cause, pod) in in_pods.chain(refusals) {
            let chain = std::iter::successors(Some(uid), |uid| owners.get(uid).copied());
            for owner in chain.take(MAX_CHAIN) {
                by_owner.entry(owner).or_default().push((cause.clone(), pod));
            }
        }
        Findings { by_owner, now }
    }

    /// Each object's controller. A ReplicaSet of an earlier revision has none here, so its pods are not blamed.
    fn owners(&self) -> HashMap<&str, &str> {
        let mut latest = HashMap::<&str, Option<u64>>::new();
        for set in self.replica_sets.kept.values() {
            let revision = latest.entry(&set.owner).or_default();
            *revision = set.revision.max(*revision);
        }
        let sets = self.replica_sets.kept.iter();
        let current = sets.filter(|(_, set)| latest.get(set.owner.as_str()) == Some(&set.revision));
        let links = current.chain(&self.deployments.kept).chain(&self.stateful_sets.kept);
        let of_links = links.map(|(uid, link)| (uid.as_str(), link.owner.as_str()));
        let of_pods = self.pods.kept.iter().map(|(uid, pod)| (uid.as_str(), pod.owner.as_str()));
        of_links.chain(of_pods).filter(|(_, owner)| !owner.is_empty()).collect()
    }

    /// The controllers that cannot create a pod. An Event outlives its trouble, so it counts only
    /// if it is the latest of its controller, and no pod was made since.
    fn refusals(&self, now: Timestamp) -> impl Iterator<Item = (&str, &Cause)> {
        let mut latest = HashMap::new();
        for warning in self.warnings.kept.values() {
            if let Complaint::NotCreated(cause) = &warning.complaint {
                let refusal = (warning.last_seen, cause);
                let known = latest.entry(warning.about.as_str()).or_insert(refusal);
                *known = refusal.max(*known);
            }
        }
        for pod in self.pods.kept.values() {
            if latest.get(pod.owner.as_str()).is_some_and(|(at, _)| *at <= pod.created) {
                latest.remove(pod.owner.as_str());
            }
        }
        let lasting =
            latest.into_iter().filter(move |(_, (at, _))| now.duration_since(*at) < LONGEST_RETRY);
        lasting.map(|(uid, (_, cause))| (uid, cause))
    }
}

impl Findings<'_> {
    pub(super) fn worst(&self, workload: &Workload) -> Option<Cause> {
        let found = self.by_owner.get(workload.uid.as_str())?.iter();
        let causes = found.filter_map(|(cause, pod)| match pod {
            Some(pod) if pod.is_old_news(self.now) && !workload.runs_once => None,
            // A StatefulSet replaces no pod that is not ready, so an old one can be what holds it up.
            Some(pod)
                if !workload.revision.is_empty() && !workload.revision.ends_with(&pod.revision) =>
            {
                let mut cause = cause.clone();
                cause.trouble = Trouble::EarlierRevision;
                cause.text.insert_str(0, "in a pod of an earlier revision, ");
                Some(cause)
            }
            _ => Some(cause.clone()),
        });
        causes.min()
    }
}
