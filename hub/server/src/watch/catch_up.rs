//! Finds out whether a watch has brought every write so far, from a list that has only metadata.

use std::ops::Deref;
use std::time::Duration;

use kube::api::ListParams;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};
use towline_kube::api::{ApiError, call};
use towline_kube::cache::{Cache, Version};

const PAGE_SIZE: u32 = 1000;
const PATIENCE: Duration = Duration::from_secs(5);
const CHECK: Duration = Duration::from_millis(20);

/// The version of each object that `params` selects, and of the list.
pub(crate) async fn list_versions<K>(
    api: &Api<K>,
    params: ListParams,
) -> Result<(Vec<Version>, u64), ApiError>
where
    K: Resource + Clone + DeserializeOwned + std::fmt::Debug,
{
    let (mut listed, mut params) = (Vec::new(), params.limit(PAGE_SIZE));
    loop {
        let page = call(api.list_metadata(&params)).await?;
        listed.extend(page.items.iter().map(Version::of));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            let version = page.metadata.resource_version.and_then(|text| text.parse().ok());
            return Ok((listed, version.unwrap_or(0)));
        }
    }
}

/// Waits until the cache has every write that was made before this call. False if that cannot be shown soon.
pub(super) async fn catch_up<K, T, Locked>(
    api: Api<K>,
    params: ListParams,
    cache: impl Fn() -> Locked,
) -> bool
where
    K: Resource + Clone + DeserializeOwned + std::fmt::Debug,
    Locked: Deref<Target = Cache<T>>,
{
    let seen_before = cache().seen_to();
    let (listed, version) = match list_versions(&api, params).await {
        Ok(list) => list,
        Err(error) => {
            tracing::warn!(url = api.resource_url(), %error, "cannot list versions");
            return false;
        }
    };
    let is_restored = version < seen_before;
    let caught_up = async {
        while !cache().has_caught_up(&listed, version) {
            sleep(CHECK).await;
        }
    };
    !is_restored && timeout(PATIENCE, caught_up).await.is_ok()
}
