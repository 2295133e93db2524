//! Which policy governs a template.

use std::cmp::Reverse;
use std::sync::Arc;

use towline_api::keys::{CLAIMED_BY, EXECUTION_PREFIX, SYSTEM_NAMESPACE};
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::{Policy, Preemption};
use towline_api::selectors::{LabelOperator, LabelRequirement, LabelSelector, ResourceSelector};

use crate::fleet::Labels;
use crate::template::Template;

const KARMADA_GROUPS: [&str; 8] =
    ["apps", "autoscaling", "cluster", "config", "networking", "policy", "remedy", "work"];

/// Whether Towline keeps out of this object: no policy selects it, and no Work writes it.
pub fn is_reserved(key: &ObjectKey) -> bool {
    let namespace = if key.is_namespace() { &key.name } else { &key.namespace };
    // A CRD is named `<plural>.<group>`.
    let defines_own_kind =
        key.is_crd() && key.name.split_once('.').is_some_and(|(_, group)| is_own_group(group));
    is_reserved_namespace(namespace) || is_reserved_kind(&key.group, &key.kind) || defines_own_kind
}

pub fn is_reserved_namespace(namespace: &str) -> bool {
    [SYSTEM_NAMESPACE, "karmada-system", "karmada-cluster"].contains(&namespace)
        || namespace.starts_with(EXECUTION_PREFIX)
        || namespace.starts_with("kube-")
}

pub fn is_reserved_kind(group: &str, kind: &str) -> bool {
    is_own_group(group)
        || matches!((group, kind), ("" | "events.k8s.io", "Event") | ("coordination.k8s.io", _))
}

fn is_own_group(group: &str) -> bool {
    group == "towline.dev"
        || group.strip_suffix(".karmada.io").is_some_and(|name| KARMADA_GROUPS.contains(&name))
}

fn meets(requirement: &LabelRequirement, labels: &Labels) -> bool {
    let value = labels.get(&requirement.key);
    let listed = value.is_some_and(|value| requirement.values.contains(value));
    match requirement.operator {
        LabelOperator::In => listed,
        LabelOperator::NotIn => !listed,
        LabelOperator::Exists => value.is_some(),
        LabelOperator::DoesNotExist => value.is_none(),
    }
}

pub(crate) fn labels_match(selector: &LabelSelector, labels: &Labels) -> bool {
    selector.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
        && selector.match_expressions.iter().all(|requirement| meets(requirement, labels))
}

/// The first part of the selector that the labels fail, in words.
pub(crate) fn label_mismatch(selector: &LabelSelector, labels: &Labels) -> Option<String> {
    let plain = selector.match_labels.iter().find(|(key, value)| labels.get(*key) != Some(value));
    let (key, wanted) =
        plain.map(|(key, value)| (key, format!("{key}={value}"))).or_else(|| {
            let LabelRequirement { key, operator, values } = selector
                .match_expressions
                .iter()
                .find(|requirement| !meets(requirement, labels))?;
            let wanted = match operator {
                LabelOperator::In => format!("{key} in ({})", values.join(", ")),
                LabelOperator::NotIn => format!("{key} not in ({})", values.join(", ")),
                LabelOperator::Exists => format!("a label {key}"),
                LabelOperator::DoesNotExist => format!("no label {key}"),
            };
            Some((key, wanted))
        })?;
    let has = labels.get(key).map_or("no such label".into(), |value| format!("{key}={value}"));
    Some(format!("labelSelector wants {wanted}, and it has {has}"))
}

/// How closely a selector names a template. Later is closer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Kind,
    Labels,
    Name,
}

fn selector_rank(
    selector: &ResourceSelector,
    template: &Template,
    labels: &Labels,
) -> Option<Rank> {
    let key = template.key();
    if selector.api_version != template.manifest.api_version()
        || selector.kind != key.kind
        || !(selector.namespace.is_empty() || selector.namespace == key.namespace)
    {
        return None;
    }
    match &selector.label_selector {
        _ if !selector.name.is_empty() => (selector.name == key.name).then_some(Rank::Name),
        Some(selector) => labels_match(selector, labels).then_some(Rank::Labels),
        None => Some(Rank::Kind),
    }
}

fn reaches(namespace: &str, template: &Template) -> bool {
    namespace.is_empty() || namespace == template.key().namespace
}

/// The rank of the policy's closest selector, if any selects the template.
pub fn rank(policy: &Policy, template: &Template) -> Option<Rank> {
    if !reaches(policy.namespace(), template) || policy.is_deleting() {
        return None;
    }
    let closest = policy
        .spec
        .resource_selectors
        .iter()
        .filter_map(|s| selector_rank(s, template, &template.labels))
        .max();
    closest.filter(|_| {
        !is_reserved(template.key())
            && !template.made_by_kubernetes
            && template.labels.get(CLAIMED_BY).is_none_or(String::is_empty)
    })
}

/// The same for an override policy, given the labels that the template has by its turn.
pub fn override_rank(
    policy: &OverridePolicy,
    template: &Template,
    labels: &Labels,
) -> Option<Rank> {
    match &policy.spec.resource_selectors[..] {
        _ if !reaches(policy.namespace(), template) || policy.is_deleting() => None,
        [] => Some(Rank::Kind),
        selectors => selectors.iter().filter_map(|s| selector_rank(s, template, labels)).max(),
    }
}

fn standing(policy: &Policy) -> (bool, i32) {
    (!policy.namespace().is_empty(), policy.spec.priority)
}

/// Of two policies that select an unclaimed template, the one with the greater wins.
pub(crate) fn merit(policy: &Policy, rank: Rank) -> ((bool, i32), Rank, Reverse<&str>) {
    (standing(policy), rank, Reverse(policy.name()))
}

/// The policy that governs an object, and the object in the API version which that policy names.
///
/// A namespaced policy beats a cluster-wide one; then come priority, rank, and the first name. But
/// a claim sticks for as long as its policy selects the template, unless another preempts it.
/// Of the `claims`, the first that selects the template is the one that sticks.
pub(crate) fn governing<'a>(
    policies: &'a [Arc<Policy>],
    versions: &'a [Arc<Template>],
    claims: &[&NamespacedName],
) -> Option<(&'a Policy, &'a Template)> {
    let pairs = policies
        .iter()
        .flat_map(|policy| versions.iter().map(move |template| (&**policy, &**template)));
    let mut selecting: Vec<_> = pairs
        .filter_map(|(policy, template)| Some((policy, template, rank(policy, template)?)))
        .collect();
    let holder = claims.iter().find_map(|claim| {
        selecting.iter().map(|(policy, ..)| *policy).find(|policy| policy.reference() == **claim)
    });
    if let Some(holder) = holder {
        let preempts = |policy: &Policy| {
            policy.spec.preemption == Preemption::Always && standing(policy) > standing(holder)
        };
        selecting
            .retain(|(policy, ..)| policy.reference() == holder.reference() || preempts(policy));
    }
    let best = selecting.into_iter().max_by_key(|(policy, template, rank)| {
        (merit(policy, *rank), template.manifest.api_version())
    });
    best.map(|(policy, template, _)| (policy, template))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{deployment, object};

    fn policy(namespace: &str, name: &str, priority: i32, mut selector: Value) -> Arc<Policy> {
        selector["kind"] = "Deployment".into();
        if selector["apiVersion"].is_null() {
            selector["apiVersion"] = "apps/v1".into();
        }
        Arc::new(object(
            namespace,
            name,
            json!({"priority": priority, "resourceSelectors": [selector]}),
        ))
    }

    fn winner(policies: &[Arc<Policy>], template: Value) -> Option<String> {
        let versions = [Arc::new(Template::new(template))];
        let claims = Vec::from_iter(&versions[0].claim);
        governing(policies, &versions, &claims).map(|(policy, _)| policy.name().to_owned())
    }

    #[test]
    fn each_policy_loses_to_the_ones_before_it() {
        let by_label = json!({"labelSelector": {"matchLabels": {"app": "cart"}}});
        let order = [
            policy("shop", "z-priority", 1, json!({})),
            policy(
                "shop",
                "y-name",
                0,
                json!({"name": "cart", "labelSelector": {"matchLabels": {"app": "no"}}}),
            ),
            policy("shop", "x-label", 0, by_label),
            policy("shop", "a-kind", 0, json!({})),
            policy("shop", "b-kind", 0, json!({})),
            policy("", "cluster-wide", 99, json!({"name": "cart"})),
        ];
        for best in 0..order.len() {
            assert_eq!(winner(&order[best..], deployment(1)).as_deref(), Some(order[best].name()));
        }
    }

    #[test]
    fn a_claim_sticks_only_while_its_policy_selects_the_template() {
        let mut claimed = deployment(1);
        claimed["metadata"]["annotations"] =
            json!({"clusterpropagationpolicy.karmada.io/name": "holder"});
        let better = policy("shop", "better", 9, json!({"name": "cart"}));
        let holder = |selector| policy("", "holder", 0, selector);
        assert_eq!(
            winner(&[better.clone(), holder(json!({}))], claimed.clone()).unwrap(),
            "holder"
        );
        assert_eq!(winner(&[better, holder(json!({"name": "other"}))], claimed).unwrap(), "better");
    }

    #[test]
    fn a_policy_does_not_reach_past_its_namespace_version_or_labels() {
        let requires = |operator, values| json!({"labelSelector": {"matchExpressions": [{"key": "app", "operator": operator, "values": values}]}});
        let misses = [
            policy("other", "p", 0, json!({"namespace": "shop"})),
            policy("", "p", 0, json!({"namespace": "other"})),
            policy("shop", "p", 0, json!({"apiVersion": "apps/v2"})),
            policy("shop", "p", 0, requires("NotIn", json!(["cart"]))),
            policy("shop", "p", 0, requires("In", json!(["till"]))),
            policy("shop", "p", 0, requires("DoesNotExist", json!([]))),
        ];
        assert_eq!(winner(&misses, deployment(1)), None);
        assert!(
            winner(&[policy("shop", "p", 0, requires("Exists", json!([])))], deployment(1))
                .is_some()
        );
    }

    #[test]
    fn system_objects_are_reserved() {
        let crd =
            |name| ObjectKey::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name);
        for key in [
            ObjectKey::new("v1", "Secret", "towline-system", "towline-ca"),
            ObjectKey::new("v1", "ConfigMap", "kube-system", "x"),
            ObjectKey::of_namespace("karmada-es-east"),
            ObjectKey::new("policy.karmada.io/v1alpha1", "PropagationPolicy", "shop", "x"),
            ObjectKey::new("v1", "Event", "shop", "x"),
            crd("works.work.karmada.io"),
        ] {
            assert!(is_reserved(&key), "{key}");
        }
        assert!(!is_reserved(&ObjectKey::new("v1", "ConfigMap", "kubernetes", "x")));
        assert!(!is_reserved(&crd("widgets.example.com")));
    }

    #[test]
    fn a_policy_preempts_a_lower_priority_or_a_cluster_wide_one() {
        for (holder, challenger, taken) in [
            (("shop", 1), ("shop", 2), true),
            (("shop", 1), ("shop", 1), false),
            (("", 1), ("", 2), true),
            (("", 9), ("shop", 0), true),
            (("shop", 0), ("", 9), false),
        ] {
            let holder = policy(holder.0, "holder", holder.1, json!({}));
            let mut claimed = deployment(1);
            claimed["metadata"]["annotations"] =
                json!(crate::template::claim_annotations(Some(&holder.reference())));
            let mut challenger =
                policy(challenger.0, "challenger", challenger.1, json!({"name": "cart"}));
            Arc::make_mut(&mut challenger).spec.preemption = Preemption::Always;
            assert_eq!(winner(&[holder, challenger], claimed).unwrap() == "challenger", taken);
        }
    }

    #[test]
    fn a_terminating_policy_and_a_template_claimed_elsewhere_are_passed_over() {
        let mut all = policy("shop", "p", 0, json!({}));
        for (owner, matched) in [("other", false), ("", true)] {
            let mut template = deployment(1);
            template["metadata"]["labels"][CLAIMED_BY] = owner.into();
            assert_eq!(winner(std::slice::from_ref(&all), template).is_some(), matched);
        }
        Arc::make_mut(&mut all).metadata.deletion_timestamp =
            Some(towline_api::status::Time(crate::testing::at(0)));
        assert_eq!(winner(&[all], deployment(1)), None);
    }
}
