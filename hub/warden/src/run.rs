//! The flags of `towline warden`, and its life.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use towline_kube::retry::Retry;
use towline_process::monitor::{self, Metrics, Monitor, Monitored};
use towline_process::net;

use crate::authorizer::Authorizer;
use crate::install::{Roles, install, keep_installed};
use crate::{chores, listener};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Where the API server asks
    #[arg(long, default_value = "[::]:8443", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// The warden's certificate, in PEM
    #[arg(long, value_name = "FILE")]
    tls_cert: PathBuf,
    /// Its key
    #[arg(long, value_name = "FILE")]
    tls_key: PathBuf,
    /// The CA of the certificate that the API server shows
    #[arg(long, value_name = "FILE")]
    client_ca: PathBuf,
    #[command(flatten)]
    monitor: monitor::Options,
}

impl Monitored for Authorizer {
    fn is_ready(&self) -> bool {
        self.grants().is_some()
    }

    fn measure(&self, _: &mut Metrics) {}
}

/// Runs the warden until it is interrupted. `client` must be a user about whom the API server does not
/// ask: `system:towline:warden` under the chart's settings, or one in the group `system:masters`.
pub async fn run(client: Client, options: Options) -> anyhow::Result<()> {
    let interrupted = towline_process::interrupted()?;
    let tls = listener::acceptor(&options.tls_cert, &options.tls_key, &options.client_ca)?;
    let roles = Roles::read()?;
    let port = net::listen(options.listen).await?;
    let authorizer = Arc::new(Authorizer::new(client.clone()));
    let monitor = Monitor::start(&options.monitor).await?;
    monitor.show(&authorizer);

    // No one but an administrator gets in before the policy that guards RBAC is stored.
    let work = async {
        let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(5));
        while let Err(error) = install(&client, &roles).await {
            tracing::warn!("cannot start; trying again: {error:#}");
            retry.wait().await;
        }
        tokio::join!(authorizer.watch(), keep_installed(&client, &roles), chores::run(&client));
    };
    tokio::select! {
        () = work => {}
        () = listener::serve(port, tls, authorizer.clone()) => {}
        () = interrupted => {}
    }
    Ok(())
}
