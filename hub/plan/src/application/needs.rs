//! Where an object is needed by workloads: as a dependency, or because it supports them.
//!
//! A workload's copy lists what it needs, and a dependency's copy lists who needs it. The second list
//! loses a name only when that workload is reported removed, or healthy without the dependency and with
//! no old pod. Until then pods of any earlier revision may run, and so may the object of a Work that is
//! merely missing.
//!
//! A supporting object is needed wherever its policy has a workload. Its copy names just one of them.
//! If that one's Work vanishes without a removal, it may still run, and the object is only released.

use std::collections::{BTreeMap, BTreeSet};

use towline_api::binding::{BindingSpec, RequiredBy};
use towline_api::drift::{ApplyStrategy, ApplyType, WhenImmutable, WhenToApply};
use towline_api::object::{LocalReference, NamespacedName};
use towline_api::policy::Policy;

use crate::model::{
    ClusterCopy, Dependent, Role, Situation, Wait, binding_name, is_caller, target,
};
use crate::select::overrides::missing_overrides;

const MAX_LISTED: usize = 100;
/// Past this many clusters in all its entries, `requiredBy` lists each only once.
const MAX_REPEATED: usize = 1000;

/// Why one cluster needs the object.
#[derive(Default)]
pub struct Need<'a> {
    /// The workloads that have it as a dependency.
    pub by: BTreeSet<LocalReference>,
    /// Those of them whose copy is at hand.
    pub(crate) dependents: Vec<&'a Dependent>,
    /// One of them was released, and may still run.
    pub(crate) serves_unmanaged: bool,
    /// Some workload that it supports has a copy here.
    is_supporting: bool,
    /// The name of one such workload.
    pub(crate) supports: Option<LocalReference>,
    /// Some workload that needs it is not on its way out.
    pub(crate) is_lasting: bool,
}

/// By cluster.
pub type Needs<'a> = BTreeMap<&'a str, Need<'a>>;

pub fn needs(situation: &Situation) -> Needs<'_> {
    let mut needs = Needs::new();
    for copy in situation.own_copies().filter(|copy| !copy.spec.is_removal()) {
        let need = needs.entry(copy.cluster()).or_default();
        need.by.extend(copy.spec.required_by.iter().cloned());
        need.serves_unmanaged = copy.spec.serves_unmanaged;
    }
    for dependent in &situation.dependents {
        needs.entry(dependent.copy.cluster()).or_default().add_dependent(situation, dependent);
    }
    for need in needs.values_mut() {
        let has_unseen_dependent = need.by.len() > need.dependents.len();
        need.is_lasting = has_unseen_dependent || need.copies().any(|copy| !copy.spec.is_removal());
    }
    add_support(situation, &mut needs);
    needs.retain(|cluster, need| {
        (need.is_dependency() || need.is_supporting || need.is_lasting)
            && situation.fleet.contains_key(*cluster)
    });
    needs
}

fn add_support<'a>(situation: &'a Situation, needs: &mut Needs<'a>) {
    let binding = situation.live_spec();
    let is_sent =
        binding.is_some_and(|spec| spec.has_own_rules() && spec.rules.scheduler_name.is_towline());
    for (cluster, presence) in &situation.application {
        // A webhook or an APIService leaves before the workloads, since one of them may serve it.
        if is_caller(&situation.key) && !presence.targeted {
            continue;
        }
        let copy = situation.kept_copy(cluster);
        let has_copy = copy.is_some_and(|copy| copy.spec.role != Role::HandWritten);
        // An order to remove it is withdrawn only for a workload that stays.
        if has_copy || presence.wanted && is_sent {
            let need = needs.entry(cluster).or_default();
            need.supports = need.supports.take().or(presence.workload.clone());
            need.is_supporting |= presence.has_copy;
            need.is_lasting |= presence.wanted;
        }
    }
}

/// Whether the workload has gone over to another policy than the object's.
fn has_left_application(situation: &Situation, dependent: &Dependent) -> bool {
    let settled = situation.stored_spec().filter(|spec| spec.towline.handover.is_none());
    let Some(own) = settled.and_then(BindingSpec::last_policy) else { return false };
    let Some(binding) = &dependent.binding else { return false };
    let has_another_policy = binding.spec.last_policy().is_some_and(|theirs| theirs != own);
    has_another_policy && binding.spec.former_policy() != Some(own)
}

/// The clusters where pods that it served were left running, with no Work of their own.
pub(crate) fn orphans_served(situation: &Situation) -> BTreeSet<&str> {
    let supported = situation.application.iter().filter(|(_, presence)| presence.left_running);
    let mut clusters: BTreeSet<_> = supported.map(|(cluster, _)| cluster.as_str()).collect();
    let mut at_hand = BTreeSet::new();
    for Dependent { copy: workload, .. } in &situation.dependents {
        at_hand.insert((workload.cluster(), workload.key()));
        let is_workload = |name: &LocalReference| *name == LocalReference::to(workload.key());
        if workload.left_pods_running()
            && situation.copy(workload.cluster()).is_some_and(|copy| copy.served().any(is_workload))
        {
            clusters.insert(workload.cluster());
        }
    }
    for (cluster, copy) in &situation.copies {
        // An order to remove it keeps the name, and that workload's Work may go once the order is stored.
        let supports = copy.spec.supports.as_ref().filter(|_| !copy.spec.is_removal());
        let named = supports.map(|name| name.key(&situation.key.namespace));
        let has_lost_its_workload = named.is_some_and(|key| !at_hand.contains(&(cluster, &key)))
            && !situation.application_on(cluster).targeted;
        if copy.spec.serves_orphan || has_lost_its_workload {
            clusters.insert(cluster);
        }
    }
    clusters
}

impl<'a> Need<'a> {
    fn add_dependent(&mut self, situation: &Situation, dependent: &'a Dependent) {
        let workload = &dependent.copy;
        let name = LocalReference::to(workload.key());
        let was_listed = self.by.remove(&name);
        let still_needs_it = if workload.spec.is_removal() {
            // A workload that is on its way out keeps what it has, and is sent nothing more.
            was_listed && !workload.is_removed()
        } else {
            let may_have_old_pods = was_listed && workload.may_have_old_pods();
            may_have_old_pods
                || workload.spec.dependencies.contains(&LocalReference::to(&situation.key))
        };
        self.serves_unmanaged |= was_listed && workload.is_removed() && workload.spec.preserve;

        let own = situation.kept_copy(workload.cluster());
        let is_named = own.is_some_and(|own| own.spec.supports.as_ref() == Some(&name));
        if is_named && !workload.is_removed() && !has_left_application(situation, dependent) {
            self.supports = Some(name.clone());
            self.is_supporting = true;
        }
        if still_needs_it {
            self.by.insert(name);
            self.dependents.push(dependent);
        }
    }

    pub fn is_dependency(&self) -> bool {
        !self.by.is_empty()
    }

    fn copies(&self) -> impl Iterator<Item = &ClusterCopy> {
        self.dependents.iter().map(|dependent| &*dependent.copy)
    }

    /// Whether a workload's suspension covers it. A change must reach no suspended workload, but a
    /// first copy goes to any that is not.
    pub(crate) fn is_suspended(&self, situation: &Situation, cluster: &str, role: Role) -> bool {
        let is_suspended = |dependent: &&&Dependent| match policy_of(situation, dependent) {
            Some(policy) => policy.spec.rules.suspension.covers(cluster),
            None => dependent.copy.spec.suspended,
        };
        let suspended = self.dependents.iter().filter(is_suspended).count();
        let was_applied = situation.copy(cluster).is_some_and(ClusterCopy::was_applied);
        let is_only_for_them = role == Role::Required && suspended == self.dependents.len();
        suspended > 0 && (was_applied || is_only_for_them)
    }

    /// It waits if a workload's policy waits for its dependentOverrides, which may be meant for this.
    pub(crate) fn wait_for_overrides(&self, situation: &Situation) -> Option<Wait> {
        self.dependents.iter().find_map(|dependent| {
            let policy = policy_of(situation, dependent)?;
            let names = missing_overrides(&situation.overrides, policy);
            (!names.is_empty())
                .then(|| Wait::MissingOverrides { policy: policy.reference(), names })
        })
    }

    /// Whether a workload that needs it is to be left running when it is removed, or has been.
    pub(crate) fn preserves(&self) -> bool {
        self.serves_unmanaged || self.copies().any(|copy| copy.spec.preserve)
    }

    /// For a dependency with no policy of its own: whatever the boldest of its dependents allows.
    pub(crate) fn strategy(&self) -> ApplyStrategy {
        let writing: Vec<_> = self.copies().filter(|copy| !copy.only_compares()).collect();
        let mut strategies = writing.iter().map(|copy| &copy.spec.apply_strategy);
        let repairs = strategies.any(|strategy| strategy.when_to_apply == WhenToApply::Always);
        // Taking over goes by their policies, since an annotation on a workload is for that one alone.
        let bindings = self.dependents.iter().filter_map(|dependent| dependent.binding.as_ref());
        let when_to_take_over = bindings
            .filter(|binding| !binding.spec.towline.rules.apply_strategy.only_compares())
            .filter_map(|binding| binding.spec.take_over())
            .max();
        let r#type =
            if writing.is_empty() { ApplyType::ReportDiff } else { ApplyType::ServerSideApply };
        let when_to_apply = if repairs { WhenToApply::Always } else { WhenToApply::IfNotDrifted };
        // Replacing it is a deletion, which every one of them must allow.
        let recreates = |copy: &&ClusterCopy| {
            copy.spec.apply_strategy.when_immutable == WhenImmutable::Recreate
        };
        let is_replaceable = !writing.is_empty() && writing.iter().all(recreates);
        let when_immutable =
            if is_replaceable { WhenImmutable::Recreate } else { WhenImmutable::Refuse };
        ApplyStrategy {
            r#type,
            when_to_apply,
            when_to_take_over,
            when_immutable,
            ..ApplyStrategy::default()
        }
    }
}

/// The workload's policy, as that is now.
fn policy_of<'a>(situation: &'a Situation, dependent: &Dependent) -> Option<&'a Policy> {
    situation.policy(dependent.binding.as_ref()?.spec.towline.policy.as_ref()?)
}

/// The same needs, as a binding shows them.
pub(crate) fn required_by(situation: &Situation, needs: &Needs) -> Vec<RequiredBy> {
    let mut by_binding = BTreeMap::<String, Vec<_>>::new();
    for (cluster, need) in needs {
        for dependent in &need.dependents {
            let name = match &dependent.binding {
                Some(binding) => binding.name().into(),
                None => binding_name(dependent.copy.key(), |_| false),
            };
            by_binding.entry(name).or_default().push(*cluster);
        }
    }
    listed(&situation.key.namespace, by_binding)
}

fn listed(namespace: &str, by_binding: BTreeMap<String, Vec<&str>>) -> Vec<RequiredBy> {
    let may_repeat =
        by_binding.values().take(MAX_LISTED).map(Vec::len).sum::<usize>() <= MAX_REPEATED;
    let mut seen = BTreeSet::new();
    let entry = |(name, mut clusters): (String, Vec<_>)| {
        clusters.retain(|cluster| may_repeat || seen.insert(*cluster));
        RequiredBy {
            binding: NamespacedName { namespace: namespace.into(), name },
            clusters: clusters.into_iter().map(|cluster| target(cluster, None)).collect(),
        }
    };
    by_binding.into_iter().take(MAX_LISTED).map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_workloads_on_many_clusters_list_each_cluster_once() {
        let names: Vec<_> = (0..310).map(|number| format!("shop-{number}")).collect();
        let counts = |workloads: usize| -> Vec<_> {
            let on = |first: usize| names[first..first + 300].iter().map(String::as_str).collect();
            let by_binding = (0..workloads).map(|number| (number.to_string(), on(number)));
            listed("shop", by_binding.collect()).iter().map(|one| one.clusters.len()).collect()
        };
        assert_eq!(counts(3), [300, 300, 300]);
        assert_eq!(counts(4), [300, 1, 1, 1]);
    }
}
