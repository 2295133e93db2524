//! What the hub's API server would store for a user's object, by asking it in a dry run.

use anyhow::{Context, bail};
use http::Method;
use kube::Client;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use towline_api::object::ObjectKey;
use towline_runtime::api::{ApiError, call};
use towline_runtime::discovery::Discovered;
use towline_runtime::raw::Raw;

use crate::kinds::{self, api_of, text};
use crate::merge::merge;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The field managers of `kubectl apply`.
const SERVER_SIDE: &str = "kubectl";
const CLIENT_SIDE: &str = "kubectl-client-side-apply";

/// One object's dry run.
pub(crate) struct DryRun<'a> {
    pub(crate) client: &'a Client,
    pub(crate) served: &'a Discovered,
    pub(crate) key: &'a ObjectKey,
    pub(crate) file: &'a Value,
    /// The one that the file stated, as `kubectl get -o yaml` leaves it.
    pub(crate) resource_version: &'a str,
    /// Its namespace does not exist yet.
    pub(crate) is_homeless: bool,
    /// The input also holds its CRD, which may allow what the installed one does not.
    pub(crate) is_redefined: bool,
}

enum Verb<'a> {
    Create,
    Replace,
    Apply { manager: &'a str, force: bool },
}

pub(crate) fn unchecked(why: &str) -> String {
    format!("is previewed without the hub's defaults and checks: {why}")
}

impl DryRun<'_> {
    async fn send(&self, verb: Verb<'_>, namespace: &str, body: &Value) -> Result<Value, ApiError> {
        let encoded = |word| utf8_percent_encode(word, NON_ALPHANUMERIC);
        let (name, json) = (format!("/{}", encoded(&self.key.name)), "application/json");
        let (method, name, content_type, manager) = match verb {
            Verb::Create => (Method::POST, "", json, CLIENT_SIDE.into()),
            Verb::Replace => (Method::PUT, &*name, json, CLIENT_SIDE.into()),
            Verb::Apply { manager, force } => (
                Method::PATCH,
                &*name,
                "application/apply-patch+yaml",
                format!("{}&force={force}", encoded(manager)),
            ),
        };
        let collection = api_of::<Raw>(self.client, self.served, namespace);
        let uri = format!(
            "{}{name}?dryRun=All&fieldValidation=Strict&fieldManager={manager}",
            collection.resource_url()
        );
        let request =
            http::Request::builder().method(method).uri(uri).header("Content-Type", content_type);
        call(
            self.client.request(
                request.body(body.to_string().into_bytes()).map_err(kube::Error::HttpError)?,
            ),
        )
        .await
    }

    /// The object as it would be stored, and warnings that each follow its name.
    pub(crate) async fn admit(&self) -> anyhow::Result<(Value, Vec<String>)> {
        let (namespace, mut warnings) = (&self.key.namespace, Vec::new());
        let live = kinds::object(self.client, self.served, self.key)
            .await?
            .map(|live| live.to_value().ok().context("the hub's is nested too deeply"));
        let (local, answer) = match live.transpose()? {
            Some(live) => self.update(&live, &mut warnings).await,
            None if self.is_homeless => {
                let answer = self
                    .send(Verb::Create, "default", &rehomed(self.file, namespace, "default"))
                    .await;
                (self.file.clone(), answer.map(|object| rehomed(&object, "default", namespace)))
            }
            None => (self.file.clone(), self.send(Verb::Create, namespace, self.file).await),
        };
        let says_nothing_of_it = |error: &ApiError| match error.code() {
            Some(403) => error.to_string().contains(" cannot "),
            Some(409) => self.is_homeless,
            Some(400 | 422 | 500) => self.is_redefined,
            _ => false,
        };
        match answer {
            Ok(object) => Ok((object, warnings)),
            Err(error) if says_nothing_of_it(&error) => {
                Ok((local, [warnings, vec![unchecked(&error.to_string())]].concat()))
            }
            Err(error) if error.is_conflict() || error.code().is_none() => bail!(error),
            Err(error) => bail!("the hub would refuse it: {error}"),
        }
    }

    /// What kubectl would send, and what the server makes of it.
    async fn update(
        &self,
        live: &Value,
        warnings: &mut Vec<String>,
    ) -> (Value, Result<Value, ApiError>) {
        let (key, metadata, mut file) = (self.key, &live["metadata"], self.file.clone());
        let managers = || {
            metadata["managedFields"]
                .as_array()
                .into_iter()
                .flatten()
                .filter(|entry| entry["subresource"].is_null())
        };
        if !["", text(&metadata["resourceVersion"])].contains(&self.resource_version) {
            warnings.push("has an old metadata.resourceVersion, for which kubectl would refuse it; take that line out".into());
        }
        let last: Value =
            serde_json::from_str(text(&metadata["annotations"][LAST_APPLIED])).unwrap_or_default();
        // kubectl merges no list of a custom resource.
        let is_built_in = !key.group.contains('.') || key.group.ends_with(".k8s.io");
        let owned: Vec<_> =
            managers().filter(|_| is_built_in).map(|entry| &entry["fieldsV1"]).collect();
        // It always sends annotations, having one of its own.
        if file["metadata"]["annotations"].is_null() {
            file["metadata"]["annotations"] = serde_json::Map::new().into();
        }
        let mut merged = merge(live, &last, &file, &owned);
        merged["metadata"]["resourceVersion"] = metadata["resourceVersion"].clone();

        let appliers: Vec<_> = managers()
            .filter(|entry| entry["operation"] == "Apply")
            .map(|entry| text(&entry["manager"]))
            .collect();
        let applier = appliers.iter().find(|manager| **manager == SERVER_SIDE).or(appliers.first());
        let Some(&manager) =
            applier.filter(|_| managers().all(|entry| entry["manager"] != CLIENT_SIDE))
        else {
            let answer = self.send(Verb::Replace, &key.namespace, &merged).await;
            return (merged, answer);
        };
        if appliers.len() > 1 {
            warnings.push(format!(
                "has several field managers, and is previewed as {manager} would apply it"
            ));
        }
        let mut answer =
            self.send(Verb::Apply { manager, force: false }, &key.namespace, self.file).await;
        if answer.as_ref().is_err_and(ApiError::is_conflict) {
            warnings.push(
                "has fields that another manager set, and is previewed as with --force-conflicts"
                    .into(),
            );
            answer =
                self.send(Verb::Apply { manager, force: true }, &key.namespace, self.file).await;
        }
        (merged, answer)
    }
}

/// A policy's selectors may name its own namespace, and no other.
fn rehomed(object: &Value, from: &str, to: &str) -> Value {
    let mut object = object.clone();
    object["metadata"]["namespace"] = to.into();
    if text(&object["apiVersion"]).starts_with("policy.karmada.io/") {
        let selectors = object.pointer_mut("/spec/resourceSelectors").and_then(Value::as_array_mut);
        for selector in
            selectors.into_iter().flatten().filter(|selector| selector["namespace"] == from)
        {
            selector["namespace"] = to.into();
        }
    }
    object
}
