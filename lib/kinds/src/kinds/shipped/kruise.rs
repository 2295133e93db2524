//! OpenKruise's workloads.

use serde_json::Value;

use super::rule::{POD_TEMPLATE, Rule, STATEFUL, STATELESS, needs_a_count, spec_replicas};
use crate::conventions::{worded, worst};
use crate::health::{Health, at_least, count, desired_replicas, fails_on, observed, wait_for};

const GROUP: &str = "apps.kruise.io";
const FAILURES: [&str; 4] = ["FailedScale", "FailedUpdate", "FailedCreatePod", "FailedUpdatePod"];

pub(super) const RULES: &[Rule] = &[
    Rule {
        group: GROUP,
        kinds: &["CloneSet"],
        status: no_failure,
        against_spec: clone_set,
        replicas: spec_replicas,
        why_indivisible,
        scaling_down_deletes_claims: Some(has_claims),
        ..STATELESS
    },
    Rule {
        group: GROUP,
        kinds: &["StatefulSet"],
        status: no_failure,
        against_spec: |set| replicas(set, to_update(set, desired_replicas(set))),
        pods: POD_TEMPLATE,
        replicas: spec_replicas,
        why_indivisible,
        scaling_down_deletes_claims: Some(|set| {
            set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
        }),
        ..STATEFUL
    },
    Rule {
        group: GROUP,
        kinds: &["DaemonSet"],
        status: |_| Health::Healthy,
        against_spec: daemon_set,
        pods: POD_TEMPLATE,
        ..STATEFUL
    },
];

fn has_claims(set: &Value) -> bool {
    set["spec"]["volumeClaimTemplates"].get(0).is_some()
}

fn why_indivisible(set: &Value) -> Option<&'static str> {
    let with_claims =
        "each replica has volume claims, which a smaller share would delete or strand";
    has_claims(set).then_some(with_claims).or(needs_a_count(set))
}

fn no_failure(status: &Value) -> Health {
    worst(FAILURES.map(|name| fails_on(status, name, "True")))
}

/// The settings of an update. A CloneSet of v1alpha1 has them directly in its strategy.
fn update_settings(set: &Value) -> &Value {
    let strategy = &set["spec"]["updateStrategy"];
    strategy.get("rollingUpdate").unwrap_or(strategy)
}

/// How many of its pods the controller will update. A partition is how many it leaves as they are.
fn to_update(set: &Value, pods: i64) -> i64 {
    if set["spec"]["updateStrategy"]["type"] == "OnDelete" {
        return 0;
    }
    let partition = &update_settings(set)["partition"];
    let percent = partition.as_str().and_then(|text| text.strip_suffix('%')?.parse::<i64>().ok());
    let left = percent.map(|percent| percent.saturating_mul(pods).saturating_add(99) / 100);
    pods.saturating_sub(left.or(partition.as_i64()).unwrap_or(0)).max(0)
}

fn updated(set: &Value, field: &str, wanted: i64) -> Health {
    let note = if update_settings(set)["paused"] == true { "the update is paused; " } else { "" };
    let health = at_least(count(set, field), wanted, "pods are updated");
    observed(set).and(worded(health, |why| format!("{note}{why}")))
}

fn replicas(set: &Value, to_update: i64) -> Health {
    let wanted = desired_replicas(set);
    let surplus = count(set, "replicas").saturating_sub(wanted);
    updated(set, "updatedReplicas", to_update)
        .and(wait_for(surplus <= 0, &format!("surplus replicas still running: {surplus}")))
        .and(at_least(count(set, "availableReplicas"), wanted, "replicas are available"))
}

fn clone_set(set: &Value) -> Health {
    let wanted = to_update(set, desired_replicas(set)).max(count(set, "expectedUpdatedReplicas"));
    let ready = count(set, "updatedReadyReplicas");
    replicas(set, wanted).and(at_least(ready, wanted, "updated replicas are ready"))
}

fn daemon_set(set: &Value) -> Health {
    let nodes = count(set, "desiredNumberScheduled");
    let available = at_least(count(set, "numberAvailable"), nodes, "pods are available");
    updated(set, "updatedNumberScheduled", to_update(set, nodes)).and(available)
}
