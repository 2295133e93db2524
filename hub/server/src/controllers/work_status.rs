//! Stores an agent's latest report on a Work, and deletes a Work whose removal it has confirmed.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use towline_api::keys::EXECUTION_PREFIX;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::status::Phase;
use towline_api::work;
use towline_kube::api::ApiError;
use towline_kube::queue::Next;
use towline_plan::model::{ClusterCopy, why_not_ready};
use towline_plan::pacing;
use towline_plan::placement::work_deletion::{
    WorkDeletion, is_finished, is_waiting_for_removal, work_deletion,
};
use towline_plan::status::drift::repair_event;
use towline_plan::status::work::{WorkFacts, work_status};

use super::routine_writes::RoutineWrites;
use super::timers::{Timers, retry};
use crate::ha::{HubClock, Replica};
use crate::links::Links;
use crate::queues::Queues;
use crate::storage::store::Store;
use crate::watch::{ClusterFeed, SharedIndex};

pub(crate) struct WorkStatus {
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) clusters: Arc<ClusterFeed>,
    pub(crate) links: Arc<Links>,
    pub(crate) queues: Arc<Queues>,
    pub(crate) replica: Arc<Replica>,
    pub(crate) clock: Arc<HubClock>,
    pub(crate) works: Store<ClusterCopy>,
    pub(crate) progress_deadline: Duration,
    /// Since when each Work, by UID and generation, has not been Ready. A cluster that was well when it
    /// fell out of touch starts again when it is back.
    pub(crate) unready: Timers<NamespacedName, (String, i64, bool)>,
    pub(crate) routine_writes: RoutineWrites,
}

impl WorkStatus {
    pub(crate) async fn reconcile(self: Arc<Self>, name: NamespacedName) -> Next {
        let cluster = name.namespace.strip_prefix(EXECUTION_PREFIX).unwrap_or_default();
        let update = self.links.pending_report(cluster, &name.name);
        let (work, withheld, not_ready) = {
            let index = self.index.read();
            let work = index.works().get(&name).cloned();
            let withheld = work.as_ref().and_then(|work| index.works().why_withheld(work));
            (work, withheld, why_not_ready(index.fleet(), cluster).map(str::to_owned))
        };

        let mut next = Next::Done;
        if let Some(work) = work.filter(|work| self.is_ours(work, withheld.as_deref())) {
            let is_only_away = not_ready.is_some() && work.status.doubt.is_none();
            let epoch = (work.uid().into(), work.generation(), is_only_away);
            let unready_for = self.unready.elapsed(&name, epoch);
            let facts = WorkFacts {
                update: update.as_ref(),
                cluster_not_ready: not_ready.as_deref(),
                withheld: withheld.as_deref(),
                overdue: unready_for >= self.progress_deadline,
            };
            let status = work_status(&work, facts, Timestamp::now());
            match self.write(&work, &status, facts.withheld, unready_for).await {
                Ok(Continue(())) => {}
                Ok(Break(later)) => return later,
                Err(error) => return retry(name, &error),
            }
            if status.common.phase == Phase::Ready {
                self.unready.stop(&name);
            } else if !facts.overdue {
                next = Next::After(self.progress_deadline - unready_for);
            }
        } else {
            self.unready.stop(&name);
            self.routine_writes.forget(&name);
        }
        if self.links.mark_stored(cluster, &name.name, update.as_ref()) {
            self.queues.clusters.add(cluster.into());
        }
        next
    }

    /// Only the leader deletes a Work. Another replica that holds the link stores that it is removed.
    fn is_ours(&self, work: &ClusterCopy, withheld: Option<&str>) -> bool {
        let cluster = self.clusters.with(work.cluster(), |cluster| cluster.cloned());
        self.replica.is_responsible_for(cluster.as_deref())
            || self.replica.leads() && is_finished(work, withheld)
    }

    /// Deletes the Work or stores its status. Breaks if that is put off.
    async fn write(
        &self,
        work: &ClusterCopy,
        status: &work::WorkStatus,
        withheld: Option<&str>,
        unready_for: Duration,
    ) -> Result<ControlFlow<Next>, ApiError> {
        if self.replica.leads() {
            let deletion =
                work_deletion(work, status, withheld, |work| self.index.read().needed_by(work));
            if let WorkDeletion::Once(needed) = deletion {
                if needed.iter().any(|key| self.is_waiting(key, work)) {
                    return Ok(Break(Next::Retry));
                }
                return self.works.delete(work).await.map(Continue);
            }
        }
        if *status == work.status {
            return Ok(Continue(()));
        }
        if let Some(wait) = self.delay(work, status, unready_for) {
            return Ok(Break(Next::After(wait)));
        }
        self.works.save_status(work, status).await?;
        self.publish_repair(work, status);
        Ok(Continue(()))
    }

    fn is_waiting(&self, needed: &ObjectKey, removed: &ClusterCopy) -> bool {
        let situation = self.index.read().situation(needed, self.clock.read());
        is_waiting_for_removal(situation.as_ref(), removed.cluster())
    }

    fn delay(
        &self,
        work: &ClusterCopy,
        status: &work::WorkStatus,
        unready_for: Duration,
    ) -> Option<Duration> {
        if status.report.is_none() {
            return pacing::wait_for_report(work.status.common.phase, unready_for);
        }
        let longest = pacing::longest_routine_delay(work, status, unready_for)?;
        if self.links.has_stale_report(work) {
            return None;
        }
        let (writes, name) = (&self.routine_writes, work.reference());
        let wait = if status.common.phase == Phase::Ready && !work.is_ready() {
            writes.wait_to_recover(&name, work.generation())
        } else {
            writes.wait(&name, work.generation())
        };
        let wait = wait.min(longest);
        (!wait.is_zero()).then_some(wait)
    }

    /// On the Work, and on the binding, where users look.
    fn publish_repair(&self, work: &ClusterCopy, status: &work::WorkStatus) {
        if let Some(repair) = &status.last_repair
            && status.last_repair != work.status.last_repair
        {
            let event = repair_event(work.cluster(), repair);
            self.works.events.publish(work, event.clone());
            if let Some(binding) = self.index.read().bindings().of(work.key()) {
                self.works.events.publish(&**binding, event);
            }
        }
    }
}
