//! Passes a request on to the replica that holds the cluster's link.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::bail;
use futures::future::{BoxFuture, select};
use futures::{FutureExt, TryStreamExt};
use http::header::UPGRADE;
use http::{Request, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::copy_bidirectional;
use tokio::time::timeout;

use super::answers::{RESPONSE_DEADLINE, Response};
use super::body;
use super::slots::Slot;
use crate::pki::AccessKey;

const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
const IDLE_CONNECTIONS: usize = 32;

pub(crate) struct Peers(Client<HttpsConnector<HttpConnector>, Incoming>);

impl Peers {
    pub(crate) fn new(key: &AccessKey) -> anyhow::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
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

    /// The request keeps the headers that name its user. `stopped` completes when the replica has lost its Lease.
    pub(super) async fn forward(
        &self,
        replica: SocketAddr,
        mut request: Request<Incoming>,
        slot: Slot,
        mut stopped: BoxFuture<'static, ()>,
    ) -> anyhow::Result<Response> {
        let upgrade =
            request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(&mut request));
        let mut uri = request.uri().clone().into_parts();
        uri.scheme = Some(http::uri::Scheme::HTTPS);
        uri.authority = Some(replica.to_string().parse()?);
        *request.uri_mut() = Uri::from_parts(uri)?;

        let response = tokio::select! {
            response = timeout(RESPONSE_DEADLINE, self.0.request(request)) => response??,
            () = &mut stopped => bail!("it has stopped"),
        };
        let (head, incoming) = response.into_parts();
        let mut response = Response::from_parts(head, Default::default());
        let copy = match upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            Some(user) => copy_both_ways(user, hyper::upgrade::on(&mut response)).boxed(),
            None => {
                let (to_user, body) = body::channel();
                *response.body_mut() = body;
                to_user.copy(incoming.into_data_stream().err_into()).boxed()
            }
        };
        tokio::spawn(async move {
            select(copy, stopped).await;
            drop(slot);
        });
        Ok(response)
    }
}

async fn copy_both_ways(user: OnUpgrade, other: OnUpgrade) -> anyhow::Result<()> {
    let (user, other) = tokio::try_join!(user, other)?;
    copy_bidirectional(&mut TokioIo::new(user), &mut TokioIo::new(other)).await?;
    Ok(())
}
