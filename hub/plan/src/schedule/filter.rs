//! Which clusters may have a template at all.

use std::collections::BTreeMap;
use std::fmt;

use towline_api::cluster::Taint;
use towline_api::placement::{Placement, SpreadField, Toleration};
use towline_api::selectors::{Affinity, FieldOperator, FieldRequirement};

use super::Request;
use crate::fleet::{Member, Traits};
use crate::matching::labels_match;

/// The first filter that turns a cluster down.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rejection {
    Excluded,
    NotNamed,
    Labels,
    Fields,
    Evicting,
    Purged,
    Unsteady,
    Taint(String),
    Api,
    Spread(&'static str),
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Excluded => f.write_str("in exclude"),
            Self::NotNamed => f.write_str("not in clusterNames"),
            Self::Labels => f.write_str("not matching labelSelector"),
            Self::Fields => f.write_str("not matching fieldSelector"),
            Self::Taint(key) => write!(f, "with the untolerated taint {key}"),
            Self::Evicting => f.write_str("being moved off"),
            Self::Purged => f.write_str("being removed"),
            Self::Unsteady => f.write_str("not Ready for a whole toleration"),
            Self::Api => f.write_str("not serving the template's API"),
            Self::Spread(field) => write!(f, "with no {field} to spread by"),
        }
    }
}

pub(super) fn meets(requirement: &FieldRequirement, traits: &Traits) -> bool {
    let listed =
        traits.field(requirement.key).iter().any(|value| requirement.values.contains(value));
    listed == (requirement.operator == FieldOperator::In)
}

pub(crate) fn by_affinity(affinity: &Affinity, name: &str, traits: &Traits) -> Option<Rejection> {
    let lists = |names: &[String]| names.iter().any(|listed| listed == name);
    let holds = |requirement| meets(requirement, traits);
    if lists(&affinity.exclude) {
        Some(Rejection::Excluded)
    } else if !affinity.cluster_names.is_empty() && !lists(&affinity.cluster_names) {
        Some(Rejection::NotNamed)
    } else if affinity
        .label_selector
        .as_ref()
        .is_some_and(|selector| !labels_match(selector, &traits.labels))
    {
        Some(Rejection::Labels)
    } else if affinity
        .field_selector
        .as_ref()
        .is_some_and(|selector| !selector.match_expressions.iter().all(holds))
    {
        Some(Rejection::Fields)
    } else {
        None
    }
}

pub(crate) fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    (toleration.effect.is_empty() || toleration.effect == format!("{:?}", taint.effect))
        && (toleration.key.is_empty() || toleration.key == taint.key)
        && (toleration.operator == "Exists" || toleration.value == taint.value)
}

pub(crate) fn is_tolerated(placement: &Placement, taint: &Taint) -> bool {
    placement.cluster_tolerations.iter().any(|toleration| tolerates(toleration, taint))
}

/// Every filter but affinity. A cluster that has the template already is not asked about its taints
/// or APIs, so that an outage moves nothing by itself.
pub(super) fn by_state(request: &Request, name: &str, member: &Member) -> Option<Rejection> {
    let (placement, traits, manifest) =
        (request.placement, &member.traits, &request.template.manifest);
    if traits.purged {
        return Some(Rejection::Purged);
    }
    if request.barred.contains(name) {
        return Some(Rejection::Evicting);
    }
    if !request.has_already(name) {
        if let Some(taint) = traits.taints.iter().find(|taint| !is_tolerated(placement, taint)) {
            return Some(Rejection::Taint(taint.key.clone()));
        }
        if !traits.serves(manifest.api_version(), &manifest.key().kind) {
            return Some(Rejection::Api);
        }
    }
    let mut spread_by =
        placement.spread_constraints.iter().filter_map(|constraint| constraint.spread_by_field);
    let lacking = spread_by
        .find(|by| by.cluster_field().is_some_and(|field| traits.field(field).is_empty()))?;
    Some(Rejection::Spread(match lacking {
        SpreadField::Region => "region",
        SpreadField::Zone => "zone",
        _ => "provider",
    }))
}

/// Such as "2 not in clusterNames, 1 in exclude".
pub(super) fn tally<'a>(rejections: impl Iterator<Item = &'a Rejection>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    rejections.for_each(|why| *counts.entry(why).or_default() += 1);
    counts.iter().map(|(why, count)| format!("{count} {why}")).collect::<Vec<_>>().join(", ")
}
