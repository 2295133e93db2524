//! No pod serves a template's conversion webhook, so the hub holds such a kind in its storage version alone.
//! An admission policy tells that to whoever writes another.

use std::collections::BTreeMap;

use anyhow::Context;
use kube::api::{ApiResource, DeleteParams};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};
use towline_api::admission::{enforced, rule};
use towline_kube::api::{call, found};
use towline_kube::raw::Raw;

use crate::dynamic::{api_of, apply, resource_of};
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
    served: bool,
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

    /// The storage version, if it is served.
    pub(super) fn usable_version(&self) -> Option<&str> {
        Some(&self.versions.iter().find(|version| version.storage && version.served)?.name)
    }

    /// Kubernetes' garbage collector reads a kind in its preferred version.
    fn is_collected(&self) -> bool {
        let served = self.versions.iter().filter(|version| version.served);
        let preferred =
            served.max_by_key(|version| kube::core::Version::parse(&version.name).priority());
        preferred.is_some_and(|version| version.storage)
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
    let writes = |kind: &Converted| json!({"apiGroups": [kind.group], "apiVersions": ["*"], "resources": [kind.names.plural], "operations": ["CREATE", "UPDATE", "DELETE"]});
    let usable =
        kinds.iter().map(|((_, crd), kind)| (crd, kind.usable_version().unwrap_or("(not served)")));
    let uncollected =
        kinds.iter().filter(|(_, kind)| !kind.is_collected()).map(|((_, crd), _)| crd);
    let variables = [
        ("crd", "request.resource.resource + '.' + request.resource.group".into()),
        ("usable", format!("{}[variables.crd]", json!(BTreeMap::from_iter(usable)))),
        ("isCollected", format!("!(variables.crd in {})", json!(Vec::from_iter(uncollected)))),
        ("getsOwner", "object != null && has(object.metadata.ownerReferences) && (oldObject == null || !has(oldObject.metadata.ownerReferences))".into()),
        ("cascades", "request.operation == 'DELETE' && dyn(request).?options.?propagationPolicy.orValue('') in ['Orphan', 'Foreground']".into()),
    ];
    let in_another_version = "'the hub calls no conversion webhook, so it takes this kind only in its storage version; write it as ' \
                              + request.resource.group + '/' + variables.usable";
    let needs_collector = "the hub's garbage collector cannot read this kind without its conversion webhook, so the object can have \
                           no owner, and can be deleted only with --cascade=background";
    json!({
        "matchConstraints": {"resourceRules": Vec::from_iter(kinds.values().map(writes))},
        "variables": variables.map(|(name, expression): (&str, String)| json!({"name": name, "expression": expression})),
        "validations": [
            {"expression": "request.resource.version == variables.usable", "messageExpression": in_another_version},
            rule("variables.isCollected || !variables.getsOwner && !variables.cascades", needs_collector),
        ],
    })
}
