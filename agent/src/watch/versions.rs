//! A kind in whichever versions the member serves. It may have retired the one that was applied.

use kube::Client;
use kube::api::GroupVersionKind;
use towline_kube::api::{ApiError, Served, call, discover};

/// The preferred version comes first.
pub(crate) async fn served_versions(
    client: &Client,
    group: &str,
    kind: &str,
) -> Result<Vec<Served>, ApiError> {
    let versions = if group.is_empty() {
        vec!["v1".to_owned()]
    } else {
        let groups = call(client.list_api_groups()).await?.groups.into_iter();
        let versions = groups.filter(|known| known.name == group).flat_map(|known| known.versions);
        versions.map(|version| version.version).collect()
    };
    let mut served = Vec::new();
    for version in versions {
        served.extend(discover(client, &GroupVersionKind::gvk(group, &version, kind)).await?);
    }
    Ok(served)
}
