//! Gateway API.

use serde_json::Value;

use super::rule::{Rule, STATEFUL, SUPPORTING, passive};
use crate::conventions::{must_be_true, true_if_reported, worded, worst};
use crate::generation::{is_outdated, leftover_test};
use crate::health::{Health, condition, fails_on, wait_for};
use crate::json::{items, text};

const GROUP: &str = "gateway.networking.k8s.io";
/// The reasons for which a condition is False on the way to success.
const PASSING: [&str; 5] =
    ["Pending", "Waiting", "NotReconciled", "AddressNotAssigned", "NoResources"];

pub(super) const RULES: &[Rule] = &[
    Rule { group: GROUP, kinds: &["GatewayClass"], status: accepted, ..STATEFUL },
    // A Gateway has an address that clients know, and serves the routes of other applications.
    Rule {
        group: GROUP,
        kinds: &["Gateway", "ListenerSet"],
        status: gateway,
        against_spec: listeners_are_current,
        references: &[("Secret", "listeners.tls.certificateRefs")],
        ..STATEFUL
    },
    Rule {
        group: GROUP,
        kinds: &["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"],
        status: route,
        against_spec: every_parent_has_answered,
        ..SUPPORTING
    },
    passive(GROUP, &["ReferenceGrant", "BackendTLSPolicy"]),
];

fn accepted(part: &Value) -> Health {
    must_be_true(part, "Accepted", &PASSING)
}

fn gateway(status: &Value) -> Health {
    let listeners = items(&status["listeners"]).map(|listener| {
        let checks = ["Accepted", "ResolvedRefs", "Programmed"]
            .map(|name| true_if_reported(listener, name, &PASSING));
        let health = fails_on(listener, "Conflicted", "True").and(worst(checks));
        worded(health, |why| format!("listener {}: {why}", text(&listener["name"])))
    });
    // A listener's fault says more than the Gateway's summary of it.
    let programmed = must_be_true(status, "Programmed", &PASSING);
    worst([accepted(status)].into_iter().chain(listeners).chain([programmed]))
}

fn listeners_are_current(gateway: &Value) -> Health {
    worst(items(&gateway["spec"]["listeners"]).map(|wanted| {
        let mut reported = items(&gateway["status"]["listeners"]);
        let is_current = reported.any(|it| it["name"] == wanted["name"] && is_current(it, gateway));
        let name = text(&wanted["name"]);
        wait_for(is_current, &format!("listener {name} has no status for this change yet"))
    }))
}

/// Whether a listener's or a parent's verdict is about the present generation.
fn is_current(part: &Value, object: &Value) -> bool {
    let mut verdicts =
        ["Accepted", "ResolvedRefs"].into_iter().filter_map(|it| condition(part, it));
    !verdicts.any(|verdict| is_outdated(verdict, object))
}

/// A controller may leave the entry of a parent that the route no longer names.
fn route(status: &Value) -> Health {
    let is_leftover = leftover_test(status);
    let parents = items(&status["parents"]);
    let verdicts: Vec<_> = parents
        .filter(|parent| !condition(parent, "Accepted").is_some_and(&is_leftover))
        .map(|parent| {
            let health = worst([
                accepted(parent),
                true_if_reported(parent, "ResolvedRefs", &PASSING),
                fails_on(parent, "PartiallyInvalid", "True"),
                true_if_reported(parent, "Programmed", &PASSING),
            ]);
            worded(health, |why| format!("parent {}: {why}", text(&parent["parentRef"]["name"])))
        })
        .collect();
    wait_for(!verdicts.is_empty(), "no parent has accepted it yet").and(worst(verdicts))
}

fn every_parent_has_answered(route: &Value) -> Health {
    let namespace = text(&route["metadata"]["namespace"]);
    worst(items(&route["spec"]["parentRefs"]).map(|wanted| {
        let has_answered = items(&route["status"]["parents"]).any(|parent| {
            is_same_parent(wanted, &parent["parentRef"], namespace) && is_current(parent, route)
        });
        let name = text(&wanted["name"]);
        wait_for(has_answered, &format!("parent {name} has not accepted this change yet"))
    }))
}

/// Controllers may fill in a reference's defaults, or leave out its port.
fn is_same_parent(wanted: &Value, reported: &Value, namespace: &str) -> bool {
    let defaults =
        [("kind", "Gateway"), ("namespace", namespace), ("name", ""), ("sectionName", "")];
    let agree = |(field, default): (&str, &str)| {
        wanted[field].as_str().unwrap_or(default) == reported[field].as_str().unwrap_or(default)
    };
    let ports = wanted["port"].as_i64().zip(reported["port"].as_i64());
    defaults.into_iter().all(agree) && ports.is_none_or(|(wanted, reported)| wanted == reported)
}
