//! Gathering from the caches what one template's plan is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use towline_api::object::{LocalReference, ObjectKey, split_api_version};
use towline_api::policy::Policy;
use towline_api::selectors::ResourceSelector;
use towline_api::work::Work;
use towline_plan::fleet::Clock;
use towline_plan::situation::{Dependent, Situation};
use towline_runtime::mirror::Name;

use crate::kinds::{self, Reading};
use crate::state::State;

type Works = BTreeMap<String, Arc<Work>>;

/// The API versions in which the template was sent, or in which some policy may select it. Trouble with
/// any other version is no concern of this template's.
fn relevant_versions(situation: &Situation) -> BTreeSet<String> {
    let key = &situation.key;
    let may_select = |selector: &&ResourceSelector| {
        key.is(split_api_version(&selector.api_version).0, &selector.kind)
            && [key.name.as_str(), ""].contains(&selector.name.as_str())
            && [key.namespace.as_str(), ""].contains(&selector.namespace.as_str())
    };
    let selectors = situation.policies.iter().flat_map(|policy| &policy.spec.resource_selectors);
    let named = selectors.filter(may_select).map(|selector| selector.api_version.as_str());
    let sent = situation.works.values().map(|work| work.spec.manifest().api_version());
    let bound = situation.binding.iter().map(|binding| binding.spec.resource.api_version.as_str());
    // Dependencies and Namespaces are placed with no policy, and are all of the core group.
    let core = key.group.is_empty().then_some("v1");
    let all: BTreeSet<_> = named.chain(sent).chain(bound).chain(core).collect();
    all.into_iter().map(|api_version| split_api_version(api_version).1.into()).collect()
}

impl State {
    /// `None` while a cache that it reads is being listed, when absence would mean nothing.
    pub(crate) fn situation(&self, key: &ObjectKey, clock: Clock) -> Option<Situation> {
        let stale = self.staleness()?;
        let works = self.works_by_cluster(key);
        let contents = self.contents.get(&key.name).filter(|_| key.is_namespace());
        let namespace = self.namespace(&key.namespace);
        let policies = self.policies.reaching(&key.namespace);
        let overrides = self.overrides.reaching(&key.namespace);
        let mut situation = Situation {
            key: key.clone(),
            stale,
            definition: Some(self.definitions.of(key)),
            policies: policies.map(|(_, policy)| policy.clone()).collect(),
            overrides: overrides.map(|(_, policy)| policy.clone()).collect(),
            binding: self.binding_of(key).cloned(),
            dependents: self.dependents(key, &works),
            dependencies: self.dependencies_on_hub(key, &works),
            works,
            fleet: self.fleet.clone(),
            contents_on: contents.into_iter().flat_map(BTreeMap::keys).cloned().collect(),
            namespace_closed: namespace.is_some_and(|namespace| namespace.deleting),
            namespace_cascades: namespace.is_some_and(|namespace| namespace.cascade),
            clock,
            ..Situation::default()
        };
        self.add_templates(&mut situation)?;
        situation.application = self.applications.around(&situation);
        if situation.is_being_deleted() && !situation.is_workload() && !situation.namespace_closed {
            let workloads = self.applications.kin(key);
            let works = workloads.iter().flat_map(|workload| self.works_of.all(workload));
            let works = works.filter_map(|name| self.works.get(name));
            situation.add_dependents(works.map(|work| self.dependent(work)));
        }
        Some(situation)
    }

    /// The same for summing up, which decides nothing.
    pub(crate) fn latest_situation(&self, key: &ObjectKey, clock: Clock) -> Option<Situation> {
        let mut situation = self.situation(key, clock)?;
        for ahead in self.being_written.values().filter(|ahead| ahead.key() == key) {
            let stored = situation.works.get_mut(ahead.cluster());
            if let Some(stored) = stored.filter(|stored| stored.metadata == ahead.metadata) {
                *stored = ahead.clone();
            }
        }
        Some(situation)
    }

    /// Why the caches that all plans read cannot be believed, if they cannot. The outer `None` is for
    /// trouble too brief to tell of.
    pub(crate) fn staleness(&self) -> Option<Option<String>> {
        match (self.trust.refusal(), &self.kinds.get(&kinds::namespace_kind())?.reading) {
            (Some(why), _) => Some(Some(why)),
            (None, Reading::Unreadable(why)) => Some(Some(format!("listing namespaces: {why}"))),
            (None, reading) => {
                (self.trust.is_whole() && *reading == Reading::Watched).then_some(None)
            }
        }
    }

    /// Whether a workload that this policy selects in this namespace may have yet to be scheduled.
    pub(crate) fn has_unbound_workload(&self, policy: &Policy, namespace: &str) -> bool {
        let is_loading = |selector: &ResourceSelector| {
            let kind = self.kinds.get(&kinds::kind_of(&selector.api_version, &selector.kind));
            kind.is_some_and(|kind| kind.reading == Reading::Loading)
        };
        policy.spec.resource_selectors.iter().any(is_loading)
            || self.selected_by(policy).into_iter().any(|(key, template)| {
                (namespace.is_empty() || key.namespace == namespace)
                    && !template.deleting
                    && self.binding_of(key).is_none()
                    && !self.write_errors.contains_key(key)
                    && towline_plan::kinds::is_workload(
                        key,
                        template.declared.supporting
                            || self.definitions.of(key).declared.supporting,
                    )
            })
    }

    fn add_templates(&self, situation: &mut Situation) -> Option<()> {
        let (key, relevant) = (situation.key.clone(), relevant_versions(situation));
        let bound =
            situation.binding.as_ref().map(|binding| binding.spec.resource.api_version.clone());
        for (version, kind) in self.kinds.named_versions_of(&key) {
            match &kind.reading {
                Reading::Watched => {
                    let template = kind.templates.get(&Name::new(&key.namespace, &key.name));
                    situation.versions.extend(template.cloned());
                }
                _ if !relevant.contains(version) => {}
                Reading::Loading => return None,
                Reading::Unreadable(why) => situation.unreadable = Some(why.clone()),
                Reading::NotServed(_) => {
                    situation.version_retired |=
                        bound.as_ref().is_some_and(|bound| split_api_version(bound).1 == version);
                }
            }
        }
        // The version that stands in for a retired one is still being listed.
        let is_loading = |kind: &kinds::Kind| kind.reading == Reading::Loading;
        let awaits_substitute = situation.version_retired
            && situation.versions.is_empty()
            && self.kinds.versions_of(&key).any(is_loading);
        (!awaits_substitute).then_some(())
    }

    fn works_by_cluster(&self, key: &ObjectKey) -> Works {
        // In reverse, so that a cluster's first Work is the one that stays in the map.
        let works = self.works_of.all(key).rev().filter_map(|name| self.works.get(name));
        works.map(|work| (work.cluster().to_owned(), work.clone())).collect()
    }

    fn dependent(&self, work: &Arc<Work>) -> Dependent {
        let api_version = work.spec.manifest().api_version();
        let template = self
            .versions(work.key())
            .find(|template| template.manifest.api_version() == api_version);
        Dependent {
            work: work.clone(),
            binding: self.binding_of(work.key()).cloned(),
            content_hash: template.map(|template| template.content_hash.clone()),
        }
    }

    fn dependents(&self, key: &ObjectKey, works: &Works) -> Vec<Dependent> {
        let mut found: BTreeMap<_, _> = self
            .dependents_of
            .all(key)
            .filter_map(|name| Some((name.clone(), self.works.get(name)?)))
            .collect();
        for (cluster, work) in works {
            let named =
                work.served().filter_map(|other| self.work_of(cluster, &other.key(&key.namespace)));
            found.extend(named.map(|other| (Name::new(other.namespace(), other.name()), other)));
        }
        found.into_values().map(|work| self.dependent(work)).collect()
    }

    /// One whose kind is being listed may be there, so it counts.
    fn dependencies_on_hub(
        &self,
        key: &ObjectKey,
        works: &Works,
    ) -> BTreeMap<LocalReference, Works> {
        let named: BTreeSet<_> =
            works.values().flat_map(|work| &work.spec.towline.dependencies).collect();
        let on_hub = |name: &LocalReference| {
            let kind = self.kinds.get(&kinds::kind_of("v1", &name.kind))?;
            let template = kind.templates.get(&Name::new(&key.namespace, &name.name));
            let is_there =
                template.map_or(kind.reading == Reading::Loading, |found| found.can_be_sent());
            is_there.then(|| (name.clone(), self.works_by_cluster(&name.key(&key.namespace))))
        };
        named.into_iter().filter_map(on_hub).collect()
    }
}
