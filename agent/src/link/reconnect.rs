//! Opens one session after another, for ever, and gives each its services.

use std::time::Duration;

use tokio::time::Instant;
use tonic::Code;
use towline_kube::retry::Retry;
use towline_proto::Token;
use tracing::Instrument;

use super::heartbeat::MemberHealth;
use super::renewal::Renewal;
use super::session::{Refusal, Session};
use super::survey::SurveySync;
use super::tunnel::Tunnel;
use super::work_sync::WorkSync;
use crate::agent::Agent;
use crate::dial::{Dialler, Fault};
use crate::enrol::{Identity, JoinRefused, join};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);

struct Link<'a> {
    agent: &'a Agent,
    identity: &'a Identity,
    dialler: Dialler,
    health: MemberHealth,
    retry: Retry,
    /// A token other than the one that the agent joined with. An agent that the hub no longer accepts
    /// joins again only if someone has restarted it with such a token.
    new_token: Option<Token>,
}

pub(crate) async fn maintain(agent: &Agent, identity: &Identity) {
    let used = identity.certificate().map(|certificate| certificate.token_id);
    let mut link = Link {
        agent,
        identity,
        dialler: agent.options.dialler(agent.meter.clone()),
        health: MemberHealth::new(agent.client.clone()),
        retry: Retry::new(FIRST_RETRY, SLOWEST_RETRY),
        new_token: agent.options.token().ok().filter(|token| Some(&token.id) != used.as_ref()),
    };
    for connection in 1u64.. {
        link.connect().instrument(tracing::info_span!("link", connection)).await;
    }
}

impl Link<'_> {
    /// Runs one session, and waits until it is time for the next.
    async fn connect(&mut self) {
        if let Err(error) = self.run_session().await {
            let code = error.downcast_ref().map(|Refusal(status)| status.code());
            if code == Some(Code::Aborted) {
                self.agent.leadership.note_superseded();
            }
            let must_join = matches!(code, Some(Code::Unauthenticated | Code::PermissionDenied))
                || error.downcast_ref().is_some_and(|fault: &Fault| fault.other_hub);
            if must_join && self.join_again().await {
                return;
            }
            tracing::warn!("no link to the hub; trying again: {error:#}");
            self.dialler.try_another();
        }
        self.retry.wait().await;
    }

    async fn run_session(&mut self) -> anyhow::Result<()> {
        let agent = self.agent;
        let session = Session::open(&self.dialler, self.identity, agent.tunnel.is_some()).await?;
        let began = Instant::now();
        let interval = session.heartbeat_interval;
        self.new_token = None;

        let works = WorkSync { desired: &agent.desired, queue: &agent.queue, synced: false.into() };
        let survey =
            SurveySync { survey: &agent.survey, has_capacity: !agent.options.is_confined() };
        let renewal = Renewal { identity: self.identity, granted: Default::default() };
        let tunnel = Tunnel::new(agent.tunnel.clone(), session.hub.clone());
        agent.leadership.set_linked(true);
        let ended = session.run(&self.health, &[&works, &survey, &renewal, &tunnel]).await;
        agent.leadership.set_linked(false);

        // Only a session that lasted earns a quick retry, or two agents with one identity would throw
        // each other out without pause. The ceiling is set so that a hub that restarts is found
        // again within its grace period.
        if began.elapsed() > interval {
            self.retry = Retry::new(FIRST_RETRY, SLOWEST_RETRY.min(interval));
        }
        ended
    }

    /// Returns whether the agent has joined.
    async fn join_again(&mut self) -> bool {
        let Some(token) = self.new_token.take() else { return false };
        let Err(error) = join(&self.dialler, self.identity, &token).await else { return true };
        tracing::warn!("cannot join again with the new token: {error:#}");
        if !error.is::<JoinRefused>() {
            self.new_token = Some(token);
        }
        false
    }
}
