//! `towline wait`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::Client;
use tokio::time::{Instant, sleep, timeout};
use towline_api::crd;
use towline_api::object::ObjectKey;
use towline_plan::view::explain::{Explanation, explain};
use towline_plan::view::overview::Copy;
use towline_reader::{Reader, files, key_of};
use towline_runtime::api::ApiError;

use super::warn_if_hub_is_stopped;
use crate::naming::{self, Scope, missing};
use crate::output::Output;
use crate::page::{Page, plain, state, warn};
use crate::{POLL, hub};

/// Most news comes with a write to the binding. The rest is looked for this often.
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
    let (began, reader) = (Instant::now(), Reader::new(client.clone()).await?);
    for key in select(&reader, &options).await? {
        let mut progress = Progress {
            reader: &reader,
            key: &key,
            aside: !options.output.is_text(),
            said: HashMap::new(),
        };
        let mut explanation = progress.look().await?;
        if let Ok(outcome) = timeout(
            options.timeout.saturating_sub(began.elapsed()),
            progress.follow(&mut explanation),
        )
        .await
        {
            outcome?;
        }
        if !explanation.outlook.is_ready() {
            options.output.show_next(&explanation, |page, explanation| {
                page.text("");
                super::explain::template(page, explanation);
            })?;
            warn_if_hub_is_stopped(client).await;
            bail!(
                "{key} is not Ready after {} ({}); the explanation is above",
                humantime::format_duration(options.timeout),
                explanation.outlook.reason
            );
        }
        options.output.show_next(&explanation, |page, explanation| {
            page.line([
                plain(format_args!("{key} is ")),
                state(explanation.outlook.state),
                plain(format_args!(": {}", explanation.outlook.message)),
            ]);
        })?;
        explanation.notices.iter().for_each(|notice| warn(&notice.message));
        if !explanation.unseen.is_empty() {
            warn(format_args!(
                "you may not read {}, so a change to those was not waited for",
                Vec::from_iter(explanation.unseen).join(", ")
            ));
        }
    }
    warn_if_hub_is_stopped(client).await;
    Ok(())
}

async fn select(reader: &Reader, options: &Options) -> anyhow::Result<Vec<ObjectKey>> {
    let (client, namespace, mut keys) =
        (&reader.client, options.scope.namespace(&reader.client), Vec::new());
    for (kind, name) in naming::parse(&reader.kinds, &options.objects)? {
        match (name, options.scope.selector.as_deref().or(options.all.then_some(""))) {
            (Some(name), None) => keys.push(naming::resolve(client, kind, namespace, name).await?),
            (None, Some(selector)) => {
                keys.extend(hub::with_labels(client, kind, namespace, selector).await?)
            }
            _ => bail!("name templates as KIND/NAME, or give a kind and -l or --all"),
        }
    }
    if !options.filename.is_empty() {
        for files::Document { place, object } in files::read(&options.filename, false)? {
            let [api_version, kind, stated, name] = files::identity(&object);
            let served = reader.kinds.exactly(api_version, kind).with_context(|| {
                format!("{place}: the hub does not serve {kind} in {api_version}; check the file")
            })?;
            keys.push(key_of(served, if stated.is_empty() { namespace } else { stated }, name));
        }
        keys.retain(|key| !key.is_namespace() && !naming::is(key, &crd::ALL));
    }
    ensure!(!keys.is_empty(), "that selects no template; check -l, -f and -n");
    if let Some(own) = keys.iter().find(|key| naming::is(key, &crd::ALL)) {
        bail!("{own} is no template; use `kubectl wait --for=condition=Ready` for it");
    }
    Ok(keys)
}

struct Progress<'a> {
    reader: &'a Reader,
    key: &'a ObjectKey,
    /// Standard output is for a program.
    aside: bool,
    /// By cluster. What is said of the whole template is under no name.
    said: HashMap<String, Copy>,
}

impl Progress<'_> {
    async fn look(&mut self) -> anyhow::Result<Explanation> {
        let explanation = explain(&self.reader.template(self.key).await?, self.key)
            .with_context(|| missing(self.key))?;
        let outlook = &explanation.outlook;
        let mut copies: Vec<_> = explanation
            .clusters
            .iter()
            .filter_map(|choice| Some((choice.name.clone(), choice.copy.clone()?)))
            .collect();
        if copies.is_empty() && !outlook.is_ready() {
            copies.push((
                String::new(),
                Copy { state: outlook.state, message: outlook.message.clone(), updated: false },
            ));
        }
        copies.sort_by(|a, b| a.0.cmp(&b.0));
        copies.retain(|(name, copy)| {
            self.said
                .insert(name.clone(), copy.clone())
                .is_none_or(|old| (old.state, &old.message) != (copy.state, &copy.message))
        });
        let mut page = Page::default();
        page.table(
            2,
            None,
            copies
                .iter()
                .map(|(name, copy)| [plain(name), state(copy.state), plain(&copy.message)]),
        );
        if self.aside {
            page.print_aside();
        } else {
            page.print();
        }
        Ok(explanation)
    }

    /// Keeps the explanation up to date until it says Ready. It outlasts an outage of the API server.
    async fn follow(&mut self, explanation: &mut Explanation) -> anyhow::Result<()> {
        let (mut seen, mut looked) = (None, Instant::now());
        while !explanation.outlook.is_ready() {
            sleep(POLL).await;
            let binding = hub::binding(&self.reader.client, self.key).await.ok().flatten();
            let version = binding.and_then(|binding| binding.metadata.resource_version);
            if version == seen && looked.elapsed() < RECHECK {
                continue;
            }
            let is_passing =
                |cause: &ApiError| cause.code().is_none_or(|code| code == 429 || code >= 500);
            match self.look().await {
                Ok(latest) => *explanation = latest,
                Err(error) if error.downcast_ref().is_some_and(is_passing) => {
                    warn(format_args!("{error:#}; trying again"))
                }
                Err(error) => return Err(error),
            }
            (seen, looked) = (version, Instant::now());
        }
        Ok(())
    }
}
