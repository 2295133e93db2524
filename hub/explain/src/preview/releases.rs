//! Which policies a change makes a release of, and how that release would end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use towline_api::content::Content;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::policy::{Policy, Rollout};
use towline_api::release::{LAST_STAGE, ReleaseState};
use towline_plan::model::policy_title;

use super::rehearsal::Rehearsal;
use crate::release::{gates, stage_name};
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PlannedRelease {
    pub policy: String,
    /// `None` if the policy's releases could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u32>,
    /// The release that is under way now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<u32>,
    /// It would start no cluster until someone resumes it.
    pub paused: bool,
    pub stages: Vec<PlannedStage>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PlannedStage {
    pub name: String,
    pub clusters: Vec<String>,
    pub gates: Vec<String>,
}

/// A policy whose next release would differ from what it governs now.
pub(super) struct Due {
    policy: Arc<Policy>,
    pub(super) rollout: Rollout,
    pub(super) objects: BTreeSet<ObjectKey>,
}

/// What a release of the policy would hold. A count of replicas is no part of that.
fn contents(snapshot: &Snapshot, policy: &NamespacedName) -> BTreeMap<ObjectKey, Content> {
    let mut contents = BTreeMap::new();
    let mut dependencies = BTreeSet::new();
    for binding in snapshot.bindings() {
        let Some(history) = &binding.spec.towline.history else { continue };
        if history.staged && binding.spec.towline.policy.as_ref() == Some(policy) {
            let named = history.dependencies.iter();
            dependencies.extend(named.map(|named| named.key(binding.namespace())));
            contents.insert(binding.key(), Content { replicas: None, ..history.current.clone() });
        }
    }
    // A dependency has no binding until a cluster has a workload that names it.
    for key in dependencies {
        let spec = snapshot.binding(&key).map(|binding| &binding.spec);
        let template = snapshot.index.templates().versions(&key).next();
        if let Some(template) = template.filter(|_| !spec.is_some_and(|spec| spec.has_own_rules()))
        {
            let history = spec.and_then(|spec| spec.towline.history.as_ref());
            let overrides = history.map(|one| one.current.overrides.clone()).unwrap_or_default();
            let template = template.full_hash.clone();
            contents.insert(key, Content { template, overrides, ..Content::default() });
        }
    }
    contents
}

pub(super) fn due(before: &Snapshot, after: &Snapshot) -> Vec<Due> {
    let mut due = Vec::new();
    for policy in after.index.policies().iter() {
        let Some(rollout) = policy.staged_rollout() else { continue };
        let contents_after = contents(after, &policy.reference());
        if contents(before, &policy.reference()) != contents_after {
            let objects = contents_after.into_keys().collect();
            due.push(Due { policy: policy.clone(), rollout: rollout.clone(), objects });
        }
    }
    due
}

/// Goes on to where every gate has opened. That is what the policies would do with no rollout.
pub(super) fn past_all_gates(mut rehearsal: Rehearsal, due: &[Due]) -> Rehearsal {
    for Due { policy, .. } in due {
        let mut policy = Policy::clone(policy);
        policy.spec.towline.rules.rollout = None;
        rehearsal.snapshot.index.set_policy(policy.into());
    }
    rehearsal.place(due.iter().flat_map(|due| due.objects.clone()).collect());
    rehearsal.play_out();
    rehearsal
}

impl Due {
    /// A Namespace arrives with its first contents.
    pub(super) fn brings(&self, key: &ObjectKey) -> bool {
        self.objects.contains(key)
            || key.is_namespace() && self.objects.iter().any(|object| object.namespace == key.name)
    }

    /// `snapshot` is from before the gates have opened.
    pub(super) fn planned(&self, snapshot: &Snapshot) -> PlannedRelease {
        let name = self.policy.reference();
        let bindings = self.objects.iter().filter_map(|key| snapshot.binding(key));
        let targets = bindings.flat_map(|binding| &binding.spec.clusters);
        let targets: BTreeSet<_> = targets.map(|target| &target.name).collect();
        let stage = |name: &str, gates| {
            let is_in =
                |cluster: &&&String| stage_name(snapshot, &self.rollout, cluster) == Some(name);
            let clusters = targets.iter().filter(is_in).map(|cluster| (*cluster).clone()).collect();
            PlannedStage { name: name.into(), clusters, gates }
        };
        let mut stages: Vec<_> =
            self.rollout.stages.iter().map(|own| stage(&own.name, gates(own))).collect();
        stages.extend(Some(stage(LAST_STAGE, Vec::new())).filter(|last| !last.clusters.is_empty()));

        let latest = snapshot.index.releases_of(&name).and_then(|releases| releases.latest());
        let number = latest.map_or(1, |latest| latest.spec.number.saturating_add(1));
        let under_way = latest.filter(|latest| latest.status.state == ReleaseState::Progressing);
        PlannedRelease {
            policy: policy_title(&name),
            number: (!snapshot.unread_releases.contains_key(&name)).then_some(number),
            supersedes: under_way.map(|latest| latest.spec.number),
            paused: latest.is_some_and(|latest| latest.spec.paused),
            stages,
        }
    }
}
