//! The rules that come with Towline for popular custom kinds. Each holds for every version of its kinds.

mod argo;
mod cert_manager;
mod cloudnative_pg;
mod configuration;
mod external_secrets;
mod flux;
mod gateway;
mod keda;
mod knative;
mod kruise;
mod prometheus;
mod references;
mod rule;

use self::rule::Rule;
use crate::interpreter::Interpreter;

const PROJECTS: [&[Rule]; 11] = [
    argo::RULES,
    cert_manager::RULES,
    cloudnative_pg::RULES,
    configuration::RULES,
    external_secrets::RULES,
    flux::RULES,
    gateway::RULES,
    keda::RULES,
    knative::RULES,
    kruise::RULES,
    prometheus::RULES,
];

fn rules() -> impl Iterator<Item = &'static Rule> {
    PROJECTS.into_iter().flatten()
}

pub(super) fn find(group: &str, kind: &str) -> Option<&'static dyn Interpreter> {
    Some(rules().find(|rule| rule.group == group && rule.kinds.contains(&kind))?)
}

#[cfg(test)]
mod tests;
