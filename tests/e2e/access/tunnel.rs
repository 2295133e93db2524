//! Who gets through the tunnel, and what it refuses. `nodes/tunnel.rs` has what needs real pods.

use std::process::Command;

use http::Request;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};
use towline_proto::v1::agent_message::Body as FromAgent;
use towline_proto::v1::hub_message::Body as ToAgent;
use towline_proto::v1::tunnel_up::Body as Up;
use towline_proto::v1::{TunnelDown, TunnelEnd, TunnelRequest, TunnelResponse, TunnelUp};

use crate::harness::*;

fn who_am_i(member: &Cluster, headers: &[(&str, &str)]) -> Value {
    let mut request = Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews")
        .header("Content-Type", "application/json");
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let body = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let answer = member.send(request.body(body.to_string().into()).unwrap()).rest().unwrap();
    serde_json::from_str::<Value>(&answer).unwrap()["status"]["userInfo"].take()
}

#[test]
fn a_user_needs_a_right_on_the_hub_and_another_on_the_member() {
    let (fleet, ns) = (shared(), "tunnelled");
    let (hub, member) = (&fleet.hub, &fleet.members[1]);
    member.apply(&[namespace(ns), config_map(ns, "app"), secret(ns, "db", "hunter2")]);
    let maps = format!("/api/v1/namespaces/{ns}/configmaps");

    // The hub's administrators only read, and no Secret.
    let admin = hub.until_through("member2", None);
    assert_has(&admin.kubectl(&format!("-n {ns} get configmaps,nodes")), "node/member2-node");
    for line in ["get secrets", "delete configmap app", "create serviceaccount more"] {
        let refusal = admin.try_kubectl(&format!("-n {ns} {line}"), "").unwrap_err();
        assert_has(&refusal, r#"User "towline:admin" cannot"#);
    }
    for path in [
        format!("/api/v1/namespaces/{ns}/pods/any/exec"),
        "/api/v1/nodes/member2-node/proxy/".into(),
    ] {
        assert_eq!(admin.ask(&path).0, 403, "{path}");
    }

    let discovery = Request::get("/apis").header("Accept", towline_kube::discovery::AGGREGATED);
    let discovery = hub.send(discovery.body(Vec::new()).unwrap()).rest().unwrap();
    assert!(discovery.contains("ClusterProxyOptions") && !discovery.contains(r#""verbs":null"#));

    let ada = hub.through("member2", Some("ada"));
    ada.until_answered(&maps, 403, r#"cannot get resource \"clusters/proxy\""#);
    hub.allow_tunnel("member2", "ada");
    ada.until_answered(&maps, 403, r#"User \"towline:ada\" cannot list"#);
    hub.through("member1", Some("ada")).until_answered("/version", 403, "clusters/proxy");
    // The member's own user of that name is someone else.
    member.kubectl(&format!("-n {ns} create rolebinding local --clusterrole=admin --user=ada"));
    member.kubectl(&format!(
        "-n {ns} create rolebinding guest --clusterrole=view --user=towline:ada"
    ));
    ada.until_answered(&maps, 200, r#""name":"app""#);
    assert_eq!(ada.ask(&format!("/api/v1/namespaces/{ns}/secrets")).0, 403);

    member.kubectl(&format!(
        "-n {ns} create rolebinding editor --clusterrole=edit --user=towline:ada"
    ));
    let large = with(config_map(ns, "large"), json!({"data": {"page": "x".repeat(900_000)}}));
    eventually(|| ada.try_kubectl("create --validate=false -f -", &large.to_string()));
    assert_eq!(ada.get(&at("configmaps", ns, "large"))["data"], large["data"]);
    let too_large = ada.send(Request::post(&maps).body(vec![b' '; (3 << 20) + 1]).unwrap());
    assert_eq!(too_large.status(), 413);

    forged_headers_change_nothing(fleet, &ada);
    no_path_leaves_the_api_server(hub, &ada);
    streams_are_limited(hub, &ada, &admin, &maps);
}

fn forged_headers_change_nothing(fleet: &Fleet, ada: &Cluster) {
    let forged = [
        ("X-Remote-User", "admin"),
        ("X-Remote-Group", "system:masters"),
        ("X-Remote-Extra-Scopes", "all"),
    ];
    let groups = ["towline:system:authenticated", "system:authenticated"];
    assert_eq!(who_am_i(ada, &forged), json!({"username": "towline:ada", "groups": groups}));

    // In a header, these would become ada, and the hub's administrators.
    for (user, group) in [("ada ", "system:authenticated"), ("ada", "system:masters ")] {
        let attributes = json!({"verb": "get", "group": "access.towline.dev", "resource": "clusters", "subresource": "proxy", "name": "member2"});
        let spec = json!({"user": user, "groups": [group], "resourceAttributes": attributes});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        let answer =
            fleet.hub.try_kubectl("create --validate=false -o json -f -", &review.to_string());
        assert_has(&answer.unwrap(), "begins or ends with white space");
    }

    // The hub's own port takes such headers only from the API server.
    let url = format!(
        "https://{}{}/version",
        fleet.sandbox.access_address("hub").unwrap(),
        tunnel_path("member2")
    );
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--insecure", "--noproxy", "*", "-H", "X-Remote-User: admin", &url]);
    assert_has(&run(&mut curl), r#""code":401"#);
    // An agent's certificate is no better than none.
    let identity = identity_of(&fleet.members[0]);
    let pem = ["tls.crt", "tls.key"].map(|name| file_in(&identity, name));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, pem.concat()).unwrap();
    assert_has(&run(curl.arg("--cert").arg(file.path())), r#""code":401"#);
}

fn no_path_leaves_the_api_server(hub: &Cluster, ada: &Cluster) {
    for path in
        ["/../../member1/proxy/version", "/api/%2e%2e/%2e%2e/version", "/%2F127.0.0.1:1/version"]
    {
        ada.until_answered(path, 400, "leaves the member's API server");
    }
    hub.through("nowhere", None).until_answered("/version", 404, "the hub has no cluster nowhere");
}

fn streams_are_limited(hub: &Cluster, ada: &Cluster, admin: &Cluster, maps: &str) {
    let watch = format!("{maps}?watch=true&resourceVersion=0");
    // A request that has just ended may hold its place for a moment more.
    let open = || {
        eventually(|| {
            Some(ada.open(&watch)).filter(|stream| stream.status() == 200).ok_or("refused".into())
        })
    };
    let watches: Vec<_> = (0..64).map(|_| open()).collect();
    ada.until_answered("/version", 429, "on cluster member2, you have 64 open streams");

    // Other users, and Works, get past.
    assert_eq!(admin.ask("/version").0, 200);
    let beside = [config_map("beside-streams", "app")];
    let placing = policy("beside-streams", with(selecting(&beside), on(&["member2"])));
    hub.apply(&[namespace("beside-streams"), beside[0].clone(), placing]);
    hub.until(&binding("beside-streams", "app-configmap"), is_ready);
    drop(watches);
    ada.until_answered("/version", 200, "gitVersion");
}

#[test]
fn a_cluster_that_is_silent_or_has_its_tunnel_off_says_so() {
    let fleet = exclusive();
    let member = fleet.hub.until_through("member1", None);
    let watch = member.open("/api/v1/nodes?watch=true&resourceVersion=0");
    assert_eq!(watch.status(), 200);
    {
        let _frozen = fleet.pause(&["member1-agent"]);
        let (status, body) = member.ask("/version");
        assert_eq!(status, 503);
        assert!(
            body.contains("member1 is silent") || body.contains("member1 is not connected"),
            "{body}"
        );
        assert!(watch.rest().is_err(), "a watch that was cut off passed for one that had ended");
    }
    fleet.stop("member1-agent");
    member.until_answered("/version", 503, "cluster member1 is not connected");
    // kubectl shows why, although it fails in discovery.
    assert_has(
        &member.try_kubectl("get pods", "").unwrap_err(),
        "cluster member1 is not connected",
    );

    block_on(fleet.sandbox.start_with("member1-agent", &["--tunnel=false"])).unwrap();
    member.until_answered("/version", 503, "cluster member1 has its tunnel switched off");
    fleet.stop("member1-agent");

    // With this kubeconfig, every user would have the agent's group.
    let _impersonating = fleet.reconfigured("member1", |config| {
        config["users"][0]["user"]["as"] = "agent".into();
        config["users"][0]["user"]["as-groups"] = json!(["system:masters"]);
    });
    member.until_answered("/api/v1/secrets", 503, "would not see you as yourself");
}

/// An agent's call: what it sends, and what it is sent.
type Call = (mpsc::Sender<TunnelUp>, Streaming<TunnelDown>);

async fn call(link: &mut Link, id: u64, bodies: Vec<Up>) -> Result<Call, Status> {
    let (sender, receiver) = mpsc::channel(8);
    for body in [Up::Id(id)].into_iter().chain(bodies) {
        sender.send(TunnelUp { body: Some(body) }).await.unwrap();
    }
    Ok((sender, link.client.tunnel(ReceiverStream::new(receiver)).await?.into_inner()))
}

/// Keeps the link alive meanwhile.
async fn next_request(link: &mut Link) -> TunnelRequest {
    loop {
        match link.inbound.message().await.unwrap().unwrap().body {
            Some(ToAgent::TunnelRequest(request)) => return request,
            Some(ToAgent::Heartbeat(_)) => {
                link.send(Some(FromAgent::Heartbeat(Default::default()))).await
            }
            _ => {}
        }
    }
}

fn response(status: u32) -> Up {
    Up::Response(TunnelResponse { status, ..TunnelResponse::default() })
}

#[test]
fn an_agent_gets_only_its_own_clusters_requests_and_no_credential() {
    let fleet = exclusive();
    let member = fleet.hub.until_through("member1", None);
    for agent in ["member1-agent", "member2-agent"] {
        fleet.stop(agent);
    }
    let [own, other] = [0, 1].map(|number| Caller::posing_as(&fleet, number));
    let mut own = block_on(own.link()).unwrap();

    std::thread::scope(|scope| {
        let user = scope.spawn(|| member.ask("/api/v1/pods?limit=1"));
        let mut other = block_on(other.link()).unwrap();
        let request = block_on(next_request(&mut own));
        assert_eq!(
            (request.user.as_str(), request.path.as_str()),
            ("admin", "/api/v1/pods?limit=1")
        );
        assert!(request.headers.iter().all(|header| header.name != "authorization"));

        let answer =
            |text: &'static str| vec![response(200), Up::Data(text.into()), Up::End(TunnelEnd {})];
        let stolen = block_on(call(&mut other, request.id, answer("from member2")));
        assert_eq!(stolen.unwrap_err().code(), Code::NotFound);
        let _call = block_on(call(&mut own, request.id, answer("from member1"))).unwrap();
        assert_eq!(user.join().unwrap(), (200, "from member1".into()));
        let again = block_on(call(&mut own, request.id, Vec::new()));
        assert_eq!(again.unwrap_err().code(), Code::NotFound);

        // No raw bytes flow unless the user asked for an upgrade.
        let user = scope.spawn(|| member.ask("/version"));
        let request = block_on(next_request(&mut own));
        let _call = block_on(call(&mut own, request.id, vec![response(101)])).unwrap();
        assert_eq!(user.join().unwrap().0, 502);
    });
}
