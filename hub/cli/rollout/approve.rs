//! `towline rollout approve`. It needs only the rights to list releases and to create approvals.

use anyhow::{Context, Error, Result, ensure};
use kube::api::{DynamicObject, PostParams};
use kube::{Api, Client};
use serde::Serialize;
use serde_json::json;
use towline_api::crd::{CLUSTER_RELEASE_APPROVAL, RELEASE_APPROVAL};
use towline_api::release::{ApprovalSpec, Release};
use towline_client::user_name;
use towline_explain::release::{History, ReleaseView, approval_name, stage_to_approve};
use towline_kube::api::call;

use super::target::{Target, split_numbers};
use crate::arguments::Namespace;
use crate::terminal::Output;
use crate::terminal::page::Page;
use crate::terminal::release::write_changed_objects;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The policy, as pp/NAME or cpp/NAME. Then the release's number (default: the one that waits)
    #[arg(value_name = "POLICY [N]", required = true)]
    words: Vec<String>,
    /// The release, in place of N
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    /// The stage, which may be one ahead (default: the one that waits)
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    #[command(flatten)]
    within: Namespace,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Approved {
    policy: String,
    stage: String,
    /// `None` if someone had approved it, and the hub has yet to record who.
    approver: Option<String>,
    /// False if it had been approved before.
    changed: bool,
    release: ReleaseView,
}

pub(super) async fn run(client: &Client, options: Options) -> Result<()> {
    let (policy, mut numbers) = split_numbers(&options.words, 1)?;
    numbers.extend(options.revision);
    numbers.dedup();
    ensure!(numbers.len() <= 1, "the number and --revision name different releases; give one");
    let target = Target::find(client, policy, &options.within).await?;
    let history = target.history_once(History::is_observed).await?;
    let number = numbers.first().copied();
    let chosen = stage_to_approve(&history, number, options.stage.as_deref(), target.rollout());
    let (release, stage) = chosen.map_err(Error::msg)?;

    let (approver, changed) = if stage.approved_by.is_empty() {
        let user = user_name(client).await?;
        let is_new = create(client, release, &stage.name, &user).await?;
        (is_new.then_some(user), is_new)
    } else {
        (Some(stage.approved_by.clone()), false)
    };
    let newest = target.history().await?;
    ensure!(
        newest.is_latest(release),
        "a newer release was made meanwhile, and the approval of {} does not count for it",
        release.spec.number
    );
    let approved = Approved {
        policy: history.title(),
        stage: stage.name.clone(),
        approver,
        changed,
        release: ReleaseView::new(&history, release, target.rollout()),
    };
    options.output.show(&approved, write).map(drop)
}

/// Returns false if the approval exists already.
async fn create(client: &Client, release: &Release, stage: &str, approver: &str) -> Result<bool> {
    let (kind, namespace) = match release.namespace() {
        "" => (&CLUSTER_RELEASE_APPROVAL, None),
        namespace => (&RELEASE_APPROVAL, Some(namespace)),
    };
    let resource = kind.resource();
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let spec = ApprovalSpec {
        release: release.name().into(),
        release_id: release.spec.id.clone(),
        stage: stage.into(),
        approver: approver.into(),
    };
    let name = approval_name(release, stage);
    let approval = DynamicObject::new(&name, &resource).data(json!({"spec": spec}));
    match call(api.create(&PostParams::default(), &approval)).await {
        Err(error) if error.is_conflict() => Ok(false),
        answer => answer.map(|_| true).with_context(|| format!("creating {} {name}", kind.kind)),
    }
}

fn write(page: &mut Page, Approved { policy, stage, approver, changed, release }: &Approved) {
    let verb = if *changed { "is approved" } else { "was approved already" };
    let by = approver.as_ref().map(|name| format!(", by {name}")).unwrap_or_default();
    page.text(format_args!("Release {} of {policy} {verb} for stage {stage}{by}.", release.number));
    write_changed_objects(page, &release.changes);
    let before = release.number.saturating_sub(1);
    if let Some(good) = release.last_good.filter(|good| *good != before) {
        page.text(format_args!(
            "That is against release {before}. The last good one is {good}, and `towline rollout diff --last-good` shows all since then."
        ));
    }
}
