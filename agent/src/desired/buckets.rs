//! Reads and writes the Secrets of one bucket of the local store, a chunk at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, ResourceExt};
use prost::Message;
use towline_kube::api::{ApiError, call, found};
use towline_proto::v1::{ObjectId, Order};

use super::object_state::ObjectState;
use super::store_format::{self, Piece, Record, chunk_name, head_name, in_chunks, is_large};
use crate::leader::Leadership;
use crate::ownership::FIELD_MANAGER;

type Held = (Arc<Order>, Arc<ObjectState>);

/// What is known of one bucket's Secrets.
#[derive(Default)]
pub(super) struct Stored {
    /// Every Secret that it may have besides its head.
    pub(super) secrets: BTreeSet<String>,
    /// The chunks that are known to be whole.
    chunks: BTreeSet<String>,
}

/// What a bucket that was read whole still needs.
pub(super) struct Loaded {
    /// It has yet to be put in chunks.
    pub(super) is_oversized: bool,
    pub(super) may_lack_orphans: bool,
}

pub(super) struct Buckets {
    pub(super) secrets: Api<Secret>,
    pub(super) member_uid: String,
    pub(super) leadership: Arc<Leadership>,
}

fn describe((order, state): &Held) -> (&ObjectId, usize) {
    static NONE: ObjectId = ObjectId {
        group: String::new(),
        kind: String::new(),
        namespace: String::new(),
        name: String::new(),
    };
    (order.id.as_ref().unwrap_or(&NONE), order.encoded_len() + state.stored.encoded_len())
}

impl Buckets {
    /// Passes on the records of each piece that is whole. An error that is no `ApiError` means that some
    /// piece is missing or damaged.
    pub(super) async fn read(
        &self,
        bucket: usize,
        stored: &mut Stored,
        mut on_record: impl FnMut(Record),
    ) -> anyhow::Result<Loaded> {
        let head = self.read_piece(&head_name(bucket)).await?;
        let is_oversized = is_large(head.records.iter().map(Message::encoded_len).sum());
        head.records.into_iter().for_each(&mut on_record);
        let mut damage = None;
        for name in head.chunks {
            match self.read_piece(&name).await {
                Ok(chunk) => {
                    chunk.records.into_iter().for_each(&mut on_record);
                    stored.chunks.insert(name);
                }
                Err(error) if error.is::<ApiError>() => return Err(error),
                Err(error) => damage = Some(error),
            }
        }
        damage.map_or(Ok(Loaded { is_oversized, may_lack_orphans: head.may_lack_orphans }), Err)
    }

    async fn read_piece(&self, name: &str) -> anyhow::Result<Piece> {
        let first = self.read_secret(name).await?;
        let mut further = Vec::new();
        for name in store_format::further_parts(&first)? {
            further.push(self.read_secret(&name).await?);
        }
        store_format::decode(&self.member_uid, &first, further)
    }

    async fn read_secret(&self, name: &str) -> anyhow::Result<Secret> {
        found(call(self.secrets.get(name)).await)?.with_context(|| format!("{name} is missing"))
    }

    /// Writes the chunks that are new, and then the head, and then deletes what the head no longer lists.
    pub(super) async fn write(
        &self,
        bucket: usize,
        stored: &mut Stored,
        held: Vec<Held>,
        may_lack_orphans: bool,
    ) -> Result<(), ApiError> {
        let name = head_name(bucket);
        let head = if is_large(held.iter().map(|one| describe(one).1).sum()) {
            // Whoever has deleted the head has most likely deleted the chunks too.
            if found(call(self.secrets.get_metadata(&name)).await)?.is_none() {
                stored.chunks.clear();
            }
            let mut chunks = Vec::new();
            for group in in_chunks(held, describe) {
                chunks.push(self.write_chunk(bucket, stored, self.piece(&group)).await?);
            }
            Piece { chunks, ..self.piece(&[]) }
        } else {
            self.piece(&held)
        };
        let listed = head.chunks.clone();
        for secret in encode(&name, Piece { may_lack_orphans, ..head })? {
            self.put(&secret).await?;
        }

        stored.chunks.retain(|chunk| listed.contains(chunk));
        let is_listed = |secret: &&String| listed.iter().any(|chunk| secret.starts_with(chunk));
        while let Some(unused) = stored.secrets.iter().find(|one| !is_listed(one)).cloned() {
            self.delete(&unused).await?;
            stored.secrets.remove(&unused);
        }
        Ok(())
    }

    fn piece(&self, held: &[Held]) -> Piece {
        let record = |(order, state): &Held| Record {
            order: Some(Order::clone(order)),
            state: Some(state.stored.clone()),
        };
        let records = held.iter().map(record).collect();
        Piece { member_uid: self.member_uid.clone(), records, ..Piece::default() }
    }

    /// Returns its name.
    async fn write_chunk(
        &self,
        bucket: usize,
        stored: &mut Stored,
        chunk: Piece,
    ) -> Result<String, ApiError> {
        let name = chunk_name(bucket, &chunk);
        if !stored.chunks.contains(&name) {
            for secret in encode(&name, chunk)? {
                stored.secrets.insert(secret.name_any());
                self.put(&secret).await?;
            }
            stored.chunks.insert(name.clone());
        }
        tokio::task::yield_now().await;
        Ok(name)
    }

    async fn put(&self, secret: &Secret) -> Result<(), ApiError> {
        let params =
            PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        self.leadership.confirm().await?;
        if found(call(self.secrets.replace(&secret.name_any(), &params, secret)).await)?.is_none() {
            call(self.secrets.create(&params, secret)).await?;
        }
        Ok(())
    }

    pub(super) async fn delete(&self, name: &str) -> Result<(), ApiError> {
        self.leadership.confirm().await?;
        found(call(self.secrets.delete(name, &DeleteParams::default())).await).map(drop)
    }
}

fn encode(name: &str, piece: Piece) -> Result<Vec<Secret>, ApiError> {
    store_format::encode(name, &piece).map_err(|error| ApiError::Unreadable(error.to_string()))
}
