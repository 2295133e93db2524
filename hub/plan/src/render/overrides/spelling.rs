//! Keeps the scalars of an embedded document as they were written.
//!
//! Parsing and printing would turn `1e3` into `1000.0`, `0644` into `420` and `yes` into `true`, and
//! round a large integer. What such a scalar means is for the program that reads the file to say. So
//! each is replaced by a word before the document is parsed, and is put back once it is printed.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use towline_diff::pointer;

use crate::model::short_hash;

/// A document's text, with words in place of some scalars.
pub(super) struct Masked {
    pub(super) text: String,
    /// Each word is this, an index into `scalars`, and `x`. No text can hold its own hash, so no
    /// other word starts so.
    prefix: String,
    scalars: Vec<Scalar>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Scalar {
    written: String,
    /// Without quotes, as a path names it.
    value: String,
}

/// A part of the text, and the scalar that it is. A part that is none is dropped.
type Part = (Range<usize>, Option<Scalar>);

impl Masked {
    pub(super) fn nothing(text: &str) -> Self {
        Self::new(text, Vec::new())
    }

    /// Masks the numbers of a valid JSON document.
    pub(super) fn json(text: &str) -> Self {
        let mut parts = Vec::new();
        let mut bytes = text.bytes().enumerate().peekable();
        let mut is_in_string = false;
        while let Some((start, byte)) = bytes.next() {
            match byte {
                b'"' => is_in_string = !is_in_string,
                b'\\' => drop(bytes.next()),
                b'-' | b'0'..=b'9' if !is_in_string => {
                    let mut end = start + 1;
                    while bytes.next_if(|(_, next)| b"0123456789+-.eE".contains(next)).is_some() {
                        end += 1;
                    }
                    let written = String::from(&text[start..end]);
                    parts.push((start..end, Some(Scalar { value: written.clone(), written })));
                }
                _ => {}
            }
        }
        Self::new(text, parts)
    }

    /// Masks each scalar that is on one line, whether key or value, unless it is an ordinary word.
    pub(super) fn yaml(text: &str) -> Self {
        let mut parts = Vec::new();
        for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
            let Event::Scalar(value, style, _, tag) = event else { continue };
            let (Some(range), Some(written)) = (span.byte_range(), span.slice(text)) else {
                continue;
            };
            let is_on_one_line = match style {
                // `<<` merges a map into its parent, which is left to the parser.
                ScalarStyle::Plain => written == value && !["", "<<"].contains(&written),
                ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => !written.contains('\n'),
                _ => false,
            };
            if !is_on_one_line || tag.is_none() && is_ordinary(&value) {
                continue;
            }
            let mut written = String::from(written);
            if let Some(tag) = tag {
                let Some(range) = span.tag_span().and_then(|span| span.byte_range()) else {
                    continue;
                };
                parts.push((range, None));
                written = format!("{} {written}", tag.original());
            }
            parts.push((range, Some(Scalar { written, value: value.into() })));
        }
        Self::new(text, parts)
    }

    /// `parts` are in the order of the text.
    fn new(text: &str, parts: Vec<Part>) -> Self {
        let prefix = format!("zz{}n", short_hash(&[text]));
        let mut masked = Self { text: String::new(), prefix, scalars: Vec::new() };
        // Equal scalars get the same word, so that a key can still repeat or replace another.
        let mut indexes = HashMap::new();
        let mut done = 0;
        for (range, scalar) in parts {
            let Some(before) = text.get(done..range.start) else { continue };
            masked.text += before;
            done = range.end;
            let Some(scalar) = scalar else { continue };
            let index = *indexes.entry(scalar).or_insert_with_key(|scalar| {
                masked.scalars.push(scalar.clone());
                masked.scalars.len() - 1
            });
            let word = masked.word(index);
            masked.text.extend(["\"", &word, "\""]);
        }
        masked.text += text.get(done..).unwrap_or_default();
        masked
    }

    /// A word for a string that is not from the document. It is printed in double quotes, so every JSON
    /// or YAML reader takes it for that string.
    pub(super) fn add_string(&mut self, value: String) -> String {
        let mut written = String::new();
        for c in Value::from(value.as_str()).to_string().chars() {
            // JSON lets these stand. YAML refuses them, or takes them for the end of a line.
            if c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c) {
                written += &format!("\\u{:04x}", u32::from(c));
            } else {
                written.push(c);
            }
        }
        self.scalars.push(Scalar { written, value });
        self.word(self.scalars.len() - 1)
    }

    fn word(&self, index: usize) -> String {
        format!("{}{index:07}x", self.prefix)
    }

    /// The scalar of the word whose prefix stood before `rest`, and what follows that word.
    fn scalar<'a>(&self, rest: &'a str) -> Option<(&Scalar, &'a str)> {
        let (index, after) = rest.split_once('x')?;
        Some((self.scalars.get(index.parse::<usize>().ok()?)?, after))
    }

    /// A user's JSON pointer, with the words that stand for its keys in the parsed document.
    pub(super) fn path(&self, document: &Value, path: &str) -> String {
        if !path.starts_with('/') {
            return path.into();
        }
        let mut steps = pointer::parse(path);
        let mut node = Some(document);
        for step in &mut steps {
            let stands_for_step = |key: &&String| {
                let found = key.strip_prefix(&self.prefix).and_then(|rest| self.scalar(rest));
                found.is_some_and(|(scalar, _)| scalar.value == *step)
            };
            let fields = node.and_then(Value::as_object);
            if let Some(word) = fields.and_then(|fields| fields.keys().find(stands_for_step)) {
                step.clone_from(word);
            }
            node = node.and_then(|node| super::patch::child(node, step));
        }
        pointer::format(&steps)
    }

    /// The printed document, with its scalars as they were written. Each word is between `quote`s.
    pub(super) fn unmask(&self, printed: &str, quote: &str) -> Option<String> {
        let start = format!("{quote}{}", self.prefix);
        let mut pieces = printed.split(&start);
        let mut text = String::from(pieces.next()?);
        for piece in pieces {
            let (scalar, after) = self.scalar(piece)?;
            text.extend([&scalar.written, after.strip_prefix(quote)?]);
        }
        Some(text)
    }
}

/// Whether every YAML reader takes it for a string, and it is printed as it is.
fn is_ordinary(value: &str) -> bool {
    value.starts_with(|first: char| first.is_ascii_alphabetic())
        && serde_saphyr::to_string(&value).is_ok_and(|printed| printed.trim_end() == value)
}
