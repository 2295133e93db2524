//! Queues every placed template, after a change that may bear on any of them.

use std::sync::Arc;

use towline_kube::queue::Next;
use towline_plan::index::Sweep;
use towline_plan::pacing::pause_after_sweep;

use crate::watch::SharedIndex;

/// The key keeps running during the pause, so the changes that come meanwhile share the next sweep.
pub(crate) async fn sweep(index: Arc<SharedIndex>, sweep: Sweep) -> Next {
    index.update(|index| index.sweep(&sweep));
    let clusters = index.read().fleet().len();
    tokio::time::sleep(pause_after_sweep(&sweep, clusters)).await;
    Next::Done
}
