//! The scripts that a copy's agent runs. They reach a copy at once, whichever revision it has.

use towline_kinds::Function;

use crate::model::{CopySpec, Plan, Situation, WorkChange, has_script};

pub(crate) fn with_scripts(situation: &Situation, mut spec: CopySpec) -> CopySpec {
    spec.scripts = situation.interpretation(spec.manifest.api_version()).scripts;
    spec.scripts.retain(|script| {
        Function::ON_MEMBERS.iter().any(|function| function.name() == script.function)
    });
    spec.template_generation = match situation.template() {
        _ if !has_script(&spec.scripts, Function::ReflectStatus) => None,
        Some(template) if template.content_hash == spec.content_hash => Some(template.generation),
        _ => spec.template_generation,
    };
    spec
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
        let spec = with_scripts(situation, copy.spec.clone());
        if spec.scripts != copy.spec.scripts {
            plan.works.insert(cluster.into(), WorkChange::Write(Box::new(spec)));
        }
    }
    plan
}
