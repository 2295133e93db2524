//! The writes that bring each cluster which should have a copy to what is desired, as far as a
//! rollout or a move lets them.

use std::collections::BTreeMap;

use towline_api::binding::BindingSpec;
use towline_api::manifest::Manifest;
use towline_api::work::RemoveReason;
use towline_kinds::{RuleError, Share};

use crate::application::needs::{Needs, orphans_served};
use crate::model::{
    ClusterCopy, CopySpec, Role, RolloutWait, Situation, Wait, WorkChange, WorkChanges, kind_rules,
};
use crate::removal::order::{must_finish_removal, staying};
use crate::removal::released::{deleted_by_release, rolled_back, to_be_replaced};
use crate::render::copies::{Desired, DesiredCopies};
use crate::render::restart::{has_other_pods, preparing_for, restarted};
use crate::render::scripts::with_scripts;
use crate::render::switches::{note_served, with_switches};

pub(super) struct Sender<'a> {
    pub(super) situation: &'a Situation,
    pub(super) binding: Option<&'a BindingSpec>,
    pub(super) needs: &'a Needs<'a>,
    /// The clusters whose turn in a rollout has not come.
    pub(super) held_back: BTreeMap<String, RolloutWait>,
    /// The cluster whose copy must be gone before any other gets a new manifest.
    pub(super) first_to_go: Option<&'a str>,
}

impl Sender<'_> {
    pub(super) fn send(&self, desired: DesiredCopies) -> (WorkChanges, BTreeMap<String, Wait>) {
        let situation = self.situation;
        let orphans = orphans_served(situation);
        let mut works = WorkChanges::new();
        let mut waits = BTreeMap::new();
        for (cluster, desired) in desired {
            if !situation.fleet.contains_key(&cluster) {
                continue;
            }
            let (spec, wait) = self.next(&cluster, desired);
            let (spec, wait) = self.after_configs(&cluster, spec, wait);
            waits.extend(wait.map(|wait| (cluster.clone(), wait)));
            let Some(spec) = spec else { continue };
            let mut spec = with_scripts(situation, &cluster, spec);
            spec.serves_orphan = orphans.contains(cluster.as_str());
            // A Work that is reported removed is made anew, so that what it needs learns of its return.
            let is_due = situation.copy(&cluster).is_none_or(|stored| {
                *stored.spec != spec && !must_finish_removal(&stored.spec) && !stored.is_removed()
            });
            if is_due {
                works.insert(cluster, WorkChange::Write(Box::new(spec)));
            }
        }
        (works, waits)
    }

    /// What the cluster's copy should say now, if it should have one, and what it waits for.
    fn next(&self, cluster: &str, desired: Desired) -> (Option<CopySpec>, Option<Wait>) {
        let stored = self.situation.copy(cluster);
        if let Some(copy) = stored
            && copy.spec.role == Role::HandWritten
            && copy.spec.remove_reason() != Some(RemoveReason::Pruned)
        {
            return (None, Some(Wait::HandWrittenWork(copy.name().into())));
        }
        let kept = self.situation.kept_copy(cluster);
        match (desired, self.held_back.get(cluster)) {
            (Desired::Spec(_), Some(until)) => self.held(cluster, Wait::Rollout(until.clone())),
            (Desired::Spec(spec), None) => self.in_turn(cluster, *spec),
            (Desired::Earlier(spec, wait), _) => {
                let (spec, nearer_wait) = self.in_turn(cluster, *spec);
                (spec, nearer_wait.or(Some(wait)))
            }
            (Desired::Deleted(how, wait), _) => {
                (kept.and_then(|copy| deleted_by_release(self.situation, copy, &how)), Some(wait))
            }
            (Desired::RolledBack(wait), _) => {
                (kept.map(|copy| rolled_back(self.situation, copy)), Some(wait))
            }
            (Desired::Waiting(wait), _) => self.held(cluster, wait),
            (Desired::AsItIs, _) => (stored.map(|copy| self.as_it_is(copy)), None),
        }
    }

    /// The same for a cluster that is to have this spec, once what must go first has gone.
    fn in_turn(&self, cluster: &str, spec: CopySpec) -> (Option<CopySpec>, Option<Wait>) {
        let stored = self.situation.copy(cluster);
        if let Some(order) = stored.and_then(|copy| to_be_replaced(self.situation, copy, &spec)) {
            // Nothing would be made in its place.
            if spec.suspended {
                return self.held(cluster, Wait::Rollout(RolloutWait::Suspended));
            }
            return (Some(order), None);
        }
        let Some(from) = self.first_to_go else { return (Some(spec), None) };

        let wait = Wait::RemovalOn(from.into());
        let task = self.binding.and_then(|binding| binding.eviction(from));
        let has_started = stored.is_some_and(|copy| {
            !copy.spec.is_removal() && (!copy.spec.suspended || copy.was_applied())
        });
        if task.is_some_and(|task| task.stop_first) && !has_started {
            // Its Work is made, but suspended, so that its dependencies go ahead.
            (Some(CopySpec { suspended: true, ..spec }), Some(wait))
        } else if stored.is_none_or(|copy| copy.spec.manifest != spec.manifest) {
            self.held(cluster, wait)
        } else {
            (Some(spec), None)
        }
    }

    /// The same, but with no new pods until the member has applied what they read.
    fn after_configs(
        &self,
        cluster: &str,
        spec: Option<CopySpec>,
        wait: Option<Wait>,
    ) -> (Option<CopySpec>, Option<Wait>) {
        let Some(spec) = spec else { return (None, wait) };
        let Some(binding) = self.binding else { return (Some(spec), wait) };
        let (spec, config) = restarted(self.situation, binding, cluster, spec);
        let Some(config) = config.map(Wait::Config) else { return (Some(spec), wait) };
        match self.situation.copy(cluster).filter(|copy| !copy.is_unstarted()) {
            // Its Work is made, but suspended, so that its dependencies go ahead. Only a policy resumes it.
            None if binding.towline.policy.is_some() => {
                (Some(CopySpec { suspended: true, ..spec }), Some(config))
            }
            Some(copy) if has_other_pods(&copy.spec, &spec) => {
                let (held, wait) = self.held(cluster, config);
                (held.map(|held| preparing_for(held, &spec)), wait)
            }
            _ => (Some(spec), wait.or(Some(config))),
        }
    }

    /// The stored copy with the manifest that it has, and with the settings that never wait.
    fn held(&self, cluster: &str, wait: Wait) -> (Option<CopySpec>, Option<Wait>) {
        let stored =
            self.situation.copy(cluster).filter(|copy| copy.spec.role != Role::HandWritten);
        let Some(mut spec) = stored.map(staying) else { return (None, Some(wait)) };
        let Some(binding) = self.binding else { return (Some(spec), Some(wait)) };
        // A share that another cluster has lost cannot wait for the rollout.
        if matches!(wait, Wait::Rollout(_) | Wait::Release(_) | Wait::Config(_))
            && binding.towline.basis.divided
            && binding.towline.replacements.iter().any(|name| name == cluster)
            && let Some(target) = binding.clusters.iter().find(|target| target.name == cluster)
            && target.replicas > spec.replicas
        {
            spec = match resized(spec, binding, target.replicas) {
                Ok(spec) => spec,
                Err(error) => return (None, Some(Wait::RuleFailed(error))),
            };
        }
        let need = self.needs.get(cluster);
        spec = with_switches(self.situation, spec, binding, cluster, need);
        // What must not run twice does not start while the old copy is there, whichever revision it has.
        let task = self.first_to_go.and_then(|from| binding.eviction(from));
        spec.suspended |= task.is_some_and(|task| task.stop_first)
            && stored.is_some_and(ClusterCopy::is_unstarted);
        (Some(spec), Some(wait))
    }

    fn as_it_is(&self, copy: &ClusterCopy) -> CopySpec {
        let mut spec = CopySpec::clone(&copy.spec);
        if let Some(binding) = self.binding {
            note_served(&mut spec, binding, self.needs.get(copy.cluster()));
        }
        spec
    }
}

fn resized(
    spec: CopySpec,
    binding: &BindingSpec,
    replicas: Option<i32>,
) -> Result<CopySpec, RuleError> {
    let mut object = spec.manifest.to_value();
    let rules = kind_rules(spec.manifest.key(), &binding.towline.interpretation);
    rules.set_share(&mut object, spec.replicas, Share { replicas, completions: None })?;
    Ok(CopySpec { manifest: Manifest::new(object), replicas, resized: true, ..spec })
}
