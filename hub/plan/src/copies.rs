//! How each cluster's copy of a template stands.

use towline_api::binding::BindingSpec;
use towline_api::status::{APPLIED, AVAILABLE, DIFF_REPORTED, DRIFTED, READY, Truth};
use towline_api::work::{CopyState, ManifestStatus, Work};

use crate::conditions::some_of;
use crate::deletion::held_for;
use crate::fleet::trouble;
use crate::placement::Plan;
use crate::proof::{lacking_dependency, lacking_support, shortfall};
use crate::render::Withheld;
use crate::situation::Situation;
use crate::works::must_finish_removal;

/// How one cluster's copy stands, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    OverrideFailed,
    Failed,
    Unreachable,
    /// Has drift that is not put right, or under ReportDiff, a diff.
    Differs,
    Unhealthy,
    /// Healthy itself, but without something that it needs.
    Lacking,
    /// Applied, but the agent cannot tell its health.
    Unchecked,
    /// The current revision is not stored, or not answered, yet.
    Pending,
    /// Override policies that it must have do not exist.
    WaitingForOverrides,
    /// Its turn in a rollout has not come.
    Waiting,
    Suspended,
    Leaving,
    Ready,
}

impl Standing {
    pub(crate) fn reason(self, only_compares: bool) -> &'static str {
        match (self, only_compares) {
            (Self::OverrideFailed, _) => "OverrideFailed",
            (Self::Waiting, _) => "RolloutWaiting",
            (Self::Suspended, _) => "SuspendDispatching",
            (Self::Failed, false) => "AppliedFailed",
            (Self::Failed, true) => "FailedToReportDiff",
            (Self::Unreachable, _) => "ClusterNotReady",
            (Self::Differs, false) => "Drifted",
            (Self::Differs, true) => "FoundDiff",
            (Self::Unhealthy, _) => "Unhealthy",
            (Self::Lacking, _) => "DependencyNotReady",
            (Self::WaitingForOverrides, _) => "WaitingForOverrides",
            (Self::Unchecked, _) => "HealthUnknown",
            (Self::Pending, _) => "Applying",
            (Self::Leaving, _) => "Removing",
            (Self::Ready, _) => "Ready",
        }
    }
}

pub(crate) struct Copy<'a> {
    pub(crate) cluster: &'a str,
    pub(crate) work: Option<&'a Work>,
    /// The Work, if it is as the plan wants it.
    pub(crate) current: Option<&'a Work>,
    pub(crate) standing: Standing,
    pub(crate) message: String,
}

impl Copy<'_> {
    pub(crate) fn says(&self, kind: &str) -> Truth {
        self.current
            .map_or(Truth::Unknown, |work| work.status.common.truth(kind, work.generation()))
    }

    /// What only a cluster in touch can vouch for.
    pub(crate) fn shows(&self, kind: &str) -> Truth {
        if self.standing == Standing::Unreachable { Truth::Unknown } else { self.says(kind) }
    }

    pub(crate) fn words(&self, kind: &str) -> &str {
        self.current.map_or("", |work| work.status.common.message(kind))
    }

    pub(crate) fn seen(&self) -> Option<&ManifestStatus> {
        self.current
            .filter(|work| work.current_report().is_some())?
            .status
            .manifest_statuses
            .first()
    }
}

pub(crate) fn target<'a>(
    cluster: &'a str,
    situation: &'a Situation,
    plan: &Plan,
    write_error: Option<&str>,
) -> Copy<'a> {
    let work = situation.works.get(cluster).map(|work| &**work);
    let current = work.filter(|work| {
        !plan.works.contains_key(cluster)
            && !plan.withheld.contains_key(cluster)
            && !work.spec.towline.remove
    });
    let copy = Copy { cluster, work, current, standing: Standing::Pending, message: String::new() };
    let only_compares = current.is_some_and(Work::only_compares);
    let answered = if only_compares { DIFF_REPORTED } else { APPLIED };

    let (standing, message) = match (trouble(&situation.fleet, cluster), copy.says(answered)) {
        _ if let Some(Withheld::OverrideFailed(why)) = plan.withheld.get(cluster) => {
            (Standing::OverrideFailed, why.clone())
        }
        _ if let Some(Withheld::HandWritten(name)) = plan.withheld.get(cluster) => (
            Standing::Failed,
            format!("the Work {name}, which no template made, is for this object; delete it first"),
        ),
        (Some(trouble), _) => (Standing::Unreachable, trouble.to_owned()),
        _ if let Some(Withheld::MissingOverrides(why)) = plan.withheld.get(cluster) => {
            (Standing::WaitingForOverrides, why.clone())
        }
        _ if let Some(Withheld::Rollout { until, .. }) = plan.withheld.get(cluster) => {
            (Standing::Waiting, format!("it keeps the previous revision until {until}"))
        }
        _ if let Some(Withheld::Purge(from)) = plan.withheld.get(cluster) => {
            (Standing::Waiting, waiting_for_removal(situation, plan, cluster, from))
        }
        _ if current.is_none() => match write_error {
            Some(error) => {
                (Standing::Failed, format!("the hub cannot store the current revision: {error}"))
            }
            None if work.is_some_and(|work| must_finish_removal(&work.spec)) => (
                Standing::Pending,
                match work.and_then(Work::current_report).map_or("", |report| &report.message) {
                    "" => "the copy of the deleted template is being removed first".into(),
                    why => {
                        format!("the copy of the deleted template is being removed first: {why}")
                    }
                },
            ),
            None => (Standing::Pending, "the current revision has not been sent".into()),
        },
        _ if current
            .and_then(Work::current_report)
            .is_some_and(|report| report.state == CopyState::Suspended) =>
        {
            (Standing::Suspended, copy.words(READY).into())
        }
        (None, Truth::False) => (Standing::Failed, copy.words(answered).into()),
        (None, Truth::Unknown) => {
            (Standing::Pending, "waiting for the agent to apply the current revision".into())
        }
        _ if copy.says(READY) == Truth::True => {
            let wanting = current.and_then(|work| wanting(situation, plan, work));
            wanting.unwrap_or((Standing::Ready, String::new()))
        }
        _ if only_compares || copy.says(DRIFTED) == Truth::True => {
            (Standing::Differs, copy.words(READY).into())
        }
        _ if copy.says(AVAILABLE) == Truth::False => {
            (Standing::Unhealthy, copy.words(READY).into())
        }
        _ => (Standing::Unchecked, copy.words(READY).into()),
    };
    Copy { standing, message, ..copy }
}

fn waiting_for_removal(situation: &Situation, plan: &Plan, cluster: &str, from: &str) -> String {
    let task = plan.binding.as_ref().and_then(|spec| spec.eviction(from));
    if !task.is_some_and(|task| task.stop_first) {
        return format!("purgeMode is Directly, so the copy on {from} is removed first");
    }
    let first = format!("it must not run twice, so the copy on {from} is stopped first");
    let lacking = situation.works.get(cluster).and_then(|work| lacking_dependency(situation, work));
    match lacking.or_else(|| lacking_support(situation, cluster)) {
        Some(lack) => format!("{first}; before that, {}", lack.message),
        None => first,
    }
}

/// Why a copy whose own Work is Ready does not count as that.
fn wanting(situation: &Situation, plan: &Plan, work: &Work) -> Option<(Standing, String)> {
    let spec = plan.binding.as_ref().filter(|_| !work.only_compares())?;
    // Another object that joins the application is no reason to leave Ready, unless it is refused.
    let was_ready = situation
        .binding
        .as_ref()
        .is_some_and(|binding| binding.status.common.is_true(READY, binding.generation()));
    let support =
        lacking_support(situation, work.cluster()).filter(|lack| lack.is_refused || !was_ready);
    let lacks = lacking_dependency(situation, work).into_iter().chain(support);
    if let Some(lack) = lacks.min_by_key(|lack| !lack.is_refused) {
        return Some((Standing::Lacking, lack.message));
    }
    let taker = spec.towline.replacements.iter().find(|name| *name == work.cluster())?;
    let target = spec.clusters.iter().find(|target| target.name == *taker)?;
    Some((Standing::Unhealthy, shortfall(work, spec, target)?))
}

pub(crate) fn leaver<'a>(work: &'a Work, spec: &BindingSpec, situation: &Situation) -> Copy<'a> {
    let (status, ordered) = (&work.status.common, work.spec.towline.remove);
    let message = match (ordered, trouble(&situation.fleet, work.cluster())) {
        (true, Some(trouble)) => format!("the copy is removed once the cluster is back: {trouble}"),
        (true, None) if status.observed_generation == work.generation() => {
            status.message(READY).into()
        }
        (false, _)
            if spec.towline.remove
                && let Some(user) = held_for(situation, work.cluster()) =>
        {
            format!(
                "the copy stays until {} {} no longer runs the revision that names it",
                user.kind, user.name
            )
        }
        (false, _) if let Some(user) = work.served().next() => {
            format!("the copy stays until {} {} has gone", user.kind, user.name)
        }
        (false, _)
            if !spec.towline.remove
                && situation
                    .application
                    .get(work.cluster())
                    .is_some_and(|presence| presence.has_copy) =>
        {
            "the copy stays until its policy's workloads have gone".into()
        }
        (false, _) if spec.eviction(work.cluster()).is_some_and(|task| task.suppress_deletion) => {
            "the copy stays until suppressDeletion is set to false on its eviction task".into()
        }
        (false, _) if !spec.towline.replacements.is_empty() => {
            format!(
                "the copy stays until its replacement is Ready on {}",
                some_of(spec.towline.replacements.iter().cloned(), ", ")
            )
        }
        (false, _) if !spec.towline.remove && !spec.clusters.is_empty() => {
            "the copy stays until one of the targets is Ready".into()
        }
        _ => "waiting to remove the copy".into(),
    };
    let current = Some(work).filter(|_| ordered);
    Copy {
        cluster: work.cluster(),
        work: Some(work),
        current,
        standing: Standing::Leaving,
        message,
    }
}
