//! Decides whether deleting an object would cost a volume claim or a volume.

use serde_json::Value;
use towline_kinds::Dependents;
use towline_proto::v1::{Cascade, ObjectId};

use super::input::{Input, Seen};
use super::step::{Selector, Step};
use crate::object::{interpreter, is_crd, is_namespace};

pub(super) enum DataLoss {
    /// This search must come first.
    Unknown(Step),
    /// What would be lost, in words.
    Certain(String),
    None,
}

pub(super) fn data_loss(input: &Input, object: &Value) -> DataLoss {
    let Input { id, observed, .. } = *input;
    let owned = match input.order.cascade() {
        Cascade::Orphan => Dependents::Orphaned,
        Cascade::Background | Cascade::Foreground => Dependents::Deleted,
    };
    if let Some(cost) = interpreter(id).deletion_cost(object, owned) {
        return DataLoss::Certain(cost.into());
    }
    let deleted = deleted_with(id, object, owned);
    match (&observed.claim, &observed.volume) {
        (Seen::Unknown, _) => DataLoss::Unknown(Step::FindClaim(deleted)),
        (Seen::Present(claim), _) => DataLoss::Certain(format!(
            "deleting it would delete the volume claim {}/{}",
            claim.namespace, claim.name
        )),
        // Only what is cluster-wide can own a volume.
        (_, Seen::Unknown) if id.namespace.is_empty() => {
            DataLoss::Unknown(Step::FindVolume(deleted))
        }
        (_, Seen::Present(volume)) => {
            DataLoss::Certain(format!("deleting it would delete the volume {}", volume.name))
        }
        (Seen::Absent, _) => DataLoss::None,
    }
}

/// What goes with the object. A CRD takes its instances along, and a Namespace its contents, even if
/// what they own is orphaned.
fn deleted_with(id: &ObjectId, object: &Value, owned: Dependents) -> Selector {
    let text = |value: &Value| value.as_str().map(String::from);
    let mut deleted = Selector::default();
    if owned == Dependents::Deleted {
        deleted.owner_uid = text(&object["metadata"]["uid"]);
    }
    if is_crd(id) {
        deleted.owner_kind =
            text(&object["spec"]["group"]).zip(text(&object["spec"]["names"]["kind"]));
    }
    if is_namespace(id) {
        deleted.namespace = Some(id.name.clone());
    }
    deleted
}
