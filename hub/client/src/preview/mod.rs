//! Reads what a preview needs: each object of the input as it would be stored, and all that it affects.

mod affected;
mod dry_run;
mod input;
mod merge;

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use towline_api::object::ObjectKey;
use towline_explain::preview::{Input, Preview};
use towline_explain::snapshot::Snapshot;

use self::affected::affected_kinds;
use self::input::Inputs;
use crate::files::Document;
use crate::kinds::{VersionedKind, key_of};
use crate::reader::Reader;
use crate::snapshot_builder::SnapshotBuilder;

const CONCURRENCY: usize = 8;

/// `namespace` is the one that the user gave with `-n`. The objects must not state another.
pub async fn preview(
    reader: &Reader,
    documents: &[Document],
    namespace: Option<&str>,
) -> anyhow::Result<Preview> {
    let mut everything = reader.start_snapshot("");
    everything.add_all_works().await?;
    if everything.snapshot.unseen.is_empty() {
        add_surroundings(&mut everything, "").await?;
    }
    if everything.snapshot.unseen.is_empty() {
        return preview_in(reader, everything, documents, namespace).await;
    }

    // An object in a namespace affects no other namespace, so each can be previewed by itself.
    let default = namespace.unwrap_or(reader.client.default_namespace());
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for document in documents {
        let home = home_of(reader, document, default).with_context(|| {
            format!(
                "{}: {} {} is in no namespace, so its preview needs the right to list {} in all namespaces; ask the hub's administrator for it",
                document.location, document.kind(), document.name(), unseen(&everything.snapshot)
            )
        })?;
        by_namespace.entry(home).or_default().push(document.clone());
    }
    let mut whole = Preview::default();
    for (home, documents) in by_namespace {
        let part =
            preview_in(reader, read_namespace(reader, home).await?, &documents, namespace).await?;
        whole.templates.extend(part.templates);
        whole.warnings.extend(part.warnings);
        whole.is_partial |= part.is_partial;
        for release in part.releases {
            if !whole.releases.contains(&release) {
                whole.releases.push(release);
            }
        }
    }
    Ok(whole)
}

fn unseen(snapshot: &Snapshot) -> String {
    Vec::from_iter(snapshot.unseen.clone()).join(", ")
}

/// The namespace that the object is in, or that it is. `None` for any other cluster-scoped object.
fn home_of<'a>(reader: &Reader, document: &'a Document, default: &'a str) -> Option<&'a str> {
    match reader.kinds.get(document.api_version(), document.kind()) {
        Some(served) if key_of(served, "", "").is_namespace() => Some(document.name()),
        Some(served) if !served.namespaced => None,
        _ if document.namespace().is_empty() => Some(default),
        _ => Some(document.namespace()),
    }
}

/// Adds what any preview needs besides the Works. An empty namespace means all of them.
async fn add_surroundings(
    builder: &mut SnapshotBuilder<'_>,
    namespace: &str,
) -> anyhow::Result<()> {
    builder.add_policies_and_clusters(Some(namespace)).await?;
    builder.add_bindings(namespace).await?;
    builder.add_templates([VersionedKind::new("v1", "Namespace")].into(), "").await
}

async fn read_namespace<'a>(
    reader: &'a Reader,
    namespace: &str,
) -> anyhow::Result<SnapshotBuilder<'a>> {
    let mut builder = reader.start_snapshot(namespace);
    builder.add_all_works().await?;
    add_surroundings(&mut builder, namespace).await?;
    if let Some(failure) = builder.view.failure() {
        bail!("{failure}");
    }
    ensure!(
        builder.snapshot.unseen.is_empty(),
        "a preview in the namespace {namespace} needs the right to list {}; ask the hub's administrator for the role towline-team there",
        unseen(&builder.snapshot)
    );
    builder.add_binding_of_namespace(&ObjectKey::of_namespace(namespace)).await?;
    Ok(builder)
}

async fn preview_in(
    reader: &Reader,
    mut builder: SnapshotBuilder<'_>,
    documents: &[Document],
    namespace: Option<&str>,
) -> anyhow::Result<Preview> {
    let snapshot = &builder.snapshot;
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
    preview.warnings.extend(builder.view.failure().cloned());
    for resource in &snapshot.failed {
        preview.is_partial = true;
        preview.warnings.push(format!("the hub fails to list {resource}, so those are left out"));
    }
    Ok(preview)
}
