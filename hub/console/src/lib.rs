//! A read-only web console, on loopback, that reads the hub with the user's own kubeconfig.
//!
//! This file serves HTTP. `access` checks each request, and `api` answers the pages in `assets/`, with
//! `fields` for differences. `members` answers what takes the tunnel, with `pod_status` and `log_tail`.

mod access;
mod api;
mod fields;
mod log_tail;
mod members;
mod pod_status;

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use kube::Client;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use towline_process::net;

use self::access::Access;
use self::api::Api;

const MAX_CONNECTIONS: usize = 128;
const HEADER_DEADLINE: Duration = Duration::from_secs(30);
const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    // The address holds the token.
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
];

macro_rules! assets {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../assets/", $name)))),*] };
}

const ASSETS: &[(&str, &str)] = assets!(
    "index.html" "style.css" "icon.svg" "app.js" "store.js" "dom.js" "fleet.js" "grid.js" "workload.js" "cluster.js" "drift.js"
    "releases.js" "filters.js" "names.js" "breadcrumb.js" "pods.js"
);

pub struct Console {
    listener: TcpListener,
    access: Access,
    api: Api,
}

impl Console {
    /// Port 0 takes a free one. An empty namespace shows all of them.
    pub async fn open(client: Client, namespace: &str, port: u16) -> anyhow::Result<Self> {
        let listener = net::listen(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).await?;
        let access =
            Access::new(listener.local_addr().context("finding the console's port")?.port())?;
        Ok(Self { listener, access, api: Api::new(client, namespace) })
    }

    /// The URL to open, with its token.
    pub fn address(&self) -> String {
        self.access.address()
    }

    pub async fn serve(self) -> Infallible {
        let console = Arc::new(self);
        let mut connections = JoinSet::new();
        loop {
            let (tcp, _) = net::accept(&console.listener).await;
            let console = console.clone();
            let service = service_fn(move |request: Request<_>| {
                let console = console.clone();
                let request = request.map(drop);
                async move { Ok::<_, Infallible>(console.answer(&request).await) }
            });
            while connections.try_join_next().is_some() {}
            if connections.len() < MAX_CONNECTIONS {
                let mut server = http1::Builder::new();
                server.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE);
                connections.spawn(server.serve_connection(TokioIo::new(tcp), service));
            }
        }
    }

    async fn answer(&self, request: &Request<()>) -> Response<String> {
        const PLAIN: &str = "text/plain; charset=utf-8";
        let (status, content_type, body) = match self.access.check(request) {
            Err((status, why)) => (status, PLAIN, format!("{why}\n")),
            Ok(path) if let Some(endpoint) = path.strip_prefix("api/") => {
                let query = request.uri().query().unwrap_or_default();
                let (status, body) = self.api.answer(endpoint, query).await;
                (status, if status.is_success() { "application/json" } else { PLAIN }, body)
            }
            Ok(path) => match ASSETS.iter().find(|(name, _)| *name == path || path.is_empty()) {
                Some((name, content)) => (StatusCode::OK, content_type(name), (*content).into()),
                None => (StatusCode::NOT_FOUND, PLAIN, "There is no such page.\n".into()),
            },
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        for (name, value) in HEADERS.into_iter().chain([("content-type", content_type)]) {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    }
}
