//! `towline wait`: waits until templates are Ready, and prints their progress.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::Client;
use tokio::time::{Instant, sleep, timeout};
use towline_api::crd;
use towline_api::object::ObjectKey;
use towline_client::files::{self, Subfolders};
use towline_client::{self as hub, Reader, is_any_of, key_of};
use towline_explain::explain::{Explanation, explain};
use towline_explain::overview::State;
use towline_kube::api::ApiError;

use super::explain::write_template;
use super::phrases::warn_if_hub_is_stopped;
use crate::arguments::Scope;
use crate::arguments::objects::{self, missing};
use crate::terminal::page::{Page, plain, state};
use crate::terminal::{Output, POLL, warn};

/// Most changes come with a write to the binding, which is polled. The rest are looked for this often.
const RECHECK: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Templates, as KIND/NAME or KIND NAME, or a kind with -l or --all
    #[arg(value_name = "KIND/NAME", required_unless_present = "filename")]
    objects: Vec<String>,
    /// The templates in a file or folder, apart from Namespaces
    #[arg(long, short, value_name = "FILE", conflicts_with_all = ["objects", "selector"])]
    filename: Vec<PathBuf>,
    /// All templates of the kind
    #[arg(long, conflicts_with = "filename")]
    all: bool,
    #[command(flatten)]
    scope: Scope,
    /// How long to wait in all. 0s looks once
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten)]
    output: Output,
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let began = Instant::now();
    let reader = Reader::new(client.clone()).await?;
    let output = options.output;
    for key in select(&reader, &options).await? {
        let mut waiter = Waiter { reader: &reader, key: &key, output, printed: HashMap::new() };
        let mut explanation = waiter.check().await?;
        let time_left = options.timeout.saturating_sub(began.elapsed());
        if let Ok(outcome) = timeout(time_left, waiter.until_ready(&mut explanation)).await {
            outcome?;
        }
        let outlook = &explanation.outlook;
        if !outlook.is_ready() {
            output.show_next(&explanation, |page, explanation| {
                page.text("");
                write_template(page, explanation);
            })?;
            warn_if_hub_is_stopped(client).await;
            bail!(
                "{key} is not Ready after {} ({}); the explanation is above",
                humantime::format_duration(options.timeout),
                outlook.reason
            );
        }
        output.show_next(&explanation, |page, _| {
            let message = plain(format_args!(": {}", outlook.message));
            page.line([plain(format_args!("{key} is ")), state(outlook.state), message]);
        })?;
        for notice in &explanation.notices {
            warn(&notice.message);
        }
        if !explanation.unseen.is_empty() {
            let unseen = Vec::from_iter(explanation.unseen).join(", ");
            warn(format_args!(
                "you may not read {unseen}, so a change to those was not waited for"
            ));
        }
    }
    warn_if_hub_is_stopped(client).await;
    Ok(())
}

async fn select(reader: &Reader, options: &Options) -> anyhow::Result<Vec<ObjectKey>> {
    let client = &reader.client;
    let namespace = options.scope.namespace(client);
    let selector = options.scope.selector.as_deref().or(options.all.then_some(""));
    let mut keys = Vec::new();
    for (kind, name) in objects::parse(&reader.kinds, &options.objects)? {
        match (name, selector) {
            (Some(name), None) => keys.push(objects::resolve(client, kind, namespace, name).await?),
            (None, Some(labels)) => {
                keys.extend(hub::with_labels(client, kind, namespace, labels).await?)
            }
            _ => bail!("name templates as KIND/NAME, or give a kind and -l or --all"),
        }
    }
    if !options.filename.is_empty() {
        for document in files::read(&options.filename, Subfolders::Skip)? {
            let kind = document.kind();
            let version = document.api_version();
            let served = reader.kinds.get(version, kind).with_context(|| {
                let location = &document.location;
                format!("{location}: the hub does not serve {kind} in {version}; check the file")
            })?;
            let stated = document.namespace();
            let namespace = if stated.is_empty() { namespace } else { stated };
            keys.push(key_of(served, namespace, document.name()));
        }
        keys.retain(|key| !key.is_namespace() && !is_any_of(key, &crd::ALL));
    }
    ensure!(!keys.is_empty(), "that selects no template; check -l, -f and -n");
    if let Some(own) = keys.iter().find(|key| is_any_of(key, &crd::ALL)) {
        bail!("{own} is no template; use `kubectl wait --for=condition=Ready` for it");
    }
    Ok(keys)
}

/// Waits for one template.
struct Waiter<'a> {
    reader: &'a Reader,
    key: &'a ObjectKey,
    output: Output,
    /// The state and message last printed for each cluster. Those of the whole template have no name.
    printed: HashMap<String, (State, String)>,
}

impl Waiter<'_> {
    /// Explains the template, and prints what has changed since the last check.
    async fn check(&mut self) -> anyhow::Result<Explanation> {
        let snapshot = self.reader.for_template(self.key).await?;
        let explanation = explain(&snapshot, self.key).with_context(|| missing(self.key))?;
        let mut rows = BTreeMap::new();
        for cluster in &explanation.clusters {
            if let Some(copy) = &cluster.copy {
                rows.insert(cluster.name.clone(), (copy.state, copy.message.clone()));
            }
        }
        let outlook = &explanation.outlook;
        if rows.is_empty() && !outlook.is_ready() {
            rows.insert(String::new(), (outlook.state, outlook.message.clone()));
        }
        rows.retain(|name, row| self.printed.get(name) != Some(row));
        let mut page = Page::default();
        page.rows(rows.iter().map(|(name, (now, why))| [plain(name), state(*now), plain(why)]));
        self.printed.extend(rows);
        // With JSON or YAML, standard output is for a program.
        if self.output.is_text() {
            page.print();
        } else {
            page.print_to_stderr();
        }
        Ok(explanation)
    }

    /// Keeps the explanation up to date until it says Ready. It outlasts an outage of the API server.
    async fn until_ready(&mut self, explanation: &mut Explanation) -> anyhow::Result<()> {
        let mut checked_version = None;
        let mut checked_at = Instant::now();
        while !explanation.outlook.is_ready() {
            sleep(POLL).await;
            let binding = hub::binding(&self.reader.client, self.key).await.ok().flatten();
            let version = binding.and_then(|binding| binding.metadata.resource_version);
            if version == checked_version && checked_at.elapsed() < RECHECK {
                continue;
            }
            match self.check().await {
                Ok(latest) => *explanation = latest,
                Err(error) if is_transient(&error) => warn(format_args!("{error:#}; trying again")),
                Err(error) => return Err(error),
            }
            checked_version = version;
            checked_at = Instant::now();
        }
        Ok(())
    }
}

fn is_transient(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<ApiError>();
    cause.is_some_and(|cause| matches!(cause.code(), None | Some(429 | 500..)))
}
