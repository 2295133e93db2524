//! `/metrics`, `/healthz` and `/readyz`, over plain HTTP.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::{Metric, Registry};
use tokio::task::JoinSet;

use crate::net;

const MAX_CONNECTIONS: usize = 64;
const DEADLINE: Duration = Duration::from_secs(10);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Debug, Clone, clap::Args)]
#[group(id = "monitor")]
pub struct Options {
    /// Where to serve /metrics, /healthz and /readyz (default: nowhere)
    #[arg(long, value_name = "ADDRESS")]
    metrics_listen: Option<SocketAddr>,
}

pub trait Monitored: Send + Sync + 'static {
    fn is_ready(&self) -> bool;

    fn measure(&self, metrics: &mut Metrics);
}

/// One scrape. Each is read afresh from the program's state, so nothing that has gone lingers.
pub struct Metrics(Registry);

fn saturating_i64(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

impl Metrics {
    pub fn add(&mut self, name: &str, help: &str, metric: impl Metric) {
        self.0.register(name, help, metric);
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: impl TryInto<i64>) {
        self.add(name, help, ConstGauge::new(saturating_i64(value)));
    }

    /// `_total` is added to the name.
    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.add(name, help, ConstCounter::new(value));
    }

    /// One series for each value of the label, which must need no escaping.
    pub fn gauges(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        series: impl IntoIterator<Item = (impl Into<String>, impl TryInto<i64>)>,
    ) {
        let family = Family::<[(&str, String); 1], Gauge>::default();
        for (labelled, value) in series {
            family.get_or_create(&[(label, labelled.into())]).set(saturating_i64(value));
        }
        self.add(name, help, family);
    }
}

/// Serves for as long as it is kept. The program is not ready before it shows its state.
pub struct Monitor<T> {
    subject: Arc<Mutex<Weak<T>>>,
    _serving: JoinSet<()>,
}

impl<T: Monitored> Monitor<T> {
    pub async fn start(options: &Options) -> anyhow::Result<Self> {
        let subject = Arc::<Mutex<Weak<T>>>::default();
        let mut serving = JoinSet::new();
        if let Some(address) = options.metrics_listen {
            let listener = net::listen(address).await?;
            tracing::info!(address = %listener.local_addr()?, "serving metrics");
            serving.spawn(serve(listener, subject.clone()));
        }
        Ok(Self { subject, _serving: serving })
    }

    pub fn show(&self, subject: &Arc<T>) {
        *self.subject.lock() = Arc::downgrade(subject);
    }
}

async fn serve<T: Monitored>(listener: tokio::net::TcpListener, subject: Arc<Mutex<Weak<T>>>) {
    let mut connections = JoinSet::new();
    loop {
        let (tcp, _) = net::accept(&listener).await;
        let subject = subject.clone();
        let service = service_fn(move |request| {
            let subject = subject.lock().upgrade();
            let response = answer(request.uri().path(), subject.as_deref());
            std::future::ready(Ok::<_, Infallible>(response))
        });
        while connections.try_join_next().is_some() {}
        if connections.len() < MAX_CONNECTIONS {
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(tcp), service);
            connections.spawn(tokio::time::timeout(DEADLINE, connection));
        }
    }
}

fn answer(path: &str, subject: Option<&impl Monitored>) -> Response<String> {
    let (status, content_type, body) = match path {
        "/metrics" => (StatusCode::OK, OPEN_METRICS, scrape(subject)),
        "/readyz" if !subject.is_some_and(Monitored::is_ready) => {
            (StatusCode::SERVICE_UNAVAILABLE, "text/plain", "not ready; the log says why\n".into())
        }
        "/readyz" | "/healthz" => (StatusCode::OK, "text/plain", "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "text/plain", "try /metrics, /healthz or /readyz\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn scrape(subject: Option<&impl Monitored>) -> String {
    let mut metrics = Metrics(Registry::with_prefix("towline"));
    metrics.gauges("build_info", "Always 1", "version", [(env!("CARGO_PKG_VERSION"), 1)]);
    if let Some(subject) = subject {
        subject.measure(&mut metrics);
    }
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, &metrics.0);
    text
}
