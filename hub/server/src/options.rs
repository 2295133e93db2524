//! The flags of `towline hub`.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::ensure;

const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug, Clone, clap::Args)]
pub struct Options {
    /// Where agents connect
    #[arg(long, default_value = "[::]:7443", value_name = "ADDRESS")]
    pub(crate) listen: SocketAddr,
    /// The address that agents dial, for `towline token create` to print
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// Where the API server passes on users' requests for members. Without it, the tunnel is off
    #[arg(long, env = "TOWLINE_ACCESS_LISTEN", value_name = "ADDRESS")]
    pub(crate) access_listen: Option<SocketAddr>,
    /// The IP at which the API server and the other replicas reach that port (default: the one it listens on)
    #[arg(long, value_name = "IP", requires = "access_listen")]
    access_ip: Option<IpAddr>,
    /// Someone else installs the APIService of access.towline.dev and its Service. The hub sets only its caBundle
    #[arg(long, requires = "access_listen")]
    pub(crate) access_registered: bool,
    /// Wait at the start for the API server to accept the hub and for the warden to give it its rights, rather than fail
    #[arg(long)]
    pub(crate) wait_for_rights: bool,
    /// Install the ready-made roles, such as towline-team, on an API server that has no warden to do that
    #[arg(long)]
    pub(crate) install_roles: bool,
    /// A name that no other running replica has, such as the pod's. After a crash, a replica of the
    /// same name need not wait for the old Lease to run out
    #[arg(long, value_name = "NAME")]
    pub(crate) replica_name: Option<String>,
    /// How long the other replicas wait for one that has gone silent
    #[arg(long, default_value = "15s", value_parser = duration, value_name = "DURATION")]
    pub(crate) lease_duration: Duration,
    /// How long the agents' and the hub's certificates last. Each is renewed after a third of that
    #[arg(long, default_value = "365d", value_parser = duration, value_name = "DURATION")]
    pub(crate) certificate_lifetime: Duration,
    /// How often the hub and each agent send a heartbeat
    #[arg(long, default_value = "10s", value_parser = duration, value_name = "DURATION")]
    pub(crate) heartbeat_interval: Duration,
    /// How long a cluster may be silent before it is not Ready
    #[arg(long, default_value = "40s", value_parser = duration, value_name = "DURATION")]
    pub(crate) heartbeat_grace: Duration,
    /// How long a cluster may be not Ready before its workloads move, unless their policy says
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "DURATION")]
    pub(crate) eviction_toleration: Duration,
    /// How many bindings a second may start a failover or a failback, after the first ten
    #[arg(long, default_value = "2", value_name = "RATE")]
    pub(crate) eviction_rate: f64,
    /// How long a Work may stay short of its desired state before it is Degraded
    #[arg(long, default_value = "10m", value_parser = duration, value_name = "DURATION")]
    pub(crate) progress_deadline: Duration,
    #[command(flatten)]
    pub(crate) monitor: towline_process::monitor::Options,
}

impl Options {
    pub(crate) fn advertised(&self) -> Option<String> {
        let own = (!self.listen.ip().is_unspecified()).then(|| self.listen.to_string());
        self.advertise.clone().or(own)
    }

    /// `None` if the tunnel is off.
    pub(crate) fn access_address(&self) -> Option<SocketAddr> {
        let listen = self.access_listen?;
        Some(SocketAddr::new(self.access_ip.unwrap_or(listen.ip()), listen.port()))
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        if let Some(address) = self.access_address() {
            ensure!(address.port() != 0, "--access-listen needs a port other than 0");
            let why = "--access-listen names no IP, so give this replica's own in --access-ip";
            ensure!(!address.ip().is_unspecified(), why);
        }
        let Self { heartbeat_interval: interval, heartbeat_grace: grace, .. } = *self;
        ensure!(interval.as_millis() >= 50, "--heartbeat-interval must be at least 50ms");
        ensure!(
            grace > interval,
            "--heartbeat-grace ({grace:?}) must be longer than --heartbeat-interval ({interval:?})"
        );
        ensure!(self.eviction_rate >= 0.001, "--eviction-rate must be at least 0.001");
        ensure!(self.lease_duration.as_secs() >= 1, "--lease-duration must be at least 1s");
        ensure!(
            self.certificate_lifetime >= Duration::from_secs(6),
            "--certificate-lifetime must be at least 6s"
        );
        ensure!(
            self.replica_name.as_deref().is_none_or(towline_plan::model::is_label),
            "--replica-name must be 1 to 63 lowercase letters, digits and inner hyphens"
        );
        Ok(())
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if duration <= LONGEST { Ok(duration) } else { Err("longer than 365 days".into()) }
}
