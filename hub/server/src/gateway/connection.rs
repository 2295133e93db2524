//! One connection: its handshake, who is calling, and how long it may stay.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::TryFutureExt;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use jiff::Timestamp;
use rustls::AlertDescription;
use rustls::pki_types::CertificateDer;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codec::CompressionEncoding::Zstd;
use tonic::codegen::Service;
use tonic::{Code, Request, Response, Status, Streaming};
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::HealthService;
use towline_plan::join::{Caller, admit};
use towline_proto::v1::hub_server::{self, HubServer};
use towline_proto::v1::{
    AgentMessage, CheckRequest, CheckResponse, HubMessage, JoinRequest, JoinResponse,
};
use towline_proto::{MAX_MESSAGE_BYTES, compression, fingerprint, tidy};
use towline_runtime::meter::Meter;

use super::limits::{Limit, Place, Source};
use super::{Gateway, join, stream};
use crate::pki::Credential;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// How long a connection may go without a link.
const LINK_DEADLINE: Duration = Duration::from_secs(30);
/// Time for the reason why a link ended to reach its agent.
const LINGER: Duration = Duration::from_secs(5);
const MAX_CALLS: u32 = 4;
/// For all but the link of a cluster that is in the fleet.
const MAX_SMALL_BYTES: usize = 16 << 10;
const ANONYMOUS_WINDOW: u32 = 64 << 10;

pub(super) struct Connection {
    pub(super) gateway: Arc<Gateway>,
    peer: SocketAddr,
    pub(super) meter: Arc<Meter>,
    /// `None` if the caller showed no certificate.
    credential: Option<Result<Credential, Status>>,
    /// A connection gets one try at a link, so the limit on connections bounds those too.
    spent: AtomicBool,
    /// How many links it carries.
    pub(super) links: watch::Sender<usize>,
}

pub(super) async fn serve(
    gateway: Arc<Gateway>,
    acceptor: TlsAcceptor,
    tcp: TcpStream,
    peer: SocketAddr,
    place: Place,
) {
    let meter = Arc::<Meter>::default();
    let tls = match timeout(HANDSHAKE_DEADLINE, acceptor.accept(meter.on(tcp))).await {
        Ok(Ok(tls)) => tls,
        Ok(Err(error)) => return log_failed_handshake(peer, &error),
        Err(_) => return tracing::debug!(%peer, "a TLS handshake timed out"),
    };
    let certificate = tls.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let credential = certificate.map(|certificate| identify(&gateway, certificate));
    let is_known = matches!(&credential, Some(Ok(credential)) if is_in_fleet(&gateway, credential));

    let health = HealthServer::new(HealthService::from_health_reporter(gateway.health.clone()));
    let (links, mut linked) = watch::channel(0);
    let connection = Connection { gateway, peer, meter, credential, links, spent: false.into() };
    let hub = HubServer::new(connection).accept_compressed(Zstd);
    let service = service_fn(move |request: hyper::Request<_>| {
        let (path, compresses) =
            (request.uri().path(), compression::accepts_zstd(request.headers()));
        let most = if is_known && path == "/towline.v1.Hub/Link" {
            MAX_MESSAGE_BYTES
        } else {
            MAX_SMALL_BYTES
        };
        let answer = match path.starts_with("/grpc.health.") {
            true => health.clone().max_decoding_message_size(most).call(request),
            false => hub.clone().max_decoding_message_size(most).call(request),
        };
        answer.map_ok(move |response| {
            let (mut head, body) = response.into_parts();
            let body =
                if compresses { compression::compress(&mut head.headers, body) } else { body };
            hyper::Response::from_parts(head, body)
        })
    });
    let mut http = http2::Builder::new(TokioExecutor::new());
    http.max_concurrent_streams(MAX_CALLS);
    if !is_known {
        http.initial_connection_window_size(ANONYMOUS_WINDOW);
    }
    let overstayed = async {
        if timeout(LINK_DEADLINE, linked.wait_for(|links| *links > 0)).await.is_ok() {
            drop(place);
            drop(linked.wait_for(|links| *links == 0).await);
            sleep(LINGER).await;
        }
    };
    tokio::select! {
        _ = http.serve_connection(TokioIo::new(tls), service) => {}
        () = overstayed => {}
    }
}

fn identify(gateway: &Gateway, certificate: &CertificateDer<'_>) -> Result<Credential, Status> {
    let Gateway { hub, limits, .. } = gateway;
    let verified = hub.authorities.borrow().verify(certificate);
    let credential = verified.map_err(Status::unauthenticated)?;
    // By key, so that a revoked certificate cannot use up its successor's turns.
    limits.links.take(&fingerprint(&credential.facts.key), 1).map_err(|_| {
        Limit::Links
            .refuse(hub, "a cluster may connect once a second; are two agents running for it?")
    })?;
    Ok(credential)
}

/// A removed cluster's certificate still verifies.
fn is_in_fleet(gateway: &Gateway, Credential { facts, .. }: &Credential) -> bool {
    let state = gateway.hub.state.lock();
    let cluster = state.cluster(&facts.name);
    cluster.is_some_and(|cluster| {
        cluster.whole_spec().towline.key_fingerprint == fingerprint(&facts.key)
    })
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
        let (Gateway { hub, limits, joins, .. }, source) =
            (&*self.gateway, Source::of(self.peer.ip()));
        let _turn = joins
            .try_acquire()
            .map_err(|_| Limit::Joins.refuse(hub, "too many clusters are joining at once"))?;
        limits.joins.take(&source, 1).map_err(|_| {
            Limit::Joins.refuse(hub, "too many attempts to join from this address were refused; it may try once a second")
        })?;
        let answer = call.await;
        match answer.as_ref().err().filter(|refusal| {
            !matches!(refusal.code(), Code::FailedPrecondition | Code::Unavailable)
        }) {
            Some(refusal) => {
                tracing::warn!(peer = %self.peer, why = refusal.message(), "refused a join")
            }
            None => limits.joins.give_back_one(&source),
        }
        answer
    }
}

pub(super) fn caller(credential: &Credential, claimed_cluster: &str, member_uid: String) -> Caller {
    Caller {
        cluster: credential.facts.name.clone(),
        key_fingerprint: fingerprint(&credential.facts.key),
        claimed_cluster: tidy(claimed_cluster),
        member_uid,
    }
}

#[tonic::async_trait]
impl hub_server::Hub for Connection {
    type LinkStream = ReceiverStream<Result<HubMessage, Status>>;

    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<JoinResponse>, Status> {
        self.with_token(join::join(&self.gateway, request.into_inner())).await.map(Response::new)
    }

    async fn check(
        &self,
        request: Request<CheckRequest>,
    ) -> Result<Response<CheckResponse>, Status> {
        let (request, mut linked) = (request.into_inner(), false);
        if self.credential.is_none() {
            self.with_token(join::check(&self.gateway, request)).await?;
        } else {
            let caller = caller(self.credential()?, &request.cluster, request.member_uid);
            let cluster = self.gateway.hub.state.lock().cluster(&caller.cluster).cloned();
            admit(&caller, cluster.as_deref()).map_err(Status::permission_denied)?;
            let hub = &self.gateway.hub;
            linked = cluster.is_some_and(|cluster| hub.links.is_linked(&cluster, &hub.replica.id));
        }
        Ok(Response::new(CheckResponse {
            linked,
            hub_version: crate::VERSION.into(),
            now: Timestamp::now().as_second(),
        }))
    }

    async fn link(
        &self,
        request: Request<Streaming<AgentMessage>>,
    ) -> Result<Response<Self::LinkStream>, Status> {
        if self.spent.swap(true, Ordering::Relaxed) {
            let why = "a connection carries one link; open another";
            return Err(Limit::Links.refuse(&self.gateway.hub, why));
        }
        let opened =
            async { stream::open(self, self.credential()?.clone(), request.into_inner()).await };
        let outbound = opened.await.inspect_err(|refusal| {
            // Past a limit or in an outage, the log would be flooded instead.
            if !matches!(refusal.code(), Code::ResourceExhausted | Code::Unavailable) {
                tracing::warn!(peer = %self.peer, why = refusal.message(), "refused a link");
            }
        })?;
        Ok(Response::new(ReceiverStream::new(outbound)))
    }
}
