//! What the hub knows about one policy's releases. It is all that their plan is made from.

use std::collections::BTreeMap;
use std::sync::Arc;

use towline_api::binding::{Binding, BindingSpec};
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::release::{Approval, Release};

use crate::model::{
    Clock, ClusterCopy, Fleet, Readers, Releases, StoredManifest, Template, why_not_ready,
};

#[derive(Debug, Clone, Default)]
pub struct PolicySituation {
    pub name: NamespacedName,
    /// `None` if it is gone, or being deleted.
    pub policy: Option<Arc<Policy>>,
    /// For a policy that is gone: some template that it governed is still placed.
    pub(crate) has_bound_templates: bool,
    pub releases: Arc<Releases>,
    pub(crate) approvals: Vec<Arc<Approval>>,
    /// What the policy selects, what that depends on, and what the releases in use have.
    pub(crate) parts: BTreeMap<ObjectKey, Part>,
    pub(crate) overrides: Vec<Arc<OverridePolicy>>,
    /// Those of the latest release, by id.
    pub(crate) manifests: BTreeMap<String, Arc<StoredManifest>>,
    pub(crate) fleet: Arc<Fleet>,
    pub(crate) clock: Clock,
}

/// One object that is in a release, or may be in the next.
#[derive(Debug, Clone, Default)]
pub struct Part {
    pub(crate) template: Option<Arc<Template>>,
    /// The policy selects it, and no other has claimed it.
    pub(crate) is_selected: bool,
    /// Placement has yet to give it a binding, and nothing keeps placement from that.
    pub(crate) awaits_placement: bool,
    /// Why placement cannot store its plan.
    pub(crate) write_error: Option<String>,
    pub(crate) binding: Option<Arc<Binding>>,
    /// In order of cluster. Empty while the policy's releases are at rest.
    pub(crate) copies: Vec<Arc<ClusterCopy>>,
    /// The workloads that restart when it changes. Empty while `copies` is.
    pub(crate) readers: Readers,
    pub(crate) has_copies: bool,
    /// What is stored of it.
    pub(crate) manifests: Vec<Arc<StoredManifest>>,
    /// The clusters where the workloads of another policy with stages need it too, with its releases.
    pub(crate) shared: Vec<(String, Arc<Releases>)>,
}

impl Part {
    pub(super) fn spec(&self) -> Option<&BindingSpec> {
        self.binding.as_ref().map(|binding| &binding.spec)
    }

    /// Its template, unless that is being deleted or is not Towline's to place.
    pub(super) fn live_template(&self) -> Option<&Template> {
        self.template.as_deref().filter(|template| template.can_be_sent())
    }

    pub(super) fn copy(&self, cluster: &str) -> Option<&ClusterCopy> {
        let index = self.copies.binary_search_by(|copy| copy.cluster().cmp(cluster)).ok()?;
        Some(&self.copies[index])
    }
}

impl PolicySituation {
    pub(super) fn is_in_touch(&self, cluster: &str) -> bool {
        why_not_ready(&self.fleet, cluster).is_none()
    }

    /// Whether a newer release took over from this one. It stays so if someone deletes the newer one.
    pub(super) fn is_retired(&self, release: &Release) -> bool {
        release.status.assignments.is_none() && release.status.common.observed_generation > 0
    }
}
