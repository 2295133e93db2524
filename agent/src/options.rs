//! The agent's flags.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::ArgAction;
use rustls::pki_types::ServerName;
use towline_process::meter::Meter;
use towline_proto::Token;
use towline_proto::v1::ObjectId;

use crate::dial::{Address, Dialler};
use crate::object::namespace_of;

#[derive(Clone, clap::Args)]
pub struct Options {
    /// The hub's gateway. Several, with commas between, are tried in turn
    #[arg(long, env = "TOWLINE_HUB", value_name = "HOST:PORT", required = true, value_delimiter = ',', action = ArgAction::Set)]
    pub(crate) hub: Vec<Address>,
    /// The name to ask for in the TLS handshake, if a gateway routes by it (default: the host)
    #[arg(long, env = "TOWLINE_SERVER_NAME", value_name = "NAME", value_parser = server_name)]
    pub(crate) server_name: Option<ServerName<'static>>,
    /// The join token, needed only until the agent has joined
    #[arg(long, env = "TOWLINE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// This cluster's name in the fleet
    #[arg(long, env = "TOWLINE_CLUSTER", value_name = "NAME")]
    pub(crate) cluster: String,
    /// The member's namespace in which the agent keeps its own state
    #[arg(long, env = "TOWLINE_NAMESPACE", default_value = "towline-system", value_name = "NAME")]
    pub(crate) namespace: String,
    /// Place objects only in these namespaces, and nothing that is cluster-wide
    #[arg(long, env = "TOWLINE_CONFINE", value_name = "NAMESPACES", value_delimiter = ',', value_parser = namespace)]
    pub(crate) confine: Vec<String>,
    /// How long a workload's pods must stay ready before it is healthy
    #[arg(long, env = "TOWLINE_SETTLE_TIME", default_value = "10s", value_name = "DURATION", value_parser = settle_time)]
    pub(crate) settle_time: Duration,
    /// The memory that the agent may use. It refuses objects once they take half of it
    #[arg(long, env = "TOWLINE_MEMORY_LIMIT", default_value = "512Mi", value_name = "QUANTITY", value_parser = memory_limit)]
    pub(crate) memory_limit: usize,
    /// Carry users' requests from the hub to this cluster's API server. It is always off with --confine
    #[arg(long, env = "TOWLINE_TUNNEL", default_value = "true", value_name = "BOOL", action = ArgAction::Set)]
    tunnel: bool,
    /// The roles that an AccessRequest may give here. With `none`, only this cluster's own RBAC counts
    #[arg(long, env = "TOWLINE_TUNNEL_ROLES", default_value = "view,edit,admin", value_name = "ROLES", value_delimiter = ',', value_parser = ["view", "edit", "admin", "none"], action = ArgAction::Set)]
    pub(crate) tunnel_roles: Vec<String>,
}

fn server_name(text: &str) -> Result<ServerName<'static>, &'static str> {
    text.to_owned().try_into().map(ServerName::DnsName).map_err(|_| "expected a DNS name")
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let name = Some(text.trim()).filter(|name| !name.is_empty() && name.bytes().all(plain));
    name.map(Into::into).ok_or("expected the names of namespaces, with commas between")
}

fn settle_time(text: &str) -> anyhow::Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(time <= Duration::from_secs(3600), "expected at most 1h");
    Ok(time)
}

fn memory_limit(text: &str) -> Result<usize, &'static str> {
    let bytes = towline_quantity::parse_thousandths(text).map(|thousandths| thousandths / 1000);
    let bytes = bytes.and_then(|bytes| usize::try_from(bytes).ok());
    bytes
        .filter(|bytes| *bytes >= 2 << 20)
        .ok_or("expected an amount such as 512Mi, of at least 2Mi")
}

impl Options {
    pub(crate) fn token(&self) -> anyhow::Result<Token> {
        let given = self.token.as_deref().filter(|token| !token.is_empty());
        let missing = "this agent has not joined a hub yet, so it needs --token or TOWLINE_TOKEN";
        Ok(given.context(missing)?.parse()?)
    }

    pub(crate) fn dialler(&self, meter: Arc<Meter>) -> Dialler {
        let server_name = self.server_name.clone();
        Dialler { addresses: self.hub.clone(), failures: 0, server_name, meter }
    }

    pub(crate) fn is_confined(&self) -> bool {
        !self.confine.is_empty()
    }

    /// The right to impersonate would undo a confinement.
    pub(crate) fn has_tunnel(&self) -> bool {
        self.tunnel && !self.is_confined()
    }

    /// Whether the object is within the agent's confinement. The Namespace objects of those
    /// namespaces are: the agent may read them, which is enough to use them.
    pub(crate) fn allows(&self, id: &ObjectId) -> bool {
        !self.is_confined() || self.confine.contains(namespace_of(id))
    }

    /// The namespace in which this object's kind is watched. Empty is the whole cluster.
    pub(crate) fn scope_of<'a>(&self, id: &'a ObjectId) -> &'a str {
        if self.is_confined() { &id.namespace } else { "" }
    }

    /// Every namespace in which kinds are watched.
    pub(crate) fn scopes(&self) -> Vec<String> {
        if self.is_confined() { self.confine.clone() } else { vec![String::new()] }
    }
}
