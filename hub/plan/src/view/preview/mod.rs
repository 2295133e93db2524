//! What applying some objects to the hub would do on the members.

mod effects;
mod rehearsal;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::SignedDuration;
use serde::Serialize;
use towline_api::cluster::Cluster;
use towline_api::object::{Object, ObjectKey};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::{FirstSeen, Policy};
use towline_api::status::Time;

pub use self::effects::{Action, Effect, Move, Outcome};
use self::rehearsal::Rehearsal;
use super::snapshot::Snapshot;
use crate::fleet::Member;
use crate::matching::rank;
use crate::schedule::divide::ties_go_to_last;
use crate::template::Template;

/// An object as the hub's API server would store it.
#[derive(Debug, Clone)]
pub enum Input {
    Template(Box<Template>),
    Policy(Box<Policy>),
    Override(Box<OverridePolicy>),
    Cluster(Box<Cluster>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Preview {
    pub templates: Vec<Outcome>,
    /// What makes the preview less than certain.
    pub warnings: Vec<String>,
}

/// The inputs are applied in order, as kubectl would. What is under way already is taken to end first.
pub fn preview(snapshot: &Snapshot, inputs: &[Input]) -> Preview {
    let given: BTreeSet<_> = inputs
        .iter()
        .filter_map(
            |input| if let Input::Template(template) = input { Some(template.key()) } else { None },
        )
        .collect();
    let after = rehearse(snapshot, inputs, false);
    let other = given
        .iter()
        .any(|key| !snapshot.templates.contains_key(key))
        .then(|| rehearse(snapshot, inputs, true));
    let mut before = Rehearsal::new(snapshot.clone());
    before.place(after.touched.clone());
    before.play_out();

    let mut preview = Preview::default();
    for key in &after.touched {
        let outcome = effects::outcome(&before, &after, key, given.contains(key));
        if other.as_ref().is_some_and(|other| {
            effects::outcome(&before, other, key, given.contains(key)) != outcome
        }) {
            preview.warnings.push(format!("{key} may land otherwise: its replicas do not divide evenly, and a new object's UID breaks the tie"));
        }
        preview.templates.extend(outcome);
    }
    if inputs.iter().any(|input| matches!(input, Input::Cluster(_))) {
        preview
            .warnings
            .push("failover that a Cluster's taints would start is not previewed".into());
    }
    preview
}

fn replace<Spec, Status>(
    all: &mut Vec<Arc<Object<Spec, Status>>>,
    new: Object<Spec, Status>,
) -> Option<Arc<Object<Spec, Status>>> {
    let old = all
        .iter()
        .position(|old| old.reference() == new.reference())
        .map(|index| all.remove(index));
    all.push(Arc::new(new));
    old
}

fn rehearse(snapshot: &Snapshot, inputs: &[Input], ties_to_last: bool) -> Rehearsal {
    let mut rehearsal = Rehearsal::new(snapshot.clone());
    let uid =
        ["a", "b"].into_iter().find(|uid| ties_go_to_last(uid) == ties_to_last).unwrap_or_default();
    for input in inputs {
        let snapshot = &mut rehearsal.snapshot;
        // Lazy activation goes by what came first.
        snapshot.now =
            snapshot.now.checked_add(SignedDuration::from_micros(1)).unwrap_or(snapshot.now);
        let due = take_in(snapshot, input.clone(), uid);
        rehearsal.place(due);
    }
    rehearsal.play_out();
    rehearsal
}

/// Stores one input, and returns the objects that it bears on.
fn take_in(snapshot: &mut Snapshot, input: Input, new_uid: &str) -> BTreeSet<ObjectKey> {
    let now = snapshot.now;
    match input {
        Input::Template(mut template) => {
            let key = template.key().clone();
            match snapshot.templates.remove(&key).and_then(|versions| versions.into_iter().next()) {
                Some(old) => {
                    template.changed =
                        if old.manifest_hash == template.manifest_hash { old.changed } else { now };
                    (template.claim, template.finalizers) =
                        (old.claim.clone(), old.finalizers.clone());
                }
                None => {
                    (template.uid, template.created, template.changed) = (new_uid.into(), now, now)
                }
            }
            snapshot.add_template(*template);
            [key].into()
        }
        Input::Policy(mut policy) => {
            let stored = snapshot.policies.iter().find(|old| old.reference() == policy.reference());
            if let Some(same) = stored.filter(|old| old.spec == policy.spec) {
                *policy = (**same).clone();
            } else {
                let generation = stored.map_or(0, |old| old.generation()) + 1;
                policy.metadata.generation = Some(generation);
                policy.metadata.creation_timestamp = Some(Time(now));
                policy.status.first_seen = Some(FirstSeen {
                    generation,
                    time: Time(now),
                    resource_version: String::new(),
                });
            }
            let both =
                [replace(&mut snapshot.policies, (*policy).clone()), Some(Arc::new(*policy))];
            let is_selected = |template: &Arc<Template>| {
                both.iter().flatten().any(|policy| rank(policy, template).is_some())
            };
            let selected =
                snapshot.templates.iter().filter(|(_, versions)| versions.iter().any(is_selected));
            selected.map(|(key, _)| key.clone()).collect()
        }
        Input::Override(policy) => {
            let namespace = policy.namespace().to_owned();
            replace(&mut snapshot.overrides, *policy);
            let placed = snapshot.bindings.keys().chain(snapshot.works.keys());
            placed
                .filter(|key| namespace.is_empty() || key.namespace == namespace)
                .cloned()
                .collect()
        }
        Input::Cluster(cluster) => {
            Arc::make_mut(&mut snapshot.fleet)
                .extend(Member::of(&cluster).map(|member| (cluster.name().into(), member)));
            snapshot.bindings.keys().chain(snapshot.works.keys()).cloned().collect()
        }
    }
}
