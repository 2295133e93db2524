//! One request's call. Each side reads only as fast as the other takes, so nothing piles up here.

use std::sync::Arc;

use anyhow::{Context, bail};
use http::header::UPGRADE;
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{SemaphorePermit, mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use towline_proto::tunnel::{
    DATA_BYTES, MAX_BODY_BYTES, Refusal, encode_headers, pieces, response_headers, sends_body,
};
use towline_proto::v1::tunnel_down::Body as Down;
use towline_proto::v1::tunnel_up::Body as Up;
use towline_proto::v1::{TunnelEnd, TunnelRequest, TunnelResponse, TunnelUp};

use super::member::Member;
use super::request::checked;
use crate::dial::Hub;

struct ToHub(mpsc::Sender<TunnelUp>);

impl ToHub {
    async fn send(&self, body: Up) -> anyhow::Result<()> {
        self.0.send(TunnelUp { body: Some(body) }).await.ok().context("the hub ended the call")
    }
}

struct FromHub(mpsc::Receiver<Down>);

impl FromHub {
    /// `None` at the end of the data.
    async fn data(&mut self) -> anyhow::Result<Option<Bytes>> {
        match self.0.recv().await {
            Some(Down::Data(data)) => Ok(Some(data)),
            Some(Down::End(_)) => Ok(None),
            None => bail!("the hub ended the call"),
        }
    }
}

/// Returns when the hub ends the call, which it does once it has the whole answer.
pub(crate) async fn carry(
    member: Arc<Member>,
    mut hub: Hub,
    request: TunnelRequest,
    cancelled: oneshot::Receiver<()>,
) {
    let (to_hub, outbound) = mpsc::channel(2);
    let (inbound, from_hub) = mpsc::channel(1);
    // This reads on after a cancel. A call that is stalled both ways would otherwise never close.
    let receive = async {
        let mut messages = hub.tunnel(ReceiverStream::new(outbound)).await?.into_inner();
        while let Some(message) = messages.message().await? {
            if let Some(body) = message.body {
                let _ = inbound.send(body).await;
            }
        }
        Ok::<_, tonic::Status>(())
    };
    let answer = async {
        tokio::select! {
            biased;
            _ = cancelled => {}
            Err(error) = answer(&member, &request, ToHub(to_hub), FromHub(from_hub)) => {
                tracing::debug!("a request through the tunnel was cut off: {error:#}");
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        _ = receive => {}
        () = answer => {}
    }
}

async fn answer(
    member: &Member,
    request: &TunnelRequest,
    to_hub: ToHub,
    mut from_hub: FromHub,
) -> anyhow::Result<()> {
    to_hub.send(Up::Id(request.id)).await?;
    let mut response = match ask(member, request, &mut from_hub).await {
        Ok(response) => response,
        Err(Refusal { status, why }) => {
            let refusal = TunnelResponse {
                status: status.as_u16().into(),
                headers: Vec::new(),
                refusal: why,
            };
            return to_hub.send(Up::Response(refusal)).await;
        }
    };
    let head = TunnelResponse {
        status: response.status().as_u16().into(),
        headers: encode_headers(&response_headers(response.headers())),
        refusal: String::new(),
    };
    to_hub.send(Up::Response(head)).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let connection = hyper::upgrade::on(&mut response).await?;
        copy_both_ways(TokioIo::new(connection), &to_hub, from_hub).await?;
    } else {
        while let Some(frame) = response.frame().await {
            for piece in pieces(frame?.into_data().unwrap_or_default()) {
                to_hub.send(Up::Data(piece)).await?;
            }
        }
    }
    to_hub.send(Up::End(TunnelEnd {})).await
}

async fn ask(
    member: &Member,
    sent: &TunnelRequest,
    from_hub: &mut FromHub,
) -> Result<Response<Body>, Refusal> {
    let request = checked(sent)?;
    let is_upgrade = request.headers().contains_key(UPGRADE);
    let (body, _room) = if sends_body(request.method(), request.headers()) {
        read_body(member, from_hub).await?
    } else {
        Default::default()
    };
    let response = member.send(sent, request.map(|()| body.into())).await?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS && !is_upgrade {
        return Err(Refusal::new(
            StatusCode::BAD_GATEWAY,
            "its API server switched protocols unasked",
        ));
    }
    Ok(response)
}

async fn read_body<'a>(
    member: &'a Member,
    from_hub: &mut FromHub,
) -> Result<(Vec<u8>, Vec<SemaphorePermit<'a>>), Refusal> {
    let (mut body, mut room) = (Vec::new(), Vec::new());
    let cut_off = |_| Refusal::new(StatusCode::BAD_REQUEST, "the request's body was cut off");
    while let Some(data) = from_hub.data().await.map_err(cut_off)? {
        if body.len() + data.len() > MAX_BODY_BYTES {
            let why = "the request's body is larger than 3 MiB";
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
        body.extend(&data);
        while room.len() * DATA_BYTES < body.len() {
            let why = "its agent is carrying too many large requests";
            let more = member.body_bytes.try_acquire_many(DATA_BYTES as u32);
            room.push(more.map_err(|_| Refusal::new(StatusCode::TOO_MANY_REQUESTS, why))?);
        }
    }
    Ok((body, room))
}

/// Returns when the API server closes the connection.
async fn copy_both_ways(
    connection: TokioIo<hyper::upgrade::Upgraded>,
    to_hub: &ToHub,
    mut from_hub: FromHub,
) -> anyhow::Result<()> {
    let (mut reader, mut writer) = tokio::io::split(connection);
    let write = async {
        while let Some(data) = from_hub.data().await? {
            writer.write_all(&data).await?;
            writer.flush().await?;
        }
        anyhow::Ok(writer.shutdown().await?)
    };
    let read = async {
        let mut buffer = vec![0; DATA_BYTES];
        loop {
            match reader.read(&mut buffer).await? {
                0 => return Ok(()),
                length => to_hub.send(Up::Data(Bytes::copy_from_slice(&buffer[..length]))).await?,
            }
        }
    };
    // A write fails when the command has ended. What it printed must still be read.
    let write = async {
        drop(write.await);
        std::future::pending().await
    };
    tokio::select! {
        outcome = read => outcome,
        never = write => never,
    }
}
