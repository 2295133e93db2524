//! Text for a terminal. Whatever goes in stays text, and colour is dropped where it is not wanted.

use std::fmt::{Display, Write as _};
use std::io::Write as _;

use anstyle::{AnsiColor, Style};
use towline_plan::view::overview::State;
use unicode_width::UnicodeWidthStr;

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();
/// A wider cell pushes its own row along, and no other.
const MAX_COLUMN: usize = 64;

/// Whether a terminal would act on it, or it would reorder the text around it.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn visible(text: impl Display) -> String {
    let mut shown = String::new();
    for c in text.to_string().chars() {
        match c {
            '\n' | '\r' | '\t' => shown.extend(c.escape_default()),
            _ if c.is_ascii_control() => shown += &format!("\\x{:02x}", u32::from(c)),
            _ if is_active(c) => shown.extend(c.escape_unicode()),
            _ => shown.push(c),
        }
    }
    shown
}

#[derive(Clone)]
pub(crate) struct Span(String, Style);

pub(crate) fn plain(text: impl Display) -> Span {
    styled(Style::new(), text)
}

pub(crate) fn styled(style: Style, text: impl Display) -> Span {
    Span(visible(text), style)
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
        self.0.extend((!self.0.is_empty()).then_some('\n'));
    }

    pub(crate) fn heading(&mut self, text: impl Display) {
        self.gap();
        self.line([styled(BOLD, text)]);
    }

    pub(crate) fn table<const N: usize>(
        &mut self,
        indent: usize,
        headings: Option<[&str; N]>,
        rows: impl IntoIterator<Item = [Span; N]>,
    ) {
        let rows: Vec<_> = headings
            .map(|headings| headings.map(|heading| styled(DIM, heading)))
            .into_iter()
            .chain(rows)
            .collect();
        let widths: [usize; N] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].0.width().min(MAX_COLUMN)).max().unwrap_or(0)
        });
        for row in rows {
            let used = row.iter().rposition(|cell| !cell.0.is_empty()).map_or(0, |last| last + 1);
            let (mut spans, mut padding) = (Vec::new(), indent);
            for (cell, width) in
                row.into_iter().zip(widths).take(used).filter(|(_, width)| *width > 0)
            {
                spans.push(plain(" ".repeat(padding)));
                padding = width.saturating_sub(cell.0.width()) + 3;
                spans.push(cell);
            }
            self.line(spans);
        }
    }

    /// Says whether anyone still reads. A closed pipe is the reader's choice, and no error.
    pub(crate) fn print(self) -> bool {
        anstream::stdout().write_all(self.0.as_bytes()).is_ok()
    }

    /// On standard error.
    pub(crate) fn print_aside(self) {
        let _ = anstream::stderr().write_all(self.0.as_bytes());
    }
}

pub(crate) fn warn(text: impl Display) {
    let mut page = Page::default();
    page.line([styled(YELLOW, "warning: "), plain(text)]);
    page.print_aside();
}
