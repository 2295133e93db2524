//! Waits until all that a propagation policy places is Ready everywhere.

use anyhow::bail;
use kube::Client;
use tokio::time::{Instant, sleep, timeout};
use towline_api::object::ObjectKey;
use towline_api::policy::Policy;
use towline_api::status::{READY, Truth};
use towline_client::{Reader, is_transient, policy_kind};
use towline_explain::application::{Application, Part, application, removals};

use super::terms::{RECHECK, Terms};
use crate::arguments::objects;
use crate::terminal::page::{Page, plain, state};
use crate::terminal::phrases::{explain_command, names, warn_if_hub_is_stopped, warn_of_unseen};
use crate::terminal::{POLL, warn};

/// How many templates get a line of their own.
const MAX_SHOWN: usize = 5;

pub(super) async fn wait(client: &Client, key: &ObjectKey, terms: Terms) -> anyhow::Result<()> {
    let mut latest = check(client, key, terms).await?;
    if let Ok(outcome) =
        timeout(terms.time_left(), until_ready(client, key, terms, &mut latest)).await
    {
        outcome?;
    }
    if latest.failed_job().is_some() {
        terms.allow_for_a_cause().await;
        latest = check(client, key, terms).await.unwrap_or(latest);
    }
    terms.output.show_next(&latest, write_application)?;
    let notices = latest.templates.iter().flat_map(|part| {
        part.notices.iter().map(|notice| format!("{}: {}", part.template.key(), notice.message))
    });
    notices.take(MAX_SHOWN).for_each(warn);
    if let Some(job) = latest.failed_job() {
        bail!("{} cannot become Ready: {} has failed", latest.policy, job.template.key());
    }
    if !latest.outlook.is_ready() {
        warn_if_hub_is_stopped(client).await;
        let timeout = humantime::format_duration(terms.timeout);
        bail!("{} is not Ready after {timeout} ({})", latest.policy, latest.outlook.reason);
    }
    warn_of_unseen(&latest.unseen);
    Ok(())
}

async fn read_policy(client: &Client, key: &ObjectKey) -> anyhow::Result<Policy> {
    objects::get(client, policy_kind(&key.namespace), key).await
}

/// It discovers the kinds anew, because the application may have brought some.
async fn check(client: &Client, key: &ObjectKey, terms: Terms) -> anyhow::Result<Application> {
    let policy = read_policy(client, key).await?;
    let snapshot = Reader::new(client.clone()).await?.for_application(&policy).await?;
    let judge = if terms.only_removals { removals } else { application };
    Ok(judge(&snapshot, &policy))
}

/// Keeps `latest` up to date until it says Ready, or a Job has failed. It outlasts an outage of the API server.
async fn until_ready(
    client: &Client,
    key: &ObjectKey,
    terms: Terms,
    latest: &mut Application,
) -> anyhow::Result<()> {
    let mut checked_version = None;
    let mut checked_at = Instant::now();
    while !latest.outlook.is_ready() && latest.failed_job().is_none() {
        sleep(POLL).await;
        // A check reads the whole application, so only a policy that turns Ready brings one forward.
        let policy = read_policy(client, key).await.ok();
        let ready = policy
            .filter(|policy| policy.status.common.truth(READY, policy.generation()) == Truth::True);
        let version = ready.and_then(|policy| policy.metadata.resource_version);
        let has_turned_ready = version.is_some() && version != checked_version;
        if !has_turned_ready && checked_at.elapsed() < RECHECK {
            continue;
        }
        match check(client, key, terms).await {
            Ok(checked) => *latest = checked,
            Err(error) if is_transient(&error) => warn(format_args!("{error:#}; trying again")),
            Err(error) => return Err(error),
        }
        checked_version = version;
        checked_at = Instant::now();
    }
    Ok(())
}

fn write_application(page: &mut Page, application: &Application) {
    let Application { policy, outlook, clusters, templates, .. } = application;
    let mut rest = format!(": {}", outlook.message);
    if outlook.is_ready() && !clusters.is_empty() {
        rest.insert_str(0, &format!(" on {}", names(&Vec::from_iter(clusters.iter().cloned()))));
    }
    page.line([plain(format_args!("{policy} is ")), state(outlook.state), plain(rest)]);

    let waiting: Vec<_> = templates.iter().filter(|part| !part.outlook.is_ready()).collect();
    let row = |part: &&Part| {
        [plain(part.template.key()), state(part.outlook.state), plain(&part.outlook.message)]
    };
    page.rows(waiting.iter().take(MAX_SHOWN).map(row));
    if waiting.len() > MAX_SHOWN {
        page.text(format_args!("  and {} more", waiting.len() - MAX_SHOWN));
    }
    if let Some(worst) = waiting.first() {
        page.text(format_args!("Next: {}", explain_command(&worst.template)));
    } else if let Some(next) = outlook.next {
        page.text(format_args!("Next: {next}"));
    }
}
