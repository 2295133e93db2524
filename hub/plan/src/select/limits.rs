//! What PlacementLimits allow the policies of a namespace.

use std::collections::BTreeSet;
use std::sync::Arc;

use towline_api::binding::{BindingSpec, TargetCluster, ToleratedTaint};
use towline_api::cluster::Taint;
use towline_api::content::Content;
use towline_api::keys::{NOT_READY, UNREACHABLE};
use towline_api::limit::{LimitSpec, PlacementLimit};
use towline_api::object::ObjectKey;
use towline_api::placement::Placement;

use super::clusters::{takes, tolerates};
use super::labels::labels_match;
use crate::model::{Breach, Forbidden, Labels, Releases, Situation, Traits, released};

/// By group and kind. With these, a platform confines a namespace on the members.
const KINDS_THAT_CONFINE: [(&str, &str); 5] = [
    ("", "LimitRange"),
    ("", "ResourceQuota"),
    ("networking.k8s.io", "NetworkPolicy"),
    ("rbac.authorization.k8s.io", "Role"),
    ("rbac.authorization.k8s.io", "RoleBinding"),
];

/// `labels` is `None` if the Namespace has not been seen yet. Any selector may then take it.
pub fn selects_namespace(limit: &LimitSpec, namespace: &str, labels: Option<&Labels>) -> bool {
    let by_labels = |selector| labels.is_none_or(|labels| labels_match(selector, labels));
    !namespace.is_empty()
        && (limit.unreadable
            || limit.namespaces.iter().any(|name| name == namespace)
            || limit.namespace_selector.as_ref().is_some_and(by_labels))
}

fn first_breach(
    limits: &[Arc<PlacementLimit>],
    forbids: impl Fn(&LimitSpec) -> Option<Forbidden>,
) -> Option<Breach> {
    limits
        .iter()
        .find_map(|limit| forbids(&limit.spec).map(|of| Breach { limit: limit.name().into(), of }))
}

pub fn of_kind(limits: &[Arc<PlacementLimit>], key: &ObjectKey) -> Option<Breach> {
    first_breach(limits, |limit| {
        let is_allowed = match &limit.kinds {
            Some(kinds) => kinds
                .iter()
                .any(|one| one.group == key.group && (one.kind == "*" || one.kind == key.kind)),
            None => !KINDS_THAT_CONFINE.iter().any(|(group, kind)| key.is(group, kind)),
        };
        let dot = if key.group.is_empty() { "" } else { "." };
        (!is_allowed).then(|| Forbidden::Kind(format!("{}{dot}{}", key.kind, key.group)))
    })
}

pub fn of_cluster(limits: &[Arc<PlacementLimit>], name: &str, traits: &Traits) -> Option<Breach> {
    first_breach(limits, |limit| match limit.unreadable {
        true => Some(Forbidden::Everything),
        false => (!takes(&limit.clusters, name, traits)).then_some(Forbidden::Cluster),
    })
}

/// Tolerating the hub's own taints only sets when failover begins, so every policy may.
fn is_about_readiness(taint: &Taint) -> bool {
    [NOT_READY, UNREACHABLE].contains(&taint.key.as_str())
}

pub fn of_tolerating(limits: &[Arc<PlacementLimit>], taint: &Taint) -> Option<Breach> {
    first_breach(limits, |limit| {
        let is_listed = limit.tolerable_taints.iter().any(|listed| {
            listed.key == taint.key
                && listed.value.as_ref().is_none_or(|value| *value == taint.value)
                && listed.effect.is_none_or(|effect| effect == taint.effect)
        });
        (!is_listed && !is_about_readiness(taint)).then(|| Forbidden::Taint(taint.key.clone()))
    })
}

/// Whether the cluster needs an approval, and is given no approved release with `wanted` content. This
/// goes by the approvals that were given, and not by the stages, which the policy's owner can edit.
pub(crate) fn of_approval(
    situation: &Situation,
    cluster: &str,
    traits: &Traits,
    wanted: impl Fn(&Content) -> bool,
) -> Option<Breach> {
    let has_approved = |releases: &Releases, stage: &str| {
        releases.release_on(cluster).is_some_and(|release| {
            let mut stages = release.status.stages.iter();
            stages.any(|one| one.name == stage && !one.approved_by.is_empty())
                && released(release, &situation.key).is_some_and(|object| wanted(&object.content))
        })
    };
    first_breach(&situation.limits, |limit| {
        let required = limit.require_approval.as_ref()?;
        let is_lacking = takes(&required.clusters, cluster, traits)
            && !situation.releases.values().any(|releases| has_approved(releases, &required.stage));
        is_lacking.then(|| Forbidden::Unapproved(required.stage.clone()))
    })
}

/// The limits on one template's placement. The default has none.
#[derive(Clone, Copy, Default)]
pub struct Limits<'a>(Option<&'a Situation>);

impl<'a> Limits<'a> {
    /// A ClusterPropagationPolicy has no limits.
    pub fn new(situation: &'a Situation, has_namespaced_rules: bool) -> Self {
        Self(Some(situation).filter(|_| has_namespaced_rules && !situation.limits.is_empty()))
    }

    pub fn on(situation: &'a Situation, binding: &BindingSpec) -> Self {
        Self::new(situation, binding.has_namespaced_rules())
    }

    /// Why no new copy may go to the cluster. Its placement must tolerate all of the cluster's taints.
    pub(crate) fn against_new_copy(self, cluster: &str, traits: &Traits) -> Option<Breach> {
        let limits = &self.0?.limits;
        let by_taint = || traits.taints.iter().find_map(|taint| of_tolerating(limits, taint));
        self.against_copy(cluster, traits).or_else(by_taint)
    }

    /// Why a copy on the cluster is outside the limits. A taint that came after its limit is simply
    /// not tolerated, and makes no copy so.
    pub(crate) fn against_copy(self, cluster: &str, traits: &Traits) -> Option<Breach> {
        let situation = self.0?;
        let limits = &situation.limits;
        let mut tolerated =
            traits.taints.iter().filter(|taint| was_tolerated(situation, cluster, taint));
        of_kind(limits, &situation.key)
            .or_else(|| of_cluster(limits, cluster, traits))
            .or_else(|| tolerated.find_map(|taint| of_tolerating(limits, taint)))
    }

    /// Whether the cluster could be sent nothing until someone approves a release.
    pub(crate) fn await_approval(self, cluster: &str, traits: &Traits) -> bool {
        self.0.is_some_and(|situation| of_approval(situation, cluster, traits, |_| true).is_some())
    }

    /// Whether the cluster has a copy, which no limit may take away.
    pub(crate) fn spares(self, cluster: &str) -> bool {
        self.0.is_some_and(|situation| situation.kept_copy(cluster).is_some())
    }

    /// Whether the placement's tolerations of this taint count for nothing.
    pub(crate) fn void_toleration(self, cluster: &str, taint: &Taint) -> bool {
        self.0.is_some_and(|situation| {
            of_tolerating(&situation.limits, taint).is_some()
                && !was_tolerated(situation, cluster, taint)
        })
    }
}

/// Whether the copy was there with this taint while that was allowed. If the binding was lost, it may
/// have been.
fn was_tolerated(situation: &Situation, cluster: &str, taint: &Taint) -> bool {
    let Some(stored) = situation.live_spec() else { return situation.kept_copy(cluster).is_some() };
    records_toleration(stored, cluster, taint)
}

pub(crate) fn records_toleration(binding: &BindingSpec, cluster: &str, taint: &Taint) -> bool {
    binding.towline.tolerated.binary_search(&record(cluster, taint)).is_ok()
}

fn record(cluster: &str, Taint { key, value, effect, .. }: &Taint) -> ToleratedTaint {
    ToleratedTaint { cluster: cluster.into(), taint: format!("{key}={value}:{effect:?}") }
}

/// What a binding with these targets records for [`was_tolerated`], in order.
pub(crate) fn tolerated_taints(
    situation: &Situation,
    placement: &Placement,
    targets: &[TargetCluster],
) -> Vec<ToleratedTaint> {
    let limits = Limits::new(situation, true);
    let mut tolerated = BTreeSet::new();
    for TargetCluster { name, .. } in targets {
        let taints = situation.fleet.get(name).into_iter().flat_map(|one| &one.traits.taints);
        for taint in taints.filter(|taint| !is_about_readiness(taint)) {
            if placement.cluster_tolerations.iter().any(|own| tolerates(own, taint))
                && !limits.void_toleration(name, taint)
            {
                tolerated.insert(record(name, taint));
            }
        }
    }
    tolerated.into_iter().collect()
}
