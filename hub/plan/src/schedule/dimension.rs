//! What a spread constraint sorts clusters by, and how many of those groups it asks for.

use std::fmt;

use towline_api::placement::{Placement, SpreadConstraint, SpreadField};

use crate::model::Traits;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Dimension<'a> {
    Field(SpreadField),
    Label(&'a str),
}

pub(super) const CLUSTER: Dimension = Dimension::Field(SpreadField::Cluster);
pub(super) const REGION: Dimension = Dimension::Field(SpreadField::Region);

impl<'a> Dimension<'a> {
    fn of(constraint: &'a SpreadConstraint) -> Self {
        match constraint.spread_by_label.as_str() {
            "" => Self::Field(constraint.spread_by_field.unwrap_or_default()),
            key => Self::Label(key),
        }
    }

    /// The groups that a cluster is in. Only zones can be several.
    pub(super) fn groups(self, traits: &Traits) -> &[String] {
        match self {
            Self::Field(field) => field.cluster_field().map_or(&[], |field| traits.field(field)),
            Self::Label(key) => traits.labels.get(key).map_or(&[], std::slice::from_ref),
        }
    }

    /// Such as "1 zone", or "2 groups by the label rack".
    pub(super) fn counted(self, count: usize) -> String {
        let plural = if count == 1 { "" } else { "s" };
        match self {
            Self::Field(_) => format!("{count} {self}{plural}"),
            Self::Label(_) => format!("{count} group{plural} by the {self}"),
        }
    }
}

impl fmt::Display for Dimension<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(SpreadField::Cluster) => f.write_str("cluster"),
            Self::Field(SpreadField::Region) => f.write_str("region"),
            Self::Field(SpreadField::Zone) => f.write_str("zone"),
            Self::Field(SpreadField::Provider) => f.write_str("provider"),
            Self::Label(key) => write!(f, "label {key}"),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Range {
    pub(super) min: usize,
    pub(super) max: usize,
}

impl Range {
    pub(super) const ANY: Self = Self { min: 1, max: usize::MAX };

    fn of(constraint: &SpreadConstraint) -> Self {
        let count = |groups: i64| usize::try_from(groups).ok().filter(|groups| *groups > 0);
        Self {
            min: count(constraint.min_groups).unwrap_or(Self::ANY.min),
            max: count(constraint.max_groups).unwrap_or(Self::ANY.max),
        }
    }
}

/// What the placement asks of one dimension, if anything.
pub(super) fn range(placement: &Placement, dimension: Dimension) -> Option<Range> {
    let mut constraints = placement.spread_constraints.iter();
    constraints.find(|constraint| Dimension::of(constraint) == dimension).map(Range::of)
}

/// Each constraint but that on the count of clusters.
pub(super) fn dimensions(placement: &Placement) -> impl Iterator<Item = (Dimension<'_>, Range)> {
    let all = placement.spread_constraints.iter().map(|one| (Dimension::of(one), Range::of(one)));
    all.filter(|(dimension, _)| *dimension != CLUSTER)
}

/// Whether it spreads by zone, provider or label, for which Karmada has no rule.
pub(super) fn counts_groups(placement: &Placement) -> bool {
    dimensions(placement).any(|(dimension, _)| dimension != REGION)
}
