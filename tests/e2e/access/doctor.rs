//! `towline doctor` names the first step that fails. The firewall test has the steps before TLS.

use std::process::Command;
use std::sync::Arc;

use rustls::server::Acceptor;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::harness::*;

fn doctor(on: &Cluster, hub: &str, flags: &str) -> Command {
    let mut command = Command::new(TOWLINE);
    command
        .args(["doctor", "--hub", hub])
        .args(flags.split(' '))
        .env("KUBECONFIG", &on.kubeconfig)
        .env("NO_PROXY", "*");
    command
}

/// An ingress on IPv6. It passes `hub.example` through, and terminates TLS for any other name.
fn ingress(gateway: String) -> (String, JoinSet<()>) {
    let listener = block_on(TcpListener::bind("[::1]:0")).expect("loopback has IPv6");
    let own = rcgen::generate_simple_self_signed(["ingress.example".into()]).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = own.signing_key.serialize_der().try_into().unwrap();
    let terminating = TlsAcceptor::from(Arc::new(
        config.with_single_cert(vec![own.cert.der().clone()], key).unwrap(),
    ));
    let (address, mut tasks) = (listener.local_addr().unwrap().to_string(), JoinSet::new());
    let serve = async move {
        while let Ok((mut tcp, _)) = listener.accept().await {
            let (mut bytes, mut acceptor) = ([0; 4096], Acceptor::default());
            let read = tcp.peek(&mut bytes).await.unwrap();
            acceptor.read_tls(&mut &bytes[..read]).unwrap();
            let hello =
                acceptor.accept().ok().flatten().expect("the ClientHello came in one piece");
            if hello.client_hello().server_name() == Some("hub.example") {
                let _ = tokio::io::copy_bidirectional(
                    &mut tcp,
                    &mut TcpStream::connect(&gateway).await.unwrap(),
                )
                .await;
            } else {
                let _ = terminating.accept(tcp).await;
            }
        }
    };
    block_on(async { drop(tasks.spawn(serve)) });
    (address, tasks)
}

#[test]
fn the_first_step_that_fails_is_named_with_its_fix() {
    let fleet = shared();
    let (member, gateway) = (&fleet.members[0], fleet.sandbox.gateway());
    let link = || fleet.hub.get(&at("clusters", "", "member1"))["status"]["link"].take();
    let ((ingress, _serving), before) = (ingress(gateway.into()), link());

    let said = run(&mut doctor(member, &ingress, "--cluster=member1 --server-name=hub.example"));
    let steps: Vec<_> = said
        .lines()
        .map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        steps,
        ["ok DNS", "ok TCP", "ok proxy", "ok TLS", "ok identity", "ok clock", "ok RBAC"]
    );
    assert_eq!(link(), before, "the agent's own link was disturbed");
    let said = run_failing(&mut doctor(member, &ingress, "--cluster=member1"));
    assert_has(&said, "FAIL  TLS      a proxy that terminates TLS");
    assert_has(&said, "fix: pass TLS through");

    // Before joining it tries the token, and does not use it up. The hub's API server plays the member.
    let new = |token: &str| {
        doctor(&fleet.hub, gateway, &format!("--cluster=new --namespace=doctor --token={token}"))
    };
    assert_has(&run_failing(&mut new("")), "FAIL  identity this agent has not joined");
    assert_has(
        &run_failing(&mut new(&fleet.token(&["--ttl=0s"]))),
        "FAIL  identity the join token expired",
    );
    let token = fleet.token(&[]);
    assert_has(&run(&mut new(&token)), "accepts the token for new");
    let listed = fleet.run("token list");
    assert_has(listed.lines().find(|line| line.starts_with(&token[4..16])).unwrap(), " 0/1 ");
    fleet.hub.apply(&[
        namespace("doctor"),
        object("v1", "ServiceAccount", "doctor", "towline-agent", serde_json::json!({})),
    ]);
    let said = run_failing(&mut new(&token));
    assert_has(
        &said,
        "FAIL  RBAC     system:serviceaccount:doctor:towline-agent may not get secrets in namespace doctor",
    );
}
