//! The `--output` flag: prints a result as text, JSON or YAML.

use std::io::Write;

use serde::Serialize;

use super::escape::escape_json;
use super::page::{Page, plain, say};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    #[value(alias = "table", alias = "wide")]
    Text,
    Json,
    Yaml,
}

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Output {
    /// How to print the result
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    pub(crate) output: Format,
}

impl Output {
    pub(crate) fn is_text(self) -> bool {
        self.output == Format::Text
    }

    /// `write` makes the text form. Returns false if standard output is closed.
    pub(crate) fn show<T: Serialize + ?Sized>(
        self,
        result: &T,
        write: impl FnOnce(&mut Page, &T),
    ) -> anyhow::Result<bool> {
        let json = || serde_json::to_string_pretty(result).map(|json| escape_json(&json) + "\n");
        let text = match self.output {
            Format::Json => json()?,
            Format::Yaml => {
                // YAML has escapes only within quotes. So what needs one is printed as JSON, which
                // is valid YAML too.
                let yaml = serde_saphyr::to_string(&result)?;
                if escape_json(&yaml) == yaml { yaml } else { json()? }
            }
            Format::Text => {
                let mut page = Page::default();
                write(&mut page, result);
                return Ok(page.print());
            }
        };
        Ok(std::io::stdout().write_all(text.as_bytes()).is_ok())
    }

    /// Like `show`, for one of several results.
    pub(crate) fn show_next<T: Serialize>(
        self,
        result: &T,
        write: impl FnOnce(&mut Page, &T),
    ) -> anyhow::Result<bool> {
        if self.output == Format::Yaml {
            say("---");
        }
        self.show(result, write)
    }

    /// Prints what comes before the result. With JSON or YAML, standard output is for a program.
    pub(crate) fn print_progress(self, page: Page) {
        if self.is_text() {
            page.print();
        } else {
            page.print_to_stderr();
        }
    }

    pub(crate) fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        headings: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<()> {
        let rows = items.iter().map(|item| row(item).map(plain));
        self.show(items, |page, _| page.table(Some(headings), rows)).map(drop)
    }
}
