//! The fault soak: two hub replicas and three real members, under a stream of changes and of faults.

mod applications;
mod chronicle;
mod clock;
mod convergence;
mod faults;
mod history;
mod judge;
mod names;
mod stored;
mod traffic;
mod tunnels;
mod witness;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::Instant;

use self::names::{HUBS, MEMBERS};
use self::traffic::Traffic;
use self::tunnels::Tunnels;
use self::witness::Witness;
use crate::objects::name_of;
use crate::relay::{Relay, relays};
use crate::rig::{Rig, eventually};
use crate::{Report, Site, operator};

const RELEASES: &str = "/apis/towline.dev/v1alpha1/releases";
/// Short enough that faults of a few seconds lead to takeovers and failovers.
const TIMERS: [&str; 4] = [
    "--heartbeat-interval=300ms",
    "--heartbeat-grace=2s",
    "--eviction-toleration=1s",
    "--lease-duration=3s",
];

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 2000)]
    pub faults: usize,
    /// Fixes the faults and the changes, though not how they interleave
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

pub async fn run(site: &Site, options: &Options) -> anyhow::Result<Report> {
    let (relays, gateway) = relays(&site.dir, HUBS.len()).await?;
    let mut shape = site.shape(MEMBERS.len());
    (shape.hubs, shape.hub_args) = (HUBS.len(), TIMERS.map(Into::into).into());
    shape.agent_args = vec![format!("--hub={gateway}")];
    let rig = site.start(&shape).await?;
    let _operators: JoinSet<()> = rig.members.iter().cloned().map(operator::run).collect();
    let witness = Witness::start(&rig).await?;

    let mut report = Report::new(format!("Soak with seed {}", options.seed));
    // The history is judged even if the fleet gets stuck, since it may show why.
    let outcome = exercise(&rig, &relays, &witness, options, &mut report).await;
    let history = witness.finish().await?;
    std::fs::write(site.dir.join("history.txt"), chronicle::chronicle(&history))?;
    judge::judge(&history).add_to(&mut report);
    let failure = outcome.err().map(|error| format!("{error:#}"));
    report.none_of("Failures to converge", failure.as_slice());
    Ok(report)
}

async fn exercise(
    rig: &Rig,
    relays: &[Relay],
    witness: &Witness,
    options: &Options,
    report: &mut Report,
) -> anyhow::Result<()> {
    let mut seeds = Rng::with_seed(options.seed);
    let mut traffic = Traffic::start(rig, seeds.fork()).await?;
    converge(rig).await?;

    // Faults may all be too short for a failover, so every application is made to face one.
    faults::force_failovers(rig).await?;
    converge(rig).await?;

    let (began, schedule) = (Instant::now(), faults::draw(options.faults, &mut seeds));
    let (over, is_over) = tokio::sync::watch::channel(false);
    let inflict = async {
        let outcome = faults::inflict(rig, relays, witness, &schedule).await;
        over.send_replace(true);
        outcome
    };
    let tunnels = Tunnels::connect(rig).await?;
    let faults_and_changes = async { tokio::join!(inflict, traffic.flow(|| *is_over.borrow())) };
    let (inflicted, changes) = tokio::select! {
        both = faults_and_changes => both,
        never = tunnels.keep_busy() => match never {},
    };
    inflicted?;
    let mut kinds = BTreeMap::<_, usize>::new();
    schedule.iter().for_each(|fault| *kinds.entry(fault.kind.name()).or_default() += 1);
    let kinds: Vec<_> = kinds.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    report.note(&format!("{} faults in {:.0?}", schedule.len(), began.elapsed()), kinds.join(", "));
    report.some("Creates, edits and deletes on the hub", changes);

    traffic.mend().await?;
    report.note("Converged after the last fault", format!("{:.1?}", converge(rig).await?));
    report.some("Releases after the first", later_releases(rig).await?);
    tunnels.finish(report).await
}

/// Old releases are deleted, so this goes by each policy's highest number.
async fn later_releases(rig: &Rig) -> anyhow::Result<usize> {
    let mut latest = BTreeMap::<String, u64>::new();
    for release in rig.hub.list(RELEASES).await? {
        let policy = name_of(&release).rsplit_once('-').unwrap_or_default().0;
        let highest = latest.entry(policy.into()).or_default();
        *highest = release["spec"]["number"].as_u64().unwrap_or(0).max(*highest);
    }
    Ok(usize::try_from(latest.values().map(|number| number.saturating_sub(1)).sum::<u64>())?)
}

async fn converge(rig: &Rig) -> anyhow::Result<Duration> {
    let began = Instant::now();
    eventually("the fleet to converge", async || convergence::check(rig).await).await?;
    Ok(began.elapsed())
}
