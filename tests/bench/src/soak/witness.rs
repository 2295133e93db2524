//! Watches the hub and the members for the judge, and tells when all has converged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::task::JoinSet;
use towline_runtime::api::found;

use super::judge::{Claim, Judge, is_healthy, is_movable, objects, revision};
use super::{HUBS, MEMBERS, NAMESPACE};
use crate::Report;
use crate::objects::*;
use crate::rig::Rig;
use crate::server::Server;
use crate::watch::{Detail, follow};

const KINDS: [(&str, &str, &str); 2] =
    [(CONFIG_MAPS, "v1", "ConfigMap"), (DEPLOYMENTS, "apps/v1", "Deployment")];

pub(super) struct Witness {
    judge: Arc<Mutex<Judge>>,
    inquiries: Arc<Mutex<JoinSet<()>>>,
    watches: JoinSet<()>,
}

fn ours(collection: &str) -> String {
    format!("{}?labelSelector={LABEL}", within(collection, NAMESPACE))
}

/// Asks until the member answers.
async fn inquire(member: Server, judge: Arc<Mutex<Judge>>, claim: Claim) {
    let collection = if is_movable(&claim.name) { DEPLOYMENTS } else { CONFIG_MAPS };
    let address = format!("{}/{}", within(collection, NAMESPACE), claim.name);
    loop {
        if let Ok(found) = found(member.get(&address).await) {
            return judge.lock().settle(&claim, found.as_ref());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

impl Witness {
    pub(super) fn start(rig: &Rig) -> Self {
        let (judge, mut watches) = (Arc::<Mutex<Judge>>::default(), JoinSet::new());
        let members: BTreeMap<_, _> = MEMBERS.into_iter().zip(rig.members.clone()).collect();
        for (collection, api_version, kind) in KINDS {
            for (name, member) in members.clone() {
                let judge = judge.clone();
                let see = move |sighting| {
                    judge.lock().saw_copies(name, collection == DEPLOYMENTS, &sighting)
                };
                watches.spawn(follow(member, ours(collection), Detail::Whole, see));
            }
            // For the writes whose answers were lost.
            let judge = judge.clone();
            watches.spawn(follow(
                rig.hub.clone(),
                ours(collection),
                Detail::Whole,
                move |sighting| {
                    for mut template in objects(&sighting).iter().cloned() {
                        (template["apiVersion"], template["kind"]) =
                            (api_version.into(), kind.into());
                        judge.lock().saw_template(&template);
                    }
                },
            ));
        }
        let of_works = judge.clone();
        watches.spawn(follow(rig.hub.clone(), WORKS.into(), Detail::Whole, move |sighting| {
            of_works.lock().saw_works(&sighting)
        }));

        let inquiries = Arc::<Mutex<JoinSet<()>>>::default();
        let (of_bindings, open) = (judge.clone(), inquiries.clone());
        watches.spawn(follow(rig.hub.clone(), BINDINGS.into(), Detail::Whole, move |sighting| {
            let claims = of_bindings.lock().saw_bindings(&sighting);
            for claim in claims {
                open.lock().spawn(inquire(
                    members[claim.member.as_str()].clone(),
                    of_bindings.clone(),
                    claim,
                ));
            }
        }));
        Self { judge, inquiries, watches }
    }

    pub(super) fn judge(&self) -> MutexGuard<'_, Judge> {
        self.judge.lock()
    }

    /// Every template is Ready at its revision, on exactly its clusters, and nothing else is left.
    pub(super) async fn is_converged(&self, rig: &Rig) -> anyhow::Result<()> {
        for process in HUBS
            .map(String::from)
            .into_iter()
            .chain(MEMBERS.map(|member| format!("{member}-agent")))
        {
            ensure!(rig.sandbox.pid(&process)?.is_some(), "{process} has ended by itself");
        }
        let (templates, bindings) = (held(&rig.hub).await?, rig.hub.get(BINDINGS).await?);
        let bindings = items(&bindings["items"]);
        ensure!(
            bindings.len() == templates.len(),
            "{} bindings for {} templates",
            bindings.len(),
            templates.len()
        );
        let mut wanted = BTreeSet::new();
        for binding in bindings {
            let name = text(&binding["spec"]["resource"]["name"]);
            let template = templates
                .iter()
                .find(|template| name_of(template) == name)
                .with_context(|| format!("{name} has no template"))?;
            ensure!(
                template["metadata"]["deletionTimestamp"].is_null(),
                "{name} is still being deleted"
            );
            ensure!(
                is_ready(binding),
                "{name} is not Ready: {}",
                binding["status"]["aggregatedStatus"]
            );
            ensure!(
                self.judge().bound(binding) == Some((revision(template), false)),
                "{name} is bound at another revision"
            );
            let targets = items(&binding["spec"]["clusters"]);
            ensure!(
                targets.len() == if template["spec"].is_null() { MEMBERS.len() } else { 1 },
                "{name} has {} targets",
                targets.len()
            );
            wanted.extend(
                targets.iter().map(|target| {
                    (text(&target["name"]), name.to_owned(), revision(template), true)
                }),
            );
        }
        let mut present = BTreeSet::new();
        for (name, member) in MEMBERS.into_iter().zip(&rig.members) {
            present.extend(
                held(member)
                    .await?
                    .iter()
                    .map(|copy| (name, name_of(copy).to_owned(), revision(copy), is_healthy(copy))),
            );
        }
        ensure!(
            present == wanted,
            "the members differ in {:?}",
            present.symmetric_difference(&wanted).collect::<Vec<_>>()
        );
        let (works, clusters) = (rig.hub.get(WORKS).await?, rig.hub.get(CLUSTERS).await?);
        // Each member also has the Namespace.
        ensure!(
            items(&works["items"]).len() == wanted.len() + MEMBERS.len(),
            "Works are left over"
        );
        let is_clean =
            |cluster: &Value| is_ready(cluster) && cluster["status"]["orphans"]["count"] == 0;
        ensure!(
            items(&clusters["items"]).iter().all(is_clean),
            "a cluster is not Ready, or has orphans"
        );
        Ok(())
    }

    pub(super) async fn conclude(mut self, report: &mut Report) {
        self.watches.shutdown().await;
        let inquiries = std::mem::take(&mut *self.inquiries.lock());
        let unanswered =
            tokio::time::timeout(Duration::from_secs(60), inquiries.join_all()).await.is_err();
        let totals = std::mem::take(&mut *self.judge.lock()).conclude();
        report.some("New revisions seen on members", totals.updates);
        report.some("Deletions seen on members", totals.deletions);
        report.some("... of which after a failover", totals.moves);
        report.some("Readies checked", totals.readies);
        report.note(
            "Readies and deletions that a gap in a watch left unchecked",
            totals.unchecked + usize::from(unanswered),
        );
        for (what, found) in [
            ("Deletions without an order", totals.unordered),
            ("Copies given up before their replacement was healthy", totals.unreplaced),
            ("Rollbacks", totals.rollbacks),
            ("False Readies", totals.false_readies),
        ] {
            report.none(what, found.len());
            found.iter().take(10).for_each(|violation| report.note("...", violation));
        }
    }
}

async fn held(server: &Server) -> anyhow::Result<Vec<Value>> {
    let mut all = Vec::new();
    for (collection, ..) in KINDS {
        all.extend_from_slice(items(&server.get(&ours(collection)).await?["items"]));
    }
    Ok(all)
}
