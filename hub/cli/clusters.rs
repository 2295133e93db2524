//! `towline cordon`, `uncordon`, `drain` and `remove`. Each only edits the Cluster; the hub does the rest.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::Client;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use towline_api::binding::Binding;
use towline_api::cluster::{Cluster, Effect, Taint};
use towline_api::crd::{CLUSTER, WORK};
use towline_api::keys::{CORDONED, DRAINING};
use towline_api::object::ObjectKey;
use towline_api::status::{EVICTION_SUPPRESSED, Phase, READY, Truth};
use towline_api::work::Work;
use towline_plan::names::execution_namespace;
use towline_runtime::api::{call, found};

use crate::{POLL, hub, say, say_plainly};

const MAX_CONFLICTS: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Named {
    cluster: String,
}

#[derive(clap::Args)]
pub(crate) struct Drain {
    cluster: String,
    /// How long to wait. The drain goes on afterwards
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Duration,
}

#[derive(clap::Args)]
pub(crate) struct Remove {
    #[command(flatten)]
    drain: Drain,
    /// First delete what Towline placed there, even what has nowhere else to go
    #[arg(long)]
    purge: bool,
}

async fn read(client: &Client, name: &str) -> anyhow::Result<Cluster> {
    let cluster = if towline_plan::names::is_label(name) {
        hub::get(client, &CLUSTER, "", name).await?
    } else {
        None
    };
    cluster
        .with_context(|| format!("there is no cluster {name:?}; `kubectl get clusters` lists them"))
}

/// The hub writes taints too, so the change is made again if it came between.
async fn edit(client: &Client, name: &str, spec: impl Fn(Cluster) -> Value) -> anyhow::Result<()> {
    for _ in 0..MAX_CONFLICTS {
        let cluster = read(client, name).await?;
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": cluster.metadata.resource_version.clone()}, "spec": spec(cluster)}),
        );
        match call(hub::api(client, &CLUSTER, "").patch(name, &PatchParams::default(), &patch))
            .await
        {
            Err(error) if error.is_conflict() => {}
            outcome => {
                return outcome.map(drop).with_context(|| format!("changing cluster {name}"));
            }
        }
    }
    bail!("cluster {name} keeps changing; try again")
}

async fn taint(client: &Client, name: &str, added: &[(&str, Effect)]) -> anyhow::Result<()> {
    edit(client, name, |cluster| {
        let stored = cluster.spec.taints;
        let new = added.iter().filter(|(key, effect)| !stored.iter().any(|taint| taint.key == *key && taint.effect == *effect));
        json!({"taints": stored.iter().cloned().chain(new.map(|(key, effect)| Taint::new(key, *effect))).collect::<Vec<_>>()})
    })
    .await
}

pub(crate) async fn cordon(client: &Client, Named { cluster }: Named) -> anyhow::Result<()> {
    taint(client, &cluster, &[(CORDONED, Effect::NoSchedule)]).await?;
    say(format_args!("{cluster} is cordoned: it keeps what it has, and gets nothing new."));
    Ok(())
}

pub(crate) async fn uncordon(client: &Client, Named { cluster }: Named) -> anyhow::Result<()> {
    edit(client, &cluster, |mut cluster| {
        cluster.spec.taints.retain(|taint| ![CORDONED, DRAINING].contains(&taint.key.as_str()));
        json!({"taints": cluster.spec.taints, "towline": {"purge": null}})
    })
    .await?;
    say(format_args!("{cluster} is uncordoned."));
    Ok(())
}

/// A copy that is still on the cluster.
enum Fate {
    Moving(String),
    Stays(String),
    /// It goes when what needs it does.
    Follows,
}

fn fate(work: &Work, binding: Option<&Binding>, cluster: &Cluster) -> Option<Fate> {
    let extras = &work.spec.towline;
    if extras.follows_contents || extras.remove && cluster.status.common.phase != Phase::Ready {
        return None;
    }
    let Some(binding) = binding.filter(|_| !extras.remove && work.is_from_template()) else {
        return Some(if extras.remove {
            Fate::Moving(work.status.common.message(READY).into())
        } else {
            Fate::Stays("it has no binding".into())
        });
    };
    let (status, name) = (&binding.status.common, cluster.name());
    let names_it =
        status.message(EVICTION_SUPPRESSED).contains(&format!("{name} has the NoExecute taint"));
    let is_finishing =
        status.condition(EVICTION_SUPPRESSED).is_some_and(|held| held.reason == "JobRunning");
    let is_target = binding.spec.clusters.iter().any(|target| target.name == name);
    Some(match status.truth(EVICTION_SUPPRESSED, binding.generation()) {
        _ if extras.only_required || binding.spec.follows_workloads() && is_target => Fate::Follows,
        _ if binding.spec.eviction(name).is_some_and(|task| task.suppress_deletion) => {
            Fate::Stays("its purgeMode is Never".into())
        }
        Truth::True if names_it && is_finishing => {
            Fate::Moving(status.message(EVICTION_SUPPRESSED).into())
        }
        Truth::True if names_it => Fate::Stays(status.message(EVICTION_SUPPRESSED).into()),
        Truth::Unknown if status.observed_generation == binding.generation() => {
            Fate::Stays(status.message(READY).into())
        }
        _ => Fate::Moving(status.message(READY).into()),
    })
}

async fn fates(client: &Client, name: &str) -> anyhow::Result<Vec<(ObjectKey, Fate)>> {
    let (cluster, works): (_, Vec<Work>) =
        (read(client, name).await?, hub::list(client, &WORK, &execution_namespace(name)).await?);
    let bindings: HashMap<_, _> = hub::bindings(client, "")
        .await?
        .into_iter()
        .map(|binding| (binding.key(), binding))
        .collect();
    Ok(works
        .iter()
        .filter_map(|work| {
            Some((work.key().clone(), fate(work, bindings.get(work.key()), &cluster)?))
        })
        .collect())
}

/// Prints a line whenever it differs from the last, and paces the looks.
struct Progress {
    began: Instant,
    shown: String,
}

impl Progress {
    fn new() -> Self {
        Self { began: Instant::now(), shown: String::new() }
    }

    /// Says whether there is time left. Each look lists a lot, so they grow rarer.
    async fn wait(&mut self, line: String, timeout: Duration) -> bool {
        if line != self.shown {
            say(&line);
            self.shown = line;
        }
        sleep((self.began.elapsed() / 10).clamp(POLL, Duration::from_secs(5))).await;
        self.began.elapsed() < timeout
    }
}

pub(crate) async fn drain(
    client: &Client,
    Drain { cluster, timeout }: Drain,
) -> anyhow::Result<()> {
    taint(client, &cluster, &[(CORDONED, Effect::NoSchedule), (DRAINING, Effect::NoExecute)])
        .await?;
    let mut progress = Progress::new();
    let left = loop {
        let left = fates(client, &cluster).await?;
        let count =
            |wanted: fn(&Fate) -> bool| left.iter().filter(|(_, fate)| wanted(fate)).count();
        let (moving, staying) = (
            count(|fate| matches!(fate, Fate::Moving(_))),
            count(|fate| matches!(fate, Fate::Stays(_))),
        );
        if left.is_empty()
            || moving == 0 && staying > 0
            || !progress
                .wait(format!("{cluster}: {moving} to move, {staying} that cannot"), timeout)
                .await
        {
            break left;
        }
    };
    for (key, fate) in &left {
        say_plainly(match fate {
            Fate::Moving(why) => format!("{key} is still moving: {why}"),
            Fate::Stays(why) => format!("{key} cannot move: {why}"),
            Fate::Follows => format!("{key} stays with a workload that needs it"),
        });
    }
    ensure!(
        left.is_empty(),
        "{} left on {cluster}; the drain goes on until `towline uncordon {cluster}`",
        left.len()
    );
    say(format_args!("{cluster} is drained."));
    Ok(())
}

pub(crate) async fn remove(
    client: &Client,
    Remove { drain: Drain { cluster: name, timeout }, purge }: Remove,
) -> anyhow::Result<()> {
    let cluster = read(client, &name).await?;
    if purge {
        ensure!(
            cluster.status.common.phase == Phase::Ready,
            "{name} cannot be purged, because it is not Ready: {}\nwithout --purge it is removed at once, and its workloads stay",
            towline_proto::tidy(cluster.status.common.message(READY))
        );
        edit(client, &name, |_| json!({"towline": {"purge": true}})).await?;
        let mut progress = Progress::new();
        loop {
            let works: Vec<Work> = hub::list(client, &WORK, &execution_namespace(&name)).await?;
            let Some(work) = works.iter().min_by_key(|work| work.spec.towline.follows_contents)
            else {
                break;
            };
            let why = if work.spec.towline.remove {
                work.status.common.message(READY)
            } else {
                "its replacement is not Ready"
            };
            ensure!(
                progress.wait(format!("{name}: {} to remove", works.len()), timeout).await,
                "{name} still has {}\nthe purge goes on: run this again, or stop it with `towline uncordon {name}`",
                towline_proto::tidy(&format!("{}: {why}", work.key()))
            );
        }
    }
    found(call(hub::api(client, &CLUSTER, "").delete(&name, &DeleteParams::default())).await)
        .with_context(|| format!("removing cluster {name}"))?;
    say(format_args!(
        "{name} is removed{}",
        if purge { ", and so are its workloads." } else { ". Its workloads keep running." }
    ));
    Ok(())
}
