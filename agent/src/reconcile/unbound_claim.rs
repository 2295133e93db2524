//! Judges a claim that has no volume by its storage class, which may be waiting for a first pod.

use towline_kube::api::ApiError;
use towline_kube::queue::Next;
use towline_proto::tidy;
use towline_proto::v1::{Health, Report};

use crate::agent::Agent;
use crate::object::LiveObject;
use crate::watch::BindingMode;

/// Corrects a pass's report, and says when to look again.
pub(super) async fn review_claim(
    agent: &Agent,
    live: Option<&LiveObject>,
    report: Option<Report>,
    next: Next,
) -> (Option<Report>, Next) {
    match (live.and_then(|live| live.awaited_class.as_deref()), report) {
        (Some(class), Some(report)) if report.health() == Health::Progressing => {
            let mode = agent.storage_classes.binding_mode(class).await;
            let next = if mode.is_err() { Next::Retry } else { next };
            (judged(report, class, mode), next)
        }
        (_, report) => (report, next),
    }
}

/// There is no report for a failure that is expected to pass.
fn judged(
    mut report: Report,
    class: &str,
    mode: Result<Option<BindingMode>, ApiError>,
) -> Option<Report> {
    let unbound = &report.message;
    let message = match mode {
        Ok(Some(BindingMode::WaitForFirstConsumer)) => {
            report.health = Health::Healthy.into();
            format!("the claim waits for its first pod, as the storage class {class} says")
        }
        Ok(Some(BindingMode::Immediate)) => return Some(report),
        Ok(None) => format!("{unbound}, and the member has no storage class {class}"),
        Err(error) if matches!(error.code(), None | Some(429 | 500..)) => return None,
        Err(error) => {
            format!("{unbound}, and the agent cannot see whether it waits for a pod: {error}")
        }
    };
    Some(Report { message: tidy(&message), ..report })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_class_that_waits_for_a_pod_makes_the_claim_healthy() {
        let health = |mode| {
            let report = Report { health: Health::Progressing.into(), ..Report::default() };
            judged(report, "late", mode).map(|report| report.health())
        };
        assert_eq!(health(Ok(Some(BindingMode::WaitForFirstConsumer))), Some(Health::Healthy));
        assert_eq!(health(Ok(Some(BindingMode::Immediate))), Some(Health::Progressing));
        assert_eq!(health(Ok(None)), Some(Health::Progressing));
        assert_eq!(health(Err(ApiError::Unreachable("no answer".into()))), None);
    }
}
