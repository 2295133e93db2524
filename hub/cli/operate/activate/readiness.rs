//! Waits for a batch of activated bindings to be Ready, and stops at a failure.

use std::time::Duration;

use anyhow::bail;
use kube::Client;
use tokio::time::{Instant, sleep};
use towline_api::binding::Binding;
use towline_api::status::{DEGRADED, READY, SCHEDULED, Truth};
use towline_client as hub;

use crate::terminal::POLL;

/// How long a failed apply is tolerated. It may pass, as when a CRD is still on its way.
const FAILURE_GRACE: Duration = Duration::from_secs(10);

/// `left` is how many bindings have not been activated yet, for the error message.
pub(super) async fn wait_until_ready(
    client: &Client,
    batch: &[Binding],
    timeout: Duration,
    left: usize,
) -> anyhow::Result<()> {
    let began = Instant::now();
    for asked in batch {
        let kind = hub::binding_kind(asked.namespace());
        while let Some(current) = hub::get(client, kind, asked.namespace(), asked.name()).await? {
            match readiness(asked, &current, began.elapsed()) {
                Readiness::Ready => break,
                Readiness::Waiting(_) if began.elapsed() <= timeout => sleep(POLL).await,
                Readiness::Waiting(why) | Readiness::Failed(why) => bail!(
                    "{} is not Ready: {}\n{left} are left as they were; put this one right, and run the command again",
                    asked.key(),
                    towline_proto::tidy(why)
                ),
            }
        }
    }
    Ok(())
}

enum Readiness<'a> {
    Ready,
    Waiting(&'a str),
    Failed(&'a str),
}

/// `asked` is the binding as it was when its activation was requested.
fn readiness<'a>(asked: &Binding, current: &'a Binding, waited: Duration) -> Readiness<'a> {
    let pending = &current.spec.towline.pending;
    if !pending.is_empty() {
        return if *pending == asked.spec.towline.pending {
            Readiness::Waiting("the hub has not acted on the request")
        } else {
            Readiness::Failed("its policy changed again")
        };
    }
    let status = &current.status.common;
    let truth = |condition| status.truth(condition, current.generation());
    let has_failed_copy = current.status.summary.as_ref().is_some_and(|counts| counts.failed > 0);
    let keeps_failing = truth(READY) == Truth::False && has_failed_copy && waited > FAILURE_GRACE;
    if truth(READY) == Truth::True {
        Readiness::Ready
    } else if truth(SCHEDULED) == Truth::False || truth(DEGRADED) == Truth::True || keeps_failing {
        Readiness::Failed(status.message(READY))
    } else {
        Readiness::Waiting(status.message(READY))
    }
}
