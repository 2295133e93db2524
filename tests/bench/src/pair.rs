//! Two real members: Towline against writing to them directly.

use std::time::Duration;

use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::objects::*;
use crate::report::Samples;
use crate::rig::Rig;
use crate::server::Server;
use crate::timing::{Probe, sample};
use crate::watch::Watch;
use crate::{Report, Site};

const MEMBERS: [&str; 2] = ["member1", "member2"];
const AGENTS: [&str; 2] = ["member1-agent", "member2-agent"];
const FLOORS: usize = 3;
/// Each on another object, because an agent spaces out the repairs of one.
const DRIFTS: usize = 20;
/// The changes of status take turns among this many objects, because the hub spaces out those of one.
const CHANGING: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// How many objects one policy selects
    #[arg(long, default_value_t = 1000)]
    pub objects: usize,
    /// How many writes each percentile is taken from
    #[arg(long, default_value_t = 100)]
    pub samples: usize,
    /// For how many seconds to watch the fleet at rest
    #[arg(long, default_value_t = 60)]
    pub idle: u64,
}

pub async fn run(site: &Site, options: &Options) -> anyhow::Result<Report> {
    let rig = site.start(&site.shape_with_agent_program(MEMBERS.len())).await?;
    let mut report = Report::new(format!("Two real members, {} objects of 1 KiB", options.objects));
    burst(&rig, options.objects, &mut report).await?;
    idle(&rig, Duration::from_secs(options.idle), &mut report).await?;

    let single = single_write(&rig.members[0], options.samples).await?;
    let mut compare = |what: &str, samples: Samples, most| {
        report.ratio(&format!("{what}, median"), samples.median(), single.median(), most);
        report.ratio(&format!("{what}, p99"), samples.percentile(99), single.percentile(99), None);
    };
    compare("Edit on the hub to member", edit(&rig, options.samples).await?, Some(5.0));
    compare(
        "Edit on the hub to Ready",
        Probe::place(&rig, MEMBERS[0], options.samples).await?.edits(&rig).await?,
        None,
    );
    compare("Drift repaired", drift(&rig, false).await?, None);
    compare("Drift shown on the binding", drift(&rig, true).await?, None);
    compare("Member status to binding", status(&rig, options.samples).await?, Some(6.0));
    Ok(report)
}

async fn arrivals(rig: &Rig, namespace: &str) -> anyhow::Result<Vec<Watch>> {
    let path = format!("{}?labelSelector={LABEL}", within(CONFIG_MAPS, namespace));
    try_join_all(rig.members.iter().map(|member| Watch::names(member, &path))).await
}

async fn all_arrived(arrivals: &[Watch], count: usize) -> anyhow::Result<Instant> {
    try_join_all(arrivals.iter().map(|watch| watch.until_count(count)))
        .await
        .map(|_| Instant::now())
}

/// The same objects, applied straight to both members.
async fn floor(rig: &Rig, name: &str, count: usize) -> anyhow::Result<Duration> {
    let (namespace, objects) = (namespace(name), config_maps(name, count));
    try_join_all(rig.members.iter().map(|member| member.create(&namespace))).await?;
    let (arrivals, began) = (arrivals(rig, name).await?, Instant::now());
    try_join_all(rig.members.iter().map(|member| member.apply_all(&objects))).await?;
    Ok(all_arrived(&arrivals, count).await? - began)
}

async fn burst(rig: &Rig, count: usize, report: &mut Report) -> anyhow::Result<()> {
    let objects = config_maps("burst", count);
    rig.hub.create(&namespace("burst")).await?;
    rig.hub.apply_all(&objects).await?;
    let mut floors = Samples::default();
    for round in 0..FLOORS {
        floors.0.push(floor(rig, &format!("floor-{round}"), count).await?);
    }
    rig.settle().await?;

    let arrivals = arrivals(rig, "burst").await?;
    let bindings = Watch::those(&rig.hub, &within(BINDINGS, "burst"), |binding| {
        holds(binding, "FullyApplied")
    })
    .await?;
    let processes =
        ["hub", "hub-apiserver", "hub-etcd", "hub-controllers", AGENTS[0], "member1-apiserver"];
    let cpu = || {
        processes
            .iter()
            .map(|process| Ok(rig.usage(process)?.cpu))
            .collect::<anyhow::Result<Vec<_>>>()
    };
    let (writes, cpu_before, began) = (rig.hub.writes().await?, cpu()?, Instant::now());
    rig.hub.create(&policy(&objects[0], on(&MEMBERS))).await?;
    let (delivered, applied) =
        tokio::try_join!(all_arrived(&arrivals, count), bindings.until_count(count))?;
    let spent = processes.iter().zip(cpu()?).zip(cpu_before);
    let spent: Vec<_> = spent
        .map(|((process, after), before)| format!("{process} {:.1?}", after - before))
        .collect();
    report.ratio("All on both members", delivered - began, floors.median(), Some(4.0));
    report.ratio("... and all reported applied", applied - began, floors.median(), Some(7.0));
    report.note("CPU time until then", spent.join(", "));

    rig.settle().await?;
    let writes = rig.hub.writes().await?.since(&writes).except("events");
    report.at_most(
        "Hub writes per template, Events aside",
        writes.total() as f64 / count as f64,
        8.0,
        "",
    );
    report.at_most(
        "... of which conflicts",
        100.0 * writes.conflicts() as f64 / writes.total() as f64,
        1.0,
        "%",
    );
    let [first, second] = AGENTS.map(|agent| rig.usage(agent));
    report.at_most("Agent memory", first?.mebibytes.max(second?.mebibytes), 24.0, " MiB");
    report.at_most("Hub memory", rig.usage("hub")?.mebibytes, 80.0, " MiB");
    Ok(())
}

async fn idle(rig: &Rig, span: Duration, report: &mut Report) -> anyhow::Result<()> {
    let bytes = async || {
        anyhow::Ok(
            rig.metric(AGENTS[0], "agent_sent_bytes").await?
                + rig.metric(AGENTS[0], "agent_received_bytes").await?,
        )
    };
    let (on_hub, on_member, bytes_before) =
        (rig.hub.writes().await?, rig.members[0].writes().await?, bytes().await?);
    sleep(span).await;
    let a_day = (bytes().await? - bytes_before) as f64 * 86_400.0 / span.as_secs_f64();
    // One Lease for each replica of the hub, and one for each API server.
    let on_hub = rig.hub.writes().await?.since(&on_hub).at_rest(span, 1);
    let on_member = rig.members[0].writes().await?.since(&on_member).except("leases");
    report.none(
        "Writes while idle, on the hub and a member, Leases and markers aside",
        on_hub + on_member.total(),
    );
    report.at_most("An idle link's TLS bytes in a day", a_day / 1e6, 5.0, " MB");
    Ok(())
}

async fn edits(
    writer: &Server,
    reader: &Server,
    object: &Value,
    count: usize,
) -> anyhow::Result<Samples> {
    let (watch, address) = (Watch::whole(reader, &path_of(object)).await?, address_of(object));
    let write = async |round: usize| {
        Ok(writer.patch(&address, &json!({"data": {"value": round.to_string()}})).await?)
    };
    sample(count, &watch, write, |seen, round| text(&seen["data"]["value"]).parse() == Ok(round))
        .await
}

async fn single_write(member: &Server, count: usize) -> anyhow::Result<Samples> {
    let object = config_map("default", "single", "all");
    member.create(&object).await?;
    edits(member, member, &object, count).await
}

/// Sends objects of one new namespace to the first member, and returns once they are applied.
async fn place(rig: &Rig, objects: &[Value], strategy: Value) -> anyhow::Result<Watch<Value>> {
    let name = text(&objects[0]["metadata"]["namespace"]);
    let mut policy = policy(&objects[0], on(&MEMBERS[..1]));
    policy["spec"]["towline"] = json!({"applyStrategy": strategy});
    rig.hub.create(&namespace(name)).await?;
    rig.hub.apply_all(&[objects, &[policy]].concat()).await?;
    let bindings = Watch::whole(&rig.hub, &within(BINDINGS, name)).await?;
    let applied = |binding: &&Value| holds(binding, "FullyApplied");
    bindings.until(|view| view.kept.values().filter(applied).count() == objects.len()).await?;
    rig.settle().await?;
    Ok(bindings)
}

async fn edit(rig: &Rig, count: usize) -> anyhow::Result<Samples> {
    let objects = config_maps("edit", 1);
    place(rig, &objects, json!({})).await?;
    edits(&rig.hub, &rig.members[0], &objects[0], count).await
}

/// From an edit on the member until it is undone there, or if drift is left, until the binding shows it.
async fn drift(rig: &Rig, is_left: bool) -> anyhow::Result<Samples> {
    let (name, when) = if is_left { ("drift-left", "IfNotDrifted") } else { ("drift", "Always") };
    let (objects, member) = (config_maps(name, DRIFTS), &rig.members[0]);
    let bindings = place(rig, &objects, json!({"whenToApply": when})).await?;
    let damage = json!({"data": {"value": "drifted"}, "metadata": {"labels": {"touched": "yes"}}});
    let write =
        async |round: usize| Ok(member.patch(&address_of(&objects[round - 1]), &damage).await?);
    let is_about =
        |seen: &Value, round: usize| name_of(seen).starts_with(name_of(&objects[round - 1]));
    if is_left {
        return sample(DRIFTS, &bindings, write, |seen, round| {
            is_about(seen, round) && holds(seen, "Drifted")
        })
        .await;
    }
    // The label is not the agent's to remove, so it tells a repaired object from an untouched one.
    let is_repaired = |seen: &Value| {
        seen["data"]["value"] == "0" && seen["metadata"]["labels"]["touched"] == "yes"
    };
    let copies = Watch::whole(member, &path_of(&objects[0])).await?;
    sample(DRIFTS, &copies, write, |seen, round| is_about(seen, round) && is_repaired(seen)).await
}

async fn status(rig: &Rig, count: usize) -> anyhow::Result<Samples> {
    // They would overwrite the status that is written here.
    rig.sandbox.kill("member1-controllers")?;
    let objects: Vec<_> =
        (0..CHANGING).map(|number| deployment("status", &format!("app-{number}"), "all")).collect();
    let bindings = place(rig, &objects, json!({})).await?;
    let write = async |round: usize| {
        let address = address_of(&objects[round % CHANGING]) + "/status";
        Ok(rig.members[0].patch(&address, &json!({"status": {"replicas": round}})).await?)
    };
    sample(count, &bindings, write, |seen, round| {
        seen["status"]["aggregatedStatus"][0]["status"]["replicas"] == round
    })
    .await
}
