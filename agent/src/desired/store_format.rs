//! The local store's format.
//!
//! Objects are spread over a fixed number of buckets. A bucket is a `Bucket` message, compressed with
//! zstd and cut into parts that each fit a Secret. The first part's Secret names the checksum of the
//! whole, and is written last, so a bucket is replaced all at once or not at all.

use std::io::Read;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Secret;
use prost::Message;
use towline_kube::secret;
use towline_proto::digest;
use towline_proto::v1::{ObjectId, Order};

use super::object_state::StoredState;
use crate::ownership::{FIELD_MANAGER, identity_hash};

pub(super) const BUCKETS: usize = 8;
pub(super) const SECRET_TYPE: &str = "towline.dev/agent-store";
const FORMAT: &str = "1";
const PART_BYTES: usize = 900 << 10;
const MAX_BUCKET_BYTES: u64 = 1 << 30;

#[derive(Clone, PartialEq, Message)]
pub struct Record {
    /// For an orphan, only its identity and version.
    #[prost(message, optional, tag = "1")]
    pub order: Option<Order>,
    #[prost(message, optional, tag = "2")]
    pub state: Option<StoredState>,
}

#[derive(Clone, PartialEq, Message)]
struct Bucket {
    /// A store that was copied to another member must not be applied there.
    #[prost(string, tag = "1")]
    member_uid: String,
    #[prost(message, repeated, tag = "2")]
    records: Vec<Record>,
}

pub(super) fn bucket_of(id: &ObjectId) -> usize {
    usize::from_str_radix(&identity_hash(id)[..2], 16).unwrap_or(0) % BUCKETS
}

pub(super) fn head_name(bucket: usize) -> String {
    format!("towline-store-{bucket}")
}

fn part_name(bucket: usize, checksum: &str, part: usize) -> String {
    format!("{}-{checksum}-{part}", head_name(bucket))
}

/// The bucket's Secrets, in the order in which to write them.
pub fn encode(
    bucket: usize,
    member_uid: &str,
    records: Vec<Record>,
) -> std::io::Result<Vec<Secret>> {
    let message = Bucket { member_uid: member_uid.into(), records };
    let packed = zstd::bulk::compress(&message.encode_to_vec(), 1)?;
    let checksum = digest(&packed);
    let count = packed.chunks(PART_BYTES).len().to_string();
    let part = |(index, bytes): (usize, &[u8])| {
        let name = if index == 0 { head_name(bucket) } else { part_name(bucket, &checksum, index) };
        let mut fields = vec![("data", bytes)];
        if index == 0 {
            fields.extend([("checksum", checksum.as_bytes()), ("parts", count.as_bytes())]);
        }
        secret::versioned(&name, SECRET_TYPE, FORMAT, &fields)
    };
    Ok(packed.chunks(PART_BYTES).enumerate().rev().map(part).collect())
}

/// Reads a bucket from among the store's Secrets.
pub fn decode(bucket: usize, member_uid: &str, secrets: &[Secret]) -> anyhow::Result<Vec<Record>> {
    let named = |name: String| {
        let found = secrets.iter().find(|secret| secret.metadata.name.as_ref() == Some(&name));
        found.with_context(|| format!("{name} is missing"))
    };
    let head = named(head_name(bucket))?;
    // A copy from a backup may still hold objects that have been removed since, so it is refused.
    let restorer = head.metadata.managed_fields.iter().flatten().find(|entry| {
        let fields = entry.fields_v1.as_ref();
        let set_checksum =
            fields.is_some_and(|fields| fields.0["f:data"].get("f:checksum").is_some());
        set_checksum && entry.manager.as_deref() != Some(FIELD_MANAGER)
    });
    ensure!(restorer.is_none(), "it was not written by the agent");
    let checksum = secret::text(head, FORMAT, "checksum")?;
    let mut packed = secret::bytes(head, FORMAT, "data")?.to_vec();
    let parts = secret::text(head, FORMAT, "parts")?;
    for part in 1..parts.parse().context("its count of parts is damaged")? {
        packed.extend(secret::bytes(named(part_name(bucket, checksum, part))?, FORMAT, "data")?);
    }
    ensure!(digest(&packed) == checksum, "it does not match its checksum");
    let mut bytes = Vec::new();
    zstd::Decoder::with_buffer(&packed[..])?.take(MAX_BUCKET_BYTES).read_to_end(&mut bytes)?;
    let decoded = Bucket::decode(&bytes[..])?;
    ensure!(decoded.member_uid == member_uid, "it is another member's");
    Ok(decoded.records)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(manifest: Vec<u8>) -> Record {
        let id = Some(ObjectId {
            kind: "ConfigMap".into(),
            namespace: "shop".into(),
            name: "cart".into(),
            ..ObjectId::default()
        });
        let order = Order {
            id,
            intent: 1,
            version: "v1".into(),
            manifest_hash: towline_proto::ManifestId::of(&manifest).to_string(),
            manifest,
            ..Order::default()
        };
        Record {
            order: Some(order),
            state: Some(StoredState {
                uid: "u".into(),
                baseline: b"{}".into(),
                repairs: 2,
                ..StoredState::default()
            }),
        }
    }

    /// Bytes that do not compress.
    fn noise(length: usize) -> Vec<u8> {
        let step =
            |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
        std::iter::successors(Some(1), step).map(|state| (state >> 56) as u8).take(length).collect()
    }

    #[test]
    fn a_bucket_larger_than_a_secret_is_split_and_read_back() {
        let records = vec![record(noise(2 << 20))];
        let secrets = encode(3, "member", records.clone()).unwrap();
        assert_eq!(
            (secrets.len(), secrets[2].metadata.name.as_deref()),
            (3, Some("towline-store-3"))
        );
        assert!(decode(3, "member", &secrets).unwrap() == records);
        assert!(
            decode(3, "member", &secrets[1..]).unwrap_err().to_string().ends_with("is missing")
        );
    }

    #[test]
    fn any_damage_and_another_members_store_are_refused() {
        let secrets = encode(0, "member", vec![record(b"{}".into())]).unwrap();
        assert_eq!(decode(0, "other", &secrets).unwrap_err().to_string(), "it is another member's");
        for (field, bytes) in secrets[0].data.clone().unwrap() {
            for index in 0..bytes.0.len() {
                let mut damaged = secrets.clone();
                damaged[0].data.as_mut().unwrap().get_mut(&field).unwrap().0[index] ^= 2;
                assert!(decode(0, "member", &damaged).is_err(), "{field}[{index}]");
            }
        }
    }

    /// Every later release must read this, and put this object in the same bucket.
    #[test]
    fn format_1_opens() {
        let secret: Secret = serde_json::from_str(include_str!("format-1.json")).unwrap();
        let expected = record(br#"{"data":{"a":"b"}}"#.into());
        let bucket = bucket_of(expected.order.as_ref().unwrap().id.as_ref().unwrap());
        assert_eq!(decode(bucket, "member", &[secret]).unwrap(), [expected]);
    }
}
