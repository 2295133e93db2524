//! For `restartOnChange`: a workload's configs, a config's readers, and how each learns of the other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use towline_api::binding::Binding;
use towline_api::manifest::Manifest;
use towline_api::object::{LocalReference, ObjectKey};

use super::affected::Affected;
use super::templates::TemplateKind;
use super::works::config_keys;
use super::{Coverage, Index};
use crate::model::{
    ClusterCopy, Config, Reader, Readers, Situation, Template, data_digest, facts, interpreter,
    is_config,
};
use crate::select::policies::rank;

impl Index {
    /// The configs that a workload's Works or its template name, if it may be restarted for them.
    pub(super) fn configs(&self, situation: &Situation) -> BTreeMap<LocalReference, Config> {
        let key = &situation.key;
        if !facts(key).rolls_pods {
            return BTreeMap::new();
        }
        let mut keys: BTreeSet<_> = situation.own_copies().flat_map(config_keys).collect();
        if situation.policies.iter().any(|policy| policy.spec.towline.rules.restart_on_change) {
            keys.extend(situation.versions.iter().flat_map(|template| named_by(template)));
        }
        keys.iter().map(|key| (LocalReference::to(key), self.config(key))).collect()
    }

    fn config(&self, key: &ObjectKey) -> Config {
        let template = self.templates.versions(key).next();
        let binding = self.bindings.of(key).filter(|binding| !binding.spec.towline.remove);
        let is_selected = |template: &Arc<Template>| {
            let mut policies = self.policies_near(template);
            template.can_be_sent()
                && policies.any(|policy| !policy.is_deleting() && rank(policy, template).is_some())
        };
        let users = self.works.depending_on(key).filter_map(|user| self.bindings.of(user.key()));
        let staged = users.filter(|user| user.spec.is_staged());
        let policies: BTreeSet<_> = staged.map(|user| &user.spec.towline.policy).collect();
        Config {
            copies: self.with_digests(key),
            template: template.cloned(),
            binding: binding.cloned(),
            is_on_hub: self.is_on_hub(key),
            is_loading: self.templates.is_loading(key),
            is_unwatched: self.coverage == Coverage::Whole
                && self.templates.state(&TemplateKind::new("v1", &key.kind)).is_none(),
            awaits_binding: binding.is_none() && template.is_some_and(is_selected),
            is_shared: policies.len() > 1,
        }
    }

    /// Most clusters have the same manifest as the one before, which is then not parsed again.
    fn with_digests(&self, config: &ObjectKey) -> BTreeMap<String, (Arc<ClusterCopy>, String)> {
        let mut last: Option<(Manifest, String)> = None;
        let mut all = BTreeMap::new();
        for (cluster, copy) in self.works.by_cluster(config) {
            let manifest = &copy.spec.manifest;
            let same = last.take().filter(|(last, _)| last == manifest);
            let digest = same.map_or_else(|| data_digest(manifest), |(_, digest)| digest);
            last = Some((manifest.clone(), digest.clone()));
            all.insert(cluster, (copy, digest));
        }
        all
    }

    /// The workloads that restart for the object, on the clusters where it is written.
    pub(super) fn readers(&self, config: &ObjectKey) -> Readers {
        let mut readers = Readers::new();
        if !is_config(config) {
            return readers;
        }
        let unseen = self.readers_without_work(config);
        if unseen.is_empty() && self.works.reading(config).next().is_none() {
            return readers;
        }
        let name = LocalReference::to(config);
        let mut copies = self.with_digests(config);
        copies.retain(|_, (copy, _)| !copy.only_compares() && !copy.spec.is_removal());
        for work in self.works.reading(config).filter(|work| !work.spec.is_removal()) {
            let cluster = work.cluster();
            let mark = work.spec.configs.iter().find(|mark| mark.config == name && !mark.upcoming);
            let (Some(mark), Some((_, digest))) = (mark, copies.get(cluster)) else { continue };
            let binding = self.bindings.of(work.key());
            let is_suspended = binding.is_some_and(|one| one.spec.rules.suspension.covers(cluster));
            if is_suspended && !work.was_applied() {
                continue;
            }
            let (key, has_data) = (work.key().clone(), mark.digest == *digest);
            let reader = Reader { key, copy: Some(work.clone()), has_data, is_suspended };
            readers.entry(cluster.into()).or_default().push(reader);
        }
        for (cluster, key) in unseen.into_iter().filter(|(name, _)| copies.contains_key(*name)) {
            let reader = Reader { key, copy: None, has_data: false, is_suspended: false };
            readers.entry(cluster.into()).or_default().push(reader);
        }
        readers
    }

    /// The loss of a broken workload's Work must not let the config's rollout go on.
    fn readers_without_work(&self, config: &ObjectKey) -> Vec<(&str, ObjectKey)> {
        let mut found = Vec::new();
        if self.bindings.of(config).is_none_or(|own| own.spec.towline.history.is_none()) {
            return found;
        }
        for binding in self.bindings.in_namespace(&config.namespace) {
            let spec = &binding.spec;
            if !spec.towline.rules.restart_on_change || !spec.has_own_rules() || spec.is_deleted() {
                continue;
            }
            let key = binding.key();
            // Nearly always each target has its Work, or is not to have one, which a count shows.
            let left_out = spec.towline.history.as_ref().map_or(0, |history| history.not_on.len());
            let is_whole = spec.towline.replacements.is_empty()
                && self.works.count(&key) + left_out == spec.clusters.len();
            if is_whole || !facts(&key).rolls_pods {
                continue;
            }
            let targets = spec.clusters.iter().map(|target| target.name.as_str());
            let lacking: Vec<_> = targets
                .filter(|name| self.works.on(name, &key).is_none() && !spec.is_left_out_on(name))
                .collect();
            if !lacking.is_empty() && self.configs_named(binding).contains(config) {
                found.extend(lacking.into_iter().map(|cluster| (cluster, key.clone())));
            }
        }
        found
    }

    fn configs_named(&self, binding: &Binding) -> Vec<ObjectKey> {
        let key = binding.key();
        if !binding.spec.towline.rules.restart_on_change || !facts(&key).rolls_pods {
            return Vec::new();
        }
        self.templates.versions(&key).flat_map(|template| named_by(template)).collect()
    }

    /// After any change to a Work: its readers on that cluster, or its configs.
    pub(super) fn add_restarts_of_work(&self, work: &ClusterCopy, affected: &mut Affected) {
        affected.add_templates(self.works.reading_work(work).map(|reader| reader.key()));
        affected.add_templates(&config_keys(work));
    }

    /// The same after a change to a binding's spec.
    pub(super) fn add_restarts_of_binding(&self, binding: &Binding, affected: &mut Affected) {
        self.add_readers(&binding.key(), affected);
        affected.add_templates(&self.configs_named(binding));
    }

    pub(super) fn add_readers(&self, config: &ObjectKey, affected: &mut Affected) {
        let readers = self.works.reading(config).map(|work| work.key());
        affected.add_templates(readers.collect::<BTreeSet<_>>());
    }
}

fn named_by(workload: &Template) -> Vec<ObjectKey> {
    let key = workload.key();
    let named = interpreter(key).configs(&workload.manifest.to_value()).into_iter();
    named.map(|one| ObjectKey::new("v1", one.kind, &key.namespace, &one.name)).collect()
}
