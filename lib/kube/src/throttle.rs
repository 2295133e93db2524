//! Honours `Retry-After`, for a bounded time.
//!
//! A read is sent again while its patience lasts. A write is not: what was checked before it, such as
//! a Lease or the absence of volume claims, is out of date after a wait. Either way the call waits
//! before it fails, so a caller that retries at once still gives the server its pause.

use std::time::Duration;

use http::header::{CONTENT_LENGTH, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use kube::client::Body;
use kube::core::Status;
use serde_json::json;
use tokio::time::{Instant, sleep};

/// The longest single wait, and how long a request goes on being sent. So no call is held for more
/// than twice this.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A server that asks for no wait at all must not be asked without pause.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);
const MAX_REFUSAL_BYTES: usize = 64 * 1024;

tokio::task_local! {
    static PATIENCE: Duration;
    static RESENDS_WRITES: bool;
}

/// Shortens the waits of these calls, so that they end with the server's answer and not with a timeout.
pub fn with_patience<F: Future>(limit: Duration, calls: F) -> impl Future<Output = F::Output> {
    PATIENCE.scope(limit.min(patience()), calls)
}

fn patience() -> Duration {
    PATIENCE.try_get().unwrap_or(LONGEST_WAIT)
}

/// Sends this task's throttled writes again too. It is for a command, which has no queue to retry them.
pub fn resending_writes<F: Future>(command: F) -> impl Future<Output = F::Output> {
    RESENDS_WRITES.scope(true, command)
}

#[derive(Debug, PartialEq)]
enum After {
    Resend(Duration),
    Fail(Duration),
}

fn decide(asked: Duration, spent: Duration, patience: Duration, may_resend: bool) -> After {
    let wait = asked.max(SHORTEST_WAIT);
    if may_resend && wait <= patience.saturating_sub(spent) {
        After::Resend(wait)
    } else {
        After::Fail(wait.min(patience).min((patience * 2).saturating_sub(spent)))
    }
}

/// The header holds seconds, or a date.
fn parse_wait(header: &str, now: Timestamp) -> Option<Duration> {
    if let Ok(seconds) = header.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = DateTimeParser::new().parse_timestamp(header).ok()?;
    Some(date.duration_since(now).try_into().unwrap_or_default())
}

fn asked_wait(response: &Response<Body>) -> Option<Duration> {
    let header = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let applies = is_throttled(response) || response.status().is_server_error();
    parse_wait(header, Timestamp::now()).filter(|_| applies)
}

fn is_throttled(response: &Response<Body>) -> bool {
    response.status() == StatusCode::TOO_MANY_REQUESTS
}

/// Sends a request with `once`, as often as the server asks and patience allows.
pub(crate) async fn send<F: Future<Output = kube::Result<Response<Body>>>>(
    request: Request<Body>,
    once: impl Fn(Request<Body>) -> F,
) -> kube::Result<Response<Body>> {
    let resends_writes = RESENDS_WRITES.try_get().unwrap_or(false);
    let began = Instant::now();
    let (head, mut body) = request.into_parts();
    loop {
        let spare = body.try_clone();
        let response = once(Request::from_parts(head.clone(), body)).await?;
        let Some(asked) = asked_wait(&response) else { return Ok(explained(response, None).await) };
        // After any other failure, a write may have been made.
        let is_safe = head.method == Method::GET || resends_writes && is_throttled(&response);
        match (decide(asked, began.elapsed(), patience(), is_safe), spare) {
            (After::Resend(wait), Some(spare)) => {
                drop(response);
                sleep(wait).await;
                body = spare;
            }
            (After::Resend(wait) | After::Fail(wait), _) => {
                let response = explained(response, Some(asked)).await;
                sleep(wait).await;
                return Ok(response);
            }
        }
    }
}

/// Gives a 429 a Status for its body, which is all that reaches the caller. The API server's limiter
/// answers in plain text, and a gateway in any form.
async fn explained(response: Response<Body>, asked: Option<Duration>) -> Response<Body> {
    if !is_throttled(&response) {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let body = Limited::new(body, MAX_REFUSAL_BYTES).collect().await;
    let given = body.ok().and_then(|body| serde_json::from_slice::<Status>(&body.to_bytes()).ok());
    let mut status = given.filter(|status| status.code == 429).unwrap_or_else(|| {
        Status::failure("the API server is throttling requests", "TooManyRequests").with_code(429)
    });
    if let Some(asked) = asked {
        let seconds = u32::try_from(asked.as_secs()).unwrap_or(u32::MAX);
        status.details = serde_json::from_value(json!({"retryAfterSeconds": seconds})).ok();
    }
    head.headers.remove(CONTENT_LENGTH);
    Response::from_parts(head, serde_json::to_vec(&status).unwrap_or_default().into())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kube::Client;
    use parking_lot::Mutex;

    use super::*;
    use crate::api::{ApiError, call, call_within};

    /// Refuses so many requests, and notes the second at which each came.
    fn server(code: u16, header: &'static str, refusals: usize) -> (Client, Arc<Mutex<Vec<u64>>>) {
        let (began, times) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
        let noted = times.clone();
        let once = move |_| {
            noted.lock().push(began.elapsed().as_secs());
            let code = if noted.lock().len() > refusals { 200 } else { code };
            let response = Response::builder().status(code).header(RETRY_AFTER, header);
            std::future::ready(Ok(response.body(b"<html>".to_vec().into()).unwrap()))
        };
        let service = tower::service_fn(move |request| send(request, once.clone()));
        (Client::new(service, "default"), times)
    }

    async fn request(client: &Client, method: &str) -> kube::Result<String> {
        client.request_text(Request::builder().method(method).body(Vec::new()).unwrap()).await
    }

    #[tokio::test(start_paused = true)]
    async fn retry_after_is_honoured_within_bounds() {
        for (method, code, header, refusals, sent, ended, failure) in [
            ("GET", 429, "3", 2, vec![0, 3, 6], 6, None),
            ("GET", 503, "1", 1, vec![0, 1], 1, None),
            ("GET", 429, "4", 99, vec![0, 4, 8], 12, Some(429)),
            ("GET", 429, "18446744073709551615", 99, vec![0], 10, Some(429)),
            ("GET", 429, "Fri, 31 Dec 2100 23:59:59 GMT", 99, vec![0], 10, Some(429)),
            ("GET", 429, "soon", 99, vec![0], 0, Some(429)),
            ("GET", 403, "1", 99, vec![0], 0, Some(403)),
            ("DELETE", 429, "2", 1, vec![0], 2, Some(429)),
        ] {
            let (began, (client, times)) = (Instant::now(), server(code, header, refusals));
            let failed = call(request(&client, method)).await.err().and_then(|error| error.code());
            let outcome = (times.lock().clone(), began.elapsed().as_secs(), failed);
            assert_eq!(outcome, (sent, ended, failure), "{method} {code} {header}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_asks_for_no_wait_is_not_asked_without_end() {
        let (client, times) = server(429, "0", usize::MAX);
        assert!(call(request(&client, "GET")).await.is_err());
        assert!(times.lock().len() <= 41);
    }

    #[tokio::test(start_paused = true)]
    async fn a_commands_write_is_sent_again_only_if_it_was_not_made() {
        for (code, succeeds) in [(429, true), (504, false)] {
            let (client, _) = server(code, "1", 1);
            assert_eq!(resending_writes(call(request(&client, "POST"))).await.is_ok(), succeeds);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_short_deadline_does_not_turn_throttling_into_silence() {
        for header in ["1", "8"] {
            let (client, _) = server(429, header, usize::MAX);
            let answer = call_within(Duration::from_secs(5), request(&client, "GET")).await;
            let error: ApiError = answer.unwrap_err();
            assert_eq!(error.to_string(), "the API server is throttling requests");
            assert_eq!(error.retry_after().as_secs().to_string(), header);
        }
    }
}
