//! Two values that differ, as the lines around the difference, with their white space made visible.

use serde::Serialize;
use similar::{Algorithm, DiffTag, capture_diff_slices};
use towline_diff::secret::REDACTED;
use towline_diff::{Excerpt, MAX_REPORTED_BYTES, shared_ends};

/// How many lines that are the same are shown on each side of a change.
const CONTEXT: usize = 3;
/// How much of a long line is shown on each side of the change in it.
const CONTEXT_BYTES: usize = 60;
const CUT: &str = "…";

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Lines {
    pub lines: Vec<Line>,
    /// In a value of several lines, the number of the first that differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_changed: Option<usize>,
    /// What the lines cannot show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remark: Option<&'static str>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Line {
    pub side: Side,
    /// The middle part is what the other side's line lacks.
    pub parts: [String; 3],
}

/// Which of the two values has a line.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub enum Side {
    Both,
    Old,
    New,
}

impl Line {
    fn whole(side: Side, text: &str) -> Self {
        Self { side, parts: [text.into(), String::new(), String::new()] }
    }
}

impl Lines {
    /// Each value may be a printed [`Excerpt`]. `None` is a value that is not set.
    pub fn between(old: Option<&str>, new: Option<&str>) -> Self {
        let excerpts = [old, new].map(|value| value.map(Excerpt::parse));
        let is_end_cut = excerpts.iter().flatten().any(|side| side.bytes_in_all.is_some());
        if let [Some(old), Some(new)] = excerpts
            && old.text == new.text
        {
            return Self::of_same_text(old.text, is_end_cut);
        }
        let texts = excerpts.map(|side| side.map(with_cuts));
        let [old, new] = texts.each_ref().map(|text| text.as_deref().map_or(Vec::new(), split));
        let mut steps = capture_diff_slices(Algorithm::Myers, &old, &new);
        // After an earlier change, the two sides are cut at different places, which is no difference.
        let is_change = |step: &similar::DiffOp| step.tag() != DiffTag::Equal;
        let changes = steps.iter().filter(|step| is_change(step)).count();
        let is_last_unsure = is_end_cut && changes > 1 && steps.last().is_some_and(is_change);
        steps.truncate(steps.len() - usize::from(is_last_unsure));

        let mut lines = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let (removed, added) = (&old[step.old_range()], &new[step.new_range()]);
            if is_change(step) {
                lines.extend(changed(Side::Old, removed, added));
                lines.extend(changed(Side::New, added, removed));
            } else {
                let after_change = if index > 0 { CONTEXT } else { 0 };
                let before_change = if index + 1 < steps.len() { CONTEXT } else { 0 };
                lines.extend(unchanged(removed, after_change, before_change));
            }
        }
        if is_last_unsure && lines.last().is_some_and(|line| line.parts[0] != CUT) {
            lines.push(Line::whole(Side::Both, CUT));
        }
        let first_line = excerpts.iter().flatten().find_map(|side| side.first_line).unwrap_or(1);
        let skipped = steps.iter().find(|step| is_change(step)).map(|step| step.old_range().start);
        let has_lines = first_line > 1 || old.len().min(new.len()) > 1;
        Self {
            lines,
            first_changed: skipped.filter(|_| has_lines).map(|by| first_line.saturating_add(by)),
            remark: is_end_cut.then_some("The value goes on, and may differ further."),
        }
    }

    fn of_same_text(text: &str, is_end_cut: bool) -> Self {
        if is_end_cut {
            let remark = "They differ past the cut. This agent reports only the start of a long value; upgrade it to see where.";
            return Self { remark: Some(remark), ..Self::default() };
        }
        let remark = match text {
            REDACTED => "They differ, and a Secret's values are not shown.",
            _ => "They differ in type: only one of them is a string.",
        };
        let lines = [Side::Old, Side::New].map(|side| Line::whole(side, text)).into();
        Self { lines, first_changed: None, remark: Some(remark) }
    }
}

fn with_cuts(excerpt: Excerpt) -> String {
    let [start, end] =
        [excerpt.first_line, excerpt.bytes_in_all].map(|cut| cut.map_or("", |_| CUT));
    format!("{start}{}{end}", excerpt.text)
}

/// Each line keeps its line break. Only a faulty agent sends more lines than are taken here.
fn split(text: &str) -> Vec<&str> {
    if text.is_empty() {
        return vec![""];
    }
    text.split_inclusive('\n').take(MAX_REPORTED_BYTES + 1).collect()
}

/// The `first` and `last` of these lines.
fn unchanged(lines: &[&str], first: usize, last: usize) -> Vec<Line> {
    let shown = if lines.len() > first + last + 1 {
        [&lines[..first], &[CUT], &lines[lines.len() - last..]].concat()
    } else {
        lines.to_vec()
    };
    shown.iter().map(|line| Line::whole(Side::Both, line.trim_end_matches(['\r', '\n']))).collect()
}

/// `others` are the lines that the other value has in their place.
fn changed(side: Side, lines: &[&str], others: &[&str]) -> Vec<Line> {
    let line = |(index, line): (usize, &&str)| {
        let text = shown(line, others);
        let Some(other) = others.get(index) else { return Line::whole(side, &text) };
        let (start, end) = shared_ends(&text, &shown(other, lines));
        let end = text.len() - end;
        let first = text.ceil_char_boundary(start.saturating_sub(CONTEXT_BYTES));
        let last = text.floor_char_boundary(end + CONTEXT_BYTES);
        let [before, after] =
            [first > 0, last < text.len()].map(|is_cut| if is_cut { CUT } else { "" });
        let parts = [
            format!("{before}{}", &text[first..start]),
            text[start..end].into(),
            format!("{}{after}", &text[end..last]),
        ];
        Line { side, parts }
    };
    lines.iter().enumerate().map(line).collect()
}

/// The line break shows only where nothing else would: on an empty line, or if the other side lacks just that.
fn shown(line: &str, others: &[&str]) -> String {
    match line.strip_suffix('\n') {
        Some(text) if !text.is_empty() && !others.contains(&text) => visible(text),
        _ => visible(line),
    }
}

/// Gives a sign to all white space but a single space between two words.
fn visible(text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    let is_word = |at: usize| characters.get(at).is_some_and(|next| !next.is_whitespace());
    let mut shown = String::new();
    for (at, &character) in characters.iter().enumerate() {
        match character {
            ' ' if at > 0 && is_word(at - 1) && is_word(at + 1) => shown.push(' '),
            ' ' => shown.push('·'),
            '\t' => shown.push('⇥'),
            '\r' => shown.push('␍'),
            '\n' => shown.push('↵'),
            '\u{ad}' | '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}' => {
                shown.extend(character.escape_unicode());
            }
            _ if character.is_whitespace() => shown.extend(character.escape_unicode()),
            _ => shown.push(character),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As an agent would report them.
    fn reported(old: &str, new: &str) -> Lines {
        let excerpts = Excerpt::pair([Some(old), Some(new)], MAX_REPORTED_BYTES);
        let [old, new] = excerpts.map(|side| side.map(|side| side.to_string()));
        Lines::between(old.as_deref(), new.as_deref())
    }

    fn listed(lines: &Lines) -> Vec<String> {
        let line = |Line { side, parts: [start, middle, end] }: &Line| match side {
            Side::Both => start.clone(),
            Side::Old => format!("-{start}[{middle}]{end}"),
            Side::New => format!("+{start}[{middle}]{end}"),
        };
        lines.lines.iter().map(line).collect()
    }

    #[test]
    fn a_difference_deep_in_a_value_has_its_line_number_and_three_lines_around_it() {
        let old: String = (1..=400).map(|line| format!("k{line}: v\n")).collect();
        let new = old.replace("k200: v", "k200: very");
        let expected =
            "…|k197: v|k198: v|k199: v|-k200: v[]|+k200: v[ery]|k201: v|k202: v|k203: v|…";
        // A second difference, out of reach, has the two sides cut at different places.
        for new in [new.clone(), new.replace("k400", "last")] {
            let lines = reported(&old, &new);
            assert_eq!(
                (listed(&lines).join("|"), lines.first_changed),
                (expected.into(), Some(200))
            );
        }
    }

    #[test]
    fn of_one_long_line_only_the_part_around_the_change_is_shown() {
        let (long, short) = ("é".repeat(900), "é".repeat(30));
        let lines = reported(&format!("{long}1{long}"), &format!("{long}22{long}"));
        assert_eq!(
            listed(&lines),
            [format!("-…{short}[1]{short}…"), format!("+…{short}[22]{short}…")]
        );
    }

    #[test]
    fn a_difference_in_white_space_can_be_seen() {
        for (old, new, expected) in [
            ("a b", "a b ", "-a b[]|+a b[·]"),
            ("a b", "a  b", "-a[ ]b|+a[··]b"),
            ("a b", "a\u{a0}b", "-a[ ]b|+a[\\u{a0}]b"),
            ("x\n  y\n", "x\n\ty\n", "x|-[··]y|+[⇥]y"),
            ("a\n", "a\r\n", "-a[]|+a[␍]"),
            ("a\n", "a", "-a[↵]|+a[]"),
            ("a\nb", "a\n\nb", "a|+↵[]|b"),
            ("", " ", "-[]|+[·]"),
        ] {
            assert_eq!(listed(&reported(old, new)).join("|"), expected);
        }
    }

    #[test]
    fn values_that_read_the_same_are_said_to_differ() {
        let cut = |size| format!("{}… (cut; {size} bytes in all)", "a".repeat(512));
        for (old, new, why) in [
            (&*cut(900), &*cut(900), "past the cut"),
            (&cut(900), &cut(901), "past the cut"),
            (&"a".repeat(512), &cut(513), "past the cut"),
            (REDACTED, REDACTED, "a Secret's values"),
            ("80", "80", "in type"),
        ] {
            assert!(Lines::between(Some(old), Some(new)).remark.unwrap().contains(why), "{why}");
        }
    }
}
