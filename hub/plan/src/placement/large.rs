//! Works whose manifest is stored apart from them, or should be.

use std::collections::BTreeMap;
use std::sync::Arc;

use towline_api::manifest::Manifest;

use crate::model::{
    ClusterCopy, CopySpec, Plan, Reason, Situation, StoredManifest, Verdict, WorkChange,
    WorkChanges,
};

/// A copy whose content the plan would read, and of which there is only a reference.
pub(super) fn first_without_manifest(situation: &Situation) -> Option<&ClusterCopy> {
    let dependents = situation.dependents.iter().map(|dependent| &dependent.copy);
    let configs = situation.configs.values().flat_map(|config| config.copies.values());
    let mut read = situation.copies.values().chain(dependents).chain(configs.map(|(copy, _)| copy));
    read.find(|copy| copy.lacks_manifest()).map(Arc::as_ref)
}

/// Nothing is decided from a reference. But if the template or the `trial` plan gives the very
/// manifest that one stands for, it is stored again, which ends the wait.
pub(super) fn without_manifest(situation: &Situation, lacking: &ClusterCopy, trial: &Plan) -> Plan {
    let message = format!(
        "the manifest of Work {} cannot be read from the Secret {}{}",
        lacking.reference(),
        StoredManifest::NAME_PREFIX,
        lacking.stored_as.as_deref().unwrap_or_default()
    );
    let rendered = trial.works.values().filter_map(|change| match change {
        WorkChange::Write(spec) => Some(&spec.manifest),
        WorkChange::Delete => None,
    });
    let is_referred_to = |manifest: &&Manifest| {
        situation.copies.values().any(|copy| copy.spec.manifest.refers_to() == Some(manifest.id()))
    };
    let templates = situation.versions.iter().map(|template| &template.manifest);
    let manifests = distinct(rendered.chain(templates).filter(is_referred_to));
    Plan {
        manifests,
        ..Plan::unchanged(situation, Verdict::unknown(Reason::ManifestMissing, message))
    }
}

/// The manifests that the template's Works refer to. One whose Secret has gone is stored again from here.
pub fn held_manifests(situation: &Situation) -> Vec<Arc<StoredManifest>> {
    let apart =
        situation.own_copies().filter(|copy| copy.stored_as.is_some() && !copy.lacks_manifest());
    distinct(apart.map(|copy| &copy.spec.manifest))
}

fn distinct<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Vec<Arc<StoredManifest>> {
    let by_id: BTreeMap<_, _> = manifests.map(|manifest| (manifest.id(), manifest)).collect();
    by_id.into_values().map(|manifest| StoredManifest::of_copy(manifest.clone()).into()).collect()
}

/// The Works that still hold a large manifest themselves, as in format 1. Written as they are, they refer to
/// it. That is a new generation, which only an agent that is in touch and content answers at once.
pub fn oversized_works(situation: &Situation, plan: &Plan) -> WorkChanges {
    let oversized = situation.own_copies().filter(|copy| {
        copy.is_oversized()
            && copy.is_ready()
            && situation.is_in_touch(copy.cluster())
            && situation.stale.is_none()
            && !plan.works.contains_key(copy.cluster())
    });
    oversized
        .map(|copy| {
            (copy.cluster().into(), WorkChange::Write(Box::new(CopySpec::clone(&copy.spec))))
        })
        .collect()
}
