//! Carries out one template's plan: its finalizer and claim, its binding, and its Works.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use kube::Client;
use kube::core::Status;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use towline_api::binding::Binding;
use towline_api::keys;
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::policy::Policy;
use towline_kube::api::{ApiError, found};
use towline_kube::queue::{Backlog, Next, Turnstiles};
use towline_kube::rate_limit::RateLimiter;
use towline_plan::index::workloads_first::awaits_workloads;
use towline_plan::model::{
    ClusterCopy, CopySpec, Plan, Situation, WorkChange, binding_annotations, claim_annotations,
    earliest,
};
use towline_plan::pacing;
use towline_plan::placement::large::{held_manifests, oversized_works};
use towline_plan::placement::plan;
use towline_plan::placement::policy_name::{misnamed_works, named_policy};
use towline_plan::removal::confirmation::{
    PolicyVersion, is_needed_after_all, is_policy_as_planned, is_template_as_planned,
    may_be_deleted_with_its_crd,
};
use towline_plan::removal::preconditions::{Preconditions, preconditions};
use towline_plan::status::template_events::{of_claim, of_placement};

use super::scripts::ScriptRunner;
use super::templates::TemplateClient;
use crate::ha::HubClock;
use crate::queues::CONCURRENCY;
use crate::storage::manifests::ManifestStore;
use crate::storage::store::{self, Store, new_metadata};
use crate::watch::SharedIndex;

/// No API server takes a larger request, and an order must fit in one message.
const MAX_MANIFEST_BYTES: usize = 3 << 20;

pub(crate) struct Placement {
    pub(crate) client: Client,
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) clock: Arc<HubClock>,
    pub(crate) templates: TemplateClient,
    pub(crate) bindings: Store<Binding>,
    pub(crate) works: Store<ClusterCopy>,
    pub(crate) manifests: Arc<ManifestStore>,
    pub(crate) scripts: Arc<ScriptRunner>,
    /// Of the placement queue.
    pub(crate) backlog: Backlog,
    /// Limits how often a failover or a failback starts.
    pub(crate) moves: RateLimiter<()>,
    /// Shared by the Work writes of all templates that go to many clusters.
    pub(crate) fan_out: Semaphore,
    /// Lets a few of those templates write at a time. If all shared the writes, each would keep its place in
    /// the queue until all had finished, and no other template could start.
    pub(crate) fan_out_turns: Semaphore,
    /// Lets one workload with workload affinity choose at a time, in each namespace.
    pub(crate) choosers: Turnstiles,
}

/// A grouped workload's turn to choose. It lasts from reading its peers until its binding is in the index.
type Turn = Option<OwnedSemaphorePermit>;

#[derive(PartialEq)]
enum Progress {
    Complete,
    /// The pass ended early, to let other templates have their turn.
    Yielded,
}

impl Placement {
    #[tracing::instrument(name = "placement", skip_all, fields(template = %key))]
    pub(crate) async fn reconcile(self: Arc<Self>, key: ObjectKey) -> Next {
        let (mut situation, turn) = match self.read_in_turn(&key).await {
            Ok(read) => read,
            Err(next) => return next,
        };
        let outcome = self.place(&mut situation, turn).await;
        let error = match &outcome {
            // A conflict only means that the cache was behind.
            Err(error) if !error.is_conflict() => Some(towline_proto::tidy(&error.to_string())),
            _ => None,
        };
        self.index.update(|index| {
            if error.is_some() && index.write_error(&key) != error.as_deref() {
                tracing::warn!(%key, error, "cannot store a placement; trying again");
            }
            index.set_write_error(&situation, error)
        });
        outcome.unwrap_or(Next::Retry)
    }

    /// An error says what becomes of the key, which cannot be planned now.
    async fn read_in_turn(&self, key: &ObjectKey) -> Result<(Situation, Turn), Next> {
        let read = || self.index.read().situation(key, self.clock.read()).ok_or(Next::Done);
        let situation = read()?;
        if !situation.peers.is_grouped {
            return Ok((situation, None));
        }
        let turn = self.choosers.enter(key.namespace.clone()).await.map_err(Next::After)?;
        Ok((read()?, Some(turn)))
    }

    async fn place(&self, situation: &mut Situation, turn: Turn) -> Result<Next, ApiError> {
        if let Some(template) = may_be_deleted_with_its_crd(situation) {
            situation.deleted_with_crd = self.templates.is_deleted_with_its_crd(template).await?;
        }
        let planned =
            self.scripts.decide(situation, |situation| self.plan_within_move_limit(situation));
        let mut plan = match planned.await {
            Ok(plan) => plan,
            Err(wait) => return Ok(Next::After(wait)),
        };
        self.index.update(|index| index.note_plan(situation, &plan));
        if awaits_workloads(&self.index.read(), situation, &plan) {
            return Ok(Next::After(pacing::WAIT_FOR_WORKLOADS));
        }
        let mut fan_out_turn = None;
        if let Some(preconditions) = preconditions(situation, &plan) {
            // The turn comes first, or the answer would grow old while the pass waits for it.
            fan_out_turn = self.fan_out_turn(&plan).await;
            if !self.still_hold(situation, &preconditions).await?
                || !self.is_still_unneeded(situation, &plan)
            {
                return Ok(Next::Retry);
            }
        }
        plan.manifests.extend(held_manifests(situation));
        // A manifest that cannot be stored costs the way back, and must not hold up a failover too.
        let stored = self.manifests.store_missing(&plan.manifests).await;
        plan.works.extend(misnamed_works(situation, &plan));
        plan.works.extend(oversized_works(situation, &plan));
        Ok(match self.carry_out(situation, &plan, turn, fan_out_turn).await? {
            Progress::Complete => {
                stored.map(|()| plan.wake_after.map_or(Next::Done, Next::After))?
            }
            Progress::Yielded => Next::After(Duration::ZERO),
        })
    }

    /// `None` if the plan needs none.
    async fn fan_out_turn(&self, plan: &Plan) -> Option<SemaphorePermit<'_>> {
        if !pacing::is_fan_out(plan.works.len()) {
            return None;
        }
        self.fan_out_turns.acquire().await.ok()
    }

    /// A plan that wants to start a move is made again if the rate limit allows one.
    fn plan_within_move_limit(&self, situation: &mut Situation) -> Plan {
        let mut unmoved = plan(situation);
        if !unmoved.moves.queued {
            return unmoved;
        }
        if let Err(wait) = self.moves.take(&(), 1) {
            unmoved.wake_after = earliest(unmoved.wake_after, Some(wait));
            return unmoved;
        }
        situation.may_move = true;
        plan(situation)
    }

    /// Reads past the caches what an order to delete rests on.
    async fn still_hold(
        &self,
        situation: &Situation,
        preconditions: &Preconditions,
    ) -> Result<bool, ApiError> {
        for name in &preconditions.policies {
            let live = store::read::<Policy>(&self.client, name).await?.map(|live| PolicyVersion {
                uid: live.metadata.uid.unwrap_or_default(),
                generation: live.metadata.generation.unwrap_or_default(),
            });
            if !is_policy_as_planned(situation, name, live) {
                return Ok(false);
            }
        }
        for key in &preconditions.templates {
            let cached = if *key == situation.key {
                situation.versions.first().cloned()
            } else {
                self.index.read().templates().versions(key).next().cloned()
            };
            // A template that is gone has left its order on the binding.
            let Some(cached) = cached else { continue };
            let live = self.templates.read(&cached).await?;
            if !live.is_some_and(|live| is_template_as_planned(situation, &cached, &live)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_still_unneeded(&self, situation: &Situation, plan: &Plan) -> bool {
        let now = self.index.read().situation(&situation.key, self.clock.read());
        now.is_some_and(|now| !is_needed_after_all(situation, plan, &now))
    }

    /// The order of these writes makes a crash between any two of them safe. No Work exists without
    /// the finalizer and the binding, and neither of those goes before every order is stored.
    async fn carry_out<'a>(
        &'a self,
        situation: &Situation,
        plan: &Plan,
        turn: Turn,
        mut fan_out_turn: Option<SemaphorePermit<'a>>,
    ) -> Result<Progress, ApiError> {
        if plan.is_settled(situation) {
            return Ok(Progress::Complete);
        }
        if let Some(update) = plan.metadata.as_ref().filter(|update| update.finalizer) {
            self.templates.update_metadata(update).await?;
            self.bindings.events.publish_on_template(&update.template, of_claim(situation, update));
        }
        let binding = self.write_binding(situation, plan).await?;
        drop(turn);
        let mut annotations = binding_annotations(binding.as_ref());
        annotations.extend(claim_annotations(named_policy(plan)));
        if fan_out_turn.is_none() {
            fan_out_turn = self.fan_out_turn(plan).await;
        }
        if self.write_works(situation, &plan.works, &annotations).await? == Progress::Yielded {
            return Ok(Progress::Yielded);
        }
        drop(fan_out_turn);
        if let (Some(stored), None) = (&situation.binding, &plan.binding) {
            self.bindings.delete(stored).await?;
        }
        if let Some(update) = plan.metadata.as_ref().filter(|update| !update.finalizer) {
            found(self.templates.update_metadata(update).await)?;
        }
        Ok(Progress::Complete)
    }

    /// Returns the name of the planned binding, if the plan has one.
    async fn write_binding(
        &self,
        situation: &Situation,
        plan: &Plan,
    ) -> Result<Option<NamespacedName>, ApiError> {
        let Some(spec) = &plan.binding else { return Ok(None) };
        if !plan.changes_binding(situation) {
            return Ok(situation.binding.as_ref().map(|stored| stored.reference()));
        }
        let mut metadata = match &situation.binding {
            Some(stored) => stored.metadata.clone(),
            None => new_metadata(self.index.read().bindings().free_name(&situation.key)),
        };
        let annotations = metadata.annotations.get_or_insert_default();
        annotations.retain(|key, _| !keys::CLAIM.contains(&key.as_str()));
        annotations.extend(claim_annotations(spec.towline.policy.as_ref()));
        let stored = self.bindings.save(&metadata, spec).await?;
        for event in &plan.moves.events {
            self.bindings.events.publish(&stored, event.clone());
        }
        if let Some(template) = situation.template() {
            self.bindings.events.publish_on_template(template, of_placement(situation, plan));
        }
        Ok(Some(stored.reference()))
    }

    /// One cluster's failure stops no other. While other templates wait, it ends after a share of them.
    async fn write_works(
        &self,
        situation: &Situation,
        changes: &BTreeMap<String, WorkChange>,
        annotations: &BTreeMap<String, String>,
    ) -> Result<Progress, ApiError> {
        let written = &AtomicUsize::new(0);
        let share = pacing::works_per_pass(changes.len());
        let is_fan_out = pacing::is_fan_out(changes.len());
        let others_may_wait =
            || self.backlog.exists() || is_fan_out && self.fan_out_turns.available_permits() == 0;
        let write = |(cluster, change)| async move {
            if written.load(Ordering::Relaxed) >= share && others_may_wait() {
                return Ok(Progress::Yielded);
            }
            let _permit = if is_fan_out { Some(self.fan_out.acquire().await) } else { None };
            self.write_work(situation, cluster, change, annotations).await?;
            written.fetch_add(1, Ordering::Relaxed);
            Ok(Progress::Complete)
        };
        // The longest unwritten go first, so that edits between passes cannot starve the last clusters.
        let mut due: Vec<_> =
            changes.iter().map(|(cluster, change)| (cluster.as_str(), change)).collect();
        due.sort_by_cached_key(|(cluster, _)| {
            situation.copies.get(*cluster)?.metadata.resource_version.as_ref()?.parse::<u64>().ok()
        });
        let writes: Vec<_> = due.into_iter().map(write).collect();
        let outcomes: Vec<Result<_, ApiError>> =
            futures::stream::iter(writes).buffer_unordered(CONCURRENCY).collect().await;
        // A failure is for the last pass to report, or its backoff would slow the other clusters.
        if outcomes.iter().any(|outcome| matches!(outcome, Ok(Progress::Yielded))) {
            return Ok(Progress::Yielded);
        }
        let errors = outcomes.into_iter().filter_map(Result::err);
        errors.min_by_key(ApiError::is_conflict).map_or(Ok(Progress::Complete), Err)
    }

    async fn write_work(
        &self,
        situation: &Situation,
        cluster: &str,
        change: &WorkChange,
        annotations: &BTreeMap<String, String>,
    ) -> Result<(), ApiError> {
        let stored = situation.copies.get(cluster);
        let spec = match (change, stored) {
            (WorkChange::Write(spec), _) => spec,
            (WorkChange::Delete, Some(work)) => return self.works.delete(work).await,
            (WorkChange::Delete, None) => return Ok(()),
        };
        let mut metadata = match stored {
            Some(stored) => stored.metadata.whole(),
            None => new_metadata(self.index.read().works().free_name(cluster, &situation.key)),
        };
        let own = metadata.annotations.get_or_insert_default();
        own.retain(|key, _| !keys::CLAIM.contains(&key.as_str()));
        own.extend(annotations.clone());
        let bytes = spec.manifest.json().len();
        if bytes > MAX_MANIFEST_BYTES {
            let why =
                format!("its manifest has {bytes} bytes as JSON, and a member takes at most 3 MiB");
            return Err(ApiError::Refused(
                Status::failure(&why, "RequestEntityTooLarge").with_code(413).boxed(),
            ));
        }
        let (spec, apart) = CopySpec::clone(spec).into_stored();
        self.manifests.store_missing(apart.map(Arc::new).as_slice()).await?;
        self.works.save(&metadata, &spec).await.map(drop)
    }
}
