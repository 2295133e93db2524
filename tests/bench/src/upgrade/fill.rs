//! Fills a fleet with applications, and leaves some changes half done.

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::commands::{kubectl, towline};
use crate::objects::*;
use crate::operator;
use crate::rig::{Rig, eventually};

pub(super) const PRESENT: [&str; 2] = ["member1", "member2"];
/// The member whose agent is stopped, so that removals wait for it.
pub(super) const ABSENT: &str = "member3";
/// Those of `applications.yaml`.
pub(super) const NAMESPACES: [&str; 10] = [
    "shop", "ledger", "orders", "moved", "probe", "games", "checkout", "retired", "archive",
    "orphaned",
];
/// The name that the unused join token admits.
pub(super) const SPARE: &str = "spare";

pub(super) async fn binding(rig: &Rig, namespace: &str, name: &str) -> anyhow::Result<Value> {
    Ok(rig.hub.get(&format!("{}/{name}", within(BINDINGS, namespace))).await?)
}

/// The Work that carries a namespace's workload of the same name to a member.
pub(super) async fn work(rig: &Rig, member: &str, name: &str) -> anyhow::Result<Option<Value>> {
    let works = rig.hub.get(&within(WORKS, &format!("karmada-es-{member}"))).await?;
    let carries = |work: &&Value| {
        let manifest = &work["spec"]["workload"]["manifests"][0];
        name_of(manifest) == name && manifest["metadata"]["namespace"] == name
    };
    Ok(items(&works["items"]).iter().find(carries).cloned())
}

/// Points the policy that has its namespace's name at one member.
pub(super) async fn point(rig: &Rig, name: &str, member: &str) -> anyhow::Result<()> {
    let address = format!("{}/{name}", within(POLICIES, name));
    rig.hub.patch(&address, &json!({"spec": {"placement": on(&[member])}})).await?;
    Ok(())
}

pub(super) async fn set_checkout_image(rig: &Rig, image: &str) -> anyhow::Result<()> {
    let line = format!("-n checkout set image deployment/checkout checkout=example.com/{image}");
    kubectl(rig, &line, "").await.map(drop)
}

/// Returns a join token that nobody has used. The absent member's agent is left stopped.
pub(super) async fn fill(rig: &Rig) -> anyhow::Result<String> {
    place(rig).await?;

    // A CA that outlasts any recording, and then another, which the absent member misses.
    rotate_ca(rig, &[&PRESENT[..], &[ABSENT]].concat()).await?;
    towline(rig, "ca retire").await?;
    let token =
        towline(rig, &format!("token create --ttl=365d --cluster={SPARE} --label=tier=edge"))
            .await?;
    rig.sandbox.stop(&format!("{ABSENT}-agent"))?;
    rotate_ca(rig, &PRESENT).await?;

    point(rig, "games", "member2").await?;
    set_checkout_image(rig, "broken:2").await?;
    kubectl(rig, "-n retired delete deployment retired", "").await?;
    point(rig, "archive", "member1").await?;
    eventually("the changes to come to a halt", async || {
        is_held(rig).await?;
        for name in ["retired", "archive"] {
            let work = work(rig, ABSENT, name).await?.context("a Work is gone")?;
            ensure!(work["spec"]["towline"]["remove"] == true, "{name} is not ordered removed");
        }
        let cluster = rig.hub.get(&format!("{CLUSTERS}/{ABSENT}")).await?;
        ensure!(!is_ready(&cluster), "{ABSENT} is still Ready");
        Ok(())
    })
    .await?;
    rig.settle().await?;
    Ok(token.trim().into())
}

async fn place(rig: &Rig) -> anyhow::Result<()> {
    rig.hub.apply_all(&NAMESPACES.map(namespace)).await?;
    rig.hub.create(&operator::definition()).await?;
    kubectl(rig, "wait --for=condition=Established crd/databases.example.com", "").await?;
    rig.members[1].create(&volume("ledger", "scans")).await?;
    kubectl(rig, "apply -f -", include_str!("applications.yaml")).await?;
    kubectl(rig, "wait --for=condition=Ready pp,cpp --all -A --timeout=5m", "").await?;
    // An earlier release may say Ready before the operator has acted.
    eventually("the operator", async || {
        let databases = rig.members[0].list(DATABASES).await?;
        ensure!(
            databases.iter().all(|database| database["status"].is_object()),
            "it has not acted"
        );
        Ok(())
    })
    .await
}

async fn rotate_ca(rig: &Rig, members: &[&str]) -> anyhow::Result<()> {
    towline(rig, "ca rotate --lifetime=36500d").await?;
    eventually("the agents to renew their certificates", async || {
        let listed: Value = serde_json::from_str(&towline(rig, "ca list -o json").await?)?;
        let current = items(&listed).iter().find(|authority| authority["current"] == true);
        let clusters = &current.context("no CA is current")?["clusters"];
        ensure!(*clusters == json!(members), "only {clusters} have");
        Ok(())
    })
    .await
}

/// The Lazy change is pending, and the rollout has halted.
pub(super) async fn is_held(rig: &Rig) -> anyhow::Result<()> {
    let chess = binding(rig, "games", "chess-deployment").await?;
    ensure!(condition(&chess, "Activated")["status"] == "False", "no Lazy change is pending");
    let checkout = binding(rig, "checkout", "checkout-deployment").await?;
    let reasons: Vec<_> = items(&checkout["status"]["aggregatedStatus"])
        .iter()
        .map(|cluster| text(&cluster["reason"]))
        .collect();
    ensure!(reasons == ["Unhealthy", "RolloutWaiting"], "the rollout stands at {reasons:?}");
    Ok(())
}
