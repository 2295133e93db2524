//! Which clusters get a template, and how many replicas each.

use towline_api::binding::TargetCluster;
use towline_api::policy::{Affinity, Placement, ReplicaSchedulingType};

use crate::divide::divide;
use crate::fleet::{Fleet, Member};
use crate::matching::labels_match;
use crate::template::Template;

pub(crate) fn is_divided(placement: &Placement) -> bool {
    placement
        .replica_scheduling
        .as_ref()
        .is_some_and(|r| r.replica_scheduling_type == ReplicaSchedulingType::Divided)
}

/// The part of the affinity that turns a cluster down, if one does.
fn rejection(affinity: &Affinity, name: &str, member: &Member) -> Option<&'static str> {
    let lists = |names: &[String]| names.iter().any(|listed| listed == name);
    if lists(&affinity.exclude) {
        Some("in exclude")
    } else if !affinity.cluster_names.is_empty() && !lists(&affinity.cluster_names) {
        Some("not in clusterNames")
    } else if affinity
        .label_selector
        .as_ref()
        .is_some_and(|selector| !labels_match(selector, &member.labels))
    {
        Some("not matching labelSelector")
    } else {
        None
    }
}

/// The targets in order of name, or why no cluster fits. A cluster's health plays no part: an
/// outage must not move anything by itself.
pub(crate) fn schedule(
    placement: &Placement,
    template: &Template,
    fleet: &Fleet,
    previous: &[TargetCluster],
    ties_go_to_last: bool,
) -> Result<Vec<TargetCluster>, String> {
    let everywhere = Affinity::default();
    let affinity = placement.cluster_affinity.as_ref().unwrap_or(&everywhere);
    let fitting: Vec<_> =
        fleet.iter().filter(|(name, member)| rejection(affinity, name, member).is_none()).collect();
    if fitting.is_empty() {
        return Err(no_fit(affinity, fleet));
    }
    let target = |name: &String, replicas| TargetCluster { name: name.clone(), replicas };
    let Some(total) = template.replicas.filter(|_| is_divided(placement)) else {
        return Ok(fitting.iter().map(|(name, _)| target(name, template.replicas)).collect());
    };

    let weights = weights(placement, &fitting);
    let weighted = || {
        fitting.iter().zip(&weights).filter(|(_, weight)| **weight > 0).map(|((name, _), _)| *name)
    };
    if total == 0 {
        // Scaled to zero, a workload stays where it is.
        let held = |name: &&String| previous.iter().any(|target| target.name == **name);
        let anywhere = !weighted().any(|name| held(&name));
        return Ok(weighted()
            .filter(|name| anywhere || held(name))
            .map(|name| target(name, Some(0)))
            .collect());
    }
    let shares = fitting.iter().zip(divide(total, &weights, ties_go_to_last));
    Ok(shares
        .filter(|(_, share)| *share > 0)
        .map(|((name, _), share)| target(name, Some(share)))
        .collect())
}

fn weights(placement: &Placement, clusters: &[(&String, &Member)]) -> Vec<i64> {
    let preference =
        placement.replica_scheduling.as_ref().and_then(|r| r.weight_preference.as_ref());
    let entries = preference.map_or(&[][..], |preference| &preference.static_weight_list);
    let weight = |(name, member): &(&String, &Member)| {
        let matching =
            entries.iter().filter(|entry| rejection(&entry.target_cluster, name, member).is_none());
        matching.map(|entry| entry.weight).max().unwrap_or(0)
    };
    let weights: Vec<i64> = clusters.iter().map(weight).collect();
    if weights.iter().any(|weight| *weight > 0) { weights } else { vec![1; clusters.len()] }
}

fn no_fit(affinity: &Affinity, fleet: &Fleet) -> String {
    if fleet.is_empty() {
        return "no cluster has joined the fleet".into();
    }
    let mut counts = std::collections::BTreeMap::<_, usize>::new();
    for why in fleet.iter().filter_map(|(name, member)| rejection(affinity, name, member)) {
        *counts.entry(why).or_default() += 1;
    }
    let parts: Vec<_> = counts.iter().map(|(why, count)| format!("{count} {why}")).collect();
    format!("0 of {} clusters fit: {}", fleet.len(), parts.join(", "))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{deployment, divided, fleet};

    fn placed(placement: Value, replicas: i32, previous: &[&str]) -> String {
        let mut fleet = fleet(&["a", "b", "c"]);
        fleet.get_mut("c").unwrap().labels.insert("tier".into(), "edge".into());
        let previous: Vec<_> = previous
            .iter()
            .map(|name| TargetCluster { name: (*name).into(), replicas: Some(1) })
            .collect();
        let placement = serde_json::from_value(placement).unwrap();
        match schedule(&placement, &Template::new(deployment(replicas)), &fleet, &previous, false) {
            Ok(targets) => targets
                .iter()
                .map(|t| format!("{}{}", t.name, t.replicas.unwrap()))
                .collect::<Vec<_>>()
                .join(" "),
            Err(why) => why,
        }
    }

    #[test]
    fn affinity_filters_by_name_exclusion_and_label() {
        let with = |affinity| placed(json!({"clusterAffinity": affinity}), 2, &[]);
        assert_eq!(placed(json!({}), 2, &[]), "a2 b2 c2");
        assert_eq!(with(json!({"clusterNames": ["b", "a", "gone"]})), "a2 b2");
        assert_eq!(with(json!({"exclude": ["a"]})), "b2 c2");
        assert_eq!(with(json!({"labelSelector": {"matchLabels": {"tier": "edge"}}})), "c2");
        assert_eq!(
            with(
                json!({"clusterNames": ["a"], "labelSelector": {"matchLabels": {"tier": "edge"}}})
            ),
            "0 of 3 clusters fit: 2 not in clusterNames, 1 not matching labelSelector"
        );
    }

    #[test]
    fn the_largest_matching_weight_counts_and_no_match_means_equal_weights() {
        assert_eq!(placed(divided(&[("a", 1), ("a", 3), ("b", 1)]), 8, &[]), "a6 b2");
        assert_eq!(placed(divided(&[("gone", 5)]), 6, &[]), "a2 b2 c2");
        assert_eq!(placed(divided(&[("a", 10), ("b", 1)]), 2, &[]), "a2");
    }

    #[test]
    fn a_workload_scaled_to_zero_stays_on_its_clusters() {
        assert_eq!(placed(divided(&[("a", 1), ("b", 1)]), 0, &["b"]), "b0");
        assert_eq!(placed(divided(&[("a", 1), ("b", 1)]), 0, &[]), "a0 b0");
    }
}
