//! Who may ask. Any user of the machine can reach loopback, and so can any page in a browser.

use anyhow::Context;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use http::header::HOST;
use http::{Method, Request, StatusCode};

pub(crate) struct Gate {
    port: u16,
    /// It is the path's first step. A cookie would also go to every other port of this host.
    token: String,
}

impl Gate {
    pub(crate) fn new(port: u16) -> anyhow::Result<Self> {
        let mut token = [0; 16];
        aws_lc_rs::rand::fill(&mut token).ok().context("the system gave no random bytes")?;
        Ok(Self { port, token: hex::encode(token) })
    }

    pub(crate) fn address(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// The path after the token.
    pub(crate) fn admit<'a>(
        &self,
        request: &'a Request<()>,
    ) -> Result<&'a str, (StatusCode, &'static str)> {
        // A name that an attacker has pointed at 127.0.0.1 fails this. The port may be a tunnel's.
        let host = request
            .headers()
            .get(HOST)
            .and_then(|host| http::uri::Authority::try_from(host.as_bytes()).ok());
        if !host.is_some_and(|host| {
            !host.as_str().contains('@')
                && ["127.0.0.1", "localhost", "[::1]"].contains(&host.host())
        }) {
            return Err((
                StatusCode::FORBIDDEN,
                "The console answers only as 127.0.0.1 or localhost.",
            ));
        }
        let steps = request.uri().path().strip_prefix('/').and_then(|path| path.split_once('/'));
        let Some((_, path)) = steps.filter(|(token, _)| {
            verify_slices_are_equal(token.as_bytes(), self.token.as_bytes()).is_ok()
        }) else {
            return Err((
                StatusCode::FORBIDDEN,
                "Open the whole address that `towline ui` printed. It is new at each start.",
            ));
        };
        match *request.method() {
            Method::GET | Method::HEAD => Ok(path),
            _ => Err((StatusCode::METHOD_NOT_ALLOWED, "The console is read-only.")),
        }
    }
}
