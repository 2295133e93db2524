//! Whether rules allow an action, as Kubernetes reads them.

use k8s_openapi::api::rbac::v1::PolicyRule;

/// A role's rules multiply out, so a few lines can name millions of actions.
const MAX_ACTIONS: usize = 100_000;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Action<'a> {
    /// `resource` includes any subresource, as in `pods/log`.
    OnResource {
        verb: &'a str,
        group: &'a str,
        resource: &'a str,
        name: Option<&'a str>,
    },
    OnPath {
        verb: &'a str,
        path: &'a str,
    },
}

fn each(list: &Option<Vec<String>>) -> impl Iterator<Item = &str> {
    list.iter().flatten().map(String::as_str)
}

pub(crate) fn allows(rule: &PolicyRule, action: Action) -> bool {
    let (Action::OnResource { verb, .. } | Action::OnPath { verb, .. }) = action;
    if !rule.verbs.iter().any(|listed| listed == "*" || listed == verb) {
        return false;
    }
    match action {
        Action::OnResource { group, resource, name, .. } => {
            let subresource = resource.split_once('/').map(|(_, subresource)| subresource);
            let is_resource = |listed: &str| {
                ["*", resource].contains(&listed)
                    || subresource.is_some() && listed.strip_prefix("*/") == subresource
            };
            let mut names = each(&rule.resource_names).peekable();
            each(&rule.api_groups).any(|listed| ["*", group].contains(&listed))
                && each(&rule.resources).any(is_resource)
                && (names.peek().is_none() || names.any(|listed| Some(listed) == name))
        }
        Action::OnPath { path, .. } => each(&rule.non_resource_urls).any(|listed| {
            listed == path || listed.strip_suffix('*').is_some_and(|start| path.starts_with(start))
        }),
    }
}

/// Every action that a rule names. A `*` stays as it is, so only another `*` allows it.
fn actions(rule: &PolicyRule) -> impl Iterator<Item = Action<'_>> {
    let names = move || {
        let any = each(&rule.resource_names).next().is_none().then_some(None);
        each(&rule.resource_names).map(Some).chain(any)
    };
    rule.verbs.iter().flat_map(move |verb| {
        let on_resources = each(&rule.api_groups).flat_map(move |group| {
            each(&rule.resources).flat_map(move |resource| {
                names().map(move |name| Action::OnResource { verb, group, resource, name })
            })
        });
        on_resources.chain(each(&rule.non_resource_urls).map(|path| Action::OnPath { verb, path }))
    })
}

/// Whether `held` allows all that `wanted` does.
pub(crate) fn covers(held: &[&PolicyRule], wanted: &[&PolicyRule]) -> bool {
    let mut wanted = wanted.iter().flat_map(|rule| actions(rule));
    let is_held = |action| held.iter().any(|rule| allows(rule, action));
    wanted.by_ref().take(MAX_ACTIONS).all(is_held) && wanted.next().is_none()
}
