//! What the hub knows about one object. It is all that a plan is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use towline_api::binding::{Basis, Binding, BindingSpec, TargetCluster};
use towline_api::object::{LocalReference, NamespacedName, ObjectKey, split_api_version};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::work::{RemoveReason, Work, WorkExtras};

use crate::applications::Presence;
use crate::fleet::{Clock, Fleet};
use crate::kinds::{self, Definition};
use crate::matching::governing;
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
    /// Why the hub's view of policies, bindings, Works or clusters may be out of date.
    pub stale: Option<String>,
    /// The hub's API server has stopped serving the API version in which the template was sent.
    pub version_retired: bool,
    /// What its CRD says, which for other kinds is nothing. `None` if that was not read, and then
    /// what the hub stored from it stands.
    pub definition: Option<Arc<Definition>>,
    /// The policies of its namespace, and the cluster-wide ones.
    pub policies: Vec<Arc<Policy>>,
    pub overrides: Vec<Arc<OverridePolicy>>,
    pub binding: Option<Arc<Binding>>,
    /// By cluster.
    pub works: BTreeMap<String, Arc<Work>>,
    /// The Works that have this object as a dependency, and those that its own Works say do.
    /// Once it is being deleted, also those of all its application's workloads.
    pub dependents: Vec<Dependent>,
    /// Those of its own dependencies that are on the hub, each with its Works by cluster.
    pub dependencies: BTreeMap<LocalReference, BTreeMap<String, Arc<Work>>>,
    /// By cluster, what the rest of its application has there.
    pub application: BTreeMap<String, Presence>,
    pub fleet: Arc<Fleet>,
    /// For a Namespace: the clusters that have Works for objects in it.
    pub contents_on: BTreeSet<String>,
    /// Its namespace is being deleted, and so it soon will be.
    pub namespace_closed: bool,
    /// Its namespace has the cascade annotation.
    pub namespace_cascades: bool,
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
    /// Of its template as that is now, if it is at hand.
    pub content_hash: Option<String>,
}

impl Situation {
    /// The policy that governs it, and the template in the API version which that policy names.
    pub fn governing(&self) -> Option<(&Policy, &Template)> {
        let stored = self.standing_spec().map(|spec| &spec.towline);
        // A policy that comes back ends a handover. The binding knows a claim that a replace dropped.
        let former = stored.and_then(|extras| extras.handover.as_ref()?.from.as_ref());
        let written = self.versions.iter().filter_map(|template| template.claim.as_ref());
        let bound = stored.and_then(|extras| extras.policy.as_ref());
        let claims: Vec<_> = former.into_iter().chain(written).chain(bound).collect();
        governing(&self.policies, &self.versions, &claims)
    }

    /// Unless it is gone, or being deleted.
    pub(crate) fn policy(&self, name: &NamespacedName) -> Option<&Policy> {
        let mut policies = self.policies.iter().map(|policy| &**policy);
        policies.find(|policy| {
            (policy.namespace(), policy.name()) == (&name.namespace, &name.name)
                && !policy.is_deleting()
        })
    }

    /// Adds those that it does not have yet.
    pub fn add_dependents(&mut self, more: impl Iterator<Item = Dependent>) {
        let known: BTreeSet<_> =
            self.dependents.iter().map(|known| Arc::as_ptr(&known.work)).collect();
        self.dependents.extend(more.filter(|other| !known.contains(&Arc::as_ptr(&other.work))));
    }

    pub fn is_being_deleted(&self) -> bool {
        self.versions.iter().any(|template| template.deleting)
            || self.stored_spec().is_some_and(|spec| spec.towline.remove)
    }

    /// Whether it is a custom resource that an annotation calls a supporting one.
    pub(crate) fn is_declared_supporting(&self) -> bool {
        let stored = || self.stored_spec().is_some_and(|spec| spec.towline.supporting);
        kinds::is_custom(&self.key)
            && match (self.template(), &self.definition) {
                (Some(template), _) if template.declared.supporting => true,
                (Some(_), Some(definition)) => definition.declared.supporting,
                _ => stored(),
            }
    }

    pub fn is_workload(&self) -> bool {
        kinds::is_workload(&self.key, self.is_declared_supporting())
    }

    /// Whether a copy is healthy only once a controller has written its status.
    pub(crate) fn needs_status(&self, api_version: &str) -> bool {
        if self.template().is_some_and(|template| template.declared.exists_is_enough) {
            return false;
        }
        match &self.definition {
            Some(definition) => {
                definition.has_status(split_api_version(api_version).1)
                    && !definition.declared.exists_is_enough
            }
            None => self.own_works().any(|(_, work)| work.spec.towline.needs_status),
        }
    }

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
        let orphaned = self.stored_spec().filter(|spec| spec.towline.orphaned);
        let mut previous = match self.standing_spec().or(orphaned) {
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
