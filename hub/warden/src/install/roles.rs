//! The roles that the warden installs. They are the chart's.

use serde_json::Value;

const READY_MADE: &str = include_str!("../../../../deploy/charts/towline-hub/files/roles.yaml");

pub(super) fn ready_made() -> anyhow::Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(READY_MADE)?)
}
