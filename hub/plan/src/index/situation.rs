//! Building a template's situation.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use towline_api::object::{LocalReference, ObjectKey, split_api_version};
use towline_api::selectors::ResourceSelector;

use super::{Freshness, Index};
use crate::model::{Clock, ClusterCopy, Copies, Dependent, Sequence, Situation, WatchState, facts};

impl Index {
    /// All that the template's plan is made from. `None` while a kind that it reads is being listed,
    /// when absence would mean nothing.
    pub fn situation(&self, key: &ObjectKey, clock: Clock) -> Option<Situation> {
        let stale = match self.freshness() {
            Freshness::Current => None,
            Freshness::Listing => return None,
            Freshness::Stale(why) => Some(why),
        };
        let works = self.works.by_cluster(key);
        let namespace = self.templates.namespace(&key.namespace);
        let mut situation = Situation {
            key: key.clone(),
            stale,
            definition: self.definition(key),
            rules: self.has_all_rules.then(|| self.rules_for(&key.group, &key.kind)),
            looked_up: self.look_up(key, &works),
            dependency_hazard: self.dependency_hazard(key, &works),
            overrides: self.overrides.reaching(&key.namespace).cloned().collect(),
            limits: self.limits_on(&key.namespace),
            binding: self.bindings.of(key).cloned(),
            dependents: self.dependents(key, &works),
            dependencies: self.dependencies(key, &works),
            copies: works,
            fleet: self.fleet.clone(),
            namespace_deleting: namespace.is_some_and(|namespace| namespace.deleting),
            namespace_cascades: namespace.is_some_and(|namespace| namespace.cascade),
            hub_server: self.hub_server.clone(),
            clock,
            ..Situation::default()
        };
        situation.policies = self.policies_for(&situation);
        let mut situation = self.with_template(situation)?;
        self.add_releases(&mut situation);
        (situation.configs, situation.readers) = (self.configs(&situation), self.readers(key));
        if key.is_namespace() {
            situation.contents_on = self.works.clusters_using(&key.name);
        }
        if let Some(definition) = situation
            .definition
            .as_ref()
            .filter(|_| situation.copies.is_empty() && facts(key).is_custom)
        {
            situation.definition_copies = self.works.by_cluster(&definition.key());
        }
        situation.application = self.applications.around(&situation);
        situation.peers = self.peers(&situation);
        if !situation.versions.iter().any(|template| template.declared.is_unordered) {
            let backends = self.backends(&situation);
            situation.sequence = Sequence { backends, ..self.removal_sequence(&situation) };
        }
        if situation.is_being_deleted() && !situation.is_workload() && !situation.namespace_deleting
        {
            let workloads = self.applications.counterparts(key);
            let works = workloads.iter().flat_map(|workload| self.works.of(workload));
            let known: HashSet<_> =
                situation.dependents.iter().map(|known| Arc::as_ptr(&known.copy)).collect();
            let others = works.filter(|work| !known.contains(&Arc::as_ptr(work)));
            situation.dependents.extend(others.map(|work| self.dependent(work)));
        }
        Some(situation)
    }

    /// Adds the template in each version, or why it is not there. Gives `None` while a version that
    /// matters is being listed.
    fn with_template(&self, mut situation: Situation) -> Option<Situation> {
        let key = &situation.key;
        let mut relevant = relevant_versions(&situation);
        // The version in which a wildcard first places a template is the one that it keeps.
        if situation.placed_version().is_none() && is_in_wildcards_reach(&situation) {
            if self.wildcard.is_discovering() {
                return None;
            }
            let watched = self.wildcard.kind(&key.group, &key.kind);
            relevant.extend(watched.map(|kind| kind.version.clone()));
        }
        let bound = situation.binding.as_ref().map(|binding| &binding.spec.resource.api_version);
        let bound_version = bound.map(|api_version| split_api_version(api_version).1);
        for (version, entry) in self.templates.versions_of_kind(&key.group, &key.kind) {
            match &entry.state {
                WatchState::Watched { .. } | WatchState::PartlyRead => {
                    situation.versions.extend(entry.get(key).cloned());
                }
                _ if !relevant.contains(version) => {}
                WatchState::Loading => return None,
                WatchState::Unreadable(why) => situation.unreadable = Some(why.clone()),
                WatchState::NotServed(_) => {
                    situation.version_retired |= bound_version == Some(version);
                }
            }
        }
        // The version that stands in for a retired one is still being listed.
        let awaits_substitute = situation.version_retired && situation.versions.is_empty();
        if awaits_substitute && self.templates.is_loading(key) {
            return None;
        }
        Some(situation)
    }

    fn dependent(&self, work: &Arc<ClusterCopy>) -> Dependent {
        let api_version = work.spec.manifest.api_version();
        let mut versions = self.templates.versions(work.key());
        let template = versions.find(|template| template.manifest.api_version() == api_version);
        Dependent {
            copy: work.clone(),
            binding: self.bindings.of(work.key()).cloned(),
            content_hash: template.map(|template| template.content_hash.clone()),
            is_helm_hook: template.is_some_and(|template| template.is_helm_hook),
        }
    }

    /// The Works that list the object as a dependency, and those that its own Works say they are for.
    fn dependents(&self, key: &ObjectKey, own: &Copies) -> Vec<Dependent> {
        let mut found: Vec<_> = self.works.depending_on(key).collect();
        for (cluster, work) in own {
            let served = work.served().map(|workload| workload.key(&key.namespace));
            found.extend(served.filter_map(|workload| self.works.on(cluster, &workload)));
        }
        found.sort_by_key(|&work| (work.namespace(), work.name()));
        found.dedup_by(|one, other| Arc::ptr_eq(one, other));
        found.into_iter().map(|work| self.dependent(work)).collect()
    }

    /// Those of the object's dependencies that are on the hub, each with its Works.
    fn dependencies(&self, key: &ObjectKey, own: &Copies) -> BTreeMap<LocalReference, Copies> {
        let listed: BTreeSet<_> = own.values().flat_map(|work| &work.spec.dependencies).collect();
        let mut on_hub = BTreeMap::new();
        for reference in listed {
            let dependency = reference.key(&key.namespace);
            if self.is_on_hub(&dependency) {
                on_hub.insert(reference.clone(), self.works.by_cluster(&dependency));
            }
        }
        on_hub
    }

    pub(super) fn is_on_hub(&self, dependency: &ObjectKey) -> bool {
        let mut versions = self.templates.versions_of_kind(&dependency.group, &dependency.kind);
        versions.any(|(_, entry)| match (entry.get(dependency), &entry.state) {
            (Some(template), _) => template.can_be_sent(),
            // The list may yet bring it, so it counts.
            (None, WatchState::Loading) => true,
            (None, WatchState::PartlyRead) => {
                self.bindings.of(dependency).is_some_and(|binding| !binding.spec.towline.remove)
            }
            (None, _) => false,
        })
    }
}

fn is_in_wildcards_reach(situation: &Situation) -> bool {
    let namespaces = [situation.key.namespace.as_str(), ""];
    let mut selectors =
        situation.policies.iter().flat_map(|policy| &policy.spec.resource_selectors);
    selectors.any(|selector| selector.is_wildcard() && namespaces.contains(&&*selector.namespace))
}

/// The API versions in which the template was sent, or in which some policy may select it. Trouble
/// with any other version is no concern of this template's.
fn relevant_versions(situation: &Situation) -> BTreeSet<String> {
    let key = &situation.key;
    let may_select = |selector: &&ResourceSelector| {
        key.is(split_api_version(&selector.api_version).0, &selector.kind)
            && [key.name.as_str(), ""].contains(&selector.name.as_str())
            && [key.namespace.as_str(), ""].contains(&selector.namespace.as_str())
    };
    let selectors = situation.policies.iter().flat_map(|policy| &policy.spec.resource_selectors);
    let named = selectors.filter(may_select).map(|selector| selector.api_version.as_str());
    let sent = situation.copies.values().map(|work| work.spec.manifest.api_version());
    let bound = situation.binding.iter().map(|binding| binding.spec.resource.api_version.as_str());
    // Dependencies and Namespaces are placed with no policy, and are all of the core group.
    let core = key.group.is_empty().then_some("v1");
    let all: BTreeSet<_> = named.chain(sent).chain(bound).chain(core).collect();
    all.into_iter().map(|api_version| split_api_version(api_version).1.into()).collect()
}
