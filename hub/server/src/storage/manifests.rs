//! The Secrets that hold stored manifests. One that is too large for a Secret has further parts.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};
use tokio::sync::Mutex;
use towline_kube::api::{ApiError, call, found};
use towline_kube::cache::Update;
use towline_kube::secret;
use towline_plan::model::StoredManifest;

use crate::field_manager::post_params;
use crate::ha::Replica;

/// What the cache keeps of one Secret.
#[derive(PartialEq)]
pub(crate) enum Piece {
    Whole(Arc<StoredManifest>),
    Part(Box<Secret>),
}

impl Piece {
    pub(crate) fn of(stored: Secret) -> Option<Self> {
        let name = stored.name_any();
        if name == name_of(id_in(&name)?) && secret::further_parts(&stored).is_empty() {
            return decode_or_skip(&[&stored]).map(|whole| Self::Whole(whole.into()));
        }
        Some(Self::Part(stored.into()))
    }
}

/// Logs a failure, because one manifest that cannot be read must not stop the rest.
pub(crate) fn decode_or_skip(parts: &[&Secret]) -> Option<StoredManifest> {
    let name = parts.first()?.name_any();
    let id = name.strip_prefix(StoredManifest::NAME_PREFIX)?;
    let bytes = secret::joined(parts.iter().copied(), StoredManifest::FORMAT, StoredManifest::KEY);
    let decoded = bytes
        .map_err(|error| error.to_string())
        .and_then(|bytes| StoredManifest::decode(id, &bytes));
    decoded.inspect_err(|error| tracing::error!(name, error, "cannot read a stored manifest")).ok()
}

pub(crate) fn name_of(id: &str) -> String {
    format!("{}{id}", StoredManifest::NAME_PREFIX)
}

/// The manifest that a Secret of this name is a part of.
pub(crate) fn id_in(name: &str) -> Option<&str> {
    let rest = name.strip_prefix(StoredManifest::NAME_PREFIX)?;
    let is_part = |(_, number): &(&str, &str)| number.len() <= 2 && number.parse::<u8>().is_ok();
    Some(rest.rsplit_once('-').filter(is_part).map_or(rest, |(id, _)| id))
}

pub(crate) struct ManifestStore {
    pub(crate) secrets: Api<Secret>,
    pub(crate) replica: Arc<Replica>,
    /// Whether the cache has this id.
    pub(crate) has: Box<dyn Fn(&str) -> bool + Send + Sync>,
    /// Takes an answer into the cache.
    pub(crate) record: Box<dyn Fn(Update<Piece>) + Send + Sync>,
    pub(crate) turns: Turns,
}

/// The Works that share a manifest are written at once, and only one of them is to store it.
#[derive(Default)]
pub(crate) struct Turns {
    locks: [Mutex<()>; 32],
    hasher: RandomState,
}

impl Turns {
    fn of(&self, id: &str) -> &Mutex<()> {
        &self.locks[self.hasher.hash_one(id) as usize % self.locks.len()]
    }
}

impl ManifestStore {
    pub(crate) async fn store_missing(
        &self,
        manifests: &[Arc<StoredManifest>],
    ) -> Result<(), ApiError> {
        for manifest in manifests {
            if !(self.has)(&manifest.id) {
                let _turn = self.turns.of(&manifest.id).lock().await;
                if !(self.has)(&manifest.id) {
                    self.store(manifest).await?;
                }
            }
        }
        Ok(())
    }

    async fn store(&self, manifest: &StoredManifest) -> Result<(), ApiError> {
        let bytes = manifest.encode().map_err(|error| ApiError::Unreachable(error.to_string()))?;
        let (name, secret_type) = (name_of(&manifest.id), StoredManifest::SECRET_TYPE);
        let (format, key) = (StoredManifest::FORMAT, StoredManifest::KEY);
        for part in secret::in_parts(&name, secret_type, format, key, &bytes) {
            let new = Secret { immutable: Some(true), ..part };
            let stored =
                match self.replica.fenced(call(self.secrets.create(&post_params(), &new))).await {
                    // Another controller has stored it, or only some of its parts were lost.
                    Err(error) if error.is_conflict() => {
                        call(self.secrets.get(&new.name_any())).await?
                    }
                    answer => answer?,
                };
            (self.record)(Update::written(stored, Piece::of));
        }
        Ok(())
    }

    /// The watch tells the cache.
    pub(crate) async fn delete(&self, name: &str) -> Result<(), ApiError> {
        let params = DeleteParams::default();
        found(self.replica.fenced(call(self.secrets.delete(name, &params))).await).map(drop)
    }
}
