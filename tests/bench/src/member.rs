//! A simulated member: as much of an API server, in memory, as a real agent needs.
//!
//! It accepts every object as it is, and a Deployment is healthy at once.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::objects::{name_of, namespace, text};
use crate::server::Server;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
/// A watch that falls this far behind is ended, as a real one is.
const WATCH_BACKLOG: usize = 1024;
/// How many events are kept for a watch that resumes.
const HISTORY: usize = 64;

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// What a real API server says of itself, by path.
pub(crate) struct Discovery(HashMap<&'static str, Bytes>);

impl Discovery {
    pub(crate) async fn copy(real: &Server) -> anyhow::Result<Self> {
        let mut answers = HashMap::new();
        for path in ["/readyz", "/version", "/api", "/apis", "/api/v1", "/apis/apps/v1"] {
            let accept = if matches!(path, "/api" | "/apis") { AGGREGATED } else { "*/*" };
            answers.insert(path, real.text(path, accept).await?.into());
        }
        Ok(Self(answers))
    }
}

pub(crate) struct Member {
    discovery: Arc<Discovery>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    version: u64,
    /// As JSON, by resource, namespace and name.
    objects: BTreeMap<[String; 3], Bytes>,
    watches: Vec<(String, mpsc::Sender<Bytes>)>,
    /// The latest events, each with its version and resource.
    history: VecDeque<(u64, String, Bytes)>,
    delay: Duration,
}

fn answer(code: u16, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    *response.status_mut() = code.try_into().unwrap_or_default();
    response
}

fn refuse(code: u16) -> Response<Body> {
    answer(
        code,
        json!({"kind": "Status", "status": "Failure", "code": code, "message": "refused"})
            .to_string(),
    )
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json).unwrap_or_default()
}

/// The conditions of a Deployment that has just rolled out.
fn rolled_out(name: &str) -> Value {
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let condition = |kind, reason, message: &str| json!({"type": kind, "status": "True", "reason": reason, "message": message, "lastUpdateTime": now, "lastTransitionTime": now});
    let progressed = format!("ReplicaSet \"{name}-5d8f7c9b64\" has successfully progressed.");
    json!([
        condition("Available", "MinimumReplicasAvailable", "Deployment has minimum availability."),
        condition("Progressing", "NewReplicaSetAvailable", &progressed),
    ])
}

/// The resource, namespace and name in a path.
fn locate(path: &str) -> [String; 3] {
    let parts: Vec<_> =
        path.split('/').skip(if path.starts_with("/api/") { 3 } else { 4 }).collect();
    let located = match parts[..] {
        ["namespaces", namespace, resource, name] => [resource, namespace, name],
        ["namespaces", namespace, resource] => [resource, namespace, ""],
        [resource, name] => [resource, "", name],
        [resource] => [resource, "", ""],
        _ => [""; 3],
    };
    located.map(Into::into)
}

impl State {
    fn tell(&mut self, resource: &str, kind: &str, object: &[u8]) {
        let event = Bytes::from(
            [b"{\"type\":\"", kind.as_bytes(), b"\",\"object\":", object, b"}\n"].concat(),
        );
        self.watches.retain(|(watched, sender)| {
            !sender.is_closed() && (watched != resource || sender.try_send(event.clone()).is_ok())
        });
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back((self.version, resource.into(), event));
    }

    /// It starts after the version that is asked for, and ends at the time that is asked for.
    fn watch(&mut self, resource: &str, query: &str) -> Response<Body> {
        let number = |name: &str| {
            let value = query.split('&').find_map(|pair| pair.strip_prefix(name));
            value.and_then(|value| value.parse::<u64>().ok()).unwrap_or_default()
        };
        let after = number("resourceVersion=");
        let missed: Vec<_> = (self.history.iter())
            .filter(|(version, kind, _)| *version > after && kind == resource)
            .map(|(.., event)| event.clone())
            .collect();
        let (sender, receiver) = mpsc::channel(WATCH_BACKLOG);
        self.watches.retain(|(_, sender)| !sender.is_closed());
        self.watches.push((resource.into(), sender));
        let frames = futures::stream::iter(missed)
            .chain(ReceiverStream::new(receiver))
            .take_until(tokio::time::sleep(Duration::from_secs(number("timeoutSeconds="))))
            .map(|event| Ok(Frame::data(event)));
        Response::new(StreamBody::new(frames).boxed_unsync())
    }

    fn store(&mut self, resource: &str, mut object: Value) -> Bytes {
        self.version += 1;
        let key =
            [resource, text(&object["metadata"]["namespace"]), name_of(&object)].map(String::from);
        let earlier = self.objects.get(&key).map(|stored| parse(stored)["metadata"]["uid"].take());
        object["metadata"]["uid"] =
            earlier.unwrap_or_else(|| format!("{:032x}", fastrand::u128(..)).into());
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        let json = Bytes::copy_from_slice(object.to_string().as_bytes());
        self.tell(resource, "MODIFIED", &json);
        self.objects.insert(key, json.clone());
        json
    }

    fn list(&self, resource: &str, query: &str) -> Response<Body> {
        let all = self
            .objects
            .iter()
            .filter(|([kind, ..], _)| kind == resource)
            .map(|(_, json)| parse(json));
        // The only selectors that an agent sends, for the kinds that there are here.
        let selected = all.filter(|object| match resource {
            "secrets" => text(&object["type"]).ends_with("store"),
            _ => !query.contains("labelSelector") || object["metadata"]["labels"].is_object(),
        });
        let items: Vec<_> = selected.collect();
        answer(
            200,
            json!({"metadata": {"resourceVersion": self.version.to_string()}, "items": items})
                .to_string(),
        )
    }

    fn apply(&mut self, key: &[String; 3], mut object: Value, is_dry: bool) -> Response<Body> {
        let [resource, namespace, _] = key;
        let home = ["namespaces", "", namespace].map(String::from);
        if !namespace.is_empty() && !self.objects.contains_key(&home) {
            return refuse(404);
        }
        let guard = &object["metadata"]["resourceVersion"];
        if self.objects.get(key).is_some_and(|stored| {
            !guard.is_null() && parse(stored)["metadata"]["resourceVersion"] != *guard
        }) {
            return refuse(409);
        }
        object["metadata"]["managedFields"] = json!([{"manager": "towline", "operation": "Apply"}]);
        if resource == "deployments" {
            let count = &object["spec"]["replicas"];
            object["status"] = json!({"observedGeneration": 1, "replicas": count, "updatedReplicas": count, "readyReplicas": count, "availableReplicas": count, "conditions": rolled_out(name_of(&object))});
            object["metadata"]["generation"] = 1.into();
        }
        answer(200, if is_dry { object.to_string().into() } else { self.store(resource, object) })
    }
}

impl Member {
    pub(crate) fn new(discovery: Arc<Discovery>) -> Arc<Self> {
        let mut state = State { version: 1, ..State::default() };
        state.store("namespaces", namespace("kube-system"));
        let status = json!({
            "allocatable": {"cpu": "64", "memory": "256Gi", "pods": "1000"},
            "conditions": [{"type": "Ready", "status": "True"}],
        });
        state.store("nodes", json!({"metadata": {"name": "node"}, "status": status}));
        Arc::new(Self { discovery, state: Mutex::new(state) })
    }

    pub(crate) fn client(self: &Arc<Self>) -> Client {
        let member = self.clone();
        Client::new(tower::service_fn(move |request| member.clone().serve(request)), "default")
    }

    /// Makes every apply take this long.
    pub(crate) fn set_delay(&self, delay: Duration) {
        self.state.lock().delay = delay;
    }

    /// Gives a Deployment a new status, healthy in every other round.
    pub(crate) fn flap(&self, namespace: &str, name: &str, round: usize) {
        let state = &mut *self.state.lock();
        let key = ["deployments", namespace, name].map(String::from);
        if let Some(mut object) = state.objects.get(&key).map(|stored| parse(stored)) {
            object["status"]["availableReplicas"] = (round % 2).into();
            object["status"]["collisionCount"] = round.into();
            state.store("deployments", object);
        }
    }

    async fn serve(
        self: Arc<Self>,
        request: Request<kube::client::Body>,
    ) -> kube::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let says = |header, part| {
            head.headers
                .get(header)
                .and_then(|value| value.to_str().ok())
                .is_some_and(|value| value.contains(part))
        };
        if path == "/apis" && !says("accept", "apidiscovery") {
            return Ok(answer(200, r#"{"groups": []}"#));
        } else if let Some(copied) = self.discovery.0.get(path) {
            return Ok(answer(200, copied.clone()));
        }
        let (key, body) = (locate(path), parse(&body.collect_bytes().await?));
        let delay = self.state.lock().delay;
        if head.method == "PATCH" && !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }

        let (state, [resource, _, name]) = (&mut *self.state.lock(), &key);
        Ok(match (head.method.as_str(), state.objects.get(&key).cloned()) {
            ("GET", _) if query.contains("watch=true") => state.watch(resource, query),
            ("GET", _) if name.is_empty() => state.list(resource, query),
            ("GET", Some(stored)) => answer(200, stored),
            ("PATCH", _) if says("content-type", "apply") => {
                state.apply(&key, body, query.contains("dryRun"))
            }
            ("PATCH", Some(stored)) => {
                let mut object = parse(&stored);
                json_patch::merge(&mut object, &body);
                answer(200, state.store(resource, object))
            }
            ("POST", _) | ("PUT", Some(_)) => {
                let mut object = body;
                object["metadata"]["namespace"] =
                    Some(key[1].clone()).filter(|name| !name.is_empty()).into();
                answer(200, state.store(resource, object))
            }
            ("DELETE", Some(stored)) => {
                state.objects.remove(&key);
                state.version += 1;
                let mut last = parse(&stored);
                last["metadata"]["resourceVersion"] = state.version.to_string().into();
                state.tell(resource, "DELETED", last.to_string().as_bytes());
                answer(200, stored)
            }
            _ => refuse(404),
        })
    }
}
