//! The Lease on the member that names the leader. It is never renewed.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use serde_json::{Value, json};
use towline_kube::api::{ApiError, call, call_within, found};
use towline_kube::watch::Watcher;

use crate::ownership::FIELD_MANAGER;

const NAME: &str = "towline-agent";
const CHALLENGER: &str = "towline.dev/challenger";
const CHALLENGER_HAS_HUB: &str = "towline.dev/challenger-reaches-hub";
/// The prefix of an annotation that marks a bucket as stale. The bucket's number follows.
const STALE: &str = "towline.dev/stale-store-";
/// A dead webhook can hold a write for 30 s.
const WRITE_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Default)]
pub(super) struct LeaseState {
    /// Empty if there is no Lease.
    pub(super) version: String,
    /// Empty if it is free.
    pub(super) holder: String,
    pub(super) challenged: bool,
    pub(super) challenger_has_hub: bool,
    /// The buckets of the local store that may hold an order which has since been withdrawn.
    pub(super) stale: Vec<usize>,
}

impl From<Lease> for LeaseState {
    fn from(Lease { metadata, spec }: Lease) -> Self {
        let annotations = metadata.annotations.unwrap_or_default();
        let bucket = |key: &String| key.strip_prefix(STALE)?.parse().ok();
        Self {
            version: metadata.resource_version.unwrap_or_default(),
            holder: spec.and_then(|spec| spec.holder_identity).unwrap_or_default(),
            challenged: annotations.contains_key(CHALLENGER),
            challenger_has_hub: annotations.contains_key(CHALLENGER_HAS_HUB),
            stale: annotations.keys().filter_map(bucket).collect(),
        }
    }
}

/// Reads and writes the Lease. A write fails with a conflict if the Lease is no longer as `seen`.
#[derive(Clone)]
pub(super) struct LeaseClient(Api<Lease>);

async fn written(
    request: impl Future<Output = kube::Result<Lease>>,
) -> Result<LeaseState, ApiError> {
    call_within(WRITE_DEADLINE, request).await.map(Into::into)
}

impl LeaseClient {
    pub(super) fn new(client: &Client, namespace: &str) -> Self {
        Self(Api::namespaced(client.clone(), namespace))
    }

    pub(super) async fn read(&self) -> Result<LeaseState, ApiError> {
        Ok(found(call(self.0.get(NAME)).await)?.map(LeaseState::from).unwrap_or_default())
    }

    async fn patch(&self, patch: Value) -> Result<LeaseState, ApiError> {
        written(self.0.patch(NAME, &PatchParams::apply(FIELD_MANAGER), &Patch::Merge(patch))).await
    }

    /// Names the holder, or with `None` frees the Lease. Either way, that ends a challenge.
    pub(super) async fn set_holder(
        &self,
        seen: &LeaseState,
        holder: Option<&str>,
    ) -> Result<LeaseState, ApiError> {
        if seen.version.is_empty() {
            let mut lease = Lease::default();
            lease.metadata.name = Some(NAME.into());
            lease.spec.get_or_insert_default().holder_identity = holder.map(Into::into);
            return written(self.0.create(&PostParams::default(), &lease)).await;
        }
        let annotations = json!({CHALLENGER: null, CHALLENGER_HAS_HUB: null});
        let metadata = json!({"resourceVersion": seen.version, "annotations": annotations});
        self.patch(json!({"metadata": metadata, "spec": {"holderIdentity": holder}})).await
    }

    pub(super) async fn challenge(
        &self,
        seen: &LeaseState,
        challenger: &str,
        has_hub: bool,
    ) -> Result<LeaseState, ApiError> {
        let annotations =
            json!({CHALLENGER: challenger, CHALLENGER_HAS_HUB: has_hub.then_some("true")});
        let metadata = json!({"resourceVersion": seen.version, "annotations": annotations});
        self.patch(json!({"metadata": metadata})).await
    }

    pub(super) async fn set_stale(&self, bucket: usize, stale: bool) -> Result<(), ApiError> {
        let annotations = json!({format!("{STALE}{bucket}"): stale.then_some("true")});
        self.patch(json!({"metadata": {"annotations": annotations}})).await.map(drop)
    }

    /// Passes on each state of the Lease, for ever.
    pub(super) async fn follow(&self, mut on_change: impl FnMut(LeaseState)) {
        let watcher = Watcher::new(Config::default().fields(&format!("metadata.name={NAME}")));
        let mut listed = LeaseState::default();
        let pass_on = |event| match event {
            Event::Init => listed = LeaseState::default(),
            Event::InitApply(lease) => listed = LeaseState::from(lease),
            Event::InitDone => on_change(listed.clone()),
            Event::Apply(lease) => on_change(LeaseState::from(lease)),
            Event::Delete(_) => on_change(LeaseState::default()),
        };
        watcher.forever(self.0.clone(), pass_on).await;
    }
}
