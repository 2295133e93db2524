//! Cuts two long values down to the part around their first difference, and reads such a cut back.

use std::fmt;

/// How much of one value a report of drift holds.
pub const MAX_REPORTED_BYTES: usize = 512;

const BEFORE_LINE: &str = "(cut; from line ";
const AFTER_LINE: &str = ") …";
const BEFORE_SIZE: &str = "… (cut; ";
const AFTER_SIZE: &str = " bytes in all)";

/// A value, or a part of one. It prints with a mark at each end that is cut.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Excerpt<'a> {
    pub text: &'a str,
    /// If the start is cut: the line of the value in which `text` begins, counted from 1.
    pub first_line: Option<usize>,
    /// If the end is cut: the size of the whole value.
    pub bytes_in_all: Option<usize>,
}

impl<'a> Excerpt<'a> {
    /// At most `limit` bytes of each value. Both begin at the same place, shortly before they differ.
    pub fn pair(values: [Option<&'a str>; 2], limit: usize) -> [Option<Self>; 2] {
        let [one, other] = values.map(Option::unwrap_or_default);
        if one == other || one.len().max(other.len()) <= limit {
            return values.map(|value| Some(Self::of(value?, 0, limit)));
        }
        let (same_start, same_end) = shared_ends(one, other);
        let start = start_before(one, same_start, limit / 3);
        // Where it can, each side drops the same end, or the cuts would look like one more difference.
        let excess = (one.len().max(other.len()) - start).saturating_sub(limit);
        values.map(|value| {
            let end = if excess <= same_end { value?.len() - excess } else { start + limit };
            Some(Self::of(value?, start, end))
        })
    }

    fn of(value: &'a str, start: usize, end: usize) -> Self {
        let end = value.floor_char_boundary(end);
        Self {
            text: &value[start..end],
            first_line: (start > 0).then(|| value[..start].matches('\n').count() + 1),
            bytes_in_all: (end < value.len()).then_some(value.len()),
        }
    }

    /// Reads a printed excerpt. Text with no mark is a whole value.
    pub fn parse(printed: &'a str) -> Self {
        let start = |text: &'a str| {
            let (line, rest) = text.strip_prefix(BEFORE_LINE)?.split_once(AFTER_LINE)?;
            Some((rest, Some(line.parse().ok()?)))
        };
        let end = |text: &'a str| {
            let (rest, size) = text.strip_suffix(AFTER_SIZE)?.rsplit_once(BEFORE_SIZE)?;
            Some((rest, Some(size.parse().ok()?)))
        };
        let (text, first_line) = start(printed).unwrap_or((printed, None));
        let (text, bytes_in_all) = end(text).unwrap_or((text, None));
        Self { text, first_line, bytes_in_all }
    }
}

impl fmt::Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.first_line {
            write!(f, "{BEFORE_LINE}{line}{AFTER_LINE}")?;
        }
        f.write_str(self.text)?;
        if let Some(size) = self.bytes_in_all {
            write!(f, "{BEFORE_SIZE}{size}{AFTER_SIZE}")?;
        }
        Ok(())
    }
}

/// How many bytes two texts share at their start, and then at the end of what is left. Both are whole characters.
pub fn shared_ends(one: &str, other: &str) -> (usize, usize) {
    let size = |(ours, theirs): (char, char)| (ours == theirs).then(|| ours.len_utf8());
    let start = one.chars().zip(other.chars()).map_while(size).sum();
    let backwards = one[start..].chars().rev().zip(other[start..].chars().rev());
    (start, backwards.map_while(size).sum())
}

/// A place at most `context` bytes before `difference`. It prefers a line break, so that whole lines follow.
fn start_before(text: &str, difference: usize, context: usize) -> usize {
    match text.ceil_char_boundary(difference.saturating_sub(context)) {
        0 => 0,
        earliest => earliest + text[earliest..difference].find('\n').unwrap_or(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(one: &str, other: &str, limit: usize) -> [String; 2] {
        Excerpt::pair([Some(one), Some(other)], limit).map(|side| side.unwrap().to_string())
    }

    #[test]
    fn long_values_keep_the_lines_around_their_first_difference() {
        let one: String = (1..=99).map(|line| format!("l{line:02}\n")).collect();
        assert_eq!(
            printed(&one, &one.replace("l50", "l50 more"), 24),
            [
                "(cut; from line 48) …\nl49\nl50\nl51\nl52\nl5… (cut; 396 bytes in all)",
                "(cut; from line 48) …\nl49\nl50 more\nl51\nl52\nl5… (cut; 401 bytes in all)"
            ]
        );
        assert_eq!(printed("short", "shorter", 24), ["short", "shorter"]);
        let [none, alone] = Excerpt::pair([None, Some(&one)], 4);
        assert_eq!((none, alone.unwrap().text), (None, "l01\n"));
    }

    #[test]
    fn an_edit_anywhere_shows_within_the_limit_and_reads_back() {
        let pieces = ["a", "é", "\n", "𝄞", "bc"].repeat(12);
        let one = pieces.concat();
        for at in 0..=pieces.len() {
            for new in ["", "è", "𝄟", &"x".repeat(100)] {
                for removed in [0, 1, 40].map(|count| (at + count).min(pieces.len())) {
                    let other = pieces[..at].concat() + new + &pieces[removed..].concat();
                    let sides = Excerpt::pair([Some(&one), Some(&other)], 30).map(Option::unwrap);
                    assert_eq!(sides[0].text == sides[1].text, one == other, "{other:?}");
                    for side in sides {
                        assert!(side.text.len() <= 30);
                        assert_eq!(Excerpt::parse(&side.to_string()), side);
                    }
                }
            }
        }
    }
}
