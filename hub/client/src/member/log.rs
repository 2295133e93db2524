//! One container's log, as lines of bounded length. Nothing is read ahead of the caller.

use std::borrow::Cow;
use std::io;

use futures::stream::{self, BoxStream};
use futures::{AsyncBufRead, AsyncBufReadExt, StreamExt, TryStreamExt};
use jiff::Timestamp;
use kube::api::LogParams;
use towline_kube::api::ApiError;

use super::pods::pod_api;
use super::tunnel::{Member, ask};

/// The rest of a longer line is counted, and dropped.
const MAX_LINE_BYTES: usize = 256 * 1024;

#[derive(Debug, Clone, PartialEq)]
pub struct LogLine {
    /// By the node's clock. A line without it is not the container's: it is the kubelet's own error.
    pub time: Option<Timestamp>,
    /// Without the time and the line break.
    pub bytes: Vec<u8>,
    /// How many more bytes it had.
    pub omitted: usize,
    /// False for a last line that has no line break.
    pub is_whole: bool,
}

impl LogLine {
    /// It can hold any control character.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}

/// It ends after an error. A line that a broken connection cut short is left out.
pub type LogLines = BoxStream<'static, Result<LogLine, ApiError>>;

/// Opens a log. It always asks for timestamps, and those count towards `limit_bytes`.
pub async fn log(
    member: &Member,
    namespace: &str,
    pod: &str,
    params: &LogParams,
) -> Result<LogLines, ApiError> {
    let params = LogParams { timestamps: true, ..params.clone() };
    let body = ask(pod_api(member, namespace).log_stream(pod, &params)).await?;
    Ok(lines(body))
}

fn lines(body: impl AsyncBufRead + Send + 'static) -> LogLines {
    let lines = stream::try_unfold(Box::pin(body), |mut body| async move {
        io::Result::Ok(read_line(&mut body).await?.map(|line| (line, body)))
    });
    lines.map_err(|_| ApiError::Unreachable("the stream broke off".into())).fuse().boxed()
}

async fn read_line(body: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Option<LogLine>> {
    let mut line = LogLine { time: None, bytes: Vec::new(), omitted: 0, is_whole: false };
    while !line.is_whole {
        let chunk = body.fill_buf().await?;
        if chunk.is_empty() {
            break;
        }
        let line_break = chunk.iter().position(|byte| *byte == b'\n');
        let length = line_break.unwrap_or(chunk.len());
        let kept = length.min(MAX_LINE_BYTES - line.bytes.len());
        line.bytes.extend_from_slice(&chunk[..kept]);
        line.omitted += length - kept;
        line.is_whole = line_break.is_some();
        body.consume_unpin(length + usize::from(line.is_whole));
    }
    if line.bytes.is_empty() && !line.is_whole {
        return Ok(None);
    }
    if let Some(space) = line.bytes.iter().position(|byte| *byte == b' ') {
        line.time = str::from_utf8(&line.bytes[..space]).ok().and_then(|time| time.parse().ok());
        if line.time.is_some() {
            line.bytes.drain(..=space);
        }
    }
    Ok(Some(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIME: &str = "2030-01-01T01:00:00.000000001+01:00";

    async fn read(chunks: Vec<io::Result<String>>) -> Vec<Result<LogLine, ApiError>> {
        lines(stream::iter(chunks).into_async_read()).collect().await
    }

    #[tokio::test]
    async fn lines_are_put_together_from_chunks() {
        let chunks = [format!("{TIME} a "), format!("b\n{TIME} \nno log\n{TIME} last")];
        let lines: Vec<_> = read(chunks.map(Ok).into()).await.into_iter().flatten().collect();
        assert_eq!(Vec::from_iter(lines.iter().map(LogLine::text)), ["a b", "", "no log", "last"]);
        assert_eq!(lines[0].time, Some(TIME.parse().unwrap()));
        assert_eq!(lines[2].time, None);
        assert!(lines[2].is_whole && !lines[3].is_whole);
    }

    #[tokio::test]
    async fn a_long_line_is_cut_and_the_next_is_whole() {
        let long = "x".repeat(MAX_LINE_BYTES);
        let lines = read(vec![Ok(long.clone()), Ok(long), Ok("\nnext\n".into())]).await;
        let [Ok(long), Ok(next)] = &lines[..] else { panic!("{} lines", lines.len()) };
        assert_eq!((long.bytes.len(), long.omitted), (MAX_LINE_BYTES, MAX_LINE_BYTES));
        assert_eq!((&*next.text(), next.omitted), ("next", 0));
    }

    #[tokio::test]
    async fn a_broken_stream_gives_an_error_and_no_half_line() {
        let lines =
            read(vec![Ok("one\ntw".into()), Err(io::ErrorKind::UnexpectedEof.into())]).await;
        assert!(matches!(&lines[..], [Ok(one), Err(_)] if one.text() == "one"));
    }
}
