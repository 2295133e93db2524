//! The access port. Whoever calls here says who the user is, so only the API server and the other replicas may.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use rustls::pki_types::CertificateDer;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use towline_kube::watch::Watcher;
use towline_process::net;
use towline_proto::tunnel::Refusal;

use super::answers::refused;
use super::proxy::{Caller, Proxy};
use crate::pki::{AccessKey, FrontProxy};

/// The ConfigMap in `kube-system` in which the API server tells aggregated APIs how to know it.
const SETTINGS: &str = "extension-apiserver-authentication";
const MAX_CONNECTIONS: usize = 4096;
/// Connections whose caller is not known yet.
const MAX_STRANGERS: usize = 512;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// Longer than the API server keeps an idle connection, so that it is the one to close it.
const IDLE_DEADLINE: Duration = Duration::from_secs(120);
/// Each of a user's groups is a header.
const MAX_HEADERS: usize = 1024;
const MAX_HEAD_BYTES: usize = 128 << 10;

type KnownProxy = watch::Receiver<Option<FrontProxy>>;

/// HTTP/1.1 only: upgrades need it, and a stream that has its own connection can stall no other.
pub(crate) async fn serve(
    listener: &TcpListener,
    client: Client,
    key: Arc<AccessKey>,
    proxy: Arc<Proxy>,
) {
    let (settings, front_proxy) = watch::channel(None);
    let accept = async {
        let strangers = Arc::new(Semaphore::new(MAX_STRANGERS));
        let mut connections = JoinSet::new();
        loop {
            let (tcp, _) = net::accept(listener).await;
            while connections.try_join_next().is_some() {}
            if connections.len() < MAX_CONNECTIONS
                && let Ok(stranger) = strangers.clone().try_acquire_owned()
            {
                let (key, proxy) = (key.clone(), proxy.clone());
                connections.spawn(connection(tcp, stranger, key, front_proxy.clone(), proxy));
            }
        }
    };
    tokio::join!(follow_settings(client, settings), accept);
}

async fn follow_settings(client: Client, current: watch::Sender<Option<FrontProxy>>) {
    let take_up = |event: Event<ConfigMap>| {
        let (Event::Apply(settings) | Event::InitApply(settings)) = event else { return };
        let front_proxy = FrontProxy::read(&settings.data.unwrap_or_default());
        if front_proxy.is_none() {
            tracing::warn!(
                "the tunnel cannot be used, because the API server has no --requestheader-client-ca-file"
            );
        }
        current.send_replace(front_proxy);
    };
    let config = Config::default().fields(&format!("metadata.name={SETTINGS}"));
    Watcher::new(config).forever(Api::namespaced(client, "kube-system"), take_up).await;
}

async fn identify(
    chain: &[CertificateDer<'_>],
    key: &AccessKey,
    front_proxy: &mut KnownProxy,
) -> Option<Caller> {
    if *chain.first()? == key.certificate {
        return Some(Caller::Replica);
    }
    let known =
        timeout(HANDSHAKE_DEADLINE, front_proxy.wait_for(Option::is_some)).await.ok()?.ok()?;
    known.as_ref()?.accepts(chain).then_some(Caller::ApiServer)
}

async fn connection(
    tcp: TcpStream,
    stranger: OwnedSemaphorePermit,
    key: Arc<AccessKey>,
    mut front_proxy: KnownProxy,
    proxy: Arc<Proxy>,
) {
    let Ok(Ok(tls)) = timeout(HANDSHAKE_DEADLINE, key.acceptor.accept(tcp)).await else { return };
    let chain = tls.get_ref().1.peer_certificates().unwrap_or_default();
    let caller = identify(chain, &key, &mut front_proxy).await;

    let service = service_fn(|request| async {
        let response = match caller {
            Some(caller) => proxy.answer(caller, request).await.unwrap_or_else(refused),
            None => {
                let why =
                    "only the hub's API server may call here, with its front proxy's certificate";
                let mut refusal = refused(Refusal::new(StatusCode::UNAUTHORIZED, why));
                refusal.headers_mut().insert(CONNECTION, http::HeaderValue::from_static("close"));
                refusal
            }
        };
        Ok::<_, Infallible>(response)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).max_headers(MAX_HEADERS).max_buf_size(MAX_HEAD_BYTES);
    if caller.is_some() {
        drop(stranger);
        http.header_read_timeout(IDLE_DEADLINE);
    } else {
        http.header_read_timeout(HANDSHAKE_DEADLINE);
    }
    let _ = http.serve_connection(TokioIo::new(tls), service).with_upgrades().await;
}
