//! Where the hub is, and which proxy leads there.

use std::fmt;
use std::str::FromStr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::pki_types::ServerName;

#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    pub(super) host: ServerName<'static>,
    pub(super) port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.trim().rsplit_once(':').and_then(|(host, port)| {
            let host = match host.strip_prefix('[') {
                Some(bracketed) => bracketed.strip_suffix(']')?,
                None => Some(host).filter(|host| !host.contains(':'))?,
            };
            Some(Self { host: host.to_owned().try_into().ok()?, port: port.parse().ok()? })
        });
        parsed.ok_or("expected HOST:PORT, such as hub.example.com:7443 or [2001:db8::1]:7443")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.to_str() {
            host if host.contains(':') => write!(f, "[{host}]:{}", self.port),
            host => write!(f, "{host}:{}", self.port),
        }
    }
}

/// An HTTP proxy that takes CONNECT.
pub(super) struct Proxy {
    pub(super) address: Address,
    pub(super) intercept: Intercept,
}

impl Address {
    pub(super) fn uri(&self) -> Uri {
        format!("https://{self}").parse().unwrap_or_default()
    }

    pub(super) fn proxy(&self) -> Result<Option<Proxy>, &'static str> {
        let variable = |name: &str| {
            let set = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
            set(name.to_owned()).or_else(|| set(name.to_lowercase())).unwrap_or_default()
        };
        self.proxy_among(variable("HTTPS_PROXY").trim(), &variable("NO_PROXY"))
    }

    /// A proxy that cannot be used is an error: going round it is not what was asked for. No error
    /// repeats the variable, which may hold a password.
    fn proxy_among(&self, proxy: &str, no_proxy: &str) -> Result<Option<Proxy>, &'static str> {
        let exempts = |entry: &str| entry == "*" || entry == self.to_string();
        let matcher =
            |proxy: &str, no_proxy: &str| Matcher::builder().https(proxy).no(no_proxy).build();
        if proxy.is_empty()
            || no_proxy.split(',').map(str::trim).any(exempts)
            || matcher("any.invalid", &no_proxy.replace("*.", ".")).intercept(&self.uri()).is_none()
        {
            return Ok(None);
        }
        let malformed = "HTTPS_PROXY is not of the form http://[USER:PASSWORD@]HOST:PORT";
        // A slash or a second @ in a password would make a part of it pass for the host.
        let rest = proxy.split_once("://").map_or(proxy, |(_, rest)| rest).trim_end_matches('/');
        if rest.contains(['/', '?', '#']) || rest.matches('@').count() > 1 {
            return Err(malformed);
        }
        let intercept = matcher(proxy, "").intercept(&self.uri()).ok_or(malformed)?;
        let uri = intercept.uri();
        if uri.scheme_str() != Some("http") {
            return Err(
                "HTTPS_PROXY must begin with http://, as only plain CONNECT proxies are supported",
            );
        }
        let authority = uri.authority().ok_or(malformed)?;
        let port = if authority.as_str() == authority.host() { ":80" } else { "" };
        let address = format!("{authority}{port}").parse().map_err(|_| malformed)?;
        Ok(Some(Proxy { address, intercept }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_host_and_a_port() {
        let shown = |text: &str| text.parse::<Address>().ok().map(|address| address.to_string());
        for right in ["hub.example.com:7443", "[::1]:443", "192.0.2.1:1"] {
            assert_eq!(shown(right).as_deref(), Some(right));
        }
        for wrong in ["hub", "hub:", ":1", "hub:99999", "https://hub:443", "2001:db8::1:443"] {
            assert_eq!(shown(wrong), None, "{wrong}");
        }
    }

    fn proxy(hub: &str, proxy: &str, no_proxy: &str) -> Result<Option<String>, &'static str> {
        let chosen = hub.parse::<Address>().unwrap().proxy_among(proxy, no_proxy);
        chosen.map(|proxy| proxy.map(|proxy| proxy.address.to_string()))
    }

    #[test]
    fn no_proxy_takes_names_domains_addresses_and_networks() {
        for (hub, no_proxy, direct) in [
            ("hub.example.com:7443", "", false),
            ("hub.example.com:7443", "other.example.com, ample.com,", false),
            ("hub.example.com:7443", "localhost, example.com", true),
            ("hub.example.com:7443", "*.example.com", true),
            ("hub.example.com:7443", "hub.example.com:7443", true),
            ("hub.example.com:7443", "hub.example.com:443", false),
            ("10.1.2.3:7443", "10.0.0.0/8", true),
            ("10.1.2.3:7443", "*", true),
            ("[2001:db8::1]:7443", "2001:db8::/32", true),
        ] {
            assert_eq!(
                proxy(hub, "proxy:3128", no_proxy).unwrap().is_none(),
                direct,
                "{hub} {no_proxy}"
            );
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_never_passed_over() {
        for (given, address) in
            [("http://ann:p%40ss@proxy:3128/", "proxy:3128"), ("http://[::1]", "[::1]:80")]
        {
            assert_eq!(proxy("hub:1", given, ""), Ok(Some(address.into())));
        }
        for wrong in [
            "socks5://proxy:1080",
            "https://proxy",
            "ftp://proxy",
            "http://a b",
            "http://ann:12/34@proxy:1",
            "http://ann:p@ss@proxy:1",
            "http://proxy:port",
        ] {
            assert!(proxy("hub:1", wrong, "").is_err(), "{wrong}");
        }
    }
}
