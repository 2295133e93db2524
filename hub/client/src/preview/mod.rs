//! Reads what a preview needs: each object of the input as it would be stored, and all that it affects.

mod affected;
mod dry_run;
mod input;
mod merge;

use anyhow::{Context, ensure};
use futures::{StreamExt, TryStreamExt};
use towline_explain::preview::{Input, Preview};
use towline_explain::snapshot::Snapshot;

use self::affected::affected_kinds;
use self::input::Inputs;
use crate::files::Document;
use crate::kinds::VersionedKind;
use crate::reader::Reader;

const CONCURRENCY: usize = 8;

/// `namespace` is the one that the user gave with `-n`. The objects must not state another.
pub async fn preview(
    reader: &Reader,
    documents: &[Document],
    namespace: Option<&str>,
) -> anyhow::Result<Preview> {
    let mut builder = reader.start_snapshot();
    builder.add_policies_and_clusters(Some("")).await?;
    builder.add_bindings("").await?;
    builder.add_all_works().await?;
    builder.add_templates([VersionedKind::new("v1", "Namespace")].into(), "").await?;
    let unseen = |snapshot: &Snapshot| Vec::from_iter(snapshot.unseen.clone()).join(", ");
    let snapshot = &builder.snapshot;
    ensure!(
        snapshot.unseen.is_empty(),
        "a preview needs the right to list {} in all namespaces; ask the hub's administrator for it",
        unseen(snapshot)
    );

    let all = &Inputs { reader, snapshot, documents, namespace_flag: namespace };
    let dry_runs = documents.iter().enumerate().map(|(index, document)| async move {
        let subject = || format!("{}: {} {}", document.location, document.kind(), document.name());
        all.dry_run(index).await.with_context(subject)
    });
    let (inputs, warnings): (Vec<_>, Vec<_>) =
        futures::stream::iter(dry_runs).buffered(CONCURRENCY).try_collect().await?;

    for (namespace, kinds) in affected_kinds(snapshot, &inputs) {
        builder.add_templates(kinds, &namespace).await?;
    }
    let given = inputs.iter().filter_map(|input| match input {
        Input::Template(template) => Some(template.key()),
        _ => None,
    });
    builder.add_definitions(given).await?;
    builder.add_releases().await?;
    let templates = builder.snapshot.index.templates().iter();
    let read: Vec<_> = templates.map(|template| template.key().clone()).collect();
    builder.add_manifests(read.iter()).await?;
    let snapshot = &builder.snapshot;
    let mut preview = towline_explain::preview::preview(snapshot, &inputs);
    preview.warnings.extend(warnings.into_iter().flatten());
    if !snapshot.unseen.is_empty() {
        let unseen = unseen(snapshot);
        let warning = format!("you may not list {unseen}, so what happens to those is unknown");
        preview.is_partial = true;
        preview.warnings.push(warning);
    }
    for resource in &snapshot.failed {
        preview.is_partial = true;
        preview.warnings.push(format!("the hub fails to list {resource}, so those are left out"));
    }
    Ok(preview)
}
