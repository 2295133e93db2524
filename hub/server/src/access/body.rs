//! A response's body that a task fills. It fails unless the task ends it, so that a part of an answer does not pass
//! for all of it.

use anyhow::{anyhow, bail};
use futures::{Stream, TryStreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use tokio::sync::mpsc;

use super::answers::Body;

/// `None` ends the body.
pub(super) struct BodySender(mpsc::Sender<Option<Bytes>>);

pub(super) fn channel() -> (BodySender, Body) {
    let (sender, mut receiver) = mpsc::channel::<Option<Bytes>>(2);
    let frames = futures::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|piece| match piece {
            Some(data) => data.map(|data| Ok(Frame::data(data))),
            None => Some(Err(anyhow!("the stream was cut off"))),
        })
    });
    (BodySender(sender), StreamBody::new(frames).boxed_unsync())
}

impl BodySender {
    /// Reads only as fast as the user does. It fails if the source does, or the user goes.
    pub(super) async fn copy(
        self,
        source: impl Stream<Item = anyhow::Result<Bytes>>,
    ) -> anyhow::Result<()> {
        let mut source = std::pin::pin!(source);
        loop {
            let data = tokio::select! {
                biased;
                data = source.try_next() => data?,
                () = self.0.closed() => bail!("the user has gone"),
            };
            if data.is_none() {
                let _ = self.0.send(None).await;
                return Ok(());
            }
            self.0.send(data).await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_body_that_is_cut_off_fails() {
        for (last, expected) in
            [(Ok("more".into()), Some("somemore".into())), (Err(anyhow!("gone")), None)]
        {
            let (sender, body) = channel();
            let source = futures::stream::iter([Ok("some".into()), last]);
            let (_, read) = tokio::join!(sender.copy(source), body.collect());
            assert_eq!(read.ok().map(|read| read.to_bytes()), expected);
        }
    }
}
