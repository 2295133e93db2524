//! The one index of what is stored on the hub. It builds each template's `Situation`.
//!
//! The hub's watches keep a whole index, and the command line fills a partial one with a user's
//! rights. Each setter returns what its change affects, and does nothing about it.

mod add_on_parts;
mod affected;
mod backends;
mod bindings;
mod candidates;
mod changes;
mod collections;
mod consequences;
mod history;
pub mod left_out;
mod limits;
mod manifests;
mod moves;
mod near_policies;
mod peers;
pub mod policy_selection;
mod policy_situation;
mod predecessors;
mod releases;
mod restarts;
mod rules;
mod seekers;
mod situation;
mod templates;
#[cfg(test)]
mod tests;
mod waiters;
mod wildcard;
pub mod workloads_first;
mod works;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use towline_api::binding::Binding;
use towline_api::customization::Customization;
use towline_api::limit::PlacementLimit;
use towline_api::object::ObjectKey;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::rebalancer::Rebalancer;
use towline_api::taint_policy::TaintPolicy;

use self::add_on_parts::AddOnParts;
pub use self::affected::{Affected, Sweep, Task, WatchChange};
pub use self::bindings::Bindings;
use self::candidates::Candidates;
pub use self::collections::{ByName, SharedKey};
use self::history::{AllReleases, Manifests};
use self::seekers::Seekers;
pub use self::templates::{TemplateKind, Templates};
use self::waiters::Waiters;
use self::wildcard::Wildcard;
pub use self::wildcard::{ServedKind, ServedKinds};
pub use self::works::Works;
use crate::application::groups::Applications;
pub use crate::model::WatchState;
use crate::model::{ClusterCopy, Definition, Fleet, HubServer, OverrideFailure};
use crate::status::policy::is_held_back;

/// Whether the objects that every plan reads can be believed.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Freshness {
    #[default]
    Current,
    /// Some are being listed. That is too brief to tell of, and nothing is decided meanwhile.
    Listing,
    /// Some have not been readable for a while, for this reason. Plans hold, and say why.
    Stale(String),
}

/// What it means when a template or a CRD is not in the index.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Coverage {
    /// Watches feed the index, so once its kind is listed, it does not exist.
    Whole,
    /// It may only not have been read.
    #[default]
    Partial,
}

#[derive(Debug, Clone, Default)]
pub struct Index {
    coverage: Coverage,
    /// Of the hub's own kinds and the CRDs.
    freshness: Freshness,
    policies: ByName<Policy>,
    candidates: Candidates,
    overrides: ByName<OverridePolicy>,
    limits: ByName<PlacementLimit>,
    rules: ByName<Customization>,
    /// A rule that is not among them does not exist.
    has_all_rules: bool,
    rebalancers: ByName<Rebalancer>,
    taint_policies: ByName<TaintPolicy>,
    seekers: Seekers,
    bindings: Bindings,
    works: Works,
    releases: AllReleases,
    manifests: Manifests,
    templates: Templates,
    /// Unused in a partial index, whose reader lists the kinds by itself.
    wildcard: Wildcard,
    /// By group and kind.
    definitions: HashMap<(String, String), Arc<Definition>>,
    applications: Applications,
    /// By namespace and group, the workloads whose bindings have that group of `workloadAffinity`.
    affinity_groups: BTreeMap<(String, String), BTreeSet<ObjectKey>>,
    add_on_parts: AddOnParts,
    waiters: Waiters,
    fleet: Arc<Fleet>,
    hub_server: Option<Arc<HubServer>>,
    /// Every Cluster's name. Unlike the fleet, this includes those that are being deleted.
    clusters: BTreeSet<String>,
    /// Why a template's last plan could not be stored.
    write_errors: HashMap<ObjectKey, String>,
    /// How a template's overrides failed in its last plan.
    override_failures: HashMap<ObjectKey, Vec<OverrideFailure>>,
    /// The templates whose last plan more capacity could change.
    short_of_room: HashSet<ObjectKey>,
    /// The deleted templates that keep a copy for the sake of a workload's older revision.
    held_deletions: HashSet<ObjectKey>,
}

impl Index {
    /// An empty index for watches to fill. It gives no situation until it is told that they have.
    pub fn whole() -> Self {
        Self {
            coverage: Coverage::Whole,
            freshness: Freshness::Listing,
            has_all_rules: true,
            ..Self::partial()
        }
    }

    /// An empty index for whatever a user reads. Every kind in it is [`WatchState::PartlyRead`], and
    /// a CRD that was not set is not known.
    pub fn partial() -> Self {
        Self::default()
    }

    pub fn policies(&self) -> &ByName<Policy> {
        &self.policies
    }

    pub fn overrides(&self) -> &ByName<OverridePolicy> {
        &self.overrides
    }

    pub fn bindings(&self) -> &Bindings {
        &self.bindings
    }

    pub fn works(&self) -> &Works {
        &self.works
    }

    pub fn templates(&self) -> &Templates {
        &self.templates
    }

    pub fn applications(&self) -> &Applications {
        &self.applications
    }

    pub fn fleet(&self) -> &Arc<Fleet> {
        &self.fleet
    }

    /// What the CRD of the object's kind says, which is nothing if it has none. `None` if that is
    /// not known.
    pub fn definition(&self, key: &ObjectKey) -> Option<Arc<Definition>> {
        match (self.definitions.get(&(key.group.clone(), key.kind.clone())), self.coverage) {
            (Some(definition), _) => Some(definition.clone()),
            (None, Coverage::Whole) => Some(Arc::default()),
            (None, Coverage::Partial) => None,
        }
    }

    /// Whether some policy selects every kind.
    pub fn has_wildcard(&self) -> bool {
        self.wildcard.policies > 0
    }

    pub fn write_error(&self, key: &ObjectKey) -> Option<&str> {
        self.write_errors.get(key).map(String::as_str)
    }

    /// Every object that has a binding or a Work, in this namespace or, if it is empty, anywhere.
    /// They come in no order.
    pub fn placed<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a ObjectKey> {
        let unbound = self.works.keys().filter(|key| self.bindings.of(key).is_none());
        let all = self.bindings.keys().chain(unbound);
        all.filter(move |key| namespace.is_empty() || key.namespace == namespace)
    }

    /// The objects on the Work's cluster that are there for it, and so must learn of its removal.
    pub fn needed_by(&self, work: &ClusterCopy) -> BTreeSet<ObjectKey> {
        let mut needed = self.works.dependencies_of_work(work);
        if work.left_pods_running() {
            needed.extend(self.applications.counterparts(work.key()));
        }
        needed
    }

    /// The bindings of the object's dependencies that some cluster cannot be given.
    pub fn held_back_from(&self, user: &ObjectKey) -> Vec<Arc<Binding>> {
        let dependencies = self.works.dependencies_of(user);
        let bindings = dependencies.iter().filter_map(|key| self.bindings.of(key));
        bindings.filter(|binding| is_held_back(binding)).cloned().collect()
    }

    /// The templates whose last noted plan waits for this object to arrive or to leave.
    pub fn waiting_for(&self, key: &ObjectKey) -> Vec<ObjectKey> {
        self.waiters.on_template(key).into_iter().cloned().collect()
    }

    /// Every plan reads the Namespaces too, so their watch counts here.
    pub fn freshness(&self) -> Freshness {
        match (&self.freshness, self.templates.state(&TemplateKind::namespaces())) {
            (own, _) if self.coverage == Coverage::Partial => own.clone(),
            (_, None) => Freshness::Listing,
            (Freshness::Stale(why), _) => Freshness::Stale(why.clone()),
            (_, Some(WatchState::Unreadable(why))) => {
                Freshness::Stale(format!("listing namespaces: {why}"))
            }
            (Freshness::Current, Some(WatchState::Watched { .. })) => Freshness::Current,
            _ => Freshness::Listing,
        }
    }

    /// Every task there is, as for a hub that has just taken the lead.
    pub fn all_tasks(&self) -> Affected {
        let mut all = Affected::default();
        all.add_templates_in_bulk(self.placed(""));
        all.add_templates_in_bulk(self.templates.iter().map(|template| template.key()));
        all.tasks.extend(self.clusters.iter().cloned().map(Task::ClusterStatus));
        all.bulk_tasks.extend(self.works.iter().cloned().map(Task::WorkStatus));
        all.bulk_tasks.extend(self.policies.iter().map(|p| Task::PolicyStatus(p.reference())));
        all.bulk_tasks.extend(self.overrides.iter().map(|p| Task::OverrideStatus(p.reference())));
        all.bulk_tasks.extend(self.rules.iter().map(|rule| Task::RuleStatus(rule.reference())));
        all.tasks.extend(self.limits.iter().map(|limit| Task::LimitStatus(limit.reference())));
        all.tasks.extend(self.releases.by_policy.keys().cloned().map(Task::Releases));
        all.tasks.push(Task::UnusedManifests);
        all.tasks.extend(self.rebalancers.iter().map(|one| Task::Rebalancer(one.reference())));
        all.tasks.push(Task::Taints);
        // A rollback may have to bring back an object of which nothing else is left.
        let in_use = self.releases.by_policy.values().flat_map(|releases| releases.in_use());
        let released = in_use.flat_map(|release| &release.spec.objects).map(|one| one.object.key());
        let unbound = released.filter(|key| self.bindings.of(key).is_none());
        all.bulk_tasks.extend(unbound.map(Task::Template));
        all
    }

    /// The templates that a sweep plans again.
    pub fn sweep(&self, sweep: &Sweep) -> Affected {
        let namespace = match sweep {
            Sweep::Clusters => "",
            Sweep::Policies(namespace) => namespace,
        };
        let mut affected = Affected::default();
        affected.add_templates_in_bulk(self.placed(namespace));
        affected
    }
}
