//! What a policy asks for and does not place, so that its status can say so.

use std::collections::BTreeSet;

use towline_api::object::{ObjectKey, is_kube_namespace, split_api_version};
use towline_api::policy::Policy;
use towline_api::selectors::ResourceSelector;

use super::Index;
use super::templates::TemplateKind;
use crate::model::{LeftOut, Template};
use crate::select::exclusions::{Exclusion, exclusion};
use crate::select::policies::{matching, rank, selected_namespace};
use crate::select::reserved::{is_reserved, is_reserved_kind, is_reserved_namespace};

pub fn left_out(index: &Index, policy: &Policy) -> LeftOut {
    let selectors = &policy.spec.resource_selectors;
    let finds_bookkeeping = !selectors.is_empty()
        && selectors.iter().all(|selector| finds_bookkeeping(index, policy, selector));
    let mut left_out = LeftOut { finds_bookkeeping, ..LeftOut::default() };
    for selector in selectors {
        if let Some(why) = never_selects(policy, selector) {
            left_out.refused.insert(why);
        } else if selector.name.is_empty() {
            left_out.remarks.extend(missed_in_kube_namespaces(index, policy, selector));
        } else {
            add_named(index, policy, selector, &mut left_out);
        }
    }
    left_out
}

/// `"*"` does not count, since it finds an account in every namespace.
fn finds_bookkeeping(index: &Index, policy: &Policy, selector: &ResourceSelector) -> bool {
    let is_skipped = |template: &Template| {
        matches!(exclusion(policy, selector, template), Some(Exclusion::Bookkeeping(_)))
            && matching(policy, template).any(|(matched, _)| matched == selector)
    };
    !selector.is_wildcard()
        && index.templates.candidates(policy, selector).into_iter().any(|found| is_skipped(found))
}

/// The hub does not even watch what is reserved, so this goes by the selector alone.
fn never_selects(policy: &Policy, selector: &ResourceSelector) -> Option<String> {
    let ResourceSelector { api_version, kind, name, .. } = selector;
    let namespace = selected_namespace(policy, selector);
    let key = ObjectKey::new(api_version, kind, namespace, name);
    Some(if is_reserved_kind(split_api_version(api_version).0, kind) {
        format!("{kind} objects are never placed")
    } else if is_reserved_namespace(namespace) {
        format!("nothing in namespace {namespace} is ever placed")
    } else if is_kube_namespace(policy.namespace()) {
        format!("only a ClusterPropagationPolicy selects in namespace {namespace}")
    } else if is_reserved(&key) {
        format!("{key}: {}", Exclusion::Reserved)
    } else {
        return None;
    })
}

fn add_named(index: &Index, policy: &Policy, selector: &ResourceSelector, left_out: &mut LeftOut) {
    let templates = &index.templates;
    let named = TemplateKind::new(&selector.api_version, &selector.kind);
    // An object whose version is not served can still be found in another.
    let substitute = templates.kinds.get(&named).and_then(|entry| entry.substitute.as_ref());
    let kind = substitute.unwrap_or(&named);
    let any_of_kind = templates.kinds.get(kind).and_then(|entry| entry.iter().next());
    let is_cluster_scoped = any_of_kind.is_some_and(|any| any.key().namespace.is_empty());
    let namespace = if is_cluster_scoped { "" } else { selected_namespace(policy, selector) };
    for template in templates.within(kind, namespace, &selector.name) {
        let key = template.key();
        if template.deleting {
            continue;
        }
        if templates.versions(key).all(|version| rank(policy, version).is_none()) {
            let why = why_not_selected(policy, selector, template);
            left_out.refused.extend(why.map(|why| format!("{key}: {why}")));
        } else if let Some(holder) = &template.claim
            && *holder != policy.reference()
        {
            left_out.remarks.insert(format!("{key} is governed by the policy {holder}"));
        }
    }
}

/// For a template that has the selector's kind and name.
fn why_not_selected(
    policy: &Policy,
    selector: &ResourceSelector,
    template: &Template,
) -> Option<String> {
    let api_version = template.manifest.api_version();
    let is_cluster_scoped = template.key().namespace.is_empty();
    if api_version != selector.api_version {
        Some(format!("the hub serves it in {api_version}, not in {}", selector.api_version))
    } else if is_cluster_scoped && !policy.namespace().is_empty() {
        Some("it is cluster-scoped, so it needs a ClusterPropagationPolicy".into())
    } else if is_cluster_scoped && !selector.namespace.is_empty() {
        Some("it is cluster-scoped, so its selector must name no namespace".into())
    } else {
        exclusion(policy, selector, template).map(|exclusion| exclusion.to_string())
    }
}

/// Users' objects that the selector's labels match, and that lack only a selector for their namespace.
fn missed_in_kube_namespaces(
    index: &Index,
    policy: &Policy,
    selector: &ResourceSelector,
) -> BTreeSet<String> {
    if selector.label_selector.is_none() || !selected_namespace(policy, selector).is_empty() {
        return BTreeSet::new();
    }
    let is_missed = |template: &Template| {
        exclusion(policy, selector, template) == Some(Exclusion::KubeNamespace)
            && matching(policy, template).any(|(matched, _)| matched == selector)
            && rank(policy, template).is_none()
            && index.bindings.of(template.key()).is_none()
    };
    let candidates = index.templates.candidates(policy, selector).into_iter();
    let missed = candidates.filter(|template| is_missed(template)).map(|template| template.key());
    missed.map(|key| format!("{key} is left out, as no selector names its namespace")).collect()
}
