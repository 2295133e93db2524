//! Where an object is needed as another's dependency.
//!
//! A workload's Work lists what it needs, and a dependency's Work lists who needs it. The second list
//! loses a name only when that workload is reported removed, or healthy without the dependency. Until
//! then pods of any earlier revision may run, and so may the copy of a Work that is merely missing.

use std::collections::{BTreeMap, BTreeSet};

use towline_api::binding::{BindingSpec, RequiredBy, TargetCluster};
use towline_api::drift::{ApplyStrategy, ApplyType, WhenToApply};
use towline_api::object::{LocalReference, NamespacedName};
use towline_api::work::{CopyState, Work};

use crate::names::binding_name;
use crate::situation::{Dependent, Situation};

const MAX_LISTED: usize = 100;

/// One cluster's need.
#[derive(Default)]
pub(crate) struct Need<'a> {
    pub(crate) by: BTreeSet<LocalReference>,
    /// Those of them whose Work is at hand.
    pub(crate) dependents: Vec<&'a Dependent>,
    pub(crate) serves_unmanaged: bool,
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
                dependents: Vec::new(),
                serves_unmanaged: extras.serves_unmanaged,
            },
        );
    }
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
        if wants {
            need.by.insert(name);
            need.dependents.push(dependent);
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
