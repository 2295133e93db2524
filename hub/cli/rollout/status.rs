//! `towline rollout status`: follows a release until it has ended.

use std::time::Duration;

use anyhow::{Error, Result, bail};
use kube::Client;
use tokio::time::{Instant, sleep, timeout};
use towline_client::{Reader, is_transient, unless_forbidden};
use towline_explain::evidence::Evidence;
use towline_explain::progress::{Outcome, Progress, needs_evidence, of_latest, of_release};

use super::target::Target;
use crate::arguments::Namespace;
use crate::terminal::page::{BOLD, Page, plain, styled};
use crate::terminal::phrases::{warn_if_hub_is_stopped, warn_of_unseen};
use crate::terminal::release::write_stages;
use crate::terminal::{Output, warn};

/// The pause between two looks grows from the first of these to the second.
const MIN_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// If some edits would not show in what the user has read, the hub gets this long to report an edit.
const UNSEEN_EDIT_DELAY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The policy, as pp/NAME or cpp/NAME
    #[arg(value_name = "POLICY", num_args = 1..=2, required = true)]
    policy: Vec<String>,
    /// Wait until the release has ended. --watch=false looks once
    #[arg(long, short, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true", value_name = "BOOL")]
    watch: bool,
    /// How long to wait. 0s is for ever
    #[arg(long, default_value = "0s", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Duration,
    /// Follow this release, whatever the templates are now, and fail if a newer one supersedes it
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    #[command(flatten)]
    within: Namespace,
    #[command(flatten)]
    output: Output,
}

pub(super) async fn run(client: &Client, options: Options) -> Result<()> {
    let began = Instant::now();
    let target = Target::find(client, &options.policy, &options.within).await?;
    let follower = Follower { target, options: &options, began };
    let mut progress = follower.look().await?;
    if options.watch {
        let limit = if options.timeout.is_zero() { Duration::MAX } else { options.timeout };
        let following = follower.until_ended(&mut progress);
        if let Ok(outcome) = timeout(limit.saturating_sub(began.elapsed()), following).await {
            outcome?;
        }
    }
    options.output.show(&progress, write)?;
    follower.target.warn_if_gates_are_unknown();
    warn_if_hub_is_stopped(client).await;
    let Progress { policy, message, .. } = &progress;
    match progress.outcome {
        Outcome::Succeeded => warn_of_unseen(&progress.unseen),
        Outcome::Failed => bail!("{policy}: {message}"),
        Outcome::Pending if options.watch => {
            let waited = humantime::format_duration(options.timeout);
            bail!("the release of {policy} has not ended after {waited}");
        }
        Outcome::Pending => bail!("the release of {policy} has not ended"),
    }
    Ok(())
}

struct Follower<'a> {
    target: Target<'a>,
    options: &'a Options,
    began: Instant,
}

impl Follower<'_> {
    async fn look(&self) -> Result<Progress> {
        let target = &self.target;
        let history = target.history().await?;
        if let Some(number @ 1..) = self.options.revision {
            let release = history.find(Some(number)).map_err(Error::msg)?;
            return Ok(of_release(&history, release, target.rollout()));
        }
        // The policy is read each time, because one that has lost its stages makes no more releases.
        let Some(policy) = unless_forbidden(target.read_policy().await)? else {
            bail!(
                "you may not read the policy, so nothing shows whether its latest release holds the latest edit; name a release with --revision"
            );
        };
        // The evidence takes the whole application, so a watch reads it only when it decides.
        let is_due = needs_evidence(&history) || !self.options.watch;
        let Some(latest) = history.latest().filter(|_| is_due) else {
            return Ok(of_latest(&history, policy.staged_rollout(), None));
        };
        let reader = Reader::new(target.client.clone()).await?;
        let evidence = Evidence::of(&reader.for_application(&policy).await?, &policy, latest);
        if evidence.is_partial && needs_evidence(&history) {
            sleep(UNSEEN_EDIT_DELAY.saturating_sub(self.began.elapsed())).await;
        }
        let newest = target.history().await?;
        let is_same =
            newest.is_latest(latest) && needs_evidence(&history) == needs_evidence(&newest);
        Ok(of_latest(&newest, policy.staged_rollout(), is_same.then_some(&evidence)))
    }

    /// Keeps `progress` up to date, and prints each change. It outlasts an outage of the API server.
    async fn until_ended(&self, progress: &mut Progress) -> Result<()> {
        let mut printed = String::new();
        let mut changed_at = Instant::now();
        while progress.outcome == Outcome::Pending {
            if progress.message != printed {
                printed.clone_from(&progress.message);
                changed_at = Instant::now();
                let mut page = Page::default();
                page.text(&printed);
                self.options.output.print_progress(page);
            }
            sleep((changed_at.elapsed() / 10).clamp(MIN_PAUSE, MAX_PAUSE)).await;
            match self.look().await {
                Ok(seen) => *progress = seen,
                Err(error) if is_transient(&error) => warn(format_args!("{error:#}; trying again")),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn write(page: &mut Page, progress: &Progress) {
    page.line([styled(BOLD, &progress.policy), plain(format_args!(": {}", progress.message))]);
    // The stages of a release that is about to be replaced would pass for those of the new edit.
    let Some(release) = progress.release.as_ref().filter(|_| !progress.superseding) else { return };
    write_stages(page, release);
    if let Some(step) = release.next {
        page.line([styled(BOLD, "Next: "), plain(step)]);
    }
}
