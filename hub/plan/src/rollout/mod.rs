//! Which revision each cluster gets now: by its release if the policy has stages, and otherwise by its
//! turn.

pub(crate) mod content;
mod earlier;
mod gate;
mod reasons;
mod record;
mod singly;
mod staged;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use towline_api::binding::BindingSpec;
use towline_api::content::History;

use self::content::current_content;
use self::earlier::Earlier;
use self::gate::{Gate, gate};
use self::record::Record;
use self::singly::{hold_back, rollout_of};
use self::staged::Staged;
use crate::application::needs::Needs;
use crate::model::{CopySpec, RolloutWait, Situation, StoredManifest, Template, Wait};
use crate::render::copies::{Desired, DesiredCopies};

#[derive(Default)]
pub(crate) struct RolledOut {
    pub(crate) desired: DesiredCopies,
    /// The clusters that keep what they have, because their turn has not come.
    pub(crate) held_back: BTreeMap<String, RolloutWait>,
    /// What a rollback makes of the copies that are leaving their cluster.
    pub(crate) returning: BTreeMap<String, CopySpec>,
    /// What the binding must record before any Work is written.
    pub(crate) history: Option<Box<History>>,
    /// What must be stored before that.
    pub(crate) manifests: Vec<Arc<StoredManifest>>,
    pub(crate) wake_after: Option<Duration>,
}

/// `desired` is the current revision for every cluster.
pub(crate) fn roll_out(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
    needs: &Needs,
    desired: DesiredCopies,
) -> RolledOut {
    let gates: BTreeMap<_, _> = (desired.keys().map(String::as_str))
        .chain(situation.own_copies().map(|copy| copy.cluster()))
        .filter_map(|name| {
            Some((name.to_owned(), gate(situation, binding, name, needs.get(name))?))
        })
        .collect();
    let has_own_stages =
        binding.towline.policy.as_ref().is_some_and(|name| situation.releases.contains_key(name));
    let is_staged = !template.is_helm_hook && (has_own_stages || !gates.is_empty());
    if template.is_helm_hook || !is_staged && rollout_of(binding, needs).is_none() {
        let held = hold_back(situation, binding, needs, &desired, None);
        let (held_back, wake_after) = (held.clusters, held.wake_after);
        // The Works of a dependency's workloads may only be lost.
        let is_unknown = binding.towline.policy.is_none()
            && needs.values().all(|need| need.dependents.is_empty());
        let history = binding.towline.history.clone().filter(|_| is_unknown);
        return RolledOut { desired, held_back, history, wake_after, ..RolledOut::default() };
    }
    let Some((current, manifests)) = current_content(situation, template, binding) else {
        // No cluster is sent anything of a template that is too deep, or whose overrides cannot be read.
        let history = binding.towline.history.clone();
        return RolledOut { desired, history, ..RolledOut::default() };
    };

    let mut history = History {
        current: current.clone(),
        staged: is_staged,
        deleted: situation.stands_in_for.clone(),
        ..History::default()
    };
    let mut earlier = Earlier::new(situation, template, binding, needs);
    let (mut by_release, mut by_turn) = (DesiredCopies::new(), DesiredCopies::new());
    for (cluster, mut desired) in desired {
        if let Desired::Spec(spec) = &mut desired {
            spec.recreated.clone_from(&current.recreated);
            if is_staged {
                history.dependencies.extend(spec.dependencies.iter().cloned());
            }
        }
        let side = if gates.contains_key(&cluster) { &mut by_release } else { &mut by_turn };
        side.insert(cluster, desired);
    }

    let mut record = Record::new(binding.towline.history.as_deref(), &current);
    let mut held = hold_back(situation, binding, needs, &by_turn, Some(&record));
    if !by_turn.is_empty() || !is_staged {
        record.advance(situation, &by_turn, &held.clusters, held.outcome);
        (history.last_good, history.given) = record.stored();
    }
    held.clusters.retain(|cluster, wait| {
        let content = record.content_without_copy(situation, cluster);
        let Some(Ok(spec)) =
            content.map(|content| earlier.copy(content, content.replicas, cluster))
        else {
            return true;
        };
        by_turn.insert(cluster.clone(), Desired::Earlier(spec, Wait::Rollout(wait.clone())));
        false
    });

    let mut staged = Staged { situation, template, binding, needs, current: &current, earlier };
    let mut returning = BTreeMap::new();
    for (cluster, gate) in &gates {
        let desired = by_release.remove(cluster);
        let Gate::Releases(releases) = gate else {
            by_turn.extend(desired.map(|_| (cluster.clone(), Desired::AsItIs)));
            continue;
        };
        let Some(desired) = staged.desired(cluster, releases, desired) else {
            returning
                .extend(staged.returning(cluster, releases).map(|spec| (cluster.clone(), spec)));
            continue;
        };
        if staged.is_left_out(cluster, &desired) {
            history.not_on.push(cluster.clone());
        }
        by_turn.insert(cluster.clone(), desired);
    }
    RolledOut {
        desired: by_turn,
        held_back: held.clusters,
        returning,
        history: Some(history.into()),
        manifests,
        wake_after: held.wake_after,
    }
}

#[cfg(test)]
mod tests;
