//! The kinds whose templates have ever been given the finalizer.
//!
//! A template can outlast every policy, binding and Work that names its kind, as when its Namespace
//! is deleted while the hub is down. Without this record nothing would look at it again, and its
//! deletion would hang.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::Patch;
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::Mutex;
use towline_api::keys::{FORMAT, SYSTEM_NAMESPACE};
use towline_kube::api::{ApiError, call, found};
use towline_plan::index::TemplateKind;

use crate::field_manager::apply_params;

const NAME: &str = "towline-kinds";

pub(crate) struct FinalizedKinds {
    api: Api<ConfigMap>,
    kinds: Mutex<HashSet<TemplateKind>>,
}

/// `Deployment.v1.apps`, as kubectl spells a kind in full.
fn full_name(kind: &TemplateKind) -> String {
    format!("{}.{}.{}", kind.kind, kind.version, kind.group)
}

fn parse(full_name: &str) -> Option<TemplateKind> {
    let (kind, rest) = full_name.split_once('.')?;
    let (version, group) = rest.split_once('.')?;
    Some(TemplateKind { group: group.into(), kind: kind.into(), version: version.into() })
}

impl FinalizedKinds {
    pub(crate) fn new(client: &Client) -> Self {
        Self { api: Api::namespaced(client.clone(), SYSTEM_NAMESPACE), kinds: Mutex::default() }
    }

    /// To be called on taking the lead, before anything is added.
    pub(crate) async fn load(&self) -> Result<HashSet<TemplateKind>, ApiError> {
        let stored = found(call(self.api.get(NAME)).await)?;
        let data = stored.and_then(|stored| stored.data).unwrap_or_default();
        let lines = data.get("kinds").into_iter().flat_map(|lines| lines.lines());
        let mut kinds = self.kinds.lock().await;
        kinds.extend(lines.filter_map(parse));
        Ok(kinds.clone())
    }

    /// Returns once the kind is stored.
    pub(crate) async fn add(&self, kind: &TemplateKind) -> Result<(), ApiError> {
        let mut kinds = self.kinds.lock().await;
        if kinds.contains(kind) {
            return Ok(());
        }
        let mut lines: Vec<_> = kinds.iter().chain([kind]).map(full_name).collect();
        lines.sort();
        let record = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": NAME, "annotations": {FORMAT: "1"}},
            "data": {"kinds": lines.join("\n")},
        });
        call(self.api.patch(NAME, &apply_params(), &Patch::Apply(record))).await?;
        kinds.insert(kind.clone());
        Ok(())
    }
}
