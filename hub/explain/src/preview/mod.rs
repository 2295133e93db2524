//! What applying some objects to the hub would do on the members.

mod effects;
mod rehearsal;
mod releases;

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::SignedDuration;
use serde::Serialize;
use towline_api::cluster::Cluster;
use towline_api::customization::Customization;
use towline_api::limit::PlacementLimit;
use towline_api::object::ObjectKey;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::{FirstSeen, Policy};
use towline_api::status::Time;
use towline_plan::model::{Definition, Template, ties_go_to_last};

pub use self::effects::{Action, Effect, Move, Outcome};
use self::rehearsal::Rehearsal;
use self::releases::{Due, due, past_all_gates};
pub use self::releases::{PlannedRelease, PlannedStage};
use crate::snapshot::Snapshot;

/// An object as the hub's API server would store it.
#[derive(Debug, Clone)]
pub enum Input {
    Template(Box<Template>),
    Policy(Box<Policy>),
    Override(Box<OverridePolicy>),
    Limit(Box<PlacementLimit>),
    Rule(Box<Customization>),
    Cluster(Box<Cluster>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Preview {
    pub templates: Vec<Outcome>,
    /// The releases that the change would make.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<PlannedRelease>,
    /// What makes the preview less than certain.
    pub warnings: Vec<String>,
    /// Some templates that it may affect were not read. The warnings name their kinds.
    #[serde(skip)]
    pub is_partial: bool,
}

/// The inputs are applied in order, as kubectl would. What is under way already is taken to end first,
/// apart from a release, which a newer one supersedes.
pub fn preview(snapshot: &Snapshot, inputs: &[Input]) -> Preview {
    let mut given = BTreeSet::new();
    for input in inputs {
        if let Input::Template(template) = input {
            given.insert(template.key());
        }
    }
    // A new template's UID, which nobody knows yet, breaks ties. So both kinds of UID are tried.
    let mut uids = ["a", "b"];
    uids.sort_by_key(|uid| ties_go_to_last(uid));
    let after = rehearse(snapshot, inputs, uids[0]);
    let is_new = |key: &&ObjectKey| snapshot.index.templates().versions(key).next().is_none();
    let otherwise = given.iter().any(is_new).then(|| rehearse(snapshot, inputs, uids[1]));
    let mut before = Rehearsal::new(snapshot.clone());
    before.place(after.touched.clone());
    before.play_out();

    let due = due(&before.snapshot, &after.snapshot);
    let after = Course::of(after, &due);
    let otherwise = otherwise.map(|other| Course::of(other, &due));
    let touched = &after.released.as_ref().unwrap_or(&after.at_once).touched;
    if !due.is_empty() {
        before.place(touched.clone());
        before.play_out();
    }

    let releases = due.iter().map(|due| due.planned(&after.at_once.snapshot)).collect();
    let mut preview = Preview { releases, ..Preview::default() };
    for key in touched {
        let outcome_of = |course: &Course| {
            let rollout = due.iter().find(|due| due.brings(key)).map(|due| &due.rollout);
            let released = course.released.as_ref().map(|released| (released, rollout));
            effects::outcome(&before, &course.at_once, released, key, given.contains(key))
        };
        let outcome = outcome_of(&after);
        if otherwise.as_ref().is_some_and(|other| outcome_of(other) != outcome) {
            let why = "its replicas do not divide evenly, and a new object's UID breaks the tie";
            preview.warnings.push(format!("{key} may land otherwise: {why}"));
        }
        preview.warnings.extend(effects::misplacement(&before, &after.at_once, key));
        preview.templates.extend(outcome);
    }
    let is_staged = |key| snapshot.binding(key).is_some_and(|binding| binding.spec.is_staged());
    if snapshot.lacks_releases() && touched.iter().any(is_staged) {
        let why = snapshot.unread_releases.values().next();
        let why = why.map_or("the stored manifests cannot be read", String::as_str);
        preview.warnings.push(format!(
            "{why}, so what passes the stages at once is unknown: replica counts do, and a new cluster gets the last good release"
        ));
    }
    if inputs.iter().any(|input| matches!(input, Input::Cluster(_))) {
        let warning = "failover that a Cluster's taints would start is not previewed";
        preview.warnings.push(warning.into());
    }
    preview
}

/// How the change goes on.
struct Course {
    /// Before any release is made.
    at_once: Rehearsal,
    /// Once the releases that it makes have passed every stage.
    released: Option<Rehearsal>,
}

impl Course {
    fn of(mut at_once: Rehearsal, due: &[Due]) -> Self {
        if due.is_empty() {
            return Self { at_once, released: None };
        }
        at_once.place(due.iter().flat_map(|due| due.objects.clone()).collect());
        at_once.play_out();
        Self { released: Some(past_all_gates(at_once.clone(), due)), at_once }
    }
}

fn rehearse(snapshot: &Snapshot, inputs: &[Input], new_uid: &str) -> Rehearsal {
    let mut rehearsal = Rehearsal::new(snapshot.clone());
    for input in inputs {
        let snapshot = &mut rehearsal.snapshot;
        // Lazy activation goes by what came first.
        snapshot.now =
            snapshot.now.checked_add(SignedDuration::from_micros(1)).unwrap_or(snapshot.now);
        let due = match input.clone() {
            Input::Template(template) => apply_template(snapshot, *template, new_uid),
            Input::Policy(policy) => apply_policy(snapshot, *policy),
            Input::Override(policy) => {
                let namespace = policy.namespace().to_owned();
                snapshot.index.set_override(policy.into());
                snapshot.index.placed(&namespace).cloned().collect()
            }
            Input::Limit(limit) => {
                snapshot.index.set_limit(limit.into());
                snapshot.index.placed("").cloned().collect()
            }
            Input::Rule(rule) => {
                let kind = rule.spec.target.kind.clone();
                snapshot.index.set_rule(rule.into());
                let keys = snapshot.index.templates().iter().map(|template| template.key());
                keys.filter(|key| key.kind == kind).cloned().collect()
            }
            Input::Cluster(cluster) => {
                snapshot.index.set_cluster(&cluster, Duration::ZERO);
                snapshot.index.placed("").cloned().collect()
            }
        };
        rehearsal.place(due);
    }
    rehearsal.play_out();
    rehearsal
}

/// Stores it in place of every version that was read, and returns its key.
fn apply_template(
    snapshot: &mut Snapshot,
    mut template: Template,
    new_uid: &str,
) -> BTreeSet<ObjectKey> {
    let Snapshot { index, now, .. } = snapshot;
    let key = template.key().clone();
    let versions: Vec<_> = index.templates().versions(&key).cloned().collect();
    template.changed = *now;
    if let Some(old) = versions.first() {
        template.claim.clone_from(&old.claim);
        template.finalizers.clone_from(&old.finalizers);
        template.seal_key.clone_from(&old.seal_key);
    } else {
        template.uid = new_uid.into();
        template.created = *now;
    }
    for old in versions {
        if old.full_hash == template.full_hash {
            template.changed = old.changed;
        }
        index.remove_template(&old);
    }
    if key.is_crd()
        && let Some(definition) = Definition::of(&template.manifest.to_value())
    {
        index.set_definition(definition.into());
    }
    index.set_template(template.into());
    [key].into()
}

/// Stores it, and returns the templates that it selects or did select.
fn apply_policy(snapshot: &mut Snapshot, mut policy: Policy) -> BTreeSet<ObjectKey> {
    let Snapshot { index, now, .. } = snapshot;
    let stored = index.policies().get(&policy.reference()).cloned();
    let both = stored.as_deref().into_iter().chain([&policy]);
    let selected = both.flat_map(|policy| index.templates().selected_by(policy).into_keys());
    let selected = selected.cloned().collect();
    if stored.as_ref().is_none_or(|old| old.spec != policy.spec) {
        let generation = stored.map_or(0, |old| old.generation()) + 1;
        policy.metadata.generation = Some(generation);
        policy.metadata.creation_timestamp = Some(Time(*now));
        policy.status.first_seen =
            Some(FirstSeen { generation, time: Time(*now), resource_version: String::new() });
        index.set_policy(policy.into());
    }
    selected
}

#[cfg(test)]
mod tests;
