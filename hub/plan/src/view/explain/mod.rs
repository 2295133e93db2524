//! Why a template is where it is, and what it waits for. Also what a policy or a cluster holds.

mod cluster;
mod contest;
mod freshness;
mod overriding;
mod policy;

use std::collections::BTreeSet;

use serde::Serialize;
use towline_api::binding::{Binding, BindingSpec};
use towline_api::object::{ObjectKey, ResourceIdentifier};

pub use self::cluster::{ClusterExplanation, Held, explain_cluster};
pub use self::contest::Contender;
use self::freshness::{is_current, is_overtaken};
pub use self::overriding::Overriding;
pub use self::policy::{Fit, PolicyExplanation, Selection, explain_override, explain_policy};
use super::identify;
use super::overview::{Copy, Notice, Outlook, Placement, State, copies};
use super::reasons::{DEPENDENCY_NOT_READY, remedy};
use super::snapshot::Snapshot;
use crate::conditions::some_of;
use crate::copies::{Standing, target};
use crate::matching::is_reserved;
use crate::needs::needs;
use crate::placement::{Plan, plan};
use crate::schedule::account::Account;
use crate::schedule::{Request, Schedule};
use crate::situation::Situation;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub template: ResourceIdentifier,
    #[serde(flatten)]
    pub outlook: Outlook,
    pub notices: Vec<Notice>,
    pub revision: String,
    /// The one that governs it comes first.
    pub policies: Vec<Contender>,
    /// How the replicas are shared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<String>,
    /// Those with a copy come first.
    pub clusters: Vec<Choice>,
    pub overrides: Vec<Overriding>,
    /// The resources that the user may not read. What depends on them is left out.
    pub unseen: BTreeSet<String>,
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
    pub copy: Option<Copy>,
}

/// `None` if the hub has neither the template nor its binding.
pub fn explain(snapshot: &Snapshot, key: &ObjectKey) -> Option<Explanation> {
    let situation = snapshot.situation(key);
    let (plan, binding) = (plan(&situation), situation.binding.as_deref());
    let template = situation
        .governing()
        .map(|(_, template)| template)
        .or(situation.template().map(|template| &**template));
    let api_version = template.map(|template| template.manifest.api_version());
    let identity =
        identify(key, api_version.or(binding.map(|binding| &*binding.spec.resource.api_version))?);

    // A plan that was made without some of the facts is worth less than the hub's own.
    let sees_all = snapshot.unseen.is_empty();
    let spec = if sees_all { plan.binding.as_ref() } else { situation.stored_spec() };
    let placement = binding.map(Placement::of);
    let says_ready = placement.as_ref().is_some_and(|placement| placement.outlook.is_ready());
    let current = binding
        .filter(|binding| is_current(binding, &situation, sees_all.then_some(&plan)))
        .filter(|_| !(says_ready && sees_all && is_overtaken(snapshot, &situation, &plan)));
    let outlook = match &placement {
        Some(placement) if current.is_some() || !placement.outlook.is_ready() => {
            placement.outlook.clone()
        }
        None if plan.binding.is_none() => unbound(&situation, &plan),
        _ => Outlook::not_observed(),
    };

    let account = template.zip(spec).filter(|(_, spec)| {
        spec.has_own_rules()
            && spec.rules.scheduler_name.is_towline()
            && !spec.towline.remove
            && !spec.follows_workloads()
    });
    let mut account = account.map_or_else(Account::default, |(template, spec)| {
        let schedule =
            Schedule { clusters: spec.clusters.clone(), basis: spec.towline.basis.clone() };
        let mut request =
            Request::new(&spec.rules.placement, template, &situation.fleet, &schedule);
        request
            .barred
            .extend(spec.graceful_eviction_tasks.iter().map(|task| task.from_cluster.as_str()));
        request.account((sees_all && !plan.scheduled.holds()).then_some(plan.scheduled.reason))
    });
    if spec.is_some_and(|spec| !spec.towline.pending.is_empty()) {
        account
            .reasons
            .values_mut()
            .for_each(|why| why.insert_str(0, "as the policy was last activated, "));
    }
    let mut notices = placement.map(|placement| placement.notices).unwrap_or_default();
    notices.extend(dependencies(snapshot, &situation));
    let clusters = choices(&situation, &plan, spec, current, &mut account);
    Some(Explanation {
        template: identity,
        notices,
        revision: spec.map(|spec| spec.towline.revision.clone()).unwrap_or_default(),
        policies: contest::contest(&situation, spec.and_then(|spec| spec.towline.policy.as_ref())),
        replicas: account.rule,
        overrides: template
            .filter(|_| !situation.fleet.is_empty())
            .map(|template| overriding::trace(&situation, template, spec, &clusters))
            .unwrap_or_default(),
        unseen: snapshot.unseen.clone(),
        clusters,
        outlook,
    })
}

/// A workload can be healthy without what it names, or with a member's own object of that name.
fn dependencies(snapshot: &Snapshot, situation: &Situation) -> Option<Notice> {
    let named: BTreeSet<_> =
        situation.copies().flat_map(|(_, work)| &work.spec.towline.dependencies).collect();
    let lacking = named.into_iter().filter_map(|dependency| {
        let binding = snapshot.bindings.get(&dependency.key(&situation.key.namespace));
        let why = match binding.map(|binding| Placement::of(binding).outlook) {
            Some(outlook) if outlook.is_ready() => return None,
            Some(outlook) => outlook.message,
            None => "it has no binding".into(),
        };
        Some(format!("{} {} ({why})", dependency.kind, dependency.name))
    });
    let lacking = some_of(lacking, ", ");
    (!lacking.is_empty()).then(|| Notice {
        condition: String::new(),
        reason: DEPENDENCY_NOT_READY.into(),
        message: format!("it needs what is not Ready: {lacking}"),
        next: remedy(DEPENDENCY_NOT_READY),
    })
}

/// For a template that has no binding, and is to have none.
fn unbound(situation: &Situation, plan: &Plan) -> Outlook {
    let followed: Vec<_> =
        situation.own_works().filter(|(_, work)| work.spec.towline.follows_contents).collect();
    let standing = |(cluster, _): &(&String, _)| target(cluster, situation, plan, None).standing;
    match followed.iter().map(standing).min() {
        _ if is_reserved(&situation.key) => Outlook::new(
            State::Unscheduled,
            "Reserved",
            "objects of this kind or namespace are never placed",
        ),
        None => Outlook::new(State::Unscheduled, plan.scheduled.reason, &plan.scheduled.message),
        Some(worst) => Outlook::new(
            if worst == Standing::Ready { State::Ready } else { State::Progressing },
            worst.reason(false),
            format!(
                "it follows its contents to {}",
                some_of(followed.iter().map(|(cluster, _)| (*cluster).clone()), ", ")
            ),
        ),
    }
}

fn choices(
    situation: &Situation,
    plan: &Plan,
    spec: Option<&BindingSpec>,
    judged: Option<&Binding>,
    account: &mut Account,
) -> Vec<Choice> {
    let (mut copies, needs) = (judged.map(copies).unwrap_or_default(), needs(situation));
    let targets = spec.filter(|spec| !spec.towline.remove).map_or(&[][..], |spec| &spec.clusters);
    let known =
        situation.fleet.keys().chain(targets.iter().map(|target| &target.name)).map(String::as_str);
    let names: BTreeSet<_> = known.chain(copies.keys().copied()).collect();
    let choice = |name: &str| {
        let (target, copy) =
            (targets.iter().find(|target| target.name == name), copies.remove(name));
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
            _ if spec.is_some_and(|spec| !spec.required_by.is_empty()) => {
                "nothing there needs it".into()
            }
            _ if situation.key.is_namespace() && spec.is_none() => {
                "it has no object of this Namespace".into()
            }
            _ => format!("nothing is scheduled ({})", plan.scheduled.reason),
        };
        Choice {
            name: name.into(),
            chosen: target.is_some() || needs.contains_key(name) || follows || stays,
            why,
            replicas: target.and_then(|target| target.replicas),
            arithmetic: account.sums.remove(name),
            copy,
        }
    };
    let mut choices: Vec<_> = names.into_iter().map(choice).collect();
    choices.sort_by_key(|choice| {
        (!choice.chosen && choice.copy.is_none(), choice.copy.as_ref().map(|copy| copy.state))
    });
    choices
}
