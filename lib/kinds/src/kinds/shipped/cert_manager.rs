//! cert-manager.

use serde_json::Value;

use super::rule::{Rule, SUPPORTING};
use crate::conventions::becomes_true;
use crate::generation::leftover_test;
use crate::health::{Health, condition, describe};

const GROUP: &str = "cert-manager.io";

pub(super) const RULES: &[Rule] = &[
    // The controller writes a Certificate's `secretName`, and an ACME issuer's `privateKeySecretRef`.
    Rule {
        group: GROUP,
        kinds: &["Certificate"],
        status: certificate,
        references: &[
            ("Secret", "keystores.jks.passwordSecretRef"),
            ("Secret", "keystores.pkcs12.passwordSecretRef"),
        ],
        ..SUPPORTING
    },
    Rule {
        group: GROUP,
        kinds: &["Issuer"],
        references: &[
            ("Secret", "ca.secretName"),
            ("Secret", "vault.auth.tokenSecretRef"),
            ("Secret", "vault.auth.appRole.secretRef"),
            ("Secret", "acme.externalAccountBinding.keySecretRef"),
            ("Secret", "acme.solvers.dns01.cloudflare.apiTokenSecretRef"),
            ("Secret", "acme.solvers.dns01.cloudDNS.serviceAccountSecretRef"),
            ("Secret", "acme.solvers.dns01.azureDNS.clientSecretSecretRef"),
            ("Secret", "acme.solvers.dns01.route53.secretAccessKeySecretRef"),
        ],
        ..SUPPORTING
    },
    Rule { group: GROUP, kinds: &["ClusterIssuer"], ..SUPPORTING },
];

/// Ready is False all through a first issuance. A renewal that fails leaves a valid certificate Ready.
fn certificate(status: &Value) -> Health {
    let is_leftover = leftover_test(status);
    let failed = condition(status, "Issuing").filter(|issuing| {
        issuing["status"] == "False" && issuing["reason"] == "Failed" && !is_leftover(issuing)
    });
    match (becomes_true(status, "Ready"), failed) {
        (Health::Progressing(_), Some(issuing)) => Health::Failed(describe(issuing)),
        (health, _) => health,
    }
}
