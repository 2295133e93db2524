//! Drift and diffs, with the clusters that have the same ones taken together.

use serde::Serialize;
use serde_json::Value;
use towline_api::binding::Binding;
use towline_api::drift::{Details, Difference, Placed};
use towline_api::object::ResourceIdentifier;
use towline_plan::model::ClusterCopy;

use crate::overview::{State, copies};
use crate::snapshot::Snapshot;
use crate::titles::template_of;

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
    fn in_work(copy: &ClusterCopy) -> Option<Self> {
        copy.current_report()?;
        let observed = copy.observed()?;
        let drift = observed.drift_details.as_ref().map(Self::of_details);
        let diff = observed.diff_details.as_ref().map(Self::of_details);
        drift.map(|found| Self { owned: true, ..found }).or(diff)
    }

    /// For a user who may not read Works. The binding has no managers and no patch.
    fn in_binding(binding: &Binding, cluster: &str) -> Option<Self> {
        let mut statuses = binding.status.placement_statuses.iter();
        let status = statuses.find(|status| status.cluster_name == cluster)?;
        let drift = status.drifted_placements.first().map(Self::of_placed);
        let diff = status.diffed_placements.first().map(Self::of_placed);
        drift.map(|found| Self { owned: true, ..found }).or(diff)
    }

    fn of_details(details: &Details<impl AsRef<[Difference]>>) -> Self {
        Self {
            owned: false,
            differences: details.found.as_ref().into(),
            omitted: details.omitted,
            managers: details.managers.clone(),
            patch: serde_json::from_str(&details.patch).ok().filter(Value::is_array),
        }
    }

    fn of_placed(placed: &Placed<impl AsRef<[Difference]>>) -> Self {
        let differences = placed.found.as_ref().into();
        Self { differences, omitted: placed.omitted, ..Self::default() }
    }
}

/// Whether its Works have more to say.
pub fn has_differences(binding: &Binding) -> bool {
    !binding.status.placement_statuses.is_empty()
        || binding.status.summary.as_ref().is_some_and(|summary| summary.omitted_placements > 0)
}

/// Of these bindings, on one cluster or on all.
pub fn differences<'a>(
    snapshot: &Snapshot,
    bindings: impl IntoIterator<Item = &'a Binding>,
    only: Option<&str>,
) -> Differences {
    let mut all = Differences::default();
    for binding in bindings {
        let template = template_of(binding);
        let mut groups = Vec::<Group>::new();
        for (cluster, copy) in copies(binding) {
            if only.is_some_and(|only| only != cluster) || copy.state == State::Leaving {
                continue;
            }
            let found = match snapshot.index.works().on(cluster, &binding.key()) {
                Some(work) => Found::in_work(work),
                None => Found::in_binding(binding, cluster),
            };
            let is_checked = matches!(copy.state, State::Ready | State::Unhealthy)
                || found.is_some() && copy.state != State::Unreachable;
            if !is_checked {
                let template = template.clone();
                let why = copy.message;
                all.unchecked.push(Unchecked { template, cluster: cluster.into(), why });
            }
            let Some(found) = found else { continue };
            if let Some(group) = groups.iter_mut().find(|group| group.found == found) {
                group.clusters.push(cluster.into());
            } else {
                let clusters = vec![cluster.into()];
                groups.push(Group { template: template.clone(), clusters, found });
            }
        }
        all.groups.extend(groups);
    }
    all
}
