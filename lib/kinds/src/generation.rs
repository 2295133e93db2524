//! Which generation of a custom resource its status is about.

use serde_json::Value;

use crate::health::{Health, NOT_SEEN, condition, generation, wait_for};
use crate::json::items;

/// The `observedGeneration` of a status or a condition, as a number or as a string of digits.
/// Those digits may be a hash, which is then too large to look outdated or to equal the generation.
pub(crate) fn stated_in(part: &Value) -> Option<i64> {
    let stated = &part["observedGeneration"];
    stated.as_i64().or_else(|| stated.as_str()?.parse().ok())
}

/// Whether a status or a condition says that it is about an earlier generation of the object.
pub(crate) fn is_outdated(part: &Value, object: &Value) -> bool {
    stated_in(part).is_some_and(|stated| stated < generation(object))
}

/// The conditions of a status, and of the entries of its lists, such as a route's parents.
pub(crate) fn all_conditions(status: &Value) -> impl Iterator<Item = &Value> {
    let entries = status.as_object().into_iter().flat_map(|fields| fields.values()).flat_map(items);
    [status].into_iter().chain(entries).flat_map(|part| items(&part["conditions"]))
}

fn all_stated(status: &Value) -> impl Iterator<Item = i64> {
    [status].into_iter().chain(all_conditions(status)).filter_map(stated_in)
}

/// Tells whether a condition is left over from an earlier generation than the rest of this status.
pub(crate) fn leftover_test(status: &Value) -> impl Fn(&Value) -> bool {
    let newest = all_conditions(status).filter_map(stated_in).max();
    move |condition| stated_in(condition).is_some_and(|stated| Some(stated) < newest)
}

/// Whether the status, at its top or in a condition, says that it is about the present generation.
pub fn shows_generation(object: &Value) -> bool {
    let present = object["metadata"]["generation"].as_i64();
    all_stated(&object["status"]).any(|stated| Some(stated) == present)
}

/// `verdict`, if the status is about the present generation. A fault counts as soon as any part of
/// the status is current, because some controllers advance `observedGeneration` only on success.
/// Health needs the status itself and each of the named conditions to be current.
pub(crate) fn if_current(object: &Value, conditions: &[&str], verdict: Health) -> Health {
    let status = &object["status"];
    let is_seen = all_stated(status).max().is_none_or(|newest| newest >= generation(object));
    let is_behind = |name: &&&str| condition(status, name).is_some_and(|c| is_outdated(c, object));
    let behind = conditions.iter().find(is_behind).map_or(Health::Healthy, |name| {
        Health::Progressing(format!("{name} is from before this change"))
    });
    wait_for(is_seen, NOT_SEEN)
        .and(verdict)
        .and(wait_for(!is_outdated(status, object), NOT_SEEN))
        .and(behind)
}
