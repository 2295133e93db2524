//! KEDA.

use serde_json::Value;

use super::rule::{Pods, Rule, STATEFUL, SUPPORTING, passive};
use crate::conventions::{becomes_true, waits_on};
use crate::health::{Health, condition_is, fails_on};

const GROUP: &str = "keda.sh";

pub(super) const RULES: &[Rule] = &[
    Rule { group: GROUP, kinds: &["ScaledObject"], status: scaler, ..SUPPORTING },
    // Removing it would cut its Jobs short, so it stays where it is.
    Rule {
        group: GROUP,
        kinds: &["ScaledJob"],
        status: scaler,
        pods: Pods::Template("/spec/jobTargetRef/template/spec"),
        ..STATEFUL
    },
    Rule {
        references: &[("Secret", "secretTargetRef"), ("ConfigMap", "configMapTargetRef")],
        ..passive(GROUP, &["TriggerAuthentication"])
    },
    passive(GROUP, &["ClusterTriggerAuthentication"]),
];

/// Active only says whether there is work. A scaler that was created paused is never checked.
fn scaler(status: &Value) -> Health {
    let failure = fails_on(status, "Ready", "False");
    if condition_is(status, "Paused", "True") {
        return failure;
    }
    failure.and(becomes_true(status, "Ready")).and(waits_on(status, "Fallback", "True"))
}
