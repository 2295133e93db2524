//! What is known of an object by its kind: whether it is a workload, and what moving it would risk.

use serde::Deserialize;
use serde_json::Value;
use towline_api::keys::{HEALTH, SUPPORTING};
use towline_api::object::{Manifest, ObjectKey};

use crate::pod;

/// Kubernetes' own API groups that have a dot in their name. A CRD's group always has one.
const BUILT_IN_GROUPS: [&str; 18] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

pub(crate) fn is_custom(key: &ObjectKey) -> bool {
    key.group.contains('.') && !BUILT_IN_GROUPS.contains(&key.group.as_str())
}

pub(crate) fn is_storage(key: &ObjectKey) -> bool {
    key.is("", "PersistentVolumeClaim") || key.is("", "PersistentVolume")
}

/// It runs pods, or it is a custom resource that nobody has declared to be a supporting one.
pub fn is_workload(key: &ObjectKey, declared_supporting: bool) -> bool {
    pod::spec_pointer(key).is_some() || is_custom(key) && !declared_supporting
}

/// What annotations say of a custom resource, whether on it or on its CRD.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Declared {
    pub supporting: bool,
    /// It is healthy without a status.
    pub exists_is_enough: bool,
}

impl Declared {
    pub fn by<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Self {
        Self {
            supporting: annotation(SUPPORTING) == Some("true"),
            exists_is_enough: annotation(HEALTH) == Some("exists"),
        }
    }
}

/// What a CRD says of its kind.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Definition {
    pub declared: Declared,
    pub spec: DefinitionSpec,
}

/// The parts of a CRD's spec that matter here.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct DefinitionSpec {
    group: String,
    names: Names,
    versions: Vec<Version>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
struct Names {
    kind: String,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct Version {
    name: String,
    #[serde(default)]
    subresources: Value,
}

impl Definition {
    pub fn group_and_kind(&self) -> (&str, &str) {
        (&self.spec.group, &self.spec.names.kind)
    }

    pub(crate) fn has_status(&self, version: &str) -> bool {
        let has = |served: &Version| !served.subresources["status"].is_null();
        self.spec.versions.iter().any(|served| served.name == version && has(served))
    }
}

/// Why a copy cannot simply be started elsewhere. Later is worse.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hazard {
    MustNotRunTwice,
    MayHoldData,
    UsesVolumeClaim,
}

pub(crate) fn hazard(manifest: &Manifest, declared_supporting: bool) -> Option<Hazard> {
    let key = manifest.key();
    if is_storage(key) {
        return Some(Hazard::UsesVolumeClaim);
    }
    if !is_workload(key, declared_supporting) {
        return None;
    }
    let object = manifest.to_value();
    let runs_once = matches!(key.kind.as_str(), "Job" | "CronJob" | "Pod")
        || object["spec"]["strategy"]["type"] == "Recreate";
    if pod::uses_claim(key, &object) {
        Some(Hazard::UsesVolumeClaim)
    } else if is_custom(key) || key.kind == "StatefulSet" || pod::has_lasting_volume(key, &object) {
        Some(Hazard::MayHoldData)
    } else {
        runs_once.then_some(Hazard::MustNotRunTwice)
    }
}

/// Whether deleting it on a member could take a volume claim along.
pub fn may_own_claims(manifest: &Manifest) -> bool {
    let key = manifest.key();
    is_storage(key) || is_custom(key) || key.is("apps", "StatefulSet")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Hazard::*;
    use super::*;

    #[test]
    fn only_what_is_known_to_be_harmless_has_no_hazard() {
        let with_volume = |volume| json!({"template": {"spec": {"volumes": [volume]}}});
        let host_path = || with_volume(json!({"name": "v", "hostPath": {"path": "/data"}}));
        let claim = with_volume(json!({"name": "v", "persistentVolumeClaim": {}}));
        for (api_version, kind, spec, expected) in [
            ("apps/v1", "Deployment", with_volume(json!({"name": "v", "emptyDir": {}})), None),
            ("apps/v1", "Deployment", host_path(), Some(MayHoldData)),
            ("apps/v1", "DaemonSet", host_path(), None),
            ("apps/v1", "Deployment", claim.clone(), Some(UsesVolumeClaim)),
            ("v1", "ReplicationController", claim, Some(UsesVolumeClaim)),
            (
                "apps/v1",
                "Deployment",
                json!({"strategy": {"type": "Recreate"}}),
                Some(MustNotRunTwice),
            ),
            ("apps/v1", "StatefulSet", json!({}), Some(MayHoldData)),
            ("batch/v1", "CronJob", json!({}), Some(MustNotRunTwice)),
            ("v1", "Pod", json!({}), Some(MustNotRunTwice)),
            ("example.com/v1", "Job", json!({}), Some(MayHoldData)),
            ("gateway.networking.k8s.io/v1", "HTTPRoute", json!({}), Some(MayHoldData)),
            ("networking.k8s.io/v1", "Ingress", json!({}), None),
        ] {
            let manifest =
                Manifest::new(json!({"apiVersion": api_version, "kind": kind, "spec": spec}));
            assert_eq!(hazard(&manifest, false), expected, "{}", manifest.json());
        }
        let route = Manifest::new(json!({"apiVersion": "example.com/v1", "kind": "Route"}));
        assert_eq!(hazard(&route, true), None);
    }
}
