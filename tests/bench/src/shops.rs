//! Whole applications on many clusters, with two hub replicas. The members are simulated.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::commands::towline;
use crate::crowd::Crowd;
use crate::etcd::Etcd;
use crate::objects::*;
use crate::report::Samples;
use crate::rig::{HUBS, Rig, until};
use crate::server::CONCURRENCY;
use crate::shop::{PER_APPLICATION, add_on, application, policy_for_all};
use crate::timing::{Probe, until_placed};
use crate::watch::Watch;
use crate::{Report, Site};

/// The baseline writes about this many Works, and its time is scaled to them all.
const BASELINE_WORKS: usize = 5000;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u16).range(2..))]
    pub clusters: u16,
    /// How many objects each cluster gets
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(1..))]
    pub objects: u16,
}

pub async fn run(site: &Site, options: &Options) -> anyhow::Result<Report> {
    let (clusters, objects) = (usize::from(options.clusters), usize::from(options.objects));
    let mut report = Report::new(format!("{clusters} simulated shops with {objects} objects each"));
    let (rig, crowd) = Crowd::on_two_replicas(site, clusters).await?;
    let probe = Probe::place(&rig, &crowd.names[0], 0).await?;

    place_add_on(&rig, &mut report).await?;
    let took = place_applications(&rig, &probe, objects, &mut report).await?;
    let limits = [("hub-apiserver", 2048.0), ("hub-etcd", 2048.0), ("hub-controllers", 1024.0)];
    for (process, most) in limits.into_iter().chain(HUBS.map(|hub| (hub, 600.0))) {
        let peak = rig.usage(process)?.peak_mebibytes;
        report.at_most(&format!("Peak memory of {process}"), peak, most, " MiB");
    }
    time_commands(&rig, &mut report).await?;
    restart(&rig, &probe, &mut report).await?;

    HUBS.iter().try_for_each(|hub| rig.sandbox.stop(hub))?;
    let each = write_directly(&rig, &crowd.names[0], &mut report).await?;
    let works = clusters * objects;
    let baseline = each.mul_f64(works as f64);
    report.ratio(&format!("{works} Works placed and Ready"), took, baseline, Some(1.5));
    Ok(report)
}

async fn place_add_on(rig: &Rig, report: &mut Report) -> anyhow::Result<()> {
    let etcd = Etcd::of(rig, "hub-etcd")?;
    let before = etcd.live_mebibytes().await?;
    until_placed(rig, &add_on("add-on"), &[policy_for_all("add-on")]).await?;
    rig.settle().await?;
    let grown = etcd.live_mebibytes().await? - before;
    report.at_most("etcd's live data grows by an add-on of 1 MB", grown, 100.0, " MiB");
    Ok(())
}

/// Returns the time from the policies until every binding is Ready.
async fn place_applications(
    rig: &Rig,
    probe: &Probe,
    objects: usize,
    report: &mut Report,
) -> anyhow::Result<Duration> {
    let mut policies = Vec::new();
    for first in (0..objects).step_by(PER_APPLICATION) {
        let name = format!("app-{first}");
        rig.hub.create(&namespace(&name)).await?;
        rig.hub.apply_all(&application(&name, PER_APPLICATION.min(objects - first))).await?;
        policies.push(policy_for_all(&name));
    }
    let is_done = |binding: &Value| {
        text(&binding["metadata"]["namespace"]).starts_with("app-") && is_ready(binding)
    };
    let ready = Watch::those(&rig.hub, BINDINGS, is_done).await?;
    let processes = ["hub", "hub2", "hub-apiserver", "hub-etcd", "hub-controllers"];
    let cpu =
        || processes.iter().map(|one| Ok(rig.usage(one)?.cpu)).collect::<anyhow::Result<Vec<_>>>();
    let (writes, cpu_before, began) = (rig.hub.writes().await?, cpu()?, Instant::now());
    rig.hub.apply_all(&policies).await?;

    let mut edits = Samples::default();
    let edit = async {
        while edits.0.is_empty() || ready.view().kept.len() < objects {
            edits.0.extend(probe.some_edits(rig, 1).await?.0);
            sleep(Duration::from_secs(2)).await;
        }
        Ok(())
    };
    let (done, ()) = tokio::try_join!(ready.until_count(objects), edit)?;
    let spent = processes.iter().zip(cpu()?).zip(cpu_before);
    let spent = spent.map(|((process, after), before)| format!("{process} {:.0?}", after - before));
    report.note("CPU time until all are Ready", Vec::from_iter(spent).join(", "));
    report.note("Writes until then", rig.hub.writes().await?.since(&writes));
    report.at_most("An edit to Ready meanwhile, median", edits.median().as_secs_f64(), 1.0, " s");
    report.at_most("... and slowest", edits.percentile(100).as_secs_f64(), 5.0, " s");
    rig.settle().await?;
    Ok(done - began)
}

async fn time_commands(rig: &Rig, report: &mut Report) -> anyhow::Result<()> {
    for command in ["explain deployment/service-0", "wait pp/all"] {
        let began = Instant::now();
        towline(rig, &format!("{command} -n app-0")).await?;
        report.note(&format!("towline {command}"), format!("{:.1?}", began.elapsed()));
    }
    Ok(())
}

async fn restart(rig: &Rig, probe: &Probe, report: &mut Report) -> anyhow::Result<()> {
    let leader = if rig.metric(HUBS[0], "hub_leader").await? == 1 { HUBS[0] } else { HUBS[1] };
    let began = Instant::now();
    rig.sandbox.stop(leader)?;
    probe.some_edits(rig, 1).await?;
    let flows = began.elapsed().as_secs_f64();
    report.at_most("After the leader gets SIGTERM, an edit is Ready", flows, 5.0, " s");

    HUBS.iter().try_for_each(|hub| rig.sandbox.kill(hub))?;
    let bare_list = list_works(rig).await?;
    let began = Instant::now();
    HUBS.iter().try_for_each(|hub| rig.sandbox.launch(hub))?;
    probe.some_edits(rig, 1).await?;
    let what = "After both replicas are killed, an edit is Ready, against one list of the Works";
    report.ratio(what, began.elapsed(), bare_list, Some(1.5));
    let is_serving = async || Ok(rig.metric(HUBS[1], "hub_queue_depth").await? == 0);
    until("the second replica", Duration::from_secs(1), is_serving).await.map(drop)
}

async fn list_works(rig: &Rig) -> anyhow::Result<Duration> {
    let (began, mut token) = (Instant::now(), String::new());
    loop {
        let path = format!("{WORKS}?limit=500&continue={token}");
        let page: kube::core::ObjectList<towline_kube::raw::Raw> =
            serde_json::from_str(&rig.hub.text(&path, "application/json").await?)?;
        token = page.metadata.continue_.unwrap_or_default();
        if token.is_empty() {
            return Ok(began.elapsed());
        }
    }
}

/// Writes copies of one cluster's Works, and then their status, to namespaces that are no cluster's.
/// Returns the time for each.
async fn write_directly(rig: &Rig, cluster: &str, report: &mut Report) -> anyhow::Result<Duration> {
    let mut real = rig.hub.list(&within(WORKS, &format!("karmada-es-{cluster}"))).await?;
    real.retain(|work| {
        text(&work["spec"]["workload"]["manifests"][0]["metadata"]["namespace"]).starts_with("app-")
    });
    let mean = |pointer: &str| {
        let sizes = real.iter().filter_map(|work| Some(work.pointer(pointer)?.to_string().len()));
        sizes.sum::<usize>() / real.len().max(1)
    };
    let [whole, status, managed, manifest] =
        ["", "/status", "/metadata/managedFields", "/spec/workload"].map(mean);
    let sizes =
        format!("{whole} bytes: status {status}, managedFields {managed}, manifest {manifest}");
    report.note("A stored Work", sizes);

    let copies = BASELINE_WORKS.div_ceil(real.len().max(1));
    let namespaces: Vec<_> = (0..copies).map(|number| format!("baseline-{number}")).collect();
    rig.hub.apply_all(&Vec::from_iter(namespaces.iter().map(|name| namespace(name)))).await?;
    let all = namespaces.iter().flat_map(|name| real.iter().map(move |work| (name, work)));
    let write =
        async |(name, work): (&String, &Value)| rig.hub.copy_work(work, name, name_of(work)).await;
    let began = Instant::now();
    futures::stream::iter(all).map(Ok).try_for_each_concurrent(CONCURRENCY, write).await?;
    Ok(began.elapsed().div_f64((copies * real.len()).max(1) as f64))
}
