//! Why a label selector or an affinity takes something, or does not.

use towline_api::placement::Placement;
use towline_api::selectors::{
    Affinity, FieldOperator, LabelOperator, LabelRequirement, LabelSelector,
};
use towline_plan::model::{Labels, Traits};
use towline_plan::select::clusters::{Mismatch, meets_fields, mismatch, takes};
use towline_plan::select::labels::meets_labels;

pub(super) struct Judgement {
    pub(super) takes: bool,
    pub(super) why: String,
}

/// The first part of the selector that the labels fail.
pub(super) fn label_mismatch(selector: &LabelSelector, labels: &Labels) -> Option<String> {
    let mut plain = selector.match_labels.iter();
    let (key, wanted) = match plain.find(|(key, value)| labels.get(*key) != Some(value)) {
        Some((key, value)) => (key, format!("{key}={value}")),
        None => {
            let mut requirements = selector.match_expressions.iter();
            let failed = requirements.find(|requirement| !meets_labels(requirement, labels))?;
            (&failed.key, requirement(failed))
        }
    };
    let has = labels.get(key).map_or("no such label".into(), |value| format!("{key}={value}"));
    Some(format!("labelSelector wants {wanted}, and it has {has}"))
}

fn requirement(LabelRequirement { key, operator, values }: &LabelRequirement) -> String {
    match operator {
        LabelOperator::In => format!("{key} in ({})", values.join(", ")),
        LabelOperator::NotIn => format!("{key} not in ({})", values.join(", ")),
        LabelOperator::Exists => format!("a label {key}"),
        LabelOperator::DoesNotExist => format!("no label {key}"),
    }
}

fn field_mismatch(affinity: &Affinity, traits: &Traits) -> Option<String> {
    let mut requirements = affinity.field_selector.as_ref()?.match_expressions.iter();
    let failed = requirements.find(|requirement| !meets_fields(requirement, traits))?;
    let field = format!("{:?}", failed.key).to_lowercase();
    let operator = if failed.operator == FieldOperator::In { "in" } else { "not in" };
    let wanted = failed.values.join(", ");
    let has = match traits.field(failed.key) {
        [] => "none".into(),
        values => values.join(", "),
    };
    Some(format!("fieldSelector wants {field} {operator} ({wanted}), and it has {has}"))
}

/// Whether the affinity takes the cluster, and by which of its parts.
pub(super) fn judge_affinity(affinity: &Affinity, cluster: &str, traits: &Traits) -> Judgement {
    if let Some(mismatch) = mismatch(affinity, cluster, traits) {
        let detail = match (mismatch, &affinity.label_selector) {
            (Mismatch::Labels, Some(selector)) => label_mismatch(selector, &traits.labels),
            (Mismatch::Fields, _) => field_mismatch(affinity, traits),
            _ => None,
        };
        let why = detail.unwrap_or_else(|| format!("it is {mismatch}"));
        return Judgement { takes: false, why };
    }
    let parts = [
        (!affinity.cluster_names.is_empty()).then_some("is in clusterNames"),
        affinity.label_selector.as_ref().and(Some("matches labelSelector")),
        affinity.field_selector.as_ref().and(Some("matches fieldSelector")),
        (!affinity.exclude.is_empty()).then_some("is not in exclude"),
    ];
    let why = match parts.into_iter().flatten().collect::<Vec<_>>().join(" and ").as_str() {
        "" => "every cluster is allowed".into(),
        parts => format!("it {parts}"),
    };
    Judgement { takes: true, why }
}

/// The same for a whole placement, whichever of its affinities is in use.
pub(super) fn judge_placement(placement: &Placement, cluster: &str, traits: &Traits) -> Judgement {
    if placement.cluster_affinities.is_empty() {
        let affinity = placement.cluster_affinity.clone().unwrap_or_default();
        return judge_affinity(&affinity, cluster, traits);
    }
    let terms = placement.cluster_affinities.iter();
    let sets = terms.flat_map(|term| [&term.primary].into_iter().chain(&term.overflow_affinities));
    let taking = sets.filter(|set| takes(&set.affinity, cluster, traits));
    match taking.map(|set| set.affinity_name.as_str()).collect::<Vec<_>>().join(", ").as_str() {
        "" => Judgement { takes: false, why: "it is in none of clusterAffinities".into() },
        names => Judgement { takes: true, why: format!("it is in the affinity {names}") },
    }
}
