//! `towline status`.

use std::collections::HashMap;

use kube::Client;
use serde::Serialize;
use towline_api::cluster::Cluster;
use towline_api::crd::CLUSTER;
use towline_plan::view::overview::{Member, Outlook, Placement};
use towline_reader::board::{Source, Sources};
use towline_reader::is_forbidden;
use towline_reader::live::Live;

use super::{HUB_STOPPED, command, counted, short, warn_if_hub_is_stopped};
use crate::naming::Scope;
use crate::output::Output;
use crate::page::{Page, Span, plain, state, warn};
use crate::{POLL, hub};

const MAX_WHY_CHARS: usize = 100;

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

#[derive(Default, Serialize)]
struct Status {
    clusters: Vec<Member>,
    placements: Vec<Placement>,
    /// While watching: what is gone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deleted: Vec<String>,
}

impl Status {
    fn sort(&mut self) {
        self.clusters.sort_by_cached_key(Member::order);
        self.placements.sort_by_cached_key(Placement::order);
    }
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let (scope, namespace) = (&options.scope, options.scope.namespace(client));
    let (bindings, clusters) =
        tokio::join!(hub::bindings(client, namespace), hub::list(client, &CLUSTER, ""));
    let mut placements: Vec<_> = bindings?.iter().map(Placement::of).collect();
    let clusters: Option<Vec<Cluster>> = match clusters {
        Err(error) if is_forbidden(&error) => None,
        listed => Some(listed?),
    };
    scope.narrow(client, &mut placements, |placement| placement.template.clone()).await?;
    let mut status = Status {
        clusters: clusters.iter().flatten().map(Member::of).collect(),
        placements,
        ..Status::default()
    };
    status.sort();

    let is_read = options.output.show(&status, |page, status| {
        match &clusters {
            None => page.text("You may not list the clusters."),
            Some(none) if none.is_empty() => {
                page.text("No cluster has joined; `towline token create` says how one does.")
            }
            Some(_) => cluster_table(page, &status.clusters, true),
        }
        page.gap();
        match (status.placements.is_empty(), namespace, &scope.selector) {
            (false, ..) => placement_table(page, &status.placements, namespace.is_empty(), true),
            (true, _, Some(selector)) => {
                page.text(format_args!("Nothing with the labels {selector} is placed."))
            }
            (true, "", _) => page.text("Nothing is placed."),
            (true, ..) => {
                page.text(format_args!("Nothing is placed in the namespace {namespace}."))
            }
        }
        let cluster = status
            .clusters
            .iter()
            .find(|cluster| !cluster.outlook.is_ready())
            .map(|cluster| format!("towline explain cluster/{}", cluster.name));
        let placement = status
            .placements
            .iter()
            .find(|placement| !placement.outlook.is_ready())
            .map(|placement| command("explain", &placement.template));
        if let Some(command) = cluster.or(placement) {
            page.gap();
            page.text(format_args!("Next: {command}"));
        }
    })?;
    if options.output.is_text() && scope.is_implied() && scope.selector.is_none() {
        let all = hub::bindings(client, "").await.unwrap_or_default();
        let others: Vec<_> = all
            .iter()
            .filter(|binding| binding.namespace() != namespace)
            .map(Placement::of)
            .collect();
        let troubled = others.iter().filter(|placement| !placement.outlook.is_ready()).count();
        if !others.is_empty() {
            crate::say(format_args!(
                "Elsewhere: {}, {troubled} not Ready. -A shows them.",
                counted(others.len(), "placement")
            ));
        }
    }
    if options.watch && is_read {
        return watch(client, &options, &status).await;
    }
    warn_if_hub_is_stopped(client).await;
    Ok(())
}

fn why(outlook: &Outlook, otherwise: impl IntoIterator<Item = String>) -> Span {
    // The count has its own column, and `explain` has the whole message.
    let message = outlook
        .message
        .split_once(" clusters; ")
        .filter(|_| outlook.message.starts_with("ready on "))
        .map_or(&*outlook.message, |(_, rest)| rest);
    let end = message.char_indices().nth(MAX_WHY_CHARS).map(|(end, _)| end);
    let own = (!outlook.is_ready())
        .then(|| end.map_or(message.into(), |end| format!("{}…", &message[..end])));
    plain(own.into_iter().chain(otherwise).collect::<Vec<_>>().join("; "))
}

fn cluster_table(page: &mut Page, clusters: &[Member], headed: bool) {
    let row =
        |cluster: &Member| {
            let usage = |resource| {
                let usage = cluster.usage.iter().find(|usage| usage.resource == resource);
                plain(usage.map_or("-".into(), |usage| format!("{}%", usage.percent)))
            };
            let taints = cluster
                .taints
                .iter()
                .filter(|_| cluster.outlook.is_ready())
                .map(|taint| format!("tainted {taint}"));
            let orphans = usize::try_from(cluster.orphans)
                .ok()
                .filter(|count| *count > 0)
                .map(|count| counted(count, "orphan"));
            [
                plain(&cluster.name),
                state(cluster.outlook.state),
                plain(&cluster.kubernetes_version),
                plain(cluster.nodes.map_or("-".into(), |nodes| {
                    format!("{}/{}", nodes.ready_num, nodes.total_num)
                })),
                usage("cpu"),
                usage("memory"),
                why(&cluster.outlook, taints.chain(orphans)),
            ]
        };
    page.table(
        0,
        headed.then_some(["CLUSTER", "STATE", "VERSION", "NODES", "CPU", "MEMORY", "WHY"]),
        clusters.iter().map(row),
    );
}

fn placement_table(page: &mut Page, placements: &[Placement], with_namespace: bool, headed: bool) {
    let row = |placement: &Placement| {
        [
            plain(if with_namespace { &placement.template.namespace } else { "" }),
            plain(short(&placement.template)),
            state(placement.outlook.state),
            plain(format_args!("{}/{}", placement.ready, placement.targets)),
            why(&placement.outlook, placement.notices.iter().map(|notice| notice.reason.clone())),
        ]
    };
    let headings =
        [if with_namespace { "NAMESPACE" } else { "" }, "TEMPLATE", "STATE", "READY", "WHY"];
    page.table(0, headed.then_some(headings), placements.iter().map(row));
}

fn trouble(sources: &Sources) -> Option<String> {
    match sources.bindings.clone().min(sources.clusters.clone()) {
        Source::Lost(why) => Some(format!("{why}; trying again")),
        _ if let Source::Forbidden(why) = &sources.bindings => Some(why.clone()),
        _ => sources.silent.clone().or(sources.hub_stopped.then(|| HUB_STOPPED.into())),
    }
}

/// Prints the rows that change, as kubectl does.
async fn watch(client: &Client, options: &Options, first: &Status) -> anyhow::Result<()> {
    let (scope, namespace) = (&options.scope, options.scope.namespace(client));
    let (mut live, mut version, mut warned) = (Live::start(client, namespace), 0, None);
    let mut clusters: HashMap<_, _> =
        first.clusters.iter().map(|cluster| (cluster.name.clone(), cluster.clone())).collect();
    let mut placements: HashMap<_, _> = first
        .placements
        .iter()
        .map(|placement| (placement.template.key(), placement.clone()))
        .collect();
    loop {
        live.board.wait_for(|board| board.version != version).await.map(drop)?;
        tokio::time::sleep(POLL).await;
        let now = live.board.borrow().since(0);
        version = now.version;
        let trouble = trouble(&now.sources);
        if trouble != warned {
            warn(trouble.as_deref().unwrap_or("that has passed"));
            warned = trouble;
        }
        let sources = [&now.sources.clusters, &now.sources.bindings, &now.sources.cluster_bindings];
        if sources.iter().any(|source| matches!(source, Source::Loading | Source::Lost(_))) {
            continue;
        }

        let mut rows: Vec<_> =
            now.rows.values().flatten().map(|row| row.placement.clone()).collect();
        scope.narrow(client, &mut rows, |placement| placement.template.clone()).await?;
        let old_placements = std::mem::replace(
            &mut placements,
            rows.into_iter().map(|row| (row.template.key(), row)).collect(),
        );
        let members = now
            .clusters
            .values()
            .flatten()
            .map(|column| (column.member.name.clone(), column.member.clone()));
        let old_clusters = std::mem::replace(&mut clusters, members.collect());
        let gone = old_clusters
            .keys()
            .filter(|name| !clusters.contains_key(*name))
            .map(|name| format!("Cluster {name}"));
        let mut changed = Status {
            clusters: clusters
                .values()
                .filter(|cluster| old_clusters.get(&cluster.name) != Some(cluster))
                .cloned()
                .collect(),
            placements: placements
                .iter()
                .filter(|(key, row)| old_placements.get(key) != Some(row))
                .map(|(_, row)| row.clone())
                .collect(),
            deleted: gone
                .chain(
                    old_placements
                        .keys()
                        .filter(|key| !placements.contains_key(key))
                        .map(ToString::to_string),
                )
                .collect(),
        };
        changed.sort();
        changed.deleted.sort();
        let is_news = !(changed.clusters.is_empty()
            && changed.placements.is_empty()
            && changed.deleted.is_empty());
        let write = |page: &mut Page, changed: &Status| {
            cluster_table(page, &changed.clusters, false);
            placement_table(page, &changed.placements, namespace.is_empty(), false);
            changed.deleted.iter().for_each(|name| page.text(format_args!("{name} is gone")));
        };
        if is_news && !options.output.show_next(&changed, write)? {
            return Ok(());
        }
    }
}
