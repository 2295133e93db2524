//! A sandbox, and readings of its processes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};
use towline_sandbox::{Guard, Sandbox, Shape};

use crate::objects::text;
use crate::server::Server;

/// The sandbox's names for two hub replicas.
pub(crate) const HUBS: [&str; 2] = ["hub", "hub2"];
const DEADLINE: Duration = Duration::from_secs(900);
/// For what should take seconds.
const SHORT_DEADLINE: Duration = Duration::from_secs(240);
/// Linux reports CPU time in these, whatever its own clock is.
const TICK: Duration = Duration::from_millis(10);

/// What to measure, and where.
pub struct Site {
    pub towline: PathBuf,
    pub dir: PathBuf,
}

pub(crate) struct Rig {
    pub(crate) sandbox: Sandbox,
    pub(crate) towline: PathBuf,
    pub(crate) hub: Server,
    pub(crate) members: Vec<Server>,
    _guard: Guard,
}

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) cpu: Duration,
    /// Resident, with the program's own code.
    pub(crate) mebibytes: f64,
    pub(crate) peak_mebibytes: f64,
    pub(crate) files: usize,
}

impl Site {
    pub(crate) fn shape(&self, members: usize) -> Shape {
        Shape::new(self.towline.clone(), members)
    }

    /// With the smaller program that an agent's image has. It must be beside `towline`.
    pub(crate) fn shape_with_agent_program(&self, members: usize) -> Shape {
        Shape { agent: Some(self.towline.with_file_name("towline-agent")), ..self.shape(members) }
    }

    pub(crate) async fn start(&self, shape: &Shape) -> anyhow::Result<Rig> {
        // Each simulated agent holds a connection.
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
        let (sandbox, guard) = Sandbox::up(&self.dir, shape).await?;
        let mut members = Vec::new();
        for number in 1..=shape.members {
            members.push(Server::connect(&sandbox.kubeconfig(&format!("member{number}"))).await?);
        }
        let hub = Server::connect(&sandbox.kubeconfig("hub")).await?;
        Ok(Rig { sandbox, towline: self.towline.clone(), hub, members, _guard: guard })
    }
}

/// Sends a plain HTTP request, and returns the connection for its answer.
pub(crate) async fn send(
    address: &str,
    request_line: &str,
    body: &str,
) -> anyhow::Result<TcpStream> {
    let mut connection = TcpStream::connect(address).await?;
    let request =
        format!("{request_line} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    connection.write_all(request.as_bytes()).await?;
    Ok(connection)
}

/// The body of the answer to a plain HTTP request.
pub(crate) async fn http(address: &str, request_line: &str, body: &str) -> anyhow::Result<String> {
    let (mut connection, mut answer) = (send(address, request_line, body).await?, String::new());
    connection.read_to_string(&mut answer).await?;
    Ok(answer.split_once("\r\n\r\n").context("the answer has no body")?.1.into())
}

/// Polls, for what no watch shows.
pub(crate) async fn until(
    what: &str,
    every: Duration,
    mut is_so: impl AsyncFnMut() -> anyhow::Result<bool>,
) -> anyhow::Result<Instant> {
    let began = Instant::now();
    loop {
        match is_so().await {
            Ok(true) => return Ok(Instant::now()),
            last => ensure!(began.elapsed() < DEADLINE, "still waiting for {what}: {last:?}"),
        }
        sleep(every).await;
    }
}

/// Polls until `check` succeeds. At the deadline, it fails with what `check` last said.
pub(crate) async fn eventually(
    what: &str,
    mut check: impl AsyncFnMut() -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let began = Instant::now();
    loop {
        let asked = Instant::now();
        let Err(error) = check().await else { return Ok(()) };
        ensure!(began.elapsed() < SHORT_DEADLINE, "still waiting for {what}: {error:#}");
        // Asking takes from the cores that the answer is waiting for.
        sleep((asked.elapsed() * 4).clamp(Duration::from_millis(300), Duration::from_secs(2)))
            .await;
    }
}

impl Rig {
    /// A member's API server, as the hub's administrator reaches it through the tunnel.
    pub(crate) async fn through_hub(&self, member: &str) -> anyhow::Result<Server> {
        let mut config: Value =
            serde_saphyr::from_str(&std::fs::read_to_string(self.sandbox.kubeconfig("hub"))?)?;
        let server = &mut config["clusters"][0]["cluster"]["server"];
        let hub = text(server);
        *server = format!("{hub}/apis/access.towline.dev/v1alpha1/clusters/{member}/proxy").into();
        let path = self.sandbox.dir().join(format!("pki/{member}-through-hub.kubeconfig"));
        std::fs::write(&path, config.to_string())?;
        Server::connect(&path).await
    }

    pub(crate) fn usage(&self, process: &str) -> anyhow::Result<Usage> {
        let pid = self.sandbox.pid(process)?.with_context(|| format!("{process} has ended"))?;
        let [stat, status] =
            ["stat", "status"].map(|file| std::fs::read_to_string(format!("/proc/{pid}/{file}")));
        let (stat, status) = (stat?, status?);
        let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks = after_name.skip(11).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?;
        let mebibytes = |field: &str| {
            let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
            anyhow::Ok(line.context("no figure for memory")?.trim().parse::<f64>()? / 1024.0)
        };
        Ok(Usage {
            cpu: TICK * ticks,
            mebibytes: mebibytes("VmRSS:")?,
            peak_mebibytes: mebibytes("VmHWM:")?,
            files: std::fs::read_dir(format!("/proc/{pid}/fd"))?.count(),
        })
    }

    /// The sum of a hub's or an agent's series whose names begin so.
    pub(crate) async fn metric(&self, process: &str, name: &str) -> anyhow::Result<usize> {
        let address = self.sandbox.monitor(process).context("it serves no metrics")?;
        let metrics = http(address, "GET /metrics", "").await?;
        let series = metrics.lines().filter(|line| {
            line.strip_prefix("towline_").is_some_and(|line| line.starts_with(name))
        });
        let values = series.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok());
        values
            .reduce(|sum, value| sum + value)
            .with_context(|| format!("{process} has no metric {name}"))
    }

    /// Returns once the hub has had nothing to do, Events included, for longer than it puts anything off.
    pub(crate) async fn settle(&self) -> anyhow::Result<()> {
        let mut busy = Instant::now();
        let is_quiet = async || {
            if self.metric("hub", "hub_queue_depth").await? > 0 {
                busy = Instant::now();
            }
            Ok(busy.elapsed() > Duration::from_secs(6))
        };
        until("the hub's queues to empty", Duration::from_millis(250), is_quiet).await.map(drop)
    }
}
