//! `towline preview`.

use std::path::PathBuf;

use towline_plan::view::preview::{Action, Effect, Outcome, Preview};
use towline_reader::{Reader, files};

use super::{changes, counted, names};
use crate::ClusterFlags;
use crate::naming::Namespace;
use crate::output::Output;
use crate::page::{BOLD, DIM, GREEN, Page, RED, YELLOW, plain, styled, warn};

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
    let documents = files::read(&options.filename, options.recursive)?;
    let reader = Reader::new(hub.connect().await?).await?;
    let preview =
        towline_reader::preview(&reader, &documents, options.within.namespace.as_deref()).await?;
    options.output.show(&preview, write)?;
    preview.warnings.iter().filter(|_| options.output.is_text()).for_each(warn);
    Ok(())
}

fn write(page: &mut Page, preview: &Preview) {
    preview.templates.iter().for_each(|template| outcome(page, template));
    let copies = |actions: &[Action]| {
        let effects = preview.templates.iter().flat_map(|template| &template.effects);
        effects
            .filter(|effect| actions.contains(&effect.action))
            .map(|effect| effect.clusters.len())
            .sum::<usize>()
    };
    let templates = |has: fn(&Outcome) -> bool| {
        preview.templates.iter().filter(|template| has(template)).count()
    };
    let counts = [
        (copies(&[Action::Add]), "to add"),
        (copies(&[Action::Scale]), "to scale"),
        (copies(&[Action::Change]), "to change"),
        (copies(&[Action::Remove]), "to remove"),
        (copies(&[Action::Release]), "to release"),
        (copies(&[Action::Compare]), "only to compare"),
        (copies(&[Action::Wait]), "held up"),
        (templates(|template| template.deferred.is_some()), "deferred"),
        (templates(|template| template.unscheduled.is_some()), "not scheduled"),
    ];
    let totals: Vec<_> = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    page.gap();
    match totals.join(", ").as_str() {
        "" => page.text("Nothing would change on any cluster."),
        totals => page.text(format_args!("In all: {totals}. Nothing was written.")),
    }
}

fn outcome(page: &mut Page, outcome: &Outcome) {
    page.gap();
    let by = outcome.policy.as_ref().map(|policy| format!(", by {policy}")).unwrap_or_default();
    page.line([styled(BOLD, outcome.template.key()), styled(DIM, by)]);
    if let Some(moved) = &outcome.r#move {
        page.line([
            styled(YELLOW, "  > move    "),
            plain(format_args!("from {} to {}", names(&moved.from), names(&moved.to))),
        ]);
    }
    outcome.effects.iter().for_each(|each| effect(page, each));
    if let Some(change) = &outcome.deferred {
        page.line([
            styled(YELLOW, "  … defer   "),
            plain(format_args!("the policy is Lazy; once it is activated, {change}")),
        ]);
    }
    if let Some(notice) = &outcome.unscheduled {
        page.line([
            styled(RED, "  ! skip    "),
            plain(format_args!("{} ({})", notice.message, notice.reason)),
        ]);
    }
}

fn effect(page: &mut Page, effect: &Effect) {
    let (style, label) = match effect.action {
        Action::Add => (GREEN, "+ add"),
        Action::Scale => (YELLOW, "~ scale"),
        Action::Change => (YELLOW, "~ change"),
        Action::Remove => (RED, "- remove"),
        Action::Release => (YELLOW, "- release"),
        Action::Compare => (DIM, "= compare"),
        Action::Wait => (YELLOW, "! wait"),
    };
    let replicas = |count: i32| counted(count.try_into().unwrap_or(0), "replica");
    let detail = match (effect.from_replicas, effect.to_replicas) {
        _ if effect.action == Action::Release => ": it stays there, unmanaged".into(),
        (Some(from), Some(to)) => format!(": {from} → {}", replicas(to)),
        (Some(only), None) | (None, Some(only)) => format!(": {}", replicas(only)),
        (None, None) => String::new(),
    };
    let wait = effect.wait.as_ref().map(|why| format!(" (not yet: {why})")).unwrap_or_default();
    page.line([
        styled(style, format_args!("  {label:<10}")),
        plain(format_args!("{}{detail}{wait}", names(&effect.clusters))),
    ]);
    changes(page, "            ", &effect.changes);
}
