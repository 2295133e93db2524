//! A team that signs in, is onboarded as the manual says, and stays where it was put.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const NS: &str = "checkout";

fn towline(user: &Cluster, line: &str) -> Command {
    user.towline(&format!("{line} -n {NS}"))
}

fn until_shown(user: &Cluster, line: &str, part: &str) {
    eventually(|| {
        let shown = text(&towline(user, line).output().unwrap());
        shown.contains(part).then_some(()).ok_or(shown)
    });
}

fn until_images(fleet: &Fleet, expected: Value) {
    fleet.until_copies(&at("deployments", NS, "checkout"), IMAGE, expected);
}

#[test]
fn a_team_ships_and_debugs_its_application_and_finds_no_way_out() {
    let fleet = exclusive();
    let hub = &fleet.hub;
    hub.apply(&[namespace("payroll"), secret("payroll", "db", "hunter2")]);
    hub.kubectl("apply -f deploy/examples/team.yaml");
    let team = hub.sign_in("ada@example.com", &["checkout"]);
    let approver = hub.sign_in("grace@example.com", &["release-managers"]);
    for (user, right) in [(&team, "deployments"), (&approver, "releaseapprovals")] {
        eventually(|| user.try_kubectl(&format!("auth can-i create {right} -n {NS}"), ""));
    }
    hub.until(&at("placementlimits", "", NS), reason_is("Matched", "NamespacesSelected"));

    ships(&fleet, &team, &approver);
    debugs(&fleet, &team);
    cannot_skip_the_approval(&fleet, &team);
    cannot_use_another_cluster_or_a_taint(&fleet, &team);
    cannot_write_past_its_namespace(&team);
    cannot_override_its_way_out(&fleet, &team);

    for resource in ["deployments", "services", "secrets"] {
        assert!(fleet.members[2].list(resource, NS).is_empty(), "member3 has {resource}");
    }
    assert!(fleet.works_for("payroll").is_empty());
    team.kubectl("-n checkout delete op/all pp/all cm/probe");
}

fn ships(fleet: &Fleet, team: &Cluster, approver: &Cluster) {
    let preview = run(&mut towline(team, "preview -f deploy/examples/team-app.yaml"));
    assert!(preview.contains("member1") && !preview.contains("member3"), "{preview}");
    team.kubectl("apply -f deploy/examples/team-app.yaml");
    team.until(&at("releases", NS, "checkout-1"), reason_is("Ready", "WaitingForApproval"));
    assert_has(&run(&mut towline(team, "rollout history pp/checkout")), "production");
    until_images(fleet, json!(["example.com/checkout:v1", null, null]));

    let refusal = run_failing(&mut towline(team, "rollout approve pp/checkout"));
    assert_has(
        &refusal,
        r#"User "oidc:ada@example.com" cannot create resource "releaseapprovals""#,
    );
    run(&mut towline(approver, "rollout approve pp/checkout"));
    run(&mut towline(team, "rollout status pp/checkout"));
    until_images(fleet, json!(["example.com/checkout:v1", "example.com/checkout:v1", null]));
    let explained = run(&mut towline(team, "explain deploy/checkout"));
    assert_has(&explained, "the PlacementLimit checkout does not allow the cluster");
    assert!(!explained.contains("may not read"), "{explained}");
}

fn debugs(fleet: &Fleet, team: &Cluster) {
    let no_pods = fleet.members[0].forbid_pods(NS);
    team.kubectl("-n checkout scale deploy/checkout --replicas=2");
    until_shown(team, "status", "quota no-pods has no room");
    assert_has(&team.kubectl("-n checkout describe deploy/checkout"), "ScheduleBindingSucceed");

    run(&mut towline(team, "access request member1 --name=look --role=view --reason=quota"));
    assert_has(&run_failing(&mut towline(team, "approve areq/look")), "forbidden");
    fleet.run("approve areq/look -n checkout");
    until_shown(team, "get resourcequotas --cluster member1", "pods: 1/0");

    fleet.members[0].delete(&no_pods);
    team.kubectl("-n checkout scale deploy/checkout --replicas=1");
    run(&mut towline(team, "wait deploy/checkout"));
}

fn cannot_skip_the_approval(fleet: &Fleet, team: &Cluster) {
    team.patch(&at("propagationpolicies", NS, NS), json!({"spec": {"towline": null}}));
    team.kubectl("-n checkout set image deploy/checkout checkout=example.com/checkout:v2");
    let held = team.until(&binding(NS, "checkout-deployment"), reason_is("Ready", "OutsideLimit"));
    assert_has(
        message(&held, "Ready"),
        "allows only a release whose stage production was approved",
    );
    until_settled(fleet, NS);
    until_images(fleet, json!(["example.com/checkout:v2", "example.com/checkout:v1", null]));
}

fn cannot_use_another_cluster_or_a_taint(fleet: &Exclusive, team: &Cluster) {
    let probe = [config_map(NS, "probe")];
    let until_refused = |placement: Value, why: &str| {
        team.apply(&[probe[0].clone(), policy(NS, with(selecting(&probe), placement))]);
        team.until(&binding(NS, "probe-configmap"), |binding| {
            reason_is("Scheduled", "NoClusterFit")(binding)
                && message(binding, "Scheduled").contains(why)
        });
    };
    until_refused(on(&["member3"]), "the PlacementLimit checkout does not allow the cluster");

    let _cordon = fleet.cordon("member1");
    // The policy must not be planned before the hub has seen the taint.
    until_shown(team, "explain pp/checkout", "cluster.karmada.io/unschedulable");
    until_settled(fleet, NS);
    let tolerant = json!({"placement": {"clusterTolerations": [{"operator": "Exists"}]}});
    let why = "does not allow tolerating the taint cluster.karmada.io/unschedulable";
    until_refused(with(on(&["member1"]), tolerant), why);
}

fn cannot_write_past_its_namespace(team: &Cluster) {
    let refusal = |object: Value| team.try_apply(&[object]).unwrap_err();
    let theirs =
        json!({"apiVersion": "v1", "kind": "Secret", "namespace": "payroll", "name": "db"});
    let theirs = json!({"resourceSelectors": [theirs]});
    assert_has(&refusal(policy(NS, theirs.clone())), "selects only in its own namespace");
    assert_has(&refusal(cluster_policy("grab", theirs)), "forbidden");
    assert_has(&team.try_kubectl("-n payroll get secret db", "").unwrap_err(), "forbidden");
    let work = raw_work("grab", config_map("kube-system", "grab"), json!({}));
    assert_has(&refusal(work), r#"resource "works""#);
    for line in ["label namespace checkout a=b", "delete placementlimit checkout"] {
        assert_has(&team.try_kubectl(line, "").unwrap_err(), "forbidden");
    }
}

fn cannot_override_its_way_out(fleet: &Fleet, team: &Cluster) {
    let probe = selecting(&[config_map(NS, "probe")]);
    let moving = replacing("member1", "/metadata/namespace", "payroll".into());
    let refusal = team.try_apply(&[override_policy(NS, with(probe, moving))]).unwrap_err();
    assert_has(&refusal, "an override cannot change apiVersion, kind, namespace");

    let quota = json!({"resourceSelectors": [{"apiVersion": "v1", "kind": "ResourceQuota"}]});
    let raising = replacing("member1", "/spec/hard/pods", "999".into());
    team.apply(&[override_policy(NS, with(quota, raising))]);
    team.until(&binding(NS, "probe-configmap"), is_ready);
    until_settled(fleet, NS);
    fleet.until_copies(&at("resourcequotas", NS, NS), "/spec/hard/pods", json!(["20", "20", "20"]));
}
