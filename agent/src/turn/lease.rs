//! The Lease on the member that names the agent that acts. It is never renewed.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use serde_json::{Value, json};
use towline_runtime::api::{ApiError, call, found};
use towline_runtime::watch::Watcher;

use crate::marks::FIELD_MANAGER;

const NAME: &str = "towline-agent";
const CHALLENGER: &str = "towline.dev/challenger";
const CHALLENGER_HAS_HUB: &str = "towline.dev/challenger-reaches-hub";
/// With a bucket's number after it.
const STALE: &str = "towline.dev/stale-store-";
/// A dead webhook can hold a write for 30 s.
const WRITE_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Default)]
pub(super) struct Record {
    /// Empty if there is no Lease.
    pub(super) version: String,
    /// Empty if it is free.
    pub(super) holder: String,
    pub(super) challenged: bool,
    pub(super) challenger_has_hub: bool,
    /// The buckets of the local store that hold an object which has been removed.
    pub(super) stale: Vec<usize>,
}

impl From<Lease> for Record {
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

/// A write that is given a record fails with a conflict if the Lease has changed since.
#[derive(Clone)]
pub(super) struct Leases(Api<Lease>);

async fn written(request: impl Future<Output = kube::Result<Lease>>) -> Result<Record, ApiError> {
    match tokio::time::timeout(WRITE_DEADLINE, request).await {
        Ok(answer) => Ok(answer?.into()),
        Err(_) => Err(ApiError::Unreachable(format!("timed out after {WRITE_DEADLINE:?}"))),
    }
}

impl Leases {
    pub(super) fn new(client: &Client, namespace: &str) -> Self {
        Self(Api::namespaced(client.clone(), namespace))
    }

    pub(super) async fn read(&self) -> Result<Record, ApiError> {
        Ok(found(call(self.0.get(NAME)).await)?.map(Record::from).unwrap_or_default())
    }

    async fn patch(&self, patch: Value) -> Result<Record, ApiError> {
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        written(self.0.patch(NAME, &params, &Patch::Merge(patch))).await
    }

    /// Names the holder, or with `None` frees the Lease. Either way, that ends a challenge.
    pub(super) async fn set_holder(
        &self,
        seen: &Record,
        holder: Option<&str>,
    ) -> Result<Record, ApiError> {
        if seen.version.is_empty() {
            let mut lease = Lease::default();
            lease.metadata.name = Some(NAME.into());
            lease.spec.get_or_insert_default().holder_identity = holder.map(Into::into);
            return written(self.0.create(&PostParams::default(), &lease)).await;
        }
        let annotations = json!({CHALLENGER: null, CHALLENGER_HAS_HUB: null});
        self.patch(json!({
            "metadata": {"resourceVersion": seen.version, "annotations": annotations},
            "spec": {"holderIdentity": holder},
        }))
        .await
    }

    pub(super) async fn challenge(
        &self,
        seen: &Record,
        challenger: &str,
        has_hub: bool,
    ) -> Result<Record, ApiError> {
        let annotations =
            json!({CHALLENGER: challenger, CHALLENGER_HAS_HUB: has_hub.then_some("true")});
        self.patch(
            json!({"metadata": {"resourceVersion": seen.version, "annotations": annotations}}),
        )
        .await
    }

    pub(super) async fn set_stale(&self, bucket: usize, stale: bool) -> Result<(), ApiError> {
        let annotations = json!({format!("{STALE}{bucket}"): stale.then_some("true")});
        self.patch(json!({"metadata": {"annotations": annotations}})).await.map(drop)
    }

    /// Passes on each state of the Lease, for ever.
    pub(super) async fn follow(&self, mut on_change: impl FnMut(Record)) {
        let watcher = Watcher::new(Config::default().fields(&format!("metadata.name={NAME}")));
        let mut listed = Record::default();
        let pass_on = |event| match event {
            Event::Init => listed = Record::default(),
            Event::InitApply(lease) => listed = Record::from(lease),
            Event::InitDone => on_change(listed.clone()),
            Event::Apply(lease) => on_change(Record::from(lease)),
            Event::Delete(_) => on_change(Record::default()),
        };
        watcher.forever(self.0.clone(), pass_on).await;
    }
}
