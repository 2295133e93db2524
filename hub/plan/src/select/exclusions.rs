//! Why a propagation policy does not take an object, although one of its selectors matches.

use std::fmt::{self, Display};

use towline_api::keys::{CLAIMED_BY, HUB_ONLY};
use towline_api::policy::Policy;
use towline_api::selectors::ResourceSelector;

use super::reserved::{is_reserved, is_wildcard_kind};
use crate::model::{Bookkeeping, Template};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exclusion {
    Reserved,
    MadeByKubernetes,
    HubOnly,
    ClaimedBy,
    Bookkeeping(Bookkeeping),
    /// `"*"` does not stand for its kind.
    ClusterState,
    /// It is in a namespace such as `kube-system`, which only a cluster-wide policy's selector can name.
    KubeNamespace,
}

/// What keeps an object from every policy.
pub fn from_every_policy(template: &Template) -> Option<Exclusion> {
    if is_reserved(template.key()) {
        Some(Exclusion::Reserved)
    } else if template.made_by_kubernetes {
        Some(Exclusion::MadeByKubernetes)
    } else if template.is_hub_only() {
        Some(Exclusion::HubOnly)
    } else {
        let is_claimed = template.labels.get(CLAIMED_BY).is_some_and(|owner| !owner.is_empty());
        is_claimed.then_some(Exclusion::ClaimedBy)
    }
}

/// What keeps an object from one selector that matches it.
pub fn exclusion(
    policy: &Policy,
    selector: &ResourceSelector,
    template: &Template,
) -> Option<Exclusion> {
    let key = template.key();
    let is_skipped = |bookkeeping: &Bookkeeping| {
        selector.is_wildcard() || selector.name.is_empty() && bookkeeping.must_be_named()
    };
    let names_namespace = policy.namespace().is_empty() && selector.namespace == key.namespace;
    if let Some(exclusion) = from_every_policy(template) {
        Some(exclusion)
    } else if let Some(bookkeeping) = template.bookkeeping.filter(is_skipped) {
        Some(Exclusion::Bookkeeping(bookkeeping))
    } else if selector.is_wildcard() && !is_wildcard_kind(&key.group, &key.kind) {
        Some(Exclusion::ClusterState)
    } else {
        (key.is_in_kube_namespace() && !names_namespace).then_some(Exclusion::KubeNamespace)
    }
}

impl Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reserved => write!(f, "it is reserved, so no policy may select it"),
            Self::MadeByKubernetes => write!(f, "Kubernetes makes it in every cluster"),
            Self::HubOnly => write!(f, "the label {HUB_ONLY} keeps it on the hub"),
            Self::ClaimedBy => write!(f, "the label {CLAIMED_BY} hides it from policies"),
            Self::Bookkeeping(which) if which.must_be_named() => {
                write!(f, "{}, so only a selector with its name takes it", which.description())
            }
            Self::Bookkeeping(which) => write!(f, "{}, so \"*\" skips it", which.description()),
            Self::ClusterState => write!(f, "\"*\" skips this kind"),
            Self::KubeNamespace => {
                write!(f, "only a ClusterPropagationPolicy that names its namespace selects it")
            }
        }
    }
}
