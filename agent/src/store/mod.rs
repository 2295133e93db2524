//! The local store: desired state kept in the member, so that the agent needs no hub after a restart.

pub(crate) mod format;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use towline_proto::v1::ObjectId;
use towline_runtime::api::{ApiError, call, found};
use towline_runtime::retry::Retry;

pub(crate) use self::format::Record;
use self::format::{BUCKETS, SECRET_TYPE, bucket_of, head_name};
use crate::holdings::Holdings;
use crate::marks::FIELD_MANAGER;
use crate::turn::Turn;

/// Changes are gathered until there has been none for `QUIET`, and for no longer than `GATHER`.
const QUIET: Duration = Duration::from_secs(1);
const GATHER: Duration = Duration::from_secs(3);
/// How long an object waits for the store, which a dead webhook can hold up for minutes.
const PATIENCE: Duration = Duration::from_secs(5);

/// Whether the Lease says that a bucket is not to be believed.
#[derive(Clone, Copy, PartialEq)]
enum Stale {
    No,
    Yes,
    /// A write of the Lease has not been answered.
    Perhaps,
}

async fn promptly(write: impl Future<Output = Result<(), ApiError>>) -> Result<(), ApiError> {
    let late = |_| Err(ApiError::Unreachable(format!("timed out after {PATIENCE:?}")));
    timeout(PATIENCE, write).await.unwrap_or_else(late)
}

/// Which buckets are behind the holdings.
#[derive(Default)]
pub(crate) struct Dirty {
    buckets: [AtomicBool; BUCKETS],
    marked: Notify,
}

impl Dirty {
    pub(crate) fn mark(&self, id: &ObjectId) {
        self.mark_bucket(bucket_of(id));
    }

    fn mark_bucket(&self, bucket: usize) {
        self.buckets[bucket].store(true, Ordering::SeqCst);
        self.marked.notify_one();
    }
}

pub(crate) struct Store {
    secrets: Api<Secret>,
    member_uid: String,
    /// For each bucket, the Secrets of its further parts. The lock is held while it is written.
    parts: [Mutex<Vec<String>>; BUCKETS],
    stale: [Mutex<Stale>; BUCKETS],
    turn: Arc<Turn>,
}

pub(crate) struct Loaded {
    pub(crate) records: Vec<Record>,
    /// Buckets that were missing, damaged or stale.
    pub(crate) lost: Vec<usize>,
}

impl Store {
    pub(crate) fn new(client: &Client, namespace: &str, member_uid: &str, turn: Arc<Turn>) -> Self {
        let stale = |bucket| if turn.stale.contains(&bucket) { Stale::Yes } else { Stale::No };
        Self {
            secrets: Api::namespaced(client.clone(), namespace),
            member_uid: member_uid.into(),
            parts: Default::default(),
            stale: std::array::from_fn(|bucket| Mutex::new(stale(bucket))),
            turn,
        }
    }

    /// A bucket that cannot be read is left out, and its objects wait for the hub.
    pub(crate) async fn load(&self) -> Loaded {
        let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(15));
        let secrets = loop {
            match call(
                self.secrets.list(&ListParams::default().fields(&format!("type={SECRET_TYPE}"))),
            )
            .await
            {
                Ok(secrets) => break secrets.items,
                Err(error) => tracing::warn!(%error, "cannot read the local store; trying again"),
            }
            retry.wait().await;
        };
        let mut loaded = Loaded { records: Vec::new(), lost: Vec::new() };
        for (bucket, parts) in self.parts.iter().enumerate() {
            let prefix = format!("{}-", head_name(bucket));
            parts.lock().await.extend(
                secrets.iter().map(ResourceExt::name_any).filter(|name| name.starts_with(&prefix)),
            );
            let decoded = match self.turn.stale.contains(&bucket) {
                true => Err(anyhow::anyhow!("it could not be written when an object was removed")),
                false => format::decode(bucket, &self.member_uid, &secrets),
            };
            match decoded {
                Ok(records) => loaded.records.extend(records),
                Err(error) => {
                    if !secrets.is_empty() {
                        tracing::warn!(
                            secret = head_name(bucket),
                            "ignoring a part of the local store: {error:#}"
                        );
                    }
                    loaded.lost.push(bucket);
                }
            }
        }
        loaded
    }

    pub(crate) fn rewrite(&self, holdings: &Holdings, buckets: &[usize]) {
        buckets.iter().for_each(|bucket| holdings.dirty.mark_bucket(*bucket));
    }

    /// Keeps the store close behind the holdings, for ever.
    pub(crate) async fn follow(&self, holdings: &Holdings) {
        let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(30));
        loop {
            holdings.dirty.marked.notified().await;
            let lull =
                async { while timeout(QUIET, holdings.dirty.marked.notified()).await.is_ok() {} };
            let _ = timeout(GATHER, lull).await;
            match self.flush(holdings).await {
                Ok(()) => retry.reset(),
                Err(error) => {
                    tracing::warn!(%error, "cannot write the local store; trying again");
                    retry.wait().await;
                }
            }
        }
    }

    pub(crate) async fn flush(&self, holdings: &Holdings) -> Result<(), ApiError> {
        let mut outcome = Ok(());
        for bucket in 0..BUCKETS {
            outcome = outcome.and(self.flush_bucket(holdings, bucket).await);
        }
        outcome
    }

    pub(crate) async fn record(&self, holdings: &Holdings, id: &ObjectId) -> Result<(), ApiError> {
        promptly(self.flush_bucket(holdings, bucket_of(id))).await
    }

    /// Returns once no later start can find this object in the store. Removals that arrive together
    /// share one write.
    pub(crate) async fn forget(&self, holdings: &Holdings, id: &ObjectId) -> Result<(), ApiError> {
        let bucket = bucket_of(id);
        let is_stale = *self.stale[bucket].lock().await == Stale::Yes;
        if is_stale || promptly(self.flush_bucket(holdings, bucket)).await.is_ok() {
            return Ok(());
        }
        // Where a quota or a webhook stops writes, no bucket is safer than a stale one.
        if self.mark_stale(holdings, bucket).await.is_ok() {
            return Ok(());
        }
        promptly(async {
            let _writing = self.parts[bucket].lock().await;
            self.delete(&head_name(bucket)).await
        })
        .await
    }

    async fn mark_stale(&self, holdings: &Holdings, bucket: usize) -> Result<(), ApiError> {
        let mut stale = self.stale[bucket].lock().await;
        if *stale != Stale::Yes {
            *stale = Stale::Perhaps;
            // The bucket's next write takes the mark off.
            holdings.dirty.mark_bucket(bucket);
            self.turn.set_stale(bucket, true).await?;
            *stale = Stale::Yes;
        }
        Ok(())
    }

    /// For a bucket that has just been written. The mark stays if a removal may have come since.
    async fn unmark_stale(&self, holdings: &Holdings, bucket: usize) -> Result<(), ApiError> {
        let mut stale = self.stale[bucket].lock().await;
        if *stale != Stale::No && !holdings.dirty.buckets[bucket].load(Ordering::SeqCst) {
            *stale = Stale::Perhaps;
            match self.turn.set_stale(bucket, false).await {
                // With no Lease, or no right to it, no mark was made.
                Err(error) if !matches!(error.code(), Some(403 | 404)) => return Err(error),
                _ => *stale = Stale::No,
            }
        }
        Ok(())
    }

    async fn flush_bucket(&self, holdings: &Holdings, bucket: usize) -> Result<(), ApiError> {
        let mut parts = self.parts[bucket].lock().await;
        if !holdings.dirty.buckets[bucket].swap(false, Ordering::SeqCst) {
            return Ok(());
        }
        let mut unfinished = Unfinished(Some((&holdings.dirty, bucket)));
        let (held, member_uid) =
            (holdings.records(|id| bucket_of(id) == bucket), self.member_uid.clone());
        let encode = move || {
            let records = held.iter().map(|(order, memory)| Record {
                order: Some((**order).clone()),
                memory: Some(memory.stored.clone()),
            });
            format::encode(bucket, &member_uid, records.collect())
        };
        let encoded =
            tokio::task::spawn_blocking(encode).await.map_err(std::io::Error::from).flatten();
        let secrets = encoded.map_err(|error| ApiError::Unreadable(error.to_string()))?;

        let params =
            PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        let current: Vec<_> = secrets.iter().map(ResourceExt::name_any).collect();
        for (secret, name) in secrets.iter().zip(&current) {
            if *name != head_name(bucket) && !parts.contains(name) {
                parts.push(name.clone());
            }
            self.turn.confirm().await?;
            if found(call(self.secrets.replace(name, &params, secret)).await)?.is_none() {
                call(self.secrets.create(&params, secret)).await?;
            }
        }
        while let Some(stale) = parts.iter().position(|name| !current.contains(name)) {
            self.delete(&parts[stale]).await?;
            parts.swap_remove(stale);
        }
        self.unmark_stale(holdings, bucket).await?;
        unfinished.0 = None;
        Ok(())
    }

    async fn delete(&self, name: &str) -> Result<(), ApiError> {
        self.turn.confirm().await?;
        found(call(self.secrets.delete(name, &DeleteParams::default())).await).map(drop)
    }
}

/// Marks a bucket dirty again if its write fails or is dropped.
struct Unfinished<'a>(Option<(&'a Dirty, usize)>);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if let Some((dirty, bucket)) = self.0 {
            dirty.mark_bucket(bucket);
        }
    }
}
