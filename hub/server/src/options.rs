use std::net::SocketAddr;
use std::time::Duration;

use anyhow::ensure;

const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug, Clone, clap::Args)]
pub struct Options {
    /// Where agents connect
    #[arg(long, default_value = "0.0.0.0:7443", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// How often the hub and each agent send a heartbeat
    #[arg(long, default_value = "10s", value_parser = duration, value_name = "DURATION")]
    pub(crate) heartbeat_interval: Duration,
    /// How long a cluster may be silent before it is not Ready
    #[arg(long, default_value = "40s", value_parser = duration, value_name = "DURATION")]
    pub(crate) heartbeat_grace: Duration,
    /// Accepted, and without effect: the hub does not move workloads off a failed cluster
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "DURATION")]
    eviction_toleration: Duration,
    /// How long a Work may stay short of its desired state before it is Degraded
    #[arg(long, default_value = "10m", value_parser = duration, value_name = "DURATION")]
    pub(crate) progress_deadline: Duration,
}

impl Options {
    pub(crate) fn listen(&self) -> SocketAddr {
        self.listen
    }

    pub(crate) fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.heartbeat_interval >= Duration::from_millis(50),
            "--heartbeat-interval must be at least 50ms"
        );
        ensure!(
            self.heartbeat_grace > self.heartbeat_interval,
            "--heartbeat-grace ({:?}) must be longer than --heartbeat-interval ({:?})",
            self.heartbeat_grace,
            self.heartbeat_interval
        );
        Ok(())
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if duration <= LONGEST { Ok(duration) } else { Err("longer than 365 days".into()) }
}
