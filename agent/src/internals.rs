//! Ways into the agent's parsers and its diffing.

use prost::Message;
use serde_json::Value;
use towline_proto::manifest_hash;
use towline_proto::v1::{Finding, Orders};

use crate::drift::fields::Managers;
use crate::drift::{
    self, Sides, content, finding, keep_defaults, take_live_values, without_clashes,
};
use crate::holdings::Holdings;
use crate::live::Live;
use crate::store::format::{decode, encode};
use crate::{manifest, marks, redact};

/// How `object` differs from its manifest, given the last real write's answer and a dry run's.
pub fn diff(
    object: &Value,
    manifest: &Value,
    baseline: Option<&Value>,
    proposed: Option<&Value>,
) -> Option<Finding> {
    let live = content(object);
    let (manifest, baseline, proposed) =
        (content(manifest), baseline.map(content), proposed.map(content));
    let sides = Sides {
        live: &live,
        manifest: &manifest,
        baseline: baseline.as_ref(),
        proposed: proposed.as_ref(),
    };
    finding(object, &live, &sides.target(), baseline.is_none())
}

pub fn merge_patch(from: &Value, to: &Value) -> Value {
    drift::merge_patch(from, to)
}

/// Follows the paths, and the object's `managedFields`, in every way that a repair does.
pub fn follow_paths(object: &Value, manifest: &Value, paths: &[String]) {
    let (managers, live, mut body) = (Managers::of(object), content(object), manifest.clone());
    take_live_values(&mut body, &live, paths);
    without_clashes(&live, manifest, &paths.iter().map(String::as_str).collect::<Vec<_>>());
    managers.without_key_edits(&live, &body, manifest);
    managers.without_atomic_edits(&live, &body, manifest);
    keep_defaults(&mut managers.without_additions(&live, manifest), &live, manifest);
    managers.keep_others_in_lists(&mut body, object);
    managers.null_stale_fields(&mut body);
    managers.unshared();
}

/// Takes in one chunk of orders, as if each manifest matched its hash, and prepares their writes.
pub fn take_orders(bytes: &[u8]) {
    let holdings = Holdings::default();
    for mut order in Orders::decode(bytes).unwrap_or_default().orders {
        order.manifest_hash = manifest_hash(&order.manifest);
        if let Ok(id) = holdings.accept(order) {
            prepare(&holdings, &id);
        }
    }
}

fn prepare(holdings: &Holdings, id: &towline_proto::v1::ObjectId) {
    let Some(task) = holdings.task(id) else { return };
    let ignored = task.order.strategy.as_ref().map_or(&[][..], |strategy| &strategy.ignore_paths);
    if let Some(mut object) = manifest::read(id, &task.order.manifest) {
        marks::mark(&mut object, id, &task.order.manifest_hash, ignored);
        Live::new(id, &object);
    }
    redact::scrub(&task.order, None, String::from_utf8_lossy(&task.order.manifest).into());
}

/// Opens a bucket that holds these bytes under a good checksum. What opens must survive another write.
pub fn open_store(packed: &[u8], parts: &[u8]) -> anyhow::Result<()> {
    let mut secrets = encode(0, "member", Vec::new())?;
    let fields = [
        ("data", packed.into()),
        ("parts", parts.into()),
        ("checksum", manifest_hash(packed).into()),
    ];
    secrets[0].data =
        Some(fields.map(|(key, value)| (key.into(), k8s_openapi::ByteString(value))).into());
    let Ok(records) = decode(0, "member", &secrets) else { return Ok(()) };
    anyhow::ensure!(
        decode(0, "member", &encode(0, "member", records.clone())?)? == records,
        "the records changed"
    );
    let holdings = Holdings::default();
    records
        .into_iter()
        .filter_map(|record| holdings.restore(record))
        .for_each(|id| prepare(&holdings, &id));
    Ok(())
}
