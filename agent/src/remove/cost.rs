//! Whether deleting an object would cost a volume claim or a volume.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Client;
use serde_json::Value;
use towline_proto::v1::{Cascade, ObjectId};

use super::lineage::{Lineage, Unseen, group_of, list};
use super::target::Target;
use crate::reconcile::{is_definition, is_namespace};

const CLAIMS: &str = "persistentvolumeclaims";

/// What the object alone shows.
fn evident(id: &ObjectId, object: &Value, cascade: Cascade) -> Option<&'static str> {
    let spec = &object["spec"];
    match (id.group.as_str(), id.kind.as_str()) {
        ("", "PersistentVolumeClaim") => Some("it is a volume claim, and may hold data"),
        ("", "PersistentVolume") => Some("it is a volume, and may hold data"),
        // Its controller may not have put the owner references on the claims yet.
        ("apps", "StatefulSet")
            if cascade != Cascade::Orphan
                && spec["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
                && spec["volumeClaimTemplates"].get(0).is_some() =>
        {
            Some("deleting it would delete its volume claims (whenDeleted: Delete)")
        }
        _ => None,
    }
}

/// Whether this owner goes with the object, and takes what it owns along.
fn goes_with(id: &ObjectId, object: &Value, cascade: Cascade, owner: &OwnerReference) -> bool {
    let spec = &object["spec"];
    let is_instance = is_definition(id)
        && spec["group"] == group_of(owner)
        && spec["names"]["kind"] == owner.kind;
    is_instance || cascade != Cascade::Orphan && object["metadata"]["uid"] == owner.uid
}

/// The cost in words, if there is one.
pub(super) async fn of_deleting(
    client: &Client,
    target: &Target<'_>,
    cascade: Cascade,
) -> Result<Option<String>, Unseen> {
    let (id, object) = (target.id, &target.object);
    if let Some(cost) = evident(id, object, cascade) {
        return Ok(Some(cost.into()));
    }
    let mut lineage = Lineage::new(client, |owner| goes_with(id, object, cascade, owner));
    for claim in list(client, CLAIMS, &id.namespace).await? {
        let is_inside = is_namespace(id) && claim.namespace == id.name;
        if !claim.is_being_deleted && (is_inside || lineage.reaches(&claim).await?) {
            let (namespace, name) = (claim.namespace, claim.name);
            return Ok(Some(format!(
                "deleting it would delete the volume claim {namespace}/{name}"
            )));
        }
    }
    // Only what is cluster-wide can own a volume.
    if id.namespace.is_empty() {
        for volume in list(client, "persistentvolumes", "").await? {
            if !volume.is_being_deleted && lineage.reaches(&volume).await? {
                return Ok(Some(format!("deleting it would delete the volume {}", volume.name)));
            }
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn id(group: &str, kind: &str) -> ObjectId {
        ObjectId { group: group.into(), kind: kind.into(), ..ObjectId::default() }
    }

    #[test]
    fn a_stateful_set_costs_claims_only_if_it_has_some_and_deletes_them() {
        for (when, templates, cascade, costs) in [
            ("Delete", json!([{}]), Cascade::Background, true),
            ("Delete", json!([{}]), Cascade::Foreground, true),
            ("Delete", json!([{}]), Cascade::Orphan, false),
            ("Delete", json!(null), Cascade::Background, false),
            ("Retain", json!([{}]), Cascade::Background, false),
        ] {
            let set = json!({"spec": {
                "persistentVolumeClaimRetentionPolicy": {"whenDeleted": when},
                "volumeClaimTemplates": templates,
            }});
            let cost = evident(&id("apps", "StatefulSet"), &set, cascade);
            assert_eq!(cost.is_some(), costs, "{set} {cascade:?}");
        }
        assert!(evident(&id("", "PersistentVolume"), &json!({}), Cascade::Orphan).is_some());
    }

    #[test]
    fn a_definition_takes_its_instances_along_however_it_is_deleted() {
        let id = id("apiextensions.k8s.io", "CustomResourceDefinition");
        let crd =
            json!({"metadata": {"uid": "1"}, "spec": {"group": "a.io", "names": {"kind": "Db"}}});
        for (api_version, uid, cascade, goes) in [
            ("a.io/v1", "2", Cascade::Orphan, true),
            ("b.io/v1", "2", Cascade::Background, false),
            ("b.io/v1", "1", Cascade::Background, true),
            ("b.io/v1", "1", Cascade::Orphan, false),
        ] {
            let (api_version, uid) = (api_version.into(), uid.into());
            let owner =
                OwnerReference { api_version, uid, kind: "Db".into(), ..Default::default() };
            assert_eq!(goes_with(&id, &crd, cascade, &owner), goes, "{owner:?} {cascade:?}");
        }
    }
}
