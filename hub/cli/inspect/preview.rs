//! `towline preview`: shows what applying some files would do.

use std::path::PathBuf;

use towline_client::Reader;
use towline_client::files::{self, Subfolders};
use towline_explain::preview::{Action, Effect, Outcome, Preview};

use crate::arguments::{ClusterFlags, Namespace};
use crate::terminal::page::{BOLD, DIM, GREEN, Page, RED, YELLOW, plain, styled};
use crate::terminal::phrases::{counted, names, write_changes};
use crate::terminal::{Output, warn};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A file, a folder, or - for standard input. It may be given several times
    #[arg(long, short, required = true, value_name = "FILE", value_delimiter = ',')]
    filename: Vec<PathBuf>,
    /// Read the folders' subfolders too
    #[arg(long, short = 'R')]
    recursive: bool,
    #[command(flatten)]
    within: Namespace,
    #[command(flatten)]
    output: Output,
}

pub(crate) async fn run(hub: &ClusterFlags, options: Options) -> anyhow::Result<()> {
    let subfolders = if options.recursive { Subfolders::Read } else { Subfolders::Skip };
    let documents = files::read(&options.filename, subfolders)?;
    let reader = Reader::new(hub.connect().await?).await?;
    let namespace = options.within.namespace.as_deref();
    let preview = towline_client::preview(&reader, &documents, namespace).await?;
    options.output.show(&preview, write)?;
    if options.output.is_text() {
        for warning in &preview.warnings {
            warn(warning);
        }
    }
    Ok(())
}

fn write(page: &mut Page, preview: &Preview) {
    let outcomes = &preview.templates;
    for outcome in outcomes {
        write_outcome(page, outcome);
    }
    let copies = |action: Action| -> usize {
        let effects = outcomes.iter().flat_map(|outcome| &outcome.effects);
        effects.filter(|effect| effect.action == action).map(|effect| effect.clusters.len()).sum()
    };
    let counts = [
        (copies(Action::Add), "to add"),
        (copies(Action::Scale), "to scale"),
        (copies(Action::Change), "to change"),
        (copies(Action::Remove), "to remove"),
        (copies(Action::Release), "to release"),
        (copies(Action::Compare), "only to compare"),
        (copies(Action::Wait), "held up"),
        (outcomes.iter().filter(|outcome| outcome.deferred.is_some()).count(), "deferred"),
        (outcomes.iter().filter(|outcome| outcome.unscheduled.is_some()).count(), "not scheduled"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let totals: Vec<_> = counts.map(|(count, what)| format!("{count} {what}")).collect();
    page.gap();
    match totals.join(", ").as_str() {
        "" => page.text("Nothing would change on any cluster."),
        totals => page.text(format_args!("In all: {totals}. Nothing was written.")),
    }
}

fn write_outcome(page: &mut Page, outcome: &Outcome) {
    page.gap();
    let by = outcome.policy.as_ref().map(|policy| format!(", by {policy}")).unwrap_or_default();
    page.line([styled(BOLD, outcome.template.key()), styled(DIM, by)]);
    if let Some(moved) = &outcome.r#move {
        let text = format!("from {} to {}", names(&moved.from), names(&moved.to));
        write_line(page, YELLOW, "> move", &text);
    }
    for effect in &outcome.effects {
        write_effect(page, effect);
    }
    if let Some(change) = &outcome.deferred {
        let text = format!("once the policy is activated, {change}");
        write_line(page, YELLOW, "… defer", &text);
    }
    if let Some(notice) = &outcome.unscheduled {
        write_line(page, RED, "! skip", &format!("{} ({})", notice.message, notice.reason));
    }
}

fn write_line(page: &mut Page, style: anstyle::Style, label: &str, text: &str) {
    page.line([styled(style, format_args!("  {label:<10}")), plain(text)]);
}

fn write_effect(page: &mut Page, effect: &Effect) {
    let (style, label) = match effect.action {
        Action::Add => (GREEN, "+ add"),
        Action::Scale => (YELLOW, "~ scale"),
        Action::Change => (YELLOW, "~ change"),
        Action::Remove => (RED, "- remove"),
        Action::Release => (YELLOW, "- release"),
        Action::Compare => (DIM, "= compare"),
        Action::Wait => (YELLOW, "! wait"),
    };
    let replicas = |count: i32| counted(count, "replica");
    let detail = match (effect.from_replicas, effect.to_replicas) {
        _ if effect.action == Action::Release => ": it stays there, unmanaged".into(),
        (Some(from), Some(to)) => format!(": {from} → {}", replicas(to)),
        (Some(only), None) | (None, Some(only)) => format!(": {}", replicas(only)),
        (None, None) => String::new(),
    };
    let wait = effect.wait.as_ref().map(|why| format!(" (not yet: {why})")).unwrap_or_default();
    write_line(page, style, label, &format!("{}{detail}{wait}", names(&effect.clusters)));
    write_changes(page, "            ", &effect.changes);
}
