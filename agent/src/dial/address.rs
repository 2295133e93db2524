//! The `HOST:PORT` of a hub or a proxy.

use std::fmt;
use std::str::FromStr;

use http::Uri;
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
                None if host.contains(':') => return None,
                None => host,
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

impl Address {
    pub(super) fn uri(&self) -> Uri {
        format!("https://{self}").parse().unwrap_or_default()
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
}
