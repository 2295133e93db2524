//! The setters through which watches and readers change the index.

use std::sync::Arc;
use std::time::Duration;

use towline_api::binding::Binding;
use towline_api::cluster::Cluster;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;

use super::affected::{Affected, Task, WatchChange};
use super::templates::{KindEntry, TemplateKind};
use super::wildcard::ServedKinds;
use super::{Coverage, Freshness, Index};
use crate::model::{
    ClusterCopy, Definition, Fleet, HubServer, Member, Plan, Situation, Template, WatchState,
};
use crate::select::reserved::is_reserved_kind;

/// A removal reads only the identity of the object that it is given.
impl Index {
    pub fn set_policy(&mut self, policy: Arc<Policy>) -> Affected {
        self.replace_policy(policy.reference(), Some(policy))
    }

    pub fn remove_policy(&mut self, policy: &Policy) -> Affected {
        self.replace_policy(policy.reference(), None)
    }

    pub fn set_override(&mut self, policy: Arc<OverridePolicy>) -> Affected {
        let change = self.overrides.replace(policy.reference(), Some(policy));
        self.override_changed(&change)
    }

    pub fn remove_override(&mut self, policy: &OverridePolicy) -> Affected {
        let change = self.overrides.replace(policy.reference(), None);
        self.override_changed(&change)
    }

    pub fn set_binding(&mut self, binding: Arc<Binding>) -> Affected {
        self.replace_binding(binding.reference(), Some(binding))
    }

    pub fn remove_binding(&mut self, binding: &Binding) -> Affected {
        self.replace_binding(binding.reference(), None)
    }

    pub fn set_work(&mut self, work: Arc<ClusterCopy>) -> Affected {
        self.replace_work(work.reference(), Some(self.with_its_manifest(work)))
    }

    pub fn remove_work(&mut self, work: &ClusterCopy) -> Affected {
        self.replace_work(work.reference(), None)
    }

    /// A whole index ignores a template whose kind it has not asked to have watched.
    pub fn set_template(&mut self, template: Arc<Template>) -> Affected {
        self.replace_template(&template, Some(template.clone()))
    }

    /// Removes it in its own API version only.
    pub fn remove_template(&mut self, template: &Template) -> Affected {
        self.replace_template(template, None)
    }

    pub fn set_definition(&mut self, definition: Arc<Definition>) -> Affected {
        let (group, kind) = definition.group_and_kind();
        let old = self.definitions.insert((group.into(), kind.into()), definition.clone());
        if old.as_ref() == Some(&definition) {
            return Affected::default();
        }
        let mut affected = self.update_wildcard();
        affected.merge(self.kind_changed(group, kind));
        affected
    }

    pub fn remove_definition(&mut self, definition: &Definition) -> Affected {
        let (group, kind) = definition.group_and_kind();
        self.definitions.remove(&(group.into(), kind.into()));
        self.wildcard.forget(group, kind);
        let mut affected = self.update_wildcard();
        affected.merge(self.kind_changed(group, kind));
        affected
    }

    /// Takes the answer that `Affected::discover` asked for, or why there is none.
    pub fn set_served_kinds(&mut self, answer: Result<ServedKinds, String>) -> Affected {
        let is_news = self.wildcard.set_discovered(answer);
        let mut affected = self.update_wildcard();
        // Any template without a binding may have waited for this.
        affected.everything |= is_news && self.has_wildcard();
        affected
    }

    /// `uptime` is the hub's. It is noted if the cluster has become Ready, or has stopped being so.
    pub fn set_cluster(&mut self, cluster: &Cluster, uptime: Duration) -> Affected {
        self.clusters.insert(cluster.name().into());
        let mut member = Member::of(cluster);
        if let Some(new) = &mut member {
            new.since = match self.fleet.get(cluster.name()) {
                Some(old) if old.is_ready() == new.is_ready() => old.since,
                _ => uptime,
            };
        }
        self.replace_member(cluster.name(), member)
    }

    pub fn remove_cluster(&mut self, name: &str) -> Affected {
        self.clusters.remove(name);
        self.replace_member(name, None)
    }

    /// Replaces every cluster at once, for a reader that has the fleet already.
    pub fn set_fleet(&mut self, fleet: Arc<Fleet>) -> Affected {
        self.clusters = fleet.keys().cloned().collect();
        self.fleet = fleet;
        Affected { everything: true, ..Affected::default() }
    }

    pub fn set_hub_server(&mut self, server: HubServer) -> Affected {
        if self.hub_server.as_deref() == Some(&server) {
            return Affected::default();
        }
        self.hub_server = Some(server.into());
        let bulk_tasks = self.bindings.keys().cloned().map(Task::BindingStatus).collect();
        Affected { bulk_tasks, ..Affected::default() }
    }

    /// Says how the watches on the hub's own kinds and on CRDs are doing.
    pub fn set_freshness(&mut self, freshness: Freshness) -> Affected {
        // No task can be done during a list, and its end brings them all up.
        let everything = self.freshness != freshness && freshness != Freshness::Listing;
        self.freshness = freshness;
        Affected { everything, ..Affected::default() }
    }

    pub fn set_watch_state(&mut self, kind: &TemplateKind, state: WatchState) -> Affected {
        let mut affected = Affected::default();
        let Some(entry) = self.templates.kinds.get_mut(kind) else { return affected };
        let substitute = match &state {
            WatchState::NotServed(similar) => {
                entry.templates.clear();
                let mut similar =
                    similar.iter().map(|(api_version, kind)| TemplateKind::new(api_version, kind));
                similar.find(|other| {
                    other.group == kind.group && other.kind == kind.kind && other != kind
                })
            }
            WatchState::Watched { .. } | WatchState::PartlyRead => None,
            WatchState::Loading | WatchState::Unreadable(_) => entry.substitute.clone(),
        };
        if entry.state == state {
            return affected;
        }
        entry.state = state;
        let former = std::mem::replace(&mut entry.substitute, substitute.clone());
        if let Some(substitute) = substitute {
            affected.merge(self.retain_kind(substitute));
        }
        if let Some(former) = former {
            affected.merge(self.release_kind(&former));
        }
        affected.merge(self.kind_changed(&kind.group, &kind.kind));
        affected.merge(self.stop_if_unneeded(kind));
        affected
    }

    /// Stops believing every kind that was listed, because their watches are about to list again.
    pub fn reload_templates(&mut self) {
        for entry in self.templates.kinds.values_mut() {
            if matches!(entry.state, WatchState::Watched { .. }) {
                entry.state = WatchState::Loading;
            }
        }
    }

    /// Counts one more reference to a kind. The first one starts its watch.
    pub fn retain_kind(&mut self, kind: TemplateKind) -> Affected {
        let mut affected = Affected::default();
        if is_reserved_kind(&kind.group, &kind.kind) {
            return affected;
        }
        let entry = self.templates.kinds.entry(kind).or_insert_with_key(|kind| {
            if self.coverage == Coverage::Partial {
                return KindEntry::new(WatchState::PartlyRead);
            }
            affected.watches.push(WatchChange::Start(kind.clone()));
            KindEntry::new(WatchState::Loading)
        });
        entry.references += 1;
        affected
    }

    /// Counts one reference fewer. The watch goes on for as long as a template has the finalizer.
    pub fn release_kind(&mut self, kind: &TemplateKind) -> Affected {
        if let Some(entry) = self.templates.kinds.get_mut(kind) {
            entry.references = entry.references.saturating_sub(1);
        }
        self.stop_if_unneeded(kind)
    }

    /// Remembers what later changes, and the override policies' status, need to know of a plan.
    pub fn note_plan(&mut self, situation: &Situation, plan: &Plan) -> Affected {
        let key = &situation.key;
        let mut affected = Affected::default();
        // A change that came between the situation and this call did not find the template in these
        // sets. So a template that enters one is planned once more.
        if plan.binding.is_none() || !plan.could_use_room() {
            self.short_of_room.remove(key);
        } else if self.short_of_room.insert(key.clone())
            && !Arc::ptr_eq(&self.fleet, &situation.fleet)
        {
            affected.tasks.push(Task::Placement(key.clone()));
        }
        if !plan.holds_deletion(situation) {
            self.held_deletions.remove(key);
        } else if self.held_deletions.insert(key.clone()) {
            affected.tasks.push(Task::Placement(key.clone()));
        }
        let awaited = plan.waits_for_others().then(|| situation.sequence.awaited());
        if self.waiters.note(key, awaited) {
            affected.tasks.push(Task::Template(key.clone()));
        }

        let failures = Vec::from_iter(plan.override_failures());
        if self.override_failures.remove(key).unwrap_or_default() != failures {
            self.add_selecting_policies(&situation.versions, &mut affected);
        }
        if !failures.is_empty() {
            self.override_failures.insert(key.clone(), failures);
        }
        affected
    }

    /// Remembers why the template's plan could not be stored, or that it was.
    pub fn set_write_error(&mut self, situation: &Situation, error: Option<String>) -> Affected {
        let key = &situation.key;
        let mut affected = Affected::default();
        if self.write_error(key) == error.as_deref() {
            return affected;
        }
        match error {
            Some(error) => self.write_errors.insert(key.clone(), error),
            None => self.write_errors.remove(key),
        };
        affected.tasks.push(Task::BindingStatus(key.clone()));
        self.add_staged_policies(&key.namespace, &mut affected);
        self.add_selecting_policies(&situation.versions, &mut affected);
        affected
    }
}
