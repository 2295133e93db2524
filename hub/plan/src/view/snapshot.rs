//! What a user has read of the hub.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use towline_api::binding::Binding;
use towline_api::object::{LocalReference, ObjectKey};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_api::work::Work;

use crate::applications::Applications;
use crate::fleet::{Clock, Fleet};
use crate::placement::needed_namespace;
use crate::situation::{Dependent, Situation};
use crate::template::Template;

#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    /// Each in every API version that was read.
    pub templates: BTreeMap<ObjectKey, Vec<Arc<Template>>>,
    pub policies: Vec<Arc<Policy>>,
    pub overrides: Vec<Arc<OverridePolicy>>,
    pub fleet: Arc<Fleet>,
    /// The resources that the user may not read.
    pub unseen: BTreeSet<String>,
    pub now: Timestamp,
    pub(crate) bindings: BTreeMap<ObjectKey, Arc<Binding>>,
    /// By object, and then by cluster.
    pub(crate) works: BTreeMap<ObjectKey, BTreeMap<String, Arc<Work>>>,
    /// For a workload, what it may need, and the other way round.
    needs: BTreeMap<ObjectKey, BTreeSet<ObjectKey>>,
    needed_by: BTreeMap<ObjectKey, BTreeSet<ObjectKey>>,
    applications: Applications,
}

impl Snapshot {
    pub fn at(now: Timestamp) -> Self {
        Self { now, ..Self::default() }
    }

    pub fn add_template(&mut self, template: Template) {
        let versions = self.templates.entry(template.key().clone()).or_default();
        versions.retain(|other| other.manifest.api_version() != template.manifest.api_version());
        versions.push(Arc::new(template));
    }

    pub fn bindings(&self) -> &BTreeMap<ObjectKey, Arc<Binding>> {
        &self.bindings
    }

    pub fn add_binding(&mut self, binding: Binding) {
        self.applications.note_binding(&binding.key(), Some(&binding.spec));
        self.bindings.insert(binding.key(), Arc::new(binding));
    }

    /// Drops every other object's binding.
    pub fn narrow_to(&mut self, key: &ObjectKey) {
        let others: Vec<_> = self.bindings.keys().filter(|other| *other != key).cloned().collect();
        others.iter().for_each(|other| self.remove_binding(other));
    }

    pub(crate) fn remove_binding(&mut self, key: &ObjectKey) {
        self.applications.note_binding(key, None);
        self.bindings.remove(key);
    }

    pub(crate) fn remove_work(&mut self, key: &ObjectKey, cluster: &str) {
        self.applications.note_work(key, cluster, None);
        self.works.entry(key.clone()).or_default().remove(cluster);
    }

    /// The supporting objects of a workload, or the workloads of a supporting object.
    pub fn kin_of(&self, key: &ObjectKey) -> Vec<ObjectKey> {
        self.applications.kin(key)
    }

    pub fn add_work(&mut self, work: Work) {
        let (key, extras) = (work.key().clone(), &work.spec.towline);
        let needed =
            extras.dependencies.iter().map(|other| (key.clone(), other.key(&key.namespace)));
        let needing = work.served().map(|other| (other.key(&key.namespace), key.clone()));
        for (user, dependency) in needed.chain(needing) {
            self.needed_by.entry(dependency.clone()).or_default().insert(user.clone());
            self.needs.entry(user).or_default().insert(dependency);
        }
        self.applications.note_work(&key, work.cluster(), Some(&work));
        self.works.entry(key).or_default().insert(work.cluster().into(), Arc::new(work));
    }

    pub fn users_of(&self, dependency: &ObjectKey) -> impl Iterator<Item = &ObjectKey> {
        self.needed_by.get(dependency).into_iter().flatten()
    }

    pub fn dependencies_of(&self, user: &ObjectKey) -> impl Iterator<Item = &ObjectKey> {
        self.needs.get(user).into_iter().flatten()
    }

    pub(super) fn works_of(&self, key: &ObjectKey) -> impl Iterator<Item = &Arc<Work>> {
        self.works.get(key).into_iter().flat_map(BTreeMap::values)
    }

    /// As a hub would have it that has just started: no timer has run, which by itself changes nothing.
    pub(crate) fn situation(&self, key: &ObjectKey) -> Situation {
        let reaches = |namespace: &str| namespace.is_empty() || namespace == key.namespace;
        let (works, me) =
            (self.works.get(key).cloned().unwrap_or_default(), LocalReference::to(key));
        let depends = |user: &&Arc<Work>| {
            let is_named =
                |own: &Arc<Work>| own.served().any(|name| *name == LocalReference::to(user.key()));
            user.spec.towline.dependencies.contains(&me)
                || works.get(user.cluster()).is_some_and(is_named)
        };
        let dependents = self.users_of(key).flat_map(|user| self.works_of(user)).filter(depends);
        let contents = self
            .works
            .iter()
            .take_while(|_| key.is_namespace())
            .filter(|(other, _)| other.namespace == key.name);
        let namespace = self.templates.get(&ObjectKey::of_namespace(&key.namespace));
        let mut situation = Situation {
            key: key.clone(),
            versions: self.templates.get(key).cloned().unwrap_or_default(),
            policies: self
                .policies
                .iter()
                .filter(|policy| reaches(policy.namespace()))
                .cloned()
                .collect(),
            overrides: self
                .overrides
                .iter()
                .filter(|policy| reaches(policy.namespace()))
                .cloned()
                .collect(),
            binding: self.bindings.get(key).cloned(),
            dependents: dependents.map(|work| self.dependent(work)).collect(),
            dependencies: self.dependencies(key),
            contents_on: contents
                .flat_map(|(_, works)| works)
                .filter(|(_, work)| needed_namespace(work).is_some())
                .map(|(cluster, _)| cluster.clone())
                .collect(),
            namespace_closed: namespace.into_iter().flatten().any(|namespace| namespace.deleting),
            namespace_cascades: namespace.into_iter().flatten().any(|namespace| namespace.cascade),
            fleet: self.fleet.clone(),
            clock: Clock { now: self.now, ..Clock::default() },
            works,
            ..Situation::default()
        };
        situation.application = self.applications.around(&situation);
        if situation.is_being_deleted() && !situation.is_workload() {
            let workloads = self.kin_of(key);
            let works = workloads.iter().flat_map(|workload| self.works_of(workload));
            situation.add_dependents(works.map(|work| self.dependent(work)));
        }
        situation
    }

    fn template(&self, key: &ObjectKey) -> Option<&Arc<Template>> {
        self.templates.get(key)?.first()
    }

    fn dependent(&self, work: &Arc<Work>) -> Dependent {
        Dependent {
            work: work.clone(),
            binding: self.bindings.get(work.key()).cloned(),
            content_hash: self.template(work.key()).map(|template| template.content_hash.clone()),
        }
    }

    /// A dependency whose template was not read is known to be on the hub by its binding.
    fn dependencies(
        &self,
        key: &ObjectKey,
    ) -> BTreeMap<LocalReference, BTreeMap<String, Arc<Work>>> {
        let is_on_hub = |other: &&ObjectKey| match self.template(other) {
            Some(template) => template.can_be_sent(),
            None => self.bindings.get(other).is_some_and(|binding| !binding.spec.towline.remove),
        };
        let with_works =
            |other| (LocalReference::to(other), self.works.get(other).cloned().unwrap_or_default());
        self.dependencies_of(key).filter(is_on_hub).map(with_works).collect()
    }
}
