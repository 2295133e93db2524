//! The orders that the agent holds, and its report on each. They outlive any one connection.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use towline_proto::v1::{Holding, Intent, ObjectId, Order, Outcome, Report};
use towline_proto::{MAX_HOLDINGS, chunk, manifest_hash};

struct Entry {
    order: Arc<Order>,
    received: Instant,
    /// On this very order.
    report: Option<Report>,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<ObjectId, Entry>,
    /// Reports to send. Only the latest of each is kept, so there is never a backlog.
    unsent: BTreeSet<ObjectId>,
}

#[derive(Default)]
pub(crate) struct Holdings {
    state: Mutex<State>,
    reported: Notify,
}

impl Holdings {
    /// An error means that the two sides disagree about what is held, and must sync again.
    pub(crate) fn accept(&self, mut order: Order) -> anyhow::Result<ObjectId> {
        let id = order.id.clone().context("the hub sent an order for no object")?;
        let state = &mut *self.state.lock();
        let held = state.entries.get(&id);
        ensure!(
            held.is_some() || state.entries.len() < MAX_HOLDINGS,
            "the hub sent more than {MAX_HOLDINGS} objects"
        );
        if order.intent() == Intent::Apply {
            if let Some(held) = held.filter(|_| order.manifest.is_empty()) {
                order.manifest.clone_from(&held.order.manifest);
            }
            ensure!(
                manifest_hash(&order.manifest) == order.manifest_hash,
                "the manifest of {id} does not match its hash"
            );
        }
        // Every order is answered, and with no report to compare with, the next is always sent.
        state.entries.insert(
            id.clone(),
            Entry { order: Arc::new(order), received: Instant::now(), report: None },
        );
        Ok(id)
    }

    pub(crate) fn forget(&self, id: &ObjectId) {
        let state = &mut *self.state.lock();
        state.entries.remove(id);
        state.unsent.remove(id);
    }

    pub(crate) fn order(&self, id: &ObjectId) -> Option<Arc<Order>> {
        self.state.lock().entries.get(id).map(|entry| entry.order.clone())
    }

    pub(crate) fn age(&self, id: &ObjectId) -> Duration {
        self.state.lock().entries.get(id).map(|entry| entry.received.elapsed()).unwrap_or_default()
    }

    pub(crate) fn is_current(&self, id: &ObjectId, order: &Arc<Order>) -> bool {
        self.order(id).is_some_and(|held| Arc::ptr_eq(&held, order))
    }

    /// How an order to apply stands: `Unspecified` until it has been tried.
    pub(crate) fn progress(&self, id: &ObjectId) -> Option<Outcome> {
        let state = self.state.lock();
        let entry = state.entries.get(id).filter(|entry| entry.order.intent() == Intent::Apply)?;
        Some(entry.report.as_ref().map_or(Outcome::Unspecified, Report::outcome))
    }

    pub(crate) fn matching(
        &self,
        wanted: impl Fn(&ObjectId, Option<&Report>) -> bool,
    ) -> Vec<ObjectId> {
        let state = self.state.lock();
        state
            .entries
            .iter()
            .filter(|(id, entry)| wanted(id, entry.report.as_ref()))
            .map(|(id, _)| id.clone())
            .collect()
    }

    /// Records a report, unless the order was replaced meanwhile. Says whether it is news.
    pub(crate) fn report(&self, id: &ObjectId, order: &Arc<Order>, report: Report) -> bool {
        let report = Report { id: Some(id.clone()), stamp: order.stamp.clone(), ..report }.sealed();
        let state = &mut *self.state.lock();
        let current = state.entries.get_mut(id).filter(|entry| Arc::ptr_eq(&entry.order, order));
        let Some(entry) = current.filter(|entry| entry.report.as_ref() != Some(&report)) else {
            return false;
        };
        entry.report = Some(report);
        state.unsent.insert(id.clone());
        self.reported.notify_one();
        true
    }

    /// Begins a connection. The hub asks for whichever reports it lacks.
    pub(crate) fn inventory(&self) -> Vec<Holding> {
        let state = &mut *self.state.lock();
        state.unsent.clear();
        let holding = |(id, entry): (&ObjectId, &Entry)| Holding {
            id: Some(id.clone()),
            stamp: entry.order.stamp.clone(),
            manifest_hash: entry.order.manifest_hash.clone(),
            order_digest: entry.order.digest.clone(),
            report_digest: entry
                .report
                .as_ref()
                .map(|report| report.digest.clone())
                .unwrap_or_default(),
        };
        state.entries.iter().map(holding).collect()
    }

    pub(crate) async fn next_reports(&self) -> Vec<Report> {
        loop {
            let reports = {
                let State { entries, unsent } = &mut *self.state.lock();
                chunk(
                    &mut std::iter::from_fn(|| unsent.pop_first())
                        .filter_map(|id| entries.get(&id)?.report.clone()),
                )
            };
            if !reports.is_empty() {
                return reports;
            }
            self.reported.notified().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn order(manifest: &str) -> Order {
        let (id, intent) = (Some(ObjectId::default()), Intent::Apply.into());
        Order {
            id,
            intent,
            manifest: manifest.into(),
            manifest_hash: manifest_hash(manifest.as_bytes()),
            ..Order::default()
        }
    }

    fn saying(message: &str) -> Report {
        Report { message: message.into(), ..Report::default() }
    }

    #[test]
    fn a_manifest_may_be_left_out_only_if_it_is_held() {
        let (holdings, bare) =
            (Holdings::default(), |manifest| Order { manifest: Vec::new(), ..order(manifest) });
        assert!(holdings.accept(bare("one")).is_err());
        let id = holdings.accept(order("one")).unwrap();
        assert!(holdings.accept(bare("two")).is_err());
        holdings.accept(bare("one")).unwrap();
        assert_eq!(holdings.order(&id).unwrap().manifest, b"one");
    }

    #[test]
    fn only_the_latest_report_on_the_latest_order_is_sent() {
        let holdings = Holdings::default();
        let id = holdings.accept(order("one")).unwrap();
        let first = holdings.order(&id).unwrap();
        assert!(
            holdings.report(&id, &first, saying("a")) && holdings.report(&id, &first, saying("b"))
        );
        let sent = holdings.next_reports().now_or_never().unwrap();
        assert_eq!(sent.iter().map(|report| &report.message).collect::<Vec<_>>(), ["b"]);

        assert!(!holdings.report(&id, &first, saying("b")));
        holdings.accept(order("two")).unwrap();
        assert!(!holdings.report(&id, &first, saying("late")));
        assert!(holdings.next_reports().now_or_never().is_none());
    }
}
