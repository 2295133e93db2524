//! One member with a real node: requests through the hub, against sending them to it directly.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::future::try_join_all;
use http::{Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::json;
use tokio::time::{Instant, sleep};
use towline_images::{Image, Packing};
use towline_sandbox::Shape;

use crate::objects::*;
use crate::report::Samples;
use crate::rig::{Rig, eventually};
use crate::server::Server;
use crate::timing::Probe;
use crate::{Report, Site};

const MEMBER: &str = "member1";
const AGENT: &str = "member1-agent";
const IMAGE: &str = "example.com/busybox:bench";
const OBJECT: &str = "/api/v1/namespaces/logs/configmaps/small";
const LOG: &str = "/api/v1/namespaces/logs/pods/talker/log";
/// Under the size at which the kubelet would rotate it.
const LOG_BYTES: usize = 8 << 20;
const LARGE: &str = "/api/v1/namespaces/large/configmaps?watch=true&resourceVersion=0";
const READERS: usize = 4;
const STALLED: usize = 60;
const MEBIBYTE: f64 = (1 << 20) as f64;

#[derive(clap::Args)]
pub struct Options {
    /// How many hub replicas. With two, half of the requests go from one to the other
    #[arg(long, default_value_t = 2)]
    pub hubs: usize,
    /// How many requests each percentile is taken from
    #[arg(long, default_value_t = 1000)]
    pub requests: usize,
    /// How many edits each median is taken from
    #[arg(long, default_value_t = 40)]
    pub edits: usize,
}

pub async fn run(site: &Site, options: &Options) -> anyhow::Result<Report> {
    let rig = site.start(&Shape { hubs: options.hubs, real_nodes: 1, ..site.shape(1) }).await?;
    let mut report =
        Report::new(format!("The tunnel to one member, with {} hub replicas", options.hubs));
    let (direct, tunnel) = (&rig.members[0], &rig.through_hub(MEMBER).await?);
    start_talker(&rig).await?;
    let probe = Probe::place(&rig, MEMBER, options.edits).await?;
    rig.settle().await?;

    let [sent, carried] = in_turns([direct, tunnel], options.requests, OBJECT).await?;
    report.ratio("A GET of 1 KiB, median", carried.median(), sent.median(), Some(3.0));
    report.ratio("... p99", carried.percentile(99), sent.percentile(99), None);
    let [sent, carried] = in_turns([direct, tunnel], 15, LOG).await?;
    let rate = |samples: &Samples| LOG_BYTES as f64 / MEBIBYTE / samples.median().as_secs_f64();
    report.note("One log", format!("{:.0} MiB/s against {:.0} MiB/s", rate(&carried), rate(&sent)));

    let at_rest = probe.edits(&rig).await?.median();
    for (way, server) in [("through the tunnel", tunnel), ("read directly", direct)] {
        let edits = tokio::select! {
            edits = probe.edits(&rig) => edits?,
            Err(error) = try_join_all((0..READERS).map(|_| flood(server))) => return Err(error),
        };
        let what =
            format!("An edit to Ready beside {READERS} floods of logs {way}, against at rest");
        report.ratio(&what, edits.median(), at_rest, None);
    }
    stalled_readers(&rig, tunnel, &probe, at_rest, &mut report).await?;
    Ok(report)
}

/// A pod that writes its log once, so that writing takes nothing from what is measured. The log is random,
/// so compression gains less than it would on a real one.
async fn start_talker(rig: &Rig) -> anyhow::Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join("busybox"));
    let busybox = candidates.find(|file| file.exists()).context("busybox is not on PATH")?;
    let archive = rig.sandbox.dir().join("data/busybox.tar");
    Image::of(IMAGE, "busybox", &busybox).write(&archive, Packing::Plain)?;
    rig.sandbox.load_image(&archive, None)?;

    let script = format!(
        "busybox base64 -w 511 /dev/urandom | busybox head -c {LOG_BYTES}; busybox sleep inf"
    );
    let container = json!({"name": "talker", "image": IMAGE, "args": ["sh", "-c", script]});
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": "logs", "name": "talker"},
        "spec": {"containers": [container]},
    });
    let member = &rig.members[0];
    member.apply(&namespace("logs")).await?;
    member.apply(&config_map("logs", "small", "all")).await?;
    eventually("the pod's log", async || {
        member.apply(&pod).await?;
        let bytes = read(member, LOG).await?;
        ensure!(bytes == LOG_BYTES, "it has {bytes} bytes");
        Ok(())
    })
    .await
}

async fn open(server: &Server, path: &str) -> anyhow::Result<Response<Body>> {
    let response = server.0.send(Request::get(path).body(Body::empty())?).await?;
    ensure!(response.status().is_success(), "{path} was answered with {}", response.status());
    Ok(response)
}

/// Returns the size of the body.
async fn read(server: &Server, path: &str) -> anyhow::Result<usize> {
    let (mut response, mut bytes) = (open(server, path).await?, 0);
    while let Some(frame) = response.frame().await {
        bytes += frame?.data_ref().map_or(0, |data| data.len());
    }
    Ok(bytes)
}

/// Both ways take turns, so that both meet the same machine.
async fn in_turns(servers: [&Server; 2], count: usize, path: &str) -> anyhow::Result<[Samples; 2]> {
    let mut samples = <[Samples; 2]>::default();
    for _ in 0..count {
        let mut sizes = Vec::new();
        for (server, samples) in servers.iter().zip(&mut samples) {
            sleep(Duration::from_millis(10)).await;
            let began = Instant::now();
            sizes.push(read(server, path).await?);
            samples.0.push(began.elapsed());
        }
        ensure!(sizes[0] == sizes[1], "{path} has {sizes:?} bytes, by the two ways");
    }
    Ok(samples)
}

async fn flood(server: &Server) -> anyhow::Result<Infallible> {
    loop {
        read(server, LOG).await?;
    }
}

async fn stalled_readers(
    rig: &Rig,
    tunnel: &Server,
    probe: &Probe,
    at_rest: Duration,
    report: &mut Report,
) -> anyhow::Result<()> {
    // One log would fit in the sockets' buffers on its way, and so stall nothing. These do not.
    let large = |number: usize| {
        let mut object = config_map("large", &format!("large-{number}"), "all");
        object["data"]["value"] =
            String::from_iter((0..900_000).map(|_| fastrand::alphanumeric())).into();
        object
    };
    rig.members[0].apply(&namespace("large")).await?;
    rig.members[0].apply_all(&Vec::from_iter((0..48).map(large))).await?;
    // The member's agent dials this replica first.
    let memory = || anyhow::Ok([rig.usage("hub")?.mebibytes, rig.usage(AGENT)?.mebibytes]);
    let before = memory()?;
    let unread = try_join_all((0..STALLED).map(|_| open(tunnel, LARGE))).await?;
    eventually("the streams to stall", async || {
        let sent = rig.metric(AGENT, "agent_sent_bytes").await?;
        sleep(Duration::from_secs(1)).await;
        ensure!(rig.metric(AGENT, "agent_sent_bytes").await? - sent < 10_000, "they still flow");
        Ok(())
    })
    .await?;
    let edits = probe.edits(rig).await?;
    report.ratio(
        &format!("An edit to Ready beside {STALLED} readers that have stalled"),
        edits.median(),
        at_rest,
        None,
    );
    let open = rig.metric("hub", "hub_tunnel_streams").await?;
    report.none("... of which had ended", STALLED.saturating_sub(open));
    for ((process, before), after) in ["hub replica", "agent"].iter().zip(before).zip(memory()?) {
        report.at_most(
            &format!("... {process}'s memory for each"),
            (after - before) / STALLED as f64,
            2.0,
            " MiB",
        );
    }
    drop(unread);
    Ok(())
}
