//! Chooses a proxy, from its URL or from `HTTPS_PROXY` and `NO_PROXY`.
//!
//! A proxy that cannot be used is an error: going round it is not what was asked for. No error
//! repeats a setting, which may hold a password.

use std::net::IpAddr;

use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Protocol {
    Http,
    Https,
    Socks5,
}

/// It has no `Debug`, because it may hold a password.
#[derive(Clone)]
pub struct Proxy {
    pub protocol: Protocol,
    /// `HOST:PORT`.
    pub address: String,
    /// With its scheme, its port and any password.
    pub(crate) url: Uri,
    intercept: Intercept,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum UnusableProxy {
    #[error("{0} is not of the form http://[USER:PASSWORD@]HOST:PORT")]
    Malformed(&'static str),
    #[error("{0} names a kind of proxy that is not supported; give an http:// or socks5:// one")]
    Unsupported(&'static str),
}

impl Proxy {
    /// `setting` says where the URL is from. With no scheme, it is an HTTP proxy's.
    pub(crate) fn parse(url: &str, setting: &'static str) -> Result<Self, UnusableProxy> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let scheme = scheme.to_lowercase();
        let (protocol, default_port) = match scheme.as_str() {
            "http" => (Protocol::Http, 80),
            "https" => (Protocol::Https, 443),
            "socks5" | "socks5h" => (Protocol::Socks5, 1080),
            _ => return Err(UnusableProxy::Unsupported(setting)),
        };
        let parsed = || {
            // A slash or a second @ in a password would make a part of it pass for the host.
            let rest = rest.trim_end_matches('/');
            if rest.contains(['/', '?', '#']) || rest.matches('@').count() > 1 {
                return None;
            }
            let (login, place) = match rest.split_once('@') {
                Some((user, place)) if !user.contains(':') => (format!("{user}:@"), place),
                Some((login, place)) => (format!("{login}@"), place),
                None => (String::new(), rest),
            };
            let place: http::uri::Authority = place.parse().ok()?;
            let host = Some(place.host()).filter(|host| !host.is_empty())?;
            let port = if place.as_str() == host { default_port } else { place.port_u16()? };
            let address = format!("{host}:{port}");
            let url = format!("{scheme}://{login}{address}");
            let matcher = Matcher::builder().https(&url).build();
            let intercept = matcher.intercept(&Uri::from_static("https://any.invalid"))?;
            Some(Self { protocol, address, url: url.parse().ok()?, intercept })
        };
        parsed().ok_or(UnusableProxy::Malformed(setting))
    }

    /// Without the user and the password.
    pub fn uri(&self) -> &Uri {
        self.intercept.uri()
    }

    /// For an HTTP proxy.
    pub fn basic_auth(&self) -> Option<&HeaderValue> {
        self.intercept.basic_auth()
    }

    /// The user and the password, for a SOCKS proxy.
    pub fn socks_login(&self) -> Option<(String, String)> {
        self.intercept.raw_auth().map(|(user, password)| (user.into(), password.into()))
    }
}

/// The environment's settings. One that is not set is empty.
#[derive(Clone, Default)]
pub struct ProxyVariables {
    pub https_proxy: String,
    pub http_proxy: String,
    pub no_proxy: String,
}

impl ProxyVariables {
    pub fn read() -> Self {
        let variable = |name: &str| {
            let set = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
            set(name.to_owned()).or_else(|| set(name.to_lowercase())).unwrap_or_default()
        };
        Self {
            https_proxy: variable("HTTPS_PROXY"),
            http_proxy: variable("HTTP_PROXY"),
            no_proxy: variable("NO_PROXY"),
        }
    }

    /// The proxy that leads to this server, unless `NO_PROXY` exempts it.
    pub fn choose(&self, server: &Uri) -> Result<Option<Proxy>, UnusableProxy> {
        let (setting, url, default_port) = match server.scheme_str() {
            Some("http") => ("HTTP_PROXY", &self.http_proxy, 80),
            _ => ("HTTPS_PROXY", &self.https_proxy, 443),
        };
        let port = server.port_u16().unwrap_or(default_port);
        if url.is_empty() || self.no_proxy.split(',').any(|entry| exempts(entry, server, port)) {
            return Ok(None);
        }
        Proxy::parse(url, setting).map(Some)
    }

    /// The same with kubectl's two further rules: this machine is always reached directly, and
    /// `.example.com` exempts only the names below `example.com`.
    pub(crate) fn choose_as_kubectl(&self, server: &Uri) -> Result<Option<Proxy>, UnusableProxy> {
        let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback());
        if is_loopback {
            return Ok(None);
        }
        let is_below_host = |entry: &str| {
            let domain = entry.trim().trim_start_matches('*').strip_prefix('.');
            domain
                .and_then(|domain| domain.split(':').next())
                .is_some_and(|domain| domain.eq_ignore_ascii_case(host))
        };
        let entries: Vec<_> =
            self.no_proxy.split(',').filter(|entry| !is_below_host(entry)).collect();
        Self { no_proxy: entries.join(","), ..self.clone() }.choose(server)
    }
}

/// Whether one entry of `NO_PROXY` covers the server. One that makes no sense covers nothing.
fn exempts(entry: &str, server: &Uri, port: u16) -> bool {
    let entry = entry.trim();
    // The matcher knows neither ports nor stars. What ends a bare IPv6 address is no port.
    let without_port = entry.strip_suffix(&format!(":{port}"));
    let without_port = without_port.filter(|host| host.ends_with(']') || !host.contains(':'));
    let hosts = without_port.unwrap_or(entry).trim_matches(['[', ']']).replace("*.", ".");
    entry == "*"
        || Matcher::builder().all("any.invalid").no(hosts).build().intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(no_proxy: &str) -> ProxyVariables {
        ProxyVariables {
            https_proxy: "secure:1".into(),
            http_proxy: "plain:2".into(),
            no_proxy: no_proxy.into(),
        }
    }

    #[test]
    fn the_environments_proxy_is_for_other_machines_that_no_proxy_does_not_name() {
        for (server, no_proxy, proxy) in [
            ("https://api.example.com", "", Some("secure:1")),
            ("http://api.example.com", "", Some("plain:2")),
            ("https://api.example.com", ",other.example.com,, a b,10.0.0.0/99,", Some("secure:1")),
            ("https://api.example.com", "a b,EXAMPLE.com,", None),
            ("https://api.example.com", ".example.com:443", None),
            ("https://api.example.com:6443", "example.com:443", Some("secure:1")),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", None),
            ("https://[2001:db8::1:443]", "2001:db8::1:443", None),
            ("https://example.com", ".example.com,*.example.com:443", Some("secure:1")),
            ("https://192.0.2.1", "other, *", None),
            ("https://localhost:6443", "", None),
            ("https://127.0.0.2:6443", "", None),
            ("https://[::1]:6443", "", None),
        ] {
            let chosen = variables(no_proxy).choose_as_kubectl(&server.parse().unwrap()).unwrap();
            assert_eq!(chosen.map(|proxy| proxy.address).as_deref(), proxy, "{server} {no_proxy}");
        }
    }

    #[test]
    fn a_proxys_url_is_given_its_scheme_and_port() {
        for (given, whole) in [
            (" proxy:3128 ", "http://proxy:3128/"),
            ("ann:p%40ss@proxy", "http://ann:p%40ss@proxy:80/"),
            ("HTTPS://ann@proxy/", "https://ann:@proxy:443/"),
            ("socks5h://[::1]", "socks5h://[::1]:1080/"),
        ] {
            assert_eq!(Proxy::parse(given, "it").unwrap().url.to_string(), whole);
        }
        for wrong in ["ftp://ann:secret@proxy", "http://ann:secret", "ann:secret/@proxy", ":1"] {
            let error = Proxy::parse(wrong, "it").err().unwrap().to_string();
            assert!(!error.contains("secret"), "{error}");
        }
    }
}
