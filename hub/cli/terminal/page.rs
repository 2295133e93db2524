//! Lines and tables for a terminal. Colour is dropped where it is not wanted.

use std::fmt::{Display, Write as _};
use std::io::Write as _;

use anstyle::{AnsiColor, Style};
use towline_explain::overview::State;
use unicode_width::UnicodeWidthStr;

use super::escape::escape_text;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
/// A cell that is wider than this shifts the rest of its own row, and does not widen the column.
const MAX_COLUMN: usize = 64;

/// Escaped text in one style.
pub(crate) struct Span(String, Style);

pub(crate) fn plain(text: impl Display) -> Span {
    styled(Style::new(), text)
}

pub(crate) fn styled(style: Style, text: impl Display) -> Span {
    Span(escape_text(text), style)
}

pub(crate) fn state(state: State) -> Span {
    let style = match state {
        State::Ready => GREEN,
        State::Failed | State::Unscheduled | State::Unreachable => RED,
        _ => YELLOW,
    };
    styled(style, format_args!("{state:?}"))
}

#[derive(Default)]
pub(crate) struct Page(String);

impl Page {
    pub(crate) fn line(&mut self, spans: impl IntoIterator<Item = Span>) {
        for Span(text, style) in spans {
            let _ = write!(self.0, "{style}{text}{style:#}");
        }
        self.0.push('\n');
    }

    pub(crate) fn text(&mut self, text: impl Display) {
        self.line([plain(text)]);
    }

    /// An empty line, unless the page is empty.
    pub(crate) fn gap(&mut self) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
    }

    pub(crate) fn heading(&mut self, text: impl Display) {
        self.gap();
        self.line([styled(BOLD, text)]);
    }

    pub(crate) fn table<const N: usize>(
        &mut self,
        headings: Option<[&str; N]>,
        rows: impl IntoIterator<Item = [Span; N]>,
    ) {
        let headings = headings.map(|headings| headings.map(|heading| styled(DIM, heading)));
        self.align(0, headings.into_iter().chain(rows).collect());
    }

    /// An indented table without headings.
    pub(crate) fn rows<const N: usize>(&mut self, rows: impl IntoIterator<Item = [Span; N]>) {
        self.align(2, rows.into_iter().collect());
    }

    /// Leaves out empty columns, and the empty cells at the end of a row.
    pub(crate) fn align(&mut self, indent: usize, rows: Vec<impl Into<Vec<Span>>>) {
        let rows: Vec<Vec<Span>> = rows.into_iter().map(Into::into).collect();
        let width = |column| {
            let cells = rows.iter().filter_map(|row| row.get(column));
            cells.map(|cell: &Span| cell.0.width().min(MAX_COLUMN)).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
        for row in rows {
            let used = row.iter().rposition(|cell| !cell.0.is_empty()).map_or(0, |last| last + 1);
            let cells = row.into_iter().zip(widths.iter().copied()).take(used);
            let mut spans = Vec::new();
            let mut padding = indent;
            for (cell, width) in cells.filter(|(_, width)| *width > 0) {
                spans.push(plain(" ".repeat(padding)));
                padding = width.saturating_sub(cell.0.width()) + 3;
                spans.push(cell);
            }
            self.line(spans);
        }
    }

    /// Returns false if standard output is closed. That is the reader's choice, and no error.
    pub(crate) fn print(self) -> bool {
        anstream::stdout().write_all(self.0.as_bytes()).is_ok()
    }

    pub(crate) fn print_to_stderr(self) {
        let _ = anstream::stderr().write_all(self.0.as_bytes());
    }
}

/// Prints a line as it is, and ignores a closed pipe.
pub(crate) fn say(line: impl Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

/// Prints a line that holds text from users or members.
pub(crate) fn say_escaped(line: impl Display) {
    say(escape_text(line));
}

pub(crate) fn warn(text: impl Display) {
    let mut page = Page::default();
    page.line([styled(YELLOW, "warning: "), plain(text)]);
    page.print_to_stderr();
}
