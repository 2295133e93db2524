//! Carries out one template's plan.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use kube::api::ObjectMeta;
use towline_api::binding::{Binding, BindingSpec, BindingStatus, Placed};
use towline_api::keys;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::work::WorkStatus;
use towline_plan::conditions::Announcement;
use towline_plan::deletion::grounds;
use towline_plan::names::{binding_name, execution_namespace, work_name};
use towline_plan::placement::{Plan, WorkChange, plan};
use towline_plan::situation::Situation;
use towline_plan::template::{binding_annotations, claim_annotations};
use towline_runtime::api::{ApiError, found};
use towline_runtime::mirror::Name;
use towline_runtime::queue::Next;

use crate::store::Kept;
use crate::templates::{is_swept_away, mark};
use crate::{CONCURRENCY, Hub, confirm, triggers};

/// A template with no more Works than this to write does not wait for `fan_out`.
const FEW: usize = 4;
/// While other templates wait, a pass ends after this many Works, or this fraction of them if that is
/// more. Each pass plans afresh, so their number must not grow with the fleet.
const SLICE: usize = 32;
/// For which an edit is left to travel before the bookkeeping on it begins.
const HEAD_START: Duration = Duration::from_millis(5);
const WORKLOADS_FIRST: Duration = Duration::from_millis(100);

pub(crate) async fn place(hub: Arc<Hub>, key: ObjectKey) -> Next {
    let Some(mut situation) = hub.state.lock().situation(&key, hub.clock.read()) else {
        return Next::Done;
    };
    let outcome = async {
        situation.swept_away = is_swept_away(&hub, &situation).await?;
        let mut plan = plan(&situation);
        if plan.moves.queued {
            match hub.clock.take_turn() {
                Ok(()) => {
                    situation.may_move = true;
                    plan = self::plan(&situation);
                }
                Err(wait) => plan.wake_after = plan.wake_after.into_iter().chain([wait]).min(),
            }
        }
        note(&hub, &situation, &plan);
        if awaits_workloads(&hub, &situation, &plan) {
            return Ok(Next::After(WORKLOADS_FIRST));
        }
        if let Some(grounds) = grounds(&situation, &plan)
            && !confirm::still_hold(&hub, &situation, &grounds).await?
        {
            return Ok(Next::Retry);
        }
        let wake_after = plan.wake_after;
        let is_done = carry_out(&hub, &situation, plan).await?;
        let wake_after = if is_done { wake_after } else { Some(Duration::ZERO) };
        Ok::<_, ApiError>(wake_after.map_or(Next::Done, Next::After))
    };
    let outcome = outcome.await;

    // A conflict only means that the cache was behind.
    let error = outcome
        .as_ref()
        .err()
        .filter(|error| !error.is_conflict())
        .map(|error| towline_proto::tidy(&error.to_string()));
    let state = &mut *hub.state.lock();
    if state.write_errors.get(&key) != error.as_ref() {
        match error {
            Some(error) => {
                tracing::warn!(%key, error, "cannot store a placement; trying again");
                state.write_errors.insert(key.clone(), error)
            }
            None => state.write_errors.remove(&key),
        };
        hub.queues.bindings.add(key);
        situation
            .versions
            .iter()
            .for_each(|template| triggers::policies_selecting(&hub, state, template));
    }
    outcome.unwrap_or(Next::Retry)
}

/// A new supporting object lets its workloads choose first, or it would pass through another cluster.
fn awaits_workloads(hub: &Hub, situation: &Situation, plan: &Plan) -> bool {
    let is_alone =
        plan.binding.as_ref().is_some_and(|spec| spec.towline.placed == Some(Placed::Alone));
    if !is_alone || !situation.works.is_empty() {
        return false;
    }
    let Some((policy, _)) = situation.governing() else { return false };
    let state = hub.state.lock();
    state.applications.around(situation) != situation.application
        || state.has_unbound_workload(policy, &situation.key.namespace)
}

/// Keeps what the triggers and the override policies' status need to know of a plan.
fn note(hub: &Hub, situation: &Situation, plan: &Plan) {
    let (state, key, failures) = (&mut *hub.state.lock(), &situation.key, plan.override_failures());
    if plan.binding.is_none() || !plan.could_use_room() {
        state.short_of_room.remove(key);
    } else if state.short_of_room.insert(key.clone())
        && !Arc::ptr_eq(&state.fleet, &situation.fleet)
    {
        hub.queues.place.add(key.clone());
    }
    if !plan.holds_deletion(situation) {
        state.held_deletions.remove(key);
    } else if state.held_deletions.insert(key.clone()) {
        hub.queues.place.add(key.clone());
    }
    if state.override_failures.remove(key).unwrap_or_default() != failures {
        situation
            .versions
            .iter()
            .for_each(|template| triggers::policies_selecting(hub, state, template));
    }
    if !failures.is_empty() {
        state.override_failures.insert(key.clone(), failures);
    }
}

/// The order of these writes is what makes a crash between any two of them safe. Says whether it
/// got to the end.
async fn carry_out(hub: &Arc<Hub>, situation: &Situation, plan: Plan) -> Result<bool, ApiError> {
    if plan.is_settled(situation) {
        return Ok(true);
    }
    if let Some(marks) = plan.marks.as_ref().filter(|marks| marks.finalizer) {
        mark(hub, marks).await?;
    }

    let stored = situation.binding.as_deref();
    let name = stored.map(|binding| binding.reference()).unwrap_or_else(|| {
        let (state, namespace) = (hub.state.lock(), &situation.key.namespace);
        let taken = |name: &str| {
            state
                .bindings
                .get(&Name::new(namespace, name))
                .is_some_and(|other| other.key() != situation.key)
        };
        let name = binding_name(&situation.key, taken);
        NamespacedName { namespace: namespace.clone(), name }
    });
    let changed = plan.binding.as_ref().filter(|_| plan.changes_binding(situation));
    let binding = async {
        match changed {
            Some(spec) => {
                write_binding(hub, situation, &name, spec, &plan.moves.announcements).await
            }
            None => Ok(()),
        }
    };
    let works = write_works(hub, situation, &plan.works, plan.binding.as_ref().map(|_| &name));
    let keeps_clusters =
        stored.zip(changed).is_some_and(|(old, new)| old.spec.clusters == new.clusters);
    let is_done = if keeps_clusters {
        // No decision about clusters needs storing first, so an edit need not wait for its binding.
        let (works, binding) = match plan.works.len() {
            1..=FEW if !hub.queues.place.has_backlog() => {
                let works = works.await;
                tokio::time::sleep(HEAD_START).await;
                (works, binding.await)
            }
            _ => tokio::join!(works, binding),
        };
        binding.and(works)?
    } else {
        binding.await?;
        works.await?
    };
    if !is_done {
        return Ok(false);
    }

    if let Some(binding) = stored.filter(|_| plan.binding.is_none()) {
        hub.delete(binding).await?;
    }
    if let Some(marks) = plan.marks.filter(|marks| !marks.finalizer) {
        found(mark(hub, &marks).await)?;
    }
    Ok(true)
}

/// The stored metadata, or new, with our annotations brought up to date.
fn metadata(
    stored: Option<&ObjectMeta>,
    name: &NamespacedName,
    ours: &[&str],
    annotations: BTreeMap<String, String>,
) -> ObjectMeta {
    let mut metadata = stored.cloned().unwrap_or_else(|| ObjectMeta {
        namespace: Some(name.namespace.clone()).filter(|namespace| !namespace.is_empty()),
        name: Some(name.name.clone()),
        ..ObjectMeta::default()
    });
    let all = metadata.annotations.get_or_insert_default();
    all.retain(|key, _| !ours.contains(&key.as_str()));
    all.extend(annotations);
    metadata
}

async fn write_binding(
    hub: &Arc<Hub>,
    situation: &Situation,
    name: &NamespacedName,
    spec: &BindingSpec,
    announcements: &[Announcement],
) -> Result<(), ApiError> {
    let stored = situation.binding.as_ref().map(|binding| &binding.metadata);
    let metadata =
        metadata(stored, name, &keys::CLAIM, claim_annotations(spec.towline.policy.as_ref()));
    let stored = hub.save::<_, BindingStatus>(&metadata, spec).await?;
    for announcement in announcements {
        hub.events.publish(
            Binding::kind(!name.namespace.is_empty()),
            &stored.metadata,
            announcement.clone(),
        );
    }
    Ok(())
}

/// One cluster's failure stops no other. While other templates wait, it ends after a slice. Says
/// whether it got to the end.
async fn write_works(
    hub: &Arc<Hub>,
    situation: &Situation,
    changes: &BTreeMap<String, WorkChange>,
    binding: Option<&NamespacedName>,
) -> Result<bool, ApiError> {
    let (written, slice) = (&AtomicUsize::new(0), SLICE.max(changes.len() / SLICE));
    let write = |(cluster, change)| async move {
        if written.load(Ordering::Relaxed) >= slice && hub.queues.place.has_backlog() {
            return None;
        }
        let _turn = if changes.len() > FEW { Some(hub.fan_out.acquire().await) } else { None };
        let outcome = write_work(hub, situation, cluster, change, binding).await;
        written.fetch_add(outcome.is_ok().into(), Ordering::Relaxed);
        Some(outcome)
    };
    // The longest unwritten go first, so that edits between slices cannot starve the last clusters.
    let mut due: Vec<_> =
        changes.iter().map(|(cluster, change)| (cluster.as_str(), change)).collect();
    due.sort_by_cached_key(|(cluster, _)| {
        situation.works.get(*cluster)?.metadata.resource_version.as_ref()?.parse::<u64>().ok()
    });
    let writes: Vec<_> = due.into_iter().map(write).collect();
    let outcomes: Vec<_> =
        futures::stream::iter(writes).buffer_unordered(CONCURRENCY).collect().await;
    // A failure is for the last slice to report, or its backoff would slow the others.
    let Some(outcomes) = outcomes.into_iter().collect::<Option<Vec<_>>>() else { return Ok(false) };
    outcomes
        .into_iter()
        .filter_map(Result::err)
        .min_by_key(ApiError::is_conflict)
        .map_or(Ok(true), Err)
}

async fn write_work(
    hub: &Arc<Hub>,
    situation: &Situation,
    cluster: &str,
    change: &WorkChange,
    binding: Option<&NamespacedName>,
) -> Result<(), ApiError> {
    let stored = situation.works.get(cluster);
    let spec = match (change, stored) {
        (WorkChange::Write(spec), _) => spec,
        (WorkChange::Delete, Some(work)) => return hub.delete(work).await,
        (WorkChange::Delete, None) => return Ok(()),
    };
    let name = stored.map(|work| work.reference()).unwrap_or_else(|| {
        let (state, namespace) = (hub.state.lock(), execution_namespace(cluster));
        let taken = |name: &str| {
            state
                .works
                .get(&Name::new(&namespace, name))
                .is_some_and(|work| *work.key() != situation.key)
        };
        NamespacedName { name: work_name(&situation.key, taken), namespace }
    });
    let metadata =
        metadata(stored.map(|work| &work.metadata), &name, &[], binding_annotations(binding));
    hub.save::<_, WorkStatus>(&metadata, spec).await.map(drop)
}
