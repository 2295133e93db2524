//! Speaks the protocol directly, as a member that was broken into could.

use futures::StreamExt;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codec::CompressionEncoding;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Status, Streaming};
use towline_proto::v1::agent_message::Body;
use towline_proto::v1::hub_client::HubClient;
use towline_proto::v1::{AgentMessage, Hello, HubMessage};

use super::{ALL, Cluster, Fleet, at};

pub(crate) fn identity_of(member: &Cluster) -> Value {
    member.get(&at("secrets", "towline-system", "towline-agent-identity"))
}

/// One file of an agent's identity, such as `tls.crt`.
pub(crate) fn file_in(identity: &Value, name: &str) -> Vec<u8> {
    serde_json::from_value::<k8s_openapi::ByteString>(identity["data"][name].clone()).unwrap().0
}

#[derive(Clone)]
pub(crate) struct Caller {
    gateway: String,
    ca: Certificate,
    identity: Option<Identity>,
    hello: Hello,
    pub(crate) compresses: bool,
}

pub(crate) struct Link {
    sender: mpsc::Sender<AgentMessage>,
    pub(crate) inbound: Streaming<HubMessage>,
    /// For more calls on the same connection.
    pub(crate) client: HubClient<Channel>,
}

impl Caller {
    /// With the key and certificate of this member's agent.
    pub(crate) fn posing_as(fleet: &Fleet, member: usize) -> Self {
        let secret = identity_of(&fleet.members[member]);
        let field = |name: &str| file_in(&secret, name);
        let hello = Hello {
            cluster: ALL[member].into(),
            member_uid: fleet.members[member].version(&at("namespaces", "", "kube-system")).0,
            capabilities: towline_proto::capabilities(),
            ..Hello::default()
        };
        Self {
            gateway: fleet.sandbox.gateway().split(',').next().unwrap().into(),
            ca: Certificate::from_pem(field("ca.crt")),
            identity: Some(Identity::from_pem(field("tls.crt"), field("tls.key"))),
            hello,
            compresses: false,
        }
    }

    pub(crate) fn without_certificate(&self) -> Self {
        Self { identity: None, ..self.clone() }
    }

    pub(crate) fn without_capability(&self, lacking: &str) -> Self {
        let mut caller = self.clone();
        caller.hello.capabilities.retain(|capability| capability != lacking);
        caller
    }

    pub(crate) fn with_certificate(&self, certificate: String, key: String) -> Self {
        Self { identity: Some(Identity::from_pem(certificate, key)), ..self.clone() }
    }

    pub(crate) async fn channel(&self) -> Channel {
        let tls = ClientTlsConfig::new()
            .domain_name(towline_proto::HUB_NAME)
            .ca_certificate(self.ca.clone());
        let tls = self.identity.iter().cloned().fold(tls, ClientTlsConfig::identity);
        let endpoint = Endpoint::from_shared(format!("https://{}", self.gateway)).unwrap();
        endpoint.tls_config(tls).unwrap().connect().await.unwrap()
    }

    pub(crate) async fn link(&self) -> Result<Link, Status> {
        let (sender, receiver) = mpsc::channel(8);
        sender.send(AgentMessage { body: Some(Body::Hello(self.hello.clone())) }).await.unwrap();
        let mut client = HubClient::new(self.channel().await);
        if self.compresses {
            client = client.send_compressed(CompressionEncoding::Zstd);
        }
        // Hundreds of compressed messages fit in one buffer, and packing them all can outlast the hub's grace period.
        // The first pause makes tonic hand over its buffer. The second lets the connection's task send it.
        let one_at_a_time = ReceiverStream::new(receiver).then(async |message| {
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
            message
        });
        let inbound = client.link(one_at_a_time).await?.into_inner();
        Ok(Link { sender, inbound, client })
    }
}

impl Link {
    pub(crate) async fn send(&self, body: Option<Body>) {
        self.sender.send(AgentMessage { body }).await.unwrap();
    }

    /// Sends these, and returns the reason with which the hub ends the link.
    pub(crate) async fn ended_by(mut self, bodies: impl IntoIterator<Item = Body>) -> Status {
        let send = async {
            for body in bodies {
                if self.sender.send(AgentMessage { body: Some(body) }).await.is_err() {
                    break;
                }
            }
            std::future::pending().await
        };
        let end = async {
            loop {
                match self.inbound.message().await {
                    Ok(message) => assert!(message.is_some(), "the link ended with no reason"),
                    Err(why) => return why,
                }
            }
        };
        tokio::select! {
            why = end => why,
            why = send => why,
        }
    }
}
