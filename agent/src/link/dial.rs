//! Opening a connection to the hub.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::codec::CompressionEncoding;
use tonic::transport::{Channel, Endpoint};
use towline_proto::v1::hub_client::HubClient;
use towline_proto::{HUB_NAME, MAX_MESSAGE_BYTES};

const CONNECT_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Address {
    host: ServerName<'static>,
    port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.rsplit_once(':').and_then(|(host, port)| {
            let host =
                host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
            Some(Self { host: host.to_owned().try_into().ok()?, port: port.parse().ok()? })
        });
        parsed.ok_or("expected HOST:PORT, such as hub.example.com:7443")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.host.to_str(), self.port)
    }
}

/// One connection, which is never reopened: the caller decides when to try again.
pub(crate) async fn dial(
    address: &Address,
    tls: &ClientConfig,
) -> anyhow::Result<HubClient<Channel>> {
    let connect = async {
        let tcp = TcpStream::connect((address.host.to_str().as_ref(), address.port)).await?;
        tcp.set_nodelay(true)?;
        TlsConnector::from(Arc::new(tls.clone())).connect(address.host.clone(), tcp).await
    };
    let connecting = || format!("connecting to {address}");
    let mut connection = Some(
        tokio::time::timeout(CONNECT_DEADLINE, connect)
            .await
            .with_context(connecting)?
            .with_context(connecting)?,
    );
    let connector = tower::service_fn(move |_| {
        std::future::ready(
            connection
                .take()
                .map(TokioIo::new)
                .ok_or_else(|| std::io::Error::other("the connection closed")),
        )
    });
    // The connection is already TLS, so tonic must not add its own.
    let endpoint = Endpoint::from_shared(format!("http://{HUB_NAME}"))?;
    let channel = endpoint.connect_with_connector(connector).await.with_context(connecting)?;
    Ok(HubClient::new(channel)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .send_compressed(CompressionEncoding::Zstd)
        .accept_compressed(CompressionEncoding::Zstd))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_and_a_port() {
        let shown = |text: &str| text.parse::<Address>().ok().map(|address| address.to_string());
        assert_eq!(shown("hub.example.com:7443").unwrap(), "hub.example.com port 7443");
        assert_eq!(shown("[::1]:443").unwrap(), "::1 port 443");
        for wrong in ["hub", "hub:", ":1", "hub:99999", "https://hub:443"] {
            assert_eq!(shown(wrong), None, "{wrong}");
        }
    }
}
