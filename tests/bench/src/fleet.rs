//! A large fleet. The hub, its API server, the links and the agents are real; the members are simulated.

use std::time::Duration;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::crowd::Crowd;
use crate::idle::rest;
use crate::objects::*;
use crate::relay::{Flow, Relay};
use crate::report::Samples;
use crate::rig::{Rig, until};
use crate::server::CONCURRENCY;
use crate::timing::{Probe, until_placed};
use crate::watch::{Detail, Watch};
use crate::{Report, Site};

/// Each namespace of the bulk has this many objects, itself included, on as many clusters.
const SQUARE: usize = 10;
const FLAPPING: usize = 200;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u16).range(20..))]
    pub clusters: u16,
    /// How many Works the hub holds when it restarts, besides those of the widely placed object
    #[arg(long, default_value_t = 20_000)]
    pub works: usize,
    /// How many edits each median is taken from
    #[arg(long, default_value_t = 30)]
    pub samples: usize,
    /// For how many seconds to watch the fleet at rest
    #[arg(long, default_value_t = 60)]
    pub idle: u64,
}

pub async fn run(site: &Site, options: &Options) -> anyhow::Result<Report> {
    let (rig, clusters) = (site.start(&site.shape(0)).await?, usize::from(options.clusters));
    let mut report =
        Report::new(format!("{clusters} real agents over mutual TLS, with simulated members"));
    let (mut crowd, began) = (Crowd::new(&rig).await?, Instant::now());
    let relay = Relay::to_replica(site.dir.clone(), 0).await?;
    crowd.grow(&rig, rig.sandbox.gateway(), clusters - 1).await?;
    crowd.grow(&rig, &relay.address, 1).await?;
    report.note("All joined and Ready", format!("{:.1?}", began.elapsed()));
    rig.settle().await?;

    let lapses = crowd.ready.view().lapses;
    rest(&rig, &["hub"], Duration::from_secs(options.idle), (300.0, 10.0), &mut report).await?;
    wide(&rig, &crowd.names[..clusters / 2], &mut report).await?;
    let probe = Probe::place(&rig, &crowd.names[0], options.samples).await?;
    let at_rest = probe.edits(&rig).await?;
    let compare = |report: &mut Report, what: &str, loaded: Samples, most| {
        report.ratio(
            &format!("Edit to Ready {what}, median"),
            loaded.median(),
            at_rest.median(),
            most,
        );
        report.ratio("... and slowest", loaded.percentile(100), at_rest.percentile(100), None);
    };
    compare(
        &mut report,
        "beside a slow agent",
        beside_slow(&rig, &crowd, &relay, &probe).await?,
        Some(2.0),
    );
    compare(
        &mut report,
        "beside a flooding agent",
        beside_flood(&rig, &crowd, &probe).await?,
        Some(2.0),
    );
    let (during, bulk_took) = bulk(&rig, &crowd, &probe, options.works).await?;
    report.note(&format!("{} Works placed and Ready", options.works), format!("{bulk_took:.1?}"));
    let slowest = during.percentile(100);
    compare(&mut report, "during that", during, None);
    report.at_most(
        "... as a share of the whole",
        100.0 * slowest.div_duration_f64(bulk_took),
        10.0,
        "%",
    );
    let [leading, back, stored] = restart(&rig, &crowd, &mut report).await?;
    report.note("After SIGKILL, the hub leads again", format!("{leading:.1?}"));
    report.note("... and every agent is connected", format!("{back:.1?}"));
    report.at_most(
        "An object created as it begins to lead has its Work",
        stored.as_secs_f64(),
        3.0,
        " s",
    );

    ensure!(crowd.ready.view().lists == 1, "the watch on Clusters had a gap");
    report
        .none("Clusters seen not Ready, from idle to the end", crowd.ready.view().lapses - lapses);
    Ok(report)
}

/// Small enough for a test, and with no target for time or memory. One object goes to more clusters
/// than a slice holds, while others wait to be placed, and then the hub restarts.
pub async fn in_small(site: &Site) -> anyhow::Result<Report> {
    let (rig, mut report) =
        (site.start(&site.shape(0)).await?, Report::new("A small fleet".into()));
    let mut crowd = Crowd::new(&rig).await?;
    crowd.grow(&rig, rig.sandbox.gateway(), 80).await?;
    let lapses = crowd.ready.view().lapses;
    Probe::place(&rig, &crowd.names[0], 0).await?;
    let objects = [config_maps("small", 80), vec![config_map("small", "wide", "wide")]].concat();
    let policies = [policy(&objects[0], on(&crowd.names[..1])), policy(&objects[80], json!({}))];
    until_placed(&rig, &objects, &policies).await?;
    restart(&rig, &crowd, &mut report).await?;
    report.none("Clusters seen not Ready", crowd.ready.view().lapses - lapses);
    Ok(report)
}

/// One object on many clusters: first with its Namespace, and then another beside it.
async fn wide(rig: &Rig, clusters: &[String], report: &mut Report) -> anyhow::Result<()> {
    let mut placed = Vec::new();
    for name in ["first", "second"] {
        let object = config_map("wide", name, name);
        let policy = policy(&object, on(clusters));
        let (took, bindings) = until_placed(rig, &[object], &[policy]).await?;
        rig.settle().await?;
        let view = bindings.view();
        placed.push((
            took,
            view.changes,
            view.kept.values().map(|binding| binding.to_string().len()).max(),
        ));
    }
    let floor = write_works(rig, &clusters[0], clusters.len()).await?;
    let count = clusters.len();
    report.ratio(&format!("One object Ready on {count} clusters"), placed[1].0, floor, Some(3.0));
    report.ratio("... with its Namespace, which doubles the Works", placed[0].0, floor, None);
    report.at_most("Writes of its binding", placed[0].1.max(placed[1].1) as f64, 10.0, "");
    report.at_most(
        "Size of its binding",
        placed[1].2.unwrap_or(usize::MAX) as f64 / 1024.0,
        512.0,
        " KiB",
    );
    Ok(())
}

/// Writes copies of a real Work, and then their status, to a namespace that is no cluster's.
async fn write_works(rig: &Rig, cluster: &str, count: usize) -> anyhow::Result<Duration> {
    let works = rig.hub.get(&within(WORKS, &format!("karmada-es-{cluster}"))).await?;
    let real = items(&works["items"])
        .iter()
        .find(|work| work["spec"]["workload"]["manifests"][0]["kind"] == "ConfigMap");
    let real = real.context("the cluster has no Work to copy")?;
    let write =
        async |number: usize| rig.hub.copy_work(real, "floor", &format!("copy-{number}")).await;
    rig.hub.create(&namespace("floor")).await?;
    let began = Instant::now();
    futures::stream::iter(0..count).map(Ok).try_for_each_concurrent(CONCURRENCY, write).await?;
    let took = began.elapsed();
    rig.hub.delete(&within(WORKS, "floor")).await?;
    rig.settle().await?;
    Ok(took)
}

/// The last cluster gets 10 MiB through a link of 2 KiB a second, and takes 5 s over each apply.
async fn beside_slow(
    rig: &Rig,
    crowd: &Crowd,
    relay: &Relay,
    probe: &Probe,
) -> anyhow::Result<Samples> {
    let (last, mut objects) = (crowd.names.len() - 1, config_maps("slow", 100));
    for object in &mut objects {
        object["data"]["payload"] = std::iter::repeat_with(fastrand::alphanumeric)
            .take(100 << 10)
            .collect::<String>()
            .into();
    }
    crowd.members[last].set_delay(Duration::from_secs(5));
    relay.set(Flow::Slow);
    let meanwhile = async {
        let works =
            Watch::names(&rig.hub, &within(WORKS, &format!("karmada-es-{}", crowd.names[last])))
                .await?;
        works.until_count(objects.len()).await?;
        rig.settle().await?;
        let samples = probe.edits(rig).await;
        crowd.members[last].set_delay(Duration::ZERO);
        relay.set(Flow::Open);
        samples
    };
    let policy = [policy(&objects[0], on(&crowd.names[last..]))];
    let (_, samples) = tokio::try_join!(until_placed(rig, &objects, &policy), meanwhile)?;
    rig.settle().await?;
    Ok(samples)
}

/// One cluster's Deployments change their status and health, 1,000 times a second in all.
async fn beside_flood(rig: &Rig, crowd: &Crowd, probe: &Probe) -> anyhow::Result<Samples> {
    let objects: Vec<_> =
        (0..FLAPPING).map(|number| deployment("flood", &format!("app-{number}"), "all")).collect();
    let (_, ready) =
        until_placed(rig, &objects, &[policy(&objects[0], on(&crowd.names[1..2]))]).await?;
    let flood = async {
        let mut ticks = tokio::time::interval(Duration::from_millis(1));
        for (turn, object) in objects.iter().cycle().enumerate() {
            ticks.tick().await;
            crowd.members[1].flap("flood", name_of(object), turn / FLAPPING);
        }
    };
    let measure = async {
        // Every binding has lost its Ready once, which is never put off.
        let lapses = ready.view().lapses;
        ready.until(|view| view.lapses >= lapses + FLAPPING).await?;
        probe.edits(rig).await
    };
    let samples = tokio::select! {
        samples = measure => samples?,
        () = flood => Samples::default(),
    };
    objects.iter().for_each(|object| crowd.members[1].flap("flood", name_of(object), 1));
    ready.until_count(FLAPPING).await?;
    rig.settle().await?;
    Ok(samples)
}

/// Places many namespaces at once, and times the probe's edits until the last is Ready.
async fn bulk(
    rig: &Rig,
    crowd: &Crowd,
    probe: &Probe,
    works: usize,
) -> anyhow::Result<(Samples, Duration)> {
    let names: Vec<_> =
        (0..works.div_ceil(SQUARE * SQUARE)).map(|number| format!("bulk-{number}")).collect();
    let objects: Vec<_> = names.iter().flat_map(|name| config_maps(name, SQUARE - 1)).collect();
    let groups = objects.chunks(SQUARE - 1).zip(crowd.names.chunks_exact(SQUARE).cycle());
    let policies: Vec<_> =
        groups.map(|(objects, clusters)| policy(&objects[0], on(clusters))).collect();
    rig.hub.apply_all(&names.iter().map(|name| namespace(name)).collect::<Vec<_>>()).await?;
    rig.hub.apply_all(&objects).await?;
    let is_done = |binding: &Value| {
        text(&binding["metadata"]["namespace"]).starts_with("bulk-") && is_ready(binding)
    };
    let (ready, began) = (Watch::those(&rig.hub, BINDINGS, is_done).await?, Instant::now());
    rig.hub.apply_all(&policies).await?;
    let mut samples = Samples::default();
    let edit = async {
        while samples.0.is_empty() || ready.view().kept.len() < objects.len() {
            samples.0.extend(probe.some_edits(rig, 1).await?.0);
            sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    };
    let (done, ()) = tokio::try_join!(ready.until_count(objects.len()), edit)?;
    rig.settle().await?;
    Ok((samples, done - began))
}

/// Returns how long the hub took to lead, to have every agent back, and to place a new object.
async fn restart(rig: &Rig, crowd: &Crowd, report: &mut Report) -> anyhow::Result<[Duration; 3]> {
    let (before, sent) = (rig.usage("hub")?, rig.metric("hub", "hub_sent_manifests").await?);
    let version = |work: &Value| Some(work["metadata"]["resourceVersion"].clone());
    let works = Watch::keeping(&rig.hub, WORKS, Detail::Metadata, version).await?;
    let old = works.view().kept.clone();
    let held = old.len();
    ensure!(sent >= held, "the hub counts {sent} manifests for {held} Works");
    report.note(
        &format!("Hub memory with {held} Works"),
        format!("{:.0} MiB, at most {:.0}", before.mebibytes, before.peak_mebibytes),
    );

    rig.sandbox.kill("hub")?;
    let began = Instant::now();
    rig.sandbox.launch("hub")?;
    let often = Duration::from_millis(250);
    let leading =
        until("the hub to lead", often, async || Ok(rig.metric("hub", "hub_leader").await? == 1))
            .await?;
    // The probe's policy selects it.
    let ready = Watch::those(&rig.hub, &within(BINDINGS, "probe"), is_ready).await?;
    let created = Instant::now();
    rig.hub.create(&config_map("probe", "new", "all")).await?;
    let is_back =
        async || Ok(rig.metric("hub", "hub_connected_agents").await? == crowd.names.len());
    let (stored, back) =
        tokio::try_join!(works.until_count(held + 1), until("every agent", often, is_back))?;
    ready.until_count(2).await?;
    rig.settle().await?;

    let rewritten =
        old.iter().filter(|(name, version)| works.view().kept.get(*name) != Some(version)).count();
    report.none("Old Works written again", rewritten);
    report.none(
        "Old manifests sent again",
        rig.metric("hub", "hub_sent_manifests").await?.abs_diff(1),
    );
    let after = rig.usage("hub")?;
    report.note(
        "Hub memory after that",
        format!("{:.0} MiB, at most {:.0}", after.mebibytes, after.peak_mebibytes),
    );
    Ok([leading - began, back - began, stored - created])
}
