//! The workloads in each group of `workloadAffinity`.

use std::collections::{BTreeMap, BTreeSet};

use towline_api::binding::Binding;
use towline_api::object::ObjectKey;

use super::Index;
use super::affected::Affected;
use super::collections::Change;
use crate::model::{Order, Peers, Role, Situation, Template, affinity_groups};
use crate::select::policies::governing;

impl Index {
    /// Files a changed binding under its groups. Each of their workloads may now choose otherwise.
    pub(super) fn note_groups(&mut self, change: &Change<Binding>, affected: &mut Affected) {
        if let Some(old) = &change.old {
            for group in groups_of(old) {
                let Some(members) = self.affinity_groups.get_mut(&group) else { continue };
                members.remove(&old.key());
                affected.add_templates(&*members);
                if members.is_empty() {
                    self.affinity_groups.remove(&group);
                }
            }
        }
        let Some(new) = &change.new else { return };
        for group in groups_of(new) {
            let members = self.affinity_groups.entry(group).or_default();
            affected.add_templates(&*members);
            members.insert(new.key());
        }
        // Any of them may have waited for a binding that was lost.
        if change.old.is_none() && self.works.count(&new.key()) > 0 {
            let groups = self.affinity_groups.range((new.namespace().into(), String::new())..);
            let near = groups.take_while(|((namespace, _), _)| namespace == new.namespace());
            affected.add_templates(near.flat_map(|(_, members)| members));
        }
    }

    /// The workloads that share a group with this one, by the stored bindings.
    pub fn peers_of(&self, key: &ObjectKey) -> BTreeSet<ObjectKey> {
        let groups = self.bindings.of(key).into_iter().flat_map(|binding| groups_of(binding));
        let members = groups.filter_map(|group| self.affinity_groups.get(&group));
        members.flatten().filter(|member| *member != key).cloned().collect()
    }

    pub(super) fn peers(&self, situation: &Situation) -> Peers {
        let own = possible_groups(situation);
        if own.is_empty() {
            return Peers::default();
        }
        let key = &situation.key;
        let members_of = |groups: &BTreeSet<String>| -> BTreeMap<_, _> {
            let in_group =
                |group: &String| self.affinity_groups.get(&(key.namespace.clone(), group.clone()));
            let others =
                groups.iter().filter_map(in_group).flatten().filter(|member| *member != key);
            others.filter_map(|member| Some((member, self.bindings.of(member)?.clone()))).collect()
        };
        let mut bindings = members_of(&own);
        let avoided =
            bindings.values().map(|peer| &peer.spec.workload_affinity_groups.anti_affinity_group);
        let avoided = avoided.filter(|group| !own.contains(*group)).cloned().collect();
        bindings.extend(members_of(&avoided));
        let mut unbound = self.applications.workloads_of_no_policy(&key.namespace);
        Peers {
            is_grouped: true,
            bindings: bindings.into_values().collect(),
            unbound: unbound.find(|other| *other != key && self.may_rejoin(other, &own)).cloned(),
        }
    }

    /// Whether it has lost its binding, and the next one may put it in one of these groups.
    fn may_rejoin(&self, key: &ObjectKey, groups: &BTreeSet<String>) -> bool {
        let has_label = |template: &Template| {
            let mut labels = groups.iter().filter_map(|group| group.split_once('='));
            labels.any(|(key, value)| template.labels.get(key).is_some_and(|own| own == value))
        };
        self.bindings.of(key).is_none()
            && self.write_error(key).is_none()
            && self
                .works
                .of(key)
                .any(|copy| copy.spec.role == Role::Target && copy.spec.order == Order::Keep)
            && self
                .templates
                .versions(key)
                .any(|template| template.can_be_sent() && has_label(template))
    }
}

/// Each with its namespace.
fn groups_of(binding: &Binding) -> impl Iterator<Item = (String, String)> {
    let names = binding.spec.workload_affinity_groups.names();
    names.map(|group| (binding.namespace().into(), group.clone()))
}

/// The groups that it is in, and those that its next plan may put it in.
fn possible_groups(situation: &Situation) -> BTreeSet<String> {
    let stored = situation.stored_spec();
    let stored_groups = stored.iter().flat_map(|spec| spec.workload_affinity_groups.names());
    let mut groups: BTreeSet<_> = stored_groups.cloned().collect();
    let mut placements = Vec::from_iter(stored.map(|spec| &spec.rules.placement));
    if situation
        .policies
        .iter()
        .any(|policy| policy.spec.rules.placement.workload_affinity.is_some())
    {
        placements.extend(governing(situation).map(|(policy, _)| &policy.spec.rules.placement));
    }
    placements.retain(|placement| placement.workload_affinity.is_some() && situation.is_workload());
    for placement in placements {
        for template in &situation.versions {
            groups.extend(affinity_groups(placement, &template.labels).names().cloned());
        }
    }
    groups
}
