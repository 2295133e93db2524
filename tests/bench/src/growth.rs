//! What ten times the objects, policies or clusters cost. Each size gets a new hub, and simulated members.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use crate::crowd::Crowd;
use crate::objects::{config_map, config_maps, policy};
use crate::timing::until_placed;
use crate::{Report, Site};

/// "About ten times", with room for the noise in two timings.
const MOST: f64 = 12.0;

#[derive(clap::Args)]
pub struct Options {
    /// The smaller size
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..))]
    pub size: u16,
}

#[derive(Debug, Clone, Copy)]
enum Axis {
    /// One policy selects them all, for two clusters.
    Objects,
    /// Each selects one object by its label, all in one namespace.
    Policies,
    /// They join, and get an object that is there already. Then another goes to all.
    Clusters,
}

pub async fn run(site: &Site, options: &Options) -> anyhow::Result<Report> {
    let size = usize::from(options.size);
    let mut report = Report::new(format!("{} against {size}, with simulated members", size * 10));
    for axis in [Axis::Objects, Axis::Policies, Axis::Clusters] {
        let (small, large) = (cost(site, axis, size).await?, cost(site, axis, size * 10).await?);
        report.ratio(&format!("{axis:?}: time to Ready"), large.0, small.0, Some(MOST));
        let memory =
            format!("{axis:?}: hub memory added, {:.1} MiB against {:.1}", large.1, small.1);
        report.at_most(&memory, large.1 / small.1, MOST, " ×");
    }
    Ok(report)
}

/// The time until all is Ready, and the MiB by which the hub grew.
async fn cost(site: &Site, axis: Axis, size: usize) -> anyhow::Result<(Duration, f64)> {
    let rig = site.start(&site.shape(0)).await?;
    let mut crowd = Crowd::new(&rig).await?;
    crowd.grow(&rig, rig.sandbox.gateway(), 2).await?;
    let first = config_maps("warm", 1);
    until_placed(&rig, &first, &[policy(&first[0], json!({}))]).await?;
    rig.settle().await?;

    let (before, began) = (rig.usage("hub")?, Instant::now());
    let own_label =
        |number| config_map("growth", &format!("item-{number}"), &format!("set-{number}"));
    let (objects, policies) = match axis {
        Axis::Objects => (config_maps("growth", size), 1),
        Axis::Policies => ((0..size).map(own_label).collect(), size),
        Axis::Clusters => {
            crowd.grow(&rig, rig.sandbox.gateway(), size).await?;
            (config_maps("growth", 1), 1)
        }
    };
    let policies: Vec<_> =
        objects[..policies].iter().map(|object| policy(object, json!({}))).collect();
    until_placed(&rig, &objects, &policies).await?;
    Ok((began.elapsed(), rig.usage("hub")?.mebibytes - before.mebibytes))
}
