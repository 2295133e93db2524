//! One real member with large objects: its agent's memory, and what a small change costs its store.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde_json::json;

use crate::objects::*;
use crate::rig::{Rig, eventually};
use crate::shop::large_config_map;
use crate::timing::{Probe, until_placed};
use crate::{Report, Site};

const AGENT: &str = "member1-agent";

#[derive(clap::Args)]
pub struct Options {
    /// How many ConfigMaps of 900 KiB the member gets
    #[arg(long, default_value_t = 150, value_parser = clap::value_parser!(u16).range(1..))]
    pub objects: u16,
}

pub async fn run(site: &Site, options: &Options) -> anyhow::Result<Report> {
    let (rig, count) =
        (site.start(&site.shape_with_agent_program(1)).await?, usize::from(options.objects));
    let mut report = Report::new(format!("One real member, {count} objects of 900 KiB"));
    let large = |number| large_config_map("heavy", &format!("large-{number}"), 900 << 10);
    let objects: Vec<_> = (0..count).map(large).collect();
    let (took, _) = until_placed(&rig, &objects, &[policy(&objects[0], json!({}))]).await?;
    report.note("All Ready", format!("{took:.1?}"));
    rig.settle().await?;
    report.at_most("Agent memory, at its peak", rig.usage(AGENT)?.peak_mebibytes, 256.0, " MiB");
    report.note("Hub memory, at its peak", format!("{:.0} MiB", rig.usage("hub")?.peak_mebibytes));

    // A stop writes all that the store lacks.
    rig.sandbox.stop(AGENT)?;
    let before = store(&rig).await?;
    rig.sandbox.stop("hub")?;
    rig.sandbox.start(AGENT).await?;
    eventually("the agent to check all that it has stored", async || {
        let healthy = rig.metric(AGENT, "agent_objects{state=\"healthy\"}").await?;
        ensure!(healthy > count, "{healthy} are healthy");
        Ok(())
    })
    .await?;
    rig.sandbox.start("hub").await?;
    Probe::place(&rig, "member1", 0).await?;
    report.at_most("... and after a restart", rig.usage(AGENT)?.peak_mebibytes, 256.0, " MiB");
    rig.sandbox.stop(AGENT)?;

    let after = store(&rig).await?;
    let written = after.iter().filter(|(version, _)| !before.contains_key(*version));
    let written = written.map(|(_, bytes)| bytes).sum::<usize>() as f64 / 1024.0;
    report.at_most(
        "Written to the store for a small object and its Namespace",
        written,
        1024.0,
        " KiB",
    );
    Ok(report)
}

/// The size of each of its Secrets, by resource version.
async fn store(rig: &Rig) -> anyhow::Result<BTreeMap<String, usize>> {
    let path =
        "/api/v1/namespaces/towline-system/secrets?fieldSelector=type%3Dtowline.dev/agent-store";
    let secrets = rig.members[0].list(path).await?;
    let sizes = secrets.iter().map(|secret| {
        (
            text(&secret["metadata"]["resourceVersion"]).into(),
            text(&secret["data"]["data"]).len() / 4 * 3,
        )
    });
    Ok(sizes.collect())
}
