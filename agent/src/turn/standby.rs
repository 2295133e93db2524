//! Waiting for the turn. While the hub has a link from another agent, nothing is asked of the member.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use kube::Client;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use towline_proto::v1::CheckRequest;
use towline_runtime::api::ApiError;
use towline_runtime::retry::Retry;

use super::lease::{Leases, Record};
use super::{ANSWER_TIME, Loss, Turn};
use crate::Options;
use crate::identity::Identity;
use crate::link::Dialler;

const ASKING_INTERVAL: Duration = Duration::from_secs(3);
const ASKING_DEADLINE: Duration = Duration::from_secs(5);
const SLOWEST_CHALLENGE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum HubsWord {
    Linked,
    NotLinked,
    Silent,
}

enum Bid {
    Won(Record),
    /// The holder answered, or another agent was quicker.
    Lost,
    /// The Lease cannot be written, as under a dead webhook.
    Blocked(Record, ApiError),
}

pub(crate) struct Candidate {
    leases: Leases,
    /// Of this process.
    name: String,
    dialler: Dialler,
}

impl Candidate {
    pub(crate) fn new(client: &Client, options: &Options) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "agent".into());
        let process = std::process::id();
        Self {
            leases: Leases::new(client, &options.namespace),
            name: format!("{host}_{process}_{:016x}", RandomState::new().hash_one(process)),
            dialler: Dialler::new(options, Default::default()),
        }
    }

    /// Returns once this agent may act. `loss` is how its last turn ended, if it had one.
    pub(crate) async fn take_turn(
        &mut self,
        identity: &Identity,
        loss: Option<Loss>,
        on_standing_by: impl FnOnce(),
    ) -> Turn {
        let mut on_standing_by = Some(on_standing_by);
        let mut retry = Retry::new(Duration::from_millis(250), SLOWEST_CHALLENGE);
        let (mut may_bid, mut has_hub) = (loss != Some(Loss::GaveWay), false);
        let record = loop {
            if may_bid {
                match self.bid(has_hub).await {
                    Ok(Bid::Won(record)) => break record,
                    Ok(Bid::Lost) => {}
                    Ok(Bid::Blocked(record, error)) => {
                        if self.ask_hub(identity).await != HubsWord::Linked {
                            tracing::warn!(%error, "acting without the agent's Lease, which cannot be written");
                            break record;
                        }
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot read the agent's Lease; trying again");
                        retry.wait().await;
                        continue;
                    }
                }
            }
            if let Some(tell) = on_standing_by.take() {
                tracing::warn!("another agent acts for this member; standing by");
                tell();
            }
            // Whoever was given way to needs its challenge to stand.
            let pause = if may_bid { retry.next_delay() } else { ANSWER_TIME * 2 };
            (may_bid, has_hub) = (true, self.until_holder_is_in_doubt(identity, pause).await);
        };
        if on_standing_by.is_none() {
            tracing::info!("no other agent acts for this member; taking over");
        }
        Turn::new(self.leases.clone(), self.name.clone(), record)
    }

    async fn bid(&self, has_hub: bool) -> Result<Bid, ApiError> {
        let seen = match self.leases.read().await {
            Err(error) if error.code() == Some(403) => {
                return Ok(Bid::Blocked(Record::default(), error));
            }
            read => read?,
        };
        let take = async {
            if seen.holder.is_empty() || seen.holder == self.name {
                return self.leases.set_holder(&seen, Some(&self.name)).await;
            }
            let challenged = self.leases.challenge(&seen, &self.name, has_hub).await?;
            sleep(ANSWER_TIME).await;
            self.leases.set_holder(&challenged, Some(&self.name)).await
        };
        Ok(match take.await {
            Ok(record) => Bid::Won(record),
            Err(error) if error.is_conflict() => Bid::Lost,
            Err(error) => Bid::Blocked(seen, error),
        })
    }

    /// Says whether the hub can be reached.
    async fn until_holder_is_in_doubt(&mut self, identity: &Identity, pause: Duration) -> bool {
        let (leases, freed) = (self.leases.clone(), Notify::new());
        let mut was_held = false;
        let notice = |record: Record| {
            if std::mem::replace(&mut was_held, !record.holder.is_empty()) && !was_held {
                freed.notify_one();
            }
        };
        let unlinked = async {
            sleep(pause).await;
            loop {
                match self.ask_hub(identity).await {
                    HubsWord::Linked => sleep(ASKING_INTERVAL).await,
                    word => return word == HubsWord::NotLinked,
                }
            }
        };
        tokio::select! {
            has_hub = unlinked => has_hub,
            () = freed.notified() => false,
            () = leases.follow(notice) => false,
        }
    }

    async fn ask_hub(&mut self, identity: &Identity) -> HubsWord {
        let request = CheckRequest {
            cluster: identity.cluster.clone(),
            member_uid: identity.member_uid.clone(),
            ..CheckRequest::default()
        };
        let ask = async {
            let mut hub = self.dialler.dial(&identity.certificate()?.tls).await.ok()?;
            Some(hub.check(request).await.ok()?.into_inner().linked)
        };
        let linked = timeout(ASKING_DEADLINE, ask).await.ok().flatten();
        // The replica that held the link is the first to know that it has ended.
        self.dialler.try_another();
        match linked {
            Some(true) => HubsWord::Linked,
            Some(false) => HubsWord::NotLinked,
            None => HubsWord::Silent,
        }
    }
}
