//! One pass over one object: asks for a step, performs it, notes the answer, and asks again.

use k8s_openapi::api::core::v1::ServiceAccount;
use kube::Api;
use kube::api::ListParams;
use serde_json::Value;
use towline_kube::api::{ApiError, call, found};

use super::dependents::{Search, SearchError, pods_not_ended};
use super::writer::{Run, Writer};
use super::{old_pods, removal, unmanaged_workloads};
use crate::agent::Agent;
use crate::desired::{ObjectState, Task};
use crate::object::LiveObject;
use crate::reconcile::decide::{Failure, Input, Now, Observed, Seen, Step, Verdict, record_write};

/// Several times what any order takes.
const MAX_STEPS: usize = 64;

pub(crate) struct Pass<'a> {
    agent: &'a Agent,
    task: &'a Task,
    pub(crate) state: ObjectState,
    pub(crate) observed: Observed,
}

fn now() -> Now {
    Now { instant: tokio::time::Instant::now(), seconds: jiff::Timestamp::now().as_second() }
}

/// A slow script must not hold up the runtime's other tasks, such as the heartbeat.
fn may_run_scripts<T>(task: &Task, work: impl FnOnce() -> T) -> T {
    if task.order.rules.is_some() { tokio::task::block_in_place(work) } else { work() }
}

impl<'a> Pass<'a> {
    pub(crate) fn new(agent: &'a Agent, task: &'a Task) -> Self {
        Self { agent, task, state: task.state.clone(), observed: Observed::default() }
    }

    pub(crate) async fn run(
        &mut self,
        decide: fn(&Input, &mut ObjectState) -> Result<Step, Failure>,
    ) -> Result<Verdict, Failure> {
        let Self { agent, task, .. } = *self;
        for _ in 0..MAX_STEPS {
            self.observed.is_superseded = !agent.desired.is_current(&task.id, &task.order);
            let input = Input::new(task, &agent.options, &self.observed, now());
            let step = may_run_scripts(task, || decide(&input, &mut self.state))?;
            if let Some(verdict) = self.perform(step).await? {
                return Ok(verdict);
            }
        }
        Err(Failure::Refused(format!("the agent came to no end in {MAX_STEPS} steps")))
    }

    /// Returns the verdict, if this step ends the pass.
    async fn perform(&mut self, step: Step) -> Result<Option<Verdict>, Failure> {
        let Self { agent, task, .. } = *self;
        let id = &task.id;
        match step {
            Step::LookUp => {
                self.observed.kind = Seen::Absent;
                if let Some(watched) = agent.managed.get(id, &task.order.version).await? {
                    self.observed.kind = Seen::Present(watched.served);
                    self.observed.live = watched.live.as_deref().cloned();
                    self.observed.watch_failure = watched.failure;
                }
            }
            Step::Read => {
                let object = self.writer()?.get().await?;
                self.observed.record_read(id, object)?;
                self.judge_by_scripts();
            }
            Step::FindAccount(name) => {
                let accounts =
                    Api::<ServiceAccount>::namespaced(agent.client.clone(), &id.namespace);
                let account = found(call(accounts.get_metadata(&name)).await)?;
                self.observed.account = account.map(drop).into();
            }
            Step::FindAutoscaler => {
                let found = agent.autoscalers.find(id, agent.options.scope_of(id)).await;
                self.observed.autoscaler = found.map_err(cannot_see_autoscalers)?.into();
            }
            Step::DryRunCreate(body) => {
                let answer = self.writer()?.post(body, Run::Dry).await;
                self.observed.dry_run_create = Some(answer.map(drop));
            }
            Step::DryRun(overwrite) => {
                self.observed.dry_run = Some(self.writer()?.overwrite(overwrite, Run::Dry).await);
            }
            Step::DryRunPatch(patch) => {
                self.observed.dry_run_patch = Some(self.writer()?.edit(patch, Run::Dry).await);
            }
            Step::Write { write, repairs } => match self.writer()?.write(write).await {
                Ok(answer) => {
                    let written = LiveObject::new(id, &answer);
                    let input = Input::new(task, &agent.options, &self.observed, now());
                    record_write(&input, &mut self.state, &answer, &written, repairs);
                    self.note_written(answer, written);
                }
                Err(refusal) => self.observed.refusal = Some(refusal),
            },
            Step::Restore(patch) => {
                self.observed.restored = Some(self.writer()?.edit(patch, Run::Real).await?);
                self.observed.refusal = None;
            }
            Step::HandOver(patch) => {
                let answer = self.writer()?.edit(patch, Run::Real).await?;
                self.observed.live = Some(LiveObject::new(id, &answer));
                self.observed.object = Seen::Present(answer);
                self.judge_by_scripts();
            }
            Step::Unshare(patch) => {
                let answer = self.writer()?.edit(patch, Run::Real).await?;
                let written = LiveObject::new(id, &answer);
                self.state.stored.shared = false;
                self.note_written(answer, written);
            }
            Step::Annotate { patch, through_status } => {
                let answer = self.writer()?.annotate(patch, through_status).await;
                self.note_annotated(answer);
            }
            Step::SupersedeStored => {
                agent.unmanaged.remove(id);
                self.observed.store_write = Some(agent.store.supersede(id).await);
            }
            Step::SaveState => {
                agent.desired.remember(task, self.state.clone());
                self.observed.saved = Some(agent.store.try_save(id).await);
            }
            Step::FindTarget => {
                self.observed.target = removal::find(agent, id, &task.order.version).await?.into();
            }
            Step::FindClaim(among) => {
                let mut search = Search::new(&agent.client, among);
                let claim = search.first("persistentvolumeclaims", &id.namespace).await;
                self.observed.claim = claim.map_err(cannot_see_claims)?.into();
            }
            Step::FindVolume(among) => {
                let volume = Search::new(&agent.client, among).first("persistentvolumes", "").await;
                self.observed.volume = volume.map_err(cannot_see_claims)?.into();
            }
            Step::FindUnmanagedWorkloads => {
                let found = unmanaged_workloads::find(agent, id).await;
                self.observed.unmanaged_workloads = Some(found.map_err(cannot_see_workloads)?);
            }
            Step::FindOldPod => {
                let found = old_pods::find(agent, id).await;
                self.observed.old_pod = found.map_err(cannot_see_old_pods)?.into();
            }
            Step::FindPods(among) => {
                let mut search = Search::new(&agent.client, among);
                let pods = search.pods(&id.namespace, ListParams::default()).await;
                self.observed.pods = Some(pods.map_err(cannot_see_pods)?);
            }
            Step::FindRunningPods(among) => {
                let mut search = Search::new(&agent.client, among);
                let pods = search.pods(&id.namespace, pods_not_ended()).await;
                self.observed.running_pods = Some(pods.map_err(cannot_see_pods)?);
            }
            Step::Release { served, resource_version, annotate } => {
                removal::release(agent, &served, id, &resource_version, annotate).await?;
                self.observed.is_released = true;
            }
            Step::Delete { served, uid, cascade } => {
                let finalizers = removal::delete(agent, &served, id, uid, cascade).await?;
                self.observed.after_delete = finalizers.into();
                self.observed.pods = None;
            }
            Step::Finish(verdict) => {
                match &self.observed.kind {
                    Seen::Present(served) if verdict.watch_by_name => {
                        agent.unmanaged.add(id, served)
                    }
                    Seen::Present(_) => agent.unmanaged.remove(id),
                    Seen::Unknown | Seen::Absent => {}
                }
                return Ok(Some(*verdict));
            }
        }
        Ok(None)
    }

    /// A failure costs only the annotations. If it may pass, the object's next pass tries again.
    fn note_annotated(&mut self, answer: Result<(), ApiError>) {
        self.observed.has_annotated = true;
        if let Err(error) = answer {
            tracing::debug!(object = %self.task.id, code = error.code(), "cannot name the policy");
            if !matches!(error.code(), Some(400 | 403 | 422)) {
                return;
            }
        }
        let uid = self.observed.live.as_ref().map(|live| live.uid.clone());
        self.state.annotated = uid.zip(self.task.order.policy.clone());
    }

    fn judge_by_scripts(&mut self) {
        may_run_scripts(self.task, || self.observed.judge_by_scripts(self.task));
    }

    fn writer(&self) -> Result<Writer<'a>, Failure> {
        let Seen::Present(served) = &self.observed.kind else { return Err(Failure::Conflict) };
        let id = &self.task.id;
        let api = served.api(&self.agent.client, &id.namespace);
        Ok(Writer { api, name: &id.name, leadership: &self.agent.leadership })
    }

    /// Notes the object as a write left it. Earlier dry runs were of another version.
    fn note_written(&mut self, answer: Value, written: LiveObject) {
        self.agent.managed.record_write(&self.task.id, &self.task.order.version, written.clone());
        self.observed.live = Some(written);
        self.observed.object = Seen::Present(answer);
        self.judge_by_scripts();
        self.observed.is_written = true;
        self.observed.dry_run = None;
        self.observed.dry_run_patch = None;
    }
}

fn cannot_see_claims(error: SearchError) -> Failure {
    Failure::Refused(format!(
        "it is not deleted until the agent can see whether that would cost a volume claim: {error}"
    ))
}

fn cannot_see_workloads(error: SearchError) -> Failure {
    Failure::Refused(format!(
        "it is not deleted until the agent can see whether a workload with no Work needs it: {error}"
    ))
}

fn cannot_see_old_pods(error: SearchError) -> Failure {
    Failure::Refused(format!(
        "it is not deleted until the agent can see whether a pod still uses it: {error}"
    ))
}

fn cannot_see_pods(error: SearchError) -> Failure {
    Failure::Refused(format!("the agent cannot see whether it still has pods: {error}"))
}

fn cannot_see_autoscalers(error: ApiError) -> Failure {
    Failure::Refused(format!("the agent cannot see whether an autoscaler sets its count: {error}"))
}
