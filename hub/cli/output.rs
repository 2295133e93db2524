//! Lists, as a table or for a program to read.

use serde::Serialize;

use crate::{say, say_plainly};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub(crate) struct Output {
    /// How to print the list
    #[arg(short, long, default_value = "table", value_name = "FORMAT")]
    output: Format,
}

impl Output {
    pub(crate) fn list<T: Serialize, const N: usize>(
        &self,
        items: &[T],
        headings: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<()> {
        match self.output {
            Format::Json => say(serde_json::to_string_pretty(items)?),
            Format::Yaml => say(serde_saphyr::to_string(&items)?.trim_end()),
            Format::Table => {
                let rows: Vec<_> =
                    [headings.map(String::from)].into_iter().chain(items.iter().map(row)).collect();
                let widths: [usize; N] = std::array::from_fn(|column| {
                    rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
                });
                for row in &rows {
                    let cells = row.iter().zip(widths).map(|(cell, width)| {
                        format!("{cell}{}   ", " ".repeat(width - cell.chars().count()))
                    });
                    say_plainly(cells.collect::<String>().trim_end());
                }
            }
        }
        Ok(())
    }
}
