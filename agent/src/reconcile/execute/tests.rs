//! Whole passes against a scripted API server, in this process.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use parking_lot::Mutex;
use serde_json::{Value, json};
use towline_kube::queue::Next;
use towline_proto::v1::{Intent, Order, Outcome, Report, Strategy, TakeOver};

use crate::agent::Agent;
use crate::leader::Leadership;
use crate::reconcile::queue;
use crate::reconcile::testing::*;
use crate::reconcile::worker::reconcile;
use crate::watch::OrphanSearch;

/// The request that is expected, and the status and body of its answer.
type Exchange = (&'static str, u16, Value);

#[derive(Default)]
struct Script {
    expected: VecDeque<Exchange>,
    /// The bodies of the scripted requests.
    bodies: Vec<Value>,
    unexpected: Vec<String>,
    /// Runs as the last scripted request is answered.
    at_end: Option<Box<dyn FnOnce() + Send>>,
}

impl Script {
    /// Discovery, lists for watches and reads of the Lease are not scripted.
    fn answer(&mut self, request: &http::request::Parts, body: Value) -> (u16, Value) {
        let path = request.uri.path();
        let query = request.uri.query().unwrap_or_default();
        let resource = |name, kind| json!({"name": name, "singularName": "", "kind": kind, "namespaced": true, "verbs": ["watch"]});
        if path == "/api/v1" {
            let resources = [resource("configmaps", "ConfigMap"), resource("secrets", "Secret")];
            return (200, json!({"groupVersion": "v1", "resources": resources}));
        }
        let is_for_orphans = query.split('&').any(|part| part == "limit=1");
        if query.contains("labelSelector") && !is_for_orphans
            || path.ends_with("/configmaps") && request.method == "GET"
        {
            return (200, list([]));
        }
        if path.contains("/leases/") && request.method == "GET" {
            return (
                200,
                json!({"metadata": {"resourceVersion": "1"}, "spec": {"holderIdentity": "me"}}),
            );
        }
        let is_apply = request
            .headers
            .get("content-type")
            .is_some_and(|kind| kind == "application/apply-patch+yaml");
        let verb = if is_apply { "APPLY" } else { request.method.as_str() };
        let name = path.rsplit('/').next().unwrap();
        let name = if name.starts_with("towline-store-") { "store" } else { name };
        let line = format!("{verb} {name}{}", if query.contains("dryRun") { " dry" } else { "" });
        let Some((_, code, answer)) =
            self.expected.pop_front_if(|(expected, ..)| *expected == line)
        else {
            self.unexpected.push(line);
            return (500, status(500, "unexpected"));
        };
        self.bodies.push(body);
        if self.expected.is_empty()
            && let Some(at_end) = self.at_end.take()
        {
            at_end();
        }
        (code, answer)
    }
}

fn list<const N: usize>(items: [Value; N]) -> Value {
    json!({"metadata": {"resourceVersion": "1"}, "items": Vec::from(items)})
}

fn status(code: u16, message: &str) -> Value {
    json!({"status": "Failure", "code": code, "message": message, "details": {"name": "cart"}})
}

fn refuse(request: &'static str, code: u16, message: &str) -> Exchange {
    (request, code, status(code, message))
}

fn store() -> Exchange {
    ("PUT store", 200, json!({}))
}

struct Member {
    agent: Arc<Agent>,
    script: Arc<Mutex<Script>>,
}

struct Passed {
    next: Next,
    report: Option<Report>,
    bodies: Vec<Value>,
}

impl Member {
    fn new() -> Self {
        let script = Arc::new(Mutex::new(Script::default()));
        let shared = script.clone();
        let server = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let script = shared.clone();
            async move {
                let (head, body) = request.into_parts();
                if head.uri.query().is_some_and(|query| query.contains("watch=true")) {
                    let silence = stream::pending::<Result<Frame<Bytes>, Infallible>>().boxed();
                    return http::Response::builder().body(StreamBody::new(silence));
                }
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap());
                let (code, answer) = script.lock().answer(&head, body.unwrap_or_default());
                let frames = stream::iter([Ok(Frame::data(answer.to_string().into()))]).boxed();
                http::Response::builder().status(code).body(StreamBody::new(frames))
            }
        });
        let client = kube::Client::new(server, "default");
        let agent =
            Agent::new(&client, &options(&[]), "member", Leadership::of_me(&client), queue());
        Self { agent: Arc::new(agent), script }
    }

    /// A member on which the agent has created `config("a")`.
    async fn with_config() -> Self {
        let member = Self::new();
        let created = [("APPLY cart", 201, applied(&config("a")))];
        member.pass(order(Intent::Apply, &config("a")), created).await;
        member
    }

    /// Runs one pass, which must make exactly these requests, in this order.
    async fn pass<const N: usize>(&self, order: Order, expected: [Exchange; N]) -> Passed {
        let id = self.agent.desired.accept(order).unwrap();
        let (next, bodies) = self.scripted(reconcile(self.agent.clone(), id), expected).await;
        let report = self.agent.desired.next_reports().now_or_never().and_then(|mut all| all.pop());
        Passed { next, report, bodies }
    }

    /// The work's result, and the bodies of its requests.
    async fn scripted<T, const N: usize>(
        &self,
        work: impl Future<Output = T>,
        expected: [Exchange; N],
    ) -> (T, Vec<Value>) {
        self.script.lock().expected = expected.into();
        let result = work.await;
        let script = std::mem::take(&mut *self.script.lock());
        assert_eq!(script.unexpected, [""; 0]);
        assert_eq!(script.expected, []);
        (result, script.bodies)
    }
}

impl Passed {
    fn outcome(&self) -> Option<Outcome> {
        self.report.as_ref().map(Report::outcome)
    }

    fn message(&self) -> &str {
        &self.report.as_ref().unwrap().message
    }

    /// The UID and the resource version that guard a write.
    fn guards(&self, request: usize) -> (Option<&str>, Option<&str>) {
        let metadata = &self.bodies[request]["metadata"];
        (metadata["uid"].as_str(), metadata["resourceVersion"].as_str())
    }
}

fn delete() -> Order {
    order(Intent::Delete, &config("a"))
}

fn read_own() -> Exchange {
    ("GET cart", 200, applied(&config("a")))
}

#[tokio::test(start_paused = true)]
async fn a_create_and_an_update_take_one_guarded_request_each_and_no_change_takes_none() {
    let member = Member::new();
    let apply = |value| order(Intent::Apply, &config(value));
    let created = member.pass(apply("a"), [("APPLY cart", 201, applied(&config("a")))]).await;
    assert_eq!(created.guards(0), (None, Some("1")));
    assert_eq!(created.outcome(), Some(Outcome::Applied));

    assert_eq!(member.pass(apply("a"), []).await.outcome(), Some(Outcome::Applied));

    let updated = member.pass(apply("b"), [("APPLY cart", 200, applied(&config("b")))]).await;
    assert_eq!(updated.guards(0), (Some("ours"), None));
    assert_eq!((updated.outcome(), updated.next), (Some(Outcome::Applied), Next::Done));
}

#[tokio::test(start_paused = true)]
async fn a_take_over_is_guarded_by_what_was_read_and_then_unshares_the_fields() {
    let order = Order { take_over: TakeOver::Always.into(), ..order(Intent::Apply, &config("a")) };
    let fields = json!({"f:data": {"f:key": {}}});
    let managers = ["towline", "kubectl"].map(|name| json!({"manager": name, "fieldsV1": fields}));
    let shared = json!({"metadata": {"resourceVersion": "8", "managedFields": managers}});
    let script = [
        refuse("APPLY cart", 409, "it exists"),
        ("GET cart", 200, foreign(&config("b"))),
        ("APPLY cart", 200, with(applied(&config("a")), shared)),
        ("PATCH cart", 200, applied(&config("a"))),
    ];
    let passed = Member::new().pass(order, script).await;
    assert_eq!(passed.guards(2), (Some("theirs"), Some("7")));
    assert_eq!(passed.guards(3), (None, Some("8")));
    assert_eq!(passed.bodies[3]["metadata"]["managedFields"], json!([managers[0]]));
    assert_eq!(passed.outcome(), Some(Outcome::Applied));
}

#[tokio::test(start_paused = true)]
async fn a_repair_is_counted_and_needs_no_second_comparison() {
    let member = Member::new();
    let order = Order { was_applied: true, ..order(Intent::Apply, &config("a")) };
    let edited = json!({"data": {"key": "edited"}});
    let script = [
        ("GET cart", 200, with(applied(&config("a")), edited)),
        ("APPLY cart dry", 200, applied(&config("a"))),
        ("APPLY cart", 200, applied(&config("a"))),
    ];
    let passed = member.pass(order, script).await;
    assert_eq!(passed.guards(2), (Some("ours"), Some("7")));
    let report = passed.report.unwrap();
    assert_eq!((report.repairs, report.drift), (1, None));
    assert_eq!(report.repaired.unwrap().differences[0].path, "/data/key");
}

#[tokio::test(start_paused = true)]
async fn what_apply_cannot_take_is_written_by_a_guarded_merge_patch() {
    let repeated = || refuse("APPLY cart", 500, "duplicate entries for key");
    let script = [repeated(), read_own(), repeated(), ("PATCH cart", 200, applied(&config("b")))];
    let passed = Member::with_config().await.pass(order(Intent::Apply, &config("b")), script).await;
    assert_eq!(passed.guards(3), (Some("ours"), Some("7")));
    assert_eq!(passed.outcome(), Some(Outcome::Applied));
}

#[tokio::test(start_paused = true)]
async fn a_conflict_is_retried_and_reported_only_if_it_lasts() {
    let member = Member::with_config().await;
    for attempt in 1..=8 {
        let script = [refuse("APPLY cart", 409, "changed")];
        let passed = member.pass(order(Intent::Apply, &config("b")), script).await;
        assert_eq!(passed.next, Next::Retry);
        assert_eq!(passed.outcome(), (attempt == 8).then_some(Outcome::Failed));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_reported_without_a_secrets_values() {
    let secret = manifest("v1", "Secret", json!({"stringData": {"key": "hunter2"}}));
    for (manifest, message) in [(secret, "not (redacted)"), (config("hunter2"), "not hunter2")] {
        let script = [refuse("APPLY cart", 403, "not hunter2")];
        let passed = Member::new().pass(order(Intent::Apply, &manifest), script).await;
        assert_eq!((passed.outcome(), passed.next), (Some(Outcome::Failed), Next::Retry));
        assert_eq!(passed.message(), message);
    }
}

#[tokio::test(start_paused = true)]
async fn the_store_is_written_before_a_delete_which_is_guarded_by_uid() {
    let script = [store(), read_own(), ("DELETE cart", 200, json!({"status": "Success"}))];
    let passed = Member::with_config().await.pass(delete(), script).await;
    let expected = json!({"preconditions": {"uid": "ours"}, "propagationPolicy": "Background"});
    assert_eq!(passed.bodies[2], expected);
    assert_eq!(passed.outcome(), Some(Outcome::Removed));
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_cannot_be_stored_is_carried_out_but_not_reported_done() {
    let script = [
        refuse("PUT store", 500, "webhook"),
        refuse("PATCH towline-agent", 500, "webhook"),
        refuse("DELETE store", 500, "webhook"),
        read_own(),
        ("DELETE cart", 200, json!({"status": "Success"})),
    ];
    let passed = Member::with_config().await.pass(delete(), script).await;
    assert_eq!((passed.outcome(), passed.next), (Some(Outcome::Removing), Next::Retry));
}

#[tokio::test(start_paused = true)]
async fn an_order_to_stop_repairing_is_answered_only_once_the_store_has_it() {
    let with_strategy =
        |strategy| Order { strategy: Some(strategy), ..order(Intent::Apply, &config("a")) };
    let leaving = with_strategy(Strategy { leave_drift: true, ..Strategy::default() });
    for order in [order(Intent::Suspend, &config("a")), leaving] {
        let member = Member::with_config().await;
        let blocked = [
            refuse("PUT store", 500, "webhook"),
            refuse("PATCH towline-agent", 500, "webhook"),
            refuse("DELETE store", 500, "webhook"),
        ];
        let passed = member.pass(order.clone(), blocked).await;
        assert_eq!((passed.outcome(), passed.next), (Some(Outcome::Failed), Next::Retry));

        let stored = [store(), ("PATCH towline-agent", 200, json!({}))];
        assert_eq!(member.pass(order.clone(), stored).await.outcome(), Some(Outcome::Applied));
        assert_eq!(member.pass(order, []).await.outcome(), Some(Outcome::Applied));
    }
}

#[tokio::test(start_paused = true)]
async fn a_delete_that_is_withdrawn_during_the_pass_is_not_sent() {
    let member = Member::with_config().await;
    let desired = member.agent.desired.clone();
    let withdraw = move || drop(desired.accept(order(Intent::Apply, &config("a"))));
    member.script.lock().at_end = Some(Box::new(withdraw));
    assert_eq!(member.pass(delete(), [store(), read_own()]).await.outcome(), None);
}

#[tokio::test(start_paused = true)]
async fn a_release_swaps_the_label_for_a_note_and_is_guarded_by_resource_version() {
    let script = [store(), read_own(), ("PATCH cart", 200, applied(&config("a")))];
    let passed =
        Member::with_config().await.pass(order(Intent::Release, &config("a")), script).await;
    let metadata = json!({
        "resourceVersion": "7",
        "labels": {"towline.dev/managed": null},
        "annotations": {"towline.dev/was-released": "true"},
    });
    assert_eq!(passed.bodies[2], json!({"metadata": metadata}));
    assert_eq!(passed.outcome(), Some(Outcome::Removed));
}

#[tokio::test(start_paused = true)]
async fn an_object_stays_if_a_claim_descends_from_it_or_if_claims_cannot_be_listed() {
    let sparing = || Order { spare_data: true, ..delete() };
    let owned = |name: &str, owner: &str, uid: &str| {
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": uid});
        json!({"metadata": {"namespace": "shop", "name": name, "uid": name, "ownerReferences": [owner]}})
    };
    let script = [
        store(),
        read_own(),
        ("GET persistentvolumeclaims", 200, list([owned("data", "middle", "middle")])),
        ("GET middle", 200, owned("middle", "cart", "ours")),
        store(),
    ];
    let passed = Member::with_config().await.pass(sparing(), script).await;
    assert_eq!(passed.message(), "deleting it would delete the volume claim shop/data");
    assert!(passed.report.unwrap().left);

    let script = [store(), read_own(), refuse("GET persistentvolumeclaims", 403, "forbidden")];
    let passed = Member::with_config().await.pass(sparing(), script).await;
    assert_eq!(passed.outcome(), Some(Outcome::Failed));
}

#[tokio::test(start_paused = true)]
async fn a_supporting_object_is_not_deleted_while_the_agent_searches_for_its_orphans() {
    let member = Member::with_config().await;
    member.scripted(member.agent.store.load(), [("GET secrets", 200, list([]))]).await;
    *member.agent.orphan_search_failure.lock() = Some("a list fails".into());
    let annotations = json!({"clusterpropagationpolicy.karmada.io/name": "own"});
    let own = with(applied(&config("a")), json!({"metadata": {"annotations": annotations}}));
    let script = [store(), ("GET cart", 200, own), ("GET persistentvolumeclaims", 200, list([]))];
    let moved = Order { spare_data: true, spare_support: true, ..delete() };
    let passed = member.pass(moved, script).await;
    assert!(passed.message().ends_with("still looking for what it has placed, and a list fails"));
}

#[tokio::test(start_paused = true)]
async fn the_search_for_orphans_ends_only_when_every_kind_within_reach_was_listed() {
    let member = Member::new();
    let versions = ["v1", "v1beta1"].map(|one| json!({"groupVersion": "", "version": one}));
    let group = |name: &str| json!({"name": name, "versions": versions});
    let groups = || ("GET apis", 200, json!({"groups": [group("metrics.k8s.io"), group("a.io")]}));
    let kinds = |request, kinds: &[&str]| {
        let resource = |kind: &&str| json!({"name": kind.to_lowercase() + "s", "singularName": "", "kind": kind, "namespaced": true, "verbs": ["watch"]});
        let resources = Vec::from_iter(kinds.iter().map(resource));
        (request, 200, json!({"groupVersion": "", "resources": resources}))
    };
    let (stable, beta) = (|| kinds("GET v1", &["Pool"]), || kinds("GET v1beta1", &["Pool", "Job"]));
    let why = |(searched, _): (anyhow::Result<()>, _)| format!("{:#}", searched.unwrap_err());
    let agent = &member.agent;
    let mut search = OrphanSearch::new(&agent.client, agent.options.scopes(), &agent.managed);

    let (down, forbidden) =
        (|request| refuse(request, 503, "down"), refuse("GET secrets", 403, ""));
    let script = [groups(), down("GET v1"), down("GET v1beta1"), forbidden];
    let searched = member.scripted(search.advance(), script).await;
    assert_eq!(why(searched), "cannot read the kinds of a.io/v1: down");

    let script = [groups(), stable(), ("GET pools", 200, list([])), beta(), down("GET jobs")];
    let searched = member.scripted(search.advance(), script).await;
    assert_eq!(why(searched), "cannot list jobs of a.io/v1beta1: down");

    let script = [groups(), beta(), ("GET jobs", 200, list([]))];
    member.scripted(search.advance(), script).await.0.unwrap();
}
