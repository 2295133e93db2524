//! How each cluster stands, as a binding's status tells it.

use towline_api::binding::BindingSpec;
use towline_api::status::{APPLIED, AVAILABLE, DEGRADED, DIFF_REPORTED, DRIFTED, READY, Truth};
use towline_api::work::{CopyState, ManifestStatus};
use towline_diff::secret::REDACTED;

use crate::application::proof::{
    Obstacle, can_be_idle, is_idle, missing_dependency, missing_support, obstacle, shortfall,
};
use crate::model::{
    ClusterCopy, Plan, Reason, ReleaseWait, Situation, Wait, is_caller, needs_seal, some_of,
    why_not_ready,
};
use crate::removal::deletion::held_for;
use crate::removal::order::must_finish_removal;

/// Worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    OverrideFailed,
    /// A PlacementLimit keeps the current revision from it.
    OutsideLimit,
    Failed,
    Unreachable,
    /// The release that has the current revision was rolled back.
    RolledBack,
    /// Has drift that is not put right, or under ReportDiff, a diff.
    Differs,
    Unhealthy,
    /// Healthy itself, but without something that it needs.
    DependencyNotReady,
    /// Applied, but the agent cannot tell its health.
    HealthUnknown,
    /// The current revision is not stored, or not answered, yet.
    Pending,
    /// Override policies that it must have do not exist.
    WaitingForOverrides,
    /// Its turn in a rollout or a move has not come.
    Waiting,
    /// The release that has the current revision has not reached it, for this reason.
    WaitingForRelease(Reason),
    Suspended,
    /// It is a webhook configuration or an APIService, and its backend is not ready.
    WaitingForBackend,
    /// It is to leave, after another object.
    WaitingToRemove,
    Leaving,
    Ready,
}

impl Readiness {
    pub fn reason(self, only_compares: bool) -> Reason {
        match self {
            Self::OverrideFailed => Reason::OverrideFailed,
            Self::OutsideLimit => Reason::OutsideLimit,
            Self::Failed if only_compares => Reason::FailedToReportDiff,
            Self::Failed => Reason::AppliedFailed,
            Self::Unreachable => Reason::ClusterNotReady,
            Self::Differs if only_compares => Reason::FoundDiff,
            Self::Differs => Reason::Drifted,
            Self::Unhealthy => Reason::Unhealthy,
            Self::DependencyNotReady => Reason::DependencyNotReady,
            Self::HealthUnknown => Reason::HealthUnknown,
            Self::Pending => Reason::Applying,
            Self::WaitingForOverrides => Reason::WaitingForOverrides,
            Self::Waiting => Reason::RolloutWaiting,
            Self::RolledBack => Reason::RolledBack,
            Self::WaitingForRelease(reason) => reason,
            Self::Suspended => Reason::SuspendDispatching,
            Self::WaitingForBackend => Reason::WaitingForBackend,
            Self::WaitingToRemove => Reason::WaitingToRemove,
            Self::Leaving => Reason::Removing,
            Self::Ready => Reason::Ready,
        }
    }
}

pub struct CopyStatus<'a> {
    pub cluster: &'a str,
    pub(super) stored: Option<&'a ClusterCopy>,
    /// The stored copy, if it is as the plan wants it.
    pub(super) current: Option<&'a ClusterCopy>,
    pub readiness: Readiness,
    /// Why it is not Ready.
    pub message: String,
}

impl<'a> CopyStatus<'a> {
    /// Of a cluster that should have a copy. `write_error` is why the plan could not be stored.
    pub fn of_target(
        cluster: &'a str,
        situation: &'a Situation,
        plan: &Plan,
        write_error: Option<&str>,
    ) -> Self {
        let stored = situation.copy(cluster);
        let wait = plan.waits.get(cluster);
        let is_as_planned = wait.is_none() && !plan.works.contains_key(cluster);
        let current = if is_as_planned { situation.kept_copy(cluster) } else { None };
        let held = wait.map(|wait| waiting(situation, plan, cluster, wait));
        let (readiness, message) = match (held, why_not_ready(&situation.fleet, cluster), current) {
            // A failure on the hub is worse than a cluster that is out of touch.
            (Some(held), ..) if held.0 < Readiness::Unreachable => held,
            (_, Some(why), _) => (Readiness::Unreachable, why.into()),
            (Some(held), ..) => held,
            (None, None, Some(copy)) => reported(situation, plan, copy),
            (None, None, None) => unsent(stored, write_error),
        };
        Self { cluster, stored, current, readiness, message }
    }

    /// Of a cluster that has a copy, and should not.
    pub fn of_leaving(
        copy: &'a ClusterCopy,
        binding: &BindingSpec,
        situation: &Situation,
        plan: &Plan,
    ) -> Self {
        let cluster = copy.cluster();
        if let Some(wait @ Wait::Removal(_)) = plan.waits.get(cluster) {
            let (readiness, message) = waiting(situation, plan, cluster, wait);
            return Self { cluster, stored: Some(copy), current: None, readiness, message };
        }
        let is_ordered = copy.spec.is_removal();
        let message = if is_ordered {
            being_removed(situation, copy)
        } else {
            staying(situation, binding, copy)
        };
        Self {
            cluster,
            stored: Some(copy),
            current: is_ordered.then_some(copy),
            readiness: Readiness::Leaving,
            message: message.unwrap_or_else(|| "waiting to remove the copy".into()),
        }
    }

    /// What the Work last said of the planned spec.
    pub(super) fn truth(&self, condition: &str) -> Truth {
        self.current.map_or(Truth::Unknown, |copy| copy.truth(condition))
    }

    /// The same, for what can have changed unseen while the cluster is out of touch.
    pub(super) fn live_truth(&self, condition: &str) -> Truth {
        let is_unreachable = self.readiness == Readiness::Unreachable;
        if is_unreachable { Truth::Unknown } else { self.truth(condition) }
    }

    /// The Work of a cluster that has just returned may still say so, only for the time that it was away.
    pub(super) fn is_degraded(&self) -> bool {
        let is_back = !matches!(self.readiness, Readiness::Unreachable | Readiness::Leaving)
            && self.current.is_some_and(ClusterCopy::was_only_away);
        self.truth(DEGRADED) == Truth::True && !is_back
    }

    /// What is wrong with its pods, if that is why it is not Ready. Otherwise empty.
    pub(super) fn cause(&self) -> &str {
        let cause = self.observed().map_or("", |observed| &observed.cause);
        let leads = self.readiness == Readiness::Unhealthy && self.message.starts_with(cause);
        if leads { cause } else { "" }
    }

    /// The object as the agent saw it under the planned spec.
    pub(super) fn observed(&self) -> Option<&ManifestStatus> {
        self.current.filter(|copy| copy.current_report().is_some())?.observed()
    }
}

fn waiting(situation: &Situation, plan: &Plan, cluster: &str, wait: &Wait) -> (Readiness, String) {
    match wait {
        Wait::OverrideFailed(failure) => (Readiness::OverrideFailed, failure.to_string()),
        Wait::RuleFailed(error) => (Readiness::Failed, error.to_string()),
        Wait::OutsideLimit(breach) => {
            (Readiness::OutsideLimit, format!("it is sent no change, because {breach}"))
        }
        Wait::NoShare => (
            Readiness::Failed,
            "a workload needs it here, but its replicas are divided among other clusters; give this one a share".into(),
        ),
        Wait::HandWrittenWork(name) => (
            Readiness::Failed,
            format!("the Work {name}, which no template made, is for this object; delete it first"),
        ),
        Wait::MissingOverrides { policy, names } => {
            let names = some_of(names, ", ");
            let message = format!("the dependentOverrides of {policy} do not exist yet: {names}");
            (Readiness::WaitingForOverrides, message)
        }
        Wait::Rollout(until) => {
            (Readiness::Waiting, format!("it keeps the previous revision until {until}"))
        }
        Wait::Release(ReleaseWait { reason, message, .. }) => match reason {
            Reason::RolledBack => (Readiness::RolledBack, message.clone()),
            _ => (Readiness::WaitingForRelease(*reason), message.clone()),
        },
        Wait::Config(wait) => (Readiness::DependencyNotReady, wait.to_string()),
        Wait::Arrival(until) => {
            (Readiness::WaitingForBackend, format!("it is not applied until {until}"))
        }
        Wait::Removal(until) => {
            (Readiness::WaitingToRemove, format!("the copy stays until {until}"))
        }
        Wait::RemovalOn(from) => {
            (Readiness::Waiting, waiting_for_removal(situation, plan, cluster, from))
        }
    }
}

fn waiting_for_removal(situation: &Situation, plan: &Plan, cluster: &str, from: &str) -> String {
    let stops_first = |spec: &&BindingSpec| spec.eviction(from).is_some_and(|task| task.stop_first);
    let Some(binding) = plan.binding.as_ref().filter(stops_first) else {
        return format!("purgeMode is Directly, so the copy on {from} is removed first");
    };
    let message = format!("it must not run twice, so the copy on {from} is stopped first");
    match obstacle(situation, binding, cluster) {
        Some(Obstacle::Missing(missing)) => format!("{message}; before that, {missing}"),
        Some(Obstacle::Suspended) => format!("{message}, once dispatching is resumed here"),
        Some(Obstacle::Refused(why)) => format!("{message}, once it can start here: {why}"),
        Some(Obstacle::NoAnswer) | None => message,
    }
}

/// For a target whose Work is not as the plan wants it yet.
fn unsent(stored: Option<&ClusterCopy>, write_error: Option<&str>) -> (Readiness, String) {
    if let Some(error) = write_error {
        return (Readiness::Failed, format!("the hub cannot store the current revision: {error}"));
    }
    let Some(copy) = stored.filter(|copy| must_finish_removal(&copy.spec)) else {
        return (Readiness::Pending, "the current revision has not been sent".into());
    };
    let mut message = String::from("the copy of the deleted template is being removed first");
    if let Some(report) = copy.current_report().filter(|report| !report.message.is_empty()) {
        message = format!("{message}: {}", report.message);
    }
    (Readiness::Pending, message)
}

/// For a target that is in touch, and whose Work is as the plan wants it.
fn reported(situation: &Situation, plan: &Plan, copy: &ClusterCopy) -> (Readiness, String) {
    let saying = |readiness, condition| (readiness, copy.status.common.message(condition).into());
    let answer = if copy.only_compares() { DIFF_REPORTED } else { APPLIED };
    if copy.state() == Some(CopyState::Suspended) {
        saying(Readiness::Suspended, READY)
    } else if copy.truth(answer) == Truth::False {
        (Readiness::Failed, refusal(copy, answer))
    } else if copy.truth(answer) == Truth::Unknown {
        (Readiness::Pending, "waiting for the agent to apply the current revision".into())
    } else if copy.is_ready() {
        incomplete(situation, plan, copy).unwrap_or((Readiness::Ready, String::new()))
    } else if copy.only_compares() || copy.truth(DRIFTED) == Truth::True {
        saying(Readiness::Differs, READY)
    } else if copy.truth(AVAILABLE) == Truth::False {
        saying(Readiness::Unhealthy, READY)
    } else {
        saying(Readiness::HealthUnknown, READY)
    }
}

/// The agent blanks a Secret's values in a refusal. Where the rest of the text is predictable, the gaps
/// give those values away, so such a refusal stays on the Work.
fn refusal(copy: &ClusterCopy, condition: &str) -> String {
    let message = copy.status.common.message(condition);
    if needs_seal(copy.key()) && message.contains(REDACTED) {
        return format!("it is refused; the Work {} says why", copy.reference());
    }
    message.into()
}

/// Why a copy whose own Work is Ready does not count as that.
fn incomplete(
    situation: &Situation,
    plan: &Plan,
    copy: &ClusterCopy,
) -> Option<(Readiness, String)> {
    let binding = plan.binding.as_ref()?;
    if copy.only_compares() {
        return None;
    }
    if let Some(reader) = situation.readers_on(copy.cluster()).iter().find(|one| !one.is_proven()) {
        let what = if reader.has_data { "healthy" } else { "restarted" };
        return Some((Readiness::Unhealthy, format!("{} has not been {what} with it", reader.key)));
    }
    // Another object that joins the application is no reason to leave Ready, unless it is refused.
    let stored = situation.binding.as_ref();
    let was_ready =
        stored.is_some_and(|stored| stored.status.common.is_true(READY, stored.generation()));
    let support = missing_support(situation, copy.cluster())
        .filter(|missing| missing.is_refused() || !was_ready);
    let missing = missing_dependency(situation, copy).into_iter().chain(support);
    if let Some(worst) = missing.min_by_key(|missing| !missing.is_refused()) {
        return Some((Readiness::DependencyNotReady, worst.to_string()));
    }
    let replacement = binding.towline.replacements.iter().find(|name| *name == copy.cluster())?;
    let target = binding.clusters.iter().find(|target| target.name == *replacement)?;
    Some((Readiness::Unhealthy, shortfall(copy, binding, target)?))
}

fn being_removed(situation: &Situation, copy: &ClusterCopy) -> Option<String> {
    if let Some(why) = why_not_ready(&situation.fleet, copy.cluster()) {
        return Some(format!("the copy is removed once the cluster is back: {why}"));
    }
    let status = &copy.status.common;
    (status.observed_generation == copy.generation()).then(|| status.message(READY).into())
}

/// Why a leaving copy is not ordered removed yet.
fn staying(situation: &Situation, binding: &BindingSpec, copy: &ClusterCopy) -> Option<String> {
    let cluster = copy.cluster();
    let is_deleted = binding.towline.remove;
    let replacements = &binding.towline.replacements;
    let until = if is_deleted && let Some(workload) = held_for(situation, cluster) {
        format!("{} {} no longer runs the revision that names it", workload.kind, workload.name)
    } else if let Some(workload) = copy.served().next() {
        format!("{} {} has gone", workload.kind, workload.name)
    } else if !is_deleted && situation.application_on(cluster).has_copy && !is_caller(copy.key()) {
        "its policy's workloads have gone".into()
    } else if binding.eviction(cluster).is_some_and(|task| task.suppress_deletion) {
        "suppressDeletion is set to false on its eviction task".into()
    } else if !is_deleted && let Some(idle) = idle_target(situation, binding) {
        format!("the one on {idle} is in use: a suspended Job or an unbound claim replaces nothing")
    } else if !replacements.is_empty() {
        format!("its replacement is Ready on {}", some_of(replacements, ", "))
    } else if !is_deleted && !binding.clusters.is_empty() {
        "one of the targets is Ready".into()
    } else {
        return None;
    };
    Some(format!("the copy stays until {until}"))
}

/// A target that is Ready, and is waited for all the same.
fn idle_target<'a>(situation: &Situation, binding: &'a BindingSpec) -> Option<&'a str> {
    if !can_be_idle(&situation.key) {
        return None;
    }
    let replacements = &binding.towline.replacements;
    let targets = binding.clusters.iter().map(|target| &target.name);
    let mut awaited = targets.filter(|name| replacements.is_empty() || replacements.contains(name));
    let is_waiting = |copy: &ClusterCopy| copy.is_ready() && is_idle(copy);
    awaited.find(|name| situation.copy(name).is_some_and(is_waiting)).map(String::as_str)
}
