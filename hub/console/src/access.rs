//! Decides which requests are answered. Any user of the machine can reach loopback, and so can any page in a browser.

use anyhow::Context;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use http::header::HOST;
use http::uri::Authority;
use http::{Method, Request, StatusCode};

pub(crate) struct Access {
    port: u16,
    /// The first segment of every path. A cookie would also go to every other port of this host.
    token: String,
}

impl Access {
    pub(crate) fn new(port: u16) -> anyhow::Result<Self> {
        let mut token = [0; 16];
        aws_lc_rs::rand::fill(&mut token).ok().context("the system gave no random bytes")?;
        Ok(Self { port, token: hex::encode(token) })
    }

    pub(crate) fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// Returns the path after the token, or the status and text of a refusal.
    pub(crate) fn check<'a>(
        &self,
        request: &'a Request<()>,
    ) -> Result<&'a str, (StatusCode, &'static str)> {
        if !names_loopback(request) {
            let why = "The console answers only as 127.0.0.1 or localhost.";
            return Err((StatusCode::FORBIDDEN, why));
        }
        let segments = request.uri().path().strip_prefix('/').and_then(|path| path.split_once('/'));
        let (token, path) = segments.unwrap_or_default();
        if verify_slices_are_equal(token.as_bytes(), self.token.as_bytes()).is_err() {
            let why = "Open the whole address that `towline ui` printed. It is new at each start.";
            return Err((StatusCode::FORBIDDEN, why));
        }
        match *request.method() {
            Method::GET | Method::HEAD => Ok(path),
            _ => Err((StatusCode::METHOD_NOT_ALLOWED, "The console is read-only.")),
        }
    }
}

/// Checks the Host header, which stops DNS rebinding. Any port is accepted, since it may be a tunnel's.
fn names_loopback(request: &Request<()>) -> bool {
    let Some(header) = request.headers().get(HOST) else { return false };
    Authority::try_from(header.as_bytes()).is_ok_and(|host| {
        !host.as_str().contains('@') && ["127.0.0.1", "localhost", "[::1]"].contains(&host.host())
    })
}
