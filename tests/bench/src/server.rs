//! Plain JSON requests to one API server, and its own count of them.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use http::{Method, Request};
use kube::Client;
use serde_json::{Value, json};
use towline_kube::api::{ApiError, call, connect, found};

use crate::objects::{address_of, items, name_of, path_of, text};

/// How many requests a bulk write has in flight.
pub(crate) const CONCURRENCY: usize = 16;
const MARKER_INTERVAL: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Server(pub(crate) Client);

/// Writes that an API server has answered, by resource and HTTP code.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Writes(BTreeMap<(String, String), usize>);

impl Server {
    pub(crate) async fn connect(kubeconfig: &Path) -> anyhow::Result<Self> {
        connect(Some(kubeconfig), None).await.map(Self)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        media: &str,
        body: Option<&Value>,
    ) -> Result<Value, ApiError> {
        let request = Request::builder().method(method).uri(path).header("Content-Type", media);
        let body = body.map(Value::to_string).unwrap_or_default();
        call(self.0.request(request.body(body.into()).map_err(kube::Error::HttpError)?)).await
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value, ApiError> {
        self.send(Method::GET, path, "application/json", None).await
    }

    /// Each object with its `apiVersion` and `kind`. None if the kind is not served.
    pub(crate) async fn list(&self, collection: &str) -> Result<Vec<Value>, ApiError> {
        let list = found(self.get(collection).await)?.unwrap_or_default();
        let mut objects = items(&list["items"]).to_vec();
        for object in &mut objects {
            object["apiVersion"] = list["apiVersion"].clone();
            object["kind"] = text(&list["kind"]).trim_end_matches("List").into();
        }
        Ok(objects)
    }

    pub(crate) async fn create(&self, object: &Value) -> Result<Value, ApiError> {
        self.send(Method::POST, &path_of(object), "application/json", Some(object)).await
    }

    pub(crate) async fn replace(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        self.send(Method::PUT, path, "application/json", Some(object)).await
    }

    pub(crate) async fn patch(&self, path: &str, patch: &Value) -> Result<Value, ApiError> {
        self.send(Method::PATCH, path, "application/merge-patch+json", Some(patch)).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<Value, ApiError> {
        self.send(Method::DELETE, path, "application/json", None).await
    }

    pub(crate) async fn apply(&self, object: &Value) -> Result<Value, ApiError> {
        let path = format!("{}/{}?fieldManager=bench&force=true", path_of(object), name_of(object));
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", Some(object)).await
    }

    pub(crate) async fn apply_all(&self, objects: &[Value]) -> Result<(), ApiError> {
        let apply = |object| async move { self.apply(object).await.map(drop) };
        futures::stream::iter(objects).map(Ok).try_for_each_concurrent(CONCURRENCY, apply).await
    }

    /// Writes a Work under another name, and then its status, as the hub would.
    pub(crate) async fn copy_work(
        &self,
        real: &Value,
        namespace: &str,
        name: &str,
    ) -> Result<(), ApiError> {
        let metadata = json!({"namespace": namespace, "name": name, "annotations": real["metadata"]["annotations"]});
        let copy = json!({"apiVersion": real["apiVersion"], "kind": "Work", "metadata": metadata, "spec": real["spec"]});
        let mut stored = self.create(&copy).await?;
        let mut body = json!({"apiVersion": real["apiVersion"], "kind": "Work", "metadata": stored["metadata"].take(), "status": real["status"]});
        body["metadata"]["managedFields"] = Value::Null;
        self.replace(&(address_of(&copy) + "/status"), &body).await.map(drop)
    }

    pub(crate) async fn text(&self, path: &str, accept: &str) -> anyhow::Result<String> {
        let request = Request::get(path).header("Accept", accept).body(Vec::new())?;
        call(self.0.request_text(request)).await.with_context(|| format!("reading {path}"))
    }

    pub(crate) async fn writes(&self) -> anyhow::Result<Writes> {
        Ok(Writes::parse(&self.text("/metrics", "text/plain").await?))
    }
}

impl std::fmt::Display for Writes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counts =
            self.0.iter().map(|((resource, code), count)| format!("{count} {resource} ({code})"));
        f.write_str(&Vec::from_iter(counts).join(", "))
    }
}

impl Writes {
    fn parse(metrics: &str) -> Self {
        let mut writes = Self::default();
        for line in metrics.lines().filter(|line| line.starts_with("apiserver_request_total{")) {
            let label = |name: &str| {
                let value = line
                    .split(['{', ',', '}'])
                    .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
                value.unwrap_or_default().trim_matches('"')
            };
            if ["POST", "PUT", "PATCH", "APPLY", "DELETE"].contains(&label("verb")) {
                let resource = format!("{}/{}", label("resource"), label("subresource"));
                let count: f64 =
                    line.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0.0);
                let key = (resource.trim_end_matches('/').into(), label("code").into());
                *writes.0.entry(key).or_default() += count as usize;
            }
        }
        writes
    }

    pub(crate) fn since(mut self, before: &Self) -> Self {
        self.0.iter_mut().for_each(|(key, count)| *count -= before.0.get(key).unwrap_or(&0));
        self.0.retain(|_, count| *count > 0);
        self
    }

    pub(crate) fn except(mut self, resource: &str) -> Self {
        self.0.retain(|(written, _), _| written != resource);
        self
    }

    pub(crate) fn total(&self) -> usize {
        self.0.values().sum()
    }

    /// How many there are besides Leases, and besides the markers that this many hub replicas may write in `span`.
    pub(crate) fn at_rest(self, span: Duration, replicas: usize) -> usize {
        let all = self.except("leases");
        let (total, others) = (all.total(), all.except("works").total());
        let markers = replicas * (1 + span.div_duration_f64(MARKER_INTERVAL) as usize);
        // A marker is created and deleted.
        others + (total - others).saturating_sub(2 * markers)
    }

    pub(crate) fn conflicts(&self) -> usize {
        self.0.iter().filter(|((_, code), _)| code == "409").map(|(_, count)| count).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_are_counted_and_reads_are_not() {
        let line = |code, resource, subresource, verb, count| {
            format!(
                "apiserver_request_total{{code=\"{code}\",resource=\"{resource}\",subresource=\"{subresource}\",verb=\"{verb}\"}} {count}\n"
            )
        };
        let before = Writes::parse(&line(200, "works", "status", "PUT", 5));
        let after = [
            line(200, "works", "status", "PUT", 12),
            line(409, "works", "", "POST", 2),
            line(200, "works", "", "LIST", 90),
            line(201, "events", "", "POST", 40),
        ];
        let writes = Writes::parse(&after.concat()).since(&before).except("events");
        assert_eq!((writes.total(), writes.conflicts()), (9, 2));
    }
}
