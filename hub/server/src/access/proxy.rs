//! One request: who it is from, whether there is room for it, and which replica carries it.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use kube::Client;
use tokio::time::timeout;
use towline_api::access::AccessRequest;
use towline_api::crd::CLUSTER;
use towline_proto::tunnel::{Refusal, check_method, encode_headers, request_headers};
use towline_proto::v1::{Grant, TunnelRequest};

use super::answers::{self, Response};
use super::forward::Peers;
use super::grants::Grants;
use super::recheck;
use super::relay::Relay;
use super::route::{Route, route};
use super::slots::{Slot, Slots};
use super::view::{User, Views};
use crate::gateway::{Limit, Limits};
use crate::ha::Replica;
use crate::links::{Assignments, Links, Tunnel};
use crate::watch::Trust;

/// The API server removes these from what a user sends, and sets its own.
const USER: &str = "x-remote-user";
const GROUP: &str = "x-remote-group";
/// How long a replica that is starting keeps a request waiting.
const START_DEADLINE: Duration = Duration::from_secs(5);

/// Who has made the connection.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caller {
    ApiServer,
    Replica,
}

pub(crate) struct Proxy {
    pub(crate) client: Client,
    pub(crate) replica: Arc<Replica>,
    pub(crate) trust: Arc<Trust>,
    pub(crate) assignments: Arc<Assignments>,
    pub(crate) links: Arc<Links>,
    pub(crate) grants: Arc<Grants>,
    pub(crate) slots: Arc<Slots>,
    pub(crate) limits: Arc<Limits>,
    pub(crate) peers: Peers,
    pub(crate) views: Views,
}

fn starting() -> Refusal {
    Refusal::unavailable("this hub replica is starting; try again")
}

fn unnamed() -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, "the API server named no one user")
}

fn not_connected(cluster: &str) -> Refusal {
    Refusal::unavailable(format!(
        "cluster {cluster} is not connected to the hub; `towline explain cluster/{cluster}` says more"
    ))
}

impl Proxy {
    pub(super) async fn answer(
        &self,
        caller: Caller,
        request: Request<Incoming>,
    ) -> Result<Response, Refusal> {
        let (cluster, path) = match route(request.uri())? {
            Route::Groups => return Ok(answers::groups()),
            Route::Group => return Ok(answers::group()),
            Route::Resources => return Ok(answers::resources()),
            Route::OpenApi => return Ok(answers::open_api()),
            Route::View { namespace } => return self.view(namespace, request).await,
            Route::Member { cluster, path } => (cluster, path),
        };
        let sent = tunnel_request(&request, path)?;
        let slot = self.slots.take(&cluster, &sent.user).map_err(|why| self.no_room(why))?;
        match self.links.tunnel(&cluster) {
            Some(tunnel) => self.relay(cluster, tunnel, slot, sent, request).await,
            // A request is passed on only once, so it cannot go round in a circle.
            None if caller == Caller::Replica => Err(not_connected(&cluster)),
            None => self.forward(&cluster, slot, request).await,
        }
    }

    fn no_room(&self, why: String) -> Refusal {
        self.limits.count_refusal(Limit::Streams);
        Refusal::new(StatusCode::TOO_MANY_REQUESTS, why)
    }

    async fn view(
        &self,
        namespace: String,
        request: Request<Incoming>,
    ) -> Result<Response, Refusal> {
        if request.method() != Method::GET {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "a view can only be read"));
        }
        let (name, groups) = identity(request.headers()).ok_or_else(unnamed)?;
        let slot = self.slots.take_view(&namespace, &name).map_err(|why| self.no_room(why))?;
        let user = User::new(name, groups, request.headers());
        self.views.answer(namespace, user, request.uri().query().unwrap_or_default(), slot).await
    }

    async fn relay(
        &self,
        cluster: String,
        tunnel: Arc<Tunnel>,
        slot: Slot,
        mut sent: TunnelRequest,
        request: Request<Incoming>,
    ) -> Result<Response, Refusal> {
        if !tunnel.is_on {
            return Err(Refusal::unavailable(format!(
                "cluster {cluster} has its tunnel switched off, or its agent is too old to have one"
            )));
        }
        let granted = timeout(START_DEADLINE, self.grants.of(&sent.user, &cluster)).await;
        let granted = granted.map_err(|_| starting())?;
        sent.grants = granted.iter().map(|request| grant(request)).collect();
        let revoked = if granted.is_empty() && self.grants.has_just_ended(&sent.user, &cluster) {
            let review = recheck::review(&cluster, &sent);
            recheck::until_refused(self.client.clone(), review, self.grants.lag).boxed()
        } else {
            self.grants.until_ended(granted).boxed()
        };
        Relay { cluster, tunnel, slot, revoked }.answer(sent, request).await
    }

    async fn forward(
        &self,
        cluster: &str,
        slot: Slot,
        request: Request<Incoming>,
    ) -> Result<Response, Refusal> {
        let known = async {
            self.trust.until_listed(&[CLUSTER.plural]).await;
            self.replica.until_others_are_known().await;
        };
        timeout(START_DEADLINE, known).await.map_err(|_| starting())?;
        let Some(stored) = self.assignments.cluster(cluster) else {
            let why = format!("the hub has no cluster {cluster}");
            return Err(Refusal::new(StatusCode::NOT_FOUND, why));
        };
        let holder = stored.status.link.as_ref().map(|link| &link.replica);
        let other = holder.filter(|holder| **holder != self.replica.id);
        let address = other.and_then(|other| self.replica.access_addresses().remove(other));
        let (other, address) = other.zip(address).ok_or_else(|| not_connected(cluster))?;

        let (replica, other) = (self.replica.clone(), other.clone());
        let stopped = async move {
            replica.until_access_addresses(|alive| !alive.contains_key(&other)).await
        };
        let failure = match self.peers.forward(address, request, slot, stopped.boxed()).await {
            Ok(response) => return Ok(response),
            Err(error) => error.root_cause().to_string(),
        };
        Err(Refusal::unavailable(format!(
            "the hub replica that cluster {cluster} is connected to does not answer ({failure}); try again"
        )))
    }
}

fn grant(request: &AccessRequest) -> Grant {
    Grant {
        uid: request.uid().into(),
        namespace: request.namespace().into(),
        name: request.name().into(),
        role: request.spec.role.to_string(),
    }
}

fn tunnel_request<B>(request: &Request<B>, path: String) -> Result<TunnelRequest, Refusal> {
    let method = check_method(request.method().as_str());
    let method = method.map_err(|why| Refusal::new(StatusCode::METHOD_NOT_ALLOWED, why))?;
    let (user, groups) = identity(request.headers()).ok_or_else(unnamed)?;
    let headers = encode_headers(&request_headers(request.headers()));
    Ok(TunnelRequest {
        id: 0,
        method: method.to_string(),
        path,
        headers,
        user,
        groups,
        grants: Vec::new(),
    })
}

fn identity(headers: &HeaderMap) -> Option<(String, Vec<String>)> {
    let text = |value: &HeaderValue| String::from_utf8(value.as_bytes().into()).ok();
    let all = |name| headers.get_all(name).iter().map(text).collect::<Option<Vec<_>>>();
    let [user] = all(USER)?.try_into().ok()?;
    (!user.is_empty()).then_some((user, all(GROUP)?))
}
