//! The fault soak: two hub replicas and three real members, under a stream of changes and of faults.

mod faults;
mod judge;
mod traffic;
mod witness;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use fastrand::Rng;
use tokio::time::{Instant, sleep};

use self::witness::Witness;
use crate::relay::relays;
use crate::{Report, Site};

const NAMESPACE: &str = "soak";
const MEMBERS: [&str; 3] = ["member1", "member2", "member3"];
const HUBS: [&str; 2] = ["hub", "hub2"];
/// Short enough that faults of a few seconds lead to takeovers and failovers.
const TIMERS: [&str; 4] = [
    "--heartbeat-interval=300ms",
    "--heartbeat-grace=2s",
    "--eviction-toleration=1s",
    "--lease-duration=3s",
];
const CONVERGENCE_DEADLINE: Duration = Duration::from_secs(180);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 500)]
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
    let (mut seeds, witness) = (Rng::with_seed(options.seed), Witness::start(&rig));
    let mut traffic = traffic::Traffic::start(&rig.hub, &witness, seeds.fork()).await?;
    converge(&rig, &witness).await?;

    // Faults may all be too short for a failover, so one is made certain.
    faults::force_failover(&rig).await?;
    converge(&rig, &witness).await?;

    let (began, schedule) = (Instant::now(), faults::draw(options.faults, &mut seeds));
    let (over, is_over) = tokio::sync::watch::channel(false);
    let inflict = async {
        let outcome = faults::inflict(&rig, &relays, &schedule).await;
        over.send_replace(true);
        outcome
    };
    let (inflicted, changes) = tokio::join!(inflict, traffic.flow(|| *is_over.borrow()));
    inflicted?;
    let lasted = began.elapsed();
    traffic.mend().await?;
    let convergence = converge(&rig, &witness).await;

    let mut report = Report::new(format!("Soak with seed {}, for {lasted:.0?}", options.seed));
    let mut kinds = BTreeMap::<_, usize>::new();
    schedule.iter().for_each(|fault| *kinds.entry(fault.kind.name()).or_default() += 1);
    let kinds: Vec<_> = kinds.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    report.note(&format!("{} faults", schedule.len()), kinds.join(", "));
    report.some("Creates, edits and deletes on the hub", changes);
    witness.conclude(&mut report).await;
    report.note(
        "Converged after the last fault",
        convergence
            .as_ref()
            .map_or_else(|error| format!("{error:#}"), |took| format!("{took:.1?}")),
    );
    report.none("Failures to converge", convergence.is_err().into());
    Ok(report)
}

async fn converge(rig: &crate::rig::Rig, witness: &Witness) -> anyhow::Result<Duration> {
    let began = Instant::now();
    while let Err(error) = witness.is_converged(rig).await {
        ensure!(
            began.elapsed() < CONVERGENCE_DEADLINE,
            "after {CONVERGENCE_DEADLINE:?}: {error:#}"
        );
        sleep(Duration::from_millis(500)).await;
    }
    Ok(began.elapsed())
}
