//! Where an object is needed by workloads: as a dependency, or because it supports them.
//!
//! A workload's Work lists what it needs, and a dependency's Work lists who needs it. The second list
//! loses a name only when that workload is reported removed, or healthy without the dependency. Until
//! then pods of any earlier revision may run, and so may the copy of a Work that is merely missing.
//!
//! A supporting object is needed wherever its policy has a workload. Its Work names just one of them.
//! If that one's Work vanishes without a removal, its copy may still run, and the object is only released.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use towline_api::binding::{BindingSpec, RequiredBy, TargetCluster};
use towline_api::drift::{ApplyStrategy, ApplyType, WhenToApply};
use towline_api::object::{LocalReference, NamespacedName};
use towline_api::policy::Policy;
use towline_api::work::{CopyState, Work};

use crate::names::binding_name;
use crate::overrides;
use crate::situation::{Dependent, Situation};

const MAX_LISTED: usize = 100;

/// One cluster's need.
#[derive(Default)]
pub(crate) struct Need<'a> {
    pub(crate) by: BTreeSet<LocalReference>,
    /// Those of them whose Work is at hand.
    pub(crate) dependents: Vec<&'a Dependent>,
    pub(crate) serves_unmanaged: bool,
    /// Some workload that it supports has a copy here.
    is_supporting: bool,
    /// A workload that it supports, and that has a copy here.
    pub(crate) supports: Option<LocalReference>,
    /// Some workload that needs it is not on its way out.
    pub(crate) is_lasting: bool,
}

/// By cluster.
pub(crate) type Needs<'a> = BTreeMap<&'a str, Need<'a>>;

pub(crate) fn needs(situation: &Situation) -> Needs<'_> {
    let (me, mut needs) = (LocalReference::to(&situation.key), Needs::new());
    for (cluster, work) in situation.own_works().filter(|(_, work)| !work.spec.towline.remove) {
        let extras = &work.spec.towline;
        needs.insert(
            cluster,
            Need {
                by: extras.required_by.iter().cloned().collect(),
                serves_unmanaged: extras.serves_unmanaged,
                ..Need::default()
            },
        );
    }
    let settled = situation.stored_spec().filter(|spec| spec.towline.handover.is_none());
    let own_policy = settled.and_then(BindingSpec::last_policy);
    for dependent in &situation.dependents {
        let (work, name) = (&dependent.work, LocalReference::to(dependent.work.key()));
        let need = needs.entry(work.cluster()).or_default();
        let (lists, known) = (work.spec.towline.dependencies.contains(&me), need.by.remove(&name));
        let is_healthy =
            work.current_report().is_some_and(|report| report.state == CopyState::Healthy);
        let wants = match work.spec.towline.remove {
            // A copy that is on its way out keeps what it has, and is sent nothing more.
            true => known && !work.is_removed(),
            false => lists || known && !is_healthy,
        };
        need.serves_unmanaged |=
            known && work.is_removed() && work.spec.preserve_resources_on_deletion;
        let policy = dependent.binding.as_ref().and_then(|binding| binding.spec.last_policy());
        let has_parted = policy.zip(own_policy).is_some_and(|(theirs, own)| theirs != own);
        let copy = situation.works.get(work.cluster()).filter(|copy| !copy.spec.towline.remove);
        let is_named = copy.is_some_and(|copy| copy.spec.towline.supports.as_ref() == Some(&name));
        if is_named && !work.is_removed() && !has_parted {
            (need.supports, need.is_supporting) = (Some(name.clone()), true);
        }
        if wants {
            need.by.insert(name);
            need.dependents.push(dependent);
        }
    }
    for need in needs.values_mut() {
        let is_staying = |work: &Work| !work.spec.towline.remove;
        need.is_lasting = need.by.len() > need.dependents.len() || need.works().any(is_staying);
    }
    add_support(situation, &mut needs);
    needs.retain(|cluster, need| {
        (need.is_dependency() || need.is_supporting || need.is_lasting)
            && situation.fleet.contains_key(*cluster)
    });
    needs
}

fn add_support<'a>(situation: &'a Situation, needs: &mut Needs<'a>) {
    let is_sent = situation
        .standing_spec()
        .is_some_and(|spec| spec.has_own_rules() && spec.rules.scheduler_name.is_towline());
    for (cluster, presence) in &situation.application {
        let copy = situation.works.get(cluster).filter(|work| work.is_from_template());
        // An order to remove it is withdrawn only for a workload that stays.
        let has_copy = copy.is_some_and(|work| !work.spec.towline.remove);
        if has_copy || presence.wanted && is_sent {
            let need = needs.entry(cluster).or_default();
            need.supports = need.supports.take().or(presence.workload.clone());
            need.is_supporting |= presence.has_copy;
            need.is_lasting |= presence.wanted;
        }
    }
}

/// The clusters where pods that it served were left running, with no Work of their own.
pub(crate) fn orphans_served(situation: &Situation) -> BTreeSet<&str> {
    let is_served = |other: &&Arc<Work>| {
        let (copy, name) = (situation.works.get(other.cluster()), LocalReference::to(other.key()));
        copy.is_some_and(|copy| copy.served().any(|served| *served == name))
    };
    let dependents = situation.dependents.iter().map(|dependent| &dependent.work);
    let left = dependents.filter(|other| other.left_pods_running()).filter(is_served);
    let noted = situation.works.values().filter(|work| work.spec.towline.serves_orphan);
    let supported = situation.application.iter().filter(|(_, presence)| presence.left_running);
    let at_hand: BTreeSet<_> = (situation.dependents.iter())
        .map(|Dependent { work, .. }| (work.cluster(), work.key()))
        .collect();
    let has_lost_its_workload = |work: &&Arc<Work>| {
        let named =
            work.spec.towline.supports.as_ref().map(|name| name.key(&situation.key.namespace));
        named.is_some_and(|key| !at_hand.contains(&(work.cluster(), &key)))
            && !situation.application.get(work.cluster()).is_some_and(|presence| presence.targeted)
    };
    let bereft = situation.works.values().filter(has_lost_its_workload);
    let clusters = left.chain(noted).chain(bereft).map(|work| work.cluster());
    clusters.chain(supported.map(|(cluster, _)| cluster.as_str())).collect()
}

impl Need<'_> {
    pub(crate) fn is_dependency(&self) -> bool {
        !self.by.is_empty()
    }

    /// The policy of each workload that has it as a dependency, as that is now.
    fn policies<'a>(&self, situation: &'a Situation) -> impl Iterator<Item = Option<&'a Policy>> {
        self.dependents.iter().map(|dependent| {
            situation.policy(dependent.binding.as_ref()?.spec.towline.policy.as_ref()?)
        })
    }

    /// Whether a workload's suspension covers it. A change must reach no suspended workload, but a
    /// first copy goes to any that is not.
    pub(crate) fn is_suspended(
        &self,
        situation: &Situation,
        cluster: &str,
        is_target: bool,
    ) -> bool {
        let is_suspended = |(policy, work): (Option<&Policy>, &Work)| {
            policy.map_or(work.spec.suspend_dispatching, |policy| {
                policy.spec.rules.suspension.covers(cluster)
            })
        };
        let suspended = self.policies(situation).zip(self.works()).map(is_suspended);
        let suspended = suspended.filter(|is_suspended| *is_suspended).count();
        let is_applied = (situation.works.get(cluster))
            .is_some_and(|work| !work.status.applied_revision.is_empty());
        suspended > 0 && (is_applied || !is_target && suspended == self.dependents.len())
    }

    /// Says so if a workload's policy waits for its dependentOverrides, which may be meant for this.
    pub(crate) fn missing_overrides(&self, situation: &Situation) -> Option<String> {
        self.policies(situation).flatten().find_map(|policy| {
            let missing = overrides::missing(&situation.overrides, policy)?;
            Some(format!(
                "the dependentOverrides of {} do not exist yet: {missing}",
                policy.reference()
            ))
        })
    }

    fn works(&self) -> impl Iterator<Item = &Work> {
        self.dependents.iter().map(|dependent| &*dependent.work)
    }

    pub(crate) fn preserves(&self) -> bool {
        self.serves_unmanaged || self.works().any(|work| work.spec.preserve_resources_on_deletion)
    }

    /// For a dependency with no policy of its own: whatever the boldest of its dependents allows.
    pub(crate) fn strategy(&self) -> ApplyStrategy {
        let all = || self.works().map(|work| &work.spec.towline.apply_strategy);
        let writing = || all().filter(|strategy| !strategy.only_compares());
        let repairs = writing().any(|strategy| strategy.when_to_apply == WhenToApply::Always);
        let bindings =
            self.dependents.iter().filter_map(|dependent| Some(&dependent.binding.as_ref()?.spec));
        ApplyStrategy {
            r#type: if writing().next().is_some() {
                ApplyType::ServerSideApply
            } else {
                ApplyType::ReportDiff
            },
            when_to_apply: if repairs { WhenToApply::Always } else { WhenToApply::IfNotDrifted },
            // From their policies: an annotation on a workload speaks for that workload alone.
            when_to_take_over: bindings
                .filter(|spec| !spec.towline.rules.apply_strategy.only_compares())
                .filter_map(BindingSpec::take_over)
                .max(),
            ..ApplyStrategy::default()
        }
    }
}

/// The same needs, as a binding shows them.
pub(crate) fn required_by(situation: &Situation, needs: &Needs) -> Vec<RequiredBy> {
    let (namespace, mut listed) = (&situation.key.namespace, BTreeMap::<_, Vec<_>>::new());
    for (cluster, need) in needs {
        for dependent in &need.dependents {
            let name = dependent.binding.as_ref().map_or_else(
                || binding_name(dependent.work.key(), |_| false),
                |binding| binding.name().into(),
            );
            listed
                .entry(name)
                .or_default()
                .push(TargetCluster { name: (*cluster).into(), replicas: None });
        }
    }
    let entry = |(name, clusters)| RequiredBy {
        binding: NamespacedName { namespace: namespace.clone(), name },
        clusters,
    };
    listed.into_iter().take(MAX_LISTED).map(entry).collect()
}

#[cfg(test)]
mod tests;
