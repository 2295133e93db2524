//! `towline status --watch`: prints the rows that change, as kubectl does.

use std::collections::HashMap;

use kube::Client;
use towline_client::watch::{FleetWatch, WatchState, WatchStates};

use super::table::{Status, cluster_row, placement_row};
use crate::arguments::Scope;
use crate::terminal::page::Page;
use crate::terminal::phrases::HUB_STOPPED;
use crate::terminal::{Output, POLL, warn};

const RETRY: std::time::Duration = std::time::Duration::from_secs(5);

/// `shown` is what has been printed already. Returns when standard output is closed.
pub(super) async fn run(
    client: &Client,
    scope: &Scope,
    output: Output,
    mut shown: Status,
) -> anyhow::Result<()> {
    let namespace = scope.namespace(client);
    let mut watch = FleetWatch::start(client, namespace);
    let mut version = 0;
    let mut last_warning = None;
    loop {
        watch.state.wait_for(|state| state.version != version).await.map(drop)?;
        tokio::time::sleep(POLL).await;
        let fleet = watch.state.borrow().since(0);
        version = fleet.version;
        let warning = warning(&fleet.sources, !shown.clusters.is_empty());
        if warning != last_warning {
            warn(warning.as_deref().unwrap_or("that has passed"));
            last_warning = warning;
        }
        let WatchStates { clusters, bindings, cluster_bindings, .. } = &fleet.sources;
        let is_stale = |state| matches!(state, &WatchState::Loading | &WatchState::Lost(_));
        // What the user may no longer list is unknown, and must not be printed as gone.
        if is_stale(clusters) || *bindings.min(cluster_bindings) != WatchState::Live {
            continue;
        }

        let clusters = match clusters {
            WatchState::Live => {
                fleet.clusters.values().flatten().map(|column| column.member.clone()).collect()
            }
            _ => shown.clusters.clone(),
        };
        let mut placements =
            fleet.rows.values().flatten().map(|row| row.placement.clone()).collect();
        match scope.retain_selected(client, &mut placements, |row| row.template.clone()).await {
            Err(error) if towline_client::is_transient(&error) => {
                warn(format!("{error:#}; trying again"));
                tokio::time::sleep(RETRY).await;
                version = 0;
                continue;
            }
            selected => selected?,
        }
        let current = Status::new(clusters, placements);
        let changed = changes(&shown, &current);
        shown = current;
        let Some(changed) = changed else { continue };
        let write = |page: &mut Page, changed: &Status| {
            page.table(None, changed.clusters.iter().map(cluster_row));
            page.table(None, changed.placements.iter().map(|row| placement_row(row, namespace)));
            for name in &changed.deleted {
                page.text(format_args!("{name} is gone"));
            }
        };
        if !output.show_next(&changed, write)? {
            return Ok(());
        }
    }
}

/// Why what is printed may be out of date.
fn warning(watches: &WatchStates, shows_clusters: bool) -> Option<String> {
    let bindings = (&watches.bindings).min(&watches.cluster_bindings);
    let watched = if shows_clusters { bindings.min(&watches.clusters) } else { bindings };
    if let WatchState::Lost(why) = bindings.min(&watches.clusters) {
        Some(format!("{why}; trying again"))
    } else if let WatchState::Forbidden(why) = watched {
        Some(format!("{why}; what becomes of those is unknown"))
    } else {
        watches.silent.clone().or(watches.hub_stopped.then(|| HUB_STOPPED.into()))
    }
}

/// The rows that are new or have changed, and the names of those that are gone. `None` if there are none.
fn changes(old: &Status, new: &Status) -> Option<Status> {
    let mut clusters: HashMap<_, _> = old.clusters.iter().map(|row| (&row.name, row)).collect();
    let mut placements: HashMap<_, _> =
        old.placements.iter().map(|row| (row.template.key(), row)).collect();
    let mut changed = Status::new(new.clusters.clone(), new.placements.clone());
    changed.clusters.retain(|row| clusters.remove(&row.name) != Some(row));
    changed.placements.retain(|row| placements.remove(&row.template.key()) != Some(row));
    changed.deleted.extend(clusters.keys().map(|name| format!("Cluster {name}")));
    changed.deleted.extend(placements.keys().map(ToString::to_string));
    changed.deleted.sort();
    let count = changed.clusters.len() + changed.placements.len() + changed.deleted.len();
    (count > 0).then_some(changed)
}
