//! Signing in through an OIDC issuer, the ready-made roles, the rights of Towline's own parts, and the audit log.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};
use towline_kube::api::{call, connect};

use crate::harness::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Those of the actions that the API server allows this user. Each is `VERB RESOURCE[.GROUP][/SUBRESOURCE]`.
fn allowed<'a>(user: &Cluster, ns: &str, actions: &[&'a str]) -> Vec<&'a str> {
    let api = Api::all(block_on(connect(Some(&user.kubeconfig), None)).unwrap());
    let is_allowed = |action: &&str| {
        let (verb, target) = action.split_once(' ').unwrap();
        let (target, subresource) = target.split_once('/').unwrap_or((target, ""));
        let (resource, group) = target.split_once('.').unwrap_or((target, ""));
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = Some(ResourceAttributes {
            namespace: Some(ns.into()),
            verb: Some(verb.into()),
            group: Some(group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            ..ResourceAttributes::default()
        });
        block_on(call(api.create(&PostParams::default(), &review))).unwrap().status.unwrap().allowed
    };
    actions.iter().copied().filter(is_allowed).collect()
}

const VIEWING: &[&str] = &[
    "list deployments.apps",
    "watch resourcebindings.work.karmada.io",
    "list releases.towline.dev",
    "list releaseapprovals.towline.dev",
    "list events",
    "list views.access.towline.dev",
];
const SHIPPING: &[&str] = &[
    "create deployments.apps",
    "patch deployments.apps/scale",
    "create propagationpolicies.policy.karmada.io",
    "patch overridepolicies.policy.karmada.io",
];
/// Both a team and an operator may.
const STEERING: &[&str] = &[
    "get secrets",
    "create secrets",
    "patch releases.towline.dev",
    "create accessrequests.towline.dev",
];
const APPROVING: &[&str] = &["create releaseapprovals.towline.dev"];
const OPERATING: &[&str] = &[
    "patch clusters.cluster.karmada.io",
    "patch clusterrequests.towline.dev/status",
    "patch accessrequests.towline.dev/status",
    "create clusterpropagationpolicies.policy.karmada.io",
    "create placementlimits.towline.dev",
    "create workloadrebalancers.apps.karmada.io",
    "create clustertaintpolicies.policy.karmada.io",
    "list works.work.karmada.io",
    "create works.work.karmada.io",
    "patch resourcebindings.work.karmada.io",
];
/// Each would fake a status or a release, or lift a limit.
const FOR_NO_ROLE: &[&str] = &[
    "patch deployments.apps/status",
    "update jobs.batch/status",
    "patch propagationpolicies.policy.karmada.io/status",
    "patch resourcebindings.work.karmada.io/status",
    "create resourcebindings.work.karmada.io",
    "delete resourcebindings.work.karmada.io",
    "patch works.work.karmada.io/status",
    "patch clusters.cluster.karmada.io/status",
    "create releases.towline.dev",
    "delete releases.towline.dev",
    "patch releases.towline.dev/status",
    "patch releaseapprovals.towline.dev",
    "patch releaseapprovals.towline.dev/status",
    "patch accessrequests.towline.dev",
    "grant accessrequests.towline.dev",
    "patch namespaces",
    "delete namespaces",
    "patch resourcequotas",
    "delete limitranges",
    "patch networkpolicies.networking.k8s.io",
    "create events",
    "create serviceaccounts/token",
    "impersonate serviceaccounts",
    "create roles.rbac.authorization.k8s.io",
    "create rolebindings.rbac.authorization.k8s.io",
    "patch rolebindings.rbac.authorization.k8s.io",
];

#[test]
fn each_ready_made_role_does_its_job_and_no_other() {
    let (fleet, ns) = (shared(), "roles");
    let hub = &fleet.hub;
    hub.apply(&[namespace(ns)]);
    let every = [VIEWING, SHIPPING, STEERING, APPROVING, OPERATING, FOR_NO_ROLE].concat();
    let holder = |role: &str, place: &str, rights: &[&[&str]]| {
        let group = format!("{role}s");
        hub.give_role(place, &format!("towline-{role}"), &group);
        let user = hub.sign_in(&format!("{role}@example.com"), &[&group]);
        assert_eq!(allowed(&user, ns, &every), rights.concat(), "{role}");
        user
    };
    let viewer = holder("viewer", "", &[VIEWING]);
    let team = holder("team", ns, &[VIEWING, SHIPPING, STEERING]);
    let approver = holder("release-approver", ns, &[VIEWING, APPROVING]);
    let operator = holder("fleet-operator", "", &[VIEWING, STEERING, OPERATING]);
    assert_eq!(allowed(&team, "default", &every), [""; 0]);

    let stages =
        json!([{"name": "all", "clusters": {"clusterNames": ["member1"]}, "approval": true}]);
    let staged = with(on(&["member1"]), json!({"towline": {"rollout": {"stages": stages}}}));
    team.apply(&[config_map(ns, "app"), policy(ns, staged)]);
    team.until(&at("releases", ns, "all-1"), |release| {
        release["status"].to_string().contains("Approval")
    });
    let approve = format!("rollout approve pp/all -n {ns}");
    assert_has(&run_failing(&mut team.towline(&approve)), "releaseapprovals");
    run(&mut approver.towline(&approve));
    viewer.until(&binding(ns, "app-configmap"), is_ready);
    assert_has(&run(&mut viewer.towline(&format!("status -n {ns}"))), "app");

    operator.token(&["--cluster=roles"]);
    assert_has(&run(&mut operator.towline("token list")), "roles");

    // A kind is added to a role as the manual says.
    let [add_kind] = commands_under("sign-in.md", "Add your own kinds");
    let manifest = add_kind.split("EOF").nth(1).unwrap();
    let lamps = ["list lamps.lantern.example.com", "create lamps.lantern.example.com"];
    assert_eq!(allowed(&team, ns, &lamps), [""; 0]);
    hub.try_kubectl("create -f -", manifest).unwrap();
    eventually(|| match [&viewer, &team].map(|user| allowed(user, ns, &lamps)) {
        [read, write] if read == lamps[..1] && write == lamps => Ok(()),
        other => Err(format!("{other:?}")),
    });
}

#[test]
fn an_issuer_names_no_administrator_and_a_bad_token_is_refused() {
    let hub = &shared().hub;
    let who = "auth whoami -o jsonpath={.status.userInfo.username},{.status.userInfo.groups}";
    let poser = hub.sign_in("system:towline:hub", &["system:masters"]);
    assert_eq!(
        poser.kubectl(who),
        r#"oidc:system:towline:hub,["oidc:system:masters","system:authenticated"]"#
    );
    assert_eq!(allowed(&poser, "", &["list secrets"]), [""; 0]);
    for flaw in [json!({"aud": "another"}), json!({"exp": 1}), json!({"email_verified": false})] {
        let token = ISSUER.id_token(with(json!({"email": "ada@example.com"}), flaw));
        let refusal = hub.with_token(&token).try_kubectl("get --raw=/api", "").unwrap_err();
        assert_has(&refusal, "You must be logged in");
    }
}

#[test]
fn towlines_own_parts_are_no_administrators() {
    let fleet = shared();
    let part = |name: &str| {
        let path = fleet.sandbox.dir().join(format!("pki/hub-{name}.kubeconfig"));
        fleet.hub.with_token(&token_in(&std::fs::read_to_string(path).unwrap()))
    };
    let (grant, delete) = ("grant accessrequests.towline.dev", "delete deployments.apps");
    let actions = [
        grant,
        delete,
        "impersonate groups",
        "create deployments.apps",
        "create secrets",
        "create serviceaccounts/token",
        "create releaseapprovals.towline.dev",
    ];
    let hub = part("towline");
    assert_eq!(allowed(&hub, "default", &actions), [grant]);
    assert_eq!(allowed(&part("controllers"), "default", &actions), [delete]);
    assert_eq!(allowed(&part("warden"), "default", &actions), [""; 0]);
    let metrics = fleet.hub.kubectl("get --raw=/metrics");
    assert!(metrics.contains(r#"flow_schema="towline",priority_level="exempt""#));

    // The hub may patch RBAC and admission policies, since they can be templates. That gains it nothing.
    let everything = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]});
    let to_admin = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": "system:towline:hub"}],
    });
    for (kind, fields) in [("ClusterRole", everything), ("ClusterRoleBinding", to_admin)] {
        let more = hub_only(object(RBAC, kind, "", "more-for-the-hub", fields));
        let refusal = hub.try_kubectl("create --validate=false -f -", &more.to_string());
        assert_has(&refusal.unwrap_err(), "only rights that you hold");
    }
    let unguard = "label validatingadmissionpolicy towline-grants towline.dev/hub-only-";
    assert_has(&hub.try_kubectl(unguard, "").unwrap_err(), "which limits it");
}

#[test]
fn the_audit_log_names_who_did_what_and_holds_no_secret() {
    let (fleet, ns, password) = (shared(), "audited", "kept-out-of-the-audit-log");
    fleet.hub.apply(&[namespace(ns)]);
    fleet.hub.give_role(ns, "towline-team", ns);
    let team = fleet.hub.sign_in("audited@example.com", &[ns]);
    let db = [secret(ns, "db", password)];
    let noting =
        json!({"annotationsOverrider": [{"operator": "add", "value": {"note": password}}]});
    let overriding = with(selecting(&db), json!({"overrideRules": [{"overriders": noting}]}));
    team.apply(&[
        db[0].clone(),
        override_policy(ns, overriding),
        policy(ns, with(selecting(&db), on(&["member1"]))),
    ]);
    fleet.until_work("member1", "Secret", ns, "db", |work| work.to_string().contains(password));
    let encoded = team.get(&at("secrets", ns, "db"))["data"]["password"].take();

    let created = |log: &str, resource: &str| {
        let lines = log.lines().filter(|line| line.contains("oidc:audited@example.com"));
        let mut events = lines.filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let is_it =
            |event: &Value| event["verb"] == "create" && event["objectRef"]["resource"] == resource;
        events.find(is_it).ok_or_else(|| format!("no creation of {resource} is recorded"))
    };
    let placed = eventually(|| created(&fleet.log("hub-apiserver"), "propagationpolicies"));
    assert_has(&placed["requestObject"]["spec"]["placement"].to_string(), "member1");
    let log = fleet.log("hub-apiserver");
    assert_eq!(created(&log, "secrets").unwrap()["objectRef"]["name"], "db");
    assert!(!log.contains(password) && !log.contains(encoded.as_str().unwrap()));
}
