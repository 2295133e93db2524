//! What the hub knows about one object. It is all that a plan is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use towline_api::binding::{Basis, Binding, BindingSpec, TargetCluster};
use towline_api::object::ObjectKey;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::work::{RemoveReason, Work, WorkExtras};

use crate::fleet::{Clock, Fleet};
use crate::schedule::Schedule;
use crate::schedule::divide::ties_go_to_last;
use crate::template::Template;

#[derive(Debug, Clone, Default)]
pub struct Situation {
    pub key: ObjectKey,
    /// The template, once for each API version that is watched. Empty if it is missing.
    pub versions: Vec<Arc<Template>>,
    /// Why the hub cannot tell whether the template exists.
    pub unreadable: Option<String>,
    /// The policies of its namespace, and the cluster-wide ones.
    pub policies: Vec<Arc<Policy>>,
    pub overrides: Vec<Arc<OverridePolicy>>,
    pub binding: Option<Arc<Binding>>,
    /// By cluster.
    pub works: BTreeMap<String, Arc<Work>>,
    /// The Works that have this object as a dependency, and those that its own Works say do.
    pub dependents: Vec<Dependent>,
    pub fleet: Arc<Fleet>,
    /// For a Namespace: the clusters that have Works for objects in it.
    pub contents_on: BTreeSet<String>,
    /// Its namespace is being deleted, and so it soon will be.
    pub namespace_closed: bool,
    /// The template is being deleted only because its CRD is, which is no order.
    pub swept_away: bool,
    pub clock: Clock,
    /// The hub's rate limit lets it start a failover or a failback now.
    pub may_move: bool,
}

#[derive(Debug, Clone)]
pub struct Dependent {
    pub work: Arc<Work>,
    pub binding: Option<Arc<Binding>>,
}

impl Situation {
    pub(crate) fn stored_spec(&self) -> Option<&BindingSpec> {
        self.binding.as_ref().map(|binding| &binding.spec)
    }

    /// The stored binding, unless it is what is left of a template that was deleted.
    pub(crate) fn standing_spec(&self) -> Option<&BindingSpec> {
        self.stored_spec().filter(|spec| !spec.towline.remove)
    }

    /// The Works that the hub made, by cluster.
    pub(crate) fn own_works(&self) -> impl Iterator<Item = (&String, &Arc<Work>)> {
        self.works.iter().filter(|(_, work)| work.is_from_template())
    }

    /// Works that a policy sent, and that are neither ordered removed nor kept only for a user.
    pub(crate) fn copies(&self) -> impl Iterator<Item = (&String, &Arc<Work>)> {
        self.own_works().filter(|(_, work)| {
            let extras = &work.spec.towline;
            !extras.remove
                && !extras.follows_contents
                && !extras.only_required
                && !extras.suppress_deletion
        })
    }

    /// The clusters whose copy a policy sent, and could still keep.
    pub(crate) fn holders(&self) -> BTreeSet<&str> {
        let can_stay = |extras: &WorkExtras| {
            !extras.follows_contents
                && !extras.only_required
                && matches!(
                    extras.remove_reason,
                    None | Some(RemoveReason::Replaced | RemoveReason::NoLongerWanted)
                )
        };
        self.own_works()
            .filter(|(_, work)| can_stay(&work.spec.towline))
            .map(|(name, _)| name.as_str())
            .collect()
    }

    /// Where the template was last placed. A lost binding's clusters come from its Works.
    pub(crate) fn previous(&self, template: &Template) -> Schedule {
        let target = |(name, work): (&String, &Arc<Work>)| TargetCluster {
            name: name.clone(),
            replicas: work.spec.towline.replicas,
        };
        let mut previous = match self.standing_spec() {
            Some(spec) => {
                Schedule { clusters: spec.clusters.clone(), basis: spec.towline.basis.clone() }
            }
            None => Schedule {
                clusters: self.copies().map(target).collect(),
                basis: self
                    .copies()
                    .next()
                    .map(|(_, work)| work.spec.towline.basis.clone())
                    .unwrap_or_default(),
            },
        };
        if previous.clusters.is_empty() {
            previous.basis =
                Basis { ties_go_to_last: ties_go_to_last(&template.uid), ..Basis::default() };
        }
        previous
    }

    /// The template in the API version that was last sent.
    pub(crate) fn template(&self) -> Option<&Arc<Template>> {
        let from_works =
            || self.works.values().next().map(|work| work.spec.manifest().api_version());
        let sent =
            self.stored_spec().map(|spec| spec.resource.api_version.as_str()).or_else(from_works);
        self.versions
            .iter()
            .find(|template| Some(template.manifest.api_version()) == sent)
            .or(self.versions.first())
    }
}
