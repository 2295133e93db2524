//! External Secrets Operator.

use serde_json::Value;

use super::rule::{Rule, STATEFUL, SUPPORTING};
use crate::health::{Health, NOT_SEEN, generation, wait_for};

const GROUP: &str = "external-secrets.io";

pub(super) const RULES: &[Rule] = &[
    Rule {
        group: GROUP,
        kinds: &["ExternalSecret"],
        against_spec: has_synced_this_generation,
        references: &[
            ("ConfigMap", "target.template.templateFrom.configMap"),
            ("Secret", "target.template.templateFrom.secret"),
        ],
        ..SUPPORTING
    },
    Rule {
        group: GROUP,
        kinds: &["SecretStore", "ClusterSecretStore", "ClusterExternalSecret"],
        ..SUPPORTING
    },
    // Deleting one can delete the secret at the provider, so it is not a supporting object.
    Rule { group: GROUP, kinds: &["PushSecret"], ..STATEFUL },
];

/// `syncedResourceVersion` is the generation, a dash and a hash.
fn has_synced_this_generation(secret: &Value) -> Health {
    let spec = &secret["spec"];
    let is_zero = |interval: &str| !interval.contains(|c| ('1'..='9').contains(&c));
    let syncs_once = match spec["refreshPolicy"].as_str() {
        Some("CreatedOnce") => true,
        Some("OnChange") => false,
        _ => spec["refreshInterval"].as_str().is_some_and(is_zero),
    };
    let version = secret["status"]["syncedResourceVersion"].as_str().unwrap_or_default();
    let synced = version.split_once('-').and_then(|(synced, _)| synced.parse::<i64>().ok());
    wait_for(syncs_once || synced.is_none_or(|synced| synced >= generation(secret)), NOT_SEEN)
}
