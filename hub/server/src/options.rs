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
    /// How long a cluster may be not Ready before its workloads move, unless their policy says
    #[arg(long, default_value = "5m", value_parser = duration, value_name = "DURATION")]
    pub(crate) eviction_toleration: Duration,
    /// How many bindings a second may start a failover or a failback, after the first ten
    #[arg(long, default_value = "2", value_name = "RATE")]
    pub(crate) eviction_rate: f64,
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
        ensure!(self.eviction_rate >= 0.001, "--eviction-rate must be at least 0.001");
        Ok(())
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if duration <= LONGEST { Ok(duration) } else { Err("longer than 365 days".into()) }
}
