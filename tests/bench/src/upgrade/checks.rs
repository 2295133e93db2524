//! The checks after each step of an upgrade.

use anyhow::ensure;
use serde_json::json;
use towline_kube::api::found;

use super::census::{Census, Keep, POLICY_ANNOTATIONS, Place, hashes_of, works_of};
use super::fill::{self, ABSENT, PRESENT, SPARE};
use crate::Report;
use crate::commands::towline;
use crate::objects::*;
use crate::rig::{Rig, eventually};

pub(super) const PROBE: &str = "/api/v1/namespaces/probe/configmaps/probe";

pub(super) struct Checks<'a> {
    rig: &'a Rig,
    before: Census,
    /// The addresses of the bindings that were Ready.
    ready: Vec<String>,
    /// The members whose agents run.
    running: usize,
    /// The members and namespaces where something has since been ordered.
    disturbed: Vec<(&'static str, &'static str)>,
    pub(super) report: Report,
}

impl<'a> Checks<'a> {
    pub(super) async fn begin(rig: &'a Rig, mut report: Report) -> anyhow::Result<Self> {
        let before = Census::take(rig).await?;
        let bindings = rig.hub.list(BINDINGS).await?;
        let ready: Vec<_> =
            bindings.iter().filter(|binding| is_ready(binding)).map(address_of).collect();
        report.some("Objects on the members", before.count(|place| place.cluster != "hub"));
        report.some("... of which pods", before.count(|place| place.kind == "Pod"));
        report.some("... and claims", before.count(|place| place.kind == "PersistentVolumeClaim"));
        report.some("Ready bindings", ready.len());
        Ok(Self { rig, before, ready, running: PRESENT.len(), disturbed: Vec::new(), report })
    }

    /// From now on this namespace's objects may change there, but its claims must stay.
    pub(super) fn allow(&mut self, namespace: &'static str, members: &[&'static str]) {
        self.disturbed.extend(members.iter().chain(&["hub"]).map(|cluster| (*cluster, namespace)));
        self.ready.retain(|address| !address.contains(&format!("/namespaces/{namespace}/")));
    }

    fn keep(&self, place: &Place) -> Keep {
        let is_disturbed = self.disturbed.contains(&(&place.cluster, &place.namespace));
        match (place.namespace.as_str(), place.kind.as_str()) {
            ("probe", "ConfigMap") => Keep::Identity,
            ("probe", "ResourceBinding") if place.name == "probe-configmap" => Keep::Identity,
            _ if !is_disturbed => Keep::Everything,
            (_, "PersistentVolumeClaim") | ("orphaned", "ReplicaSet" | "Pod") => Keep::Identity,
            _ => Keep::Nothing,
        }
    }

    pub(super) async fn nothing_has_changed(&mut self, step: &str) -> anyhow::Result<()> {
        let changes = self.before.changes(&Census::take(self.rig).await?, |place| self.keep(place));
        self.report.none_of(&format!("{step}: objects deleted, restarted or changed"), &changes);
        Ok(())
    }

    /// Sends an edit to every running agent, lets the hub come to rest, and then compares.
    pub(super) async fn after(&mut self, step: &str) -> anyhow::Result<()> {
        let rig = self.rig;
        rig.hub.patch(PROBE, &json!({"data": {"stage": step}})).await?;
        eventually("an edit to arrive", async || {
            for member in &rig.members[..self.running] {
                ensure!(member.get(PROBE).await?["data"]["stage"] == step, "it has not");
            }
            Ok(())
        })
        .await?;
        rig.settle().await?;
        self.nothing_has_changed(step).await?;
        eventually("the bindings to stand as before", async || {
            for address in &self.ready {
                let binding = rig.hub.get(address).await?;
                ensure!(is_ready(&binding), "{address}: {}", condition(&binding, "Ready"));
            }
            fill::is_held(rig).await
        })
        .await
    }

    /// Upgraded agents name the policy on the copies that are there, also in a rollout that is halted.
    pub(super) async fn policies_are_named(&self) -> anyhow::Result<()> {
        eventually("the copies to name their policies", async || {
            for member in &self.rig.members[..PRESENT.len()] {
                let checkout = format!("{}/checkout", within(DEPLOYMENTS, "checkout"));
                for address in [PROBE, &checkout] {
                    let annotations = &member.get(address).await?["metadata"]["annotations"];
                    let is_named =
                        POLICY_ANNOTATIONS.iter().any(|key| annotations[key].is_string());
                    ensure!(is_named, "{address} has only {annotations}");
                }
            }
            Ok(())
        })
        .await
    }

    /// The deleted template's copy must go. The StatefulSet's claim must stay, whatever becomes of it.
    pub(super) async fn bring_back_the_absent(&mut self) -> anyhow::Result<()> {
        let rig = self.rig;
        self.allow("retired", &[ABSENT]);
        self.allow("archive", &[ABSENT]);
        rig.sandbox.start(&format!("{ABSENT}-agent")).await?;
        self.running += 1;
        let retired = format!("{}/retired", within(DEPLOYMENTS, "retired"));
        eventually("the waiting removal", async || {
            ensure!(found(rig.members[2].get(&retired).await)?.is_none(), "the copy is there");
            Ok(())
        })
        .await
    }

    /// Waits until each of these removals is carried out or, if `may_wait`, says that it waits for
    /// the agent's upgrade. Returns how many say so.
    pub(super) async fn removals(
        &self,
        removals: &[(&str, &str)],
        may_wait: bool,
    ) -> anyhow::Result<usize> {
        let mut waiting = 0;
        eventually("the removals", async || {
            waiting = 0;
            for (member, name) in removals {
                let Some(work) = fill::work(self.rig, member, name).await? else { continue };
                let message = text(&condition(&work, "Ready")["message"]);
                ensure!(may_wait && message.contains("upgrade"), "{name} on {member}: {message}");
                waiting += 1;
            }
            Ok(())
        })
        .await?;
        Ok(waiting)
    }

    /// What was held can still be finished, and the token still admits a member.
    pub(super) async fn finish(mut self, token: &str) -> anyhow::Result<Report> {
        let rig = self.rig;
        let hub = rig.sandbox.gateway();
        // The hub's own API server stands in for a member that has not joined.
        let doctor = format!("doctor --hub={hub} --cluster={SPARE} --token={token}");
        ensure!(towline(rig, &doctor).await?.contains("accepts the token"), "the token is refused");

        let binding = rig.hub.get(&format!("{}/web-secret", within(BINDINGS, "shop"))).await?;
        let works = rig.hub.list(WORKS).await?;
        let plain: Vec<_> = works_of(&binding, &works).flat_map(hashes_of).collect();
        let is_sealed = plain.iter().all(|hash| !binding.to_string().contains(hash));
        ensure!(!plain.is_empty() && is_sealed, "a Secret's binding still has a plain hash");

        self.allow("games", &PRESENT);
        self.allow("checkout", &PRESENT);
        towline(rig, "activate deployment/chess -n games").await?;
        fill::set_checkout_image(rig, "checkout:3").await?;
        towline(rig, "wait deployment/checkout -n checkout --timeout=2m").await?;
        let chess = format!("{}/chess", within(DEPLOYMENTS, "games"));
        eventually("the Lazy change", async || {
            rig.members[1].get(&chess).await?;
            ensure!(found(rig.members[0].get(&chess).await)?.is_none(), "the old copy is there");
            Ok(())
        })
        .await?;
        self.nothing_has_changed("The Lazy change and the rollout are finished").await?;
        Ok(self.report)
    }
}
