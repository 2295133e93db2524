//! Waits until a process serves.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};
use towline_kube::api::{ApiError, call, connect};

use crate::nodes::run::NODE_IS_UP;
use crate::process::{Process, Readiness};
use crate::record::Record;
use crate::setup::credentials::admin_kubeconfig;

const DEADLINE: Duration = Duration::from_secs(180);
const CHECK_DEADLINE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(100);
const LOG_LINES_SHOWN: usize = 5;
/// What an agent logs when it has connected, when an attempt has failed, and when the hub refused it.
const AGENT_CONNECTED: &str = "connected to the hub";
const AGENT_RETRIES: &str = "trying again";
const AGENT_REFUSED: &str = "did not accept";

/// `log_start` is the offset at which this run's part of the log begins.
pub(crate) async fn wait(record: &Record, process: &Process, log_start: u64) -> Result<()> {
    let log = || process.read_log(&record.dir, log_start);
    let began = Instant::now();
    let trouble = loop {
        let checked = timeout(CHECK_DEADLINE, check(record, &process.readiness, &log)).await;
        if !process.is_running(&record.dir) {
            break "ended".into();
        }
        let Err(error) = checked.unwrap_or_else(|elapsed| Err(elapsed.into())) else {
            return Ok(());
        };
        if began.elapsed() > DEADLINE {
            break format!("is not serving after {DEADLINE:?} ({error:#})");
        }
        sleep(POLL).await;
    };
    let log = log();
    let lines: Vec<_> = log.lines().filter(|line| !line.is_empty()).collect();
    let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n  ");
    let path = process.log(&record.dir);
    bail!("{} {trouble}; the end of {} is:\n  {tail}", process.name, path.display())
}

async fn get(dir: &Path, cluster: &str, path: &str) -> Result<String> {
    let client = connect(Some(&admin_kubeconfig(dir, cluster)), None).await?;
    Ok(call(client.request_text(http::Request::get(path).body(Vec::new())?)).await?)
}

async fn get_plain(address: &str, path: &str) -> Result<String> {
    let mut connection = TcpStream::connect(address).await?;
    connection.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    let mut answer = String::new();
    connection.read_to_string(&mut answer).await?;
    Ok(answer)
}

async fn check(record: &Record, readiness: &Readiness, log: &impl Fn() -> String) -> Result<()> {
    let dir = &record.dir;
    match readiness {
        Readiness::EtcdHealthy(address) => {
            let answer = get_plain(address, "/health").await?;
            ensure!(answer.contains(r#""health":"true""#), "etcd is not healthy");
        }
        Readiness::Ready(address) => {
            ensure!(get_plain(address, "/readyz").await?.ends_with("ok\n"), "it is not ready");
        }
        Readiness::ApiServer(cluster) => drop(get(dir, cluster, "/readyz").await?),
        Readiness::Controllers(cluster) => {
            get(dir, cluster, "/api/v1/namespaces/default/serviceaccounts/default").await?;
        }
        Readiness::Listens(address) => drop(TcpStream::connect(address).await?),
        Readiness::Logs(line) => ensure!(log().contains(line), "it has not logged {line:?}"),
        Readiness::Node { member, name } => {
            ensure!(log().contains(NODE_IS_UP), "its programs do not serve");
            let node = get(dir, member, &format!("/api/v1/nodes/{name}")).await?;
            let node: Value = serde_json::from_str(&node)?;
            // Kubernetes taints a node for as long as it is not Ready.
            let mut taints = node["spec"]["taints"].as_array().into_iter().flatten();
            let keys = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
            let is_down = taints.any(|taint| keys.iter().any(|key| taint["key"] == *key));
            ensure!(!is_down, "its Node is not Ready");
        }
        Readiness::Joined(cluster) => check_agent(record, cluster, &log()).await?,
    }
    Ok(())
}

/// An agent that has no hub, or that the hub refuses, counts as started once it has noticed.
async fn check_agent(record: &Record, cluster: &str, log: &str) -> Result<()> {
    if !log.contains(AGENT_CONNECTED) {
        let mut hubs = record.processes.iter().filter(|process| process.role() == "hub");
        let cannot_connect =
            !hubs.any(|hub| hub.is_running(&record.dir)) || log.contains(AGENT_REFUSED);
        ensure!(cannot_connect && log.contains(AGENT_RETRIES), "it has not connected");
        return Ok(());
    }
    let path = format!("/apis/cluster.karmada.io/v1alpha1/clusters/{cluster}");
    match get(&record.dir, "hub", &path).await {
        Err(error) if matches!(error.downcast_ref(), Some(ApiError::Unreachable(_))) => {}
        answer => {
            let cluster: Value = serde_json::from_str(&answer?)?;
            ensure!(cluster["status"]["phase"] == "Ready", "its Cluster is not Ready");
        }
    }
    Ok(())
}
