//! A whole application goes out stage by stage, across restarts of the hub, and comes back when it fails.

use serde_json::{Value, json};

use crate::harness::*;

const NS: &str = "shops";
const STAGES: &str = "/spec/towline/rollout/stages";

fn set_in_policy(fleet: &Fleet, path: &str, value: &str) {
    let patch = json!([{"op": "replace", "path": format!("{STAGES}/{path}"), "value": value}]);
    let line = format!("-n {NS} patch pp/till --type=json --patch-file=/dev/stdin");
    fleet.hub.try_kubectl(&line, &patch.to_string()).unwrap();
}

/// Lets `approver` approve, and `editor` steer releases.
fn give_rights(fleet: &Fleet) {
    let api = "rbac.authorization.k8s.io";
    let grant = |user: &str, verb: &str, resource: &str| {
        let rules = json!([
            {"apiGroups": ["towline.dev"], "resources": ["releases"], "verbs": ["get", "list"]},
            {"apiGroups": ["towline.dev"], "resources": [resource], "verbs": [verb]},
        ]);
        let role = json!({"apiGroup": api, "kind": "Role", "name": user});
        let bound = json!({"roleRef": role, "subjects": [{"kind": "User", "name": user}]});
        let version = format!("{api}/v1");
        [
            object(&version, "Role", NS, user, json!({"rules": rules})),
            object(&version, "RoleBinding", NS, user, bound),
        ]
    };
    let both =
        [grant("approver", "create", "releaseapprovals"), grant("editor", "patch", "releases")];
    fleet.hub.apply(&both.concat().into_iter().map(hub_only).collect::<Vec<_>>());
    eventually(|| {
        fleet.hub.try_kubectl(&format!("auth can-i patch releases -n {NS} --as=editor"), "")
    });
}

fn only_an_approver_opens_the_gate(fleet: &Fleet, release: &Value) {
    let approve = |user| {
        format!(
            "rollout approve pp/till -n {NS} --kubeconfig {}",
            fleet.hub.as_user(user).display()
        )
    };
    assert_has(&fleet.run_failing(&approve("editor")), "releaseapprovals");
    let skip = format!(
        r#"-n {NS} patch release/till-1 --as=editor --type=merge -p {{"spec":{{"lastGood":1}}}}"#
    );
    assert_has(&fleet.hub.try_kubectl(&skip, "").unwrap_err(), "only paused, undoTo and retry");
    let spec = json!({"release": "till-1", "releaseID": release["spec"]["id"], "stage": "europe", "approver": "boss"});
    let forged =
        object("towline.dev/v1alpha1", "ReleaseApproval", NS, "forged", json!({"spec": spec}));
    let refusal = fleet.hub.try_kubectl("create --as=approver -f -", &forged.to_string());
    assert_has(&refusal.unwrap_err(), "your own user name");
    assert_has(&fleet.run(&approve("approver")), "europe");
}

/// What each member has of the application, without what the member fills in.
fn contents(fleet: &Fleet) -> Vec<Value> {
    let mut all = Vec::new();
    for member in &fleet.members {
        for resource in ["deployments", "services", "configmaps", "secrets"] {
            let content = |one: Value| {
                json!([
                    one["metadata"]["name"],
                    one["spec"]["template"],
                    one["spec"]["ports"],
                    one["data"]
                ])
            };
            all.extend(member.list(resource, NS).into_iter().map(content));
        }
    }
    all
}

#[test]
fn an_application_passes_three_stages_and_a_half_broken_release_is_rolled_back_whole() {
    let fleet = exclusive();
    let (till, payments) = (at("deployments", NS, "till"), at("deployments", NS, "payments"));
    let (first, first_image) = (at("releases", NS, "till-1"), "example.com/till:v1");
    fleet.hub.kubectl("label --overwrite cluster/member1 ring=canary");
    fleet.hub.kubectl("label --overwrite cluster/member2 continent=europe time-zone=Europe.Lisbon");
    fleet.hub.kubectl("apply -f deploy/examples/releases.yaml");
    set_in_policy(&fleet, "0/soak", "1s");
    // A window of one second, on a day that comes every four years.
    set_in_policy(&fleet, "1/window/schedule", "0 0 29 2 *");
    set_in_policy(&fleet, "1/window/duration", "1s");
    give_rights(&fleet);

    let release = fleet.hub.until(&first, reason_is("Ready", "WaitingForApproval"));
    assert_eq!(release["spec"]["objects"].as_array().unwrap().len(), 5);
    fleet.until_copies(&till, IMAGE, json!([first_image, null, null]));
    fleet.hub.until(&binding(NS, "till-deployment"), reason_is("Ready", "WaitingForApproval"));
    only_an_approver_opens_the_gate(&fleet, &release);
    fleet.hub.until(&first, reason_is("Ready", "WaitingForWindow"));

    fleet.stop("hub");
    fleet.hub.kubectl(&format!("-n {NS} delete releaseapprovals,resourcebindings --all"));
    fleet.start("hub");
    fleet.hub.until(&binding(NS, "till-deployment"), reason_is("Ready", "WaitingForWindow"));
    assert!(fleet.work("member2", "Deployment", NS, "till").is_null());
    set_in_policy(&fleet, "1/window/schedule", "* * * * *");
    set_in_policy(&fleet, "1/window/duration", "1h");
    fleet.run(&format!("rollout status pp/till -n {NS}"));
    fleet.until_copies(&at("configmaps", NS, "till"), "/data/SHOP", json!(ALL));
    let stages = fleet.hub.get(&first)["status"]["stages"].clone();
    assert_eq!([&stages[1]["approvedBy"], &stages[2]["name"]], ["approver", "(rest)"]);

    let before = contents(&fleet);
    let on_canary = fleet.members[0].history(&till);
    let elsewhere = [fleet.members[1].version(&till), fleet.members[2].version(&till)];
    // With the hub stopped, the edits make one release however slow this machine is.
    fleet.stop("hub");
    fleet.hub.kubectl(&format!("-n {NS} set image deploy/till till=example.com/till:v2"));
    fleet.hub.kubectl(&format!(
        "-n {NS} set image deploy/payments payments=example.com/payments:broken"
    ));
    fleet
        .hub
        .patch(&at("secrets", NS, "payments"), json!({"stringData": {"API_KEY": "second-key"}}));
    fleet.hub.apply(&[service(NS, "added")]);
    fleet.hub.kubectl(&format!("-n {NS} delete service/payments --wait=false"));
    let _impatient = fleet.start_with("hub", &["--progress-deadline=20s"]);
    assert_has(
        &fleet.run_failing(&format!("rollout status pp/till -n {NS}")),
        "rolled back to release 1",
    );
    on_canary.until(|copy| copy.pointer(IMAGE) == Some(&json!("example.com/till:v2")));
    eventually(|| {
        let now = contents(&fleet);
        if now == before { Ok(()) } else { Err(format!("{:#}", json!(now))) }
    });
    assert_eq!([fleet.members[1].version(&till), fleet.members[2].version(&till)], elsewhere);
    assert_eq!(fleet.hub.get(&payments).pointer(IMAGE).unwrap(), "example.com/payments:broken");
    fleet.hub.until(&binding(NS, "till-deployment"), reason_is("Ready", "RolledBack"));

    let diff = fleet.run(&format!("rollout diff pp/till -n {NS}"));
    assert_has(&diff, "example.com/till:v2");
    let shown = diff + &fleet.hub.kubectl(&format!("-n {NS} get releases,rb -o yaml"));
    assert!(!shown.contains("second-key") && !shown.contains("c2Vjb25kLWtleQ"), "{shown}");

    fleet.hub.kubectl(&format!("-n {NS} delete pp/till"));
    fleet.hub.kubectl("label cluster/member1 cluster/member2 ring- continent- time-zone-");
}
