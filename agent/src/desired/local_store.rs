//! The local store: desired state kept in the member, so that the agent needs no hub after a restart.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tokio::sync::Mutex;
use tokio::time::timeout;
use towline_kube::api::{ApiError, call};
use towline_kube::retry::Retry;
use towline_proto::v1::ObjectId;

use super::buckets::{Buckets, Stored};
use super::orders::{DesiredState, Dirty};
use super::store_format::{BUCKETS, SECRET_TYPE, bucket_of, head_name};
use crate::leader::Leadership;

/// Changes are gathered until there has been none for `QUIET`, and for no longer than `MAX_DELAY`.
const QUIET: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(3);
/// How long an object waits for the store, which a dead webhook can hold up for minutes.
const WRITE_DEADLINE: Duration = Duration::from_secs(5);

/// Whether the Lease marks a bucket as stale, so that the next leader ignores it.
#[derive(Clone, Copy, PartialEq)]
enum Stale {
    No,
    Yes,
    /// A write of the Lease has not been answered.
    Perhaps,
}

async fn with_deadline(write: impl Future<Output = Result<(), ApiError>>) -> Result<(), ApiError> {
    let late = |_| Err(ApiError::Unreachable(format!("timed out after {WRITE_DEADLINE:?}")));
    timeout(WRITE_DEADLINE, write).await.unwrap_or_else(late)
}

pub(crate) struct LocalStore {
    desired: Arc<DesiredState>,
    buckets: Buckets,
    /// A bucket's lock is held while it is written.
    stored: [Mutex<Stored>; BUCKETS],
    stale: [Mutex<Stale>; BUCKETS],
    /// It is stored with the bucket, so that a restart does not end the search for them.
    may_lack_orphans: [AtomicBool; BUCKETS],
    leadership: Arc<Leadership>,
}

impl LocalStore {
    pub(crate) fn new(
        client: &Client,
        namespace: &str,
        member_uid: &str,
        desired: Arc<DesiredState>,
        leadership: Arc<Leadership>,
    ) -> Self {
        let stale =
            |bucket| if leadership.stale.contains(&bucket) { Stale::Yes } else { Stale::No };
        Self {
            desired,
            buckets: Buckets {
                secrets: Api::namespaced(client.clone(), namespace),
                member_uid: member_uid.into(),
                leadership: leadership.clone(),
            },
            stored: Default::default(),
            stale: std::array::from_fn(|bucket| Mutex::new(stale(bucket))),
            may_lack_orphans: Default::default(),
            leadership,
        }
    }

    /// Restores the desired state. The objects of a bucket that is missing, damaged or stale wait for the hub.
    pub(crate) async fn load(&self) {
        let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(15));
        while let Err(error) = self.try_to_load().await {
            tracing::warn!(%error, "cannot read the local store; trying again");
            retry.wait().await;
        }
    }

    async fn try_to_load(&self) -> Result<(), ApiError> {
        let params = ListParams::default().fields(&format!("type={SECRET_TYPE}"));
        let listed = call(self.buckets.secrets.list_metadata(&params)).await?;
        let names: Vec<_> = listed.iter().map(ResourceExt::name_any).collect();
        self.may_lack_orphans.iter().for_each(|bucket| bucket.store(true, Ordering::SeqCst));
        if names.is_empty() {
            return Ok(());
        }
        for (bucket, stored) in self.stored.iter().enumerate() {
            let (secret, stored) = (head_name(bucket), &mut *stored.lock().await);
            let prefix = format!("{secret}-");
            stored.secrets.extend(names.iter().filter(|name| name.starts_with(&prefix)).cloned());
            match self.load_bucket(bucket, stored).await.map_err(anyhow::Error::downcast) {
                Ok(()) => {}
                Err(Ok(api_error)) => return Err(api_error),
                Err(Err(damage)) => {
                    tracing::warn!(secret, "ignoring a part of the local store: {damage:#}");
                }
            }
        }
        Ok(())
    }

    async fn load_bucket(&self, bucket: usize, stored: &mut Stored) -> anyhow::Result<()> {
        let is_stale = self.leadership.stale.contains(&bucket);
        anyhow::ensure!(!is_stale, "it could not be written when an order was withdrawn");
        let restore = |record| drop(self.desired.restore(record));
        let loaded = self.buckets.read(bucket, stored, restore).await?;
        if loaded.is_oversized {
            self.desired.dirty.mark_bucket(bucket);
        }
        self.may_lack_orphans[bucket].store(loaded.may_lack_orphans, Ordering::SeqCst);
        Ok(())
    }

    /// Whether some bucket was lost, at this start or an earlier one, with no full search since.
    pub(crate) fn may_lack_orphans(&self) -> bool {
        self.may_lack_orphans.iter().any(|bucket| bucket.load(Ordering::SeqCst))
    }

    /// Has the buckets that were lost written anew.
    pub(crate) fn note_orphans_found(&self) {
        for (bucket, may_lack_orphans) in self.may_lack_orphans.iter().enumerate() {
            if may_lack_orphans.swap(false, Ordering::SeqCst) {
                self.desired.dirty.mark_bucket(bucket);
            }
        }
    }

    /// Keeps the store close behind the desired state, for ever.
    pub(crate) async fn follow(&self) {
        let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(30));
        loop {
            self.desired.dirty.marked.notified().await;
            let lull = async {
                while timeout(QUIET, self.desired.dirty.marked.notified()).await.is_ok() {}
            };
            let _ = timeout(MAX_DELAY, lull).await;
            match self.flush().await {
                Ok(()) => retry.reset(),
                Err(error) => {
                    tracing::warn!(%error, "cannot write the local store; trying again");
                    retry.wait().await;
                }
            }
        }
    }

    pub(crate) async fn flush(&self) -> Result<(), ApiError> {
        let mut outcome = Ok(());
        for bucket in 0..BUCKETS {
            outcome = outcome.and(self.flush_bucket(bucket).await);
        }
        outcome
    }

    /// Writes this object's bucket now. If that fails, `follow` tries again.
    pub(crate) async fn try_save(&self, id: &ObjectId) -> bool {
        let outcome = with_deadline(self.flush_bucket(bucket_of(id))).await;
        if let Err(error) = &outcome {
            tracing::warn!(object = %id, %error, "cannot record an object in the local store yet");
        }
        outcome.is_ok()
    }

    /// Returns once no later start can find an earlier order for this object in the store. Calls that
    /// arrive together share one write.
    pub(crate) async fn supersede(&self, id: &ObjectId) -> Result<(), ApiError> {
        let bucket = bucket_of(id);
        let is_stale = *self.stale[bucket].lock().await == Stale::Yes;
        if is_stale || with_deadline(self.flush_bucket(bucket)).await.is_ok() {
            return Ok(());
        }
        // A quota or a webhook may be blocking the write. It is safer to lose the bucket than to
        // keep that order in it, so mark it as stale, or failing that, delete it.
        if self.mark_stale(bucket).await.is_ok() {
            return Ok(());
        }
        with_deadline(async {
            let _writing = self.stored[bucket].lock().await;
            self.buckets.delete(&head_name(bucket)).await
        })
        .await
    }

    async fn mark_stale(&self, bucket: usize) -> Result<(), ApiError> {
        let mut stale = self.stale[bucket].lock().await;
        if *stale != Stale::Yes {
            *stale = Stale::Perhaps;
            // The bucket's next write takes the mark off.
            self.desired.dirty.mark_bucket(bucket);
            self.leadership.set_stale(bucket, true).await?;
            *stale = Stale::Yes;
        }
        Ok(())
    }

    /// For a bucket that has just been written. The mark stays if a removal may have come since.
    async fn unmark_stale(&self, bucket: usize) -> Result<(), ApiError> {
        let mut stale = self.stale[bucket].lock().await;
        if *stale != Stale::No && !self.desired.dirty.buckets[bucket].load(Ordering::SeqCst) {
            *stale = Stale::Perhaps;
            match self.leadership.set_stale(bucket, false).await {
                // With no Lease, or no right to it, no mark was made.
                Err(error) if !matches!(error.code(), Some(403 | 404)) => return Err(error),
                _ => *stale = Stale::No,
            }
        }
        Ok(())
    }

    async fn flush_bucket(&self, bucket: usize) -> Result<(), ApiError> {
        let mut stored = self.stored[bucket].lock().await;
        if !self.desired.dirty.buckets[bucket].swap(false, Ordering::SeqCst) {
            return Ok(());
        }
        let mut unfinished = Unfinished(Some((&self.desired.dirty, bucket)));
        // In this order, or records from before the search ended could pass for complete.
        let may_lack_orphans = self.may_lack_orphans[bucket].load(Ordering::SeqCst);
        let held = self.desired.records(bucket);
        self.buckets.write(bucket, &mut stored, held, may_lack_orphans).await?;
        self.unmark_stale(bucket).await?;
        unfinished.0 = None;
        Ok(())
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
