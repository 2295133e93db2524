//! What this process knows of each cluster's link. None of it needs to outlive the process.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;
use tonic::Status;
use towline_api::cluster::{Cluster, LinkHolder};
use towline_api::object::ObjectKey;
use towline_api::work::Work;
use towline_plan::cluster_status::{Agent, Contact};
use towline_plan::join::{Caller, admit};
use towline_plan::work_status::News;

/// How many grace periods a debt is kept for.
const DEBT_LIFE: u32 = 10;
/// For how many grace periods a crowd at the door can excuse a cluster that has not come in.
const LONGEST_EXCUSE: u32 = 10;

pub(crate) struct Links {
    links: Mutex<HashMap<String, Link>>,
    /// Lock this after `links`.
    debts: Mutex<HashMap<String, Debt>>,
    /// When an agent last had to queue for its link.
    crowded: Mutex<Option<Instant>>,
    grace: Duration,
}

/// The part of its grace period that a cluster used up here, if it left without ever being sound.
/// Otherwise a failing cluster that hops between replicas would stay Ready for ever.
struct Debt {
    unsound_for: Duration,
    left_at: Instant,
}

pub(crate) struct Link {
    stream: Option<Stream>,
    heard: Instant,
    sound_at: Instant,
    has_been_sound: bool,
    pub(crate) agent: Option<Agent>,
    /// The latest word on each Work, by name, until it is stored.
    news: HashMap<String, News>,
    /// Works whose stored report is known to be stale. The cluster is not Ready until they are put
    /// right.
    unconfirmed: HashSet<String>,
}

struct Stream {
    caller: Caller,
    holder: LinkHolder,
    synced: bool,
    offers: BTreeMap<(bool, ObjectKey), Offer>,
    wake: Arc<Notify>,
    end: oneshot::Sender<Status>,
}

/// An object whose order may have changed.
pub(crate) struct Offer {
    /// Send it even if it has not.
    pub(crate) force: bool,
    pub(crate) since: Instant,
}

/// The right to speak for a cluster, until a newer stream takes it.
pub(crate) struct Seat {
    pub(crate) cluster: String,
    /// Signalled when there are offers. It is also the stream's identity.
    pub(crate) wake: Arc<Notify>,
}

pub(crate) fn superseded() -> Status {
    Status::aborted("another agent connected for this cluster; run only one")
}

impl Link {
    fn new(debt: Duration) -> Self {
        let now = Instant::now();
        Self {
            stream: None,
            heard: now,
            sound_at: now.checked_sub(debt).unwrap_or(now),
            has_been_sound: false,
            agent: None,
            news: HashMap::new(),
            unconfirmed: HashSet::new(),
        }
    }

    pub(crate) fn is_sound(&self) -> bool {
        let api_server_ready = self
            .agent
            .as_ref()
            .is_some_and(|agent| matches!(agent.api_server, Some(Ok(_))) && !agent.awaits_survey);
        api_server_ready
            && self.unconfirmed.is_empty()
            && self.stream.as_ref().is_some_and(|stream| stream.synced)
    }

    pub(crate) fn hear(&mut self) {
        self.heard = Instant::now();
        if self.is_sound() {
            (self.sound_at, self.has_been_sound) = (self.heard, true);
        }
    }

    /// Says whether this differs from the last heartbeat.
    pub(crate) fn set_api_server(&mut self, state: Result<String, String>) -> bool {
        self.agent
            .as_mut()
            .is_some_and(|agent| agent.api_server.replace(state.clone()) != Some(state))
    }

    pub(crate) fn set_synced(&mut self) {
        if let Some(stream) = &mut self.stream {
            stream.synced = true;
        }
    }

    pub(crate) fn offer(&mut self, key: &ObjectKey, force: bool) {
        if let Some(stream) = &mut self.stream {
            // Namespaces and CRDs go first, so that a large sync does not begin with failures.
            let offer = stream.offers.entry((!key.is_namespace() && !key.is_crd(), key.clone()));
            offer.or_insert_with(|| Offer { force, since: Instant::now() }).force |= force;
            stream.wake.notify_one();
        }
    }

    pub(crate) fn next_offer(&mut self) -> Option<(ObjectKey, Offer)> {
        self.stream.as_mut()?.offers.pop_first().map(|((_, key), offer)| (key, offer))
    }

    pub(crate) fn tell(&mut self, work: &Work, news: News) {
        if news == News::Retracted {
            self.unconfirmed.insert(work.name().into());
        }
        self.news.insert(work.name().into(), news);
    }

    /// The digest of the report that the Work's status holds, or is about to.
    pub(crate) fn report_digest<'a>(&'a self, work: &'a Work) -> Option<&'a str> {
        match self.news.get(work.name()) {
            Some(News::Told(told)) => Some(&told.report.digest),
            Some(News::Retracted) => None,
            None => work.current_report().map(|report| report.digest.as_str()),
        }
    }

    fn close(&mut self, status: Status) {
        if let Some(stream) = self.stream.take() {
            let _ = stream.end.send(status);
        }
    }
}

impl Links {
    pub(crate) fn new(grace: Duration) -> Self {
        Self { links: Mutex::default(), debts: Mutex::default(), crowded: Mutex::default(), grace }
    }

    pub(crate) fn note_crowd(&self) {
        *self.crowded.lock() = Some(Instant::now());
    }

    fn first_sight(&self, cluster: &str) -> Link {
        let debts = self.debts.lock();
        let debt =
            debts.get(cluster).filter(|debt| debt.left_at.elapsed() < self.grace * DEBT_LIFE);
        Link::new(debt.map_or(Duration::ZERO, |debt| debt.unsound_for))
    }

    /// Gives the cluster to a new stream. The receiver tells that stream when it must end.
    pub(crate) fn open(
        &self,
        caller: Caller,
        holder: LinkHolder,
        agent: Agent,
    ) -> (Seat, oneshot::Receiver<Status>) {
        let seat = Seat { cluster: caller.cluster.clone(), wake: Arc::default() };
        let (end, ended) = oneshot::channel();
        let mut links = self.links.lock();
        let link =
            links.entry(seat.cluster.clone()).or_insert_with(|| self.first_sight(&seat.cluster));
        link.close(superseded());
        link.stream = Some(Stream {
            caller,
            holder,
            synced: false,
            offers: BTreeMap::new(),
            wake: seat.wake.clone(),
            end,
        });
        link.agent = Some(agent);
        link.hear();
        (seat, ended)
    }

    /// Does nothing for a stream that has lost its seat.
    pub(crate) fn with<T>(&self, seat: &Seat, act: impl FnOnce(&mut Link) -> T) -> Option<T> {
        let seated = |link: &&mut Link| {
            link.stream.as_ref().is_some_and(|stream| Arc::ptr_eq(&stream.wake, &seat.wake))
        };
        self.links.lock().get_mut(&seat.cluster).filter(seated).map(act)
    }

    pub(crate) fn leave(&self, seat: &Seat) {
        self.with(seat, |link| link.stream = None);
    }

    /// Ends the stream of a Cluster that was removed, or that now belongs to another key or stream.
    pub(crate) fn recheck(&self, name: &str, cluster: Option<&Cluster>) {
        let mut links = self.links.lock();
        let Some(link) = links.get_mut(name) else { return };
        if let Some(stream) = &link.stream {
            if let Err(why) = admit(&stream.caller, cluster) {
                link.close(Status::permission_denied(why));
            } else if cluster.and_then(|cluster| cluster.status.link.as_ref())
                != Some(&stream.holder)
            {
                link.close(superseded());
            }
        }
        if cluster.is_none() {
            links.remove(name);
            self.debts.lock().remove(name);
        }
    }

    /// For a cluster that another replica answers for.
    pub(crate) fn forget(&self, cluster: &str) {
        let Some(mut link) = self.links.lock().remove(cluster) else { return };
        link.close(superseded());
        if link.has_been_sound {
            self.debts.lock().remove(cluster);
        } else if link.agent.is_some() {
            let debt = Debt { unsound_for: link.sound_at.elapsed(), left_at: Instant::now() };
            self.debts.lock().insert(cluster.into(), debt);
        }
    }

    /// Of a link that is another replica's, this one knows only what the Cluster says.
    pub(crate) fn is_linked(&self, cluster: &Cluster, replica: &str) -> bool {
        if cluster.status.link.as_ref().is_some_and(|holder| holder.replica == replica) {
            return self.links.lock().get(cluster.name()).is_some_and(|link| link.stream.is_some());
        }
        cluster.status.common.is_true(towline_api::status::READY, cluster.generation())
    }

    pub(crate) fn connected(&self) -> usize {
        self.links.lock().values().filter(|link| link.stream.is_some()).count()
    }

    pub(crate) fn offer(&self, cluster: &str, key: &ObjectKey) {
        if let Some(link) = self.links.lock().get_mut(cluster) {
            link.offer(key, false);
        }
    }

    /// Asks the agent again if the stored report was changed by anyone but this hub, as by a restore.
    pub(crate) fn report_was_stored(&self, work: &Work) {
        if let Some(link) = self
            .links
            .lock()
            .get_mut(work.cluster())
            .filter(|link| !link.news.contains_key(work.name()))
        {
            link.offer(work.key(), true);
        }
    }

    pub(crate) fn news(&self, cluster: &str, work: &str) -> Option<News> {
        self.links.lock().get(cluster)?.news.get(work).cloned()
    }

    /// Whether the cluster cannot be Ready until this Work's status is written.
    pub(crate) fn waits_for(&self, cluster: &str, work: &str) -> bool {
        self.links.lock().get(cluster).is_some_and(|link| link.unconfirmed.contains(work))
    }

    /// Notes that this news is stored. Says whether the cluster was waiting for only that.
    pub(crate) fn stored(&self, cluster: &str, work: &str, news: Option<&News>) -> bool {
        let mut links = self.links.lock();
        let Some(link) = links.get_mut(cluster).filter(|link| link.news.get(work) == news) else {
            return false;
        };
        link.news.remove(work);
        link.unconfirmed.remove(work) && link.unconfirmed.is_empty()
    }

    /// The first call for a cluster starts its grace period.
    pub(crate) fn contact(&self, cluster: &str) -> Contact {
        let mut links = self.links.lock();
        let link = links.entry(cluster.into()).or_insert_with(|| self.first_sight(cluster));
        if link.is_sound() {
            (link.sound_at, link.has_been_sound) = (link.heard, true);
        }
        let (silent_for, unsound_for) = (link.heard.elapsed(), link.sound_at.elapsed());
        Contact { silent_for, unsound_for, sound: link.is_sound(), agent: link.agent.clone() }
    }

    /// Since when a cluster could have got in, if it may have been queueing. After a restart or a
    /// takeover, a large fleet needs longer to reconnect than its grace period.
    pub(crate) fn door_open_for(&self, cluster: &str) -> Duration {
        let is_failing = |agent: &Agent| matches!(agent.api_server, Some(Err(_)));
        let may_queue = |link: &Link| {
            !link.has_been_sound
                && !link.agent.as_ref().is_some_and(is_failing)
                && link.sound_at.elapsed() < self.grace * LONGEST_EXCUSE
        };
        let is_excused = self.links.lock().get(cluster).is_some_and(may_queue);
        self.crowded.lock().filter(|_| is_excused).map_or(Duration::MAX, |at| at.elapsed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Connects for 15 s, and leaves for another replica. Returns how long it was unsound by then.
    async fn visit(links: &Links, api_server: Result<String, String>) -> u64 {
        let caller = Caller { cluster: "east".into(), ..Caller::default() };
        let agent = Agent { api_server: Some(api_server), ..Agent::default() };
        let (seat, _ended) = links.open(caller, LinkHolder::default(), agent);
        tokio::time::advance(Duration::from_secs(15)).await;
        links.with(&seat, Link::set_synced);
        links.with(&seat, Link::hear);
        let unsound_for = links.contact("east").unsound_for.as_secs();
        links.forget("east");
        unsound_for
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_excuses_only_a_cluster_that_has_yet_to_get_in_and_not_for_ever() {
        let links = Links::new(Duration::from_secs(40));
        links.contact("waiting");
        links.contact("inside");
        links.links.lock().get_mut("inside").unwrap().has_been_sound = true;
        let failing = Agent { api_server: Some(Err("down".into())), ..Agent::default() };
        links.open(
            Caller { cluster: "failing".into(), ..Caller::default() },
            LinkHolder::default(),
            failing,
        );
        assert_eq!(links.door_open_for("waiting"), Duration::MAX);
        for waiting in [Duration::from_secs(199), Duration::from_secs(199), Duration::MAX] {
            links.note_crowd();
            tokio::time::advance(Duration::from_secs(199)).await;
            assert_eq!(
                ["waiting", "inside", "failing"].map(|name| links.door_open_for(name)),
                [waiting, Duration::MAX, Duration::MAX]
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn hopping_between_replicas_does_not_renew_the_grace_period() {
        let (links, down) = (Links::new(Duration::from_secs(40)), || Err("down".to_owned()));
        for unsound_for in [15, 30, 45] {
            assert_eq!(visit(&links, down()).await, unsound_for);
        }
        assert_eq!(visit(&links, Ok("v1".into())).await, 0);
        assert_eq!(visit(&links, down()).await, 15);
        tokio::time::advance(Duration::from_secs(400)).await;
        assert_eq!(visit(&links, down()).await, 15);
    }
}
