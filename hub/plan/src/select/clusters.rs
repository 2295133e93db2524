//! Whether an affinity takes a cluster, and whether a placement tolerates a taint.

use towline_api::cluster::Taint;
use towline_api::placement::{Placement, Toleration};
use towline_api::selectors::{Affinity, FieldOperator, FieldRequirement};

use super::labels::labels_match;
use crate::model::Traits;

/// The first part of an affinity that a cluster fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mismatch {
    Excluded,
    NotNamed,
    Labels,
    Fields,
}

impl std::fmt::Display for Mismatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Excluded => "in exclude",
            Self::NotNamed => "not in clusterNames",
            Self::Labels => "not matching labelSelector",
            Self::Fields => "not matching fieldSelector",
        })
    }
}

pub fn mismatch(affinity: &Affinity, cluster: &str, traits: &Traits) -> Option<Mismatch> {
    let lists = |names: &[String]| names.iter().any(|listed| listed == cluster);
    let mut labels = affinity.label_selector.iter();
    let mut fields =
        affinity.field_selector.iter().flat_map(|selector| &selector.match_expressions);
    if lists(&affinity.exclude) {
        Some(Mismatch::Excluded)
    } else if !affinity.cluster_names.is_empty() && !lists(&affinity.cluster_names) {
        Some(Mismatch::NotNamed)
    } else if !labels.all(|selector| labels_match(selector, &traits.labels)) {
        Some(Mismatch::Labels)
    } else if !fields.all(|requirement| meets_fields(requirement, traits)) {
        Some(Mismatch::Fields)
    } else {
        None
    }
}

pub fn takes(affinity: &Affinity, cluster: &str, traits: &Traits) -> bool {
    mismatch(affinity, cluster, traits).is_none()
}

pub fn meets_fields(requirement: &FieldRequirement, traits: &Traits) -> bool {
    let values = traits.field(requirement.key);
    let is_listed = values.iter().any(|value| requirement.values.contains(value));
    is_listed == (requirement.operator == FieldOperator::In)
}

pub(crate) fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let takes_value = match toleration.operator.as_str() {
        "" | "Equal" => toleration.value == taint.value,
        "Exists" => true,
        _ => false,
    };
    (toleration.effect.is_empty() || toleration.effect == format!("{:?}", taint.effect))
        && (toleration.key.is_empty() || toleration.key == taint.key)
        && takes_value
}

/// The cluster's taints that the placement does not tolerate.
pub fn untolerated<'a>(
    placement: &Placement,
    traits: &'a Traits,
) -> impl Iterator<Item = &'a Taint> {
    let tolerations = &placement.cluster_tolerations;
    traits.taints.iter().filter(|taint| !tolerations.iter().any(|own| tolerates(own, taint)))
}
