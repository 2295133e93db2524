//! The targets that feed the agent: its local store, the hub's orders, and a member's objects.

use k8s_openapi::ByteString;
use libfuzzer_sys::arbitrary::{Result, Unstructured};
use prost::Message;
use serde_json::{Value, json};
use towline_agent::desired::DesiredState;
use towline_agent::desired::store_format::{Piece, decode, encode, further_parts};
use towline_agent::drift::{
    Managers, OwnFields, Sides, content, finding, keep_defaults, take_live_values, without_clashes,
};
use towline_agent::object::{LiveObject, read_manifest};
use towline_agent::ownership::add_marks;
use towline_diff::merge_patch;
use towline_proto::v1::{ObjectId, Order, Orders, Strategy};
use towline_proto::{ManifestId, digest};

use crate::shapes::{object, owned, pointer, rest, several, varied, word};

/// Whatever a bucket holds under a good checksum, what can be read of it survives another write.
pub(crate) fn store(bytes: &mut Unstructured) -> Result<()> {
    let parts = if bytes.ratio(1, 8)? { word(bytes)? } else { "1".into() };
    let packed = if bytes.ratio(1, 8)? {
        rest(bytes)?.into()
    } else {
        zstd::bulk::compress(&[b"\x0a\x06member", rest(bytes)?].concat(), 1).unwrap()
    };
    let checksum = digest(&packed);
    let fields = [("data", packed), ("parts", parts.into()), ("checksum", checksum.into())];
    let mut secrets = encode("store", &Piece::default()).unwrap();
    secrets[0].data = Some(fields.map(|(key, value)| (key.into(), ByteString(value))).into());
    drop(further_parts(&secrets[0]));
    let Ok(piece) = decode("member", &secrets[0], Vec::new()) else { return Ok(()) };
    let written = encode("store", &piece).unwrap();
    assert_eq!(decode("member", &written[0], Vec::new()).unwrap(), piece);

    let desired = DesiredState::new(1 << 20);
    for id in piece.records.into_iter().filter_map(|record| desired.restore(record)) {
        read_order(&desired, &id);
    }
    Ok(())
}

pub(crate) fn orders(bytes: &mut Unstructured) -> Result<()> {
    let manifest = object(bytes)?;
    let key = towline_api::manifest::Manifest::new(manifest.clone()).key().clone();
    let order = Order {
        id: Some(ObjectId {
            group: key.group,
            kind: key.kind,
            namespace: key.namespace,
            name: key.name,
        }),
        intent: 1,
        manifest: manifest.to_string().into(),
        strategy: Some(Strategy { ignore_paths: several(bytes, pointer)?, ..Strategy::default() }),
        ..Order::default()
    };
    let first = Orders { orders: vec![order], ..Orders::default() }.encode_to_vec();
    let chunk = Orders::decode(&[&first, rest(bytes)?].concat()[..]).unwrap_or_default();
    let desired = DesiredState::new(1 << 20);
    for mut order in chunk.orders {
        order.manifest_hash = ManifestId::of(&order.manifest).to_string();
        if let Ok(id) = desired.accept(order) {
            read_order(&desired, &id);
        }
    }
    Ok(())
}

/// A reported patch applies to the object that it is for, and a merge patch gets where it should.
pub(crate) fn paths(bytes: &mut Unstructured) -> Result<()> {
    let manifest = object(bytes)?;
    let [mut live, baseline, proposed] =
        [varied(bytes, &manifest)?, varied(bytes, &manifest)?, varied(bytes, &manifest)?];
    let mut merged = live.clone();
    json_patch::merge(&mut merged, &merge_patch(&live, &baseline));
    assert!(
        merged == baseline || baseline.to_string().contains("null"),
        "from {live} to {baseline}"
    );

    let entry = |bytes: &mut Unstructured| {
        Ok(
            json!({"manager": bytes.choose(&["towline", "other"])?, "fieldsV1": owned(bytes, &live)?}),
        )
    };
    live["metadata"]["managedFields"] = several(bytes, entry)?.into();
    follow_paths(&live, &manifest, &several(bytes, pointer)?);
    let baseline = bytes.arbitrary::<bool>()?.then(|| content(&baseline));
    let proposed = bytes.arbitrary::<bool>()?.then(|| content(&proposed));
    let own_fields = if baseline.is_none() { OwnFields::Trust } else { OwnFields::Compare };
    let current = content(&live);
    let sides = Sides {
        live: &current,
        manifest: &content(&manifest),
        baseline: baseline.as_ref(),
        proposed: proposed.as_ref(),
    };
    if let Some(found) = finding(&live, &current, &sides.target(), own_fields)
        && !found.patch.is_empty()
    {
        let patch: json_patch::Patch = serde_json::from_str(&found.patch).unwrap();
        assert!(json_patch::patch(&mut live.clone(), &patch).is_ok(), "{patch} on {live}");
    }
    Ok(())
}

/// Gives an order's manifest to each function that reads one.
fn read_order(desired: &DesiredState, id: &ObjectId) {
    let order = desired.task(id).unwrap().order;
    let ignored = order.strategy.clone().unwrap_or_default().ignore_paths;
    if let Some(mut object) = read_manifest(id, &order.manifest) {
        add_marks(&mut object, id, &order.manifest_id(), &ignored);
        LiveObject::new(id, &object);
    }
    let sent = serde_json::from_slice(&order.manifest).unwrap_or_default();
    towline_diff::secret::scrub(&String::from_utf8_lossy(&order.manifest), &[&sent]);
}

/// Gives the paths, and the object's `managedFields`, to each function that follows them.
fn follow_paths(object: &Value, manifest: &Value, paths: &[String]) {
    let managers = Managers::of(object);
    let live = content(object);
    let mut body = manifest.clone();
    take_live_values(&mut body, &live, paths);
    without_clashes(&live, manifest, &paths.iter().map(String::as_str).collect::<Vec<_>>());
    managers.without_key_edits(&live, &body, manifest);
    managers.without_atomic_edits(&live, &body, manifest);
    keep_defaults(&mut managers.without_additions(&live, manifest), &live, manifest);
    managers.keep_others_in_lists(&mut body, object);
    managers.null_stale_fields(&mut body);
    managers.unshared();
}
