//! A proxy in front of a real API server. It can refuse the lists and watches of one resource, or drop a
//! connection's traffic without closing it.

use std::sync::{Arc, Mutex, Weak};

use http::{Method, Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};

use super::{Cluster, block_on, eventually};

#[derive(Default)]
struct State {
    /// The end of the path whose GETs are refused, and the status code that they get.
    fault: Option<(String, u16)>,
    refused: usize,
    ends_watches_early: bool,
    ended_early: usize,
    connections: JoinSet<hyper::Result<()>>,
    open: Vec<Weak<Connection>>,
}

#[derive(Default)]
struct Connection {
    last_request: Mutex<Uri>,
    blackhole: Notify,
}

pub(crate) struct FaultyProxy {
    url: String,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

async fn answer(
    client: Client,
    state: Arc<Mutex<State>>,
    request: Request<Incoming>,
) -> anyhow::Result<Response<Body>> {
    let (mut parts, body) = request.into_parts();
    let fault = state.lock().unwrap().fault.clone();
    if let Some((_, code)) =
        fault.filter(|(path, _)| parts.method == Method::GET && parts.uri.path().ends_with(path))
    {
        state.lock().unwrap().refused += 1;
        let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": "out of order", "code": code});
        return Ok(Response::builder()
            .status(code)
            .body(status.to_string().into_bytes().into())?);
    }
    if let Some((before, after)) = parts.uri.to_string().split_once("timeoutSeconds=") {
        let mut state = state.lock().unwrap();
        if state.ends_watches_early {
            state.ended_early += 1;
            let rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
            parts.uri = format!("{before}timeoutSeconds=1{rest}").parse()?;
        }
    }
    parts.headers.remove("host");
    Ok(client.send(Request::from_parts(parts, body.collect().await?.to_bytes().into())).await?)
}

impl FaultyProxy {
    pub(crate) fn in_front_of(cluster: &Cluster) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let (client, shared) = (cluster.client.clone(), state.clone());
        let serve = async move {
            while let Ok((tcp, _)) = listener.accept().await {
                let (client, state) = (client.clone(), shared.clone());
                let connection = Arc::<Connection>::default();
                let noted = connection.clone();
                let service = service_fn(move |request: Request<Incoming>| {
                    *noted.last_request.lock().unwrap() = request.uri().clone();
                    answer(client.clone(), state.clone(), request)
                });
                let mut state = shared.lock().unwrap();
                state.open.push(Arc::downgrade(&connection));
                state.connections.spawn(async move {
                    let mut serving =
                        http1::Builder::new().serve_connection(TokioIo::new(tcp), service);
                    tokio::select! {
                        served = &mut serving => served,
                        () = connection.blackhole.notified() => std::future::pending().await,
                    }
                });
            }
        };
        Self { url, state, task: block_on(async { Some(tokio::spawn(serve)) }).unwrap() }
    }

    /// Points a kubeconfig at this proxy.
    pub(crate) fn divert(&self, config: &mut Value) {
        config["clusters"][0]["cluster"] = json!({"server": self.url});
        config["users"][0]["user"] = json!({});
    }

    /// Refuses to list this resource from now on.
    pub(crate) fn refuse_lists(&self, resource: &str, code: u16) {
        self.state.lock().unwrap().fault = Some((format!("/{resource}"), code));
    }

    /// Forbids every read, as an API server does that has yet to read its RBAC.
    pub(crate) fn forbid_reads(&self) {
        self.state.lock().unwrap().fault = Some((String::new(), 403));
    }

    pub(crate) fn client(&self) -> Client {
        block_on(async { Client::try_from(kube::Config::new(self.url.parse().unwrap())) }).unwrap()
    }

    /// From now on the server ends each new watch after a second, as it does one that is read slowly.
    pub(crate) fn end_watches_early(&self) {
        self.state.lock().unwrap().ends_watches_early = true;
    }

    /// How many watches have been started since.
    pub(crate) fn ended_early(&self) -> usize {
        self.state.lock().unwrap().ended_early
    }

    /// Cuts every open watch, and returns once this resource has been refused twice.
    #[track_caller]
    pub(crate) fn break_watches(&self, resource: &str, code: u16) {
        *self.state.lock().unwrap() =
            State { fault: Some((format!("/{resource}"), code)), ..State::default() };
        self.until_refused(2);
    }

    /// Waits until this many more requests have been refused.
    #[track_caller]
    pub(crate) fn until_refused(&self, more: usize) {
        let refused = || self.state.lock().unwrap().refused;
        let wanted = refused() + more;
        eventually(|| {
            if refused() >= wanted { Ok(()) } else { Err("nobody lists the resource".into()) }
        });
    }

    /// The connections that are open now, idle ones too, carry nothing more and never close. New ones
    /// work. This is what a NAT does when it loses its table.
    #[track_caller]
    pub(crate) fn blackhole(&self) {
        self.blackhole_where(|_| true);
    }

    /// The same, only for the watches on one resource.
    #[track_caller]
    pub(crate) fn blackhole_watches(&self, resource: &str) {
        self.blackhole_where(|uri| {
            uri.path().ends_with(&format!("/{resource}"))
                && uri.query().is_some_and(|query| query.contains("watch=true"))
        });
    }

    #[track_caller]
    fn blackhole_where(&self, is_chosen: impl Fn(&Uri) -> bool) {
        eventually(|| {
            let state = self.state.lock().unwrap();
            let open = state.open.iter().filter_map(Weak::upgrade);
            let chosen: Vec<_> =
                open.filter(|open| is_chosen(&open.last_request.lock().unwrap())).collect();
            for connection in &chosen {
                connection.blackhole.notify_one();
            }
            if chosen.is_empty() { Err("there is no such connection".into()) } else { Ok(()) }
        });
    }

    /// Ends every connection, and takes no more.
    pub(crate) fn shut_down(&self) {
        self.task.abort();
        eventually(|| self.task.is_finished().then_some(()).ok_or("it still listens".into()));
        self.state.lock().unwrap().connections.abort_all();
    }

    /// Stops refusing.
    pub(crate) fn recover(&self) {
        self.state.lock().unwrap().fault = None;
    }
}

impl Drop for FaultyProxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}
