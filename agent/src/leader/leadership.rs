//! The leader's side: confirms the Lease before writes, answers challenges, and notices its loss.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio::time::Instant;
use towline_kube::api::ApiError;
use towline_kube::retry::Retry;

use super::lease::{LeaseClient, LeaseState};

pub(super) const ANSWER_TIME: Duration = Duration::from_secs(3);
const CONFIRMATION_LIFE: Duration = Duration::from_secs(1);
/// A holder that has had no link for this long gives way to an agent that reaches the hub.
const MAX_UNLINKED: Duration = Duration::from_secs(30);
/// The leader yields when the hub has ended this many of its links as superseded. A restored hub does
/// that too, so once does not prove that there is another agent.
const MAX_SUPERSEDED: usize = 3;
const SUPERSEDED_WINDOW: Duration = Duration::from_secs(120);
const MAX_CONFLICTS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Loss {
    /// The Lease names another.
    Taken,
    /// Another agent has the link to the hub, or can have it.
    Yielded,
}

#[derive(Debug, PartialEq)]
enum Action {
    Keep,
    Answer,
    /// The Lease is missing, or could not be written when this agent began to lead.
    Claim,
    Lose(Loss),
}

#[derive(Clone, Default)]
struct LeaderState {
    /// Who the Lease still names, if this agent began to act without being able to write it.
    predecessor: Option<String>,
    unlinked_since: Option<Instant>,
    superseded: Vec<Instant>,
}

impl LeaderState {
    fn decide(&self, name: &str, lease: &LeaseState) -> Action {
        let is_cut_off = self.unlinked_since.is_some_and(|since| since.elapsed() >= MAX_UNLINKED);
        if lease.version.is_empty() || self.predecessor.as_ref() == Some(&lease.holder) {
            Action::Claim
        } else if lease.holder != name {
            Action::Lose(Loss::Taken)
        } else if lease.challenger_has_hub && is_cut_off {
            Action::Lose(Loss::Yielded)
        } else if lease.challenged {
            Action::Answer
        } else {
            Action::Keep
        }
    }
}

/// Who is checking the Lease.
#[derive(Clone, Copy, PartialEq)]
enum Check {
    /// It neither claims the Lease nor fails if it cannot answer a challenge. A webhook that blocks
    /// every write of the Lease stops a challenger too, and must not hold up the agent's work.
    BeforeWrite,
    Background,
}

/// This agent's right to act, from when it took the Lease until it loses it.
pub(crate) struct Leadership {
    leases: LeaseClient,
    name: String,
    state: Mutex<LeaderState>,
    /// When the latest check that allowed writing began. The lock makes writers share one check.
    confirmed: tokio::sync::Mutex<Option<Instant>>,
    loss: watch::Sender<Option<Loss>>,
    /// The buckets of the local store that were marked stale when this agent began to lead.
    pub(crate) stale: Vec<usize>,
}

impl Leadership {
    pub(super) fn new(leases: LeaseClient, name: String, lease: LeaseState) -> Self {
        let state = LeaderState {
            predecessor: Some(lease.holder).filter(|holder| *holder != name),
            unlinked_since: Some(Instant::now()),
            superseded: Vec::new(),
        };
        Self {
            leases,
            name,
            state: Mutex::new(state),
            confirmed: Default::default(),
            loss: watch::Sender::new(None),
            stale: lease.stale,
        }
    }

    /// Returns once this agent no longer leads.
    pub(crate) fn lost(&self) -> impl Future<Output = Loss> + use<> {
        let mut loss = self.loss.subscribe();
        async move {
            let lost = loss.wait_for(Option::is_some).await.map(|loss| *loss);
            lost.ok().flatten().unwrap_or(Loss::Taken)
        }
    }

    /// Runs a task for no longer than this agent leads.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let lost = self.lost();
        let bounded = async move {
            tokio::select! {
                () = task => {}
                _ = lost => {}
            }
        };
        tokio::spawn(bounded).abort_handle()
    }

    /// Call it before each write to the member. If this agent no longer leads, it never returns.
    pub(crate) async fn confirm(&self) -> Result<(), ApiError> {
        let mut confirmed = self.confirmed.lock().await;
        if confirmed.is_none_or(|at| at.elapsed() >= CONFIRMATION_LIFE) {
            let began = Instant::now();
            match self.check_lease(Check::BeforeWrite).await {
                // With no right to the Lease, the hub alone tells agents apart.
                Err(error) if error.code() != Some(403) => return Err(error),
                _ => *confirmed = Some(began),
            }
        }
        if self.loss.borrow().is_some() {
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    /// Reads the Lease, and answers a challenge.
    async fn check_lease(&self, check: Check) -> Result<(), ApiError> {
        let mut outcome = Ok(());
        for _ in 0..MAX_CONFLICTS {
            let lease = self.leases.read().await?;
            let action = self.state.lock().decide(&self.name, &lease);
            outcome = match action {
                Action::Lose(loss) => {
                    self.loss.send_replace(Some(loss));
                    return Ok(());
                }
                Action::Claim if check == Check::BeforeWrite => return Ok(()),
                Action::Keep => Ok(()),
                Action::Answer | Action::Claim => {
                    self.leases.set_holder(&lease, Some(&self.name)).await.map(drop)
                }
            };
            match &outcome {
                Ok(()) => {
                    self.state.lock().predecessor = None;
                    break;
                }
                Err(error) if error.is_conflict() => {}
                Err(_) if check == Check::Background => break,
                Err(_) => return Ok(()),
            }
        }
        outcome
    }

    /// Answers challenges, and notices a loss, for ever.
    pub(crate) async fn maintain(&self) {
        let changed = Notify::new();
        let notice = |lease| {
            if self.state.lock().decide(&self.name, &lease) != Action::Keep {
                changed.notify_one();
            }
        };
        let react = async {
            loop {
                changed.notified().await;
                let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(30));
                while let Err(error) = self.check_lease(Check::Background).await {
                    tracing::warn!(%error, "cannot write the agent's Lease; trying again");
                    retry.wait().await;
                }
            }
        };
        tokio::join!(self.leases.follow(notice), react);
    }

    /// Lets the next agent begin at once.
    pub(crate) async fn release(&self) -> Result<(), ApiError> {
        let lease = self.leases.read().await?;
        if lease.holder == self.name {
            self.leases.set_holder(&lease, None).await?;
        }
        Ok(())
    }

    pub(crate) async fn set_stale(&self, bucket: usize, stale: bool) -> Result<(), ApiError> {
        self.confirm().await?;
        self.leases.set_stale(bucket, stale).await
    }

    pub(crate) fn set_linked(&self, linked: bool) {
        self.state.lock().unlinked_since = (!linked).then(Instant::now);
    }

    pub(crate) fn is_linked(&self) -> bool {
        self.state.lock().unlinked_since.is_none()
    }

    /// The hub gave the link to another agent, which may know nothing of the Lease.
    pub(crate) fn note_superseded(&self) {
        let state = &mut *self.state.lock();
        state.superseded.retain(|at| at.elapsed() < SUPERSEDED_WINDOW);
        state.superseded.push(Instant::now());
        if state.superseded.len() >= MAX_SUPERSEDED || state.predecessor.is_some() {
            self.loss.send_replace(Some(Loss::Yielded));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Leadership {
        /// An agent named `me` that has just taken the Lease.
        pub(crate) fn of_me(client: &kube::Client) -> Self {
            Self::new(LeaseClient::new(client, "towline-system"), "me".into(), held_by("me"))
        }
    }

    fn held_by(holder: &str) -> LeaseState {
        LeaseState { version: "1".into(), holder: holder.into(), ..LeaseState::default() }
    }

    #[test]
    fn a_lease_that_anyone_else_has_held_since_is_lost() {
        let unwritten = LeaderState { predecessor: Some("old".into()), ..LeaderState::default() };
        for (state, lease, action) in [
            (&LeaderState::default(), held_by("me"), Action::Keep),
            (&LeaderState::default(), held_by("old"), Action::Lose(Loss::Taken)),
            (&LeaderState::default(), held_by(""), Action::Lose(Loss::Taken)),
            (&LeaderState::default(), LeaseState::default(), Action::Claim),
            (&unwritten, held_by("old"), Action::Claim),
            (&unwritten, held_by("new"), Action::Lose(Loss::Taken)),
        ] {
            assert_eq!(state.decide("me", &lease), action, "{lease:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_holder_long_cut_off_gives_way_and_only_to_one_that_reaches_the_hub() {
        let cut_off =
            LeaderState { unlinked_since: Some(Instant::now()), ..LeaderState::default() };
        let challenged = |challenger_has_hub| LeaseState {
            challenged: true,
            challenger_has_hub,
            ..held_by("me")
        };
        assert_eq!(cut_off.decide("me", &challenged(true)), Action::Answer);
        tokio::time::advance(MAX_UNLINKED).await;
        assert_eq!(cut_off.decide("me", &challenged(true)), Action::Lose(Loss::Yielded));
        assert_eq!(cut_off.decide("me", &challenged(false)), Action::Answer);
        assert_eq!(LeaderState::default().decide("me", &challenged(true)), Action::Answer);
    }
}
