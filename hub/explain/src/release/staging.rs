//! What `explain` says of a policy that has stages: its latest release, and where each cluster stands.

use std::collections::BTreeSet;

use serde::Serialize;
use towline_api::binding::BindingSpec;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::policy::Rollout;
use towline_api::release::LAST_STAGE;
use towline_plan::release::stage_of;

use super::history::History;
use super::view::ReleaseView;
use crate::snapshot::Snapshot;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Staging {
    pub policy: NamespacedName,
    pub title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest: Option<ReleaseView>,
    /// Why there is no latest release to show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ClusterStage {
    pub name: String,
    /// The release that the cluster is to have now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<u32>,
}

impl Staging {
    /// `None` for a policy that is not known to have stages.
    pub(crate) fn of_policy(snapshot: &Snapshot, policy: &NamespacedName) -> Option<Self> {
        if !snapshot.staged_policies().contains(policy) {
            return None;
        }
        let releases = snapshot.index.releases_of(policy).and_then(|releases| releases.latest());
        let history = History::new(policy.clone(), releases.map(|latest| (**latest).clone()));
        let view = |latest| ReleaseView::new(&history, latest, rollout(snapshot, policy));
        let latest = history.latest().map(view);
        let unknown = match snapshot.unread_releases.get(policy) {
            Some(why) => Some(format!("Its releases are unknown, because {why}.")),
            None => latest.is_none().then(|| "There is no release yet.".into()),
        };
        Some(Self { policy: policy.clone(), title: history.title(), latest, unknown })
    }

    /// A dependency goes out with the workloads that name it, and a Helm hook with no release.
    pub(crate) fn of_template(snapshot: &Snapshot, spec: &BindingSpec) -> Option<Self> {
        if !spec.is_staged() {
            return None;
        }
        let is_user = |key: &&ObjectKey| {
            let name = snapshot.binding(key).map(|binding| binding.reference());
            spec.required_by.iter().any(|user| Some(&user.binding) == name.as_ref())
        };
        let users: BTreeSet<_> = snapshot.index.bindings().keys().filter(is_user).collect();
        let users = users.into_iter().filter_map(|key| snapshot.binding(key)?.spec.last_policy());
        let mut policies = spec.last_policy().into_iter().chain(users);
        policies.find_map(|policy| Self::of_policy(snapshot, policy))
    }

    /// `None` if the policy or the cluster was not read.
    pub(crate) fn stage(&self, snapshot: &Snapshot, cluster: &str) -> Option<ClusterStage> {
        let name = stage_name(snapshot, rollout(snapshot, &self.policy)?, cluster)?;
        let releases = snapshot.index.releases_of(&self.policy);
        let release = releases.and_then(|releases| releases.assignment(cluster).release);
        Some(ClusterStage { name: name.into(), release })
    }
}

fn rollout<'a>(snapshot: &'a Snapshot, policy: &NamespacedName) -> Option<&'a Rollout> {
    snapshot.index.policies().get(policy)?.staged_rollout()
}

/// `None` if the cluster was not read.
pub(crate) fn stage_name<'a>(
    snapshot: &Snapshot,
    rollout: &'a Rollout,
    cluster: &str,
) -> Option<&'a str> {
    let member = snapshot.index.fleet().get(cluster)?;
    Some(stage_of(rollout, cluster, &member.traits).map_or(LAST_STAGE, |stage| &stage.name))
}
