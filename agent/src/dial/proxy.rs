//! Chooses the proxy that leads to the hub, from `HTTPS_PROXY` and `NO_PROXY`.

use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::address::Address;

/// An HTTP proxy that takes CONNECT.
pub(super) struct Proxy {
    pub(super) address: Address,
    pub(super) intercept: Intercept,
}

impl Proxy {
    pub(super) fn from_env(hub: &Address) -> Result<Option<Proxy>, &'static str> {
        let variable = |name: &str| {
            let set = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
            set(name.to_owned()).or_else(|| set(name.to_lowercase())).unwrap_or_default()
        };
        Self::choose(hub, variable("HTTPS_PROXY").trim(), &variable("NO_PROXY"))
    }

    /// A proxy that cannot be used is an error: going round it is not what was asked for. No error
    /// repeats the variable, which may hold a password.
    fn choose(hub: &Address, proxy: &str, no_proxy: &str) -> Result<Option<Proxy>, &'static str> {
        let exempts = |entry: &str| entry == "*" || entry == hub.to_string();
        let matcher =
            |proxy: &str, no_proxy: &str| Matcher::builder().https(proxy).no(no_proxy).build();
        if proxy.is_empty()
            || no_proxy.split(',').map(str::trim).any(exempts)
            || matcher("any.invalid", &no_proxy.replace("*.", ".")).intercept(&hub.uri()).is_none()
        {
            return Ok(None);
        }
        let malformed = "HTTPS_PROXY is not of the form http://[USER:PASSWORD@]HOST:PORT";
        // A slash or a second @ in a password would make a part of it pass for the host.
        let rest = proxy.split_once("://").map_or(proxy, |(_, rest)| rest).trim_end_matches('/');
        if rest.contains(['/', '?', '#']) || rest.matches('@').count() > 1 {
            return Err(malformed);
        }
        let intercept = matcher(proxy, "").intercept(&hub.uri()).ok_or(malformed)?;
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

    fn proxy(hub: &str, proxy: &str, no_proxy: &str) -> Result<Option<String>, &'static str> {
        let chosen = Proxy::choose(&hub.parse().unwrap(), proxy, no_proxy);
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
