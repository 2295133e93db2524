//! Timing, against a scripted server and a paused clock. The end-to-end tests use real ones.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame};
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::advance;

use self::Step::*;
use super::*;

/// What the server does in answer to one request. The response ends after the last step.
#[derive(Clone, Copy)]
enum Step {
    /// As the first step, it holds back the response's headers.
    Delay(u64),
    Wait(u64),
    /// The clock jumps, as it does for a process that is stopped and continued.
    Pause(u64),
    List(u64),
    Edit(u64, &'static str),
    Bookmark(u64),
    Break,
}

const FOR_EVER: Step = Wait(100_000);

async fn perform(step: Step) -> Option<io::Result<Frame<Bytes>>> {
    let metadata = |version: u64| json!({"name": "a", "resourceVersion": version.to_string()});
    let object = |version, value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(version), "data": {"key": value}});
    let line = match step {
        Delay(_) => return None,
        Wait(seconds) => {
            sleep(Duration::from_secs(seconds)).await;
            return None;
        }
        Pause(seconds) => {
            tokio::spawn(advance(Duration::from_secs(seconds))).await.unwrap();
            return None;
        }
        Break => return Some(Err(io::ErrorKind::UnexpectedEof.into())),
        List(version) => json!({"metadata": metadata(version), "items": []}),
        Edit(version, value) => json!({"type": "MODIFIED", "object": object(version, value)}),
        Bookmark(version) => json!({"type": "BOOKMARK", "object": object(version, "")}),
    };
    Some(Ok(Frame::data(format!("{line}\n").into())))
}

/// Runs a watcher until the script is used up. Returns each request, edit and failure with its second.
async fn transcript(script: &[&[Step]], resumes: bool) -> Vec<String> {
    let began = Instant::now();
    let lines = Arc::new(Mutex::new(Vec::new()));
    let written = lines.clone();
    let note =
        move |line: String| written.lock().push(format!("{} {line}", began.elapsed().as_secs()));
    let answers: VecDeque<_> = script.iter().map(|steps| steps.to_vec()).collect();
    let answers = Arc::new(Mutex::new(answers));
    let (remaining, note_request) = (answers.clone(), note.clone());
    let server = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        note_request(match request.uri().query().unwrap().split_once("resourceVersion=") {
            Some((query, version)) => {
                assert!(query.contains("timeoutSeconds=20&"), "{query}");
                format!("watch from {version}")
            }
            None => "list".into(),
        });
        let steps = remaining.lock().pop_front().expect("the script has an answer");
        async move {
            if let Some(Delay(seconds)) = steps.first() {
                sleep(Duration::from_secs(*seconds)).await;
            }
            let frames = futures::StreamExt::filter_map(futures::stream::iter(steps), perform);
            io::Result::Ok(http::Response::new(StreamBody::new(frames)))
        }
    });
    let api = Api::<ConfigMap>::all(kube::Client::new(server, "default"));
    let mut watcher = Watcher::default();
    while !answers.lock().is_empty() {
        let on_event = |event| {
            if let Event::Apply(ConfigMap { data, .. }) = event {
                note(format!("edit {}", data.unwrap()["key"]));
            }
        };
        let error = if resumes && watcher.can_resume() {
            match watcher.resume(&api).await {
                Ok(resumed) => watcher.go_on(&api, resumed, on_event).await,
                Err(error) => error,
            }
        } else {
            watcher.until_error(api.clone(), on_event).await
        };
        note(match error {
            ApiError::Unreachable(why) => why.split(':').next().unwrap().into(),
            other => format!("error {}", other.code().unwrap()),
        });
    }
    lines.lock().clone()
}

/// The same, after a list at version 10 and the request to watch from there.
async fn after_list(script: &[&[Step]]) -> Vec<String> {
    let mut lines = transcript(&[&[&[List(10)][..]], script].concat(), false).await;
    assert_eq!(lines.drain(..2).collect::<Vec<_>>(), ["0 list", "0 watch from 10"]);
    lines
}

#[tokio::test(start_paused = true)]
async fn a_routine_end_is_no_failure_and_a_dark_watch_is_one_within_thirty_seconds() {
    let script: [&[Step]; 4] =
        [&[Wait(20)], &[Edit(11, "a"), Wait(20)], &[Wait(18), Bookmark(15), Wait(2)], &[FOR_EVER]];
    assert_eq!(
        after_list(&script).await,
        [
            "20 watch from 10",
            "20 edit a",
            "40 watch from 11",
            "60 watch from 15",
            "90 the watch went dark"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_overdue_watch_is_not_dark_while_events_arrive() {
    assert_eq!(
        after_list(&[&[Wait(28), Edit(11, "a"), Wait(9), Edit(12, "b"), FOR_EVER]]).await,
        ["28 edit a", "37 edit b", "47 the watch went dark"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_early_or_breaks_is_a_failure() {
    assert_eq!(after_list(&[&[Wait(19)]]).await, ["19 error 410"]);
    assert_eq!(after_list(&[&[Wait(20), Break]]).await, ["20 the watch broke off"]);
}

#[tokio::test(start_paused = true)]
async fn an_end_during_a_pause_is_a_failure_even_if_it_is_seen_on_time() {
    assert_eq!(after_list(&[&[Wait(12), Pause(8)]]).await, ["20 error 410"]);
    assert_eq!(
        after_list(&[&[Edit(11, "a"), Wait(12), Pause(8), Edit(12, "b")]]).await,
        ["0 edit a", "20 edit b", "20 error 410"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_pause_that_the_watch_outlasts_is_no_failure() {
    assert_eq!(
        after_list(&[&[Wait(2), Pause(8), Wait(10)], &[Break]]).await,
        ["20 watch from 10", "20 the watch broke off"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_slow_answer_resumes_but_one_that_is_held_for_as_long_as_a_restore_takes_does_not() {
    assert_eq!(
        after_list(&[&[Wait(20)], &[Delay(9), Edit(11, "a"), Break]]).await,
        ["20 watch from 10", "29 edit a", "29 the watch broke off"]
    );
    assert_eq!(
        after_list(&[&[Wait(20)], &[Delay(10), Edit(11, "a")]]).await,
        ["20 watch from 10", "30 error 410"]
    );
}

#[tokio::test(start_paused = true)]
async fn after_an_early_end_the_server_must_repeat_the_last_event() {
    let first: &[Step] = &[Edit(15, "a"), Bookmark(18), Wait(5)];
    assert_eq!(
        after_list(&[first, &[Edit(15, "a"), Edit(19, "b"), Break]]).await,
        ["0 edit a", "5 watch from 14", "5 edit b", "5 the watch broke off"]
    );
    let restored = [
        (FOR_EVER, "13 error 410"),
        (Edit(16, "a"), "5 error 410"),
        (Edit(15, "b"), "5 error 410"),
    ];
    for (answer, failure) in restored {
        assert_eq!(after_list(&[first, &[answer]]).await, ["0 edit a", "5 watch from 14", failure]);
    }
}

#[tokio::test(start_paused = true)]
async fn after_a_dark_watch_a_list_soon_gives_up_its_connection_but_a_slow_one_succeeds() {
    let slow: &[Step] = &[Delay(10), List(12)];
    assert_eq!(
        after_list(&[&[FOR_EVER], slow, slow, slow, &[Break]]).await,
        [
            "30 the watch went dark",
            "30 list",
            "33 the list timed out",
            "33 list",
            "39 the list timed out",
            "39 list",
            "49 watch from 12",
            "49 the watch broke off"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_throttled_watch_pauses_as_asked_and_is_not_resumed_across_the_pause() {
    let (began, requests) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let noted = requests.clone();
    let once = move |request: http::Request<kube::client::Body>| {
        let is_watch = request.uri().query().unwrap().contains("watch=true");
        noted.lock().push((began.elapsed().as_secs(), is_watch));
        let code = if noted.lock().len() == 2 { 200 } else { 429 };
        let list = json!({"metadata": {"resourceVersion": "1"}, "items": []}).to_string();
        let response = http::Response::builder().status(code).header("Retry-After", "4");
        std::future::ready(Ok(response.body(list.into_bytes().into()).unwrap()))
    };
    let server = tower::service_fn(move |request| crate::throttle::send(request, once.clone()));
    let api = Api::<ConfigMap>::all(kube::Client::new(server, "default"));
    let mut watcher = Watcher::default();
    for _ in 0..3 {
        assert!(watcher.until_error(api.clone(), drop).await.is_throttled());
        watcher.pause().await;
    }
    assert_eq!(*requests.lock(), [(0, false), (4, false), (4, true), (9, false)]);
}

#[tokio::test(start_paused = true)]
async fn a_broken_watch_resumes_if_the_server_repeats_its_last_event_and_else_lists() {
    let (list, broken): (&[Step], &[Step]) = (&[List(10)], &[Edit(15, "a"), Break]);
    let began =
        ["0 list", "0 watch from 10", "0 edit a", "0 the watch broke off", "0 watch from 14"];
    let after = async |answers: &[&[Step]]| {
        let mut lines = transcript(&[&[list, broken], answers].concat(), true).await;
        assert_eq!(lines.drain(..began.len()).collect::<Vec<_>>(), began);
        lines
    };
    assert_eq!(
        after(&[&[Edit(15, "a"), Edit(16, "b"), Break], &[Edit(16, "b"), Break]]).await,
        ["0 edit b", "0 the watch broke off", "0 watch from 15", "0 the watch broke off"]
    );
    // A connection that has gone dark proves nothing.
    assert_eq!(
        after(&[&[Delay(99)], &[Edit(15, "a"), Break]]).await,
        ["3 the watch timed out", "3 watch from 14", "3 the watch broke off"]
    );
    let relisted = ["0 list", "0 watch from 10", "0 the watch broke off"];
    assert_eq!(after(&[&[Edit(15, "restored")], list, &[Break]]).await[1..], relisted);
    assert_eq!(after(&[&[Edit(15, "a"), Break], list, &[Break]]).await[1..], relisted);
}
