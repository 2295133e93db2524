//! What a Warning Event says, if it is one that explains something.

use jiff::Timestamp;
use serde_json::Value;
use towline_kinds::json::text;

use super::finding::{Cause, Trouble};
use super::shapes;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Probe {
    Startup,
    Readiness,
    Liveness,
}

#[derive(Debug, PartialEq)]
pub(super) enum Complaint {
    /// The controller cannot create a pod.
    NotCreated(Cause),
    /// The pod's volumes or network cannot be set up.
    NotSetUp(Cause),
    PullFailed {
        image: String,
        why: &'static str,
    },
    ProbeFailed {
        probe: Probe,
        how: Option<String>,
    },
}

#[derive(Debug, PartialEq)]
pub(super) struct Warning {
    /// A UID, so that an earlier pod of the same name is another object.
    pub(super) about: String,
    /// Empty if it is not about one container.
    pub(super) container: String,
    pub(super) last_seen: Timestamp,
    pub(super) complaint: Complaint,
}

pub(super) fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

impl Warning {
    pub(super) fn of(event: &Value) -> Option<Self> {
        let object = &event["involvedObject"];
        let message = text(&event["message"]);
        let message = message.strip_prefix("(combined from similar events): ").unwrap_or(message);
        let not_set_up = |trouble, text: &str| Complaint::NotSetUp(Cause::new(trouble, text));
        let complaint = match text(&event["reason"]) {
            "FailedCreate" => {
                Complaint::NotCreated(Cause::new(Trouble::NotCreated, shapes::refusal(message)))
            }
            "FailedMount" if message.contains("not found") || message.contains("non-existent") => {
                not_set_up(Trouble::Configuration, &shapes::mount_failure(message))
            }
            "FailedMount" => not_set_up(Trouble::Sandbox, "a volume cannot be mounted"),
            "FailedAttachVolume" => not_set_up(Trouble::Sandbox, "a volume cannot be attached"),
            "FailedCreatePodSandBox" | "NetworkNotReady" => {
                not_set_up(Trouble::Sandbox, "the node cannot set up a pod's sandbox or network")
            }
            "Failed" => {
                let image = shapes::name_between(message, "Failed to pull image \"", "\"")?;
                Complaint::PullFailed { image: image.into(), why: shapes::pull_failure(message)? }
            }
            "Unhealthy" => probe_failed(message)?,
            _ => return None,
        };
        let times =
            [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
        Some(Self {
            about: object["uid"].as_str()?.into(),
            container: shapes::name_between(text(&object["fieldPath"]), "{", "}")
                .unwrap_or("")
                .into(),
            last_seen: times.into_iter().find_map(time)?,
            complaint,
        })
    }
}

fn probe_failed(message: &str) -> Option<Complaint> {
    let (probe, rest) = message.split_once(" probe ")?;
    let probe = match probe {
        "Startup" => Probe::Startup,
        "Readiness" => Probe::Readiness,
        "Liveness" => Probe::Liveness,
        _ => return None,
    };
    let how = rest.strip_prefix("failed: ").and_then(shapes::probe_failure);
    Some(Complaint::ProbeFailed { probe, how })
}
