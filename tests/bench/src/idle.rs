//! Very many clusters with nothing placed, on two hub replicas. The members are simulated.

use std::time::Duration;

use anyhow::ensure;
use tokio::time::{Instant, sleep};

use crate::crowd::Crowd;
use crate::rig::{HUBS, Rig, until};
use crate::{Report, Site};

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
    let (rig, crowd) = Crowd::on_two_replicas(site, clusters).await?;
    report.note("All joined and Ready", format!("{:.0?}", began.elapsed()));
    rig.settle().await?;

    let lapses = crowd.ready.view().lapses;
    rest(&rig, Duration::from_secs(options.idle), &mut report).await?;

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

async fn rest(rig: &Rig, span: Duration, report: &mut Report) -> anyhow::Result<()> {
    let usage = || {
        let [first, second] = [rig.usage(HUBS[0])?, rig.usage(HUBS[1])?];
        anyhow::Ok((first.cpu + second.cpu, first.mebibytes + second.mebibytes))
    };
    let (writes, (cpu_before, _)) = (rig.hub.writes().await?, usage()?);
    sleep(span).await;
    let (cpu, mebibytes) = usage()?;
    report.at_most("Memory of both replicas", mebibytes, 500.0, " MiB");
    let share = 100.0 * (cpu - cpu_before).div_duration_f64(span);
    report.at_most("CPU of both replicas", share, 20.0, "% of a core");
    let writes = rig.hub.writes().await?.since(&writes).except("leases");
    report.none("Writes, Leases and markers aside", writes.except("works").total());
    Ok(())
}
