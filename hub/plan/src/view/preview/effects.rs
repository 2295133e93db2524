//! What differs for one template between two rehearsals.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_api::work::{CopyState, Work, WorkSpec};

use super::rehearsal::Rehearsal;
use crate::copies::{Standing, leaver, target};
use crate::needs::needs;
use crate::placement::{Plan, plan};
use crate::replicas;
use crate::situation::Situation;
use crate::view::changes::{Change, changes};
use crate::view::overview::Notice;
use crate::view::reasons::remedy;
use crate::view::{identify, policy_title};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Outcome {
    pub template: ResourceIdentifier,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// Set if it both gains and loses clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#move: Option<Move>,
    pub effects: Vec<Effect>,
    /// What a Lazy policy would hold back.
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
    Wait,
}

/// One thing that happens, and the clusters that it happens on.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
}

impl Effect {
    fn new(action: Action, from_replicas: Option<i32>, to_replicas: Option<i32>) -> Self {
        Self {
            action,
            clusters: Vec::new(),
            from_replicas,
            to_replicas,
            changes: Vec::new(),
            wait: None,
        }
    }
}

/// How one rehearsal ended for the template.
struct Ending {
    situation: Situation,
    plan: Plan,
}

impl Ending {
    fn of(rehearsal: &Rehearsal, key: &ObjectKey) -> Self {
        let situation = rehearsal.snapshot.situation(key);
        Self { plan: plan(&situation), situation }
    }

    fn copy(&self, cluster: &str) -> Option<&Work> {
        self.situation
            .works
            .get(cluster)
            .map(|work| &**work)
            .filter(|work| !work.spec.towline.remove)
    }

    /// By cluster: what is not as the plan wants it, even though every agent in touch has done its part.
    fn waits(&self) -> BTreeMap<&str, String> {
        let (situation, Some(spec)) = (&self.situation, &self.plan.binding) else {
            return BTreeMap::new();
        };
        let own = spec.clusters.iter().map(|target| target.name.as_str());
        let targets: BTreeSet<_> = own.chain(needs(situation).into_keys()).collect();
        let leaving = situation.own_works().filter(|(cluster, work)| {
            !targets.contains(cluster.as_str()) && !work.spec.towline.follows_contents
        });
        let copies = targets
            .iter()
            .map(|cluster| target(cluster, situation, &self.plan, None))
            .chain(leaving.map(|(_, work)| leaver(work, spec, situation)));
        let is_held = |standing| {
            matches!(
                standing,
                Standing::OverrideFailed
                    | Standing::Unreachable
                    | Standing::Waiting
                    | Standing::Suspended
                    | Standing::Leaving
            )
        };
        copies
            .filter(|copy| is_held(copy.standing))
            .map(|copy| (copy.cluster, copy.message))
            .collect()
    }

    fn unscheduled(&self) -> Option<Notice> {
        let (verdict, situation) = (&self.plan.scheduled, &self.situation);
        let is_usual = verdict.holds()
            || verdict.reason == "PendingActivation"
            || situation.key.is_namespace() && self.plan.binding.is_none();
        (!is_usual).then(|| Notice {
            condition: "Scheduled".into(),
            reason: verdict.reason.into(),
            message: verdict.message.clone(),
            next: remedy(verdict.reason),
        })
    }
}

fn replicas_of(spec: &WorkSpec) -> Option<i32> {
    replicas::count(spec.manifest().key(), &spec.manifest().to_value())
}

fn rewritten(old: &WorkSpec, new: &WorkSpec) -> Vec<Effect> {
    let (key, shares) = (new.manifest().key(), (replicas_of(old), replicas_of(new)));
    let mut scaled = old.manifest().to_value();
    replicas::set_share(key, &mut scaled, shares.1, None);
    let mut changes = changes(key, &scaled, &new.manifest().to_value());
    let handling = |spec: &WorkSpec| serde_json::json!({"(policy)": {"applyStrategy": spec.towline.apply_strategy, "suspended": spec.suspend_dispatching}});
    changes.extend(self::changes(&ObjectKey::default(), &handling(old), &handling(new)));
    let scale = (shares.0 != shares.1).then(|| Effect::new(Action::Scale, shares.0, shares.1));
    let change = (!changes.is_empty())
        .then(|| Effect { changes, ..Effect::new(Action::Change, None, None) });
    scale.into_iter().chain(change).collect()
}

/// `None` if there is nothing to say. Of a template that `is_given`, it also says why it goes nowhere.
pub(super) fn outcome(
    without: &Rehearsal,
    with: &Rehearsal,
    key: &ObjectKey,
    is_given: bool,
) -> Option<Outcome> {
    let (before, after) = (Ending::of(without, key), Ending::of(with, key));
    let (waited, waits) = (before.waits(), after.waits());
    let clusters: BTreeSet<_> = before
        .situation
        .works
        .keys()
        .chain(after.situation.works.keys())
        .map(String::as_str)
        .chain(waits.keys().copied())
        .collect();
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for cluster in clusters {
        let mut effects = match (before.copy(cluster), after.copy(cluster)) {
            (None, None) => Vec::new(),
            (Some(old), Some(new)) if old.spec == new.spec => Vec::new(),
            (_, Some(new)) if new.only_compares() => vec![Effect::new(Action::Compare, None, None)],
            (Some(old), None) if old.only_compares() => Vec::new(),
            (None, Some(new)) => vec![Effect::new(Action::Add, None, replicas_of(&new.spec))],
            (Some(old), Some(new)) => rewritten(&old.spec, &new.spec),
            (Some(old), None) => {
                let order = after.situation.works.get(cluster);
                let stays = order.is_some_and(|order| {
                    order.spec.preserve_resources_on_deletion || order.only_compares()
                }) || with.released.contains(&(key.clone(), cluster.into()));
                vec![Effect::new(
                    if stays { Action::Release } else { Action::Remove },
                    replicas_of(&old.spec),
                    None,
                )]
            }
        };
        if effects.is_empty()
            && waits.get(cluster).is_some_and(|wait| waited.get(cluster) != Some(wait))
        {
            effects.push(Effect::new(Action::Wait, None, None));
        }
        // The rehearsal's agents never fail, and the real one may well fail again.
        let report = before
            .copy(cluster)
            .and_then(Work::current_report)
            .filter(|_| after.copy(cluster).is_some());
        let refusal = report
            .filter(|report| report.state == CopyState::Failed)
            .map(|report| format!("the member refuses it at present: {}", report.message));
        for effect in effects {
            grouped
                .entry(Effect { wait: waits.get(cluster).cloned().or(refusal.clone()), ..effect })
                .or_default()
                .push(cluster.to_owned());
        }
    }
    let mut effects: Vec<_> =
        grouped.into_iter().map(|(effect, clusters)| Effect { clusters, ..effect }).collect();
    effects.sort();
    let of = |actions: &[Action]| {
        let clusters = effects
            .iter()
            .filter(|effect| actions.contains(&effect.action))
            .flat_map(|effect| effect.clusters.clone());
        clusters.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>()
    };
    let (from, to) = (of(&[Action::Remove, Action::Release]), of(&[Action::Add]));

    let policy =
        |ending: &Ending| ending.plan.binding.as_ref()?.towline.policy.as_ref().map(policy_title);
    let deferred = after
        .plan
        .pending_change
        .clone()
        .filter(|_| is_given || after.plan.pending_change != before.plan.pending_change);
    let unscheduled =
        after.unscheduled().filter(|_| is_given || after.unscheduled() != before.unscheduled());
    let is_news = !effects.is_empty()
        || deferred.is_some()
        || unscheduled.is_some()
        || policy(&before) != policy(&after);
    let api_version =
        after.situation.template().map_or("", |template| template.manifest.api_version());
    is_news.then(|| Outcome {
        template: identify(key, api_version),
        policy: policy(&after),
        r#move: (!from.is_empty() && !to.is_empty()).then_some(Move { from, to }),
        effects,
        deferred,
        unscheduled,
    })
}
