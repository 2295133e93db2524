//! The record of which of a Cluster's taints came from a ClusterTaintPolicy. It is an annotation, so one
//! write changes it with the taints, and both a restore and a client that knows only Karmada keep it.

use serde::{Deserialize, Serialize};
use towline_api::cluster::{Cluster, Taint};
use towline_api::keys::POLICY_TAINTS;
use towline_api::object::ObjectMeta;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct AddedTaint {
    /// `None` once that policy is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) policy: Option<String>,
    #[serde(flatten)]
    pub(crate) taint: Taint,
}

/// Those that the Cluster still has as they were added. One that a user has edited is the user's, and
/// so are all if the record cannot be read.
pub(crate) fn added_taints(cluster: &Cluster) -> Vec<AddedTaint> {
    let record = cluster.metadata.annotations.as_ref().and_then(|all| all.get(POLICY_TAINTS));
    let mut added: Vec<AddedTaint> =
        record.and_then(|record| serde_json::from_str(record).ok()).unwrap_or_default();
    added.retain(|added| cluster.spec.taints.contains(&added.taint));
    added
}

pub(crate) fn record_added_taints(metadata: &mut ObjectMeta, added: &[AddedTaint]) {
    if !added.is_empty() {
        let record = serde_json::to_string(added).unwrap_or_default();
        metadata.annotations.get_or_insert_default().insert(POLICY_TAINTS.into(), record);
    } else if let Some(annotations) = &mut metadata.annotations {
        annotations.remove(POLICY_TAINTS);
    }
}
