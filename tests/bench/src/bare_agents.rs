//! Agents that have only their link: they join, say what their member offers, and send heartbeats.
//!
//! A whole agent also watches its member, which takes over two cores for 10,000 of them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt};
use hyper_util::rt::TokioIo;
use rcgen::{CertificateParams, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_rustls::TlsConnector;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codec::CompressionEncoding;
use tonic::transport::{Channel, Endpoint};
use towline_kube::retry::Retry;
use towline_proto::v1::agent_message::Body;
use towline_proto::v1::hub_client::HubClient;
use towline_proto::v1::{self, hub_message};
use towline_proto::{HUB_NAME, capabilities};

use crate::crowd::{self, JOINING, USES};
use crate::objects::{items, text};
use crate::rig::{Rig, eventually};

/// As in a whole agent.
const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

/// What the agents have in common.
struct Common {
    gateways: Vec<String>,
    roots: Arc<RootCertStore>,
    /// What each sends after its greeting.
    opening: [Body; 4],
    heartbeat: Body,
}

struct BareAgent {
    common: Arc<Common>,
    hello: v1::Hello,
    tls: Arc<ClientConfig>,
    /// Which gateway it dials first.
    number: usize,
}

/// Joins `count` agents, whose members are like that of the Cluster `model`. They run until the set is dropped.
pub(crate) async fn join(rig: &Rig, model: &Value, count: usize) -> anyhow::Result<JoinSet<()>> {
    let common = Arc::new(Common::new(rig, model).await?);
    let mut agents = JoinSet::new();
    for first in (0..count).step_by(USES) {
        let token = crowd::token(rig).await?;
        let joins = (first..count.min(first + USES)).map(|number| common.join(number, &token));
        let mut joined = futures::stream::iter(joins).buffer_unordered(JOINING);
        while let Some(agent) = joined.try_next().await? {
            agents.spawn(agent.stay_linked());
        }
    }
    Ok(agents)
}

fn survey_of(status: &Value) -> anyhow::Result<v1::Survey> {
    let mut kinds = Vec::new();
    for group in items(&status["apiEnablements"]) {
        kinds.extend(items(&group["resources"]).iter().map(|resource| v1::ApiKind {
            group_version: text(&group["groupVersion"]).into(),
            kind: text(&resource["kind"]).into(),
            resource: text(&resource["name"]).into(),
        }));
    }
    let capacity = v1::Capacity {
        nodes: 1,
        ready_nodes: 1,
        allocatable: serde_json::from_value(status["resourceSummary"]["allocatable"].clone())?,
        ..Default::default()
    };
    Ok(v1::Survey { apis: Some(v1::Apis { kinds }), capacity: Some(capacity) })
}

async fn dial(gateway: &str, tls: Arc<ClientConfig>) -> anyhow::Result<HubClient<Channel>> {
    let tcp = TcpStream::connect(gateway).await?;
    tcp.set_nodelay(true)?;
    let mut connection = Some(TlsConnector::from(tls).connect(HUB_NAME.try_into()?, tcp).await?);
    let once = tower::service_fn(move |_| {
        std::future::ready(connection.take().map(TokioIo::new).context("the connection closed"))
    });
    let endpoint = Endpoint::from_shared(format!("http://{HUB_NAME}"))?;
    let channel = endpoint.connect_with_connector(once).await?;
    Ok(HubClient::new(channel).accept_compressed(CompressionEncoding::Zstd))
}

impl Common {
    async fn new(rig: &Rig, model: &Value) -> anyhow::Result<Self> {
        let secret = rig.hub.get("/api/v1/namespaces/towline-system/secrets/towline-ca").await?;
        let pem = BASE64_STANDARD.decode(text(&secret["data"]["tls.crt"]))?;
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&pem)?)?;
        let kubernetes_version = text(&model["status"]["kubernetesVersion"]).into();
        let heartbeat =
            Body::Heartbeat(v1::AgentHeartbeat { kubernetes_version, ..Default::default() });
        let opening = [
            Body::Inventory(v1::Inventory { holdings: Vec::new(), last: true }),
            Body::Survey(survey_of(&model["status"])?),
            heartbeat.clone(),
            Body::Orphans(v1::Orphans::default()),
        ];
        let gateways = rig.sandbox.gateway().split(',').map(Into::into).collect();
        Ok(Self { gateways, roots: roots.into(), opening, heartbeat })
    }

    fn gateway(&self, turn: usize) -> &str {
        &self.gateways[turn % self.gateways.len()]
    }

    async fn join(self: &Arc<Self>, number: usize, token: &str) -> anyhow::Result<BareAgent> {
        let hello = v1::Hello {
            agent_version: env!("CARGO_PKG_VERSION").into(),
            capabilities: capabilities(),
            cluster: format!("bare-{number:05}"),
            member_uid: format!("{:032x}", fastrand::u128(..)),
        };
        let key = KeyPair::generate()?;
        let signing_request = CertificateParams::default().serialize_request(&key)?;
        let request = v1::JoinRequest {
            token: token.into(),
            cluster: hello.cluster.clone(),
            member_uid: hello.member_uid.clone(),
            certificate_request: signing_request.der().to_vec(),
            agent_version: hello.agent_version.clone(),
        };
        let trusting = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(self.roots.clone());
        let anonymous = Arc::new(trusting.clone().with_no_client_auth());
        // Two replicas that spent one token would conflict.
        let gateway = self.gateway(number / USES);
        let mut granted = v1::JoinResponse::default();
        let ask = async || {
            let mut hub = dial(gateway, anonymous.clone()).await?;
            granted = hub.join(request.clone()).await?.into_inner();
            Ok(())
        };
        eventually("a join", ask).await?;
        let certificate = CertificateDer::from_pem_slice(granted.certificate_pem.as_bytes())?;
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let tls = trusting.with_client_auth_cert(vec![certificate], key)?.into();
        Ok(BareAgent { common: self.clone(), hello, tls, number })
    }
}

impl BareAgent {
    async fn stay_linked(self) {
        let mut retry = Retry::new(FIRST_RETRY, SLOWEST_RETRY);
        for turn in self.number.. {
            let began = Instant::now();
            let mut is_welcomed = false;
            let Err(error) = self.link(self.common.gateway(turn), &mut is_welcomed).await;
            tracing::debug!(cluster = self.hello.cluster, "no link: {error:#}");
            if is_welcomed && began.elapsed() > SLOWEST_RETRY {
                retry.reset();
            }
            retry.wait().await;
        }
    }

    async fn link(&self, gateway: &str, is_welcomed: &mut bool) -> anyhow::Result<Infallible> {
        let mut hub = dial(gateway, self.tls.clone()).await?;
        let (sender, receiver) = mpsc::channel(2);
        let send = async |body| sender.send(v1::AgentMessage { body: Some(body) }).await;
        send(Body::Hello(self.hello.clone())).await?;
        let mut inbound = hub.link(ReceiverStream::new(receiver)).await?.into_inner();
        let first = inbound.message().await?.and_then(|message| message.body);
        let Some(hub_message::Body::Welcome(welcome)) = first else { bail!("it got no Welcome") };
        *is_welcomed = true;
        let talk = async {
            for body in &self.common.opening {
                send(body.clone()).await?;
            }
            loop {
                sleep(Duration::from_millis(welcome.heartbeat_interval_ms)).await;
                send(self.common.heartbeat.clone()).await?;
            }
        };
        let listen = async {
            while inbound.message().await?.is_some() {}
            bail!("the hub closed the stream")
        };
        tokio::select! {
            ended = talk => ended,
            ended = listen => ended,
        }
    }
}
