//! Drift and diffs, with the clusters that have the same ones taken together.

use serde::Serialize;
use serde_json::Value;
use towline_api::binding::Binding;
use towline_api::drift::{Details, Difference, Placed};
use towline_api::object::ResourceIdentifier;

use super::overview::{State, copies};
use super::snapshot::Snapshot;
use super::template_of;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Differences {
    pub groups: Vec<Group>,
    /// Copies that may differ for all that is known.
    pub unchecked: Vec<Unchecked>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Group {
    pub template: ResourceIdentifier,
    pub clusters: Vec<String>,
    #[serde(flatten)]
    pub found: Found,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Found {
    /// Drift is in an object that Towline owns, and a diff in one that it may not write.
    pub owned: bool,
    pub differences: Vec<Difference>,
    /// How many were cut from the list.
    pub omitted: i64,
    pub managers: Vec<String>,
    /// RFC 6902, for the member's object. Only a Work has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<Value>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Unchecked {
    pub template: ResourceIdentifier,
    pub cluster: String,
    pub why: String,
}

impl Found {
    fn in_work(owned: bool, details: &Details<impl AsRef<[Difference]>>) -> Self {
        Self {
            owned,
            differences: details.found.as_ref().into(),
            omitted: details.omitted,
            managers: details.managers.clone(),
            patch: serde_json::from_str(&details.patch).ok().filter(Value::is_array),
        }
    }

    fn in_binding(owned: bool, placed: &Placed<impl AsRef<[Difference]>>) -> Self {
        Self {
            owned,
            differences: placed.found.as_ref().into(),
            omitted: placed.omitted,
            ..Self::default()
        }
    }
}

/// Whether its Works have more to say.
pub fn has_differences(binding: &Binding) -> bool {
    !binding.status.placement_statuses.is_empty()
        || binding.status.summary.as_ref().is_some_and(|summary| summary.omitted_placements > 0)
}

/// Of all the snapshot's bindings, on one cluster or on all.
pub fn differences(snapshot: &Snapshot, only: Option<&str>) -> Differences {
    let mut all = Differences::default();
    let is_wanted = |cluster: &str| only.is_none_or(|only| only == cluster);
    for (key, binding) in &snapshot.bindings {
        let (template, copies, first) = (template_of(binding), copies(binding), all.groups.len());
        for (cluster, copy) in copies
            .iter()
            .filter(|(cluster, copy)| is_wanted(cluster) && copy.state != State::Leaving)
        {
            let found = match snapshot.works.get(key).and_then(|works| works.get(*cluster)) {
                Some(work) => work
                    .current_report()
                    .and(work.status.manifest_statuses.first())
                    .and_then(|seen| {
                        let drift = seen
                            .drift_details
                            .as_ref()
                            .map(|details| Found::in_work(true, details));
                        drift.or(seen
                            .diff_details
                            .as_ref()
                            .map(|details| Found::in_work(false, details)))
                    }),
                None => binding
                    .status
                    .placement_statuses
                    .iter()
                    .find(|status| status.cluster_name == *cluster)
                    .and_then(|status| {
                        let drift = status
                            .drifted_placements
                            .first()
                            .map(|placed| Found::in_binding(true, placed));
                        drift.or(status
                            .diffed_placements
                            .first()
                            .map(|placed| Found::in_binding(false, placed)))
                    }),
            };
            let is_checked = matches!(copy.state, State::Ready | State::Unhealthy)
                || found.is_some() && copy.state != State::Unreachable;
            if !is_checked {
                all.unchecked.push(Unchecked {
                    template: template.clone(),
                    cluster: (*cluster).into(),
                    why: copy.message.clone(),
                });
            }
            let Some(found) = found else { continue };
            match all.groups[first..].iter_mut().find(|group| group.found == found) {
                Some(group) => group.clusters.push((*cluster).into()),
                None => all.groups.push(Group {
                    template: template.clone(),
                    clusters: vec![(*cluster).into()],
                    found,
                }),
            }
        }
    }
    all
}
