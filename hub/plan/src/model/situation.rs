//! What the hub knows about one template. It is all that a plan is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use towline_api::binding::{Basis, Binding, BindingSpec};
use towline_api::content::Deleted;
use towline_api::customization::Customization;
use towline_api::interpretation::Interpretation;
use towline_api::limit::PlacementLimit;
use towline_api::object::{LocalReference, NamespacedName, ObjectKey, split_api_version};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::work::RemoveReason;
use towline_kinds::Hazard;

use super::clock::Clock;
use super::configs::{Config, Reader, Readers};
use super::copy::{ClusterCopy, Order, Role};
use super::definition::Definition;
use super::fleet::{Fleet, why_not_ready};
use super::hub_server::HubServer;
use super::kind::facts;
use super::names::ties_go_to_last;
use super::peers::Peers;
use super::releases::{Releases, released};
use super::revision::Revision;
use super::rules::merged;
use super::sequence::Sequence;
use super::stored_manifest::{Original, StoredManifest, StoredTemplate};
use super::targets::{Schedule, target};
use super::template::Template;

/// By cluster.
pub type Copies = BTreeMap<String, Arc<ClusterCopy>>;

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
    /// The copies of its CRD, for as long as it has no copy itself.
    pub definition_copies: Copies,
    /// Users' rules for any version of its kind, in order of name. `None` is as for `definition`.
    pub rules: Option<Vec<Arc<Customization>>>,
    pub looked_up: LookedUp,
    /// The worst that moving one of its dependencies would risk.
    pub dependency_hazard: Option<Hazard>,
    /// Why the hub's API server has just refused the status that a script summed up for the template.
    pub status_refusal: Option<String>,
    /// The policies that may select it, and those that it or a binding here names. There may be others.
    pub policies: Vec<Arc<Policy>>,
    pub overrides: Vec<Arc<OverridePolicy>>,
    /// The limits that select its namespace, in order of name.
    pub limits: Vec<Arc<PlacementLimit>>,
    /// The releases of each of those policies that has stages.
    pub releases: BTreeMap<NamespacedName, Arc<Releases>>,
    /// What is stored of the template, and the overrides that its binding and those releases refer to.
    pub manifests: Vec<Arc<StoredManifest>>,
    /// Some cluster's release has the object, and the policy cannot be read, or went in the middle of its deletion.
    pub deletion_awaits_policy: bool,
    /// The template was deleted, and `versions` holds what a release has of it.
    pub stands_in_for: Option<Deleted>,
    pub binding: Option<Arc<Binding>>,
    pub copies: Copies,
    /// The copies that have this object as a dependency, and those that its own copies say do.
    /// Once it is being deleted, also those of all its application's workloads.
    pub dependents: Vec<Dependent>,
    /// Those of its own dependencies that are on the hub.
    pub dependencies: BTreeMap<LocalReference, Copies>,
    /// For a workload under `restartOnChange`: what its pods read.
    pub configs: BTreeMap<LocalReference, Config>,
    /// For a ConfigMap or a Secret: the workloads that restart when it changes.
    pub readers: Readers,
    /// By cluster, what the rest of its application has there.
    pub application: BTreeMap<String, Presence>,
    pub peers: Peers,
    /// What must arrive or leave before it does.
    pub sequence: Sequence,
    pub fleet: Arc<Fleet>,
    /// For a Namespace: the clusters that have copies of objects in it.
    pub contents_on: BTreeSet<String>,
    /// Its namespace is being deleted, and so it soon will be.
    pub namespace_deleting: bool,
    /// Its namespace has the cascade annotation.
    pub namespace_cascades: bool,
    /// The template is being deleted only because its CRD is, which is no order.
    pub deleted_with_crd: bool,
    /// `None` until the hub has found out.
    pub hub_server: Option<Arc<HubServer>>,
    pub clock: Clock,
    /// The hub's rate limit lets it start a failover or a failback now.
    pub may_move: bool,
}

/// What the dependency lookups on a stored binding find.
#[derive(Debug, Clone, Default)]
pub struct LookedUp {
    /// The templates that their selectors match.
    pub found: BTreeSet<LocalReference>,
    /// Why there may be more.
    pub obstacle: Option<String>,
}

/// The copy of a workload that needs the object, or did.
#[derive(Debug, Clone)]
pub struct Dependent {
    pub copy: Arc<ClusterCopy>,
    pub binding: Option<Arc<Binding>>,
    /// Of the workload's template as that is now, if it is at hand.
    pub content_hash: Option<String>,
    pub is_helm_hook: bool,
}

impl Dependent {
    /// Whether its binding has a newer revision than this copy was sent.
    pub(crate) fn is_behind_binding(&self) -> bool {
        let binding = self.binding.as_ref();
        binding.is_some_and(|binding| Revision::of(&binding.spec) != self.copy.spec.revision)
    }
}

impl Situation {
    /// The template in the API version that was last sent.
    pub fn template(&self) -> Option<&Arc<Template>> {
        let sent = match self.stored_spec() {
            Some(spec) => Some(spec.resource.api_version.as_str()),
            None => self.copies.values().next().map(|copy| copy.spec.manifest.api_version()),
        };
        let as_sent = |template: &&Arc<Template>| Some(template.manifest.api_version()) == sent;
        self.versions.iter().find(as_sent).or(self.versions.first())
    }

    /// The API version in which the template is placed. If the binding was lost, its copies tell.
    pub(crate) fn placed_version(&self) -> Option<&str> {
        match self.live_spec() {
            Some(spec) => Some(&spec.resource.api_version),
            None => self.placed_copies().next().map(|copy| copy.spec.manifest.api_version()),
        }
    }

    /// The policy of this name, unless it is gone or being deleted.
    pub(crate) fn policy(&self, name: &NamespacedName) -> Option<&Policy> {
        self.stored_policy(name).filter(|policy| !policy.is_deleting())
    }

    pub(crate) fn stored_policy(&self, name: &NamespacedName) -> Option<&Policy> {
        let mut policies = self.policies.iter().map(Arc::as_ref);
        policies.find(|policy| policy.namespace() == name.namespace && policy.name() == name.name)
    }

    pub fn stored_spec(&self) -> Option<&BindingSpec> {
        self.binding.as_ref().map(|binding| &binding.spec)
    }

    /// The stored binding, unless it is what is left of a template that was deleted.
    pub(crate) fn live_spec(&self) -> Option<&BindingSpec> {
        self.stored_spec().filter(|spec| !spec.towline.remove)
    }

    /// Whether the binding records that its template was deleted.
    pub(crate) fn has_deletion_order(&self) -> bool {
        self.stored_spec().is_some_and(|spec| spec.towline.remove)
    }

    pub fn is_being_deleted(&self) -> bool {
        let is_postponed = self.stored_spec().is_some_and(BindingSpec::is_deleted)
            && (self.versions.is_empty() || self.stands_in_for.is_some());
        self.versions.iter().any(|template| template.deleting)
            || self.has_deletion_order()
            || is_postponed
    }

    pub(crate) fn stored_template(&self, id: &str) -> Option<&StoredTemplate> {
        match &self.manifests.iter().find(|manifest| manifest.id == id)?.original {
            Original::Template(stored) if *stored.manifest.key() == self.key => Some(stored),
            _ => None,
        }
    }

    /// Whether the cluster was given a release that the object is part of, and has not passed.
    pub(crate) fn is_mid_release(&self, cluster: &str) -> bool {
        self.releases.values().any(|releases| {
            let latest = releases.latest();
            releases.assignment(cluster).started.is_some()
                && latest.is_some_and(|latest| released(latest, &self.key).is_some())
        })
    }

    /// Whether it is a custom resource that an annotation calls a supporting one.
    pub(crate) fn is_declared_supporting(&self) -> bool {
        let is_declared = match (self.template(), &self.definition) {
            (Some(template), _) if template.declared.supporting => true,
            (Some(_), Some(definition)) => definition.declared.supporting,
            _ => self.stored_spec().is_some_and(|spec| spec.towline.supporting),
        };
        is_declared && facts(&self.key).is_custom
    }

    pub fn is_workload(&self) -> bool {
        facts(&self.key).is_workload(self.is_declared_supporting())
    }

    /// What users' rules and its CRD say of its kind, in one API version.
    pub fn interpretation(&self, api_version: &str) -> Interpretation {
        let stored = self.stored_spec().map(|spec| &spec.towline.interpretation);
        let scale_path = match &self.definition {
            Some(definition) => definition.scale_path(split_api_version(api_version).1),
            None => stored.and_then(|stored| stored.scale_path.clone()),
        };
        let by_rules = match &self.rules {
            Some(rules) => merged(rules, api_version),
            None => stored.cloned().unwrap_or_default(),
        };
        Interpretation { scale_path, ..by_rules }
    }

    /// Whether an annotation overrules a shipped rule's wait for a status.
    pub(crate) fn waives_status(&self) -> bool {
        let by_crd = || match &self.definition {
            Some(definition) => definition.declared.exists_is_enough,
            None => self.own_copies().any(|copy| copy.spec.exists_is_enough),
        };
        facts(&self.key).has_shipped_rule
            && (self.template().is_some_and(|template| template.declared.exists_is_enough)
                || by_crd())
    }

    /// Whether a copy is healthy only once a controller has written its status.
    pub(crate) fn needs_status(&self, api_version: &str) -> bool {
        if facts(&self.key).exists_is_enough
            || self.template().is_some_and(|template| template.declared.exists_is_enough)
        {
            return false;
        }
        let Some(definition) = &self.definition else {
            return self.own_copies().any(|copy| copy.spec.needs_status);
        };
        let (_, version) = split_api_version(api_version);
        definition.has_status(version) && !definition.declared.exists_is_enough
    }

    /// Whether the cluster is in the fleet and Ready, so that its reports count.
    pub fn is_in_touch(&self, cluster: &str) -> bool {
        why_not_ready(&self.fleet, cluster).is_none()
    }

    pub(crate) fn is_purged(&self, cluster: &str) -> bool {
        self.fleet.get(cluster).is_some_and(|member| member.traits.purged)
    }

    /// What the rest of its application has on the cluster.
    pub(crate) fn application_on(&self, cluster: &str) -> &Presence {
        static NONE: LazyLock<Presence> = LazyLock::new(Presence::default);
        self.application.get(cluster).unwrap_or(&NONE)
    }

    pub(crate) fn readers_on(&self, cluster: &str) -> &[Reader] {
        self.readers.get(cluster).map_or(&[], Vec::as_slice)
    }

    pub fn copy(&self, cluster: &str) -> Option<&ClusterCopy> {
        self.copies.get(cluster).map(Arc::as_ref)
    }

    /// The cluster's copy, unless it is ordered removed.
    pub fn kept_copy(&self, cluster: &str) -> Option<&ClusterCopy> {
        self.copy(cluster).filter(|copy| !copy.spec.is_removal())
    }

    /// The copies that the hub made.
    pub fn own_copies(&self) -> impl Iterator<Item = &ClusterCopy> {
        self.copies.values().map(Arc::as_ref).filter(|copy| copy.spec.role != Role::HandWritten)
    }

    /// The copies that scheduling placed, and has not given up.
    pub fn placed_copies(&self) -> impl Iterator<Item = &ClusterCopy> {
        self.own_copies()
            .filter(|copy| copy.spec.role == Role::Target && copy.spec.order == Order::Keep)
    }

    /// The clusters whose copy scheduling placed, and could still keep.
    pub(crate) fn holders(&self) -> BTreeSet<&str> {
        let can_stay = |copy: &&ClusterCopy| match copy.spec.remove_reason() {
            None | Some(RemoveReason::Replaced | RemoveReason::NoLongerWanted) => {
                copy.spec.role == Role::Target
            }
            Some(_) => false,
        };
        self.own_copies().filter(can_stay).map(ClusterCopy::cluster).collect()
    }

    /// Where the template was last placed. If the binding was lost, its copies tell.
    pub(crate) fn previous_schedule(&self, template: &Template) -> Schedule {
        let orphaned = self.stored_spec().filter(|spec| spec.towline.orphaned);
        let mut previous = match self.live_spec().or(orphaned) {
            Some(spec) => Schedule::of(spec),
            None => self.schedule_of_copies(),
        };
        if previous.clusters.is_empty() {
            previous.basis =
                Basis { ties_go_to_last: ties_go_to_last(&template.uid), ..Basis::default() };
        }
        previous
    }

    fn schedule_of_copies(&self) -> Schedule {
        let clusters = self.placed_copies().map(|copy| target(copy.cluster(), copy.spec.replicas));
        let basis = self.placed_copies().next().map(|copy| copy.spec.basis.clone());
        Schedule { clusters: clusters.collect(), basis: basis.unwrap_or_default() }
    }
}

/// What the rest of an object's application has on one cluster. A supporting object sees the fields
/// on workloads, and a workload those on supporting objects.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Presence {
    /// A workload is scheduled here.
    pub(crate) targeted: bool,
    /// A workload is scheduled here or has a copy that stays for now, so supporting objects are sent.
    pub(crate) wanted: bool,
    /// A workload has a copy here, even one on its way out.
    pub(crate) has_copy: bool,
    /// A workload whose copy is not ordered removed.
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
