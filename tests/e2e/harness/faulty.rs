//! A way to a real API server on which the lists and watches of one resource fail.

use std::sync::{Arc, Mutex};

use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use super::{Cluster, block_on, eventually};

#[derive(Default)]
struct State {
    fault: Option<(String, u16)>,
    refused: usize,
    connections: JoinSet<hyper::Result<()>>,
}

pub(crate) struct Faulty {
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
    parts.headers.remove("host");
    Ok(client.send(Request::from_parts(parts, body.collect().await?.to_bytes().into())).await?)
}

impl Faulty {
    pub(crate) fn before(cluster: &Cluster) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, state) =
            (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<State>>::default());
        let (client, shared) = (cluster.client.clone(), state.clone());
        let serve = async move {
            while let Ok((tcp, _)) = listener.accept().await {
                let (client, state) = (client.clone(), shared.clone());
                let service =
                    service_fn(move |request| answer(client.clone(), state.clone(), request));
                let connection = http1::Builder::new().serve_connection(TokioIo::new(tcp), service);
                shared.lock().unwrap().connections.spawn(connection);
            }
        };
        Self { url, state, task: block_on(async { Some(tokio::spawn(serve)) }).unwrap() }
    }

    /// Points a kubeconfig here.
    pub(crate) fn divert(&self, config: &mut Value) {
        config["clusters"][0]["cluster"] = json!({"server": self.url});
        config["users"][0]["user"] = json!({});
    }

    /// Refuses to list this resource from now on.
    pub(crate) fn refuse(&self, resource: &str, code: u16) {
        self.state.lock().unwrap().fault = Some((format!("/{resource}"), code));
    }

    /// Cuts every open watch, and returns once this resource has been refused twice.
    #[track_caller]
    pub(crate) fn fail(&self, resource: &str, code: u16) {
        *self.state.lock().unwrap() =
            State { fault: Some((format!("/{resource}"), code)), ..State::default() };
        eventually(|| {
            (self.state.lock().unwrap().refused >= 2)
                .then_some(())
                .ok_or(format!("nobody lists {resource}"))
        });
    }

    /// Ends every connection, and takes no more.
    pub(crate) fn cut(&self) {
        self.task.abort();
        eventually(|| self.task.is_finished().then_some(()).ok_or("it still listens".into()));
        self.state.lock().unwrap().connections.abort_all();
    }

    pub(crate) fn mend(&self) {
        self.state.lock().unwrap().fault = None;
    }
}

impl Drop for Faulty {
    fn drop(&mut self) {
        self.task.abort();
    }
}
