//! Why a template is where it is, and what it waits for.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use towline_api::binding::{Binding, BindingSpec};
use towline_api::crd::{CLUSTER_PROPAGATION_POLICY, PROPAGATION_POLICY, WORK};
use towline_api::object::{ObjectKey, ResourceIdentifier};
use towline_api::status::SCHEDULED;
use towline_plan::application::needs::needs;
use towline_plan::model::{Plan, Reason, Role, Schedule, Situation, Template, some_of};
use towline_plan::placement::interpreting::with_replicas;
use towline_plan::placement::plan;
use towline_plan::schedule::request::Request;
use towline_plan::schedule::workload_affinity::barred_under;
use towline_plan::select::limits::Limits;
use towline_plan::select::policies::governing;
use towline_plan::select::reserved::is_reserved;
use towline_plan::status::copy::{CopyStatus, Readiness};

use super::contest::{Contender, contest};
use super::freshness::{is_current, is_overtaken};
use super::overriding::{Overriding, trace};
use super::scheduling::{Account, account};
use crate::overview::{CopyOverview, Notice, Outlook, Placement, State, copies};
use crate::release::{ClusterStage, Staging};
use crate::snapshot::Snapshot;
use crate::titles::identify;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub template: ResourceIdentifier,
    #[serde(flatten)]
    pub outlook: Outlook,
    pub notices: Vec<Notice>,
    pub revision: String,
    /// Set if it goes out in releases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Staging>,
    /// The one that governs it comes first.
    pub policies: Vec<Contender>,
    /// How the replicas are shared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<String>,
    /// Those with a copy come first.
    pub clusters: Vec<Choice>,
    pub overrides: Vec<Overriding>,
    /// The resources that the user may not read. What depends on them is unknown.
    pub unseen: BTreeSet<String>,
    /// Its binding is for the template and the policies as they are now.
    #[serde(skip)]
    pub is_observed: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Choice {
    pub name: String,
    pub chosen: bool,
    pub why: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arithmetic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<CopyOverview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<ClusterStage>,
}

/// `None` if the hub has neither the template nor its binding.
pub fn explain(snapshot: &Snapshot, key: &ObjectKey) -> Option<Explanation> {
    let situation = snapshot.situation(key);
    let plan = plan(&situation);
    let binding = situation.binding.as_deref();
    let governed = governing(&situation).map(|(_, template)| template);
    let template = governed.or(situation.template().map(|template| &**template));
    let api_version = match template {
        Some(template) => template.manifest.api_version(),
        None => &binding?.spec.resource.api_version,
    };

    // A plan that was made without some of the facts is worth less than the hub's own.
    let trusted_plan = snapshot.can_plan(key).then_some(&plan);
    let spec = trusted_plan.map_or(situation.stored_spec(), |plan| plan.binding.as_ref());
    let placement = binding.map(Placement::of);
    let says_ready = placement.as_ref().is_some_and(|placement| placement.outlook.is_ready());
    let is_outdated =
        says_ready && trusted_plan.is_some_and(|plan| is_overtaken(snapshot, &situation, plan));
    let current =
        binding.filter(|binding| !is_outdated && is_current(binding, &situation, trusted_plan));
    let outlook = match &placement {
        Some(placement) if current.is_some() || !says_ready => placement.outlook.clone(),
        None if plan.binding.is_none() => unbound(snapshot, &situation, &plan),
        _ => Outlook::not_observed(),
    };

    let read = template.and_then(|template| with_replicas(&situation, template).ok());
    let template = read.as_deref();
    let failure = match trusted_plan {
        Some(plan) => (!plan.scheduled.holds()).then_some(plan.scheduled.reason),
        None => binding.and_then(stored_failure),
    };
    let mut account = match (template, spec) {
        (Some(template), Some(spec)) => scheduling(&situation, template, spec, failure),
        _ => Account::default(),
    };
    let mut clusters = choices(&situation, trusted_plan, spec, current, &mut account);
    let release = spec.and_then(|spec| Staging::of_template(snapshot, spec));
    for choice in clusters.iter_mut().filter(|choice| choice.chosen) {
        choice.stage = release.as_ref().and_then(|staging| staging.stage(snapshot, &choice.name));
    }
    let is_divided = spec.is_some_and(|spec| spec.towline.basis.divided);
    let chosen = clusters.iter().filter(|choice| choice.chosen);
    let shares: BTreeMap<_, _> = chosen
        .map(|choice| (choice.name.as_str(), if is_divided { choice.replicas } else { None }))
        .collect();
    let mut notices = placement.map(|placement| placement.notices).unwrap_or_default();
    notices.extend(dependencies(snapshot, &situation));
    notices.extend(
        snapshot.view_failure.iter().map(|why| Notice::new("", Reason::NotVisible, why.clone())),
    );
    let overrides = template.map(|template| trace(&situation, template, &shares));
    Some(Explanation {
        template: identify(key, api_version),
        notices,
        revision: spec.map(|spec| spec.towline.revision.clone()).unwrap_or_default(),
        policies: contest(
            &snapshot.index,
            &situation,
            spec.and_then(|spec| spec.towline.policy.as_ref()),
        ),
        replicas: account.rule,
        overrides: overrides.unwrap_or_default(),
        unseen: snapshot.unseen.clone(),
        is_observed: current.is_some() || binding.is_none() && plan.binding.is_none(),
        release,
        clusters,
        outlook,
    })
}

/// Why the hub could not schedule it, if it could not.
fn stored_failure(binding: &Binding) -> Option<Reason> {
    let scheduled = binding.status.common.condition(SCHEDULED)?;
    Reason::parse(&scheduled.reason).filter(|_| scheduled.status == "False")
}

/// It says nothing unless the hub's scheduler chose the clusters.
fn scheduling(
    situation: &Situation,
    template: &Template,
    spec: &BindingSpec,
    failure: Option<Reason>,
) -> Account {
    if !spec.has_own_rules()
        || !spec.rules.scheduler_name.is_towline()
        || spec.towline.remove
        || spec.follows_workloads()
    {
        return Account::default();
    }
    let schedule = Schedule::of(spec);
    let barred = barred_under(situation, template, spec, &spec.rules);
    let mut request = Request::new(&spec.rules.placement, template, &situation.fleet, &schedule)
        .within(Limits::on(situation, spec));
    request.barred = &barred;
    let mut account = account(&request.avoiding(&spec.graceful_eviction_tasks), failure);
    if !spec.towline.pending.is_empty() {
        for why in account.reasons.values_mut() {
            why.insert_str(0, "as the policy was last activated, ");
        }
    }
    account
}

/// A workload can be healthy without what it names, or with a member's own object of that name.
fn dependencies(snapshot: &Snapshot, situation: &Situation) -> Option<Notice> {
    let named: BTreeSet<_> =
        situation.placed_copies().flat_map(|copy| &copy.spec.dependencies).collect();
    let lacking = named.into_iter().filter_map(|dependency| {
        let key = dependency.key(&situation.key.namespace);
        let why = match snapshot.binding(&key).map(|binding| Placement::of(binding).outlook) {
            Some(outlook) if outlook.is_ready() => return None,
            Some(outlook) => outlook.message,
            None if !snapshot.may_list_binding(&key) => return None,
            None => "it has no binding".into(),
        };
        Some(format!("{} {} ({why})", dependency.kind, dependency.name))
    });
    let lacking = some_of(lacking, ", ");
    let message = format!("it needs what is not Ready: {lacking}");
    (!lacking.is_empty()).then(|| Notice::new("", Reason::DependencyNotReady, message))
}

/// For a template that has no binding, and is to have none.
fn unbound(snapshot: &Snapshot, situation: &Situation, plan: &Plan) -> Outlook {
    if is_reserved(&situation.key) {
        let message = "objects of this kind or namespace are never placed";
        return Outlook::new(State::Unscheduled, Reason::Reserved, message);
    }
    if situation.key.is_namespace() && !snapshot.may_read(&WORK) {
        let message = "it follows its contents, and you may not read the Works that say where";
        return Outlook::new(State::Unknown, Reason::NotVisible, message);
    }
    let following =
        situation.own_copies().filter(|copy| copy.spec.role == Role::NamespaceOfContents);
    let clusters: Vec<_> = following.map(|copy| copy.cluster()).collect();
    let readiness =
        |cluster: &&str| CopyStatus::of_target(cluster, situation, plan, None).readiness;
    let Some(worst) = clusters.iter().map(readiness).min() else {
        let reason = plan.scheduled.reason;
        let policies = [&PROPAGATION_POLICY, &CLUSTER_PROPAGATION_POLICY];
        if reason == Reason::NoMatchingPolicy
            && !policies.iter().all(|kind| snapshot.may_read(kind))
        {
            let message =
                "it has no binding, and none of the policies that you may read selects it";
            return Outlook::new(State::Unscheduled, reason, message);
        }
        return Outlook::new(State::Unscheduled, reason, &plan.scheduled.message);
    };
    let state = if worst == Readiness::Ready { State::Ready } else { State::Progressing };
    let message = format!("it follows its contents to {}", some_of(clusters, ", "));
    Outlook::new(state, worst.reason(false), message)
}

/// `plan` is `None` if the user may not read all that it takes.
fn choices(
    situation: &Situation,
    plan: Option<&Plan>,
    spec: Option<&BindingSpec>,
    judged: Option<&Binding>,
    account: &mut Account,
) -> Vec<Choice> {
    let mut copies = judged.map(copies).unwrap_or_default();
    let needs = needs(situation);
    let targets = spec.filter(|spec| !spec.towline.remove).map_or(&[][..], |spec| &spec.clusters);
    let known =
        situation.fleet.keys().chain(targets.iter().map(|target| &target.name)).map(String::as_str);
    let mut names: BTreeSet<_> = known.chain(copies.keys().copied()).collect();
    // Where a Namespace follows its contents to, only the Works say.
    if plan.is_none() && spec.is_none() && situation.key.is_namespace() {
        names.retain(|name| situation.contents_on.contains(*name));
    }
    let choice = |name: &str| {
        let target = targets.iter().find(|target| target.name == name);
        let copy = copies.remove(name);
        let users = needs.get(name).filter(|need| need.is_dependency()).map(|need| {
            some_of(need.by.iter().map(|user| format!("{} {}", user.kind, user.name)), ", ")
        });
        let follows = situation.contents_on.contains(name);
        let stays = copy.as_ref().is_some_and(|copy| copy.state != State::Leaving);
        let why = match (target, &users, account.reasons.remove(name)) {
            (None, Some(users), _) => format!("it is a dependency of {users} there"),
            (None, None, _) if needs.contains_key(name) => "it supports a workload there".into(),
            _ if spec.is_some_and(BindingSpec::follows_workloads) => match target {
                Some(_) => "it goes where its policy's workloads do".into(),
                None => "its policy has no workload there".into(),
            },
            (None, _, _) if follows => "it has objects of this Namespace".into(),
            (_, _, Some(why)) => why,
            _ if target.is_some() || stays => "the binding names it".into(),
            _ if copy.is_some() => "the binding no longer names it".into(),
            _ if spec.is_some_and(|spec| !spec.required_by.is_empty()) => {
                "nothing there needs it".into()
            }
            _ if situation.key.is_namespace() && spec.is_none() => {
                "it has no object of this Namespace".into()
            }
            _ => match plan {
                Some(plan) => format!("nothing is scheduled ({})", plan.scheduled.reason),
                None => "unknown, since you may not read all that decides it".into(),
            },
        };
        Choice {
            name: name.into(),
            chosen: target.is_some() || needs.contains_key(name) || follows || stays,
            why,
            replicas: target.and_then(|target| target.replicas),
            arithmetic: account.sums.remove(name),
            copy,
            stage: None,
        }
    };
    let mut choices: Vec<_> = names.into_iter().map(choice).collect();
    choices.sort_by_key(|choice| {
        (!choice.chosen && choice.copy.is_none(), choice.copy.as_ref().map(|copy| copy.state))
    });
    choices
}
