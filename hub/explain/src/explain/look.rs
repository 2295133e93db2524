//! The command that shows more of what a template waits for, through the hub.

use towline_api::object::ResourceIdentifier;

use super::template::Explanation;
use crate::overview::{CopyOverview, State};

impl Explanation {
    /// The arguments of a `towline` command, about the first copy that is in trouble.
    pub fn closer_look(&self) -> Option<Vec<String>> {
        let mut clusters = self.clusters.iter();
        clusters.find_map(|choice| look_at(&self.template, &choice.name, choice.copy.as_ref()?))
    }
}

/// A template as a command names it, such as `deployment/cart`.
pub fn object_argument(template: &ResourceIdentifier) -> String {
    let mut kind = template.kind.to_lowercase();
    if template.group.contains('.') {
        kind += &format!(".{}", template.group);
    }
    format!("{kind}/{}", template.name)
}

fn look_at(
    template: &ResourceIdentifier,
    cluster: &str,
    copy: &CopyOverview,
) -> Option<Vec<String>> {
    let object = object_argument(template);
    // The agent begins a cause with the container if the trouble is in it, and not in its pod or image.
    let has_log = copy.cause.trim_start_matches("init ").starts_with("container ");
    let (start, end): ([&str; 2], &[&str]) = match copy.state {
        State::Unreachable => return Some(vec!["explain".into(), format!("cluster/{cluster}")]),
        State::Drifted => (["diff", &object], &[]),
        _ if has_log => (["logs", &object], &["--all-containers", "--tail", "20"]),
        _ if !copy.cause.is_empty() => (["get", "events"], &["--field-selector", "type=Warning"]),
        // Its status and its finalizers are what tell. Nobody is told to print a Secret.
        State::Unhealthy | State::Leaving if !template.key().is("", "Secret") => {
            (["get", &object], &["-o", "yaml"])
        }
        _ => return None,
    };
    let mut words = Vec::from(start);
    if !template.namespace.is_empty() {
        words.extend(["-n", &template.namespace]);
    }
    words.extend(["--cluster", cluster]);
    words.extend(end);
    Some(words.into_iter().map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use towline_api::object::ObjectKey;

    use super::*;

    fn look(api_version: &str, kind: &str, state: State, cause: &str) -> Option<String> {
        let template =
            ResourceIdentifier::new(ObjectKey::new(api_version, kind, "shop", "a"), "v1");
        let copy =
            CopyOverview { state, message: String::new(), cause: cause.into(), updated: true };
        Some(look_at(&template, "edge", &copy)?.join(" "))
    }

    #[test]
    fn the_command_fits_the_trouble() {
        for (state, cause, expected) in [
            (
                State::Unhealthy,
                "init container setup keeps exiting with code 2",
                Some("logs deployment/a -n shop --cluster edge --all-containers --tail 20"),
            ),
            (
                State::Progressing,
                "cannot pull image example.com/cart:v9",
                Some("get events -n shop --cluster edge --field-selector type=Warning"),
            ),
            (State::Leaving, "", Some("get deployment/a -n shop --cluster edge -o yaml")),
            (State::Drifted, "", Some("diff deployment/a -n shop --cluster edge")),
            (State::Unreachable, "container web exited", Some("explain cluster/edge")),
            (State::Waiting, "", None),
            (State::Ready, "", None),
        ] {
            assert_eq!(look("apps/v1", "Deployment", state, cause).as_deref(), expected);
        }
        assert_eq!(look("v1", "Secret", State::Leaving, ""), None);
        let custom = look("example.com/v1", "Shop", State::Unhealthy, "").unwrap();
        assert!(custom.starts_with("get shop.example.com/a "), "{custom}");
    }
}
