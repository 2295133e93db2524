//! The local store's format.
//!
//! Objects are spread over a fixed number of buckets. A bucket is a `Bucket` message, compressed with
//! zstd and cut into parts that each fit a Secret. The first part's Secret names the checksum of the
//! whole, and is written last, so a bucket is replaced all at once or not at all.

use std::io::Read;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Secret;
use prost::Message;
use towline_proto::manifest_hash;
use towline_proto::v1::{ObjectId, Order};
use towline_runtime::secret;

use crate::marks::{FIELD_MANAGER, identity_hash};
use crate::memory::Stored;

pub(super) const BUCKETS: usize = 8;
pub(super) const SECRET_TYPE: &str = "towline.dev/agent-store";
const FORMAT: &str = "1";
const PART_BYTES: usize = 900 << 10;
const MAX_BUCKET_BYTES: u64 = 1 << 30;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Record {
    /// For an orphan, only its identity and version.
    #[prost(message, optional, tag = "1")]
    pub(crate) order: Option<Order>,
    #[prost(message, optional, tag = "2")]
    pub(crate) memory: Option<Stored>,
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
pub(crate) fn encode(
    bucket: usize,
    member_uid: &str,
    records: Vec<Record>,
) -> std::io::Result<Vec<Secret>> {
    let packed = zstd::bulk::compress(
        &Bucket { member_uid: member_uid.into(), records }.encode_to_vec(),
        1,
    )?;
    let (checksum, count) = (manifest_hash(&packed), packed.chunks(PART_BYTES).len().to_string());
    let part = |(index, bytes): (usize, &[u8])| match index {
        0 => secret::versioned(
            &head_name(bucket),
            SECRET_TYPE,
            FORMAT,
            &[("data", bytes), ("checksum", checksum.as_bytes()), ("parts", count.as_bytes())],
        ),
        _ => secret::versioned(
            &part_name(bucket, &checksum, index),
            SECRET_TYPE,
            FORMAT,
            &[("data", bytes)],
        ),
    };
    Ok(packed.chunks(PART_BYTES).enumerate().rev().map(part).collect())
}

pub(crate) fn decode(
    bucket: usize,
    member_uid: &str,
    secrets: &[Secret],
) -> anyhow::Result<Vec<Record>> {
    let named = |name: String| {
        secrets
            .iter()
            .find(|secret| secret.metadata.name.as_ref() == Some(&name))
            .with_context(|| format!("{name} is missing"))
    };
    let head = named(head_name(bucket))?;
    // A copy from a backup may be older than any number of removals.
    let restorer = head.metadata.managed_fields.iter().flatten().find(|entry| {
        entry.manager.as_deref() != Some(FIELD_MANAGER)
            && entry
                .fields_v1
                .as_ref()
                .is_some_and(|fields| fields.0["f:data"].get("f:checksum").is_some())
    });
    ensure!(restorer.is_none(), "it was not written by the agent");
    let (checksum, mut packed) =
        (secret::text(head, FORMAT, "checksum")?, secret::bytes(head, FORMAT, "data")?.to_vec());
    for part in
        1..secret::text(head, FORMAT, "parts")?.parse().context("its count of parts is damaged")?
    {
        packed.extend(secret::bytes(named(part_name(bucket, checksum, part))?, FORMAT, "data")?);
    }
    ensure!(manifest_hash(&packed) == checksum, "it does not match its checksum");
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
            manifest_hash: manifest_hash(&manifest),
            manifest,
            ..Order::default()
        };
        Record {
            order: Some(order),
            memory: Some(Stored {
                uid: "u".into(),
                baseline: b"{}".into(),
                repairs: 2,
                ..Stored::default()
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
