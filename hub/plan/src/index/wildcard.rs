//! The kinds that `"*"` stands for. They are watched for as long as some policy has that selector.

use std::collections::BTreeMap;

use towline_api::policy::Policy;
use towline_api::selectors::ResourceSelector;

use super::templates::{TemplateKind, Templates};
use crate::model::{Definition, WatchState};
use crate::select::reserved::is_wildcard_kind;

/// A kind that the hub's API server can list and watch.
#[derive(Debug, Clone, PartialEq)]
pub struct ServedKind {
    pub kind: TemplateKind,
    pub namespaced: bool,
}

/// What the API server says that it serves.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ServedKinds {
    /// The preferred version of each kind comes first.
    pub kinds: Vec<ServedKind>,
    /// The API versions whose server is down, and whose kinds are missing from the list.
    pub stale: Vec<String>,
}

/// By group and kind.
type ByKind = BTreeMap<(String, String), ServedKind>;

#[derive(Debug, Clone, Default, PartialEq)]
enum Discovery {
    #[default]
    Pending,
    Failed(String),
    Done,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Wildcard {
    /// How many policies have a wildcard.
    pub(super) policies: usize,
    discovery: Discovery,
    discovered: ByKind,
    /// The kinds that it holds a reference to, each in one version.
    watched: ByKind,
}

fn name_of(kind: &TemplateKind) -> (String, String) {
    (kind.group.clone(), kind.kind.clone())
}

impl Wildcard {
    pub(super) fn is_discovering(&self) -> bool {
        self.policies > 0 && self.discovery == Discovery::Pending
    }

    pub(super) fn kind(&self, group: &str, kind: &str) -> Option<&TemplateKind> {
        self.watched.get(&(group.into(), kind.into())).map(|served| &served.kind)
    }

    /// Returns whether the state of discovery changed.
    pub(super) fn set_discovered(&mut self, answer: Result<ServedKinds, String>) -> bool {
        let discovery = match answer {
            Err(why) => Discovery::Failed(why),
            Ok(served) => {
                // A kind whose server is down still has its objects.
                self.discovered.retain(|_, old| served.stale.contains(&old.kind.api_version()));
                for new in served.kinds {
                    self.discovered.entry(name_of(&new.kind)).or_insert(new);
                }
                Discovery::Done
            }
        };
        std::mem::replace(&mut self.discovery, discovery.clone()) != discovery
    }

    pub(super) fn forget(&mut self, group: &str, kind: &str) {
        self.discovered.remove(&(group.into(), kind.into()));
    }

    /// Works out the kinds again, and returns those that are new and those that are gone. A CRD
    /// counts for more than discovery, which lags it and does not tell the storage version.
    pub(super) fn update<'a>(
        &mut self,
        definitions: impl Iterator<Item = &'a Definition>,
    ) -> (Vec<TemplateKind>, Vec<TemplateKind>) {
        let mut wanted = ByKind::new();
        if self.policies == 0 {
            self.discovery = Discovery::Pending;
            self.discovered.clear();
        } else {
            wanted.clone_from(&self.discovered);
            for definition in definitions {
                let (group, kind) = definition.group_and_kind();
                wanted.remove(&(group.into(), kind.into()));
                let Some(version) = definition.wildcard_version() else { continue };
                let kind = TemplateKind::new(&format!("{group}/{version}"), kind);
                let namespaced = definition.is_namespaced();
                wanted.insert(name_of(&kind), ServedKind { kind, namespaced });
            }
            wanted.retain(|(group, kind), _| is_wildcard_kind(group, kind));
        }
        let only_in = |one: &ByKind, other: &ByKind| {
            let extra = one.iter().filter(|(name, served)| other.get(*name) != Some(served));
            extra.map(|(_, served)| served.kind.clone()).collect()
        };
        let change = (only_in(&wanted, &self.watched), only_in(&self.watched, &wanted));
        self.watched = wanted;
        change
    }

    /// How much is known of what one selector reaches. For a wildcard, that is the worst of its kinds.
    pub(super) fn selector_state(
        &self,
        templates: &Templates,
        policy: &Policy,
        selector: &ResourceSelector,
    ) -> WatchState {
        if !selector.is_wildcard() {
            let state = templates.state(&TemplateKind::new(&selector.api_version, &selector.kind));
            // A reserved kind is not watched at all.
            return state.cloned().unwrap_or(WatchState::NotServed(Vec::new()));
        }
        let mut worst = match &self.discovery {
            _ if self.is_discovering() => return WatchState::Loading,
            Discovery::Failed(why) => WatchState::Unreadable(format!("discovering kinds: {why}")),
            _ => WatchState::Watched { namespaced: true },
        };
        let is_cluster_wide = policy.namespace().is_empty() && selector.namespace.is_empty();
        let reached = self.watched.values().filter(|served| served.namespaced || is_cluster_wide);
        for ServedKind { kind, .. } in reached {
            match templates.state(kind) {
                Some(WatchState::Loading) => return WatchState::Loading,
                Some(WatchState::Unreadable(why)) => {
                    let api_version = kind.api_version();
                    worst =
                        WatchState::Unreadable(format!("{} in {api_version}: {why}", kind.kind));
                }
                _ => {}
            }
        }
        worst
    }
}
