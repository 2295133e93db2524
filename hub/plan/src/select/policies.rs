//! Which policies select a template, and which of them governs it.

use std::cmp::Reverse;
use std::sync::Arc;

use towline_api::object::{NamespacedName, split_api_version};
use towline_api::overrides::OverridePolicy;
use towline_api::policy::{Policy, Preemption};
use towline_api::selectors::ResourceSelector;

use super::exclusions::exclusion;
use super::labels::labels_match;
use super::limits::of_kind;
use crate::model::{Definition, Labels, Situation, Template, version_priority};

/// How closely a selector names a template. Later is closer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Wildcard,
    WildcardAndLabels,
    Kind,
    Labels,
    Name,
}

fn rank_of(selector: &ResourceSelector, template: &Template, labels: &Labels) -> Option<Rank> {
    let key = template.key();
    let is_wildcard = selector.is_wildcard();
    let names_kind =
        selector.api_version == template.manifest.api_version() && selector.kind == key.kind;
    if !(is_wildcard || names_kind) || !reaches(&selector.namespace, template) {
        return None;
    }
    match &selector.label_selector {
        _ if !selector.name.is_empty() => (selector.name == key.name).then_some(Rank::Name),
        Some(wanted) if !labels_match(wanted, labels) => None,
        Some(_) if is_wildcard => Some(Rank::WildcardAndLabels),
        Some(_) => Some(Rank::Labels),
        None if is_wildcard => Some(Rank::Wildcard),
        None => Some(Rank::Kind),
    }
}

fn reaches(namespace: &str, template: &Template) -> bool {
    namespace.is_empty() || namespace == template.key().namespace
}

/// The policy's selectors that match the template, whether or not something excludes it from them.
pub fn matching<'a>(
    policy: &'a Policy,
    template: &'a Template,
) -> impl Iterator<Item = (&'a ResourceSelector, Rank)> {
    let is_in_reach = reaches(policy.namespace(), template) && !policy.is_deleting();
    let selectors = if is_in_reach { &policy.spec.resource_selectors[..] } else { &[] };
    let ranked = |selector| Some((selector, rank_of(selector, template, &template.labels)?));
    selectors.iter().filter_map(ranked)
}

/// The rank of the policy's closest selector, if any selects the template.
pub fn rank(policy: &Policy, template: &Template) -> Option<Rank> {
    let selecting = matching(policy, template)
        .filter(|(selector, _)| exclusion(policy, selector, template).is_none());
    selecting.map(|(_, rank)| rank).max()
}

/// The one namespace that a selector looks in. Empty if there is no such limit.
pub fn selected_namespace<'a>(policy: &'a Policy, selector: &'a ResourceSelector) -> &'a str {
    if policy.namespace().is_empty() { &selector.namespace } else { policy.namespace() }
}

pub fn has_wildcard(policy: &Policy) -> bool {
    policy.spec.resource_selectors.iter().any(ResourceSelector::is_wildcard)
}

/// Chooses among the API versions of one object that a policy selects equally closely.
#[derive(Clone, Copy, Default)]
pub(crate) struct VersionChoice<'a> {
    /// The API version in which the object is placed.
    pub(crate) placed: Option<&'a str>,
    pub(crate) definition: Option<&'a Definition>,
}

impl VersionChoice<'_> {
    /// The greatest wins. A wildcard matches every version that happens to be watched, so it keeps
    /// to the one that is placed.
    pub(crate) fn merit<'t>(self, template: &'t Template, rank: Rank) -> impl Ord + use<'t> {
        let api_version = template.manifest.api_version();
        let (_, version) = split_api_version(api_version);
        let for_wildcard = (rank < Rank::Kind).then(|| {
            let is_crds_choice = self.definition.and_then(Definition::wildcard_version);
            let is_crds_choice = is_crds_choice == Some(version);
            (self.placed == Some(api_version), is_crds_choice, version_priority(version))
        });
        (for_wildcard, api_version)
    }
}

fn closest(selectors: &[ResourceSelector], template: &Template, labels: &Labels) -> Option<Rank> {
    selectors.iter().filter_map(|selector| rank_of(selector, template, labels)).max()
}

/// As [`rank`] for an override policy, given the labels that the template has by its turn.
pub fn override_rank(
    policy: &OverridePolicy,
    template: &Template,
    labels: &Labels,
) -> Option<Rank> {
    match &policy.spec.resource_selectors[..] {
        _ if !reaches(policy.namespace(), template) || policy.is_deleting() => None,
        [] => Some(Rank::Kind),
        selectors => closest(selectors, template, labels),
    }
}

/// A namespaced policy beats a cluster-wide one, whatever their priorities.
fn scope_and_priority(policy: &Policy) -> (bool, i32) {
    (!policy.namespace().is_empty(), policy.spec.priority)
}

/// Of two policies that select an unclaimed template, the one with the greater precedence wins.
pub fn precedence(policy: &Policy, rank: Rank) -> impl Ord {
    (scope_and_priority(policy), rank, Reverse(policy.name()))
}

/// The policy that governs an object, and the object in the API version which that policy names.
pub fn governing(situation: &Situation) -> Option<(&Policy, &Template)> {
    let stored = situation.live_spec().map(|spec| &spec.towline);
    // The former policy comes first, so that its return ends a handover.
    let former = stored.and_then(|extras| extras.handover.as_ref()?.from.as_ref());
    let on_template = situation.versions.iter().filter_map(|template| template.claim.as_ref());
    // `kubectl replace` drops the claim from the template, but the binding still has it.
    let on_binding = stored.and_then(|extras| extras.policy.as_ref());
    let claims: Vec<_> = former.into_iter().chain(on_template).chain(on_binding).collect();
    let choice = VersionChoice {
        placed: situation.placed_version(),
        definition: situation.definition.as_deref(),
    };
    let by_any_policy = winner_among(&situation.policies, &situation.versions, &claims, choice);
    // A policy keeps a kind that a limit forbids it only for the sake of the copies that it has, or else
    // to say why nothing is placed.
    let has_own_copies = situation.placed_copies().next().is_some()
        && claims.first().is_some_and(|claim| !claim.namespace.is_empty());
    if has_own_copies || of_kind(&situation.limits, &situation.key).is_none() {
        return by_any_policy;
    }
    let cluster_wide = situation.policies.iter().filter(|policy| policy.namespace().is_empty());
    winner_among(cluster_wide, &situation.versions, &claims, choice).or(by_any_policy)
}

/// The first of the `claims` whose policy still selects the template keeps it, unless another
/// policy preempts that one.
fn winner_among<'a>(
    policies: impl IntoIterator<Item = &'a Arc<Policy>>,
    versions: &'a [Arc<Template>],
    claims: &[&NamespacedName],
    choice: VersionChoice,
) -> Option<(&'a Policy, &'a Template)> {
    let mut selecting = Vec::new();
    for policy in policies {
        for template in versions {
            selecting.extend(rank(policy, template).map(|rank| (&**policy, &**template, rank)));
        }
    }
    let holder = claims.iter().find_map(|claim| {
        selecting.iter().map(|(policy, ..)| *policy).find(|policy| policy.reference() == **claim)
    });
    if let Some(holder) = holder {
        let preempts = |policy: &Policy| {
            policy.spec.preemption == Preemption::Always
                && scope_and_priority(policy) > scope_and_priority(holder)
        };
        selecting
            .retain(|(policy, ..)| policy.reference() == holder.reference() || preempts(policy));
    }
    let best = selecting.into_iter().max_by_key(|(policy, template, rank)| {
        (precedence(policy, *rank), choice.merit(template, *rank))
    });
    best.map(|(policy, template, _)| (policy, template))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use towline_api::keys::CLAIMED_BY;
    use towline_api::object::ObjectKey;

    use super::*;
    use crate::select::reserved::is_reserved;
    use crate::testing::{deployment, object};

    fn policy(namespace: &str, name: &str, priority: i32, mut selector: Value) -> Arc<Policy> {
        selector["kind"] = if selector["apiVersion"] == "*" { "*" } else { "Deployment" }.into();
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
        winner_among(policies, &versions, &claims, VersionChoice::default())
            .map(|(policy, _)| policy.name().to_owned())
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
            policy(
                "shop",
                "1-any-by-label",
                0,
                json!({"apiVersion": "*", "labelSelector": {"matchLabels": {"app": "cart"}}}),
            ),
            policy("shop", "0-any", 0, json!({"apiVersion": "*"})),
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
            ObjectKey::of_namespace("kube-system"),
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
                json!(crate::model::claim_annotations(Some(&holder.reference())));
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
