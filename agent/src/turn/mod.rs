//! Of several agents for one member, one acts and the others stand by.
//!
//! A Lease on the member names the one that acts, so the hub need not be there. Nothing renews it.
//! An agent that wants it writes a challenge, and takes it unless that is answered within
//! `ANSWER_TIME`. The holder writes to the member only within `FRESH` of seeing the Lease
//! unchallenged, so one that was frozen or cut off learns of its loss before it can undo anything.

mod lease;
mod standby;

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use towline_runtime::api::ApiError;
use towline_runtime::retry::Retry;

use self::lease::{Leases, Record};
pub(crate) use self::standby::Candidate;

const ANSWER_TIME: Duration = Duration::from_secs(3);
const FRESH: Duration = Duration::from_secs(1);
/// A holder that has had no link for this long gives way to an agent that reaches the hub.
const UNLINKED: Duration = Duration::from_secs(30);
/// The hub also ends a link as superseded when it is restored, so once proves no rival.
const MAX_OUSTINGS: usize = 3;
const OUSTING_MEMORY: Duration = Duration::from_secs(120);
const MAX_CONFLICTS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Loss {
    /// The Lease names another.
    Taken,
    /// Another agent has the link to the hub, or can have it.
    GaveWay,
}

#[derive(Debug, PartialEq)]
enum Step {
    Keep,
    Answer,
    /// The Lease is missing, or could not be written when the turn began.
    Claim,
    Lose(Loss),
}

#[derive(Clone, Default)]
struct Standing {
    /// Who the Lease still names, if this agent began to act without being able to write it.
    predecessor: Option<String>,
    unlinked_since: Option<Instant>,
    ousted: Vec<Instant>,
}

impl Standing {
    fn step(&self, name: &str, record: &Record) -> Step {
        let is_cut_off = self.unlinked_since.is_some_and(|since| since.elapsed() >= UNLINKED);
        if record.version.is_empty() || self.predecessor.as_ref() == Some(&record.holder) {
            Step::Claim
        } else if record.holder != name {
            Step::Lose(Loss::Taken)
        } else if record.challenger_has_hub && is_cut_off {
            Step::Lose(Loss::GaveWay)
        } else if record.challenged {
            Step::Answer
        } else {
            Step::Keep
        }
    }
}

/// This agent's right to act, from when it took the Lease until it loses it.
pub(crate) struct Turn {
    leases: Leases,
    name: String,
    standing: Mutex<Standing>,
    /// When the latest look that allowed writing began. The lock makes writers share one look.
    confirmed: tokio::sync::Mutex<Option<Instant>>,
    loss: watch::Sender<Option<Loss>>,
    /// The buckets of the local store that were marked stale when the turn began.
    pub(crate) stale: Vec<usize>,
}

impl Turn {
    fn new(leases: Leases, name: String, record: Record) -> Self {
        let standing = Standing {
            predecessor: Some(record.holder).filter(|holder| *holder != name),
            unlinked_since: Some(Instant::now()),
            ousted: Vec::new(),
        };
        Self {
            leases,
            name,
            standing: Mutex::new(standing),
            confirmed: Default::default(),
            loss: watch::Sender::new(None),
            stale: record.stale,
        }
    }

    pub(crate) async fn lost(&self) -> Loss {
        let mut loss = self.loss.subscribe();
        let lost = loss.wait_for(Option::is_some).await.map(|loss| *loss);
        lost.ok().flatten().unwrap_or(Loss::Taken)
    }

    /// Call it before each write to the member. If the turn is lost, it never returns.
    pub(crate) async fn confirm(&self) -> Result<(), ApiError> {
        let mut confirmed = self.confirmed.lock().await;
        if confirmed.is_none_or(|at| at.elapsed() >= FRESH) {
            let began = Instant::now();
            match self.look(false).await {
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

    /// Reads the Lease, and answers a challenge. Only `keep` is `thorough`: a webhook that holds up
    /// every write of the Lease stops a challenger too, and must not hold up the agent's work.
    async fn look(&self, thorough: bool) -> Result<(), ApiError> {
        let mut outcome = Ok(());
        for _ in 0..MAX_CONFLICTS {
            let record = self.leases.read().await?;
            let step = self.standing.lock().step(&self.name, &record);
            outcome = match step {
                Step::Lose(loss) => {
                    self.loss.send_replace(Some(loss));
                    return Ok(());
                }
                Step::Claim if !thorough => return Ok(()),
                Step::Keep => Ok(()),
                Step::Answer | Step::Claim => {
                    self.leases.set_holder(&record, Some(&self.name)).await.map(drop)
                }
            };
            match &outcome {
                Ok(()) => {
                    self.standing.lock().predecessor = None;
                    break;
                }
                Err(error) if error.is_conflict() => {}
                Err(_) if thorough => break,
                Err(_) => return Ok(()),
            }
        }
        outcome
    }

    /// Answers challenges, and notices a loss, for ever.
    pub(crate) async fn keep(&self) {
        let changed = Notify::new();
        let notice = |record| {
            if self.standing.lock().step(&self.name, &record) != Step::Keep {
                changed.notify_one();
            }
        };
        let react = async {
            loop {
                changed.notified().await;
                let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(30));
                while let Err(error) = self.look(true).await {
                    tracing::warn!(%error, "cannot write the agent's Lease; trying again");
                    retry.wait().await;
                }
            }
        };
        tokio::join!(self.leases.follow(notice), react);
    }

    /// Lets the next agent begin at once.
    pub(crate) async fn hand_over(&self) -> Result<(), ApiError> {
        let record = self.leases.read().await?;
        if record.holder == self.name {
            self.leases.set_holder(&record, None).await?;
        }
        Ok(())
    }

    pub(crate) async fn set_stale(&self, bucket: usize, stale: bool) -> Result<(), ApiError> {
        self.confirm().await?;
        self.leases.set_stale(bucket, stale).await
    }

    pub(crate) fn set_linked(&self, linked: bool) {
        self.standing.lock().unlinked_since = (!linked).then(Instant::now);
    }

    pub(crate) fn is_linked(&self) -> bool {
        self.standing.lock().unlinked_since.is_none()
    }

    /// The hub gave the link to another agent, which may know nothing of the Lease.
    pub(crate) fn note_ousting(&self) {
        let standing = &mut *self.standing.lock();
        standing.ousted.retain(|at| at.elapsed() < OUSTING_MEMORY);
        standing.ousted.push(Instant::now());
        if standing.ousted.len() >= MAX_OUSTINGS || standing.predecessor.is_some() {
            self.loss.send_replace(Some(Loss::GaveWay));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn held_by(holder: &str) -> Record {
        Record { version: "1".into(), holder: holder.into(), ..Record::default() }
    }

    #[test]
    fn a_lease_that_anyone_else_has_held_since_is_lost() {
        let unwritten = Standing { predecessor: Some("old".into()), ..Standing::default() };
        for (standing, record, step) in [
            (&Standing::default(), held_by("me"), Step::Keep),
            (&Standing::default(), held_by("old"), Step::Lose(Loss::Taken)),
            (&Standing::default(), held_by(""), Step::Lose(Loss::Taken)),
            (&Standing::default(), Record::default(), Step::Claim),
            (&unwritten, held_by("old"), Step::Claim),
            (&unwritten, held_by("new"), Step::Lose(Loss::Taken)),
        ] {
            assert_eq!(standing.step("me", &record), step, "{record:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_holder_long_cut_off_gives_way_and_only_to_one_that_reaches_the_hub() {
        let cut_off = Standing { unlinked_since: Some(Instant::now()), ..Standing::default() };
        let challenged =
            |challenger_has_hub| Record { challenged: true, challenger_has_hub, ..held_by("me") };
        assert_eq!(cut_off.step("me", &challenged(true)), Step::Answer);
        tokio::time::advance(UNLINKED).await;
        assert_eq!(cut_off.step("me", &challenged(true)), Step::Lose(Loss::GaveWay));
        assert_eq!(cut_off.step("me", &challenged(false)), Step::Answer);
        assert_eq!(Standing::default().step("me", &challenged(true)), Step::Answer);
    }
}
