//! A user who keeps a watch open on each member through the hub, and keeps asking which member it is.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use futures::{AsyncBufReadExt, StreamExt};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::names::{MEMBERS, NAMESPACE};
use crate::Report;
use crate::objects::{CONFIG_MAPS, text, within};
use crate::rig::{Rig, eventually};
use crate::server::Server;

const IDENTITY: &str = "/api/v1/namespaces/kube-system";
const PAUSE: Duration = Duration::from_millis(500);
/// A fault may leave a request hanging, and the next should not wait for it.
const PATIENCE: Duration = Duration::from_secs(20);

struct Tunnel {
    member: &'static str,
    server: Server,
    /// Of its kube-system, as the member itself gives it.
    uid: String,
}

#[derive(Default)]
struct Tally {
    answers: usize,
    events: usize,
    misrouted: Vec<String>,
}

pub(super) struct Tunnels {
    tunnels: Vec<Tunnel>,
    tally: Mutex<Tally>,
}

impl Tunnels {
    pub(super) async fn connect(rig: &Rig) -> anyhow::Result<Self> {
        let mut tunnels = Vec::new();
        for (member, direct) in MEMBERS.into_iter().zip(&rig.members) {
            let uid = text(&direct.get(IDENTITY).await?["metadata"]["uid"]).into();
            tunnels.push(Tunnel { member, server: rig.through_hub(member).await?, uid });
        }
        Ok(Self { tunnels, tally: Mutex::default() })
    }

    pub(super) async fn keep_busy(&self) -> Infallible {
        loop {
            let use_one = async |tunnel| tokio::join!(self.ask(tunnel), self.watch(tunnel));
            join_all(self.tunnels.iter().map(use_one)).await;
        }
    }

    async fn ask(&self, Tunnel { member, server, uid }: &Tunnel) -> Infallible {
        loop {
            if let Ok(Ok(answer)) = timeout(PATIENCE, server.get(IDENTITY)).await {
                let mut tally = self.tally.lock();
                tally.answers += 1;
                if answer["metadata"]["uid"] != *uid {
                    tally.misrouted.push(format!("{member} was answered with {answer}"));
                }
            }
            sleep(PAUSE).await;
        }
    }

    async fn watch(&self, tunnel: &Tunnel) -> Infallible {
        let path = format!("{}?watch=true", within(CONFIG_MAPS, NAMESPACE));
        loop {
            let follow = async {
                let request = http::Request::get(&path).body(Vec::new())?;
                let mut lines = tunnel.server.0.request_stream(request).await?.lines().boxed();
                while lines.next().await.transpose()?.is_some() {
                    self.tally.lock().events += 1;
                }
                anyhow::Ok(())
            };
            drop(timeout(PATIENCE, follow).await);
            sleep(PAUSE).await;
        }
    }

    /// Each must work again once the faults are over.
    pub(super) async fn finish(self, report: &mut Report) -> anyhow::Result<()> {
        let tally = self.tally.into_inner();
        report.some("Answers through the tunnels", tally.answers);
        report.some("Watch events through the tunnels", tally.events);
        report.none_of("Answers from the wrong member", &tally.misrouted);
        for Tunnel { member, server, .. } in &self.tunnels {
            let what = format!("the tunnel to {member}");
            eventually(&what, async || Ok(server.get(IDENTITY).await.map(drop)?)).await?;
        }
        Ok(())
    }
}
