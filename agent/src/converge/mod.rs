//! Brings one object to its order, or says how it differs and why it is left so.

mod write;

use std::sync::Arc;

use serde_json::Value;
use towline_proto::v1::{Finding, Health, Intent, ObjectId, Order, Outcome, Report, TakeOver};
use towline_resources::builtin::is_made_by_kubernetes;
use towline_runtime::queue::Next;

use crate::drift::{missing, take_live_values};
use crate::holdings::Task;
use crate::live::Live;
use crate::marks::{mark, placed_by_karmada};
use crate::memory::{Checked, Memory};
use crate::reconcile::{Failure, is_namespace};
use crate::watches::Watched;
use crate::writer::Writer;
use crate::{Agent, manifest, remove};

/// One pass over one object.
pub(crate) struct Attempt<'a> {
    agent: &'a Arc<Agent>,
    id: &'a ObjectId,
    task: &'a Task,
    watched: Watched,
    pub(crate) order: &'a Order,
    pub(crate) memory: &'a mut Memory,
    pub(crate) writer: Writer,
    /// The whole object, once it has been read.
    object: &'a mut Option<Value>,
    /// The object as last seen.
    live: Option<Live>,
    next: Next,
}

/// `object` is left holding what was read of the member's object, whose Secret values an error may
/// quote.
pub(crate) async fn converge(
    agent: &Arc<Agent>,
    id: &ObjectId,
    task: &Task,
    memory: &mut Memory,
    object: &mut Option<Value>,
) -> Result<(Report, Next), Failure> {
    let order = &*task.order;
    let Some(watched) = agent.watched(id, &order.version).await? else {
        let api_version = [id.group.as_str(), &order.version].join("/");
        let unserved = format!(
            "the member does not serve kind {} in {}",
            id.kind,
            api_version.trim_start_matches('/')
        );
        if order.intent() != Intent::Compare {
            return Err(Failure::Missing(unserved));
        }
        memory.note(Some(missing()), now());
        return Ok((
            Report {
                message: unserved,
                diff: memory.stored.finding.clone(),
                ..absent(Outcome::Compared)
            },
            Next::Retry,
        ));
    };
    if watched.served.namespaced == id.namespace.is_empty() {
        let scope = if watched.served.namespaced { "namespaced" } else { "cluster-scoped" };
        return Err(Failure::Refused(format!(
            "kind {} is {scope} on the member, but not in the manifest",
            id.kind
        )));
    }
    let writer = Writer {
        api: watched.served.api(&agent.client, &id.namespace),
        name: id.name.clone(),
        turn: agent.turn.clone(),
    };
    let live = watched.live.as_deref().cloned();
    let mut attempt =
        Attempt { agent, id, task, watched, order, memory, writer, object, live, next: Next::Done };
    let mut report = attempt.run().await?;

    // What the kind's watch does not show is watched by name.
    let Attempt { watched, live, next, .. } = attempt;
    agent.observe(
        id,
        (!live.is_some_and(|live| live.labelled) && !report.ended).then_some(&watched.served),
    );
    report.resource = watched.served.resource.plural;
    if let Some(why) = watched.blind.filter(|_| report.outcome() == Outcome::Applied) {
        (report.health, report.message) =
            (Health::Unknown.into(), format!("the agent cannot watch this kind: {why}"));
    }
    Ok((report, next))
}

pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn absent(outcome: Outcome) -> Report {
    Report {
        outcome: outcome.into(),
        health: Health::Failed.into(),
        message: "the object does not exist on the member".into(),
        ..Report::default()
    }
}

fn kubernetes_own() -> Report {
    Report {
        outcome: Outcome::Failed.into(),
        message: "Kubernetes itself makes this object, so Towline never writes or deletes it"
            .into(),
        ..Report::default()
    }
}

impl Attempt<'_> {
    async fn run(&mut self) -> Result<Report, Failure> {
        if self.live.is_none() {
            let is_new = self.order.intent() == Intent::Apply
                && self.memory.stored.uid.is_empty()
                && self.order.ending.is_none()
                && !self.order.was_applied;
            // A new object needs no read first. Anything else may be there without our label.
            if is_new && !self.task.tried && !is_namespace(self.id) {
                match self.create().await {
                    Err(Failure::Overtaken) => {}
                    outcome => return outcome,
                }
            }
            self.fetch().await?;
        }
        match (self.order.intent(), self.live.clone()) {
            (Intent::Compare, live) => {
                self.check(None).await?;
                let report =
                    live.map_or(absent(Outcome::Compared), |live| live.report(Outcome::Compared));
                Ok(Report { diff: self.memory.stored.finding.clone(), ..report })
            }
            (Intent::Suspend, live) => self.when_suspended(live).await,
            (_, None) => self.when_absent().await,
            (_, Some(live)) if live.made_by_kubernetes => self.when_kubernetes_own(&live).await,
            (_, Some(live)) if self.memory.owns(&live) => self.when_own(live).await,
            (_, Some(live)) => self.when_foreign(live).await,
        }
    }

    /// Says how the object stands, and writes nothing.
    async fn when_suspended(&mut self, live: Option<Live>) -> Result<Report, Failure> {
        let Some(live) = live.filter(|live| self.memory.owns(live)) else {
            return Ok(Report { outcome: Outcome::Suspended.into(), ..Report::default() });
        };
        if live.applied_hash != self.order.manifest_hash {
            return Ok(live.report(Outcome::Suspended));
        }
        self.check(Some(&live)).await?;
        Ok(Report { drift: self.memory.stored.finding.clone(), ..live.report(Outcome::Applied) })
    }

    async fn when_kubernetes_own(&mut self, live: &Live) -> Result<Report, Failure> {
        // An earlier release may have taken it over.
        if live.labelled && self.memory.owns(live) {
            remove::release(self.agent, self.id, self.task).await?;
        }
        self.memory.note(None, now());
        Ok(kubernetes_own())
    }

    async fn when_absent(&mut self) -> Result<Report, Failure> {
        let stored = &self.memory.stored;
        let on_hubs_word = stored.uid.is_empty() && self.order.was_applied;
        let was_applied = stored.applied_hash == self.order.manifest_hash || on_hubs_word;
        // A change to a Job's manifest is no reason to run it again.
        let has_run = !stored.applied_hash.is_empty() || on_hubs_word;
        let remembered = stored.ending.clone().filter(|_| has_run);
        if let Some(ending) = remembered.or_else(|| self.order.ending.clone()) {
            let (health, message, status) = (ending.health, ending.message, ending.status);
            return Ok(Report {
                outcome: Outcome::Applied.into(),
                health,
                message,
                status,
                ended: true,
                ..Report::default()
            });
        }
        let expires = self.id.group == "batch"
            && !self.manifest()?["spec"]["ttlSecondsAfterFinished"].is_null();
        if expires && (has_run || !self.task.confirmed) && !self.task.saw_deletion {
            let message = "the Job vanished while the agent was not looking; it may have ended and expired, so it is not run again";
            return Ok(Report {
                outcome: Outcome::Applied.into(),
                message: message.into(),
                ..Report::default()
            });
        }
        let metadata = &self.manifest()?["metadata"];
        if !was_applied || is_made_by_kubernetes(&self.id.group, &self.id.kind, metadata) {
            return self.create().await;
        }
        self.memory.checked = None;
        self.memory.note(Some(missing()), now());
        match self.drift_to_repair() {
            Ok(drift) => {
                self.create().await?;
                self.memory.count_repair(drift, now());
                self.applied().await
            }
            Err(drift) => Ok(Report { drift, ..absent(Outcome::Applied) }),
        }
    }

    async fn when_own(&mut self, live: Live) -> Result<Report, Failure> {
        let (hash, stored) = (&self.order.manifest_hash, &mut self.memory.stored);
        // A replace on the member drops the annotation, but keeps the UID.
        let replaced =
            live.applied_hash.is_empty() && stored.uid == live.uid && stored.applied_hash == *hash;
        if live.applied_hash != *hash && !replaced && !self.task.confirmed {
            return Err(Failure::AwaitingHub);
        }
        let known = stored.uid == live.uid && stored.applied_hash == *hash;
        if !known && live.applied_hash == *hash {
            // Written by an earlier run that left no baseline.
            (stored.uid, stored.applied_hash, stored.baseline, stored.ending) =
                (live.uid.clone(), hash.clone(), Vec::new(), None);
        } else if !known {
            self.refuse_rollback_that_costs_claims().await?;
            self.update(&live).await?;
            return self.applied().await;
        }
        self.memory.sure_of = Some(live.age);

        let repairable = self.check(Some(&live)).await?;
        let marks_are_off = !live.labelled || live.applied_hash != *hash;
        // An object that is being deleted is put right by making it again, once it is gone.
        if live.finalizers.is_none() && (repairable || marks_are_off) {
            match repairable.then(|| self.drift_to_repair()).transpose() {
                Ok(drift) => {
                    self.overwrite().await?;
                    // A write that changed nothing has only taught us the baseline.
                    if let Some(drift) = drift.filter(|_| {
                        self.live
                            .as_ref()
                            .is_some_and(|after| after.content_hash != live.content_hash)
                    }) {
                        self.memory.count_repair(drift, now());
                    }
                }
                Err(drift) => return Ok(Report { drift, ..live.report(Outcome::Applied) }),
            }
        }
        self.applied().await
    }

    /// The hub says that this revision was applied, and the object has another. So the hub has been
    /// restored, and no user has asked for the change.
    async fn refuse_rollback_that_costs_claims(&mut self) -> Result<(), Failure> {
        let is_stateful_set = self.id.group == "apps" && self.id.kind == "StatefulSet";
        if !self.order.was_applied || !is_stateful_set {
            return Ok(());
        }
        let wanted = self.manifest()?["spec"].clone();
        let has = self.object().await?["spec"]["replicas"].as_i64().unwrap_or(0);
        let replicas = wanted["replicas"].as_i64().unwrap_or(has);
        if replicas < has
            && wanted["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
        {
            return Err(Failure::Refused(format!(
                "going back to an earlier revision would scale it from {has} to {replicas} replicas, and delete \
                 volume claims (whenScaled: Delete); set the replicas that you want, or make any other edit to go ahead"
            )));
        }
        Ok(())
    }

    async fn when_foreign(&mut self, live: Live) -> Result<Report, Failure> {
        self.memory.stored.foreign_uid.clone_from(&live.uid);
        let from_karmada = placed_by_karmada(self.id, self.object().await?);
        let take_over = match self.order.take_over() {
            // A Namespace's labels set its pod security, which is part of the confinement.
            _ if is_namespace(self.id) && !self.agent.options.confine.is_empty() => TakeOver::Never,
            _ if from_karmada && !self.order.spare_karmadas => TakeOver::Always,
            ordered => ordered,
        };
        if take_over != TakeOver::Always
            && (take_over == TakeOver::IfNoDiff || !is_namespace(self.id))
        {
            self.check(None).await?;
        }
        let diff = self.memory.stored.finding.clone();
        let why = match take_over {
            _ if live.finalizers.is_some() => {
                "the member's own object of this name is being deleted"
            }
            TakeOver::Never => {
                "the member already has this object, and Towline did not make it; set conflictResolution: Overwrite or whenToTakeOver to take it over"
            }
            TakeOver::IfNoDiff if diff.is_some() => {
                "the member already has this object, and it differs from the template, so IfNoDiff does not take it over"
            }
            _ if !self.task.confirmed => return Err(Failure::AwaitingHub),
            _ => {
                self.memory.stored.shared = true;
                self.overwrite().await?;
                return self.applied().await;
            }
        };
        if is_namespace(self.id) && live.finalizers.is_none() {
            return Ok(Report {
                message: "the member's own Namespace is used as it is".into(),
                ..live.report(Outcome::Applied)
            });
        }
        Ok(Report {
            outcome: Outcome::Failed.into(),
            message: why.into(),
            diff,
            ..Report::default()
        })
    }

    /// The noted drift: `Ok` if it is to be repaired now, and `Err` if it is to be reported.
    fn drift_to_repair(&mut self) -> Result<Finding, Option<Finding>> {
        let drift = self.memory.stored.finding.clone().ok_or(None)?;
        if self.order.strategy.as_ref().is_some_and(|strategy| strategy.leave_drift) {
            return Err(Some(drift));
        }
        let Some(pause) = self.memory.pause() else { return Ok(drift) };
        self.next = Next::After(pause);
        Err(Some(Finding { contested: true, ..drift }))
    }

    /// The report on an object that is the agent's own, with nothing left to repair.
    async fn applied(&mut self) -> Result<Report, Failure> {
        if self.memory.stored.shared {
            self.unshare().await?;
        }
        let live = self.live.clone().ok_or(Failure::Overtaken)?;
        self.check(Some(&live)).await?;
        if let Some(ending) = live.ending() {
            self.memory.stored.ending = Some(ending);
        }
        Ok(Report { drift: self.memory.stored.finding.clone(), ..live.report(Outcome::Applied) })
    }

    /// Compares the object with the manifest, unless neither has changed since that was last done.
    /// `own` is the object if it is the agent's. Says whether a write would put something right.
    async fn check(&mut self, own: Option<&Live>) -> Result<bool, Failure> {
        let terms = self.terms(own.is_some());
        let Some(content_hash) = self.live.as_ref().map(|live| live.content_hash.clone()) else {
            self.memory.checked = None;
            self.memory.note(Some(missing()), now());
            return Ok(true);
        };
        if let Some(checked) = self
            .memory
            .checked
            .as_ref()
            .filter(|c| c.content_hash == content_hash && c.terms == terms)
        {
            return Ok(checked.repairable);
        }
        let at_baseline = own.is_some()
            && towline_proto::manifest_hash(&self.memory.stored.baseline) == content_hash;
        let (found, repairable) =
            if at_baseline && !self.compares_fully() && self.no_longer_ignored().is_empty() {
                (None, false)
            } else {
                self.compare(own.is_some()).await?
            };
        self.memory.note(found, now());
        self.memory.checked = Some(Checked { content_hash, terms, repairable });
        Ok(repairable)
    }

    /// Everything besides the object that a comparison depends on.
    fn terms(&self, own: bool) -> String {
        let strategy =
            self.order.strategy.as_ref().map(prost::Message::encode_to_vec).unwrap_or_default();
        towline_proto::manifest_hash(
            &[self.order.manifest_hash.as_bytes(), &[own.into()], &strategy].concat(),
        )
    }

    pub(crate) fn compares_fully(&self) -> bool {
        self.order.strategy.as_ref().is_some_and(|strategy| strategy.full_comparison)
    }

    pub(crate) fn ignored(&self) -> &[String] {
        self.order.strategy.as_ref().map_or(&[], |strategy| &strategy.ignore_paths)
    }

    pub(crate) fn no_longer_ignored(&self) -> Vec<String> {
        let before = self.live.iter().flat_map(|live| &live.ignored);
        before.filter(|path| !self.ignored().contains(path)).cloned().collect()
    }

    fn manifest(&self) -> Result<Value, Failure> {
        manifest::read(self.id, &self.order.manifest).ok_or_else(malformed)
    }

    /// What to send: the manifest, with the live values of what is ignored, and the agent's marks.
    pub(crate) fn body(&self, live: Option<&Value>) -> Result<Value, Failure> {
        let mut body = self.manifest()?;
        if let Some(live) = live {
            take_live_values(&mut body, live, self.ignored());
        }
        mark(&mut body, self.id, &self.order.manifest_hash, self.ignored())
            .ok_or_else(malformed)?;
        Ok(body)
    }

    pub(crate) fn is_merged(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.merged)
    }

    async fn fetch(&mut self) -> Result<(), Failure> {
        *self.object = self.writer.get().await?;
        self.live = self.object.as_ref().map(|object| Live::new(self.id, object));
        Ok(())
    }

    /// The whole object, which must still be what the decisions so far were made on.
    pub(crate) async fn object(&mut self) -> Result<&Value, Failure> {
        if self.object.is_none() {
            let before = self.live.clone();
            self.fetch().await?;
            match (before, &mut self.live) {
                // A read can show one version otherwise than a watch or a write's answer did, since
                // defaults are put in and taken out on the way. It is still that version.
                (Some(before), Some(read))
                    if read.uid == before.uid
                        && (read.resource_version == before.resource_version
                            || read.content_hash == before.content_hash) =>
                {
                    read.content_hash = before.content_hash;
                }
                _ => return Err(Failure::Overtaken),
            }
        }
        self.object.as_ref().ok_or(Failure::Overtaken)
    }
}

fn malformed() -> Failure {
    Failure::Refused("the manifest is not a Kubernetes object".into())
}
