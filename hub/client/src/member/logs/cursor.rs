//! Decides which lines of a reopened log are new.
//!
//! A log can be reopened only at a whole second, and its times are not quite in order, because
//! standard output and standard error are stamped apart. So it is reopened a little early, and lines
//! are skipped up to the last one that was passed on.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use jiff::{SignedDuration, Timestamp};

const OVERLAP: SignedDuration = SignedDuration::from_secs(1);

/// A line's time, and the hash of its text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Mark(Timestamp, u64);

impl Mark {
    pub(super) fn new(time: Timestamp, text: &[u8]) -> Self {
        Self(time, BuildHasherDefault::<DefaultHasher>::new().hash_one(text))
    }
}

/// How far a container's log has been passed on.
#[derive(Debug, Clone, Default)]
pub(super) struct Cursor {
    /// The latest time of any line.
    latest: Option<Timestamp>,
    /// The last lines, which share one time. A coarse clock gives many lines the same.
    last: Vec<Mark>,
}

const MAX_MARKS: usize = 4096;

impl Cursor {
    pub(super) fn advance(&mut self, mark: Mark) {
        if self.last.len() == MAX_MARKS || self.last.last().is_some_and(|last| last.0 != mark.0) {
            self.last.clear();
        }
        self.last.push(mark);
        self.latest = self.latest.max(Some(mark.0));
    }

    /// From when to read again. `None` if no line has been passed on.
    pub(super) fn since(&self) -> Option<Timestamp> {
        self.last.last().map(|last| last.0.checked_sub(OVERLAP).unwrap_or(last.0))
    }

    pub(super) fn search(&self) -> Search {
        let Some((wanted, latest)) = self.last.last().copied().zip(self.latest) else {
            return Search::Found;
        };
        let copies = self.last.iter().filter(|mark| **mark == wanted).count();
        Search::Looking { wanted, copies, latest }
    }
}

/// The search for a cursor's place in one stream.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Search {
    Looking {
        wanted: Mark,
        copies: usize,
        latest: Timestamp,
    },
    Found,
    /// The stream begins after that place: it is another run's log, or it was rotated.
    Missed,
}

impl Search {
    /// Takes the stream's next line, and says whether it is yet to be passed on.
    pub(super) fn is_new(&mut self, mark: Mark) -> bool {
        let Self::Looking { wanted, copies, latest } = self else { return true };
        if mark.0 > *latest {
            *self = Self::Missed;
            return true;
        }
        *copies -= usize::from(mark == *wanted);
        if *copies == 0 {
            *self = Self::Found;
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Line = (i64, &'static str);

    fn mark((millisecond, text): Line) -> Mark {
        Mark::new(Timestamp::from_millisecond(millisecond).unwrap(), text.as_bytes())
    }

    /// The lines that are new when `log` is reopened after `passed`.
    fn resumed(passed: &[Line], log: &[Line]) -> (Vec<Line>, Search) {
        let mut cursor = Cursor::default();
        passed.iter().for_each(|line| cursor.advance(mark(*line)));
        let second = cursor.since().map_or(0, |since| since.as_second());
        let mut search = cursor.search();
        let sent = log.iter().copied().filter(|line| line.0 >= second * 1000);
        (sent.filter(|line| search.is_new(mark(*line))).collect(), search)
    }

    #[test]
    fn wherever_a_stream_breaks_each_line_comes_once() {
        let log = [
            (1000, "a"),
            (5000, "same"),
            (5000, "other"),
            (5000, "same"),
            (5000, "same"),
            (6001, "out"),
            (5999, "err"),
            (6002, "b"),
            (9000, "b"),
        ];
        for read in 0..=log.len() {
            assert_eq!(
                resumed(&log[..read], &log),
                (log[read..].to_vec(), Search::Found),
                "{read}"
            );
        }
    }

    #[test]
    fn lines_before_the_tail_do_not_come_later() {
        let log = [(5100, "a"), (5200, "b"), (5300, "c")];
        assert_eq!(resumed(&log[1..2], &log).0, log[2..]);
    }

    #[test]
    fn a_log_that_lacks_the_last_line_is_told_apart() {
        let rotated = [(7000, "y"), (8000, "z")];
        assert_eq!(resumed(&[(5000, "a")], &rotated), (rotated.to_vec(), Search::Missed));
    }
}
