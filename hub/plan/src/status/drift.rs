//! Putting drift into words, and carrying it from a Work to its binding.

use towline_api::drift::{
    Details, Difference, Drifts, Placed, PlacementStatus, Repair, WHOLE_OBJECT,
};
use towline_api::work::ManifestStatus;
use towline_diff::Excerpt;

use crate::model::{EventReason, PlannedEvent, Reason, Verdict, clip, some_of};

const MAX_VALUE_BYTES: usize = 60;
const MAX_DESCRIBED: usize = 2;

/// The member's value and the hub's, cut to where they differ, and with nothing that a terminal would act on.
fn quoted(difference: &Difference) -> [Option<String>; 2] {
    let values = [&difference.value_in_member, &difference.value_in_hub];
    let reported = values.map(|value| value.as_deref().map(Excerpt::parse));
    let short = Excerpt::pair(reported.map(|value| Some(value?.text)), MAX_VALUE_BYTES);
    [0, 1].map(|side| {
        let (reported, short) = (reported[side]?, short[side]?);
        let cuts = [
            short.first_line.or(reported.first_line),
            short.bytes_in_all.or(reported.bytes_in_all),
        ];
        let [start, end] = cuts.map(|cut| cut.map_or("", |_| "…"));
        Some(format!("{start}{:?}{end}", short.text))
    })
}

fn path(difference: &Difference) -> String {
    difference.path.replace(char::is_control, " ")
}

/// `is` is the verb: "is" or "was".
fn sentence<Found: AsRef<[Difference]>>(details: &Details<Found>, is: &str) -> String {
    let differences = details.found.as_ref();
    let one = |difference: &Difference| {
        let path = path(difference);
        match quoted(difference) {
            _ if path == WHOLE_OBJECT => format!("the object {is} missing from the member"),
            [Some(member), Some(hub)] if member == hub => {
                format!("{path} {is} different on the member")
            }
            [Some(member), Some(hub)] => {
                format!("{path} {is} {member} on the member, not {hub}")
            }
            [Some(member), None] => {
                format!("{path} {is} {member} on the member, and is not in the template")
            }
            [None, _] => format!("{path} {is} missing on the member"),
        }
    };
    let mut parts: Vec<_> = differences.iter().take(MAX_DESCRIBED).map(one).collect();
    let rest = details.omitted.saturating_add((differences.len() - parts.len()) as i64);
    if rest > 0 {
        parts.push(format!("{rest} more"));
    }
    let by = match details.managers.as_slice() {
        [] => String::new(),
        managers => format!(" (set by {})", managers.join(", ")),
    };
    parts.join(", and ") + &by
}

pub(crate) fn describe<Found: AsRef<[Difference]>>(details: &Details<Found>) -> String {
    sentence(details, "is")
}

/// The Drifted condition of a Work that has drift.
pub(crate) fn drifted(details: &Details<Drifts>) -> Verdict {
    if !details.contested {
        return Verdict::yes(Reason::FoundDrifts, describe(details));
    }
    let rival =
        if details.managers.is_empty() { "something".into() } else { details.managers.join(", ") };
    let paths = details.found.observed_drifts.iter().map(path).filter(|path| path != WHOLE_OBJECT);
    let remedy = match some_of(paths, ", ").as_str() {
        "" => "keeps deleting it, so repairs are spaced out".into(),
        paths => format!(
            "keeps changing it back, so repairs are spaced out; to let it, set spec.towline.applyStrategy.ignorePaths: [{paths}]"
        ),
    };
    Verdict::yes(Reason::FieldContested, format!("{}; {rival} {remedy}", describe(details)))
}

pub fn repair(details: &Details<Drifts>, count: u64) -> Repair {
    Repair {
        time: details.observation_time.clone(),
        message: clip(sentence(details, "was")),
        count: count.try_into().unwrap_or(i64::MAX),
    }
}

pub fn repair_event(cluster: &str, repair: &Repair) -> PlannedEvent {
    PlannedEvent {
        reason: EventReason::DriftRepaired,
        message: format!("Repaired drift on {cluster}: {}", repair.message),
        warning: true,
    }
}

/// `None` for a copy that does not differ.
pub(crate) fn placement_status(
    cluster: &str,
    observed: &ManifestStatus,
) -> Option<PlacementStatus> {
    fn placed<Found: Clone>(
        observed: &ManifestStatus,
        details: Option<&Details<Found>>,
    ) -> Vec<Placed<Found>> {
        Vec::from_iter(details.map(|details| Placed {
            resource_identifier: observed.identifier.object.clone(),
            observation_time: details.observation_time.clone(),
            target_cluster_observed_generation: details.observed_in_member_cluster_generation,
            found: details.found.clone(),
            omitted: details.omitted,
        }))
    }
    (observed.drift_details.is_some() || observed.diff_details.is_some()).then(|| PlacementStatus {
        cluster_name: cluster.into(),
        drifted_placements: placed(observed, observed.drift_details.as_ref()),
        diffed_placements: placed(observed, observed.diff_details.as_ref()),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};
    use towline_api::status::{AVAILABLE, DRIFTED, Phase};
    use towline_api::work::CopyState;

    use super::*;
    use crate::status::work::{ReportUpdate, WorkFacts, work_status};
    use crate::testing::{World, at, news};

    fn details(drifts: Value, contested: bool) -> Details<Drifts> {
        let time = "2026-01-01T00:00:00Z";
        let fields = json!({"observationTime": time, "firstDriftedObservedTime": time, "observedDrifts": drifts, "managers": ["hpa"], "contested": contested});
        serde_json::from_value(fields).unwrap()
    }

    fn scaled() -> Value {
        json!([{"path": "/spec/replicas", "valueInHub": "3", "valueInMember": "5"}])
    }

    fn drift_on(world: &mut World, cluster: &str, drift: Details<Drifts>) {
        let work = Arc::make_mut(world.situation.copies.get_mut(cluster).unwrap());
        let ReportUpdate::Reported(mut told) = news(work, CopyState::Healthy) else {
            unreachable!()
        };
        told.observed.drift_details = Some(drift);
        work.status = work_status(
            work,
            WorkFacts { update: Some(&ReportUpdate::Reported(told)), ..WorkFacts::default() },
            at(0),
        );
    }

    #[test]
    fn a_sentence_names_the_fields_and_who_set_them() {
        assert_eq!(
            describe(&details(scaled(), false)),
            r#"/spec/replicas is "5" on the member, not "3" (set by hpa)"#
        );
        let many = json!([{"path": "/a", "valueInHub": ""}, {"path": "/b", "valueInMember": "\u{1b}[2J"}, {"path": "/c"}]);
        assert_eq!(
            describe(&Details { omitted: 4, ..details(many, false) }),
            r#"/a is missing on the member, and /b is "\u{1b}[2J" on the member, and is not in the template, and 5 more (set by hpa)"#
        );
        assert!(
            drifted(&details(scaled(), true)).message.ends_with("ignorePaths: [/spec/replicas]")
        );
    }

    #[test]
    fn a_sentence_quotes_long_values_where_they_differ() {
        let said = |hub: String, member: String| {
            describe(&details(
                json!([{"path": "/a", "valueInHub": hub, "valueInMember": member}]),
                false,
            ))
        };
        let (long, short) = ("x".repeat(300), "x".repeat(20));
        assert_eq!(
            said(format!("{long}1"), format!("{long}2")),
            format!(r#"/a is …"{short}2" on the member, not …"{short}1" (set by hpa)"#)
        );
        let cut = |size| format!("{long}… (cut; {size} bytes in all)");
        assert_eq!(said(cut(900), cut(901)), "/a is different on the member (set by hpa)");
    }

    #[test]
    fn drift_ends_ready_but_not_available() {
        let mut world = World::placed_on(&["a", "b"]);
        drift_on(&mut world, "b", details(scaled(), false));
        let status = world.status();
        assert_eq!((status.common.phase, status.summary.unwrap().drifted), (Phase::Progressing, 1));
        assert!(status.common.is_true(AVAILABLE, 1) && status.common.is_true(DRIFTED, 1));
        assert_eq!(
            status.placement_statuses.iter().map(|s| &s.cluster_name).collect::<Vec<_>>(),
            ["b"]
        );
    }

    #[test]
    fn a_fleet_full_of_drift_stays_within_the_bound_and_says_so() {
        let names: Vec<String> = (0..50).map(|n| format!("c{n:02}")).collect();
        let mut world = World::placed_on(&names.iter().map(String::as_str).collect::<Vec<_>>());
        for name in &names {
            drift_on(
                &mut world,
                name,
                details(json!([{"path": "/a", "valueInHub": "x".repeat(30_000)}]), false),
            );
        }
        let status = world.status();
        assert!(
            serde_json::to_vec(&(&status.placement_statuses, &status.aggregated_status))
                .unwrap()
                .len()
                <= 512 << 10
        );
        assert_eq!(
            status.placement_statuses.len() + status.summary.unwrap().omitted_placements as usize,
            50
        );
    }
}
