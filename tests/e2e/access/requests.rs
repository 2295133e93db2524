//! AccessRequests: asking, answering, and the end of what they give.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const NS: &str = "on-call";
const MAPS: &str = "/api/v1/namespaces/on-call/configmaps";

fn towline(hub: &Cluster, user: &str, line: &str) -> Command {
    let mut command = Command::new(TOWLINE);
    command.args(line.split(' ')).args(["-n", NS]).env("KUBECONFIG", hub.as_user(user));
    command
}

fn ask(hub: &Cluster, name: &str, terms: &str) {
    let line = format!("access request member3 --name={name} --reason=outage {terms}");
    assert_has(
        &run(&mut towline(hub, "bob", &line)),
        &format!("towline approve areq/{name} -n {NS}"),
    );
}

fn approve(hub: &Cluster, name: &str) {
    assert_has(
        &run(&mut towline(hub, "grace", &format!("approve areq/{name}"))),
        "is granted until",
    );
}

/// The manual's own roles.
fn give_roles(hub: &Cluster) {
    hub.apply(&[namespace(NS)]);
    let [roles] = commands_under("access.md", "Let people ask and approve");
    let kubectl =
        std::env::join_paths([hub.kubectl_folder(), "/usr/bin".as_ref(), "/bin".as_ref()]);
    let roles = roles.replace("shop ", &format!("{NS} "));
    let roles = roles
        .replace("--group=shop-team", "--user=bob")
        .replace("--group=shop-leads", "--user=grace");
    let mut shell = Command::new("bash");
    run(shell
        .args(["-ec", &roles])
        .env("KUBECONFIG", &hub.kubeconfig)
        .env("PATH", kubectl.unwrap()));
    for (user, verb) in
        [("bob", "create accessrequests"), ("grace", "patch accessrequests --subresource=status")]
    {
        eventually(|| hub.try_kubectl(&format!("auth can-i {verb} -n {NS} --as={user}"), ""));
    }
}

#[test]
fn an_access_request_gives_its_role_from_its_approval_until_it_ends() {
    let fleet = shared();
    let (hub, member) = (&fleet.hub, &fleet.members[2]);
    member.apply(&[namespace(NS), secret(NS, "db", "hunter2")]);
    give_roles(hub);
    hub.until_through("member3", None);
    let bob = hub.through("member3", Some("bob"));
    let watch = || {
        let watch = bob.open(&format!("{MAPS}?watch=true&resourceVersion=0"));
        assert_eq!(watch.status(), 200);
        watch
    };

    ask(hub, "look", "--role=view");
    hub.until(&at("accessrequests", NS, "look"), reason_is("Ready", "AwaitingApproval"));
    assert_has(&run(&mut towline(hub, "bob", "access list")), "view   Pending   after 1h");
    assert_eq!(bob.ask(MAPS).0, 403);
    nobody_acts_in_anothers_name(hub);

    approve(hub, "look");
    bob.until_answered(MAPS, 200, "ConfigMapList");
    for path in ["/api/v1/namespaces/on-call/secrets", "/api/v1/namespaces/default/configmaps"] {
        assert_eq!(bob.ask(path).0, 403, "{path}");
    }
    // The hub puts back its own RBAC for the request.
    let uid = hub.version(&at("accessrequests", NS, "look")).0;
    let own = at(
        "clusterrolebindings.rbac.authorization.k8s.io",
        "",
        &format!("towline:access-request:{uid}"),
    );
    hub.delete(&own);
    hub.until_present(&own);
    bob.until_answered(MAPS, 200, "ConfigMapList");
    assert_eq!(hub.through("member1", Some("bob")).ask("/version").0, 403);
    hub.allow_tunnel("member3", "grace");
    hub.through("member3", Some("grace")).until_answered(MAPS, 403, "towline:grace");

    // A greater role takes a stream over from a lesser one, and its deletion ends that stream.
    let mut open = watch();
    ask(hub, "mend", "--role=edit");
    approve(hub, "mend");
    eventually(|| bob.try_kubectl(&format!("-n {NS} get secret db"), ""));
    assert_has(&run(&mut towline(hub, "grace", "deny look")), "look is denied");
    bob.apply(&[config_map(NS, "mended")]);
    let mut seen = Vec::new();
    while !String::from_utf8_lossy(&seen).contains("mended") {
        seen.extend(open.next().unwrap().unwrap());
    }
    assert_has(&run_failing(&mut towline(hub, "grace", "approve look")), "that is final");
    hub.delete(&at("accessrequests", NS, "mend"));
    assert!(open.rest().is_err());
    bob.until_answered(MAPS, 403, "clusters/proxy");

    // With a right of his own on the hub, only the role on the member ends.
    hub.allow_tunnel("member3", "bob");
    ask(hub, "brief", "--role=admin");
    approve(hub, "brief");
    bob.until_answered(MAPS, 200, "mended");
    let open = watch();
    let soon = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2);
    let brief = at("accessrequests", NS, "brief");
    hub.patch_status(&brief, json!({"expiresAt": format!("{soon:.0}")}));
    assert!(open.rest().is_err());
    bob.until_answered(MAPS, 403, "towline:bob");
    let expired = hub.until(&brief, reason_is("Ready", "AccessExpired"));
    assert_eq!(expired["status"]["phase"], "Denied");
    let extend = patch_status(hub, "grace", "brief", json!({"expiresAt": "2999-01-01T00:00:00Z"}));
    assert_has(&extend.unwrap_err(), "can only be brought forward");
    hub.until_event(NS, "brief", "Phase changed from Granted to Denied");

    // A stream that is opened just after a request has ended goes with the right on the hub that let it in.
    member.kubectl(&format!(
        "-n {NS} create rolebinding standing --clusterrole=view --user=towline:bob"
    ));
    bob.until_answered(MAPS, 200, "mended");
    hub.delete(&brief);
    let open = watch();
    hub.kubectl("delete clusterrolebinding tunnel-member3-bob");
    assert!(open.rest().is_err());
    member.kubectl(&format!("-n {NS} delete rolebinding standing"));

    for (cluster, line) in [
        (hub, "get clusterroles,clusterrolebindings -l towline.dev/access-request"),
        (member, "-n on-call get rolebindings"),
    ] {
        eventually(|| match cluster.kubectl(line) {
            left if left.starts_with("No resources found") => Ok(()),
            left => Err(left),
        });
    }
}

fn patch_status(hub: &Cluster, user: &str, name: &str, status: Value) -> Result<String, String> {
    let patch = json!({"status": status});
    hub.try_kubectl(
        &format!(
            "-n {NS} --as={user} patch areq {name} --subresource=status --type=merge -p {patch}"
        ),
        "",
    )
}

fn nobody_acts_in_anothers_name(hub: &Cluster) {
    let spec = json!({"user": "grace", "clusterRef": {"name": "member3"}, "role": "admin", "duration": "1h", "reason": "outage"});
    let request =
        object("towline.dev/v1alpha1", "AccessRequest", NS, "forged", json!({"spec": spec}));
    let create = |more: Value| {
        hub.try_kubectl(
            "--as=bob create --validate=false -f -",
            &with(request.clone(), more).to_string(),
        )
    };
    assert_has(&create(json!({})).unwrap_err(), "spec.user must be your own user name");
    assert_has(
        &create(json!({"spec": {"user": "bob", "duration": "169h"}})).unwrap_err(),
        "at most 168h",
    );
    let approved =
        json!({"decision": {"approved": true, "by": "bob"}, "expiresAt": "2999-01-01T00:00:00Z"});
    create(json!({"spec": {"user": "bob"}, "status": approved})).unwrap();
    hub.until(&at("accessrequests", NS, "forged"), reason_is("Ready", "AwaitingApproval"));

    assert_has(&run_failing(&mut towline(hub, "bob", "approve look")), "accessrequests/status");
    assert_has(
        &patch_status(hub, "grace", "look", json!({"decision": approved["decision"]})).unwrap_err(),
        "must be your own user name",
    );
    let decision = json!({"approved": true, "by": "grace"});
    for more in [
        json!({"expiresAt": "2999-01-01T00:00:00Z"}),
        json!({"phase": "Granted"}),
        json!({"conditions": []}),
    ] {
        let refusal = patch_status(hub, "grace", "look", with(json!({"decision": decision}), more));
        assert_has(&refusal.unwrap_err(), "only the hub grants a request");
    }
    let odd_time = patch_status(hub, "grace", "look", json!({"expiresAt": "2999-01-01t00:00:00z"}));
    assert_has(&odd_time.unwrap_err(), "should match");

    create(json!({"metadata": {"name": "nowhere"}, "spec": {"user": "bob", "clusterRef": {"name": "nowhere"}}})).unwrap();
    assert_has(
        &run_failing(&mut towline(hub, "grace", "approve nowhere")),
        "the hub has no cluster nowhere",
    );
    hub.delete(&at("accessrequests", NS, "nowhere"));

    let raise = format!(r#"-n {NS} patch areq look --type=merge -p {{"spec":{{"role":"admin"}}}}"#);
    assert_has(&hub.try_kubectl(&raise, "").unwrap_err(), "cannot be changed");
}
