//! Namespaces, ServiceAccounts, Secrets and ClusterRoles, in which the hub fills in fields.

use serde_json::Value;

use super::simple::is_default_rbac;
use crate::facts::{ApplyOrder, Facts};
use crate::interpreter::Interpreter;
use crate::json::{remove, remove_if_empty, retain};

pub(super) struct Namespace;
pub(super) struct ServiceAccount;
pub(super) struct Secret;
pub(super) struct ClusterRole;

impl Interpreter for Namespace {
    fn facts(&self) -> Facts {
        Facts::applied_with(ApplyOrder::NamespacesAndCrds)
    }

    /// Its labels set its pod security, and other applications' network policies select by them.
    fn outlasts_takeover(&self, _: &Value, _: &[&str]) -> bool {
        true
    }

    fn prune(&self, namespace: &mut Value, _: &Value) {
        remove(namespace, "", &["spec"]);
        remove(namespace, "/metadata/labels", &["kubernetes.io/metadata.name"]);
    }
}

impl Interpreter for ServiceAccount {
    fn facts(&self) -> Facts {
        Facts::applied_with(ApplyOrder::AccountsQuotasAndClasses)
    }

    /// Members add their own, often with kubectl.
    fn outlasts_takeover(&self, _: &Value, path: &[&str]) -> bool {
        matches!(path, ["imagePullSecrets" | "secrets"])
    }

    fn prune(&self, account: &mut Value, _: &Value) {
        let prefix = format!("{}-token-", account["metadata"]["name"].as_str().unwrap_or_default());
        let is_generated = |name: &str| name.starts_with(&prefix);
        if let Some(Value::Array(secrets)) = account.get_mut("secrets") {
            secrets.retain(|secret| !secret["name"].as_str().is_some_and(is_generated));
        }
        remove_if_empty(account, "", "secrets");
    }
}

impl Interpreter for Secret {
    fn facts(&self) -> Facts {
        Facts::applied_with(ApplyOrder::Configuration)
    }

    /// The data of a service account's token is a credential for the hub, so it is never sent.
    fn prune(&self, secret: &mut Value, _: &Value) {
        if secret["type"] == "kubernetes.io/service-account-token" {
            remove(secret, "", &["data"]);
            remove(secret, "/metadata/annotations", &["kubernetes.io/service-account.uid"]);
            retain(secret, "/metadata/labels", |name| {
                !name.starts_with("kubernetes.io/legacy-token-")
            });
        }
    }
}

impl Interpreter for ClusterRole {
    fn facts(&self) -> Facts {
        Facts::applied_with(ApplyOrder::Configuration)
    }

    fn is_made_by_kubernetes(&self, metadata: &Value) -> bool {
        is_default_rbac(metadata)
    }

    /// Each cluster computes the rules of an aggregated role for itself.
    fn prune(&self, role: &mut Value, _: &Value) {
        if role["aggregationRule"].is_object() {
            remove(role, "", &["rules"]);
        }
    }
}
