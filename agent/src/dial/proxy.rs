//! Chooses the proxy that leads to the hub, from `HTTPS_PROXY` and `NO_PROXY`.

use towline_kube::proxy::{self, Protocol, ProxyVariables, UnusableProxy};

use super::address::Address;

const SETTING: &str = "HTTPS_PROXY";

/// An HTTP proxy that takes CONNECT, or a SOCKS5 proxy.
pub(super) struct Proxy {
    pub(super) address: Address,
    pub(super) settings: proxy::Proxy,
}

impl Proxy {
    pub(super) fn from_env(hub: &Address) -> Result<Option<Proxy>, UnusableProxy> {
        Self::choose(hub, &ProxyVariables::read())
    }

    fn choose(hub: &Address, variables: &ProxyVariables) -> Result<Option<Proxy>, UnusableProxy> {
        let Some(settings) = variables.choose(&hub.uri())? else { return Ok(None) };
        // The agent trusts the hub's CA alone, so it could not verify a proxy's certificate.
        if settings.protocol == Protocol::Https {
            return Err(UnusableProxy::Unsupported(SETTING));
        }
        let address = settings.address.parse().map_err(|_| UnusableProxy::Malformed(SETTING))?;
        Ok(Some(Proxy { address, settings }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(hub: &str, proxy: &str, no_proxy: &str) -> Result<Option<String>, UnusableProxy> {
        let (https_proxy, no_proxy) = (proxy.into(), no_proxy.into());
        let variables = ProxyVariables { https_proxy, no_proxy, ..Default::default() };
        let chosen = Proxy::choose(&hub.parse().unwrap(), &variables);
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
        for (given, address) in [
            ("http://ann:p%40ss@proxy:3128/", "proxy:3128"),
            ("http://[::1]", "[::1]:80"),
            ("socks5://proxy", "proxy:1080"),
        ] {
            assert_eq!(proxy("hub:1", given, ""), Ok(Some(address.into())));
        }
        for wrong in [
            "socks4://proxy:1080",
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
