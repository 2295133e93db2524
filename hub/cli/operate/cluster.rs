//! Reads and edits the Cluster that a user named.

use anyhow::{Context, bail};
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use towline_api::cluster::{Cluster, Effect, Taint};
use towline_api::crd::CLUSTER;
use towline_client as hub;
use towline_kube::api::call;
use towline_plan::model::is_label;

const MAX_CONFLICTS: usize = 10;

pub(super) async fn read(client: &Client, name: &str) -> anyhow::Result<Cluster> {
    let found = if is_label(name) { hub::get(client, &CLUSTER, "", name).await? } else { None };
    found
        .with_context(|| format!("there is no cluster {name:?}; `kubectl get clusters` lists them"))
}

/// Merges what `spec` returns into the Cluster's spec. The hub writes taints too, so the patch is
/// guarded by resource version, and made again after a conflict.
pub(super) async fn edit(
    client: &Client,
    name: &str,
    spec: impl Fn(Cluster) -> Value,
) -> anyhow::Result<()> {
    let api = hub::api(client, &CLUSTER, "");
    for _ in 0..MAX_CONFLICTS {
        let cluster = read(client, name).await?;
        let version = cluster.metadata.resource_version.clone();
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": spec(cluster)});
        match call(api.patch(name, &PatchParams::default(), &Patch::Merge(patch))).await {
            Err(error) if error.is_conflict() => {}
            answer => return answer.map(drop).with_context(|| format!("changing cluster {name}")),
        }
    }
    bail!("cluster {name} keeps changing; try again")
}

pub(super) async fn add_taints(
    client: &Client,
    name: &str,
    added: &[(&str, Effect)],
) -> anyhow::Result<()> {
    let spec = |cluster: Cluster| {
        let mut taints = cluster.spec.taints;
        for &(key, effect) in added {
            if !taints.iter().any(|taint| taint.key == key && taint.effect == effect) {
                taints.push(Taint::new(key, effect));
            }
        }
        json!({"taints": taints})
    };
    edit(client, name, spec).await
}
