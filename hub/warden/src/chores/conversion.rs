//! No pod serves a template's conversion webhook, so the hub holds such a kind in its storage version alone.
//! An admission policy tells that to whoever writes another.

use std::collections::BTreeMap;

use anyhow::Context;
use kube::api::{ApiResource, DeleteParams};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};
use towline_api::admission::enforced;
use towline_kube::api::{call, found};
use towline_kube::raw::Raw;

use crate::install::objects::{api_of, apply, resource_of};
use crate::mirror::{Mirror, Objects};
use crate::own::is_hubs_own;

const POLICY: &str = "towline-versions";

/// The spec of a CRD that converts by webhook.
#[derive(Clone, PartialEq, Deserialize)]
pub(super) struct Converted {
    pub(super) group: String,
    pub(super) names: Names,
    versions: Vec<Version>,
    conversion: Conversion,
}

#[derive(Clone, PartialEq, Deserialize)]
pub(super) struct Names {
    pub(super) plural: String,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Version {
    name: String,
    storage: bool,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Conversion {
    strategy: String,
}

impl Converted {
    fn of(crd: &Raw) -> Option<Self> {
        let spec: Self = crd.field("spec").ok()?;
        let converts = spec.conversion.strategy == "Webhook" && spec.versions.len() > 1;
        (converts && !is_hubs_own(&crd.metadata)).then_some(spec)
    }

    pub(super) fn storage_version(&self) -> &str {
        self.versions.iter().find(|version| version.storage).map_or("", |version| &version.name)
    }
}

pub(super) async fn run(client: &Client, converted: &Mirror<Converted>) {
    let crds: ApiResource = resource_of("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    let refuse = converted.after_each_change(async |kinds| {
        let stored = store_policy(client, &kinds).await;
        stored.inspect_err(|error| tracing::warn!("{error:#}; trying again")).is_ok()
    });
    tokio::join!(
        converted.follow(Api::all_with(client.clone(), &crds), |crd| Converted::of(&crd)),
        refuse
    );
}

async fn store_policy(client: &Client, kinds: &Objects<Converted>) -> anyhow::Result<()> {
    for object in enforced(POLICY, policy(kinds)) {
        if !kinds.is_empty() {
            apply(client, &object).await?;
            continue;
        }
        let text = |field: &str| object[field].as_str().unwrap_or_default();
        let api = api_of(client, text("apiVersion"), text("kind"));
        let deleted = found(call(api.delete(POLICY, &DeleteParams::default())).await);
        deleted.with_context(|| format!("deleting the admission policy {POLICY}"))?;
    }
    Ok(())
}

fn policy(kinds: &Objects<Converted>) -> Value {
    let others = |kind: &Converted| {
        let others = kind.versions.iter().filter(|version| !version.storage);
        let versions = Vec::from_iter(others.map(|version| &version.name));
        json!({"apiGroups": [kind.group], "apiVersions": versions, "resources": [kind.names.plural], "operations": ["CREATE", "UPDATE"]})
    };
    let stored = |kind: &Converted| format!("{}/{}", kind.group, kind.storage_version());
    let by_crd = BTreeMap::from_iter(kinds.iter().map(|((_, crd), kind)| (crd, stored(kind))));
    let message = format!(
        "'the hub calls no conversion webhook, so it takes this kind only in its storage version; write it as ' + \
         {}[request.resource.resource + '.' + request.resource.group]",
        json!(by_crd)
    );
    json!({
        "matchConstraints": {"matchPolicy": "Exact", "resourceRules": Vec::from_iter(kinds.values().map(others))},
        "validations": [{"expression": "false", "messageExpression": message}],
    })
}
