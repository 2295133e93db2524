//! Which workloads are looked into. A namespace is watched only while one of its workloads is not healthy.
//!
//! A pass only reads the cause that is known, so it never waits for one. A new cause queues its workload.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use towline_kube::queue::{Queue, give_way_until};
use towline_proto::v1::{ObjectId, Report};

use super::suspect::{Depth, GRACE, Sighting, Suspect};
use super::watch::Watches;
use crate::desired::StoredCause;
use crate::leader::Leadership;

/// If more namespaces have a workload that is not healthy, they take turns of this length.
const MAX_WATCHED: usize = 32;
const TURN: Duration = Duration::from_secs(30);
/// How long a namespace's watches wait for a burst of applies to end.
const LONGEST_YIELD: Duration = Duration::from_secs(10);
/// Changes within this time are judged together.
const BATCH: Duration = Duration::from_millis(300);

pub(crate) struct Causes {
    client: Client,
    queue: Arc<Queue<ObjectId>>,
    leadership: Arc<Leadership>,
    turns: Semaphore,
    namespaces: Mutex<HashMap<String, Namespace>>,
}

#[derive(Default)]
struct Namespace {
    suspects: HashMap<ObjectId, Suspect>,
    inquiry: Option<Inquiry>,
}

/// The task that watches a namespace. It ends when this is dropped.
struct Inquiry {
    task: AbortHandle,
    depth: watch::Sender<Depth>,
}

impl Drop for Inquiry {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Namespace {
    fn open(&self) -> impl Iterator<Item = &Suspect> {
        self.suspects.values().filter(|suspect| !suspect.is_closed)
    }

    fn end_idle_inquiry(&mut self) {
        if self.open().next().is_none() {
            self.inquiry = None;
        }
    }
}

impl Causes {
    pub(crate) fn new(
        client: Client,
        queue: Arc<Queue<ObjectId>>,
        leadership: Arc<Leadership>,
    ) -> Self {
        let turns = Semaphore::new(MAX_WATCHED);
        Self { client, queue, leadership, turns, namespaces: Mutex::default() }
    }

    /// Adds the cause to a report, if it has one that is known. Starts or stops looking for it.
    /// Returns what to store of it.
    pub(crate) fn explain(
        self: &Arc<Self>,
        seen: &Sighting,
        report: &mut Report,
    ) -> Option<StoredCause> {
        let id = seen.id;
        let mut namespaces = self.namespaces.lock();
        let before = namespaces.get_mut(&id.namespace).and_then(|known| known.suspects.remove(id));
        let Some(mut suspect) = Suspect::after(before, seen, report, Instant::now()) else {
            drop(namespaces);
            self.forget(id);
            return None;
        };
        suspect.explain(report, seen.is_settling);
        let namespace = namespaces.entry(id.namespace.clone()).or_default();
        if !suspect.is_closed {
            let inquiry = namespace.inquiry.get_or_insert_with(|| {
                let (depth, seen_depth) = watch::channel(suspect.depth);
                let task =
                    self.leadership.spawn(self.clone().inquire(id.namespace.clone(), seen_depth));
                Inquiry { task, depth }
            });
            inquiry.depth.send_modify(|depth| *depth = suspect.depth.max(*depth));
        }
        let stored = suspect.to_store();
        namespace.suspects.insert(id.clone(), suspect);
        stored
    }

    pub(crate) fn forget(&self, id: &ObjectId) {
        let mut namespaces = self.namespaces.lock();
        let Some(namespace) = namespaces.get_mut(&id.namespace) else { return };
        namespace.suspects.remove(id);
        namespace.end_idle_inquiry();
        if namespace.suspects.is_empty() {
            namespaces.remove(&id.namespace);
        }
    }

    async fn inquire(self: Arc<Self>, namespace: String, depth: watch::Receiver<Depth>) {
        while let Some(due) = self.first_due(&namespace).filter(|due| *due > Instant::now()) {
            sleep_until(due).await;
        }
        give_way_until(&mut [self.queue.backlog()], Instant::now() + LONGEST_YIELD).await;
        while let Ok(_turn) = self.turns.acquire().await {
            tracing::debug!(namespace, "watching pods, because a workload is not healthy");
            let watches = Watches::new(&self.client, &namespace);
            tokio::select! {
                () = watches.run(&depth) => {}
                () = self.judge_for_one_turn(&namespace, &watches) => {}
            }
        }
    }

    async fn judge_for_one_turn(&self, namespace: &str, watches: &Watches<'_>) {
        let began = Instant::now();
        while began.elapsed() < TURN || !self.is_crowded() {
            // Time alone ends a suspect's grace, and a container's crash loop.
            let _ = timeout(GRACE, watches.changed.notified()).await;
            sleep(BATCH).await;
            self.review(namespace, watches);
        }
    }

    fn is_crowded(&self) -> bool {
        let namespaces = self.namespaces.lock();
        namespaces.values().filter(|namespace| namespace.inquiry.is_some()).count() > MAX_WATCHED
    }

    fn first_due(&self, namespace: &str) -> Option<Instant> {
        self.namespaces.lock().get(namespace)?.open().map(|suspect| suspect.due).min()
    }

    fn review(&self, namespace: &str, watches: &Watches) {
        let evidence = watches.evidence.lock();
        if !evidence.pods.is_known || !evidence.warnings.is_known {
            return;
        }
        let findings = evidence.findings(Timestamp::now());
        let now = Instant::now();
        let mut namespaces = self.namespaces.lock();
        let Some(namespace) = namespaces.get_mut(namespace) else { return };
        for (id, suspect) in &mut namespace.suspects {
            if suspect.due <= now && !suspect.is_closed && suspect.review(&findings) {
                self.queue.add(id.clone());
            }
        }
        namespace.end_idle_inquiry();
    }
}
