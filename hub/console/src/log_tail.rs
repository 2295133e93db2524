//! Keeps the end of a container's log, within bounds.

use std::collections::VecDeque;

use futures::{Stream, StreamExt};
use jiff::Timestamp;
use serde::Serialize;
use towline_client::member::LogLine;
use towline_kube::api::ApiError;

pub(crate) const MAX_LINES: usize = 500;
/// So a page gets at most 2 MiB of text.
const MAX_LINE_BYTES: usize = 4096;
/// No more than this is read to get to the last line.
pub(crate) const MAX_READ_BYTES: usize = 16 << 20;

#[derive(Debug, Default, Serialize)]
pub(crate) struct LogTail {
    lines: VecDeque<Line>,
    /// Why the newest lines are missing, if they are.
    pub(crate) unfinished: Option<String>,
}

#[derive(Debug, Serialize)]
struct Line {
    time: Option<Timestamp>,
    text: String,
    /// How many more bytes it had.
    omitted: usize,
}

impl LogTail {
    /// What was read stays, also if this is cancelled.
    pub(crate) async fn read(
        &mut self,
        mut log: impl Stream<Item = Result<LogLine, ApiError>> + Unpin,
    ) -> Result<(), String> {
        let mut read = 0;
        while let Some(line) = log.next().await {
            let line = line.map_err(|error| error.to_string())?;
            read += line.bytes.len() + line.omitted + 1;
            self.push(&line);
            if read > MAX_READ_BYTES {
                return Err(format!("they come after more than {} MiB", MAX_READ_BYTES >> 20));
            }
        }
        Ok(())
    }

    fn push(&mut self, line: &LogLine) {
        let whole = line.text();
        let whole = whole.strip_suffix('\r').unwrap_or(&whole);
        let text = &whole[..whole.floor_char_boundary(MAX_LINE_BYTES)];
        let omitted = line.omitted + whole.len() - text.len();
        if self.lines.len() == MAX_LINES {
            self.lines.pop_front();
        }
        self.lines.push_back(Line { time: line.time, text: text.into(), omitted });
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, stream};

    use super::*;

    fn line(text: impl Into<Vec<u8>>) -> Result<LogLine, ApiError> {
        Ok(LogLine { time: None, bytes: text.into(), omitted: 0, is_whole: true })
    }

    fn read(log: impl Iterator<Item = Result<LogLine, ApiError>>) -> (LogTail, Result<(), String>) {
        let mut tail = LogTail::default();
        let outcome = tail.read(stream::iter(log)).now_or_never().unwrap();
        (tail, outcome)
    }

    #[test]
    fn the_last_lines_are_kept_and_a_long_one_is_cut() {
        let numbers = (0..600).map(|number| line(format!("{number}\r")));
        let (tail, outcome) = read(numbers.chain([line("€".repeat(2000))]));
        assert_eq!((tail.lines.len(), tail.lines[0].text.as_str(), outcome), (500, "101", Ok(())));
        assert_eq!((tail.lines[499].text.len(), tail.lines[499].omitted), (4095, 1905));
    }

    #[test]
    fn a_log_that_breaks_off_or_never_ends_says_so() {
        let (tail, outcome) =
            read([line("a"), Err(ApiError::Unreachable("gone".into()))].into_iter());
        assert!(tail.lines.len() == 1 && outcome.unwrap_err().contains("gone"));
        let (_, outcome) = read(std::iter::repeat_with(|| line(vec![b'x'; 1 << 20])));
        assert!(outcome.unwrap_err().contains("16 MiB"));
    }
}
