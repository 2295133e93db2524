//! Passes a request on to the replica that holds the cluster's link.

use std::net::SocketAddr;
use std::time::Duration;

use http::header::UPGRADE;
use http::{Request, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::copy_bidirectional;

use super::answers::Response;
use super::slots::Slot;
use crate::pki::AccessKey;

const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
/// A replica whose machine has died sends nothing, so only this ends a quiet stream through it.
const KEEPALIVE: Duration = Duration::from_secs(10);
const IDLE_CONNECTIONS: usize = 32;

pub(crate) struct Peers(Client<HttpsConnector<HttpConnector>, Incoming>);

impl Peers {
    pub(crate) fn new(key: &AccessKey) -> anyhow::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        let tls = HttpsConnectorBuilder::new()
            .with_tls_config(key.client.clone())
            .https_only()
            .with_server_name_resolver(FixedServerNameResolver::new(AccessKey::NAME.try_into()?))
            .enable_http1()
            .wrap_connector(tcp);
        let mut client = Client::builder(TokioExecutor::new());
        client.pool_timer(TokioTimer::new()).pool_max_idle_per_host(IDLE_CONNECTIONS);
        Ok(Self(client.build(tls)))
    }

    /// The request keeps the headers that name its user.
    pub(super) async fn forward(
        &self,
        replica: SocketAddr,
        mut request: Request<Incoming>,
        slot: Slot,
    ) -> anyhow::Result<Response> {
        let upgrade =
            request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(&mut request));
        let mut uri = request.uri().clone().into_parts();
        uri.scheme = Some(http::uri::Scheme::HTTPS);
        uri.authority = Some(replica.to_string().parse()?);
        *request.uri_mut() = Uri::from_parts(uri)?;

        let mut response = self.0.request(request).await?;
        let Some(upgrade) =
            upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS)
        else {
            // The slot is free once the body is dropped.
            let holding_slot = move |error| {
                let _ = &slot;
                anyhow::Error::new(error)
            };
            return Ok(response.map(|body| body.map_err(holding_slot).boxed_unsync()));
        };
        let other = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            if let Ok((user, other)) = tokio::try_join!(upgrade, other) {
                let _ = copy_bidirectional(&mut TokioIo::new(user), &mut TokioIo::new(other)).await;
            }
            drop(slot);
        });
        Ok(response.map(|_| Default::default()))
    }
}
