//! What a binding says of the limits on it, and what a PlacementLimit says of itself.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use towline_api::binding::BindingSpec;
use towline_api::limit::{LimitStatus, PlacementLimit};
use towline_api::object::ObjectKey;
use towline_api::status::{MATCHED, WITHIN_LIMITS};

use super::conditions::Conditions;
use crate::application::needs::Needs;
use crate::model::{Breach, Reason, Situation, Verdict, some_of};
use crate::placement::limited::Limited;

/// A binding's WithinLimits condition, and the names of the limits that its copies are outside of.
pub(super) fn within_limits(
    situation: &Situation,
    spec: &BindingSpec,
    needs: &Needs,
) -> (Verdict, Vec<String>) {
    let mut clusters = BTreeMap::<Breach, Vec<&str>>::new();
    let outside = Limited::new(situation, spec, needs).map(Limited::copies_outside);
    for (cluster, breach) in outside.into_iter().flatten() {
        clusters.entry(breach).or_default().push(cluster);
    }
    if clusters.is_empty() {
        return (Verdict::yes(Reason::WithinLimits, "no copy is outside a limit"), Vec::new());
    }
    let each = clusters.iter().map(|(breach, names)| format!("{}: {breach}", some_of(names, ", ")));
    let message = format!("some copies stay, and get no more changes; {}", some_of(each, "; "));
    let limits: BTreeSet<_> = clusters.into_keys().map(|breach| breach.limit).collect();
    (Verdict::no(Reason::OutsideLimit, message), limits.into_iter().collect())
}

/// It selects `namespaces` namespaces, and these templates have a copy `outside` it.
pub fn limit_status(
    limit: &PlacementLimit,
    namespaces: usize,
    outside: &BTreeSet<ObjectKey>,
    now: Timestamp,
) -> LimitStatus {
    let mut conditions = Conditions::new(&limit.status.common, limit.generation(), now);
    let matched = match namespaces {
        0 => Verdict::no(Reason::NoNamespaceSelected, "it selects no namespace"),
        _ => Verdict::yes(Reason::NamespacesSelected, "it selects some namespace"),
    };
    conditions.set(MATCHED, matched);
    let within = if outside.is_empty() {
        Verdict::yes(Reason::WithinLimits, "no copy is outside it")
    } else {
        let templates = some_of(outside, ", ");
        Verdict::no(Reason::OutsideLimit, format!("these have copies outside it: {templates}"))
    };
    conditions.set(WITHIN_LIMITS, within);
    let ready = if limit.spec.unreadable {
        let message = "the hub cannot read it, so no PropagationPolicy may use any cluster";
        Verdict::no(Reason::PolicyUnreadable, message)
    } else {
        Verdict::yes(Reason::LimitInEffect, "it is in effect")
    };
    LimitStatus {
        common: conditions.finish(ready, limit.is_deleting()),
        matched: u32::try_from(namespaces).unwrap_or(u32::MAX),
        outside: u32::try_from(outside.len()).unwrap_or(u32::MAX),
    }
}
