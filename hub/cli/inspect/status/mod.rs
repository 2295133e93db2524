//! `towline status`: lists the clusters and placements, trouble first, and what no policy selects.

mod table;
mod watch;

use kube::Client;
use towline_api::binding::Binding;
use towline_api::crd::CLUSTER;
use towline_api::object::ResourceIdentifier;
use towline_client::{self as hub, Reader, View};
use towline_explain::overview::{Member, Placement};
use towline_explain::unselected::{Unselected, unselected};

use self::table::{Status, cluster_row, placement_row};
use crate::arguments::Scope;
use crate::terminal::page::Page;
use crate::terminal::phrases::{HUB_STOPPED, counted, explain_command};
use crate::terminal::{Output, say, warn};

/// How many of the objects that no policy selects are named.
const MAX_NAMED: usize = 5;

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
    let view = View::new(client, namespace);
    let (bindings, clusters) = tokio::join!(hub::bindings(client, namespace), view.list(&CLUSTER));
    let bindings = bindings?;
    let mut placements = bindings.iter().map(Placement::of).collect();
    let clusters = hub::unless_forbidden(clusters)?;
    scope.retain_selected(client, &mut placements, |row| row.template.clone()).await?;
    let mut status = Status::new(clusters.iter().flatten().map(Member::of).collect(), placements);
    if clusters.is_none() {
        status.unseen.push(CLUSTER.plural);
    }
    let is_hub_running = view.is_hub_running().await;
    let is_hub_unseen = is_hub_running.as_ref().is_err_and(|error| error.code() == Some(403));
    if is_hub_unseen {
        status.unseen.push("leases");
    }
    status.unselected = Some(find_unselected(client, scope, bindings).await?);

    let is_stdout_open = output.show(&status, |page, status| {
        if clusters.is_none() {
            page.text("You may not list the clusters, so their state is unknown.");
        } else if status.clusters.is_empty() {
            page.text("No cluster has joined; `towline token create` says how one does.");
        } else {
            let headings = ["CLUSTER", "STATE", "VERSION", "NODES", "CPU", "MEMORY", "WHY"];
            page.table(Some(headings), status.clusters.iter().map(cluster_row));
        }
        if is_hub_unseen {
            page.text("You may not list the hub's Leases, so whether it is running is unknown.");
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
        if let Some(unselected) = &status.unselected {
            write_unselected(page, unselected, namespace);
        }
        if let Some(command) = next_command(status) {
            page.gap();
            page.text(format_args!("Next: {command}"));
        }
    })?;
    if output.is_text() && scope.is_default_namespace() && scope.selector.is_none() {
        print_other_namespaces(client, namespace).await;
    }
    view.failure().into_iter().for_each(warn);
    if options.watch && is_stdout_open {
        return watch::run(client, scope, *output, status).await;
    }
    if matches!(is_hub_running, Ok(false)) {
        warn(HUB_STOPPED);
    }
    Ok(())
}

async fn find_unselected(
    client: &Client,
    scope: &Scope,
    bindings: Vec<Binding>,
) -> anyhow::Result<Unselected> {
    let labels = scope.selector.as_deref().unwrap_or_default();
    let reader = Reader::new(client.clone()).await?;
    let mut snapshot = reader.for_unselected(scope.namespace(client), labels).await?;
    for binding in bindings {
        snapshot.index.set_binding(binding.into());
    }
    Ok(unselected(&snapshot))
}

fn write_unselected(page: &mut Page, unselected: &Unselected, namespace: &str) {
    if unselected.count > 0 {
        let name = |object: &ResourceIdentifier| {
            let name = format!("{}/{}", object.kind.to_lowercase(), object.name);
            let needs_namespace = object.namespace != namespace;
            if needs_namespace { format!("{name} in {}", object.namespace) } else { name }
        };
        let mut named: Vec<_> = unselected.objects.iter().take(MAX_NAMED).map(name).collect();
        if unselected.count > MAX_NAMED {
            named.push(format!("and {} more", unselected.count - MAX_NAMED));
        }
        page.gap();
        let count = counted(unselected.count, "object");
        page.text(format_args!("No policy selects {count}: {}.", named.join(", ")));
    }
    if !unselected.unread.is_empty() {
        page.gap();
        page.text("Some kinds could not be read, and may have objects that no policy selects; -o json lists them.");
    }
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
