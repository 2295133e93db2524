//! Flux.

use serde_json::Value;

use super::references::Reference;
use super::rule::{Rule, STATEFUL, passive};
use crate::conventions::{must_be_true, waits_on};
use crate::health::{Health, fails_on};

const SOURCE: &str = "source.toolkit.fluxcd.io";
const IMAGE: &str = "image.toolkit.fluxcd.io";
const NOTIFICATION: &str = "notification.toolkit.fluxcd.io";
/// The reasons for which Ready is False on the way to success.
const PASSING: [&str; 3] = ["Progressing", "ProgressingWithRetry", "DependencyNotReady"];

const REFERENCES: &[Reference] = &[
    ("Secret", "secretRef"),
    ("Secret", "certSecretRef"),
    ("Secret", "proxySecretRef"),
    ("Secret", "verify.secretRef"),
    ("Secret", "decryption.secretRef"),
    ("Secret", "kubeConfig.secretRef"),
    ("Secret", "valuesFrom"),
    ("ConfigMap", "valuesFrom"),
    ("Secret", "postBuild.substituteFrom"),
    ("ConfigMap", "postBuild.substituteFrom"),
    ("ServiceAccount", "serviceAccountName"),
];

/// Removing one removes whatever it installed, so it stays where it is.
const INSTALLER: Rule =
    Rule { exception: suspended, status: reconciled, references: REFERENCES, ..STATEFUL };
const HELPER: Rule = Rule { is_supporting: true, hazard: None, ..INSTALLER };

pub(super) const RULES: &[Rule] = &[
    Rule { group: "kustomize.toolkit.fluxcd.io", kinds: &["Kustomization"], ..INSTALLER },
    Rule { group: "helm.toolkit.fluxcd.io", kinds: &["HelmRelease"], ..INSTALLER },
    Rule {
        group: SOURCE,
        kinds: &["GitRepository", "OCIRepository", "Bucket", "HelmChart"],
        ..HELPER
    },
    Rule {
        group: SOURCE,
        kinds: &["HelmRepository"],
        exists_is_enough: true,
        exception: |repository| {
            // Flux no longer reconciles an OCI repository. Earlier releases did, and wrote conditions.
            let is_static = repository["spec"]["type"] == "oci"
                && repository["status"]["conditions"].get(0).is_none();
            if is_static { Some(Health::Healthy) } else { suspended(repository) }
        },
        ..HELPER
    },
    Rule { group: IMAGE, kinds: &["ImageRepository", "ImagePolicy"], ..HELPER },
    // It pushes to Git, so a second copy is not harmless.
    Rule { group: IMAGE, kinds: &["ImageUpdateAutomation"], ..INSTALLER },
    Rule { group: NOTIFICATION, kinds: &["Receiver"], ..HELPER },
    Rule { references: REFERENCES, ..passive(NOTIFICATION, &["Alert", "Provider"]) },
];

/// A suspended object keeps its last Ready, and applies no edit.
fn suspended(object: &Value) -> Option<Health> {
    let is_suspended = object["spec"]["suspend"] == true;
    is_suspended.then(|| Health::Progressing("it is suspended (spec.suspend)".into()))
}

fn reconciled(status: &Value) -> Health {
    fails_on(status, "Stalled", "True").and(must_be_true(status, "Ready", &PASSING)).and(waits_on(
        status,
        "Reconciling",
        "True",
    ))
}
