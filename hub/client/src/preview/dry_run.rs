//! What the hub's API server would store for a user's object, by asking it in a dry run.

use anyhow::{Context, bail};
use http::Method;
use kube::Client;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use towline_api::object::ObjectKey;
use towline_kube::api::{ApiError, call};
use towline_kube::discovery::Discovered;
use towline_kube::raw::Raw;

use super::merge::merge;
use crate::files::text;
use crate::kinds::{api_of, get_object};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The field managers of `kubectl apply`, with and without `--server-side`.
const SERVER_SIDE: &str = "kubectl";
const CLIENT_SIDE: &str = "kubectl-client-side-apply";
/// The hub may write an object between our read of it and its dry run, which is then a conflict.
const ATTEMPTS: usize = 5;

/// One object's dry run.
pub(super) struct DryRun<'a> {
    pub(super) client: &'a Client,
    pub(super) served: &'a Discovered,
    pub(super) key: &'a ObjectKey,
    pub(super) file: &'a Value,
    /// The resource version that the file stated, as `kubectl get -o yaml` leaves it.
    pub(super) resource_version: &'a str,
    /// Its namespace does not exist yet.
    pub(super) namespace_is_new: bool,
    /// The input also holds its CRD, which may allow what the installed one does not.
    pub(super) crd_is_in_input: bool,
}

enum Verb<'a> {
    Create,
    Replace,
    Apply { manager: &'a str, force: bool },
}

pub(super) fn unchecked_warning(why: &str) -> String {
    format!("is previewed without the hub's defaults and checks: {why}")
}

impl DryRun<'_> {
    /// Returns the object as it would be stored. Each warning is a sentence without its subject.
    pub(super) async fn run(&self) -> anyhow::Result<(Value, Vec<String>)> {
        for _ in 1..ATTEMPTS {
            match self.attempt().await {
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => {}
                outcome => return outcome,
            }
        }
        self.attempt().await
    }

    async fn attempt(&self) -> anyhow::Result<(Value, Vec<String>)> {
        let mut warnings = Vec::new();
        let (unchecked, answer) = match get_object(self.client, self.served, self.key).await? {
            Some(live) => {
                let live = live.to_value().ok().context("the hub's is nested too deeply")?;
                let merged = self.merge_into(&live);
                let answer = self.update(&live, &merged, &mut warnings).await;
                (merged, answer)
            }
            None => (self.file.clone(), self.create().await),
        };
        match answer {
            Ok(object) => Ok((object, warnings)),
            Err(error) if self.is_inconclusive(&error) => {
                warnings.push(unchecked_warning(&error.to_string()));
                Ok((unchecked, warnings))
            }
            Err(error) if error.is_conflict() || error.is_throttled() || error.code().is_none() => {
                bail!(error)
            }
            Err(error) => bail!("the hub would refuse it: {error}"),
        }
    }

    /// Whether the refusal is about the dry run, and says nothing about a real apply.
    fn is_inconclusive(&self, error: &ApiError) -> bool {
        match error.code() {
            // RBAC and admission both answer 403, and only RBAC's wording tells them apart.
            Some(403) => error.to_string().contains(" cannot "),
            Some(409) => self.namespace_is_new,
            Some(400 | 422 | 500) => self.crd_is_in_input,
            _ => false,
        }
    }

    /// A dry run needs a namespace that exists, so `default` stands in for a new one.
    async fn create(&self) -> Result<Value, ApiError> {
        let namespace = &self.key.namespace;
        if !self.namespace_is_new {
            return self.send(Verb::Create, namespace, self.file).await;
        }
        let file = in_namespace(self.file, namespace, "default");
        let stored = self.send(Verb::Create, "default", &file).await?;
        Ok(in_namespace(&stored, "default", namespace))
    }

    /// What a client-side `kubectl apply` would make of the live object.
    fn merge_into(&self, live: &Value) -> Value {
        let last_applied = text(&live["metadata"]["annotations"][LAST_APPLIED]);
        let last_applied = serde_json::from_str(last_applied).unwrap_or_default();
        // kubectl merges no list of a custom resource.
        let mut owned = Vec::new();
        if !self.key.group.contains('.') || self.key.group.ends_with(".k8s.io") {
            owned.extend(managed_fields(live).map(|entry| &entry["fieldsV1"]));
        }
        // kubectl always sends annotations, since it has one of its own.
        let mut file = self.file.clone();
        if file["metadata"]["annotations"].is_null() {
            file["metadata"]["annotations"] = serde_json::Map::new().into();
        }
        let mut merged = merge(live, &last_applied, &file, &owned);
        merged["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        merged
    }

    /// Applies client-side or server-side, in the way that the live object was applied.
    async fn update(
        &self,
        live: &Value,
        merged: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<Value, ApiError> {
        let namespace = &self.key.namespace;
        if !["", text(&live["metadata"]["resourceVersion"])].contains(&self.resource_version) {
            warnings.push("has an old metadata.resourceVersion, for which kubectl would refuse it; take that line out".into());
        }
        let appliers: Vec<_> = managed_fields(live)
            .filter(|entry| entry["operation"] == "Apply")
            .map(|entry| text(&entry["manager"]))
            .collect();
        let is_client_side = managed_fields(live).any(|entry| entry["manager"] == CLIENT_SIDE);
        if is_client_side || appliers.is_empty() {
            return self.send(Verb::Replace, namespace, merged).await;
        }
        let manager = if appliers.contains(&SERVER_SIDE) { SERVER_SIDE } else { appliers[0] };
        if appliers.len() > 1 {
            warnings.push(format!(
                "has several field managers, and is previewed as {manager} would apply it"
            ));
        }
        let answer = self.send(Verb::Apply { manager, force: false }, namespace, self.file).await;
        if !answer.as_ref().is_err_and(ApiError::is_conflict) {
            return answer;
        }
        let warning =
            "has fields that another manager set, and is previewed as with --force-conflicts";
        warnings.push(warning.into());
        self.send(Verb::Apply { manager, force: true }, namespace, self.file).await
    }

    async fn send(&self, verb: Verb<'_>, namespace: &str, body: &Value) -> Result<Value, ApiError> {
        const JSON: &str = "application/json";
        let encoded = |word| utf8_percent_encode(word, NON_ALPHANUMERIC);
        let collection =
            api_of::<Raw>(self.client, self.served, namespace).resource_url().to_owned();
        let object = format!("{collection}/{}", encoded(&self.key.name));
        let (method, path, content_type, manager) = match verb {
            Verb::Create => (Method::POST, collection, JSON, CLIENT_SIDE.into()),
            Verb::Replace => (Method::PUT, object, JSON, CLIENT_SIDE.into()),
            Verb::Apply { manager, force } => {
                let manager = format!("{}&force={force}", encoded(manager));
                (Method::PATCH, object, "application/apply-patch+yaml", manager)
            }
        };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{path}?dryRun=All&fieldValidation=Strict&fieldManager={manager}"))
            .header("Content-Type", content_type)
            .body(body.to_string().into_bytes());
        call(self.client.request(request.map_err(kube::Error::HttpError)?)).await
    }
}

/// The entries of `managedFields` that are not for a subresource.
fn managed_fields(object: &Value) -> impl Iterator<Item = &Value> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.filter(|entry| entry["subresource"].is_null())
}

/// Moves an object to another namespace. A policy's selectors move with it, since they may name no other.
fn in_namespace(object: &Value, from: &str, to: &str) -> Value {
    let mut object = object.clone();
    object["metadata"]["namespace"] = to.into();
    if text(&object["apiVersion"]).starts_with("policy.karmada.io/") {
        let selectors = object.pointer_mut("/spec/resourceSelectors").and_then(Value::as_array_mut);
        for selector in selectors.into_iter().flatten() {
            if selector["namespace"] == from {
                selector["namespace"] = to.into();
            }
        }
    }
    object
}
