//! Just enough of an API server: it stores JSON, logs each write, and can be told to refuse them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use hyper::{Method, Request, Response};
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub(super) struct ApiServer(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// By `resource/namespace/name`.
    objects: BTreeMap<String, Value>,
    version: u64,
    writes: Vec<String>,
    /// How many more writes succeed, if not all do.
    writes_left: Option<usize>,
    /// A resource that cannot be written.
    refused: &'static str,
    /// How many more requests are throttled.
    throttled: usize,
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    for (name, value) in fields {
        if value.is_null() {
            target.as_object_mut().map(|target| target.remove(&name));
        } else {
            merge(&mut target[name], value);
        }
    }
    if target.is_null() {
        *target = json!({});
    }
}

fn refusal(code: u16, message: &str) -> (u16, Value) {
    (
        code,
        json!({"kind": "Status", "status": "Failure", "code": code, "message": message, "reason": message}),
    )
}

impl State {
    fn store(&mut self, id: &str, mut object: Value) -> Value {
        let old = self.objects.remove(id).unwrap_or_default();
        let generation = old["metadata"]["generation"].as_i64().unwrap_or(0);
        let generation = generation + i64::from(old["spec"] != object["spec"]);
        let parts: Vec<_> = id.split('/').collect();
        self.version += 1;
        let uid = object["metadata"]["uid"].as_str().unwrap_or(id).to_owned();
        let namespace = (!parts[1].is_empty()).then_some(parts[1]);
        let metadata = json!({
            "namespace": namespace, "name": parts[2], "uid": uid,
            "generation": generation, "resourceVersion": self.version.to_string(),
        });
        merge(&mut object, json!({"metadata": metadata}));
        self.objects.insert(id.into(), object.clone());
        object
    }

    fn answer(&mut self, method: &Method, path: &str, body: Value) -> (u16, Value) {
        if self.throttled > 0 {
            self.throttled -= 1;
            return refusal(429, "TooManyRequests");
        }
        let parts: Vec<_> =
            path.split('/').skip(if path.starts_with("/apis") { 4 } else { 3 }).collect();
        let (namespace, rest) = match parts.as_slice() {
            [] => {
                let served = |name, kind, namespaced| json!({"name": name, "singularName": "", "kind": kind, "namespaced": namespaced, "verbs": ["watch"]});
                let resources = [
                    served("deployments", "Deployment", true),
                    served("namespaces", "Namespace", false),
                ];
                return (200, json!({"groupVersion": "", "resources": resources}));
            }
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            all => ("", all),
        };
        let resource = rest[0];
        let Some(name) = rest.get(1).copied().or(body["metadata"]["name"].as_str()) else {
            let prefix = format!("{resource}/{namespace}");
            let found = self.objects.iter().filter(|(id, _)| id.starts_with(&prefix));
            let items: Vec<_> = found.map(|(_, object)| object).collect();
            return (
                200,
                json!({"metadata": {"resourceVersion": self.version.to_string()}, "items": items}),
            );
        };
        let id = format!("{resource}/{namespace}/{name}");
        let stored = self.objects.get(&id).cloned();
        if method == Method::GET {
            return stored.map_or(refusal(404, "NotFound"), |object| (200, object));
        }

        if self.writes_left == Some(0) || self.refused == resource {
            return refusal(500, "InternalError");
        }
        self.writes_left = self.writes_left.map(|left| left - 1);
        let is_status = rest.get(2) == Some(&"status");
        self.writes.push(format!("{method} {resource}{}", if is_status { "/status" } else { "" }));
        let mut object = stored.unwrap_or_default();
        match *method {
            Method::DELETE => return (200, self.objects.remove(&id).unwrap()),
            Method::PATCH => merge(&mut object, body),
            _ if is_status => object["status"] = body["status"].clone(),
            _ => {
                object["metadata"] = body["metadata"].clone();
                object["spec"] = body["spec"].clone();
                object["data"] = body["data"].clone();
            }
        }
        (200, self.store(&id, object))
    }
}

impl ApiServer {
    pub(super) fn client(&self) -> Client {
        let state = self.0.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let state = state.clone();
            async move {
                let (head, body) = request.into_parts();
                if head.uri.query().is_some_and(|query| query.contains("watch=true")) {
                    std::future::pending::<()>().await;
                }
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap());
                let (code, answer) =
                    state.lock().answer(&head.method, head.uri.path(), body.unwrap_or_default());
                let body = Body::from(answer.to_string().into_bytes());
                Ok::<_, Infallible>(Response::builder().status(code).body(body).unwrap())
            }
        });
        Client::new(service, "default")
    }

    /// Creates the object, or merges this into it, as a user would. No watch tells of it.
    pub(super) fn put(&self, id: &str, patch: Value) -> Value {
        let mut state = self.0.lock();
        let mut object = state.objects.get(id).cloned().unwrap_or_default();
        merge(&mut object, patch);
        state.store(id, object)
    }

    pub(super) fn remove_all(&self, resource: &str) {
        self.0.lock().objects.retain(|id, _| !id.starts_with(resource));
    }

    pub(super) fn all(&self, resource: &str) -> Vec<Value> {
        let state = self.0.lock();
        let found = state.objects.iter().filter(|(id, _)| id.starts_with(resource));
        found.map(|(_, object)| object.clone()).collect()
    }

    /// The writes that succeeded since the last call, such as `PUT works/status`.
    pub(super) fn take_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().writes)
    }

    pub(super) fn refuse(&self, resource: &'static str) {
        self.0.lock().refused = resource;
    }

    pub(super) fn throttle(&self, requests: usize) {
        self.0.lock().throttled = requests;
    }

    pub(super) fn allow_writes(&self, count: Option<usize>) {
        self.0.lock().writes_left = count;
    }
}
