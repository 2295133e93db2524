//! The built-in kinds that need next to no rules.

use serde_json::Value;

use crate::facts::{ApplyOrder, Facts};
use crate::health::{Health, condition, describe};
use crate::interpreter::Interpreter;

/// A kind's apply order, and the test of its metadata that tells whether Kubernetes made an object.
pub(super) struct Simple(pub(super) ApplyOrder, pub(super) fn(&Value) -> bool);

impl Interpreter for Simple {
    fn facts(&self) -> Facts {
        Facts::applied_with(self.0)
    }

    fn is_made_by_kubernetes(&self, metadata: &Value) -> bool {
        self.1(metadata)
    }
}

pub(super) fn never(_: &Value) -> bool {
    false
}

pub(super) fn is_default_rbac(metadata: &Value) -> bool {
    metadata["labels"]["kubernetes.io/bootstrapping"] == "rbac-defaults"
}

pub(super) fn is_clusters_own_config(metadata: &Value) -> bool {
    let name = &metadata["name"];
    let is_api_servers = name == "extension-apiserver-authentication"
        || name == "kube-apiserver-legacy-service-account-token-tracking";
    name == "kube-root-ca.crt" || is_api_servers && metadata["namespace"] == "kube-system"
}

pub(super) fn is_system_priority(metadata: &Value) -> bool {
    metadata["name"] == "system-cluster-critical" || metadata["name"] == "system-node-critical"
}

pub(super) fn is_default_cidr(metadata: &Value) -> bool {
    metadata["name"] == "kubernetes"
}

pub(super) fn is_allocated_address(metadata: &Value) -> bool {
    metadata["labels"]["ipaddress.kubernetes.io/managed-by"] == "ipallocator.k8s.io"
}

pub(super) fn is_default_flow_control(metadata: &Value) -> bool {
    metadata["annotations"]["apf.kubernetes.io/autoupdate-spec"] == "true"
}

pub(super) struct ApiService;

impl Interpreter for ApiService {
    fn facts(&self) -> Facts {
        Facts::applied_with(ApplyOrder::Admission)
    }

    fn is_made_by_kubernetes(&self, metadata: &Value) -> bool {
        metadata["labels"]["kube-aggregator.kubernetes.io/automanaged"].is_string()
    }

    fn status_health(&self, service: &Value) -> Health {
        match condition(&service["status"], "Available") {
            Some(available) if available["status"] == "True" => Health::Healthy,
            Some(available) => Health::Progressing(describe(available)),
            None => Health::Progressing("the member has not checked this API yet".into()),
        }
    }
}

/// The other kinds of Kubernetes' oldest groups, which do not follow the kstatus conventions.
pub(super) struct AlwaysHealthy;

impl Interpreter for AlwaysHealthy {
    fn facts(&self) -> Facts {
        Facts::default()
    }

    fn status_health(&self, _: &Value) -> Health {
        Health::Healthy
    }
}
