//! Waits until one template is Ready, and prints each cluster's progress.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, bail, ensure};
use tokio::time::{Instant, sleep, timeout};
use towline_api::object::ObjectKey;
use towline_client::{self as hub, Reader, is_transient};
use towline_explain::explain::{Awaited, awaited};
use towline_explain::overview::{CopyOverview, State};

use super::terms::{RECHECK, Terms};
use crate::arguments::objects::missing;
use crate::inspect::explain::write_template;
use crate::terminal::page::{Page, plain, state};
use crate::terminal::phrases::{warn_if_hub_is_stopped, warn_of_unseen, write_copies};
use crate::terminal::{Output, POLL, warn};

pub(super) async fn wait(reader: &Reader, key: &ObjectKey, terms: Terms) -> anyhow::Result<()> {
    let mut waiter = Waiter { reader, key, output: terms.output, printed: HashMap::new() };
    let mut latest = waiter.check().await?;
    if let Ok(outcome) = timeout(terms.time_left(), waiter.until_ready(&mut latest)).await {
        outcome?;
    }
    if latest.has_failed {
        terms.allow_for_a_cause().await;
        latest = waiter.check().await.unwrap_or(latest);
    }
    let Awaited { explanation, has_failed } = latest;
    let outlook = &explanation.outlook;
    if !outlook.is_ready() {
        terms.output.show_next(&explanation, |page, explanation| {
            page.text("");
            write_template(page, explanation);
        })?;
        ensure!(!has_failed, "{key}: {}", outlook.message);
        warn_if_hub_is_stopped(&reader.client).await;
        bail!(
            "{key} is not Ready after {} ({}); the explanation is above",
            humantime::format_duration(terms.timeout),
            outlook.reason
        );
    }
    terms.output.show_next(&explanation, |page, _| {
        let message = plain(format_args!(": {}", outlook.message));
        page.line([plain(format_args!("{key} is ")), state(outlook.state), message]);
    })?;
    for notice in &explanation.notices {
        warn(&notice.message);
    }
    warn_of_unseen(&explanation.unseen);
    Ok(())
}

struct Waiter<'a> {
    reader: &'a Reader,
    key: &'a ObjectKey,
    output: Output,
    /// What was last printed for each cluster. The whole template has no name.
    printed: HashMap<String, CopyOverview>,
}

impl Waiter<'_> {
    /// Explains the template, and prints what has changed since the last check.
    async fn check(&mut self) -> anyhow::Result<Awaited> {
        let snapshot = self.reader.for_template(self.key).await?;
        let latest = awaited(&snapshot, self.key).with_context(|| missing(self.key))?;
        let explanation = &latest.explanation;
        let mut rows = BTreeMap::new();
        for cluster in &explanation.clusters {
            if let Some(copy) = &cluster.copy {
                rows.insert(cluster.name.clone(), copy.clone());
            }
        }
        let outlook = &explanation.outlook;
        // The clusters' rows may not show what is waited for, such as the end of a Job.
        if rows.values().all(|row| row.state == State::Ready) && !outlook.is_ready() {
            let message = outlook.message.clone();
            let whole = CopyOverview {
                state: outlook.state,
                message,
                cause: String::new(),
                updated: false,
            };
            rows.insert(String::new(), whole);
        }
        rows.retain(|name, row| {
            let printed = self.printed.get(name);
            printed.is_none_or(|old| old.state != row.state || old.message != row.message)
        });
        let mut page = Page::default();
        write_copies(&mut page, &Vec::from_iter(&rows));
        self.printed.extend(rows);
        self.output.print_progress(page);
        Ok(latest)
    }

    /// Keeps `latest` up to date until it says Ready, or a Job has failed. It outlasts an outage of the API server.
    async fn until_ready(&mut self, latest: &mut Awaited) -> anyhow::Result<()> {
        let mut checked_version = None;
        let mut checked_at = Instant::now();
        while !latest.explanation.outlook.is_ready() && !latest.has_failed {
            sleep(POLL).await;
            let binding = hub::binding(&self.reader.client, self.key).await.ok().flatten();
            let version = binding.and_then(|binding| binding.metadata.resource_version);
            if version == checked_version && checked_at.elapsed() < RECHECK {
                continue;
            }
            match self.check().await {
                Ok(checked) => *latest = checked,
                Err(error) if is_transient(&error) => warn(format_args!("{error:#}; trying again")),
                Err(error) => return Err(error),
            }
            checked_version = version;
            checked_at = Instant::now();
        }
        Ok(())
    }
}
