//! Counts a connection's bytes, so that a slow link is not taken for a dead one.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// How often in one grace period a waiting reader looks for bytes.
const CHECKS_PER_GRACE: u32 = 8;

#[derive(Debug, Default)]
pub struct Meter {
    received: AtomicU64,
    sent: AtomicU64,
}

impl Meter {
    pub fn received(&self) -> u64 {
        self.received.load(Ordering::Relaxed)
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    pub fn on<T>(self: &Arc<Self>, connection: T) -> Metered<T> {
        Metered { connection, meter: self.clone() }
    }

    /// Awaits a message, until no byte has come for `grace`. A large one may take longer than that,
    /// and `on_bytes` is called while it trickles in.
    pub async fn unless_silent<T>(
        &self,
        grace: Duration,
        message: impl Future<Output = T>,
        mut on_bytes: impl FnMut(),
    ) -> Option<T> {
        let mut message = std::pin::pin!(message);
        let mut seen = self.received();
        let mut silent = 0;
        while silent < CHECKS_PER_GRACE {
            if let Ok(message) = tokio::time::timeout(grace / CHECKS_PER_GRACE, &mut message).await
            {
                return Some(message);
            }
            silent += 1;
            let received = self.received();
            if received != seen {
                seen = received;
                silent = 0;
                on_bytes();
            }
        }
        None
    }
}

#[derive(Debug)]
pub struct Metered<T> {
    connection: T,
    meter: Arc<Meter>,
}

impl<T: AsyncRead + Unpin> AsyncRead for Metered<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.connection).poll_read(context, buffer))?;
        self.meter.received.fetch_add((buffer.filled().len() - before) as u64, Ordering::Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Metered<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    /// A failed handshake gets one last write, which must carry its alert as well.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.connection).poll_write_vectored(context, parts))?;
        self.meter.sent.fetch_add(written as u64, Ordering::Relaxed);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.connection.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.connection).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_silence_ends_the_wait_for_a_slow_message() {
        for (sent, whole, waited) in [(10, true, 300), (3, false, 130)] {
            let (meter, (near, mut far)) = (Arc::<Meter>::default(), tokio::io::duplex(64));
            let (mut near, mut message, began) = (meter.on(near), [0; 10], Instant::now());
            let trickle = async {
                for _ in 0..sent {
                    sleep(Duration::from_millis(29_999)).await;
                    far.write_all(b"x").await.unwrap();
                }
            };
            let read =
                meter.unless_silent(Duration::from_secs(40), near.read_exact(&mut message), || {});
            let (read, ()) = tokio::join!(read, trickle);
            assert_eq!(
                (read.is_some(), began.elapsed().as_secs_f64().round()),
                (whole, f64::from(waited))
            );
        }
    }
}
