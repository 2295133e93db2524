//! Every cluster's link, and which session may speak for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tonic::Status;
use towline_api::cluster::{Cluster, LinkHolder};
use towline_api::status::READY;
use towline_plan::join::{Caller, admit};
use towline_plan::model::ClusterCopy;
use towline_plan::status::cluster::{Agent, Contact};
use towline_plan::status::liveness::{Queueing, grace_carried_over, time_to_connect};
use towline_plan::status::work::ReportUpdate;

use super::link::{Link, OpenSession, Resend, superseded};
use super::tunnel::Tunnel;

#[derive(Default)]
pub(crate) struct Links {
    links: Mutex<HashMap<String, Link>>,
    /// Lock this after `links`.
    departures: Mutex<HashMap<String, Departure>>,
    /// When an agent last had to queue for its link.
    last_queueing: Mutex<Option<Instant>>,
    grace: Duration,
}

/// A cluster that left for another replica without ever having been healthy on this one.
struct Departure {
    grace_used: Duration,
    at: Instant,
}

/// A session's access to its cluster's link. It stops working when a newer session takes the link.
#[derive(Clone)]
pub(crate) struct LinkHandle {
    links: Arc<Links>,
    pub(crate) cluster: String,
    /// Notified when there are offers. Its address also identifies the agent's stream that holds the link.
    pub(crate) offered: Arc<Notify>,
}

impl LinkHandle {
    /// Gives `None`, and does nothing, once the session has lost the link.
    pub(crate) fn with<T>(&self, act: impl FnOnce(&mut Link) -> T) -> Option<T> {
        let mut links = self.links.links.lock();
        let link = links.get_mut(&self.cluster)?;
        let is_own = Arc::ptr_eq(&link.session.as_ref()?.offered, &self.offered);
        is_own.then(|| act(link))
    }
}

impl Links {
    pub(crate) fn new(grace: Duration) -> Self {
        Self { grace, ..Self::default() }
    }

    fn new_link(&self, cluster: &str) -> Link {
        Link::new(match self.departures.lock().get(cluster) {
            Some(left) => grace_carried_over(left.grace_used, left.at.elapsed(), self.grace),
            None => Duration::ZERO,
        })
    }

    /// Gives the cluster's link to a new session. The receiver tells that session when it must end.
    pub(crate) fn open(
        self: &Arc<Self>,
        caller: Caller,
        holder: LinkHolder,
        agent: Agent,
    ) -> (LinkHandle, oneshot::Receiver<Status>) {
        let cluster = caller.cluster.clone();
        let offered = Arc::<Notify>::default();
        let (end, ended) = oneshot::channel();
        let mut links = self.links.lock();
        let link = links.entry(cluster.clone()).or_insert_with(|| self.new_link(&cluster));
        link.end_session(superseded());
        link.session = Some(OpenSession {
            caller,
            holder,
            is_synced: false,
            offers: Default::default(),
            offered: offered.clone(),
            tunnel: None,
            end,
        });
        link.agent = Some(agent);
        link.note_heard();
        (LinkHandle { links: self.clone(), cluster, offered }, ended)
    }

    /// Ends the session of a Cluster that was removed, or that now belongs to another key or session.
    pub(crate) fn recheck(&self, name: &str, cluster: Option<&Cluster>) {
        let mut links = self.links.lock();
        let Some(link) = links.get_mut(name) else { return };
        if let Some(session) = &link.session {
            let holder = cluster.and_then(|cluster| cluster.status.link.as_ref());
            if let Err(why) = admit(&session.caller, cluster) {
                link.end_session(Status::permission_denied(why));
            } else if holder != Some(&session.holder) {
                link.end_session(superseded());
            }
        }
        if cluster.is_none() {
            links.remove(name);
            self.departures.lock().remove(name);
        }
    }

    /// Drops what is known of a cluster that another replica is responsible for.
    pub(crate) fn forget(&self, cluster: &str) {
        let Some(mut link) = self.links.lock().remove(cluster) else { return };
        link.end_session(superseded());
        if link.has_been_healthy {
            self.departures.lock().remove(cluster);
        } else if link.agent.is_some() {
            let departure = Departure { grace_used: link.healthy_at.elapsed(), at: Instant::now() };
            self.departures.lock().insert(cluster.into(), departure);
        }
    }

    /// Of a link that is another replica's, this one knows only what the Cluster says.
    pub(crate) fn is_linked(&self, cluster: &Cluster, replica: &str) -> bool {
        if cluster.status.link.as_ref().is_some_and(|holder| holder.replica == replica) {
            let links = self.links.lock();
            return links.get(cluster.name()).is_some_and(|link| link.session.is_some());
        }
        cluster.status.common.is_true(READY, cluster.generation())
    }

    /// `None` if the cluster has no session on this replica.
    pub(crate) fn tunnel(&self, cluster: &str) -> Option<Arc<Tunnel>> {
        self.links.lock().get(cluster)?.session.as_ref()?.tunnel.clone()
    }

    pub(crate) fn connected(&self) -> usize {
        self.links.lock().values().filter(|link| link.session.is_some()).count()
    }

    /// Has the cluster's session look at the order for this Work's object again.
    pub(crate) fn offer(&self, work: &ClusterCopy) {
        if let Some(link) = self.links.lock().get_mut(work.cluster()) {
            link.offer(work.key(), Resend::IfChanged);
        }
    }

    /// The same for a Work that is gone.
    pub(crate) fn offer_deleted(&self, work: &ClusterCopy) {
        if let Some(link) = self.links.lock().get_mut(work.cluster()) {
            link.offer_without_work(work.key());
        }
    }

    /// Asks the agent again if the stored report was changed by anyone but this hub, as by a restore.
    pub(crate) fn stored_report_changed(&self, work: &ClusterCopy) {
        if let Some(link) = self.links.lock().get_mut(work.cluster())
            && link.reports.get(work.name()).is_none()
        {
            link.offer(work.key(), Resend::Always);
        }
    }

    pub(crate) fn pending_report(&self, cluster: &str, work: &str) -> Option<ReportUpdate> {
        self.links.lock().get(cluster)?.reports.get(work).cloned()
    }

    /// Whether the cluster cannot be Ready until this Work's status is written.
    pub(crate) fn has_stale_report(&self, work: &ClusterCopy) -> bool {
        self.links.lock().get(work.cluster()).is_some_and(|link| link.reports.is_stale(work.name()))
    }

    /// Notes that this news is stored. Says whether the cluster was waiting for only that.
    pub(crate) fn mark_stored(
        &self,
        cluster: &str,
        work: &str,
        news: Option<&ReportUpdate>,
    ) -> bool {
        self.links.lock().get_mut(cluster).is_some_and(|link| link.reports.mark_stored(work, news))
    }

    /// The first call for a cluster starts its grace period.
    pub(crate) fn contact(&self, cluster: &str) -> Contact {
        let mut links = self.links.lock();
        links.entry(cluster.into()).or_insert_with(|| self.new_link(cluster)).contact()
    }

    pub(crate) fn note_queueing(&self) {
        *self.last_queueing.lock() = Some(Instant::now());
    }

    /// The cluster's agent has dialled, and was turned away because the hub or its API server is busy.
    pub(crate) fn note_turned_away(&self, cluster: &str) {
        if let Some(link) = self.links.lock().get_mut(cluster) {
            link.turned_away_at = Some(Instant::now());
        }
    }

    /// For how long the cluster could have connected. There is no limit for one that cannot have been held up.
    pub(crate) fn time_to_connect(&self, cluster: &str) -> Duration {
        let links = self.links.lock();
        let Some(link) = links.get(cluster) else { return Duration::MAX };
        let queued = self.last_queueing.lock().filter(|_| !link.has_been_healthy);
        let [others, own] = [queued, link.turned_away_at].map(|at| at.map(|at| at.elapsed()));
        let queueing = Queueing { others, own };
        time_to_connect(queueing, link.agent.as_ref(), link.healthy_at.elapsed(), self.grace)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Connects for 15 s, and leaves for another replica. Returns how long it was unhealthy by then.
    async fn visit(links: &Arc<Links>, api_server: Result<String, String>) -> u64 {
        let caller = Caller { cluster: "east".into(), ..Caller::default() };
        let agent = Agent { api_server: Some(api_server), ..Agent::default() };
        let (handle, _ended) = links.open(caller, LinkHolder::default(), agent);
        tokio::time::advance(Duration::from_secs(15)).await;
        handle.with(Link::set_synced);
        handle.with(Link::note_heard);
        let unhealthy_for = links.contact("east").unhealthy_for.as_secs();
        links.forget("east");
        unhealthy_for
    }

    #[tokio::test(start_paused = true)]
    async fn queueing_excuses_only_a_cluster_that_has_yet_to_connect_and_not_for_ever() {
        let links = Arc::new(Links::new(Duration::from_secs(40)));
        links.contact("waiting");
        links.contact("inside");
        links.links.lock().get_mut("inside").unwrap().has_been_healthy = true;
        let failing = Agent { api_server: Some(Err("down".into())), ..Agent::default() };
        links.open(
            Caller { cluster: "failing".into(), ..Caller::default() },
            LinkHolder::default(),
            failing,
        );
        assert_eq!(links.time_to_connect("waiting"), Duration::MAX);
        for waiting in [30, 30, 30, 40].map(Duration::from_secs) {
            links.note_queueing();
            tokio::time::advance(Duration::from_secs(30)).await;
            assert_eq!(
                ["waiting", "inside", "failing"].map(|name| links.time_to_connect(name)),
                [waiting, Duration::MAX, Duration::MAX]
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn hopping_between_replicas_does_not_renew_the_grace_period() {
        let (links, down) =
            (Arc::new(Links::new(Duration::from_secs(40))), || Err("down".to_owned()));
        for unhealthy_for in [15, 30, 45] {
            assert_eq!(visit(&links, down()).await, unhealthy_for);
        }
        assert_eq!(visit(&links, Ok("v1".into())).await, 0);
        assert_eq!(visit(&links, down()).await, 15);
        tokio::time::advance(Duration::from_secs(400)).await;
        assert_eq!(visit(&links, down()).await, 15);
    }
}
