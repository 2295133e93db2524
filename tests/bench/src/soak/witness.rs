//! Records the history, straight from both etcds. So it misses no write while an API server is down.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::history::History;
use super::names::NAMESPACE;
use super::stored::decode;
use crate::etcd::{Etcd, Write};
use crate::rig::Rig;

const ETCDS: [&str; 2] = ["hub-etcd", "members-etcd"];
const BETWEEN_READINGS: Duration = Duration::from_millis(50);
const CATCH_UP_DEADLINE: Duration = Duration::from_secs(120);
/// Under a cluster's prefix in etcd, each followed by the soak's namespace.
const FOLDERS: [&str; 7] = [
    "configmaps",
    "deployments",
    "example.com/databases",
    "persistentvolumeclaims",
    "services/specs",
    "statefulsets",
    "work.karmada.io/resourcebindings",
];

pub(super) struct Witness {
    history: Arc<Mutex<History>>,
    /// For each etcd, the revision up to which its writes are recorded.
    recorded: Vec<(Etcd, watch::Receiver<u64>)>,
    /// None ends, unless it fails.
    tasks: JoinSet<anyhow::Result<Infallible>>,
}

fn is_judged(key: &str) -> bool {
    let (folder, _name) = key.rsplit_once('/').unwrap_or_default();
    let within_cluster = folder.splitn(3, '/').nth(2).unwrap_or_default();
    let (folder, namespace) = within_cluster.rsplit_once('/').unwrap_or_default();
    folder == "work.karmada.io/works" || namespace == NAMESPACE && FOLDERS.contains(&folder)
}

fn record(history: &Mutex<History>, write: Write) -> anyhow::Result<()> {
    let Write { key, revision, value } = write;
    match value {
        _ if !is_judged(&key) => {}
        Some(value) => {
            let object = decode(&value).with_context(|| format!("decoding {key}"))?;
            history.lock().put(&key, revision, &object);
        }
        None => history.lock().delete(&key, revision),
    }
    Ok(())
}

impl Witness {
    pub(super) async fn start(rig: &Rig) -> anyhow::Result<Self> {
        let history = Arc::<Mutex<History>>::default();
        let (mut tasks, mut recorded) = (JoinSet::new(), Vec::new());
        for process in ETCDS {
            let (etcd, history) = (Etcd::of(rig, process)?, history.clone());
            let now = etcd.revision().await?;
            let (progress, seen) = watch::channel(now);
            recorded.push((etcd.clone(), seen));
            tasks.spawn(async move {
                let see = |write: Write| {
                    let revision = write.revision;
                    record(&history, write)?;
                    progress.send_replace(revision);
                    Ok(())
                };
                etcd.follow(now + 1, see).await.with_context(|| format!("following {process}"))
            });
        }
        let (hub, members) = (recorded[0].0.clone(), recorded[1].0.clone());
        let clocked = history.clone();
        tasks.spawn(async move {
            loop {
                let reading = (hub.revision().await?, members.revision().await?);
                clocked.lock().clock.0.push(reading);
                tokio::time::sleep(BETWEEN_READINGS).await;
            }
        });
        Ok(Self { history, recorded, tasks })
    }

    /// Returns an etcd's present revision, once everything up to it is recorded.
    pub(super) async fn catch_up(&self, process: &str) -> anyhow::Result<u64> {
        let index = ETCDS.iter().position(|etcd| *etcd == process).context("no such etcd")?;
        let (etcd, mut recorded) = self.recorded[index].clone();
        let now = etcd.revision().await?;
        let caught_up = recorded.wait_for(|recorded| *recorded >= now);
        let is_caught_up =
            tokio::time::timeout(CATCH_UP_DEADLINE, caught_up).await.is_ok_and(|seen| seen.is_ok());
        ensure!(is_caught_up, "the history of {process} has broken off");
        Ok(now)
    }

    /// Fails unless the history is complete.
    pub(super) async fn finish(mut self) -> anyhow::Result<History> {
        if let Some(ended) = self.tasks.try_join_next() {
            ended??;
        }
        // Twice the members, so that they are recorded past the hub, and the hub past their deletions.
        for process in ["members-etcd", "hub-etcd", "members-etcd"] {
            self.catch_up(process).await?;
        }
        self.tasks.shutdown().await;
        Ok(std::mem::take(&mut *self.history.lock()))
    }
}
