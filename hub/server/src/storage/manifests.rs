//! The Secrets that hold stored manifests.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};
use towline_kube::api::{ApiError, call, found};
use towline_kube::cache::Update;
use towline_kube::secret;
use towline_plan::model::StoredManifest;

use crate::field_manager::post_params;
use crate::ha::Replica;

pub(crate) struct ManifestStore {
    pub(crate) secrets: Api<Secret>,
    pub(crate) replica: Arc<Replica>,
    /// Whether the cache has this id.
    pub(crate) has: Box<dyn Fn(&str) -> bool + Send + Sync>,
    /// Takes an answer into the cache.
    pub(crate) record: Box<dyn Fn(Update<StoredManifest>) + Send + Sync>,
}

/// Logs a failure, because one manifest that cannot be read must not stop the rest.
pub(crate) fn decode_or_skip(stored: Secret) -> Option<StoredManifest> {
    let name = stored.name_any();
    let id = name.strip_prefix(StoredManifest::NAME_PREFIX)?;
    let bytes = secret::bytes(&stored, StoredManifest::FORMAT, StoredManifest::KEY);
    let decoded = bytes
        .map_err(|error| error.to_string())
        .and_then(|bytes| StoredManifest::decode(id, bytes));
    decoded.inspect_err(|error| tracing::error!(name, error, "cannot read a stored manifest")).ok()
}

fn name_of(id: &str) -> String {
    format!("{}{id}", StoredManifest::NAME_PREFIX)
}

impl ManifestStore {
    pub(crate) async fn store_missing(
        &self,
        manifests: &[Arc<StoredManifest>],
    ) -> Result<(), ApiError> {
        for manifest in manifests {
            if !(self.has)(&manifest.id) {
                self.store(manifest).await?;
            }
        }
        Ok(())
    }

    async fn store(&self, manifest: &StoredManifest) -> Result<(), ApiError> {
        let bytes = manifest.encode().map_err(|error| ApiError::Unreachable(error.to_string()))?;
        let (name, data) = (name_of(&manifest.id), [(StoredManifest::KEY, &bytes[..])]);
        let new =
            secret::versioned(&name, StoredManifest::SECRET_TYPE, StoredManifest::FORMAT, &data);
        let new = Secret { immutable: Some(true), ..new };
        let stored =
            match self.replica.fenced(call(self.secrets.create(&post_params(), &new))).await {
                // The templates that share an override policy all try to store it.
                Err(error) if error.is_conflict() => call(self.secrets.get(&name)).await?,
                answer => answer?,
            };
        (self.record)(Update::written(stored, decode_or_skip));
        Ok(())
    }

    /// The watch tells the cache.
    pub(crate) async fn delete(&self, id: &str) -> Result<(), ApiError> {
        let (name, params) = (name_of(id), DeleteParams::default());
        found(self.replica.fenced(call(self.secrets.delete(&name, &params))).await).map(drop)
    }
}
