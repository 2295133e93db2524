//! An RBAC template grants nothing on the hub.

use serde_json::{Value, json};

use crate::harness::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A ClusterRole if the namespace is empty.
fn role(ns: &str, name: &str, resources: &[&str]) -> Value {
    let kind = if ns.is_empty() { "ClusterRole" } else { "Role" };
    let rule = json!({"apiGroups": ["", "rbac.authorization.k8s.io"], "resources": resources, "verbs": ["get", "create", "patch"]});
    object(RBAC, kind, ns, name, json!({"rules": [rule]}))
}

fn bound(ns: &str, name: &str, (kind, role): (&str, &str), subjects: Value) -> Value {
    let own_kind = if ns.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": role});
    object(RBAC, own_kind, ns, name, json!({"roleRef": role, "subjects": subjects}))
}

fn user(name: &str) -> Value {
    json!([{"kind": "User", "name": name}])
}

fn can(cluster: &Cluster, line: &str) -> Result<String, String> {
    cluster.try_kubectl(&format!("auth can-i {line}"), "")
}

#[test]
fn an_rbac_template_grants_its_rights_on_the_member_alone() {
    let (fleet, ns) = (shared(), "techs");
    let (hub, member) = (&fleet.hub, &fleet.members[0]);
    let subjects = json!([
        {"kind": "User", "name": "tech"},
        {"kind": "Group", "name": "techs"},
        {"kind": "ServiceAccount", "name": "robot", "namespace": ns},
    ]);
    let admins = [bound("", "techs", ("ClusterRole", "cluster-admin"), subjects)];
    let placing = cluster_policy("techs", with(selecting(&admins), on(&["member1"])));
    hub.apply(&[namespace(ns), admins[0].clone(), placing]);
    hub.until(&binding("", "techs-clusterrolebinding"), is_ready);
    for who in ["tech", "jo --as-group=techs", "system:serviceaccount:techs:robot"] {
        let line = format!("get secrets -n towline-system --as={who}");
        eventually(|| can(member, &line));
        assert_has(&can(hub, &line).unwrap_err(), "the ClusterRoleBinding techs is a template");
    }

    // Nor does a template add to a role that the hub's own binding names.
    let aggregated =
        json!({"metadata": {"labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}});
    hub.apply(&[
        with(role("", "techs", &["secrets"]), aggregated),
        hub_only(bound(ns, "viewers", ("ClusterRole", "view"), user("viewer"))),
    ]);
    hub.until(&at("clusterroles", "", "view"), |view| {
        view["rules"].to_string().contains(r#""secrets""#)
    });
    eventually(|| can(hub, "get pods -n techs --as=viewer"));
    assert!(can(hub, "get secrets -n techs --as=viewer").is_err());
    hub.delete(&at("clusterroles", "", "techs"));

    // Kubernetes would let the template's subject hand its rights on, to the hub or to other members.
    hub.apply(&[
        hub_only(role(ns, "lead", &["roles", "rolebindings", "configmaps"])),
        hub_only(bound(ns, "lead", ("Role", "lead"), user("tech"))),
    ]);
    let create = |object: Value| {
        hub.try_kubectl("create --validate=false --as=tech -f -", &object.to_string())
    };
    eventually(|| create(hub_only(role(ns, "less", &["configmaps"]))));
    create(hub_only(bound(ns, "less", ("Role", "less"), user("junior")))).unwrap();
    create(object(RBAC, "Role", ns, "empty", json!({}))).unwrap();
    eventually(|| can(hub, "get configmaps -n techs --as=junior"));
    let more =
        [role(ns, "more", &["secrets"]), bound(ns, "more", ("ClusterRole", "admin"), user("tech"))];
    for object in more.clone().into_iter().chain(more.map(hub_only)) {
        assert_has(&create(object).unwrap_err(), "only rights that you hold on the hub");
    }
    hub.apply(&[bound(ns, "dormant", ("ClusterRole", "admin"), user("tech"))]);
    let relabel = "-n techs label rolebinding dormant towline.dev/hub-only=true --as=tech";
    assert_has(&hub.try_kubectl(relabel, "").unwrap_err(), "only rights that you hold on the hub");
    // Some charts copy Kubernetes' label. Such a template must not pass for one that Kubernetes wrote.
    hub.kubectl("-n techs label rolebinding dormant kubernetes.io/bootstrapping=rbac-defaults");
    let pose = "-n techs annotate rolebinding dormant a=b --field-manager=kube-apiserver --as=tech";
    assert_has(&hub.try_kubectl(pose, "").unwrap_err(), "only rights that you hold on the hub");
}

#[test]
fn without_the_warden_only_administrators_get_in_and_an_earlier_store_keeps_its_users() {
    let (fleet, ns) = (exclusive(), "earlier-rbac");
    let hub = &fleet.hub;
    let placed = [bound(ns, "placed", ("ClusterRole", "view"), user("on-members"))];
    hub.apply(&[
        namespace(ns),
        role(ns, "team", &["configmaps"]),
        bound(ns, "team", ("Role", "team"), user("on-hub")),
        placed[0].clone(),
        policy(ns, selecting(&placed)),
    ]);
    fleet.until_ready(ns, "placed-rolebinding");
    let reads = |who: &str| can(hub, &format!("get configmaps -n {ns} --as={who}"));

    fleet.stop("hub-warden");
    assert!(reads("on-members").is_err());
    assert_eq!(hub.kubectl("get --raw=/readyz --as=system:anonymous"), "ok");
    fleet.start("hub-warden");
    assert_has(&reads("on-hub").unwrap_err(), "is a template");

    // This is how the store looks once a snapshot of the first release is restored.
    hub.kubectl("annotate namespace towline-system towline.dev/hub-only-labelled-");
    hub.kubectl("delete validatingadmissionpolicy,validatingadmissionpolicybinding towline-grants");
    eventually(|| reads("on-hub"));
    assert_has(&reads("on-members").unwrap_err(), "the RoleBinding placed is a template");
}
