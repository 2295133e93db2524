//! Carries a request over the link of an agent that is connected to this replica.
//!
//! Each side is read only as fast as the other takes. So a stalled reader stops the member's API server,
//! and fills no buffer on the way.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use futures::Stream;
use futures::future::BoxFuture;
use http::header::{CONNECTION, CONTENT_SECURITY_POLICY, UPGRADE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tonic::{Status, Streaming};
use towline_proto::tidy;
use towline_proto::tunnel::{
    DATA_BYTES, Refusal, decode_headers, pieces, response_headers, sends_body,
};
use towline_proto::v1::tunnel_down::Body as Down;
use towline_proto::v1::tunnel_up::Body as Up;
use towline_proto::v1::{TunnelDown, TunnelEnd, TunnelRequest, TunnelResponse, TunnelUp};

use super::answers::{RESPONSE_DEADLINE, Response};
use super::body;
use super::slots::Slot;
use crate::links::{Call, Ticket, Tunnel};

/// How long the agent may take to make its call. A silent cluster keeps its link for far longer.
const CALL_DEADLINE: Duration = Duration::from_secs(5);
/// How long the member's last bytes are waited for, once the user has closed an upgraded connection.
const LINGER: Duration = Duration::from_secs(5);

type ToAgent = mpsc::Sender<Result<TunnelDown, Status>>;

pub(super) struct Relay {
    pub(super) cluster: String,
    pub(super) tunnel: Arc<Tunnel>,
    pub(super) slot: Slot,
    /// Completes when the user's right to the stream has ended.
    pub(super) revoked: BoxFuture<'static, ()>,
}

impl Relay {
    pub(super) async fn answer(
        mut self,
        sent: TunnelRequest,
        mut request: Request<Incoming>,
    ) -> Result<Response, Refusal> {
        let cluster = self.cluster.clone();
        let upgrade =
            request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(&mut request));
        let Ok(Some((ticket, mut call))) = timeout(CALL_DEADLINE, self.tunnel.open(sent)).await
        else {
            let why = format!(
                "cluster {cluster} is silent: its agent did not answer within {CALL_DEADLINE:?}"
            );
            return Err(Refusal::unavailable(why));
        };
        let head = tokio::select! {
            head = exchange_heads(request, &mut call) => head,
            () = &mut self.revoked => {
                return Err(Refusal::new(StatusCode::FORBIDDEN, "your AccessRequest has ended"));
            }
            () = self.tunnel.until_closed() => Err(anyhow::anyhow!("its link ended")),
            () = sleep(RESPONSE_DEADLINE) => Err(anyhow::anyhow!("nothing came for {RESPONSE_DEADLINE:?}")),
        };
        let head = head.map_err(|error| {
            Refusal::unavailable(tidy(&format!("cluster {cluster} gave no answer: {error:#}")))
        })?;
        let mut response = checked_head(&cluster, &head, upgrade.is_some())?;

        match upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            Some(upgrade) => self.keep_up(ticket, copy_both_ways(upgrade, call)),
            None => {
                let (to_user, body) = body::channel();
                *response.body_mut() = body;
                self.keep_up(ticket, to_user.copy(data_of(call)));
            }
        }
        Ok(response)
    }

    /// In a task of its own, so that the stream ends with its right even while nobody reads it.
    fn keep_up(
        self,
        mut ticket: Ticket,
        copy: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        let Self { tunnel, slot, revoked, .. } = self;
        tokio::spawn(async move {
            let is_finished = tokio::select! {
                biased;
                () = revoked => false,
                copied = copy => copied.is_ok(),
                () = tunnel.until_closed() => false,
            };
            ticket.is_finished = is_finished;
            drop((ticket, slot));
        });
    }
}

async fn send(down: &ToAgent, body: Down) -> anyhow::Result<()> {
    down.send(Ok(TunnelDown { body: Some(body) })).await.ok().context("the agent ended its call")
}

async fn next(up: &mut Streaming<TunnelUp>) -> anyhow::Result<Up> {
    let message = up
        .message()
        .await
        .map_err(|status| anyhow::anyhow!("its link broke ({})", status.message()))?;
    message.and_then(|message| message.body).context("the agent ended its call")
}

/// `None` at the end of the data.
async fn next_data(up: &mut Streaming<TunnelUp>) -> anyhow::Result<Option<Bytes>> {
    match next(up).await? {
        Up::Data(data) => Ok(Some(data)),
        Up::End(_) => Ok(None),
        Up::Id(_) | Up::Response(_) => bail!("the agent sent a message out of turn"),
    }
}

/// Sends the request's body, and waits for the response. A refusal may come before the body is sent.
async fn exchange_heads(
    request: Request<Incoming>,
    call: &mut Call,
) -> anyhow::Result<TunnelResponse> {
    let upload = async {
        if sends_body(request.method(), request.headers()) {
            let mut body = request.into_body();
            while let Some(frame) = body.frame().await {
                for piece in pieces(frame?.into_data().unwrap_or_default()) {
                    send(&call.down, Down::Data(piece)).await?;
                }
            }
            send(&call.down, Down::End(TunnelEnd {})).await?;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        biased;
        first = next(&mut call.up) => match first? {
            Up::Response(head) => Ok(head),
            _ => bail!("the agent sent a message out of turn"),
        },
        Err(error) = upload => Err(error),
    }
}

/// A member is not trusted, and what it sends seems to the user to come from the hub.
fn checked_head(
    cluster: &str,
    head: &TunnelResponse,
    is_upgrade: bool,
) -> Result<Response, Refusal> {
    let status = u16::try_from(head.status).ok().and_then(|code| StatusCode::from_u16(code).ok());
    let is_valid = |status: &StatusCode| match status.as_u16() {
        101 => is_upgrade && head.refusal.is_empty(),
        // That would be about the user's credentials for the hub.
        401 => false,
        200..=299 | 304 => head.refusal.is_empty(),
        code => (400..600).contains(&code),
    };
    let Some(status) = status.filter(is_valid) else {
        let why = format!(
            "cluster {cluster} answered with the status {}, which the tunnel does not carry",
            head.status
        );
        return Err(Refusal::new(StatusCode::BAD_GATEWAY, why));
    };
    if !head.refusal.is_empty() {
        return Err(Refusal::new(status, format!("cluster {cluster}: {}", tidy(&head.refusal))));
    }
    let mut response = Response::default();
    *response.status_mut() = status;
    let headers = response.headers_mut();
    *headers = response_headers(&decode_headers(&head.headers));
    if status != StatusCode::SWITCHING_PROTOCOLS {
        headers.remove(UPGRADE);
        headers.remove(CONNECTION);
        // A browser then runs none of the member's scripts under the hub's name.
        headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox"));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if is_upgrade {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
    }
    Ok(response)
}

/// The call's other half stays open meanwhile, since the agent takes its end for a cancel.
fn data_of(call: Call) -> impl Stream<Item = anyhow::Result<Bytes>> {
    futures::stream::try_unfold(call, async |mut call| {
        Ok(next_data(&mut call.up).await?.map(|data| (data, call)))
    })
}

async fn copy_both_ways(upgrade: OnUpgrade, Call { mut up, down }: Call) -> anyhow::Result<()> {
    let (mut reader, mut writer) = tokio::io::split(TokioIo::new(upgrade.await?));
    let to_user = async {
        while let Some(data) = next_data(&mut up).await? {
            writer.write_all(&data).await?;
            writer.flush().await?;
        }
        Ok(writer.shutdown().await?)
    };
    let to_member = async {
        let mut buffer = vec![0; DATA_BYTES];
        while let Ok(length @ 1..) = reader.read(&mut buffer).await {
            send(&down, Down::Data(Bytes::copy_from_slice(&buffer[..length]))).await?;
        }
        send(&down, Down::End(TunnelEnd {})).await
    };
    let user_has_gone = async {
        drop(to_member.await);
        sleep(LINGER).await;
        bail!("the user has gone")
    };
    tokio::select! {
        outcome = to_user => outcome,
        outcome = user_has_gone => outcome,
    }
}

#[cfg(test)]
mod tests {
    use towline_proto::v1::Header;

    use super::*;

    fn status(code: u32, refusal: &str, is_upgrade: bool) -> Result<u16, u16> {
        let head = TunnelResponse { status: code, headers: Vec::new(), refusal: refusal.into() };
        let checked = checked_head("east", &head, is_upgrade);
        checked
            .map(|response| response.status().as_u16())
            .map_err(|refusal| refusal.status.as_u16())
    }

    #[test]
    fn a_member_switches_protocols_only_when_asked_and_cannot_doubt_the_users_credentials() {
        assert_eq!([status(101, "", true), status(101, "", false)], [Ok(101), Err(502)]);
        assert_eq!([status(403, "", true), status(429, "busy", false)], [Ok(403), Err(429)]);
        for code in [0, 100, 301, 401, 600, 65_736] {
            assert_eq!(status(code, "", true), Err(502), "{code}");
        }
        assert_eq!(status(200, "fine", false), Err(502));
    }

    #[test]
    fn a_refused_upgrade_closes_the_connection() {
        let headers = vec![Header { name: "upgrade".into(), value: "websocket".into() }];
        let head = TunnelResponse { status: 403, headers, refusal: String::new() };
        let response = checked_head("east", &head, true).unwrap();
        assert_eq!(response.headers()[CONNECTION], "close");
        assert!(!response.headers().contains_key(UPGRADE));
    }
}
