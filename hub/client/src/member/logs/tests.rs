//! Following one pod on an imitated member, which ends each stream once it has sent what it has.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use towline_api::object::{ObjectKey, ResourceIdentifier};

use super::*;

/// Longer than any pause of a follower. The clock is paused, so it costs nothing.
const QUIET: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Node {
    /// Each run's lines, with their seconds. As on a real node, only the last two can be read.
    runs: Vec<Vec<(i64, &'static str)>>,
    clock: i64,
    has_finished: bool,
    /// Runs that the pod's status does not count yet.
    unreported: usize,
    /// The answer to every request, such as 503 while the link is down.
    refusal: Option<u16>,
}

impl Node {
    fn write(&mut self, lines: &[&'static str]) {
        for line in lines {
            self.clock += 1;
            self.runs.last_mut().unwrap().push((self.clock, line));
        }
    }

    fn start(&mut self, lines: &[&'static str]) {
        self.runs.push(Vec::new());
        self.write(lines);
    }

    fn pod(&self) -> Value {
        let metadata = json!({"name": "cart", "namespace": "shop", "uid": "1"});
        let spec = json!({"containers": [{"name": "main"}]});
        let Some(restarts) = self.runs.len().checked_sub(1 + self.unreported) else {
            return json!({"metadata": metadata, "spec": spec});
        };
        let (phase, state) =
            if self.has_finished { ("Succeeded", "terminated") } else { ("Running", "running") };
        let own = json!({"name": "main", "restartCount": restarts, "state": {state: {}}});
        json!({
            "metadata": metadata,
            "spec": spec,
            "status": {"phase": phase, "containerStatuses": [own]},
        })
    }

    fn log(&self, query: &str) -> Option<String> {
        let query = percent_encoding::percent_decode_str(query).decode_utf8_lossy();
        let query: HashMap<_, _> =
            query.split('&').filter_map(|pair| pair.split_once('=')).collect();
        let run = self.runs.iter().nth_back(query.contains_key("previous").into())?;
        let tail = query.get("tailLines").map_or(run.len(), |count| count.parse().unwrap());
        let since = query.get("sinceTime").map(|time| time.parse::<Timestamp>().unwrap());
        let lines = run[run.len().saturating_sub(tail)..].iter();
        let lines = lines.map(|(second, text)| (Timestamp::from_second(*second).unwrap(), text));
        let lines = lines.filter(|(time, _)| Some(*time) >= since);
        Some(lines.map(|(time, text)| format!("{time} {text}\n")).collect())
    }

    fn answer(&self, uri: &http::Uri) -> (u16, String) {
        let pods = json!({"name": "pods", "singularName": "", "kind": "Pod", "namespaced": true, "verbs": []});
        match (self.refusal, uri.path().split_once("/proxy").unwrap().1) {
            (Some(code), _) => (code, "refused".into()),
            (_, "/api/v1") => (200, json!({"groupVersion": "v1", "resources": [pods]}).to_string()),
            (_, "/api/v1/namespaces/shop/pods/cart") => (200, self.pod().to_string()),
            _ => {
                self.log(uri.query().unwrap()).map_or((400, "no such run".into()), |log| (200, log))
            }
        }
    }
}

struct Following {
    node: Arc<Mutex<Node>>,
    output: mpsc::Receiver<Output>,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Following {
    fn start(
        prepare: impl FnOnce(&mut Node),
        tail: Option<i64>,
        limit_bytes: Option<usize>,
    ) -> Self {
        let node = Arc::new(Mutex::new(Node { clock: 1000, ..Node::default() }));
        prepare(&mut node.lock().unwrap());
        let served = node.clone();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let (code, body) = served.lock().unwrap().answer(request.uri());
            std::future::ready(
                http::Response::builder().status(code).body(Body::from(body.into_bytes())),
            )
        });
        let request = Request {
            workload: ResourceIdentifier::new(ObjectKey::new("v1", "Pod", "shop", "cart"), "v1"),
            containers: Containers::Default,
            previous: false,
            tail,
            since: None,
            limit_bytes,
            max_streams: 1,
        };
        let (sender, output) = mpsc::channel(1);
        let (hub, job) = (Client::new(service, "shop"), Job::new(request, sender));
        let task =
            tokio::spawn(async move { follow(&hub, &["edge".into()].into(), false, &job).await });
        Self { node, output, task }
    }

    /// Changes the node, and returns all that follows. A note is `?`, and trouble is `!`.
    async fn after(&mut self, change: impl FnOnce(&mut Node)) -> String {
        change(&mut self.node.lock().unwrap());
        let mut all = Vec::new();
        while let Ok(Some(output)) = timeout(QUIET, self.output.recv()).await {
            match output {
                Output::Lines(_, lines) => all.extend(lines.iter().map(|line| line.text().into())),
                Output::Note(_) => all.push("?".to_owned()),
                Output::Trouble(_) => all.push("!".to_owned()),
            }
        }
        all.join(" ")
    }

    /// The same for a change that is made while the link is down.
    async fn after_outage(&mut self, change: impl FnOnce(&mut Node)) -> String {
        assert_eq!(self.after(|node| node.refusal = Some(503)).await, "!");
        change(&mut self.node.lock().unwrap());
        self.after(|node| node.refusal = None).await
    }
}

#[tokio::test(start_paused = true)]
async fn each_line_comes_once_across_outages_and_restarts() {
    let mut following = Following::start(|node| node.start(&["a", "b", "c"]), Some(2), None);
    assert_eq!(following.after(|_| {}).await, "b c");
    assert_eq!(following.after_outage(|node| node.write(&["d", "e", "f"])).await, "? d e f");
    let crash = |node: &mut Node| {
        node.write(&["g"]);
        node.start(&[]);
    };
    assert_eq!(following.after_outage(crash).await, "? g");
    assert_eq!(following.after(|node| node.write(&["h"])).await, "h");
    assert_eq!(following.after(|node| node.start(&["i"])).await, "i");
    let finish = |node: &mut Node| {
        node.write(&["j"]);
        node.has_finished = true;
    };
    assert_eq!(following.after(finish).await, "j");
    following.task.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn lines_that_the_node_has_dropped_are_said_to_be_missing() {
    let mut following = Following::start(|node| node.start(&["a"]), None, None);
    assert_eq!(following.after(|_| {}).await, "a");
    let rotate = |node: &mut Node| {
        node.write(&["lost", "b"]);
        node.runs[0].drain(..2);
    };
    assert_eq!(following.after_outage(rotate).await, "? ! b");
    let crash_twice = |node: &mut Node| {
        node.write(&["lost"]);
        node.start(&["c"]);
        node.start(&["d"]);
    };
    assert_eq!(following.after_outage(crash_twice).await, "? c ! d");
}

#[tokio::test(start_paused = true)]
async fn a_restart_that_the_status_does_not_show_yet_loses_nothing() {
    let mut following = Following::start(|_| {}, Some(1), None);
    assert_eq!(following.after(|_| {}).await, "");
    let crash_at_once = |node: &mut Node| {
        node.start(&["a", "b"]);
        node.start(&["c"]);
        node.unreported = 1;
    };
    assert_eq!(following.after(crash_at_once).await, "a b c");
    assert_eq!(following.after(|node| node.unreported = 0).await, "");
    let crash_again = |node: &mut Node| {
        node.write(&["d"]);
        node.start(&["e"]);
        node.unreported = 1;
    };
    assert_eq!(following.after(crash_again).await, "d e");
}

#[tokio::test(start_paused = true)]
async fn a_tail_of_none_loses_no_later_line() {
    let mut following = Following::start(|node| node.start(&["a", "b"]), Some(0), None);
    assert_eq!(following.after(|_| {}).await, "");
    assert_eq!(following.after_outage(|node| node.write(&["c", "d"])).await, "? c d");
}

#[tokio::test(start_paused = true)]
async fn the_limit_counts_text_and_line_breaks() {
    let mut following = Following::start(|node| node.start(&["one", "two", "x"]), None, Some(6));
    assert_eq!(following.after(|_| {}).await, "one tw");
}

#[tokio::test(start_paused = true)]
async fn it_ends_if_no_cluster_answers_at_the_start_or_the_right_is_taken_away() {
    let mut following = Following::start(|node| node.refusal = Some(503), None, None);
    assert_eq!(following.after(|_| {}).await, "!");
    assert!(following.task.await.unwrap().is_err());

    let mut following = Following::start(|node| node.start(&["a"]), None, None);
    assert_eq!(following.after(|_| {}).await, "a");
    assert_eq!(following.after(|node| node.refusal = Some(403)).await, "! !");
    assert!(following.task.is_finished());
}
