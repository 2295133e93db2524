//! Lua's patterns, with a limit on steps. Lua's own matcher cannot be interrupted, and a short
//! pattern can keep it busy for years.

use std::ops::Range;

const MAX_CAPTURES: usize = 32;
const MAX_DEPTH: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Capture {
    Text(Range<usize>),
    /// What `()` captures.
    Position(usize),
    /// Its closing bracket is still to come.
    Open(usize),
}

pub(super) struct Match {
    pub(super) range: Range<usize>,
    pub(super) captures: Vec<Capture>,
}

pub(super) enum Stop {
    OutOfSteps,
    Invalid(&'static str),
}

/// Where the match ends, if there is one.
type End = Result<Option<usize>, Stop>;

pub(super) struct Matcher<'a> {
    text: &'a [u8],
    steps_left: usize,
    depth: usize,
    captures: Vec<Capture>,
}

impl<'a> Matcher<'a> {
    pub(super) fn new(text: &'a [u8], steps: usize) -> Self {
        Self { text, steps_left: steps, depth: 0, captures: Vec::new() }
    }

    pub(super) fn steps_left(&self) -> usize {
        self.steps_left
    }

    /// The first match that starts at `from` or later.
    pub(super) fn find(&mut self, pattern: &[u8], from: usize) -> Result<Option<Match>, Stop> {
        let (pattern, last_start) = match pattern {
            [b'^', rest @ ..] => (rest, from),
            _ => (pattern, self.text.len()),
        };
        for start in from..=last_start {
            if let Some(end) = self.attempt(start, pattern)? {
                let captures = std::mem::take(&mut self.captures);
                return Ok(Some(Match { range: start..end, captures }));
            }
        }
        Ok(None)
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(Stop::OutOfSteps)?;
        Ok(())
    }

    /// Matches the whole pattern at one place. If that fails, the captures are as they were.
    fn attempt(&mut self, at: usize, pattern: &[u8]) -> End {
        if self.depth == MAX_DEPTH {
            return Err(Stop::Invalid("pattern too complex"));
        }
        self.depth += 1;
        let end = self.sequence(at, pattern);
        self.depth -= 1;
        end
    }

    fn sequence(&mut self, mut at: usize, mut pattern: &[u8]) -> End {
        loop {
            self.spend(1)?;
            let (next, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', rest @ ..] => return self.open(Capture::Position(at), at, rest),
                [b'(', rest @ ..] => return self.open(Capture::Open(at), at, rest),
                [b')', rest @ ..] => return self.close(at, rest),
                [b'%', b'b', open, close, rest @ ..] => (self.balanced(at, *open, *close)?, rest),
                [b'%', b'b', ..] => {
                    return Err(Stop::Invalid("malformed pattern (missing arguments to '%b')"));
                }
                [b'%', b'f', rest @ ..] => {
                    let (set, rest) = self.split_frontier(rest)?;
                    (self.is_frontier(at, set).then_some(at), rest)
                }
                [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.repeated(at, *digit)?, rest),
                _ => {
                    let (class, rest) = self.split_class(pattern)?;
                    let fits = self.fits(at, class)?;
                    match rest {
                        [b'*' | b'?' | b'-', rest @ ..] if !fits => (Some(at), rest),
                        _ if !fits => return Ok(None),
                        [b'*', rest @ ..] => return self.longest(at, class, rest),
                        [b'+', rest @ ..] => return self.longest(at + 1, class, rest),
                        [b'-', rest @ ..] => return self.shortest(at, class, rest),
                        [b'?', rest @ ..] => match self.attempt(at + 1, rest)? {
                            Some(end) => return Ok(Some(end)),
                            None => (Some(at), rest),
                        },
                        _ => (Some(at + 1), rest),
                    }
                }
            };
            let Some(next) = next else { return Ok(None) };
            at = next;
            pattern = rest;
        }
    }

    fn longest(&mut self, at: usize, class: &[u8], rest: &[u8]) -> End {
        let mut furthest = at;
        while self.fits(furthest, class)? {
            furthest += 1;
        }
        for next in (at..=furthest).rev() {
            if let Some(end) = self.attempt(next, rest)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn shortest(&mut self, mut at: usize, class: &[u8], rest: &[u8]) -> End {
        loop {
            let end = self.attempt(at, rest)?;
            if end.is_some() || !self.fits(at, class)? {
                return Ok(end);
            }
            at += 1;
        }
    }

    fn open(&mut self, capture: Capture, at: usize, rest: &[u8]) -> End {
        if self.captures.len() == MAX_CAPTURES {
            return Err(Stop::Invalid("too many captures"));
        }
        self.captures.push(capture);
        let end = self.attempt(at, rest)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    fn close(&mut self, at: usize, rest: &[u8]) -> End {
        let open = self.captures.iter().enumerate().rev().find_map(|entry| match entry {
            (index, Capture::Open(start)) => Some((index, *start)),
            _ => None,
        });
        let (index, start) = open.ok_or(Stop::Invalid("invalid pattern capture"))?;
        self.captures[index] = Capture::Text(start..at);
        let end = self.attempt(at, rest)?;
        if end.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(end)
    }

    /// `%b()`
    fn balanced(&mut self, at: usize, open: u8, close: u8) -> End {
        if self.text.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1;
        for next in at + 1..self.text.len() {
            self.spend(1)?;
            if self.text[next] == close {
                unclosed -= 1;
                if unclosed == 0 {
                    return Ok(Some(next + 1));
                }
            } else if self.text[next] == open {
                unclosed += 1;
            }
        }
        Ok(None)
    }

    /// `%1`
    fn repeated(&mut self, at: usize, digit: u8) -> End {
        let capture = digit.checked_sub(b'1').and_then(|index| self.captures.get(index as usize));
        let earlier = match capture {
            Some(Capture::Text(range)) => &self.text[range.clone()],
            Some(Capture::Position(_)) => return Ok(None),
            Some(Capture::Open(_)) | None => return Err(Stop::Invalid("invalid capture index")),
        };
        self.spend(earlier.len())?;
        Ok(self.text[at..].starts_with(earlier).then_some(at + earlier.len()))
    }

    /// `%f[set]`. The text counts as having a zero byte at each end.
    fn is_frontier(&self, at: usize, set: &[u8]) -> bool {
        let before = self.text[..at].last().copied().unwrap_or(0);
        let after = self.text.get(at).copied().unwrap_or(0);
        !in_class(before, set) && in_class(after, set)
    }

    fn fits(&mut self, at: usize, class: &[u8]) -> Result<bool, Stop> {
        self.spend(class.len().div_ceil(4))?;
        Ok(at < self.text.len() && in_class(self.text[at], class))
    }

    fn split_frontier<'p>(&mut self, pattern: &'p [u8]) -> Result<(&'p [u8], &'p [u8]), Stop> {
        if !pattern.starts_with(b"[") {
            return Err(Stop::Invalid("missing '[' after '%f' in pattern"));
        }
        self.split_class(pattern)
    }

    /// Splits off what matches one byte: `a`, `.`, `%a` or `[set]`. The pattern is not empty.
    fn split_class<'p>(&mut self, pattern: &'p [u8]) -> Result<(&'p [u8], &'p [u8]), Stop> {
        let mut end = match pattern {
            [b'%'] => return Err(Stop::Invalid("malformed pattern (ends with '%')")),
            [b'%', ..] => return Ok(pattern.split_at(2)),
            [b'[', b'^', ..] => 2,
            [b'[', ..] => 1,
            _ => return Ok(pattern.split_at(1)),
        };
        // The first member of a set may be `]`.
        while let Some(member) = pattern.get(end) {
            self.spend(1)?;
            end += if *member == b'%' { 2 } else { 1 };
            if pattern.get(end) == Some(&b']') {
                return Ok(pattern.split_at(end + 1));
            }
        }
        Err(Stop::Invalid("malformed pattern (missing ']')"))
    }
}

fn in_class(byte: u8, class: &[u8]) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => in_named_class(byte, *letter),
        [b'[', b'^', members @ ..] => !in_set(byte, members),
        [b'[', members @ ..] => in_set(byte, members),
        _ => class[0] == byte,
    }
}

/// The members end with the closing bracket.
fn in_set(byte: u8, mut members: &[u8]) -> bool {
    loop {
        let (found, rest) = match members {
            [] | [_] => return false,
            [b'%', letter, rest @ ..] => (in_named_class(byte, *letter), rest),
            [low, b'-', high, rest @ ..] if !rest.is_empty() => {
                ((*low..=*high).contains(&byte), rest)
            }
            [member, rest @ ..] => (*member == byte, rest),
        };
        if found {
            return true;
        }
        members = rest;
    }
}

fn in_named_class(byte: u8, letter: u8) -> bool {
    let found = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'g' => byte.is_ascii_graphic(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return byte == letter,
    };
    found != letter.is_ascii_uppercase()
}
