//! What may pass through the tunnel. The hub and the agent each apply these rules, and neither relies on
//! the other.

use http::header::{SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use percent_encoding::percent_decode_str;
use prost::bytes::Bytes;

use crate::limits::tidy;
use crate::v1::Header;

/// The most requests that one link carries at a time.
pub const MAX_STREAMS: usize = 128;
/// The most calls on one connection: those, and a few for the link and for joining.
pub const MAX_CALLS: u32 = MAX_STREAMS as u32 + 4;
/// The most data in one message. Calls take turns between messages.
pub const DATA_BYTES: usize = 32 << 10;
/// The largest message of a call that the hub accepts.
pub const MAX_MESSAGE_BYTES: usize = 4 * DATA_BYTES;
/// An API server takes no larger body either.
pub const MAX_BODY_BYTES: usize = 3 << 20;
/// The most AccessRequests that count for one user on one cluster.
pub const MAX_GRANTS: usize = 32;

const MAX_HEADERS: usize = 64;

/// Credentials and impersonation are not among these.
const OF_REQUESTS: &[&str] = &[
    "accept",
    "accept-encoding",
    "audit-id",
    "connection",
    "content-type",
    "if-none-match",
    "kubectl-command",
    "kubectl-session",
    "sec-websocket-extensions",
    "sec-websocket-key",
    "sec-websocket-protocol",
    "sec-websocket-version",
    "upgrade",
    "user-agent",
    "x-stream-protocol-version",
];

/// A member can neither redirect the user, nor set a cookie for the hub.
const OF_RESPONSES: &[&str] = &[
    "cache-control",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "etag",
    "retry-after",
    "sec-websocket-accept",
    "sec-websocket-extensions",
    "sec-websocket-protocol",
    "upgrade",
    "vary",
    "warning",
    "x-accepted-stream-protocol-versions",
    "x-stream-protocol-version",
];

/// A browser sends its token as a WebSocket protocol that begins so.
const TOKEN_PROTOCOL: &str = "base64url.bearer.authorization.k8s.io.";

/// An answer that the hub or the agent gives itself, in place of the member's.
#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub status: StatusCode,
    pub why: String,
}

impl Refusal {
    pub fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, why: why.into() }
    }

    pub fn unavailable(why: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why)
    }
}

/// The headers of a request that may reach the member.
pub fn request_headers(headers: &HeaderMap) -> HeaderMap {
    let mut kept = only(headers, OF_REQUESTS);
    kept.remove(SEC_WEBSOCKET_PROTOCOL);
    let offered = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter();
    let protocols: Vec<_> = (offered.filter_map(|value| value.to_str().ok()))
        .flat_map(|list| list.split(',').map(str::trim))
        .filter(|protocol| !protocol.starts_with(TOKEN_PROTOCOL))
        .take(MAX_HEADERS)
        .collect();
    if !protocols.is_empty()
        && let Ok(value) = protocols.join(", ").parse()
    {
        kept.insert(SEC_WEBSOCKET_PROTOCOL, value);
    }
    kept
}

/// The headers of a member's response that may reach the user.
pub fn response_headers(headers: &HeaderMap) -> HeaderMap {
    only(headers, OF_RESPONSES)
}

fn only(headers: &HeaderMap, names: &[&str]) -> HeaderMap {
    let allowed = headers.iter().filter(|(name, _)| names.contains(&name.as_str()));
    let mut kept: HeaderMap =
        allowed.take(MAX_HEADERS).map(|(name, value)| (name.clone(), value.clone())).collect();
    // As sent, this header could name others for a proxy to remove, such as those that impersonate.
    kept.remove("connection");
    if kept.contains_key(UPGRADE) {
        kept.insert("connection", HeaderValue::from_static("Upgrade"));
    }
    kept
}

pub fn encode_headers(headers: &HeaderMap) -> Vec<Header> {
    let encode = |(name, value): (&HeaderName, &HeaderValue)| Header {
        name: name.as_str().into(),
        value: value.as_bytes().into(),
    };
    headers.iter().map(encode).collect()
}

/// Leaves out what is no valid header.
pub fn decode_headers(headers: &[Header]) -> HeaderMap {
    let decode = |Header { name, value }: &Header| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(value).ok()?))
    };
    headers.iter().take(2 * MAX_HEADERS).filter_map(decode).collect()
}

/// Whether the hub sends the request's body, if only an empty one. The agent waits for that, so it changes
/// nothing for a user who was told that the cluster did not answer.
pub fn sends_body(method: &Method, headers: &HeaderMap) -> bool {
    method != Method::GET || headers.contains_key(UPGRADE)
}

pub fn check_method(method: &str) -> Result<Method, String> {
    const ALLOWED: [Method; 7] = [
        Method::GET,
        Method::HEAD,
        Method::OPTIONS,
        Method::POST,
        Method::PUT,
        Method::PATCH,
        Method::DELETE,
    ];
    let allowed = ALLOWED.into_iter().find(|allowed| allowed == method);
    allowed.ok_or_else(|| format!("the tunnel does not carry the method {:?}", tidy(method)))
}

/// Accepts a path, with its query, only if no server or proxy could read it as leading somewhere else.
pub fn check_path(path: &str) -> Result<PathAndQuery, String> {
    let refusal = || format!("the path {:?} leaves the member's API server", tidy(path));
    let parsed: PathAndQuery = path.parse().map_err(|_| refusal())?;
    let decoded: Vec<u8> = percent_decode_str(parsed.path()).collect();
    let mut segments = decoded.split(|byte| matches!(byte, b'/' | b';'));
    let stays = path.starts_with('/')
        && !decoded.starts_with(b"//")
        && !decoded.contains(&b'\\')
        && !segments.any(|segment| segment == b"..");
    if stays { Ok(parsed) } else { Err(refusal()) }
}

/// The value of a `Warning` header, which kubectl prints.
pub fn warning(text: &str) -> HeaderValue {
    let quoted = tidy(text).replace('\\', "\\\\").replace('"', "\\\"");
    let value = HeaderValue::from_bytes(format!("299 - \"{quoted}\"").as_bytes());
    value.unwrap_or(HeaderValue::from_static("299 - \"\""))
}

/// Cuts data to the size of messages.
pub fn pieces(mut data: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        (!data.is_empty()).then(|| data.split_to(data.len().min(DATA_BYTES)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn a_path_stays_on_the_api_server() {
        for path in [
            "/",
            "/api/v1/pods?labelSelector=a%3D..%2Fb&command=../x",
            "/api/v1/namespaces/a/configmaps/a..b",
            "/apis/rbac.authorization.k8s.io/v1/clusterroles/system:node",
        ] {
            assert_eq!(check_path(path).unwrap(), path);
        }
        for path in [
            "",
            "*",
            "api",
            "@other.example/",
            "https://other.example/api",
            "//other.example/api",
            "/%2Fother.example",
            "/\\other.example",
            "/api/../../other",
            "/api/%2e%2E/other",
            "/api%2f..%2fother",
            "/api/..;/other",
            "/api HTTP/1.1\r\nHost: other.example",
        ] {
            assert!(check_path(path).unwrap_err().contains("leaves the member's"), "{path}");
        }
        assert!(check_method("CONNECT").is_err() && check_method("PATCH").is_ok());
    }

    #[test]
    fn no_credential_or_impersonation_passes() {
        let sent = headers(&[
            ("Accept", "application/json"),
            ("Authorization", "Bearer secret"),
            ("Connection", "Impersonate-User, Upgrade"),
            ("Cookie", "a=b"),
            ("Host", "other.example"),
            ("Impersonate-Extra-Scopes", "all"),
            ("Impersonate-Group", "system:masters"),
            ("Impersonate-Uid", "1"),
            ("Impersonate-User", "admin"),
            (
                "Sec-WebSocket-Protocol",
                "v5.channel.k8s.io,base64url.bearer.authorization.k8s.io.c2VjcmV0",
            ),
            ("Upgrade", "websocket"),
            ("X-Remote-User", "admin"),
        ]);
        let expected = headers(&[
            ("Accept", "application/json"),
            ("Connection", "Upgrade"),
            ("Sec-WebSocket-Protocol", "v5.channel.k8s.io"),
            ("Upgrade", "websocket"),
        ]);
        assert_eq!(request_headers(&decode_headers(&encode_headers(&sent))), expected);

        let answered = [("Location", "/"), ("Set-Cookie", "a=b"), ("Content-Type", "text/plain")];
        assert_eq!(response_headers(&headers(&answered)), headers(&answered[2..]));
    }

    #[test]
    fn a_warning_is_one_quoted_line() {
        assert_eq!(warning("a \"b\"\r\nc\\"), r#"299 - "a \"b\"  c\\""#);
    }
}
