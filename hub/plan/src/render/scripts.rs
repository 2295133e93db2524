//! The scripts that a copy's agent runs. They reach a copy at once, whichever revision it has.

use towline_api::interpretation::Script;
use towline_api::work::CopyState;
use towline_kinds::Function;

use crate::model::{Copies, CopySpec, Plan, Revision, Situation, WorkChange, has_script};

pub(crate) fn with_scripts(situation: &Situation, cluster: &str, mut spec: CopySpec) -> CopySpec {
    spec.scripts = situation.interpretation(spec.manifest.api_version()).scripts;
    spec.scripts.retain(|script| {
        Function::ON_MEMBERS.iter().any(|function| function.name() == script.function)
    });
    if !has_script(&spec.scripts, Function::InterpretHealth) {
        spec.scripts.extend(halting_script(situation, cluster, &spec));
    }
    spec.template_generation = match situation.template() {
        _ if !has_script(&spec.scripts, Function::ReflectStatus) => None,
        Some(template) if template.content_hash == spec.content_hash => Some(template.generation),
        _ => spec.template_generation,
    };
    spec
}

/// The health script by which this copy halts a rollout, its own or a dependency's. Its loss must not pass a bad revision on.
fn halting_script(situation: &Situation, cluster: &str, spec: &CopySpec) -> Option<Script> {
    let copy = situation.kept_copy(cluster).filter(|copy| copy.spec.revision == spec.revision)?;
    let mut scripts = copy.spec.scripts.iter();
    let script = scripts.find(|script| script.function == Function::InterpretHealth.name())?;
    let is_unproven =
        matches!(copy.state(), None | Some(CopyState::RollingOut | CopyState::HealthUnknown));
    let is_ahead = Revision::of(situation.live_spec()?) == spec.revision
        && situation.placed_copies().any(|other| other.spec.revision != spec.revision)
        || situation.dependencies.values().any(is_mid_rollout);
    let is_rule_gone = situation
        .rules
        .as_ref()
        .is_none_or(|rules| rules.iter().all(|rule| rule.name() != script.rule));
    (is_unproven && is_ahead && is_rule_gone).then(|| script.clone())
}

fn is_mid_rollout(copies: &Copies) -> bool {
    let mut revisions =
        copies.values().filter(|copy| !copy.spec.is_removal()).map(|copy| &copy.spec.revision);
    revisions.next().is_some_and(|first| revisions.any(|other| other != first))
}

/// Adds the copies that the plan leaves alone, such as those that are leaving, if their rule has changed.
pub(crate) fn with_changed_scripts(situation: &Situation, mut plan: Plan) -> Plan {
    if situation.rules.is_none() || situation.is_being_deleted() {
        return plan;
    }
    let may_differ = |spec: &CopySpec| {
        !spec.scripts.is_empty() || situation.rules.as_ref().is_some_and(|rules| !rules.is_empty())
    };
    for copy in situation.own_copies().filter(|copy| may_differ(&copy.spec)) {
        let cluster = copy.cluster();
        if copy.spec.is_removal()
            || plan.works.contains_key(cluster)
            || !situation.fleet.contains_key(cluster)
        {
            continue;
        }
        let spec = with_scripts(situation, cluster, CopySpec::clone(&copy.spec));
        if spec.scripts != copy.spec.scripts {
            plan.works.insert(cluster.into(), WorkChange::Write(Box::new(spec)));
        }
    }
    plan
}
