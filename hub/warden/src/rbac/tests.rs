use std::sync::Arc;

use k8s_openapi::api::rbac::v1 as stored;
use serde_json::{Value, from_value, json};

use super::grants::{Asker, Grants};
use super::objects::Role;
use super::rules::{Action, allows, covers};

fn rule(groups: &[&str], resources: &[&str], verbs: &[&str]) -> stored::PolicyRule {
    from_value(json!({"apiGroups": groups, "resources": resources, "verbs": verbs})).unwrap()
}

fn get(resource: &str) -> Action<'_> {
    Action::OnResource { verb: "get", group: "", resource, name: Some("db") }
}

fn labelled(is_own: bool) -> Value {
    json!({"labels": {"towline.dev/hub-only": is_own.to_string(), "part-of": "admin"}})
}

fn reader(metadata: Value, resource: &str) -> Role {
    let role = json!({"metadata": metadata, "rules": [rule(&[""], &[resource], &["get"])]});
    from_value::<stored::ClusterRole>(role).unwrap().into()
}

/// One RoleBinding in the namespace `shop`, of the first of these ClusterRoles.
fn grants(is_own: bool, subject: Value, roles: Vec<Role>) -> Grants {
    let role = json!({"apiGroup": "", "kind": "ClusterRole", "name": "role0"});
    let binding = json!({"metadata": labelled(is_own), "roleRef": role, "subjects": [subject]});
    let binding = from_value::<stored::RoleBinding>(binding).unwrap().into();
    let names = (0..).map(|number| (String::new(), format!("role{number}")));
    Grants {
        cluster_roles: Arc::new(names.zip(roles).collect()),
        bindings: Arc::new([(("shop".into(), "team".into()), binding)].into()),
        ..Grants::default()
    }
}

fn jo() -> Value {
    json!({"kind": "User", "name": "jo"})
}

const JO: Asker = Asker { user: "jo", groups: &[], namespace: "shop" };

#[test]
fn a_rule_allows_what_kubernetes_would() {
    for (listed, resource, is_allowed) in [
        ("pods", "pods", true),
        ("pods", "pods/log", false),
        ("pods/log", "pods", false),
        ("*", "pods/log", true),
        ("*/log", "pods/log", true),
        ("*/log", "pods", false),
        ("pods/*", "pods/log", false),
    ] {
        assert_eq!(allows(&rule(&[""], &[listed], &["*"]), get(resource)), is_allowed, "{listed}");
    }
    assert!(!allows(&rule(&["apps"], &["*"], &["*"]), get("pods")));
    assert!(!allows(&rule(&["*"], &["*"], &["list"]), get("pods")));

    let named = |name: &str| stored::PolicyRule {
        resource_names: Some(vec![name.into()]),
        ..rule(&[""], &["pods"], &["get"])
    };
    assert!(allows(&named("db"), get("pods")) && !allows(&named("web"), get("pods")));
    assert!(!covers(&[&named("db")], &[&rule(&[""], &["pods"], &["get"])]));

    let paths =
        from_value(json!({"verbs": ["get"], "nonResourceURLs": ["/api", "/apis/*"]})).unwrap();
    let on_path = |path| allows(&paths, Action::OnPath { verb: "get", path });
    assert_eq!(["/api", "/api/v1", "/apis/apps"].map(on_path), [true, false, true]);
    assert!(!covers(&[&rule(&["*"], &["*"], &["*"])], &[&paths]));
}

#[test]
fn rules_cover_others_action_by_action() {
    let held = [&rule(&[""], &["pods"], &["get", "list"]), &rule(&[""], &["secrets"], &["get"])];
    assert!(covers(&held, &[&rule(&[""], &["pods", "secrets"], &["get"])]));
    assert!(!covers(&held, &[&rule(&[""], &["pods", "secrets"], &["list"])]));
    assert!(!covers(&held, &[&rule(&[""], &["pods"], &["*"])]));
    assert!(!covers(&held, &[&rule(&[""; 50], &["pods"; 50], &["get"; 50])]), "too many to check");
}

#[test]
fn the_binding_and_the_role_must_both_be_the_hubs_own() {
    let check = |own_binding, own_role| {
        grants(own_binding, jo(), vec![reader(labelled(own_role), "pods")]).check(JO, get("pods"))
    };
    assert_eq!(check(true, true), Ok(()));
    assert!(check(false, true).unwrap_err().starts_with("the RoleBinding team is a template"));
    assert!(check(true, false).unwrap_err().starts_with("the ClusterRole role0 is a template"));
}

#[test]
fn a_binding_counts_for_its_subjects_in_its_namespace() {
    let groups = ["ops".into()];
    let allowed = |subject, asker| {
        grants(true, subject, vec![reader(labelled(true), "pods")])
            .check(asker, get("pods"))
            .is_ok()
    };
    assert!(!allowed(jo(), Asker { namespace: "", ..JO }));
    assert!(!allowed(jo(), Asker { namespace: "bank", ..JO }));
    assert!(!allowed(json!({"kind": "Group", "name": "jo"}), JO));
    assert!(allowed(json!({"kind": "Group", "name": "ops"}), Asker { groups: &groups, ..JO }));
    let account = json!({"kind": "ServiceAccount", "name": "ci"});
    assert!(allowed(account.clone(), Asker { user: "system:serviceaccount:shop:ci", ..JO }));
    assert!(!allowed(account, Asker { user: "system:serviceaccount:bank:ci", ..JO }));
}

#[test]
fn a_default_role_is_one_that_the_api_server_wrote() {
    for (manager, is_own) in [("kube-apiserver", true), ("helm", false)] {
        let labels = json!({"kubernetes.io/bootstrapping": "rbac-defaults"});
        let role =
            reader(json!({"labels": labels, "managedFields": [{"manager": manager}]}), "pods");
        assert_eq!(grants(true, jo(), vec![role]).check(JO, get("pods")).is_ok(), is_own);
    }
}

#[test]
fn a_template_adds_nothing_to_an_aggregated_role() {
    // It selects itself too, and Kubernetes has filled it from both of the others.
    let admin: stored::ClusterRole = from_value(json!({
        "metadata": labelled(true),
        "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"part-of": "admin"}}]},
        "rules": [rule(&[""], &["pods", "secrets"], &["get"])],
    }))
    .unwrap();
    let (admin, template) = (Role::from(admin), reader(labelled(false), "secrets"));
    let roles = vec![admin.clone(), reader(labelled(true), "pods"), template.clone()];
    let grants = grants(true, jo(), roles);
    assert_eq!(grants.check(JO, get("pods")), Ok(()));
    assert!(grants.check(JO, get("secrets")).unwrap_err().contains("aggregated to role0"));
    assert_eq!(grants.check(JO, get("nodes")), Err(String::new()));
    assert!(grants.holds_role(JO, &admin) && !grants.holds_role(JO, &template));
}
