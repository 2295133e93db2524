//! A hub in its hosting cluster with the rights for a few kinds, and an agent with only those in one namespace.

use serde_json::json;

use crate::harness::*;

#[test]
fn the_hub_and_the_agent_work_with_only_the_rights_that_they_are_given() {
    let fleet = with_real_nodes("rights", 2, 1).without_towline();
    let (hub, member) = (&fleet.members[0], &fleet.members[1]);
    let [hub_image, agent_image] = towline_images();
    // In this mode, the hosting cluster runs the templates too.
    let app = busybox_image("example.com/app:v1");
    fleet.load("member1", &[hub_image, app.clone()]);
    fleet.load("member2", &[agent_image, app]);
    hub.apply(&[restricted("towline-system")]);
    member.apply(&[restricted("confined")]);

    let rules = r#"rbac.rules=[{"apiGroups":["","apps","rbac.authorization.k8s.io"],"resources":["configmaps","limitranges","roles","deployments","deployments/status"],"verbs":["get","list","watch","patch"]}]"#;
    let install = format!(
        "helm install towline deploy/charts/towline-hub -n towline-system --set apiServer.mode=inCluster,replicas=1,tunnel.enabled=true --set-json '{rules}'
        kubectl -n towline-system rollout status deployment/towline-hub --timeout=4m"
    );
    run(&mut fleet.shell(hub, &install));
    fleet.balance_load("towline-system");

    let token = hub.token(&["--cluster=member1"]);
    let join = |on: &Cluster, flags: &str| {
        let mut join =
            fleet.shell(on, &format!("towline join --cluster=member1 --hub={GATEWAY} {flags}"));
        join.env("TOWLINE_TOKEN", &token);
        join
    };
    let confined = "-n=confined --confine=team";
    assert_has(&run_failing(&mut join(hub, confined)), "this is the hub's own API server");
    assert_has(&run_failing(&mut join(member, confined)), "the member has no namespace team");
    member.apply(&[namespace("team")]);
    run(&mut join(member, confined));
    // Joining again keeps the confinement.
    run(&mut join(member, "-n=confined"));
    hub.until(&at("clusters", "", "member1"), is_ready);

    for ns in ["team", "other"] {
        hub.apply(&[
            namespace(ns),
            deployment(ns, "app", 1),
            policy(ns, selecting(&[deployment(ns, "app", 1)])),
        ]);
    }
    hub.until(&binding("team", "app-deployment"), is_ready);
    let refused =
        hub.until(&binding("other", "app-deployment"), reason_is("Ready", "AppliedFailed"));
    assert_has(message(&refused, "Ready"), "the agent is confined to the namespaces team");
    assert!(member.get(&at("namespaces", "", "other")).is_null());
    member.patch(&at("deployments", "team", "app"), scale(4));
    hub.until_event("team", "app-deployment", "Repaired drift");
    for ns in ["team", "other"] {
        hub.delete(&at("deployments", ns, "app"));
    }
    eventually(|| match hub.list("works", "karmada-es-member1") {
        works if works.is_empty() => Ok(()),
        works => Err(json!(works).to_string()),
    });
    assert!(member.get(&at("deployments", "team", "app")).is_null());

    // Not even an order to take it over changes the Namespace.
    let team = at("namespaces", "", "team");
    let (before, takeover) = (member.get(&team), json!({"conflictResolution": "Overwrite"}));
    let taking = with(selecting(&[namespace("team")]), takeover);
    hub.apply(&[cluster_policy("team", with(taking, on(&["member1"])))]);
    hub.until(&at("clusterpropagationpolicies", "", "team"), is_ready);
    assert_eq!(member.get(&team), before);

    // On this API server a template acts, and its binding says so.
    let limits = object("v1", "LimitRange", "team", "limits", json!({"spec": {"limits": []}}));
    let role = object("rbac.authorization.k8s.io/v1", "Role", "team", "reader", json!({}));
    let acting = [limits, role];
    hub.apply(&[&acting[..], &[policy("team", selecting(&acting))]].concat());
    for (name, cause) in [
        ("limits-limitrange", "runs the admission plugin LimitRanger"),
        ("reader-role", "it has no warden"),
    ] {
        let bound = hub.until(&binding("team", name), reason_is("ActsOnHub", "NotInert"));
        assert_has(message(&bound, "ActsOnHub"), cause);
    }

    // The hub serves the tunnel here too, but a confined agent has it off, and may not impersonate.
    hub.through("member1", None).until_answered("/version", 503, "has its tunnel switched off");
    let ask = "towline access request member1 -n team --reason test --name look; towline approve look -n team";
    assert_has(&run(&mut fleet.shell(hub, ask)), "look is granted");

    let doctor = member.kubectl("-n confined exec deploy/towline-agent -- towline-agent doctor");
    assert_has(&doctor, "may run the agent, and place any kind");
    let account = "--as=system:serviceaccount:confined:towline-agent";
    for action in ["list secrets -n towline-system", "impersonate groups -A"] {
        let answer = member.try_kubectl(&format!("auth can-i {action} {account}"), "");
        assert_eq!(answer.unwrap_err().lines().last(), Some("no"), "{action}");
    }
    for log in [
        hub.kubectl("-n towline-system logs deploy/towline-hub"),
        member.kubectl("-n confined logs deploy/towline-agent"),
    ] {
        assert!(!log.contains("forbidden"), "{log}");
    }
}
