//! Argo Rollouts.

use serde_json::Value;

use super::rule::{Rule, STATEFUL, STATELESS, needs_a_count, passive, spec_replicas};
use crate::conventions::{by_phase, is_failed_phase};
use crate::custom_status::Phases;
use crate::health::{Health, wait_for};

const GROUP: &str = "argoproj.io";

pub(super) const RULES: &[Rule] = &[
    Rule {
        group: GROUP,
        kinds: &["Rollout"],
        status: rollout,
        against_spec: rollout_follows_its_spec,
        phases: Some(Phases { finished: "Healthy", unfinished: "Progressing" }),
        replicas: spec_replicas,
        why_indivisible: needs_a_count,
        ..STATELESS
    },
    Rule {
        group: GROUP,
        kinds: &["AnalysisRun", "Experiment"],
        status: |status| {
            by_phase(status, "Successful", |phase| {
                is_failed_phase(phase) || phase == "Inconclusive"
            })
        },
        phases: Some(Phases { finished: "Successful", unfinished: "Running" }),
        ..STATEFUL
    },
    passive(GROUP, &["AnalysisTemplate", "ClusterAnalysisTemplate"]),
];

/// The controller sums up the replicas, steps and analyses in the phase.
fn rollout(status: &Value) -> Health {
    match by_phase(status, "Healthy", is_failed_phase) {
        // A user aborts by writing the status, and the phase follows.
        Health::Healthy | Health::Progressing(_) if status["abort"] == true => {
            Health::Failed("the update is aborted".into())
        }
        health => health,
    }
}

fn rollout_follows_its_spec(rollout: &Value) -> Health {
    let referred = &rollout["metadata"]["annotations"]["rollout.argoproj.io/workload-generation"];
    let has_seen_workload = rollout["spec"]["workloadRef"].is_null()
        || referred.is_null()
        || *referred == rollout["status"]["workloadObservedGeneration"];
    wait_for(rollout["spec"]["paused"] != true, "it is paused (spec.paused)")
        .and(wait_for(has_seen_workload, "the change to its workloadRef has not been seen yet"))
}
