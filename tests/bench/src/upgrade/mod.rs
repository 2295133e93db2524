//! Upgrades from an earlier release, which must delete, restart and change nothing on the members.
//!
//! `run` does that with the earlier release's own program. `reopen` needs only a recording of what
//! that program stored, so the tests can run it.

mod census;
mod checks;
mod expiry;
mod fill;
mod recording;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::json;
use tokio::task::JoinSet;

use self::checks::{Checks, PROBE};
use self::fill::{ABSENT, PRESENT};
pub use self::recording::{Recording, first_loss};
use crate::objects::{is_ready, on, policy};
use crate::rig::{Rig, eventually};
use crate::shop::large_config_map;
use crate::timing::until_placed;
use crate::{Report, Site, operator};

const TIMERS: [&str; 2] = ["--heartbeat-interval=1s", "--heartbeat-grace=10s"];
/// The name and namespace of an object whose Works change their form, while its copies must not change.
const LARGE: &str = "large";
/// By member and name: removals that would cost a claim or pods, if they were plain deletions.
const DELICATE: [(&str, &str); 3] =
    [(ABSENT, "archive"), ("member1", "moved"), ("member1", "orphaned")];

#[derive(clap::Args)]
pub struct Options {
    /// The earlier release's towline
    #[arg(long, value_name = "FILE")]
    from: PathBuf,
    /// Only record what the earlier release stores, in this folder
    #[arg(long, value_name = "DIR")]
    record: Option<PathBuf>,
}

async fn start(site: &Site, towline: &Path) -> anyhow::Result<Rig> {
    let mut shape = site.shape(PRESENT.len() + 1);
    shape.towline = towline.into();
    shape.hub_args = TIMERS.map(Into::into).into();
    site.start(&shape).await
}

/// The sandbox starts Towline through this link, so each process runs what it pointed to at the time.
fn switch(link: &Path, program: &Path) -> anyhow::Result<()> {
    let program =
        program.canonicalize().with_context(|| format!("finding {}", program.display()))?;
    let _ = std::fs::remove_file(link);
    Ok(std::os::unix::fs::symlink(program, link)?)
}

async fn restart(rig: &Rig, process: &str) -> anyhow::Result<()> {
    rig.sandbox.stop(process)?;
    rig.sandbox.start(process).await
}

pub async fn run(site: &Site, options: &Options) -> anyhow::Result<Report> {
    std::fs::create_dir_all(&site.dir)?;
    let link = std::path::absolute(site.dir.join("towline"))?;
    switch(&link, &options.from)?;
    let rig = start(site, &link).await?;
    let _operators: JoinSet<()> = rig.members.iter().cloned().map(operator::run).collect();
    let token = fill::fill(&rig).await?;
    if let Some(folder) = &options.record {
        Recording::take(&rig, &token).await?.write(folder)?;
        return Ok(Report::new(format!("Recorded in {}", folder.display())));
    }
    let large = large_config_map(LARGE, LARGE, 600 << 10);
    until_placed(&rig, std::slice::from_ref(&large), &[policy(&large, on(&PRESENT))]).await?;
    let report = Report::new(format!("Upgrade from {}", options.from.display()));
    let mut checks = Checks::begin(&rig, report).await?;
    checks.allow(LARGE, &[]);

    switch(&link, &site.towline)?;
    restart(&rig, "hub-warden").await?;
    restart(&rig, "hub").await?;
    large_manifest_is_stored_apart(&rig).await?;
    checks.after("The hub is upgraded").await?;

    switch(&link, &options.from)?;
    checks.bring_back_the_absent().await?;
    checks.allow("moved", &PRESENT);
    checks.allow("orphaned", &PRESENT);
    fill::point(&rig, "moved", "member2").await?;
    crate::commands::kubectl(&rig, "-n orphaned delete deployment orphaned --cascade=orphan", "")
        .await?;
    let withheld = checks.removals(&DELICATE, true).await?;
    checks.report.note("Removals that wait for an agent's upgrade, and say so", withheld);
    checks.after("The earlier agents face removals that could cost data").await?;

    switch(&link, &site.towline)?;
    for member in PRESENT.into_iter().chain([ABSENT]) {
        restart(&rig, &format!("{member}-agent")).await?;
    }
    checks.removals(&DELICATE, false).await?;
    checks.policies_are_named().await?;
    checks.after("The agents are upgraded").await?;
    checks.finish(&token).await
}

async fn large_manifest_is_stored_apart(rig: &Rig) -> anyhow::Result<()> {
    eventually("the large manifest to leave its Works", async || {
        for member in PRESENT {
            let work = fill::work(rig, member, LARGE).await?.context("the Work is gone")?;
            let bytes = work.to_string().len();
            ensure!(
                bytes < 4096 && is_ready(&work),
                "{bytes} bytes, and {}",
                work["status"]["phase"]
            );
        }
        Ok(())
    })
    .await
}

/// Starts today's hub and agents on what an earlier release has stored.
pub async fn reopen(site: &Site, mut recording: Recording) -> anyhow::Result<Report> {
    let rig = start(site, &site.towline).await?;
    let members = || PRESENT.into_iter().chain([ABSENT]);
    let controllers: Vec<_> =
        members().chain(["hub"]).map(|cluster| format!("{cluster}-controllers")).collect();
    for member in members() {
        rig.sandbox.stop(&format!("{member}-agent"))?;
    }
    rig.sandbox.stop("hub")?;
    controllers.iter().try_for_each(|process| rig.sandbox.kill(process))?;
    recording.load(&rig).await?;
    // The API server drops any field that today's CRDs lack.
    eventually("the recording to read back whole", async || {
        let lost = recording.lost_in(&Recording::take(&rig, "").await?);
        ensure!(lost.is_empty(), "{lost:#?}");
        Ok(())
    })
    .await?;
    controllers.iter().try_for_each(|process| rig.sandbox.launch(process))?;
    let mut checks = Checks::begin(&rig, Report::new("A recorded release".into())).await?;

    for member in PRESENT {
        rig.sandbox.start(&format!("{member}-agent")).await?;
        opens_its_store(&rig, member, &recording).await?;
    }
    rig.members[0].patch(PROBE, &json!({"data": {"stage": "drifted"}})).await?;
    eventually("a repair without the hub", async || {
        ensure!(rig.members[0].get(PROBE).await?["data"]["stage"] == "filled", "it is drifted");
        Ok(())
    })
    .await?;
    checks.nothing_has_changed("The agents run on their stores").await?;

    rig.sandbox.start("hub").await?;
    checks.policies_are_named().await?;
    checks.after("The hub runs").await?;
    // One for each member is the edit that the check has just made.
    let sent = rig.metric("hub", "hub_sent_manifests").await?;
    checks.report.none("Manifests sent again", sent.saturating_sub(PRESENT.len()));

    checks.bring_back_the_absent().await?;
    checks.removals(&DELICATE[..1], false).await?;
    checks.after("The absent member is back").await?;
    checks.finish(&recording.token).await
}

/// With no hub, an agent knows of an object only from its store.
async fn opens_its_store(rig: &Rig, member: &str, recording: &Recording) -> anyhow::Result<()> {
    let namespace = format!("karmada-es-{member}");
    let works = recording.hub().iter().filter(|work| work["metadata"]["namespace"] == namespace);
    let (works, agent) = (works.count(), format!("{member}-agent"));
    eventually("an agent to check all that it has stored", async || {
        let healthy = rig.metric(&agent, "agent_objects{state=\"healthy\"}").await?;
        let unhealthy = rig.metric(&agent, "agent_objects{state=\"unhealthy\"}").await?;
        ensure!(healthy + unhealthy == works, "{healthy} and {unhealthy} of {works} on {member}");
        Ok(())
    })
    .await
}
