//! A hub's API server that runs in a pod, as a load balancer would expose it.
//!
//! `kubectl port-forward` cannot stand in for that. It exits when one connection through it is reset, as `exec` may be.

use std::fs::File;
use std::os::fd::AsRawFd;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixStream};

use super::cluster::Cluster;
use super::paths::at;
use super::real::RealFleet;
use super::waiting::block_on;

/// By the socket through which the members' API servers reach pods.
async fn carry(mut user: TcpStream, socket: String, server: String) -> std::io::Result<()> {
    let mut nodes = UnixStream::connect(socket).await?;
    nodes.write_all(format!("CONNECT {server} HTTP/1.1\r\n\r\n").as_bytes()).await?;
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") {
        answer.push(nodes.read_u8().await?);
    }
    user.set_nodelay(true)?;
    copy_bidirectional(&mut user, &mut nodes).await.map(drop)
}

impl RealFleet {
    /// It lasts as long as the API server's pod. The credentials are those of the desk's `hub.kubeconfig`.
    pub(crate) fn expose_hub(&self, host: &Cluster) -> Cluster {
        let pod = host.get(&at("pods", "towline", "towline-apiserver-0"));
        let server = format!("{}:6443", pod["status"]["podIP"].as_str().unwrap());
        let sockets = File::open(self.sandbox.dir().join("data/nodes/sockets")).unwrap();
        let address = block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            tokio::spawn(async move {
                while let Ok((user, _)) = listener.accept().await {
                    // The folder's own path may be too long for a socket.
                    let socket = format!("/proc/self/fd/{}/tunnel", sockets.as_raw_fd());
                    tokio::spawn(carry(user, socket, server.clone()));
                }
            });
            address
        });
        let own = std::fs::read_to_string(self.desk().join("hub.kubeconfig")).unwrap();
        let mut config: Value = serde_saphyr::from_str(&own).unwrap();
        config["clusters"][0]["cluster"]["server"] = format!("https://{address}").into();
        let kubeconfig = self.desk().join("exposed.kubeconfig");
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Cluster::at(&self.sandbox, kubeconfig)
    }
}
