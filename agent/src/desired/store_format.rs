//! The local store's format.
//!
//! Objects are spread over a fixed number of buckets. Each has a head, which holds the records of a small
//! bucket. A large bucket's records are in chunks, which the head lists. A chunk is named after its
//! content, so a change writes only one chunk and the head. The head is written last, so a bucket is
//! replaced all at once or not at all.
//!
//! A head or a chunk is a `Piece` message, compressed with zstd and cut into parts that each fit a Secret.
//! The first part names the checksum of the whole. Format 1 has no chunks, and no packed baselines.

use std::io::Read;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use prost::Message;
use towline_kube::secret::{self, PART_BYTES};
use towline_proto::digest;
use towline_proto::v1::{ObjectId, Order};

use super::object_state::StoredState;
use crate::ownership::{FIELD_MANAGER, identity_hash};

pub(super) const BUCKETS: usize = 8;
pub(super) const SECRET_TYPE: &str = "towline.dev/agent-store";
const FORMAT: &str = "2";
/// Only a chunk with a single record is larger.
const CHUNK_BYTES: usize = 256 << 10;
const MAX_PIECE_BYTES: usize = 1 << 30;

#[derive(Clone, PartialEq, Message)]
pub struct Record {
    /// For an orphan, only its identity and version.
    #[prost(message, optional, tag = "1")]
    pub order: Option<Order>,
    #[prost(message, optional, tag = "2")]
    pub state: Option<StoredState>,
}

/// A head or a chunk.
#[derive(Clone, PartialEq, Message)]
pub struct Piece {
    /// A store that was copied to another member must not be applied there.
    #[prost(string, tag = "1")]
    pub member_uid: String,
    #[prost(message, repeated, tag = "2")]
    pub records: Vec<Record>,
    /// Their names.
    #[prost(string, repeated, tag = "3")]
    pub chunks: Vec<String>,
    /// On a head: the bucket was lost, and the search for the orphans that it knew of has not ended.
    #[prost(bool, tag = "4")]
    pub may_lack_orphans: bool,
}

pub(super) fn bucket_of(id: &ObjectId) -> usize {
    usize::from_str_radix(&identity_hash(id)[..2], 16).unwrap_or(0) % BUCKETS
}

pub(super) fn head_name(bucket: usize) -> String {
    format!("towline-store-{bucket}")
}

pub(super) fn chunk_name(bucket: usize, chunk: &Piece) -> String {
    format!("{}-{}", head_name(bucket), digest(&chunk.encode_to_vec()))
}

fn part_name(piece: &str, checksum: &str, part: usize) -> String {
    format!("{piece}-{checksum}-{part}")
}

/// Whether a bucket with records of this size needs chunks.
pub(super) fn is_large(bytes: usize) -> bool {
    bytes > CHUNK_BYTES
}

/// Halves the records by the hash of their objects' identity until each half is small. So a change to one
/// record leaves every other chunk as it is.
pub(super) fn in_chunks<T>(
    records: Vec<T>,
    describe: impl Fn(&T) -> (&ObjectId, usize),
) -> Vec<Vec<T>> {
    let keyed = records.into_iter().map(|record| {
        let (id, bytes) = describe(&record);
        // The first two digits have chosen the bucket.
        (u64::from_str_radix(&identity_hash(id)[2..16], 16).unwrap_or(0), bytes, record)
    });
    let mut chunks = Vec::new();
    let mut due = vec![(0, keyed.collect::<Vec<_>>())];
    while let Some((bit, group)) = due.pop() {
        let bytes = group.iter().map(|(_, bytes, _)| bytes).sum();
        if group.len() > 1 && is_large(bytes) && bit < u64::BITS {
            let (ones, zeros) = group.into_iter().partition(|(hash, ..)| hash >> bit & 1 == 1);
            due.extend([(bit + 1, ones), (bit + 1, zeros)]);
        } else if !group.is_empty() {
            chunks.push(group.into_iter().map(|(.., record)| record).collect());
        }
    }
    chunks
}

/// The piece's Secrets, in the order in which to write them.
pub fn encode(name: &str, piece: &Piece) -> std::io::Result<Vec<Secret>> {
    let packed = zstd::bulk::compress(&piece.encode_to_vec(), 1)?;
    let checksum = digest(&packed);
    let count = packed.chunks(PART_BYTES).len().to_string();
    let part = |(index, bytes): (usize, &[u8])| {
        let name = if index == 0 { name.into() } else { part_name(name, &checksum, index) };
        let mut fields = vec![("data", bytes)];
        if index == 0 {
            fields.extend([("checksum", checksum.as_bytes()), ("parts", count.as_bytes())]);
        }
        secret::versioned(&name, SECRET_TYPE, FORMAT, &fields)
    };
    Ok(packed.chunks(PART_BYTES).enumerate().rev().map(part).collect())
}

fn format_of(first: &Secret) -> &'static str {
    if secret::format_of(first) == "1" { "1" } else { FORMAT }
}

/// The names of the Secrets that a piece has besides its first.
pub fn further_parts(first: &Secret) -> anyhow::Result<Vec<String>> {
    let text = |key| secret::text(first, format_of(first), key);
    let count = text("parts")?.parse().ok().filter(|count| *count <= MAX_PIECE_BYTES / PART_BYTES);
    let (count, checksum) = (count.context("its count of parts is damaged")?, text("checksum")?);
    Ok((1..count).map(|part| part_name(&first.name_any(), checksum, part)).collect())
}

pub fn decode(member_uid: &str, first: &Secret, further: Vec<Secret>) -> anyhow::Result<Piece> {
    // A copy from a backup may still hold objects that have been removed since, so it is refused.
    let restorer = first.metadata.managed_fields.iter().flatten().find(|entry| {
        let fields = entry.fields_v1.as_ref();
        let set_checksum =
            fields.is_some_and(|fields| fields.0["f:data"].get("f:checksum").is_some());
        set_checksum && entry.manager.as_deref() != Some(FIELD_MANAGER)
    });
    ensure!(restorer.is_none(), "it was not written by the agent");
    let format = format_of(first);
    let packed = secret::joined([first].into_iter().chain(&further), format, "data")?;
    drop(further);
    let checksum = secret::text(first, format, "checksum")?;
    ensure!(digest(&packed) == checksum, "it does not match its checksum");
    let mut bytes = Vec::new();
    zstd::Decoder::with_buffer(&packed[..])?
        .take(MAX_PIECE_BYTES as u64)
        .read_to_end(&mut bytes)?;
    drop(packed);
    let piece = Piece::decode(&bytes[..])?;
    ensure!(piece.member_uid == member_uid, "it is another member's");
    Ok(piece)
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
                plain_baseline: b"{}".into(),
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

    fn piece(manifest: Vec<u8>) -> Piece {
        Piece { member_uid: "member".into(), records: vec![record(manifest)], ..Piece::default() }
    }

    /// As the agent reads them: by the names that the first gives.
    fn read(member_uid: &str, secrets: &[Secret]) -> anyhow::Result<Piece> {
        let first = secrets.last().unwrap();
        let named = |name: String| secrets.iter().find(|secret| secret.name_any() == name).cloned();
        let further: Option<_> = further_parts(first)?.into_iter().map(named).collect();
        decode(member_uid, first, further.context("a part is missing")?)
    }

    #[test]
    fn a_piece_larger_than_a_secret_is_split_and_read_back() {
        let piece = piece(noise(2 << 20));
        let secrets = encode(&head_name(3), &piece).unwrap();
        assert_eq!((secrets.len(), secrets[2].name_any().as_str()), (3, "towline-store-3"));
        assert!(read("member", &secrets).unwrap() == piece);
        assert!(read("member", &secrets[1..]).is_err());
    }

    #[test]
    fn any_damage_and_another_members_store_are_refused() {
        let secrets = encode(&head_name(0), &piece(b"{}".into())).unwrap();
        assert_eq!(read("other", &secrets).unwrap_err().to_string(), "it is another member's");
        for (field, bytes) in secrets[0].data.clone().unwrap() {
            for index in 0..bytes.0.len() {
                let mut damaged = secrets.clone();
                damaged[0].data.as_mut().unwrap().get_mut(&field).unwrap().0[index] ^= 2;
                assert!(read("member", &damaged).is_err(), "{field}[{index}]");
            }
        }
    }

    #[test]
    fn a_small_new_record_changes_no_more_than_one_chunk_holds() {
        let sized = |number: usize| {
            let bytes = if number.is_multiple_of(10) { 900 << 10 } else { 9 << 10 };
            (ObjectId { name: number.to_string(), ..ObjectId::default() }, bytes)
        };
        let chunks =
            |records: &[(ObjectId, usize)]| in_chunks(records.into(), |(id, bytes)| (id, *bytes));
        let records: Vec<_> = (0..300).map(sized).collect();
        let before = chunks(&records);
        assert_eq!(before.concat().len(), records.len());
        for new in (301..400).map(sized).filter(|(_, bytes)| !is_large(*bytes)) {
            let after = chunks(&[&records[..], &[new]].concat());
            let changed = after.iter().filter(|chunk| !before.contains(chunk)).flatten();
            assert!(changed.map(|(_, bytes)| bytes).sum::<usize>() <= CHUNK_BYTES + (9 << 10));
        }
    }

    /// Every later release must read this, and put this object in the same bucket.
    #[test]
    fn format_1_opens() {
        let secret: Secret = serde_json::from_str(include_str!("format-1.json")).unwrap();
        let expected = piece(br#"{"data":{"a":"b"}}"#.into());
        let bucket = bucket_of(expected.records[0].order.as_ref().unwrap().id.as_ref().unwrap());
        assert_eq!(secret.name_any(), head_name(bucket));
        assert_eq!(read("member", &[secret]).unwrap(), expected);
    }
}
