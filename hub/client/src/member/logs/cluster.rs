//! Follows a workload's pods on one cluster, as they come and go.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::WatchParams;
use tokio::sync::{Notify, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use towline_kube::api::ApiError;
use towline_kube::retry::Retry;
use towline_kube::watch::changes;

use super::container::{Follower, LASTING_FAILURES, Listed, is_refusal};
use super::job::{Job, Source};
use super::runs::{Run, has_finished};
use crate::member::pods::{Pods, pod_api, pods};
use crate::member::tunnel::Member;

/// The least time from one look to the next.
const SPACING: Duration = Duration::from_secs(1);
/// Between looks, where no watch tells of a change.
const POLL: Duration = Duration::from_secs(2);
/// Only pods are watched, so a change to the workload itself shows this much later at most.
const REFRESH: Duration = Duration::from_secs(30);

/// How the first look at a cluster went.
#[derive(Debug, PartialEq)]
pub(super) enum FirstLook {
    Found,
    Absent,
    Failed,
}

pub(super) struct Cluster {
    job: Arc<Job>,
    member: Member,
    link: watch::Sender<bool>,
    /// By the pod's UID and the container's name.
    containers: HashMap<(Option<String>, String), watch::Sender<Listed>>,
    followers: JoinSet<Result<(), ApiError>>,
    has_answered: bool,
    is_failing: bool,
    is_later: bool,
    /// What was said at the last look, so that it is not said again.
    remarks: Vec<String>,
}

impl Cluster {
    /// On a cluster that the workload comes to later, each log is read in full.
    pub(super) fn new(job: Arc<Job>, member: Member, is_later: bool) -> Self {
        Self {
            job,
            member,
            link: watch::Sender::new(true),
            containers: HashMap::new(),
            followers: JoinSet::new(),
            has_answered: false,
            is_failing: false,
            is_later,
            remarks: Vec::new(),
        }
    }

    /// Ends when the workload has finished, when it has left the cluster, or when the user is refused.
    /// Returns true if it has left, and so may come back.
    pub(super) async fn run(
        mut self,
        is_placed: impl Fn() -> bool,
        first_look: oneshot::Sender<FirstLook>,
    ) -> bool {
        let mut first_look = Some(first_look);
        let mut retry = Retry::new(SPACING, Duration::from_secs(5));
        let mut refusals = 0;
        loop {
            let began = Instant::now();
            let answer = pods(&self.member, &self.job.request.workload).await;
            refusals = if answer.as_ref().is_err_and(is_refusal) { refusals + 1 } else { 0 };
            // An API server that is starting refuses requests for a moment.
            let is_refused = refusals >= if self.has_answered { LASTING_FAILURES } else { 1 };
            let look = match &answer {
                Ok(found) => self.take(found.as_ref()).await,
                Err(error) => self.report(error, is_refused).await,
            };
            if let Some(first_look) = first_look.take() {
                let _ = first_look.send(look);
            }
            let going_on = match answer {
                _ if is_refused => return false,
                Ok(Some(found)) if found.has_ended && self.followers.is_empty() => return false,
                Ok(Some(found)) => {
                    retry.reset();
                    self.until_change(&found).await
                }
                // Followers keep their places, in case a silent cluster comes back with its pods.
                _ if !is_placed() && self.followers.is_empty() => return true,
                Ok(None) => self.while_following(sleep(POLL)).await,
                Err(_) => self.while_following(retry.wait()).await,
            };
            if let Err(refusal) = going_on {
                self.job.trouble(&self.member.name, refusal).await;
                return false;
            }
            sleep_until(began + SPACING).await;
        }
    }

    async fn report(&mut self, error: &ApiError, is_refused: bool) -> FirstLook {
        if is_refused {
            self.job.trouble(&self.member.name, error).await;
        } else if !self.is_failing {
            self.job.trouble(&self.member.name, format!("{error}; trying again")).await;
        }
        self.is_failing = true;
        // A cluster that is only busy still carries the streams that are open.
        if !error.is_throttled() {
            self.link.send_replace(false);
        }
        FirstLook::Failed
    }

    async fn take(&mut self, found: Option<&Pods>) -> FirstLook {
        self.link.send_replace(true);
        if std::mem::take(&mut self.is_failing) {
            self.job.note(&self.member.name, "it answers again").await;
        }
        let listed = self.follow(found);
        let key = self.job.request.workload.key();
        let remarks = match found {
            None => vec![format!("it has no {key}")],
            Some(found) if !found.doubts.is_empty() => found.doubts.clone(),
            Some(found) if found.pods.is_empty() && !self.has_answered => {
                vec![format!("{key} has no pod there yet")]
            }
            Some(found) if !found.pods.is_empty() && listed == 0 => {
                vec!["no pod there has a container of that name".into()]
            }
            Some(_) => Vec::new(),
        };
        for remark in remarks.iter().filter(|remark| !self.remarks.contains(remark)) {
            self.job.note(&self.member.name, remark).await;
        }
        (self.remarks, self.has_answered) = (remarks, true);
        if found.is_some() { FirstLook::Found } else { FirstLook::Absent }
    }

    /// Starts a follower for each new container, and tells the others how theirs stands. Returns how
    /// many containers are listed.
    fn follow(&mut self, found: Option<&Pods>) -> usize {
        let mut listed = HashMap::new();
        for pod in found.iter().flat_map(|found| &found.pods) {
            for container in self.job.request.containers.of(pod) {
                let run = Run::of(pod, &container);
                let key = (pod.uid(), container.clone());
                listed.insert(key.clone(), (run.clone(), has_finished(pod)));
                if self.containers.contains_key(&key) {
                    continue;
                }
                let source = Source {
                    cluster: self.member.name.clone(),
                    namespace: pod.namespace().unwrap_or_default(),
                    pod: pod.name_any(),
                    container,
                };
                let (job, member, link) =
                    (self.job.clone(), self.member.clone(), self.link.subscribe());
                let from_the_start = (!self.has_answered && !self.is_later).then_some(&run);
                let follower = Follower::new(job, member, source, pod.uid(), link, from_the_start);
                let (sender, receiver) = watch::channel(Some((run, has_finished(pod))));
                self.followers.spawn(follower.run(receiver));
                self.containers.insert(key, sender);
            }
        }
        let count = listed.len();
        self.containers.retain(|key, follower| {
            let state = listed.remove(key);
            let is_needed = state.is_some() || !follower.is_closed();
            follower.send_if_modified(|old| std::mem::replace(old, state.clone()) != state);
            is_needed
        });
        count
    }

    async fn until_change(&mut self, found: &Pods) -> Result<(), ApiError> {
        let workload = &self.job.request.workload;
        // A Job says that it has finished some time after its last pod does.
        let may_end = workload.key().is("batch", "Job") && found.pods.iter().all(has_finished);
        let Some((selector, version)) = found.listed.clone().filter(|_| !may_end) else {
            return self.while_following(sleep(POLL)).await;
        };
        let api = pod_api(&self.member, &workload.namespace);
        let params = WatchParams::default().labels(&selector);
        let changed = Notify::new();
        let watching = async {
            let next_poll = Instant::now() + POLL;
            changes(&api, &params, version, |_| changed.notify_one()).await;
            sleep_until(next_poll).await;
        };
        let waiting = async {
            tokio::select! {
                () = watching => {}
                () = changed.notified() => {}
                () = sleep(REFRESH) => {}
            }
        };
        self.while_following(waiting).await
    }

    /// Waits, unless a follower is refused.
    async fn while_following(&mut self, wait: impl Future<Output = ()>) -> Result<(), ApiError> {
        let mut wait = std::pin::pin!(wait);
        loop {
            tokio::select! {
                () = &mut wait => return Ok(()),
                Some(ended) = self.followers.join_next() => ended.unwrap_or(Ok(()))?,
            }
        }
    }
}
