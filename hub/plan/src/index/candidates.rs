//! The policies, by what a template must have for them to select it.

use std::collections::BTreeSet;
use std::sync::Arc;

use towline_api::object::NamespacedName;
use towline_api::policy::Policy;
use towline_api::selectors::ResourceSelector;

use super::collections::{Change, ReverseIndex};
use crate::model::Template;

/// One thing that a template must have for a selector to match it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Clue {
    Name(String),
    Label(String, String),
    Kind(String),
    None,
}

impl Clue {
    fn of(selector: &ResourceSelector) -> Self {
        let labels = selector.label_selector.as_ref().map(|wanted| &wanted.match_labels);
        if !selector.name.is_empty() {
            Self::Name(selector.name.clone())
        } else if let Some((key, value)) = labels.and_then(|labels| labels.first_key_value()) {
            Self::Label(key.clone(), value.clone())
        } else if selector.is_wildcard() {
            Self::None
        } else {
            Self::Kind(selector.kind.clone())
        }
    }

    fn in_template(template: &Template) -> impl Iterator<Item = Self> {
        let key = template.key();
        let labels =
            template.labels.iter().map(|(key, value)| Self::Label(key.clone(), value.clone()));
        labels.chain([Self::Name(key.name.clone()), Self::Kind(key.kind.clone()), Self::None])
    }
}

/// The policies by their namespace and the clue of each of their selectors.
#[derive(Debug, Clone, Default)]
pub(super) struct Candidates(ReverseIndex<(String, Clue)>);

impl Candidates {
    pub(super) fn note(&mut self, change: &Change<Policy>) {
        if !change.touches(|policy| &policy.spec.resource_selectors) {
            return;
        }
        self.0.refile(change, |policy| {
            let selectors = policy.spec.resource_selectors.iter();
            selectors.map(|selector| (change.name.namespace.clone(), Clue::of(selector))).collect()
        });
    }

    pub(super) fn of(&self, template: &Template) -> BTreeSet<&NamespacedName> {
        let scopes = [template.key().namespace.as_str(), ""];
        let keys = Clue::in_template(template)
            .flat_map(|clue| scopes.map(|scope| (scope.to_owned(), clue.clone())));
        keys.flat_map(|key| self.0.all(&key)).map(Arc::as_ref).collect()
    }
}
