//! Results, for a person or for a program.

use std::io::Write;

use serde::Serialize;

use crate::page::{Page, is_active, plain};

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

/// JSON may hold a few control characters as they are, and a terminal would act on them.
pub(crate) fn escaped(json: &str) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut text, c| {
        match c {
            _ if c != '\n' && is_active(c) => text += &format!("\\u{:04x}", u32::from(c)),
            _ => text.push(c),
        }
        text
    })
}

impl Output {
    pub(crate) fn is_text(self) -> bool {
        self.output == Format::Text
    }

    /// Says whether anyone still reads.
    pub(crate) fn show<T: Serialize + ?Sized>(
        self,
        result: &T,
        write: impl FnOnce(&mut Page, &T),
    ) -> anyhow::Result<bool> {
        let text = match self.output {
            Format::Json => escaped(&serde_json::to_string_pretty(result)?) + "\n",
            Format::Yaml => {
                // Only in quotes does an escape mean anything, and JSON is YAML too.
                let yaml = serde_saphyr::to_string(&result)?;
                if escaped(&yaml) == yaml {
                    yaml
                } else {
                    escaped(&serde_json::to_string_pretty(result)?) + "\n"
                }
            }
            Format::Text => {
                let mut page = Page::default();
                write(&mut page, result);
                return Ok(page.print());
            }
        };
        Ok(std::io::stdout().write_all(text.as_bytes()).is_ok())
    }

    /// The same for one of several results.
    pub(crate) fn show_next<T: Serialize>(
        self,
        result: &T,
        write: impl FnOnce(&mut Page, &T),
    ) -> anyhow::Result<bool> {
        if self.output == Format::Yaml {
            crate::say("---");
        }
        self.show(result, write)
    }

    pub(crate) fn list<T: Serialize, const N: usize>(
        self,
        items: &[T],
        headings: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<()> {
        self.show(items, |page, items| {
            page.table(0, Some(headings), items.iter().map(|item| row(item).map(plain)))
        })
        .map(drop)
    }
}
