//! A caller that goes past a limit is refused with a reason, and other clusters do not notice.

use std::iter::repeat_n;

use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpSocket;
use tonic::{Code, Status};
use towline_proto::v1::agent_message::Body;
use towline_proto::v1::hub_client::HubClient;
use towline_proto::v1::{self, Holding, Inventory, Report, Reports};
use towline_proto::{MAX_HOLDINGS, MAX_MESSAGE_BYTES, MAX_MESSAGE_ITEMS};

use crate::harness::*;

#[track_caller]
fn assert_refused(refusal: &Status, code: Code, cause: &str) {
    assert_eq!(refusal.code(), code, "{refusal}");
    assert_has(refusal.message(), cause);
}

fn id(name: impl Into<String>) -> Option<v1::ObjectId> {
    Some(v1::ObjectId {
        kind: "ConfigMap".into(),
        namespace: "flooding".into(),
        name: name.into(),
        ..Default::default()
    })
}

fn reports(count: usize, report: Report) -> Body {
    Body::Reports(Reports { reports: vec![report; count] })
}

fn heavy(bytes: usize) -> Body {
    reports(1, Report { id: id("none"), status: vec![b' '; bytes], ..Report::default() })
}

async fn messages(caller: &Caller) {
    let mut compressing = caller.clone();
    compressing.compresses = true;
    let inventory = (0..=MAX_HOLDINGS / 50_000).map(|part| {
        let holdings = (0..50_000)
            .map(|item| Holding { id: id(format!("{part}-{item}")), ..Holding::default() });
        Body::Inventory(Inventory { holdings: holdings.collect(), last: false })
    });
    let small = Report { id: id("none"), ..Report::default() };
    let cases: [(&Caller, Box<dyn Iterator<Item = Body>>, &str); 7] = [
        (caller, Box::new(repeat_n(heavy(MAX_MESSAGE_BYTES), 1)), "the limit is: 4194304 bytes"),
        (&compressing, Box::new(repeat_n(heavy(MAX_MESSAGE_BYTES), 1)), "4194304"),
        (
            caller,
            Box::new(repeat_n(reports(MAX_MESSAGE_ITEMS + 1, Report::default()), 1)),
            "65536 list entries",
        ),
        (caller, Box::new(inventory), "at most 200000 objects"),
        (
            caller,
            Box::new(repeat_n(Body::Survey(v1::Survey::default()), 10_000)),
            "5 times a second",
        ),
        (caller, Box::new(repeat_n(reports(50_000, small), 100)), "2,000 reports a second"),
        (&compressing, Box::new(repeat_n(heavy(MAX_MESSAGE_BYTES / 2), 10_000)), "16 MiB a second"),
    ];
    for (caller, bodies, cause) in cases {
        assert_refused(
            &caller.link().await.unwrap().ended_by(bodies).await,
            Code::ResourceExhausted,
            cause,
        );
    }
}

async fn streams(caller: &Caller) {
    let large = v1::CheckRequest { token: "x".repeat(1 << 15), ..Default::default() };
    let refusal = HubClient::new(caller.channel().await).check(large).await.unwrap_err();
    assert_refused(&refusal, Code::OutOfRange, "the limit is: 16384 bytes");
    let (older, _newer) = (caller.link().await.unwrap(), caller.link().await.unwrap());
    assert_refused(&older.ended_by([]).await, Code::Aborted, "another agent connected");
    let attempts = futures::future::join_all((0..60).map(|_| caller.link())).await;
    let refusal = attempts
        .into_iter()
        .filter_map(Result::err)
        .find(|refusal| refusal.code() == Code::ResourceExhausted);
    assert_has(refusal.unwrap().message(), "may connect once a second");
}

async fn strangers(caller: &Caller) {
    let (key, mut params) =
        (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
    params.distinguished_name.push(rcgen::DnType::CommonName, "member1");
    let forger =
        caller.with_certificate(params.self_signed(&key).unwrap().pem(), key.serialize_pem());
    assert_refused(
        &forger.link().await.err().unwrap(),
        Code::Unauthenticated,
        "is not from a CA that this hub accepts",
    );

    let mut hub = HubClient::new(caller.without_certificate().channel().await);
    let large = v1::JoinRequest { token: "x".repeat(1 << 15), ..Default::default() };
    assert_refused(
        &hub.join(large).await.unwrap_err(),
        Code::OutOfRange,
        "the limit is: 16384 bytes",
    );
    for _ in 0..1000 {
        let refusal = hub.join(v1::JoinRequest::default()).await.unwrap_err();
        if refusal.code() != Code::InvalidArgument {
            return assert_refused(&refusal, Code::ResourceExhausted, "too many attempts to join");
        }
    }
    panic!("attempts to join have no limit");
}

#[test]
fn each_limit_refuses_its_caller_and_no_other() {
    let fleet = exclusive();
    fleet.place_app("flooding", &["member1"]);
    fleet.place_app("bystander", &["member2"]);
    fleet.stop("member1-agent");
    let (caller, bystander) =
        (Caller::posing_as(&fleet, 0), fleet.hub.history(&at("clusters", "", "member2")));

    // A status that is nested too deeply is left out, and the rest of its report counts.
    let work = fleet.work("member1", "ConfigMap", "flooding", "app");
    let stamp = Some(v1::Stamp {
        work_uid: work["metadata"]["uid"].as_str().unwrap().into(),
        generation: 1,
    });
    let status = format!("{}1{}", r#"{"a":"#.repeat(5000), "}".repeat(5000)).into();
    let link = block_on(caller.link()).unwrap();
    block_on(
        link.send(Some(reports(1, Report { id: id("app"), stamp, status, ..Report::default() }))),
    );
    fleet.hub.until(&ref_to("works", &work), |work| {
        work["status"]["manifestStatuses"][0]["statusOmitted"] == true
    });

    block_on(async {
        messages(&caller).await;
        streams(&caller).await;
        strangers(&caller).await;
    });

    // One address holds all of its places. Its next connection is closed, and another address is served.
    let connect = async || {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.2:0".parse().unwrap()).unwrap();
        socket.connect(fleet.sandbox.gateway().parse().unwrap()).await.unwrap()
    };
    let mut idle = Vec::new();
    block_on(async {
        for _ in 0..=256 {
            idle.push(connect().await);
        }
        assert_eq!(idle[256].read(&mut [0]).await.unwrap(), 0);
        assert_eq!(
            idle[255].try_read(&mut [0]).unwrap_err().kind(),
            std::io::ErrorKind::WouldBlock
        );
        caller.channel().await;
    });

    fleet.hub.patch(&at("configmaps", "bystander", "app"), colour("blue"));
    fleet.until_copies(
        &at("configmaps", "bystander", "app"),
        "/data/colour",
        json!([null, "blue", null]),
    );
    assert!(bystander.all().iter().all(is_ready));
    for limit in ["connections", "joins", "links", "reports", "size"] {
        assert!(
            fleet.metric("hub", &format!("towline_hub_refusals_total{{limit=\"{limit}\"}}"))
                >= Some(1.0),
            "{limit}"
        );
    }
    // The next test must not inherit the allowances that this one used up.
    fleet.stop("hub");
}
