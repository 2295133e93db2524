//! Whether what the API server has now is what a deleting plan was made from.
//!
//! The hub reads the plan's preconditions past its caches before it stores an order that deletes. If they
//! differ, a watch is about to bring the change, and the template is planned again.

use towline_api::object::NamespacedName;

use crate::application::needs::needs;
use crate::model::{Plan, Situation, Template, WorkChange};

/// Enough of a policy to tell that its spec is the same.
#[derive(Debug, PartialEq)]
pub struct PolicyVersion {
    pub uid: String,
    pub generation: i64,
}

/// `live` is `None` if the API server has no such policy.
pub fn is_policy_as_planned(
    situation: &Situation,
    name: &NamespacedName,
    live: Option<PolicyVersion>,
) -> bool {
    let planned = situation.stored_policy(name);
    live == planned
        .map(|policy| PolicyVersion { uid: policy.uid().into(), generation: policy.generation() })
}

/// `cached` is the situation's own template, or another one as the index has it now.
pub fn is_template_as_planned(situation: &Situation, cached: &Template, live: &Template) -> bool {
    let is_as_cached = live.uid == cached.uid
        && live.full_hash == cached.full_hash
        && live.deleting == cached.deleting
        && live.cascade == cached.cascade
        && live.declared == cached.declared;
    if !is_as_cached {
        return false;
    }
    // Another object's template was taken from the index after the plan was made, so the plan may be
    // older still. The situation says what the plan saw of it.
    let key = cached.key();
    if key.is_namespace() && *key != situation.key {
        return live.deleting == situation.namespace_deleting
            && live.cascade == situation.namespace_cascades;
    }
    let mut its_works = situation.dependents.iter().filter(|other| other.copy.key() == key);
    its_works.all(|other| other.content_hash.as_ref() == Some(&live.content_hash))
}

/// Whether a workload has since come to need the object on a cluster from which the plan deletes it. Its
/// own pass runs beside this one, and writes nothing that this one's writes would conflict with.
pub fn is_needed_after_all(planned: &Situation, plan: &Plan, now: &Situation) -> bool {
    let (before, after) = (needs(planned), needs(now));
    plan.works.iter().any(|(cluster, change)| {
        matches!(change, WorkChange::Write(spec) if spec.deletes())
            && !before.contains_key(cluster.as_str())
            && after.contains_key(cluster.as_str())
    })
}

/// The template, if it is being deleted and its CRD's deletion could be the cause. That would be no
/// order to delete its copies, unless the CRD has the cascade annotation.
pub fn may_be_deleted_with_its_crd(situation: &Situation) -> Option<&Template> {
    // A CRD's group always has a dot.
    if !situation.key.group.contains('.') {
        return None;
    }
    let mut versions = situation.versions.iter().map(|template| &**template);
    versions.find(|template| template.deleting && template.has_finalizer())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Dependent;
    use crate::testing::{World, deployment};

    #[test]
    fn a_policy_must_have_the_same_uid_and_generation_or_be_missing_on_both_sides() {
        let situation = World::placed_on(&["a"]).situation;
        let name = situation.policies[0].reference();
        let version = |uid: &str, generation| Some(PolicyVersion { uid: uid.into(), generation });
        let lives = [version("policy", 1), version("policy", 2), version("another", 1), None];
        assert_eq!(
            lives.map(|live| is_policy_as_planned(&situation, &name, live)),
            [true, false, false, false]
        );
        assert!(is_policy_as_planned(&situation, &NamespacedName::default(), None));
    }

    #[test]
    fn a_template_must_have_the_same_content_and_be_deleted_alike() {
        let situation = World::placed_on(&["a"]).situation;
        let cached = &situation.versions[0];
        let deleting = Template { deleting: true, ..Template::clone(cached) };
        let lives = [Template::clone(cached), Template::new(deployment(5)), deleting];
        assert_eq!(
            lives.map(|live| is_template_as_planned(&situation, cached, &live)),
            [true, false, false]
        );
    }

    #[test]
    fn another_template_must_also_be_what_the_plan_saw() {
        let mut situation = World::placed_on(&["a"]).situation;
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
        let closed = Template { deleting: true, ..Template::new(namespace) };
        assert!(!is_template_as_planned(&situation, &closed, &closed));

        let work = situation.copies["a"].clone();
        situation.dependents = vec![Dependent {
            copy: work,
            binding: None,
            content_hash: Some("older".into()),
            is_helm_hook: false,
        }];
        let workload = &situation.versions[0];
        assert!(!is_template_as_planned(&situation, workload, workload));
    }
}
