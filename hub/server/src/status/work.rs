use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use towline_api::binding::Binding;
use towline_api::crd;
use towline_api::keys::EXECUTION_PREFIX;
use towline_api::object::ObjectKey;
use towline_api::status::{AVAILABLE, Phase};
use towline_api::work::{CopyState, Work, WorkStatus};
use towline_plan::conditions;
use towline_plan::drift::announce;
use towline_plan::fleet::trouble;
use towline_plan::placement::plan;
use towline_plan::work_status::{Context, is_routine, work_status};
use towline_runtime::api::ApiError;
use towline_runtime::mirror::Name;
use towline_runtime::queue::Next;

use super::{hold_back, retry};
use crate::Hub;
use crate::store::Kept;

/// Once a copy has been unready for this long, its recovery is not put off: failover may be counting.
const FLAPPING: Duration = Duration::from_secs(30);
/// For the binding's write of new details, since the binding is where users look.
const HEAD_START: Duration = Duration::from_millis(10);

/// Stores an agent's latest report, and deletes a Work whose removal it has confirmed.
pub(crate) async fn update(hub: Arc<Hub>, name: Name) -> Next {
    let cluster = name.namespace.strip_prefix(EXECUTION_PREFIX).unwrap_or_default();
    let news = hub.links.news(cluster, &name.name);
    let (work, trouble, withheld, answers) = {
        let state = hub.state.lock();
        let work = state.works.get(&name).cloned();
        let withheld = work.as_ref().and_then(|work| state.withheld(work));
        (
            work,
            trouble(&state.fleet, cluster).map(str::to_owned),
            withheld,
            hub.answers_for(state.cluster(cluster).map(|cluster| &**cluster)),
        )
    };

    let (mut next, timers) = (Next::Done, &hub.timers.unready_works);
    // Only the leader deletes a Work, so any other replica stores the word that it is removed.
    let may_delete = hub.leads();
    let is_finished =
        |work: &Work| work.is_removed() || work.spec.towline.remove && withheld.is_some();
    if let Some(work) = work.as_ref().filter(|work| answers || may_delete && is_finished(work)) {
        let (unready_for, deadline) = (
            timers.read(&name, (work.uid().into(), work.generation())),
            hub.options.progress_deadline,
        );
        let context = Context {
            news: news.as_ref(),
            trouble: trouble.as_deref(),
            withheld: withheld.as_deref(),
            overdue: unready_for >= deadline,
        };
        let status = work_status(work, context, Timestamp::now());
        let removed = withheld.is_some()
            || status.report.as_ref().is_some_and(|report| report.state == CopyState::Removed);
        let dependencies = if removed && may_delete {
            hub.state.lock().dependencies(&Work { status: status.clone(), ..(**work).clone() })
        } else {
            BTreeSet::new()
        };
        // Its dependencies go by its stored word that it is removed, so that must be there for them to read.
        let is_read = dependencies.is_empty() || withheld.is_some() || work.is_removed();
        let written = if may_delete && work.spec.towline.remove && removed && is_read {
            if is_awaited(&hub, work, &dependencies) {
                return Next::Retry;
            }
            hub.delete(work).await
        } else if status == work.status {
            Ok(())
        } else if let Some(later) =
            hold_back(work.status.common.phase, unready_for).filter(|_| status.report.is_none())
        {
            return later;
        } else if let Some(wait) = put_off(&hub, &name, work, &status, unready_for) {
            return Next::After(wait);
        } else {
            save(&hub, &name, work, &status).await
        };
        if let Err(error) = written {
            return retry(work.reference(), &error);
        }
        if status.common.phase == Phase::Ready {
            timers.stop(&name);
        } else if !context.overdue {
            next = Next::After(deadline - unready_for);
        }
    } else {
        timers.stop(&name);
        hub.timers.routine_writes.forget(&name);
    }
    if hub.links.stored(cluster, &name.name, news.as_ref()) {
        hub.queues.clusters.add(cluster.into());
    }
    next
}

/// How long a routine write must wait for its turn.
fn put_off(
    hub: &Hub,
    name: &Name,
    work: &Work,
    status: &WorkStatus,
    unready_for: Duration,
) -> Option<Duration> {
    if !is_routine(work, status) || hub.links.waits_for(work.cluster(), work.name()) {
        return None;
    }
    let is_available = |status: &WorkStatus| status.common.is_true(AVAILABLE, work.generation());
    let longest = match is_available(status) && !is_available(&work.status) {
        true => FLAPPING.saturating_sub(unready_for),
        false => Duration::MAX,
    };
    Some(hub.timers.routine_writes.wait(name)?.min(longest)).filter(|wait| !wait.is_zero())
}

async fn save(
    hub: &Arc<Hub>,
    name: &Name,
    work: &Work,
    status: &WorkStatus,
) -> Result<(), ApiError> {
    let only_details = hub.leads()
        && is_routine(work, status)
        && conditions::announce(&work.status.common, &status.common).is_none();
    if only_details {
        let ahead = Work { status: status.clone(), ..work.clone() };
        hub.state.lock().being_written.insert(name.clone(), ahead.into());
        hub.queues.bindings.add(work.key().clone());
        tokio::time::sleep(HEAD_START).await;
    }
    let saved = hub.save_status(work, status).await;
    if only_details {
        hub.state.lock().being_written.remove(name);
        hub.queues.bindings.add(work.key().clone());
    }
    saved.inspect(|()| announce_repair(hub, work, status))
}

/// Whether one of the Work's dependencies has yet to take note that it is removed.
fn is_awaited(hub: &Hub, work: &Work, dependencies: &BTreeSet<ObjectKey>) -> bool {
    let situations: Vec<_> =
        dependencies.iter().map(|key| hub.state.lock().situation(key, hub.clock.read())).collect();
    situations.iter().any(|situation| {
        situation.as_ref().is_none_or(|situation| {
            situation.stale.is_some() || plan(situation).works.contains_key(work.cluster())
        })
    })
}

/// On the Work, and on the binding, where users look.
fn announce_repair(hub: &Hub, work: &Work, status: &WorkStatus) {
    let Some(repair) =
        status.last_repair.as_ref().filter(|_| status.last_repair != work.status.last_repair)
    else {
        return;
    };
    hub.events.publish(&crd::WORK, &work.metadata, announce(work.cluster(), repair));
    let binding = hub.state.lock().binding_of(work.key()).cloned();
    if let Some(binding) = binding {
        hub.events.publish(
            Binding::kind(!binding.namespace().is_empty()),
            &binding.metadata,
            announce(work.cluster(), repair),
        );
    }
}
