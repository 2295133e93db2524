//! `towline preview`: shows what applying some files would do.

use std::path::PathBuf;

use towline_client::Reader;
use towline_client::files::{self, Subfolders};
use towline_explain::preview::{Action, Effect, Outcome, PlannedRelease, Preview};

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
    for release in &preview.releases {
        write_release(page, release);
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
        "" if preview.is_partial => {
            page.text("Nothing that was read would change. The rest is unknown.")
        }
        "" if !preview.releases.is_empty() => {
            page.text("The release would change no copy. Nothing was written.");
        }
        "" => page.text("Nothing would change on any cluster."),
        totals => page.text(format_args!("In all: {totals}. Nothing was written.")),
    }
}

fn write_release(page: &mut Page, release: &PlannedRelease) {
    let which = release.number.map_or("a release".into(), |number| format!("release {number}"));
    page.heading(format_args!("This makes {which} of {}", release.policy));
    page.rows(release.stages.iter().map(|stage| {
        let clusters =
            if stage.clusters.is_empty() { "no cluster".into() } else { names(&stage.clusters) };
        [plain(&stage.name), plain(clusters), plain(stage.gates.join(", "))]
    }));
    if let Some(number) = release.supersedes {
        page.text(format_args!("  It supersedes release {number}, and begins at the first stage."));
    }
    if release.paused {
        page.text("  It starts no cluster until `towline rollout resume`.");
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
    let stage = effect.stage.as_ref().map(|name| format!(", in stage {name}")).unwrap_or_default();
    write_line(page, style, label, &format!("{}{stage}{detail}{wait}", names(&effect.clusters)));
    write_changes(page, "            ", &effect.changes);
}
