//! Tells the index which kinds the API server serves, for the policies that select every kind.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use tokio::time::sleep;
use towline_kube::discovery::{Discovery, discover_all};
use towline_kube::watch::Watcher;
use towline_plan::index::{ServedKind, ServedKinds, TemplateKind};

use super::shared_index::SharedIndex;
use super::trust::Trust;

/// Discovery lags a change to an APIService, so each cause leads to a second look this much later.
const SECOND_LOOK: Duration = Duration::from_secs(5);

/// Runs discovery when the index asks for it, and when the API server may have been replaced.
pub(crate) async fn follow_served_kinds(
    client: Client,
    index: Arc<SharedIndex>,
    trust: Arc<Trust>,
) {
    let mut restarts = trust.restarts();
    let mut is_second_look_due = false;
    loop {
        is_second_look_due = tokio::select! {
            () = index.discovery_due.notified() => true,
            Ok(()) = restarts.changed() => true,
            () = sleep(SECOND_LOOK), if is_second_look_due => false,
        };
        discover(&client, &index).await;
    }
}

/// Tries until there is an answer, or no policy needs one.
async fn discover(client: &Client, index: &SharedIndex) {
    let mut failures = Watcher::default();
    while index.read().has_wildcard() {
        let error = match discover_all(client).await {
            Ok(found) => return index.update(|index| index.set_served_kinds(Ok(watchable(found)))),
            Err(error) => error,
        };
        tracing::warn!(%error, "cannot discover the kinds; trying again");
        if failures.is_lasting(&error) {
            index.update(|index| index.set_served_kinds(Err(error.to_string())));
        }
        failures.pause().await;
    }
}

fn watchable(found: Discovery) -> ServedKinds {
    let kinds = found.kinds.iter().filter(|served| served.watchable).map(|served| ServedKind {
        kind: TemplateKind::new(&served.group_version, &served.kind),
        namespaced: served.namespaced,
    });
    ServedKinds { kinds: kinds.collect(), stale: found.stale }
}
