//! `towline rebalance`. It makes a WorkloadRebalancer and waits for its results, or works them out itself.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use kube::api::{DynamicObject, ObjectMeta, PostParams};
use kube::{Api, Client};
use serde_json::json;
use towline_api::binding::{Binding, TargetCluster};
use towline_api::crd::REBALANCER;
use towline_api::rebalancer::{MAX_WORKLOADS, Outcome, RebalanceResult, Rebalancer, Workload};
use towline_client::{self as hub, Reader};
use towline_explain::rebalance::rebalanced;
use towline_kube::api::call;
use towline_plan::model::facts;

use super::select::Filter;
use crate::terminal::{Progress, say, say_escaped};

const CONCURRENCY: usize = 4;
/// How long the rebalancer stays on the hub, as a record.
const KEPT_FOR_SECONDS: i32 = 3600;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    filter: Filter,
    /// Show each workload's shares before and after, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the hub to decide. The rebalance goes on afterwards
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Duration,
}

/// What became of one workload, or would.
struct Answer {
    outcome: Outcome,
    clusters: Vec<TargetCluster>,
}

pub(crate) async fn run(client: &Client, options: Options) -> Result<()> {
    let mut bindings = options.filter.select(client).await?.bindings;
    // The rest goes where the workloads do. One object alone was surely meant.
    if bindings.len() > 1 {
        bindings.retain(|one| facts(&one.key()).is_workload(one.spec.towline.supporting));
    }
    ensure!(!bindings.is_empty(), "no placed workload matches; `towline status` lists them");
    let total = bindings.len();
    ensure!(total <= MAX_WORKLOADS, "{total} workloads match; select at most {MAX_WORKLOADS}");
    let answers = if options.dry_run {
        rehearse(client, &bindings).await?
    } else {
        carry_out(client, &bindings, options.timeout).await?
    };

    let (mut moved, mut refused) = (0, 0);
    for (binding, Answer { outcome, clusters }) in bindings.iter().zip(&answers) {
        let (key, before) = (binding.key(), shares(&binding.spec.clusters));
        let Outcome { result, reason, message } = outcome;
        refused += usize::from(*result != Some(RebalanceResult::Successful));
        say_escaped(match result {
            None => format!("{key}: {before}, not decided: {message}"),
            Some(RebalanceResult::Failed) => {
                format!("{key}: {before}, not moved ({reason}): {message}")
            }
            Some(RebalanceResult::Successful) if *clusters == binding.spec.clusters => {
                format!("{key}: {before}, balanced already")
            }
            Some(RebalanceResult::Successful) => {
                moved += 1;
                format!("{key}: {before} → {}", shares(clusters))
            }
        });
    }
    if options.dry_run {
        say(format_args!("{moved} of {total} would move. Nothing was written."));
        return Ok(());
    }
    say(format_args!("Moving {moved} of {total}. Old replicas go once the new ones run."));
    ensure!(refused == 0, "{refused} of {total} not rescheduled");
    Ok(())
}

/// Such as "east=3 west=1".
fn shares(clusters: &[TargetCluster]) -> String {
    let share = |TargetCluster { name, replicas }: &TargetCluster| match replicas {
        Some(replicas) => format!("{name}={replicas}"),
        None => name.clone(),
    };
    match clusters {
        [] => "nowhere".into(),
        _ => clusters.iter().map(share).collect::<Vec<_>>().join(" "),
    }
}

async fn rehearse(client: &Client, bindings: &[Binding]) -> Result<Vec<Answer>> {
    let reader = &Reader::new(client.clone()).await?;
    let answer = |key| async move {
        Ok(match rebalanced(reader.for_template(&key).await?, &key) {
            Ok(spec) => Answer {
                outcome: spec.towline.rebalance.map(|asked| asked.outcome).unwrap_or_default(),
                clusters: spec.clusters,
            },
            Err(message) => {
                Answer { outcome: Outcome { message, ..Outcome::default() }, clusters: Vec::new() }
            }
        })
    };
    let keys: Vec<_> = bindings.iter().map(Binding::key).collect();
    futures::stream::iter(keys).map(answer).buffered(CONCURRENCY).try_collect().await
}

async fn carry_out(
    client: &Client,
    bindings: &[Binding],
    timeout: Duration,
) -> Result<Vec<Answer>> {
    let name = create(client, bindings).await?;
    let mut progress = Progress::new(timeout);
    let status = loop {
        let stored: Option<Rebalancer> = hub::get(client, &REBALANCER, "", &name).await?;
        let status = stored.with_context(|| format!("the rebalancer {name} was deleted"))?.status;
        if status.finish_time.is_some() || progress.has_timed_out() {
            break status;
        }
        progress.report_and_sleep(format!("Waiting for WorkloadRebalancer {name}")).await;
    };
    let entries = status.observed_workloads.into_iter();
    let mut outcomes: HashMap<_, _> =
        entries.map(|entry| (entry.workload.key(), entry.outcome)).collect();
    let mut answers = Vec::new();
    for key in bindings.iter().map(Binding::key) {
        let unseen =
            Outcome { message: "check that the hub is running".into(), ..Outcome::default() };
        let now = hub::binding(client, &key).await?;
        answers.push(Answer {
            outcome: outcomes.remove(&key).unwrap_or(unseen),
            clusters: now.map(|binding| binding.spec.clusters).unwrap_or_default(),
        });
    }
    Ok(answers)
}

/// Returns the new rebalancer's name.
async fn create(client: &Client, bindings: &[Binding]) -> Result<String> {
    let workload = |binding: &Binding| Workload {
        api_version: binding.spec.resource.api_version.clone(),
        kind: binding.spec.resource.kind.clone(),
        namespace: binding.namespace().into(),
        name: binding.spec.resource.name.clone(),
    };
    let workloads: Vec<_> = bindings.iter().map(workload).collect();
    let spec = json!({"workloads": workloads, "ttlSecondsAfterFinished": KEPT_FOR_SECONDS});
    let mut rebalancer = DynamicObject::new("", &REBALANCER.resource()).data(json!({"spec": spec}));
    rebalancer.metadata =
        ObjectMeta { generate_name: Some("rebalance-".into()), ..ObjectMeta::default() };
    let api = Api::<DynamicObject>::all_with(client.clone(), &REBALANCER.resource());
    let created = call(api.create(&PostParams::default(), &rebalancer)).await;
    Ok(created.context("creating a WorkloadRebalancer")?.metadata.name.unwrap_or_default())
}
