//! CloudNativePG.

use serde_json::Value;

use super::rule::{Pods, Rule, STATEFUL, passive};
use crate::conventions::{by_phase, waits_unless_true};
use crate::custom_status::Phases;
use crate::facts::Hazard;
use crate::health::{Health, at_least, count};
use crate::json::int32;

const GROUP: &str = "postgresql.cnpg.io";
const HEALTHY: &str = "Cluster in healthy state";
/// The phases are sentences, whose wording has changed between releases.
const WORDS_OF_FAILURE: [&str; 4] = ["unrecoverable", "cannot", "unable", "invalid"];

pub(super) const RULES: &[Rule] = &[
    Rule {
        group: GROUP,
        kinds: &["Cluster"],
        hazard: Some(Hazard::UsesVolumeClaim),
        exception: |cluster| {
            let is_asleep = cluster["metadata"]["annotations"]["cnpg.io/hibernation"] == "on";
            is_asleep.then(|| Health::Progressing("it is hibernated (cnpg.io/hibernation)".into()))
        },
        status: |status| {
            by_phase(status, HEALTHY, has_failed).and(waits_unless_true(status, "Ready"))
        },
        against_spec: |cluster| {
            let wanted = instances(cluster).unwrap_or(1).into();
            at_least(count(cluster, "readyInstances"), wanted, "instances are ready")
        },
        phases: Some(Phases {
            finished: HEALTHY,
            unfinished: "Waiting for the instances to become active",
        }),
        pods: Pods::InSpec,
        replicas: instances,
        why_indivisible: |_| Some("its instances are one database"),
        references: &[
            ("Secret", "superuserSecret"),
            ("Secret", "bootstrap.initdb.secret"),
            ("Secret", "bootstrap.recovery.secret"),
            ("Secret", "managed.roles.passwordSecret"),
            ("Secret", "externalClusters.password"),
            ("Secret", "certificates.serverCASecret"),
            ("Secret", "certificates.serverTLSSecret"),
            ("Secret", "certificates.clientCASecret"),
            ("Secret", "certificates.replicationTLSSecret"),
            ("Secret", "backup.barmanObjectStore.s3Credentials.accessKeyId"),
            ("Secret", "backup.barmanObjectStore.s3Credentials.secretAccessKey"),
        ],
        ..STATEFUL
    },
    Rule {
        group: GROUP,
        kinds: &["Backup"],
        status: |status| {
            by_phase(status, "completed", |phase| {
                ["failed", "walArchivingFailing"].contains(&phase)
            })
        },
        phases: Some(Phases { finished: "completed", unfinished: "running" }),
        ..STATEFUL
    },
    // Deleting one of these can drop what it made in the database, so none is a supporting object.
    Rule {
        group: GROUP,
        kinds: &["Database", "Publication", "Subscription"],
        status: applied,
        ..STATEFUL
    },
    passive(GROUP, &["ScheduledBackup", "ImageCatalog", "ClusterImageCatalog"]),
];

fn instances(cluster: &Value) -> Option<i32> {
    int32(&cluster["spec"]["instances"])
}

fn has_failed(phase: &str) -> bool {
    let phase = phase.to_lowercase();
    WORDS_OF_FAILURE.iter().any(|word| phase.contains(word))
}

fn applied(status: &Value) -> Health {
    let why = match status["message"].as_str() {
        Some(message) if !message.is_empty() => format!("it is not applied: {message}"),
        _ => "it is not applied".into(),
    };
    match status["applied"].as_bool() {
        Some(true) => Health::Healthy,
        Some(false) => Health::Failed(why),
        None => Health::Progressing(why),
    }
}
