//! Whether a template acts on the hub itself, as it can on an API server that Towline does not run.

use crate::model::{HubServer, Reason, Situation, Template, Verdict};

/// What makes a template act.
enum Cause {
    Plugin(&'static str),
    NoWarden,
    /// No setting prevents it.
    Always,
}

/// The cause, and what the hub's API server then does.
fn effect(template: &Template) -> Option<(Cause, &'static str)> {
    use Cause::{Always, NoWarden, Plugin};
    let key = template.key();
    Some(match (key.group.as_str(), key.kind.as_str()) {
        ("rbac.authorization.k8s.io", _) => (NoWarden, "grants these rights too"),
        ("apiregistration.k8s.io", _) => {
            (NoWarden, "waits for this API, and meanwhile deletes no Namespace")
        }
        ("apiextensions.k8s.io", _)
            if template.manifest.json().contains(r#""strategy":"Webhook""#) =>
        {
            (NoWarden, "calls this conversion webhook, and may delete no Namespace without it")
        }
        ("admissionregistration.k8s.io", kind) => match kind {
            "ValidatingWebhookConfiguration" => {
                (Plugin("ValidatingAdmissionWebhook"), "calls these webhooks")
            }
            "MutatingWebhookConfiguration" => {
                (Plugin("MutatingAdmissionWebhook"), "calls these webhooks")
            }
            _ if kind.starts_with("Mutating") => {
                (Plugin("MutatingAdmissionPolicy"), "applies this policy")
            }
            _ => (NoWarden, "enforces this policy, also on Towline's own writes"),
        },
        ("storage.k8s.io", "StorageClass") => {
            (Plugin("DefaultStorageClass"), "gives its default class to claims")
        }
        ("networking.k8s.io", "IngressClass") => {
            (Plugin("DefaultIngressClass"), "gives its default class to Ingresses")
        }
        ("scheduling.k8s.io", "PriorityClass") | ("", "Pod") => {
            (Plugin("Priority"), "gives Pods a priority from its own classes")
        }
        ("node.k8s.io", "RuntimeClass") => (Plugin("RuntimeClass"), "applies this class to Pods"),
        ("", "LimitRange") => (Plugin("LimitRanger"), "applies these limits to Pods and claims"),
        ("", "ResourceQuota") => {
            (Plugin("ResourceQuota"), "can count templates against this quota")
        }
        ("", "PersistentVolumeClaim") => (
            Plugin("PersistentVolumeClaimResize"),
            "lets this claim grow only if it has the class too",
        ),
        ("flowcontrol.apiserver.k8s.io", _) => (Always, "limits its own callers by this"),
        _ => return None,
    })
}

/// `None` while that is not known.
pub(super) fn acts_on_hub(situation: &Situation) -> Option<Verdict> {
    Some(judge(situation.template()?, situation.hub_server.as_ref()?))
}

fn judge(template: &Template, server: &HubServer) -> Verdict {
    let inert = || Verdict::no(Reason::Inert, "the template does nothing on the hub");
    let Some((cause, effect)) = effect(template) else { return inert() };
    let because = match (cause, &server.plugins) {
        (Cause::Always, _) => "nothing can switch that off".into(),
        (Cause::NoWarden, _) if !server.has_warden => "it has no warden".into(),
        (Cause::Plugin(name), Some(plugins)) if plugins.contains(name) => {
            format!("it runs the admission plugin {name}")
        }
        (Cause::Plugin(name), None) => {
            let message = format!(
                "with the admission plugin {name}, the hub's API server {effect}; the hub may not read /metrics to see if that runs"
            );
            return Verdict::unknown(Reason::NotInert, message);
        }
        _ => return inert(),
    };
    Verdict::yes(Reason::NotInert, format!("the hub's API server {effect}, because {because}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use towline_api::status::Truth;

    use super::*;

    #[test]
    fn a_template_acts_only_through_what_the_server_runs() {
        let truth = |api_version, kind, has_warden, plugins: Option<&[&str]>| {
            let template = Template::new(
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}}),
            );
            let plugins = plugins.map(|names| names.iter().map(ToString::to_string).collect());
            judge(&template, &HubServer { has_warden, plugins }).truth
        };
        let rbac = "rbac.authorization.k8s.io/v1";
        assert_eq!(truth(rbac, "Role", false, None), Truth::True);
        assert_eq!(truth(rbac, "Role", true, None), Truth::False);
        assert_eq!(truth("v1", "LimitRange", true, Some(&["LimitRanger"])), Truth::True);
        assert_eq!(truth("v1", "LimitRange", false, Some(&["Priority"])), Truth::False);
        assert_eq!(truth("v1", "LimitRange", true, None), Truth::Unknown);
        assert_eq!(truth("v1", "ConfigMap", false, None), Truth::False);
        assert_eq!(
            truth("apiextensions.k8s.io/v1", "CustomResourceDefinition", false, None),
            Truth::False
        );
    }
}
