//! Very many clusters with nothing placed, on two hub replicas. All but two of the agents are bare.

use std::time::Duration;

use anyhow::ensure;
use tokio::time::{Instant, sleep};

use crate::crowd::Crowd;
use crate::objects::CLUSTERS;
use crate::rig::{HUBS, Rig, Usage, until};
use crate::{Report, Site, bare_agents};

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u16).range(2..))]
    pub clusters: u16,
    /// For how many seconds to watch the fleet at rest
    #[arg(long, default_value_t = 60)]
    pub idle: u64,
}

pub async fn run(site: &Site, options: &Options) -> anyhow::Result<Report> {
    let clusters = usize::from(options.clusters);
    let mut report = Report::new(format!("{clusters} simulated clusters at rest"));
    let began = Instant::now();
    let (rig, crowd) = Crowd::on_two_replicas(site, HUBS.len()).await?;
    let model = rig.hub.get(&format!("{CLUSTERS}/{}", crowd.names[0])).await?;
    let _agents = bare_agents::join(&rig, &model, clusters - HUBS.len()).await?;
    crowd.ready.until_count(clusters).await?;
    report.note("All joined and Ready", format!("{:.0?}", began.elapsed()));
    rig.settle().await?;

    let lapses = crowd.ready.view().lapses;
    rest(&rig, &HUBS, Duration::from_secs(options.idle), (500.0, 20.0), &mut report).await?;

    HUBS.iter().try_for_each(|hub| rig.sandbox.kill(hub))?;
    let began = Instant::now();
    HUBS.iter().try_for_each(|hub| rig.sandbox.launch(hub))?;
    let is_back = async || {
        let [first, second] = HUBS.map(|hub| rig.metric(hub, "hub_connected_agents"));
        Ok(first.await? + second.await? == clusters)
    };
    let back = until("every agent", Duration::from_secs(1), is_back).await? - began;
    let what = "After both replicas are killed, every agent is back";
    report.at_most(what, back.as_secs_f64(), 120.0, " s");
    crowd.ready.until_count(clusters).await?;
    ensure!(crowd.ready.view().lists == 1, "the watch on Clusters had a gap");
    report.none("Clusters seen not Ready", crowd.ready.view().lapses - lapses);
    for process in ["hub-apiserver", "hub-etcd"] {
        let peak = rig.usage(process)?.peak_mebibytes;
        report.note(&format!("Peak memory of {process}"), format!("{peak:.0} MiB"));
    }
    Ok(report)
}

/// Watches these replicas for `span`, and holds their sum to a number of MiB and a percentage of a core.
pub(crate) async fn rest(
    rig: &Rig,
    hubs: &[&str],
    span: Duration,
    (most_memory, most_cpu): (f64, f64),
    report: &mut Report,
) -> anyhow::Result<()> {
    let usage = || hubs.iter().map(|hub| rig.usage(hub)).collect::<anyhow::Result<Vec<_>>>();
    let cpu = |usage: &[Usage]| usage.iter().map(|one| one.cpu).sum::<Duration>();
    let (writes, before) = (rig.hub.writes().await?, usage()?);
    sleep(span).await;
    let after = usage()?;
    let mebibytes = after.iter().map(|one| one.mebibytes).sum();
    report.at_most("The hub's memory at rest", mebibytes, most_memory, " MiB");
    let share = 100.0 * (cpu(&after) - cpu(&before)).div_duration_f64(span);
    report.at_most("The hub's CPU at rest", share, most_cpu, "% of a core");
    let writes = rig.hub.writes().await?.since(&writes);
    report.none("Writes at rest, Leases and markers aside", writes.at_rest(span, hubs.len()));
    Ok(())
}
