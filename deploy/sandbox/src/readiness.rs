//! Waiting until a process serves.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use anyhow::{bail, ensure};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use towline_runtime::api::{ApiError, call, connect};

use crate::credentials::admin_kubeconfig;
use crate::process::Process;

const DEADLINE: Duration = Duration::from_secs(180);
const CHECK_DEADLINE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(100);
const LOG_LINES_SHOWN: usize = 5;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Readiness {
    EtcdHealthy(String),
    ApiServer(String),
    /// A cluster's controllers have made the default service account.
    Controllers(String),
    Listens(String),
    Logs(String),
    /// An agent has connected, and its Cluster is Ready. Without a hub, it need only have noticed.
    Joined(String),
}

/// `logged` is where this run's part of the log begins.
pub(crate) async fn wait(dir: &Path, process: &Process, logged: u64) -> anyhow::Result<()> {
    let log = || {
        let mut bytes = Vec::new();
        let file = std::fs::File::open(process.log(dir));
        let _ = file.and_then(|mut file| {
            file.seek(SeekFrom::Start(logged)).and_then(|_| file.read_to_end(&mut bytes))
        });
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let began = Instant::now();
    loop {
        let checked = timeout(CHECK_DEADLINE, check(dir, &process.readiness, &log)).await;
        let trouble = match checked.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            _ if !process.is_running(dir) => "ended".into(),
            Ok(()) => return Ok(()),
            Err(error) if began.elapsed() > DEADLINE => {
                format!("is not serving after {DEADLINE:?} ({error:#})")
            }
            Err(_) => {
                sleep(POLL).await;
                continue;
            }
        };
        let log = log();
        let lines: Vec<_> = log.lines().filter(|line| !line.is_empty()).collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n  ");
        bail!(
            "{} {trouble}; the end of {} is:\n  {tail}",
            process.name,
            process.log(dir).display()
        );
    }
}

async fn client(dir: &Path, cluster: &str) -> anyhow::Result<Client> {
    connect(Some(&admin_kubeconfig(dir, cluster)), None).await
}

async fn get(dir: &Path, cluster: &str, path: &str) -> anyhow::Result<String> {
    Ok(call(client(dir, cluster).await?.request_text(http::Request::get(path).body(Vec::new())?))
        .await?)
}

async fn check(dir: &Path, readiness: &Readiness, log: &impl Fn() -> String) -> anyhow::Result<()> {
    match readiness {
        Readiness::EtcdHealthy(address) => {
            let (mut connection, mut answer) = (TcpStream::connect(address).await?, String::new());
            connection.write_all(b"GET /health HTTP/1.0\r\n\r\n").await?;
            connection.read_to_string(&mut answer).await?;
            ensure!(answer.contains(r#""health":"true""#), "etcd is not healthy");
        }
        Readiness::ApiServer(cluster) => drop(get(dir, cluster, "/readyz").await?),
        Readiness::Controllers(cluster) => {
            call(
                Api::<ServiceAccount>::namespaced(client(dir, cluster).await?, "default")
                    .get("default"),
            )
            .await?;
        }
        Readiness::Listens(address) => drop(TcpStream::connect(address).await?),
        Readiness::Logs(line) => ensure!(log().contains(line), "it has not logged {line:?}"),
        Readiness::Joined(cluster) if log().contains("connected to the hub") => {
            let cluster = match get(
                dir,
                "hub",
                &format!("/apis/cluster.karmada.io/v1alpha1/clusters/{cluster}"),
            )
            .await
            {
                Err(error) if matches!(error.downcast_ref(), Some(ApiError::Unreachable(_))) => {
                    return Ok(());
                }
                answer => serde_json::from_str::<Value>(&answer?)?,
            };
            ensure!(cluster["status"]["phase"] == "Ready", "its Cluster is not Ready");
        }
        Readiness::Joined(_) => {
            let hub = crate::Sandbox::open(dir)?;
            let mut hubs =
                hub.record.processes.iter().filter(|process| crate::is_hub(&process.name));
            let hub_is_down = !hubs.any(|process| process.is_running(dir));
            ensure!(
                log().contains("trying again") && (hub_is_down || log().contains("did not accept")),
                "it has not connected"
            );
        }
    }
    Ok(())
}
