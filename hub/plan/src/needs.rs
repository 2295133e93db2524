//! Where an object is needed as another's dependency.
//!
//! A workload's Work lists what it needs, and a dependency's Work lists who needs it. The second list
//! loses a name only when that workload's Work says so, because a Work that is merely missing may have
//! left its copy running.

use std::collections::{BTreeMap, BTreeSet};

use towline_api::binding::{RequiredBy, TargetCluster};
use towline_api::drift::{ApplyStrategy, ApplyType, WhenToApply};
use towline_api::object::{LocalReference, NamespacedName};
use towline_api::work::Work;

use crate::names::binding_name;
use crate::situation::{Dependent, Situation};

const MAX_LISTED: usize = 100;

/// One cluster's need.
#[derive(Default)]
pub(crate) struct Need<'a> {
    pub(crate) by: BTreeSet<LocalReference>,
    /// Those of them whose Work is at hand.
    pub(crate) dependents: Vec<&'a Dependent>,
}

/// By cluster.
pub(crate) type Needs<'a> = BTreeMap<&'a str, Need<'a>>;

pub(crate) fn needs(situation: &Situation) -> Needs<'_> {
    let (me, mut needs) = (LocalReference::to(&situation.key), Needs::new());
    for (cluster, work) in situation.own_works().filter(|(_, work)| !work.spec.towline.remove) {
        needs.entry(cluster).or_default().by.extend(work.spec.towline.required_by.iter().cloned());
    }
    for dependent in &situation.dependents {
        let (work, name) = (&dependent.work, LocalReference::to(dependent.work.key()));
        let need = needs.entry(work.cluster()).or_default();
        // A copy that is on its way out keeps what it has, and is sent nothing more.
        let wants = !work.is_removed() && (!work.spec.towline.remove || need.by.contains(&name));
        if wants && work.dependencies().any(|dependency| *dependency == me) {
            need.by.insert(name);
            need.dependents.push(dependent);
        } else {
            need.by.remove(&name);
        }
    }
    needs.retain(|cluster, need| !need.by.is_empty() && situation.fleet.contains_key(*cluster));
    needs
}

impl Need<'_> {
    fn works(&self) -> impl Iterator<Item = &Work> {
        self.dependents.iter().map(|dependent| &*dependent.work)
    }

    pub(crate) fn preserves(&self) -> bool {
        self.works().any(|work| work.spec.preserve_resources_on_deletion)
    }

    /// For a dependency with no policy of its own: whatever the boldest of its dependents allows.
    pub(crate) fn strategy(&self) -> ApplyStrategy {
        let all = || self.works().map(|work| &work.spec.towline.apply_strategy);
        let writing = || all().filter(|strategy| !strategy.only_compares());
        let repairs = writing().any(|strategy| strategy.when_to_apply == WhenToApply::Always);
        ApplyStrategy {
            r#type: if writing().next().is_some() {
                ApplyType::ServerSideApply
            } else {
                ApplyType::ReportDiff
            },
            when_to_apply: if repairs { WhenToApply::Always } else { WhenToApply::IfNotDrifted },
            when_to_take_over: writing().filter_map(|strategy| strategy.when_to_take_over).max(),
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
