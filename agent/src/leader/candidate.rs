//! The side of an agent that wants to lead. While the hub has a link from another agent, it makes no
//! challenge.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use kube::Client;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use towline_kube::api::ApiError;
use towline_kube::retry::Retry;
use towline_proto::v1::CheckRequest;

use super::leadership::{ANSWER_TIME, Leadership, Loss};
use super::lease::{LeaseClient, LeaseState};
use crate::dial::Dialler;
use crate::enrol::Identity;
use crate::options::Options;

const ASKING_INTERVAL: Duration = Duration::from_secs(3);
const ASKING_DEADLINE: Duration = Duration::from_secs(5);
const SLOWEST_CHALLENGE: Duration = Duration::from_secs(10);

enum Bid {
    Won(LeaseState),
    /// The holder answered, or another agent was quicker.
    Lost,
    /// The Lease cannot be written, as under a dead webhook.
    Blocked(LeaseState, ApiError),
}

impl Bid {
    fn after(seen: LeaseState, taken: Result<LeaseState, ApiError>) -> Result<Self, ApiError> {
        match taken {
            Ok(lease) => Ok(Self::Won(lease)),
            Err(error) if error.is_conflict() => Ok(Self::Lost),
            // That passes, and need not stop the holder. So it is no reason to act without the Lease.
            Err(error) if error.is_throttled() => Err(error),
            Err(error) => Ok(Self::Blocked(seen, error)),
        }
    }
}

pub(crate) struct Candidate {
    leases: LeaseClient,
    /// Names this process in the Lease.
    name: String,
    dialler: Dialler,
}

impl Candidate {
    pub(crate) fn new(client: &Client, options: &Options) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "agent".into());
        let process = std::process::id();
        Self {
            leases: LeaseClient::new(client, &options.namespace),
            name: format!("{host}_{process}_{:016x}", RandomState::new().hash_one(process)),
            dialler: options.dialler(Default::default()),
        }
    }

    /// Returns once this agent may act. `loss` is how it last lost the Lease, if it has.
    pub(crate) async fn acquire(
        &mut self,
        identity: &Identity,
        loss: Option<Loss>,
        on_standing_by: impl FnOnce(),
    ) -> Leadership {
        let mut on_standing_by = Some(on_standing_by);
        let mut retry = Retry::new(Duration::from_millis(250), SLOWEST_CHALLENGE);
        let mut may_bid = loss != Some(Loss::Yielded);
        let mut has_hub = false;
        let lease = loop {
            if may_bid {
                match self.bid(has_hub).await {
                    Ok(Bid::Won(lease)) => break lease,
                    Ok(Bid::Lost) => {}
                    Ok(Bid::Blocked(lease, error)) => {
                        if self.hub_has_link(identity).await != Some(true) {
                            tracing::warn!(%error, "acting without the agent's Lease, which cannot be written");
                            break lease;
                        }
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot bid for the agent's Lease; trying again");
                        retry.wait().await;
                        continue;
                    }
                }
            }
            if let Some(tell) = on_standing_by.take() {
                tracing::warn!("another agent acts for this member; standing by");
                tell();
            }
            // After yielding, wait until the other agent's challenge has run out and it has the Lease.
            let pause = if may_bid { retry.next_delay() } else { ANSWER_TIME * 2 };
            has_hub = self.until_holder_is_in_doubt(identity, pause).await;
            may_bid = true;
        };
        if on_standing_by.is_none() {
            tracing::info!("no other agent acts for this member; taking over");
        }
        Leadership::new(self.leases.clone(), self.name.clone(), lease)
    }

    async fn bid(&self, has_hub: bool) -> Result<Bid, ApiError> {
        let seen = match self.leases.read().await {
            Err(error) if error.code() == Some(403) => {
                return Ok(Bid::Blocked(LeaseState::default(), error));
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
        let taken = take.await;
        Bid::after(seen, taken)
    }

    /// Waits until the Lease is freed, or the hub does not confirm that the holder has a link. Returns
    /// whether the hub answered.
    async fn until_holder_is_in_doubt(&mut self, identity: &Identity, pause: Duration) -> bool {
        let leases = self.leases.clone();
        let freed = Notify::new();
        let mut was_held = false;
        let notice = |lease: LeaseState| {
            let is_held = !lease.holder.is_empty();
            if was_held && !is_held {
                freed.notify_one();
            }
            was_held = is_held;
        };
        let unlinked = async {
            sleep(pause).await;
            loop {
                match self.hub_has_link(identity).await {
                    Some(true) => sleep(ASKING_INTERVAL).await,
                    answer => return answer.is_some(),
                }
            }
        };
        tokio::select! {
            has_hub = unlinked => has_hub,
            () = freed.notified() => false,
            () = leases.follow(notice) => false,
        }
    }

    /// Asks the hub whether an agent of this member has a link. `None` if it does not answer.
    async fn hub_has_link(&mut self, identity: &Identity) -> Option<bool> {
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
        linked
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::Arc;

    use clap::{Args, FromArgMatches};
    use kube::client::Body;
    use parking_lot::Mutex;
    use serde_json::json;
    use tokio::time::Instant;

    use super::*;

    /// docs/failover.md counts on this time for an agent whose node was lost.
    #[tokio::test(start_paused = true)]
    async fn a_dead_holder_loses_the_lease_in_three_seconds() {
        let lease =
            json!({"metadata": {"resourceVersion": "1"}, "spec": {"holderIdentity": "dead"}});
        let lease = Arc::new(Mutex::new(lease));
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let lease = lease.clone();
            async move {
                let body = request.into_body().collect_bytes().await.unwrap();
                if let Ok(patch) = serde_json::from_slice(&body) {
                    json_patch::merge(&mut lease.lock(), &patch);
                }
                let answer = lease.lock().to_string().into_bytes();
                Ok::<_, Infallible>(http::Response::new(Body::from(answer)))
            }
        });
        let flags = Options::augment_args(clap::Command::new("agent")).get_matches_from([
            "agent",
            "--hub=127.0.0.1:1",
            "--cluster=east",
        ]);
        let options = Options::from_arg_matches(&flags).unwrap();
        let candidate = Candidate::new(&Client::new(server, "default"), &options);

        let began = Instant::now();
        let bid = candidate.bid(false).await.unwrap();
        assert!(matches!(bid, Bid::Won(lease) if lease.holder == candidate.name));
        assert_eq!(began.elapsed().as_secs(), 3);
    }

    #[test]
    fn throttling_is_no_reason_to_act_without_the_lease() {
        let refused = |code| {
            let status = kube::core::Status::failure("", "").with_code(code).boxed();
            Bid::after(LeaseState::default(), Err(ApiError::Refused(status)))
        };
        assert!(matches!(refused(500), Ok(Bid::Blocked(..))));
        assert!(refused(429).is_err());
    }
}
