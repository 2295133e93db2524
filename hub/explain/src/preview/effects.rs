//! What differs for one template between two rehearsals.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_api::policy::Rollout;
use towline_api::status::SCHEDULED;
use towline_api::work::CopyState;
use towline_diff::{Change, changes};
use towline_kinds::Share;
use towline_plan::application::needs::needs;
use towline_plan::model::{
    ClusterCopy, CopySpec, Plan, Reason, Role, Situation, Wait, kind_rules, policy_title,
};
use towline_plan::placement::plan;
use towline_plan::status::copy::{CopyStatus, Readiness};

use super::rehearsal::Rehearsal;
use crate::overview::Notice;
use crate::release::stage_name;
use crate::titles::identify;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Outcome {
    pub template: ResourceIdentifier,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// Set if it both gains and loses clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#move: Option<Move>,
    pub effects: Vec<Effect>,
    /// What would wait for activation, under a Lazy policy or after a change of policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deferred: Option<String>,
    /// Why it would not be scheduled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unscheduled: Option<Notice>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Move {
    pub from: Vec<String>,
    pub to: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Action {
    Add,
    Scale,
    Change,
    Remove,
    /// The copy is left running, unmanaged.
    Release,
    /// Under ReportDiff: the member's object is compared with a new manifest, and not written.
    Compare,
    /// Nothing happens there yet.
    #[default]
    Wait,
}

/// One thing that happens, and the clusters that it happens on.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    pub action: Action,
    pub clusters: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_replicas: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to_replicas: Option<i32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// What it would wait for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<String>,
    /// It comes with a release, in this stage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
}

impl Effect {
    fn new(action: Action) -> Self {
        Self { action, ..Self::default() }
    }
}

/// How one rehearsal ended for the template.
struct Ending<'a> {
    rehearsal: &'a Rehearsal,
    situation: Situation,
    plan: Plan,
}

impl<'a> Ending<'a> {
    fn of(rehearsal: &'a Rehearsal, key: &ObjectKey) -> Self {
        let situation = rehearsal.snapshot.situation(key);
        Self { rehearsal, plan: plan(&situation), situation }
    }

    /// By cluster: what is not as the plan wants it, even though every agent in touch has done its part.
    fn waits(&self) -> BTreeMap<&str, String> {
        let Self { situation, plan, .. } = self;
        let Some(spec) = &plan.binding else { return BTreeMap::new() };
        let own = spec.clusters.iter().map(|target| target.name.as_str());
        let targets: BTreeSet<_> = own.chain(needs(situation).into_keys()).collect();
        let leaving = situation.own_copies().filter(|copy| {
            !targets.contains(copy.cluster()) && copy.spec.role != Role::NamespaceOfContents
        });
        let leaving = leaving.map(|copy| CopyStatus::of_leaving(copy, spec, situation, plan));
        let staying =
            targets.iter().map(|cluster| CopyStatus::of_target(cluster, situation, plan, None));
        let is_held = |copy: &CopyStatus| {
            use Readiness::*;
            matches!(
                copy.readiness,
                OverrideFailed
                    | OutsideLimit
                    | Unreachable
                    | Waiting
                    | Suspended
                    | WaitingForBackend
                    | WaitingToRemove
                    | Leaving
            )
        };
        staying.chain(leaving).filter(is_held).map(|copy| (copy.cluster, copy.message)).collect()
    }

    /// Why the cluster's release does not have the current revision.
    fn release_wait(&self, cluster: &str) -> Option<String> {
        let Wait::Release(wait) = self.plan.waits.get(cluster)? else { return None };
        if self.rehearsal.snapshot.lacks_releases() {
            return Some("it goes by its release, which cannot be read".into());
        }
        Some(wait.message.clone())
    }

    fn unscheduled(&self) -> Option<Notice> {
        let verdict = &self.plan.scheduled;
        let is_usual = verdict.holds()
            || verdict.reason == Reason::PendingActivation
            || self.situation.key.is_namespace() && self.plan.binding.is_none();
        (!is_usual).then(|| Notice::new(SCHEDULED, verdict.reason, &verdict.message))
    }

    fn policy(&self) -> Option<String> {
        self.plan.binding.as_ref()?.towline.policy.as_ref().map(policy_title)
    }

    fn replicas_in(&self, spec: &CopySpec) -> Option<i32> {
        let interpretation = self.situation.interpretation(spec.manifest.api_version());
        let rules = kind_rules(spec.manifest.key(), &interpretation);
        rules.replicas(&spec.manifest.to_value()).ok()?.count
    }

    /// Whether the copy that this cluster had is left running.
    fn releases(&self, cluster: &str) -> bool {
        self.situation.copy(cluster).is_some_and(|order| !order.spec.deletes())
            || self.rehearsal.released.contains(&(self.situation.key.clone(), cluster.into()))
    }
}

fn effects_on(cluster: &str, before: &Ending, after: &Ending) -> Vec<Effect> {
    match (before.situation.kept_copy(cluster), after.situation.kept_copy(cluster)) {
        (None, None) => Vec::new(),
        (Some(old), Some(new)) if old.spec == new.spec => Vec::new(),
        (_, Some(new)) if new.only_compares() => vec![Effect::new(Action::Compare)],
        (Some(old), None) if old.only_compares() => Vec::new(),
        (None, Some(new)) => {
            vec![Effect { to_replicas: after.replicas_in(&new.spec), ..Effect::new(Action::Add) }]
        }
        (Some(old), Some(new)) => rewritten(&old.spec, &new.spec, after),
        (Some(old), None) => {
            let action = if after.releases(cluster) { Action::Release } else { Action::Remove };
            vec![Effect { from_replicas: before.replicas_in(&old.spec), ..Effect::new(action) }]
        }
    }
}

/// A change of the replica count is told apart from all other changes.
fn rewritten(old: &CopySpec, new: &CopySpec, after: &Ending) -> Vec<Effect> {
    let mut effects = Vec::new();
    let from_replicas = after.replicas_in(old);
    let to_replicas = after.replicas_in(new);
    if from_replicas != to_replicas {
        effects.push(Effect { from_replicas, to_replicas, ..Effect::new(Action::Scale) });
    }
    let mut scaled = old.manifest.to_value();
    let share = Share { replicas: to_replicas, completions: None };
    let interpretation = after.situation.interpretation(new.manifest.api_version());
    // If that fails, the count shows among the other changes too.
    let _ = kind_rules(new.manifest.key(), &interpretation).set_share(
        &mut scaled,
        from_replicas,
        share,
    );
    let handling = |spec: &CopySpec| serde_json::json!({"(policy)": {"applyStrategy": spec.apply_strategy, "suspended": spec.suspended}});
    let mut all = changes(&scaled, &new.manifest.to_value());
    all.extend(changes(&handling(old), &handling(new)));
    if !all.is_empty() {
        effects.push(Effect { changes: all, ..Effect::new(Action::Change) });
    }
    effects
}

#[derive(Clone, Copy)]
enum Step<'a> {
    /// All that happens, where no release follows.
    Whole,
    /// What does not wait for the release that follows.
    BeforeRelease,
    /// What comes with that release. An object outside it has no rollout.
    Release(Option<&'a Rollout>),
}

/// Every effect, with the clusters that have the same one taken together.
fn effects(before: &Ending, after: &Ending, step: Step) -> Vec<Effect> {
    let waited = before.waits();
    let waits = after.waits();
    let with_copies = before.situation.copies.keys().chain(after.situation.copies.keys());
    let clusters: BTreeSet<_> = with_copies
        .map(String::as_str)
        .chain(waits.keys().copied())
        .chain(after.plan.waits.keys().map(String::as_str))
        .collect();
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for cluster in clusters {
        let mut effects = effects_on(cluster, before, after);
        let wait = waits.get(cluster);
        if effects.is_empty() && wait.is_some() && wait != waited.get(cluster) {
            effects.push(Effect::new(Action::Wait));
        }
        let mut wait = wait.cloned();
        if effects.is_empty()
            && matches!(step, Step::Whole)
            && let Some(why) = after.release_wait(cluster)
            && before.release_wait(cluster).as_ref() != Some(&why)
        {
            effects.push(Effect::new(Action::Wait));
            wait = Some(why);
        }
        let stage = match step {
            Step::Release(Some(rollout)) => stage_name(&after.rehearsal.snapshot, rollout, cluster),
            _ => None,
        };
        // The rehearsal's agents never fail, and the real one may well fail again.
        let stays = after.situation.kept_copy(cluster).is_some();
        let report = before.situation.kept_copy(cluster).and_then(ClusterCopy::current_report);
        let refusal = report.filter(|report| stays && report.state == CopyState::Failed);
        let refusal =
            refusal.map(|report| format!("the member refuses it at present: {}", report.message));
        let wait = wait.or(refusal);
        for effect in effects {
            let effect = Effect { wait: wait.clone(), stage: stage.map(Into::into), ..effect };
            grouped.entry(effect).or_default().push(cluster.into());
        }
    }
    let mut effects: Vec<_> =
        grouped.into_iter().map(|(effect, clusters)| Effect { clusters, ..effect }).collect();
    effects.sort();
    if let Step::Release(Some(Rollout { stages, .. })) = step {
        let turn = |name: &str| stages.iter().position(|stage| stage.name == name);
        effects
            .sort_by_key(|effect| effect.stage.as_deref().and_then(turn).unwrap_or(stages.len()));
    }
    effects
}

/// How the change would leave a template placed against its spread constraints or workload affinity.
pub(super) fn misplacement(
    without: &Rehearsal,
    with: &Rehearsal,
    key: &ObjectKey,
) -> Option<String> {
    let placement = &with.snapshot.binding(key)?.spec.rules.placement;
    if placement.spread_constraints.is_empty() && placement.workload_affinity.is_none() {
        return None;
    }
    let after = Ending::of(with, key).plan;
    let is_news =
        after.is_misplaced() && after.scheduled != Ending::of(without, key).plan.scheduled;
    is_news.then(|| format!("{key} would not be Ready: {}", after.scheduled.message))
}

/// `None` if there is nothing to say. Of a template that `is_given`, it also says why it goes nowhere.
/// If the change makes a release, `released` is how that ends, with the rollout that has this object.
pub(super) fn outcome(
    without: &Rehearsal,
    with: &Rehearsal,
    released: Option<(&Rehearsal, Option<&Rollout>)>,
    key: &ObjectKey,
    is_given: bool,
) -> Option<Outcome> {
    let before = Ending::of(without, key);
    let after = Ending::of(with, key);
    let released = released.map(|(rehearsal, rollout)| (Ending::of(rehearsal, key), rollout));
    let effects = match &released {
        None => effects(&before, &after, Step::Whole),
        Some((released, rollout)) => {
            let first = if rollout.is_some() { Step::BeforeRelease } else { Step::Whole };
            let mut all = effects(&before, &after, first);
            all.extend(effects(&after, released, Step::Release(*rollout)));
            all
        }
    };
    let clusters_with = |actions: &[Action]| {
        let matching = effects.iter().filter(|effect| actions.contains(&effect.action));
        Vec::from_iter(matching.flat_map(|effect| effect.clusters.clone()).collect::<BTreeSet<_>>())
    };
    let from = clusters_with(&[Action::Remove, Action::Release]);
    let to = clusters_with(&[Action::Add]);

    let deferred = after.plan.pending_change.clone();
    let deferred =
        deferred.filter(|change| is_given || Some(change) != before.plan.pending_change.as_ref());
    // A new dependency has no cluster until a release brings its workload to one.
    let last = released.as_ref().map_or(&after, |(released, _)| released);
    let unscheduled =
        last.unscheduled().filter(|why| is_given || Some(why) != before.unscheduled().as_ref());
    let is_news = !effects.is_empty()
        || deferred.is_some()
        || unscheduled.is_some()
        || before.policy() != after.policy();
    let api_version =
        after.situation.template().map_or("", |template| template.manifest.api_version());
    is_news.then(|| Outcome {
        template: identify(key, api_version),
        policy: after.policy(),
        r#move: (!from.is_empty() && !to.is_empty()).then_some(Move { from, to }),
        effects,
        deferred,
        unscheduled,
    })
}
