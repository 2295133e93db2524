//! `towline rollout pause`, `resume`, `undo` and `retry`. Each edits the spec of the latest release.

use anyhow::{Context, Error, Result, bail, ensure};
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde::Serialize;
use serde_json::{Value, json};
use towline_api::release::Release;
use towline_client as hub;
use towline_explain::release::{History, ReleaseView, Request, edit};
use towline_kube::api::{ApiError, call};

use super::target::Target;
use crate::arguments::Namespace;
use crate::terminal::{Output, warn};

const MAX_ATTEMPTS: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The policy, as pp/NAME or cpp/NAME
    #[arg(value_name = "POLICY", num_args = 1..=2, required = true)]
    policy: Vec<String>,
    #[command(flatten)]
    within: Namespace,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Steered {
    policy: String,
    /// False if it had been asked for before.
    changed: bool,
    /// The latest release afterwards.
    release: ReleaseView,
}

pub(super) async fn run(client: &Client, options: Options, request: Request) -> Result<()> {
    let target = Target::find(client, &options.policy, &options.within).await?;
    let (history, changed) = steer(&target, request).await?;
    let latest = history.find(None).map_err(Error::msg)?;
    let release = ReleaseView::new(&history, latest, target.rollout());
    let steered = Steered { policy: history.title(), changed, release };
    options.output.show(&steered, |page, steered| page.text(sentence(steered, latest, request)))?;
    if !steered.release.observed {
        warn("the request is stored, but the hub has not acted on it yet");
    } else if steered.release.outdated && matches!(request, Request::Undo(_)) {
        warn(
            "the templates have changed, so a newer release follows; `towline rollout pause` holds it",
        );
    }
    Ok(())
}

/// Returns the releases afterwards, and whether anything was written.
async fn steer(target: &Target<'_>, request: Request) -> Result<(History, bool)> {
    // Only a retry depends on the latest release's status.
    let is_usable = |history: &History| request != Request::Retry || history.is_observed();
    let mut history = target.history_once(is_usable).await?;
    let first = history.find(None).map_err(Error::msg)?.clone();
    let mut changed = false;
    for _ in 0..MAX_ATTEMPTS {
        let latest = history.find(None).map_err(Error::msg)?.clone();
        if request == Request::Retry && latest.spec.retry_of == Some(first.spec.number) {
            return Ok((history, changed));
        }
        // A pause is for all releases. An undo or a retry is for the one that the user saw.
        ensure!(
            history.is_latest(&first) || matches!(request, Request::Pause | Request::Resume),
            "release {} was made meanwhile, and this was for {}; look at `towline rollout status` first",
            latest.spec.number,
            first.spec.number
        );
        let Some(fields) = edit(&history, request).map_err(Error::msg)? else {
            return Ok((history, changed));
        };
        history = match patch(target.client, &latest, fields).await {
            Ok(()) => {
                changed = true;
                // The hub may be making a newer release. Once it has answered, any such is stored.
                let is_answered = |now: &History| {
                    now.is_observed() && (request != Request::Retry || !now.is_latest(&latest))
                };
                target.history_once(is_answered).await?
            }
            Err(error) if error.is_conflict() => target.history().await?,
            Err(error) => return Err(error).context(format!("changing release {}", latest.name())),
        };
    }
    bail!("the latest release keeps changing; try again")
}

async fn patch(client: &Client, release: &Release, fields: Value) -> Result<(), ApiError> {
    let api = hub::api(client, hub::release_kind(release.namespace()), release.namespace());
    let version = &release.metadata.resource_version;
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "spec": fields}));
    call(api.patch(release.name(), &PatchParams::default(), &patch)).await.map(drop)
}

fn sentence(
    Steered { policy, changed, .. }: &Steered,
    latest: &Release,
    request: Request,
) -> String {
    let spec = &latest.spec;
    let what = match (request, changed) {
        (Request::Pause, true) => "is paused, and so is any that follows it".into(),
        (Request::Pause, false) => "was paused already".into(),
        (Request::Resume, true) => "is resumed".into(),
        (Request::Resume, false) => "was not paused".into(),
        (Request::Undo(_), _) => {
            let target = spec.undo_to.unwrap_or_default();
            format!("is undone: every cluster returns to release {target}")
        }
        (Request::Retry, _) => match spec.retry_of {
            Some(failed) if !spec.retry => format!("tries release {failed} again"),
            _ => "is to be tried again".into(),
        },
    };
    format!("Release {} of {policy} {what}.", spec.number)
}
