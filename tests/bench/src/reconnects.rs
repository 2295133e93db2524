//! Whether links that are cut again and again leave anything behind.

use std::time::Duration;

use tokio::time::sleep;

use crate::crowd::Crowd;
use crate::objects::{CLUSTERS, config_maps, items, policy};
use crate::relay::{Flow, relays};
use crate::rig::{Rig, until};
use crate::timing::until_placed;
use crate::{Report, Site};

/// A replica lets one cluster connect once a second, so the agents go round several.
const HUBS: [&str; 4] = ["hub", "hub2", "hub3", "hub4"];
const AGENT: &str = "member1-agent";
/// With these, each replica sees as many reconnects as each agent does.
const SIMULATED: usize = HUBS.len() - 1;
const BETWEEN_CUTS: Duration = Duration::from_millis(260);
/// A hub keeps a connection this long after its link has ended.
const LINGER: Duration = Duration::from_secs(6);

#[derive(clap::Args)]
pub struct Options {
    /// How many times to cut the links, after a tenth as many to warm up
    #[arg(long, default_value_t = 1000)]
    pub count: usize,
}

pub async fn run(site: &Site, options: &Options) -> anyhow::Result<Report> {
    let (relays, gateway) = relays(&site.dir, HUBS.len()).await?;
    let mut shape = site.shape(1);
    // An agent's wait between tries is no longer than the heartbeat interval.
    (shape.hubs, shape.hub_args) = (HUBS.len(), vec!["--heartbeat-interval=50ms".into()]);
    shape.agent_args = vec![format!("--hub={gateway}")];
    let rig = site.start(&shape).await?;
    let mut crowd = Crowd::new(&rig).await?;
    crowd.grow(&rig, &gateway, SIMULATED).await?;
    let objects = config_maps("held", 100);
    until_placed(&rig, &objects, &[policy(&objects[0], serde_json::json!({}))]).await?;

    let mut readings = Vec::new();
    for count in [options.count / 10, options.count] {
        for _ in 0..count {
            let before = epochs(&rig).await?;
            relays.iter().for_each(|relay| {
                [Flow::Cut, Flow::Open].into_iter().for_each(|flow| relay.set(flow))
            });
            sleep(BETWEEN_CUTS).await;
            let all_back = async || {
                Ok(epochs(&rig).await?.iter().zip(&before).all(|(now, before)| now > before))
            };
            until("every agent to reconnect", Duration::from_millis(20), all_back).await?;
        }
        sleep(LINGER).await;
        readings.push(
            HUBS.iter()
                .chain([&AGENT])
                .map(|process| rig.usage(process))
                .collect::<anyhow::Result<Vec<_>>>()?,
        );
    }

    let mut report = Report::new(format!(
        "{} reconnects of each of {} agents, which hold 100 objects",
        options.count,
        SIMULATED + 1
    ));
    for ((process, before), after) in
        HUBS.iter().chain([&AGENT]).zip(&readings[0]).zip(&readings[1])
    {
        let memory = format!("{process}: memory added to {:.1} MiB", before.mebibytes);
        report.at_most(&memory, after.mebibytes - before.mebibytes, 3.0, " MiB");
        // Which replica holds which link, and how many connections to the API server are pooled, varies.
        let files = format!("{process}: open files added to {}", before.files);
        report.at_most(&files, after.files as f64 - before.files as f64, 8.0, "");
    }
    Ok(report)
}

/// Each cluster's count of its connections.
async fn epochs(rig: &Rig) -> anyhow::Result<Vec<Option<u64>>> {
    let clusters = rig.hub.get(CLUSTERS).await?;
    Ok(items(&clusters["items"])
        .iter()
        .map(|cluster| cluster["status"]["link"]["epoch"].as_u64())
        .collect())
}
