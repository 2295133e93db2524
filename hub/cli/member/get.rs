//! `towline get`: lists objects on the members, with a column for the cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::Client;
use serde::Serialize;
use serde_json::Value;
use towline_api::cluster::Cluster;
use towline_api::crd;
use towline_client::member::clusters_of;
use towline_client::member::listing::{self, Form, Query, Section, Unanswered, Wanted};
use towline_client::{self as hub, unless_forbidden};

use crate::arguments::Namespace;
use crate::terminal::page::{DIM, Page, plain, styled};
use crate::terminal::phrases::names;
use crate::terminal::{self, Output, warn};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    /// With further columns
    Wide,
    Json,
    Yaml,
    /// The cluster, a space, and KIND/NAME
    Name,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// KIND, KIND,KIND..., KIND NAME... or KIND/NAME...
    #[arg(value_name = "KIND", required = true)]
    objects: Vec<String>,
    #[command(flatten)]
    within: Namespace,
    /// All namespaces
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Only objects with these labels
    #[arg(long, short = 'l')]
    selector: Option<String>,
    /// Only objects with these fields, such as status.phase=Pending
    #[arg(long, value_name = "SELECTOR")]
    field_selector: Option<String>,
    /// Only these clusters (default: all)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    cluster: Vec<String>,
    /// How to print the result
    #[arg(long, short, default_value = "text", value_name = "FORMAT")]
    output: Format,
    /// Print no headings
    #[arg(long)]
    no_headers: bool,
    /// How long each cluster has to answer
    #[arg(long, default_value = "20s", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

/// A Kubernetes List, with one more field.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<'a> {
    api_version: &'a str,
    kind: &'a str,
    items: Vec<Value>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    unanswered: &'a [Unanswered],
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let wanted = Wanted::parse(&options.objects)?;
    let has_selector = options.selector.is_some() || options.field_selector.is_some();
    let has_name = wanted.iter().any(|wanted| wanted.name.is_some());
    ensure!(!(has_selector && has_name), "give either a name or a selector, not both");
    let namespace = if options.all_namespaces { "" } else { options.within.get(client) };
    let (clusters, are_all) = clusters(client, &options.cluster, namespace).await?;
    let needs_objects = matches!(options.output, Format::Json | Format::Yaml);
    let query = Query {
        wanted,
        namespace: namespace.into(),
        labels: options.selector.clone(),
        fields: options.field_selector.clone(),
        form: if needs_objects { Form::Objects } else { Form::Table },
        deadline: options.timeout,
    };
    let listing = listing::list(client, &clusters, &query).await?;
    let is_empty = listing.sections.is_empty();
    print(listing.sections, &listing.unanswered, &options)?;

    for (kind, clusters) in &listing.lacking {
        warn(format_args!("the kind {kind} is not served on {}", names(clusters)));
    }
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for Unanswered { cluster, message } in &listing.unanswered {
        by_cause.entry(message).or_default().push(cluster.as_str());
    }
    for (message, clusters) in by_cause {
        warn(format_args!("{}: {message}", clusters.join(", ")));
    }
    let failed = BTreeSet::from_iter(listing.unanswered.into_iter().map(|failure| failure.cluster));
    if !listing.nowhere.is_empty() {
        let which = if failed.is_empty() { "" } else { " that answered" };
        bail!("no cluster{which} has {}", listing.nowhere.join(", or "));
    }
    let failed = names(&Vec::from_iter(failed));
    ensure!(failed.is_empty(), "the list is not whole: it lacks {failed}");
    ensure!(
        are_all,
        "the list may not be whole: you may not list clusters, so only those that bindings name were asked\n\
         To ask just those, add --cluster {}",
        Vec::from_iter(clusters).join(",")
    );
    if is_empty && !needs_objects {
        let mut page = Page::default();
        page.text(format_args!("None found on {}.", names(&Vec::from_iter(clusters))));
        page.print_to_stderr();
    }
    Ok(())
}

/// The clusters to ask, and whether they are all that the user means.
async fn clusters(
    client: &Client,
    named: &[String],
    namespace: &str,
) -> anyhow::Result<(BTreeSet<String>, bool)> {
    if !named.is_empty() {
        return Ok((named.iter().cloned().collect(), true));
    }
    let all: Option<Vec<Cluster>> = unless_forbidden(hub::list(client, &crd::CLUSTER, "").await)?;
    if let Some(all) = all {
        ensure!(!all.is_empty(), "no cluster has joined this hub");
        return Ok((all.iter().map(|cluster| cluster.name().into()).collect(), true));
    }
    let bindings = unless_forbidden(hub::bindings(client, namespace).await)?;
    let used = bindings.map(|all| BTreeSet::from_iter(all.iter().flat_map(clusters_of)));
    let used = used.filter(|used| !used.is_empty());
    Ok((used.context("you may not list clusters; name them with --cluster")?, false))
}

fn print(
    sections: Vec<Section>,
    unanswered: &[Unanswered],
    options: &Options,
) -> anyhow::Result<()> {
    let mut page = Page::default();
    match options.output {
        Format::Json | Format::Yaml => {
            let items = sections.into_iter().flat_map(Section::into_objects).collect();
            let list = List { api_version: "v1", kind: "List", items, unanswered };
            let is_json = options.output == Format::Json;
            let output = if is_json { terminal::Format::Json } else { terminal::Format::Yaml };
            Output { output }.show(&list, |_, _| {})?;
        }
        Format::Name => {
            for section in &sections {
                for (cluster, name) in section.names() {
                    page.text(format_args!("{cluster} {}/{name}", section.kind));
                }
            }
        }
        Format::Text | Format::Wide => {
            let wide = options.output == Format::Wide;
            for section in &sections {
                let mut rows =
                    section.table(wide, options.all_namespaces, sections.len() > 1).into_iter();
                let headings = rows.next().filter(|_| !options.no_headers);
                let headings =
                    headings.map(|row| row.iter().map(|cell| styled(DIM, cell)).collect());
                let rows = rows.map(|row| row.iter().map(plain).collect());
                page.gap();
                page.align(0, headings.into_iter().chain(rows).collect::<Vec<Vec<_>>>());
            }
        }
    }
    page.print();
    Ok(())
}
