//! Users' rules for kinds, and the dependencies that those rules have the hub look for.

use std::collections::BTreeSet;
use std::sync::Arc;

use towline_api::customization::Customization;
use towline_api::interpretation::DependencyLookup;
use towline_api::object::{LocalReference, NamespacedName, ObjectKey, split_api_version};
use towline_kinds::Hazard;

use super::Index;
use super::affected::{Affected, Task};
use super::seekers::lookups;
use super::templates::TemplateKind;
use crate::model::{Copies, LookedUp, WatchState, facts, kind_rules};
use crate::select::labels::labels_match;

const MAX_FOUND: usize = 1000;

fn group_and_kind(rule: &Customization) -> (&str, &str) {
    (split_api_version(&rule.spec.target.api_version).0, &rule.spec.target.kind)
}

impl Index {
    pub fn set_rule(&mut self, rule: Arc<Customization>) -> Affected {
        self.replace_rule(rule.reference(), Some(rule))
    }

    pub fn remove_rule(&mut self, rule: &Customization) -> Affected {
        self.replace_rule(rule.reference(), None)
    }

    /// Says that a partial index has been given every rule.
    pub fn set_rules_read(&mut self) {
        self.has_all_rules = true;
    }

    pub fn rule(&self, name: &NamespacedName) -> Option<&Arc<Customization>> {
        self.rules.get(name)
    }

    /// The rules for any version of a kind, in order of name.
    pub fn rules_for(&self, group: &str, kind: &str) -> Vec<Arc<Customization>> {
        self.rules.iter().filter(|rule| group_and_kind(rule) == (group, kind)).cloned().collect()
    }

    fn replace_rule(&mut self, name: NamespacedName, new: Option<Arc<Customization>>) -> Affected {
        let change = self.rules.replace(name.clone(), new);
        let mut affected = Affected::from(Task::RuleStatus(name));
        if change.touches(|rule| &rule.spec) {
            for (group, kind) in
                change.both().map(|rule| group_and_kind(rule)).collect::<BTreeSet<_>>()
            {
                affected.merge(self.kind_changed(group, kind));
            }
        }
        affected
    }

    /// The workloads that look for dependencies of this kind, in one namespace or in all.
    pub(super) fn seekers_of<'a>(
        &'a self,
        group: &'a str,
        kind: &'a str,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = &'a ObjectKey> + use<'a> {
        let sets: Vec<_> = match namespace {
            Some(namespace) => self.seekers.0.get(namespace).into_iter().collect(),
            None => self.seekers.0.values().collect(),
        };
        let is_for_kind = move |lookup: &DependencyLookup| {
            lookup.kind == kind && split_api_version(&lookup.api_version).0 == group
        };
        sets.into_iter().flatten().filter(move |key| {
            self.bindings.of(key).is_some_and(|binding| lookups(binding).iter().any(is_for_kind))
        })
    }

    /// A script can name a claim, or a workload that holds data, where Towline itself sees neither.
    pub(super) fn dependency_hazard(
        &self,
        workload: &ObjectKey,
        copies: &Copies,
    ) -> Option<Hazard> {
        let by_script = copies.values().filter(|copy| !copy.spec.dependency_rules.is_empty());
        let listed: BTreeSet<_> = by_script.flat_map(|copy| &copy.spec.dependencies).collect();
        let hazard = |dependency: &LocalReference| {
            let key = dependency.key(&workload.namespace);
            let stored = self
                .bindings
                .of(&key)
                .map(|binding| binding.spec.towline.clone())
                .unwrap_or_default();
            let facts = facts(&key);
            if !facts.is_storage && !facts.is_workload(stored.supporting) {
                return None;
            }
            match self.templates.versions(&key).next() {
                Some(template) => {
                    kind_rules(&key, &stored.interpretation).hazard(&template.manifest.to_value())
                }
                None => facts.hazard,
            }
        };
        listed.into_iter().filter_map(hazard).max()
    }

    /// What the lookups on a workload's stored binding find.
    pub(super) fn look_up(&self, workload: &ObjectKey, copies: &Copies) -> LookedUp {
        let mut result = LookedUp::default();
        for lookup in self.bindings.of(workload).map_or(&[][..], |binding| lookups(binding)) {
            let kind = TemplateKind::new(&lookup.api_version, &lookup.kind);
            let Some(entry) = self.templates.kinds.get(&kind) else { continue };
            match &entry.state {
                WatchState::Loading => {
                    result.obstacle = Some(format!("the hub is listing kind {}", kind.kind));
                }
                WatchState::Unreadable(why) => {
                    result.obstacle =
                        Some(format!("the hub cannot list kind {}: {why}", kind.kind));
                }
                _ => {}
            }
            let Some(selector) = &lookup.label_selector else { continue };
            let matching = entry.iter().filter(|template| {
                template.key().namespace == workload.namespace
                    && template.key() != workload
                    && template.can_be_sent()
                    && labels_match(selector, &template.labels)
            });
            result.found.extend(matching.map(|template| LocalReference::to(template.key())));

            // A template that is merely absent, as in a restore, has not stopped matching.
            let listed = copies.values().flat_map(|copy| &copy.spec.dependencies);
            let absent = listed.filter(|listed| {
                let key = listed.key(&workload.namespace);
                key.is(&kind.group, &kind.kind)
                    && entry.get(&key).is_none()
                    && (entry.state == WatchState::PartlyRead || self.works.count(&key) > 0)
            });
            result.found.extend(absent.cloned());
        }
        if result.found.len() > MAX_FOUND {
            result.obstacle =
                Some(format!("its rule's selectors match more than {MAX_FOUND} objects"));
        }
        result
    }
}
