//! Certificates that last 45 seconds, and CAs that are rotated, under traffic.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::harness::*;

const NS: &str = "shop";

/// The certificate that the first replica serves with now.
fn hub_certificate(fleet: &Fleet) -> Vec<u8> {
    use rustls::pki_types::pem::PemObject;
    let ca = file_in(&identity_of(&fleet.members[0]), "ca.crt");
    let mut roots = rustls::RootCertStore::empty();
    roots.add(PemObject::from_pem_slice(&ca).unwrap()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let tcp =
        block_on(TcpStream::connect(fleet.sandbox.gateway().split(',').next().unwrap())).unwrap();
    let handshake = TlsConnector::from(std::sync::Arc::new(config))
        .connect(towline_proto::HUB_NAME.try_into().unwrap(), tcp);
    block_on(handshake).unwrap().get_ref().1.peer_certificates().unwrap()[0].to_vec()
}

/// The Cluster's status will not do: it lags if the agent stopped between renewing and connecting again.
fn stored_expiry(member: &Cluster) -> jiff::Timestamp {
    let stored = file_in(&identity_of(member), "tls.crt");
    let (_, pem) = x509_parser::pem::parse_x509_pem(&stored).unwrap();
    let second = pem.parse_x509().unwrap().validity().not_after.timestamp();
    jiff::Timestamp::from_second(second).unwrap()
}

fn authorities(fleet: &Fleet) -> Vec<Value> {
    serde_json::from_str(&fleet.run("ca list -o json")).unwrap()
}

/// Waits for the current CA to be another than this one, and for both members to use it.
#[track_caller]
fn until_moved_from(fleet: &Fleet, old: &Value) -> Value {
    let new = eventually(|| {
        let current =
            fleet.hub.get(&at("clusters", "", "member1"))["status"]["certificateAuthority"].take();
        if current == old["fingerprint"] { Err(current.to_string()) } else { Ok(current) }
    });
    fleet.hub.until(&at("clusters", "", "member2"), |cluster| {
        cluster["status"]["certificateAuthority"] == new
    });
    let current = authorities(fleet).swap_remove(0);
    assert_eq!((&current["fingerprint"], &current["clusters"]), (&new, &json!(BOTH)));
    current
}

fn until_renewed(fleet: &Fleet, member: &str) {
    let cluster = at("clusters", "", member);
    let before = fleet.hub.get(&cluster)["status"]["certificateExpiry"].take();
    fleet.hub.until(&cluster, |cluster| {
        cluster["status"]["certificateExpiry"].as_str() > before.as_str()
    });
}

fn renew_and_rotate(fleet: &Exclusive) {
    let serving = hub_certificate(fleet);
    until_renewed(fleet, "member1");
    eventually(|| {
        (hub_certificate(fleet) != serving)
            .then_some(())
            .ok_or("the hub's certificate is as it was".into())
    });

    let first = authorities(fleet).swap_remove(0);
    fleet.run("ca rotate --lifetime=48s");
    let brief = until_moved_from(fleet, &first);
    assert_has(&fleet.run_failing("ca retire"), "have yet to connect with the current CA: member3");
    // The hub replaces its own CA before that expires.
    let lasting = until_moved_from(fleet, &brief);

    let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
    params.distinguished_name.push(DnType::CommonName, "Example Corp");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let files = ["own.crt", "own.key"].map(|name| fleet.sandbox.dir().join("pki").join(name));
    std::fs::write(&files[0], params.self_signed(&key).unwrap().pem()).unwrap();
    std::fs::write(&files[1], key.serialize_pem()).unwrap();
    // member2 sleeps through this one, and a token that was made before it stays good.
    let token = fleet.token(&["--cluster=member3"]);
    fleet.stop("member2-agent");
    let [certificate, key] = files.each_ref().map(|file| file.to_str().unwrap());
    assert!(fleet.towline(&["ca", "rotate", "--cert", certificate, "--key", key]).status.success());
    fleet.start("member2-agent");
    assert_eq!(until_moved_from(fleet, &lasting)["name"], "Example Corp");

    let expiry = stored_expiry(&fleet.members[2]);
    eventually(|| {
        (jiff::Timestamp::now() > expiry)
            .then_some(())
            .ok_or("member3's certificate has yet to expire".into())
    });
    fleet.start("member3-agent");
    fleet.until_logged(
        "member3-agent",
        0,
        &format!(
            "expired at {expiry}; to join again, run `towline token create --cluster member3`"
        ),
    );
    fleet.stop("member3-agent");
    let mut agent = Command::new(TOWLINE);
    agent.args(["agent", "--cluster=member3", "--hub", fleet.sandbox.gateway(), "--token", &token]);
    agent.env("KUBECONFIG", &fleet.members[2].kubeconfig);
    let _rejoined = Running::start(agent);
    fleet.hub.until(&at("clusters", "", "member3"), is_ready);
    fleet.until_ready("kept", "app-deployment");

    let state = || {
        fleet
            .run("token list")
            .lines()
            .find(|line| line.starts_with(token.split('.').nth(1).unwrap()))
            .unwrap()
            .to_owned()
    };
    assert_has(&state(), "UsedUp");
    fleet.run("ca retire");
    assert_has(&state(), "Void");
    assert_eq!(authorities(fleet).len(), 1);
    assert_has(&fleet.run("ca list"), "Current");
}

#[test]
fn certificates_renew_and_the_ca_rotates_while_edits_flow() {
    let fleet =
        replicated("certificates", 2, &["--certificate-lifetime=45s", "--heartbeat-grace=20s"]);
    fleet.place_app(NS, &BOTH);
    fleet.place_app("kept", &["member3"]);
    let uids = [NS, "kept"].map(|ns| fleet.uids(ns));
    fleet.stop("member3-agent");
    let (states, done) =
        (fleet.hub.history(&at("clusters", "", "member1")), AtomicBool::new(false));

    let (hub, member, settings) = (&fleet.hub, &fleet.members[0], at("configmaps", NS, "app"));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for edit in (0..)
                .map(|count: u32| count.to_string())
                .take_while(|_| !done.load(Ordering::Relaxed))
            {
                hub.patch(&settings, colour(&edit));
                member.until(&settings, |copy| copy["data"]["colour"] == *edit);
                // A steady trickle, which leaves the cores to the other tests.
                std::thread::sleep(std::time::Duration::from_millis(500));
            }
        });
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| renew_and_rotate(&fleet)));
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });

    assert!(states.all().iter().all(is_ready));
    assert_eq!([NS, "kept"].map(|ns| fleet.uids(ns)), uids);
    assert_eq!(
        BOTH.map(|member| fleet.log(&format!("{member}-agent")).matches("joined the hub").count()),
        [1, 1]
    );
}
