//! One connection: its handshake, who is calling, and how long it may stay.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use jiff::Timestamp;
use rustls::AlertDescription;
use rustls::pki_types::CertificateDer;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codec::CompressionEncoding::Zstd;
use tonic::codegen::Service;
use tonic::{Code, Request, Response, Status, Streaming};
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};
use towline_process::meter::Meter;
use towline_process::net;
use towline_proto::v1::hub_server::{self, HubServer};
use towline_proto::v1::{
    AgentMessage, CheckRequest, CheckResponse, HubMessage, JoinRequest, JoinResponse, TunnelDown,
    TunnelUp, tunnel_up,
};
use towline_proto::{MAX_MESSAGE_BYTES, compression, fingerprint, tunnel};

use super::join::Joins;
use super::limits::{Limit, PendingSlot, Source};
use super::session::{Inbound, Opened, Sessions, caller};
use super::wire::HUB_VERSION;
use crate::links::{Call, Tunnel};
use crate::pki::Credential;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// How long a connection may go without a link.
const LINK_DEADLINE: Duration = Duration::from_secs(30);
/// Time for the reason why a link ended to reach its agent.
const LINGER: Duration = Duration::from_secs(5);
const MAX_ANONYMOUS_CALLS: u32 = 4;
/// For all but the link of a cluster that is in the fleet.
const MAX_SMALL_BYTES: usize = 16 << 10;
const ANONYMOUS_WINDOW: u32 = 64 << 10;
/// How much of one call an agent may send ahead. Its connection has room for all calls at once, so a
/// stalled one holds up no other.
const CALL_WINDOW: u32 = 256 << 10;
const SEND_BUFFER: usize = 64 << 10;

/// What answers the calls on every connection.
pub(crate) struct Gateway {
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) joins: Joins,
    pub(crate) health: HealthReporter,
}

struct Connection {
    gateway: Arc<Gateway>,
    peer: SocketAddr,
    meter: Arc<Meter>,
    /// `None` if the caller showed no certificate.
    credential: Option<Result<Credential, Status>>,
    /// A connection gets one try at a link, so the limit on connections bounds those too.
    has_tried_link: AtomicBool,
    /// 1 while it carries a link.
    links: watch::Sender<usize>,
    /// Of its link.
    tunnel: OnceLock<Arc<Tunnel>>,
}

pub(super) async fn serve(
    gateway: Arc<Gateway>,
    acceptor: TlsAcceptor,
    tcp: TcpStream,
    peer: SocketAddr,
    pending: PendingSlot,
) {
    net::keep_send_queue_short(&tcp);
    let meter = Arc::<Meter>::default();
    // Both are boxed, or this task would keep room for several copies of the TLS state.
    let tls = match timeout(HANDSHAKE_DEADLINE, Box::pin(acceptor.accept(meter.on(tcp)))).await {
        Ok(Ok(tls)) => Box::new(tls),
        Ok(Err(error)) => return log_failed_handshake(peer, &error),
        Err(_) => return tracing::debug!(%peer, "a TLS handshake timed out"),
    };
    let certificate = tls.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let credential = certificate.map(|certificate| identify(&gateway.sessions, certificate));
    let is_known =
        matches!(&credential, Some(Ok(credential)) if gateway.sessions.is_in_fleet(credential));

    let health = HealthServer::new(HealthService::from_health_reporter(gateway.health.clone()));
    let (links, mut linked) = watch::channel(0);
    let connection = Connection {
        gateway,
        peer,
        meter,
        credential,
        links,
        has_tried_link: false.into(),
        tunnel: OnceLock::new(),
    };
    let hub = HubServer::new(connection).accept_compressed(Zstd);
    let service = service_fn(move |request: hyper::Request<_>| {
        let path = request.uri().path();
        let compresses = compression::accepts_zstd(request.headers());
        let most = match path {
            "/towline.v1.Hub/Link" if is_known => MAX_MESSAGE_BYTES,
            "/towline.v1.Hub/Tunnel" if is_known => tunnel::MAX_MESSAGE_BYTES,
            _ => MAX_SMALL_BYTES,
        };
        let answer = if path.starts_with("/grpc.health.") {
            health.clone().max_decoding_message_size(most).call(request)
        } else {
            hub.clone().max_decoding_message_size(most).call(request)
        };
        answer.map_ok(move |response| {
            let (mut head, body) = response.into_parts();
            let body =
                if compresses { compression::compress(&mut head.headers, body) } else { body };
            hyper::Response::from_parts(head, body)
        })
    });
    let mut http = http2::Builder::new(TokioExecutor::new());
    let (calls, window) = if is_known {
        (tunnel::MAX_CALLS, tunnel::MAX_CALLS * CALL_WINDOW)
    } else {
        (MAX_ANONYMOUS_CALLS, ANONYMOUS_WINDOW)
    };
    http.max_concurrent_streams(calls).initial_connection_window_size(window);
    http.initial_stream_window_size(CALL_WINDOW).max_send_buf_size(SEND_BUFFER);
    let idle_too_long = async {
        if timeout(LINK_DEADLINE, linked.wait_for(|links| *links > 0)).await.is_ok() {
            drop(pending);
            drop(linked.wait_for(|links| *links == 0).await);
            sleep(LINGER).await;
        }
    };
    tokio::select! {
        _ = http.serve_connection(TokioIo::new(tls), service) => {}
        () = idle_too_long => {}
    }
}

fn identify(sessions: &Sessions, certificate: &CertificateDer<'_>) -> Result<Credential, Status> {
    let verified = sessions.authorities.borrow().verify(certificate);
    let credential = verified.map_err(Status::unauthenticated)?;
    sessions.limits.charge_link(&fingerprint(&credential.facts.key))?;
    Ok(credential)
}

fn log_failed_handshake(peer: SocketAddr, error: &std::io::Error) {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::AlertReceived(
            AlertDescription::UnknownCA | AlertDescription::CertificateUnknown,
        )) => tracing::warn!(
            %peer,
            "a caller does not trust this hub's CA: its token or identity is another hub's, or it is a proxy that terminates TLS"
        ),
        Some(_) => tracing::warn!(%peer, %error, "a TLS handshake failed"),
        // A port probe ends like this, and is not worth a line.
        None => {}
    }
}

impl Connection {
    fn credential(&self) -> Result<&Credential, Status> {
        match &self.credential {
            Some(verified) => verified.as_ref().map_err(Status::clone),
            None => Err(Status::unauthenticated("a link needs a client certificate; join first")),
        }
    }

    /// Runs a call that shows a token, within the limits on those.
    async fn with_token<T>(
        &self,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let source = Source::of(self.peer.ip());
        let _permit = self.gateway.sessions.limits.charge_join(source)?;
        let answer = call.await;
        match &answer {
            Err(refusal)
                if !matches!(refusal.code(), Code::FailedPrecondition | Code::Unavailable) =>
            {
                tracing::warn!(peer = %self.peer, why = refusal.message(), "refused a join");
            }
            _ => self.gateway.sessions.limits.refund_join(source),
        }
        answer
    }
}

#[tonic::async_trait]
impl hub_server::Hub for Connection {
    type LinkStream = BoxStream<'static, Result<HubMessage, Status>>;
    type TunnelStream = ReceiverStream<Result<TunnelDown, Status>>;

    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<JoinResponse>, Status> {
        self.with_token(self.gateway.joins.join(request.into_inner())).await.map(Response::new)
    }

    async fn check(
        &self,
        request: Request<CheckRequest>,
    ) -> Result<Response<CheckResponse>, Status> {
        let request = request.into_inner();
        let linked = if self.credential.is_none() {
            self.with_token(self.gateway.joins.check(request)).await?;
            false
        } else {
            let caller = caller(self.credential()?, &request.cluster, request.member_uid);
            self.gateway.sessions.is_linked(&caller)?
        };
        let now = Timestamp::now().as_second();
        Ok(Response::new(CheckResponse { linked, hub_version: HUB_VERSION.into(), now }))
    }

    async fn link(
        &self,
        request: Request<Streaming<AgentMessage>>,
    ) -> Result<Response<Self::LinkStream>, Status> {
        if self.has_tried_link.swap(true, Ordering::Relaxed) {
            let why = "a connection carries one link; open another";
            return Err(self.gateway.sessions.limits.refuse(Limit::Links, why));
        }
        let inbound = Inbound { messages: request.into_inner(), meter: self.meter.clone() };
        let sessions = &self.gateway.sessions;
        let open = async { sessions.open(self.credential()?.clone(), inbound, &self.links).await };
        let opened = open.await;
        // Past a limit or in an outage, a line for each refusal would flood the log.
        if let Err(refusal) = &opened
            && !matches!(refusal.code(), Code::ResourceExhausted | Code::Unavailable)
        {
            tracing::warn!(peer = %self.peer, why = refusal.message(), "refused a link");
        }
        let Opened { outgoing, tunnel } = opened?;
        self.tunnel.get_or_init(|| tunnel);
        Ok(Response::new(ReceiverStream::new(outgoing).map(|message| *message).boxed()))
    }

    async fn tunnel(
        &self,
        request: Request<Streaming<TunnelUp>>,
    ) -> Result<Response<Self::TunnelStream>, Status> {
        let unknown = || Status::not_found("no request with that id waits on this connection");
        let tunnel = self.tunnel.get().ok_or_else(unknown)?;
        let mut up = request.into_inner();
        let first = timeout(LINK_DEADLINE, up.message()).await.map_err(|_| unknown())??;
        let Some(tunnel_up::Body::Id(id)) = first.and_then(|message| message.body) else {
            return Err(Status::invalid_argument("a call must begin with its id"));
        };
        let (down, outgoing) = mpsc::channel(1);
        if !tunnel.attach(id, Call { up, down }) {
            return Err(unknown());
        }
        Ok(Response::new(ReceiverStream::new(outgoing)))
    }
}
