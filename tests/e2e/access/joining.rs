//! Who may join, and what a joined agent may see and say.

use std::process::Command;

use serde_json::{Value, json};
use tonic::Code;
use towline_proto::v1::agent_message::Body;
use towline_proto::v1::{self, hub_message};

use crate::harness::*;

/// A further agent on a cluster, with its state in a namespace of its own.
fn agent(fleet: &Fleet, on: &Cluster, namespace: &str, name: &str, token: &str) -> Command {
    let mut command = Command::new(TOWLINE);
    command.args([
        "agent",
        "--hub",
        fleet.sandbox.gateway(),
        "--cluster",
        name,
        "--namespace",
        namespace,
        "--token",
        token,
    ]);
    command.env("KUBECONFIG", &on.kubeconfig);
    command
}

/// Lets the hub's own API server play one more member. No policy may send it anything, and it can be only
/// one cluster at a time, whatever a test that failed has left.
fn exclusive_with_hub_as_member() -> Exclusive {
    let fleet = exclusive();
    fleet.hub.kubectl("delete propagationpolicies --all -A");
    fleet.hub.kubectl("delete clusters third guest replaced --ignore-not-found");
    fleet
}

fn flip(token: &str, index: usize) -> String {
    format!(
        "{}{}{}",
        &token[..index],
        if &token[index..=index] == "0" { "1" } else { "0" },
        &token[index + 1..]
    )
}

#[test]
fn each_member_joined_by_a_granted_request_and_keeps_its_own_key() {
    let fleet = shared();
    let requests = fleet.hub.list("clusterrequests", "");
    for (name, member) in BOTH.iter().zip(&fleet.members) {
        let cluster = fleet.hub.get(&at("clusters", "", name));
        assert_eq!(cluster["spec"]["id"], member.version(&at("namespaces", "", "kube-system")).0);
        assert_eq!(cluster["status"]["agentVersion"], env!("CARGO_PKG_VERSION"));
        let request = requests.iter().find(|request| {
            request["spec"]["keyFingerprint"] == cluster["spec"]["towline"]["keyFingerprint"]
        });
        assert_eq!(request.unwrap()["status"]["phase"], "Granted");
        let key = identity_of(member)["data"]["tls.key"].take();
        assert!(!json!(fleet.hub.list("secrets", "")).to_string().contains(key.as_str().unwrap()));
    }
}

#[test]
fn a_wrong_token_is_refused_with_a_reason() {
    let fleet = shared();
    let (good, expired, for_east) =
        (fleet.token(&[]), fleet.token(&["--ttl=0s"]), fleet.token(&["--cluster=east"]));
    for (name, token, reason) in [
        ("newcomer", "nonsense", "the join token is not of the form"),
        ("newcomer", &flip(&good, good.len() - 1), "the join token is not valid"),
        ("newcomer", &flip(&good, 5), "the join token is not valid"),
        ("newcomer", &expired, "the join token expired"),
        ("newcomer", &for_east, "does not allow the name newcomer"),
        ("Not_A_Name", &good, "lowercase letters"),
        ("member1", &good, "the name member1 is in use"),
    ] {
        let output = agent(fleet, &fleet.hub, "refused", name, token).output().unwrap();
        assert!(!output.status.success());
        assert_has(&text(&output), reason);
        assert!(!text(&output).contains(&good[good.len() - 20..]));
    }
    Running::start(agent(fleet, &fleet.hub, "refused", "newcomer", &flip(&good, 30)))
        .until_logged("the hub's CA is not the one in the join token");
    fleet.until_logged("hub", 0, "a caller does not trust this hub's CA");

    assert!(fleet.hub.get(&at("clusters", "", "newcomer")).is_null());
    let denied = fleet.hub.get(&at(
        "clusterrequests",
        "",
        &format!("denied.{}", good.split('.').nth(1).unwrap()),
    ));
    assert_eq!(
        (&denied["status"]["phase"], &condition(&denied, "Ready")["reason"]),
        (&json!("Denied"), &json!("NameInUse"))
    );
    let hub_log = fleet.log("hub");
    assert_has(&hub_log, "the join token is not valid");
    assert!(!hub_log.contains(&good[good.len() - 20..]));
}

#[test]
fn a_certificate_of_another_cluster_is_refused_with_a_reason() {
    let fleet = shared();
    let stolen = identity_of(&fleet.members[0]);
    let fields = json!({"type": stolen["type"], "data": stolen["data"], "metadata": {"annotations": stolen["metadata"]["annotations"]}});
    let (thief, secret) = (&fleet.members[1], at("secrets", "stolen", "towline-agent-identity"));
    thief.apply(&[
        namespace("stolen"),
        object("v1", "Secret", "stolen", "towline-agent-identity", fields),
    ]);

    let output = agent(fleet, thief, "stolen", "member2", "").output().unwrap();
    assert_has(&text(&output), "has the certificate of cluster member1, not of member2");
    Running::start(agent(fleet, thief, "stolen", "member1", ""))
        .until_logged("the certificate is for cluster member1, which is another member");
    thief.patch(&secret, json!({"stringData": {"cluster": "member2"}}));
    Running::start(agent(fleet, thief, "stolen", "member2", ""))
        .until_logged("the certificate is for cluster member1, not for member2");
}

#[test]
fn a_token_joins_one_cluster_and_deleting_the_cluster_shuts_it_out() {
    let fleet = exclusive_with_hub_as_member();
    let (token, cluster) = (fleet.token(&["--label=tier=edge"]), at("clusters", "", "third"));
    let third = Running::start(agent(&fleet, &fleet.hub, "third", "third", &token));
    assert_eq!(fleet.hub.until(&cluster, is_ready)["metadata"]["labels"], json!({"tier": "edge"}));
    assert_has(
        &text(&agent(&fleet, &fleet.hub, "fourth", "fourth", &token).output().unwrap()),
        "the join token is used up",
    );

    fleet.hub.delete(&cluster);
    third.until_logged("cluster third is not in the fleet");

    // Its old token does not bring it back, even with the key that used it.
    drop(third);
    let identity = at("secrets", "third", "towline-agent-identity");
    let joined = fleet.hub.get(&identity)["data"].take();
    fleet.hub.patch(&identity, json!({"data": {"tls.crt": null}}));
    assert_has(
        &text(&agent(&fleet, &fleet.hub, "third", "third", &token).output().unwrap()),
        "was removed after it joined",
    );
    fleet.hub.patch(&identity, json!({"data": joined}));
    let third = Running::start(agent(&fleet, &fleet.hub, "third", "third", &fleet.token(&[])));
    fleet.hub.until(&cluster, is_ready);
    drop(third);
    fleet.hub.delete(&cluster);
}

#[test]
fn a_request_waits_for_an_answer_and_a_revoked_token_is_no_good() {
    let fleet = exclusive_with_hub_as_member();
    let token = fleet.token(&["--require-approval", "--uses=3", "--label=tier=edge"]);
    let id = token.split('.').nth(1).unwrap();
    let [denied, approved] = ["denied", "approved"].map(|ns| {
        let waiting = Running::start(agent(&fleet, &fleet.hub, ns, "guest", &token));
        let log = waiting.until_logged("` on the hub");
        let request =
            log.split("towline approve ").nth(1).unwrap().split('`').next().unwrap().to_owned();
        assert_eq!(
            fleet.hub.get(&at("clusterrequests", "", &request))["status"]["phase"],
            "Pending"
        );
        (waiting, request)
    });
    let cluster = at("clusters", "", "guest");
    assert!(fleet.hub.get(&cluster).is_null());
    assert_has(&fleet.run_failing("approve guest"), "2 agents ask to join as guest");

    fleet.run(&format!("deny {}", denied.1));
    denied.0.until_logged("refused to let this cluster join: an operator denied this request");
    assert_has(&fleet.run("approve guest"), &approved.1);
    fleet.hub.until(&cluster, is_ready);
    let phases = [&denied.1, &approved.1]
        .map(|name| fleet.hub.get(&at("clusterrequests", "", name))["status"]["phase"].take());
    assert_eq!(phases, ["Denied", "Granted"]);
    assert_has(&fleet.run_failing("deny guest"), "no request \"guest\" waits");

    let listed: Vec<Value> = serde_json::from_str(&fleet.run("token list -o json")).unwrap();
    let mut listed = listed.into_iter().find(|listed| listed["id"] == id).unwrap();
    listed["expires"].take();
    let expected = json!({"id": id, "expires": null, "uses": 3, "used": 2, "clusters": [], "labels": {"tier": "edge"}, "requireApproval": true, "void": false});
    assert_eq!(listed, expected);
    assert_has(&fleet.run("token list"), &format!("{id}   Valid"));
    fleet.run(&format!("token revoke {token}"));
    assert_has(&fleet.run_failing(&format!("token revoke {id}")), "there is no token");
    assert_has(
        &text(&agent(&fleet, &fleet.hub, "late", "late", &token).output().unwrap()),
        "or was revoked",
    );
    assert!(is_ready(&fleet.hub.get(&cluster)));
    fleet.hub.delete(&cluster);
}

#[test]
fn an_agent_reads_and_reports_only_its_own_clusters_works() {
    let fleet = exclusive();
    fleet.place_app("ours", &["member1"]);
    fleet.place_app("theirs", &["member2"]);
    fleet.stop("member1-agent");
    let caller = Caller::posing_as(&fleet, 0);
    assert_eq!(
        block_on(caller.without_certificate().link()).err().unwrap().code(),
        Code::Unauthenticated
    );
    for capability in ["works", "survey", "renewal"] {
        let refusal = block_on(caller.without_capability(capability).link()).err().unwrap();
        assert_eq!(refusal.code(), Code::FailedPrecondition);
        assert_has(refusal.message(), capability);
    }

    let id = |ns: &str| {
        Some(v1::ObjectId {
            kind: "ConfigMap".into(),
            namespace: ns.into(),
            name: "app".into(),
            ..Default::default()
        })
    };
    let [ours, theirs] = [("member1", "ours"), ("member2", "theirs")]
        .map(|(member, ns)| fleet.work(member, "ConfigMap", ns, "app"));
    let forged = |ns, work: &Value| v1::Report {
        id: id(ns),
        stamp: Some(v1::Stamp {
            work_uid: work["metadata"]["uid"].as_str().unwrap().into(),
            generation: 1,
        }),
        outcome: v1::Outcome::Failed.into(),
        message: "forged\x1b[2J".into(),
        status: b"not JSON".into(),
        ..Default::default()
    };
    let (_link, orders) = block_on(async {
        let mut link = caller.link().await.unwrap();
        let inventory = v1::Inventory {
            holdings: vec![v1::Holding { id: id("theirs"), ..Default::default() }],
            last: true,
        };
        let reports =
            v1::Reports { reports: vec![forged("theirs", &theirs), forged("ours", &ours)] };
        // The first is a message from a future version.
        for body in [None, Some(Body::Inventory(inventory)), Some(Body::Reports(reports))] {
            link.send(body).await;
        }
        let mut all = v1::Orders::default();
        while !all.synced {
            if let Some(hub_message::Body::Orders(orders)) =
                link.inbound.message().await.unwrap().unwrap().body
            {
                all.orders.extend(orders.orders);
                all.unknown.extend(orders.unknown);
                all.synced = orders.synced;
            }
        }
        (link, all)
    });
    let sent: Vec<_> = orders.orders.into_iter().map(|order| order.id).collect();
    assert!(sent.contains(&id("ours")) && !sent.contains(&id("theirs")));
    assert_eq!(orders.unknown, [id("theirs").unwrap()]);
    fleet.hub.until(&ref_to("works", &ours), |work| message(work, "Applied") == "forged [2J");
    assert_eq!(fleet.hub.get(&ref_to("works", &theirs))["status"], theirs["status"]);

    fleet.start("member1-agent");
    fleet.until_ready("ours", "app-configmap");
}

/// Replaces a Cluster as a client does that knows only Karmada's fields. kubectl first reads its resource
/// version, so a write of the hub's in between is a conflict, and says nothing of the replacement.
fn replace_as_karmada(hub: &Cluster, name: &str, fields: Value) -> Result<String, String> {
    let cluster = object("cluster.karmada.io/v1alpha1", "Cluster", "", name, json!({"spec": {}}));
    let replacement = with(cluster, fields).to_string();
    eventually(|| match hub.try_kubectl("replace --validate=false -f -", &replacement) {
        Err(refusal) if refusal.contains("the object has been modified") => Err(refusal),
        answer => Ok(answer),
    })
}

#[test]
fn an_update_that_drops_towlines_fields_keeps_the_agent_and_brings_back_nothing_revoked() {
    let fleet = exclusive_with_hub_as_member();
    let (hub, cluster) = (&fleet.hub, at("clusters", "", "replaced"));
    let running = Running::start(agent(&fleet, hub, "replaced", "replaced", &fleet.token(&[])));
    let joined = hub.until(&cluster, is_ready);
    let (id, key) = (&joined["spec"]["id"], &joined["spec"]["towline"]["keyFingerprint"]);
    let replace = |fields: Value| replace_as_karmada(hub, "replaced", fields);
    let patch = |options: &str, patch: Value| {
        hub.try_kubectl(&format!("patch cluster replaced --type=merge {options}-p {patch}"), "")
    };
    let set_towline = |towline: Value| patch("", json!({"spec": {"towline": towline}}));
    let until_back = |towline: Value| {
        hub.until(&cluster, |now| {
            now["spec"]["towline"] == towline && now["spec"]["id"] == *id && is_ready(now)
        })
    };

    replace(json!({"metadata": {"labels": {"tier": "gold"}}, "spec": {"id": id}})).unwrap();
    assert_eq!(until_back(json!({"keyFingerprint": key}))["metadata"]["labels"]["tier"], "gold");
    set_towline(json!({"purge": true})).unwrap();
    hub.until(&cluster, |now| now["status"]["membership"]["purge"] == true);
    replace(json!({})).unwrap();
    let purging = until_back(json!({"keyFingerprint": key, "purge": true}));
    assert_eq!(purging["status"]["link"], joined["status"]["link"], "the stream was ended");
    for emptied in [json!(""), Value::Null] {
        assert_has(&set_towline(json!({"keyFingerprint": emptied})).unwrap_err(), "to revoke");
    }

    // While the hub's copy is behind, or missing as an older hub left it, nothing may be dropped.
    fleet.stop("hub");
    set_towline(json!({"purge": null})).unwrap();
    assert_has(&replace(json!({})).unwrap_err(), "has yet to copy");
    hub.patch_status(&cluster, json!({"membership": null}));
    assert_has(&replace(json!({})).unwrap_err(), "has yet to copy");
    fleet.start("hub");
    hub.until(&cluster, |now| now["status"]["membership"]["keyFingerprint"] == *key);

    // An update while no hub runs is made good too, and meanwhile the status lets no key in.
    fleet.stop("hub");
    replace(json!({})).unwrap();
    let forged = json!({"status": {"membership": {"keyFingerprint": "other"}}});
    assert_has(&patch("--subresource=status ", forged).unwrap_err(), "cannot change");
    fleet.start("hub");
    until_back(json!({"keyFingerprint": key}));

    fleet.stop("hub");
    set_towline(json!({"keyFingerprint": "revoked"})).unwrap();
    assert_has(&replace(json!({})).unwrap_err(), "has yet to copy");
    fleet.start("hub");
    running.until_logged("this certificate is revoked");
    hub.until(&cluster, |now| now["status"]["membership"]["keyFingerprint"] == "revoked");
    replace(json!({})).unwrap();
    hub.until(&cluster, |now| now["spec"]["towline"] == json!({"keyFingerprint": "revoked"}));
    drop(running);
    hub.delete(&cluster);
}
