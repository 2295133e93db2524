//! Figures beside their targets, as a Markdown table.

use std::fmt;
use std::time::Duration;

pub struct Report {
    title: String,
    rows: Vec<Row>,
}

struct Row {
    what: String,
    figure: String,
    /// The target, and whether it is met.
    target: Option<(String, bool)>,
}

impl Report {
    pub(crate) fn new(title: String) -> Self {
        Self { title, rows: Vec::new() }
    }

    pub fn is_met(&self) -> bool {
        self.rows.iter().flat_map(|row| &row.target).all(|(_, met)| *met)
    }

    fn push(&mut self, what: &str, figure: String, target: Option<(String, bool)>) {
        tracing::info!("{what}: {figure}");
        self.rows.push(Row { what: what.into(), figure, target });
    }

    pub(crate) fn note(&mut self, what: &str, figure: impl fmt::Display) {
        self.push(what, figure.to_string(), None);
    }

    pub(crate) fn at_most(&mut self, what: &str, value: f64, most: f64, unit: &str) {
        self.push(
            what,
            format!("{value:.1}{unit}"),
            Some((format!("{most}{unit}"), value <= most)),
        );
    }

    pub(crate) fn none(&mut self, what: &str, count: usize) {
        self.push(what, count.to_string(), Some(("none".into(), count == 0)));
    }

    /// The same, with the first few of them listed.
    pub(crate) fn none_of(&mut self, what: &str, found: &[String]) {
        self.none(what, found.len());
        found.iter().take(10).for_each(|one| self.note("...", one));
    }

    /// For the proof that a check had something to check.
    pub(crate) fn some(&mut self, what: &str, count: usize) {
        self.push(what, count.to_string(), Some(("some".into(), count > 0)));
    }

    pub(crate) fn ratio(&mut self, what: &str, took: Duration, base: Duration, most: Option<f64>) {
        let ratio = took.div_duration_f64(base);
        let target = most.map(|most| (format!("{most} ×"), ratio <= most));
        self.push(what, format!("{ratio:.1} × ({took:.1?} against {base:.1?})"), target);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\n| | Measured | Target |\n|---|---|---|", self.title)?;
        for Row { what, figure, target } in &self.rows {
            let target = match target {
                Some((target, true)) => target,
                Some((target, false)) => &format!("{target}: MISSED"),
                None => "",
            };
            writeln!(f, "| {what} | {figure} | {target} |")?;
        }
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Samples(pub(crate) Vec<Duration>);

impl Samples {
    /// By nearest rank.
    pub(crate) fn percentile(&self, percent: usize) -> Duration {
        let mut sorted = self.0.clone();
        sorted.sort();
        let rank = (sorted.len() * percent).div_ceil(100);
        sorted.get(rank.saturating_sub(1)).copied().unwrap_or(Duration::MAX)
    }

    pub(crate) fn median(&self) -> Duration {
        self.percentile(50)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_missed_target_fails_the_report() {
        let mut report = Report::new("title".into());
        report.at_most("memory", 30.0, 30.0, " MiB");
        assert!(report.is_met());
        report.ratio("edit", Duration::from_millis(9), Duration::from_millis(2), Some(4.0));
        assert!(!report.is_met());
        assert!(
            report.to_string().ends_with("| edit | 4.5 × (9.0ms against 2.0ms) | 4 ×: MISSED |\n")
        );
    }

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let samples = Samples((1..=200).rev().map(Duration::from_secs).collect());
        assert_eq!(
            [50, 99, 100].map(|percent| samples.percentile(percent).as_secs()),
            [100, 198, 200]
        );
    }
}
