use serde_json::json;

use super::interpreter_for;
use crate::Hazard::{MayHoldData, MustNotRunTwice, UsesVolumeClaim};
use crate::{Dependents, interpreter};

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
        ("apps/v1", "Deployment", json!({"strategy": {"type": "Recreate"}}), Some(MustNotRunTwice)),
        ("apps/v1", "StatefulSet", json!({}), Some(MayHoldData)),
        ("batch/v1", "CronJob", json!({}), Some(MustNotRunTwice)),
        ("v1", "Pod", json!({}), Some(MustNotRunTwice)),
        ("example.com/v1", "Job", json!({}), Some(MayHoldData)),
        ("example.com/v1", "Widget", json!({}), Some(MayHoldData)),
        ("gateway.networking.k8s.io/v1", "HTTPRoute", json!({}), None),
        ("networking.k8s.io/v1", "Ingress", json!({}), None),
    ] {
        let hazard = interpreter_for(api_version, kind).hazard(&json!({"spec": spec}));
        assert_eq!(hazard, expected, "{kind} {spec}");
    }
    let declared_supporting = true;
    assert!(!interpreter("example.com", "Route").facts().is_workload(declared_supporting));
}

#[test]
fn a_stateful_set_costs_claims_only_if_it_has_some_and_deletes_them() {
    for (when, templates, dependents, costs) in [
        ("Delete", json!([{}]), Dependents::Deleted, true),
        ("Delete", json!([{}]), Dependents::Orphaned, false),
        ("Delete", json!(null), Dependents::Deleted, false),
        ("Retain", json!([{}]), Dependents::Deleted, false),
    ] {
        let set = json!({"spec": {
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when},
            "volumeClaimTemplates": templates,
        }});
        let cost = interpreter("apps", "StatefulSet").deletion_cost(&set, dependents);
        assert_eq!(cost.is_some(), costs, "{set} {dependents:?}");
    }
    assert!(
        interpreter("", "PersistentVolume")
            .deletion_cost(&json!({}), Dependents::Orphaned)
            .is_some()
    );
}
