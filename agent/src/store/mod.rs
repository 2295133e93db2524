//! The local store: desired state kept in the member, so that the agent needs no hub after a restart.

pub(crate) mod format;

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

/// Changes are gathered until there has been none for `QUIET`, and for no longer than `GATHER`.
const QUIET: Duration = Duration::from_secs(1);
const GATHER: Duration = Duration::from_secs(3);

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
}

pub(crate) struct Loaded {
    pub(crate) records: Vec<Record>,
    /// Buckets that were missing or damaged.
    pub(crate) lost: Vec<usize>,
}

impl Store {
    pub(crate) fn new(client: &Client, namespace: &str, member_uid: &str) -> Self {
        Self {
            secrets: Api::namespaced(client.clone(), namespace),
            member_uid: member_uid.into(),
            parts: Default::default(),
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
            match format::decode(bucket, &self.member_uid, &secrets) {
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
        self.flush_bucket(holdings, bucket_of(id)).await
    }

    /// Returns once no later start can find this object in the store. Removals that arrive together
    /// share one write.
    pub(crate) async fn forget(&self, holdings: &Holdings, id: &ObjectId) -> Result<(), ApiError> {
        let bucket = bucket_of(id);
        if self.flush_bucket(holdings, bucket).await.is_err() {
            // Where a quota or a webhook stops writes, no bucket is safer than a stale one.
            let _writing = self.parts[bucket].lock().await;
            self.delete(&head_name(bucket)).await?;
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
            if found(call(self.secrets.replace(name, &params, secret)).await)?.is_none() {
                call(self.secrets.create(&params, secret)).await?;
            }
        }
        while let Some(stale) = parts.iter().position(|name| !current.contains(name)) {
            self.delete(&parts[stale]).await?;
            parts.swap_remove(stale);
        }
        unfinished.0 = None;
        Ok(())
    }

    async fn delete(&self, name: &str) -> Result<(), ApiError> {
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
