use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use towline_api::policy::{Policy, PolicyStatus};
use towline_api::status::Phase;
use towline_plan::matching::override_rank;
use towline_plan::policy_status::{
    KindState, Selected, first_seen, override_status, policy_status,
};
use towline_runtime::mirror::Name;
use towline_runtime::queue::Next;

use super::retry;
use crate::Hub;
use crate::kinds::{Reading, kind_of};
use crate::state::State;

/// Counting takes a pass over every selected template, so changes are gathered first.
const GATHER: Duration = Duration::from_millis(400);
const GATHER_EACH: Duration = Duration::from_millis(1);
const GATHER_WHILE_READY: Duration = Duration::from_millis(100);

pub(crate) async fn update(hub: Arc<Hub>, name: Name) -> Next {
    let timers = &hub.timers.summed_policies;
    let Some(policy) = hub.state.lock().policies.get(&name).cloned() else {
        timers.stop(&name);
        return Next::Done;
    };
    // Templates wait for this, so it is not gathered.
    let first_seen = first_seen(&policy, Timestamp::now());
    if first_seen.is_some() && first_seen != policy.status.first_seen {
        let status = PolicyStatus { first_seen, ..policy.status.clone() };
        return hub
            .save_status(&policy, &status)
            .await
            .map_or_else(|error| retry(policy.reference(), &error), |()| Next::Done);
    }
    let gather = match policy.status.common.phase {
        Phase::Ready => GATHER_WHILE_READY,
        _ => GATHER + GATHER_EACH * policy.status.matched.clamp(0, 4000).unsigned_abs(),
    };
    if let Some(later) = timers.gather(&name, gather) {
        return later;
    }

    let (kinds, selected) = {
        let state = hub.state.lock();
        let kinds = state.staleness().and_then(|_| readings(&state, &policy));
        let Some(kinds) = kinds else { return Next::Done };
        let selected =
            state.selected_by(&policy).into_iter().filter(|(_, template)| !template.deleting);
        let with_binding = selected.map(|(key, template)| {
            (template.clone(), state.binding_of(key).cloned(), state.write_errors.get(key).cloned())
        });
        (kinds, with_binding.collect::<Vec<_>>())
    };
    let selected: Vec<_> = (selected.iter())
        .map(|(template, binding, error)| Selected {
            template,
            binding: binding.as_deref(),
            write_error: error.as_deref(),
        })
        .collect();
    let status = policy_status(&policy, &selected, &kinds, Timestamp::now());
    if status != policy.status
        && let Err(error) = hub.save_status(&policy, &status).await
    {
        return retry(policy.reference(), &error);
    }
    Next::Done
}

pub(crate) async fn update_override(hub: Arc<Hub>, name: Name) -> Next {
    if let Some(later) = hub.timers.summed_overrides.gather(&name, GATHER) {
        return later;
    }
    let (policy, status) = {
        let state = hub.state.lock();
        let Some(policy) = state.overrides.get(&name).cloned() else { return Next::Done };
        let is_loading = |key| {
            state.versions(key).next().is_none()
                && state.kinds.versions_of(key).any(|kind| kind.reading == Reading::Loading)
        };
        if state.staleness() != Some(None) || state.placed(&name.namespace).any(is_loading) {
            return Next::Retry;
        }
        let is_selected = |key: &&_| {
            state
                .versions(key)
                .any(|template| override_rank(&policy, template, &template.labels).is_some())
        };
        let failures = |key| state.override_failures.get(key).map_or(&[][..], Vec::as_slice);
        let mut selected: Vec<_> = state
            .placed(&name.namespace)
            .filter(is_selected)
            .map(|key| (key, failures(key)))
            .collect();
        selected.sort();
        let status = override_status(&policy, &selected, Timestamp::now());
        (policy, status)
    };
    if status != policy.status
        && let Err(error) = hub.save_status(&policy, &status).await
    {
        return retry(policy.reference(), &error);
    }
    Next::Done
}

/// `None` while a selected kind is being listed.
fn readings(state: &State, policy: &Policy) -> Option<Vec<KindState>> {
    let kinds = policy
        .spec
        .resource_selectors
        .iter()
        .map(|s| state.kinds.get(&kind_of(&s.api_version, &s.kind)));
    kinds
        .map(|kind| match kind.map(|kind| (&kind.reading, &kind.served)) {
            Some((Reading::Loading, _)) => None,
            Some((Reading::Unreadable(why), _)) => Some(KindState::Unreadable(why.clone())),
            Some((Reading::Watched, Some(served))) => {
                Some(KindState::Watched { namespaced: served.namespaced })
            }
            Some((Reading::NotServed(alike), _)) => Some(KindState::NotServed(alike.clone())),
            _ => Some(KindState::NotServed(Vec::new())),
        })
        .collect()
}
