//! `towline status`: lists the clusters and placements, trouble first.

mod table;
mod watch;

use kube::Client;
use towline_api::crd::CLUSTER;
use towline_client as hub;
use towline_explain::overview::{Member, Placement};

use self::table::{Status, cluster_row, placement_row};
use super::phrases::{counted, explain_command, warn_if_hub_is_stopped};
use crate::arguments::Scope;
use crate::terminal::{Output, say};

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    scope: Scope,
    /// Go on printing what changes
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let Options { scope, output, .. } = &options;
    let namespace = scope.namespace(client);
    let (bindings, clusters) =
        tokio::join!(hub::bindings(client, namespace), hub::list(client, &CLUSTER, ""));
    let mut placements = bindings?.iter().map(Placement::of).collect();
    let clusters = hub::unless_forbidden(clusters)?;
    scope.retain_selected(client, &mut placements, |row| row.template.clone()).await?;
    let status = Status::new(clusters.iter().flatten().map(Member::of).collect(), placements);

    let is_stdout_open = output.show(&status, |page, status| {
        if clusters.is_none() {
            page.text("You may not list the clusters.");
        } else if status.clusters.is_empty() {
            page.text("No cluster has joined; `towline token create` says how one does.");
        } else {
            let headings = ["CLUSTER", "STATE", "VERSION", "NODES", "CPU", "MEMORY", "WHY"];
            page.table(Some(headings), status.clusters.iter().map(cluster_row));
        }
        page.gap();
        if !status.placements.is_empty() {
            let first = if namespace.is_empty() { "NAMESPACE" } else { "" };
            let rows = status.placements.iter().map(|row| placement_row(row, namespace));
            page.table(Some([first, "TEMPLATE", "STATE", "READY", "WHY"]), rows);
        } else if let Some(selector) = &scope.selector {
            page.text(format_args!("Nothing with the labels {selector} is placed."));
        } else if namespace.is_empty() {
            page.text("Nothing is placed.");
        } else {
            page.text(format_args!("Nothing is placed in the namespace {namespace}."));
        }
        if let Some(command) = next_command(status) {
            page.gap();
            page.text(format_args!("Next: {command}"));
        }
    })?;
    if output.is_text() && scope.is_default_namespace() && scope.selector.is_none() {
        print_other_namespaces(client, namespace).await;
    }
    if options.watch && is_stdout_open {
        return watch::run(client, scope, *output, status).await;
    }
    warn_if_hub_is_stopped(client).await;
    Ok(())
}

/// The command that explains the first cluster, or else placement, that is not Ready.
fn next_command(status: &Status) -> Option<String> {
    if let Some(cluster) = status.clusters.iter().find(|cluster| !cluster.outlook.is_ready()) {
        return Some(format!("towline explain cluster/{}", cluster.name));
    }
    let placement = status.placements.iter().find(|placement| !placement.outlook.is_ready())?;
    Some(explain_command(&placement.template))
}

async fn print_other_namespaces(client: &Client, namespace: &str) {
    let mut others = hub::bindings(client, "").await.unwrap_or_default();
    others.retain(|binding| binding.namespace() != namespace);
    if !others.is_empty() {
        let total = counted(others.len(), "placement");
        let not_ready = others.iter().filter(|other| !Placement::of(other).outlook.is_ready());
        say(format_args!("Elsewhere: {total}, {} not Ready. -A shows them.", not_ready.count()));
    }
}
