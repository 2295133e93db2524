//! Who may join, and what a joined agent may see and say.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Status, Streaming};
use towline_proto::v1::agent_message::Body;
use towline_proto::v1::hub_client::HubClient;
use towline_proto::v1::{self, AgentMessage, HubMessage, hub_message};

use crate::harness::*;

fn token(fleet: &Fleet, terms: &[&str]) -> String {
    let output = fleet.towline(&[&["token", "create"], terms].concat());
    assert!(output.status.success(), "{}", text(&output));
    text(&output).trim().into()
}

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

/// An agent that keeps running, until this is dropped.
struct Running(Child, tempfile::NamedTempFile);

impl Running {
    fn start(mut command: Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        Self(command.stdout(Stdio::null()).stderr(log.reopen().unwrap()).spawn().unwrap(), log)
    }

    #[track_caller]
    fn until_logged(&self, part: &str) {
        eventually(|| {
            let log = std::fs::read_to_string(self.1.path()).unwrap();
            if log.contains(part) { Ok(()) } else { Err(log) }
        });
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn flip(token: &str, index: usize) -> String {
    format!(
        "{}{}{}",
        &token[..index],
        if &token[index..=index] == "0" { "1" } else { "0" },
        &token[index + 1..]
    )
}

fn identity_of(member: &Cluster) -> Value {
    member.get(&at("secrets", "towline-system", "towline-agent-identity"))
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
        (token(fleet, &[]), token(fleet, &["--ttl=0s"]), token(fleet, &["--cluster=east"]));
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
    let fleet = exclusive();
    let (token, cluster) = (token(&fleet, &["--label=tier=edge"]), at("clusters", "", "third"));
    // The hub's own API server plays the third member, so no policy may send it anything.
    fleet.hub.kubectl("delete propagationpolicies --all -A");
    let third = Running::start(agent(&fleet, &fleet.hub, "third", "third", &token));
    assert_eq!(fleet.hub.until(&cluster, is_ready)["metadata"]["labels"], json!({"tier": "edge"}));
    assert_has(
        &text(&agent(&fleet, &fleet.hub, "fourth", "fourth", &token).output().unwrap()),
        "the join token is used up",
    );

    fleet.hub.delete(&cluster);
    third.until_logged("cluster third is not in the fleet");
}

/// Speaks the protocol directly, as a member that was broken into could.
async fn link(
    fleet: &Fleet,
    secret: &Value,
    with_certificate: bool,
    hello: v1::Hello,
) -> Result<(mpsc::Sender<AgentMessage>, Streaming<HubMessage>), Status> {
    let field = |name: &str| {
        serde_json::from_value::<k8s_openapi::ByteString>(secret["data"][name].clone()).unwrap().0
    };
    let mut tls = ClientTlsConfig::new()
        .domain_name(towline_proto::HUB_NAME)
        .ca_certificate(Certificate::from_pem(field("ca.crt")));
    if with_certificate {
        tls = tls.identity(Identity::from_pem(field("tls.crt"), field("tls.key")));
    }
    let endpoint = Endpoint::from_shared(format!("https://{}", fleet.sandbox.gateway()))
        .unwrap()
        .tls_config(tls)
        .unwrap();
    let (sender, receiver) = mpsc::channel(8);
    sender.send(AgentMessage { body: Some(Body::Hello(hello)) }).await.unwrap();
    let inbound = HubClient::new(endpoint.connect().await.unwrap())
        .link(ReceiverStream::new(receiver))
        .await?;
    Ok((sender, inbound.into_inner()))
}

#[test]
fn an_agent_reads_and_reports_only_its_own_clusters_works() {
    let fleet = exclusive();
    fleet.place_app("ours", &["member1"]);
    fleet.place_app("theirs", &["member2"]);
    fleet.stop("member1-agent");
    let secret = identity_of(&fleet.members[0]);
    let member_uid = fleet.members[0].version(&at("namespaces", "", "kube-system")).0;
    let hello = v1::Hello {
        cluster: "member1".into(),
        member_uid,
        capabilities: towline_proto::capabilities(),
        ..Default::default()
    };
    assert_eq!(
        block_on(link(&fleet, &secret, false, hello.clone())).unwrap_err().code(),
        Code::Unauthenticated
    );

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
        let (sender, mut inbound) = link(&fleet, &secret, true, hello).await.unwrap();
        let inventory = v1::Inventory {
            holdings: vec![v1::Holding { id: id("theirs"), ..Default::default() }],
            last: true,
        };
        let reports =
            v1::Reports { reports: vec![forged("theirs", &theirs), forged("ours", &ours)] };
        // The first is a message from a future version.
        for body in [None, Some(Body::Inventory(inventory)), Some(Body::Reports(reports))] {
            sender.send(AgentMessage { body }).await.unwrap();
        }
        let mut all = v1::Orders::default();
        while !all.synced {
            if let Some(hub_message::Body::Orders(orders)) =
                inbound.message().await.unwrap().unwrap().body
            {
                all.orders.extend(orders.orders);
                all.unknown.extend(orders.unknown);
                all.synced = orders.synced;
            }
        }
        ((sender, inbound), all)
    });
    let sent: Vec<_> = orders.orders.into_iter().map(|order| order.id).collect();
    assert!(sent.contains(&id("ours")) && !sent.contains(&id("theirs")));
    assert_eq!(orders.unknown, [id("theirs").unwrap()]);
    fleet.hub.until(&place_of("works", &ours), |work| message(work, "Applied") == "forged [2J");
    assert_eq!(fleet.hub.get(&place_of("works", &theirs))["status"], theirs["status"]);

    fleet.start("member1-agent");
    fleet.until_ready("ours", "app-configmap");
}
