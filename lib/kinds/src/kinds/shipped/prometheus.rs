//! Prometheus Operator.

use serde_json::Value;

use super::rule::{Pods, Rule, STATEFUL, passive, spec_replicas};
use crate::conventions::{becomes_true, must_be_true};
use crate::health::{Health, at_least};
use crate::json::int32;

const GROUP: &str = "monitoring.coreos.com";

pub(super) const RULES: &[Rule] = &[
    Rule {
        group: GROUP,
        kinds: &["Prometheus", "PrometheusAgent", "Alertmanager", "ThanosRuler"],
        exception: |server| {
            let is_paused = server["spec"]["paused"] == true;
            is_paused.then(|| Health::Progressing("it is paused (spec.paused)".into()))
        },
        status: server,
        pods: Pods::InSpec,
        replicas: |server| {
            let shards = int32(&server["spec"]["shards"]).unwrap_or(1);
            Some(spec_replicas(server).unwrap_or(1).saturating_mul(shards))
        },
        why_indivisible: |_| {
            Some("its replicas and shards work as one set, and keep their own data")
        },
        references: &[
            ("Secret", "secrets"),
            ("ConfigMap", "configMaps"),
            ("Secret", "configSecret"),
            ("Secret", "additionalScrapeConfigs"),
            ("Secret", "additionalAlertManagerConfigs"),
            ("Secret", "additionalAlertRelabelConfigs"),
            ("Secret", "objectStorageConfig"),
            ("Secret", "thanos.objectStorageConfig"),
            ("Secret", "remoteWrite.basicAuth.username"),
            ("Secret", "remoteWrite.basicAuth.password"),
            ("Secret", "remoteWrite.authorization.credentials"),
        ],
        ..STATEFUL
    },
    passive(
        GROUP,
        &[
            "ServiceMonitor",
            "PodMonitor",
            "Probe",
            "ScrapeConfig",
            "PrometheusRule",
            "AlertmanagerConfig",
        ],
    ),
];

/// Available is "Degraded" while only some pods are ready, and True while the old ones still are.
fn server(status: &Value) -> Health {
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    must_be_true(status, "Reconciled", &[]).and(becomes_true(status, "Available")).and(at_least(
        count("updatedReplicas"),
        count("replicas"),
        "replicas are updated",
    ))
}
