//! What a session needs from each service that it carries.

use futures::future::BoxFuture;
use tokio::sync::mpsc;
use towline_proto::v1::AgentMessage;
pub(super) use towline_proto::v1::agent_message::Body as ToHub;
pub(super) use towline_proto::v1::hub_message::Body as FromHub;

/// A service is made for one session, and dropped with it.
pub(super) trait Service: Sync {
    /// Sees each message from the hub, and takes the content of those that are its own. It must not
    /// block. An error ends the session.
    fn receive(&self, _message: &mut FromHub) -> anyhow::Result<()> {
        Ok(())
    }

    /// Runs for as long as the session does. By returning, it asks for a new session.
    fn run<'a>(&'a self, outbound: &'a Outbound) -> BoxFuture<'a, ()>;
}

/// The way to the hub. Senders take turns, so each should keep its messages to one chunk.
pub(super) struct Outbound(pub(super) mpsc::Sender<AgentMessage>);

impl Outbound {
    /// If the stream has ended, this never returns. The receiving side knows why, and reports it.
    pub(super) async fn send(&self, body: ToHub) {
        if self.0.send(AgentMessage { body: Some(body) }).await.is_err() {
            std::future::pending().await
        }
    }
}
