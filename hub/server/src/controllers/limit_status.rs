//! Writes the status of PlacementLimits.

use std::sync::Arc;

use jiff::Timestamp;
use towline_api::limit::PlacementLimit;
use towline_api::object::NamespacedName;
use towline_kube::queue::Next;
use towline_plan::index::Freshness;
use towline_plan::pacing::LIMIT_DEBOUNCE;
use towline_plan::status::limit::limit_status;

use super::timers::{Timers, retry};
use crate::storage::store::Store;
use crate::watch::SharedIndex;

pub(crate) struct LimitStatus {
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) limits: Store<PlacementLimit>,
    pub(crate) debounced: Timers<NamespacedName>,
}

impl LimitStatus {
    pub(crate) async fn reconcile(self: Arc<Self>, name: NamespacedName) -> Next {
        if let Some(wait) = self.debounced.debounce(&name, LIMIT_DEBOUNCE) {
            return Next::After(wait);
        }
        let (limit, status) = {
            let index = self.index.read();
            // The end of a list queues every limit again.
            let is_current = index.freshness() == Freshness::Current;
            let Some(limit) = index.limits().get(&name).filter(|_| is_current) else {
                return Next::Done;
            };
            let (namespaces, outside) = (index.limited_by(limit).count(), index.outside_of(limit));
            (limit.clone(), limit_status(limit, namespaces, &outside, Timestamp::now()))
        };
        let saved = self.limits.save_status(&limit, &status).await;
        saved.map_or_else(|error| retry(name, &error), |()| Next::Done)
    }
}
